"""Numba, for the loops that must run one row at a time. Importing this loads it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """The cache only saves time, so a folder that is full or closed to us stops nothing."""

    def _guard_against_spurious_io_errors(self) -> AbstractContextManager[None]:
        return suppress(OSError)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    loop = numba.njit(function, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    with suppress(RuntimeError):  # no cache folder is writable
        loop._cache = _OptionalCache(function)  # what cache=True does, with Numba's own class
    return loop
