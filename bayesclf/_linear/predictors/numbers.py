"""A fitted regression: from scores to outcomes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import (
    ClosedForm,
    Draws,
    GaussianPosterior,
    Marginals,
    Point,
    Posterior,
)
from bayesclf._core.predictor import Observer, RowPredictor, Sampler
from bayesclf._core.wald import DeltaMethod
from bayesclf._linear.densities.conjugate import RegressionLaw
from bayesclf._linear.likelihoods.normal import NOISE
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.predictors.scores import NewRows, Scores
from bayesclf._numerics.mixture import mixture_ends


@dataclass(frozen=True)
class Numbers(Scores, RowPredictor):
    """An exact posterior under inferred noise is a Student t, whose scale matrix is held as the
    Gaussian's covariance. The noise then has this ``law``."""

    law: RegressionLaw | None = field(default=None, kw_only=True)

    @property
    def _student(self) -> DeltaMethod:
        """The law of whatever is linear in the weights, so that a whole step loses nothing."""
        return DeltaMethod(1.0, np.inf if self.law is None else self.law.dof)

    @property
    def delta_method(self) -> DeltaMethod | None:
        return None if isinstance(self.posterior, Draws) else self._student

    @property
    def _width(self) -> float:
        return 1.0 if self.law is None else self.law.width

    @property
    def noise(self) -> float:
        return super().noise if self.law is None else self.law.width

    @cached_property
    def _residual_variance(self) -> float:
        if self.law is None:
            return super()._residual_variance
        return (self.residual_scale * self._width) ** 2

    def _draws(self, draws: int | None) -> Sites:
        sites = super()._draws(draws)
        if self.law is None:
            return sites
        rng = np.random.default_rng([self.posterior.seed + 2, 0])
        noise = self.law.sample(rng, len(sites[THETA]))[NOISE]
        stretch = (noise / self._width)[:, None, None]
        return {THETA: self.theta + (sites[THETA] - self.theta) * stretch, NOISE: noise}

    def marginals(self, prob: float) -> Marginals:
        sd, lower, upper = super().marginals(prob)
        if self.law is None:
            return sd, lower, upper
        t, means, unit = self._student.reach(prob), self.estimate(), self.likelihood.unit
        lower, upper = ({k: means[k] + side * t * sd[k] for k in sd} for side in (-1, 1))
        sd = {k: v * self._student.sd for k, v in sd.items()}
        own = self.law.sd(), self.law.quantile((1 - prob) / 2), self.law.quantile((1 + prob) / 2)
        for sites, noise in zip((sd, lower, upper), own, strict=True):
            sites[NOISE] = unit * noise[NOISE]
        return sd, lower, upper

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean, sd = super().latent(X)
        return mean, sd * self._student.sd

    def around(self, step: float) -> Self | None:
        """Of a Gaussian or a Student t too, whose scale matrix then stands for Wald's covariance."""
        if not isinstance(exact := self.posterior, GaussianPosterior):
            return super().around(step)
        estimate = exact.estimate | {NOISE: np.array(self._width)}
        point = Point(estimate, exact.diagnostics, gaussian=exact.gaussian, seed=exact.seed)
        return replace(self, posterior=point, law=None).around(step)

    def expected(self, X: Matrix) -> Array:
        return self.score(X)[:, None]

    def drawn_expected(self, draws: int | None) -> Sampler:
        if not self.posterior.point:
            scores = self.drawn_scores(draws)
            return lambda X: scores(X)[..., None]
        # A point estimate has no draws of a new level's effect, and so averages over it.
        moments = self._marginal_sampler(self._draws(draws))
        return lambda X: self._in_scores(moments(self._read(X))[0])[..., None]

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        """Of a new observation."""
        center, unit = self.likelihood.center, self.likelihood.unit
        if isinstance(self.posterior, GaussianPosterior):
            mean, sd = super().latent(X)
            reach = self._student.reach(prob) * np.hypot(sd, unit * self._width)
            return mean - reach, mean + reach
        sites = self._draws(None)
        moments, noise = self._marginal_sampler(sites), _noise(sites)

        def ends(rows: NewRows) -> Array:
            means, variances = moments(rows)
            return mixture_ends(means[:, 0], np.sqrt(noise**2 + variances), prob).T

        lower, upper = center + unit * self._by_block(ends, X, 4 * len(sites[THETA])).T
        return lower, upper

    def observer(self, draws: int) -> Observer:
        sites = self._draws(draws)
        scores, sd = self._sampler(sites), self.likelihood.unit * _noise(sites)

        def observe(X: Matrix, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
            mean = self._in_scores(scores(X))
            logs = -0.5 * ((y - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
            return logs, rng.normal(mean, sd)

        return observe


def from_closed_form(posterior: Posterior) -> tuple[Posterior, RegressionLaw | None]:
    """A conjugate posterior or its mode as a Gaussian of theta, and what is left: the noise's law."""
    if isinstance(posterior, Draws):  # which describe the noise too
        return replace(posterior, gaussian=None), None
    if not isinstance(posterior, ClosedForm | Point) or not posterior.laws:
        return posterior, None
    (law,) = posterior.laws
    assert isinstance(law, RegressionLaw)
    width = float(posterior.estimate.get(NOISE, 1.0)) if posterior.point else law.width
    gaussian = Gaussian(law.loc, law.covariance.scaled(width)) if law.covariance else None
    if isinstance(posterior, Point):
        return replace(posterior, gaussian=gaussian), None
    assert gaussian is not None
    exact = GaussianPosterior(
        posterior.estimate, posterior.diagnostics, gaussian, seed=posterior.seed
    )
    return exact, replace(law, covariance=None) if law.noise else None


def _noise(sites: Sites) -> Array:
    return np.reshape(sites.get(NOISE, 1.0), (-1, 1))
