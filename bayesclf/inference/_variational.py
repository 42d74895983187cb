"""Gaussian variational inference."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import check_number, check_option
from bayesclf._core.density import Density
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Problem
from bayesclf._core.results import Evidence
from bayesclf.errors import UnsupportedError
from bayesclf.inference._engine import Backend, Notes, require_proper, warn_if_slow
from bayesclf.inference._gaussian import GaussianEngine


class VI(GaussianEngine):
    """The Gaussian that maximises the ELBO, over the unconstrained parameters, run to convergence.

    Parameters
    ----------
    covariance : "full", or "diagonal", which is too sure of correlated parameters. A linear
        model's diagonal is that of its centred columns.
    tol : how close to the optimum to stop, in posterior standard deviations.
    max_iter : the budget of iterations.
    backend : "numpyro" forces the generic path.
    """

    _name = "vi"
    _needs_covariance = True

    def __init__(
        self,
        covariance: Literal["full", "diagonal"] = "full",
        *,
        tol: float = 1e-3,
        max_iter: int = 1000,
        backend: Backend = "auto",
    ) -> None:
        self.covariance = covariance
        self.tol = tol
        self.max_iter = max_iter
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_option("covariance", self.covariance, ("full", "diagonal"))
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, at_least=1, whole=True)

    def _fast(self, problem: Problem) -> Density | None:
        density = super()._fast(problem)
        return density if density and density.integrable else None

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        density, full, notes = self._density(problem), self.covariance == "full", Notes()
        if full and density.size > (most := density.most_full):
            raise UnsupportedError(
                f"A full covariance takes up to {most:,} parameters here, and this model has "
                f"{density.size:,}. Use VI(covariance='diagonal') or inference='laplace'."
            )
        require_proper(problem)
        if density is not problem.density:
            warn_if_slow(problem, density.size, "VI")
        found, gaussian = density.variational(full, self.tol, self.max_iter, rng)
        if not found.converged:
            notes.warn(
                f"VI stopped after {len(found.history):,} iterations without converging. Raise "
                "max_iter, or use inference='mcmc'.",
                ConvergenceWarning,
            )
        found = replace(found, history=found.history - problem.log_normaliser)
        diagnostics = self._diagnostics(found, notes)
        return self._posterior(density, gaussian, diagnostics, rng)

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        if (density := self._fast(problem)) and density.exact_elbo:
            return Evidence(-posterior.diagnostics.objective, 0.0, "elbo")  # by quadrature
        # The draws that the fit was tuned on would flatter it.
        logs = self._log_weights(problem, self._density(problem), posterior)
        return Evidence(float(logs.mean()), float(logs.std() / np.sqrt(len(logs))), "elbo")
