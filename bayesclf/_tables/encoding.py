"""A table as a numeric matrix: indicators for categories and for gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import all_finite, check_size
from bayesclf._tables.levels import (
    codes_of,
    joined_levels,
    level_text,
    levels_of,
    new_levels,
    places_of,
    warn_if_rounded,
)
from bayesclf._tables.table import Table, as_numbers, is_boolean, is_numeric
from bayesclf.errors import DataWarning, _listing, _warn

_MOST_DENSE_INDICATORS = 4_000_000


@dataclass(frozen=True)
class Factor:
    """A categorical column: an indicator for each level but the first. A gap may be the last."""

    levels: tuple[Any, ...]
    shares: Array  # of the training weight, by level
    is_flag: bool = False  # a Boolean column, whose True goes by the column's own name

    @property
    def has_gap_level(self) -> bool:
        return len(self.shares) > len(self.levels)

    @property
    def level_texts(self) -> list[str]:
        texts = [level_text(level) for level in self.levels]
        if self.has_gap_level:
            texts.append("(missing)" if "missing" in texts else "missing")
        return texts

    def level_names(self, column: str) -> list[str]:
        names = [f"{column}[{text}]" for text in self.level_texts]
        if self.is_flag and self.level_texts[:2] == ["False", "True"]:
            names[1] = column
        return names

    @property
    def commonest(self) -> object:
        """None for a gap."""
        return (*self.levels, None)[self.shares.argmax()]

    def texts_of(self, indicators: Matrix) -> Array:
        """From those of the later levels, or of all."""
        codes = np.arange(len(self.shares))[len(self.shares) - indicators.shape[1] :]
        return np.array(self.level_texts)[np.rint(indicators @ codes).astype(int)]

    def grown(self, column: pd.Series, weights: Array, share: float) -> "Factor":
        """With the levels of more rows after its own. Those rows hold ``share`` of all the weight."""
        other = _learn_factor(column, weights)
        levels = (*self.levels, *new_levels(other.levels, self.levels, column.name))
        return self.pooled(other, share, levels)

    def pooled(self, other: "Factor", share: float, levels: tuple[object, ...]) -> "Factor":
        """Over ``levels``, which are those of both. The other holds ``share`` of all the weight."""
        shares = np.zeros(len(levels) + (self.has_gap_level or other.has_gap_level))
        for part, weight in ((self, 1 - share), (other, share)):
            places = np.append(places_of(part.levels, levels, None), -1)[: len(part.shares)]
            np.add.at(shares, places, weight * part.shares)
        return replace(self, levels=levels, shares=shares)

    def starting_at(self, first: int) -> "Factor":
        """With that level moved to the front."""
        order = [first, *(k for k in range(len(self.shares)) if k != first)]
        return Factor(tuple(self.levels[k] for k in order[: len(self.levels)]), self.shares[order])

    def indicators(self, column: pd.Series, name: str, marked: bool) -> Matrix:
        """An unseen level is the average one, unless it is ``marked`` in one more column."""
        codes = codes_of(column, self.levels)
        if self.has_gap_level:
            codes[column.isna().to_numpy()] = len(self.levels)
        unseen = codes < 0
        if unseen.any():
            meaning = "a new level, of unknown effect" if marked else "the average level"
            _warn(
                f"Column {name!r} has levels not seen in training: "
                f"{_listing(column[unseen].unique())}. They count as {meaning}.",
                DataWarning,
            )
        codes[unseen] = len(self.shares) * marked
        rows, shape = np.flatnonzero(codes), (len(codes), len(self.shares) - 1 + marked)
        matrix = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows] - 1)), shape=shape)
        if marked or not unseen.any():
            return matrix
        what = f"Averaging the {shape[1] + 1:,} levels of {name!r} for {unseen.sum():,} rows"
        check_size(unseen.sum() * shape[1], what, "Predict fewer rows at a time.", most=5e7)
        return matrix + sparse.csr_array(1.0 * unseen[:, None]) @ sparse.csr_array(
            [self.shares[1:]]
        )


@dataclass(frozen=True)
class Encoder:
    """What was learned about the training columns."""

    columns: tuple[str, ...]
    factors: dict[int, Factor]
    medians: Array | None  # by column; None where a gap is an error
    flagged: tuple[int, ...]  # numeric columns that had gaps, and so have an indicator
    marks_unseen: tuple[
        int, ...
    ] = ()  # factors that have a column for that, after all the named ones

    @classmethod
    def learn(
        cls, table: Table, weights: Array, categorical: Any, missing: str, partial: bool = False
    ) -> "Encoder":
        """``partial`` where these are only some of the rows."""
        names, indicates = table.names, missing == "indicate"
        discrete = table.positions(categorical, "categorical")
        if table.is_frame:
            for j, dtype in enumerate(table.values.dtypes):
                if dtype.kind in "biuf" or j in discrete:
                    continue
                if is_numeric(table.column(j), names[j], table.source):
                    continue
                warn_if_numbers(table.column(j), names[j])
                discrete.add(j)
        # A Boolean with gaps has three levels, as it would if it were text.
        gapped = table.gaps() if indicates and table.is_frame else {}
        flags = {j for j in map(names.index, gapped) if is_boolean(table.column(j))} - discrete
        factors = {
            j: replace(_learn_factor(table.column(j), weights), is_flag=j in flags)
            for j in sorted(discrete | flags)
        }
        if not partial:
            for j, factor in factors.items():
                warn_if_rounded(factor.levels, names[j])
                _warn_if_identifier(names[j], len(factor.levels), max(len(weights), weights.sum()))
        if not indicates:
            return cls(names, factors, None, ())
        numeric = [j for j in range(len(names)) if j not in factors]
        medians = np.zeros(len(names))
        medians[numeric], gaps = _medians(numbers_of(table, numeric, names), weights)
        return cls(names, factors, medians, tuple(np.array(numeric, dtype=int)[gaps].tolist()))

    @property
    def levels(self) -> dict[int, tuple[Any, ...]]:
        return {j: factor.levels for j, factor in self.factors.items()}

    def columns_read(self) -> tuple[tuple[str, ...], dict[str, tuple[object, ...]]]:
        """Their names, and the levels of the factors among them."""
        return self.columns, {self.columns[j]: levels for j, levels in self.levels.items()}

    def commonest(self) -> dict[str, object]:
        return {self.columns[j]: factor.commonest for j, factor in self.factors.items()}

    def shown_terms(self) -> dict[str, tuple[str, ...] | None]:
        """Each column with its coefficients' levels, or None for a lone one. A gap's flag is apart."""
        found: dict[str, tuple[str, ...] | None] = {}
        for j, (name, outputs) in enumerate(zip(self.columns, self.outputs(), strict=True)):
            own = self.factors.get(j)
            found |= dict.fromkeys(outputs) if own is None else {name: tuple(own.level_texts[1:])}
        return found

    def imputed(self) -> list[str]:
        """The columns that had gaps."""
        factors = [j for j, factor in self.factors.items() if factor.has_gap_level]
        return [self.columns[j] for j in sorted([*self.flagged, *factors])]

    def sources(self) -> list[tuple[str, ...]]:
        """The input column behind each of the matrix's named ones."""
        pairs = zip(self.columns, self.spans(), strict=True)
        return [(name,) for name, span in pairs for _ in range(span.start, span.stop)]

    def labels(self, matrix: Matrix) -> dict[str, Array]:
        """Each factor's level in each training row, as text."""
        spans = self.factor_spans()
        return {
            self.columns[j]: own.texts_of(matrix[:, spans[j]]) for j, own in self.factors.items()
        }

    def merged(self, other: "Encoder", share: float, orders: dict[int, list[Any]]) -> "Encoder":
        """With the levels of other rows, which hold ``share`` of the weight. No gap is imputed."""
        if self.factors.keys() != other.factors.keys():
            odd = [self.columns[j] for j in self.factors.keys() ^ other.factors.keys()]
            raise ValueError(f"{_listing(odd)} holds text in some partitions and not in others.")
        factors = {}
        for j, factor in self.factors.items():
            theirs = other.factors[j]
            levels = joined_levels(factor.levels, theirs.levels, orders.get(j), self.columns[j])
            factors[j] = factor.pooled(theirs, share, levels)
        return replace(self, factors=factors)

    def grown(self, table: Table, weights: Array, share: float) -> "Encoder":
        """With the new levels and gaps of more rows, which hold ``share`` of all the weight."""
        factors = {j: own.grown(table.column(j), weights, share) for j, own in self.factors.items()}
        gaps = set() if self.medians is None else set(map(table.names.index, table.gaps()))
        return replace(
            self, factors=factors, flagged=tuple(sorted({*self.flagged, *gaps - {*factors}}))
        )

    def outputs(self) -> list[list[str]]:
        """For each input column, the names of the matrix columns that come from it."""
        groups = [[name] for name in self.columns]
        for j in self.flagged:
            groups[j].append(f"{self.columns[j]}[missing]")
        for j, factor in self.factors.items():
            groups[j] = factor.level_names(self.columns[j])[1:]
        return groups

    def spans(self) -> list[slice]:
        """Where each input column's own lie in the matrix."""
        sizes = np.ones(len(self.columns), dtype=int)
        sizes[list(self.flagged)] = 2
        sizes[list(self.factors)] = [len(factor.shares) - 1 for factor in self.factors.values()]
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]

    def factor_spans(self) -> dict[int, slice]:
        spans = self.spans() if self.factors else []
        return {j: spans[j] for j in self.factors}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the matrix's columns."""
        if not self.factors and not self.flagged:
            return self.columns
        return tuple(name for group in self.outputs() for name in group)

    def transform(self, table: Table) -> Matrix:
        """The finite float matrix of a table whose columns are in training order."""
        numeric = [j for j in range(len(self.columns)) if j not in self.factors]
        values = numbers_of(table, numeric, self.columns)
        parts, sources = [self._filled(values, numeric, table)], list(numeric)
        if self.flagged:
            gaps = numbers_of(table, list(self.flagged), self.columns)
            parts.append(1.0 * np.isnan(gaps.toarray() if sparse.issparse(gaps) else gaps))
            sources += self.flagged
        for j, factor in self.factors.items():
            column = table.column(j)
            if self.medians is None and column.isna().any():
                raise gap_error(self.columns[j], table.rows[column.isna().argmax()])
            marked = j in self.marks_unseen
            parts.append(factor.indicators(column, self.columns[j], marked))
            sources += [j] * (len(factor.shares) - 1) + [len(self.columns)] * marked
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(sources, kind="stable")
        many = are_many_indicators(len(sources) - len(numeric), table.shape[0])
        if sparse.issparse(values) or many:
            return sparse.hstack([sparse.csr_array(p) for p in parts], format="csr")[:, order]
        return np.hstack([p.toarray() if sparse.issparse(p) else p for p in parts])[:, order]

    def _filled(self, values: Matrix, numeric: list[int], table: Table) -> Matrix:
        cells = values.data if sparse.issparse(values) else values
        if all_finite(cells):
            return values
        reject_infinity(values, [self.columns[j] for j in numeric], table.source)
        if self.medians is None:
            row, j = first_cell(values, np.isnan(cells))
            raise gap_error(self.columns[numeric[j]], table.rows[row])
        medians = self.medians[numeric]
        if not sparse.issparse(values):
            return np.where(np.isnan(values), medians, values)
        values = values.copy()
        values.data = np.where(np.isnan(cells), medians[values.indices], cells)
        return values


