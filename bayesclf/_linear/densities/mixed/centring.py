"""Coordinates in which the weights are nearly standard normal, whatever the sds.

Given the sds, and with the likelihood replaced by a Gaussian, the weights are Gaussian. They are
built stage by stage from standard normal z, each stage given the earlier ones:

    weights = s² (pull of the data and the prior) + s z,    s² = 1 / (data's precision + prior's)

So an effect is centred as far as its own rows determine it, and there is no funnel at any sd.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.factors.block_sparse import dense_if_full


@dataclass(frozen=True)
class Part:
    """Some weights with independent priors of one precision.

    Their prior mean is a sum over ``means``: a slope times earlier weights. ``precision`` and the
    slopes are places in the vector of the prior's numbers. Fixed weights have no ``precision``.
    """

    at: slice
    precision: int | None = None
    means: tuple[tuple[int, slice], ...] = ()
    apart: bool = False  # no row meets two of them


@dataclass(frozen=True)
class Stage:
    """A part in the axes that diagonalise its data's precision, with later stages integrated out."""

    part: Part
    axes: Array | None  # None for the weights themselves
    data: Array
    pull: Array
    sources: slice
    coupling: Matrix  # (its axes, the sources)

    def turned(self, values: Array) -> Array:
        return values if self.axes is None else values @ self.axes

    def back(self, values: Array) -> Array:
        return values if self.axes is None else values @ self.axes.T

    def conditional(self, xs: Array, numbers: Array) -> tuple[Array, Array, Array | float]:
        """Its mean and variance given the earlier weights, and its prior's mean."""
        pull, part = self.pull, self.part
        if self.coupling.shape[1]:
            pull = pull - (self.coupling @ xs[:, self.sources].T).T
        if part.precision is None:
            return pull / self.data, 1 / self.data, 0.0
        precision = numbers[:, part.precision, None]
        loc: Array | float = 0.0
        if part.means:
            loc = self.turned(np.sum([numbers[:, j, None] * xs[:, at] for j, at in part.means], 0))
            pull = pull + precision * loc
        variance = 1 / (self.data + precision)
        return variance * pull, variance, loc


Tape = list[tuple[Array, Array, Array, Array]]


@dataclass(frozen=True)
class Centring:
    stages: tuple[Stage, ...]

    @classmethod
    def of(
        cls, parts: Sequence[Part], hessian: sparse.csr_array, center: Array, numbers: Array
    ) -> Self:
        """z = 0 gives ``center`` under the prior's ``numbers``, at which every prior mean is zero.

        ``hessian`` leaves out the priors of those parts that have a ``precision``.
        """
        left, stages = np.arange(len(center)), []
        matrix: Matrix = hessian
        for part in reversed(parts):
            own = np.isin(left, np.arange(len(center))[part.at])
            if sparse.issparse(matrix) and not part.apart:
                matrix = matrix.toarray()
            block, coupling, axes = matrix[own][:, own], matrix[own][:, ~own], None
            if part.apart:
                data, here = block.diagonal(), center[part.at]
            else:
                data, axes = np.linalg.eigh(block)
                coupling, here = axes.T @ coupling, center[part.at] @ axes
            prior = 0.0 if part.precision is None else numbers[part.precision]
            data, left = np.maximum(data, 0.0 if prior else 1e-14 * data.max(initial=0)), left[~own]
            regression = sparse.diags_array(1 / (data + prior)) @ coupling
            matrix = matrix[~own][:, ~own] - coupling.T @ regression
            pull = (data + prior) * here + coupling @ center[left]
            stages.append(Stage(part, axes, data, pull, *_spread(coupling, left)))
        return cls(tuple(reversed(stages)))

    def weights(self, zs: Array, numbers: Array) -> tuple[Array, Array, Tape]:
        """And their prior's quadratic energy less the log Jacobian, and what ``gradient`` needs."""
        xs, energy, tape = np.zeros_like(zs), np.zeros(len(zs)), []
        for stage in self.stages:
            mean, variance, loc = stage.conditional(xs, numbers)
            sd, part = np.sqrt(variance), stage.part
            noise = sd * zs[:, part.at]
            gap = mean + noise
            xs[:, part.at] = stage.back(gap)
            energy -= np.log(sd).sum(axis=-1)
            if part.precision is not None:
                gap = gap - loc if part.means else gap
                energy += numbers[:, part.precision] / 2 * np.vecdot(gap, gap)
            tape.append((variance, sd, noise, gap))
        return xs, energy, tape

    def gradient(self, slopes: Array, xs: Array, numbers: Array, tape: Tape) -> tuple[Array, Array]:
        """In z and in the numbers: that of the energy from ``weights``, plus one with these slopes.

        It overwrites ``slopes``.
        """
        by_number = np.zeros_like(numbers)
        for stage, (variance, sd, noise, gap) in zip(self.stages[::-1], tape[::-1], strict=True):
            part, slope = stage.part, stage.turned(slopes[:, stage.part.at])
            if part.precision is not None:
                slope = slope + (precision := numbers[:, part.precision, None]) * gap
            by_pull = variance * slope
            slopes[:, part.at] = sd * slope
            if stage.coupling.shape[1]:
                slopes[:, stage.sources] -= by_pull @ stage.coupling
            if part.precision is None:
                continue
            direct = np.vecdot(gap, gap - 2 * by_pull) + np.vecdot(by_pull, noise)
            by_number[:, part.precision] += (direct + variance.sum(axis=1)) / 2
            by_loc = stage.back(precision * (by_pull - gap)) if part.means else gap
            for j, at in part.means:
                by_number[:, j] += np.vecdot(by_loc, xs[:, at])
                slopes[:, at] += numbers[:, j, None] * by_loc
        return slopes, by_number

    def standardised(self, xs: Array, numbers: Array) -> Array:
        """The inverse of ``weights``."""
        zs = np.empty_like(xs)
        for stage in self.stages:
            mean, variance, _ = stage.conditional(xs, numbers)
            zs[:, stage.part.at] = (stage.turned(xs[:, stage.part.at]) - mean) / np.sqrt(variance)
        return zs


def _spread(coupling: Matrix, columns: Array) -> tuple[slice, Matrix]:
    """The run of weights that holds these ``columns``, and the matrix widened to it."""
    start, stop = (columns[0], columns[-1] + 1) if len(columns) else (0, 0)
    cells = sparse.coo_array(coupling)
    places, shape = (cells.row, columns[cells.col] - start), (cells.shape[0], stop - start)
    return slice(start, stop), dense_if_full(sparse.csr_array((cells.data, places), shape=shape))
