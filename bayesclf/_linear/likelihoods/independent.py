"""A softmax averaged over independent Gaussian scores. Arrays are (classes, rows)."""

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.quadrature import normal_nodes
from bayesclf._tables.blocks import row_blocks


def mean_softmax(outputs: Array, sds: Array, count: int, dtype: type = np.float32) -> Array:
    """The mean probabilities over ``count`` fixed draws."""
    (k, n), least = outputs.shape, np.log(np.finfo(dtype).tiny) / 2
    nodes: Array = normal_nodes(count, k).astype(dtype).T
    top = outputs.max(axis=0)
    centred, sds = (outputs - top).T.astype(dtype, "C"), sds.T.astype(dtype, "C")
    proba = np.empty((k, n))
    for rows in row_blocks(n, k * count, cells=200_000):
        drawn = sds[rows, :, None] * nodes
        drawn += centred[rows, :, None]
        drawn -= drawn.max(axis=1, keepdims=True)
        np.exp(np.maximum(drawn, least, out=drawn), out=drawn)
        totals = drawn.sum(axis=1)
        proba[:, rows] = (drawn @ (1 / totals[..., None]))[..., 0].T / count
    return proba
