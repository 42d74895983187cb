"""A NumPyro program with its data, and its energy compiled by JAX."""

import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesclf._base import Array

Kept = dict[Hashable, Callable[..., Any]]  # one function's compiled code, by its arguments' shapes

_MOST_COMPILED = 48
_COMPILED: OrderedDict[Hashable, Callable[..., Any]] = OrderedDict()
# NumPyro keeps its handlers on one stack for all threads, so only one may run a program at a time.
TRACING = threading.RLock()


@dataclass(frozen=True)
class Program:
    """``function(**data)`` runs the model with its observations in place.

    Its likelihood is the site "y" and every other observed site but factors. ``cost`` is about
    how many numbers one evaluation holds. A fit starts at the mode under any data to use ``first``.
    """

    function: Callable[..., Any]
    data: dict[str, Any]
    cost: int = 1
    first: dict[str, Array] | None = None


class Compiler:
    """Compiles functions of one computation, and shares them with later fits.

    The computation is identified by its lowered code, not by the Python function behind it. So
    the folds of a search share one compilation, and a program whose globals changed does not.
    """

    def __init__(self, computation: Callable[..., Any], *args: Any) -> None:
        import jax

        with TRACING:
            lowered = jax.jit(computation).lower(*args)
        code = lowered.as_text()
        digest = hashlib.sha256(code.encode())
        # Newer JAX keeps large constants out of the code, and has no public way to list them.
        constants = getattr(getattr(lowered, "_lowering", None), "const_args", None)
        for constant in constants or ():
            digest.update(np.asarray(constant).tobytes())
        # The code holds neither the arguments' names nor the shapes of those that it does not use.
        inputs = lowered.in_tree, tuple(map(jax.typeof, jax.tree.leaves(args)))
        key = digest.digest(), inputs, lowered.out_tree
        # Nor does it say which Python function a callback runs, so such code is never shared.
        is_whole = constants is not None and not re.search(r"python_\w+_callback", code)
        self._key: Hashable = key if is_whole else object()

    def call(self, name: Hashable, function: Callable[..., Any], *args: Any) -> Any:
        """``function(*args)`` in float64, as NumPy arrays. ``name`` must identify the function."""
        import jax

        with jax.enable_x64(True):
            return jax.device_get(self.compiled(name, function, *args)(*args))

    def compiled(self, name: Hashable, function: Callable[..., Any], *args: Any) -> Any:
        import jax

        key = self._key, name
        with TRACING:
            if key not in _COMPILED:
                _COMPILED[key] = jax.jit(function).lower(*args).compile()
                if len(_COMPILED) > _MOST_COMPILED:
                    _COMPILED.popitem(last=False)
            _COMPILED.move_to_end(key)
            return _COMPILED[key]


def padded_length(n_rows: int) -> int:
    """The next of a few sizes per doubling, so that similar tables share compiled code."""
    step = max(32, 1 << max(0, n_rows.bit_length() - 3))
    return -(-n_rows // step) * step


def pad_rows(values: Array, length: int) -> Array:
    """Repeat the last row up to ``length``."""
    return np.concatenate([values, np.repeat(values[-1:], length - len(values), axis=0)])


def pad_weights(weights: Array) -> Array:
    """The weights, and a zero for each row of padding."""
    return np.pad(weights, (0, padded_length(len(weights)) - len(weights)))
