"""Stated probabilities against how often they came true."""

import numpy as np

from bayesclf._base import Array


def reliability(
    y: Array, proba: Array, bins: int = 10, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """The mean stated probability, the observed rate and the count, in bins of equal width.

    The probability is that of the second class of two, or of the likeliest class of more.
    """
    about = np.ones(len(y), dtype=int) if proba.shape[1] == 2 else proba.argmax(axis=1)
    stated = proba[np.arange(len(y)), about]
    which = np.unique(np.minimum((stated * bins).astype(int), bins - 1), return_inverse=True)[1]
    weights = np.ones(len(y)) if weights is None else weights
    counts, sums, hits = (np.bincount(which, weights * own) for own in (1, stated, y == about))
    return sums / counts, hits / counts, counts
