"""Point estimates: maximum likelihood and MAP."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import check_number, check_option
from bayesclf._core.density import Defects, Density, Solution
from bayesclf._core.factor import Factor
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import Point, Posterior
from bayesclf._core.problem import Conjugate, Problem, Traits
from bayesclf._core.results import Check
from bayesclf._numerics.minimize import Minimum, gradient_descent, lbfgs
from bayesclf._numerics.newton import newton
from bayesclf._numerics.nonsmooth import bfgs
from bayesclf.errors import InferenceWarning, SeparationWarning, UnsupportedError, _listing
from bayesclf.inference._engine import Backend, Engine, Notes, check_nodes

_MOST_ITERATIONS = {"auto": 5000, "gd": 20_000, "newton": 200, "lbfgs": 5000}


class _Mode(Engine):
    _is_point = _finds_mode = True

    def __init__(
        self,
        optimizer: Literal["auto", "gd", "newton", "lbfgs"] = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        *,
        nodes: int | Literal["auto"] = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.nodes = nodes
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_option("optimizer", self.optimizer, _MOST_ITERATIONS)
        if self.tol is not None:
            check_number("tol", self.tol, at_least=0)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, at_least=1, whole=True)
        check_nodes(self.nodes)

    def _fast(self, problem: Problem) -> Density | None:
        density = super()._fast(problem)
        return density and density.with_nodes(self.nodes).for_points()

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Point:
        if problem.conjugate is not None and (self.backend, self.optimizer) == ("auto", "auto"):
            return self._closed_form(problem.conjugate)
        if not problem.traits.smooth and self.optimizer != "auto":
            raise UnsupportedError(
                f"optimizer={self.optimizer!r} needs a smooth energy, and this one has kinks. Use "
                "optimizer='auto'."
            )
        if problem.kinked_mode is not None and self.backend == "auto":
            solution = problem.kinked_mode(self.tol, self.max_iter)
            return self._point(problem, solution, solution.minimum.converged)
        density = self._density(problem, jacobian=False)
        if not problem.traits.smooth:
            found = self._past_kinks(problem, density, rng)
            return self._point(problem, Solution(found, density.sites_at(found.x)), found.converged)

        found = self._minimise(density, rng)
        solution = density.solution(found, self._uses_prior)
        if not density.has_factor:
            return self._point(problem, solution, found.converged)
        # After a long last step, the optimiser's own factor is out of date.
        factor = density.factor(found) if self.tol is None else density.factor_at(found.x)
        converged, moving = self._settled(problem, density, found, factor)
        point = self._point(problem, solution, converged, moving)
        if not factor.definite or point.diagnostics.notes:
            return point
        if not density.linear_sites:
            deviations = density.deviations(found.x, factor)
            sd = density.standard_errors(found.x, factor)
            point = replace(point, sd=sd, deviations=deviations)
        gaussian = Gaussian(found.x, factor.covariance)
        notes = (doubt, *factor.notes) if (doubt := density.doubt(gaussian)) else factor.notes
        return replace(
            point, gaussian=gaussian, diagnostics=replace(point.diagnostics, notes=notes)
        )

    def _minimise(self, density: Density, rng: np.random.Generator) -> Minimum:
        tol = 1e-6 if self.tol is None else self.tol
        budget = self.max_iter or _MOST_ITERATIONS[self.optimizer]
        if self.optimizer == "auto":
            return density.mode(rng, tol, budget)
        arguments = density.start(rng), tol, budget, density.unit
        if self.optimizer != "newton":
            return (lbfgs if self.optimizer == "lbfgs" else gradient_descent)(
                density.energy, *arguments
            )
        if not density.has_factor:
            density.require_small("Newton's method", "Use optimizer='lbfgs'.")
        return newton(density.energy, density.factor_at, *arguments)

    def _past_kinks(self, problem: Problem, density: Density, rng: np.random.Generator) -> Minimum:
        if problem.traits.no_likelihood_mode:
            raise UnsupportedError("A hard margin is a constraint, which has no NumPyro program.")
        density.require_small(
            "With kinks and no known structure, MAP", "Use a smooth loss and prior."
        )
        budget = self.max_iter or _MOST_ITERATIONS["auto"]
        return bfgs(density.energy, density.start(rng), budget, density.unit)

    def _settled(
        self, problem: Problem, density: Density, found: Minimum, factor: Factor
    ) -> tuple[bool, list[str] | None]:
        """Whether ``found`` is an optimum, and which sites are running away, where that can be told."""
        converged = found.converged
        if converged and not (factor is found.factor and factor.definite):
            # A small gradient proves little along a weakly curved direction.
            gradient = density.energy(found.x)[1]
            limit = max(1e-2, 100 * (self.tol or 0)) ** 2
            converged = bool(gradient @ factor.solve(gradient) <= limit)
        can_tell = converged and self.tol is None and problem.density is None
        return converged, density.still_moving(found.x, factor) if can_tell else None

    def _point(
        self, problem: Problem, solution: Solution, converged: bool, moving: list[str] | None = None
    ) -> Point:
        """With a warning for each reason why the solution is no finite optimum."""
        found, notes = solution.minimum, Notes()
        defects = self._defects(problem, found, converged, moving)
        if defects.separation:
            notes.warn(defects.separation, SeparationWarning)
        if defects.dependence:
            notes.warn(defects.dependence, InferenceWarning)
        if not converged and not notes:
            gap = "" if solution.gap is None else f" The duality gap is still {solution.gap:.2g}."
            notes.warn(
                f"The optimiser ({found.solver}) stopped after {found.n_iter:,} iterations without "
                f"converging.{gap} Raise max_iter, rescale any very large column, or use a tighter "
                "prior (in an SVM, a lower C).",
                ConvergenceWarning,
            )
        converged = converged and not defects.separation
        diagnostics = self._diagnostics(found, notes, converged=converged, duality_gap=solution.gap)
        return Point(solution.estimate, diagnostics, dual=solution.dual)

    def _defects(
        self, problem: Problem, found: Minimum, converged: bool, moving: list[str] | None
    ) -> Defects:
        remedy = "Use proper priors with inference='map' or 'mcmc'."
        if problem.density is not None:
            precise = converged and self.tol is None and found.by_newton
            return problem.density.defects(found.x if precise else None)
        if moving:
            return Defects(
                f"The objective keeps falling as {_listing(moving)} grow(s) without bound, so the "
                f"optimum is infinite. The classes may be separated. {remedy}"
            )
        if (
            moving is None
            and not (self._uses_prior or problem.conjugate)
            and 0 <= found.value < 1e-3
        ):
            return Defects(
                "The likelihood is all but 1, so the classes are separated and its maximum is at "
                f"infinity. {remedy}"
            )
        return Defects()

    def _closed_form(self, conjugate: Conjugate) -> Point:
        laws = conjugate.posterior if self._uses_prior else conjugate.likelihood
        estimate = {name: value for law in laws for name, value in law.mode().items()}
        sd = {name: value for law in laws for name, value in law.mode_sd().items()}
        objective = conjugate.energy(estimate, self._uses_prior)
        notes = Notes()
        if conjugate.dependence:
            notes.warn(conjugate.dependence, InferenceWarning)
        if not conjugate.converged:
            notes.warn(
                "The normal equations were not solved. Use a tighter prior.", ConvergenceWarning
            )
        found = Minimum(np.empty(0), np.array([objective]), conjugate.converged, "closed form")
        diagnostics = self._diagnostics(found, notes)
        return Point(estimate, diagnostics, sd, laws=laws)

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        if problem.density is not None and (defects := problem.density.defects().messages):
            return Check(False, " ".join(defects))
        if problem.traits.local or (problem.conjugate and problem.conjugate.dependence):
            return Check(False, " ".join(posterior.diagnostics.notes))
        return Check(
            True,
            "The optimiser converged. This is a point estimate, so its predictions ignore the "
            "uncertainty in the parameters; inference='laplace' or 'mcmc' includes it.",
        )


class ML(_Mode):
    """Maximum likelihood: the parameters that best fit the data, with every prior ignored.

    Parameters
    ----------
    optimizer : "auto", "gd" (gradient descent with the Armijo rule), "newton" or "lbfgs".
    tol : the distance from the optimum at which to stop, in standard errors (default 1e-6). For the
        hinge it is the relative duality gap (default 1e-6, or 1e-3 on large sparse data).
    max_iter : the budget of iterations. The default depends on the optimiser.
    nodes : of the adaptive Gauss-Hermite quadrature over each effect of the group with the most
        levels, up to 100, as lme4's ``nAGQ``. 1 is Laplace's method, as in glmmTMB. "auto" adds
        nodes until more would hardly move the estimate.
    backend : "numpyro" forces the generic path.
    """

    _name = "ml"
    _uses_prior = False

    def _obstacle(self, traits: Traits) -> str | None:
        return traits.no_likelihood_mode


class MAP(_Mode):
    """The posterior's mode, in the parameters as the model states them: no Jacobian term.

    The arguments are those of ``ML``.
    """

    _name = "map"
