"""A linear problem seen through its margins, and its Lagrangian dual."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.results import Dual
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows


@dataclass(frozen=True)
class LinearMargins:
    """Margins and multipliers are (rivals, rows). Rival r of class y is class (y + 1 + r) mod K."""

    linear: Linear

    @cached_property
    def _unweighted(self) -> Rows:
        rows = self.linear.rows
        return replace(rows, weights=np.ones(len(rows.y)), offset=None)

    @cached_property
    def given(self) -> Array:
        """The part of each margin that the offset makes."""
        rows = self.linear.rows
        if rows.offset is None:
            return np.zeros((1, 1))
        return self.linear.likelihood.margins(rows.y, rows.offset[None])

    @cached_property
    def _maps(self) -> Array:
        return self.linear.likelihood.margin_maps(self.linear.rows.y)

    def margins(self, x: Array) -> Array:
        """Without the offset's part."""
        rows = self._unweighted
        return self.linear.likelihood.margins(rows.y, self.linear.scores(x, rows))

    def _slopes(self, multipliers: Array) -> Array:
        return self.linear.likelihood.through_margins(self.linear.rows.y, multipliers)

    def pull(self, multipliers: Array) -> Array:
        return self.linear.pull(self._slopes(multipliers), self._unweighted)

    def penalty_gradient(self, x: Array) -> Array:
        return self.linear.penalty(x)[1]

    def hessian(self, blocks: Array) -> Array:
        curvature = blocks.T
        if len(blocks) > 1:
            curvature = self._maps.swapaxes(1, 2) @ curvature @ self._maps
        return self.linear.add_prior(self.linear.gram(curvature, self._unweighted))

    def dual_value(self, alpha: Array, cost: Array) -> float | None:
        """A lower bound on the energy, from the feasible point nearest in kind to ``alpha``.

        None where a coefficient has a flat prior, since its constraint cannot be restored exactly.
        """
        linear, has_intercept = self.linear, self.linear.has_intercept
        if np.any(linear.precision[: -1 if has_intercept else None] == 0):
            return None
        loss = linear.likelihood.loss
        alpha = alpha / np.maximum(1.0, alpha.sum(axis=0) / cost / loss._most_dual)
        if has_intercept and linear.precision[-1] == 0:
            alpha = balanced(alpha, linear.rows.y)
        gain = cost @ loss._dual(alpha.sum(axis=0) / cost) - np.sum(alpha * self.given)
        return float(gain - linear.penalty_conjugate(self.pull(alpha)))

    def dual(self, x: Array, alpha: Array) -> Dual:
        linear = self.linear
        coef = linear.likelihood.basis.T @ self._slopes(alpha)
        rows = slice(-1 if linear.has_intercept else None)
        squares = linear.precision[rows] @ np.sum(x.reshape(linear.shape)[rows] ** 2, axis=1)
        margins = (self.margins(x) + self.given).min(axis=0)
        return Dual(coef, alpha.sum(axis=0), margins, float(np.sqrt(squares)))


def balanced(alpha: Array, y: Array) -> Array:
    """Shrink each class's multipliers until as much flows into a class as out: Σ α_i y_i = 0.

    The factors are the stationary distribution of the flows between classes.
    """
    k = len(alpha) + 1
    flows = np.zeros((k, k))
    for r, row in enumerate(alpha):
        flows[np.arange(k), (np.arange(k) + r + 1) % k] = np.bincount(y, row, k)
    if not flows.sum(axis=1).all():
        return np.zeros_like(alpha)
    factors = np.abs(np.linalg.svd(flows.T - np.diag(flows.sum(axis=1)))[2][-1])
    return alpha * (factors / factors.max())[y]
