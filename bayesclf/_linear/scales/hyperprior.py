"""The prior on the common scale.

It is stated for the prior sd of the whole score, where one prior suits any number of terms.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesclf._linear.models.model import Model

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True)
class LogNormal:
    spread: float
    typical: float = 2.0

    def log_density(self, log_score_sd: float) -> float:
        z = (log_score_sd - np.log(self.typical)) / self.spread
        return float(-0.5 * z * z - np.log(self.spread * np.sqrt(2 * np.pi)))

    def law(self, score_sd: float) -> "Distribution":
        """Of the scale, if a scale of 1 gives the score this sd."""
        import numpyro.distributions as dist

        return dist.LogNormal(np.log(self.typical / score_sd), self.spread)


@dataclass(frozen=True)
class InverseGamma:
    """On the score's variance. Its thin lower tail keeps many weak terms from erasing a strong one."""

    shape: float = 2.0
    typical: float = 1.5  # the mode of the log of the score's sd

    def log_density(self, log_score_sd: float) -> float:
        log_gamma = np.log(self.shape) - 2 * (log_score_sd - np.log(self.typical))
        return float(
            self.shape * log_gamma - np.exp(log_gamma) + np.log(2) - special.gammaln(self.shape)
        )

    def law(self, score_sd: float) -> "Distribution":
        import numpyro.distributions as dist

        variance = dist.InverseGamma(self.shape, self.shape * (self.typical / score_sd) ** 2)
        return dist.TransformedDistribution(variance, dist.transforms.PowerTransform(0.5))


def hyperprior(model: Model) -> LogNormal | InverseGamma:
    # A kernel can separate almost any rows, and a regression's signal-to-noise ratio spans decades.
    if model.kernel is not None or model.likelihood.n_classes == 1:
        return LogNormal(2.0)
    # A table's model without the terms' own scales comes from a file of format 1.
    return LogNormal(0.7) if model.scales.multipliers is None else InverseGamma()
