"""Columns that would mislead a model: identifiers, dates and free text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesclf._base import Array
from bayesclf._cli.cells import Column

# A name is matched as its words in lower case, so "VisitDate" is "visit date".
_ID_NAME = r"\b(id|uuid|mrn)$|^(pid|subjid|usubjid)$"
_COUNTER_NAME = r"^(row ?(names?|n[or]|num(ber)?)|index|unnamed \d+)$"
_DATE_NAME = (
    r"(?<!to )date\b|\b(dates|datetime|timestamp|dob|dt|birthday|datum|fecha)\b|ed (at|on)$"
    r"|^(day|when|born|admitted|discharged|created|updated)$"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d{{8}}t\d+z?"
    rf"|\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?$"
)
_DATE_DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?([.,]0+)?$"
_DATE_NUMBERS = (
    (10_000, 60_000),  # a spreadsheet's days, from 1927 to 2064
    (190_001, 209_912),  # 202401
    (1_011_900, 31_122_099),  # 17012024 and 01172024
    (3e8, 4e9),  # Unix seconds
    (3e11, 4e12),  # and milliseconds
)


def has_cells(column: Column) -> bool:
    """Whether it holds single values, and not the lists or records that Parquet allows."""
    kind = column.cells.type
    is_other = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (is_other or "binary" in str(kind))


def unusable(column: Column) -> str | None:
    """Why it should be left out, if it should."""
    if column.number_share > 0.5:
        numbers = column.rough_numbers()
        numbers = numbers[~np.isnan(numbers)]
        if _are_dates(column, numbers):
            return "it holds dates"
        if not column.holds_codes:
            return "it looks like an ID" if _are_ids(column, numbers) else None
    filled = ~column.gaps()
    rows, distinct = column.counts[filled].sum(), filled.sum()
    if not rows:
        return "it is empty"
    if column.share_of(_DATE) > 0.8:
        return "it holds dates"
    if distinct > rows / 2 and (distinct > 10 or _is_named(column, _ID_NAME, _COUNTER_NAME)):
        if column.share_of(r"^-?\d+ days ") == 1:
            return "it holds durations"
        return "it is free text" if column.share_of(" .* ") > 0.5 else "it looks like an ID"
    return None


def names_groups(column: Column) -> bool:
    """Whether a usable column is an ID that rows share, such as a patient's."""
    return _is_named(column, _ID_NAME) and bool(np.sum(~column.gaps()) > 2)


def _is_named(column: Column, *patterns: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.name).strip().lower()
    return any(re.search(pattern, words) for pattern in patterns)


def _are_dates(column: Column, numbers: Array) -> bool:
    """20240117 is one under any name. Other numbers could be amounts, so the name must say so."""
    if np.mean(numbers > 19e6) > 0.8 and column.share_of(_DATE_DIGITS) > 0.8:
        return True
    return _is_named(column, _DATE_NAME) and any(
        np.mean((low <= numbers) & (numbers <= high)) > 0.8 for low, high in _DATE_NUMBERS
    )


def _are_ids(column: Column, numbers: Array) -> bool:
    if _is_named(column, _ID_NAME, _COUNTER_NAME) and len(pd.unique(numbers)) > len(numbers) / 2:
        return True
    if len(numbers) < 20 or np.isinf(numbers).any() or (numbers % 1).any():
        return False
    return _are_issued_in_turn(numbers) or _repeat_too_rarely(numbers)


def _are_issued_in_turn(numbers: Array) -> bool:
    """Long numbers of one width, each past the last."""
    steps, (low, high) = np.diff(numbers), np.sort(numbers[[0, -1]])
    is_one_width = low >= 10_000 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return is_one_width and bool((steps > 0).all() or (steps < 0).all())


def _repeat_too_rarely(numbers: Array) -> bool:
    """Measurements in a range repeat at least as often as uniform draws do, and row numbers do not."""
    rows, span = len(numbers), np.ptp(numbers) + 1
    if not rows / 2 < span < rows**2:
        return False
    expected = rows + span * np.expm1(rows * np.log1p(-1 / span))
    distinct = pd.unique(numbers)
    is_grid = np.gcd.reduce((distinct - distinct[0]).astype(np.int64)) > 1  # doses in steps of 5
    return bool(expected > 7 + 10 * (rows - len(distinct)) and not is_grid)
