"""Newton's method, which may keep a costly Hessian for several steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas

from bayesclf._base import Array
from bayesclf._solvers.linalg import cholesky, descent_solve
from bayesclf._solvers.minimize import ROUNDING, Minimum, Objective, armijo

Hessian = Callable[[Array], Array]


def newton(
    objective: Objective,
    hessian: Hessian,
    x: Array,
    tol: float,
    max_iter: int,
    unit: float = 1.0,
    *,
    reuse: int = 1,
    lower: Array | None = None,
    noise: float = 0.0,
) -> Minimum:
    """Damped Newton. Where the Hessian is not positive definite its absolute value is used.

    A Hessian serves for up to ``reuse`` steps, corrected by BFGS; the first may be that of a like
    problem, given by its Cholesky factor ``lower``. Only a fresh one can declare convergence, since
    BFGS can collapse after a wild step. ``noise`` bounds the error in the objective's values.
    """
    tol *= min(1.0, 2 * unit)  # under tiny weights, a standard error is vast
    value, gradient = objective(x)
    history, converged = [value], False
    metric = _Metric(lower) if lower is not None and reuse > 1 else None
    while len(history) <= max_iter and not converged:
        found, resolution = None, ROUNDING * abs(value)
        if metric is not None and metric.steps < reuse:
            direction = metric.direction(x, gradient)
            if -gradient @ direction > max(tol**2 / 10, resolution):
                found = armijo(objective, x, value, gradient, direction, 1.0, noise)
        if found is None:
            matrix = hessian(x)
            metric = None if (lower := cholesky(matrix)) is None else _Metric(lower)
            direction = (
                metric.direction(x, gradient) if metric else -descent_solve(matrix, gradient)
            )
            decrement = -gradient @ direction
            converged = bool(decrement <= tol**2)
            if decrement <= resolution or (metric and decrement <= min(tol**2, 3e-3)):
                # So short a step is accurate, and its gain is known without looking.
                history.append(value - decrement / 2)
                return Minimum(x + direction, np.array(history), True, "newton", lower, True)
            found = armijo(objective, x, value, gradient, direction, 1.0, noise)
            if found is None:
                converged = bool(decrement <= max(tol**2, 1e-11 * (1 + abs(value))))
                break
        _, x, value, gradient = found
        history.append(value)
    return Minimum(x, np.array(history), converged, "newton", by_newton=True)


def in_one_pass(
    expansion: Callable[[Array], tuple[float, Array, Array]],
) -> tuple[Objective, Hessian]:
    """For ``newton``, from a function that gives the value, gradient and Hessian together."""
    last: list[Any] = [None, None]

    def at(x: Array) -> tuple[float, Array, Array]:
        if x is not last[0]:
            last[:] = x, expansion(x)
        return last[1]

    def objective(x: Array) -> tuple[float, Array]:
        return at(x)[:2]

    return objective, lambda x: at(x)[2]


class _Metric:
    """L-BFGS, in the coordinates that whiten one Hessian."""

    def __init__(self, lower: Array) -> None:
        self.steps = 0
        self._upper = lower.T
        self._pairs: list[tuple[Array, Array, float]] = []
        self._last: tuple[Array, Array, Array, Array] | None = None

    def direction(self, x: Array, gradient: Array) -> Array:
        """``x`` must lie along the last direction from the last point."""
        white = blas.dtrsv(self._upper, gradient, trans=1)
        if self._last is not None:
            start, start_white, along, along_white = self._last
            step = along_white * ((x - start) @ along / (along @ along))
            if (bend := step @ (white - start_white)) > 0:
                self._pairs.append((step, white - start_white, bend))
        along_white, shares = -white, []
        for step, turn, bend in reversed(self._pairs):
            shares.append(step @ along_white / bend)
            along_white -= shares[-1] * turn
        if self._pairs:
            _, turn, bend = self._pairs[-1]
            along_white *= bend / (turn @ turn)
        for (step, turn, bend), share in zip(self._pairs, reversed(shares), strict=True):
            along_white += (share - turn @ along_white / bend) * step
        along = blas.dtrsv(self._upper, along_white)
        self.steps, self._last = self.steps + 1, (x, white, along, along_white)
        return along
