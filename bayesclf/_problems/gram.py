"""The gram structure: a hinge loss on a score that is known only through a kernel."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._data.blocks import map_rows
from bayesclf._problems.response import Response
from bayesclf.kernels import Kernel


@dataclass(frozen=True)
class Gram:
    """The score is K c + b, with prior covariance K = ``variance`` · k and a flat intercept."""

    kernel: Kernel
    variance: float
    X: Matrix
    y: Array
    weights: Array
    response: Response
    intercept: bool

    def block(self, rows: Array, columns: Array | None) -> Array:
        gram = self.kernel._blocked(self.X[rows], self.X if columns is None else self.X[columns])
        gram *= self.variance
        return gram

    def scores(self, coef: Array) -> Array:
        """K c for c (outputs, rows), computed afresh."""
        support = np.flatnonzero(coef.any(axis=0))
        if not len(support):
            return np.zeros_like(coef)
        everyone = np.arange(len(self.y))
        return map_rows(
            lambda rows: self.block(rows, support) @ coef[:, support].T, everyone, len(support)
        ).T
