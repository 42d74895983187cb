"""Roots of cheap stand-ins for a Hessian's inverse. They speed a search up, and change no answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.linalg import inverse_root


class Root(Protocol):
    """A square matrix, with these methods of a ``Covariance``."""

    def color(self, noise: Array) -> Array: ...

    def pull(self, gradients: Array) -> Array: ...

    def log_volume(self) -> float: ...


@dataclass(frozen=True)
class Diagonal:
    sds: Array

    def color(self, noise: Array) -> Array:
        return noise * self.sds

    def pull(self, gradients: Array) -> Array:
        return gradients * self.sds

    def log_volume(self) -> float:
        return float(np.log(self.sds).sum())


@dataclass(frozen=True)
class ClassBlocks:
    """For a softmax, from the ``roots`` (classes, columns, columns) of each class's own block.

    The classes' weights are independent until their common part, which no row can see, is taken out.
    """

    roots: Array

    @classmethod
    def of(cls, linear: Linear, proba: Array) -> Self:
        """With only the diagonal of each row's curvature."""
        rows, q = linear.rows, linear.shape[0]
        one_score = replace(linear, likelihood=Binary(linear.likelihood.loss))
        prior = one_score.add_prior(np.zeros((q, q)))
        curvature = np.maximum(proba * (1 - proba), 1e-12) * rows.weights
        hessians = (rows.design.gram(own) + prior for own in curvature)
        return cls(np.array([inverse_root(np.linalg.cholesky(own)) for own in hessians]))

    @cached_property
    def basis(self) -> Array:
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

    def color(self, noise: Array) -> Array:
        noise = np.pad(noise, ((0, 0), (0, self.roots.shape[1])))
        noise -= noise @ self._mirror @ self._mirror.T
        by_class = noise.reshape(len(noise), *self.roots.shape[:2]).swapaxes(0, 1)
        by_class = by_class @ self.roots.swapaxes(1, 2)
        return (by_class.transpose(1, 2, 0) @ self.basis.T).reshape(len(noise), -1)

    def pull(self, gradients: Array) -> Array:
        count, q = len(gradients), self.roots.shape[1]
        by_class = gradients.reshape(count, q, -1) @ self.basis
        flat = (by_class.transpose(2, 0, 1) @ self.roots).swapaxes(0, 1).reshape(count, -1)
        return (flat - flat @ self._mirror @ self._mirror.T)[:, :-q]

    def log_volume(self) -> float:
        shared = np.linalg.slogdet(self._common.T @ self._common / len(self.roots))[1]
        return float(np.linalg.slogdet(self.roots)[1].sum() + shared / 2)


@dataclass(frozen=True)
class Steering:
    """A ``Solver`` with which a quasi-Newton search starts."""

    root: Root
    definite: bool = True

    def solve(self, gradient: Array) -> Array:
        return self.root.color(self.root.pull(gradient[None]))[0]
