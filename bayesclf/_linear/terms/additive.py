"""The terms that an additive model adds to a table's own: curves, rules and surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import Term
from bayesclf.kernels._features import KernelFeatures


@dataclass(frozen=True)
class Piecewise:
    """A piecewise-linear function of the sum of some encoded ``columns``, level beyond its knots."""

    source: int  # the user's column that they come from
    columns: Array
    knots: Array
    heights: Array

    def argument(self, X: Matrix) -> Array:
        return X[:, self.columns].sum(axis=1)

    def __call__(self, X: Matrix) -> Array:
        return np.interp(self.argument(X), self.knots, self.heights)


@dataclass(frozen=True)
class Chosen(Term):
    """A function of a few ``inputs``, each of which lies between 0 and 1."""

    name: str
    inputs: tuple[Piecewise, ...]

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(sorted({piece.source for piece in self.inputs}))

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [tuple(sorted({int(piece.columns[0]) for piece in self.inputs}))] * self.size

    def names(self, encoded: Sequence[str]) -> Sequence[str]:
        return [f"{self.name}[{k}]" for k in range(self.width)]


@dataclass(frozen=True)
class Curve(Chosen):
    """Cosines of a column's rank. The prior sd of the k-th falls as k^-1.5, from the second on."""

    count: int

    @property
    def width(self) -> int:
        return self.count

    def features(self, X: Matrix) -> Matrix:
        cosines = np.polynomial.chebyshev.chebvander(np.cos(np.pi * self.inputs[0](X)), self.count)
        return cosines[:, 1:] * np.maximum(np.arange(1, self.count + 1), 2.0) ** -1.5


@dataclass(frozen=True)
class Rule(Chosen):
    """A product of steps, which is 1 where all its conditions hold.

    ``means`` are those of its ``factors`` over the training rows.
    """

    means: Array

    def factors(self, X: Matrix) -> Array:
        """(sources, rows): the product of the steps in each of the user's columns."""
        by_source = ([step(X) for step in self.inputs if step.source == j] for j in self.sources)
        return np.array([np.prod(steps, axis=0) for steps in by_source])

    def margins(self, X: Matrix) -> Array:
        """(rows, sources): what each column does alone, with the others' factors at their means."""
        others = [np.prod(np.delete(self.means, k)) for k in range(len(self.means))]
        return (self.factors(X).T - self.means) * others

    @property
    def width(self) -> int:
        return 1

    def features(self, X: Matrix) -> Matrix:
        return np.prod([step(X) for step in self.inputs], axis=0)[:, None]

    def units(self, sd: Array, standard: Array) -> Array:
        """The prior is on the jump, however few rows make it."""
        return np.ones(1)


@dataclass(frozen=True)
class Surface(Chosen):
    """A function of all its inputs at once: a kernel's features, in the inputs' ``metric``.

    In a model that was saved in format 2, each feature loses a ``trend`` that is linear in the inputs.
    """

    metric: Array
    basis: KernelFeatures
    trend: Array | None = None  # (inputs, features)

    @property
    def width(self) -> int:
        return self.basis.mix.shape[1]

    def features(self, X: Matrix) -> Matrix:
        points = np.column_stack([piece(X) for piece in self.inputs]) * self.metric
        return self.basis.mapped(points) - (0.0 if self.trend is None else points @ self.trend)
