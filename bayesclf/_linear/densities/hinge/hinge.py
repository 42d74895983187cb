"""The mode under a hinge loss, with a duality gap to prove it."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._core.density import Solution
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.densities.hinge.margins import LinearMargins, balanced
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.interior import iterates
from bayesclf._numerics.minimize import Minimum
from bayesclf.errors import UnsupportedError

INSEPARABLE = (
    "These classes are not separable, so no hard margin exists. Use a finite C, such as 1."
)


def hinge_mode(linear: Linear, tol: float | None, max_iter: int | None) -> Solution:
    is_sparse = linear.rows.design.is_sparse
    if linear.size > (1000 if is_sparse else MOST_DENSE):
        goal = tol if tol is not None else 1e-3 if is_sparse else 1e-6
        has_fallback = linear.size <= MOST_DENSE and max_iter is None
        found = _by_coordinates(linear, goal, max_iter or (100 if has_fallback else 1000))
        if found.minimum.converged or not has_fallback:  # columns of unlike scales stall it
            return found
    cost = _exact_penalty(linear) if linear.likelihood.loss._hard else linear.rows.weights
    return _by_interior_point(linear, cost, tol, max_iter or 200)


def smooth_dual(linear: Linear, found: Minimum) -> Solution:
    """At a smooth mode, each row's multiplier is minus the slope of its loss."""
    problem, rows, likelihood = LinearMargins(linear), linear.rows, linear.likelihood
    alpha = rows.weights * likelihood.multipliers(rows.y, linear.scores(found.x))
    bound = problem.dual_value(alpha, rows.weights) if likelihood.loss._most_dual else None
    return Solution(
        found,
        linear.sites_at(found.x),
        problem.dual(found.x, alpha),
        relative_gap(found.value, bound),
    )


def relative_gap(primal: float, dual: float | None) -> float | None:
    return None if dual is None else max(primal - dual, 0.0) / max(abs(primal), 1e-300)


def _by_interior_point(linear: Linear, cost: Array, tol: float | None, max_iter: int) -> Solution:
    linear.require_room_for_pairs()
    problem, history = LinearMargins(linear), []
    # Going well past the promised gap costs a few steps, and tells support vectors from the rest.
    goal, promise = (1e-11, 1e-6) if tol is None else (tol, tol)
    best: tuple[float, float, Array, Array, Array] | None = None
    bound: float | None = -np.inf
    for x, alpha, slack in islice(iterates(problem, linear.start(), cost), max_iter + 1):
        margins = problem.margins(x)
        least_margins = (margins + problem.given).min(axis=0)
        if linear.likelihood.loss._hard and margins.min() > 0:
            x = x * np.max((1 - problem.given) / margins, initial=0)
            least_margins = np.ones(len(cost))
        value = float(linear.penalty(x)[0] + cost @ np.maximum(1 - least_margins, 0))
        history.append(value)
        estimate = float((alpha * slack).sum()) / max(value, 1e-3 if bound is None else 1e-300)
        proved = (relative_gap(value, bound) or 0) <= promise
        due = estimate <= (goal if proved else 10 * promise) or len(history) in (1, max_iter + 1)
        if bound is not None and due:
            found = problem.dual_value(alpha[1:], cost)
            bound = None if found is None else max(bound, found)
        if best is None or value <= best[0] * (1 + 1e-10):
            best = value, estimate, x, alpha, slack
        if estimate <= goal and (relative_gap(value, bound) or 0) <= max(promise, 1e3 * estimate):
            break
    assert best is not None
    value, estimate, x, alpha, slack = best
    gap = relative_gap(value, bound)
    converged = (estimate if gap is None else gap) <= promise
    support = np.where(
        alpha[1:] > slack[1:] * min(alpha[1:].max(), 1e6 * cost.min()), alpha[1:], 0.0
    )
    minimum = Minimum(x, np.array([*history[:-1], value]), converged, "interior point")
    return Solution(minimum, linear.sites_at(minimum.x), problem.dual(x, support), gap)


def _exact_penalty(linear: Linear) -> Array:
    """Costs so high that the soft margin is the hard one.

    At the hard optimum, Σ α is at most the penalty of any solution whose margins are all 2 or more.
    """
    rows, reach = linear.rows.without_offset(), max(2 - LinearMargins(linear).given.min(), 1)
    problem = LinearMargins(replace(linear, rows=rows, precision=0 * linear.precision))
    ones = np.ones(len(rows.y))
    for x, alpha, slack in islice(iterates(problem, linear.start(), ones), 200):
        if (least := problem.margins(x).min()) > 1e-3:
            return ones * reach**2 * linear.penalty(x / least)[0]
        if np.sum(alpha * slack) < 1e-9:
            break
    raise ValueError(INSEPARABLE)


def _by_coordinates(linear: Linear, tol: float, max_iter: int) -> Solution:
    from bayesclf._numerics.coordinate import passes

    rows, likelihood, intercept = linear.rows, linear.likelihood, linear.has_intercept
    d, design, problem = linear.shape[0] - intercept, rows.design, LinearMargins(linear)
    if (
        likelihood.loss._hard
        or linear.loc.any()
        or not linear.precision[:d].all()
        or linear.precision[d:].any()
    ):
        raise UnsupportedError(
            "With this many rows and columns, the hinge loss needs a finite C, a Normal prior of "
            "mean zero and a flat intercept."
        )
    matrix = sparse.csr_array(design.matrix[:, :d]) if not design.is_sparse else design.matrix
    variance = np.append(1 / linear.precision[:d], np.zeros(matrix.shape[1] - d))
    classes = np.array([[-0.5], [0.5]]) if likelihood.n_scores == 1 else likelihood.basis.T.copy()
    rivals = (rows.y + np.arange(1, likelihood.n_classes)[:, None]) % likelihood.n_classes
    history, bound, best = [float(rows.weights.sum())], -np.inf, linear.start()
    for weights, offset, spread in islice(
        passes(matrix, rows.y, rows.weights, rows.offset, variance, classes, intercept), max_iter
    ):
        theta = weights[:d]
        if intercept:  # the solver saw the columns without their centring
            theta = np.vstack(
                [theta, offset - (0 if design.shift is None else design.shift[:d] @ theta)]
            )
        value = float(linear.values(theta.reshape(1, -1))[0])
        alpha = spread[np.arange(len(rows.y)), rivals]
        best = theta.flatten() if value < history[-1] else best
        history.append(min(value, history[-1]))
        bound = max(bound, problem.dual_value(alpha, rows.weights) or 0.0)
        if (gap := relative_gap(history[-1], bound) or 0.0) <= tol:
            break
    alpha = balanced(alpha, rows.y) if intercept else alpha
    minimum = Minimum(best, np.array(history), gap <= tol, "dual coordinate descent")
    return Solution(minimum, linear.sites_at(minimum.x), problem.dual(best, alpha), gap)
