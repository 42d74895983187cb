"""The coordinates in which a linear model is fitted. They never change its answer."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.design import Design


@dataclass(frozen=True)
class RowSpace:
    """Features on the span of the training rows, for more columns than rows.

    They carry all that those rows can say about the score, and the residual keeps its prior. With
    ``differences``, a row is a change in x, and not a point.

    ``multiplier`` makes the prior of the spanned columns standard normal. It is zero for the
    ``kept`` columns, which have priors of their own and follow the projection unchanged.
    """

    center: Array
    multiplier: Array
    span: Design
    mix: Array  # span.T @ mix has orthonormal columns
    kept: Array

    @classmethod
    def of(cls, points: Matrix, center: Array, multiplier: Array, kept: Array) -> "RowSpace":
        span = Design.of(points, center, multiplier, None)
        values, vectors = np.linalg.eigh(span.cross(span))
        real = values > max(1e-15 * len(values) * values[-1], 1e-300)
        return cls(center, multiplier, span, vectors[:, real] / np.sqrt(values[real]), kept)

    def features(self, X: Matrix, differences: bool = False) -> tuple[Array, Array]:
        """The features (rows, features), and the residual's variance (rows,)."""
        white = self._white(X, differences)
        inside = white.cross(self.span) @ self.mix
        length = white.squared().scores(np.ones((1, X.shape[1])))[0]
        residual = np.maximum(length - np.einsum("nr,nr->n", inside, inside), 0.0)
        kept = X[:, self.kept]
        return np.hstack([inside, kept.toarray() if sparse.issparse(kept) else kept]), residual

    def coefficients(self, weights: Array) -> Array:
        """Weights on the features (k, features) as weights on the columns (k, columns)."""
        rank = self.mix.shape[1]
        result = self.span.pull(weights[:, :rank] @ self.mix.T) * self.multiplier
        result[:, self.kept] = weights[:, rank:]
        return result

    def weights(self, coefficients: Array) -> Array:
        """The reverse of ``coefficients``."""
        white = np.divide(
            coefficients, self.multiplier, out=0 * coefficients, where=self.multiplier > 0
        )
        return np.hstack([self.span.scores(white) @ self.mix, coefficients[:, self.kept]])

    def residual_draws(self, X: Matrix, count: int, seed: int, differences: bool = False) -> Array:
        white, rng = self._white(X, differences), np.random.default_rng(seed)
        result = np.empty((count, X.shape[0]))
        for draws in row_blocks(count, X.shape[1]):
            noise = rng.standard_normal((draws.stop - draws.start, X.shape[1]))
            inside = self.span.pull(self.span.scores(noise) @ self.mix @ self.mix.T)
            result[draws] = white.scores(noise - inside)
        return result

    def _white(self, X: Matrix, differences: bool) -> Design:
        return Design.of(X, self.center * (not differences), self.multiplier, None)


@dataclass(frozen=True)
class Basis:
    """z = ((lift(x) - center) * multiplier, 1), with the 1 only where there is an intercept."""

    center: Array
    multiplier: Array
    intercept: bool
    lift: RowSpace | None = None

    def design(self, X: Matrix, differences: bool = False) -> tuple[Design, Array]:
        """The design, and the unit-prior variance of the part of the score that it leaves out."""
        residual = np.zeros(X.shape[0])
        if self.lift is not None:
            X, residual = self.lift.features(X, differences)
        point = float(not differences)
        constant = point if self.intercept else None
        return Design.of(X, self.center * point, self.multiplier, constant), residual

    def coefficients(self, theta: Array) -> Array:
        """Fitted weights (k, design columns) as coefficients in the user's units (k, columns)."""
        weights = theta[:, : len(self.multiplier)] * self.multiplier
        return self.lift.coefficients(weights) if self.lift else weights

    def restated(self, x: Array, other: "Basis") -> Array:
        """Weights under this lifted basis that score the training rows as ``x`` does in ``other``."""
        assert self.lift is not None
        theta = x.reshape(len(other.center) + other.intercept, -1).T
        weights = self.lift.weights(other.coefficients(theta))
        own = np.divide(weights, self.multiplier, out=0 * weights, where=self.multiplier > 0)
        return np.hstack([own, theta[:, len(other.center) :]]).T.ravel()

    @property
    def ignored(self) -> Array:
        """Which of the original columns have no part in the score."""
        if self.lift is None:
            return self.multiplier == 0
        ignored = self.lift.multiplier == 0
        ignored[self.lift.kept] = self.multiplier[self.lift.mix.shape[1] :] == 0
        return ignored
