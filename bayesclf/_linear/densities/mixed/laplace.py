"""Laplace's Gaussian over a ``Joint``'s vector, with the weights integrated out first."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._core.density import Nodes
from bayesclf._core.gaussian import Arrow, Gaussian
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._linear.densities.mixed.joint import Joint
from bayesclf._linear.densities.mixed.marginal import Marginal
from bayesclf._linear.densities.mixed.nodes import Rule
from bayesclf._linear.densities.mixed.parameters import Open, Shaped
from bayesclf._numerics.linalg import inverse_root

_STEP = 1e-2  # of differences, in posterior sds


@dataclass(frozen=True)
class Fit:
    joint: Joint
    mean: Array
    covariance: Arrow

    def at(self, noise: Array) -> Array:
        return self.mean + self.covariance.color(noise)

    @property
    def gaussian(self) -> Gaussian:
        return Gaussian(self.mean, self.covariance)


def first_mode(bound: Bound, nodes: Nodes = 1) -> tuple[Marginal, Array]:
    """A rough mode, with each sd on the scale that makes its posterior most nearly symmetric."""
    in_logs = Marginal(Open(bound), Rule.of(bound, nodes))
    x, n = in_logs.rough_mode(in_logs.parameters.start(), 0.1).x.copy(), in_logs.parameters.n_sds
    mode = in_logs.at(x)
    reaches = 2 * np.minimum(mode.information().diagonal()[:n] ** -0.5, 1.0)
    bends = np.empty(n)
    for j, (reach, axis) in enumerate(zip(reaches, np.eye(n, len(x)), strict=True)):
        sides = [in_logs.at(x + side * axis) for side in (-reach, reach)]
        volumes = np.array([fixed_log_volume(side) - fixed_log_volume(mode) for side in sides])
        rises = np.array([side.value - mode.value for side in sides]) - volumes
        slope = mode.gradient[j] - (volumes[1] - volumes[0]) / (2 * reach)
        bends[j] = np.exp(x[j]) * _least_skewed_bend(reach, slope, rises)
    # Each effect's data have this precision, relative to its prior's.
    ratios = [1 / np.einsum("jkaka->kja", covariance) - 1 for covariance in mode.covariances]
    squares = np.array([np.sum(own**2) for term in ratios for own in term])
    parameters = Shaped(bound, 0.5 * mode.unpacked.sds * np.maximum(squares, 0.1) ** -0.25, bends)
    x[:n] = parameters.free(mode.unpacked.sds)
    return Marginal(parameters, in_logs.rule, mode), x


def fixed_log_volume(mode: Conditional, excess: Array | float = 0.0) -> float:
    """What integrating out the fixed weights adds to the log density, but for a constant."""
    return float(np.linalg.slogdet(mode.fixed_information() + excess)[1] / -2)


def _least_skewed_bend(reach: float, slope: float, rises: Array) -> float:
    """As a multiple of an sd, from the energy's slope in its log, and ``rises`` at ± ``reach``."""
    bends = np.geomspace(0.5, 30, 30)
    ratio = np.exp([0.0, -reach, reach])[:, None] / bends
    free, stretch = np.log(np.expm1(ratio)), ratio / -np.expm1(-ratio)  # d free / d log sd
    slope_there = (slope + 1 - ratio[0] / np.expm1(ratio[0])) / stretch[0]
    steps = free[1:] - free[0]
    left, right = (
        rises[:, None] + np.log(stretch[1:] / stretch[0]) - slope_there * steps
    ) / steps**2
    return float(
        bends[np.argmin(np.nan_to_num(np.abs(left - right) / np.abs(left + right), nan=9))]
    )


def _axes(hessian: Array, d: int) -> Array:
    """A root of the first ``d`` coordinates' marginal covariance, with the others' regression."""
    order = np.roll(np.arange(len(hessian)), -d)
    root = inverse_root(np.linalg.cholesky(hessian[np.ix_(order, order)]))
    return root[np.argsort(order), len(hessian) - d :]


def _weights(mode: Conditional) -> Array:
    return np.append(mode.bound.mixed(mode.roots, mode.center), mode.fixed)


def marginal_mean(marginal: Marginal, x: Array, root: Array, joint: Joint) -> Array:
    """As the ``joint``'s vector: one Newton step from the mode ``x``, on the energy's mean under the
    covariance of this ``root``."""
    slope = marginal.energies(x + np.vstack([root.T, -root.T]))[1].sum(axis=0) / 2
    x = x - root @ (slope @ root)
    return joint.vectors(x[None, : marginal.parameters.size], _weights(marginal.at(x))[None])[0]


def nested_laplace(marginal: Marginal, x: Array, hessian: Array) -> tuple[Fit, Conditional]:
    """The parameters are Gaussian, and so are the weights given those.

    ``x`` is the marginal's mode. As in REML, integrating out the fixed weights too moves it,
    here by one Newton step. It also gives the effects' integral there.
    """
    parameters, d = marginal.parameters, marginal.parameters.size
    assert isinstance(parameters, Open)
    axes = _axes(hessian, d)

    def at(x: Array) -> Array:
        return np.append(fixed_log_volume(mode := marginal.at(x)), _weights(mode))

    here, excess = at(x), np.zeros_like(hessian[d:, d:])
    if marginal.rule.count > 1:  # then the effects are no Gaussian, and the marginal knows better
        excess = hessian[d:, d:] - marginal.at(x).fixed_information()
    slopes = (np.reshape([at(x + _STEP * axis) for axis in axes.T], (d, len(here))) - here) / _STEP
    x = x + axes @ slopes[:, 0]
    center = _weights(there := marginal.at(x))
    joint = Joint(parameters, x[:d], center, there.curvature, excess)
    moved = joint.vectors(x[:d] + _STEP * axes[:d].T, center + _STEP * slopes[:, 1:])
    mean = np.append(x[:d], np.zeros(joint.size - d))
    return Fit(joint, mean, Arrow(((moved - mean) / _STEP).T)), there
