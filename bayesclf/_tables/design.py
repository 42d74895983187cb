"""A design matrix, dense or sparse, and the products that linear models need."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import CACHED_CELLS, recentred, row_blocks, threaded, with_data

_SMALL = 1_000_000  # cells below which a sparse matrix is faster dense
_MOST_COPIED = 20_000_000


@dataclass(frozen=True)
class Design:
    """Z = matrix + shift, with ``shift`` added to every row so that centring keeps sparsity."""

    matrix: Matrix
    shift: Array | None = None  # None for a dense matrix

    @classmethod
    def of(cls, X: Matrix, center: Array, multiplier: Array, constant: float | None) -> "Design":
        """(X - center) * multiplier, and then a column of ``constant`` unless that is None."""
        n, d = X.shape
        extra = [] if constant is None else [constant]
        if sparse.issparse(X) and n * d > max(_SMALL, 4 * X.nnz):
            # Products would cancel against a large shift, so such a column is centred in place.
            far = np.abs(center * multiplier) > 100
            X, center = recentred(X, center * far), center * ~far
            data = np.empty(X.nnz)

            def scale(cells: slice) -> None:
                np.multiply(multiplier.take(X.indices[cells]), X.data[cells], out=data[cells])

            threaded(scale, row_blocks(X.nnz, 1, cells=4 * CACHED_CELLS))
            matrix = sparse.csr_array((data, X.indices, X.indptr), shape=(n, d + len(extra)))
            return cls(matrix, np.append(-center * multiplier, extra))
        # A tall design is stored by columns, so that every loop over it runs the long way.
        Z = np.empty((n, d + len(extra)), order="F" if n > 10 * d else "C")
        for rows in row_blocks(n, d, cells=CACHED_CELLS):
            block = Z[rows, :d]
            block[:] = X[rows].toarray() if sparse.issparse(X) else X[rows]
            block -= center
            block *= multiplier
        Z[:, d:] = extra
        return cls(Z)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def is_sparse(self) -> bool:
        return self.shift is not None

    @cached_property
    def single(self) -> "Design":
        """A dense one in float32."""
        return Design(self.matrix.astype(np.float32))

    def __getitem__(self, rows: Any) -> "Design":
        return Design(self.matrix[rows], self.shift)

    def columns(self, index: Array | slice) -> "Design":
        return Design(self.matrix[:, index], None if self.shift is None else self.shift[index])

    def moved(self, change: Array) -> "Design":
        """With ``change`` added to every row."""
        if self.shift is None:
            return Design(self.matrix + change)
        return Design(self.matrix, self.shift + change)

    def scaled(self, multiplier: Array) -> "Design":
        """With each column multiplied."""
        if self.shift is None:
            return Design(self.matrix * multiplier)
        A = self.matrix
        return Design(with_data(A, A.data * multiplier[A.indices]), self.shift * multiplier)

    def dense(self) -> Array:
        return self.matrix if self.shift is None else self.matrix.toarray() + self.shift

    def scores(self, coefficients: Array) -> Array:
        """W Zᵀ: (k, columns) to (k, rows)."""
        if self.shift is None:
            return coefficients @ self.matrix.T
        scores = self.matrix @ coefficients.T
        scores += coefficients @ self.shift
        return scores.T

    def pull(self, by_row: Array) -> Array:
        """R Z: (k, rows) to (k, columns)."""
        pulled = by_row @ self.matrix
        if self.shift is not None:  # in the order in which SciPy lays its product out
            pulled += np.dot(self.shift[:, None], by_row.sum(axis=1)[None]).T
        return pulled

    def gram(self, weights: Array) -> Array:
        """Zᵀ diag(weights) Z."""
        if self.shift is None:
            if len(blocks := list(row_blocks(*self.shape, cells=_MOST_COPIED))) > 1:
                return reduce(np.add, (self[rows].gram(weights[rows]) for rows in blocks))
            if weights.min() < 0:
                return (self.matrix.T * weights) @ self.matrix
            scaled = self.matrix * np.sqrt(weights)[:, None]
            return scaled.T @ scaled  # NumPy sees the symmetry and halves the work
        inner = (self.matrix.T @ self.matrix.multiply(weights[:, None])).toarray()
        mixed = np.outer(weights @ self.matrix + 0.5 * weights.sum() * self.shift, self.shift)
        return inner + mixed + mixed.T

    def cross(self, other: "Design") -> Array:
        """Z Oᵀ: the inner product of each row with each of ``other``."""
        if other.shift is None:
            return self.scores(other.matrix).T
        if self.shift is None:
            return other.scores(self.matrix)
        inner = (self.matrix @ other.matrix.T).toarray()
        return inner + (self.matrix @ other.shift)[:, None] + other.scores(self.shift[None])

    def cross_sparse(self, by_row: Matrix, weights: Array) -> Array:
        """R diag(weights) Z, for a sparse R (k, rows)."""
        weighted = with_data(by_row, by_row.data * weights[by_row.indices])
        if self.shift is None:
            return weighted @ self.matrix
        return (weighted @ self.matrix).toarray() + np.outer(by_row @ weights, self.shift)

    def squared(self) -> "Design":
        """The design of squared entries."""
        if self.shift is None:
            return Design(self.matrix**2)
        A = self.matrix
        data = A.data * (A.data + 2 * self.shift[A.indices])
        return Design(sparse.csr_array((data, A.indices, A.indptr), shape=A.shape), self.shift**2)
