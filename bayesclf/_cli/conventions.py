"""How a file's cells were read. A model file keeps this, so that later files are read alike."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from bayesclf._cli.cells import Column
from bayesclf._cli.files import Options
from bayesclf._cli.sheets import Sheet
from bayesclf.errors import _listing


class Conventions(TypedDict, total=False):
    """A model file of format 1 has only the first two, and one fitted in Python has none."""

    decimal: str | None
    units: dict[str, str]  # by column, such as "kg"
    symbols: dict[str, str]  # by column: "%" or a currency sign
    missing: list[str] | None
    exact: list[str]  # the columns whose spellings are not merged
    target: str | None


def usual_mark(
    columns: Sequence[Column], sheet: Sheet, options: Options, fitted: str | None = None
) -> str | None:
    """The file's decimal mark, or None where it is in doubt."""
    marks = {column.evident_mark for column in columns} - {None}
    if options.decimal or len(marks) == 1:
        return options.decimal or marks.pop()
    has_commas = any(column.has_commas for column in columns if not column.evident_mark)
    return None if has_commas or sheet.delimiter == ";" or fitted == "," else "."


def unit_notes(column: Column, name: str, fitted: Conventions) -> list[str]:
    """Refuse another unit than the model's. A number with none is taken to be in the model's."""
    if column.number_share <= 0.5:
        return []
    pairs = [(column.unit, fitted.get("units", {}).get(name, ""))]
    if "symbols" in fitted:
        pairs.append((column.symbol, fitted["symbols"].get(name, "")))
    is_zero = not np.nan_to_num(column.rough_numbers()).any()
    for found, unit in pairs:
        is_price = found in tuple("$€£¥") and not unit
        if found != unit and not (is_zero or is_price) and (found or unit == "%"):
            there, here = (repr(own) if own else "plain numbers" for own in (found, unit))
            raise ValueError(
                f"Column {column.name!r} is in {there}, but the model was fitted on {here}. Convert "
                "it, or write it the same way."
            )
    return [
        f"Column {column.name!r} has no unit, so it is taken to be in {unit!r}, as in training."
        for found, unit in pairs
        if unit and not found and not is_zero
    ]


def gap_notes(spellings: dict[str, list[str]]) -> list[str]:
    """``spellings`` has those of each column with gaps."""
    found = {name: own for name, own in spellings.items() if own}
    written = "; ".join(f"{_listing(own)} in {name!r}" for name, own in list(found.items())[:30])
    return [f"Taken for gaps: {written}. --missing-values sets that list."] if found else []
