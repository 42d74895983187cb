"""The Laplace approximation."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import Array, check_number, check_option
from bayesclf._core.density import Density
from bayesclf._core.factor import MOST_DENSE, Factor, factorise
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import GaussianPosterior, Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.results import Check, Evidence
from bayesclf._numerics.linalg import flat_directions
from bayesclf._numerics.minimize import Minimum
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing
from bayesclf.inference._engine import Backend, Notes, check_nodes, require_proper
from bayesclf.inference._gaussian import GaussianEngine, gaussian_of

_TEMPERED = (
    "predict_proba is tempered ({:g}), so it is sharper than the mean of the draws. Coefficients, "
    "intervals and draws keep to the untempered posterior."
)
_SHARPENED = (
    "The classes are better separated than the prior expects, so the posterior's mean is stretched "
    "by {:.2f}. Coefficients, probabilities, intervals and draws all follow it."
)
_STRETCHED = (
    "Its mean was stretched by {:.2f} on purpose, so MCMC under the same prior may predict worse."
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
    sharpness : for a linear classifier, a factor on the Gaussian's mean, measured from the prior's.
        Everything that the model reports follows it. "auto" chooses it by leave-one-out, and
        leaves it at 1 unless the predictions are clearly too timid.
    nodes : of the quadrature over a group's effects, as for ``ML``.
    backend : "numpyro" forces the generic path.
    """

    _name = "laplace"
    _finds_mode = True

    def __init__(
        self,
        correct_mean: bool = False,
        *,
        temperature: float = 1.0,
        sharpness: float | Literal["auto"] = 1.0,
        nodes: int | Literal["auto"] = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.correct_mean = correct_mean
        self.temperature = temperature
        self.sharpness = sharpness
        self.nodes = nodes
        self.backend = backend

    def _validate(self) -> None:
        super()._validate()
        check_number("temperature", self.temperature, at_least=0)
        if self.sharpness != "auto":
            check_number("sharpness, unless it is 'auto',", self.sharpness, above=0)
        if self.sharpness != 1 and self.temperature != 1:
            raise ValueError("Give Laplace a temperature or a sharpness, and not both.")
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
        if not density.linear_sites and (self.temperature, self.sharpness) != (1, 1):
            raise UnsupportedError(
                "A temperature or sharpness needs the fast path of a linear model."
            )
        if not problem.shares_coordinates:  # they are built around a mode, so there must be one
            require_proper(problem)
        mode = density.mode(rng)
        require_proper(problem, mode.x if mode.converged else None)
        factor = density.factor(mode)
        if not factor.definite or density.still_moving(mode.x, factor):
            raise _singular(density, mode.x)
        notes += factor.notes

        covariance, center, sharpness = (
            factor.covariance,
            self._center(density, mode, factor, 1),
            1.0,
        )
        if center is None:
            center, variational = density.variational(
                density.size <= density.most_full, 1e-3, 1000, rng
            )
            covariance = variational.covariance
            notes.append("Laplace's covariance was far too wide for this loss, so VI's is used.")
        if not self.correct_mean and density.is_far_too_wide(mode, factor):
            notes.warn(_TOO_WIDE, InferenceWarning)
        if not (converged := mode.converged and center.converged):
            notes.warn(
                f"The search for Laplace's {'mean' if mode.converged else 'mode'} did not converge. "
                "Use a tighter prior, or inference='vi' or 'mcmc'.",
                ConvergenceWarning,
            )
        mean, tempered = center.x, None
        if self.sharpness != 1 and covariance is factor.covariance:
            stated = None if isinstance(self.sharpness, str) else self.sharpness
            mean, sharpness = density.sharpened(mean, mode, factor, stated)
            notes += [_SHARPENED.format(sharpness)] * (sharpness != 1)
        if self.temperature != 1:
            cooled = self._center(density, mode, factor, self.temperature) or center
            tempered = cooled.x, float(self.temperature)
            notes.append(_TEMPERED.format(self.temperature))

        solver = mode.solver + ("+mean correction" if self.correct_mean else "")
        diagnostics = self._diagnostics(mode, notes, solver=solver, converged=converged)
        gaussian = Gaussian(mean, covariance, factor.log_volume)
        posterior = self._posterior(density, gaussian, diagnostics, rng)
        if isinstance(posterior, GaussianPosterior):
            return replace(posterior, tempered=tempered, sharpness=sharpness)
        return posterior

    def _center(
        self, density: Density, mode: Minimum, factor: Factor, temperature: float
    ) -> Minimum | None:
        moves = self.correct_mean and temperature > 0
        return density.corrected_mean(mode, factor, temperature) if moves else mode

    def _check(self, problem: Problem, posterior: Posterior) -> Check:
        found = super()._check(problem, posterior)
        if found.ok or not isinstance(posterior, GaussianPosterior) or posterior.sharpness == 1:
            return found
        return replace(found, message=f"{found.message} {_STRETCHED.format(posterior.sharpness)}")

    def _evidence(self, problem: Problem, posterior: Posterior) -> Evidence:
        gaussian = gaussian_of(posterior)
        assert gaussian.joint_log_volume is not None
        volume = gaussian.joint_log_volume + len(gaussian.mean) / 2 * np.log(2 * np.pi)
        value = problem.log_normaliser - posterior.diagnostics.objective + volume
        return Evidence(float(value), 0.0, "laplace")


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
