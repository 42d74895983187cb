"""A table in the form that a user's program asks for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder, numbers_of, reject_infinity
from bayesclf._tables.levels import codes_of
from bayesclf._tables.table import Table
from bayesclf._workflow.built_in import BuiltIn, Encoded
from bayesclf.errors import _listing


@dataclass(frozen=True)
class Inputs:
    """An encoder that keeps gaps as NaN. A factor is one column ``as_codes``, or else indicators."""

    encoder: Encoder
    as_codes: bool

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.columns if self.as_codes else self.encoder.names

    def columns_read(self) -> tuple[tuple[str, ...], dict[str, tuple[object, ...]]]:
        return self.encoder.columns_read()

    def commonest(self) -> dict[str, object]:
        return self.encoder.commonest()

    def labels(self, matrix: Array) -> dict[str, Array]:
        if not self.as_codes:
            return self.encoder.labels(matrix)
        return {
            self.names[j]: np.array(factor.level_texts)[_whole(matrix[:, j])]
            for j, factor in self.encoder.factors.items()
        }

    def transform(self, table: Table) -> Array:
        columns, factors = self.encoder.columns, self.encoder.factors
        numeric = [j for j in range(len(columns)) if j not in factors]
        values = as_dense(numbers_of(table, numeric, columns))
        reject_infinity(values, [columns[j] for j in numeric], table.source)
        if not factors:
            return values
        parts = dict(zip(numeric, values.T, strict=True))
        parts |= {j: self._factor(table, j) for j in factors}
        return np.column_stack([parts[j] for j in range(len(columns))])

    def _factor(self, table: Table, j: int) -> Array:
        name, factor, column = self.encoder.columns[j], self.encoder.factors[j], table.column(j)
        gaps = column.isna().to_numpy()
        if not self.as_codes and gaps.any():
            raise ValueError(
                f"Column {name!r} has missing values (NaN), first at row {table.rows[gaps.argmax()]}. "
                "Fill or drop them, or observe the column at a site under inputs='columns'."
            )
        if not self.as_codes:
            return as_dense(factor.indicators(column, name, False))
        codes = codes_of(column, factor.levels)
        if (unseen := (codes < 0) & ~gaps).any():
            raise ValueError(
                f"Column {name!r} has levels not seen in training, for which the program has no "
                f"code: {_listing(column[unseen].unique())}. It knows {_listing(factor.levels)}."
            )
        return np.where(gaps, np.nan, codes)

    def restore(self, matrix: Array) -> pd.DataFrame:
        """The inverse of ``transform``, but for indicators."""
        frame = pd.DataFrame(matrix, columns=list(self.names))
        for j, levels in self.encoder.levels.items() if self.as_codes else ():
            frame.isetitem(j, pd.Categorical.from_codes(_whole(matrix[:, j]), list(levels)))
        return frame


def _whole(codes: Array) -> Array:
    return np.nan_to_num(codes, nan=-1).astype(int)


@dataclass(frozen=True)
class Call:
    """The user's function, on the arrays of a matrix that ``inputs`` made."""

    function: Callable[..., object]
    kwargs: Mapping[str, object] = field(default_factory=dict)
    inputs: Inputs | None = None  # a file of format 1 or 2 has none

    @property
    def built_in(self) -> BuiltIn | None:
        return BuiltIn.inside(self.function) if self.inputs else None

    def arrays(self, matrix: Array) -> object:
        """The matrix itself, or what a built-in model makes of its table."""
        if self.inputs and (inner := self.built_in):
            return inner.encode(self.inputs.restore(matrix))
        return matrix

    def __call__(self, X: Array, y: Array | None) -> None:
        given: object = Encoded(X) if self.built_in else X
        named = dict(self.kwargs)
        if self.inputs and self.inputs.as_codes and not self.built_in:
            names, levels = self.inputs.columns_read()
            given = {
                k: X[:, j].astype(int) if k in levels else X[:, j] for j, k in enumerate(names)
            }
            if "levels" in inspect.signature(self.function).parameters:
                named.setdefault("levels", {name: len(own) for name, own in levels.items()})
        self.function(given, y, **named)
