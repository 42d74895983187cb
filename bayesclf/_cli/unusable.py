"""Columns that would mislead a model: identifiers, dates and free text."""

import re

import numpy as np
import pyarrow as pa

from bayesclf._cli.cells import Column

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^(rownames|index|unnamed\W*\d+)$)|[a-z]I[Dd]$")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?$"
)


def has_cells(column: Column) -> bool:
    """Whether it holds single values, and not the lists or records that Parquet allows."""
    kind = column.cells.type
    is_other = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (is_other or "binary" in str(kind))


def unusable(column: Column) -> str | None:
    """Why it should be left out, if it should."""
    is_number = column.number_share > 0.5 and not column.is_padded
    if is_number:
        numbers = column.rough_numbers()
        rows = np.count_nonzero(~np.isnan(numbers))
        if _ID_NAME.search(column.name) and len(np.unique(numbers[~np.isnan(numbers)])) > rows / 2:
            return "it looks like an ID"
        is_date = re.search(r"(?i)(^|[\W_])date($|[\W_])", column.name)
        if is_date and not np.any(abs(numbers - 4e4) >= 2e4):
            return "it holds a spreadsheet's day numbers"
        may_count = rows >= 20 and np.ptp(numbers) == len(numbers) - 1
        return (
            "it numbers the rows" if may_count and np.all(np.diff(np.sort(numbers)) == 1) else None
        )
    filled = ~column.gaps()
    rows, distinct = column.counts[filled].sum(), filled.sum()
    if not rows:
        return "it is empty"
    if column.share_of(_DATE) > 0.8:
        return "it holds dates"
    if distinct > rows / 2 and (distinct > 10 or _ID_NAME.search(column.name)):
        return "it is free text" if column.share_of(" .* ") > 0.5 else "it looks like an ID"
    return None
