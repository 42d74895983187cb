"""Rows that only a kernel can read: arbitrary objects, and rows of a Gram matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.partitions import is_dask
from bayesclf._tables.table import Table, read_table


def item_table(X: Any) -> Table:
    """A table, or where ``X`` is a sequence of other things, one column that holds them."""
    if (
        isinstance(X, Table)
        or is_dask(X)
        or sparse.issparse(X)
        or len(getattr(X, "shape", ())) == 2
    ):
        return read_table(X)
    try:
        array = np.asarray(X)
        numbers = array.dtype.kind in "biufc" and array.ndim <= 2
    except ValueError:  # ragged
        numbers = False
    if numbers or isinstance(X, str) or not len(X):
        return read_table(X)
    return Table(np.fromiter(X, dtype=object, count=len(X))[:, None], None)


def holds_items(table: Table) -> bool:
    return not table.is_frame and table.values.dtype == object


def own_items(items: Array) -> Array:
    """With copies of plain containers. Other objects stay, as a kernel may know them by identity."""
    plain = list, set, dict, np.ndarray
    copies = (item.copy() if type(item) in plain else item for item in items)
    return np.fromiter(copies, dtype=object, count=len(items))


def read_items(X: Any) -> Matrix:
    """A finite matrix, or a vector of objects."""
    return Inputs.learn(table := item_table(X)).read(table)


@dataclass(frozen=True)
class Inputs:
    """Reads later rows as it read the first: the same columns, in the same order and coding."""

    encoder: Encoder | None  # None for objects
    labels: tuple[Any, ...] | None

    @classmethod
    def learn(cls, X: Any) -> "Inputs":
        if holds_items(table := item_table(X)):
            return cls(None, None)
        return cls(Encoder.learn(table, np.ones(table.shape[0]), None, "error"), table.labels)

    def read(self, X: Any) -> Matrix:
        if self.encoder is None:
            return X.values[:, 0] if isinstance(X, Table) else Items().read(X)
        table = read_table(X).aligned(self.labels, len(self.encoder.columns), "the model")
        return self.encoder.transform(table)


@dataclass(frozen=True)
class Items:
    """An encoder that leaves objects as they are."""

    def read(self, X: Any) -> Array:
        if isinstance(X, str) or hasattr(X, "columns"):
            raise ValueError(
                "X must be a sequence of items, as in fit: not one string, or a frame."
            )
        return np.fromiter(X, dtype=object, count=len(X))


@dataclass(frozen=True)
class GramRows:
    """An encoder of precomputed kernel rows, as (training index, k(x, x), the row)."""

    n_training: int
    diagonal: float | None
    needs_diagonal: bool

    @classmethod
    def learn(
        cls, table: Table, source: Array, diagonal: float | None, needed: bool
    ) -> tuple["GramRows", Array]:
        gram, n = as_dense(read_items(table)), table.shape[1]
        own = gram[np.arange(len(source)), source]
        if diagonal is None and np.allclose(own, own[0], rtol=1e-9, atol=0):
            diagonal = float(own[0])
        return cls(n, diagonal, needed), np.column_stack([source, own, gram])

    def read(self, X: Any) -> Array:
        gram, n = as_dense(read_items(X)), self.n_training
        if gram.shape[1] not in (n, n + 1):
            raise ValueError(
                f"X has {gram.shape[1]} features, but Precomputed is expecting {n} features as "
                "input: one for each training row, and optionally k(x, x)."
            )
        if gram.shape[1] == n and self.diagonal is None and self.needs_diagonal:
            raise ValueError(
                "A posterior's prediction needs each new row's k(x, x). Append it to X as a last "
                "column, or pass Precomputed(diagonal=...). bayesclf.compare appends it for you."
            )
        own = gram[:, n] if gram.shape[1] > n else np.full(len(gram), self.diagonal or 0.0)
        return np.column_stack([np.full(len(gram), -1), own, gram[:, :n]])
