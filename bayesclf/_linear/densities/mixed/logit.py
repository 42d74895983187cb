"""The logistic loss's sums over the rows, in float32, where they are several times faster."""

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.joint import Joint, RowSums
from bayesclf._linear.likelihoods.binary import Binary

_SINGLE = np.float32


class LogitSums:
    """With t = tanh(f / 2), a row's slope is t / 2 + ½ - y, and its loss is

    |f| / 2 + log(2 / (1 + |t|)) + (½ - y) f.

    The terms that are linear in f are summed once, here.
    """

    def __init__(self, joint: Joint) -> None:
        columns, bound = joint.columns, joint.bound
        lean, halves = bound.weights * (0.5 - bound.y), bound.weights / 2
        self._lean = columns.pull(lean[None])
        self._weights = bound.weights
        self._split = columns.n_sparse
        self._constant = lean @ bound.offset + np.log(2) * bound.weights.sum()
        self._offset = (bound.offset[:, None] / 2).astype(_SINGLE) if bound.offset.any() else None
        self._dense = np.asfortranarray(columns.dense / 2, _SINGLE)
        self._dense_back = np.ascontiguousarray(columns.dense.T * halves, _SINGLE)
        self._sparse = (columns.matrix / 2).astype(_SINGLE)
        self._sparse_back = sparse.csr_array(columns.transposed * halves).astype(_SINGLE)
        sizes = abs(self._dense_back).sum(axis=1), abs(self._sparse_back).sum(axis=1)
        self.error = float(np.finfo(_SINGLE).eps * np.concatenate(sizes).max(initial=0))

    def __call__(
        self, weights: Array, own: Array, valued: bool
    ) -> tuple[Array | float, Array, None]:
        single, split = weights.T.astype(_SINGLE, order="C"), self._split
        half = self._dense @ single[split:]
        if split:
            half += self._sparse @ single[:split]
        if self._offset is not None:
            half += self._offset
        t = np.tanh(half)
        if split:
            single[:split] = self._sparse_back @ t
        single[split:] = self._dense_back @ t
        loss = 0.0
        if valued:
            np.abs(t, out=t)
            t += 1
            np.abs(half, out=half)
            half -= np.log(t, out=t)
            loss = self._weights @ half + weights @ self._lean + self._constant
        return loss, self._lean + single.T, None


def fastest_sums(joint: Joint) -> RowSums:
    likelihood = joint.bound.likelihood
    if isinstance(likelihood, Binary) and likelihood.is_logit:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = LogitSums(joint)
        if sums.error < 0.01:  # heavy weights make a slope the difference of large sums
            return sums
    return joint.sums
