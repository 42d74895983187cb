"""Choosing the scale of ``prior="auto"`` by the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesclf._base import Array
from bayesclf._models.linear.model import LinearModel
from bayesclf._problems.curvature import Curvature, curvature_at
from bayesclf._problems.linear import Linear, Rows
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.peak import find_peak

# The hyperprior is log-normal in the prior sd of the whole score, scale * breadth. On that scale
# one hyperprior suits any number of columns.
_MEDIAN = 2.0
SEPARATING = 30.0  # a score sd that little but separated classes ask for
STEP = 0.6
_MOST_MOVE = 0.05
_MOST_FACTORS = 4  # Hessians to keep, each of up to 72 MB


def log_hyperprior(log_score_sd: float, log_sd: float = LinearModel.hyperprior_width) -> float:
    """The density of the log of the score's prior sd."""
    z = (log_score_sd - np.log(_MEDIAN)) / log_sd
    return float(-0.5 * z * z - np.log(log_sd * np.sqrt(2 * np.pi)))


def _width(model: LinearModel) -> float:
    """A kernel can separate almost any rows, so its scale ranges more widely than a linear one."""
    return model.hyperprior_width if model.features is None else 2.0


@dataclass
class ScalePath:
    """A model's modes along the log of its score's prior sd. Each starts from the nearest one."""

    model: LinearModel
    rows: Rows
    tol: float = 0.05  # on each mode, in standard errors
    _modes: dict[float, Minimum] = field(default_factory=dict)

    def at(self, log_score_sd: float) -> LinearModel:
        return self.model.with_scale(float(np.exp(log_score_sd)) / self.model.breadth)

    def nearest(self, log_score_sd: float) -> list[float]:
        """The points that have been solved, nearest first."""
        return sorted(self._modes, key=lambda seen: abs(seen - log_score_sd))

    def guess(self, log_score_sd: float) -> Minimum | None:
        """The nearest mode, moved along the line through the next nearest."""
        if len(seen := self.nearest(log_score_sd)) < 2:
            return self._modes[seen[0]] if seen else None
        first, second = (self._modes[u] for u in seen[:2])
        share = max((log_score_sd - seen[0]) / (seen[1] - seen[0]), -1.0)
        return replace(first, x=first.x + share * (second.x - first.x))

    def laplace(self, log_score_sd: float) -> tuple[Linear, Minimum, Curvature | None]:
        linear = self.at(log_score_sd).as_gaussian(self.rows)
        linear.require_room_for_pairs()
        if log_score_sd not in self._modes:
            # The Hessian is taken before the last step, which must therefore move no score far.
            # A score's standard error is at most about its prior sd.
            tol = min(self.tol, _MOST_MOVE / np.exp(log_score_sd)) if linear.suits_newton else 1e-5
            self._modes[log_score_sd] = linear.minimum(self.guess(log_score_sd), tol)
            for far in self.nearest(log_score_sd)[_MOST_FACTORS:]:
                self._modes[far] = replace(self._modes[far], lower=None)
        mode = self._modes[log_score_sd]
        return linear, mode, curvature_at(linear, mode)

    def log_evidence(self, log_score_sd: float) -> float:
        """Laplace's, up to a constant."""
        _, mode, curvature = self.laplace(log_score_sd)
        if curvature is None:
            return -np.inf
        return self.at(log_score_sd).log_mass(mode.value, self.rows) + curvature.log_volume

    def log_hyperprior(self, log_score_sd: float) -> float:
        return log_hyperprior(log_score_sd, _width(self.model))

    @property
    def spare_intercepts(self) -> int:
        """Flat ones beyond the first.

        Once classes are separated, each flat intercept's room grows with the scale, and so does the
        evidence. The hyperprior can hold out against one such reward, but not against many.
        """
        return (self.model.response.n_scores - 1) * self.model.has_flat_intercept

    def best(self) -> float:
        def height(u: float) -> float:
            room = np.log(np.hypot(1, np.exp(u) / SEPARATING))
            return self.log_evidence(u) + self.log_hyperprior(u) - self.spare_intercepts * room

        return find_peak(height, np.log(_MEDIAN), STEP)


def with_hyperprior(model: LinearModel) -> Callable[[Array], None]:
    """The model's program, with any learned scale drawn first, as the site "scale"."""
    import numpyro
    import numpyro.distributions as dist

    def program(X: Any) -> None:
        law = dist.LogNormal(np.log(_MEDIAN / model.breadth), _width(model))
        drawn = model.with_scale(numpyro.sample("scale", law)) if model.learns_scale else model
        drawn.generative()(X)

    return program
