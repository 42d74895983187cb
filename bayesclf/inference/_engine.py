"""What all engines share."""

import math
import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from bayesclf._base import Array, Configured, check_number, check_option
from bayesclf._core.density import Density
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.results import Check, Diagnostics, Evidence
from bayesclf._numerics.minimize import Minimum
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn

if TYPE_CHECKING:
    from bayesclf._core.compiled import Compiled

Backend = Literal["auto", "numpyro"]


class Engine(Configured):
    """Turns a problem into a posterior. It asks the problem for operations, and knows no model."""

    backend: str = "auto"

    _name: ClassVar[str]
    _uses_prior: ClassVar[bool] = True
    _is_point: ClassVar[bool] = False
    _finds_mode: ClassVar[bool] = False
    _follows_funnels: ClassVar[bool] = False
    _needs_covariance: ClassVar[bool] = False  # a dense one, to be at its best

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        raise NotImplementedError

    def _obstacle(self, traits: Traits) -> str | None:
        """Why this engine cannot fit such a model, if it cannot."""
        if traits.funnel and not self._follows_funnels:
            return "its prior's density has no mode, and no Gaussian resembles its posterior"
        return None if self._is_point else traits.no_posterior

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        raise UnsupportedError(
            f"{self!r} gives a point estimate, which has no evidence. Fit with inference='auto', "
            "'laplace', 'vi' or 'mcmc'."
        )

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        """Judge a fit that converged."""
        raise NotImplementedError

    def _run(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        posterior = self._fit(problem, rng)
        notes = Notes(posterior.diagnostics.notes)
        if problem.traits.local and not self._follows_funnels:
            notes.warn(
                "This loss is not convex, so the optimum found is a local one.", InferenceWarning
            )
        if not problem.traits.likelihood and not self._is_point:
            notes.append(
                "This loss is no likelihood, so this is the generalised posterior exp(-energy). Its "
                "intervals have no promised coverage, and it has no evidence."
            )
        diagnostics = replace(posterior.diagnostics, notes=tuple(notes))
        # Different models of the same data must not share their draws.
        seed = int(rng.integers(2**62)) ^ zlib.crc32(f"{diagnostics.objective:.4g}".encode())
        return replace(posterior, diagnostics=diagnostics, seed=seed)

    def _diagnostics(self, found: Minimum, notes: "Notes", **others: Any) -> Diagnostics:
        """Those of an optimiser's run, with any ``others`` in their place."""
        own = found.solver, found.converged, found.n_iter, found.value, found.history
        return replace(Diagnostics(self._name, *own, notes=tuple(notes)), **others)

    def _validate(self) -> None:
        check_option("backend", self.backend, ("auto", "numpyro"))

    def _fast(self, problem: Problem) -> Density | None:
        return problem.density if self.backend == "auto" else None

    def _density(self, problem: Problem, jacobian: bool = True) -> Density:
        return self._fast(problem) or self._compiled(problem, jacobian)

    def _compiled(self, problem: Problem, jacobian: bool = True) -> "Compiled":
        from bayesclf._core.compiled import Compiled

        if problem.traits.has_effects and self._finds_mode:
            raise UnsupportedError(
                f"{self!r} integrates out groups' effects and smooths only on the fast path, under "
                "Normal or Flat priors. Use those with backend='auto', or inference='mcmc'."
            )
        offset = problem.log_normaliser if self._uses_prior else 0.0
        return Compiled(problem.program(), self._uses_prior, jacobian, offset)


class Notes(list[str]):
    """What a fit has to say. Warnings are kept too, so that a saved model still carries them."""

    def warn(self, message: str, category: type[Warning]) -> None:
        self.append(message)
        _warn(message, category)


def check_nodes(nodes: object) -> None:
    if not (isinstance(nodes, str) and nodes == "auto"):
        check_number("nodes, unless it is 'auto',", nodes, at_least=1, below=101, whole=True)


def warn_if_slow(problem: Problem, size: int, method: str, most: float = math.inf) -> None:
    """Before the generic path starts on more parameters than it gets through in minutes."""
    joint_hinge = problem.density is not None and not problem.density.integrable
    if size > (100 if joint_hinge else most):
        remedy = "multiclass='ovr'" if joint_hinge else "Another engine, or fewer columns,"
        _warn(
            f"{method} on {size:,} parameters of this model can take hours. {remedy} would be far "
            "quicker.",
            InferenceWarning,
        )


def require_proper(problem: Problem, mode: Array | None = None) -> None:
    """Refuse a posterior that a flat prior leaves with infinite mass."""
    messages = [] if problem.density is None else problem.density.defects(mode).messages
    if problem.conjugate is not None and problem.conjugate.dependence:
        messages = [problem.conjugate.dependence]
    if messages:
        raise UnsupportedError(
            "Under a flat prior this posterior is improper, and its Hessian singular. "
            + " ".join(messages)
        )
