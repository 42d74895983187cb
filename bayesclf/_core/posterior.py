"""What an engine learned about a program's sites: a point, a Gaussian, draws or a closed form."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites, check_number
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.laws import Law
from bayesclf._core.results import Diagnostics, Dual
from bayesclf._tables.blocks import check_size

CHAINS, DRAWS = 4, 1000  # how independent draws are laid out for ArviZ

Marginals = tuple[Sites, Sites, Sites]  # sds, and the lower and upper ends of intervals


@dataclass(frozen=True)
class Posterior:
    """``estimate`` is the mode of a point, and otherwise the mean.

    ``seed`` fixes every later draw, so that a fitted model always gives the same answer.
    """

    estimate: Sites
    diagnostics: Diagnostics
    seed: int = field(default=0, kw_only=True)

    point: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws) of the full set of draws."""
        return CHAINS, DRAWS

    def count(self, draws: int | None) -> int:
        """How many draws a request for ``draws`` gets."""
        if draws is None:
            return self.shape[0] * self.shape[1]
        check_number("draws", draws, at_least=1, whole=True)
        return 1 if self.point else draws

    def rng(self, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def sample(self, draws: int | None = None) -> Sites:
        """Sites as (draws, ...), chain after chain."""
        raise NotImplementedError

    def marginals(self, prob: float) -> Marginals:
        return drawn_marginals(self.sample(), prob)

    def reseeded(self, rng: np.random.Generator) -> Self:
        """With other draws."""
        return replace(self, seed=int(self.rng(int(rng.integers(2**62))).integers(2**62)))

    def thinned(self, start: int, step: int) -> Self:
        """One of ``step`` posteriors with different draws, which together hold no more than this."""
        return replace(self, seed=self.seed + 1000 * start)

    def with_sites(self, change: Callable[[Sites], Sites]) -> Self:
        """With ``change`` applied to the estimate and to any draws that it holds."""
        return replace(self, estimate=change(self.estimate))

    def of_sites(self, names: list[str]) -> Self:
        """About these sites alone, and without what only the engine needs."""
        return replace(self, estimate=_only(self.estimate, names))


@dataclass(frozen=True)
class Point(Posterior):
    """A mode, with Wald standard errors ``sd`` or the inverse Hessian, where it has them.

    ``deviations`` are a root of the sites' Wald covariance, along their first axis.
    """

    sd: Sites | None = None
    gaussian: Gaussian | None = None
    dual: Dual | None = None
    laws: tuple[Law, ...] = ()  # whose mode it is, in a conjugate model
    deviations: Sites | None = None

    point: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 1

    def sample(self, draws: int | None = None) -> Sites:
        self.count(draws)
        return {name: np.asarray(value)[None] for name, value in self.estimate.items()}

    def marginals(self, prob: float) -> Marginals:
        unknown = {k: np.full(np.shape(v), np.nan) for k, v in self.estimate.items()}
        return normal_marginals(self.estimate, self.sd or unknown, prob)

    def of_sites(self, names: list[str]) -> Self:
        sd, deviations = (sites and _only(sites, names) for sites in (self.sd, self.deviations))
        kept = replace(self, estimate=_only(self.estimate, names), sd=sd, deviations=deviations)
        return replace(kept, gaussian=None, dual=None)


@dataclass(frozen=True)
class GaussianPosterior(Posterior):
    """A Gaussian over a vector of which the sites are linear functions, which the predictor knows.

    ``tempered`` is another centre, and a factor on the covariance, for probabilities alone.
    """

    gaussian: Gaussian
    tempered: tuple[Array, float] | None = None


@dataclass(frozen=True)
class Draws(Posterior):
    """Sites as (chains, draws, ...): MCMC's, or those of a Gaussian that only JAX can map to them."""

    draws: Sites
    positions: Array | None = None  # MCMC's, unconstrained
    sample_stats: Sites = field(default_factory=dict)
    gaussian: Gaussian | None = None

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.draws.values())).shape[:2]
        return chains, draws

    def count(self, draws: int | None) -> int:
        count, total = super().count(draws), super().count(None)
        if count > total:
            raise ValueError(f"draws={draws} is more than the {total:,} draws that this fit holds.")
        return count

    def sample(self, draws: int | None = None) -> Sites:
        """Thinned evenly."""
        count, total = self.count(draws), self.count(None)
        chosen = slice(None) if count == total else np.arange(count) * total // count
        return {k: v.reshape(total, *v.shape[2:])[chosen] for k, v in self.draws.items()}

    def reseeded(self, rng: np.random.Generator) -> Self:
        """The same draws, shuffled."""
        fresh = super().reseeded(rng)
        order = fresh.rng().permutation(self.count(None))
        shuffled = {k: v[order].reshape(self.draws[k].shape) for k, v in self.sample().items()}
        return replace(fresh, draws=shuffled)

    def thinned(self, start: int, step: int) -> Self:
        at = slice(start % self.shape[1], None, step)
        draws = {name: own[:, at].copy() for name, own in self.draws.items()}
        return replace(super().thinned(start, step), draws=draws, sample_stats={}, positions=None)

    def with_sites(self, change: Callable[[Sites], Sites]) -> Self:
        return replace(super().with_sites(change), draws=change(self.draws))

    def of_sites(self, names: list[str]) -> Self:
        estimate, draws = _only(self.estimate, names), _only(self.draws, names)
        return replace(self, estimate=estimate, draws=draws, gaussian=None, positions=None)


@dataclass(frozen=True)
class ClosedForm(Posterior):
    """A product of independent ``laws``."""

    laws: tuple[Law, ...]

    def sample(self, draws: int | None = None) -> Sites:
        count, rng = self.count(draws), self.rng()
        size = sum(np.size(value) for value in self.estimate.values())
        check_size(count * size, f"{count:,} draws of {size:,} parameters", "Ask for fewer draws.")
        return {k: v for law in self.laws for k, v in law.sample(rng, count).items()}

    def marginals(self, prob: float) -> Marginals:
        lower, upper = (
            {k: v for law in self.laws for k, v in law.quantile(tail).items()}
            for tail in _tails(prob)
        )
        return {k: v for law in self.laws for k, v in law.sd().items()}, lower, upper


@dataclass(frozen=True)
class Mixed(Posterior):
    """Stands for a mixture of posteriors, whose predictors hold the draws."""

    layout: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout


Change = Callable[[Posterior], Posterior]


def normal_marginals(mean: Sites, sd: Sites, prob: float) -> Marginals:
    z = special.ndtri((1 + prob) / 2)
    return sd, {k: mean[k] - z * sd[k] for k in mean}, {k: mean[k] + z * sd[k] for k in mean}


def drawn_marginals(draws: Sites, prob: float) -> Marginals:
    lower, upper = ({k: np.quantile(v, t, axis=0) for k, v in draws.items()} for t in _tails(prob))
    return {k: v.std(axis=0, ddof=1) for k, v in draws.items()}, lower, upper


def _tails(prob: float) -> tuple[float, float]:
    return (1 - prob) / 2, (1 + prob) / 2


def _only(sites: Sites, names: list[str]) -> Sites:
    return {name: sites[name] for name in names if name in sites}
