"""What the rows say of each weight and each direction, once its own prior is divided out."""

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.factors.matrix_free import MatrixFree
from bayesclf._linear.models.model import Model
from bayesclf._linear.prior import ColumnPriors
from bayesclf._linear.scales.tails import Cavity


def cavities_at(
    model: Model, x: Array, factor: Factor, dispersion: float = 1.0, of_one_score: bool = False
) -> tuple[Cavity, Cavity]:
    """Those of the weights and of the directions, under the Gaussian of this mean and factor.

    With the prior's precision P, the standard normal behind a column c of its root has the posterior
    mean cᵀ P x, and the variance 1 - cᵀ (P - P Σ P) c. A factor ``of_one_score`` stands for
    each of the scores alike.
    """
    prior, scales, m = model.working, model.scales, model.likelihood.n_scores
    q, scale = len(prior.scale), prior.scale
    means = x.reshape(-1, m)[:q] / scale[:, None]
    if prior.shared is not None and prior.ties is not None:
        ties, roots = prior.ties * scale[:, None], prior.shared / scale[:, None]
        means = means - ties @ (ties.T @ means)
        means = np.vstack([means, roots.T @ means])
    if isinstance(factor, MatrixFree):
        left = _estimated_variances(factor, prior)
    else:
        left = _variances(factor, prior, *((len(x) // m, 1) if of_one_score else (len(x), m)))
    variance = np.square(np.append(np.broadcast_to(scales.by_weight, q), scales.by_direction))
    left = np.clip(left, 1e-100, 1)
    pull = np.sum(means**2, axis=1) / left**2 / dispersion
    both = Cavity((1 / left - 1) / variance, pull / variance, m)
    return both[:q], both[q:]


def _variances(factor: Factor, prior: ColumnPriors, size: int, m: int) -> Array:
    scale = prior.scale
    left = factor.column_variances(m)[: len(scale)] / scale**2
    if prior.shared is None or prior.ties is None:
        return left
    ties, roots = prior.ties * scale[:, None], prior.shared / scale[:, None]
    across = _times_covariance(factor, prior.ties, size, m) / scale[:, None]
    inner = np.eye(ties.shape[1]) + ties.T @ across
    # P times the directions is a mixture of the ties.
    mix = np.linalg.inv(np.linalg.cholesky(np.eye(len(inner)) + roots.T @ roots))
    left = left + np.vecdot(ties @ inner - 2 * across, ties)
    return np.append(left, np.sum(mix * (inner @ mix), axis=0))


def _estimated_variances(factor: MatrixFree, prior: ColumnPriors) -> Array:
    """Those sums cancel, so that noise in their parts would make a weight seem to be unknown."""
    q, columns = len(prior.scale), factor.hessian.linear.shape[0]
    if prior.shared is None or prior.ties is None:
        return factor.prior_left(np.empty((columns, 0)))[:q]
    left = factor.prior_left(np.pad(prior.shared, ((0, columns - q), (0, 0))))
    ties, roots = prior.ties * prior.scale[:, None], prior.shared / prior.scale[:, None]
    unseen = np.linalg.inv(np.eye(roots.shape[1]) + roots.T @ roots).diagonal()
    unseen = np.append(np.vecdot(ties, ties), unseen)  # 1 - cᵀ P c
    return unseen + (1 - unseen) * np.delete(left, slice(q, columns))


def _times_covariance(factor: Factor, columns: Array, size: int, m: int) -> Array:
    """The weights' covariance, averaged over the scores, times these ``columns``."""
    covariance, total = factor.covariance, np.zeros_like(columns.T)
    for a in range(m):
        rows, at = np.zeros((columns.shape[1], size)), slice(a, m * len(columns), m)
        rows[:, at] = columns.T
        total += covariance.color(covariance.pull(rows))[:, at]
    return total.T / m
