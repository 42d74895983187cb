"""Columns of the encoded table, taken as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import HEAVY, NORMAL_DF, Tail, Term

_MOST_RATIO = 10.0  # of a sparse column's sd, to that of the √d-th largest of d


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
        """A few sparse columns each keep their own, and thousands have a shared one.

        A column far larger than the commonest words is of another kind, such as an age. It counts
        as no larger than that, or it would take the whole prior and leave them nothing.
        """
        if not self.shares_unit or not len(sds := np.sort(sd[sd > 0])[::-1]):
            return standard
        most = _MOST_RATIO * sds[min(int(np.sqrt(len(sds))), len(sds) - 1)]
        if sds[0] > most:
            shared = most * np.sqrt(np.mean(np.minimum(sds / most, 1) ** 2))
            standard = shared * np.maximum(sd / most, 1)
        ratio = np.divide(sd, standard, out=np.ones(len(sd)), where=sd > 0)
        return standard * ratio ** (1 / (1 + self._crowding))

    def guarded(self) -> list[Array]:
        return list(np.arange(self.width)[:, None])
