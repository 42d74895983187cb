"""The directions in which the rows can tell an additive model's weights from their prior.

Most of a curve's cosines and of a surface's features are seen only faintly. With many classes, leaving
those directions at their prior saves most of a fit's time (Cui and others, 2014).
"""

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import MOST_DENSE
from bayesclf._tables.design import Design

_FAINT = 0.4  # the rows' precision in a direction, over the prior's


def informed_directions(white: Design, curvature: Array, most_lost: float = np.inf) -> Array | None:
    """Orthonormal ones (weights, directions) from the weakest up, for standard Normal weights.

    Many faint ones can add up, as a factor's thin levels do. So those left out are expected to add
    at most ``most_lost`` to a score's log loss on new rows. None where finding them would cost more
    than they save.
    """
    if white.is_sparse or min(white.shape) > MOST_DENSE:
        return None
    weighted = white.matrix * np.sqrt(curvature)[:, None]
    is_wide = len(weighted) < weighted.shape[1]
    values, vectors = np.linalg.eigh(weighted @ weighted.T if is_wide else weighted.T @ weighted)
    losses = (values.clip(0) - np.log1p(values.clip(0))) / 2
    kept = (values > _FAINT) | (np.cumsum(losses) > most_lost)
    return weighted.T @ vectors[:, kept] / np.sqrt(values[kept]) if is_wide else vectors[:, kept]
