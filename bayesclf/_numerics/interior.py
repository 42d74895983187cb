"""A primal-dual interior-point method for a hinge loss under a quadratic penalty.

It minimises penalty(x) + Σ_i cost_i ξ_i, where ξ_i ≥ 0 and ξ_i ≥ 1 - margin_ir(x) for each rival r.
Each row's multipliers are eliminated in closed form, which leaves one Newton system in x. So the
iterations do not depend on how the columns are scaled.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.linalg import cholesky_solve
from bayesclf._progress import count_step


class Margins(Protocol):
    """Linear margins (rivals, rows), and a quadratic penalty."""

    @property
    def given(self) -> Array:
        """What is added to them."""

    def margins(self, x: Array) -> Array: ...

    def pull(self, multipliers: Array) -> Array:
        """The transpose of ``margins``."""

    def penalty_gradient(self, x: Array) -> Array: ...

    def hessian(self, blocks: Array) -> Array:
        """The penalty's, plus Σ_i margins_iᵀ blocks_i margins_i for blocks (rivals, rivals, rows)."""


def iterates(problem: Margins, x: Array, cost: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Mehrotra's predictor-corrector steps: x, then multipliers and slacks (1 + rivals, rows).

    The first constraint of a row is ξ ≥ 0. It ends when rounding error stops its progress.
    """
    shortfall = np.vstack([np.zeros(len(cost)), 1 - problem.given - problem.margins(x)])
    slack = shortfall.max(axis=0) + 1 - shortfall
    alpha = np.tile(cost / len(slack), (len(slack), 1))
    # Products in proportion to the costs make a weight act as repeats of its row, even where the
    # intercept is not unique. Very uneven products would slow the method down.
    shares = np.minimum(cost, 20 * cost.min())
    shares /= len(slack) * shares.sum()
    while True:
        count_step()
        yield x, alpha, slack
        if np.vdot(alpha, slack) < 1e-100 * cost.sum():  # its ratios would overflow
            return
        try:
            step = _Step(problem, x, alpha, slack, cost)
        except np.linalg.LinAlgError:
            return
        products = alpha * slack
        _, d_alpha, d_slack, length = step.toward(-products)
        total, second_order = products.sum(), d_alpha * d_slack
        reached = max((1 - length) * total + length**2 * second_order.sum(), 0.0)
        target = (reached / total) ** 3 * total * shares
        d_x, d_alpha, d_slack, length = step.toward(target - products - second_order)
        if not (np.isfinite(d_x).all() and length > 1e-10):
            return
        length *= 0.995
        x, alpha, slack = x + length * d_x, alpha + length * d_alpha, slack + length * d_slack


class _Step:
    """The factorised Newton system at one point."""

    def __init__(self, problem: Margins, x: Array, alpha: Array, slack: Array, cost: Array) -> None:
        self.problem, self.alpha, self.slack = problem, alpha, slack
        self.ratio = alpha / slack
        self.inverse_total = 1 / self.ratio.sum(axis=0)
        self.share = self.ratio[1:] * self.inverse_total
        self.unspent = cost - alpha.sum(axis=0)
        self.residual = -problem.penalty_gradient(x)
        hessian = problem.hessian(self._blocks())
        diagonal = hessian.diagonal()
        hessian.flat[:: len(x) + 1] += 1e-14 * diagonal + (diagonal == 0)
        self.lower = np.linalg.cholesky(hessian)

    def _blocks(self) -> Array:
        """diag(ratio) - ratio shareᵀ over the rivals. The diagonal is summed, to avoid cancellation."""
        own = self.ratio[0] * self.share
        if len(own) == 1:
            return own[None]
        blocks, k = -self.ratio[1:, None] * self.share, np.arange(len(own))
        blocks[k, k] = 0.0
        blocks[k, k] = own - blocks.sum(axis=1)
        return blocks

    def toward(self, change: Array) -> tuple[Array, Array, Array, float]:
        """The step that changes α·slack by ``change``, and the longest share of it that is feasible."""
        push = change / self.slack
        excess = push.sum(axis=0) - self.unspent
        pulled = self.problem.pull(self.alpha[1:] + push[1:] - self.share * excess)
        d_x = cholesky_solve(self.lower, self.residual + pulled)
        moved, d_slack = self.problem.margins(d_x), np.empty_like(push)
        d_slack[0] = excess * self.inverse_total - (self.share * moved).sum(axis=0)
        np.add(moved, d_slack[0], out=d_slack[1:])
        d_alpha = push - self.ratio * d_slack
        fastest = -min((d_slack / self.slack).min(), (d_alpha / self.alpha).min(), -1.0)
        return d_x, d_alpha, d_slack, 1 / fastest
