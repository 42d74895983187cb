"""Just those entries of a covariance that a row's scores need."""

from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.rows.effects import Columns
from bayesclf._tables.blocks import row_blocks

_FEW_CELLS = 20_000_000


class Entries(Protocol):
    def of_levels(self, at: slice, size: int) -> Array:
        """The diagonal blocks (levels, size, size), for one term's weights."""

    def of_rows(self, columns: Columns, m: int) -> Array:
        """Of each row's ``m`` scores, (rows, scores, scores)."""


def is_worth_selecting(first: int, rest: int, draws: int) -> bool:
    """Whether a ``Selected`` is small, or else smaller than so many draws of these weights."""
    return rest <= draws or (first + rest) * rest <= _FEW_CELLS


def entries_of(changes: Array, count: int, size: int) -> Entries:
    """From draws less their mean, of weights that start with ``count`` levels of this ``size``."""
    first, rest = np.split(changes, [count * size], axis=1)
    if not is_worth_selecting(first.shape[1], rest.shape[1], len(changes)):
        return Scattered(np.asfortranarray(changes))
    by_level = first.reshape(len(first), count, size)
    sums = np.einsum("sja,sjb->jab", by_level, by_level), first.T @ rest, rest.T @ rest
    return Selected(*(total / len(changes) for total in sums))


@dataclass(frozen=True)
class Scattered:
    """Of draws less their mean, worked out from them when asked."""

    changes: Array

    def of_levels(self, at: slice, size: int) -> Array:
        by_level = self.changes[:, at].reshape(len(self.changes), -1, size)
        return np.einsum("sja,sjb->jab", by_level, by_level) / len(by_level)

    def of_rows(self, columns: Columns, m: int) -> Array:
        count, n = len(self.changes), len(columns.dense)
        total = np.zeros((n, m, m))
        for block in row_blocks(count, n * m, cells=8_000_000):
            scores = columns.scores(self.changes[block], m)
            total += np.einsum("san,sbn->nab", scores, scores)
        return total / count


@dataclass(frozen=True)
class Selected:
    """Of weights that start with the levels of one group, no two of which meet in a row."""

    blocks: Array  # (levels, size, size): each level's own
    across: Array  # between the levels' weights and the rest
    rest: Array

    def of_levels(self, at: slice, size: int) -> Array:
        if at.start < len(self.across):
            return self.blocks
        index = np.arange(at.start, at.stop).reshape(-1, size) - len(self.across)
        return self.rest[index[:, :, None], index[:, None]]

    def of_rows(self, columns: Columns, m: int) -> Array:
        blocks, across, rest, end = self.blocks, self.across, self.rest, len(self.across)
        width, dense = blocks.shape[1] // m, columns.dense
        values, level = columns.values.T, columns.index[:, 0] // width if width else 0
        index = columns.index.T * m
        start = columns.n_sparse * m - end  # of the dense columns, among the rest
        half = np.zeros((len(dense), m, m))  # with its transpose, the whole
        for a, b in product(range(m), repeat=2):
            total = half[:, a, b]
            for i, j in product(range(len(values)), repeat=2):
                if j < width <= i:
                    continue
                if j < width:
                    entry = blocks[level, i * m + a, j * m + b] / 2
                elif i < width:
                    entry = across[index[i] + a, index[j] + b - end]
                else:
                    entry = rest[index[i] + a - end, index[j] + b - end] / 2
                total += values[i] * values[j] * entry
            if dense.size:
                with_dense = np.vstack([across[a::m, start + b :: m], rest[a::m, start + b :: m]])
                spread = columns.matrix @ with_dense[: columns.n_sparse]
                total += np.vecdot(spread + dense @ with_dense[columns.n_sparse :] / 2, dense)
        return half + half.swapaxes(1, 2)
