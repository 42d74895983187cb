"""A term for many weak interactions at once.

The Laplacian kernel of two rows is the chance that random cuts across the columns leave them in one
box (Balog and others, 2016). So it is the prior of a sum of endlessly many small rules.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesclf._additive.inputs import Input
from bayesclf._base import Array
from bayesclf._linear.models.data import InMemory
from bayesclf._linear.terms.additive import Surface
from bayesclf.kernels import Laplacian
from bayesclf.kernels._features import KernelFeatures

_CUTS = 2.5  # that come between two typical rows, on average


def surface(
    name: str, inputs: Sequence[Input], sizes: Array, data: InMemory, doubt: Array, rank: int
) -> Surface:
    """Each column gets a share of the cuts in proportion to its entry in ``sizes``.

    The ``rank`` landmarks go mostly to rows whose class is in ``doubt``.
    """
    pieces = tuple(own.for_curve() if own.is_curved else own.piece for own in inputs)
    points, share = np.column_stack([p(data.X) for p in pieces]), data.weights / data.weights.sum()
    sources = np.array([piece.source for piece in pieces])
    apart = np.bincount(sources, [_mean_difference(own, share) for own in points.T])[sources]
    metric = np.divide(sizes[sources], apart, out=np.zeros(len(pieces)), where=apart > 1e-9)
    metric *= _CUTS / sizes[np.unique(sources)].sum()
    # Distinct points in order of doubt give the same landmarks however the table is laid out.
    distinct, codes = np.unique(points.round(10), axis=0, return_inverse=True)
    totals = np.bincount(codes.ravel(), doubt)
    order = np.argsort(-totals, kind="stable")
    basis = KernelFeatures.of(Laplacian(1.0), distinct[order] * metric, totals[order], rank)
    return Surface(name, pieces, metric, replace(basis, note=None))


def _mean_difference(values: Array, share: Array) -> float:
    """The mean of |a - b| over pairs of rows."""
    order = np.argsort(values)
    below = np.cumsum(share[order])[:-1]
    return float(2 * (below * (1 - below)) @ np.diff(values[order]))
