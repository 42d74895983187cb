"""The program of a logistic model under the horseshoe, in NumPy and over the same vector."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import cpu_count
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._core.density import ChainSampler, Density
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.prior import ColumnPriors
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.hmc import Chains
from bayesclf._tables.blocks import row_blocks
from bayesclf.priors import Horseshoe

_THINNING = 6  # sweeps for each draw


@dataclass(frozen=True)
class HorseshoeDensity(Density):
    """The vector is the raw coefficients, log τ, any intercept, each log λ, and the slab's log.

    ``linear`` has the raw coefficients' Normal prior, and the intercept's.
    """

    linear: Linear
    prior: Horseshoe
    log_normaliser: float  # the problem's

    sampler_name = "metropolis"

    @classmethod
    def of(
        cls, linear: Linear, priors: ColumnPriors, log_normaliser: float
    ) -> "HorseshoeDensity | None":
        """None but for wide data. With more rows the posterior's correlations need NUTS."""
        prior, likelihood, rows = priors.families[0], linear.likelihood, linear.rows
        if not isinstance(prior, Horseshoe) or priors.family.any() or linear.coupling is not None:
            return None
        is_logit = isinstance(likelihood, Binary) and likelihood.is_logit
        is_wide = max(rows.total_weight, len(rows.y)) < len(priors.scale)
        return (
            cls(linear, prior, log_normaliser)
            if is_logit and is_wide and not rows.design.is_sparse
            else None
        )

    @property
    def _width(self) -> int:
        return self.linear.size - self.linear.has_intercept

    @property
    def size(self) -> int:
        return self.linear.size + self._width + 2

    @property
    def _slab(self) -> float:
        return float(self.prior.scale / self.prior.slab_scale) ** 2

    def start(self, rng: np.random.Generator) -> Array:
        return np.zeros(self.size)

    def _parts(self, xs: Array) -> list[Array]:
        d = self._width
        return np.split(xs, [d, d + 1, self.linear.size + 1, self.size - 1], axis=1)

    def sites(self, xs: Array) -> Sites:
        raw, shared, intercept, own, slab = self._parts(xs)
        sites = {
            "coef_raw": raw,
            "global_shrinkage": np.exp(shared[:, 0]),
            "local_shrinkage": np.exp(own),
            "slab_variance": np.exp(slab[:, 0]),
            "coef": raw / np.sqrt(np.exp(-2 * (shared + own)) + self._slab * np.exp(-slab)),
        }
        return sites | ({"intercept": intercept[:, 0]} if self.linear.has_intercept else {})

    def energies(self, xs: Array) -> tuple[Array, Array]:
        raw, shared, intercept, own, slab = self._parts(xs)
        d, half = self._width, self.prior.slab_df / 2
        local = np.exp(-2 * (shared + own))
        squares = 1 / (local + self._slab * np.exp(-slab))
        coef = raw * np.sqrt(squares)
        weights = np.hstack([coef, intercept])
        (whole, pull), counted = self.linear.energies(weights), self.linear.penalty(weights)
        prior, by_raw = self.linear.penalty(np.hstack([raw, intercept]))
        logs, pull = np.hstack([shared, own]), pull - counted[1]
        scales = np.sum(np.logaddexp(logs, -logs) + np.log(np.pi / 2), axis=1)
        scales += half * (slab + np.exp(-slab) - np.log(half))[:, 0] + special.gammaln(half)
        proper = self.linear.precision[self.linear.precision > 0]
        scales += self.log_normaliser + np.log(2 * np.pi / proper).sum() / 2
        by_size = pull[:, :d] * coef
        by_own = by_size * local * squares
        gradients = [
            by_raw[:, :d] + pull[:, :d] * np.sqrt(squares),
            np.tanh(shared) + by_own.sum(axis=1, keepdims=True),
            (by_raw + pull)[:, d:],
            np.tanh(own) + by_own,
            half * (1 - np.exp(-slab)) + (by_size - by_own).sum(axis=1, keepdims=True) / 2,
        ]
        return whole - counted[0] + prior + scales, np.hstack(gradients)

    def values(self, xs: Array) -> Array:
        return np.concatenate([self.energies(xs[at])[0] for at in row_blocks(len(xs), self.size)])

    def fast_sampler(self) -> ChainSampler:
        return self._sample

    @cached_property
    def _scale(self) -> Array:
        return self.linear.precision[: self._width] ** -0.5

    def _sample(
        self,
        shape: tuple[int, int, int],
        target_accept: float,
        rng: np.random.Generator,
        advance: Callable[[int], object],
    ) -> Chains:
        from bayesclf._linear.densities.horseshoe.sweeps import sweeps

        (n_chains, warmup, draws), linear, d = shape, self.linear, self._width
        sign, has_intercept = 2.0 * linear.rows.y - 1, linear.has_intercept
        columns = np.ascontiguousarray((linear.rows.design.matrix[:, :d] * self._scale).T * sign)
        prior = self._slab, float(self.prior.slab_df), linear.precision[-1], linear.loc[-1]
        given = 0 * sign if linear.rows.offset is None else sign * linear.rows.offset
        data = columns, sign, given, np.ascontiguousarray(linear.rows.weights), prior, has_intercept
        states = np.exp(rng.uniform(-1, 1, (n_chains, 2 * d + 3)))
        states[:, :d], states[:, -1] = rng.standard_normal((n_chains, d)), 0.0
        kept, streams = np.empty((n_chains, draws, 2 * d + 3)), rng.spawn(n_chains)

        def run(chain: int, span: slice) -> None:
            for at in range(span.start - warmup, span.stop - warmup):
                sweeps(streams[chain], states[chain], _THINNING, *data)
                kept[chain, max(at, 0)] = states[chain]

        with ThreadPoolExecutor(min(n_chains, cpu_count())) as pool:
            for span in row_blocks(warmup + draws, columns.size, cells=1_000_000):
                list(pool.map(run, range(n_chains), [span] * n_chains))
                advance(n_chains * (span.stop - span.start))
        z, s, tau, c, b = np.split(kept, [d, 2 * d, 2 * d + 1, 2 * d + 2], axis=2)
        parts = (
            z * self._scale,
            np.log(tau),
            b[..., : int(has_intercept)],
            np.log(s / tau),
            np.log(c),
        )
        positions = np.concatenate(parts, axis=2)
        lp = -self.values(positions.reshape(-1, self.size)).reshape(n_chains, draws)
        return Chains(positions, {"lp": lp, "diverging": np.zeros(lp.shape, dtype=bool)})
