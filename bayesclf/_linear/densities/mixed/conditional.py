"""The effects' mode given all other parameters, and Laplace's integral about it."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.parameters import Parameters, with_jacobian
from bayesclf._linear.factors.block_sparse import BlockSparse
from bayesclf._linear.factors.crossed import effects_factor
from bayesclf._linear.factors.selected import Entries
from bayesclf._numerics.minimize import Solver
from bayesclf._numerics.newton import newton

_STEP = 1e-4  # of central differences in a score, and relative ones in a likelihood's parameter


class Conditional:
    """The effects are roots times ``u``, which is standard normal under the prior. With H its Hessian,

        value = min over u of [loss + |u|² / 2] + ½ log det H + the priors' energy.

    ``near`` is the same at other parameters, and gives a start.
    """

    u: Array
    factor: BlockSparse

    def __init__(self, parameters: Parameters, x: Array, near: "Conditional | None") -> None:
        self._place(parameters, x)
        penalty = self.unpacked.stiffness * self.bound.fixed.penalty(self.fixed)[0]
        self.integral = self._integrate(near)
        self.value = float(self.integral + self.unpacked.energy + penalty + self.bound.constant)

    def _place(self, parameters: Parameters, x: Array) -> None:
        self.parameters, bound = parameters, parameters.bound
        self.bound, self._t, self.fixed = bound, x[: parameters.size], x[parameters.size :]
        self.unpacked = parameters.unpack(self._t)
        self.roots = parameters.roots(self.unpacked)
        self.likelihood = bound.likelihood.at(self.unpacked.own)
        self._columns = bound.columns.times(bound.terms, self.roots)
        self._known = bound.fixed_columns.scores(self.fixed, bound.n_scores) + bound.offset

    def _integrate(self, near: "Conditional | None") -> float:
        """``value`` without the priors' energy."""
        bound = self.bound
        start = np.zeros(bound.n_effects) if near is None else near.u
        factor: Solver | None = None if near is None or not bound.terms else near.factor
        if bound.terms:
            found = newton(self._energy, self._factor, start, 1e-5, 300, reuse=20, factor=factor)
            start, factor = found.x, found.factor
        self.u, self.scores = start, self._scores(start)
        self.curvature = self._curvature(self.scores)
        self.factor = factor if isinstance(factor, BlockSparse) else self._factor(start)
        self._variance = self.factor.selected.of_rows(self._columns, bound.n_scores)
        # The factor was made one short step before the mode.
        moved = np.sum(self._variance * (self.curvature - self._factored)) / 2
        return float(self._energy(start)[0] - self.factor.log_volume + moved)

    @property
    def center(self) -> Array:
        """Of the Gaussian that stands for ``u``."""
        return self.u

    def effects_near(self, x: Array) -> Array:
        """Their mode at nearby parameters, to the first order."""
        roots, step = self._step_to(x)
        return self.bound.mixed(roots, self.u + step)

    def _step_to(self, x: Array) -> tuple[list[Array], Array]:
        """The roots there, and the change in ``u``."""
        (there := copy(self))._place(self.parameters, x)
        return there.roots, self.factor.solve(self._energy(self.u)[1] - there._energy(self.u)[1])

    def _scores(self, u: Array) -> Array:
        return self._known + self._columns.scores(u, self.bound.n_scores)

    def _curvature(self, scores: Array) -> Array:
        return self.likelihood.curvature(self.bound.y, scores) * self.bound.weights[:, None, None]

    def _energy(self, u: Array) -> tuple[float, Array]:
        y, weights = self.bound.y, self.bound.weights
        with np.errstate(over="ignore", invalid="ignore"):  # the line search rejects such points
            value, slope, _ = self.likelihood.expansion(y, self._scores(u), weights, False)
            return value + u @ u / 2, self._columns.pull(slope * weights) + u

    def _factor(self, u: Array) -> BlockSparse:
        self._factored = self._curvature(self._scores(u))
        factor = effects_factor(self._columns, self._factored, self.bound.terms)
        if not factor.definite:
            raise np.linalg.LinAlgError("The effects' Hessian is not positive definite.")
        return factor

    @cached_property
    def covariances(self) -> list[Array]:
        """Of each draw of each term's ``u``, as (count, width, scores, width, scores)."""
        return self._by_term(self.factor.selected)

    def precise_covariances(self) -> list[Array]:
        return self._by_term(self.factor.precisely_selected())

    def _by_term(self, entries: Entries) -> list[Array]:
        m = self.bound.n_scores
        return [
            entries.of_levels(at, term.width * m).reshape(-1, *(term.width, m) * 2)
            for term, at in zip(self.bound.terms, self.bound.places, strict=True)
        ]

    @cached_property
    def _bend(self) -> Array:
        """The slope of ½ log det H in the scores."""
        bend, steps = np.zeros_like(self.scores), _STEP * np.eye(len(self.scores))[:, :, None]
        for a, step in enumerate(steps if self.bound.terms else ()):
            change = self._curvature(self.scores + step) - self._curvature(self.scores - step)
            bend[a] = np.einsum("nab,nab->n", self._variance, change) / (4 * _STEP)
        return bend

    @cached_property
    def _adjoint(self) -> Array:
        return self.factor.solve(self._columns.pull(self._bend))

    @property
    def mean(self) -> Array:
        """Of ``u``, to the first order in its skewness."""
        return self.u - self._adjoint

    @property
    def skewness(self) -> float:
        """The squared distance from the effects' mode to their mean, in their own sds."""
        return float(self._columns.pull(self._bend) @ self._adjoint)

    @cached_property
    def _slopes(self) -> tuple[Array, list[Array], Array]:
        """Of ``value``, less the priors, in the scores, the roots and the likelihood's parameters."""
        bound, m, y, weights = self.bound, self.bound.n_scores, self.bound.y, self.bound.weights
        slope = self.likelihood.slope(y, self.scores) * weights
        # The mode moves with the parameters, and one adjoint solve accounts for all of them.
        shift = self._columns.scores(self._adjoint, m)
        total = slope + self._bend - np.einsum("nab,bn->an", self.curvature, shift)

        vectors = bound.columns.pull(total), self.u, bound.columns.pull(slope), self._adjoint
        by_root = []
        for root, covariance, *parts in zip(
            self.roots, self.covariances, *map(bound.by_term, vectors), strict=True
        ):
            learned = m * len(covariance) * np.eye(len(root)) - np.einsum("jkala->kl", covariance)
            direct = np.einsum("jka,jla->kl", *parts[:2]) - np.einsum("jka,jla->kl", *parts[2:])
            by_root.append(direct + np.linalg.solve(root.T, learned))

        def indirect(own: Array) -> float:
            moved = bound.likelihood.at(own)
            slope, curvature = moved.slope(y, self.scores), moved.curvature(y, self.scores)
            by_row = np.einsum("nab,nab->n", self._variance, curvature) / 2
            return float((by_row - np.sum(shift * slope, axis=0)) @ weights)

        own = self.unpacked.own
        by_own = self.likelihood.gradients(y, self.scores, weights)[2][: len(own)]
        step = _STEP * np.abs(np.diff(own)).min(initial=np.abs(own).max(initial=0.0) or 1.0)
        for j, move in enumerate(step * np.eye(len(own)) if bound.terms else ()):
            by_own[j] += (indirect(own + move) - indirect(own - move)) / (2 * step)
        return total, by_root, by_own

    def _linearised(self, ts: Array, by_covariance: bool = False) -> Array:
        """A function of the parameters with the slope of ``value``, and their priors' curvature."""
        (_, by_root, by_own), unpacked = self._slopes, self.parameters.unpack(ts)
        penalty = self.bound.fixed.penalty(self.fixed)[0]
        total = unpacked.energy + unpacked.stiffness * penalty + unpacked.own @ by_own
        roots = self.parameters.roots(unpacked)
        for root, here, slope in zip(roots, self.roots, by_root, strict=True):
            if by_covariance:
                root, slope = root @ root.swapaxes(-1, -2), slope @ np.linalg.inv(here) / 2
            total = total + (root * slope).sum(axis=(-2, -1))
        return total[..., None]

    @cached_property
    def gradient(self) -> Array:
        by_fixed = self.bound.fixed_columns.pull(self._slopes[0])
        by_fixed += self.unpacked.stiffness * self.bound.fixed.penalty(self.fixed)[1]
        return np.append(with_jacobian(self._linearised, self._t)[1], by_fixed)

    def information(self) -> Array:
        """A positive stand-in for the Hessian of ``value``, with a block for each kind of parameter."""
        return linalg.block_diag(self._own_information(), self.fixed_information())

    def fixed_information(self) -> Array:
        fixed, columns = self.bound.fixed, self.bound.fixed_columns
        by_row = np.einsum("nab,nj->jban", self.curvature, columns.dense)
        mixed = self._columns.pull(by_row.reshape(fixed.size, *self.scores.shape)).T
        prior = self.unpacked.stiffness * fixed.add_prior(np.zeros((fixed.size,) * 2))
        alone = columns.gram(self.curvature).toarray()
        return alone - mixed.T @ self.factor.solve(mixed) + prior

    def _own_information(self) -> Array:
        """Fisher's for the covariances, plus the bend of the map from the vector to them."""
        t, bound, parameters = self._t, self.bound, self.parameters
        steps = _STEP * np.eye(len(t))
        sides = self._linearised(t + steps, True) + self._linearised(t - steps, True)
        total = np.diag(np.abs(sides[:, 0] - 2 * self._linearised(t, True)) / _STEP**2)
        above, below = parameters.unpack(t + steps), parameters.unpack(t - steps)
        changes = zip(parameters.roots(above), parameters.roots(below), strict=True)
        for root, covariance, (high, low) in zip(
            self.roots, self.covariances, changes, strict=True
        ):
            relative = np.linalg.solve(root, high - low) / (2 * _STEP)
            size = len(root) * bound.n_scores
            learned = np.eye(size) - covariance.reshape(-1, size, size)
            turns = np.kron(relative + relative.swapaxes(1, 2), np.eye(bound.n_scores))
            products = learned @ turns[:, None]
            total += np.einsum("sjab,tjba->st", products, products) / 2

        own = slice(parameters.n_scales, len(t))
        if own.start < own.stop:
            slopes = [
                bound.likelihood.at(side.own[own]).gradients(bound.y, self.scores, bound.weights)[2]
                for side in (above, below)
            ]
            bend = (slopes[0] - slopes[1]) @ (above.own - below.own)[own].T / (2 * _STEP) ** 2
            values, vectors = np.linalg.eigh(bend + bend.T)
            total[own, own] += vectors * np.abs(values / 2) @ vectors.T
        return total + 1e-6 * np.eye(len(t))
