"""A Gaussian process as a term."""

from dataclasses import dataclass

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import Term
from bayesclf.kernels._features import KernelFeatures


@dataclass(frozen=True)
class KernelTerm(Term):
    """Its columns span the training rows. The rest of the process keeps its prior."""

    basis: KernelFeatures
    n_inputs: int | None = None  # where it reads only the first so many encoded columns

    has_residual = True

    @property
    def width(self) -> int:
        return self.basis.mix.shape[1]

    def _inputs(self, X: Matrix) -> Matrix:
        return X if self.n_inputs is None else X[:, : self.n_inputs]

    def features(self, X: Matrix) -> Matrix:
        return self.basis.mapped(self._inputs(X))

    def residual_variance(self, X: Matrix, columns: Matrix) -> Array:
        return self.basis.residual_variance(self._inputs(X), columns)

    def residual_draws(self, X: Matrix, count: int, seed: int) -> Array:
        return self.basis.residual_draws(self._inputs(X), count, seed)
