"""Kernels that the user computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import Array, Matrix, check_number
from bayesclf._types import Block, TableLike
from bayesclf.kernels._algebra import Kernel

KernelArgument = Kernel | Callable[..., ArrayLike]


class Function(Kernel):
    """``function(X, Z)`` gives the Gram matrix. A bare callable passed as ``kernel`` means this.

    It gets two matrices, or two lists where the rows are strings, sets, graphs or other items.
    """

    def __init__(self, function: Callable[..., ArrayLike]) -> None:
        self.function = function

    def gram(self, X: Block, Z: Block) -> Array:
        gram = np.array(
            self.function(*(A.tolist() if A.ndim == 1 else A for A in (X, Z))), dtype=float
        )
        if gram.shape != (X.shape[0], Z.shape[0]):
            raise ValueError(
                f"The kernel function gave shape {gram.shape} for {X.shape[0]} by {Z.shape[0]} "
                "rows. For a function of two single items, use kernels.Pairwise(function)."
            )
        return gram


class Pairwise(Kernel):
    """``function(x, z)`` gives the number for two single rows or items."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function

    def gram(self, X: Block, Z: Block) -> Array:
        return np.array([[self.function(x, z) for z in Z] for x in X], dtype=float)

    def diagonal(self, X: Block) -> Array:
        return np.array([self.function(x, x) for x in X], dtype=float)


class Precomputed(Kernel):
    """X is itself the Gram matrix: (n, n) in ``fit``, and (new rows, n) afterwards.

    A posterior's predictions also need each new row's k(x, x). Give it as a last, extra column of
    X, or as ``diagonal`` if it is constant. A constant training diagonal is taken to hold for new
    rows too.
    """

    def __init__(self, diagonal: float | None = None) -> None:
        self._constant = diagonal

    def get_params(self, deep: bool = True) -> dict[str, float | None]:
        return {"diagonal": self._constant}

    def set_params(self, diagonal: float | None = None) -> "Precomputed":
        self._constant = diagonal
        return self

    def _validate(self) -> None:
        if self._constant is not None:
            check_number("Precomputed's diagonal", self._constant, at_least=0)

    def __call__(self, X: TableLike, Z: TableLike | None = None) -> Array:
        return np.array(X, dtype=float)

    # Inside a model, a row is its index among the training rows, its k(x, x), then its Gram row.

    def gram(self, X: Block, Z: Block) -> Array:
        return X[:, 2 + Z[:, 0].astype(int)]

    def diagonal(self, X: Block) -> Array:
        return X[:, 1]

    def _compact(self, Z: Matrix) -> Matrix:
        return Z[:, :1].copy()


def as_kernel(kernel: Any) -> Kernel:
    if not isinstance(kernel, Kernel):
        if not callable(kernel) or isinstance(kernel, type):
            raise ValueError(
                f"kernel must be an object of bayesclf.kernels, such as RBF(), or a function "
                f"k(X, Z); got {kernel!r}."
            )
        kernel = Function(kernel)
    parts = list(kernel._children)
    for part in parts:
        parts += part._children
    if any(isinstance(part, Precomputed) for part in parts):
        raise ValueError(
            "Precomputed must stand alone. Combine the Gram matrices before passing them."
        )
    kernel._validate()
    return kernel
