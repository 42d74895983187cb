"""A column of cells as numbers or as categories. Arrow does the work, on its distinct values."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesclf._base import Array
from bayesclf._cli.spelling import key, plain_number, tidy, usual_forms
from bayesclf._tables.levels import as_levels

_GAPS = (
    "na n/a n.a n.a. nan null <na> #n/a #na nat \\n ? . missing #div/0! #value! #null! #num! #ref!"
)
_GAPS_AMONG_NUMBERS = "none nil unknown - -- – — .."  # in text, these may be levels
TYPED_POINT = "·"  # stands for the point of a spreadsheet's own number, under either convention
_NUMBER = (
    r"^(?P<sign>[-+]?)(?P<before>[$€£¥]?) ?(?P<late>[-+]?)"
    r"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}·](?P<part>\d*))?"
    r"(?P<power>(?:[eE][-+]?\d+)?) ?(?P<after>[%$€£¥]?)$"
)
_UNIT = re.compile(r"(?<=\d) ?(?!st$|nd$|rd$|th$)[^\W\d][^\d]{0,9}$")


def read_numbers(texts: pa.Array, mark: str) -> tuple[Array, pa.Array]:
    """NaN where a text is no number under this decimal mark; and each one's % or currency sign."""
    found = pc.extract_regex(texts, _NUMBER.format(mark=mark, group=",."[mark == ","]))
    sign, before, late, whole, part, power, after = found.flatten()
    join, whole = pc.binary_join_element_wise, pc.replace_substring_regex(whole, r"\D", "")
    is_number = pc.match_substring_regex(join(sign, late, "_", whole, part, ""), r"^.?_\d")
    spelled = pc.if_else(is_number, join(sign, late, "0", whole, ".", part, "0", power, ""), None)
    values = pc.utf8_ltrim(spelled, "+").cast(pa.float64()).to_numpy(zero_copy_only=False)
    symbols = join(before, after, "").fill_null("")
    return values / np.where(_flags(pc.equal(symbols, "%")), 100, 1), symbols


