"""Linear regression: the squared loss on the same linear score, with a conjugate posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._models.linear.model import LinearModel
from bayesclf._models.linear.prior import PriorSpec
from bayesclf._models.linear.regression_predictor import NOISE, RegressionPredictor
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.regression import RegressionLaw
from bayesclf._problems.curvature import curvature_at
from bayesclf._problems.identification import find_defects
from bayesclf._problems.linear import MOST_DENSE, Linear, Rows
from bayesclf._problems.problem import Conjugate, Problem, Traits
from bayesclf._problems.response import Continuous
from bayesclf.errors import UnsupportedError

_LEAST_ENERGY = 1e-28  # per row: a perfect fit would otherwise have no noise scale at all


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

    A known σ is ``unit``. An inferred one has density 1/σ, and multiplies every prior's scale:
    that keeps the posterior conjugate, and the MAP is ridge with lambda = 1 / scale².
    """

    center: float = 0.0
    unit: float = 1.0
    infers_noise: bool = True
    uses_prior: bool = True  # False under ML, which drops the 1/σ too

    hyperprior_width: ClassVar[float] = 2.0  # signal-to-noise ratios span many decades

    @property
    def traits(self) -> Traits:
        return traits_of(self.spec)

    @property
    def evidence_scope(self) -> str:
        parts = {"a flat intercept": self.has_flat_intercept, "inferred noise": self.infers_noise}
        return ", with ".join(["a continuous target", *(k for k, used in parts.items() if used)])

    @property
    def reported_prior(self) -> Any:
        stretch = 1.0 if self.infers_noise else self.unit
        return self.spec.transformed(self.unit, stretch, 0.0).reported(
            self.scale * stretch, self.features is None
        )

    def feature_rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        return super().feature_rows(X, (y - self.center) / self.unit, weights)

    def log_mass(self, energy: float, rows: Rows) -> float:
        if not self.infers_noise:
            return super().log_mass(energy, rows)
        total = rows.weights.sum()
        dof = total - len(self.improper) - self.has_flat_intercept
        return self.working.log_peak - dof / 2 * np.log(energy + _LEAST_ENERGY * total)

    def bind_rows(self, rows: Rows) -> Problem:
        plain = super().bind_rows(rows)
        # The density of y itself, and of a flat intercept in y's units.
        change = (self.has_flat_intercept - rows.weights.sum()) * np.log(self.unit)
        linear, conjugate = plain.linear, None
        if linear is not None:
            conjugate = self._conjugate(linear, plain.log_normaliser, change)
        program = partial(_with_constant, plain.program, change)
        return Problem(self.traits, program, conjugate=conjugate)

    def _conjugate(self, linear: Linear, log_peak: float, change: float) -> Conjugate:
        total, proper = linear.rows.weights.sum(), np.count_nonzero(linear.precision)
        mode = linear.minimum(tol=1e-9)
        dependence = find_defects(linear, mode.x).dependence
        whole = linear.size <= MOST_DENSE and not dependence
        curvature = curvature_at(linear, mode) if whole else None
        energy = mode.value + _LEAST_ENERGY * total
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
            posterior, self.whole_basis, self.rest_scale, len(self.names), self.center, self.unit
        )

    def generative(self) -> Callable[..., None]:
        stretch = 1.0 if self.infers_noise else self.unit
        spec = self.spec.transformed(self.unit, stretch, self.center)
        prior = replace(
            self.prior, loc=self.prior.loc * self.unit, scale=self.prior.scale * stretch
        )
        noise = None if self.infers_noise else self.unit
        return partial(
            regression, noise=noise, prior=prior, intercept_prior=spec.intercept, anchor=self.anchor
        )

    def _program(self) -> Callable[..., None]:
        noise = None if self.infers_noise else 1.0
        return partial(regression, noise=noise, intercept_prior=self.spec.intercept)


def regression(X: Any, y: Any = None, weights: Any = 1.0, *, noise: Any, **priors: Any) -> None:
    """The linear model with a Normal response. If ``noise`` is None it is a parameter."""
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    from bayesclf._models.linear.program import linear_model

    unit = 1.0
    if noise is None:
        noise = unit = numpyro.sample(
            NOISE, dist.ImproperUniform(dist.constraints.positive, (), ())
        )
        numpyro.factor("noise_prior", -jnp.log(noise))
    linear_model(X, y, weights, response=Continuous(noise), unit=unit, **priors)


def _with_constant(make: Callable[[], Any], constant: float) -> Any:
    program = make()

    def function(constant: Any, **data: Any) -> None:
        from bayesclf._problems.compiled import likelihood_constant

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
