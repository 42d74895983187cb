"""A primal-dual interior-point method for a hinge loss under a quadratic penalty.

It minimises penalty(x) + Σ_i cost_i ξ_i, where ξ_i ≥ 0 and ξ_i ≥ 1 - lead_ir(x) for each rival r.
Each row's multipliers are eliminated in closed form, which leaves one Newton system in x. So the
iterations do not depend on how the columns are scaled.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from bayesclf._base import Array
from bayesclf._solvers.linalg import cholesky_solve


class Margins(Protocol):
    """Linear leads (rivals, rows), and a quadratic penalty."""

    def leads(self, x: Array) -> Array: ...

    def pull(self, multipliers: Array) -> Array:
        """The transpose of ``leads``."""

    def penalty_gradient(self, x: Array) -> Array: ...

    def hessian(self, blocks: Array) -> Array:
        """The penalty's, plus Σ_i leads_iᵀ blocks_i leads_i for blocks (rivals, rivals, rows)."""


def iterates(problem: Margins, x: Array, cost: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Mehrotra's predictor-corrector steps: x, then multipliers and slacks (1 + rivals, rows).

    The first constraint of a row is ξ ≥ 0. It ends when rounding error stops its progress.
    """
    shortfall = np.vstack([np.zeros(len(cost)), 1 - problem.leads(x)])
    slack = shortfall.max(axis=0) + 1 - shortfall
    alpha = np.tile(cost / len(slack), (len(slack), 1))
    # Products in proportion to the costs make a weight act as repeats of its row, even where the
    # intercept is not unique. Very uneven products would slow the method down.
    shares = np.minimum(cost, 20 * cost.min())
    while True:
        yield x, alpha, slack
        try:
            step = _Step(problem, x, alpha, slack, cost)
        except np.linalg.LinAlgError:
            return
        products = alpha * slack
        _, d_alpha, d_slack, length = step.toward(-products)
        reached = np.sum((alpha + length * d_alpha) * (slack + length * d_slack))
        target = (
            (reached / products.sum()) ** 3 * products.sum() / len(slack) * shares / shares.sum()
        )
        d_x, d_alpha, d_slack, length = step.toward(target - products - d_alpha * d_slack)
        if not (np.isfinite(d_x).all() and length > 1e-10):
            return
        length *= 0.995
        x, alpha, slack = x + length * d_x, alpha + length * d_alpha, slack + length * d_slack


class _Step:
    """The factorised Newton system at one point."""

    def __init__(self, problem: Margins, x: Array, alpha: Array, slack: Array, cost: Array) -> None:
        self.problem, self.alpha, self.slack = problem, alpha, slack
        self.ratio = alpha / slack
        self.share = self.ratio / self.ratio.sum(axis=0)
        self.unspent = cost - alpha.sum(axis=0)
        self.residual = problem.pull(alpha[1:]) - problem.penalty_gradient(x)
        blocks, k = -self.ratio[:, None] * self.share, np.arange(len(alpha))
        blocks[k, k] = 0.0
        blocks[k, k] = -blocks.sum(axis=1)  # from the other entries, to avoid cancellation
        hessian = problem.hessian(blocks[1:, 1:])
        diagonal = np.diag(hessian)
        self.lower = np.linalg.cholesky(hessian + np.diag(1e-14 * diagonal + (diagonal == 0)))

    def toward(self, change: Array) -> tuple[Array, Array, Array, float]:
        """The step that changes α·slack by ``change``, and the longest share of it that is feasible."""
        push = change / self.slack
        excess = push.sum(axis=0) - self.unspent
        d_x = cholesky_solve(
            self.lower, self.residual + self.problem.pull((push - self.share * excess)[1:])
        )
        moved = np.vstack([np.zeros(len(excess)), self.problem.leads(d_x)])
        d_slack = moved + excess / self.ratio.sum(axis=0) - np.sum(self.share * moved, axis=0)
        d_alpha = push - self.ratio * d_slack
        fastest = max(np.max(-d_slack / self.slack), np.max(-d_alpha / self.alpha), 1.0)
        return d_x, d_alpha, d_slack, 1 / fastest
