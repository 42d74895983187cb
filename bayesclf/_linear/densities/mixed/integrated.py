"""The thinnest group's effects integrated out by quadrature, and then the rest by Laplace's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.mixed.collapsed import Collapsed
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._linear.densities.mixed.parameters import Parameters
from bayesclf._numerics.newton import newton

_STEP = 1e-4  # of central differences, in a score

Slopes = tuple[
    Array, list[Array], Array
]  # in the scores, the roots and the likelihood's parameters


class Integrated(Conditional):
    """With v the other terms' part of ``u``, and h(v) its energy once that group is integrated out,

        value = min over v of h + ½ log det H + the priors' energy.

    H stands in for the Hessian of h. It is what is left of a ``Conditional``'s Hessian when the
    group's blocks are eliminated, so its term is that one's integral less h by one node there.

    The ``curvature`` of each row is the one under which a Gaussian has the effects' variance.
    """

    def __init__(
        self, parameters: Parameters, x: Array, near: Conditional | None, nodes: int
    ) -> None:
        bound, self._x, self._nodes = parameters.bound, x, nodes
        assert bound.thinnest is not None
        self._thin = bound.thinnest
        self._is_other = np.ones(bound.n_effects, dtype=bool)
        self._is_other[bound.places[self._thin]] = False
        self._laplace: Conditional | None = None
        super().__init__(parameters, x, near)

    def _integrate(self, near: Conditional | None) -> float:
        self.u = np.zeros(self.bound.n_effects) if near is None else near.u
        if len(self.bound.terms) == 1:
            self._move(self.u)
            return self._levels.value
        before = near._laplace if isinstance(near, Integrated) else near
        laplace = self._laplace = Conditional(self.parameters, self._x, before)
        self.u = laplace.u if before is None else laplace.u + (self.u - before.u)
        self._one_node = self._collapsed(laplace.u, 1)
        others, solver = self._is_other, _Eliminated(laplace.factor, self._is_other)

        def energy(v: Array) -> tuple[float, Array]:
            u = self.u.copy()
            u[others] = v
            self._move(u)
            gradient = self._columns.pull(self._levels.slopes.scores)[others] + v
            return self._levels.value + v @ v / 2, gradient

        found = newton(energy, lambda _: solver, self.u[others], 1e-7, 300, reuse=20)
        v = laplace.u[others]
        return energy(found.x)[0] + laplace.integral - self._one_node.value - v @ v / 2

    def _step_to(self, x: Array) -> tuple[list[Array], Array]:
        if self._laplace:  # whose mode moves all but alike
            return self._laplace._step_to(x)
        there = Integrated(self.parameters, x, self, self._nodes)
        return there.roots, there.u - self.u

    def _collapsed(self, u: Array, nodes: int) -> Collapsed:
        known = self._scores(u * self._is_other) if self._laplace else self._known
        root, start = self.roots[self._thin], u[~self._is_other]
        return Collapsed(self.bound, self.unpacked.own, known, root, start, nodes)

    def _move(self, u: Array) -> None:
        """To the other terms' part of ``u``, and the group's modes given that."""
        self._levels, self.u = self._collapsed(u, self._nodes), u.copy()
        self.u[~self._is_other] = self._levels.modes

    @cached_property
    def mean(self) -> Array:
        mean = self.u - self._adjoint if self._laplace else self.u.copy()
        mean[~self._is_other] += self._levels.means() - self._levels.modes
        return mean

    @property
    def center(self) -> Array:
        return self.mean

    @cached_property
    def scores(self) -> Array:  # type: ignore[override]
        return self._scores(self.u)

    @cached_property
    def curvature(self) -> Array:  # type: ignore[override]
        return self._levels.matched_curvature()

    def _curvature(self, scores: Array) -> Array:
        return self.curvature

    @cached_property
    def factor(self) -> Factor:  # type: ignore[override]
        return self._factor(self.u)

    @cached_property
    def _bend(self) -> Array:
        """Only the other terms are left to Laplace's method."""
        if self._laplace is None:
            return np.zeros_like(self._known)
        return self._laplace._bend - self._one_node.slopes.bend

    def _by_root(self, slope: Array, u: Array) -> list[Array]:
        """From the slope in the scores, with ``u`` held."""
        parts = map(self.bound.by_term, (self.bound.columns.pull(slope), u))
        return [np.einsum("jka,jla->kl", *pair) for pair in zip(*parts, strict=True)]

    def _of_levels(self, levels: Collapsed, u: Array) -> Slopes:
        slopes = levels.slopes
        by_root = self._by_root(slopes.scores, u) if self._laplace else [slopes.root]
        by_root[self._thin] = slopes.root
        return slopes.scores, by_root, slopes.own

    def _of_loss(self, u: Array) -> Slopes:
        bound = self.bound
        _, slope, by_own = self.likelihood.gradients(bound.y, self._scores(u), bound.weights)
        slope = slope * bound.weights
        return slope, self._by_root(slope, u), by_own[: len(self.unpacked.own)]

    @cached_property
    def _slopes(self) -> Slopes:
        here, laplace = self._of_levels(self._levels, self.u), self._laplace
        if laplace is None:
            return here
        # The joint mode is no minimum of h by one node, so its moving counts.
        pull = self._columns.pull(self._one_node.slopes.scores) + laplace.u
        adjoint = laplace.factor.solve(pull * self._is_other)
        step = _STEP / max(np.abs(self._columns.scores(adjoint, len(self._known))).max(), 1e-2)
        parts = [here, laplace._slopes, self._of_levels(self._one_node, laplace.u)]
        parts += [self._of_loss(laplace.u + side * adjoint) for side in (step, -step)]
        signs = np.array([1, 1, -1, 0.5 / step, -0.5 / step])

        def total(values: tuple[Array, ...]) -> Array:
            return np.tensordot(signs, np.array(values), 1)

        scores, roots, own = zip(*parts, strict=True)
        return total(scores), [total(each) for each in zip(*roots, strict=True)], total(own)


@dataclass(frozen=True)
class _Eliminated(Factor):
    """The Schur complement of a factor, in the coordinates that are ``kept``."""

    whole: Factor
    kept: Array

    def solve(self, gradient: Array) -> Array:
        padded = np.zeros(len(self.kept))
        padded[self.kept] = gradient
        return self.whole.solve(padded)[self.kept]
