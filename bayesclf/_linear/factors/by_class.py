"""An approximate factor for a softmax of many classes: a block of the Hessian for each class.

A row's curvature is diag(p) - ppᵀ. This keeps its diagonal, so no row needs a matrix, and each class's
weights are independent until their common part, which no row can see, is taken out. That steers a search
well. As a covariance it is too narrow along what confusable classes share, so the final one is exact
wherever it can be held.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import Softmax, contrasts
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.linalg import inverse_root
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.design import Design

_LEAST_CLASSES = 16
_MOST_PARAMETERS = 5000  # of an exact covariance, which is formed only once
_MOST_EXACT, _MOST_CELLS = 2e9, 3e7  # operations of an exact Hessian, and cells in all the blocks


def suits_by_class(linear: Linear) -> bool:
    (q, m), k = linear.shape, linear.likelihood.n_classes
    is_softmax = isinstance(linear.likelihood, Softmax) and m == k - 1
    if not (linear.may_approximate and linear.is_local and is_softmax and k >= _LEAST_CLASSES):
        return False
    return len(linear.rows.y) * m * m * (q * q + 20 * m) > _MOST_EXACT and k * q * q <= _MOST_CELLS


@dataclass(frozen=True)
class ClassBlocks:
    """A ``Covariance``, from the ``roots`` (classes, columns, columns) of each class's own."""

    roots: Array

    @cached_property
    def _basis(self) -> Array:
        return contrasts(len(self.roots))

    @cached_property
    def _common(self) -> Array:
        """The noise (classes · columns, columns) that would move every class alike."""
        return np.linalg.inv(self.roots).reshape(-1, self.roots.shape[1])

    @cached_property
    def _mirror(self) -> Array:
        """M, such that I - MMᵀ swaps that noise with the last class's, which can then be zero."""
        common, q = np.linalg.qr(self._common)[0], self.roots.shape[1]
        left, overlaps, right = np.linalg.svd(common[-q:])
        gap = -common @ right.T
        gap[-q:] -= left
        return gap / np.sqrt(1 + overlaps)

    @property
    def rank(self) -> int:
        return (len(self.roots) - 1) * self.roots.shape[1]

    def spread(self, noise: Array) -> Array:
        """(draws, classes, columns) to (draws, size)."""
        by_class = noise.swapaxes(0, 1) @ self.roots.swapaxes(1, 2)
        return (by_class.transpose(1, 2, 0) @ self._basis.T).reshape(len(noise), -1)

    def gathered(self, gradients: Array) -> Array:
        """The transpose of ``spread``."""
        by_class = gradients.reshape(len(gradients), self.roots.shape[1], -1) @ self._basis
        return (by_class.transpose(2, 0, 1) @ self.roots).swapaxes(0, 1)

    def color(self, noise: Array) -> Array:
        noise = np.pad(noise, ((0, 0), (0, self.roots.shape[1])))
        noise -= noise @ self._mirror @ self._mirror.T
        return self.spread(noise.reshape(len(noise), *self.roots.shape[:2]))

    def pull(self, gradients: Array) -> Array:
        flat = self.gathered(gradients).reshape(len(gradients), -1)
        return (flat - flat @ self._mirror @ self._mirror.T)[:, : self.rank]

    def log_volume(self) -> float:
        shared = np.linalg.slogdet(self._common.T @ self._common / len(self.roots))[1]
        return float(np.linalg.slogdet(self.roots)[1].sum() + shared / 2)

    def variances(self) -> Array:
        return (np.vecdot(self.roots, self.roots).T @ self._basis.T**2).ravel()

    def scaled(self, factor: float) -> "ClassBlocks":
        return ClassBlocks(factor * self.roots)

    def by_class(self, design: Design) -> Array:
        """The variance of each class's score, (classes, rows), with the common part left in."""
        spreads = (design.scores(root.T) for root in self.roots)
        return np.array([np.einsum("jn,jn->n", spread, spread) for spread in spreads])

    def of_scores(self, design: Design) -> Array:
        return (self._basis * self.by_class(design).T[:, None]) @ self._basis.T


@dataclass(frozen=True)
class ByClass(Factor):
    blocks: ClassBlocks

    notes = (
        f"With over {_MOST_PARAMETERS:,} parameters, the covariance is approximated class by class. "
        "Where classes are easily confused, coefficients' intervals may be several times too narrow.",
    )

    @classmethod
    def at(cls, linear: Linear, x: Array) -> "ByClass":
        rows, q = linear.rows, linear.shape[0]
        prior = replace(linear, likelihood=Binary(linear.likelihood.loss)).add_prior(
            np.zeros((q, q))
        )
        curvature = diagonal_curvature(linear, x) * rows.weights
        hessians = (rows.design.gram(own) + prior for own in curvature)
        return cls(
            ClassBlocks(np.array([inverse_root(np.linalg.cholesky(own)) for own in hessians]))
        )

    def solve(self, gradient: Array) -> Array:
        return self.blocks.spread(self.blocks.gathered(gradient[None]))[0]

    @property
    def log_volume(self) -> float:
        return self.blocks.log_volume()

    @property
    def covariance(self) -> ClassBlocks:
        return self.blocks


def final_factor(linear: Linear, x: Array) -> Factor:
    if linear.size > _MOST_PARAMETERS:
        return ByClass.at(linear, x)
    return factorise(linear.add_prior(_softmax_hessian(linear, x)))


def _softmax_hessian(linear: Linear, x: Array) -> Array:
    """Exactly: each class's block from diag(p), less one product for ppᵀ."""
    (q, m), rows, basis = linear.shape, linear.rows, linear.likelihood.basis
    p = _proba(linear, x)
    blocks = np.array([rows.design.gram(own) for own in p * rows.weights])
    by_column = np.einsum("kij,ak,bk->iajb", blocks, basis, basis, optimize=True)
    hessian, pulled = by_column.reshape(q * m, q * m), (basis @ p * np.sqrt(rows.weights)).T
    for at in row_blocks(len(rows.y), q * m, cells=5_000_000):
        products = (rows.design[at].dense()[:, :, None] * pulled[at, None]).reshape(-1, q * m)
        hessian -= products.T @ products
    return hessian


def diagonal_curvature(linear: Linear, x: Array) -> Array:
    """Of each row, (classes, rows)."""
    p = _proba(linear, x)
    return np.maximum(p * (1 - p), 1e-12)


def _proba(linear: Linear, x: Array) -> Array:
    return special.softmax(linear.likelihood.basis.T @ linear.scores(x), axis=0)