def imputation_remarks(names: list[str]) -> list[str]:
    return [
        f"Gaps in {_listing(names)} have an indicator or a level of their own. If such a column is a "
        "confounder, that biases the other columns' effects: use missing='impute'."
    ] * bool(names)


def are_many_indicators(count: int, n_rows: int) -> bool:
    """Whether they are better kept sparse."""
    return count > 100 and count * n_rows > _MOST_DENSE_INDICATORS


def numbers_of(table: Table, columns: list[int], names: tuple[str, ...]) -> Matrix:
    whole = columns == list(range(table.shape[1]))
    if not table.is_frame:
        return table.values if whole else table.values[:, columns]
    frame = table.values if whole else table.values.iloc[:, columns]
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan)
    return np.column_stack([as_numbers(table.column(j), names[j], table.source) for j in columns])


def _learn_factor(column: pd.Series, weights: Array) -> Factor:
    levels = levels_of(column)
    codes = codes_of(column, levels)
    totals = np.bincount(np.where(codes < 0, len(levels), codes), weights)
    return Factor(tuple(levels), totals / totals.sum())


def _medians(values: Matrix, weights: Array) -> tuple[Array, Array]:
    """Each column's weighted median, and whether it has gaps."""
    medians, gaps = np.zeros(values.shape[1]), np.zeros(values.shape[1], dtype=bool)
    values = values.tocsc() if sparse.issparse(values) else values
    total = weights.sum()
    for j in range(values.shape[1]):
        if sparse.issparse(values):
            stored = slice(values.indptr[j], values.indptr[j + 1])
            mass = weights[values.indices[stored]]
            column = np.append(values.data[stored], 0.0)
            mass = np.append(mass, max(total - mass.sum(), 0.0))
        else:
            column, mass = values[:, j], weights
        gaps[j] = np.isnan(column).any()
        seen = np.isfinite(column) & (mass > 1e-12 * total)
        if seen.any():
            order = np.argsort(column[seen])
            below = np.cumsum(mass[seen][order])
            middle = np.searchsorted(below / below[-1], [0.5 - 1e-12, 0.5 + 1e-12])
            medians[j] = column[seen][order][middle].mean()
    return medians, gaps


