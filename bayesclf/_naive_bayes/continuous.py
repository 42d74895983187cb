"""The Gaussian family."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.laws import NormalInverseGamma
from bayesclf._naive_bayes.family import Family, Terms
from bayesclf._tables.blocks import all_finite, as_dense
from bayesclf._tables.cells import class_totals

_SITES = "gaussian_mean", "gaussian_variance"
# The prior. The variance's scale is a share of the typical class's, and not of the whole column's,
# which one distant class or value would inflate. The mean may lie anywhere in the column's range.
_COUNT, _SHAPE, _SCALE = 0.1, 1.5, 0.25
_LEAST_VARIANCE = 1e-9  # of the column's, for ML on a class whose values are all equal


@dataclass(frozen=True)
class Gaussian(Family):
    """Statistics: the weight, the mean and the sum of squared deviations. A constant is ignored."""

    name = "gaussian"
    measure = "density"

    @classmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        whole = all_finite(X.data if sparse.issparse(X) else X)
        n = (
            np.outer(members.sum(axis=0), np.ones(X.shape[1]))
            if whole
            else class_totals(X, members, np.ones_like)
        )
        n[n < 1e-12 * members.sum(axis=0)[:, None]] = 0.0
        share = np.divide(1, n, out=np.zeros_like(n), where=n > 0)
        mean = (as_dense(members.T @ X) if whole else class_totals(X, members, lambda x: x)) * share
        mean += class_totals(X, members, np.subtract, mean) * share
        with np.errstate(over="ignore", invalid="ignore"):
            squares = class_totals(X, members, lambda x, mean: (x - mean) ** 2, mean)
        if not np.isfinite(squares).all():
            raise ValueError("A Gaussian column is too large to square. Rescale it below 1e150.")
        if (faint := (squares.sum(axis=0) < 1e-305) & mean.any(axis=0)).any():
            gaps = class_totals(X[:, faint], members, lambda x, m: np.abs(x - m), mean[:, faint])
            if np.any(gaps * share[:, faint] > 1e-14 * np.abs(mean[:, faint])):
                raise ValueError(
                    "A Gaussian column is too small to square. Rescale it above 1e-150."
                )
        return n, mean, np.maximum(squares, 0.0)

    def merged(self, other: Self) -> Self:
        (n, mean, squares), (more, other_mean, other_squares) = self.stats, other.stats
        share = np.divide(more, n + more, out=np.zeros_like(n), where=more > 0)
        gap = other_mean - mean
        return replace(
            self, stats=(n + more, mean + share * gap, squares + other_squares + n * share * gap**2)
        )

    @cached_property
    def _pooled(self) -> tuple[Array, Array, Array]:
        """Each column's mean and variance over all classes, and whether it varies."""
        n, mean, squares = self.stats
        total = np.maximum(n.sum(axis=0), 1e-300)
        center = np.sum(n / total * mean, axis=0)
        variance = np.sum(squares / total + (np.sqrt(n / total) * (mean - center)) ** 2, axis=0)
        varies = np.sqrt(variance) > 1e-14 * np.abs(center)
        return center, np.where(varies, variance, 1.0), varies

    @cached_property
    def _within(self) -> Array:
        """The median variance of the classes that vary, or else the whole column's."""
        (n, _, squares), whole = self.stats, self._pooled[1]
        by_class = squares / np.where(n > 0, n, 1.0)
        return np.ma.median(np.ma.masked_less(by_class, 1e-20 * whole), axis=0).filled(whole)

    def law(self, prior: bool = True, data: float = 1.0) -> NormalInverseGamma:
        center, variance, varies = self._pooled
        n, mean, squares = self.stats
        n, squares = n * data * varies, squares * data * varies
        if not prior:  # a class that never shows the column takes the whole column's moments
            seen, count = n > 0, np.where(n > 0, n, 1.0)
            within = np.where(
                seen, np.maximum(squares / count, _LEAST_VARIANCE * variance), variance
            )
            return NormalInverseGamma(
                _SITES, np.where(seen, mean, center), count, count / 2 - 1.5, within * count / 2
            )
        prior_count = _COUNT * self._within / variance
        count, gap = prior_count + n, np.where(n > 0, mean - center, 0.0)
        scale = _SCALE * self._within + (squares + prior_count * n / count * gap**2) / 2
        return NormalInverseGamma(_SITES, center + n / count * gap, count, _SHAPE + n / 2, scale)

    def log_base(self) -> float:
        return float(-np.sum(self.stats[0] * self._pooled[2]) / 2 * np.log(2 * np.pi))

    def terms(self, sites: Sites) -> Terms:
        def normal(x: Array, mean: Array, slope: Array, peak: Array) -> Array:
            z = (x - mean) * slope
            np.square(np.clip(z, -1e100, 1e100, out=z), out=z)
            return np.subtract(peak, z, out=z)

        (mean, variance), varies = (sites[name] for name in _SITES), self._pooled[2]
        return normal, (
            mean,
            varies / np.sqrt(2 * variance),
            -0.5 * np.log(2 * np.pi * variance) * varies,
        )

    def predictive_terms(self) -> Terms:
        def student(x: Array, loc: Array, slope: Array, power: Array, peak: Array) -> Array:
            return peak - power * np.log1p(np.clip((x - loc) * slope, -1e100, 1e100) ** 2)

        law, varies = self.law(), self._pooled[2]
        reach = np.sqrt(2 * law.scale) * np.sqrt(1 + 1 / law.count)
        peak = -special.betaln(law.shape, 0.5) - np.log(reach)
        return student, (law.loc, varies / reach, law.shape + 0.5, peak * varies)

    def prior_numbers(self) -> tuple[Array, ...]:
        prior = self.law(data=0)
        return prior.loc, prior.count, self.law().loc, self._within

    def sample_parameters(self, *numbers: Array) -> Any:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        # Sampled about each class's own values, so that no engine sees the user's units or origin.
        loc, count, origin, within = numbers
        ratio = numpyro.sample(
            "_variance", dist.InverseGamma(_SHAPE, _SCALE).expand(origin.shape).to_event()
        )
        shift = dist.Normal((loc - origin) / within**0.5, jnp.sqrt(ratio / count))
        offset, unit = numpyro.sample("_mean", shift.to_event()), within**0.5
        numpyro.deterministic(_SITES[0], origin + unit * offset)
        numpyro.deterministic(_SITES[1], within * ratio)
        return lambda y, x: dist.TransformedDistribution(
            dist.Normal(offset[y], jnp.sqrt(ratio)[y]),
            dist.transforms.AffineTransform(jnp.asarray(origin)[y], unit),
        )

    def observed(self, values: Array, known: Array) -> tuple[Array, Array]:
        return values, 1.0 * known * self._pooled[2]

    def pseudo_rows(self) -> tuple[Array, Array]:
        law = self.law(prior=False)
        sd = np.sqrt(self.stats[2] / law.count)
        half = self.stats[0] * self._pooled[2] / 2
        return np.array([law.loc - sd, law.loc + sd]), np.array([half, half])

    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        center, _, varies = self._pooled
        return np.where(varies, rng.normal(sites[_SITES[0]], np.sqrt(sites[_SITES[1]])), center)
