"""Weighted means and spreads of the columns of a matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._data.blocks import row_blocks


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
        share = weights / weights.sum()
        low, high = _sparse_ends(X) if sparse.issparse(X) else (X.min(axis=0), X.max(axis=0))
        # Working in units of the range keeps squares of huge or tiny values finite.
        extent = high - low
        unit = np.where(extent > 0, extent, 1.0)
        mean = np.clip(share @ X, low, high)
        sums = _sparse_sums if sparse.issparse(X) else _dense_sums
        variance, between = sums(X, share, mean, unit, low, high)
        sd = extent * np.sqrt(variance)
        return cls(mean, sd, low, high, between, float(weights.sum()))


def _dense_sums(
    X: Array, share: Array, mean: Array, unit: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    variance, between = np.zeros(len(mean)), np.zeros(len(mean), dtype=bool)
    for rows in row_blocks(len(X), len(mean), cells=200_000):
        variance += share[rows] @ ((X[rows] - mean) / unit) ** 2
        between |= np.any((X[rows] > low) & (X[rows] < high), axis=0)
    return variance, between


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
    for rows in row_blocks(X.shape[0], X.nnz // X.shape[0] + 1, cells=max(200_000, 4 * d)):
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
