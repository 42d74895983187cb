"""Finding the table in a sheet: its header, and the rows around it that are no data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesclf._base import Array
from bayesclf._cli.cells import Column
from bayesclf._cli.spelling import key, tidy
from bayesclf.errors import _listing

SEARCHED_ROWS = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?")
_TOTALS, _OTHER_SUMMARIES = ("total", "totals", "grand total"), ("sum", "average", "mean")

Rows = list[tuple[int, list[str]]]  # each with its number


@dataclass(frozen=True)
class Sheet:
    """Raw cells under their header. ``rows`` are the numbers that the file's owner sees."""

    cells: pa.Table
    rows: Array
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    is_typed: bool = False

    @classmethod
    def of(cls, header: Sequence[str], columns: Sequence[pa.ChunkedArray], rows: Array) -> "Sheet":
        """Without the columns that have neither a name nor a cell."""
        names = [tidy(name) or f"unnamed {j}" for j, name in enumerate(header, 1)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"more than one column is named {_listing(repeated)}.")
        used = [j for j, name in enumerate(header) if tidy(name) or not blank(columns[j]).all()]
        return cls(pa.table({names[j]: columns[j] for j in used}), rows)

    def column(self, name: str, missing: Collection[str] | None = None) -> Column:
        return Column(name, self.cells[name], self.rows, self.is_typed, missing)

    def only(self, kept: Array, notes: Iterable[str] = ()) -> "Sheet":
        if kept.all():
            return self
        cells = (
            self.cells.filter(kept) if kept[np.argmin(kept) :].any() else self.cells[: kept.sum()]
        )
        return replace(self, cells=cells, rows=self.rows[kept], notes=[*self.notes, *notes])

    def filled(self) -> Array:
        """Which rows have anything in them."""
        left = np.arange(0 if self.is_typed else len(self.rows))
        for column in self.cells.columns:
            left = left[blank(column if len(left) == len(column) else column.take(left))]
            if not len(left):
                break
        return np.bincount(left, minlength=len(self.rows)) == 0

    def without_totals(self) -> "Sheet":
        """A last row is one of totals if a word says so that no other row has, and its cells agree."""
        if self.is_typed or len(self.rows) <= 2:
            return self
        last = {name: self.cells[name][-1].as_py() for name in self.cells.column_names}
        words = {name: key(cell).rstrip(":") for name, cell in last.items()}
        marked = [
            words[name]
            for name in last
            if words[name] in _TOTALS + _OTHER_SUMMARIES
            and pc.sum(pc.equal(pc.utf8_lower(self.cells[name]), last[name].lower())).as_py() == 1
        ]
        if not marked:
            return self
        columns = (self.column(name).rough_numbers() for name in last)
        agree = [_sums_up(own[-1], own[:-1]) for own in columns if not np.isnan(own[-1])]
        is_bare = marked[0] in _TOTALS and "" in words.values()
        if not (is_bare or (agree and np.mean(agree) > 0.5)):
            return self
        return self.only(
            self.rows != self.rows[-1], [f"Skipped row {self.rows[-1]}, a row of totals."]
        )


def _sums_up(value: float, others: Array) -> bool:
    others = others[~np.isnan(others)]
    return bool(
        len(others) and np.isclose(value, [others.sum(), others.mean()], 0.005, 0.005).any()
    )


def blank(cells: pa.ChunkedArray) -> Array:
    if not pa.types.is_string(cells.type):
        return cells.is_null().to_numpy()
    return pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()


def filled_rows(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    return [(line, row) for line, row in rows if any(map(tidy, row))]


def find_header(rows: Rows, keys: set[str]) -> tuple[int, int]:
    """The header's position, and how many wanted names it has. Titles above it have few cells."""
    first = [[key(cell) for cell in row if tidy(cell)] for _, row in rows[:SEARCHED_ROWS]]
    if not first:
        return 0, 0
    usual = Counter(map(len, first)).most_common(1)[0][0]
    merits = [(len(keys & set(row)), len(row) > usual / 2) for row in first]
    best = merits.index(max(merits))
    return best, merits[best][0]


def checked_header(rows: Rows, keys: set[str]) -> tuple[int, list[str]]:
    """Its position, and a note of what stands above it."""
    at, _ = find_header(rows, keys)
    if len(rows) < at + 2:
        raise ValueError("it has no rows of data under a header.")
    if _is_data(header := rows[at][1], [row for _, row in rows[at + 1 : SEARCHED_ROWS]], keys):
        raise ValueError(
            f"it seems to have no header, since row {rows[at][0]} is like the others: "
            f"{_listing(header)}. Add a first row of column names."
        )
    return at, [f"Skipped {at} row(s) above the header."] if at else []


def _is_data(header: list[str], body: list[list[str]], keys: set[str]) -> bool:
    """Whether most of its cells are numbers or recur below. A wanted name must be one that recurs."""
    names = [key(cell) for cell in header]
    rows = [cells for row in body if (cells := [key(cell) for cell in row]) != names]
    recur = {name for row in rows for name, cell in zip(names, row, strict=False) if name == cell}
    names = [name for name in names if name]
    is_count = names == [str(j) for j in range(len(names))]  # as pandas names an array's columns
    if (wanted := keys & set(names)) and (is_count or not wanted <= recur):
        return False
    alike = sum(name in recur or bool(_NUMBER.fullmatch(name)) for name in names)
    return alike > len(names) / 2
