"""One pass's expansion of the loss, which saves further passes over partitions while it holds."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array

_MOST_MOVE = 0.05  # of any row's score, and so about the most share by which its curvature changes


@dataclass(frozen=True)
class Quadratic:
    """The loss to second order at ``x``. No row of the design is longer than ``reach``."""

    x: Array
    value: float
    gradient: Array
    hessian: Array
    reach: float

    def holds(self, x: Array, tol: float) -> bool:
        """Whether using it at ``x`` moves a mode by under a tenth of ``tol`` standard errors."""
        step = x - self.x
        move = self.reach * float(np.linalg.norm(step))
        return move <= _MOST_MOVE and move**2 * (step @ self.hessian @ step) <= (tol / 10) ** 2

    def at(self, x: Array) -> tuple[float, Array, Array]:
        step = x - self.x
        turn = self.hessian @ step
        return self.value + step @ (self.gradient + turn / 2), self.gradient + turn, self.hessian
