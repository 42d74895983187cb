"""Unconstrained minimisers. Each records its objective and has a finite budget.

``tol`` bounds the distance to the optimum in standard errors: the Newton decrement √(gᵀH⁻¹g) where
the Hessian is known, and max|g| / ``unit`` elsewhere, with ``unit``² a typical curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import optimize

from bayesclf._base import Array
from bayesclf._progress import count_step

Objective = Callable[[Array], tuple[float, Array]]

ROUNDING = 8 * np.finfo(float).eps


class Solver(Protocol):
    """A factorised Hessian."""

    @property
    def definite(self) -> bool: ...

    def solve(self, gradient: Array) -> Array: ...


@dataclass(frozen=True)
class Minimum:
    """Where a minimiser stopped. ``history`` starts with the objective at the first point.

    ``factor`` is the Hessian's within the tolerance of ``x``, if one was made.
    """

    x: Array
    history: Array
    converged: bool
    solver: str
    factor: Solver | None = None
    by_newton: bool = False  # whose last step leaves far less error than the tolerance

    @property
    def value(self) -> float:
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1


def gradient_descent(
    objective: Objective, x: Array, tol: float, max_iter: int, unit: float = 1.0
) -> Minimum:
    """Steepest descent with the Armijo rule, trying twice the last step first."""
    value, gradient = objective(x)
    history, step = [value], 1.0 / unit**2
    while len(history) <= max_iter and np.abs(gradient).max() > tol * unit:
        count_step()
        found = armijo(objective, x, value, gradient, -gradient, 2 * step)
        if found is None:
            return Minimum(x, np.array(history), _at_rounding(value, gradient, unit), "gd")
        step, x, value, gradient = found
        history.append(value)
    return Minimum(x, np.array(history), bool(np.abs(gradient).max() <= tol * unit), "gd")


def lbfgs(objective: Objective, x: Array, tol: float, max_iter: int, unit: float = 1.0) -> Minimum:
    """SciPy's L-BFGS, on variables rescaled to unit curvature."""
    history = [objective(x)[0]]

    def scaled(u: Array) -> tuple[float, Array]:
        value, gradient = objective(u / unit)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return value, gradient / unit
        # SciPy's line search stops at a NaN, but backs away from a high value.
        return history[-1] + 1e3 * (1 + abs(history[-1])), np.zeros_like(u)

    def record(intermediate_result: Any) -> None:
        count_step()
        history.append(float(intermediate_result.fun))

    options = {"maxiter": max_iter, "maxfun": 20 * max_iter, "gtol": tol, "ftol": 0, "maxls": 50}
    result = optimize.minimize(
        scaled, x * unit, jac=True, method="L-BFGS-B", callback=record, options=options
    )
    value, gradient = objective(result.x / unit)
    stalled = len(history) <= max_iter and _at_rounding(value, gradient, unit)
    converged = bool(np.abs(gradient).max() <= tol * unit) or stalled
    return Minimum(result.x / unit, np.array([*history[:-1], value]), converged, "lbfgs")


def armijo(
    objective: Objective,
    x: Array,
    value: float,
    gradient: Array,
    direction: Array,
    step: float,
    noise: float = 0.0,
) -> tuple[float, Array, float, Array] | None:
    """Halve ``step`` until the objective falls by a fixed share of what its slope promises.

    Where the values differ by less than their ``noise``, the slopes decide (Hager and Zhang 2005).
    """
    slope = gradient @ direction
    for _ in range(200):
        if not -step * slope > ROUNDING * abs(value) / 8:
            break
        trial = x + step * direction
        new_value, new_gradient = objective(trial)
        if abs(new_value - value) < noise:
            enough = new_gradient @ direction <= -0.8 * slope
        else:
            enough = -np.inf < new_value <= value + 0.1 * step * slope
        if enough and np.isfinite(new_gradient).all():
            return step, trial, new_value, new_gradient
        step /= 2
    return None


def _at_rounding(value: float, gradient: Array, unit: float) -> bool:
    """Whether a gradient is as small as a line search on this value can make it."""
    return bool(np.abs(gradient).max() / unit <= 1e-5 * np.sqrt(1 + abs(value)))
