"""A Gaussian over a row's scores, tilted by that row's likelihood. Expectation propagation needs it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.quadrature import node_count, normal_nodes, normal_rules
from bayesclf._tables.blocks import row_blocks

_LEAST_VARIANCE = 1e-10
_MOST_NARROWING = 1 - 1e-4  # the share of a variance that one row may take away
_NARROW, _WIDE = 0.1, 10.0  # variances of a rival's lead


@dataclass(frozen=True)
class Cavities:
    """Each row's Gaussian scores, from a fit that lacks a ``power`` of its likelihood.

    The tilted mean is ``near`` these scores. ``guide`` are scores that stay put from pass to pass.
    """

    mean: Array  # (scores, rows)
    covariance: Array  # (rows, scores, scores)
    power: Array
    near: Array
    guide: Array


@dataclass(frozen=True)
class Tilted:
    """log E exp(-power · loss) under each cavity, and minus its derivatives in the mean, per power."""

    log_mass: Array
    slope: Array  # (scores, rows)
    curvature: Array  # (rows, scores, scores)


def by_quadrature(
    losses: Callable[[Array, Array], tuple[Array, Array]], cavities: Cavities, analytic: bool
) -> Tilted:
    """For one score. ``losses`` gives the values and slopes of some rows, at scores (nodes, rows)."""
    variance, power = np.maximum(cavities.covariance[:, 0, 0], _LEAST_VARIANCE), cavities.power
    center, sd = cavities.near[0], np.sqrt(variance)
    shift, (log_mass, slope, curvature) = (center - cavities.mean[0]) / sd, np.empty((3, len(sd)))
    for rows, z, weights in normal_rules(center, sd, analytic):
        with np.errstate(over="ignore", invalid="ignore"):  # at nodes that get no weight
            values, slopes = losses(rows, center[rows] + sd[rows] * z)
            logs = np.where(weights > 0, -power[rows] * values - shift[rows] * z, -np.inf)
            shares = weights * np.exp(logs - (top := logs.max(axis=0)))
            shares /= (total := shares.sum(axis=0))
            pulls = np.where(shares > 0, shares * slopes, 0.0)
        log_mass[rows] = top + np.log(total) - shift[rows] ** 2 / 2
        slope[rows] = pulls.sum(axis=0)
        # The slope's covariance with the score also counts the curvature of a kink.
        curvature[rows] = np.sum(pulls * (z - np.sum(shares * z, axis=0)), axis=0) / sd[rows]
    curvature = np.clip(curvature, 0, _MOST_NARROWING / (power * variance))
    return Tilted(log_mass, slope[None], curvature[:, None, None])


def of_logit(sign: Array, cavities: Cavities, dtype: type[np.floating]) -> Tilted:
    """The same at a power of 1, from one exponential a node.

    Since σ(f) = exp(f) σ(-f), a row that is badly predicted is the mirror image of one that is not.
    """
    variance, margin = cavities.covariance[:, 0, 0], sign * cavities.mean[0]
    lead = margin + variance / 2
    center, sd = (np.abs(lead) - variance / 2).astype(dtype), np.sqrt(variance).astype(dtype)
    mass, first, second = np.empty((3, len(sd)))
    for rows, z, weights in normal_rules(center, sd):
        odds = np.exp(np.clip(-center[rows] - sd[rows] * z, -30, 30))
        likely = 1 / (1 + odds)
        odds *= likely
        likely *= weights
        mass[rows] = likely.sum(axis=0)
        likely *= odds
        first[rows] = likely.sum(axis=0)
        likely *= odds
        second[rows] = likely.sum(axis=0)
    first /= mass
    most = _MOST_NARROWING / np.maximum(variance, _LEAST_VARIANCE)
    curvature = np.clip(first * (1 + first) - 2 * second / mass, 0, most)
    slope = sign * np.where(lead < 0, first - 1, -first)
    return Tilted(np.log(mass) + np.minimum(lead, 0), slope[None], curvature[:, None, None])


def of_softmax(y: Array, basis: Array, cavities: Cavities, dtype: type[np.floating]) -> Tilted:
    """Over fixed draws of the rivals' leads, closest rival first, so that class order plays no part."""
    (m, n), by_class = cavities.mean.shape, basis.T @ cavities.guide
    by_class[y, np.arange(n)] = -np.inf
    leads = basis.T[np.argsort(-by_class, axis=0, kind="stable")[:m].T] - basis.T[y][:, None]
    covariance = leads @ cavities.covariance @ leads.swapaxes(1, 2)
    root = np.linalg.cholesky(covariance + 1e3 * np.finfo(dtype).eps * np.eye(m))
    whitening, width = np.linalg.solve(root, leads), np.einsum("naa->n", covariance) / m
    shift = np.einsum("nab,bn->na", whitening, cavities.near - cavities.mean)
    factors = np.dstack([root, np.einsum("nab,bn->na", leads, cavities.near)])

    log_mass, slope, curvature = np.empty(n), np.empty((n, m)), np.empty((n, m, m))
    for members, least in ((width <= _NARROW, 16), (width > _NARROW, 256)):
        if members.any():
            z = normal_nodes(node_count(m, least), m).astype(dtype)
            parts = factors[members], shift[members], cavities.power[members]
            log_mass[members], slope[members], curvature[members] = _drawn(z, *parts)
    values, axes = np.linalg.eigh(curvature + curvature.swapaxes(1, 2))
    values = np.clip(values / 2, 0, 0.99 / cavities.power[:, None])
    half = whitening.swapaxes(1, 2) @ (axes * np.sqrt(values)[:, None])
    return Tilted(log_mass, np.einsum("nab,na->bn", whitening, slope), half @ half.swapaxes(1, 2))


