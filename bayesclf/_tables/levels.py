"""When two values are the same level: of a factor, of a group, or among the classes.

A value is the level that it equals. Failing that, it is the level that says the same thing in
another type, as 7 and "007" do, or a date and its text. Two texts that spell one number, such as
"4.1" and "4.10", are different codes. Where the level cannot be told, that is an error.
"""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar
from uuid import UUID

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf.errors import DataWarning, _listing, _warn

K = TypeVar("K")
V = TypeVar("V")

EXACT_INTEGERS = 2**53  # from here on, one float stands for several whole numbers

_FLAGS = {"true": True, "false": False}


def as_flag(value: V) -> V | bool:
    """The Boolean that a text spells, in any case. Anything else is as it was."""
    return _FLAGS.get(value.lower(), value) if isinstance(value, str) else value


_READERS: dict[str, Callable[[str], Hashable]] = {
    r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?": Decimal,
    r"true|false": as_flag,
    r"\d{4}-\d\d-\d\d(?:[ T]\d\d:.*)?": pd.Timestamp,
    r"\d\d:\d\d:\d\d.*": datetime.time.fromisoformat,
    r"-?\d+ days(?: .*)?": pd.Timedelta,
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}": UUID,
}
_FORMS = re.compile("|".join(f"({form})" for form in _READERS), re.IGNORECASE | re.ASCII)
_READER_OF_FORM = dict(enumerate(_READERS.values(), start=1))


def level_text(level: object) -> str:
    return f"{level:.0f}" if isinstance(level, float) and level % 1 == 0 else str(level)


def levels_of(column: pd.Series) -> list[object]:
    """The levels that occur, in category order, else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories.tolist()
    by_type = defaultdict(list)
    for value in pd.Index(column.dropna().unique()).tolist():
        by_type[type(value)].append(value)
    levels = by_type.pop(str, [])
    for kind in sorted(by_type, key=str):
        levels += new_levels(by_type[kind], levels, column.name)
    return _in_order(levels)


def new_levels(values: Sequence[object], levels: Sequence[object], name: object) -> list[object]:
    """Those of ``values`` that are none of ``levels``."""
    places = places_of(values, levels, name)
    return [value for value, place in zip(values, places, strict=True) if place < 0]


def joined_levels(
    first: Sequence[object], second: Sequence[object], order: Sequence[object] | None, name: str
) -> tuple[object, ...]:
    """The levels of two parts of a column, in the order that the whole would give."""
    found = _in_order([*first, *new_levels(second, first, name)])
    places = places_of(found, order or (), name)
    return tuple(found[k] for k in np.lexsort([places, places < 0]))


def codes_of(column: pd.Series, levels: Sequence[object]) -> Array:
    """Each cell's index into ``levels``; -1 for a gap or a value that is none of them."""
    reject_short_floats(column, levels)
    codes, found = pd.factorize(column)
    return np.append(places_of(found.tolist(), levels, column.name), -1)[codes]


def as_levels(values: Iterable[object], levels: Sequence[object], name: object) -> list[object]:
    """Each value as ``levels`` spell it, or as it is if it is none of them.

    >>> as_levels([7, "true", "new"], ["007", True], "code")
    ['007', True, 'new']
    """
    given = list(values)
    places = places_of(given, levels, name)
    return [value if at < 0 else levels[at] for value, at in zip(given, places, strict=True)]


def by_level(given: Mapping[K, V], levels: Sequence[object], name: str) -> dict[object, V]:
    """With its keys as ``levels`` spell them."""
    found = dict(zip(as_levels(given, levels, name), given.values(), strict=True))
    if len(found) < len(given):
        raise ValueError(f"{name} names one class twice, among {_listing(given)}.")
    return found


