"""What a fitted model remembers of its training rows, and values that lie far from them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._tables.encoding import numbers_of
from bayesclf._tables.table import Table
from bayesclf.errors import DataWarning, _warn

_FAR = 5.0  # widths of the training range, beyond it
_STRAY = 30.0  # times as far from the median as any of the other values
_MOST_STRAY_SHARE = 0.02
_ALIKE = 0.95  # the correlation from which two columns are near-duplicates
_MOST_COMPARED, _LEAST_ROWS = 200, 20


@dataclass(frozen=True)
class Ranges:
    """Of a table's numeric ``columns``. The ``typical`` value is the median of a sample, and ``twins``
    are the sets of near-duplicate columns in that sample."""

    columns: tuple[str, ...] = ()
    low: Array = field(default_factory=lambda: np.empty(0))
    high: Array = field(default_factory=lambda: np.empty(0))
    typical: Array = field(default_factory=lambda: np.empty(0))
    twins: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, table: Table, names: Collection[str], factors: Collection[str]) -> Self:
        """Of the columns that have these ``names`` and are no ``factors``.

        It warns of a few values that lie far from all the others.
        """
        if sparse.issparse(table.values):
            return cls()
        if not (columns := tuple(name for name in names if name not in factors)):
            return cls()
        values = _numbers(table, columns)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        sample = values[:: len(values) // min(max(200_000 // len(low), 50), 1000) + 1]
        some = np.sort(sample, axis=0)
        last = np.maximum(np.count_nonzero(~np.isnan(some), axis=0) - 1, 0)
        places = np.rint(np.outer([0.05, 0.5, 0.95], last)).astype(int)
        lower, typical, upper = np.take_along_axis(some, places, axis=0)
        reach = np.maximum(high / 2 - typical / 2, typical / 2 - low / 2)
        for j in np.flatnonzero(reach / _STRAY > (upper / 2 - lower / 2) / 2):
            if (row := _stray_row(values[:, j], typical[j])) is not None:
                _warn(
                    f"Column {columns[j]!r} is {values[row, j]:,.10g} at row {table.rows[row]}, and "
                    f"mostly between {lower[j]:,.4g} and {upper[j]:,.4g}. One such value can erase "
                    "a column's effect. If it is a code for 'unknown' make it a gap, and otherwise "
                    "cap it or take logs.",
                    DataWarning,
                )
                break
        typical = np.where(np.isnan(typical), np.nan_to_num(low), typical)
        return cls(columns, low, high, typical, _twins(sample, typical, columns))

    def merged(self, other: "Ranges") -> "Ranges":
        if self.columns != other.columns:
            return Ranges()
        return replace(self, low=np.fmin(self.low, other.low), high=np.fmax(self.high, other.high))

    def warn_if_outside(self, table: Table, n_rows: float) -> None:
        """The range of few rows says little, so they allow more."""
        if not self.columns or sparse.issparse(table.values):
            return
        values = _numbers(table, self.columns)
        with np.errstate(over="ignore", invalid="ignore"):
            room = np.where(self.high > self.low, self.high - self.low, np.inf)
            room *= _FAR + 100 / n_rows
            least, most = self.low - room, self.high + room
        if not np.any((np.fmin.reduce(values) < least) | (np.fmax.reduce(values) > most)):
            return
        far = (values < least) | (values > most)
        row, j = divmod(int(far.argmax()), far.shape[1])
        others = f" So are {count - 1:,} more cells." if (count := far.sum()) > 1 else ""
        _warn(
            f"Column {self.columns[j]!r} is {values[row, j]:,.10g} at row {table.rows[row]}, far "
            f"outside the {self.low[j]:,.4g} to {self.high[j]:,.4g} seen in training.{others} Such "
            "a prediction is a guess, however sure it looks. Check the value and its unit.",
            DataWarning,
        )


def _twins(sample: Array, typical: Array, names: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    if not 1 < len(names) <= _MOST_COMPARED or len(sample) < _LEAST_ROWS:
        return ()
    with np.errstate(all="ignore"):
        centred = np.where(np.isnan(sample), 0.0, sample - typical)
        centred -= centred.mean(axis=0)
        products = centred.T @ centred
        sizes = np.sqrt(products.diagonal())
        alike = np.abs(products) > _ALIKE * np.outer(sizes, sizes)
    if not np.triu(alike, 1).any():
        return ()
    codes, before = np.arange(len(names)), np.empty(0)
    while not np.array_equal(codes, before):  # each takes the least code among its twins
        codes, before = np.minimum(codes, np.where(alike, codes, len(names)).min(axis=1)), codes
    sets = (np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1))
    return tuple(tuple(names[j] for j in own) for own in sets)


def _numbers(table: Table, columns: tuple[str, ...]) -> Array:
    if columns == table.names:
        return numbers_of(table, list(range(len(columns))), columns)
    places = {name: j for j, name in enumerate(table.names)}
    return numbers_of(table, [places[name] for name in columns], table.names)


def _stray_row(values: Array, median: float) -> int | None:
    """The farthest of a few values that a wide gap parts from ten or more distinct others."""
    distances = np.abs(values / 2 - median / 2)
    distinct, counts = np.unique(distances[~np.isnan(distances)], return_counts=True)
    beyond = counts.sum() - np.cumsum(counts)[:-1]
    is_few = beyond <= max(_MOST_STRAY_SHARE * counts.sum(), 1)
    gaps = is_few & (distinct[1:] / _STRAY > distinct[:-1])
    return int(np.nanargmax(distances)) if gaps[9:].any() else None


@dataclass(frozen=True)
class Seen:
    """``counts`` are the classes' total weights, and ``fitted`` the same after class weights.

    A regression has one class.
    """

    outcome: str | None
    counts: Array
    fitted: Array
    ranges: Ranges = field(default_factory=Ranges)

    def merged(self, other: "Seen") -> "Seen":
        totals = self.counts + other.counts, self.fitted + other.fitted
        return Seen(self.outcome, *totals, self.ranges.merged(other.ranges))
