"""An exact factor at any number of levels of one categorical variable, be it a factor or a group.

No two levels meet in a row, so their Hessian is block-diagonal. Eliminating them leaves a dense Hessian
of the other weights alone, the Schur complement.

That holds for a factor's indicators only without their centring. The centring moves into the
intercept, which is a shear of determinant 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import Dense, Factor, factorise
from bayesclf._core.gaussian import Blocks, Full
from bayesclf._linear.factors.selected import Entries, Selected
from bayesclf._linear.rows.effects import Columns
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.linalg import inverse
from bayesclf._tables.blocks import CACHED_CELLS, as_dense, row_blocks, threaded
from bayesclf._tables.design import Design
from bayesclf._tables.indicators import Indicators


@dataclass(frozen=True)
class Levels:
    """The root of the levels' covariance, given the other columns' weights.

    A prior on the intercept ties the levels together, by narrowing a few orthonormal ``directions``.
    """

    start: int  # the first one's column
    shift: Array
    blocks: Blocks
    directions: Array
    narrowing: Array

    @cached_property
    def _is_plain(self) -> bool:
        return not self.shift.any() and bool(np.all(self.narrowing == 1))

    @property
    def at(self) -> slice:
        m = len(self.narrowing)
        return slice(self.start * m, self.start * m + self.blocks.rank)

    def _narrowed(self, rows: Array) -> Array:
        if np.all(self.narrowing == 1):  # which spares two copies of a large border
            return rows
        return rows + (rows @ self.directions * (self.narrowing - 1)) @ self.directions.T

    def whiten(self, rows: Array) -> Array:
        """The root's transpose, applied to each row."""
        return self._narrowed(self.blocks.pull(rows))

    def pull(self, gradients: Array) -> Array:
        """The transpose of ``add_colored``."""
        if self._is_plain:
            return self.blocks.pull(gradients[:, self.at])
        sheared = self.shift[:, None] * gradients[:, None, -len(self.narrowing) :]
        return self.whiten(gradients[:, self.at] - sheared.reshape(len(gradients), -1))

    def add_colored(self, noise: Array, xs: Array) -> Array:
        """Add the root times ``noise`` to whole vectors, and undo the shear."""
        if self._is_plain:
            xs[:, self.at] += self.blocks.color(noise)
            return xs
        m, own = len(self.narrowing), self.blocks.color(self._narrowed(noise))
        xs[:, self.at] += own
        xs[:, -m:] -= self.shift @ own.reshape(len(own), -1, m)
        return xs

    def of_scores(self, design: Design) -> Array:
        own = design.columns(slice(self.start, self.start + len(self.shift)))
        own = own.moved(-design[:1].dense()[0, -1] * self.shift)
        lost = self.blocks.color((self.directions * np.sqrt(1 - self.narrowing**2)).T)
        return self.blocks.of_scores(own) - Full(lost.T).of_scores(own)

    def variances(self, size: int) -> Array:
        m, result = len(self.narrowing), np.zeros(size)
        lost = self.blocks.color((self.directions * np.sqrt(1 - self.narrowing**2)).T)
        result[self.at] = self.blocks.variances() - np.sum(lost**2, axis=0)
        result[-m:] += np.sum(self.whiten(np.kron(self.shift, np.eye(m))) ** 2, axis=1)
        return result


@dataclass(frozen=True)
class Bordered:
    """A ``Covariance``: that of the ``levels``, plus a dense part of low rank."""

    levels: Levels
    border: Full
    whole_log_volume: float

    @property
    def rank(self) -> int:
        return len(self.border.root)

    def color(self, noise: Array) -> Array:
        dense = self.border.rank
        return self.levels.add_colored(noise[:, dense:], self.border.color(noise[:, :dense]))

    def pull(self, gradients: Array) -> Array:
        return np.hstack([self.border.pull(gradients), self.levels.pull(gradients)])

    def log_volume(self) -> float:
        return self.whole_log_volume

    def variances(self) -> Array:
        return self.levels.variances(self.rank) + self.border.variances()

    def of_scores(self, design: Design) -> Array:
        return self.levels.of_scores(design) + self.border.of_scores(design)

    def scaled(self, factor: float) -> "Bordered":
        levels = replace(self.levels, blocks=self.levels.blocks.scaled(factor))
        volume = self.whole_log_volume + self.rank * np.log(factor)
        return Bordered(levels, self.border.scaled(factor), float(volume))


