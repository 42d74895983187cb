"""How far a Gaussian is from a linear model's posterior, by a short sampler run that starts in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._core.drift import Drift, Drifts
from bayesclf._core.gaussian import Full, Gaussian
from bayesclf._linear.densities.linear.softmax import SoftmaxSums
from bayesclf._linear.densities.linear.whitened import whitened
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.hmc import Remainder, split_hmc
from bayesclf._progress import count_step

MOST_SAMPLED = 20_000  # parameters, whose draws are all held
_RUN = 16, 30, 64  # chains, warm-up and draws
_MOST_ROWS = 500


@dataclass(frozen=True)
class _Around:
    """A ``Remainder`` in the coordinates that make the Gaussian a standard normal."""

    gaussian: Gaussian
    energies: Callable[[Array], tuple[Array, Array]]

    def points(self, us: Array) -> Array:
        return self.gaussian.mean + self.gaussian.covariance.color(us)

    def exact(self, us: Array) -> Array:
        return self.value_and_force(us)[0]  # a check can bear the errors of single precision

    def force(self, us: Array) -> Array:
        return self.value_and_force(us)[1]

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        values, gradients = self.energies(self.points(us))
        return values - np.vecdot(us, us) / 2, self.gaussian.covariance.pull(gradients) - us


def short_run(linear: Linear, gaussian: Gaussian, rng: np.random.Generator) -> Drifts:
    covariance, rows = gaussian.covariance, linear.rows
    around: Remainder
    if isinstance(covariance, Full) and isinstance(linear.likelihood, Binary):
        around = whitened(linear, gaussian.mean, covariance.root)
    else:
        around = _Around(gaussian, SoftmaxSums.of(linear) or linear.energies)
    run = split_hmc(around, covariance.rank, _RUN, 0.8, rng, lambda count: count_step())
    changes = np.array([covariance.color(chain) for chain in run.positions])
    some = np.unique(np.linspace(0, len(rows.y) - 1, _MOST_ROWS).astype(int))
    design = rows.design[some]
    scores = linear.scores(changes, Rows(design, rows.y[some], rows.weights[some]))
    return Drifts(
        Drift.of(scores, np.einsum("naa->an", covariance.of_scores(design))),
        Drift.of(changes, covariance.variances()),
    )
