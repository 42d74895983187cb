"""Linear regression: the squared loss on the same linear score, with a conjugate posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Conjugate, Problem, Traits
from bayesclf._linear.likelihoods.normal import LEAST_ENERGY, NOISE, Continuous
from bayesclf._linear.model import LinearModel
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.problem.density import LinearDensity
from bayesclf._linear.problem.rows import Rows
from bayesclf._linear.regression.law import RegressionLaw
from bayesclf._linear.regression.predictor import RegressionPredictor
from bayesclf._numerics.minimize import Minimum
from bayesclf.errors import UnsupportedError
from bayesclf.priors import Prior


def traits_of(spec: PriorSpec) -> Traits:
    families = spec.families
    return Traits(
        conjugate=all(prior._gaussian for prior in families),
        smooth=all(prior._smooth for prior in families),
        gaussian_shape=False,
    )


@dataclass(frozen=True)
class RegressionModel(LinearModel):
    """y ~ Normal(score, σ), fitted to (y - ``center``) / ``unit``, in which ``spec`` is stated.

    A known σ is ``unit``.
    """

    center: float = 0.0
    unit: float = 1.0
    uses_prior: bool = True  # False under ML, which drops the 1/σ too

    @property
    def infers_noise(self) -> bool:
        return self.likelihood == Continuous(None)

    @property
    def traits(self) -> Traits:
        return traits_of(self.spec)

    @property
    def evidence_scope(self) -> str:
        parts = {"a flat intercept": self.has_flat_intercept, "inferred noise": self.infers_noise}
        return ", with ".join(["a continuous target", *(k for k, used in parts.items() if used)])

    @property
    def reported_prior(self) -> Prior | dict[str, Prior]:
        stretch = 1.0 if self.infers_noise else self.unit
        spec = self.spec.transformed(self.unit, stretch, 0.0)
        return spec.reported(spec.default or self._learned_prior(stretch))

    def column_rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        return super().column_rows(X, (y - self.center) / self.unit, weights)

    def bind_rows(self, rows: Rows, near: Minimum | None = None) -> Problem:
        plain = super().bind_rows(rows)
        # The density of y itself, and of a flat intercept in y's units.
        is_flat = self.has_flat_intercept and self.uses_prior
        change = (is_flat - rows.weights.sum()) * np.log(self.unit)
        conjugate = None
        if self.is_gaussian:
            conjugate = self._conjugate(self.as_gaussian(rows), plain.log_normaliser, change)
        program = partial(_with_constant, plain.program, change)
        return Problem(self.traits, program, conjugate=conjugate)

    def _conjugate(self, linear: LinearDensity, log_peak: float, change: float) -> Conjugate:
        total, proper = linear.rows.weights.sum(), np.count_nonzero(linear.precision)
        mode = linear.plan.minimum(tol=1e-9)
        dependence = linear.defects(mode.x).dependence
        factor = linear.factor(mode) if linear.has_exact_factor and not dependence else None
        curvature = factor if factor and factor.definite else None
        energy = mode.value + LEAST_ENERGY * total
        law = RegressionLaw(
            mode.x,
            curvature.covariance if curvature else None,
            linear.has_intercept,
            NOISE if self.infers_noise else None,
            shape=(total - linear.size + proper) / 2,
            scale=energy,
            mode_count=total + proper + self.uses_prior,
        )
        constant = log_peak + change - total / 2 * np.log(2 * np.pi)
        obstacle = None
        if curvature is None:
            obstacle = (
                f"There are over {MOST_DENSE:,} columns and rows, or the Hessian is singular. Use "
                "inference='map'."
            )
        elif self.infers_noise and law.shape <= 0:
            obstacle = f"n_samples={total:g} is too few to infer the noise. Give a noise_scale."
        log_evidence = np.nan
        if curvature is not None and not obstacle:
            volume = curvature.log_volume + linear.size / 2 * np.log(2 * np.pi)
            log_evidence = constant + volume + law.log_noise_integral()

        def objective(sites: Sites, with_prior: bool) -> float:
            noise = sites.get(NOISE, 1.0)
            return float(energy / noise**2 + law.mode_count * np.log(noise) - constant)

        return Conjugate(
            (law,), (law,), log_evidence, objective, obstacle, dependence, mode.converged
        )

    def predictor(self, posterior: Posterior) -> RegressionPredictor:
        return RegressionPredictor.of(
            posterior, self.terms, self.basis, self.residual_scale, self.center, self.unit
        )

    def generative(self) -> Callable[..., None]:
        stretch = 1.0 if self.infers_noise else self.unit
        spec = self.spec.transformed(self.unit, stretch, self.center)
        prior = replace(
            self.prior, loc=self.prior.loc * self.unit, scale=self.prior.scale * stretch
        )
        likelihood = Continuous(None if self.infers_noise else self.unit)
        return LinearModel.generative(replace(self, likelihood=likelihood, spec=spec, prior=prior))


def _with_constant(make: Callable[[], Any], constant: float) -> Any:
    program = make()

    def function(constant: Any, **data: Any) -> None:
        from bayesclf._core.compiled import likelihood_constant

        program.function(**data)
        likelihood_constant(constant)

    return replace(
        program, function=function, data={**program.data, "constant": np.array(constant)}
    )


def check_priors(spec: PriorSpec) -> None:
    if any(prior._hierarchical or not prior._smooth for prior in spec.families):
        raise UnsupportedError("LinearRegression takes Normal, Flat and StudentT priors.")
    if any(not prior._proper and not prior._gaussian for prior in spec.families):
        raise UnsupportedError("For linear regression, Jeffreys' prior is Flat(). Use that.")
