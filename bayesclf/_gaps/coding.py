"""A table with gaps as numbers, and back again with the gaps filled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._gaps.margin import Margin
from bayesclf._tables.encoding import Encoder, numbers_of, reject_infinity
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.levels import codes_of
from bayesclf._tables.table import Table
from bayesclf.errors import UnsupportedError

MOST_COORDINATES = 3000


@dataclass(frozen=True)
class Cells:
    """The columns that a model reads, with the ``levels`` of those that have any.

    A gap in one of the ``groups`` is a new level, and so nothing to fill.
    """

    names: tuple[str, ...]
    levels: Mapping[str, tuple[object, ...]]
    groups: tuple[str, ...] = ()

    @classmethod
    def of_encoder(cls, encoder: Encoder | FormulaEncoder) -> Self:
        names, levels = encoder.columns_read()
        if isinstance(encoder, Encoder):
            return cls(names, levels)
        groups = (name for name in levels if name not in encoder.variables.factors)
        return cls(names, levels, tuple(groups))

    def gaps(self, table: Table) -> dict[str, Array]:
        """The rows with a gap to fill, in each column that has any."""
        gaps = table.gaps()
        return {name: gaps[name] for name in self.names if name in gaps and name not in self.groups}

    def of(self, table: Table) -> Array:
        """(rows, columns), as a ``Margin`` reads them."""
        table, cells = table.select(self.names), np.empty((table.shape[0], len(self.names)))
        numeric = [j for j, name in enumerate(self.names) if name not in self.levels]
        cells[:, numeric] = numbers = numbers_of(table, numeric, self.names)
        reject_infinity(numbers, [self.names[j] for j in numeric], table.source)
        for j, name in enumerate(self.names):
            if name in self.levels:
                cells[:, j] = codes_of(column := table.column(j), self.levels[name])
                if name not in self.groups:
                    cells[column.isna().to_numpy(), j] = np.nan
        return cells

    def filled(self, table: Table, rows: Array, cells: Array, blank: Array) -> Table:
        """These ``rows`` of the table, with the ``cells`` wherever they are ``blank``."""
        table, columns = table.take(rows), {}
        for j in np.flatnonzero(blank.any(axis=0)):
            name, own = self.names[j], cells[:, j]
            columns[name] = own
            if name in self.levels:
                levels = np.fromiter(self.levels[name], dtype=object)
                columns[name] = table.column(table.names.index(name)).to_numpy(object, copy=True)
                columns[name][blank[:, j]] = levels[own[blank[:, j]].astype(int)]
        return table.with_columns(columns)


@dataclass(frozen=True)
class Coding:
    """Each row as a point: its columns' coordinates, and then what its crowded levels say of those.

    That is the sum of their ``means``, one array for each such column, with a last row for no level.
    A mean is NaN where no row shows it.
    """

    cells: Cells
    margins: tuple[Margin, ...]
    means: tuple[Array, ...] = ()

    @classmethod
    def learn(cls, cells: Cells, values: Array, weights: Array) -> tuple[Self, Array]:
        """And these rows' points, in which each row is left out of its own levels' means."""
        margins = tuple(
            Margin.of_levels(column, weights, len(cells.levels[name]), name in cells.groups)
            if name in cells.levels
            else Margin.of_numbers(column, weights)
            for name, column in zip(cells.names, values.T, strict=True)
        )
        coding = cls(cells, margins)
        if (width := len(coding.owners)) > MOST_COORDINATES:
            raise UnsupportedError(
                f"missing='impute' models up to {MOST_COORDINATES:,} columns and levels together, and "
                f"this table has {width:,}. Use missing='indicate'."
            )
        points = coding._embedded(values)
        if not (crowded := coding._crowded(values)):
            return coding, points
        means, others = zip(*(_level_means(points, *own) for own in crowded), strict=True)
        sd = np.nan_to_num(context := np.sum(others, axis=0)).std(axis=0)
        kept = sd > 1e-3
        means = tuple(own[:, kept] / sd[kept] for own in means)
        return replace(coding, means=means), np.hstack([points, context[:, kept] / sd[kept]])

    @cached_property
    def spans(self) -> list[slice]:
        """Of each column's coordinates."""
        ends = np.cumsum([margin.points.shape[1] for margin in self.margins]).tolist()
        return [slice(*pair) for pair in pairwise([0, *ends])]

    @cached_property
    def owners(self) -> Array:
        """Each coordinate's column."""
        return np.repeat(np.arange(len(self.spans)), [at.stop - at.start for at in self.spans])

    def _embedded(self, values: Array) -> Array:
        parts = [margin.embedded(own) for margin, own in zip(self.margins, values.T, strict=True)]
        return np.hstack([np.empty((len(values), 0)), *parts])

    def points(self, values: Array) -> Array:
        """Of new rows, with NaN in the coordinates of their gaps."""
        pairs = zip(self.means, self._crowded(values), strict=True)
        parts = [means[codes] for means, (codes, _) in pairs]
        return np.hstack([self._embedded(values), *([np.sum(parts, axis=0)] if parts else [])])

    def completed(self, points: Array, values: Array) -> Array:
        """The ``points`` of rows with gaps, once those are filled with these ``values``."""
        points = points.copy()
        for j in np.unique(self.owners[np.isnan(points[:, : len(self.owners)]).any(axis=0)]):
            rows = np.isnan(points[:, self.spans[j].start])
            points[rows, self.spans[j]] = self.margins[j].embedded(values[rows, j])
        return points

    def unknown_levels(self, values: Array) -> dict[int, Array]:
        """For each crowded column, the rows whose level lacks a mean, if there are any."""
        columns = [j for j, margin in enumerate(self.margins) if margin.is_crowded]
        found = (
            np.flatnonzero(np.isnan(means.sum(axis=1))[codes] & (codes >= 0))
            for means, (codes, _) in zip(self.means, self._crowded(values), strict=True)
        )
        return {j: rows for j, rows in zip(columns, found, strict=True) if len(rows)}

    def _crowded(self, values: Array) -> Sequence[tuple[Array, int]]:
        return [
            (np.nan_to_num(column, nan=-1).astype(int), len(margin.values))
            for margin, column in zip(self.margins, values.T, strict=True)
            if margin.is_crowded
        ]


def _level_means(points: Array, codes: Array, count: int) -> tuple[Array, Array]:
    """Each level's effects, pooled as a one-way analysis of variance suggests, and the same for each
    row from the other rows of its level."""
    known = ~np.isnan(points) & (codes >= 0)[:, None]
    points, n = np.where(known, points, 0.0), len(codes)
    members = sparse.csc_array((np.ones(n), codes % (count + 1), np.arange(n + 1)), (count + 1, n))
    sums, counts, squares = members @ points, members @ (1.0 * known), np.sum(points**2, axis=0)
    repeats = np.maximum(counts - 1, 0).sum(axis=0)
    within = (squares - np.sum(sums**2 / np.maximum(counts, 1), axis=0) + 1) / (repeats + 1)
    worth = within / np.maximum(1 - within, 1e-9)  # the rows that count as much as the prior
    others = (sums[codes] - points) / (counts[codes] - known + worth)
    means = np.where(counts > 0, sums / (counts + worth), np.nan)
    return means, np.where((counts[codes] > 0) | (codes < 0)[:, None], others, np.nan)
