"""Gaussian approximations to any energy, on fixed draws so that L-BFGS runs to convergence."""

from collections.abc import Callable

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.minimize import Minimum, lbfgs
from bayesclf._numerics.quadrature import node_count, normal_nodes

Energies = Callable[[Array], tuple[Array, Array]]  # (draws, size) to values and gradients


def shift_mean(energies: Energies, center: Array, root: Array) -> Minimum:
    """The mean that minimises the expected energy, for the fixed covariance root rootᵀ."""
    noise = normal_nodes(node_count(len(center), 1024), len(center)) @ root.T

    def objective(u: Array) -> tuple[float, Array]:
        values, gradients = energies(center + root @ u + noise)
        return float(values.mean()), gradients.mean(axis=0) @ root

    found = lbfgs(objective, np.zeros(len(center)), 1e-6, 500)
    return Minimum(center + root @ found.x, found.history, found.converged, found.solver)


def maximise_elbo(
    energies: Energies, center: Array, root: Array, tol: float, max_iter: int
) -> tuple[Minimum, Array]:
    """Minimise E_q[energy] - entropy(q), and return the mean's search and the covariance's root.

    ``root`` is a starting matrix for a full covariance, or a vector of standard deviations for a
    diagonal one. Each round works in the coordinates that whiten the last round's answer, so
    ``tol`` is in posterior standard deviations whatever the parameters' units.
    """
    size, converged = len(center), False
    history: list[float] = []
    least = 4096 if size <= 4 else 1024
    z = normal_nodes(node_count(size, least) if root.ndim == 2 else least, size)
    while len(history) < max_iter and not converged:
        budget = min(50, max_iter - len(history))
        found, center, root = _round(energies, center, root, z, tol, budget)
        history += list(found.history[1:]) or [found.value]
        if not np.isfinite(found.value):
            break
        gain = found.history[0] - found.value
        # At a kink the gradient never vanishes, so a whole round that gains nothing counts too.
        converged = bool(gain < tol**2 * 10)
    return Minimum(center, np.array(history), converged, "lbfgs"), root


def _round(
    energies: Energies, center: Array, root: Array, z: Array, tol: float, budget: int
) -> tuple[Minimum, Array, Array]:
    size, full = len(center), root.ndim == 2
    below = np.tril_indices(size if full else 0, -1)
    log_volume = np.linalg.slogdet(root)[1] if full else np.log(root).sum()
    entropy = log_volume + size / 2 * np.log(2 * np.pi * np.e)

    def unpack(packed: Array) -> tuple[Array, Array]:
        sd = np.exp(np.clip(packed[size : 2 * size], -30, 30))
        if not full:
            return center + root * packed[:size], root * sd
        lower = np.diag(sd)
        lower[below] = packed[2 * size :]
        return center + root @ packed[:size], root @ lower

    def objective(packed: Array) -> tuple[float, Array]:
        mean, factor = unpack(packed)
        values, gradients = energies(mean + (z @ factor.T if full else z * factor))
        log_sd = packed[size : 2 * size]
        with np.errstate(all="ignore"):  # the line search backs away from what is not finite
            pulled = gradients @ root if full else gradients * root
            by_sd = np.mean(pulled * z, axis=0) * np.exp(log_sd) - 1
            by_lower = (pulled.T @ z)[below] / len(z) if full else np.empty(0)
            value = float(values.mean() - log_sd.sum() - entropy)
            return value, np.concatenate([pulled.mean(axis=0), by_sd, by_lower])

    found = lbfgs(objective, np.zeros(2 * size + len(below[0])), tol / 10, budget)
    return found, *unpack(found.x)
