"""The default's guard against underconfidence.

On text and other well-separated data, margins are far wider than a Gaussian prior expects. The
posterior predictive is then too timid at every scale, exact or not, and a tuned point estimate beats
it. Approximate leave-one-out can see this, and averaging over a cooler posterior mends it.
"""

from functools import cache

import numpy as np

from bayesclf._base import Array
from bayesclf._fitting.scale import STEP, ScalePath, log_hyperprior
from bayesclf._problems.curvature import Curvature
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
    linear, _, curvature = path.laplace(log_score_sd)
    if curvature is None:
        return log_score_sd, 1.0
    covariance = curvature.covariance
    spread = path.rows.total(
        lambda rows: np.einsum("n,naa->", rows.weights, covariance.of_scores(rows.design))
    )
    if not spread > 0.25 * path.rows.total_weight:
        return log_score_sd, 1.0  # the scores are known too well for their spread to matter
    if not linear.is_local:
        _warn(
            "On rows in memory the default would test whether to temper these predictions, and here "
            "it cannot. Pass inference=Laplace(correct_mean=True) to accept them untempered.",
            InferenceWarning,
        )
        return log_score_sd, 1.0
    weights = path.rows.weights

    @cache
    def left_out(u: float) -> _LeftOut:
        return _LeftOut(*path.laplace(u))

    def plug_in_fit(u: float) -> float:
        return float(log_hyperprior(u, log_sd=3.0) - weights @ left_out(u).losses(0.0))

    bayesian = np.minimum(left_out(log_score_sd).losses(1.0), _MOST_LOSS)
    cool = find_peak(plug_in_fit, log_score_sd, STEP)
    if not weights @ (bayesian - np.minimum(left_out(cool).losses(0.0), _MOST_LOSS)) > 0:
        return log_score_sd, 1.0
    gains = {t: bayesian - np.minimum(left_out(cool).losses(t), _MOST_LOSS) for t in _TEMPERATURES}
    best = max(gains, key=lambda t: weights @ gains[t])
    se = np.sqrt(weights @ (gains[best] - np.average(gains[best], weights=weights)) ** 2)
    return (cool, best) if weights @ gains[best] > max(se, _LEAST_GAIN) else (log_score_sd, 1.0)


class _LeftOut:
    """Each row's prediction without one unit of its weight, by one Newton step.

    Leaving out a unit, and not the row, makes a weight of k the same as k repeats.
    """

    def __init__(self, linear: Linear, mode: Minimum, curvature: Curvature | None) -> None:
        rows, m = linear.rows, linear.shape[1]
        self.linear, self.mode, self.unit = linear, mode.x, np.minimum(rows.weights, 1.0)
        self.usable = curvature is not None
        if curvature is None:
            return
        self.covariance = covariance = curvature.row_covariance
        removed = self.unit[:, None, None] * linear.response.curvature(
            rows.y, linear.scores(mode.x)
        )
        kept = (1 + 1e-12) * np.eye(m) - covariance @ removed
        self.cavity = covariance / kept if m == 1 else np.linalg.solve(kept, covariance)

    def losses(self, temperature: float) -> Array:
        linear, response, y = self.linear, self.linear.response, self.linear.rows.y
        if not self.usable:
            return np.full(len(y), np.inf)
        scores = linear.scores(self.mode)
        if temperature == 0:
            return response.value(y, self._moved(scores, response.slope(y, scores)))
        roots = score_roots(temperature * self.covariance, scores)
        center = Expected(linear, roots).minimum(self.mode, 0.5 if linear.suits_newton else 1e-3)
        scores = linear.scores(center.x)
        mean = self._moved(scores, response.expected(y, scores, roots, 128)[1])
        logs = response.predictive(mean, score_roots(temperature * self.cavity, mean))
        return -logs[y, np.arange(len(y))]

    def _moved(self, scores: Array, slope: Array) -> Array:
        return scores + np.einsum("nab,bn->an", self.cavity, slope) * self.unit
