"""What the doubt about a prior's common scale adds to a posterior.

Near separation the rows fix the weights' direction and hardly their length, which then follows the
scale. On plentiful data the scale moves nothing. Between those, the posterior at the scale s e^t is
taken to be the one at s, stretched by e^(κt) about a centre that gives its mean the right slope in t.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.gaussian import times
from bayesclf._core.posterior import Draws, GaussianPosterior, Posterior
from bayesclf._linear.prior import ColumnPriors
from bayesclf._numerics.mixture import mixture_ends

THETA, RATIO = "theta", "scale ratio"  # a posterior's sites, of which users see neither
_SLIGHT = 0.03  # an sd up to which two moments settle the mixture


@dataclass(frozen=True)
class Scaling:
    """θ = center + r (θ₀ - center), where r has a mean of 1 and its log is Normal with this ``sd``."""

    center: Array
    sd: float

    @classmethod
    def of(cls, theta: Array, pull: Array, drift: Array, spread: float) -> Self:
        """The prior's ``pull`` on the mean ``theta`` is its precision times that mean. ``drift`` is
        the mean's slope in the log scale, and ``spread`` the sd of that log."""
        rate = float(np.clip(np.sum(pull * drift) / max(np.sum(pull * theta), 1e-300), 1e-6, 1.0))
        return cls(theta - drift / rate, rate * spread)

    @property
    def growth(self) -> float:
        """The stretch's mean, where its median is 1. θ₀ has it already."""
        return float(np.exp(self.sd**2 / 2))

    def ratios(self, noise: Array) -> Array:
        return np.exp(self.sd * noise - self.sd**2 / 2)

    def drawn(self, thetas: Array, rng: np.random.Generator) -> Sites:
        ratios = self.ratios(rng.standard_normal(thetas.shape[:-2]))
        return {
            THETA: self.center + ratios[..., None, None] * (thetas - self.center),
            RATIO: ratios,
        }

    def widened(self, gaps: Array, covariance: Array) -> Array:
        """The covariance (rows, scores, scores) of scores whose means are ``gaps`` from the centre's."""
        products = gaps.T[:, :, None] * gaps.T[:, None]
        return covariance + np.expm1(self.sd**2) * (covariance + products)

    def components(
        self, mean: Array, gaps: Array, covariance: Array, fineness: float
    ) -> Iterator[tuple[float, Array, Array]]:
        """The same scores as a mixture of Gaussians: each one's weight, mean and covariance."""
        if self.sd <= _SLIGHT:
            yield 1.0, mean, self.widened(gaps, covariance)
            return
        noise, weights = _nodes(2 * int(np.ceil(fineness * self.sd)) + 1)
        for weight, ratio in zip(weights, self.ratios(noise), strict=True):
            yield weight, mean + (ratio - 1) * gaps, ratio**2 * covariance

    def marginal(self, mean: Array, gaps: Array, sd: Array, prob: float) -> tuple[Array, Array]:
        """The sd, and the ends (2, ...) of the interval, of linear functions of θ, one by one."""
        flat = np.reshape(mean, (1, -1)), np.reshape(gaps, (1, -1)), np.reshape(sd**2, (-1, 1, 1))
        weights, means, variances = map(np.array, zip(*self.components(*flat, 25), strict=True))
        ends = mixture_ends(means[:, 0], np.sqrt(variances[..., 0, 0]), prob, weights)
        whole = np.sqrt(self.widened(*flat[1:])).reshape(np.shape(mean))
        return whole, ends.reshape(2, *np.shape(mean))


def over_scale(
    posterior: Posterior, prior: ColumnPriors, spread: float
) -> tuple[Posterior, Scaling | None]:
    """Draws take on the doubt themselves. A Gaussian leaves it to the ``Scaling``."""
    theta = posterior.estimate[THETA]
    pull = np.zeros_like(theta)
    pull[: len(prior.scale)] = prior.learned_pull(theta[: len(prior.scale)])
    if isinstance(posterior, GaussianPosterior):
        covariance = posterior.gaussian.covariance
        drift = times(covariance, pull.reshape(1, -1)).reshape(theta.shape)
    else:
        changes = posterior.sample()[THETA] - theta
        drift = np.tensordot(np.tensordot(changes, pull), changes, 1) / len(changes)
    scaling = Scaling.of(theta, pull, 2 * drift, spread)
    growth = scaling.growth

    def grown(thetas: Array) -> Array:
        return scaling.center + growth * (thetas - scaling.center)

    if isinstance(posterior, GaussianPosterior):
        mean = grown(theta)
        gaussian = replace(
            posterior.gaussian, mean=mean.ravel(), covariance=covariance.scaled(growth)
        )
        if tempered := posterior.tempered:
            tempered = grown(tempered[0].reshape(theta.shape)).ravel(), tempered[1]
        moved = replace(posterior, estimate={THETA: mean}, gaussian=gaussian, tempered=tempered)
        return moved, scaling
    assert isinstance(posterior, Draws)
    draws = scaling.drawn(grown(posterior.draws[THETA]), posterior.rng(5))
    draws[RATIO] = growth * draws[RATIO]
    return replace(posterior, estimate={THETA: draws[THETA].mean(axis=(0, 1))}, draws=draws), None


@cache
def _nodes(count: int) -> tuple[Array, Array]:
    noise, weights = np.polynomial.hermite_e.hermegauss(count)
    return noise, weights / weights.sum()
