"""The gram structure: a hinge loss on a score that is known only through a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf.kernels import Kernel


@dataclass(frozen=True)
class Gram:
    """The score is K c + b + ``given``, with covariance K = ``variance`` · k and a flat intercept."""

    kernel: Kernel
    variance: float
    X: Matrix
    y: Array
    weights: Array
    likelihood: Likelihood
    intercept: bool
    given: Array | float = 0.0

    def rows_maker(self, columns: Array | None, single: bool) -> Callable[[Array], Array]:
        """A function from a few rows to K[rows, columns]. ``single`` allows float32."""
        against = self.kernel._against(self.X if columns is None else self.X[columns], single)

        def rows_of(rows: Array) -> Array:
            gram = against(self.X[rows])
            return gram if self.variance == 1 else float(self.variance) * gram

        return rows_of

    def suits_single(self) -> bool:
        """Whether float32 keeps each score within about 0.002, whatever the multipliers."""
        most = self.variance * np.linalg.norm(self.weights)
        return bool(most <= 2000) and self.kernel._suits_single(self.X)

    def scores(self, coef: Array, rows: Array | None = None) -> Array:
        """K c for c (outputs, all rows), computed afresh."""
        support, X = np.flatnonzero(coef.any(axis=0)), self.X if rows is None else self.X[rows]
        if not len(support):
            return np.zeros((len(coef), X.shape[0]))
        return self.kernel._times(X, self.X[support], self.variance * coef[:, support].T).T
