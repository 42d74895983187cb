"""Laplace's corrections under a class-by-class covariance, with no matrix for any row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.factors.by_class import ClassBlocks, bends
from bayesclf._linear.likelihoods.independent import mean_softmax
from bayesclf._linear.problem.energy import Linear
from bayesclf._linear.problem.sharpness import best_sharpness
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import newton

_DRAWS = 32
TOL = 0.02  # of a typical parameter's sd


@dataclass(frozen=True)
class Averaged:
    """The energy's mean under the ``factor``'s covariance times a ``temperature``."""

    linear: Linear
    factor: Factor
    temperature: float = 1.0

    @cached_property
    def _variances(self) -> Array:
        assert isinstance(self.factor.covariance, ClassBlocks)
        return self.temperature * self.factor.covariance.by_class(self.linear.rows.design)

    @cached_property
    def _own(self) -> tuple[Array, Array]:
        """The place of each row's class."""
        return self.linear.rows.y, np.arange(len(self.linear.rows.y))

    def _outputs(self, x: Array) -> Array:
        return self.linear.likelihood.basis.T @ self.linear.scores(x)

    def _losses_and_slopes(self, outputs: Array) -> tuple[Array, Array]:
        slopes, logs = mean_softmax(outputs, np.sqrt(self._variances), _DRAWS)
        slopes[self._own] -= 1
        return logs - outputs[self._own], slopes

    def energy(self, x: Array) -> tuple[float, Array]:
        linear = self.linear
        (losses, slopes), (value, gradient) = (
            self._losses_and_slopes(self._outputs(x)),
            linear.penalty(x),
        )
        pull = linear.pull(linear.likelihood.basis @ slopes)
        return float(value + losses @ linear.rows.weights), gradient + pull

    def minimum(self, mode: Minimum) -> Minimum:
        tol, noise = TOL * np.sqrt(self.linear.size), 1e-6 * self.linear.rows.total_weight
        return newton(self.energy, lambda x: self.factor, mode.x, tol, 500, reuse=500, noise=noise)

    def sharpness(self, mean: Array, mode: Array) -> float:
        """By leave-one-out, as for an exact covariance, but one class at a time."""
        weights, outputs = self.linear.rows.weights, self._outputs(mean)
        unit, origin = np.minimum(weights, 1.0), self._outputs(self.linear.prior_mean())
        cavity = self._variances / (1 + 1e-12 - self._variances * unit * bends(self.linear, mode))
        moved = outputs + cavity * unit * self._losses_and_slopes(outputs)[1]

        def loss(log_sharpness: float) -> float:
            stretched = origin + np.exp(log_sharpness) * (moved - origin)
            return -float(
                np.log(mean_softmax(stretched, np.sqrt(cavity), _DRAWS)[0][self._own]) @ weights
            )

        return best_sharpness(lambda logs: np.array([*map(loss, logs)]))
