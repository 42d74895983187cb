"""The terms' columns for the training rows, in memory or in Dask's partitions."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.model import LinearModel
from bayesclf._linear.problem.rows import PartitionedRows, Rows
from bayesclf._linear.terms.base import Terms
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
