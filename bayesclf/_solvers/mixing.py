"""Diagnostics of Markov chains and of importance weights, from arviz-stats."""

import numpy as np

from bayesclf._base import Array


def r_hat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Rank-normalised R-hat, and the lesser of bulk and tail ESS, for (chains, draws, size)."""
    from arviz_stats.base import array_stats

    by_parameter = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    n_draws = draws.shape[1]
    # R-hat needs two chains, so a single one is compared with itself, half against half.
    halves = by_parameter[:, 0, : n_draws // 2 * 2].reshape(len(by_parameter), 2, -1)
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(by_parameter if len(draws) > 1 else halves)
        bulk = array_stats.ess(by_parameter, method="bulk")
        tail = array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95))
    return np.asarray(r_hat), np.minimum(bulk, tail)


def mean_ess(values: Array) -> float:
    """The effective sample size of the mean of (chains, draws)."""
    from arviz_stats.base import array_stats

    return float(array_stats.ess(values, method="mean"))


def pareto_k(log_weights: Array) -> float:
    """The shape of the importance weights' tail. Above 0.7 their mean cannot be estimated."""
    from arviz_stats.base import array_stats

    if np.ptp(log_weights) < 1e-6:  # the proposal is the target, and there is no tail to fit
        return 0.0
    with np.errstate(all="ignore"):
        return float(array_stats.psislw(-log_weights)[1])  # it expects the opposite sign
