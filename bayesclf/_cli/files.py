"""A file as a frame of raw cells under its header, indexed by the row numbers that its owner sees."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from bayesclf._cli.cells import key, number, tidy
from bayesclf.errors import _listing

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_LIBSVM = re.compile(
    r"^[ \t]*[-+]?[\d.]+([ \t]+(\d+|qid):[-+\d.eE]+)+[ \t]*(#.*)?\r?$", re.MULTILINE
)
_SEARCHED_ROWS = 100

Rows = list[tuple[int, list[Any]]]


@dataclass(frozen=True)
class Options:
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skips_totals: bool = True


@dataclass(frozen=True)
class Sheet:
    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None


@dataclass(frozen=True)
class Sparse:
    """A LIBSVM file. Column j holds index j, so that files agree whichever index they start from."""

    X: Any
    y: Any


def read_file(path: str, options: Options, wanted: Sequence[str]) -> Sheet | Sparse:
    """The kind is told from the content. The header is the row with the most ``wanted`` names."""
    data, keys = Path(path).read_bytes(), {key(name) for name in wanted}
    try:
        if data.startswith(b"PAR1"):
            frame = pd.read_parquet(io.BytesIO(data))
            frame = frame.reset_index(drop=not any(frame.index.names)).convert_dtypes()
            return Sheet(
                frame.set_axis(_names(list(frame.columns)), axis=1).set_axis(frame.index + 1)
            )
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _without_totals(_workbook(data, options.sheet, keys), options)
        found = _text(data, options.encoding, keys)
        return _without_totals(found, options) if isinstance(found, Sheet) else found
    except MemoryError:
        raise
    except Exception as error:  # each reader has its own kinds of error for a damaged file
        raise ValueError(f"Cannot read {path}: {error}") from error


def _workbook(data: bytes, name: str | None, keys: set[str]) -> Sheet:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"it has no sheet {name!r}, only {_listing(book.sheet_names)}.")
    sheets = {
        title: _filled(enumerate(book.get_sheet_by_name(title).to_python(skip_empty_area=False), 1))
        for title in ([name] if name else book.sheet_names)
    }
    title = max(sheets, key=lambda title: (_header(sheets[title], keys)[1], bool(sheets[title])))
    return _sheet(sheets[title], keys, [f"Read the sheet {title!r}."] * (len(sheets) > 1), None)


def _text(data: bytes, encoding: str | None, keys: set[str]) -> Sheet | Sparse:
    from charset_normalizer import from_bytes

    notes = []
    if encoding is None:
        guess = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10.0).best()
        if guess is None or "\0" in str(guess):
            raise ValueError("it is not a table in a known text encoding. Try --encoding.")
        encoding = guess.encoding
        notes = ["Read as Windows-1252; see --encoding."] * (encoding == "cp1252")
    text = data.decode(encoding).lstrip("\ufeff").rstrip("\x1a")
    if _LIBSVM.search(text[:1_000_000].replace("\r", "\n")):
        lines = io.BytesIO(text.replace("\r", "\n").encode())
        return Sparse(*load_svmlight_file(lines, zero_based=True))
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))

    def rows(delimiter: str, strict: bool) -> Iterator[tuple[int, list[Any]]]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        line = 1
        for row in reader:
            if (
                strict
                and reader.line_num - line >= 3
                and any(cell.count(delimiter) > 2 * len(row) for cell in row)
            ):
                raise ValueError(f"a quotation mark in row {line} is never closed.")
            yield line, row
            line = reader.line_num + 1

    def fit(delimiter: str) -> tuple[int, int, int]:
        first = _filled(islice(rows(delimiter, False), 2 * _SEARCHED_ROWS))
        at, matches = _header(first, keys)
        width = len(first[at][1]) if first else 0
        return matches, (width > 1) * sum(len(row) == width for _, row in first), width

    delimiter = max(",;\t|", key=fit)
    return _sheet(_filled(rows(delimiter, True)), keys, notes, delimiter)


def _filled(rows: Any) -> Rows:
    return [(line, row) for line, row in rows if any(tidy(cell) != "" for cell in row)]


def _header(rows: Rows, keys: set[str]) -> tuple[int, int]:
    """The header's position, and how many wanted names it has. Titles above it have few cells."""
    first = [[key(cell) for cell in row if tidy(cell) != ""] for _, row in rows[:_SEARCHED_ROWS]]
    if not first:
        return 0, 0
    usual = Counter(map(len, first)).most_common(1)[0][0]
    merits = [(len(keys & set(row)), len(row) > usual / 2) for row in first]
    best = merits.index(max(merits))
    return best, merits[best][0]


def _sheet(rows: Rows, keys: set[str], notes: list[str], delimiter: str | None) -> Sheet:
    at, _ = _header(rows, keys)
    if len(rows) < at + 2:
        raise ValueError("it has no rows of data under a header.")
    header, body = rows[at][1], rows[at + 1 :]
    notes += [f"Skipped {at} row(s) above the header."] * (at > 0)
    if (
        all(len(row) == len(header) + 1 and tidy(row[-1]) != "" for _, row in body)
        and len({row[0] for _, row in body}) == len(body)
        and delimiter != ","
    ):
        header = ["", *header]  # R's write.table gives its row names no heading
    width = len(header)
    while width > 2 and len(body) > 1 and len(body[-1][1]) == 1:
        notes.append(f"Skipped row {body.pop()[0]}, a line of text below the table.")
    if all(not np.isnan(number(tidy(name), ".")) for name in header) and not keys & set(
        map(key, header)
    ):
        raise ValueError("its first row holds only numbers, and it needs a header of column names.")
    if empty := body[-1][0] - body[0][0] + 1 - len(body):
        notes.append(f"Skipped {empty:,} line(s) that are empty or continue a cell.")
    for line, row in body:
        if len(row) < width or any(tidy(cell) != "" for cell in row[width:]):
            if len(row) < width and not any(tidy(name) != "" for name in header[len(row) :]):
                continue
            raise ValueError(f"row {line} has {len(row)} cells, but the header has {width}.")
    cells = [[*row[:width], *[""] * (width - len(row))] for _, row in body]
    frame = pd.DataFrame(cells, [line for line, _ in body], _names(header), dtype=object)
    used = [
        tidy(name) != "" or frame.iloc[:, j].map(tidy).ne("").any() for j, name in enumerate(header)
    ]
    return Sheet(frame.loc[:, used], notes, delimiter)


def _without_totals(sheet: Sheet, options: Options) -> Sheet:
    words, cells = ("total", "totals", "grand total", "sum", "average", "mean"), sheet.cells
    marked = [name for name, cell in cells.iloc[-1].items() if key(cell).rstrip(":") in words]
    alone = any(cells[name].map(key).eq(key(cells[name].iloc[-1])).sum() == 1 for name in marked)
    if not (options.skips_totals and alone and len(cells) > 2):
        return sheet
    note = f"Skipped row {cells.index[-1]}, a row of totals."
    return Sheet(cells[:-1], [*sheet.notes, note], sheet.delimiter)


def _names(header: list[Any]) -> list[str]:
    names = [str(tidy(name)) or f"unnamed {j}" for j, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {_listing(repeated)}.")
    return names
