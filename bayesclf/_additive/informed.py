"""The directions in which the rows can tell an additive model's weights from their prior.

Most of a curve's cosines and of a surface's features are seen only faintly. With many classes, leaving
those directions at their prior saves most of a fit's time (Cui and others, 2014).
"""

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import MOST_DENSE
from bayesclf._tables.design import Design

_FAINT = 0.4  # the rows' precision in a direction, over the prior's


def informed_directions(white: Design, curvature: Array) -> Array | None:
    """Orthonormal ones (weights, directions) from the weakest up, for standard Normal weights.

    None where finding them would cost more than they save.
    """
    if white.is_sparse or min(white.shape) > MOST_DENSE:
        return None
    weighted = white.matrix * np.sqrt(curvature)[:, None]
    if len(weighted) < weighted.shape[1]:
        values, vectors = np.linalg.eigh(weighted @ weighted.T)
        return weighted.T @ vectors[:, values > _FAINT] / np.sqrt(values[values > _FAINT])
    values, vectors = np.linalg.eigh(weighted.T @ weighted)
    return vectors[:, values > _FAINT]
