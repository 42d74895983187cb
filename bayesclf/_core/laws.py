"""Conjugate distributions in closed form. Each is the law of one or more named sites."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special, stats

from bayesclf._base import Array, Sites


class Law(Protocol):
    def mean(self) -> Sites: ...

    def sd(self) -> Sites: ...

    def quantile(self, level: float) -> Sites: ...

    def mode(self) -> Sites:
        """The most probable value; the centre where there is no single one."""

    def mode_sd(self) -> Sites:
        """Standard errors from the curvature at the mode; NaN where it lies on a boundary."""

    def sample(self, rng: np.random.Generator, count: int) -> Sites: ...


class PriorLaw(Law, Protocol):
    def log_density(self, sites: Sites) -> Array:
        """Sites may have a leading axis of draws."""

    def log_mass(self) -> float:
        """The log normaliser. Its growth from prior to posterior gives the evidence."""


def _by_draw(terms: Array, parameter: Array) -> Array:
    return np.sum(terms, axis=tuple(range(-np.ndim(parameter), 0)))


@dataclass(frozen=True)
class Beta:
    site: str
    a: Array
    b: Array

    def mean(self) -> Sites:
        return {self.site: self.a / (self.a + self.b)}

    def sd(self) -> Sites:
        total = self.a + self.b
        return {self.site: np.sqrt(self.a * self.b / (total + 1)) / total}

    def quantile(self, level: float) -> Sites:
        return {self.site: special.betaincinv(self.a, self.b, level)}

    def mode(self) -> Sites:
        a, b = self.a, self.b
        # An exponent below zero puts a pole, and so the mode, at that end. A tie gives ½.
        heads, tails = np.maximum(a - 1, 0), np.maximum(b - 1, 0)
        total = heads + tails
        return {
            self.site: np.where(
                total > 0, heads / np.where(total > 0, total, 1), (1 + np.sign(a - b)) / 2
            )
        }

    def mode_sd(self) -> Sites:
        p = self.mode()[self.site]
        count = np.where((p > 0) & (p < 1), self.a + self.b - 2, np.nan)
        return {self.site: np.sqrt(p * (1 - p) / count)}

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        return {self.site: rng.beta(self.a, self.b, (count, *np.shape(self.a)))}

    def log_density(self, sites: Sites) -> Array:
        p, a, b = sites[self.site], self.a, self.b
        return _by_draw(special.xlogy(a - 1, p) + special.xlog1py(b - 1, -p), a) - self.log_mass()

    def log_mass(self) -> float:
        return float(special.betaln(self.a, self.b).sum())


@dataclass(frozen=True)
class Dirichlet:
    """Over the last axis."""

    site: str
    counts: Array

    @property
    def _marginal(self) -> Beta:
        return Beta(self.site, self.counts, self.counts.sum(axis=-1, keepdims=True) - self.counts)

    def mean(self) -> Sites:
        return self._marginal.mean()

    def sd(self) -> Sites:
        return self._marginal.sd()

    def quantile(self, level: float) -> Sites:
        return {self.site: np.nan_to_num(self._marginal.quantile(level)[self.site], nan=1.0)}

    def mode(self) -> Sites:
        excess = np.maximum(self.counts - 1, 0)
        excess = excess + (excess.sum(axis=-1, keepdims=True) == 0)
        return {self.site: excess / excess.sum(axis=-1, keepdims=True)}

    def mode_sd(self) -> Sites:
        p, total = self.mode()[self.site], np.maximum(self.counts - 1, 0).sum(-1, keepdims=True)
        return {
            self.site: np.sqrt(
                p * (1 - p) / np.where((p > 0) & (p < 1) & (total > 0), total, np.nan)
            )
        }

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        # In logs, since a Gamma draw of small shape underflows.
        shape = (count, *self.counts.shape)
        logs = (
            np.log(rng.gamma(self.counts + 1, size=shape))
            - rng.exponential(size=shape) / self.counts
        )
        return {self.site: special.softmax(logs, axis=-1)}

    def log_density(self, sites: Sites) -> Array:
        return (
            _by_draw(special.xlogy(self.counts - 1, sites[self.site]), self.counts)
            - self.log_mass()
        )

    def log_mass(self) -> float:
        return float(
            special.gammaln(self.counts).sum() - special.gammaln(self.counts.sum(-1)).sum()
        )


@dataclass(frozen=True)
class Gamma:
    site: str
    shape: Array
    rate: Array

    def mean(self) -> Sites:
        return {self.site: self.shape / self.rate}

    def sd(self) -> Sites:
        return {self.site: np.sqrt(self.shape) / self.rate}

    def quantile(self, level: float) -> Sites:
        return {self.site: special.gammaincinv(self.shape, level) / self.rate}

    def mode(self) -> Sites:
        return {self.site: np.maximum(self.shape - 1, 0) / self.rate}

    def mode_sd(self) -> Sites:
        return {self.site: np.sqrt(np.where(self.shape > 1, self.shape - 1, np.nan)) / self.rate}

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        return {self.site: rng.gamma(self.shape, size=(count, *self.shape.shape)) / self.rate}

    def log_density(self, sites: Sites) -> Array:
        x = sites[self.site]
        return (
            _by_draw(special.xlogy(self.shape - 1, x) - self.rate * x, self.shape) - self.log_mass()
        )

    def log_mass(self) -> float:
        return float(np.sum(special.gammaln(self.shape) - self.shape * np.log(self.rate)))


@dataclass(frozen=True)
class NormalInverseGamma:
    """variance ~ InverseGamma(shape, scale), and mean ~ Normal(loc, variance / count)."""

    sites: tuple[str, str]
    loc: Array
    count: Array
    shape: Array
    scale: Array

    def _both(self, mean: Array, variance: Array) -> Sites:
        return dict(zip(self.sites, (mean, variance), strict=True))

    def mean(self) -> Sites:
        return self._both(self.loc, self.scale / (self.shape - 1))

    def sd(self) -> Sites:
        variance = self.scale / (self.shape - 1)
        with np.errstate(divide="ignore"):
            return self._both(
                np.sqrt(variance / self.count), variance / np.sqrt(np.maximum(self.shape - 2, 0))
            )

    def quantile(self, level: float) -> Sites:
        width = np.sqrt(self.scale / self.shape / self.count)
        variance = self.scale / special.gammainccinv(self.shape, level)
        return self._both(self.loc + width * special.stdtrit(2 * self.shape, level), variance)

    def mode(self) -> Sites:
        return self._both(self.loc, self.scale / (self.shape + 1.5))

    def mode_sd(self) -> Sites:
        variance = self.scale / (self.shape + 1.5)
        known = np.where(self.shape > -1, 1.0, np.nan)  # a likelihood of one row has no curvature
        return self._both(
            known * np.sqrt(variance / self.count), known * variance / np.sqrt(self.shape + 1.5)
        )

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        size = (count, *self.loc.shape)
        variance = self.scale / rng.gamma(self.shape, size=size)
        return self._both(rng.normal(self.loc, np.sqrt(variance / self.count)), variance)

    def log_density(self, sites: Sites) -> Array:
        mean, variance = (sites[name] for name in self.sites)
        by_mean = stats.norm.logpdf(mean, self.loc, np.sqrt(variance / self.count))
        return _by_draw(
            by_mean + stats.invgamma.logpdf(variance, self.shape, scale=self.scale), self.loc
        )

    def log_mass(self) -> float:
        terms = (
            special.gammaln(self.shape) - self.shape * np.log(self.scale) - np.log(self.count) / 2
        )
        return float(terms.sum())
