"""Ordered classes: P(rank ≤ k) = F(cutpoint_k - f)."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._linear.likelihoods.base import Expansion, Likelihood
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._types import Elements
from bayesclf.losses import Loss

if TYPE_CHECKING:
    from jax.typing import ArrayLike

CUTPOINTS = "cutpoints"


@dataclass(frozen=True)
class Ordinal(Likelihood):
    """F is the link whose likelihood is ``loss``. Class k has the place ``ranks[k]`` in the order.

    The model's intercept is minus the mean of the cutpoints. Their distances from that mean,
    ``cutpoints``, are this likelihood's parameters. Under a finite ``spread``, those are the
    distances of sorted Normal draws with that sd.
    """

    loss: Loss
    ranks: Array
    spread: float = math.inf
    cutpoints: Array = field(default_factory=lambda: np.empty(0))  # (..., classes - 1)
    n_scores = 1
    absorbs_intercept = True

    @property
    def n_classes(self) -> int:  # type: ignore[override]
        return len(self.ranks)

    def _interval(self, y: Array, scores: Array) -> tuple[Array, Array, Array, Array, Array]:
        """A class is a tail of F less a smaller one. Of the two such pairs, this is the slighter.

        It gives their side (+1 for the lower), the places of their cutpoints, F's arguments there,
        and whether there is no smaller tail.
        """
        rank, last = self.ranks[y], self.n_classes - 1
        places = np.array([np.minimum(rank, last - 1), np.maximum(rank - 1, 0)])
        upper, lower = (self.cutpoints[..., at] - scores[..., 0, :] for at in places)
        below = (rank == 0) | ((rank < last) & (upper + lower < 0))
        near, far = np.where(below, upper, lower), np.where(below, lower, upper)
        return np.where(below, 1.0, -1.0), places, near, far, (rank == 0) | (rank == last)

    def _parts(self, y: Array, scores: Array, order: int) -> list[Array]:
        """The loss; from ``order`` 1, its slopes in the upper and lower cutpoint; then curvature."""
        side, _, near, far, outer = self._interval(y, scores)
        whole = self.loss.value(side, near)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            odds = np.where(outer, 0.0, 1 / np.expm1(self.loss.value(side, far) - whole))
            parts = [whole + np.log1p(odds)]
            if order > 0:
                one, other = self.loss.slope(side, near), self.loss.slope(side, far)
                at_near, at_far = (1 + odds) * one, -odds * other
                parts += [np.where(side > 0, at_near, at_far), np.where(side > 0, at_far, at_near)]
            if order > 1:
                bend = self.loss.curvature(side, near) + odds * (one - other) * (one - other)
                parts.append((1 + odds) * bend - odds * self.loss.curvature(side, far))
        return parts

    def value(self, y: Array, scores: Array) -> Array:
        return self._parts(y, scores, 0)[0]

    def slope(self, y: Array, scores: Array) -> Array:
        _, upper, lower = self._parts(y, scores, 1)
        return -(upper + lower)[..., None, :]

    def curvature(self, y: Array, scores: Array) -> Array:
        return np.maximum(self._parts(y, scores, 2)[3], 0.0)[:, None, None]

    def expansion(self, y: Array, scores: Array, weights: Array, curved: bool) -> Expansion:
        value, upper, lower, *bend = self._parts(y, scores, 1 + curved)
        curvature = np.maximum(bend[0], 0.0)[:, None, None] if curved else None
        return value @ weights, -(upper + lower)[..., None, :], curvature

    def predictive(self, mean: Array, root: Array) -> Array:
        none = np.zeros(len(self.cutpoints))
        return self.predictive_with(mean, root**2, none[:, None, None], none)

    def predictive_with(self, mean: Array, covariance: Array, cross: Array, own: Array) -> Array:
        """Each cutpoint less the score is Gaussian, so each tail is a binary model's."""
        sds = np.sqrt(np.maximum(covariance[:, 0, 0] - 2 * cross[:, 0] + own[:, None], 0.0))
        gaps = self.cutpoints[:, None] - mean
        tails = Binary(self.loss).predictive(gaps.reshape(1, -1), sds.reshape(-1, 1, 1))
        above, below = tails.reshape(2, *gaps.shape)
        is_low = gaps[1:] + gaps[:-1] < 0
        whole = np.where(is_low, below[1:], above[:-1])
        part = np.where(is_low, below[:-1], above[1:])
        middle = whole + np.log(-np.expm1(np.minimum(part - whole, -1e-15)))
        return np.vstack([below[:1], middle, above[-1:]])[self.ranks]

    # Its parameters

    @property
    def site(self) -> str:
        return CUTPOINTS

    def sites(self, values: Array, intercept: Array) -> Sites:
        return {CUTPOINTS: values - intercept[..., None]}

    def start(self, y: Array, weights: Array) -> tuple[Array, Array]:
        totals = np.bincount(self.ranks[y], weights, self.n_classes)
        logits = special.logit(np.cumsum(totals)[:-1] / totals.sum())
        cutpoints = logits / (-2 * self.loss.slope(np.ones(1), np.zeros(1)))  # in the link's units
        return -cutpoints.mean(keepdims=True), np.log(np.diff(cutpoints))

    def parameters(self, free: Array) -> tuple[Array, Array, Array]:
        values = centred(np.exp(free))
        return values, -log_prior(values, self.spread), free.sum(axis=-1)

    def at(self, values: Array) -> Self:
        return replace(self, cutpoints=values)

    def held(self, sites: Sites) -> Self:
        return self.at(sites[CUTPOINTS] - sites[CUTPOINTS].mean())

    def gradients(self, y: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
        value, upper, lower = self._parts(y, scores, 1)
        members = weights[:, None] * (self.ranks[y][:, None] == np.arange(self.n_classes))
        own = upper @ members[:, :-1] + lower @ members[:, 1:]
        return value @ weights, -(upper + lower)[..., None, :], own

    def with_parameters(self) -> tuple[Likelihood, "ArrayLike"]:
        import numpyro

        from bayesclf._linear.likelihoods.gaps import Gaps

        size = self.n_classes - 2
        gaps = numpyro.sample("gaps", Gaps(size, self.spread)) if size else np.empty(0)
        return self.at(centred(gaps)), 1.0

    def record(self, intercept: "ArrayLike") -> None:
        import numpyro

        numpyro.deterministic(CUTPOINTS, self.cutpoints - intercept)

    def observe(self, outputs: Elements, y: "Elements | None") -> None:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        at = self.cutpoints - outputs[:, None]
        below, above = (-self.loss.value(np.array(side), at, jnp) for side in (1.0, -1.0))
        lower = at[:, 1:] + at[:, :-1] < 0
        whole = jnp.where(lower, below[:, 1:], above[:, :-1])
        part = jnp.where(lower, below[:, :-1], above[:, 1:])
        logs = jnp.hstack([below[:, :1], whole + jnp.log(-jnp.expm1(part - whole)), above[:, -1:]])
        numpyro.sample("y", dist.Categorical(logits=logs[:, self.ranks]), obs=y)


def centred(gaps: Array) -> Array:
    """Cutpoints of mean zero, from the gaps between them."""
    steps = np.triu(np.ones((gaps.shape[-1], gaps.shape[-1] + 1)), 1)
    return gaps @ (steps - steps.mean(axis=1, keepdims=True))


def log_prior(cutpoints: Array, spread: float) -> Array:
    """The density of the gaps between sorted Normal draws, given as ``centred`` cutpoints."""
    count, squares = cutpoints.shape[-1], (cutpoints * cutpoints).sum(axis=-1)
    if math.isinf(spread):
        return 0 * squares
    peak = math.lgamma(count + 1) - math.log(count * (2 * math.pi * spread**2) ** (count - 1)) / 2
    return peak - squares / (2 * spread**2)
