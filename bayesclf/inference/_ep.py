"""Expectation propagation."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import check_number
from bayesclf._core.factor import Factor
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import GaussianPosterior, Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf.errors import UnsupportedError
from bayesclf.inference._engine import Notes, require_proper
from bayesclf.inference._gaussian import GaussianEngine

_STRETCHED = (
    "The classes are better separated than the prior expects, so predict_proba stretches the mean score "
    "by {:.2f}. Coefficients, effects, intervals and draws describe the posterior itself."
)


class EP(GaussianEngine):
    """Expectation propagation: a Gaussian that matches the mean and variance of each row's score.

    It stays close to the posterior where classes are nearly separated, as Laplace's method does not.

    Parameters
    ----------
    tol : how close to the fixed point to stop, in posterior standard deviations.
    max_iter : the budget of passes over the rows.
    """

    _name = "ep"

    def __init__(self, *, tol: float = 1e-2, max_iter: int = 200) -> None:
        self.tol = tol
        self.max_iter = max_iter

    def _validate(self) -> None:
        check_number("tol", self.tol, above=0)
        check_number("max_iter", self.max_iter, at_least=1, whole=True)

    def _obstacle(self, traits: Traits) -> str | None:
        return super()._obstacle(traits) or traits.no_propagation

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        density, notes = self._fast(problem), Notes()
        if density is None or not density.integrable:
            raise UnsupportedError(
                "EP cannot average the joint hinge over a row's scores. Use multiclass='ovr', or "
                "inference='vi' or 'mcmc'."
            )
        require_proper(problem)
        found = density.propagated(self.tol, self.max_iter)
        if not (isinstance(factor := found.factor, Factor) and factor.definite):
            raise UnsupportedError(
                "EP's Gaussian is singular, since the prior is too wide for these columns. Use a "
                "tighter one."
            )
        notes += factor.notes
        if not found.converged:
            notes.warn(
                f"EP stopped after {self.max_iter:,} passes without converging. Raise max_iter, use a "
                "tighter prior, or use inference='mcmc'.",
                ConvergenceWarning,
            )
        gaussian = Gaussian(found.x, factor.covariance)
        tempered = None
        if stretched := density.stretched(found):
            tempered = stretched[0], 1.0
            notes.append(_STRETCHED.format(stretched[1]))
        estimate, diagnostics = density.sites_at(found.x), self._diagnostics(found, notes)
        return GaussianPosterior(estimate, diagnostics, gaussian, tempered)
