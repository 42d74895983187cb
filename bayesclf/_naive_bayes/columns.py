"""Which family each column belongs to, and a table as the numbers that the families take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix, check_option
from bayesclf._naive_bayes.continuous import Gaussian
from bayesclf._naive_bayes.discrete import Bernoulli, Categorical, Multinomial, Poisson
from bayesclf._naive_bayes.family import Family
from bayesclf._tables.blocks import CACHED_CELLS, as_dense, check_size, row_blocks
from bayesclf._tables.cells import class_totals
from bayesclf._tables.encoding import first_cell, numbers_of, reject_infinity, warn_if_numbers
from bayesclf._tables.levels import codes_of, joined_levels, levels_of
from bayesclf._tables.table import Table, as_numbers, is_numeric
from bayesclf.errors import DataWarning, _listing, _warn

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Bernoulli, Categorical, Poisson, Multinomial)
}


@dataclass(frozen=True)
class Columns:
    """Each column's family by name, and the levels of the categorical ones."""

    names: tuple[str, ...]
    families: tuple[str, ...]
    levels: dict[int, tuple[Any, ...]]
    container: str  # "frame", "array" or "sparse": what ``restore`` gives back
    guessed: tuple[int, ...] = ()  # the columns whose family the user did not state

    @classmethod
    def choose(cls, table: Table, y: Array, weights: Array, families: Any) -> Self:
        return cls.settled(*cls.survey(table, y, weights, int(y.max()) + 1, families))

    @classmethod
    def survey(
        cls, table: Table, y: Array, weights: Array, n_classes: int, families: Any
    ) -> tuple[Self, dict[int, "Profile"]]:
        """The families that are given, and a profile of each column that is left on "auto"."""
        given = dict(families) if isinstance(families, Mapping) else {"*": families}
        rest = given.pop("*", "auto")
        for name in (rest, *given.values()):
            check_option("family", name, ["auto", *FAMILIES])
        is_sparse = sparse.issparse(table.values)
        stated = {table.position(column, "families"): name for column, name in given.items()}
        is_guessed = np.full(table.shape[1], rest == "auto")
        is_guessed[list(stated)] = [name == "auto" for name in stated.values()]
        if is_sparse and rest == "auto":
            rest = Gaussian.name if np.any(table.values.data < 0) else Multinomial.name
        chosen, names = [rest] * table.shape[1], table.names
        for j, name in stated.items():
            chosen[j] = name
        profiles = {
            j: Profile.of(table.column(j), names[j], y, weights, n_classes)
            for j, name in enumerate(chosen)
            if name == "auto"
        }
        container = "frame" if table.is_frame else "sparse" if is_sparse else "array"
        guessed = tuple(np.flatnonzero(is_guessed).tolist())
        return cls(names, tuple(chosen), {}, container, guessed), profiles

    def widest(self, other: Self) -> Self:
        """Of the surveys of two partitions, the one that suits both: a sparse one may be negative."""
        return max(self, other, key=lambda columns: columns.families.count(Gaussian.name))

    def settled(self, profiles: dict[int, "Profile"]) -> Self:
        chosen = list(self.families)
        for j, profile in profiles.items():
            chosen[j] = profile.family.name
        levels: dict[int, tuple[Any, ...]] = {
            j: () for j, name in enumerate(chosen) if name == Categorical.name
        }
        return replace(self, families=tuple(chosen), levels=levels)

    def extended(self, table: Table) -> Self:
        """With the levels of more rows, in the order that one table of them all would give."""
        found = {j: tuple(levels_of(table.column(j))) for j in self.levels}
        return self.merged(replace(self, levels=found), table.orders)

    def merged(self, other: Self, orders: dict[int, list[Any]]) -> Self:
        levels = {
            j: joined_levels(own, other.levels[j], orders.get(j), self.names[j])
            for j, own in self.levels.items()
        }
        return replace(self, levels=levels)

    def columns_read(self) -> tuple[tuple[str, ...], dict[str, tuple[object, ...]]]:
        """Their names, and the levels of the categorical ones."""
        return self.names, {self.names[j]: levels for j, levels in self.levels.items()}

    @cached_property
    def groups(self) -> list[tuple[type[Family], Array]]:
        """Each family with its columns. A categorical column is a family of its own."""
        names = np.array(self.families)
        shared = [
            (f, np.flatnonzero(names == name))
            for name, f in FAMILIES.items()
            if f is not Categorical
        ]
        return [g for g in shared if len(g[1])] + [
            (Categorical, np.array([j])) for j in self.levels
        ]

    def transform(self, table: Table) -> Matrix:
        """Numbers as they are, and categories as indices. A gap or an unseen level is NaN."""
        if not self.levels:
            matrix = numbers_of(table, list(range(len(self.names))), self.names)
        else:
            numeric = [j for j in range(len(self.names)) if j not in self.levels]
            check_size(
                table.shape[0] * table.shape[1], "A table with categories", "Use 'bernoulli'."
            )
            matrix = np.empty(table.shape)
            matrix[:, numeric] = as_dense(numbers_of(table, numeric, self.names))
            for j, levels in self.levels.items():
                matrix[:, j] = self._codes(table.column(j), levels, self.names[j])
        reject_infinity(matrix, self.names)
        for family, index in self.groups:
            part = select(matrix, index)
            cells = part.data if sparse.issparse(part) else part
            blocks = row_blocks(len(cells), cells.size // max(len(cells), 1), CACHED_CELLS)
            is_suspect = any(family.rejects(cells[at]).any() for at in blocks)
            if is_suspect and (bad := family.rejects(cells) & ~np.isnan(cells)).any():
                matrix = self._without(matrix, family, index, part, bad)
        return matrix

    def _without(
        self, matrix: Matrix, family: type[Family], index: Array, part: Matrix, bad: Array
    ) -> Matrix:
        """Cells that their family cannot take become gaps, unless the user chose that family."""
        is_sparse = sparse.issparse(part)
        stated = bad & ~np.isin(index, self.guessed)[part.indices if is_sparse else slice(None)]
        row, j = first_cell(part, stated if stated.any() else bad)
        value, name = part[row, j], self.names[index[j]]
        fault = f"{family.name}, which takes {family.takes}, but row {row} is {value:g}."
        remedy = (
            "Choose another with the families argument; partial_fit reads it at its first call."
        )
        if stated.any():
            negative = "Negative values in data: " * bool(value < 0)
            raise ValueError(f"{negative}Column {name!r} is {fault} {remedy}")
        _warn(
            f"Column {name!r} was guessed to be {fault} Such cells are skipped. {remedy}",
            DataWarning,
        )
        rows, columns = (part.tocoo().row[bad], part.indices[bad]) if is_sparse else bad.nonzero()
        matrix = matrix.copy()
        matrix[rows, index[columns]] = np.nan
        return matrix

    @staticmethod
    def _codes(column: pd.Series, levels: tuple[Any, ...], name: str) -> Array:
        codes = codes_of(column, levels)
        if (unseen := (codes < 0) & column.notna().to_numpy()).any():
            _warn(
                f"Column {name!r} has levels not seen in training: "
                f"{_listing(column[unseen].unique())}. Those cells are ignored.",
                DataWarning,
            )
        return np.where(codes < 0, np.nan, codes)

    def checksums(self, matrix: Matrix, weights: Array) -> Array:
        """Weighted sums of each column's values and squares, in the order of their names."""
        if not sparse.issparse(matrix):
            matrix = matrix.copy()
            for j, levels in self.levels.items():  # numeric levels may be numbers to another family
                if all(isinstance(level, int | float) for level in levels):
                    matrix[:, j] = np.append(levels, np.nan)[
                        np.nan_to_num(matrix[:, j], nan=-1).astype(int)
                    ]
        members = sparse.csr_array(weights[:, None])
        sums = np.vstack([class_totals(matrix, members, f) for f in (np.abs, np.square)])
        return sums[:, np.argsort(self.names)]

    def recoded(self, matrix: Matrix, earlier: Self) -> Matrix:
        """A matrix from ``earlier.transform``, with its indices moved to these levels."""
        changed = [j for j, levels in self.levels.items() if levels != earlier.levels[j]]
        matrix = matrix.copy() if changed else matrix
        for j in changed:
            places = codes_of(pd.Series(earlier.levels[j], dtype=object), self.levels[j])
            matrix[:, j] = np.append(places, np.nan)[
                np.nan_to_num(matrix[:, j], nan=-1).astype(int)
            ]
        return matrix

    def restore(self, matrix: Matrix) -> Any:
        """The inverse of ``transform``, in the kind of container that was fitted."""
        if not self.levels and self.container != "frame":
            return sparse.csr_array(matrix) if self.container == "sparse" else matrix
        frame = pd.DataFrame(as_dense(matrix), columns=list(self.names))
        for j, levels in self.levels.items():
            codes = np.nan_to_num(frame.iloc[:, j], nan=-1).astype(int)
            frame[self.names[j]] = (
                pd.Series([*levels, None], dtype=object).iloc[codes].infer_objects().array
            )
        return frame if self.container == "frame" else frame.to_numpy()


def select(matrix: Matrix, index: Array) -> Matrix:
    return matrix if len(index) == matrix.shape[1] else matrix[:, index]


@dataclass(frozen=True)
class Profile:
    """What the choice of a column's family rests on. Profiles of different rows add."""

    kinds: frozenset[str]  # of its cells: "text", "boolean", "count" or "number"
    low: float = np.inf
    high: float = -np.inf
    sums: Any = 0.0  # of the weights, and of the counts and their squares, (3, classes)

    @classmethod
    def of(
        cls, column: pd.Series, name: str, y: Array, weights: Array, n_classes: int
    ) -> "Profile":
        if not is_numeric(column, name) or (column.dtype.kind == "O" and column.isna().all()):
            warn_if_numbers(column, name)
            return cls(frozenset({"text"}))
        if pd.api.types.infer_dtype(column, skipna=True) == "boolean":
            return cls(frozenset({"boolean"}))
        x = as_numbers(column, name)
        x, y, weights = (values[np.isfinite(x)] for values in (x, y, weights))
        if np.any((x < 0) | (x > 1e15) | (x != np.round(x))):
            return cls(frozenset({"number"}))
        sums = np.array([np.bincount(y, weights * x**power, n_classes) for power in range(3)])
        return cls(frozenset({"count"}), x.min(initial=np.inf), x.max(initial=-np.inf), sums)

    def __add__(self, other: "Profile") -> "Profile":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Profile(self.kinds | other.kinds, *ends, self.sums + other.sums)

    @property
    def family(self) -> type[Family]:
        """One narrower than the Gaussian is chosen only where the values clearly ask for it."""
        if "text" in self.kinds or "number" in self.kinds:
            return Categorical if "text" in self.kinds else Gaussian
        if "boolean" in self.kinds or (self.low, self.high) == (0, 1):
            return Bernoulli
        n, total, squares = self.sums[:, self.sums[0] > 0]
        if n.sum() < 20 or not 0 < total.sum() < 10 * n.sum():
            return Gaussian
        return Poisson if 0.5 <= np.sum(squares - total**2 / n) / total.sum() <= 2 else Gaussian
