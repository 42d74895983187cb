"""The user's rows in one or two numeric columns, and a grid around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bayesclf._base import Array
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.labels import read_labels
from bayesclf._tables.levels import codes_of
from bayesclf._tables.table import Table, read_table
from bayesclf._types import TableLike, Target
from bayesclf.errors import _listing


@dataclass(frozen=True)
class Plane:
    table: Table
    rows: Array

    @classmethod
    def read(cls, model: BaseEstimator, X: TableLike, widths: Sequence[int]) -> Self:
        """``widths`` are the numbers of columns that the picture can show."""
        check_is_fitted(model)
        table = read_table(X)
        if table.shape[1] not in widths:
            raise ValueError(
                f"This picture needs {' or '.join(map(str, widths))} column(s), and X has "
                f"{table.shape[1]}. Fit the model to so few, and pass those."
            )
        if table.is_frame and any(dtype.kind not in "biuf" for dtype in table.values.dtypes):
            raise ValueError(f"This picture needs numbers in {_listing(table.names)}.")
        values = table.values
        rows = values.to_numpy(float, na_value=np.nan) if table.is_frame else as_dense(values)
        if not np.isfinite(rows).all(axis=1).any():
            raise ValueError("X has no row without a gap, so there is nothing to draw.")
        return cls(table, rows)

    def codes(self, model: BaseEstimator, y: Target) -> Array:
        """The rows' classes, as indices into the model's."""
        labels = read_labels(y, len(self.rows))
        codes = codes_of(pd.Series(labels), np.asarray(model.classes_).tolist())
        if (codes < 0).any():
            raise ValueError(
                f"y has {_listing(pd.unique(labels[codes < 0]))}, but the model's classes are "
                f"{_listing(model.classes_)}."
            )
        return codes

    def grid(self, size: int) -> tuple[Array, ...]:
        seen = self.rows[np.isfinite(self.rows).all(axis=1)]
        low, high = seen.min(axis=0), seen.max(axis=0)
        pad = np.where(high > low, 0.15 * (high - low), 1.0)
        # A column keeps its sign, since histograms, counts and logarithms have no other side.
        start = np.where(low < 0, low - pad, np.maximum(low - pad, low / 2))
        return tuple(np.meshgrid(*np.linspace(start, high + pad, size).T))

    def like_X(self, grid: Sequence[Array]) -> Array | pd.DataFrame:
        rows = np.column_stack([part.ravel() for part in grid])
        return pd.DataFrame(rows, columns=self.table.labels) if self.table.is_frame else rows


def last_step(model: Any, rows: Any) -> tuple[Any, Any]:
    """The estimator itself and its input, since a pipeline passes on no posterior."""
    while isinstance(model, Pipeline):
        model, rows = model[-1], model[:-1].transform(rows) if len(model) > 1 else rows
    return model, rows
