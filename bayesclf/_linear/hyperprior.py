"""The prior on the common scale.

It is stated for the prior sd of the whole score, where one prior suits any number of terms.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesclf._base import Array

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True)
class LogNormal:
    spread: float
    typical: float = 2.0

    def log_density(self, log_score_sd: Array | float) -> Array:
        z = (log_score_sd - np.log(self.typical)) / self.spread
        return -0.5 * z * z - np.log(self.spread * np.sqrt(2 * np.pi))

    def law(self, score_sd: float) -> "Distribution":
        """Of the scale, if a scale of 1 gives the score this sd."""
        import numpyro.distributions as dist

        return dist.LogNormal(np.log(self.typical / score_sd), self.spread)


@dataclass(frozen=True)
class InverseGamma:
    """On a ``power`` of the score's sd.

    Its thin lower tail keeps many weak terms from erasing a strong one. A small ``shape`` gives a heavy
    upper tail, since separated classes set no bound on the scale.
    """

    shape: float
    typical: float  # the mode of the log of the score's sd
    power: float = 2.0

    def log_density(self, log_score_sd: Array | float) -> Array:
        log_gamma = np.log(self.shape) - self.power * (log_score_sd - np.log(self.typical))
        constant = np.log(self.power) - special.gammaln(self.shape)
        return self.shape * log_gamma - np.exp(log_gamma) + constant

    def law(self, score_sd: float) -> "Distribution":
        import numpyro.distributions as dist

        raised = dist.InverseGamma(self.shape, self.shape * (self.typical / score_sd) ** self.power)
        return dist.TransformedDistribution(raised, dist.transforms.PowerTransform(1 / self.power))


Hyperprior = LogNormal | InverseGamma

OF_TABLES = InverseGamma(0.375, 1.4, 4.0)
# A kernel can separate almost any rows, and a regression's signal-to-noise ratio spans decades.
WIDE = LogNormal(2.0)
