"""Samples of rows that do not depend on the order in which the rows came."""

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._tables.moments import Moments


def shuffled_rows(X: Matrix, *others: Array) -> Array:
    """The rows' positions in a random order, which their values in ``X`` and ``others`` fix.

    They are first sorted by the sum of their standardised cells, so the columns' order, origins and
    units do not matter either. Objects have no such sum, and are sorted by ``others`` alone.
    """
    rng, keys = np.random.default_rng(0), [np.zeros(X.shape[0]), *others]
    order = rng.permutation(X.shape[0])
    if X.ndim == 2:
        moments = Moments.of(X, keys[0] + 1)
        scales = 1 / np.where(moments.sd > 0, moments.sd, np.inf)
        for direction in (scales * rng.standard_normal(len(scales)), scales):  # one breaks ties
            keys.append(np.round(X @ direction - moments.mean @ direction, 8))
    return np.lexsort(keys)[order]


def weighted_sample(X: Matrix, weights: Array, count: int) -> tuple[Array, Array]:
    """Rows taken in proportion to their ``weights``, ``count`` times in all, and how often each was."""
    order = shuffled_rows(X, weights)
    ends = np.cumsum(weights[order])
    taken = order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]
    return np.unique(taken, return_counts=True)
