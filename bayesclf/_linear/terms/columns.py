"""Columns of the encoded table, taken as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import HEAVY, NORMAL_DF, Tail, Term


@dataclass(frozen=True)
class Run(Term):
    """The neighbouring columns from ``start`` up to ``stop``."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    def names(self, encoded: Sequence[str]) -> Sequence[str]:
        return encoded[self.start : self.stop]

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [(self.start,)] * self.size

    def features(self, X: Matrix) -> Matrix:
        return X if self.width == X.shape[1] else X[:, self.start : self.stop]


@dataclass(frozen=True)
class Numeric(Run):
    """One term for each column, held together so that thousands of them cost no more than one."""

    shares_unit: bool = False  # as the columns of a sparse matrix do

    @property
    def _crowding(self) -> float:
        """How far the columns are taken for many of one kind, such as words."""
        return self.shares_unit * (self.width / 150) ** 2

    @property
    def tails(self) -> tuple[Tail | None, Tail | None]:
        """Under one unit, the data speak mostly of the commonest columns. Among thousands of words,
        heavy tails would let those few escape and crowd out the rest, so the tails lighten."""
        df = HEAVY.df + self._crowding
        return None, Tail.of(df) if df < NORMAL_DF else None

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [(j,) for j in range(self.start, self.stop)]

    def units(self, sd: Array, standard: Array) -> Array:
        """A few sparse columns each keep their own, and thousands have the shared one."""
        if not self.shares_unit:
            return standard
        ratio = np.divide(sd, standard, out=np.ones(len(sd)), where=sd > 0)
        return standard * ratio ** (1 / (1 + self._crowding))

    def guarded(self) -> list[Array]:
        return list(np.arange(self.width)[:, None])
