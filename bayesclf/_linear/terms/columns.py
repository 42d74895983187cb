"""Columns of the encoded table, taken as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    def tails(self) -> tuple[Tail | None, Tail | None]:
        """Under one unit, the data speak mostly of the commonest columns. Among thousands of words,
        heavy tails would let those few escape and crowd out the rest, so the tails lighten."""
        df = HEAVY.df + self.shares_unit * (self.width / 150) ** 2
        return None, Tail.of(df) if df < NORMAL_DF else None

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [(j,) for j in range(self.start, self.stop)]

    def units(self, sd: Array, standard: Array) -> Array:
        return standard
