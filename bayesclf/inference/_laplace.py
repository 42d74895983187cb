"""The Laplace approximation."""

from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import Array, check_option
from bayesclf._core.density import Density
from bayesclf._core.factor import MOST_DENSE, factorise
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._numerics.linalg import flat_directions
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing
from bayesclf.inference._engine import Backend, Notes, check_nodes, require_proper
from bayesclf.inference._gaussian import GaussianEngine

_TOO_WIDE = (
    "Laplace's Gaussian is far wider than the posterior allows, as on separated classes, so its "
    "probabilities are much too timid. Use inference='ep', 'vi' or 'mcmc'."
)


class Laplace(GaussianEngine):
    """A Gaussian at the posterior's mode, with the inverse Hessian as its covariance.

    Constrained parameters are made unconstrained first, with the Jacobian.

    Parameters
    ----------
    correct_mean : keep the covariance, and move the centre to the minimum of the expected energy.
        That is close to the posterior mean, which lies beyond the mode when data are few.
    nodes : of the quadrature over a group's effects, as for ``ML``.
    backend : "numpyro" forces the generic path.
    """

    _name = "laplace"
    _finds_mode = True

    def __init__(
        self,
        correct_mean: bool = False,
        *,
        nodes: int | Literal["auto"] = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.correct_mean = correct_mean
        self.nodes = nodes
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_option("correct_mean", self.correct_mean, (True, False))
        check_nodes(self.nodes)

    def _obstacle(self, traits: Traits) -> str | None:
        return (
            super()._obstacle(traits)
            if traits.smooth
            else "its energy has kinks, so the mode has no curvature"
        )

    def _fast(self, problem: Problem) -> Density | None:
        density = super()._fast(problem)
        return density and density.with_nodes(self.nodes).for_laplace()

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        density, notes = self._density(problem), Notes()
        density.require_factor()
        if not problem.shares_coordinates:  # they are built around a mode, so there must be one
            require_proper(problem)
        mode = density.mode(rng)
        require_proper(problem, mode.x if mode.converged else None)
        factor = density.factor(mode)
        if not factor.definite or density.still_moving(mode.x, factor):
            raise _singular(density, mode.x)
        notes += factor.notes

        covariance, volume = factor.covariance, None
        center = density.corrected_mean(mode, factor) if self.correct_mean else mode
        if center is None:
            center, variational = density.variational(
                density.size <= density.most_full, 1e-3, 1000, rng
            )
            covariance, volume = variational.covariance, factor.log_volume
            notes.append("Laplace's covariance was far too wide for this loss, so VI's is used.")
        if not self.correct_mean and density.is_far_too_wide(mode, factor):
            notes.warn(_TOO_WIDE, InferenceWarning)
        if not (converged := mode.converged and center.converged):
            notes.warn(
                f"The search for Laplace's {'mean' if mode.converged else 'mode'} did not converge. "
                "Use a tighter prior, or inference='vi' or 'mcmc'.",
                ConvergenceWarning,
            )
        solver = mode.solver + ("+mean correction" if self.correct_mean else "")
        diagnostics = self._diagnostics(mode, notes, solver=solver, converged=converged)
        gaussian = Gaussian(center.x, covariance, volume)
        return self._posterior(density, gaussian, diagnostics, rng)


def _singular(density: Density, x: Array) -> UnsupportedError:
    names = []
    if density.size <= MOST_DENSE and np.isfinite(hessian := density.hessian(x)).all():
        names = density.describe(np.abs(flat_directions(hessian)).sum(axis=1) > 1e-4)
        names = names or density.still_moving(x, factorise(hessian))
    return UnsupportedError(
        "Laplace needs a finite mode with a positive definite Hessian, and this Hessian is "
        f"singular or indefinite{' in ' + _listing(names) if names else ''}. Give every parameter "
        "a proper prior and write hierarchies in non-centred form, or use inference='mcmc'."
    )
