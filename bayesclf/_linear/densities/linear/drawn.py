"""Laplace's corrections on many classes, with no matrix for any row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.linear.softmax import SoftmaxSums
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import newton
from bayesclf._numerics.quadrature import unpaired_nodes
from bayesclf._tables.blocks import row_blocks

_PAIRS = 32
_TOL = 0.02  # of a typical parameter's sd


@dataclass(frozen=True)
class DrawnEnergy:
    """The energy's mean over fixed draws from the ``factor``'s covariance."""

    linear: Linear
    factor: Factor

    @cached_property
    def _deviations(self) -> Array:
        covariance = self.factor.covariance
        half = covariance.color(unpaired_nodes(_PAIRS, covariance.rank))
        return np.vstack([half, -half])

    @cached_property
    def _sums(self) -> SoftmaxSums | None:
        return SoftmaxSums.of(self.linear)

    def energy(self, x: Array) -> tuple[float, Array]:
        linear, xs = self.linear, x + self._deviations
        if self._sums:
            values, gradients = self._sums(xs)
        else:
            blocks = row_blocks(len(xs), len(linear.rows.y) * linear.likelihood.n_classes)
            parts = [linear.energies(xs[at]) for at in blocks]
            values, gradients = map(np.concatenate, zip(*parts, strict=True))
        return float(values.mean()), gradients.mean(axis=0)

    def minimum(self, mode: Minimum) -> Minimum:
        tol, noise = _TOL * np.sqrt(self.linear.size), 1e-6 * self.linear.rows.total_weight
        return newton(self.energy, lambda x: self.factor, mode.x, tol, 500, reuse=500, noise=noise)

    def is_far_too_wide(self, mode: Minimum) -> bool:
        """Whether the draws fit the training rows worse than a blind guess would."""
        linear = self.linear
        drawn = self.energy(mode.x)[0] - linear.penalty(mode.x)[0]
        blind = linear.rows.total_weight * np.log(linear.likelihood.n_classes)
        return bool(drawn > max(blind, mode.value + 2 * linear.size))
