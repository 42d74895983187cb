"""The conjugate posterior."""

import numpy as np

from bayesclf._core.posterior import ClosedForm, Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.results import Check, Diagnostics, Evidence
from bayesclf.errors import UnsupportedError
from bayesclf.inference._engine import Backend, Engine, require_proper


class Exact(Engine):
    """The posterior in closed form, for a model with conjugate priors."""

    _name = "exact"

    def __init__(self, *, backend: Backend = "auto") -> None:
        self.backend = backend

    def _obstacle(self, traits: Traits) -> str | None:
        if self.backend == "numpyro":
            return "a closed form has no NumPyro backend"
        return None if traits.conjugate else "it is not conjugate, so there is no closed form"

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        assert problem.conjugate is not None
        require_proper(problem)
        if problem.conjugate.obstacle:
            raise UnsupportedError(f"There is no exact posterior. {problem.conjugate.obstacle}")
        laws = problem.conjugate.posterior
        objective = -problem.conjugate.log_evidence - problem.conjugate.remainder()[0]
        estimate = {name: value for law in laws for name, value in law.mean().items()}
        diagnostics = Diagnostics("exact", "closed form", True, 0, objective, np.array([objective]))
        return ClosedForm(estimate, diagnostics, laws)

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        assert problem.conjugate is not None
        error = problem.conjugate.remainder()[1]
        return Evidence(-posterior.diagnostics.objective, error, "closed form")

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        return Check(True, "The posterior is exact, so it is as good as the model and its prior.")
