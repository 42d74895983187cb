"""Responses with a score for each class: the softmax, and the joint hinge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._linear.likelihoods.base import Expansion, Expectations, Likelihood
from bayesclf._linear.likelihoods.rare import log_mean_softmax
from bayesclf._linear.likelihoods.tilted import Cavities, Tilted, of_softmax
from bayesclf._numerics.quadrature import node_count, normal_nodes
from bayesclf._tables.blocks import row_blocks
from bayesclf.losses import Hinge, Logistic, Loss, _HardMargin

NARROW = 0.02  # a row's total variance of the scores, up to which two moments all but settle a mean
_FEW_DRAWS, _OWN_DRAWS = 8, 256


@dataclass(frozen=True)
class Joint(Likelihood):
    """One score per class, defined up to a shared constant.

    With ``n_scores = n_classes - 1`` the scores are orthonormal contrasts, which sum to zero. A
    symmetric ``shape`` of determinant 1 stretches them, so that the prior favours some contrasts.
    """

    loss: Loss
    n_classes: int
    n_scores: int
    shape: Array | None = None

    has_margins = True

    @cached_property
    def basis(self) -> Array:
        k = self.n_classes
        if self.shape is not None:
            return self.shape @ contrasts(k)
        return np.eye(k) if self.n_scores == k else contrasts(k)

    @cached_property
    def dual(self) -> Array:
        return self.basis if self.shape is None else np.linalg.pinv(self.basis).T

    def shaped(self, covariance: Array) -> Self:
        """For weights that have this covariance across the classes, up to a factor."""
        k = self.n_classes
        if np.shape(covariance) != (k, k) or self.n_scores == k:
            raise ValueError(
                f"TermScales' classes must be a {k} by {k} matrix, beside Normal priors only."
            )
        values, axes = np.linalg.eigh(contrasts(k) @ covariance @ contrasts(k).T)
        if not values[0] > 0:
            raise ValueError("TermScales' classes must give every contrast a variance above 0.")
        sds = np.sqrt(values / np.exp(np.log(values).mean()))
        return replace(self, shape=axes * sds @ axes.T)

    def margin_maps(self, y: Array) -> Array:
        return self.basis.T[y][:, None] - self.basis.T[self._rivals(y).T]

    def margins(self, y: Array, scores: Array) -> Array:
        outputs, rows = self.basis.T @ scores, np.arange(len(y))
        return outputs[y, rows] - outputs[self._rivals(y), rows]

    def through_margins(self, y: Array, multipliers: Array) -> Array:
        by_class, rows = np.empty((self.n_classes, len(y))), np.arange(len(y))
        by_class[y, rows], by_class[self._rivals(y), rows] = multipliers.sum(axis=0), -multipliers
        return self.basis @ by_class

    def _rivals(self, y: Array) -> Array:
        return (y + np.arange(1, self.n_classes)[:, None]) % self.n_classes


@dataclass(frozen=True)
class Softmax(Joint):
    refines: bool = True  # the means of rare classes. Files of formats 1 and 2 keep their answers

    def value(self, y: Array, scores: Array) -> Array:
        return -self.log_proba(scores)[..., y, np.arange(len(y))]

    def slope(self, y: Array, scores: Array) -> Array:
        return self._slope(y, _softmax(self.basis.T @ scores)[0])

    def curvature(self, y: Array, scores: Array) -> Array:
        p = _softmax(self.basis.T @ scores)[0]
        return self._curvature(p[:, None] * p)

    def expansion(self, y: Array, scores: Array, weights: Array, curved: bool) -> Expansion:
        outputs = self.basis.T @ scores
        p, losses = _softmax(outputs - outputs[y, np.arange(len(y))])
        curvature = self._curvature(p[:, None] * p) if curved else None
        return losses[0] @ weights, self._slope(y, p), curvature

    def as_scores(self, shift: Array) -> Array:
        return self.dual @ (shift - shift.mean())

    def multipliers(self, y: Array, scores: Array) -> Array:
        return np.exp(self.log_proba(scores))[self._rivals(y), np.arange(len(y))]

    def _slope(self, y: Array, p: Array) -> Array:
        """From the other classes' probabilities, whose digits 1 - p would lose."""
        others = p * (y != np.arange(self.n_classes)[:, None])
        return self.basis @ others - self.basis[:, y] * others.sum(axis=-2, keepdims=True)

    def _curvature(self, products: Array) -> Array:
        """diag(p) - ppᵀ from ppᵀ (classes, classes, rows) alone, for its digits as one p nears 1."""
        k = np.arange(self.n_classes)
        products[k, k] = 0.0
        products[k, k] = -products.sum(axis=1)
        return np.moveaxis(np.tensordot(-self.basis, self.basis @ products, 1), -1, 0)

    def expected(
        self, y: Array, mean: Array, root: Array, draws: int, single_precision: bool
    ) -> Expectations:
        n, k, outputs = len(y), self.n_classes, self.basis.T @ mean
        losses, mean_p, products = np.empty(n), np.empty((n, k)), np.empty((n, k, k))
        for rows, drawn in self._at_nodes(
            outputs - outputs[y, np.arange(n)], root, draws, single_precision
        ):
            p, log_sum = _softmax(drawn)
            losses[rows] = log_sum.mean(axis=(1, 2))
            products[rows] = p @ p.swapaxes(1, 2) / p.shape[2]
            mean_p[rows] = products[rows].sum(axis=2)
        curvature = self._curvature(np.ascontiguousarray(np.moveaxis(products, 0, -1)))
        return losses, self._slope(y, mean_p.T), curvature

    def tilted(self, y: Array, cavities: Cavities, single_precision: bool) -> Tilted:
        return of_softmax(y, self.basis, cavities, np.float32 if single_precision else np.float64)

    def log_proba(self, scores: Array) -> Array:
        return special.log_softmax(self.basis.T @ scores, axis=-2)

    def predictive(self, mean: Array, root: Array) -> Array:
        result, narrow = np.empty((self.n_classes, len(root))), np.sum(root**2, (1, 2)) <= NARROW
        for rows, count in ((narrow, 32), (~narrow, 1024)):
            result[:, rows] = self._log_mean(mean[:, rows], root[rows], count)
        return result

    def _log_mean(self, mean: Array, root: Array, count: int) -> Array:
        """Over fixed draws. A class that rests on too few of them passes, by degrees, to its own."""
        outputs = self.basis.T @ mean
        logs, squares = np.empty((2, len(root), self.n_classes))
        for rows, drawn in self._at_nodes(outputs, root, count, False):
            p, log_sum = _softmax(drawn)
            average, squares[rows] = p.mean(axis=2), np.vecdot(p, p) / p.shape[2]
            if average.min() > 1e-280:
                logs[rows] = np.log(average)
            else:
                logs[rows] = special.logsumexp(drawn - log_sum, axis=2) - np.log(p.shape[2])
        if not self.refines:
            return logs.T

        effective = node_count(self.n_scores, count) * np.exp(2 * logs) / squares.clip(1e-280)
        doubt = np.clip(2 - effective / _FEW_DRAWS, 0, 1)
        rare, z = np.argwhere(doubt), normal_nodes(_OWN_DRAWS, self.n_scores)
        for block in row_blocks(len(rare), self.basis.size, cells=200_000):
            row, k = rare[block].T
            own = log_mean_softmax(outputs.T[row], self.basis.T @ root[row], k, z)
            logs[row, k] += doubt[row, k] * (own - logs[row, k])
        return special.log_softmax(logs, axis=1).T

    def _at_nodes(
        self, outputs: Array, root: Array, least: int, single_precision: bool
    ) -> Iterator[tuple[slice, Array]]:
        """Class scores (rows, classes, nodes) at fixed draws about ``outputs``, block by block."""
        dtype, m = np.float32 if single_precision else float, self.n_scores
        z = normal_nodes(node_count(m, least), m)
        nodes = np.vstack([z.T, np.ones(len(z))]).astype(dtype)
        for rows in row_blocks(len(root), len(z) * self.n_classes, cells=60_000):
            factors = np.dstack([self.basis.T @ root[rows], outputs[:, rows].T]).astype(dtype)
            yield rows, (factors.reshape(-1, m + 1) @ nodes).reshape(*factors.shape[:2], -1)

    def observe(self, outputs: Any, y: Any) -> None:
        import numpyro
        import numpyro.distributions as dist

        numpyro.sample("y", dist.Categorical(logits=outputs), obs=y)

    def information(self, outputs: Any) -> Any:
        import jax

        p = jax.nn.softmax(outputs)
        by_class = p[:, :, None] * (np.eye(self.n_classes) - p[:, None])
        return self.basis @ by_class @ self.basis.T


