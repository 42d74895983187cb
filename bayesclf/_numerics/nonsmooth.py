"""Minimisers for objectives with kinks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from bayesclf._base import Array
from bayesclf._numerics.minimize import Minimum, Objective
from bayesclf._progress import count_step


def bfgs(objective: Objective, x: Array, max_iter: int, unit: float = 1.0) -> Minimum:
    """BFGS with a weak Wolfe search, which also converges at kinks (Lewis and Overton 2013).

    No gradient vanishes there, so it has converged when a fresh start no longer lowers the value.
    """
    value, gradient = objective(x)
    history, at_restart = [value], np.inf
    while at_restart - value > 1e-11 * (1 + abs(value)) and len(history) <= max_iter:
        inverse, at_restart = np.eye(len(x)) / unit**2, value
        while len(history) <= max_iter:
            found = _weak_wolfe(objective, x, value, gradient, -inverse @ gradient)
            if found is None:
                break
            step, turn = found[0] - x, found[2] - gradient
            count_step()
            x, value, gradient = found
            history.append(value)
            bent, pulled = step @ turn, inverse @ turn
            if not bent > 1e-100:
                break
            half = np.outer(step / bent, step * (1 + turn @ pulled / bent) / 2 - pulled)
            inverse += half + half.T
    return Minimum(x, np.array(history), len(history) <= max_iter, "bfgs")


def _weak_wolfe(
    objective: Objective, x: Array, value: float, gradient: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    slope, low, high, step = gradient @ direction, 0.0, np.inf, 1.0
    for _ in range(60 if slope < -1e-16 * abs(value) else 0):
        new_value, new_gradient = objective(trial := x + step * direction)
        if not new_value < value + 1e-4 * step * slope:
            high = step
        elif new_gradient @ direction < 0.9 * slope:
            low = step
        else:
            return trial, new_value, new_gradient
        step = (low + high) / 2 if np.isfinite(high) else 2 * low
    return None


def with_l1(
    objective: Objective,
    hessian: Callable[[Array, Array], Array | None],
    l1: Array,
    tol: float,
    max_iter: int,
    unit: float,
) -> Minimum:
    """Minimise objective(x) + l1·|x|, with exact zeros.

    L-BFGS-B on x = plus - minus finds the support roughly, and orthant-wise Newton steps finish.
    ``hessian(x, free)`` is that of the free coordinates, or None where they are too many.
    """
    size = len(l1)

    def total(x: Array) -> tuple[float, Array]:
        """The value, and the subgradient nearest to zero."""
        value, gradient = objective(x)
        at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - l1, 0)
        return value + l1 @ np.abs(x), np.where(x == 0, at_zero, gradient + l1 * np.sign(x))

    def split(parts: Array) -> tuple[float, Array]:
        value, gradient = objective((parts[:size] - parts[size:]) / unit)
        both = np.concatenate([l1 + gradient, l1 - gradient]) / unit
        return value + np.tile(l1, 2) @ parts / unit, both

    def record(intermediate_result: Any) -> None:
        count_step()
        history.append(float(intermediate_result.fun))

    x = np.zeros(size)
    (value, slope), limit = total(x), tol * unit
    history = [value]
    while len(history) <= max_iter and np.abs(slope).max() > limit:
        before = value
        parts = np.concatenate([np.maximum(x, 0), np.maximum(-x, 0)]) * unit
        options = {"maxiter": min(150, max_iter + 1 - len(history)), "gtol": tol, "ftol": 0}
        parts = optimize.minimize(
            split, parts, jac=True, bounds=optimize.Bounds(0), callback=record, options=options
        ).x
        x = (parts[:size] - parts[size:]) / unit
        value, slope = total(x)
        for _ in range(min(50, max_iter + 1 - len(history))):
            found = _orthant_step(total, hessian, l1, x, value, slope)
            if found is None:
                break
            x, value, slope = found
            history.append(value)
        if before - value <= 1e-14 * abs(value):
            limit = max(limit, 1e-5 * unit * np.sqrt(1 + abs(value)))  # all that rounding allows
            break
    converged = bool(np.abs(slope).max() <= limit)
    return Minimum(x, np.array([*history[:-1], value]), converged, "orthant-wise newton")


def _orthant_step(
    total: Objective,
    hessian: Callable[[Array, Array], Array | None],
    l1: Array,
    x: Array,
    value: float,
    slope: Array,
) -> tuple[Array, float, Array] | None:
    """A Newton step on the non-zero coordinates, cut short where the first of them reaches zero."""
    free = np.flatnonzero((x != 0) | (l1 == 0))
    matrix = hessian(x, free) if len(free) else None
    if matrix is None:
        return None
    direction = np.zeros(len(x))
    ridge = 1e-10 * (np.abs(np.diag(matrix)).max() + 1e-10) * np.eye(len(free))
    direction[free] = -np.linalg.solve(matrix + ridge, slope[free])
    crossing = (x * direction < 0) & (l1 > 0)
    reach = np.divide(-x, direction, out=np.full(len(x), np.inf), where=crossing)
    for step in min(1.0, reach.min()) * 0.5 ** np.arange(20):
        trial = np.where(reach <= step, 0.0, x + step * direction)
        new_value, new_slope = total(trial)
        if new_value < value or (new_value == value and reach.min() <= step):
            return trial, new_value, new_slope
    return None
