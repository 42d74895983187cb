"""A linear problem's Hessian, known by its products with vectors."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._linear.factors.preconditioners import ClassBlocks, Diagonal, Root
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.rows.energy import Linear
from bayesclf._tables.blocks import row_blocks

_MOST_BLOCK_CELLS = 3e7  # in all the classes' blocks
_FIRM = 1e-3


@dataclass(frozen=True)
class Hessian(ABC):
    linear: Linear

    @abstractmethod
    def times(self, xs: Array) -> Array:
        """Each row's product with it."""

    @property
    @abstractmethod
    def n_pushes(self) -> int: ...

    @abstractmethod
    def pushed(self, noise: Array) -> Array:
        """Turn noise (draws, ``n_pushes``, rows) into rows whose covariance is its data's part."""

    @abstractmethod
    def _curvature_diagonal(self) -> Array:
        """(scores, rows)."""

    @abstractmethod
    def dense(self) -> Array: ...

    @cached_property
    def centred(self) -> Linear:
        """The problem with no offset and a prior about zero, in which all is linear."""
        linear = self.linear
        return replace(linear, rows=linear.rows.without_offset(), loc=0 * linear.loc)

    def _prior_times(self, xs: Array) -> Array:
        linear = self.centred
        if linear.ties is None and linear.coupling is None:
            return xs * linear.precision.repeat(linear.shape[1])
        return linear.penalty(xs)[1]

    @cached_property
    def diagonal(self) -> Array:
        rows, m = self.linear.rows, self.linear.shape[1]
        data = rows.design.squared().pull(self._curvature_diagonal() * rows.weights)
        return data.T.ravel() + self.linear.prior_diagonal().repeat(m)

    @property
    def least_prior_share(self) -> float:
        """Of the diagonal. The preconditioned Hessian's least eigenvalue is about as small."""
        linear = self.linear
        shares = linear.prior_diagonal().repeat(linear.shape[1]) / np.maximum(self.diagonal, 1e-300)
        return float(shares[shares > 0].min(initial=1.0))

    @cached_property
    def root(self) -> Root:
        """Of something near its inverse."""
        return Diagonal(np.where(self.diagonal > 0, self.diagonal, 1.0) ** -0.5)


@dataclass(frozen=True)
class ByRow(Hessian):
    curvature: Array  # (rows, scores, scores)

    def times(self, xs: Array) -> Array:
        (linear, curvature), m = self._for_products, self.linear.shape[1]
        total = self._prior_times(xs)
        for at in row_blocks(len(xs), len(curvature) * m, cells=8_000_000):
            scores = linear.scores(xs[at].astype(curvature.dtype, copy=False))
            total[at] += linear.pull(by_row(curvature, scores))
        return total

    @cached_property
    def _for_products(self) -> tuple[Linear, Array]:
        """A dense design's are twice as fast in float32, whose errors a firm prior makes harmless."""
        linear, rows = self.centred, self.centred.rows
        if rows.design.is_sparse or not linear.is_proper or self.least_prior_share < _FIRM:
            return linear, self.curvature
        single = replace(rows, design=rows.design.single, weights=rows.weights.astype(np.float32))
        return replace(linear, rows=single), self.curvature.astype(np.float32)

    @cached_property
    def roots(self) -> Array:
        """Of each row's curvature times its weight."""
        return score_roots(self.curvature * self.linear.rows.weights[:, None, None])

    @property
    def n_pushes(self) -> int:
        return self.linear.shape[1]

    def pushed(self, noise: Array) -> Array:
        rows = replace(self.linear.rows, weights=np.ones(len(self.curvature)))
        return self.linear.pull(by_row(self.roots, noise), rows)

    def _curvature_diagonal(self) -> Array:
        return np.einsum("naa->an", self.curvature)

    def dense(self) -> Array:
        return self.linear.add_prior(self.linear.gram(self.curvature))


@dataclass(frozen=True)
class OfSoftmax(Hessian):
    """A row's curvature is diag(p) - ppᵀ, so no row needs a matrix."""

    proba: Array  # (classes, rows)

    @classmethod
    def at(cls, linear: Linear, x: Array) -> "OfSoftmax":
        return cls(linear, special.softmax(linear.likelihood.basis.T @ linear.scores(x), axis=0))

    def times(self, xs: Array) -> Array:
        """By class, since the contrasts cost less on the weights than on the rows."""
        linear, basis = self.centred, self.linear.likelihood.basis
        design, total = linear.rows.design, self._prior_times(xs)
        for x, own in zip(xs, total, strict=True):
            scores = design.scores(basis.T @ x.reshape(linear.shape).T)
            scores -= np.einsum("kn,kn->n", scores, self.proba)
            scores *= self._weighted
            own += (basis @ design.pull(scores)).T.ravel()
        return total

    @cached_property
    def _weighted(self) -> Array:
        return self.proba * self.linear.rows.weights

    @property
    def n_pushes(self) -> int:
        return len(self.proba)

    def pushed(self, noise: Array) -> Array:
        linear, slopes = self.linear, np.sqrt(self._weighted) * noise
        slopes -= self.proba * slopes.sum(axis=1, keepdims=True)
        rows = replace(linear.rows, weights=np.ones(len(linear.rows.y)))
        return linear.pull(linear.likelihood.basis @ slopes, rows)

    def _curvature_diagonal(self) -> Array:
        basis = self.linear.likelihood.basis
        return np.maximum(basis**2 @ self.proba - (basis @ self.proba) ** 2, 0.0)

    def dense(self) -> Array:
        """Each class's block from diag(p), less one product for ppᵀ."""
        linear = self.linear
        (q, m), rows, basis = linear.shape, linear.rows, linear.likelihood.basis
        blocks = np.array([rows.design.gram(own) for own in self._weighted])
        by_column = np.einsum("kij,ak,bk->iajb", blocks, basis, basis, optimize=True)
        hessian = by_column.reshape(q * m, q * m)
        pulled = (basis @ self.proba * np.sqrt(rows.weights)).T
        for at in row_blocks(len(rows.y), q * m, cells=5_000_000):
            products = (rows.design[at].dense()[:, :, None] * pulled[at, None]).reshape(-1, q * m)
            hessian -= products.T @ products
        return linear.add_prior(hessian)

    @cached_property
    def root(self) -> Root:
        linear = self.linear
        if len(self.proba) * linear.shape[0] ** 2 <= _MOST_BLOCK_CELLS:
            with suppress(np.linalg.LinAlgError):
                return ClassBlocks.of(linear, self.proba)
        return super().root


def by_row(matrices: Array, scores: Array) -> Array:
    """Each row's matrix times its scores, which are (vectors, scores, rows)."""
    if scores.shape[1] == 1:
        return scores * matrices[:, 0, 0]
    return (matrices @ scores.T).T
