"""Delimited text as a sheet. The first lines give the layout, and Arrow parses the rest."""

import csv
import io
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bayesclf._base import Array
from bayesclf._cli.sheets import (
    SEARCHED_ROWS,
    Rows,
    Sheet,
    checked_header,
    filled_rows,
    find_header,
)
from bayesclf._cli.spelling import tidy

if TYPE_CHECKING:
    from _csv import Reader

_HEAD = 2**22  # bytes in which to look for the header


def read_delimited(data: bytes, keys: set[str]) -> Sheet:
    """``data`` is UTF-8."""
    lines = io.StringIO(data[:_HEAD].decode(errors="ignore"), newline="").readlines()
    csv.field_size_limit(max(csv.field_size_limit(), _HEAD))
    heads = {delimiter: _first_rows(lines, delimiter) for delimiter in ",;\t|"}
    delimiter = max(heads, key=lambda delimiter: _fit(heads[delimiter], keys))
    at, notes = checked_header(first := heads[delimiter], keys)
    (line, header), body = first[at], [row for _, row in first[at + 1 :]]
    is_named = all(len(row) == len(header) + 1 and tidy(row[-1]) for row in body)
    if is_named and len({row[0] for row in body}) == len(body) and delimiter != ",":
        header = ["", *header]  # R's write.table gives its row names no heading
    usual = Counter(map(len, body)).most_common(1)[0][0]
    width = usual if not any(map(tidy, header[usual:])) else len(header)

    start = len("".join(lines[:line]).encode())
    table, ragged = _parse(pa.py_buffer(data)[start:], delimiter, width)
    rows = np.delete(np.arange(len(table) + len(ragged)), [k for k, _ in ragged]) + line + 1
    cells: Rows = [(k + line + 1, next(_reader([text], delimiter), [])) for k, text in ragged]
    _require_closed_quotes(data, delimiter, table, rows, cells)
    while (
        len(header) > 2 and cells and len(cells[-1][1]) == 1 and _is_last(cells[-1][0], table, rows)
    ):
        notes.append(f"Skipped row {cells.pop()[0]}, a line of text below the table.")
    if cells:
        fitted = zip(*(_fitted(*row, header, width) for row in cells), strict=True)
        table = pa.concat_tables([table, pa.table(list(map(list, fitted)), schema=table.schema)])
        order = np.argsort(rows := np.append(rows, [number for number, _ in cells]))
        table, rows = table.take(order), rows[order]
    sheet = Sheet.of([*header, *[""] * width][:width], table.columns, rows)
    if sheet.cells.num_columns > len(header):
        row = sheet.rows[pc.not_equal(sheet.cells.columns[-1], "").to_numpy().argmax()]
        raise ValueError(f"row {row} has {width} cells, but the header has {len(header)}.")
    return replace(sheet, notes=notes, delimiter=delimiter)


def _reader(lines: list[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _first_rows(lines: list[str], delimiter: str) -> Rows:
    """Each is numbered by its last line."""
    reader = _reader(lines, delimiter)
    return filled_rows((reader.line_num, row) for row in islice(reader, 2 * SEARCHED_ROWS))


def _fit(rows: Rows, keys: set[str]) -> tuple[int, int, int]:
    at, matches = find_header(rows, keys)
    width = len(rows[at][1]) if rows else 0
    return matches, sum(len(row) == width for _, row in rows) if width > 1 else 0, width


def _parse(
    data: pa.Buffer, delimiter: str, width: int, on_threads: bool = True
) -> tuple[pa.Table, list[tuple[int, str]]]:
    """The rows of that width as text, and the position and text of each other one."""
    names, ragged = [str(j) for j in range(width)], []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(((row.number or 0) - 1, row.text))
        return "skip"

    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=on_threads, block_size=_HEAD),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    # On threads Arrow does not number the rows that it sets aside.
    return _parse(data, delimiter, width, False) if ragged and on_threads else (table, ragged)


def _is_last(number: int, table: pa.Table, rows: Array) -> bool:
    later = table[np.searchsorted(rows, number) :]
    return not any(pc.any(pc.not_equal(column, "")).as_py() for column in later.columns)


def _fitted(number: int, row: list[str], header: list[str], width: int) -> list[str]:
    """Only cells that are empty, or have no heading, may be spare or lacking."""
    is_short = any(map(tidy, header[len(row) :])) and any(map(tidy, row))
    if is_short or any(map(tidy, row[min(width, len(header)) :])):
        raise ValueError(f"row {number} has {len(row)} cells, but the header has {len(header)}.")
    return [*row, *[""] * width][:width]


def _require_closed_quotes(
    data: bytes, delimiter: str, table: pa.Table, rows: Array, ragged: Rows
) -> None:
    """A stray quotation mark swallows later rows. A true cell of many lines is in the file, quoted."""
    if b'"' not in data:
        return
    cells = [(number, cell) for number, row in ragged for cell in row if {*cell} & {*"\r\n"}]
    for column in table.columns:
        found = pc.match_substring_regex(column, rf"[\r\n].*[{delimiter}]").to_numpy()
        longest = np.flatnonzero(found)[
            np.argsort(-pc.binary_length(column.filter(found)).to_numpy())
        ]
        cells += [(rows[k], column[k].as_py()) for k in longest[:20].tolist()]
    for number, cell in cells[:200]:
        if delimiter in cell and ('"' + cell.replace('"', '""') + '"').encode() not in data:
            raise ValueError(f"a quotation mark in row {number} is never closed.")
