"""Solves with a symmetric matrix A, and functions of it, from its products alone.

Everything works on many vectors at once, which are the rows of an array. A is taken to be
preconditioned already, so that its eigenvalues gather near 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from bayesclf._base import Array
from bayesclf._numerics.linalg import SINGULAR
from bayesclf._progress import count_step

Operator = Callable[[Array], Array]  # each row times A

_MOST_STEPS = 2000
_MOST_KEPT = 20_000_000  # cells of a Lanczos basis; a larger one is made again when it is needed


def signs(count: int, size: int, seed: int) -> Array:
    """Fixed rows of ±1, which have the moments of Normal draws but no error in their squares."""
    return (2.0 * np.random.default_rng(seed).integers(2, size=(size, count), dtype=np.int8) - 1).T


@dataclass(frozen=True)
class _Step:
    """Of conjugate gradients: from this ``residual``, so far along this ``direction``."""

    residual: Array
    squares: Array
    direction: Array
    length: Array


def _steps(times: Operator, rights: Array, tol: float | Array) -> Iterator[_Step]:
    """Until no residual is longer than ``tol``. It raises where A is not positive definite."""
    residual = direction = rights
    squares = reach = _dots(residual, residual)  # the second is the direction's
    for _ in range(_MOST_STEPS):
        if np.all(squares <= np.square(tol)):
            return
        count_step()
        product = times(direction)
        bend, is_left = _dots(direction, product), squares > 1e-8 * np.square(tol)
        if not np.all(bend[is_left] > SINGULAR * reach[is_left]):
            break
        length = _ratio(squares * is_left, bend)
        yield _Step(residual, squares, direction, length)
        product *= -length[:, None]
        product += residual
        residual, before, squares = product, squares, _dots(product, product)
        kept = _ratio(squares * is_left, before)
        direction, reach = direction * kept[:, None], squares + kept**2 * reach
        direction += residual
    raise np.linalg.LinAlgError("The Hessian is singular, or not positive definite.")


def solve(times: Operator, rights: Array, tol: float, start: Array | None = None) -> Array:
    """A⁻¹ times each row, until the residual is ``tol`` of that row's length.

    Where A is not positive definite it stops early, on a direction of descent.
    """
    limit = tol * np.sqrt(_dots(rights, rights))
    found = np.zeros_like(rights) if start is None else start.copy(order="K")
    try:
        for step in _steps(times, rights if start is None else rights - times(start), limit):
            found += step.length[:, None] * step.direction
    except np.linalg.LinAlgError:
        return found if found.any() else rights
    return found


@dataclass(frozen=True)
class Lanczos:
    """A in the Krylov space of each of some rows z, where it has these eigenvalues and vectors.

    The residuals of conjugate gradients are a basis of that space (Saad 2003, section 6.7.3).
    """

    values: Array  # (rows, steps)
    vectors: Array  # (rows, steps, steps)
    norms: Array  # of the residuals, (rows, steps), with the signs that make them Lanczos's basis
    residuals: Callable[[], Iterator[Array]]

    @classmethod
    def of(cls, times: Operator, rows: Array, tol: float) -> Self:
        """With ``tol`` well below 1, it misses no eigenvalue that a standard normal z meets."""
        kept: list[Array] = []
        numbers = []
        for step in _steps(times, rows, tol):
            numbers.append((step.squares, step.length))
            kept = [*kept, step.residual] if len(numbers) * rows.size <= _MOST_KEPT else []

        def residuals() -> Iterator[Array]:
            return iter(kept) if kept else (step.residual for step in _steps(times, rows, tol))

        squares, lengths = np.transpose(numbers, (1, 2, 0))
        inverses, growth = (
            _ratio(np.ones_like(lengths), lengths),
            _ratio(squares[:, 1:], squares[:, :-1]),
        )
        diagonal, beside = inverses.copy(), np.sqrt(growth) * inverses[:, :-1]
        diagonal[:, 1:] += growth * inverses[:, :-1]
        diagonal[lengths == 0], beside[lengths[:, 1:] == 0] = 1.0, 0.0  # a row that ended early
        values, vectors = zip(*map(linalg.eigh_tridiagonal, diagonal, beside), strict=True)
        if not np.min(values) > 0:
            raise np.linalg.LinAlgError("The Hessian is singular.")
        norms = np.sqrt(squares) * (-1.0) ** np.arange(len(numbers))
        return cls(np.array(values), np.array(vectors), norms, residuals)

    def quadratic(self, heights: Array) -> Array:
        """zᵀ f(A) z from f at the ``values``, by Gauss quadrature. Its mean is a trace."""
        return self.norms[:, 0] ** 2 * np.vecdot(self.vectors[:, 0] ** 2, heights)

    def drawn(self) -> Array:
        """A^-½ z, which has the covariance A⁻¹."""
        along = np.vecdot(self.vectors, (self.vectors[:, 0] / np.sqrt(self.values))[:, None])
        shares = _ratio(along * self.norms[:, :1], self.norms).T[:, :, None]
        parts = (share * row for share, row in zip(shares, self.residuals(), strict=True))
        total = next(parts)
        for part in parts:
            total += part
        return total


def _dots(one: Array, other: Array) -> Array:
    return np.einsum("sj,sj->s", one, other)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)
