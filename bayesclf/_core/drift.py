"""How a sampler's draws differ from a Gaussian that claims to describe them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesclf._base import Array


@dataclass(frozen=True)
class Drift:
    """For each of some quantities, in the Gaussian's sds: the ``shift`` of the draws' mean and the
    log of their sd, each with its Monte Carlo error."""

    shift: Array
    shift_error: Array
    log_sd: Array
    log_sd_error: Array

    @classmethod
    def of(cls, changes: Array, variances: Array) -> Self:
        """From draws (chains, draws, ...) less the Gaussian's mean, and its ``variances`` (...)."""
        z = changes[..., variances > 0] / np.sqrt(variances[variances > 0])
        means, root = z.mean(axis=1), np.sqrt(len(z))
        squares = np.mean((z - means.mean(axis=0)) ** 2, axis=1)
        variance = squares.mean(axis=0)
        return cls(
            means.mean(axis=0),
            means.std(axis=0, ddof=1) / root,
            np.log(variance) / 2,
            squares.std(axis=0, ddof=1) / root / variance / 2,
        )

    @property
    def typical(self) -> tuple[float, float]:
        """The root mean square of the shift, and of the factor on the sd, less their errors."""
        shift, log_sd = (
            np.sqrt(max(np.mean(values**2 - errors**2), 0.0))
            for values, errors in ((self.shift, self.shift_error), (self.log_sd, self.log_sd_error))
        )
        return float(shift), float(np.exp(log_sd))

    @property
    def worst(self) -> tuple[float, float]:
        """The largest of each, less the error that the largest of so many would have by chance."""
        allowance = np.sqrt(2 * np.log(len(self.shift)))
        shift, log_sd = (
            max(np.max(np.abs(values) - allowance * errors), 0.0)
            for values, errors in ((self.shift, self.shift_error), (self.log_sd, self.log_sd_error))
        )
        return float(shift), float(np.exp(log_sd))

    @property
    def ess(self) -> float:
        """The effective sample size of a typical quantity."""
        return float(1 / np.mean((self.shift_error / np.exp(self.log_sd)) ** 2))


@dataclass(frozen=True)
class Drifts:
    scores: Drift  # of the training rows
    parameters: Drift
