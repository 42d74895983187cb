"""A model bound to its data."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesclf._base import Array, Sites
from bayesclf._core.density import Density, Solution
from bayesclf._core.laws import Law
from bayesclf._core.program import Program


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
    has_effects: bool = False  # which a mode must first integrate out, as no program can
    no_likelihood_mode: str | None = None  # why there is no mode without the prior, if so
    known_by_mode: bool = False  # the prior is chosen for its mode, as Jeffreys' is for Firth's
    no_propagation: str | None = "it needs a linear model's scores"  # why EP cannot fit it, if so


@dataclass(frozen=True)
class Conjugate:
    """A posterior in closed form.

    ``likelihood`` is the posterior under a flat prior, so its mode is the ML estimate.
    ``energy(sites, with_prior)`` is minus the log density of the data, or of data and sites.
    ``dependence`` names parameters that the data leave undetermined, and ``obstacle`` says why
    there is no closed form for these data beyond the mode. ``remainder`` gives any part that
    ``log_evidence`` leaves out as too dear for a mode, and the Monte Carlo error of that part.
    """

    posterior: tuple[Law, ...]
    likelihood: tuple[Law, ...]
    log_evidence: float
    energy: Callable[[Sites, bool], float]
    obstacle: str | None = None
    dependence: str | None = None
    converged: bool = True
    remainder: Callable[[], tuple[float, float]] = lambda: (0.0, 0.0)


@dataclass(frozen=True)
class Problem:
    """A NumPyro program, and any structure that lets an engine do without it.

    The log joint density is ``log_normaliser`` - energy.
    """

    traits: Traits
    program: Callable[[], Program]  # called only on the generic path, as it needs JAX
    density: Density | None = None  # the program's, in NumPy
    conjugate: Conjugate | None = None
    log_normaliser: float = 0.0
    # The mode by a solver of the model's own, as kinks need, from any tolerance and budget.
    kinked_mode: Callable[[float | None, int | None], Solution] | None = None
    for_sampling: Density | None = None  # one for MCMC alone, where there is no ``density``
    shares_coordinates: bool = True  # whether the density's vector is the program's
    predictions: Callable[[Sites], Array] | None = None  # some rows' probabilities, draw by draw
