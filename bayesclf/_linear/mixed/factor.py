"""The Hessian of the effects, with the largest group's levels eliminated."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import factorise
from bayesclf._core.gaussian import Blocks
from bayesclf._linear.mixed.columns import Columns
from bayesclf._numerics.linalg import inverse_root
from bayesclf._tables.blocks import check_size


def dense_if_full(matrix: sparse.csr_array) -> Matrix:
    """In whichever form has the faster products."""
    return matrix.toarray() if np.prod(matrix.shape) <= 12 * matrix.nnz + 5000 else matrix


class Eliminated:
    """I + Zᵀ W Z, whose first ``count`` blocks of ``width`` columns do not touch one another.

    What is left once they are eliminated, the Schur complement, is dense.
    """

    def __init__(self, columns: Columns, curvature: Array, count: int, width: int) -> None:
        self.columns, self.curvature, self._width = columns, curvature, width
        size, hessian = width * curvature.shape[1], columns.gram(curvature)
        end = self._end = count * size
        top, blocks = hessian[:end], np.tile(np.eye(size), (count, 1, 1))
        own = top[:, :end].tocoo()
        blocks[own.row // size, own.row % size, own.col % size] += own.data
        lower = np.linalg.cholesky(blocks)
        self._inverses = np.linalg.inv(blocks)
        index = np.arange(end).reshape(count, 1, size).repeat(size, axis=1)
        cells = self._inverses.ravel(), index.ravel(), size * np.arange(end + 1)
        self._inverse = sparse.csr_array(cells, shape=(end, end))
        border = dense_if_full(top[:, end:])
        self._regression = self._inverse @ border
        schur = hessian[end:, end:].toarray() - border.T @ self._regression
        schur.flat[:: len(schur) + 1] += 1
        self._schur = factorise(np.asarray(schur))
        self.definite = self._schur.definite
        self._blocks_volume = -np.log(np.diagonal(lower, axis1=1, axis2=2)).sum()

    @property
    def log_volume(self) -> float:
        return float(self._blocks_volume + self._schur.log_volume)

    def solve(self, gradient: Array) -> Array:
        """Of a vector, or of each column of a matrix."""
        first, end = gradient[: self._end], self._end
        rest = self._schur.solve(gradient[end:] - self._regression.T @ first)
        return np.concatenate([self._inverse @ first - self._regression @ rest, rest])

    def color(self, noise: Array) -> Array:
        """Turn standard normal rows into rows whose covariance is the inverse."""
        first, rest = np.split(noise, [self._end], axis=1)
        rest = self._schur.covariance.color(rest) if rest.size else rest
        first = Blocks(np.linalg.cholesky(self._inverses)).color(first) if self._end else first
        return np.hstack([first - (self._regression @ rest.T).T, rest])

    @cached_property
    def _covariances(self) -> tuple[Array, Array, Array]:
        """Parts of the inverse: the blocks, their covariance with the rest, and the rest's own."""
        what = "The covariance of the largest group's effects with the other groups'"
        check_size(np.prod(self._regression.shape), what, "Use fewer levels.")
        root = inverse_root(self._schur.lower)  # type: ignore[union-attr]
        rest, blocks = root @ root.T, self._inverses.copy()
        across, size = self._regression @ -rest, blocks.shape[1]
        for a, b in product(range(size), repeat=2):
            part = self._regression[b::size] if size > 1 else self._regression
            blocks[:, a, b] -= (part * across[a::size]).sum(axis=1)
        return blocks, across, rest

    def level_covariances(self, at: slice, size: int) -> Array:
        """The diagonal blocks (levels, size, size) of the inverse, for one term's weights."""
        blocks, _, rest = self._covariances
        if at.start < self._end:
            return blocks
        index = np.arange(at.start, at.stop).reshape(-1, size) - self._end
        return rest[index[:, :, None], index[:, None]]

    def row_covariance(self) -> Array:
        """Of each row's scores, (rows, scores, scores)."""
        (blocks, across, rest), columns = self._covariances, self.columns
        m, width, dense = self.curvature.shape[1], self._width, columns.dense
        values, level = columns.values.T, columns.index[:, 0] // width if width else 0
        index = columns.index.T * m
        start = columns.n_sparse * m - self._end  # of the dense columns, among the rest
        half = np.zeros((len(dense), m, m))  # with its transpose, the whole
        for a, b in product(range(m), repeat=2):
            total = half[:, a, b]
            for i, j in product(range(len(values)), repeat=2):
                if j < width <= i:
                    continue
                if j < width:
                    entry = blocks[level, i * m + a, j * m + b] / 2
                elif i < width:
                    entry = across[index[i] + a, index[j] + b - self._end]
                else:
                    entry = rest[index[i] + a - self._end, index[j] + b - self._end] / 2
                total += values[i] * values[j] * entry
            if dense.size:
                with_dense = np.vstack([across[a::m, start + b :: m], rest[a::m, start + b :: m]])
                spread = columns.matrix @ with_dense[: columns.n_sparse]
                total += np.vecdot(spread + dense @ with_dense[columns.n_sparse :] / 2, dense)
        return half + half.swapaxes(1, 2)
