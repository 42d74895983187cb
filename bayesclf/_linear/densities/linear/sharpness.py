"""One factor on the posterior's mean, against timid predictions.

On text and other well-separated data, margins are far wider than a Gaussian prior expects, and the
posterior predictive is too timid at every scale. The factor c ≥ 1 maximises the leave-one-out log
score, less a penalty on log c. So it is exactly 1 on ordinary data, and leaves 1 continuously.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.linear.expected import DRAWS
from bayesclf._linear.likelihoods.base import Likelihood, score_roots
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.peak import find_peak

# The penalty on log c, in nats and as a share of the whole loss. Without the share, enough rows would
# turn any slight error of leave-one-out into a stretch far beyond the coefficients' sds.
_PENALTY, _SHARE = 3.0, 0.04
_STEP = 0.15


@dataclass(frozen=True)
class _LeftOut:
    """Each row's Gaussian score without one unit of its weight, by one Newton step.

    Leaving out a unit, and not the row, makes a weight of k the same as k repeats.
    """

    likelihood: Likelihood
    rows: Rows
    prior_mean: Array
    mean: Array
    roots: Array

    @classmethod
    def of(cls, linear: Linear, mean: Array, mode: Array, factor: Factor, rows: Rows) -> "_LeftOut":
        likelihood, scores, m = linear.likelihood, linear.scores(mean, rows), linear.shape[1]
        covariance, unit = factor.row_covariance(rows.design), np.minimum(rows.weights, 1.0)
        roots = score_roots(covariance, scores)
        slope = likelihood.expected(rows.y, scores, roots, DRAWS, single_precision=True)[1]
        removed = unit[:, None, None] * likelihood.curvature(rows.y, linear.scores(mode, rows))
        kept = (1 + 1e-12) * np.eye(m) - covariance @ removed
        cavity = covariance / kept if m == 1 else np.linalg.solve(kept, covariance)
        moved = scores + np.einsum("nab,bn->an", cavity, slope) * unit
        prior_mean = linear.scores(linear.prior_mean(), rows)
        return cls(likelihood, rows, prior_mean, moved, score_roots(cavity, scores))

    def log_scores(self, log_sharpness: float) -> Array:
        mean = self.prior_mean + np.exp(log_sharpness) * (self.mean - self.prior_mean)
        logs, y = self.likelihood.predictive(mean, self.roots, single_precision=True), self.rows.y
        return logs[y, np.arange(len(y))]


def choose_sharpness(linear: Linear, mean: Array, mode: Array, factor: Factor) -> float:
    total = linear.rows.prepared(partial(_LeftOut.of, linear, mean, mode, factor))

    def losses(logs: list[float]) -> Array:
        return -total(lambda left: np.array([*map(left.log_scores, logs)]) @ left.rows.weights)

    return best_sharpness(losses)


def best_sharpness(left_out: Callable[[list[float]], Array]) -> float:
    """From the leave-one-out losses at several logs of the sharpness, which take one pass."""
    at_one, nearby = left_out([0.0, 0.01])
    penalty = _PENALTY + _SHARE * at_one

    def height(log_sharpness: float) -> float:
        loss = left_out([log_sharpness])[0] if log_sharpness else at_one
        return float(-loss - penalty * log_sharpness)

    if not nearby + 0.01 * penalty < at_one:  # the usual case, which needs no search
        return 1.0
    return float(np.exp(max(find_peak(height, 0.0, _STEP), 0.0)))
