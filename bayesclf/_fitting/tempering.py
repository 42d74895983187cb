"""The default's guard against underconfidence.

On text and other well-separated data, margins are far wider than a Gaussian prior expects. The
posterior predictive is then too timid at every scale, exact or not, and a tuned point estimate beats
it. Approximate leave-one-out can see this, and averaging over a cooler posterior mends it.
"""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from bayesclf._base import Array
from bayesclf._fitting.scale import STEP, ScalePath, log_hyperprior
from bayesclf._problems.curvature import Curvature, curvature_at
from bayesclf._problems.linear import Linear
from bayesclf._problems.response import score_roots
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.peak import find_peak
from bayesclf.errors import InferenceWarning, _warn
from bayesclf.inference._expected import Expected

_TEMPERATURES = (0.3, 0.1, 0.0)
_MOST_LOSS = 10.0  # one Newton step overshoots wildly on a row that alone fixes a coefficient
_LEAST_GAIN = 4.0  # nats in all, beyond which a difference in elpd is usually taken seriously


def choose_temperature(path: ScalePath, log_score_sd: float) -> tuple[float, float]:
    """The log score sd and the temperature: as given and 1, unless cooling is clearly better."""
    on_grid = path.nearest(log_score_sd)[0]
    cooler = _cooler(path, log_score_sd, on_grid) if _worth_testing(path, on_grid) else None
    return cooler or (log_score_sd, 1.0)


def _worth_testing(path: ScalePath, u: float) -> bool:
    """Whether the scores are uncertain enough for their spread to matter, and the rows at hand."""
    linear, _, curvature = path.laplace(u)
    if curvature is None:
        return False
    covariance = curvature.covariance
    spread = path.rows.total(
        lambda rows: np.einsum("n,naa->", rows.weights, covariance.of_scores(rows.design))
    )
    matters = bool(spread > 0.25 * path.rows.total_weight)
    if matters and not linear.is_local:
        _warn(
            "On rows in memory the default would test whether to temper these predictions, and here "
            "it cannot. Pass inference=Laplace(correct_mean=True) to accept them untempered.",
            InferenceWarning,
        )
    return matters and linear.is_local


def _cooler(path: ScalePath, log_score_sd: float, on_grid: float) -> tuple[float, float] | None:
    """The scale and temperature that predict left-out rows clearly better, if any do."""
    y, weights = path.rows.y, path.rows.weights

    def losses(logs: Array) -> Array:
        return np.minimum(-logs[y, np.arange(len(y))], _MOST_LOSS)

    @lru_cache(maxsize=1)
    def left_out(u: float) -> _LeftOut | None:
        linear, mode, _ = path.laplace(u)
        # A Hessian from before the last step will not do: leverages near 1 magnify its error.
        curvature = curvature_at(linear, replace(mode, lower=None))
        return None if curvature is None else _LeftOut(linear, mode, curvature)

    def plug_in_fit(u: float) -> float:
        if (rows := left_out(u)) is None:
            return -np.inf
        return float(log_hyperprior(u, log_sd=3.0) + weights @ rows.logs(0.0)[y, np.arange(len(y))])

    if (warm := left_out(log_score_sd)) is None:
        return None
    logs = warm.logs(1.0)
    if _only_sharpens(logs, y, weights) and _gain_by_sharpening(logs, y, weights) < _LEAST_GAIN / 4:
        return None
    bayesian, cool = losses(logs), find_peak(plug_in_fit, on_grid, STEP)
    cooled = left_out(cool)
    if cooled is None or not weights @ (bayesian - losses(cooled.logs(0.0))) > 0:
        return None
    gains = {t: bayesian - losses(cooled.logs(t)) for t in _TEMPERATURES}
    best = max(gains, key=lambda t: weights @ gains[t])
    se = np.sqrt(weights @ (gains[best] - np.average(gains[best], weights=weights)) ** 2)
    return (cool, best) if weights @ gains[best] > max(se, _LEAST_GAIN) else None


def _only_sharpens(logs: Array, y: Array, weights: Array) -> bool:
    """Whether cooling would keep these probabilities in their order.

    It reorders those of many classes, and lifts a signal that is too weak to beat the base rates.
    """
    base = np.log(np.bincount(y, weights)[y] / weights.sum())
    return len(logs) == 2 and weights @ (logs[y, np.arange(len(y))] - base) > _LEAST_GAIN


def _gain_by_sharpening(logs: Array, y: Array, weights: Array) -> float:
    """The nats that the best power above 1 would gain these probabilities, to second order."""
    logs = np.maximum(logs, -_MOST_LOSS)
    proba = np.exp(logs)
    typical = np.sum(proba * logs, axis=0)
    slope = weights @ (logs[y, np.arange(len(y))] - typical)
    bend = weights @ np.sum(proba * (logs - typical) ** 2, axis=0)
    return float(slope**2 / (2 * bend)) if slope > 0 and bend > 0 else 0.0


class _LeftOut:
    """Each row's prediction without one unit of its weight, by one Newton step.

    Leaving out a unit, and not the row, makes a weight of k the same as k repeats.
    """

    def __init__(self, linear: Linear, mode: Minimum, curvature: Curvature) -> None:
        rows, m = linear.rows, linear.shape[1]
        self.linear, self.mode, self.scores = linear, mode, linear.scores(mode.x)
        self.unit, self.covariance = np.minimum(rows.weights, 1.0), curvature.row_covariance
        removed = self.unit[:, None, None] * linear.response.curvature(rows.y, self.scores)
        kept = (1 + 1e-12) * np.eye(m) - self.covariance @ removed
        self.cavity = self.covariance / kept if m == 1 else np.linalg.solve(kept, self.covariance)

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        return score_roots(self.covariance, self.scores), score_roots(self.cavity, self.scores)

    def logs(self, temperature: float) -> Array:
        """Log probabilities (classes, rows)."""
        linear, response = self.linear, self.linear.response
        if temperature == 0:
            slope = response.slope(linear.rows.y, self.scores)
            return response.log_proba(self._moved(self.scores, slope))
        roots, cavity_roots = (np.sqrt(temperature) * root for root in self._roots)
        expected = Expected(linear, roots)
        start, tol = expected.near_minimum(self.mode), 0.5 if linear.suits_newton else 0.03
        center = expected.minimum(start, tol, self.mode.lower).x
        mean = self._moved(linear.scores(center), expected.slope(center))
        return response.predictive(mean, cavity_roots, rough=True)

    def _moved(self, scores: Array, slope: Array) -> Array:
        return scores + np.einsum("nab,bn->an", self.cavity, slope) * self.unit