def _drawn(z: Array, factors: Array, shift: Array, power: Array) -> tuple[Array, Array, Array]:
    """The same in white coordinates, for leads of ``factors`` @ (z, 1).

    The derivatives follow from the loss's slope, and equally from the tilted moments. Over few draws
    the second are the more exact across a sharp wall, and the first in every other direction.
    """
    m, roots, powers = z.shape[1], factors[..., :-1], power[:, None, None]
    log_mass, beyond, pulls, moments = _over_nodes(z, factors, shift, power)
    sums, mean, squares = roots.swapaxes(1, 2) @ pulls, moments[:, -1, :m], moments[:, :m, :m]
    slope = sums[..., -1]
    by_slope = sums[..., :-1] - slope[:, :, None] * mean[:, None]
    by_moments = (np.eye(m) - squares + mean[:, :, None] * mean[:, None]) / powers

    widths = power[:, None] ** 2 * np.vecdot(roots, roots)
    walls = 3 * beyond * (1 - beyond) * widths / (widths + _WIDE)
    gentle = np.linalg.inv(np.eye(m) + powers**2 * (roots.swapaxes(1, 2) * walls[:, None]) @ roots)
    sharp, half = np.eye(m) - gentle, gentle @ by_slope
    return (
        log_mass - np.vecdot(shift, shift) / 2,
        slope - np.vecdot(sharp, (slope + (mean + shift) / power[:, None])[:, None]),
        2 * half - half @ gentle + sharp @ by_moments @ sharp,
    )


def _over_nodes(
    z: Array, factors: Array, shift: Array, power: Array
) -> tuple[Array, Array, Array, Array]:
    """Each row's log mass, and its rivals' mean probabilities. Then, with v = (z, 1), the tilted
    means of those probabilities times v, and of v vᵀ."""
    (count, m), n, dtype = z.shape, len(power), z.dtype
    nodes = np.vstack([z.T, np.ones(count, dtype)])
    products = (nodes[:, None] * nodes).reshape(-1, count).T
    factors, shift, power = (own.astype(dtype) for own in (factors, shift, power))
    log_mass, beyond = np.empty(n), np.empty((n, m))
    pulls, moments = np.empty((n, m, m + 1)), np.empty((n, (m + 1) ** 2))
    for at in row_blocks(n, z.size, cells=100_000):
        p = (factors[at].swapaxes(0, 1).reshape(-1, m + 1) @ nodes).reshape(m, -1, count)
        p -= (top := p.max(axis=0, initial=0))
        np.exp(np.maximum(p, -35, out=p), out=p)
        p /= (total := p.sum(axis=0) + np.exp(-np.minimum(top, 35)))
        logs = -power[at, None] * (top + np.log(total)) - shift[at] @ z.T
        logs -= (highest := logs.max(axis=1))[:, None]
        shares = np.exp(np.maximum(logs, -35, out=logs), out=logs)
        shares /= (mass := shares.sum(axis=1))[:, None]
        log_mass[at], beyond[at] = highest + np.log(mass / count), (p @ nodes[-1]).T / count
        p *= shares
        pulls[at] = (p.reshape(-1, count) @ nodes.T).reshape(m, -1, m + 1).swapaxes(0, 1)
        moments[at] = shares @ products
    return log_mass, beyond, pulls, moments.reshape(n, m + 1, m + 1)
