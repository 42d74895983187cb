"""The terms' columns for the training rows, in memory or in Dask's partitions."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import cast

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.model import LinearModel
from bayesclf._linear.problem.rows import PartitionedRows, Rows
from bayesclf._linear.terms.base import Terms
from bayesclf._tables.blocks import check_size, map_rows, row_blocks
from bayesclf._tables.design import Design
from bayesclf._tables.moments import Moments
from bayesclf._tables.partitions import Partitions, refuse


@dataclass(frozen=True)
class InMemory:
    X: Matrix
    y: Array
    weights: Array
    columns: Matrix
    shared_unit: bool = False  # then the columns' ranges are not needed

    @classmethod
    def of(
        cls, terms: Terms, X: Matrix, y: Array, weights: Array, shared_unit: bool = False
    ) -> "InMemory":
        return cls(X, y, weights, terms.columns(X), shared_unit)

    @cached_property
    def moments(self) -> Moments:
        quick = self.shared_unit and sparse.issparse(self.columns)
        return (Moments.without_ends if quick else Moments.of)(self.columns, self.weights)

    def rows(self, model: LinearModel) -> Rows:
        return model.column_rows(self.columns, self.y, self.weights)

    def restated(self, model: LinearModel, most_span: int) -> LinearModel:
        """The model in the coordinates that suit these rows."""
        return model.in_row_space(self.columns, self.weights, self.moments, most_span)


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

    def rows(self, model: LinearModel) -> Rows:
        def design(X: Array) -> Array:
            return model.basis.design(self.terms.columns(X))[0].matrix

        n, width = len(self.y), self.terms.width
        check_size(n * width, f"{width:,} columns for {n:,} rows", "Use fewer rows or columns.")
        return Rows(Design(map_rows(design, self.X, width)), self.y, self.weights)

    def restated(self, model: LinearModel, most_span: int) -> LinearModel:
        return model


@dataclass(frozen=True)
class InPartitions:
    parts: Partitions  # of InMemory

    X, y, weights = np.empty((0, 0)), np.empty(0, dtype=int), np.empty(0)  # none are kept

    @cached_property
    def moments(self) -> Moments:
        return self.parts.map(lambda part: part.moments).fold(Moments.merged)

    def rows(self, model: LinearModel) -> Rows:
        if (len(self.moments.mean) + 1) * model.likelihood.n_scores > MOST_DENSE:
            raise refuse(f"A model of over {MOST_DENSE:,} parameters")
        rows = PartitionedRows(self.parts.map(lambda part: part.rows(model)), self.moments.total)
        return cast(Rows, rows)

    def restated(self, model: LinearModel, most_span: int) -> LinearModel:
        return model


Data = InMemory | InBlocks | InPartitions
