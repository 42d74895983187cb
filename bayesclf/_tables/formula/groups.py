"""The levels of a group, and each row's code among them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf._tables.encoding import gap_error
from bayesclf._tables.levels import (
    as_levels,
    codes_of,
    level_text,
    levels_of,
    reject_short_floats,
    warn_if_rounded,
)
from bayesclf._tables.table import Table
from bayesclf.errors import DataWarning, _listing, _warn

MISSING = -1
NEW_GROUPS = "There are new groups in"  # how the warning starts


@dataclass(frozen=True)
class GroupColumns:
    """Where a group term lies in the matrix.

    A row's code is its index into ``levels``, -1 for a gap, and for a level not seen in training
    -2 less a checksum of its text, so that rows of one new level share a code.
    """

    name: str
    levels: tuple[object, ...]
    code: int  # the column of codes
    start: int  # the first column of the values that the effects multiply
    effects: tuple[str, ...]
    correlated: bool
    columns: tuple[str, ...]  # of the user's table
    keys: tuple[tuple[object, ...], ...]  # their values at each level, but for training's gaps

    def codes(self, table: Table) -> Array:
        for k, name in enumerate(self.columns):
            column = table.column(table.names.index(name))
            reject_short_floats(column, [key[k] for key in self.keys])
        keys, codes = _combinations(table, self.columns)
        keys = self._as_trained(keys)
        known = {key: code for code, key in enumerate(self.keys)}
        if new := [_level(key) for key in keys if key not in known]:
            _warn(
                f"{NEW_GROUPS} {self.name!r}, not seen in training: {_listing(new)}. Their "
                "predictions average over the groups that might be. To ask for that without this "
                "warning, leave those cells missing.",
                DataWarning,
            )
        found = [
            known[key] if key in known else -2 - zlib.crc32(_text(key).encode(errors="replace"))
            for key in keys
        ]
        return np.array([*found, MISSING], dtype=float)[codes]

    def _as_trained(self, keys: list[tuple[object, ...]]) -> list[tuple[object, ...]]:
        """With each column's values spelled as they were in training."""
        parts = [
            as_levels([key[k] for key in keys], [key[k] for key in self.keys], name)
            for k, name in enumerate(self.columns)
        ]
        return list(zip(*parts, strict=True))


def learn_levels(
    table: Table, columns: Sequence[str], takes_gaps: bool
) -> tuple[tuple[object, ...], tuple[tuple[object, ...], ...], Array]:
    """The levels, their keys, and the rows' codes. Each gap is a level of its own."""
    for name in columns:
        if not takes_gaps and (blank := table.column(table.names.index(name)).isna()).any():
            raise gap_error(name, table.rows[blank.argmax()])
    keys, codes = _combinations(table, columns)
    for k, name in enumerate(columns):
        warn_if_rounded([key[k] for key in keys], name)
    gaps = np.flatnonzero(codes == MISSING)
    codes[gaps] = len(keys) + np.arange(len(gaps))
    levels = [_level(key) for key in keys]
    return (*levels, *(f"(missing, row {row})" for row in table.rows[gaps])), tuple(keys), codes


def _level(key: tuple[object, ...]) -> object:
    return key[0] if len(key) == 1 else _text(key)


def _text(key: tuple[object, ...]) -> str:
    return ":".join(map(level_text, key))


def _combinations(table: Table, names: Sequence[str]) -> tuple[list[tuple[object, ...]], Array]:
    """Those that occur, in order, and each row's index into them."""
    columns = [table.column(table.names.index(name)) for name in names]
    levels = [_levels(column, name) for column, name in zip(columns, names, strict=True)]
    cells = np.column_stack([codes_of(*pair) for pair in zip(columns, levels, strict=True)])
    whole = np.flatnonzero((cells >= 0).all(axis=1))
    first, ranks = whole, np.zeros(len(whole), dtype=int)
    for own, column in zip(levels, cells[whole].T, strict=True):
        _, first, ranks = np.unique(ranks * len(own) + column, True, True)
    codes = np.full(len(cells), MISSING)
    codes[whole] = ranks
    found = cells[whole[first]].tolist()
    return [tuple(own[k] for own, k in zip(levels, cell, strict=True)) for cell in found], codes


def _levels(column: pd.Series, name: str) -> list[object]:
    try:
        return levels_of(column)
    except TypeError as error:
        raise ValueError(
            f"Column {name!r} cannot be a group ({error}). Convert it to text."
        ) from None
