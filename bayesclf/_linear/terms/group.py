"""An intercept, slopes or both, for each level of a group."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import Slots, Term, column
from bayesclf._tables.blocks import as_dense


@dataclass(frozen=True)
class Group(Term):
    """The column ``code`` holds each row's level, which is negative for one not seen before. The
    ``n_effects`` columns from ``start`` on hold what the effects multiply."""

    levels: tuple[object, ...]
    code: int
    start: int
    n_effects: int

    @property
    def width(self) -> int:
        return len(self.levels) * self.n_effects

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [(self.start + k, self.code) for k in range(self.n_effects)] * len(self.levels)

    def slots(self, X: Matrix) -> Slots:
        return self._codes(X), self._values(X)

    def _codes(self, X: Matrix) -> Array:
        return column(X, self.code).astype(int)

    def _values(self, X: Matrix) -> Array:
        return as_dense(X[:, self.start : self.start + self.n_effects])

    def features(self, X: Matrix) -> Matrix:
        """A new level's effects are zero on average."""
        codes, k = self._codes(X)[:, None], self.n_effects
        values, places = self._values(X) * (codes >= 0), np.maximum(codes, 0) * k + np.arange(k)
        cells = values.ravel(), places.ravel(), k * np.arange(len(codes) + 1)
        return sparse.csr_array(cells, shape=(len(codes), self.width))

    def new_variance(self, X: Matrix, covariances: Array) -> Array | float:
        """(draws, rows): what new levels add to each score, from the effects' ``covariances``."""
        if not (is_new := self._codes(X) < 0).any():
            return 0.0
        values = self._values(X) * is_new[:, None]
        products = (values[:, :, None] * values[:, None]).reshape(len(values), -1)
        return np.maximum(covariances.reshape(len(covariances), -1) @ products.T, 0.0)

    def add_new_effects(self, scores: Array, X: Matrix, root: Array, seed: list[int]) -> None:
        """To draws of the scores. Rows of one new level share its effects, and a row whose group is
        missing has its own."""
        codes, values = self._codes(X), self._values(X)
        rows, keys = np.flatnonzero(codes < 0), -2 * codes
        for row in np.flatnonzero(codes == -1):
            keys[row] = 2 * zlib.crc32(as_dense(X[row : row + 1]).tobytes()) + 1
        for key in np.unique(keys[rows]):
            own, shape = rows[keys[rows] == key], (len(scores), self.n_effects, scores.shape[1])
            noise = np.random.default_rng([*seed, key]).standard_normal(shape)
            scores[..., own] += noise.swapaxes(1, 2) @ root @ values[own].T
