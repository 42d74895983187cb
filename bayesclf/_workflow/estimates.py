"""Functions of the parameters with their uncertainty, from draws or by the delta method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bayesclf._base import Array
from bayesclf._core.predictor import Predictor
from bayesclf._core.wald import DeltaMethod
from bayesclf.errors import InferenceWarning, _warn

Function = Callable[[Array], Array]
P = TypeVar("P", bound=Predictor)


def with_draws(predictor: P, delta: DeltaMethod | None) -> P | None:
    """The predictor whose draws ``Estimates`` takes, unless there is none."""
    if (drawn := predictor if delta is None else predictor.around(delta.step)) is None:
        _warn(
            "This point estimate has no Wald covariance, so the interval is NaN. Fit with a "
            "proper prior and inference='laplace', 'vi' or 'mcmc'.",
            InferenceWarning,
        )
    return drawn


@dataclass(frozen=True)
class Estimates:
    """Some numbers, and the same under each draw, on a first axis.

    Under the ``delta`` method the draws are a step from the estimate. Without a covariance they are NaN.
    """

    estimate: Array
    draws: Array
    delta: DeltaMethod | None

    def mapped(self, function: Function) -> "Estimates":
        """``function`` must count its axes from the last."""
        with np.errstate(all="ignore"):
            return Estimates(function(self.estimate), function(self.draws), self.delta)

    def described(self, back: Function, prob: float) -> Array:
        """The estimate, sd and ends of ``back`` of each number, on a last axis.

        The delta method's intervals are symmetric before ``back``.
        """
        with np.errstate(all="ignore"):
            if (delta := self.delta) is not None:
                sd, reach = delta.sd * self.mapped(back).scale(), delta.reach(prob) * self.scale()
                ends = [self.estimate - reach, self.estimate + reach]
            else:
                sd = back(self.draws).std(axis=0, ddof=1)
                ends = list(np.quantile(self.draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0))
            return np.stack([back(self.estimate), sd, *map(back, ends)], axis=-1)

    def scale(self) -> Array:
        """Of each number's law under the delta method."""
        assert self.delta is not None
        return np.sqrt(np.mean((self.draws - self.estimate) ** 2, axis=0)) / self.delta.step

    def sample(self) -> Array:
        """Draws from the law that ``described`` describes."""
        if (delta := self.delta) is None:
            return self.draws
        moves = (self.draws - self.estimate).T / delta.step
        if np.isfinite(delta.dof):
            moves /= np.sqrt(
                np.random.default_rng(0).chisquare(delta.dof, len(moves.T)) / delta.dof
            )
        return self.estimate + moves.T
