"""One parameter's sd and interval, from those of several imputations along a first axis."""

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._core.posterior import Marginals
from bayesclf._numerics.mixture import mixture_ends


def pooled_marginals(
    estimates: list[Sites], marginals: list[Marginals], is_point: bool, prob: float
) -> Marginals:
    """By Rubin's (1987) rules for point estimates, and otherwise of the posteriors' mixture."""
    if len(marginals) == 1:
        return marginals[0]
    found: Marginals = {}, {}, {}
    for name in alike(estimates):
        centers = np.array([own[name] for own in estimates])
        sds, lowers, uppers = (np.array([own[k][name] for own in marginals]) for k in range(3))
        rule = _rubin if is_point else _mixture
        for sites, value in zip(found, rule(centers, sds, lowers, uppers, prob), strict=True):
            sites[name] = value
    return found


def alike(parts: list[Sites]) -> list[str]:
    """The sites of one shape in all. Fits of a kernel may each have features of their own."""
    return [name for name in parts[0] if len({np.shape(own[name]) for own in parts}) == 1]


def missing_information(centers: Array, sds: Array) -> Array:
    """The share of the variance that comes from the gaps."""
    between = _between(centers)
    return between / np.maximum(between + np.mean(sds**2, axis=0), 1e-300)


def _between(centers: Array) -> Array:
    return (1 + 1 / len(centers)) * centers.var(axis=0, ddof=1)


def _rubin(
    centers: Array, sds: Array, lowers: Array, uppers: Array, prob: float
) -> tuple[Array, Array, Array]:
    """Each side is pooled apart, so that the interval of an sd stays skewed."""
    between, tail, center = _between(centers), (1 + prob) / 2, centers.mean(axis=0)
    dof = (len(centers) - 1) / np.maximum(missing_information(centers, sds), 1e-6) ** 2
    below, above = (
        special.stdtrit(dof, tail) * np.sqrt(between + np.mean(own**2, axis=0))
        for own in (np.array([lowers, uppers]) - centers) / special.ndtri(tail)
    )
    return np.sqrt(between + np.mean(sds**2, axis=0)), center - below, center + above


def _mixture(
    centers: Array, sds: Array, lowers: Array, uppers: Array, prob: float
) -> tuple[Array, Array, Array]:
    sd = np.sqrt(centers.var(axis=0) + np.mean(sds**2, axis=0))
    return sd, *mixed_ends(centers, lowers, uppers, prob)


def mixed_ends(centers: Array, lowers: Array, uppers: Array, prob: float) -> tuple[Array, Array]:
    """Of a mixture, whose parts are taken to be Normal on each side of their centres."""
    z = special.ndtri((1 + prob) / 2)
    with np.errstate(invalid="ignore", over="ignore"):
        below, above = (
            mixture_ends(centers, abs(own - centers) / z, prob) for own in (lowers, uppers)
        )
    return below[0], above[1]