@dataclass(frozen=True, eq=False)
class Column:
    """``rows`` are the cells' numbers in the file. A column ``is_typed`` where the file says what it
    holds, and nothing is then guessed. ``missing`` replaces the usual spellings of a gap."""

    name: str
    cells: pa.ChunkedArray
    rows: Array
    is_typed: bool = False
    missing: Collection[str] | None = None

    # Distinct values

    @cached_property
    def _distinct(self) -> tuple[Array, pa.Array]:
        cells = self.cells.cast(pa.string()).fill_null("")
        encoded = cells.combine_chunks().dictionary_encode()
        values = encoded.dictionary
        if not self.is_typed:
            # An opening quotation mark after a space is no part of the text.
            values = pc.replace_substring_regex(values, r'^ +"([^"]*)" *$', r"\1")
            untidy = pc.match_substring_regex(values, r"[^ -~]|^ | $|  ")
            tidied = [tidy(text) for text in values.filter(untidy).to_pylist()]
            values = pc.replace_with_mask(values, untidy, pa.array(tidied, pa.string()))
        return encoded.indices.to_numpy(), values

    @property
    def values(self) -> pa.Array:
        return self._distinct[1]

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self._distinct[0], minlength=len(self.values))

    def gaps(self, among_numbers: bool = False) -> Array:
        """Which of the ``values`` are."""
        if self.missing is not None or self.is_typed:
            stated = ["", *(self.missing or ()), *(["nan"] if self._holds_numbers else [])]
            return _flags(pc.is_in(self.values, pa.array(stated)))
        usual = ["", *_GAPS.split(), *(_GAPS_AMONG_NUMBERS.split() if among_numbers else [])]
        return _flags(pc.is_in(pc.utf8_lower(self.values), pa.array(usual)))

    def gap_spellings(self, among_numbers: bool) -> list[str]:
        """What was written in the cells that count as gaps, where anything was."""
        if among_numbers and self._plain is not None:
            return []
        return sorted({*self.values.filter(self.gaps(among_numbers)).to_pylist()} - {""})

    def share_of(self, pattern: str) -> float:
        """That of the cells, but for gaps, which match."""
        found, filled = (
            pc.match_substring_regex(self.values, pattern, ignore_case=True),
            ~self.gaps(),
        )
        return self.counts[_flags(found) & filled].sum() / max(1, self.counts[filled].sum())

    # Numbers

    @property
    def _holds_numbers(self) -> bool:
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        return any(is_kind(self.cells.type) for is_kind in kinds)

    def parsed(self) -> None:
        """Do the main work now. Python 3.11's ``cached_property`` would hold one lock for all."""
        vars(self)["_plain"] = self._cast()

    @cached_property
    def _plain(self) -> tuple[Array, str | None] | None:
        return self._cast()

    def _cast(self) -> tuple[Array, str | None] | None:
        """The numbers and their evident mark, where one cast reads them all beyond doubt."""
        cells, mark = self.cells, None
        if self.missing or (self.is_typed and not self._holds_numbers):
            return None
        try:
            if not self.is_typed:
                head = cells[:1000].combine_chunks()
                pc.if_else(pc.equal(head, ""), None, head).cast(pa.float64())  # a failure is slow
                if np.isnan(read_numbers(head.filter(pc.not_equal(head, "")), ",")[0]).any():
                    mark = "."
                elif pc.any(pc.match_substring_regex(cells, r"\.|^0\d")).as_py():
                    return None
                if pc.any(blank := pc.equal(cells, "")).as_py():
                    cells = pc.if_else(blank, None, cells)
            values = cells.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            return None
        is_clean = self.is_typed or np.count_nonzero(~np.isfinite(values)) == cells.null_count
        return (values, mark) if is_clean else None

    @cached_property
    def unit(self) -> str:
        """As in "12.5 kg", if every cell ends with the same one."""
        if self._plain is not None:
            return ""
        texts = self.values.filter(~self.gaps(True))[:1000].to_pylist()
        endings = {found[0].strip() if (found := _UNIT.search(text)) else "" for text in texts}
        unit = endings.pop() if len(endings) == 1 else ""
        return "" if unit[:1].isnumeric() else unit  # as in 10³ and 2½

    @cached_property
    def _readings(self) -> dict[str, tuple[Array, pa.Array]]:
        texts = (
            pc.replace_substring_regex(self.values, f" ?{re.escape(self.unit)}$", "")
            if self.unit
            else self.values
        )
        odd = pc.invert(pc.string_is_ascii(texts))
        plain = [usual_forms(t).replace("−", "-") for t in texts.filter(odd).to_pylist()]
        texts = pc.replace_with_mask(texts, odd, pa.array(plain, pa.string()))
        texts = pc.if_else(pa.array(self.gaps(True)), "", texts)
        return {mark: read_numbers(texts, mark) for mark in ".,"}

    def _number_count(self, marks: str) -> int:
        return self.counts[np.any([~np.isnan(self._readings[m][0]) for m in marks], axis=0)].sum()

    @property
    def number_share(self) -> float:
        """Of the cells that are not gaps."""
        if self._plain is not None:
            return float(not np.isnan(self._plain[0]).all())
        if self.is_typed and not self._holds_numbers:
            return 0.0
        return self._number_count(".,") / max(1, self.counts[~self.gaps(True)].sum())

    @property
    def holds_codes(self) -> bool:
        """Whether it holds only digits, which a number would lose: leading zeros, or over 15."""
        if self._plain is not None and not (abs(self._plain[0]) >= 1e15).any():
            return False
        return self.share_of(r"^(0\d+|\d{16,})$") > 0 and self.share_of(r"^\d+$") == 1

    @property
    def evident_mark(self) -> str | None:
        """The mark under which more of its cells are numbers, if either."""
        if self._plain is not None:
            return self._plain[1]
        point, comma = map(self._number_count, ".,")
        return None if point == comma else "." if point > comma else ","

    @property
    def has_commas(self) -> bool:
        return self._plain is None and self.share_of(",") > 0

    @cached_property
    def symbol(self) -> str:
        """The % or currency sign of its numbers. Two kinds cannot be told from a mistake."""
        if self._plain is not None:
            return ""
        values, symbols = self._readings[self.evident_mark or "."]
        signs = symbols.to_numpy(zero_copy_only=False)
        kinds = dict.fromkeys(signs[np.nan_to_num(values) != 0].tolist())
        if "%" not in kinds:
            kinds.pop("", None)
        if len(kinds) > 1:
            first, second = (
                self._first((signs == kind) & (np.nan_to_num(values) != 0))
                for kind in list(kinds)[:2]
            )
            raise ValueError(
                f"Column {self.name!r} mixes units: {first}, and {second}. Convert them to one."
            )
        return next(iter(kinds), "")

    def rough_numbers(self) -> Array:
        """NaN wherever a cell is no number."""
        if self._plain is not None:
            return self._plain[0]
        return self._readings[self.evident_mark or "."][0][self._distinct[0]]

    def numbers(self, usual_mark: str | None) -> Array:
        """``usual_mark`` is the file's, for cells such as 1,234 that make sense under both.

        12% is 0.12, as in a spreadsheet.
        """
        if self._plain is not None:
            return self._plain[0]
        mark, filled = "." if self.is_typed else self.evident_mark or usual_mark, ~self.gaps(True)
        values = self._readings[mark or "."][0]
        if (stray := np.isnan(values) & filled).any():
            raise ValueError(
                f"Column {self.name!r} should hold numbers, but {self._first(stray)}. Correct that "
                "cell or leave it empty; if the column is categories, fit with --categorical."
            )
        if mark is None and (unclear := (values != self._readings[","][0]) & filled).any():
            raise ValueError(
                f"In column {self.name!r}, {self._first(unclear)}, which could have decimals or "
                "thousands. Pass --decimal . or --decimal , to say which mark is the decimal one."
            )
        return values[self._distinct[0]]

    def _first(self, marked: Array) -> str:
        codes = self._distinct[0]
        row = int(marked[codes].argmax())
        return f"row {self.rows[row]} is {self.written()[codes[row]].as_py()!r}"

    # Categories

    def written(self) -> pa.Array:
        """The ``values``, with a spreadsheet's numbers as it shows them."""
        return pc.replace_substring_regex(self.values, rf"^(-?\d+){TYPED_POINT}(\d)", r"\1.\2")

    def categories(self, merges: bool) -> tuple[pd.Categorical, list[list[str]]]:
        """And the sets of spellings that were merged into their commonest, which comes first."""
        texts, gaps = self.written().to_pylist(), self.gaps()
        totals = pd.Series(self.counts[~gaps]).groupby(np.array(texts, object)[~gaps]).sum()
        alike: dict[str, list[str]] = {}
        for text in totals.sort_values(ascending=False, kind="stable").index:
            alike.setdefault(key(text) if merges and not self.is_typed else text, []).append(text)
        if len(alike) == 1:  # then the spellings are all that the column says, as in AA, Aa and aa
            alike = {text: [text] for text in totals.index}
        chosen = {text: own[0] for own in alike.values() for text in own}
        merged = [own for own in alike.values() if len(own) > 1]
        return self._as_levels([chosen.get(text) for text in texts], self._order()), merged

    def _order(self) -> list[str] | None:
        """That which a Parquet file declares."""
        if not pa.types.is_dictionary(self.cells.type):
            return None
        return self.cells.combine_chunks().dictionary.cast(pa.string()).to_pylist()

    def among(self, levels: Sequence[object], merges: bool) -> pd.Categorical:
        """Each cell as the one of a model's ``levels`` that it spells, or else as it stands."""
        exact, alike = {str(level): level for level in levels}, dict[str, list[object]]()
        for level in levels if merges else ():
            alike.setdefault(key(level), []).append(level)

        def value_of(text: str, is_gap: bool) -> object:
            if text in exact or is_gap:
                return exact.get(text)
            if len(found := alike.get(key(text), [])) == 1:
                return found[0]
            # Programs write the code 7 as 7.0 or 007, whereas 4.1 and 4.10 are two codes.
            number = plain_number(text)
            return int(number) if number is not None and number.is_integer() else text

        texts = self.written().to_pylist()
        found = as_levels(map(value_of, texts, self.gaps()), levels, self.name)
        known = {None, *levels}
        cells = [
            level if level in known else text for level, text in zip(found, texts, strict=True)
        ]
        return self._as_levels(cells, None)

    def _as_levels(
        self, by_value: Sequence[object], order: Sequence[object] | None
    ) -> pd.Categorical:
        used = set(by_value) - {None}
        levels = _in_order(used) if order is None else [v for v in order if v in used]
        places = {level: k for k, level in enumerate(levels)}
        codes = np.array([places.get(level, -1) for level in by_value], dtype=np.int32)
        is_ordered = order is not None and self.cells.type.ordered
        return pd.Categorical.from_codes(
            codes[self._distinct[0]], pd.Index(levels, object), is_ordered
        )


def _in_order(levels: Collection[object]) -> list[object]:
    """By their text, but 2 before 10 where all are numbers."""
    found = sorted(levels, key=str)
    if all(re.fullmatch(r"[-+]?\d+(\.\d*)?", str(level)) for level in found):
        return sorted(found, key=lambda level: Decimal(str(level)))
    return found


def _flags(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False)
