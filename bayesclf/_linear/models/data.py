"""The terms' columns for the training rows, in memory or in Dask's partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import cast

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.models.model import Model
from bayesclf._linear.rows.rows import PartitionedRows, Rows
from bayesclf._linear.terms.base import Slots, Terms
from bayesclf._tables.blocks import check_size, map_rows, row_blocks
from bayesclf._tables.design import Design
from bayesclf._tables.moments import Moments
from bayesclf._tables.partitions import Partitions, refuse

_SAMPLED_CELLS, _LEAST_THINNING = 5_000_000, 4


@dataclass(frozen=True)
class InMemory:
    X: Matrix
    y: Array
    weights: Array
    columns: Matrix
    shared_unit: bool = False  # then the columns' ranges are not needed
    offset: Array | None = None
    slots: tuple[Slots, ...] = ()
    counts: Array | None = None  # the observations in each row, where its weight is not just those

    @classmethod
    def of(
        cls, terms: Terms, X: Matrix, y: Array, weights: Array, shared_unit: bool = False
    ) -> "InMemory":
        return cls(X, y, weights, terms.columns(X), shared_unit, terms.offsets(X), terms.slots(X))

    @cached_property
    def moments(self) -> Moments:
        quick = self.shared_unit and sparse.issparse(self.columns)
        return (Moments.without_ends if quick else Moments.of)(self.columns, self.weights)

    @property
    def squared_weights(self) -> Array:
        """The sum of their squares over each row's observations."""
        return self.weights if self.counts is None else self.weights**2 / self.counts

    def total(self, function: Callable[["InMemory"], Array]) -> Array:
        return function(self)

    def rows(self, model: Model) -> Rows:
        return model.column_rows(self.columns, self.y, self.weights, self.offset, self.slots)

    def restated(self, model: Model, most_span: int) -> Model:
        """The model in the coordinates that suit these rows."""
        return model.in_row_space(self.columns, self.weights, self.moments, most_span)

    def thinned(self, cells: int) -> "InMemory | None":
        """About so many cells, weighted to stand for all. None for sparse rows, or too few to thin."""
        every = len(self.y) // max(1, cells // max(1, self.columns.shape[1]))
        if every < _LEAST_THINNING or sparse.issparse(self.columns):
            return None
        at = np.random.default_rng(0).choice(len(self.y), len(self.y) // every, replace=False)
        columns, offset = self.columns[at], None if self.offset is None else self.offset[at]
        return InMemory(columns, self.y[at], every * self.weights[at], columns, offset=offset)


@dataclass(frozen=True)
class InBlocks:
    """Dense rows whose terms have so many columns that only the design is held whole."""

    X: Array
    y: Array
    weights: Array
    terms: Terms

    @cached_property
    def moments(self) -> Moments:
        blocks = row_blocks(len(self.y), self.terms.width)
        parts = (Moments.of(self.terms.columns(self.X[at]), self.weights[at]) for at in blocks)
        return reduce(Moments.merged, parts)

    def rows(self, model: Model) -> Rows:
        def design(X: Array) -> Array:
            return model.basis.design(self.terms.columns(X))[0].matrix

        n, width = len(self.y), self.terms.width
        check_size(n * width, f"{width:,} columns for {n:,} rows", "Use fewer rows or columns.")
        return Rows(Design(map_rows(design, self.X, width)), self.y, self.weights)

    def restated(self, model: Model, most_span: int) -> Model:
        return model


@dataclass(frozen=True)
class InPartitions:
    parts: Partitions  # of InMemory

    X, y, weights = np.empty((0, 0)), np.empty(0, dtype=int), np.empty(0)  # none are kept

    @cached_property
    def _surveyed(self) -> tuple[Moments, list[InMemory | None]]:
        cells = _SAMPLED_CELLS // len(self.parts.parts)
        return self.parts.map(lambda part: (part.moments, [part.thinned(cells)])).fold(
            lambda a, b: (a[0].merged(b[0]), a[1] + b[1])
        )

    @property
    def moments(self) -> Moments:
        return self._surveyed[0]

    def total(self, function: Callable[[InMemory], Array]) -> Array:
        return self.parts.map(function).fold(np.add)

    def _sample(self, model: Model) -> Rows | None:
        some = [(p.columns, p.y, p.weights, p.offset) for p in self._surveyed[1] if p]
        if 2 * len(some) <= len(self._surveyed[1]):
            return None
        columns, y, weights, offsets = zip(*some, strict=True)
        offset = None if offsets[0] is None else np.concatenate(offsets)
        return model.column_rows(np.vstack(columns), np.hstack(y), np.hstack(weights), offset)

    def rows(self, model: Model) -> Rows:
        if (len(self.moments.mean) + 1) * model.likelihood.n_scores > MOST_DENSE:
            raise refuse(f"A model of over {MOST_DENSE:,} parameters")
        basis, moments = model.basis, self.moments
        far = np.maximum(moments.high - basis.center, basis.center - moments.low)
        used = basis.multiplier != 0
        reach = float(np.linalg.norm(np.append(far[used] * basis.multiplier[used], 1.0)))
        parts = self.parts.map(lambda part: part.rows(model))
        return cast(Rows, PartitionedRows(parts, moments.total, reach, self._sample(model)))

    def restated(self, model: Model, most_span: int) -> Model:
        return model


Data = InMemory | InBlocks | InPartitions
