"""Point estimates: maximum likelihood and MAP."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import Array, Sites, check_number, check_option
from bayesclf._posterior.gaussian import Full, Gaussian
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.results import Check
from bayesclf._problems.identification import Defects, find_defects
from bayesclf._problems.linear import MOST_DENSE, Linear
from bayesclf._problems.problem import Conjugate, Density, Problem, Traits
from bayesclf._solvers.linalg import cholesky, descent_solve, inverse_root
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.nonsmooth import bfgs
from bayesclf.errors import InferenceWarning, SeparationWarning, UnsupportedError, _listing
from bayesclf.inference._engine import Engine, Notes
from bayesclf.inference._gram import gram_mode
from bayesclf.inference._hinge import Solution, hinge_mode, smooth_dual
from bayesclf.inference._mode import OPTIMIZERS, require_small, still_moving, unconverged
from bayesclf.inference._sparse import lasso_mode


class _Mode(Engine):
    _is_point = True

    def __init__(
        self,
        optimizer: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        self.optimizer = optimizer
        self.tol = tol
        self.max_iter = max_iter
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_option("optimizer", self.optimizer, OPTIMIZERS)
        if self.tol is not None:
            check_number("tol", self.tol, at_least=0)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, at_least=1, whole=True)

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        if problem.conjugate is not None and (self.backend, self.optimizer) == ("auto", "auto"):
            return self._closed_form(problem.conjugate)
        if problem.gram is not None:
            return self._in_the_dual(
                gram_mode(problem.gram, problem.linear, self.tol, self.max_iter)
            )
        lasso = problem.lasso if self.backend == "auto" else None
        density = lasso.smooth if lasso else self._density(problem, jacobian=False)
        solution = self._solve(problem, density, rng)
        found = solution.minimum
        has_curvature = problem.traits.smooth and density.size <= MOST_DENSE
        lower = found.lower if self.tol is None else None  # a long last step outdates it
        hessian, notes = None, Notes()
        if has_curvature and (lower is None or density is not problem.linear):
            lower = cholesky(hessian := density.hessian(found.x))
        converged = self._judge(problem, density, found, hessian, notes)
        if not converged and not notes:
            notes.warn(unconverged(found), ConvergenceWarning)

        gaussian = sd = None
        if lower is not None and not notes:
            root = inverse_root(lower)
            gaussian = Gaussian(found.x, Full(root))
            sd = None if density is problem.linear else _delta_method(density, found.x, root)
        diagnostics = self._diagnostics(found, notes, converged=converged, duality_gap=solution.gap)
        estimate = {name: value[0] for name, value in density.sites(found.x[None]).items()}
        return Posterior(
            estimate, diagnostics, point=True, sd=sd, gaussian=gaussian, dual=solution.dual
        )

    def _solve(self, problem: Problem, density: Density, rng: np.random.Generator) -> Solution:
        """By the method that the energy's form calls for."""
        tol, optimizer = 1e-6 if self.tol is None else self.tol, OPTIMIZERS[self.optimizer]
        budget = self.max_iter or optimizer.max_iter
        linear = density if isinstance(density, Linear) else None
        if problem.traits.smooth:
            found = optimizer.run(density, density.start(rng), tol, budget)
            return (
                smooth_dual(linear, found)
                if linear and linear.is_local and self._uses_prior
                else Solution(found)
            )
        if self.optimizer != "auto":
            raise UnsupportedError(
                f"optimizer={self.optimizer!r} needs a smooth energy, and this one has kinks. Use "
                "optimizer='auto'."
            )
        if linear and problem.lasso and not linear.response.loss._hard:
            return Solution(lasso_mode(problem.lasso, tol, budget))
        if linear and linear.response.loss._hinge:
            return hinge_mode(linear, self.tol, self.max_iter)
        if problem.traits.no_likelihood_mode:
            raise UnsupportedError("A hard margin is a constraint, which has no NumPyro program.")
        require_small(
            density, "With kinks and no known structure, MAP", "Use a smooth loss and prior."
        )
        return Solution(bfgs(density.energy, density.start(rng), budget, density.unit))

    def _judge(
        self,
        problem: Problem,
        density: Density,
        found: Minimum,
        hessian: Array | None,
        notes: Notes,
    ) -> bool:
        """Whether ``found`` is a finite optimum. Warns of each reason why none exists."""
        converged = found.converged
        if converged and hessian is not None:
            # A small gradient proves little along a weakly curved direction.
            gradient = density.energy(found.x)[1]
            limit = max(1e-2, 100 * (self.tol or 0)) ** 2
            converged = bool(gradient @ descent_solve(hessian, gradient) <= limit)
        defects = Defects()
        if problem.linear is not None:
            precise = converged and self.tol is None and found.by_newton
            defects = find_defects(problem.linear, found.x if precise else None)
        elif converged and hessian is not None and self.tol is None:
            moving = still_moving(density, found.x, hessian)
            message = (
                f"The objective keeps falling as {_listing(moving)} grow(s) without bound, so the "
                "optimum is infinite. The classes may be separated. Use proper priors with "
                "inference='map' or 'mcmc'."
            )
            defects = Defects(message if moving else None)
        elif not (self._uses_prior or problem.conjugate) and 0 <= found.value < 1e-3:
            defects = Defects(
                "The likelihood is all but 1, so the classes are separated and its maximum is at "
                "infinity. Use proper priors with inference='map' or 'mcmc'."
            )
        if defects.separation:
            notes.warn(defects.separation, SeparationWarning)
        if defects.dependence:
            notes.warn(defects.dependence, InferenceWarning)
        return converged and not defects.separation

    def _in_the_dual(self, solution: Solution) -> Posterior:
        found, notes = solution.minimum, Notes()
        if not found.converged:
            notes.warn(
                f"The duality gap is still {solution.gap:.2g} after {found.n_iter:,} rounds, so the "
                "fit has not converged. Scale the columns, lower C, or raise max_iter.",
                ConvergenceWarning,
            )
        diagnostics = self._diagnostics(found, notes, duality_gap=solution.gap)
        return Posterior(
            {"intercept": np.squeeze(found.x)}, diagnostics, point=True, dual=solution.dual
        )

    def _closed_form(self, conjugate: Conjugate) -> Posterior:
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
        return Posterior(estimate, diagnostics, point=True, sd=sd, laws=laws)

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        if problem.linear is not None and (defects := find_defects(problem.linear).messages):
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


def _delta_method(density: Density, x: Array, root: Array, step: float = 1e-4) -> Sites:
    """Each site's standard error, from its change along the columns of the covariance's root."""
    steps = step / np.maximum(1.0, np.abs(root).max(axis=0))
    above, below = density.sites(x + (root * steps).T), density.sites(x - (root * steps).T)
    return {
        name: np.sqrt(np.tensordot(0.25 / steps**2, (above[name] - below[name]) ** 2, 1))
        for name in above
    }
