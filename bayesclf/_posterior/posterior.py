"""The one result type of every engine."""

from dataclasses import dataclass, field

import numpy as np

from bayesclf._base import Array, Sites, check_number
from bayesclf._data.blocks import check_size
from bayesclf._posterior.gaussian import Gaussian
from bayesclf._posterior.laws import Law
from bayesclf._posterior.results import Diagnostics, Dual

CHAINS, DRAWS = 4, 1000  # how independent draws are laid out for ArviZ


@dataclass(frozen=True)
class Posterior:
    """What an engine learned about a program's sites.

    Attributes
    ----------
    estimate : the mode of a point estimate, else the mean.
    point : whether predictions plug in ``estimate``.
    sd : Wald standard errors of a point estimate.
    gaussian : over the unconstrained vector. For a point estimate it holds the curvature.
    draws : sites as (chains, draws, ...), where they cannot be drawn again without JAX.
    positions, sample_stats : MCMC's unconstrained draws, and its statistics.
    laws : the independent factors of an exact posterior.
    tempered : a centre and a factor on the covariance, which a linear model's probabilities use.
    seed : fixes every later draw, so that a fitted model always gives the same answer.
    """

    estimate: Sites
    diagnostics: Diagnostics
    point: bool = False
    sd: Sites | None = None
    gaussian: Gaussian | None = None
    draws: Sites | None = None
    positions: Array | None = None
    sample_stats: Sites = field(default_factory=dict)
    laws: tuple[Law, ...] = ()
    tempered: tuple[Array, float] | None = None
    dual: Dual | None = None
    seed: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws) of the full set of draws."""
        if self.point:
            return 1, 1
        if self.draws is None:
            return CHAINS, DRAWS
        chains, draws = next(iter(self.draws.values())).shape[:2]
        return chains, draws

    def count(self, draws: int | None) -> int:
        """How many draws a request for ``draws`` gets."""
        total = self.shape[0] * self.shape[1]
        if draws is None:
            return total
        check_number("draws", draws, at_least=1, whole=True)
        if self.draws is not None and draws > total:
            raise ValueError(f"draws={draws} is more than the {total:,} draws that this fit holds.")
        return 1 if self.point else draws

    def rng(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def sample(self, draws: int | None = None) -> Sites:
        """Sites as (draws, ...), chain after chain. Stored draws are thinned evenly."""
        count = self.count(draws)
        if self.point:
            return {name: np.asarray(value)[None] for name, value in self.estimate.items()}
        if self.draws is None:
            rng, size = self.rng(), sum(np.size(value) for value in self.estimate.values())
            check_size(
                count * size, f"{count:,} draws of {size:,} parameters", "Ask for fewer draws."
            )
            return {k: v for law in self.laws for k, v in law.sample(rng, count).items()}
        total = self.count(None)
        chosen = slice(None) if count == total else np.arange(count) * total // count
        return {k: v.reshape(total, *v.shape[2:])[chosen] for k, v in self.draws.items()}
