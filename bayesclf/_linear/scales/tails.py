"""The terms' own scales, given the common one and what a Gaussian fit says of each weight.

A weight is Normal with variance s²λ², where λ² is the product of its term's factor and its own.
Dividing the prior out of a weight's marginal leaves its *cavity*, as in expectation propagation.
The λ's are integrated against the cavities on a grid, and each weight then gets a Normal prior
whose variance is the posterior mean of s²λ². That mean, unlike the mode, allows for the doubt about
λ, and so keeps the interval of a strong effect where it belongs.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.terms.base import HEAVY, Tail, Terms

_STEPS = np.arange(-10, 35)  # of a grid on log λ²
_FINER = 4  # for a term's factor, which its many weights may pin down closely


@dataclass(frozen=True)
class Cavity:
    """What the data say of each weight w, in its term's units: exp(h·w - precision |w|² / 2).

    A weight has an entry for each score, and ``pull`` is |h|².
    """

    precision: Array
    pull: Array
    n_scores: int

    def __getitem__(self, at: Array | slice) -> "Cavity":
        return Cavity(self.precision[at], self.pull[at], self.n_scores)

    def log_evidence(self, variance: Array) -> Array:
        """Under Normal priors whose variances are (..., weights or 1)."""
        growth = 1 + self.precision * variance
        return (self.pull * variance / growth - self.n_scores * np.log(growth)) / 2


class Mixture:
    """The learned terms' priors. Terms with the same tails are worked together."""

    def __init__(self, terms: Terms) -> None:
        self._terms = [(term, at) for term, at in terms if term.prior is None and term.size]
        groups: dict[tuple[Tail | None, Tail | None], list[Array]] = {}
        for term, at in self._terms:
            groups.setdefault(term.tails, []).append(np.arange(at.start, at.stop))
        self._groups = [
            (tails, np.concatenate(places), np.array([len(at) for at in places]))
            for tails, places in groups.items()
        ]

    def posterior(self, cavity: Cavity, scale: float) -> tuple[Array, float]:
        """Each weight's multiplier on the common ``scale``, and the log evidence of the cavities."""
        variances, evidence = np.full(len(cavity.pull), scale**2), 0.0
        for tails, at, sizes in self._groups:
            variances[at], own = _integrated(*tails, cavity[at], sizes, scale**2)
            evidence += own
        for term, span in self._terms:
            variances[span] = term.settled(variances[span])
        return np.sqrt(variances) / scale, evidence


def direction_variances(cavity: Cavity, typical: float) -> tuple[Array, float]:
    """The mean variances of the prior's directions, which have a column's tails, and their evidence."""
    return _integrated(None, HEAVY, cavity, np.array([len(cavity.pull)]), typical)


def _integrated(
    of_term: Tail | None, of_weight: Tail | None, cavity: Cavity, sizes: Array, variance: float
) -> tuple[Array, float]:
    """The weights' mean variances and their log evidence, for terms of these sizes."""
    shared, log_prior = np.array([np.log(variance)]), np.zeros(1)
    if of_term is not None:
        # The grid stays put as the scale moves, or a sharp peak would ripple the evidence.
        step = _step(of_term) / _FINER
        shared = step * (
            np.arange(_STEPS[0] * _FINER, _STEPS[-1] * _FINER) + round(shared[0] / step)
        )
        log_prior = _log_weights(of_term, shared - np.log(variance))
    if of_weight is None:
        means = np.exp(shared)[:, None]
        logs = cavity.log_evidence(means)
    else:
        offsets, mixing = _mixing(of_term, of_weight)
        grid = np.exp(shared[0] + offsets)[:, None]
        logs = cavity.log_evidence(grid)
        top = logs.max(axis=0)
        fits = np.exp(logs - top)
        totals, means = mixing @ fits, (mixing * grid.T) @ fits
        totals += 1e-300  # in place, since a factor may have very many levels
        means /= totals
        logs = np.log(totals, out=totals)
        logs += top
    if of_term is None:
        return means[0], float(logs.sum())
    joint = log_prior[:, None] + np.add.reduceat(logs, np.cumsum(sizes) - sizes, axis=1)
    top = joint.max(axis=0)
    shares = np.exp(joint - top)
    totals = shares.sum(axis=0)
    by_weight = (shares / totals).repeat(sizes, axis=1)
    by_weight *= means
    return by_weight.sum(axis=0), float(np.sum(top + np.log(totals)))


@lru_cache(maxsize=64)
def _mixing(of_term: Tail | None, of_weight: Tail) -> tuple[Array, Array]:
    """A grid of log variances, from the term's lowest, and its weights at each of the term's values."""
    shared: Array = np.zeros(1)
    step = _step(of_weight)
    if of_term is not None:
        shared = _step(of_term) / _FINER * np.arange(np.ptp(_STEPS) * _FINER)
    offsets = step * np.arange(_STEPS[0], max(_STEPS[-1], shared[-1] / step) + 1)
    return offsets, np.exp(_log_weights(of_weight, offsets - shared[:, None]))


def _step(tail: Tail) -> float:
    """About 0.6 sds of log λ², which is ample for the trapezoid rule."""
    return min(0.5, float(np.sqrt(0.75 / tail.df)))


def _log_weights(tail: Tail, log_squares: Array) -> Array:
    """Normalised over the last axis."""
    logs = -tail.df / 2 * log_squares - tail.rate * np.exp(-log_squares)
    logs -= logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))
