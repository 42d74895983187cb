"""Gaussian variational inference."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import check_number, check_option
from bayesclf._posterior.gaussian import Blocks, Full, Gaussian
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.results import Evidence
from bayesclf._problems.linear import MOST_DENSE, Linear
from bayesclf._problems.problem import Problem
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.variational import maximise_elbo
from bayesclf.errors import UnsupportedError
from bayesclf.inference._engine import Notes, require_proper, warn_if_slow
from bayesclf.inference._expected import variational_gaussian
from bayesclf.inference._gaussian import GaussianEngine

if TYPE_CHECKING:
    from bayesclf._problems.compiled import Compiled

_MOST_GENERIC_FULL = 500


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
        covariance: str = "full",
        *,
        tol: float = 1e-3,
        max_iter: int = 1000,
        backend: str = "auto",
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

    def _density(self, problem: Problem, jacobian: bool = True) -> "Linear | Compiled":
        if problem.linear is not None and not problem.linear.response.integrable:
            return self._compiled(problem)
        return super()._density(problem)

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        density, full, notes = self._density(problem), self.covariance == "full", Notes()
        most = MOST_DENSE if isinstance(density, Linear) else _MOST_GENERIC_FULL
        if full and density.size > most:
            raise UnsupportedError(
                f"A full covariance takes up to {most:,} parameters here, and this model has "
                f"{density.size:,}. Use VI(covariance='diagonal') or inference='laplace'."
            )
        require_proper(problem)
        if isinstance(density, Linear):
            start = density.start()
            found, gaussian = variational_gaussian(density, start, full, self.tol, self.max_iter)
        else:
            warn_if_slow(problem, density.size, "VI")
            found, gaussian = self._generic(density, full, rng)
        if not found.converged:
            notes.warn(
                f"VI stopped after {len(found.history):,} iterations without converging. Raise "
                "max_iter, or use inference='mcmc'.",
                ConvergenceWarning,
            )
        found = replace(found, history=found.history - problem.log_normaliser)
        diagnostics = self._diagnostics(found, notes)
        return self._posterior(density, gaussian, diagnostics, rng)

    def _generic(
        self, density: "Compiled", full: bool, rng: np.random.Generator
    ) -> tuple[Minimum, Gaussian]:
        """A diagonal fit, which finds the scales, and then the full one from there."""
        start, sd = density.start(rng), np.full(density.size, 0.1)
        budget = min(self.max_iter, 100) if full else self.max_iter
        found, sd = maximise_elbo(density.energies, start, sd, self.tol, budget)
        if not np.isfinite(found.value):
            raise ValueError("The ELBO is not finite. Check the model's scales and supports.")
        if not full:
            return found, Gaussian(found.x, Blocks.diagonal(sd))
        fine, root = maximise_elbo(density.energies, found.x, np.diag(sd), self.tol, self.max_iter)
        history = np.concatenate([found.history, fine.history])
        return replace(fine, history=history), Gaussian(fine.x, Full(root))

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        linear = problem.linear
        if linear is not None and self.backend == "auto" and linear.shape[1] == 1:
            return Evidence(-posterior.diagnostics.objective, 0.0, "elbo")  # by quadrature
        # The draws that the fit was tuned on would flatter it.
        logs = self._log_weights(problem, posterior)
        return Evidence(float(logs.mean()), float(logs.std() / np.sqrt(len(logs))), "elbo")
