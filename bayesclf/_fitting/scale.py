"""Choosing the scale of ``prior="auto"``."""

from dataclasses import dataclass, field

import numpy as np

from bayesclf._base import Array
from bayesclf._models.linear.model import LinearModel
from bayesclf._problems.curvature import curvature_at
from bayesclf._problems.linear import Rows
from bayesclf._solvers.peak import find_peak

# The hyperprior is log-normal in the sd of the whole score, scale * breadth.
_MEDIAN, _LOG_SD = 2.0, 1.0


def log_hyperprior(log_score_sd: float) -> float:
    """The density of the log of the score's prior sd."""
    z = (log_score_sd - np.log(_MEDIAN)) / _LOG_SD
    return float(-0.5 * z * z - np.log(_LOG_SD * np.sqrt(2 * np.pi)))


@dataclass
class ScalePath:
    """A model's Laplace evidence along its learned scale. Each mode starts from the nearest."""

    model: LinearModel
    rows: Rows
    _modes: dict[float, Array] = field(default_factory=dict)

    def at(self, log_score_sd: float) -> LinearModel:
        return self.model.with_scale(float(np.exp(log_score_sd)) / self.model.breadth)

    def log_evidence(self, log_score_sd: float) -> float:
        """Up to a constant."""
        model = self.at(log_score_sd)
        linear = model.as_gaussian(self.rows)
        nearest = min(self._modes, key=lambda seen: abs(seen - log_score_sd), default=None)
        mode = linear.minimum(None if nearest is None else self._modes[nearest])
        self._modes[log_score_sd] = mode.x
        if (curvature := curvature_at(linear, mode.x)) is None:
            return -np.inf
        return linear.shape[1] * model.working.log_peak - mode.value + curvature.log_volume


def learn_scale(model: LinearModel, rows: Rows) -> LinearModel:
    path = ScalePath(model, rows)
    best = find_peak(lambda u: path.log_evidence(u) + log_hyperprior(u), np.log(_MEDIAN), 0.7)
    return path.at(best)
