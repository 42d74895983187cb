"""The mean probability of a class that few draws of the scores favour.

Over plain draws it would rest on the one that comes nearest, and be too small by many powers of ten.
So each class gets the same draws, moved to where its probability times their density peaks.
"""

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._tables.blocks import row_blocks

_STEPS = 12  # toward that peak, which need only be near


def log_mean_softmax(outputs: Array, roots: Array, classes: Array, z: Array) -> Array:
    """log E softmax(outputs + roots z) of one class a row, by importance sampling.

    ``outputs`` is (rows, classes), ``roots`` (rows, classes, scores) and ``z`` (draws, scores).
    """
    shift, rows = _peak(outputs, roots, classes), np.arange(len(classes))
    leads = np.dstack([roots, outputs + np.vecdot(roots, shift[:, None])])
    leads -= leads[rows, classes][:, None]
    nodes, found = np.vstack([z.T, np.ones(len(z))]).astype(np.float32), np.empty(len(rows))
    for at in row_blocks(len(rows), len(z) * outputs.shape[1], cells=100_000):
        drawn = leads[at].astype(np.float32) @ nodes
        drawn -= (top := drawn.max(axis=1))[:, None]
        total = np.exp(np.maximum(drawn, -35, out=drawn), out=drawn).sum(axis=1)
        logs = -top - np.log(total) - shift[at] @ z.T
        highest = logs.max(axis=1)
        found[at] = highest + np.log(np.exp(logs - highest[:, None]).mean(axis=1))
    return found - np.vecdot(shift, shift) / 2


def _peak(outputs: Array, roots: Array, classes: Array) -> Array:
    """It is at rootsᵀ (one-hot - p), for the probabilities p there. Frank-Wolfe steps find them."""
    own, p = np.eye(outputs.shape[1])[classes], special.softmax(outputs, axis=1)
    shift = np.einsum("nk,nka->na", own - p, roots)
    for _ in range(_STEPS):
        logs = special.log_softmax(outputs + np.vecdot(roots, shift[:, None]), axis=1)
        gap = np.sum(special.xlogy(p, p) - p * logs, axis=1).clip(0)
        move = np.einsum("nk,nka->na", change := np.exp(logs) - p, roots)
        step = (gap / np.maximum(np.vecdot(move, move), gap + 1e-300))[:, None]
        p, shift = np.maximum(p + step * change, 0), shift - step * move
    return shift
