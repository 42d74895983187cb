"""The user's own columns, as a fitted model reads them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import numbers_of
from bayesclf._tables.table import Table
from bayesclf.errors import _listing

_ALIKE = 0.95  # the correlation from which two columns are near-duplicates
_MOST_COMPARED, _LEAST_ROWS = 1000, 20


@dataclass(frozen=True)
class UserColumns:
    """A ``table``, the ``names`` of the columns that the model uses, and its factors' ``levels``."""

    table: Table
    names: tuple[str, ...]
    levels: Mapping[str, tuple[object, ...]]
    encode: Callable[[Table], Matrix]

    def name_of(self, column: object) -> str:
        name = self.table.names[self.table.position(column, "column")]
        if name not in self.names:
            raise ValueError(
                f"The model does not use {name!r}. It uses {_listing(self.names, 20)}."
            )
        return name

    def numbers(self, names: list[str]) -> Array:
        places = {name: j for j, name in enumerate(self.table.names)}
        return as_dense(numbers_of(self.table, [places[n] for n in names], self.table.names))

    def correlations(self) -> tuple[list[str], Array]:
        """The numeric columns, and those of their correlations that make near-duplicates."""
        names = [name for name in self.names if name not in self.levels]
        if not 1 < len(names) <= _MOST_COMPARED or self.table.shape[0] < _LEAST_ROWS:
            return [], np.empty((0, 0))
        some = np.arange(0, self.table.shape[0], self.table.shape[0] // 5000 + 1)
        values = UserColumns(self.table.take(some), self.names, self.levels, self.encode).numbers(
            names
        )
        means = np.nansum(values, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)
        centred = np.nan_to_num(values - means)
        sizes = np.hypot.reduce(centred)
        centred /= np.where(sizes > 1e-12 * np.abs(means), sizes, np.inf)
        found = centred.T @ centred
        return names, found * (np.abs(found) >= _ALIKE)
