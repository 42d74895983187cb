"""Names and labels as people type them."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from bayesclf.errors import _listing

T = TypeVar("T")


def tidy(text: str) -> str:
    """Without stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


def usual_forms(text: str) -> str:
    """With wide digits, ligatures and the like as plain ones. ³, ½ and ① are no digits, and stay."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    runs = groupby(text, lambda letter: unicodedata.category(letter) == "No")
    return "".join(
        "".join(run) if stays else unicodedata.normalize("NFKC", "".join(run))
        for stays, run in runs
    )


def key(name: object) -> str:
    """What two spellings of one name have in common."""
    text = usual_forms(tidy(str(name))).casefold().replace("_", " ")
    return re.sub(r"(?<=\w)\.$", "", text)


def plain_number(name: object) -> float | None:
    is_number = re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?", str(name))
    return float(str(name)) if is_number else None


def find(name: object, known: Sequence[T], what: str) -> T:
    """The one of ``known`` that ``name`` spells, in any letter case. 2.0 spells 2."""
    number = plain_number(name)
    exact = [other for other in known if str(other) == tidy(str(name))]
    alike = [
        other
        for other in known
        if key(other) == key(name) or (number is not None and plain_number(other) == number)
    ]
    if len(exact or alike) != 1:
        raise ValueError(
            f"There is no single {what} {name!r}. The {what}s are {_listing(known, 40)}."
        )
    return (exact or alike)[0]