def first_cell(values: Matrix, bad: Array) -> tuple[int, int]:
    """The row and column of the first cell marked in ``bad``."""
    at = int(bad.argmax())
    if sparse.issparse(values):
        return int(np.searchsorted(values.indptr, at, side="right")) - 1, int(values.indices[at])
    return divmod(at, values.shape[1])


def reject_infinity(values: Matrix, names: Sequence[str], rows: Array | None = None) -> None:
    cells = values.data if sparse.issparse(values) else values
    if not all_finite(cells) and (infinite := np.isinf(cells)).any():
        row, j = first_cell(values, infinite)
        row = row if rows is None else rows[row]
        raise ValueError(f"Column {names[j]!r} contains infinity, first at row {row}.")


def gap_error(name: str, row: int) -> ValueError:
    return ValueError(
        f"Column {name!r} has missing values (NaN), first at row {row}. Fill or drop them, or "
        "pass missing='impute' or 'indicate' where the estimator has that option."
    )


def _warn_if_identifier(name: str, n_levels: int, n_rows: float) -> None:
    if n_levels >= 30 and n_levels > 0.8 * n_rows:
        _warn(
            f"Column {name!r} has {n_levels:,} levels in {n_rows:,.0f} rows, like an identifier. A "
            "model can memorise its rows, and is then too sure of new ones. Drop it, or group its "
            "rare levels.",
            DataWarning,
        )


def warn_if_numbers(column: pd.Series, name: str) -> None:
    """One stray word turns a numeric column of a file into text, and so into many categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    found = pd.Series(column.dropna().unique())
    numbers = pd.to_numeric(found, errors="coerce").notna()
    if numbers.sum() >= 10 and numbers.mean() >= 0.8:
        words = "" if numbers.all() else f" (apart from {_listing(found[~numbers])})"
        _warn(
            f"Column {name!r} holds numbers as text{words}, so each value is a category. Convert "
            "it to numbers, or list it in categorical if that is what you mean.",
            DataWarning,
        )