class BlockSparse(Factor):
    """``border`` is the Hessian between the other weights and the whitened ``levels``."""

    def __init__(self, levels: Levels, border: Matrix, schur: Factor) -> None:
        self._levels, self._border, self._size = levels, border, sum(border.shape)
        self._others = np.r_[: levels.at.start, levels.at.stop : self._size]
        self._schur, self.definite = schur, schur.definite

    @classmethod
    def of_effects(cls, columns: Columns, curvature: Array, count: int, width: int) -> Self:
        """Of I + Zᵀ W Z, whose first ``count`` blocks of ``width`` columns are a group's levels."""
        levels, border, rest = eliminated(columns, curvature, count, width)
        schur = rest.toarray()
        schur -= as_dense(border @ border.T)
        return cls(levels, border, factorise(schur))

    @classmethod
    def of_indicators(cls, linear: Linear, indicators: Indicators, curvature: Array) -> Self:
        (_, m), n, run = linear.shape, len(curvature), indicators.run
        others = linear.part(indicators.other_columns, indicators.others)
        by_row = curvature.reshape(n, m * m) * linear.rows.weights[:, None]
        own = (indicators.levels.power(2) @ by_row).reshape(-1, m, m)
        own += linear.precision[run, None, None] * np.eye(m)
        blocks = inverse_roots(own)
        mixed = np.array(
            [indicators.others.cross_sparse(indicators.levels, weights) for weights in by_row.T]
        )
        mixed = (
            mixed.reshape(m, m, -1, others.shape[0]).transpose(3, 1, 2, 0).reshape(others.size, -1)
        )

        tie = np.zeros((m, blocks.rank))
        if linear.anchor is not None and others.anchor is not None and linear.precision[-1] > 0:
            root = np.sqrt(linear.precision[-1])
            tie = root * np.kron(linear.anchor[run] - indicators.shift, np.eye(m))
            mixed += root * np.kron(others.anchor[:, None], np.eye(m)) @ tie
        directions, sizes, _ = np.linalg.svd(blocks.pull(tie).T, full_matrices=False)

        levels = Levels(run.start, indicators.shift, blocks, directions, 1 / np.hypot(1, sizes))
        border, rest = levels.whiten(mixed), others.add_prior(others.gram(curvature))
        return cls(levels, border, factorise(rest - border @ border.T))

    def _completed(self, noise: Array, others: Array) -> Array:
        """Whole vectors, from their values in the other columns."""
        xs = np.zeros((len(others), self._size))
        xs[:, self._others] = others
        return self._levels.add_colored(noise - others @ self._border, xs)

    def solve(self, gradient: Array) -> Array:
        """Of a vector, or of each column of a matrix."""
        columns = gradient[:, None] if gradient.ndim == 1 else gradient
        white = self._levels.pull(columns.T)
        others = self._schur.solve(columns[self._others] - self._border @ white.T)
        return self._completed(white, others.T).T.reshape(gradient.shape)

    def color(self, noise: Array) -> Array:
        """Turn standard normal rows into rows whose covariance is the inverse."""
        return self._completed(noise[:, self._levels.at], noise[:, self._others] @ self._root)

    @property
    def log_volume(self) -> float:
        own = np.log(np.diagonal(self._levels.blocks.roots, axis1=1, axis2=2)).sum()
        return float(own + np.log(self._levels.narrowing).sum() + self._schur.log_volume)

    @cached_property
    def _root(self) -> Array:
        assert isinstance(self._schur, Dense)
        return self._schur.covariance.root.T

    @cached_property
    def covariance(self) -> Bordered:
        border = Full(self._completed(np.zeros(1), self._root).T)
        return Bordered(self._levels, border, self.log_volume)

    @cached_property
    def selected(self) -> Entries:
        """Of a group's factor, which has no shear."""
        assert isinstance(self._schur, Dense)
        roots, rest = self._levels.blocks.roots, inverse(self._schur.lower)
        size = roots.shape[1]
        slopes = _by_level(-roots, self._border.T)  # of the levels' weights on the others
        across, blocks = _times(slopes, rest), roots @ roots.swapaxes(1, 2)
        for a, b in product(range(size), repeat=2):
            part = slopes[b::size] if size > 1 else slopes
            blocks[:, a, b] += _row_dots(part, across[a::size])
        return Selected(blocks, across, rest)

    def precisely_selected(self) -> Entries:
        """For a report, where ``selected`` may be only good enough for a search."""
        return self.selected


def eliminated(
    columns: Columns, curvature: Array, count: int, width: int
) -> tuple[Levels, Matrix, sparse.csr_array]:
    """I + Zᵀ W Z in three parts: its first ``count`` levels, their border and the rest."""
    m, hessian = curvature.shape[1], columns.gram(curvature)
    size, end = width * m, count * width * m
    top, blocks = hessian[:end], np.tile(np.eye(size), (count, 1, 1))
    own = top[:, :end].tocoo()
    blocks[own.row // size, own.row % size, own.col % size] += own.data
    roots = inverse_roots(blocks)
    border = _by_level(roots.roots.swapaxes(1, 2), dense_if_full(top[:, end:]))
    levels = Levels(0, np.zeros(count * width), roots, np.zeros((end, m)), np.ones(m))
    return levels, border.T, hessian[end:, end:] + sparse.eye_array(hessian.shape[0] - end)


def _times(matrix: Matrix, dense: Array) -> Array:
    if not sparse.issparse(matrix):
        return matrix @ dense
    result = np.empty((matrix.shape[0], dense.shape[1]))

    def fill(rows: slice) -> None:
        result[rows] = matrix[rows] @ dense

    threaded(fill, row_blocks(len(result), dense.shape[1], 2 * CACHED_CELLS))
    return result


def _row_dots(matrix: Matrix, dense: Array) -> Array:
    if not sparse.issparse(matrix):
        return np.vecdot(matrix, dense)
    cells = matrix.tocoo()
    return np.bincount(cells.row, cells.data * dense[cells.row, cells.col], len(dense))


def _by_level(blocks: Array, matrix: Matrix) -> Matrix:
    """The block-diagonal matrix of these ``blocks``, times another."""
    if not sparse.issparse(matrix):
        return (blocks @ matrix.reshape(*blocks.shape[:2], matrix.shape[1])).reshape(matrix.shape)
    return block_diagonal(blocks) @ matrix


def block_diagonal(blocks: Array) -> sparse.csr_array:
    cells = blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)
    return sparse.bsr_array(cells, shape=(len(blocks) * blocks.shape[1],) * 2).tocsr()


def inverse_roots(blocks: Array) -> Blocks:
    """Triangular ones."""
    if blocks.shape[1] == 1:
        return Blocks(blocks**-0.5)
    return Blocks(np.linalg.inv(np.linalg.cholesky(blocks)).swapaxes(1, 2))


def dense_if_full(matrix: sparse.csr_array) -> Matrix:
    """In whichever form has the faster products."""
    return matrix.toarray() if np.prod(matrix.shape) <= 12 * matrix.nnz + 5000 else matrix
