"""Diagnostics of Markov chains and of importance weights."""

import numpy as np
from scipy import fft, special

from bayesclf._base import Array
from bayesclf._tables.blocks import row_blocks, threaded


def r_hat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Rank-normalised R-hat, and the lesser of bulk and tail ESS, for (chains, draws, size).

    These are ArviZ's figures (Vehtari et al. 2021). Its own code takes one parameter at a time,
    and would cost more than the sampling.
    """
    n_chains, n_draws, size = draws.shape
    half = n_draws // 2
    count = 2 * n_chains * half
    normal_scores = special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    r_hat, ess = np.empty((2, size))

    def fill(block: slice) -> None:
        part = np.ascontiguousarray(np.moveaxis(draws[..., block], -1, 0))
        split = np.concatenate([part[..., :half], part[..., -half:]], axis=1)
        bulk, ordered = _ranked(split, normal_scores)
        median = (ordered[:, count // 2 - 1] + ordered[:, count // 2]) / 2
        folded, _ = _ranked(np.abs(split - median[:, None, None]), normal_scores)
        every = ordered if n_draws % 2 == 0 else np.sort(part.reshape(len(part), -1))
        below, share = np.divmod(np.array([0.05, 0.95]) * (every.shape[1] - 1), 1)
        low, high = every.T[below.astype(int)], every.T[below.astype(int) + 1]
        tails = split <= (low + share[:, None] * (high - low))[..., None, None]
        with np.errstate(all="ignore"):
            r_hat[block] = np.fmax(_r_hat(bulk), _r_hat(folded))
            ess[block] = _ess(np.array([bulk, *tails])).min(axis=0)

    threaded(fill, row_blocks(size, count, cells=50_000))
    return r_hat, ess


def _ranked(values: Array, normal_scores: Array) -> tuple[Array, Array]:
    """Each parameter's values as the scores of their mean ranks, and sorted."""
    flat = values.reshape(len(values), -1)
    count = flat.shape[1]
    order = (np.argsort(flat) + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    opens_tie = np.append(True, ordered[1:] != ordered[:-1])
    opens_tie[::count] = True
    first = np.flatnonzero(opens_tie)
    lengths = np.diff(first, append=len(order))
    scores = np.empty(len(order))
    scores[order] = np.repeat(normal_scores[2 * (first % count) + lengths - 1], lengths)
    return scores.reshape(values.shape), ordered.reshape(flat.shape)


def _variances(chains: Array) -> tuple[Array, Array, Array]:
    """Of (..., chains, draws): the centred draws, and the variance within chains and overall."""
    n, means = chains.shape[-1], chains.mean(axis=-1)
    centred = chains - means[..., None]
    within = np.vecdot(centred, centred).mean(axis=-1) / (n - 1)
    return centred, within, within * (n - 1) / n + means.var(axis=-1, ddof=1)


def _r_hat(chains: Array) -> Array:
    _, within, overall = _variances(chains)
    return np.sqrt(overall / within)


def _ess(chains: Array) -> Array:
    """By Geyer's initial monotone sequence of paired autocorrelations."""
    centred, within, overall = _variances(chains)
    n, total = chains.shape[-1], chains.shape[-2] * chains.shape[-1]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(centred, length)
    power = np.mean(spectrum.real**2 + spectrum.imag**2, axis=-2)
    covariance = fft.irfft(power, length)[..., : (n - 1) // 2 * 2] / n
    correlation = 1 - (within[..., None] - covariance) / overall[..., None]
    correlation[..., 0] = 1.0
    pairs = correlation[..., ::2] + correlation[..., 1::2]
    pairs[..., -1] = 0.0
    kept = np.logical_and.accumulate(pairs > 0, axis=-1)
    next_even = np.take_along_axis(correlation, 2 * kept.sum(axis=-1, keepdims=True), -1)[..., 0]
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=-1), axis=-1, where=kept) - 1
    time += np.maximum(next_even, 0)
    return np.where(overall > 0, total / np.maximum(time, 1 / np.log10(total)), total)


def mean_ess(values: Array) -> float:
    """The effective sample size of the mean of (chains, draws)."""
    from arviz_stats.base import array_stats

    return float(array_stats.ess(values, method="mean"))


def pareto_k(log_weights: Array) -> float:
    """The shape of the importance weights' tail. Above 0.7 their mean cannot be estimated."""
    from arviz_stats.base import array_stats

    if np.ptp(log_weights) < 1e-6:  # the proposal is the target, and there is no tail to fit
        return 0.0
    # Weights that span thousands of nats underflow. A power of them has that multiple of their k.
    tail = np.sort(log_weights)[-int(3 * np.sqrt(len(log_weights))) - 1 :]
    power = 1 / max(np.mean(tail - tail[0]) / 3, 1.0)
    with np.errstate(all="ignore"):
        return float(array_stats.psislw(-power * log_weights)[1]) / power  # its sign is opposite
