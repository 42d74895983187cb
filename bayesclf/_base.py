"""The array types, and the base of everything a user passes as an argument."""

import math
import numbers
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from bayesclf.errors import _listing

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an Array or a SciPy CSR array
Sites: TypeAlias = dict[str, Array]  # values by NumPyro site name
T = TypeVar("T")


class Configured(BaseEstimator):
    """A prior, loss, kernel or engine: ``get_params``, ``clone``, ``repr`` and equality."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Inspecting a signature again and again would be a tenth of a small fit."""
        return super()._get_param_names()

    def _validate(self) -> None:
        """Raise ValueError for a bad argument. Called at ``fit``, as ``set_params`` skips init."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Configured) or type(other) is not type(self):
            return False
        theirs = other.get_params(deep=False)
        return all(same(v, theirs[k]) for k, v in self.get_params(deep=False).items())

    def __hash__(self) -> int:
        return hash(type(self))


def same(one: Any, other: Any) -> bool:
    """Equality of two arguments. NumPy 2.1's ``array_equal`` fails on text beside a number."""
    return isinstance(one, str) == isinstance(other, str) and np.array_equal(one, other)


def check_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
    whole: bool = False,
) -> None:
    """Raise a ValueError that states the range, unless ``value`` is a finite number in it."""
    kind = numbers.Integral if whole else numbers.Real
    number: Any = value
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if is_number and above < number < below and number >= at_least:
        return
    bounds = {"above": above, "of at least": at_least, "below": below}
    limits = " and".join(f" {word} {at:g}" for word, at in bounds.items() if math.isfinite(at))
    noun = "whole number" if whole else "finite number"
    raise ValueError(f"{name} must be a {noun}{limits}; got {value!r}.")


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Raise a ValueError that lists the options, unless ``value`` is one of them."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in options):
        raise ValueError(f"Unknown {name} {value!r}. Choose from {_listing(options, 20)}.")


def resolve(name: str, value: Any, base: type[T], by_name: Mapping[str, Callable[[], T]]) -> T:
    """Turn a string into the object it names; check an object's arguments."""
    if not isinstance(value, base):
        check_option(name, value, by_name)
        value = by_name[value]()
    value._validate()
    return value


def generator(random_state: Any) -> np.random.Generator:
    """A generator for any ``random_state``. NumPy's global state is never used."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_number("random_state", random_state, at_least=0, whole=True)
    return np.random.default_rng(random_state)


def is_instance(value: object, module: str, *names: str) -> bool:
    """``isinstance``, for classes of a library that need not be imported."""
    loaded = sys.modules.get(module)
    return isinstance(
        value, tuple(getattr(loaded, name) for name in names if hasattr(loaded, name))
    )