def places_of(values: Sequence[object], levels: Sequence[object], name: object) -> Array:
    """Each value's index into ``levels``, or -1. Errors call the values by ``name``."""
    index = {level: at for at, level in enumerate(levels)}
    places = [index.get(value, -1) if isinstance(value, Hashable) else -1 for value in values]
    doubtful = [k for k, value in enumerate(values) if places[k] < 0 or _is_rounded(value)]
    if doubtful and index:
        alike = defaultdict(list)
        for level in index:
            alike[_as_float_would_hold(_meaning(level))].append(level)
        for k in doubtful:
            if values[k] is not None:
                near = alike.get(_as_float_would_hold(_meaning(values[k])), [])
                same = _same_levels(values[k], near, name)
                places[k] = index[same[0]] if same else -1
    return np.array(places, dtype=int)


def reject_short_floats(column: pd.Series, levels: Sequence[object]) -> None:
    """A float32 stands for several whole numbers from 2**24 on, which its ``tolist`` would hide."""
    if getattr(column.dtype, "numpy_dtype", column.dtype) != np.float32:
        return
    large = set(column[column.abs() >= 2**24].tolist())
    for level in levels if large else ():
        meaning = _meaning(level)
        if isinstance(meaning, int | Decimal) and -(2**127) < meaning < 2**127:
            held = float(np.float32(float(meaning)))
            if held in large and not (isinstance(level, float) and level == held):
                raise ValueError(
                    f"The value {level_text(held)} of {column.name!r} may or may not be the level "
                    f"{level!r}: a float32 keeps only 7 digits. Read such codes as integers or as "
                    "text, in training and afterwards."
                )


def warn_if_rounded(levels: Sequence[object], name: str) -> None:
    if rounded := [level for level in levels if _is_rounded(level)]:
        _warn(
            f"Column {name!r} has levels such as {rounded[0]!r}, and a float keeps only 15 digits, "
            "so different codes may have become one. Read them as integers or as text.",
            DataWarning,
        )


def _is_rounded(value: object) -> bool:
    """Whether it is a float too large to have kept all of a whole number's digits."""
    return isinstance(value, float) and EXACT_INTEGERS <= abs(value) < np.inf


def _same_levels(value: object, near: list[object], name: object) -> list[object]:
    """The one of those levels that the value is, if any."""
    subject = f"The value {_listing([value])}" + (f" of {name!r}" if isinstance(name, str) else "")
    if lossy := [level for level in near if _is_rounded(level) != _is_rounded(value)]:
        raise ValueError(
            f"{subject} may or may not be the level {_listing(lossy)}: a float keeps only 15 "
            "digits. Read such codes as integers or as text, in training and afterwards."
        )
    same = [level for level in near if _says_the_same(value, level)]
    if len(same) > 1:
        raise ValueError(
            f"{subject} could be any of the levels {_listing(same)}. Write it as one of them."
        )
    return same


def _says_the_same(value: object, level: object) -> bool:
    ours, theirs = _meaning(value), _meaning(level)
    are_texts = isinstance(value, str) and isinstance(level, str)
    are_codes = are_texts and (isinstance(ours, Decimal) or isinstance(theirs, Decimal))
    return ours == theirs and not are_codes


def _meaning(value: object) -> Hashable:
    """What its text says, whatever its type."""
    if isinstance(value, int):
        return value
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value)
    if isinstance(value, float) and abs(value) < 2**24 and float(np.float32(value)) == value:
        value = np.float32(value)  # whose 4.1 is 4.099999904632568 as a double
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    form = _FORMS.fullmatch(text)
    try:
        return _READER_OF_FORM[form.lastindex or 0](text) if form else text
    except (ValueError, OverflowError):  # such as 2024-13-45
        return text


def _as_float_would_hold(meaning: Hashable) -> Hashable:
    is_large = isinstance(meaning, int | Decimal) and not -EXACT_INTEGERS < meaning < EXACT_INTEGERS
    return float(Decimal(str(meaning))) if is_large else meaning


def _in_order(levels: list[object]) -> list[object]:
    try:
        return sorted(levels, key=lambda level: (isinstance(level, str), level))
    except TypeError:  # values that have no order among themselves
        return sorted(levels, key=str)
