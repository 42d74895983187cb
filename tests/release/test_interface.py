"""A program written against a release keeps working."""

import json

import pytest

from tests.release import interface
from tests.store.zoo import marked

RECORDS = [json.loads(path.read_text()) for path in sorted(interface.FOLDER.glob("interface-*"))]


def breaks(released, current):
    """How a call that suited the ``released`` parameters could fail, or mean something else."""
    by_name, known = {name: rest for name, *rest in current}, [name for name, *_ in released]
    for place, (name, kind, default) in enumerate(released):
        if name not in by_name:
            yield f"{name} is lost"
        elif by_name[name][0] != kind or (kind.startswith("POS") and current[place][0] != name):
            yield f"{name} has moved"
        elif default not in ("required", by_name[name][1]):
            yield f"{name} has another default"
    for name, kind, default in current:
        if name not in known and default == "required" and not kind.startswith("VAR"):
            yield f"{name} is newly required"


A, B = ["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ([A, B, ["c", "KEYWORD_ONLY", "0"]], []),
        ([A], ["b is lost"]),
        ([A, ["c", B[1], "0"], B], ["b has moved"]),
        ([A, ["b", "KEYWORD_ONLY", "1"]], ["b has moved"]),
        ([A, ["b", B[1], "2"]], ["b has another default"]),
        ([A, B, ["c", "KEYWORD_ONLY", "required"]], ["c is newly required"]),
    ],
)
def test_each_kind_of_break_is_seen(current, expected):
    assert list(breaks([A, B], current)) == expected


def test_every_released_signature_holds():
    """But for defaults on the class, which are now arguments alone, and the changelog's breaks."""
    removed = {"bayesclf.inference.Laplace": ["temperature is lost", "sharpness is lost"]}
    removed["bayesclf.AdditiveClassifier"] = [
        "missing has another default"
    ]  # a new name for the old
    current = interface.signatures()
    for path, released in (item for record in RECORDS for item in record["signatures"].items()):
        if path.endswith((".formula", ".scale_prior", "OrdinalRegression.kernel")):
            continue
        assert path in current
        if released is not None:
            assert set(breaks(released, current[path])) <= set(removed.get(path, [])), path


def test_every_released_flag_holds():
    current = interface.flags()
    for flag, (count, default, required) in (i for r in RECORDS for i in r["flags"].items()):
        assert current[flag][:2] == [count, default], flag
        assert current[flag][2] <= required, flag


@pytest.mark.parametrize("name", marked({name: None for r in RECORDS for name in r["attributes"]}))
def test_every_released_attribute_is_fitted_in_its_shape(name):
    current = interface.attributes(name)
    for record in RECORDS:
        assert record["attributes"].get(name, {}).items() <= current.items()
