"""Weighted means and spreads of the columns of a matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import (
    CACHED_CELLS,
    row_blocks,
    row_view,
    sparse_blocks,
    threaded,
    width_of,
    with_data,
)


@dataclass(frozen=True)
class Moments:
    """By column. ``sd`` divides by the total weight, and is exactly 0 for a constant column."""

    mean: Array
    sd: Array
    low: Array
    high: Array
    between: Array  # whether any value lies strictly between those two
    total: float

    @property
    def spread(self) -> Array:
        """The range of a two-valued column, else sd."""
        return np.where(self.between, self.sd, self.high - self.low)

    def many_valued(self) -> "Moments":
        """With every ``spread`` an sd."""
        return replace(self, between=np.full(len(self.sd), True))

    def merged(self, other: "Moments") -> "Moments":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        ends = np.array([self.low, self.high, other.low, other.high])
        between = self.between | other.between | np.any((ends > low) & (ends < high), axis=0)
        share, gap = other.total / (self.total + other.total), other.mean - self.mean
        within = np.hypot(np.sqrt(1 - share) * self.sd, np.sqrt(share) * other.sd)
        sd = np.hypot(within, np.sqrt(share * (1 - share)) * gap)
        return Moments(self.mean + share * gap, sd, low, high, between, self.total + other.total)

    @classmethod
    def of(cls, X: Matrix, weights: Array) -> "Moments":
        if sparse.issparse(X):
            return cls._of_block(X, weights, *_sparse_ends(X), _sparse_sums)

        def of(rows: slice) -> Moments:
            block = np.asfortranarray(X[rows]) if X.shape[1] < 30 else X[rows]
            return cls._of_block(
                block, weights[rows], block.min(axis=0), block.max(axis=0), _dense_sums
            )

        cells = max(2 * CACHED_CELLS, 100 * X.shape[1])
        return reduce(cls.merged, map(of, row_blocks(len(X), X.shape[1], cells)))

    @classmethod
    def without_ends(cls, X: Matrix, weights: Array) -> "Moments":
        """Of a sparse matrix, several times faster. Every column counts as many-valued."""
        share, d = weights / weights.sum(), X.shape[1]

        def sums(rows: slice) -> Array:
            block = row_view(X, rows)
            return np.array([share[rows] @ block, share[rows] @ with_data(block, block.data**2)])

        with np.errstate(over="ignore", invalid="ignore"):
            mean, squares = reduce(np.add, threaded(sums, sparse_blocks(X)))
            variance = squares - mean**2
        # Digits are lost where a column is nearly constant, or its squares are out of range.
        safe = (variance > 1e-3 * squares) & (squares > 1e-290) & (squares < 1e290)
        sd = np.sqrt(np.where(safe, variance, 0.0))
        if len(unsafe := np.flatnonzero(~safe & ((mean != 0) | (squares != 0)))):
            exact = cls.of(X[:, unsafe], weights)
            mean[unsafe], sd[unsafe] = exact.mean, exact.sd
        return cls(
            mean,
            sd,
            np.full(d, -np.inf),
            np.full(d, np.inf),
            np.full(d, True),
            float(weights.sum()),
        )

    @classmethod
    def _of_block(
        cls,
        X: Matrix,
        weights: Array,
        low: Array,
        high: Array,
        sums: Callable[..., tuple[Array, Array]],
    ) -> "Moments":
        # Working in units of the range keeps squares of huge or tiny values finite.
        share, extent = weights / weights.sum(), high - low
        mean = np.clip(share @ X, low, high)
        variance, between = sums(X, share, mean, np.where(extent > 0, extent, 1.0), low, high)
        return cls(mean, extent * np.sqrt(variance), low, high, between, float(weights.sum()))


def _dense_sums(
    X: Array, share: Array, mean: Array, unit: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    deviations = X - mean
    deviations /= unit
    return share @ np.square(deviations, out=deviations), np.any((low < X) & (high > X), axis=0)


def _sparse_ends(X: Matrix) -> tuple[Array, Array]:
    """SciPy's own would copy the matrix by columns, twice."""
    count = np.zeros(X.shape[1])
    low, high = count + np.inf, count - np.inf
    for cells in row_blocks(X.nnz, 1, cells=500_000):
        j = X.indices[cells].astype(np.intp)
        np.minimum.at(low, j, X.data[cells])
        np.maximum.at(high, j, X.data[cells])
        count += np.bincount(j, minlength=len(count))
    has_zeros = count < X.shape[0]
    return np.where(has_zeros, np.minimum(low, 0), low), np.where(
        has_zeros, np.maximum(high, 0), high
    )


def _sparse_sums(
    X: Matrix, share: Array, mean: Array, unit: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    d = len(mean)
    variance, stored, count, between = np.zeros((4, d))
    for rows in row_blocks(X.shape[0], width_of(X), cells=max(200_000, 4 * d)):
        block = X[rows]
        j, mass = block.indices.astype(np.intp), np.repeat(share[rows], np.diff(block.indptr))
        variance += np.bincount(j, mass * ((block.data - mean[j]) / unit[j]) ** 2, d)
        stored += np.bincount(j, mass, d)
        count += np.bincount(j, minlength=d)
        between += np.bincount(j, (block.data > low[j]) & (block.data < high[j]), d)
    has_zeros = count < X.shape[0]
    zeros = np.where(has_zeros, mean / unit, 0.0) ** 2 * np.maximum(1 - stored, 0)
    return variance + zeros, (between > 0) | (has_zeros & (low < 0) & (high > 0))


def spreads(moments: Moments, intercept: bool, shared: bool) -> Array:
    """The unit in which each column is standardised. Zero where there is none: it is constant."""
    spread = moments.spread
    if shared and spread.any():
        varying = moments.sd[spread > 0]
        unit = varying.max() * np.sqrt(np.mean((varying / varying.max()) ** 2))
        return np.full(len(spread), unit)
    return spread if intercept else np.where(spread > 0, spread, np.abs(moments.mean))


def quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    """The least value at or below which each share of the weight lies."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return values[order[np.searchsorted(below / below[-1], np.subtract(shares, 1e-12))]]
