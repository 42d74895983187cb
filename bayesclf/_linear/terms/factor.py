"""A categorical column as one term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import HEAVY, Tail, column, side_by_side
from bayesclf._linear.terms.columns import Run
from bayesclf._tables.blocks import as_dense

_MOST_GUARDED = 10  # levels, as of a treatment. More are pooled, and are no one's single question


def _level_tail(n_levels: int) -> Tail:
    """A rare level has no wider a unit than the others, so only its tails let a strong effect through.

    Over many levels, tails with no mean would overstate the factor's variance and so inflate the
    other terms. There they lighten to a column's.
    """
    return Tail(HEAVY.df - 1.5 / (1 + (n_levels / 30) ** 4), 0.75)


@dataclass(frozen=True)
class _Factor(Run):
    @property
    def tails(self) -> tuple[Tail | None, Tail | None]:
        return HEAVY, _level_tail(self.width + 1)

    def guarded(self) -> list[Array]:
        return [np.arange(self.size)] if self.width < _MOST_GUARDED else []


@dataclass(frozen=True)
class AgainstFirst(_Factor):
    """The first level's effect is zero, as it must be without an intercept."""


@dataclass(frozen=True)
class Levels(_Factor):
    """Every level has an effect under the same prior, and so has a level not seen in training.

    The coefficients are the later levels' effects less the first's.
    """

    unseen: int  # the encoded column that marks unseen levels
    first_name: str
    unseen_name: str

    @cached_property
    def contrasts(self) -> Matrix:
        columns = np.outer(np.arange(1, self.width + 1), [0, 1]).ravel()
        cells = np.tile([-1.0, 1.0], self.width), columns, 2 * np.arange(self.width + 1)
        return sparse.csr_array(cells, shape=(self.width, self.size))

    @property
    def size(self) -> int:
        return self.width + 2

    def weight_names(self, encoded: Sequence[str]) -> Sequence[str]:
        return [self.first_name, *self.names(encoded), self.unseen_name]

    def columns(self, X: Matrix) -> Matrix:
        later, unseen = self.features(X), as_dense(X[:, self.unseen : self.unseen + 1])
        return side_by_side([1 - unseen - later @ np.ones((self.width, 1)), later, unseen])

    def settled(self, variances: Array) -> Array:
        return np.append(variances[:-1], variances[:-1].mean())

    def origin(self) -> Array:
        return np.eye(1, self.size)[0]

    def features_of(self, columns: Array) -> Array:
        return columns[1:-1]


@dataclass(frozen=True)
class TwoLevels(Run):
    """The same model for two levels, in their difference, so that it fits as a 0/1 column does.

    An unseen level differs from their midpoint with 3/4 of the variance of their difference.
    """

    unseen: int
    unseen_name: str

    @cached_property
    def contrasts(self) -> Matrix:
        return np.array([[1.0, 0.0]])

    def weight_names(self, encoded: Sequence[str]) -> Sequence[str]:
        return [*self.names(encoded), self.unseen_name]

    def columns(self, X: Matrix) -> Matrix:
        unseen = X[:, self.unseen : self.unseen + 1]
        return side_by_side([self.features(X) + unseen / 2, unseen * np.sqrt(0.75)])

    def guarded(self) -> list[Array]:
        return [np.arange(1)]

    def features_of(self, columns: Array) -> Array:
        return columns[:1]


@dataclass(frozen=True)
class Pooled(Run):
    """A formula's term with many levels, whose effects share one learned sd.

    They are measured from the first level's, which is so a part of them all.
    """

    has_common_part = True


@dataclass(frozen=True)
class EmptyCells(Run):
    """An interaction's cells that no training row is in. Each departs from what the other cells
    suggest by an effect that keeps its prior. The column at ``start`` has a code for each."""

    has_residual = True

    def _codes(self, X: Matrix) -> Array:
        return column(X, self.start).astype(int)

    def residual_variance(self, X: Matrix, columns: Matrix) -> Array:
        return 1.0 * (self._codes(X) > 0)

    def residual_draws(self, X: Matrix, count: int, seed: int) -> Array:
        cells, rows = np.unique(self._codes(X), return_inverse=True)
        draws = [np.random.default_rng([seed, code]).standard_normal(count) for code in cells]
        return (np.transpose(draws) * (cells > 0))[:, rows]
