"""A built-in model's NumPyro program, as ``numpyro_model()`` hands it out."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesclf._base import is_instance
from bayesclf._types import TableLike, Target
from bayesclf.errors import UnsupportedError

SORTED_LABELS = "sorted_labels"  # marks a site "y" whose codes ignore any declared order


class Encoded(NamedTuple):
    """Rows that ``BuiltIn.encode`` has read."""

    arrays: object


@dataclass(frozen=True, eq=False, repr=False)
class BuiltIn:
    """``encode`` reads a table of these ``columns`` in NumPy, and JAX can trace ``run`` on the result.

    It ``reads_matrix`` where the table is as good as the matrix of its numbers.
    """

    encode: Callable[[TableLike], object]
    run: Callable[..., None]
    columns: tuple[str, ...]
    reads_matrix: bool

    @classmethod
    def inside(cls, function: Callable[..., object]) -> "BuiltIn | None":
        """Through any of NumPyro's handlers, and ``functools.wraps``."""
        return inner if isinstance(inner := inspect.unwrap(function), cls) else None

    def __call__(
        self,
        X: TableLike | Encoded | None = None,
        y: Target | None = None,
        *more: int,
        **named: int,
    ) -> None:
        from numpyro import handlers

        is_traced = is_instance(X, "jax.core", "Tracer")
        if isinstance(X, Mapping) or (is_traced and not self.reads_matrix):
            raise UnsupportedError(
                "This built-in program reads the table itself. Put @functools.wraps(program) on the "
                "function that calls it, and pass X on as it is."
            )
        arrays = X.arrays if isinstance(X, Encoded) else None if X is None else self.encode(X)
        labels = y if y is None or is_instance(y, "jax", "Array") else np.asarray(y)
        with handlers.infer_config(
            config_fn=lambda s: {SORTED_LABELS: True} if s["name"] == "y" else {}
        ):
            self.run(arrays, labels, *more, **named)

    def __repr__(self) -> str:
        return "numpyro_model()"
