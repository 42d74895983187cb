"""A linear problem in the coordinates u of a sampler, x = center + root u, less |u|² / 2."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.densities.linear.softmax import SoftmaxSums
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.rows.energy import Linear
from bayesclf._tables.blocks import row_blocks

_SINGLE = np.float32


@dataclass
class Whitened:
    """A ``Remainder`` for any linear problem."""

    linear: Linear
    center: Array
    root: Array

    def exact(self, us: Array) -> Array:
        return self.linear.values(self.center + us @ self.root.T) - np.vecdot(us, us) / 2

    def value(self, us: Array) -> Array:
        """As rough as that of ``value_and_force``."""
        return self.exact(us)

    def force(self, us: Array) -> Array:
        return self.linear.gradients(self.center + us @ self.root.T) @ self.root - us

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        return self.exact(us), self.force(us)


class WhitenedLogistic(Whitened):
    """The same in float32, where the exponential is several times faster.

    With t = 1 + exp(-margin), a row's loss is log t and its slope is 1 / t - 1. The whitening, the
    labels' signs and the weights are folded into the design once. An overflow gives an infinite
    energy, which the sampler computes again exactly.
    """

    def __init__(self, linear: Linear, center: Array, root: Array) -> None:
        super().__init__(linear, center, root)
        rows = linear.rows
        against = rows.design.matrix.T * (1 - 2.0 * rows.y)
        forth, at_center = root.T @ against, center @ against
        if rows.offset is not None:
            at_center += rows.offset * (1 - 2.0 * rows.y)
        self._forth = np.ascontiguousarray(np.vstack([forth, at_center]), _SINGLE)
        self._back = np.ascontiguousarray((forth * rows.weights).T, _SINGLE)
        self.force_error = float(
            np.finfo(_SINGLE).eps * np.abs(self._back).sum(axis=0, dtype=float).max()
        )
        self._weights = rows.weights.astype(_SINGLE)
        # Sums of differences from the centre lose fewer digits.
        self._losses = np.logaddexp(0.0, at_center).astype(_SINGLE)
        base, slope = linear.penalty(center)
        self._base, self._prior_pull = base + self._losses @ rows.weights, slope @ root
        self._pull = self._prior_pull + forth @ rows.weights
        self._stiffness = root.T @ linear.add_prior(np.zeros_like(root)) @ root - np.eye(len(root))

    def _odds_plus_one(self, us: Array) -> Array:
        points = np.empty((len(us), us.shape[1] + 1), _SINGLE)
        points[:, :-1], points[:, -1] = us, 1.0
        terms = points @ self._forth
        np.exp(terms, out=terms)
        terms += 1
        return terms

    def force(self, us: Array) -> Array:
        terms = self._odds_plus_one(us)
        return us @ self._stiffness + self._pull - np.reciprocal(terms, out=terms) @ self._back

    def value(self, us: Array) -> Array:
        values = np.empty(len(us))
        with np.errstate(over="ignore", invalid="ignore"):
            for at in row_blocks(len(us), len(self._losses), cells=200_000):
                own = us[at]
                values[at] = self._value(own, self._odds_plus_one(own), own @ self._stiffness)
        if (is_lost := ~np.isfinite(values)).any():
            values[is_lost] = self.exact(us[is_lost])
        return values

    def _value(self, us: Array, terms: Array, spring: Array) -> Array:
        losses = np.log(terms)
        losses -= self._losses
        return np.vecdot(spring / 2 + self._prior_pull, us) + self._base + losses @ self._weights

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        terms, spring = self._odds_plus_one(us), us @ self._stiffness
        value = self._value(us, terms, spring)
        return value, spring + self._pull - np.reciprocal(terms, out=terms) @ self._back


@dataclass
class WhitenedSoftmax(Whitened):
    sums: SoftmaxSums

    def value(self, us: Array) -> Array:
        blocks = row_blocks(len(us), 1, cells=32)
        return np.concatenate([self.value_and_force(us[at])[0] for at in blocks])

    def force(self, us: Array) -> Array:
        return self.value_and_force(us)[1]

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        values, gradients = self.sums(self.center + us @ self.root.T)
        return values - np.vecdot(us, us) / 2, gradients @ self.root - us


def whitened(linear: Linear, center: Array, root: Array) -> Whitened:
    is_logit = isinstance(linear.likelihood, Binary) and linear.likelihood.is_logit
    if is_logit and not linear.rows.design.is_sparse:
        with np.errstate(over="ignore", invalid="ignore"):
            fused = WhitenedLogistic(linear, center, root)
        if fused.force_error < 0.01:  # heavy weights make it a difference of large sums
            return fused
    if sums := SoftmaxSums.of(linear):
        return WhitenedSoftmax(linear, center, root, sums)
    return Whitened(linear, center, root)
