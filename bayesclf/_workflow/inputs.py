"""The user's own columns, as a fitted model reads them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import numbers_of
from bayesclf._tables.table import Table
from bayesclf.errors import _listing


@dataclass(frozen=True)
class UserColumns:
    """A ``table``, the ``names`` of the columns that the model uses, and its factors' ``levels``."""

    table: Table
    names: tuple[str, ...]
    levels: Mapping[str, tuple[object, ...]]
    encode: Callable[[Table], Matrix]
    twins: tuple[tuple[str, ...], ...]  # the sets of near-duplicates among the training columns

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
