"""Training rows, in memory or in partitions. Every pass over them is a sum over blocks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import itemgetter
from typing import TypeVar

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.rows.quadratic import Quadratic
from bayesclf._linear.terms.base import Slots
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.design import Design
from bayesclf._tables.indicators import Indicators
from bayesclf._tables.partitions import Partitions

T = TypeVar("T")
Update = Callable[["Rows", T | None], tuple[T, Array]]
_MOST_BLOCK_CELLS = 10_000_000


@dataclass(frozen=True)
class Rows:
    """Training rows: the fixed terms' design, targets and weights, and the rest of the score."""

    design: Design
    y: Array
    weights: Array
    offset: Array | None = None
    slots: tuple[Slots, ...] = ()  # of the varying terms, which no sum over blocks includes

    def __getitem__(self, rows: slice) -> "Rows":
        offset = None if self.offset is None else self.offset[..., rows]
        return Rows(self.design[rows], self.y[rows], self.weights[rows], offset)

    def without_offset(self) -> "Rows":
        return self if self.offset is None else replace(self, offset=None)

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _blocks(self) -> list["Rows"]:
        """Small enough to stay in cache."""
        n, q = self.design.shape
        if self.design.is_sparse or n <= 4096:  # slices of a sparse matrix are copies
            return [self]
        return [self[rows] for rows in row_blocks(n, 1, cells=max(4096, 200_000 // q))]

    def total(self, function: Callable[["Rows"], Array], width: int = 1) -> Array:
        """The sum of ``function``, which holds ``width`` numbers a row, over blocks of rows."""
        blocks: Iterable[Rows] = self._blocks
        if len(self._blocks[0].y) * width > _MOST_BLOCK_CELLS:
            blocks = (self[rows] for rows in row_blocks(len(self.y), width, _MOST_BLOCK_CELLS))
        return reduce(np.add, map(function, blocks))

    def carried(
        self, update: Update[T], states: list[T] | Partitions | None, by_blocks: bool
    ) -> tuple[list[T] | Partitions, Array]:
        """One pass that turns each block's state into a new one, and also gives a sum."""
        assert not isinstance(states, Partitions)
        blocks = self._blocks if by_blocks else [self]
        found, total = list[T](), np.zeros(1)
        for k, block in enumerate(blocks):
            state, part = update(block, states[k] if states else None)
            found.append(state)
            total = total + part
        return found, total

    @cached_property
    def indicators(self) -> Indicators | None:
        return Indicators.find(self.design)


NO_ROWS = Rows(Design(np.empty((0, 0))), np.empty(0), np.empty(0))


@dataclass
class PartitionedRows:
    """Stands in for ``Rows`` wherever only sums over them are needed."""

    parts: Partitions
    total_weight: float
    reach: float  # a bound on the length of a row of the design
    sample: Rows | None  # of very many rows, weighted to stand for them all
    last: Quadratic | None = None

    def total(self, function: Callable[[Rows], Array], width: int = 1) -> Array:
        return self.parts.map(lambda rows: rows.total(function, width)).fold(np.add)

    def __getstate__(self) -> dict[str, object]:
        """A task that closes over its problem must not carry the sample along."""
        return vars(self) | {"sample": None, "last": None}

    def carried(
        self, update: Update[T], states: Partitions | None, by_blocks: bool
    ) -> tuple[Partitions, Array]:
        pairs = self.parts.kept(lambda rows, own: rows.carried(update, own, by_blocks), states)
        return pairs.map(itemgetter(0)), pairs.map(itemgetter(1)).fold(np.add)
