"""The normalising constant of a density, from draws of it."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from bayesclf._base import Array
from bayesclf._numerics.mixing import mean_ess


def bridge_sampling(
    energies: Callable[[Array], Array], positions: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """log ∫ exp(-energy) and its standard error, from draws (chains, draws, size).

    The optimal bridge of Meng and Wong (1996) to a Gaussian. That is fitted to the first half of
    each chain and the bridge uses the second, since sharing draws would bias the result downwards.
    """
    n_chains, n_draws, size = positions.shape
    first = positions[:, : n_draws // 2].reshape(-1, size)
    second = positions[:, n_draws // 2 :].reshape(-1, size)
    if len(first) < 5 * size:
        raise ValueError(
            f"Bridge sampling of {size:,} parameters needs at least {10 * size:,} draws in all, "
            f"and this fit has {n_chains * n_draws:,}. Refit with more."
        )
    mean, lower = first.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(first.T)))
    white = np.linalg.solve(lower, (second - mean).T).T.reshape(n_chains, -1, size)
    value, se = bridge_to_normal(lambda us: energies(mean + us @ lower.T), white, rng)
    return value + float(np.log(np.diag(lower)).sum()), se


def bridge_to_normal(
    energies: Callable[[Array], Array], positions: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """The same, for a density that is near the standard normal."""
    n_chains, _, size = positions.shape

    def log_ratio(us: Array) -> Array:
        logs = -energies(us) + 0.5 * np.sum(us**2, axis=1) + size / 2 * np.log(2 * np.pi)
        return np.nan_to_num(logs, nan=-np.inf)

    drawn = log_ratio(positions.reshape(-1, size))
    proposed = log_ratio(rng.standard_normal((2 * len(drawn), size)))
    log_odds = np.log(min(mean_ess(drawn.reshape(n_chains, -1)), len(drawn)) / len(proposed))
    log_odds = np.nan_to_num(log_odds)

    def terms(log_constant: float) -> tuple[Array, Array]:
        shift = log_odds - log_constant
        return special.expit(proposed + shift), special.expit(-drawn - shift) * np.exp(log_odds)

    def imbalance(log_constant: float) -> float:
        up, down = terms(log_constant)
        return float(up.mean() - down.mean())

    ends = min(drawn.min(), proposed.max()) - 50, max(drawn.max(), proposed.max()) + 50
    value = optimize.brentq(imbalance, *ends)
    up, down = terms(value)
    n_effective = np.nan_to_num(mean_ess(down.reshape(n_chains, -1)), nan=len(down))
    variance = up.var() / up.mean() ** 2 / len(up) + down.var() / down.mean() ** 2 / n_effective
    return float(value), float(np.sqrt(variance))
