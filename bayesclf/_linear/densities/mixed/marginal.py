"""The energy of the other parameters, with the effects integrated out by quadrature or Laplace."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import Defects, Density
from bayesclf._core.factor import Factor, factorise
from bayesclf._core.gaussian import Gaussian
from bayesclf._linear.densities.mixed.bound import Unknowns
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._linear.densities.mixed.integrated import Integrated
from bayesclf._linear.densities.mixed.nodes import Rule
from bayesclf._linear.densities.mixed.parameters import Parameters
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import newton

_STEP = 1e-3  # of the differences that give the Hessian, in standard errors
_MOST_SKEW = 0.5
_LONGEST_RUN = 24  # of BFGS steps


class Marginal(Density):
    """The vector is that of ``parameters``, and then the fixed weights."""

    def __init__(self, parameters: Parameters, rule: Rule, near: Conditional | None = None) -> None:
        self.parameters, self.bound, self.rule, self.last = parameters, parameters.bound, rule, near
        self._x = np.empty(0)

    @property
    def size(self) -> int:
        return self.parameters.size + self.bound.fixed.size

    def start(self, rng: np.random.Generator | None = None) -> Array:
        """Any optimiser needs one energy throughout, so this also settles the rule."""
        if not self.rule.is_settled:
            self.rough_mode(self.parameters.start(), 0.1)
        return self.parameters.start()

    def at(self, x: Array) -> Conditional:
        if self.last is None or not np.array_equal(x, self._x):
            self.last, self._x = self._by(self.rule, x), x.copy()
        return self.last

    def _by(self, rule: Rule, x: Array) -> Conditional:
        if rule.count == 1:
            return Conditional(self.parameters, x, self.last)
        return Integrated(self.parameters, x, self.last, rule.count)

    def energy(self, x: Array) -> tuple[float, Array]:
        before = self.last, self._x
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return self.at(x).value, self.at(x).gradient
        except (FloatingPointError, np.linalg.LinAlgError):  # a line search backs away
            self.last, self._x = before
            return np.inf, np.full(self.size, np.nan)

    def energies(self, xs: Array) -> tuple[Array, Array]:
        values, gradients = zip(*map(self.energy, xs), strict=True)
        return np.array(values), np.array(gradients)

    def values(self, xs: Array) -> Array:
        return np.array([self.at(x).value for x in xs])

    def hessian(self, x: Array) -> Array:
        return self._differences(x, np.ones(self.size, dtype=bool))

    def _differences(self, x: Array, free: Array) -> Array:
        """Of the exact gradient, along axes of about one standard error in the ``free`` coordinates."""
        gradient, block = self.energy(x)[1], np.ix_(free, free)
        guess = self.at(x).information()[block]
        if not self.bound.terms:  # then the information is exact among the fixed weights
            own = np.eye(self.parameters.size, self.size)
            steps = _STEP / np.sqrt(guess.diagonal()[: len(own), None])
            sides = [self.energies(x + side * steps * own)[1] for side in (1, -1) if len(own)]
            for j, row in enumerate((sides[0] - sides[1]) / (2 * steps) if sides else ()):
                guess[j] = guess[:, j] = row
            return guess
        unit = np.sqrt(np.maximum(guess.diagonal(), 1e-12))
        values, vectors = np.linalg.eigh(guess / unit / unit[:, None])
        axes = np.zeros((self.size, len(unit)))
        axes[free] = vectors / np.sqrt(np.maximum(values, 1e-6)) / unit[:, None]
        turns = np.array([self.energy(x + _STEP * axis)[1] - gradient for axis in axes.T])
        turns, back = turns.reshape(-1, self.size) @ axes / _STEP, np.linalg.inv(axes[free])
        hessian = np.zeros((self.size, self.size))
        hessian[block] = back.T @ ((turns + turns.T) / 2) @ back
        return hessian

    def rough_mode(self, x: Array, tol: float, max_iter: int = 200) -> Minimum:
        """With the rule refined every few steps, since too few nodes have false modes at large sds.

        It is settled once it holds at the mode itself.
        """
        if self.rule.is_settled:
            return self._scored(x, tol, max_iter, 5 if self.rule.count == 1 else _LONGEST_RUN)
        history, steps = [self.energy(x)[0]], 3
        while True:
            found = self._scored(x, tol, min(steps, max_iter + 1 - len(history)), steps)
            x, history, before = found.x, [*history, *found.history[1:]], self.rule
            information = found.factor or factorise(self.at(x).information())
            self.rule = before.refined(self.at(x), partial(self._by, x=x), information)
            if self.rule.count != before.count:
                self._x = np.empty(0)
            elif found.converged or found.n_iter < steps:
                self.rule = replace(self.rule, is_settled=True)
            if self.rule.is_settled or len(history) > max_iter:
                return replace(found, history=np.array(history))
            steps = min(2 * steps, _LONGEST_RUN)

    def _scored(self, x: Array, tol: float, max_iter: int, reuse: int) -> Minimum:
        """By Fisher scoring, with BFGS between its steps."""

        def factor_at(x: Array) -> Factor:
            return factorise(self.at(x).information())

        return newton(self.energy, factor_at, x, tol, max_iter, reuse=reuse, noise=self.bound.noise)

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        rough = self.rough_mode(self.parameters.start(), 2e-3, min(max_iter, 200))
        return self.polished(rough, tol, max_iter)

    def polished(self, rough: Minimum, tol: float, max_iter: int) -> Minimum:
        """Newton's last step squares the error, so it may start from the root of ``tol``."""
        if (left := min(max_iter - rough.n_iter, 30)) <= 0:
            return replace(rough, converged=False, solver="fisher scoring", factor=None)
        fine = newton(
            self.energy, self.factor_at, rough.x, 10 * np.sqrt(tol), left, noise=self.bound.noise
        )
        history = np.concatenate([rough.history, fine.history[1:]])
        nodes = f", {self.rule.count} nodes" if self.rule.count > 1 else ""
        solver = f"fisher scoring+newton{nodes}"
        return replace(fine, history=history + self.rule.shortfall, solver=solver)

    def doubt(self, gaussian: Gaussian) -> str | None:
        """The error of Laplace's integral grows with the skewness of the effects that it is left."""
        if self.bound.thinnest is None or (self.rule.is_enough and len(self.bound.terms) == 1):
            return None
        n, mode = self.bound.columns.index.shape[1], self.at(x := gaussian.mean)
        moved = self.parameters.unpack(x[: self.parameters.size] + _STEP).sds[:n]
        slopes = np.abs(moved - (sds := mode.unpacked.sds[:n])) / _STEP
        errors = slopes * np.sqrt(gaussian.covariance.variances()[:n])
        spread = min(np.min(errors / np.maximum(np.abs(sds), 1e-3)), 1.0)
        if not self.rule.is_enough and self.rule.count > 1:
            mode = self._by(Rule(), x)
        if mode.skewness * spread < _MOST_SKEW:
            return None
        return (
            "Some groups have few rows, and quadrature has not integrated their effects out closely, "
            "so their sd and the coefficients may be off. inference='mcmc' is exact."
        )

    def unknowns(self, xs: Array) -> Unknowns:
        unpacked = self.parameters.unpack(xs[:, : self.parameters.size])
        return Unknowns(
            xs[:, self.parameters.size :], unpacked.own, self.parameters.roots(unpacked)
        )

    def sites(self, xs: Array) -> Sites:
        """All but the effects."""
        return self.bound.sites(self.unknowns(xs))

    def describe(self, coordinates: Array) -> list[str]:
        return self.bound.fixed.describe(coordinates[self.parameters.size :])

    def defects(self, mode: Array | None = None) -> Defects:
        return self.bound.defects
