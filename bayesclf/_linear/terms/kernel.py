"""A Gaussian process as a term."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import Term
from bayesclf.kernels._features import KernelFeatures


@dataclass(frozen=True)
class KernelTerm(Term):
    """Its columns span the training rows. The rest of the process keeps its prior."""

    basis: KernelFeatures

    has_residual = True

    @property
    def width(self) -> int:
        return self.basis.mix.shape[1]

    def names(self, encoded: Sequence[str]) -> Sequence[str]:
        return [f"component {k}" for k in range(self.width)]

    def features(self, X: Matrix) -> Matrix:
        return self.basis.mapped(X)

    def residual_variance(self, X: Matrix, columns: Matrix) -> Array:
        return self.basis.residual_variance(X, columns)

    def residual_draws(self, X: Matrix, count: int, seed: int) -> Array:
        return self.basis.residual_draws(X, count, seed)
