"""What the rows say of each weight and each direction, once its own prior is divided out."""

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.models.model import Model
from bayesclf._linear.scales.tails import Cavity


def cavities_at(
    model: Model, x: Array, factor: Factor, dispersion: float = 1.0
) -> tuple[Cavity, Cavity]:
    """Those of the weights and of the directions, under the Gaussian of this mean and factor.

    With the prior's precision P, the standard normal behind a column c of its root has the posterior
    mean cᵀ P x, and the variance 1 - cᵀ (P - P Σ P) c.
    """
    prior, scales, m = model.working, model.scales, model.likelihood.n_scores
    q, scale = len(prior.scale), prior.scale
    means = x.reshape(-1, m)[:q] / scale[:, None]
    left = factor.column_variances(m)[:q] / scale**2
    if prior.shared is not None and prior.ties is not None:
        ties, roots = prior.ties * scale[:, None], prior.shared / scale[:, None]
        across = _times_covariance(factor, prior.ties, len(x), m) / scale[:, None]
        inner = np.eye(ties.shape[1]) + ties.T @ across
        left = left + np.vecdot(ties @ inner - 2 * across, ties)
        # P times the directions is a mixture of the ties.
        mix = np.linalg.inv(np.linalg.cholesky(np.eye(len(inner)) + roots.T @ roots))
        means = means - ties @ (ties.T @ means)
        means = np.vstack([means, roots.T @ means])
        left = np.append(left, np.sum(mix * (inner @ mix), axis=0))
    variance = np.square(np.append(np.broadcast_to(scales.by_weight, q), scales.by_direction))
    left = np.clip(left, 1e-100, 1)
    pull = np.sum(means**2, axis=1) / left**2 / dispersion
    both = Cavity((1 / left - 1) / variance, pull / variance, m)
    return both[:q], both[q:]


def _times_covariance(factor: Factor, columns: Array, size: int, m: int) -> Array:
    """The weights' covariance, averaged over the scores, times these ``columns``."""
    covariance, total = factor.covariance, np.zeros_like(columns.T)
    for a in range(m):
        rows, at = np.zeros((columns.shape[1], size)), slice(a, m * len(columns), m)
        rows[:, at] = columns.T
        total += covariance.color(covariance.pull(rows))[:, at]
    return total.T / m
