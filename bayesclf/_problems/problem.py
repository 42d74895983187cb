"""A model bound to its data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._posterior.laws import Law
from bayesclf._problems.gram import Gram
from bayesclf._problems.linear import Linear
from bayesclf._problems.program import Program
from bayesclf._solvers.minimize import Minimum


@dataclass(frozen=True)
class Traits:
    """What decides which engines can fit a model. It is known before any data."""

    conjugate: bool = False
    likelihood: bool = True  # else exp(-energy) is a generalised posterior, with no evidence
    smooth: bool = True
    local: bool = False  # a mode need not be the best one
    gaussian_shape: bool = True  # False where a Gaussian cannot be assumed to fit
    funnel: bool = False  # a hierarchy whose density has no mode, and which only MCMC can follow
    no_posterior: str | None = None  # why there is only a mode, if so
    no_likelihood_mode: str | None = None  # why there is no mode without the prior, if so


class Density(Protocol):
    """An energy over a flat, unconstrained vector: all that the iterative engines see."""

    @property
    def size(self) -> int: ...

    @property
    def unit(self) -> float:
        """The root of a typical curvature."""

    def start(self, rng: np.random.Generator) -> Array: ...

    def energy(self, x: Array) -> tuple[float, Array]:
        """The value and the gradient."""

    def hessian(self, x: Array) -> Array: ...

    def values(self, xs: Array) -> Array:
        """The energy of each row of ``xs``."""

    def sites(self, xs: Array) -> Sites:
        """The program's sites at each row of ``xs``."""

    def describe(self, coordinates: Array) -> list[str]:
        """Names for the coordinates in a mask, to use in messages."""


@dataclass(frozen=True)
class Conjugate:
    """A posterior in closed form.

    ``likelihood`` is the posterior under a flat prior, so its mode is the ML estimate.
    ``energy(sites, with_prior)`` is minus the log density of the data, or of data and sites.
    ``dependence`` names parameters that the data leave undetermined, and ``obstacle`` says why
    there is no closed form for these data beyond the mode.
    """

    posterior: tuple[Law, ...]
    likelihood: tuple[Law, ...]
    log_evidence: float
    energy: Callable[[Sites, bool], float]
    obstacle: str | None = None
    dependence: str | None = None
    converged: bool = True


@dataclass(frozen=True)
class Lasso:
    """A linear problem plus Σ_j l1_j |θ_j - loc_j|."""

    smooth: Linear
    l1: Array


@dataclass(frozen=True)
class Problem:
    """A NumPyro program, and any structure that lets an engine do without it.

    The log joint density is ``log_normaliser`` - energy.
    """

    traits: Traits
    program: Callable[[], Program]  # called only on the generic path, as it needs JAX
    linear: Linear | None = None
    conjugate: Conjugate | None = None
    log_normaliser: float = 0.0
    lasso: Lasso | None = None
    gram: Gram | None = None
    near: Minimum | None = None  # the mode of a problem much like ``linear``
