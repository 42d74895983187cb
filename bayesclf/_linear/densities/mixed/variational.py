"""The variational Gaussian over a ``Joint``'s vector."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayesclf._base import Array
from bayesclf._core.gaussian import Arrow
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.joint import Joint, RowSums
from bayesclf._linear.densities.mixed.laplace import Fit, first_mode, nested_laplace
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.quadrature import node_count, normal_nodes


def variational_start(bound: Bound) -> Fit:
    """Coordinates for the posterior's bulk, which may lie far from its mode."""
    marginal, x = first_mode(bound)
    fit = nested_laplace(marginal, x, marginal.at(x).information())[0]
    for _ in range(6):
        fit, moved = improved(fit, 0.05, 2)
        xs = fit.at(signed_nodes(fit.joint.size, len(fit.joint.reference), 8))
        joint = fit.joint.averaged(xs)
        fit = _restated(fit, joint, xs)
        if np.ptp(moved.history) < 0.1:
            break
    return fit


def _restated(fit: Fit, joint: Joint, xs: Array) -> Fit:
    """About the same distribution, of which ``xs`` are draws, in other coordinates."""
    d, unknowns = len(joint.reference), fit.joint.unknowns(xs)
    assert unknowns.effects is not None
    vectors = joint.vectors(xs[:, :d], np.hstack([unknowns.effects, unknowns.fixed]))
    noise = fit.covariance.whiten(xs - fit.mean)[:, :d]
    return Fit(joint, vectors.mean(axis=0), Arrow(vectors.T @ noise / len(xs)))


@dataclass(frozen=True)
class _Expected:
    """Under a fit, in the coordinates that whiten it."""

    value: float  # the energy less the entropy
    gradient: Array
    hessian: Array  # the parameters' columns; the rest is the identity

    @classmethod
    def of(cls, fit: Fit, noise: Array, sums: RowSums) -> "_Expected":
        values, gradients = fit.joint.energies(fit.at(noise), sums)
        white, d = fit.covariance.pull(gradients), fit.covariance.width
        entropy = fit.covariance.log_volume() + noise.shape[1] / 2 * np.log(2 * np.pi * np.e)
        # Stein's lemma gives the mean Hessian from gradients alone.
        return cls(values.mean() - entropy, white.mean(axis=0), white.T @ noise[:, :d] / len(noise))


def improved(
    fit: Fit, tol: float, max_iter: int, count: int = 16, covariance: str | None = "full"
) -> tuple[Fit, Minimum]:
    """Natural-gradient steps on the ELBO, over ``4 count`` fixed draws. None keeps the covariance."""
    from bayesclf._linear.densities.mixed.logit import fastest_sums

    d, sums = fit.covariance.width, fastest_sums(fit.joint)
    if covariance == "diagonal":
        sd = np.sqrt(fit.covariance.variances()[:d])
        fit = replace(fit, covariance=Arrow(np.eye(fit.joint.size, d) * sd))
    noise = signed_nodes(fit.joint.size, d, count)
    here, share = _Expected.of(fit, noise, sums), 1.0
    history = [here.value]
    while (gap := _gap(here, covariance)) > tol and len(history) <= max_iter and share > 1e-3:
        trial = _stepped(fit, here, share, covariance)
        there = _Expected.of(trial, noise, sums)
        if there.value < here.value - 1e-3 or _gap(there, covariance) < gap:
            fit, here, share = trial, there, min(1.0, 1.3 * share)
            history.append(here.value)
        else:
            share /= 2
    return fit, Minimum(fit.mean, np.array(history), bool(gap <= tol), "natural gradient")


def _target(here: _Expected, covariance: str | None) -> Array:
    identity = np.eye(*here.hessian.shape)
    return {"full": here.hessian, "diagonal": here.hessian * identity, None: identity}[covariance]


def _gap(here: _Expected, covariance: str | None) -> float:
    mismatch = _target(here, covariance) - np.eye(*here.hessian.shape)
    d = mismatch.shape[1]
    mismatch[:d] = (mismatch[:d] + mismatch[:d].T) / 2
    return float(np.sqrt((here.gradient @ here.gradient + np.sum(mismatch**2)) / (d + 1)))


def _stepped(fit: Fit, here: _Expected, share: float, covariance: str | None) -> Fit:
    def factorised(hessian: Array) -> Arrow:
        d = hessian.shape[1]
        hessian = share * hessian + (1 - share) * np.eye(*hessian.shape)
        values, vectors = np.linalg.eigh(
            (hessian[:d] + hessian[:d].T) / 2 - hessian[d:].T @ hessian[d:]
        )
        root = vectors / np.sqrt(np.maximum(values, 0.3)) @ vectors.T
        return Arrow(np.vstack([root, -hessian[d:] @ root]))

    curved = factorised(here.hessian)
    step = -share * curved.color(curved.pull(here.gradient[None]))
    change = factorised(_target(here, covariance))
    return Fit(fit.joint, fit.at(step)[0], Arrow(fit.covariance.color(change.columns.T).T))


@cache
def _signs(size: int, d: int) -> Array:
    return np.where(np.arange(size) < d, -1.0, 1.0)


def signed_nodes(size: int, d: int, count: int) -> Array:
    """Each with all four signs on the parameters and the weights, so that their products cancel."""
    count = node_count(max(d, 1), 2 * count)
    nodes = np.hstack([normal_nodes(count, max(d, 1))[:, :d], normal_nodes(count, size)[:, d:]])
    return np.vstack([nodes, nodes * _signs(size, d)])
