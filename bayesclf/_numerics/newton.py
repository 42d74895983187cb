"""Newton's method, which may keep a costly Hessian for several steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.minimize import ROUNDING, Minimum, Objective, Solver, armijo
from bayesclf._progress import count_step

Factorise = Callable[[Array], Solver]  # the Hessian at a point


def newton(
    objective: Objective,
    factorise: Factorise,
    x: Array,
    tol: float,
    max_iter: int,
    unit: float = 1.0,
    *,
    reuse: int = 1,
    factor: Solver | None = None,
    noise: float = 0.0,
) -> Minimum:
    """Damped Newton. The result has the last factor, if it ends on a short step from there.

    A Hessian serves for up to ``reuse`` steps, corrected by BFGS; the first may be that of a like
    problem, given as ``factor``. Only a fresh one can declare convergence, since
    BFGS can collapse after a wild step. ``noise`` bounds the error in the objective's values.
    """
    tol *= min(1.0, 2 * unit)  # under tiny weights, a standard error is vast
    value, gradient = objective(x)
    history, converged = [value], False
    metric = _Metric(factor) if factor is not None and reuse > 1 else None
    while len(history) <= max_iter and not converged:
        count_step()
        found, resolution = None, ROUNDING * abs(value)
        if metric is not None and metric.steps < reuse:
            direction = metric.direction(x, gradient)
            if -gradient @ direction > max(tol**2 / 10, resolution):
                found = armijo(objective, x, value, gradient, direction, 1.0, noise)
        if found is None:
            factor = factorise(x)
            metric = _Metric(factor) if factor.definite else None
            direction = metric.direction(x, gradient) if metric else -factor.solve(gradient)
            decrement = -gradient @ direction
            converged = bool(decrement <= tol**2)
            if decrement <= resolution or (metric and decrement <= min(tol**2, 3e-3)):
                # So short a step is accurate, and its gain is known without looking.
                history.append(value - decrement / 2)
                return Minimum(x + direction, np.array(history), True, "newton", factor, True)
            found = armijo(objective, x, value, gradient, direction, 1.0, noise)
            if found is None:
                converged = bool(decrement <= max(tol**2, 1e-11 * (1 + abs(value))))
                break
        _, x, value, gradient = found
        history.append(value)
    return Minimum(x, np.array(history), converged, "newton", by_newton=True)


def in_one_pass(
    expansion: Callable[[Array], tuple[float, Array, Array]],
) -> tuple[Objective, Callable[[Array], Array]]:
    """The objective and the Hessian, from a function that gives them together."""
    last: list[Any] = [None, None]

    def at(x: Array) -> tuple[float, Array, Array]:
        if x is not last[0]:
            last[:] = x, expansion(x)
        return last[1]

    def objective(x: Array) -> tuple[float, Array]:
        return at(x)[:2]

    return objective, lambda x: at(x)[2]


class _Metric:
    """L-BFGS, from one Hessian. Each step takes one solve."""

    def __init__(self, factor: Solver) -> None:
        self.steps = 0
        self._factor = factor
        self._pairs: list[tuple[Array, Array, Array, float]] = []
        self._last: tuple[Array, Array, Array] | None = None

    def direction(self, x: Array, gradient: Array) -> Array:
        here = x, gradient, self._factor.solve(gradient)
        if self._last is not None:
            step, turn, solved = (new - old for new, old in zip(here, self._last, strict=True))
            if (bend := step @ turn) > 0:
                self._pairs.append((step, turn, solved, bend))
        self.steps, self._last = self.steps + 1, here
        pull, along, shares = -gradient, -here[2], []
        for step, turn, solved, bend in reversed(self._pairs):
            shares.append(step @ pull / bend)
            pull -= shares[-1] * turn
            along -= shares[-1] * solved
        if self._pairs:
            _, turn, solved, bend = self._pairs[-1]
            along *= bend / (turn @ solved)
        for (step, turn, _, bend), share in zip(self._pairs, reversed(shares), strict=True):
            along += (share - turn @ along / bend) * step
        return along
