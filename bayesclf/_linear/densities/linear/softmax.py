"""A softmax problem's energy at many points in float32, where it is several times faster."""

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf._linear.rows.energy import Linear
from bayesclf._tables.blocks import row_blocks

_SINGLE = np.float32


class SoftmaxSums:
    """The observed classes enter the loss through a term that is linear, and is summed once, here."""

    def __init__(self, linear: Linear) -> None:
        rows, self._linear = linear.rows, linear
        self._design = np.ascontiguousarray(rows.design.matrix.T, _SINGLE)
        self._observed = rows.design.pull(
            (rows.y == np.arange(linear.likelihood.n_classes)[:, None]) * rows.weights
        )
        self.error = float(np.finfo(_SINGLE).eps * (np.abs(self._design) @ rows.weights).max())

    @classmethod
    def of(cls, linear: Linear) -> "SoftmaxSums | None":
        """None for another likelihood, sparse rows, or weights so heavy that rounding would show."""
        if not isinstance(linear.likelihood, Softmax) or linear.rows.design.is_sparse:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            sums = cls(linear)
        return sums if sums.error < 0.01 else None

    def __call__(self, xs: Array) -> tuple[Array, Array]:
        """Values (points,) and gradients (points, size)."""
        linear, basis = self._linear, self._linear.likelihood.basis
        by_class = (xs.reshape(len(xs), *linear.shape) @ basis).swapaxes(1, 2)
        single = np.ascontiguousarray(by_class, _SINGLE).reshape(-1, linear.shape[0])
        values, gradients = linear.penalty(xs)
        values -= np.sum(by_class * self._observed, axis=(1, 2))
        pulled = np.tile(-self._observed, (len(xs), 1))
        for rows in row_blocks(len(linear.rows.y), len(single), cells=400_000):
            design, weights = self._design[:, rows], linear.rows.weights[rows]
            terms = (single @ design).reshape(len(xs), -1, design.shape[1])
            top = terms.max(axis=1)
            terms -= top[:, None]
            np.exp(np.maximum(terms, -40, out=terms), out=terms)
            totals = terms.sum(axis=1)
            values += (top + np.log(totals)) @ weights
            terms *= (weights / totals).astype(_SINGLE)[:, None]
            pulled += terms.reshape(len(single), -1) @ design.T
        by_score = pulled.reshape(by_class.shape).swapaxes(1, 2) @ basis.T
        return values, gradients + by_score.reshape(xs.shape)
