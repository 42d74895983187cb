"""Results as CSV or JSON on standard output."""

import json
import re
import sys
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesclf._base import Array


def write_json(values: Mapping[str, object], **tables: pd.DataFrame) -> None:
    texts = {
        name: own.to_json(orient="records", double_precision=15) for name, own in tables.items()
    }
    print(
        json.dumps({**values, **{name: json.loads(text) for name, text in texts.items()}}, indent=2)
    )


def write_csv(columns: list[tuple[str, Array]], filled: Array) -> None:
    """The rows that are not ``filled`` come out empty, so that results line up with their file."""
    cells = {
        j: own if own.dtype.kind in "biuf" else _as_texts(own) for j, (_, own) in enumerate(columns)
    }
    table = pd.DataFrame(cells, np.flatnonzero(filled))
    # Ending rows with CR LF also makes the writer quote a CR inside a cell.
    returns = any(
        "\r" in str(cell) for own in cells.values() if own.dtype == object for cell in set(own)
    )
    if not filled.all():
        table = table.astype(object).reindex(range(len(filled)))
    header = [_as_text(name) for name, _ in columns]
    table.to_csv(sys.stdout, index=False, header=header, lineterminator="\r\n" if returns else "\n")


def _as_texts(values: Array) -> Array:
    codes, found = pd.factorize(values)
    return np.array([*map(_as_text, found.tolist()), None], dtype=object)[codes]


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    is_risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if is_risky and not re.fullmatch(r"[-+]\d+(\.\d+)?", str(value)) else value
