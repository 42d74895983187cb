"""The mode of a kernel SVM, found and proved in its dual."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import optimize

from bayesclf._base import Array
from bayesclf._core.density import Solution
from bayesclf._core.results import Dual
from bayesclf._linear.densities.hinge.gram import Gram
from bayesclf._linear.densities.hinge.hinge import INSEPARABLE, hinge_mode, relative_gap
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.minimize import Minimum

_MOST_RECOMPUTED = 5000  # rows


def gram_mode(
    gram: Gram, features: Linear | None, tol: float | None, max_iter: int | None
) -> Solution:
    """The solution's ``x`` is the intercept. ``features`` span the kernel, for more than two classes."""
    if features is not None:
        return _joint(gram, features, tol, max_iter)
    from bayesclf._numerics.smo import rounds

    loss, weights, sign = gram.likelihood.loss, gram.weights, 2.0 * gram.y - 1
    cost = np.full(len(sign), np.inf) if loss._hard else weights * loss._most_dual
    ridge = (not loss._hinge) / (2 * weights)  # the squared hinge is a hard margin on K + I / 2C
    # On few rows, going well past the promised gap is cheap and settles the support vectors.
    goal, promise = (1e-12 if len(sign) <= 1000 else 1e-6, 1e-6) if tol is None else (tol, tol)
    history, beta = [float(weights.sum())], np.zeros(len(sign))
    budget = max_iter or max(500, len(sign) // 10)
    single = len(sign) > _MOST_RECOMPUTED and not loss._hard and gram.suits_single()
    whole_rows, correct_at = gram.rows_maker(None, single), 100 * goal

    def among(rows: Array) -> Array:
        return gram.rows_maker(rows, single)(rows)

    steps = rounds(among, whole_rows, sign, gram.given, cost, ridge, gram.intercept)
    for beta, scores in islice(steps, budget):
        value, bound, offset, _ = _certificate(gram, beta, scores)
        # Once near the end, so that the last small steps start from exact scores, and at the end.
        if single and (relative_gap(value, bound) or 0.0) <= correct_at:
            _correct(gram, beta, scores, offset)
            correct_at = goal
            value, bound, _, _ = _certificate(gram, beta, scores)
        history.append(value)
        if (relative_gap(value, bound) or 0.0) <= goal:
            break
    if len(sign) <= _MOST_RECOMPUTED:  # large kernel values leave rounding error in running scores
        scores = gram.scores(beta[None])[0]
    value, bound, offset, stretch = _certificate(gram, beta, scores)
    if not np.isfinite(value):
        raise ValueError(INSEPARABLE)
    gap = relative_gap(value, bound) or 0.0
    norm = stretch * max(float(beta @ scores), 0.0) ** 0.5
    dual = Dual(
        stretch * beta[None],
        stretch * np.abs(beta),
        sign * (stretch * scores + offset + gram.given),
        norm,
    )
    found = Minimum(np.array([offset]), np.array([*history[:-1], value]), gap <= promise, "smo")
    return Solution(found, {"intercept": np.squeeze(found.x)}, dual, gap)


def _correct(gram: Gram, beta: Array, scores: Array, offset: float) -> None:
    """Replace scores from float32 by exact ones, in every row that can count in the gap."""
    rows = np.flatnonzero(
        (beta != 0) | ((2.0 * gram.y - 1) * (scores + offset + gram.given) < 1.02)
    )
    exact = gram.scores(beta[None], rows)[0]
    if np.abs(exact - scores[rows]).max() > 0.002:  # then the other rows may not be clear
        scores[:] = gram.scores(beta[None])[0]
    scores[rows] = exact


def _certificate(gram: Gram, beta: Array, scores: Array) -> tuple[float, float, float, float]:
    """The primal and dual values, the best intercept, and the factor that meets a hard margin."""
    loss, weights, sign = gram.likelihood.loss, gram.weights, 2.0 * gram.y - 1
    penalty = max(float(beta @ scores), 0.0) / 2
    bound = (
        float(weights @ loss._dual(np.abs(beta) / weights) - np.sum(beta * gram.given)) - penalty
    )
    scores = scores + gram.given
    if loss._hard:
        offset = -(scores[sign > 0].min() + scores[sign < 0].max()) / 2 * gram.intercept
        least = float(np.min(sign * (scores + offset)))
        return (
            (penalty / least**2, bound, offset / least, 1 / least)
            if least > 0
            else (np.inf, -np.inf, 0, 1)
        )
    offset = _best_intercept(gram, sign, scores) if gram.intercept else 0.0
    return penalty + float(weights @ loss.value(sign, scores + offset)), bound, offset, 1.0


def _best_intercept(gram: Gram, sign: Array, scores: Array) -> float:
    kinks, weights, loss = sign - scores, gram.weights, gram.likelihood.loss
    if not loss._hinge:
        return optimize.brentq(
            lambda b: weights @ loss.slope(sign, scores + b), kinks.min() - 1, kinks.max() + 1
        )
    # The slope starts at minus the positive rows' weight, and each kink adds its row's.
    order, positive = np.argsort(kinks), weights[sign > 0].sum()
    middle = np.searchsorted(np.cumsum(weights[order]), positive * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(kinks[order][np.minimum(middle, len(order) - 1)].mean())


def _joint(gram: Gram, features: Linear, tol: float | None, max_iter: int | None) -> Solution:
    """Solve on the features, then judge the support vectors' own expansion by the kernel itself."""
    solution, basis = hinge_mode(features, tol, max_iter), gram.likelihood.basis
    assert solution.dual is not None
    coef, found = solution.dual.coef, solution.minimum
    scores = gram.scores(coef)
    offset = np.mean(basis.T @ features.scores(found.x) - scores, axis=1) * gram.intercept
    penalty, outputs = float(np.sum(coef * scores)) / 2, basis @ (scores + offset[:, None])
    value = penalty + float(gram.weights @ gram.likelihood.value(gram.y, outputs))
    gap = abs(value - (solution.dual.alpha.sum() - penalty)) / value
    converged = bool(gap <= (1e-6 if tol is None else tol))
    minimum = replace(
        found, x=offset, history=np.append(found.history[:-1], value), converged=converged
    )
    return Solution(minimum, {"intercept": offset}, solution.dual, gap)
