"""The coordinates in which a mixed model is sampled: a Gaussian's, skewed and stretched.

A level with few rows, all of one class, has a wall on one side and only its prior on the other. So
its effect is skewed, and widens with the group's sd faster than under a Gaussian likelihood. With
hundreds of such levels, the first would shorten the sampler's step and the second would pin the sd.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesclf._base import Array
from bayesclf._core.gaussian import Arrow
from bayesclf._linear.densities.mixed import loops
from bayesclf._linear.densities.mixed.compiled import CompiledJoint
from bayesclf._linear.densities.mixed.joint import RowSums
from bayesclf._linear.densities.mixed.laplace import Fit
from bayesclf._linear.densities.mixed.logit import fastest_sums
from bayesclf._linear.densities.mixed.variational import signed_nodes
from bayesclf._tables.blocks import CACHED_CELLS, row_blocks

_MEAN_BEND = 1.3545  # of √(1 + u²), for a standard normal u
_MOST_SKEW = 0.7
_ROUNDS = 6
_WIDER = 1.4


@dataclass(frozen=True)
class Skewed:
    """A ``Remainder`` in u, of which the parameters' part is t. The Gaussian's noise is

    (loc + scale u + skew √(1 + u²)) exp(t @ stretch), where t itself is not stretched.
    """

    fit: Fit
    sums: RowSums
    loc: Array
    scale: Array
    skew: Array
    stretch: Array

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """By a few natural-gradient steps on the ELBO."""
        fit, (size, d) = (
            replace(fit, joint=CompiledJoint.of(fit.joint)),
            fit.covariance.columns.shape,
        )
        zeros, us = np.zeros(size), signed_nodes(size, d, 32)
        found = cls(fit, fastest_sums(fit.joint), zeros, zeros + 1, zeros, np.zeros((d, size)))
        value, forces = found._batch(us)
        for _ in range(_ROUNDS):
            there, trial_forces = (trial := found._stepped(us, forces))._batch(us)
            gain = value - there
            if gain > 0:
                found, value, forces = trial, there, trial_forces
            if not gain > 0.02:
                break
        return found

    def widened(self) -> Self:
        """For a sampler. The ELBO understates an sd's long tail, in which a chain would linger."""
        by = np.where(np.arange(len(self.loc)) < len(self.stretch), _WIDER, 1.0)
        return replace(
            self, scale=by * self.scale, skew=by * self.skew, stretch=_WIDER * self.stretch
        )

    def _stepped(self, us: Array, forces: Array) -> Self:
        """Each divisor is the ELBO's curvature at a standard normal."""
        d, bend, columns = len(self.stretch), np.hypot(1, us), self.fit.covariance.columns
        pull = forces / (self.scale + self.skew * us / bend) * self.scale
        scale = self.scale * np.exp(-np.mean(pull * us, axis=0) / 2)
        skew = self.skew - self.scale * np.mean(pull * (bend - _MEAN_BEND), axis=0) / 0.51
        skew = np.clip(skew, -_MOST_SKEW * scale, _MOST_SKEW * scale)
        loc = self.loc - self.scale * pull.mean(axis=0) - _MEAN_BEND * (skew - self.skew)
        share = us[:, :d].T / len(us)
        stretch, drift = share @ (pull * us) / 2, (share @ pull * self.scale).T / scale[:d]
        stretch[:, :d], drift[:d] = 0.0, 0.0
        fit = replace(self.fit, covariance=Arrow(columns - drift))
        return replace(
            self, fit=fit, loc=loc, scale=scale, skew=skew, stretch=self.stretch - stretch
        )

    def _batch(self, us: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            values, forces = zip(
                *map(self.value_and_force, np.split(us, len(us) // 8)), strict=True
            )
        return float(np.mean(values)), np.vstack(forces)

    @cached_property
    def _constants(self) -> tuple[Array, Array, Array]:
        shape = np.array([self.loc, self.scale, self.skew, self.fit.mean])
        return shape, np.ascontiguousarray(self.stretch), self.fit.covariance.columns.T.copy()

    def _placed(self, us: Array, valued: bool) -> tuple[Array, Array, Array]:
        return loops.placed(np.ascontiguousarray(us), *self._constants, valued)

    def place(self, us: Array) -> None:
        """Overwrite these (draws, size) with the ``Joint``'s vectors."""
        for at in row_blocks(len(us), us.shape[1], CACHED_CELLS):
            us[at] = self._placed(us[at], False)[0]

    def coordinates(self, xs: Array) -> Array:
        """The inverse of ``place``."""

        def unskewed(noise: Array) -> Array:
            gap, room = noise - self.loc, self.scale**2 - self.skew**2
            return (self.scale * gap - self.skew * np.sqrt(gap * gap + room)) / room

        noise = self.fit.covariance.whiten(xs - self.fit.mean)
        return unskewed(noise / np.exp(unskewed(noise)[..., : len(self.stretch)] @ self.stretch))

    def energies(self, us: Array) -> Array:
        """Of u, less the Gaussian's constant log volume."""
        return self.exact(us) + np.vecdot(us, us) / 2

    def exact(self, us: Array) -> Array:
        placed = (
            self._placed(us[at], True) for at in row_blocks(len(us), us.shape[1], CACHED_CELLS)
        )
        return np.concatenate([self.fit.joint.values(xs) + change for xs, change, _ in placed])

    def _evaluate(self, us: Array, valued: bool) -> tuple[Array, Array]:
        xs, change, tape = self._placed(us, valued)
        values, gradients = self.fit.joint.evaluate(xs, self.sums, valued)
        return values + change, loops.unplaced(gradients, *self._constants[1:], tape)

    def force(self, us: Array) -> Array:
        return self._evaluate(us, valued=False)[1]

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        return self._evaluate(us, valued=True)
