"""A file of any kind as a sheet of raw cells, or as a sparse matrix."""

import codecs
import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from bayesclf._base import Array
from bayesclf._cli.cells import TYPED_POINT
from bayesclf._cli.delimited import read_delimited
from bayesclf._cli.sheets import Sheet, checked_header, filled_rows, find_header
from bayesclf._cli.spelling import key
from bayesclf.errors import _listing

MOST_BYTES = 2 * 10**9
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_LIBSVM_LINE = re.compile(rb"\s*([-+]?[\d.]+([eE][-+]?\d+)?(\s+(\d+|qid):[-+\d.eE]*)*)?\s*(#.*)?")
_OTHER_FORMATS = {
    "an ARFF file": rb"(%[^\r\n]*+\s++)*+@relation\s",
    "JSON": rb'(\[\s*)?\{\s*"|\[\s*\[',
    "HTML or XML": rb"<(\?xml|!doctype|html|table)\b",
}


@dataclass(frozen=True)
class Options:
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None  # the spellings of a gap, in place of the usual ones


@dataclass(frozen=True)
class Sparse:
    """A LIBSVM file. Column j holds index j, so that files agree whichever index they start from."""

    X: sparse.csr_matrix
    y: Array


def read_file(path: str, options: Options, wanted: Sequence[str]) -> Sheet | Sparse:
    """The kind is told from the content. The header is the row with the most ``wanted`` names."""
    keys, size = {key(name) for name in wanted}, os.stat(path).st_size
    try:
        _require_small(size)
        data = _read_bytes(path)
        if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
            return _parquet(data)
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook(data, options.sheet, keys)
        data, notes = _as_utf8(data, options.encoding)
        _refuse_other_formats(data[:100_000])
        first = data[:100_000].splitlines()[:100]
        if all(map(_LIBSVM_LINE.fullmatch, first)) and re.search(
            rb"(?m)^[^#]*\d:", b"\n".join(first)
        ):
            return Sparse(
                *load_svmlight_file(io.BytesIO(data.replace(b"\r", b"\n")), zero_based=True)
            )
        sheet = read_delimited(data, keys)
        return replace(sheet, notes=notes + sheet.notes)
    except MemoryError:
        raise
    except Exception as error:  # each reader has its own kinds of error for a damaged file
        raise ValueError(f"Cannot read {path}: {error}") from error


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"it holds over {MOST_BYTES / 1e9:g} GB, which is the limit. Use a sample of its rows, or "
            "fit from Python with Dask."
        )


def _refuse_other_formats(start: bytes) -> None:
    for name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start.lstrip(), re.IGNORECASE):
            raise ValueError(
                f"it is {name}, which is not supported. Save the table as CSV with a header."
            )


def _read_bytes(path: str) -> bytes:
    """Arrow undoes any compression that the name's ending states."""
    ending, parts = os.path.splitext(path)[1].lower(), []
    codec = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(ending)
    with open(path, "rb") as file, pa.input_stream(file, compression=codec) as stream:
        while part := stream.read(2**26) if codec else file.read():
            parts.append(part)
            _require_small(sum(map(len, parts)))
    return b"".join(parts)


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    import chardet

    found = (
        encoding
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) or 1)["encoding"]
    )
    if found is None:
        raise ValueError("it is not a table in a known text encoding. Try --encoding.")
    is_guess = encoding is None and "1252" in found and not data.isascii()
    if codecs.lookup(found).name not in ("utf-8", "ascii") or encoding:
        data = data.decode(found).encode()
    notes = ["Read as Windows-1252; see --encoding."] if is_guess else []
    return data.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a"), notes


def _parquet(data: bytes) -> Sheet:
    from pyarrow import parquet

    about = parquet.read_metadata(pa.BufferReader(data))
    _require_small(4 * about.num_rows * about.num_columns)
    frame = pd.read_parquet(io.BytesIO(data), dtype_backend="pyarrow")
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    table = pa.Table.from_pandas(frame, preserve_index=False)
    stated = (about.schema.to_arrow_schema().pandas_metadata or {}).get("columns", ())
    is_ordered = {
        own["field_name"]: own["metadata"]["ordered"]
        for own in stated
        if own["pandas_type"] == "categorical"
    }
    columns = [
        _rising_levels(cells, is_ordered.get(name, False))
        if pa.types.is_duration(cells.type)
        or (name in is_ordered and pa.types.is_primitive(cells.type))
        else cells
        for name, cells in zip(table.column_names, table.columns, strict=True)
    ]
    sheet = Sheet.of(table.column_names, columns, np.arange(len(table)) + 1)
    return replace(sheet, is_typed=True)


def _rising_levels(cells: pa.ChunkedArray, is_ordered: bool) -> pa.ChunkedArray:
    """Parquet keeps the declared order of text alone. Arrow would spell a duration with no unit."""
    levels = cells.drop_null().unique().sort()
    texts = levels.to_pandas().map(str) if pa.types.is_duration(cells.type) else levels
    codes = pc.index_in(cells, levels).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, texts, ordered=is_ordered)])


def _workbook(data: bytes, name: str | None, keys: set[str]) -> Sheet:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if name is not None and name not in book.sheet_names:
        raise ValueError(f"it has no sheet {name!r}, only {_listing(book.sheet_names)}.")
    visible = [own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]
    sheets = {
        title: [list(map(_text, row)) for row in book.get_sheet_by_name(title).to_python(False)]
        for title in ([name] if name else visible)
    }
    filled = {title: filled_rows(enumerate(rows, 1)) for title, rows in sheets.items()}
    title = max(
        filled, key=lambda title: (find_header(filled[title], keys)[1], bool(filled[title]))
    )
    at, notes = checked_header(filled[title], keys)
    (line, header), rows = filled[title][at], sheets[title]
    columns = [pa.chunked_array([cells], pa.string()) for cells in zip(*rows[line:], strict=True)]
    header = [cell.replace(TYPED_POINT, ".") if cell[:1].isdigit() else cell for cell in header]
    sheet = Sheet.of(header, columns, np.arange(line, len(rows)) + 1)
    if len(book.sheet_names) > 1:
        notes.insert(0, f"Read the sheet {title!r}.")
    return replace(sheet, notes=notes)


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    is_whole = cell.is_integer() and abs(cell) < 1e15
    return f"{cell:.0f}" if is_whole else repr(cell).replace(".", TYPED_POINT)
