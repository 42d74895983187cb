"""Wald intervals for sds and correlations, on scales where the likelihood is nearly Normal."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayesclf._base import Sites
from bayesclf._linear.terms.spread import Spread

ON_EDGE = 1 - 1e-5  # a correlation that counts as ±1


def scale_intervals(
    terms: Sequence[Spread], estimate: Sites, errors: Sites, prob: float
) -> dict[str, tuple[float, float, float]]:
    """Each one's standard error, and the ends of its interval."""
    z, found = float(special.ndtri((1 + prob) / 2)), {}
    for term in terms:
        for name in term.sd_sites:
            sd, error = float(estimate[name]), float(errors[name])
            found[name] = error, *_of_sd(sd, error, term.count, z)
        for (i, j), name in term.correlation_sites.items():
            r, error = float(estimate[name]), float(errors[name])
            if abs(r) > ON_EDGE or not estimate[term.sd_sites[i]] * estimate[term.sd_sites[j]]:
                found[name] = np.nan, -1.0, 1.0
            else:
                lower, upper = np.tanh(np.arctanh(r) + np.array([-z, z]) * error / (1 - r * r))
                found[name] = error, lower, upper
    return found


def _of_sd(sd: float, error: float, count: int, z: float) -> tuple[float, float]:
    """The levels' raw effects have a variance of sd² plus noise, whose log has variance 2 / count."""
    if sd == 0:
        return 0.0, z * error
    spread = 2 * sd * error
    total = max(sd * sd, spread * np.sqrt(count / 2))
    lower, upper = sd * sd + total * np.expm1(np.array([-z, z]) * spread / total)
    return float(np.sqrt(np.maximum(lower, 0.0))), float(np.sqrt(upper))
