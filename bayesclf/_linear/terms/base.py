"""What every term offers, and a sum of terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.spread import Spread
from bayesclf._numerics.linalg import inverse_root
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.orthogonal import Recoding
from bayesclf.priors import Prior

Slots = tuple[Array | None, Array]  # see ``Term.slots``


@dataclass(frozen=True)
class Tail:
    """A factor on a variance, λ² ~ InverseGamma(df / 2, rate). It makes a Normal a Student t."""

    df: float
    rate: float

    @classmethod
    def of(cls, df: float) -> "Tail":
        """With mean 1."""
        return cls(df, df / 2 - 1)


HEAVY = Tail.of(3.0)
NORMAL_DF = 200.0  # from here on a Student t is a Normal, for every purpose


@dataclass(frozen=True)
class Term(ABC):
    """Adds ``features(X) @ coefficients`` to the score, for the encoded table ``X``.

    Users see the coefficients. The fit sees *weights* that are independent under the prior:
    coefficients = ``contrasts`` @ weights, and the same score is ``columns(X) @ weights``.
    A subclass needs only ``width`` and ``features``.

    The weights have a ``prior`` of a stated or learned scale, or else a ``spread``, whose sds are
    parameters of the model.
    """

    prior: Prior | None = field(default=None, kw_only=True)  # None for the model's default
    spread: Spread | None = field(default=None, kw_only=True)

    has_residual: ClassVar[bool] = False  # a part that its columns leave out, which keeps its prior
    has_common_part: ClassVar[bool] = False  # of all its weights, under the default prior

    @property
    def tails(self) -> tuple[Tail | None, Tail | None]:
        """Where scales are learned, the law of one for the whole term, and of one for each weight."""
        return HEAVY, None

    def settled(self, variances: Array) -> Array:
        """The weights' learned variances, with any that the data cannot tell filled in."""
        return variances

    def guarded(self) -> list[Array]:
        """The weights that the default prior guards against confounding, in blocks. The columns of
        a block do not count as one another's confounders."""
        return []

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def features(self, X: Matrix) -> Matrix: ...

    def names(self, encoded: Sequence[str]) -> Sequence[str]:
        """Of the coefficients, given those of the encoded table's columns."""
        return [f"component {k}" for k in range(self.width)]

    def reads(self) -> Sequence[tuple[int, ...]] | None:
        """The encoded columns behind each weight, by which ``explain`` splits the score. Without them
        it uses Shapley values."""
        return None

    def slots(self, X: Matrix) -> Slots:
        """Its columns without their zeros: each row's level, if it has levels, and its values."""
        return None, as_dense(self.columns(X))

    def precision(self) -> Array | None:
        """The coefficients' prior precision at scale 1, unless it is the identity."""
        return None

    @cached_property
    def contrasts(self) -> Matrix | None:
        """None for the identity."""
        precision = self.precision()
        return None if precision is None else inverse_root(np.linalg.cholesky(precision))

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.width if self.contrasts is None else self.contrasts.shape[1]

    def weight_names(self, encoded: Sequence[str]) -> Sequence[str]:
        return self.names(encoded)

    def columns(self, X: Matrix) -> Matrix:
        return self.features(X) if self.contrasts is None else self.features(X) @ self.contrasts

    def origin(self) -> Array:
        """The columns of a row whose features are zero, where the intercept is read."""
        return np.zeros(self.size)

    def features_of(self, columns: Array) -> Array:
        """The features of one row, from its columns."""
        return columns if self.contrasts is None else np.linalg.solve(self.contrasts.T, columns)

    def units(self, sd: Array, standard: Array) -> Array:
        """Divisors of the columns that give the term's share of the score a prior variance of 1.

        ``sd`` is the columns' own, and ``standard`` the unit of each as a term by itself.
        """
        return np.full(self.size, np.hypot.reduce(sd))

    def residual_variance(self, X: Matrix, columns: Matrix) -> Array:
        """At scale 1, given the term's own columns."""
        raise NotImplementedError

    def residual_draws(self, X: Matrix, count: int, seed: int) -> Array:
        """(count, rows), at scale 1."""
        raise NotImplementedError


@dataclass(frozen=True)
class Terms:
    """The score: the encoded table's column ``offset``, if any, plus a sum of terms.

    The columns, weights and coefficients of the ``fixed`` terms follow one another. The last
    ``n_slopes`` of those coefficients are the straight parts of smooths.
    """

    parts: tuple[Term, ...]
    recoding: Recoding | None = None  # a formula's, which ties the columns of different terms
    offset: int | None = None
    n_slopes: int = 0

    @cached_property
    def fixed(self) -> tuple[Term, ...]:
        return tuple(term for term in self.parts if term.spread is None)

    @cached_property
    def varying(self) -> tuple[tuple[Term, Spread], ...]:
        """The others, with their spreads: the groups from largest to smallest, and then the rest."""
        pairs = [(term, term.spread) for term in self.parts if term.spread is not None]
        return tuple(sorted(pairs, key=lambda pair: -pair[0].size if pair[1].effects else 0))

    @property
    def spreads(self) -> tuple[Spread, ...]:
        """In the order of ``varying``."""
        return tuple(spread for _, spread in self.varying)

    def slots(self, X: Matrix) -> tuple[Slots, ...]:
        return tuple(term.slots(X) for term, _ in self.varying)

    def offsets(self, X: Matrix) -> Array | None:
        return None if self.offset is None else column(X, self.offset)

    def __iter__(self) -> Iterator[tuple[Term, slice]]:
        """Each fixed term, and where its weights lie."""
        start = 0
        for term in self.fixed:
            yield term, slice(start, start := start + term.size)

    @property
    def width(self) -> int:
        return sum(term.width for term in self.fixed)

    def names(self, encoded: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for term in self.fixed for name in term.names(encoded))

    def weight_names(self, encoded: Sequence[str]) -> list[str]:
        return [name for term in self.fixed for name in term.weight_names(encoded)]

    def features(self, X: Matrix) -> Matrix:
        return side_by_side([term.features(X) for term in self.fixed])

    def columns(self, X: Matrix) -> Matrix:
        columns = side_by_side([term.columns(X) for term in self.fixed])
        return columns if self.recoding is None else columns @ self.recoding.matrix

    def features_of(self, columns: Array) -> Array:
        """The features of one row, from its columns."""
        if self.recoding is not None:
            columns = spsolve(self.recoding.matrix.T, columns)
        return np.concatenate([term.features_of(columns[at]) for term, at in self])

    def origin(self) -> Array:
        return np.concatenate([term.origin() for term in self.fixed])

    def contrasts(self) -> Matrix:
        if self.recoding is not None:
            return self.recoding.matrix
        blocks = [
            sparse.eye_array(t.size) if t.contrasts is None else t.contrasts for t in self.fixed
        ]
        return sparse.csr_array(sparse.block_diag([*map(sparse.csr_array, blocks)]))

    def coefficients(self, weights: Array) -> Array:
        """(k, weights) to (k, coefficients)."""
        if self.recoding is not None:
            return weights @ self.recoding.matrix.T
        return side_by_side(
            [
                weights[:, at] if term.contrasts is None else (term.contrasts @ weights[:, at].T).T
                for term, at in self
            ]
        )

    def residual_variance(self, X: Matrix, columns: Matrix) -> Array | float:
        parts = (t.residual_variance(X, columns[:, at]) for t, at in self if t.has_residual)
        return sum(parts, 0.0)


def column(X: Matrix, index: int) -> Array:
    return as_dense(X[:, index : index + 1])[:, 0]


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)
