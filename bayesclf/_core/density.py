"""An energy over a flat vector, and the operations that engines ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.drift import Drifts
from bayesclf._core.factor import MOST_DENSE, Factor, factorise
from bayesclf._core.gaussian import Blocks, Full, Gaussian
from bayesclf._core.posterior import DRAWS
from bayesclf._core.results import Dual
from bayesclf._numerics.bridge import bridge_sampling
from bayesclf._numerics.hmc import Chains
from bayesclf._numerics.minimize import Minimum, lbfgs
from bayesclf._numerics.newton import newton
from bayesclf._numerics.quadrature import unpaired_nodes
from bayesclf._numerics.variational import maximise_elbo, shift_mean
from bayesclf.errors import UnsupportedError

Nodes = int | Literal["auto"]  # of the quadrature over a group's effects

# (chains, warmup, draws), the target acceptance rate, a generator, and a callback for progress.
ChainSampler = Callable[
    [tuple[int, int, int], float, np.random.Generator, Callable[[int], object]], Chains
]


@dataclass(frozen=True)
class Defects:
    """A sentence for each way in which the likelihood has no single maximum."""

    separation: str | None = None
    dependence: str | None = None

    @property
    def messages(self) -> list[str]:
        return [message for message in (self.separation, self.dependence) if message]


@dataclass(frozen=True)
class Solution:
    """A mode, its sites, and what its dual says where there is one."""

    minimum: Minimum
    estimate: Sites
    dual: Dual | None = None
    gap: float | None = None


class Density(ABC):
    """A subclass gives the energy. The other methods suit any energy, and may be overridden."""

    linear_sites = False  # if so, a Gaussian over the vector describes them fully
    sampler_name = "hmc"  # of ``fast_sampler``
    most_full = 500  # parameters up to which ``variational`` fits a full covariance

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def unit(self) -> float:
        """The root of a typical curvature."""
        return 1.0

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Array: ...

    def energy(self, x: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        values, gradients = self.energies(x[None])
        return float(values[0]), gradients[0]

    @abstractmethod
    def energies(self, xs: Array) -> tuple[Array, Array]:
        """The same for each row of ``xs``."""

    @abstractmethod
    def values(self, xs: Array) -> Array:
        """The energy of each row of ``xs``."""

    def hessian(self, x: Array) -> Array:
        raise NotImplementedError

    @abstractmethod
    def sites(self, xs: Array) -> Sites:
        """The program's sites at each row of ``xs``."""

    def describe(self, coordinates: Array) -> list[str]:
        """Names for the coordinates in a mask, to use in messages."""
        return []

    # Modes

    def with_nodes(self, nodes: Nodes) -> "Density":
        """For the next two, where they integrate out a group's effects."""
        return self

    def for_points(self) -> "Density":
        """The one whose mode is the point estimate. A hierarchy integrates out its effects."""
        return self

    def for_laplace(self) -> "Density":
        """The same posterior, in coordinates that suit its mode."""
        return self

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        # L-BFGS copes with a non-convex start, and Newton with whatever scales the program has.
        rough = lbfgs(self.energy, self.start(rng), tol, max_iter, self.unit)
        left = min(max_iter - rough.n_iter, 100)
        if self.size > 500 or not np.isfinite(rough.value):
            return rough
        if left <= 0:
            return replace(rough, solver="lbfgs+newton")
        fine = newton(self.energy, self.factor_at, rough.x, tol, left, self.unit)
        history = np.concatenate([rough.history, fine.history[1:]])
        return replace(fine, history=history, solver="lbfgs+newton", factor=None)

    def solution(self, found: Minimum, with_prior: bool) -> Solution:
        return Solution(found, self.sites_at(found.x))

    def sites_at(self, x: Array) -> Sites:
        return {name: values[0] for name, values in self.sites(x[None]).items()}

    def deviations(self, x: Array, factor: Factor) -> Sites:
        """Each site's change along each column of the covariance's root."""
        root = factor.covariance.color(np.eye(self.size)).T
        steps = 1e-4 / np.maximum(1.0, np.abs(root).max(axis=0))
        above, below = self.sites(x + (root * steps).T), self.sites(x - (root * steps).T)
        return {name: ((above[name] - below[name]).T / (2 * steps)).T for name in above}

    def standard_errors(self, x: Array, factor: Factor) -> Sites:
        changes = Density.deviations(self, x, factor)
        return {name: np.sqrt(np.sum(own**2, axis=0)) for name, own in changes.items()}

    def defects(self, mode: Array | None = None) -> Defects:
        """Those that the model's structure shows. ``mode``, if converged, saves a fit."""
        return Defects()

    def still_moving(self, x: Array, factor: Factor) -> list[str]:
        """The sites that one more Newton step would move: those whose optimum is at infinity.

        Judged on the sites, so that a mode on the edge of a bounded support counts as found.
        """
        pairs = self.sites(np.stack([x, x - factor.solve(self.energy(x)[1])]))
        return [
            name
            for name, (here, there) in pairs.items()
            if not np.all(np.abs(there - here) <= 1e-3 * (1 + np.abs(here)))
        ]

    def require_small(self, method: str, remedy: str) -> None:
        if self.size > MOST_DENSE:
            raise UnsupportedError(
                f"{method} takes up to {MOST_DENSE:,} parameters, and this model has "
                f"{self.size:,}. {remedy}"
            )

    # Curvature

    @property
    def has_factor(self) -> bool:
        return self.size <= MOST_DENSE

    def require_factor(self) -> None:
        """Refuse, before any long work, a model that is too large for ``factor_at``."""
        self.require_small("On the NumPyro path, Laplace", "Use VI('diagonal') or 'mcmc'.")

    def factor_at(self, x: Array) -> Factor:
        return factorise(self.hessian(x))

    def factor(self, mode: Minimum) -> Factor:
        """The optimiser's own, if it left one."""
        return mode.factor if isinstance(mode.factor, Factor) else self.factor_at(mode.x)

    # Gaussians

    @property
    def draws(self) -> int:
        """How many draws a chain holds, where a Gaussian is kept as draws of the sites."""
        return DRAWS

    def unpaired_noise(self, count: int) -> Array:
        """Standard normal rows for those draws, each of which is used with both signs."""
        return unpaired_nodes(1 << count.bit_length(), self.size)[:count]

    @property
    def notes(self) -> tuple[str, ...]:
        """What must be said of those draws."""
        return ()

    def doubt(self, gaussian: Gaussian) -> str | None:
        """A reason, found cheaply, to think that this Gaussian is far from the posterior."""
        return None

    def judged_values(self, gaussian: Gaussian, xs: Array) -> Array:
        """The energies by which to weigh these draws of a Gaussian, so as to judge it."""
        return self.values(xs)

    @property
    def most_judged(self) -> float:
        """How many such draws a check can afford."""
        return np.inf

    def short_run(self, gaussian: Gaussian, rng: np.random.Generator) -> Drifts | None:
        """Where a sampler goes that starts in this Gaussian, if one can be run cheaply."""
        return None

    def corrected_mean(self, mode: Minimum, factor: Factor) -> Minimum | None:
        """The minimum of the energy's mean under the factor's covariance.

        None where that mean is ruled by the Gaussian's far tail.
        """
        root = factor.covariance.color(np.eye(self.size)).T
        return shift_mean(self.energies, mode.x, root)

    def is_far_too_wide(self, mode: Minimum, factor: Factor) -> bool:
        """Whether Laplace's Gaussian is known to be."""
        return False

    def propagated(self, tol: float, max_iter: int) -> Minimum:
        """EP's mean and factor, and a value from which the evidence follows as from a mode's."""
        raise NotImplementedError

    def stretched(self, found: Minimum) -> tuple[Array, float] | None:
        """Any other centre for probabilities than the one that ``propagated`` found, and the factor
        by which it is stretched."""
        return None

    @property
    def integrable(self) -> bool:
        """Whether ``variational`` works, and ``propagated`` where the traits allow it."""
        return True

    @property
    def exact_elbo(self) -> bool:
        """Whether ``variational`` needs no draws."""
        return False

    def variational(
        self, full: bool, tol: float, max_iter: int, rng: np.random.Generator
    ) -> tuple[Minimum, Gaussian]:
        """A diagonal fit, which finds the scales, and then the full one from there."""
        start, sd = self.start(rng), np.full(self.size, 0.1)
        found, sd = maximise_elbo(
            self.energies, start, sd, tol, min(max_iter, 100) if full else max_iter
        )
        if not np.isfinite(found.value):
            raise ValueError("The ELBO is not finite. Check the model's scales and supports.")
        if not full:
            return found, Gaussian(found.x, Blocks.diagonal(sd))
        fine, root = maximise_elbo(self.energies, found.x, np.diag(sd), tol, max_iter)
        history = np.concatenate([found.history, fine.history])
        return replace(fine, history=history), Gaussian(fine.x, Full(root))

    # Draws

    def log_integral(self, positions: Array, rng: np.random.Generator) -> tuple[float, float]:
        """log ∫ exp(-energy) and its standard error, from draws (chains, draws, size)."""
        return bridge_sampling(self.values, positions, rng)

    def fast_sampler(self) -> ChainSampler | None:
        """One that needs no JAX."""
        return None
