"""Finding the minimum of a density, and judging whether it is one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesclf._base import Array
from bayesclf._problems.linear import MOST_DENSE, Linear
from bayesclf._problems.problem import Density
from bayesclf._solvers import minimize
from bayesclf._solvers.linalg import descent_solve
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.newton import newton
from bayesclf.errors import UnsupportedError


@dataclass(frozen=True)
class Optimizer:
    run: Callable[[Density, Array, float, int], Minimum]
    max_iter: int


def require_small(density: Density, method: str, remedy: str) -> None:
    if density.size > MOST_DENSE:
        raise UnsupportedError(
            f"{method} takes up to {MOST_DENSE:,} parameters, and this model has "
            f"{density.size:,}. {remedy}"
        )


def _newton(density: Density, x: Array, tol: float, max_iter: int) -> Minimum:
    require_small(density, "Newton's method", "Use optimizer='lbfgs'.")
    return newton(density.energy, density.hessian, x, tol, max_iter, density.unit)


def _lbfgs(density: Density, x: Array, tol: float, max_iter: int) -> Minimum:
    return minimize.lbfgs(density.energy, x, tol, max_iter, density.unit)


def _gradient_descent(density: Density, x: Array, tol: float, max_iter: int) -> Minimum:
    return minimize.gradient_descent(density.energy, x, tol, max_iter, density.unit)


def _automatic(density: Density, x: Array, tol: float, max_iter: int) -> Minimum:
    if isinstance(density, Linear):
        return density.minimum(None, tol, max_iter)
    # L-BFGS copes with a non-convex start, and Newton with whatever scales the program has.
    rough = _lbfgs(density, x, tol, max_iter)
    left = min(max_iter - rough.n_iter, 100)
    if density.size > 500 or not np.isfinite(rough.value):
        return rough
    fine = _newton(density, rough.x, tol, left) if left > 0 else rough
    history = np.concatenate([rough.history, fine.history[1:]]) if left > 0 else rough.history
    return replace(fine, history=history, solver="lbfgs+newton")


AUTOMATIC = Optimizer(_automatic, 5000)
OPTIMIZERS = {
    "auto": AUTOMATIC,
    "gd": Optimizer(_gradient_descent, 20_000),
    "newton": Optimizer(_newton, 200),
    "lbfgs": Optimizer(_lbfgs, 5000),
}


def still_moving(density: Density, x: Array, hessian: Array) -> list[str]:
    """The sites that one more Newton step would move: those whose optimum is at infinity.

    Judged on the sites themselves, so that a mode on the edge of a bounded support counts as found.
    """
    step = descent_solve(hessian, density.energy(x)[1])
    pairs = density.sites(np.stack([x, x - step]))
    return [
        name
        for name, (here, there) in pairs.items()
        if not np.all(np.abs(there - here) <= 1e-3 * (1 + np.abs(here)))
    ]


def unconverged(found: Minimum) -> str:
    return (
        f"The optimiser ({found.solver}) stopped after {found.n_iter:,} iterations without "
        "converging. Raise max_iter, rescale any very large column, or use a tighter prior."
    )
