"""A kernel as finite features, and whether it has any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeGuard

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bayesclf._base import Array, Matrix, check_number
from bayesclf._tables.blocks import check_size
from bayesclf._tables.items import Inputs
from bayesclf._types import TableLike
from bayesclf.errors import InferenceWarning, _warn
from bayesclf.kernels._algebra import Kernel
from bayesclf.kernels._given import KernelArgument, as_kernel

_MOST_CANDIDATES = 20_000


@dataclass(frozen=True)
class MercerCheck:
    """``ok`` where the Gram matrix has no eigenvalue below zero, rounding error aside."""

    ok: bool
    min_eigenvalue: float
    max_eigenvalue: float

    @classmethod
    def of(cls, eigenvalues: Array) -> Self:
        low, high = float(eigenvalues[0]), float(eigenvalues[-1])
        return cls(low >= -1e-6 * abs(high), low, high)


def check_mercer(kernel: KernelArgument, X: TableLike) -> MercerCheck:
    """The extreme eigenvalues of ``kernel``'s Gram matrix on ``X``. A negative one disproves it.

    >>> from bayesclf.kernels import Sigmoid
    >>> check_mercer(Sigmoid(1.0), [[1.0], [2.0]]).ok
    False
    """
    return MercerCheck.of(np.linalg.eigvalsh(_symmetric(as_kernel(kernel)(X))))


@dataclass(frozen=True)
class KernelFeatures:
    """φ(x) = k(x, centres) mix, with φ(x)·φ(x') = k(x, x') within the centres' span."""

    kernel: Kernel
    centres: Matrix
    mix: Array
    note: str | None = None  # how it differs from the kernel, if it does

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, weights: Array, rank: int) -> Self:
        notes, used = [], min(rank, X.shape[0])
        check_size(used**2, f"A kernel on {used:,} rows", "Pass a smaller rank.")
        if rank < (n := X.shape[0]):
            X = X[_pivots(kernel, X, weights, rank)]
            notes.append(
                f"The kernel is approximated on {X.shape[0]:,} of the {n:,} rows; see rank."
            )
        values, vectors = np.linalg.eigh(_symmetric(kernel._blocked(X, X)))
        if not (mercer := MercerCheck.of(values)).ok:
            notes.append(
                f"The kernel is indefinite: its Gram matrix has eigenvalues from "
                f"{mercer.min_eigenvalue:.3g} to {mercer.max_eigenvalue:.3g}. The negative part "
                "is dropped."
            )
            _warn(notes[-1], InferenceWarning)
        # Next to dropped negative eigenvalues, small positive ones would amplify new rows wildly.
        real = np.flatnonzero(values > max(1e-14 * values[-1], -1e-3 * values[0], 0))[::-1]
        if not len(real):
            raise ValueError(
                f"{kernel!r} has no positive part on these rows, so it cannot fit them."
            )
        if len(real) < len(values) and mercer.ok and values[-1] > 1e12:
            notes.append(
                f"The Gram matrix's eigenvalues reach {values[-1]:.0e}, so rounding error may hide "
                "the columns of smaller scale. Standardise the columns."
            )
            _warn(notes[-1], InferenceWarning)
        mix = vectors[:, real] / np.sqrt(values[real])
        return cls(kernel, kernel._compact(X), mix, " ".join(notes) or None)

    def mapped(self, X: Matrix) -> Array:
        return self.kernel._times(X, self.centres, self.mix)

    def residual_variance(self, X: Matrix, inside: Array) -> Array:
        """What the features ``inside`` leave of k(x, x)."""
        return np.maximum(self.kernel.diagonal(X) - np.einsum("nr,nr->n", inside, inside), 0)

    def residual_draws(self, X: Matrix, count: int, seed: int) -> Array:
        """Each row's marginal is exact. Rows are correlated as their features are, not exactly."""
        inside = self.mapped(X)
        variance = self.residual_variance(X, inside)
        directions = np.column_stack([inside, np.full(len(inside), 1e-100)])
        directions *= (np.sqrt(variance) / np.linalg.norm(directions, axis=1))[:, None]
        return (
            np.random.default_rng(seed).standard_normal((count, directions.shape[1])) @ directions.T
        )


class Features(TransformerMixin, BaseEstimator):
    """At most ``rank`` features whose inner products approximate ``kernel``.

    They let a linear model, such as ``StructuredSVM``, act as a kernel one. ``X`` is a matrix, or
    a list of matrices (sequences), which comes back as a list.
    """

    def __init__(self, kernel: KernelArgument, rank: int = 500) -> None:
        self.kernel = kernel
        self.rank = rank

    def fit(self, X: TableLike, y: object = None) -> Self:
        check_number("rank", self.rank, at_least=1, whole=True)
        given = np.vstack(X) if _are_sequences(X) else X
        self._inputs = Inputs.learn(given)
        rows = self._inputs.read(given)
        weights = np.ones(rows.shape[0])
        self.kernel_ = as_kernel(self.kernel)._plan(rows, weights).by_rule
        self._features = KernelFeatures.of(self.kernel_, rows, weights, self.rank)
        return self

    def transform(self, X: TableLike) -> Array | list[Array]:
        check_is_fitted(self)
        if not _are_sequences(X):
            return self._features.mapped(self._inputs.read(X))
        return np.split(
            self._features.mapped(self._inputs.read(np.vstack(X))),
            np.cumsum([len(x) for x in X])[:-1],
        )


def _are_sequences(X: object) -> TypeGuard[Sequence[Array]]:
    return isinstance(X, list | tuple) and len(X) > 0 and getattr(X[0], "ndim", 0) == 2


def _symmetric(gram: Array) -> Array:
    if gram.shape != gram.T.shape or np.abs(gram - gram.T).max() > 1e-5 * np.abs(gram).max():
        raise ValueError(
            "The Gram matrix of the rows with themselves must be square and symmetric."
        )
    return gram


def _pivots(kernel: Kernel, X: Matrix, weights: Array, rank: int) -> Array:
    """Randomly pivoted Cholesky: pick rows by the variance that earlier picks leave unexplained.

    Always taking the worst row would spend the basis on outliers.
    """
    rng = np.random.default_rng(0)
    pool = np.sort(rng.permutation(X.shape[0])[: max(rank, min(20 * rank, _MOST_CANDIDATES))])
    X, weights = X[pool], weights[pool]
    left, factor = np.abs(kernel.diagonal(X)), np.empty((rank, len(pool)))
    floor, chosen = 1e-12 * left.max(), list[int]()
    while len(chosen) < rank and (chance := weights * left * (left > floor)).any():
        batch = np.unique(
            rng.choice(len(pool), min(32, rank - len(chosen)), p=chance / chance.sum())
        )
        known = len(chosen)
        rows = kernel._blocked(X[batch], X) - factor[:known, batch].T @ factor[:known]
        for pivot, row in zip(batch, rows, strict=True):
            row -= factor[known : len(chosen), pivot] @ factor[known : len(chosen)]
            if row[pivot] > floor:
                factor[len(chosen)] = row / np.sqrt(row[pivot])
                left = np.maximum(left - factor[len(chosen)] ** 2, 0)
                chosen.append(pivot)
            left[pivot] = 0.0
    return pool[chosen or [0]]
