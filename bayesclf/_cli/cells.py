"""Cells as people type them: numbers in either convention, gaps, and names in any letter case."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesclf.errors import _listing

_GAPS = {
    "",
    "na",
    "n/a",
    "n.a",
    "nan",
    "null",
    "<na>",
    "#n/a",
    "#na",
    "nat",
    "\\n",
    "?",
    ".",
    "missing",
    "#div/0!",
    "#value!",
    "#null!",
    "#num!",
    "#ref!",
}
_GAPS_AMONG_NUMBERS = {
    "none",
    "nil",
    "unknown",
    "-",
    "--",
    "–",
    "—",
    "..",
}  # in text, may be levels
_NUMBER = {
    mark: re.compile(
        rf"([-+]?)[$€£¥]? ?([-+]?)(\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)"
        rf"(?:[{mark}](\d*))?(e[-+]?\d+)? ?(%?)[$€£¥]?"
    )
    for mark, group in (".,", ",.")
}


def tidy(cell: Any) -> Any:
    """Text without stray spaces, and whole numbers without a decimal point."""
    if isinstance(cell, str):
        return " ".join(unicodedata.normalize("NFC", cell).replace("\u200b", "").split())
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def key(cell: Any) -> str:
    """What two spellings of one name have in common."""
    text = unicodedata.normalize("NFKC", str(tidy(cell))).casefold().replace("_", " ")
    return re.sub(r"(?<=\w)\.$", "", text)


def find(name: Any, known: Sequence[Any], what: str) -> Any:
    """The one of ``known`` that ``name`` spells, in any letter case."""
    alike = [other for other in known if key(other) == key(name) or _same_number(name, other)]
    exact = [other for other in alike if str(other) == str(tidy(name))]
    if len(exact or alike) != 1:
        raise ValueError(
            f"There is no single {what} {name!r}. The {what}s are {_listing(known, 40)}."
        )
    return (exact or alike)[0]


def _same_number(text: Any, other: Any) -> bool:
    return not isinstance(other, str) and number(key(text), ".") == other


def number(cell: Any, mark: str) -> float:
    """NaN where the cell is no number under this decimal mark. 12% is 0.12, as in a spreadsheet."""
    if not isinstance(cell, str):
        return (
            float(cell) if pd.api.types.is_number(cell) and not isinstance(cell, bool) else np.nan
        )
    found = _NUMBER[mark].fullmatch(unicodedata.normalize("NFKC", cell).lower().replace("−", "-"))
    if not found or not (found[3] or found[4]) or (found[1] and found[2]):
        return np.nan
    digits = re.sub(r"\D", "", found[3])
    return float(f"{found[1]}{found[2]}{digits or 0}.{found[4] or 0}{found[5] or ''}") / (
        100 if found[6] else 1
    )


def _shared_unit(values: pd.Series) -> str:
    """The unit, as in "12.5 kg", if every cell ends with the same one."""
    unit = re.compile(r"(?<=\d) ?(?!st$|nd$|rd$|th$)[^\W\d][^\d]{0,9}$")
    endings = {found[0].strip() if (found := unit.search(str(v))) else "" for v in values[:1000]}
    return endings.pop() if len(endings) == 1 else ""


class Column:
    """A column's distinct cells, each read as a number under both decimal marks."""

    def __init__(self, cells: pd.Series) -> None:
        self.name, self.index = cells.name, cells.index
        self.codes, raw = pd.factorize(cells, use_na_sentinel=False)
        self.values = pd.Series(
            ["" if cell is None or cell is pd.NA or cell != cell else tidy(cell) for cell in raw],
            dtype=object,
        )
        self.counts = np.bincount(self.codes)
        keys = self.values.map(key)
        self.gaps, self.number_gaps = (
            keys.isin(s).to_numpy() for s in (_GAPS, _GAPS | _GAPS_AMONG_NUMBERS)
        )
        self.unit = _shared_unit(self.values[~self.number_gaps])
        bare = (
            [str(v).removesuffix(self.unit).strip() for v in self.values]
            if self.unit
            else self.values
        )
        self.readings = {mark: np.array([number(v, mark) for v in bare]) for mark in ".,"}

    @property
    def number_share(self) -> float:
        """Of the cells that are not gaps."""
        numbers = ~np.isnan(self.readings["."]) | ~np.isnan(self.readings[","])
        return self.counts[numbers].sum() / max(1, self.counts[~self.number_gaps].sum())

    @property
    def evident_mark(self) -> str | None:
        """The mark under which more of its cells are numbers, if either."""
        point, comma = (self.counts[~np.isnan(self.readings[mark])].sum() for mark in ".,")
        return None if point == comma else "." if point > comma else ","

    def numbers(self, usual_mark: str | None) -> pd.Series:
        """``usual_mark`` is the file's, for cells such as 1,234 that make sense under both."""
        mark = self.evident_mark or usual_mark
        values = self.readings[mark or "."]
        if (stray := np.isnan(values) & ~self.number_gaps).any():
            raise ValueError(
                f"Column {self.name!r} holds numbers, but {self._first(stray)}. Correct that cell or "
                "leave it empty; if the column is categories, fit with --categorical."
            )
        if mark is None and (unclear := (values != self.readings[","]) & ~self.number_gaps).any():
            raise ValueError(
                f"In column {self.name!r}, {self._first(unclear)}, which could have decimals or "
                "thousands. Pass --decimal . or --decimal , to say which mark is the decimal one."
            )
        return pd.Series(values[self.codes], self.index, name=self.name)

    def text(self, spellings: Sequence[Any] = ()) -> tuple[pd.Series, bool]:
        """Each cell in one spelling, the given or else the commonest; and whether any changed."""
        chosen = {key(level): level for level in spellings}
        totals = pd.Series(self.counts).groupby(self.values.map(str).to_numpy()).sum()
        for value in totals.sort_values(ascending=False, kind="stable").index:
            chosen.setdefault(key(value), value)
        exact = {str(level): level for level in spellings}
        by_number = {number(key(level), "."): level for level in spellings}
        for value, reading in zip(self.values, self.readings["."], strict=True):
            if reading in by_number:  # 2.0 is the level 2
                exact.setdefault(str(value), by_number[reading])
        levels = [
            exact.get(str(value), None if gap else chosen[key(value)])
            for value, gap in zip(self.values, self.gaps, strict=True)
        ]
        changed = any(
            new is not None and str(new) != str(old)
            for new, old in zip(levels, self.values, strict=True)
        )
        return pd.Series(
            np.array(levels, dtype=object)[self.codes], self.index, object, self.name
        ), changed

    def _first(self, marked: Any) -> str:
        row = int(marked[self.codes].argmax())
        return f"row {self.index[row]} is {self.values[self.codes[row]]!r}"
