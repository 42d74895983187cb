"""The covariance class by class that a file of format 2 may hold. No fit makes one."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._linear.factors.preconditioners import ClassBlocks
from bayesclf._numerics.quadrature import normal_nodes
from bayesclf._tables.blocks import map_rows
from bayesclf._tables.design import Design


@dataclass(frozen=True)
class ByClass(ClassBlocks):
    @property
    def rank(self) -> int:
        return (len(self.roots) - 1) * self.roots.shape[1]

    def variances(self) -> Array:
        return (np.vecdot(self.roots, self.roots).T @ self.basis.T**2).ravel()

    def scaled(self, factor: float) -> "ByClass":
        return ByClass(factor * self.roots)

    def _by_class(self, design: Design) -> Array:
        """The variance of each class's score, (rows, classes), with the common part left in."""
        return np.transpose([np.sum(design.scores(root.T) ** 2, axis=0) for root in self.roots])

    def of_scores(self, design: Design) -> Array:
        return (self.basis * self._by_class(design)[:, None]) @ self.basis.T

    def log_proba(self, mean: Array, design: Design) -> Array:
        """(rows, classes), averaged over independent scores."""
        nodes = normal_nodes(256, len(self.roots)).T

        def averaged(both: Array) -> Array:
            return special.softmax(both[..., :1] + both[..., 1:] * nodes, axis=1).mean(axis=2)

        moments = np.dstack([mean.T @ self.basis, np.sqrt(self._by_class(design))])
        return np.log(np.maximum(map_rows(averaged, moments, nodes.size), 1e-154))
