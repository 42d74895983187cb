"""One group's rows, laid out so that a sum over each level's rows is a sum along an axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array

_MOST_ROWS = 16_000  # of a batch, so that it stays in a core's own cache
_FULL, _FREE = 0.75, 500  # a batch's levels have this share of its depth, or so few rows to fill


@dataclass(frozen=True)
class Batch:
    """Levels with about as many rows each. Its arrays end in (depth, levels).

    The shorter levels are filled up with a row of no weight, whose index is past the table's end.
    """

    levels: Array
    rows: Array
    y: Array  # flat
    weights: Array
    values: Array  # what the effects multiply, (width, depth, levels)


def batches(codes: Array, count: int, values: Array, y: Array, weights: Array) -> list[Batch]:
    """Of ``count`` levels, given each row's in ``codes``."""
    sizes, by_level = np.bincount(codes, minlength=count), np.argsort(codes, kind="stable")
    starts, found = np.cumsum(sizes) - sizes, []
    values, weights = np.vstack([values, 0 * values[:1]]).T, np.append(weights, 0.0)
    y = np.append(y, y[0])
    for levels in _alike(sizes):
        places = np.arange(max(sizes[levels[0]], 1))[:, None]
        rows = by_level.take(starts[levels] + places, mode="clip")
        rows[places >= sizes[levels]] = len(codes)
        own = np.ascontiguousarray(values[:, rows])
        found.append(Batch(levels, rows, y[rows.ravel()], weights[rows], own))
    return found


def _alike(sizes: Array) -> Iterator[Array]:
    """Runs of levels, from the largest down."""
    left = np.argsort(-sizes, kind="stable")
    while len(left):
        depth = max(sizes[left[0]], 1)
        own = sizes[left[: max(_MOST_ROWS // depth, 1)]]
        count = np.count_nonzero((own >= _FULL * depth) | (np.cumsum(depth - own) <= _FREE))
        yield left[:count]
        left = left[count:]