@dataclass(frozen=True)
class JointHinge(Joint):
    """max over k of [k ≠ y] + f_k - f_y: one slack a row (Crammer and Singer 2001)."""

    integrable = False

    def _violations(self, y: Array, scores: Array) -> Array:
        outputs = self.basis.T @ scores
        own = outputs[..., y, np.arange(len(y))][..., None, :]
        return outputs - own + (y != np.arange(self.n_classes)[:, None])

    def value(self, y: Array, scores: Array) -> Array:
        return self._violations(y, scores).max(axis=-2)

    def slope(self, y: Array, scores: Array) -> Array:
        worst = self._violations(y, scores).argmax(axis=-2)
        return self.basis.T[worst].swapaxes(-1, -2) - self.basis[:, y]

    def curvature(self, y: Array, scores: Array) -> Array:
        return np.zeros((len(y), self.n_scores, self.n_scores))

    def observe(self, outputs: Any, y: Any) -> None:
        import jax
        import numpyro

        if y is not None:
            own = jax.nn.one_hot(y, self.n_classes)
            numpyro.factor("y", (outputs * own).sum(axis=1) - (outputs + 1 - own).max(axis=1))


def contrasts(n_classes: int) -> Array:
    """Orthonormal rows that sum to zero: the ones that NumPyro's ZeroSumTransform uses."""
    root = np.sqrt(n_classes)
    basis = np.eye(n_classes - 1, n_classes) - 1 / (root + n_classes)
    basis[:, -1] = -1 / root
    return basis


def _softmax(outputs: Array) -> tuple[Array, Array]:
    """Probabilities over the second-last axis, and the log of their normaliser."""
    top = outputs.max(axis=-2, keepdims=True)
    p = outputs - top
    if p.dtype == np.float32:  # products of smaller ones would be subnormal, and slow
        np.maximum(p, -35, out=p)
    np.exp(p, out=p)
    total = p.sum(axis=-2, keepdims=True)
    p /= total
    return p, top + np.log(total)


JOINT_FORMS: dict[type[Loss], Callable[[Loss, int, int], Joint]] = {
    Logistic: Softmax,
    Hinge: JointHinge,
    _HardMargin: JointHinge,
}
