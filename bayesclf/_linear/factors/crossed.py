"""The factor of groups' effects, where those beside the largest group are too many for a dense one.

The largest group is eliminated exactly. What that leaves, the Schur complement, is known by its
products, and preconditioned by each level's own block. So two nested groups are still exact.
Otherwise the log determinant and the variances have Monte Carlo error, from probes that are fixed,
so that they are smooth in the parameters (Kündig and Sigrist 2025, arXiv:2505.09552).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE, Factor
from bayesclf._linear.factors.block_sparse import (
    BlockSparse,
    block_diagonal,
    eliminated,
    inverse_roots,
)
from bayesclf._linear.factors.selected import Entries, Scattered, is_worth_selecting
from bayesclf._linear.rows.effects import Columns
from bayesclf._linear.terms.spread import Spread
from bayesclf._numerics import krylov
from bayesclf._tables.blocks import row_blocks

_PROBES = 32
_PRECISE = 16  # times as many, for the variances that are reported
_TOL = 1e-7  # so small that differences of the results give their derivatives


def effects_factor(columns: Columns, curvature: Array, terms: Sequence[Spread]) -> BlockSparse:
    """Of I + Zᵀ W Z. Any groups come first among the ``terms``, and the largest first of all."""
    if is_crossed(terms, curvature.shape[1]):
        return Crossed(columns, curvature, terms)
    shape = (terms[0].count, terms[0].width) if columns.n_sparse else (0, 0)
    return BlockSparse.of_effects(columns, curvature, *shape)


def is_crossed(terms: Sequence[Spread], n_scores: int) -> bool:
    """Whether these terms' factor is matrix-free."""
    if not terms or not terms[0].effects:
        return False
    first, *others = (term.count * term.width * n_scores for term in terms)
    return sum(others) > MOST_DENSE or not is_worth_selecting(first, sum(others), 10 * _PROBES)


class _Schur(Factor):
    """Of ``rest`` - ``border`` borderᵀ, whose terms have these (levels, weights of a level).

    With T the inverse root of its diagonal blocks, it works on A = Tᵀ (that) T.
    """

    def __init__(self, rest: Matrix, border: Matrix, shapes: list[tuple[int, int]]) -> None:
        self.roots, start = [], 0
        for count, size in shapes:
            blocks, stop = np.empty((count, size, size)), start + count * size
            for a, b in product(range(size), repeat=2):
                one, other = slice(start + a, stop, size), slice(start + b, stop, size)
                taken = (border[one] * border[other]).sum(axis=1)
                blocks[:, a, b] = rest[one, other].diagonal() - taken
            self.roots.append(inverse_roots(blocks).roots)
            start = stop
        self.root = sparse.block_diag([block_diagonal(own) for own in self.roots], "csr")
        self._rest, self._border = self.root.T @ rest @ self.root, self.root.T @ border

    def times(self, rows: Array) -> Array:
        return (self._rest @ rows.T - self._border @ (self._border.T @ rows.T)).T

    def solve(self, gradient: Array) -> Array:
        white = (self.root.T @ gradient.reshape(len(gradient), -1)).T
        return (self.root @ krylov.solve(self.times, white, 1e-10).T).reshape(gradient.shape)

    def white_draws(self, noise: Array, tol: float) -> tuple[Array, Array]:
        """A^-½ z for each row z, and zᵀ log(A) z less zᵀ (A - I) z, which has a mean of zero."""
        draws, logs = np.empty_like(noise), np.empty(len(noise))
        for rows in row_blocks(len(noise), noise.shape[1], cells=500_000):
            found = krylov.Lanczos.of(self.times, np.asfortranarray(noise[rows]), tol)
            draws[rows] = found.drawn()
            logs[rows] = found.quadratic(np.log(found.values) - found.values + 1)
        return draws, logs

    @cached_property
    def probed(self) -> tuple[Array, Array]:
        size = self.root.shape[0]
        return self.white_draws(krylov.signs(_PROBES, size, 0), _TOL * np.sqrt(size))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum() - self.probed[1].mean() / 2)


class Crossed(BlockSparse):
    _schur: _Schur

    def __init__(self, columns: Columns, curvature: Array, terms: Sequence[Spread]) -> None:
        m = curvature.shape[1]
        levels, border, rest = eliminated(columns, curvature, terms[0].count, terms[0].width)
        shapes = [(term.count, term.width * m) for term in terms[1:]]
        super().__init__(levels, border, _Schur(rest, border, shapes))

    def color(self, noise: Array) -> Array:
        white = self._schur.white_draws(noise[:, self._others], 1e-3)[0]
        return self._completed(noise[:, self._levels.at], white @ self._schur.root.T)

    @cached_property
    def selected(self) -> Entries:
        return self._estimated(self._schur.probed[0])

    def precisely_selected(self) -> Entries:
        probes = krylov.signs(_PRECISE * _PROBES, len(self._others), 0)
        return self._estimated(self._schur.white_draws(probes, 1e-2)[0])

    def _estimated(self, white: Array) -> Entries:
        """A level's covariance is that given all the other weights, which is exact, plus that of
        its mean given them, over the draws (Sidén et al. 2018)."""
        schur, own = self._schur, self._levels.blocks.roots
        draws = self._completed(np.zeros(1), white @ schur.root.T)
        means = (white - schur.times(white)) @ schur.root.T
        blocks = [roots @ roots.swapaxes(1, 2) for roots in (own, *schur.roots)]
        return _Estimated(blocks, Scattered(draws), Scattered(means))


@dataclass(frozen=True)
class _Estimated:
    """Each term's ``blocks`` are conditional on the terms after the first, less the level itself."""

    blocks: list[Array]
    draws: Scattered  # of those terms' weights, and of the first's mean given them
    means: Scattered  # of each of their levels, given the others

    def of_levels(self, at: slice, size: int) -> Array:
        starts = np.cumsum([0, *(len(own) * own.shape[1] for own in self.blocks)]).tolist()
        own = self.blocks[starts.index(at.start)]
        if at.start == 0:
            return own + self.draws.of_levels(at, size)
        return own + self.means.of_levels(slice(at.start - starts[1], at.stop - starts[1]), size)

    def of_rows(self, columns: Columns, m: int) -> Array:
        first = self.blocks[0]
        width = first.shape[1] // m
        values, level = columns.values[:, :width], columns.index[:, 0] // width
        by_row = first.reshape(-1, width, m, width, m)[level]
        own = np.einsum("ni,niajb,nj->nab", values, by_row, values)
        return own + self.draws.of_rows(columns, m)
