"""Laplace's method where the effects' factor is matrix-free, and so gives no ``Centring``."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.factor import Dense, Factor
from bayesclf._core.gaussian import Arrow
from bayesclf._linear.densities.mixed.bound import Unknowns
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._linear.densities.mixed.density import AtMode, Known, MixedDensity
from bayesclf._linear.densities.mixed.laplace import fixed_log_volume
from bayesclf._linear.densities.mixed.marginal import Marginal
from bayesclf._linear.densities.mixed.parameters import Open, Parameters, Unpacked
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.quadrature import node_count, normal_nodes
from bayesclf._tables.blocks import row_blocks

_STEP = 1e-2  # of differences, in posterior sds


@dataclass(frozen=True)
class _Held(Open):
    """With these roots of the terms' covariances, whatever the vector."""

    held: list[Array]

    def roots(self, unpacked: Unpacked) -> list[Array]:
        return self.held


@dataclass(frozen=True)
class _Linearised:
    """A Gaussian over a ``Marginal``'s vector, with which the effects move."""

    parameters: Parameters
    x: Array
    root: Array
    mode: Conditional  # of the effects at ``x``, under each term's mean covariance
    slopes: Array  # (the vector, effects)

    @classmethod
    def of(cls, marginal: Marginal, x: Array, factor: Dense) -> Self:
        """From the marginal's mode. As in REML, integrating out the fixed weights too moves it."""
        bound, d, axes = marginal.bound, marginal.parameters.size, factor.covariance.root

        def at(x: Array) -> Array:
            mode = marginal.at(x)
            return np.append(fixed_log_volume(mode), bound.mixed(mode.roots, mode.mean))

        here, narrow = at(x), np.linalg.inv(marginal.at(x).fixed_information())
        slopes = np.array([at(x + _STEP * axis) - here for axis in axes.T]) / _STEP
        x = x + axes @ slopes[:, 0]

        # An sd that is ill determined widens the weights by its mean square, and not by its mode.
        draws = marginal.unknowns(x + normal_nodes(node_count(len(x), 256), len(x)) @ axes.T)
        means = [np.mean(roots @ roots.swapaxes(1, 2), axis=0) for roots in draws.roots]
        held = _Held(bound, [*map(np.linalg.cholesky, means)])
        mode = Marginal(held, marginal.rule, marginal.last).at(x)
        covariance = axes @ axes.T
        covariance[d:, d:] += np.linalg.inv(mode.fixed_information()) - narrow
        root = np.linalg.cholesky(covariance)
        return cls(marginal.parameters, x, root, mode, factor.lower @ slopes[:, 1:])


@dataclass(frozen=True)
class CrossedDensity(MixedDensity):
    def for_laplace(self) -> "CrossedAtMode":
        return CrossedAtMode(self.bound, self.nodes)


@dataclass(frozen=True)
class CrossedAtMode(AtMode):
    """The vector is a ``Marginal``'s, and then the noise that the effects' factor colours."""

    @cached_property
    def _laplace(self) -> tuple[Minimum, _Linearised]:
        marginal, found, factor = self._marginal
        return replace(found, factor=factor), _Linearised.of(marginal, found.x, factor)

    def start(self, rng: np.random.Generator) -> Array:
        return np.append(self._laplace[1].x, np.zeros(self.bound.n_effects))

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        found, near = self._laplace
        factor = Known(Arrow(np.pad(near.root, ((0, self.bound.n_effects), (0, 0)))))
        widening = factor.log_volume - self.factor(found).log_volume  # no part of the evidence
        history = found.history + self._constant + widening
        return replace(found, x=self.start(rng), history=history, factor=factor)

    def corrected_mean(self, mode: Minimum, factor: Factor) -> Minimum:
        """The effects are centred on their mean already."""
        return mode

    @property
    def _beside_effects(self) -> Array:
        return np.arange(self.size - self.bound.n_effects)

    def _unknowns(self, xs: Array) -> Unknowns:
        near = self._laplace[1]
        mode, d = near.mode, near.parameters.size
        own, noise = np.split(xs, [len(near.x)], axis=1)
        effects = self.bound.mixed(mode.roots, mode.mean + mode.factor.color(noise))
        effects += (own - near.x) @ near.slopes
        unpacked = near.parameters.unpack(own[:, :d])
        return Unknowns(own[:, d:], unpacked.own, near.parameters.roots(unpacked), effects)

    def sites(self, xs: Array) -> Sites:
        return self.bound.sites(self._unknowns(xs))

    def values(self, xs: Array) -> Array:
        width = len(self.bound.y) * self.bound.likelihood.n_classes
        return np.concatenate([self._values(xs[at]) for at in row_blocks(len(xs), width)])

    def _values(self, xs: Array) -> Array:
        """The whole posterior's energy, less the log Jacobian of the map from noise to effects."""
        bound, near, m = self.bound, self._laplace[1], self.bound.n_scores
        at, unpacked = self._unknowns(xs), near.parameters.unpack(xs[:, : near.parameters.size])
        assert at.effects is not None
        scores = bound.columns.scores(at.effects, m) + bound.fixed_columns.scores(at.fixed, m)
        total = bound.likelihood.at(at.own).value(bound.y, scores + bound.offset) @ bound.weights
        total += unpacked.energy + unpacked.stiffness * bound.fixed.penalty(at.fixed)[0]
        u = bound.mixed([np.linalg.inv(root)[:, None] for root in at.roots], at.effects)
        for term, root, held in zip(bound.terms, at.roots, near.mode.roots, strict=True):
            total += term.count * m * (np.linalg.slogdet(root)[1] - np.linalg.slogdet(held)[1])
        constant = bound.constant + self._constant - near.mode.factor.log_volume
        return total + np.vecdot(u, u) / 2 + constant
