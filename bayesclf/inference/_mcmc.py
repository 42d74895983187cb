"""Markov chain Monte Carlo."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from bayesclf._base import Array, check_number, check_option
from bayesclf._core.density import ChainSampler, Density
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import Draws, Posterior
from bayesclf._core.problem import Problem
from bayesclf._core.results import Check, Diagnostics, Evidence
from bayesclf._numerics.hmc import Chains
from bayesclf._numerics.mixing import r_hat_and_ess
from bayesclf._progress import progress_bar
from bayesclf._tables.blocks import check_size
from bayesclf.errors import InferenceWarning, _listing
from bayesclf.inference._engine import Backend, Engine, Notes, require_proper, warn_if_slow

MOST_R_HAT, LEAST_ESS = 1.01, 400  # Vehtari et al. 2021
_MIXED, _APART = 1.1, 1.2  # R-hat within each chain, and between chains that are in different modes
_CAREFUL = 0.99  # an acceptance rate
_LEAST_GAP = 0.01  # between chains' probabilities, that matters


@dataclass(frozen=True)
class _Run:
    solver: str
    chains: Chains
    r_hat: float
    ess: float
    divergences: int

    @property
    def faults(self) -> str:
        tests = {
            f"R-hat is {self.r_hat:.3f}, above {MOST_R_HAT}": self.r_hat <= MOST_R_HAT,
            f"the effective sample size is {self.ess:.0f}, below {LEAST_ESS}": (
                self.ess >= LEAST_ESS
            ),
            f"there were {self.divergences} divergences": self.divergences == 0,
        }
        return "; ".join(text for text, passed in tests.items() if not passed)


def _modes(problem: Problem, density: Density, positions: Array) -> str | None:
    """What to say where each chain mixes well, but in a place of its own."""
    apart = r_hat_and_ess(positions)[0] > _APART
    within = (
        [r_hat_and_ess(chain[None][..., apart])[0] for chain in positions] if apart.any() else []
    )
    if not within or not np.median(within, axis=1).max() <= _MIXED:
        return None
    names = _listing(density.describe(apart)) or "the parameters"
    said = f"The chains sit in different modes of {names}, so a mean over all chains means little."
    if problem.predictions is None:
        return said
    proba = problem.predictions(density.sites(positions.reshape(-1, density.size)))
    proba = proba.reshape(*positions.shape[:2], -1)
    gaps = np.ptp(proba.mean(axis=1), axis=0)
    figure = f"the chains' probabilities differ by up to {gaps.max():.3f} on the training rows"
    if np.all((gaps <= _LEAST_GAP) | (r_hat_and_ess(proba)[0] <= 1.05)):
        return (
            f"{said} Their predictions agree all the same, as when components swap names: {figure}."
        )
    return f"{said} Their predictions disagree too: {figure}. Rule modes out by a tighter prior."


class MCMC(Engine):
    """Draws from the posterior.

    A smooth linear model with a Normal prior gets Hamiltonian Monte Carlo without JAX, which is run
    again with smaller steps if it diverges. A binary logistic horseshoe with more columns than rows
    gets Metropolis moves. Any other model gets NumPyro's NUTS, as do those two if their chains mix
    badly.

    Parameters
    ----------
    draws : kept draws per chain.
    warmup : discarded iterations per chain. Default: 1,000 for NUTS, and 150 for the NumPy
        samplers.
    chains : independent chains.
    progress : True, False, or "auto" for a bar on standard error once a run has taken 5 seconds.
    target_accept : the acceptance rate that sets the step size. Raise it against divergences.
        Default: 0.85 for NUTS, 0.99 for the horseshoe under NUTS, and 0.9 for Hamiltonian Monte
        Carlo in NumPy. Metropolis moves do not use it.
    backend : "numpyro" forces NUTS.
    """

    _name = "mcmc"
    _follows_funnels = _needs_covariance = True

    def __init__(
        self,
        draws: int = 1000,
        warmup: int | None = None,
        chains: int = 4,
        progress: bool | Literal["auto"] = "auto",
        *,
        target_accept: float | None = None,
        backend: Backend = "auto",
    ) -> None:
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.progress = progress
        self.target_accept = target_accept
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_number("draws", self.draws, at_least=8, whole=True)
        check_number("chains", self.chains, at_least=1, whole=True)
        if self.warmup is not None:
            check_number("warmup", self.warmup, at_least=0, whole=True)
        if self.target_accept is not None:
            check_number("target_accept", self.target_accept, above=0, below=1)
        check_option("progress", self.progress, ("auto", True, False))

    def _fast(self, problem: Problem) -> Density | None:
        return (problem.density or problem.for_sampling) if self.backend == "auto" else None

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        require_proper(problem)
        compiled = cache(partial(self._compiled, problem))
        density, notes, run = self._fast(problem) or compiled(), Notes(), None
        accept = self.target_accept or (0.99 if problem.traits.funnel else 0.85)
        what = f"{self.chains * self.draws:,} draws of {density.size:,} parameters"
        check_size(2 * self.chains * self.draws * density.size, what, "Use fewer, or 'laplace'.")
        if sampler := density.fast_sampler():
            fast = partial(self._sample, density.sampler_name, sampler, 150, rng=rng)
            run = fast(self.target_accept or 0.9)
            if run.divergences and (self.target_accept or 0) < _CAREFUL:
                notes.append("A first run diverged, so these draws come from one of smaller steps.")
                del run  # and its draws
                run = fast(_CAREFUL)
            # Short chains fail the checks under any sampler, so only poor mixing is its fault.
            total = self.chains * self.draws
            if run.faults and (run.divergences or total >= 4000 or not run.ess > 0.1 * total):
                message = f"The fast sampler mixed badly ({run.faults}), so NUTS was run instead."
                notes.warn(message, InferenceWarning)
                run = None
        if run is None:
            from bayesclf.inference._nuts import nuts

            density = density if problem.shares_coordinates else compiled()
            warn_if_slow(problem, density.size, "NUTS", MOST_DENSE)
            run = self._sample("nuts", partial(nuts, compiled()), 1000, accept, rng)
        if run.faults:
            advice = _modes(problem, density, run.chains.positions) or (
                "Take more draws, raise target_accept, or use a tighter prior."
            )
            notes.warn(
                f"These draws may not represent the posterior: {run.faults}. {advice}",
                InferenceWarning,
            )
        return self._posterior(density, run, notes)

    def _sample(
        self,
        solver: str,
        sampler: ChainSampler,
        warmup: int,
        accept: float,
        rng: np.random.Generator,
    ) -> _Run:
        warmup = warmup if self.warmup is None else self.warmup
        total = self.chains * (warmup + self.draws)
        with progress_bar(self.progress, solver.upper(), total) as bar:
            chains = sampler((self.chains, warmup, self.draws), accept, rng, bar.update)
        r_hat, ess = r_hat_and_ess(chains.positions)
        stuck = bool(np.any(np.ptp(chains.positions, axis=1) == 0))
        worst = (np.inf, 0.0) if stuck else (float(r_hat.max()), float(ess.min()))
        return _Run(solver, chains, *worst, int(chains.stats["diverging"].sum()))

    def _posterior(self, density: Density, run: _Run, notes: Notes) -> Posterior:
        positions, history = run.chains.positions, -run.chains.stats["lp"].mean(axis=0)
        sites = density.sites(positions.reshape(-1, density.size))
        diagnostics = Diagnostics(
            self._name,
            run.solver,
            not run.faults,
            self.draws,
            float(history.mean()),
            history,
            r_hat=run.r_hat,
            ess=run.ess,
            divergences=run.divergences,
            notes=tuple(notes),
        )
        return Draws(
            {name: values.mean(axis=0) for name, values in sites.items()},
            diagnostics,
            draws={k: v.reshape(*positions.shape[:2], *v.shape[1:]) for k, v in sites.items()},
            positions=positions,
            sample_stats=run.chains.stats,
        )

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        assert isinstance(posterior, Draws)
        assert posterior.positions is not None
        # The draws are in the coordinates of the sampler that made them.
        by_nuts = posterior.diagnostics.solver == "nuts" and not problem.shares_coordinates
        density = self._compiled(problem) if by_nuts else self._density(problem)
        value, se = density.log_integral(posterior.positions, posterior.rng(1))
        return Evidence(float(value + problem.log_normaliser), se, "bridge sampling")

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        found = posterior.diagnostics
        return Check(
            True,
            f"The chains agree: R-hat is at most {found.r_hat:.3f}, the effective sample size is "
            f"at least {found.ess:.0f}, and there were no divergences.",
        )
