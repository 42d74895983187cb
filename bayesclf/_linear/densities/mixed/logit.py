"""The logistic loss's sums over the rows, in float32, where they are several times faster.

Importing this loads Numba.
"""

from math import factorial

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.joint import Joint, RowSums
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._numerics.jit import compiled

_SINGLE = np.float32
_EXPM1 = tuple(_SINGLE(1 / factorial(k)) for k in range(6, 0, -1))
_ATANH = tuple(_SINGLE(2 / k) for k in range(13, 0, -2))  # log(1 + e) = 2 atanh(e / (2 + e))


class LogitSums:
    """With t = tanh(f / 2), a row's slope is t / 2 + ½ - y, and its loss is

    |f| / 2 + log(1 + exp(-|f|)) + (½ - y) f.

    The terms that are linear in f are summed once, here.
    """

    def __init__(self, joint: Joint) -> None:
        columns, bound = joint.columns, joint.bound
        lean, halves = bound.weights * (0.5 - bound.y), bound.weights / 2
        self._lean = columns.pull(lean[None])
        self._weights = bound.weights.astype(_SINGLE)
        self._split = columns.n_sparse
        self._constant = lean @ bound.offset
        self._offset = (bound.offset / 2).astype(_SINGLE) if bound.offset.any() else None
        self._dense = np.ascontiguousarray(columns.dense.T / 2, _SINGLE)
        self._dense_back = np.asfortranarray(columns.dense * halves[:, None], _SINGLE)
        self._sparse = (
            np.ascontiguousarray(columns.index.T, np.uint32),
            np.ascontiguousarray(columns.values.T / 2, _SINGLE),
        )
        back = sparse.csr_array(columns.transposed * halves).astype(_SINGLE)
        self._sparse_back = back.indptr.astype(np.uint32), back.indices.astype(np.uint32), back.data
        sizes = abs(self._dense_back).sum(axis=0), abs(back).sum(axis=1)
        self.error = float(np.finfo(_SINGLE).eps * np.concatenate(sizes).max(initial=0))

    def __call__(
        self, weights: Array, own: Array, valued: bool
    ) -> tuple[Array | float, Array, None]:
        single, split = weights.astype(_SINGLE, order="C"), self._split
        half = single[:, split:] @ self._dense
        _gather(*self._sparse, single, half)
        if self._offset is not None:
            half += self._offset
        loss = _tanh_in_place(half, self._weights, valued)
        _scatter(*self._sparse_back, half, single)
        single[:, split:] = half @ self._dense_back
        if valued:
            loss += weights @ self._lean + self._constant
        return loss, self._lean + single, None


@compiled
def _tanh_in_place(halves: Array, weights: Array, valued: bool) -> Array:
    """Turn each f / 2 into t, and sum the part of the loss that is not linear.

    Series stand in for exp and log. They vectorise, and take half the time of NumPy's.
    """
    one, losses, terms = _SINGLE(1), np.zeros(len(halves)), np.empty_like(weights)
    for c in range(len(halves)):
        row = halves[c]
        for i in range(len(row)):
            size, less = abs(row[i]), _SINGLE(0)
            x = min(size, _SINGLE(9)) * _SINGLE(-2 / 32)
            for coefficient in _EXPM1:
                less = x * (less + coefficient)
            for _ in range(5):  # from exp(x) - 1 to exp(32 x) - 1
                less *= less + _SINGLE(2)
            row[i] = np.copysign(less / (less + _SINGLE(2)), row[i])
            if valued:
                s, series = (one + less) / (less + _SINGLE(3)), _SINGLE(0)
                for coefficient in _ATANH:
                    series = series * s * s + coefficient
                terms[i] = size + s * series
        if valued:
            total = 0.0
            for i in range(len(row)):
                total += np.float64(terms[i]) * weights[i]
            losses[c] = total
    return losses


@compiled
def _gather(index: Array, values: Array, weights: Array, scores: Array) -> None:
    """Add the sparse columns' scores. ``index`` and ``values`` are (entries of a row, rows)."""
    for c in range(len(scores)):
        own, total = weights[c], scores[c]
        for j in range(len(index)):
            for i in range(len(total)):
                total[i] += values[j, i] * own[index[j, i]]


@compiled
def _scatter(ends: Array, rows: Array, values: Array, by_row: Array, pulled: Array) -> None:
    """The transpose, from those columns one by one."""
    for c in range(len(by_row)):
        own = by_row[c]
        for j in range(len(ends) - 1):
            total = 0.0
            for cell in range(ends[j], ends[j + 1]):
                total += values[cell] * own[rows[cell]]
            pulled[c, j] = total


def fastest_sums(joint: Joint) -> RowSums:
    likelihood = joint.bound.likelihood
    if isinstance(likelihood, Binary) and likelihood.is_logit:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = LogitSums(joint)
        if sums.error < 0.01:  # heavy weights make a slope the difference of large sums
            return sums
    return joint.sums
