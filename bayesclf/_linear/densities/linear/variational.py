"""Variational inference for a linear problem, by natural gradients."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._core.gaussian import Blocks, Full, Gaussian
from bayesclf._linear.densities.linear.expected import DRAWS, Expected
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._numerics.linalg import cholesky, inverse_root
from bayesclf._numerics.minimize import Minimum


def variational_gaussian(
    plan: Plan, full: bool, tol: float, max_iter: int
) -> tuple[Minimum, Gaussian]:
    """Maximise the ELBO by natural gradients.

    At the optimum the mean minimises the expected energy, and the precision is its Hessian, or
    that Hessian's diagonal. Each iteration solves for the mean, then moves the precision towards
    that target, by a share that halves whenever the ELBO or the mismatch gets worse.
    """
    linear, start = plan.linear, plan.linear.start()
    linear.require_room_for_pairs()
    rows, m = linear.rows, linear.shape[1]
    prior = linear.add_prior(np.zeros((linear.size,) * 2)) if full else None
    single_precision = tol >= 0.05
    draws = DRAWS if single_precision else 4096 if m <= 3 else 512  # few classes can afford many
    prior_diagonal = np.repeat(linear.prior_diagonal(), m)
    squared = None if full else rows.design.squared()

    def precision_for(curvature: Array) -> Array:
        if squared is None:
            return linear.gram(curvature) + prior
        return (
            squared.pull(np.einsum("naa->an", curvature) * rows.weights).T.ravel() + prior_diagonal
        )

    def step(precision: Array, x: Array) -> _State:
        if full:
            root = inverse_root(np.linalg.cholesky(precision))
            covariance: Full | Blocks = Full(root)
            sd, trace = np.diag(root), np.sum((prior @ root) * root)
        else:
            sd = precision**-0.5
            covariance, trace = Blocks.diagonal(sd), prior_diagonal @ sd**2
        expected = Expected(
            plan, score_roots(covariance.of_scores(rows.design)), draws, single_precision
        )
        mean = expected.minimum(x, max(tol, 1e-6) ** 0.5 if plan.suits_newton else 30 * tol)
        entropy = np.log(sd).sum() + linear.size / 2 * np.log(2 * np.pi * np.e)
        target = precision_for(expected.curvature(mean.x))
        gap = root.T @ (target - precision) @ root if full else target / precision - 1
        value = expected.energy(mean.x)[0] + trace / 2 - entropy
        return _State(Gaussian(mean.x, covariance), precision, target, value, np.linalg.norm(gap))

    unit_scores = np.broadcast_to(np.eye(m), (len(rows.y), m, m))
    at_start = Expected(plan, unit_scores, DRAWS, single_precision).curvature(start)
    state = step(
        precision_for(at_start if linear.likelihood.loss.convex else unit_scores / 8), start
    )
    history, share, goal = [state.value], 1.0, tol * np.sqrt(linear.size)
    for _ in range(max_iter):
        if state.mismatch <= goal or share < 1e-4:
            break
        precision = state.precision + share * (state.target - state.precision)
        if cholesky(precision) is None if full else precision.min() <= 0:  # a loss may be concave
            share /= 2
            continue
        trial = step(precision, state.gaussian.mean)
        # Fixed draws make a multiclass ELBO slightly inconsistent with its own fixed point.
        if trial.value < state.value or trial.mismatch < state.mismatch:
            share = (
                min(1.0, share * 1.2) if trial.mismatch < state.mismatch else max(share / 2, 0.1)
            )
            state = trial
            history.append(state.value)
        else:
            share /= 2
    converged = bool(state.mismatch <= goal)
    found = Minimum(state.gaussian.mean, np.array(history), converged, "natural gradient")
    return found, state.gaussian


@dataclass(frozen=True)
class _State:
    gaussian: Gaussian
    precision: Array
    target: Array
    value: float  # minus the ELBO, less the prior's constant
    mismatch: np.floating
