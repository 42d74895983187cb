"""The Laplace approximation."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import Array, check_number, check_option
from bayesclf._posterior.gaussian import Full, Gaussian
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.results import Evidence
from bayesclf._problems.curvature import BY_COLUMN_NOTE, curvature_at
from bayesclf._problems.linear import MOST_DENSE, Linear
from bayesclf._problems.problem import Density, Problem, Traits
from bayesclf._solvers.linalg import cholesky, flat_directions, inverse_root
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.variational import shift_mean
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing
from bayesclf.inference._engine import Notes, require_proper
from bayesclf.inference._expected import corrected_mean, is_far_too_wide, variational_gaussian
from bayesclf.inference._gaussian import GaussianEngine
from bayesclf.inference._mode import AUTOMATIC, require_small, still_moving

if TYPE_CHECKING:
    from bayesclf._problems.compiled import Compiled

_TEMPERED = (
    "predict_proba is tempered ({:g}), so it is sharper than the mean of the draws. Coefficients, "
    "intervals and draws keep to the untempered posterior."
)
_TOO_WIDE = (
    "Laplace's Gaussian is far wider than the posterior allows, as on separated classes, so its "
    "probabilities are much too timid. Use Laplace(correct_mean=True), 'vi' or 'mcmc'."
)


class Laplace(GaussianEngine):
    """A Gaussian at the posterior's mode, with the inverse Hessian as its covariance.

    Constrained parameters are made unconstrained first, with the Jacobian.

    Parameters
    ----------
    correct_mean : keep the covariance, and move the centre to the minimum of the expected energy.
        That is close to the posterior mean, which lies beyond the mode when data are few.
    temperature : for a linear model, multiplies the covariance that ``predict_proba`` averages
        over and corrects its centre for. At 0 the probabilities are the MAP's. Coefficients,
        intervals and draws are not tempered.
    backend : "numpyro" forces the generic path.
    """

    _name = "laplace"

    def __init__(
        self, correct_mean: bool = False, *, temperature: float = 1.0, backend: str = "auto"
    ) -> None:
        self.correct_mean = correct_mean
        self.temperature = temperature
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_number("temperature", self.temperature, at_least=0)
        check_option("correct_mean", self.correct_mean, (True, False))

    def _obstacle(self, traits: Traits) -> str | None:
        return (
            super()._obstacle(traits)
            if traits.smooth
            else "its energy has kinks, so the mode has no curvature"
        )

    def _fit(self, problem: Problem, rng: np.random.Generator) -> Posterior:
        density, notes = self._density(problem), Notes()
        if isinstance(density, Linear):
            density.require_room_for_pairs()
            mode = density.minimum(problem.near)
            require_proper(problem, mode.x if mode.converged else None)
            center, gaussian, tempered = self._linear(density, mode, notes)
        else:
            mode, tempered = self._generic_mode(density, rng), None
            require_proper(problem, mode.x if mode.converged else None)
            center, gaussian = self._generic(density, mode)
        if not (converged := mode.converged and center.converged):
            notes.warn(
                f"The search for Laplace's {'mean' if mode.converged else 'mode'} did not converge. "
                "Use a tighter prior, or inference='vi' or 'mcmc'.",
                ConvergenceWarning,
            )
        solver = mode.solver + ("+mean correction" if self.correct_mean else "")
        diagnostics = self._diagnostics(mode, notes, solver=solver, converged=converged)
        return replace(self._posterior(density, gaussian, diagnostics, rng), tempered=tempered)

    def _linear(
        self, linear: Linear, mode: Minimum, notes: Notes
    ) -> tuple[Minimum, Gaussian, tuple[Array, float] | None]:
        if (curvature := curvature_at(linear, mode)) is None:
            raise _singular(linear, mode.x)
        covariance, tempered = curvature.covariance, None
        notes += [BY_COLUMN_NOTE] if linear.size > MOST_DENSE else []

        def center_at(temperature: float) -> Minimum | None:
            moves = self.correct_mean and temperature > 0
            return corrected_mean(linear, mode, curvature, temperature) if moves else mode

        if (center := center_at(1.0)) is None:
            full = linear.size <= MOST_DENSE
            center, variational = variational_gaussian(linear, linear.start(), full, 1e-3, 1000)
            covariance = variational.covariance
            notes.append("Laplace's covariance was far too wide for this loss, so VI's is used.")
        if not self.correct_mean and is_far_too_wide(linear, mode, curvature):
            notes.warn(_TOO_WIDE, InferenceWarning)
        if self.temperature != 1:
            tempered = (center_at(self.temperature) or center).x, float(self.temperature)
            notes.append(_TEMPERED.format(self.temperature))
        return center, Gaussian(center.x, covariance, curvature.log_volume), tempered

    def _generic_mode(self, density: "Compiled", rng: np.random.Generator) -> Minimum:
        require_small(density, "On the NumPyro path, Laplace", "Use VI('diagonal') or 'mcmc'.")
        if self.temperature != 1:
            raise UnsupportedError("A temperature needs the fast path of a linear model.")
        return AUTOMATIC.run(density, density.start(rng), 1e-6, AUTOMATIC.max_iter)

    def _generic(self, density: "Compiled", mode: Minimum) -> tuple[Minimum, Gaussian]:
        hessian = density.hessian(mode.x)
        if (lower := cholesky(hessian)) is None or still_moving(density, mode.x, hessian):
            raise _singular(density, mode.x)
        root = inverse_root(lower)
        center = shift_mean(density.energies, mode.x, root) if self.correct_mean else mode
        return center, Gaussian(center.x, Full(root), float(-np.log(np.diag(lower)).sum()))

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        gaussian = posterior.gaussian
        assert gaussian is not None
        assert gaussian.joint_log_volume is not None
        volume = gaussian.joint_log_volume + len(gaussian.mean) / 2 * np.log(2 * np.pi)
        value = problem.log_normaliser - posterior.diagnostics.objective + volume
        return Evidence(float(value), 0.0, "laplace")


def _singular(density: Density, x: Array) -> UnsupportedError:
    names = []
    if density.size <= MOST_DENSE and np.isfinite(hessian := density.hessian(x)).all():
        names = density.describe(np.abs(flat_directions(hessian)).sum(axis=1) > 1e-4)
        names = names or still_moving(density, x, hessian)
    return UnsupportedError(
        "Laplace needs a finite mode with a positive definite Hessian, and this Hessian is "
        f"singular or indefinite{' in ' + _listing(names) if names else ''}. Give every parameter "
        "a proper prior and write hierarchies in non-centred form, or use inference='mcmc'."
    )
