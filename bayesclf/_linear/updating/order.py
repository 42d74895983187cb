"""The check that ``partial_fit``'s rows are like those that came before them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.updating.belief import Belief

_MOST_SDS, _MOST_SCORE = 5.0, 1.0


@dataclass(frozen=True)
class Forecast:
    """What was believed of one batch's mean scores, ``directions @ theta``, before it came."""

    directions: Array
    mean: Array
    sd: Array

    @classmethod
    def of(cls, belief: Belief, rows: Rows, n_scores: int, inflation: float) -> Self:
        """``inflation`` is the factor by which class weights understate the variance."""
        size, mean_row = len(belief.pull), rows.design.pull(rows.weights[None] / rows.total_weight)
        directions = np.kron(mean_row, np.eye(n_scores))
        directions = np.pad(directions, ((0, 0), (0, size - directions.shape[1])))
        solved = np.linalg.solve(belief.precision + 1e-8 * np.eye(size), directions.T)
        variance = inflation * np.vecdot(directions, solved.T)
        return cls(directions, directions @ belief.center, np.sqrt(variance))

    def miss(self, theta: Array) -> float:
        """How far the weights ``theta`` are from it, as a share of what is allowed.

        A Gaussian describes the earlier rows only near its centre, since their curvature changes by
        up to e for each unit of the score. A long move that chance can explain is harmless, as
        those rows then said little.
        """
        move = np.abs(self.directions @ theta.ravel() - self.mean)
        return float(np.max(move / np.maximum(_MOST_SDS * self.sd, _MOST_SCORE)))


def worst_forecast(forecasts: list[Forecast], theta: Array) -> Forecast:
    """The one to hold later updates to as well, so that many small moves add up."""
    worst = max(forecasts, key=lambda forecast: forecast.miss(theta))
    if worst.miss(theta) > 1:
        raise ValueError(
            "These rows' classes are far from what the earlier rows predict, as when rows are sorted "
            "by class, and an update would give wrong coefficients. The model is unchanged. Shuffle "
            "the rows and start again, or pass them all to fit."
        )
    return worst
