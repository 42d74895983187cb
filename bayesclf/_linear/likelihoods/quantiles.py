"""The quantiles of a softmax's probabilities under Gaussian scores."""

import numpy as np
from scipy import special

from bayesclf._base import Array

_MOST_SD = 0.3  # of a class's centred score. Up to it, the error is below that of 2,048 draws
_MANY_CLASSES = 16  # from which single precision, at three times the speed, is worth having


def softmax_quantiles(mean: Array, covariance: Array, prob: float) -> Array:
    """Equal-tailed ends (rows, classes, 2), from scores (rows, classes). NaN where the sds are large.

    A class's log odds is its score less the log-sum-exp of the others. That is expanded to second
    order, and its quantiles follow by Cornish and Fisher.
    """
    result, own = np.full((*mean.shape, 2), np.nan), np.einsum("nkk->nk", covariance)
    narrow = own.max(axis=1) <= _MOST_SD**2
    mean, covariance, own, eye = (
        mean[narrow],
        covariance[narrow],
        own[narrow],
        np.eye(mean.shape[1]),
    )
    rivals = np.where(eye, -np.inf, mean[:, None])  # (rows, class, rival)
    top = rivals.max(axis=2, keepdims=True)
    shares = np.exp(rivals - top)
    total = shares.sum(axis=2, keepdims=True)
    shares /= total
    center, pulled = mean - (top + np.log(total))[..., 0], shares @ covariance
    along = covariance - pulled  # each score's covariance with the log odds
    variance = np.maximum(np.vecdot(eye - shares, along), 1e-300)
    shift = (np.vecdot(shares, pulled) - np.vecdot(shares, own[:, None])) / 2
    bend = (np.vecdot(shares, along) ** 2 - np.vecdot(shares, along**2)) / variance
    z = special.ndtri((1 + prob) / 2)
    middle, reach = center + shift + bend * (z * z - 1) / 2, z * np.sqrt(variance)
    result[narrow] = special.expit(np.stack([middle - reach, middle + reach], axis=-1))
    return result


def drawn_quantiles(factors: Array, nodes: Array, prob: float) -> Array:
    """The same at any sd, from the class scores ``factors`` @ ``nodes``, (rows, classes, draws)."""
    (n, k, size), count = factors.shape, nodes.shape[1]
    dtype = np.float32 if k >= _MANY_CLASSES else np.float64
    likeliest = np.arange(n), (factors @ nodes.mean(axis=1)).argmax(axis=1)
    leads = (factors - factors[likeliest][:, None]).astype(dtype)
    logs = (leads.reshape(-1, size) @ nodes.astype(dtype)).reshape(n, k, count)
    logs -= (top := logs.max(axis=1, keepdims=True))
    odds = np.maximum(logs, -80)
    np.exp(odds, out=odds)
    odds[likeliest] = np.expm1(-top[:, 0])  # less 1, which would cost a sure class its digits
    logs -= np.log1p(odds.sum(axis=1, keepdims=True))
    logs.sort()
    below, share = np.divmod(np.array([1 - prob, 1 + prob]) / 2 * (count - 1), 1)
    low, high = (
        np.exp(logs.take(below.astype(int) + step, axis=2, mode="clip"), dtype=float)
        for step in (0, 1)
    )
    return low + share * (high - low)
