"""Nodes for expectations under a Gaussian."""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._tables.blocks import row_blocks

# (largest sd, Gauss-Hermite nodes): each keeps the error on a logistic function near 1e-8.
_HERMITE = ((0.1, 4), (0.35, 7), (0.7, 12), (1.2, 24))
_ROUGH_HERMITE = ((0.25, 4), (0.8, 7), (1.4, 12), (2.5, 24), (3.5, 48))  # near 1e-5
_PANELS_BY_SD = np.array([-8.5, -5.5, -3.5, -1.75, 0.0, 1.75, 3.5, 5.5, 8.5])
_PANELS_BY_SCORE = np.array([-20.0, -10, -5, -2.5, -1, 0, 1, 2.5, 5, 10, 20])


def normal_rules(
    mean: Array, sd: Array, analytic: bool = True
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield ``(rows, z, weights)`` with E g(f_i) ≈ Σ_k weights[k, i] g(mean_i + sd_i z[k, i]).

    g is a loss or a link: it bends near zero and has kinks, if any, at 0 and ±1. Gauss-Hermite
    misses such a bend once sd is large, so wide rows get Gauss-Legendre panels that follow both
    the Gaussian and the bend. A row's rule depends on that row alone.

    Arguments in float32 get rougher rules, in float32.
    """
    hermite = _ROUGH_HERMITE if sd.dtype == np.float32 else _HERMITE
    limits = [limit for limit, _ in hermite]
    tier = np.searchsorted(limits, sd) if analytic else np.where(sd > 0, len(limits), 0)
    for level in np.flatnonzero(np.bincount(tier)):
        members = np.flatnonzero(tier == level)
        width = hermite[level][1] if level < len(limits) else 100
        for block in row_blocks(len(members), width, cells=30_000):
            rows = members[block]
            if level < len(limits):
                yield rows, *_hermite(width, sd.dtype)
            else:
                yield rows, *_panels(mean[rows], sd[rows])


@cache
def _hermite(count: int, dtype: np.dtype) -> tuple[Array, Array]:
    z, weights = np.polynomial.hermite_e.hermegauss(count)
    return z[:, None].astype(dtype), (weights[:, None] / weights.sum()).astype(dtype)


@cache
def _legendre(dtype: np.dtype) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(6)
    return ((nodes[:, None] + 1) / 2).astype(dtype), weights[:, None].astype(dtype)


def _panels(mean: Array, sd: Array) -> tuple[Array, Array]:
    bends = np.clip((_PANELS_BY_SCORE[:, None] - mean) / sd, _PANELS_BY_SD[0], _PANELS_BY_SD[-1])
    edges = np.sort(np.vstack([bends, np.repeat(_PANELS_BY_SD[:, None], len(sd), 1)]), axis=0)
    edges = edges.astype(sd.dtype, copy=False)
    widths = np.diff(edges, axis=0)[:, None]
    nodes, node_weights = _legendre(sd.dtype)
    z = (edges[:-1, None] + widths * nodes).reshape(-1, len(sd))
    weights = (widths * node_weights).reshape(z.shape) * np.exp(-0.5 * z * z)
    return z, weights / weights.sum(axis=0, dtype=float).astype(sd.dtype)


@lru_cache(maxsize=8)
def normal_nodes(count: int, size: int) -> Array:
    """Fixed low-variance standard normal draws, (count, size), for a power of two ``count``.

    They are scrambled Sobol points in antithetic pairs, whitened where there are enough of them,
    so that polynomials up to the third degree are integrated exactly.
    """
    half = unpaired_nodes(count // 2, size)
    nodes = np.vstack([half, -half])
    nodes.flags.writeable = False
    return nodes


def unpaired_nodes(count: int, size: int) -> Array:
    """One of each pair of ``normal_nodes``. They are not cached, so they may be large."""
    from scipy.stats import qmc

    rng = np.random.default_rng(0)
    if size > qmc.Sobol.MAXDIM:
        half = rng.standard_normal((count, size))
    else:
        half = special.ndtri(qmc.Sobol(size, seed=rng).random(count).clip(1e-9, 1 - 1e-9))
    if len(half) >= 2 * size:
        half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    else:
        half /= np.sqrt(np.einsum("ij,ij->j", half, half) / count)
    return half


def node_count(size: int, least: int) -> int:
    """A power of two, large enough for ``normal_nodes`` to whiten."""
    return max(least, 1 << int(np.ceil(np.log2(4 * size))))
