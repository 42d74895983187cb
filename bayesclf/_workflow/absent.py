"""Methods that only some estimators have."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

from bayesclf.errors import UnsupportedError

Method = TypeVar("Method", bound=Callable[..., object])


class _Absent(AttributeError, UnsupportedError):
    """``hasattr`` is false, and a call says why."""


class absent_if:
    """Like scikit-learn's ``available_if``. ``reason`` names a method that says why not, or None."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __call__(self, method: Method) -> Method:
        """To a type checker the method is as it was, so that its signature shows."""
        self._method = method
        return cast(Method, update_wrapper(self, method))

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is not None and (reason := getattr(estimator, self._reason)()):
            name = self._method.__name__
            raise _Absent(f"This {type(estimator).__name__!r} has no attribute {name!r}: {reason}")
        return self._method.__get__(estimator, owner)
