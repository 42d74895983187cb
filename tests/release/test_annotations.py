"""An editor can tell what every public function takes and gives."""

import inspect
import re
from typing import Any, ForwardRef, Literal, get_args, get_origin

import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray

import bayesclf as bc
from bayesclf._multiclass.reduction import REDUCTIONS
from bayesclf._naive_bayes.columns import FAMILIES
from bayesclf._naive_bayes.estimator import FamilyName
from bayesclf._store.archive import Model
from bayesclf._store.format3 import ESTIMATORS
from bayesclf._types import MulticlassName
from bayesclf.plots._studies import _MEASURES, Measure

# Each structure takes data in a form of its own, which no one signature could cover.
EXCEPTIONS = {"Structure.inputs", "Structure.outputs", "Chain.inputs", "MultiLabel.outputs"}


def functions():
    """Public functions, and the public and special methods of public classes, inherited or not."""
    for module in (bc, bc.losses, bc.priors, bc.kernels, bc.structures, bc.inference, bc.plots):
        for thing in (getattr(module, name) for name in module.__all__):
            members = [thing]
            if inspect.isclass(thing):
                members = [getattr(thing, n, None) for n in dir(thing) if not re.match("_[^_]", n)]
            for member in members:
                function = getattr(member, "fget", getattr(member, "__func__", member))
                if inspect.isfunction(function) and function.__module__.startswith("bayesclf"):
                    yield function


def holds_any(annotation):
    """Aliases are looked into, but for NumPy's own, whose shapes and dtypes are open."""
    if isinstance(annotation, str | ForwardRef):
        return bool(re.search(r"\bAny\b", str(annotation)))
    if isinstance(annotation, list):
        return any(map(holds_any, annotation))
    numpys = (np.ndarray, NDArray, ArrayLike, *get_args(ArrayLike))
    if annotation in numpys or get_origin(annotation) in numpys:
        return False
    return annotation is Any or any(map(holds_any, get_args(annotation)))


def test_no_public_signature_holds_any():
    found = {f.__qualname__ for f in functions() if holds_any(list(f.__annotations__.values()))}
    assert found == EXCEPTIONS


@pytest.mark.parametrize(
    ("alias", "names"),
    [
        (bc.losses.LossArgument, bc.losses._BY_NAME),
        (bc.inference.InferenceArgument, ["auto", *bc.inference._BY_NAME]),
        (FamilyName, ["auto", *FAMILIES]),
        (MulticlassName, ["auto", "joint", *REDUCTIONS]),
        (Measure, _MEASURES),
    ],
)
def test_a_literal_lists_the_names_that_are_accepted(alias, names):
    (literal,) = [part for part in (alias, *get_args(alias)) if get_origin(part) is Literal]
    assert set(get_args(literal)) == set(names)


def test_load_is_annotated_with_every_estimator():
    assert all(issubclass(kind, Model) for kind in ESTIMATORS.values())
