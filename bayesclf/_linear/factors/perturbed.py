"""How much of each row's score, and of each weight, its own part of the Hessian determines.

Let noise push the rows and the prior, so that the pull b has the covariance H and moves the mode by
H⁻¹b. Of a row's own push, the move takes up a share whose variance is the row's leverage, and the
variance of what is left is one less that. Estimating both, and making them add up to 1, keeps the
relative error of each small (Kline, Saggio and Sølvsten 2021). The same holds for a weight's prior.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.factors.products import ByRow, Hessian, by_row
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.krylov import signs
from bayesclf._tables.blocks import row_blocks

_ROW_DRAWS, _MORE_BY_SCORE = 44, 4
_WEIGHT_DRAWS, _FEWEST = 128, 8  # shared out among a column's scores
_CELLS = 4_000_000


def row_covariance(hessian: ByRow, solve: Callable[[Array, int], Array]) -> Array:
    """(rows, scores, scores). ``solve`` applies the Hessian's inverse to a numbered batch of rows."""
    linear, roots, (n, m, _) = hessian.centred, hessian.roots, hessian.curvature.shape
    count, (moved, left) = _ROW_DRAWS + _MORE_BY_SCORE * m, np.zeros((2, n, m, m))
    for at in row_blocks(count, max(n * m, linear.size), _CELLS):
        pushes, noise = _noise(hessian, at)
        scores = linear.scores(solve(hessian.pushed(pushes) + _prior_pull(linear, noise), at.start))
        for total, own in ((moved, scores), (left, pushes - by_row(roots, scores))):
            total += np.einsum("san,sbn->nab", own, own) / count
    if m == 1:
        return moved / (roots**2 * moved + left)
    half = score_roots(moved)
    one, sizes, other = np.linalg.svd(roots @ half)
    whole = one.swapaxes(1, 2) @ left @ one + sizes[:, None] ** 2 * np.eye(m)
    return half @ other.swapaxes(1, 2) @ np.linalg.solve(whole, other @ half)


def prior_left(hessian: Hessian, directions: Array, solve: Callable[[Array], Array]) -> Array:
    """cᵀ P H⁻¹ P c over cᵀ P c, for each column and then for each of these ``directions`` c.

    P is the precision of the prior but for the intercept's, and the scores are averaged over.
    """
    linear, m = hessian.centred, hessian.linear.shape[1]
    precision = np.append(linear.precision[:-1], 0.0) if linear.has_intercept else linear.precision
    prior = replace(linear, precision=precision)
    sums = np.zeros((2, sum(directions.shape)))
    width = max(len(linear.rows.y) * m, linear.size)
    for at in row_blocks(max(_WEIGHT_DRAWS // m, _FEWEST), width, _CELLS):
        pushes, noise = _noise(hessian, at)
        taken = prior.penalty(solve(hessian.pushed(pushes) + _prior_pull(linear, noise)))[1]
        for total, own in zip(sums, (taken, _prior_pull(prior, noise) - taken), strict=True):
            by_column = own.T.reshape(len(directions), -1)
            total += np.sum(np.vstack([by_column, directions.T @ by_column]) ** 2, axis=1)
    return sums[0] / np.maximum(sums.sum(axis=0), 1e-300)


def random_pulls(hessian: Hessian, draws: slice) -> Array:
    """Rows whose covariance is the Hessian."""
    pushes, noise = _noise(hessian, draws)
    return hessian.pushed(pushes) + _prior_pull(hessian.centred, noise)


def _noise(hessian: Hessian, draws: slice) -> tuple[Array, Array]:
    """For the rows, (draws, pushes, rows), and for the prior, (draws, columns, scores)."""
    linear, count, n = hessian.linear, draws.stop - draws.start, len(hessian.linear.rows.y)
    noise = signs(count, n * hessian.n_pushes + linear.size, draws.start)
    pushes = noise[:, linear.size :].reshape(count, n, -1).swapaxes(1, 2)
    return pushes, noise[:, : linear.size].reshape(count, *linear.shape)


def _prior_pull(linear: Linear, noise: Array) -> Array:
    """Rows whose covariance is the prior's precision."""
    roots = np.sqrt(linear.precision)[:, None]
    if linear.ties is not None:
        axes, sizes, _ = np.linalg.svd(linear.ties / np.where(roots > 0, roots, 1), False)
        narrowing = 1 - np.sqrt(np.maximum(1 - sizes**2, 0.0))
        noise = noise - np.einsum("jd,sda->sja", axes * narrowing, axes.T @ noise, optimize=True)
    pull = roots * noise
    if linear.coupling is not None:
        pull += linear.coupling[:, None] * pull[:, -1:]
    return pull.reshape(len(pull), -1)
