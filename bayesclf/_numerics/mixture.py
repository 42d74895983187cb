"""Intervals of a mixture of Normals."""

import numpy as np
from scipy import special

from bayesclf._base import Array

_HALVINGS = 8


def mixture_ends(means: Array, sds: Array, prob: float, weights: Array | None = None) -> Array:
    """The equal-tailed interval (2, ...) of components (components, ...), by bisection and Newton."""
    ends, sds = [], np.maximum(sds, 1e-150)
    for level in ((1 - prob) / 2, (1 + prob) / 2):
        own = means + sds * special.ndtri(level)
        low, high = own.min(axis=0), own.max(axis=0)
        end = (low + high) / 2
        for step in range(_HALVINGS + 3 if len(own) > 1 else 0):
            z = (end - means) / sds
            short = level - np.average(special.ndtr(z), axis=0, weights=weights)
            low, high = np.where(short > 0, end, low), np.where(short > 0, high, end)
            if step < _HALVINGS:
                end = (low + high) / 2
                continue
            density = np.average(np.exp(-z * z / 2) / sds, axis=0, weights=weights) / np.sqrt(
                2 * np.pi
            )
            end = np.clip(end + short / np.maximum(density, 1e-150), low, high)
        ends.append(end)
    return np.array(ends)
