"""An exact factor at any number of levels of one categorical variable.

Without their centring, the variable's indicators have a block-diagonal Hessian. The centring moves
into the intercept, which is a shear of determinant 1. Eliminating the indicators then leaves a dense
Hessian of the other columns alone, the Schur complement.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._core.gaussian import Blocks, Full
from bayesclf._linear.problem.energy import Linear
from bayesclf._tables.design import Design
from bayesclf._tables.indicators import Indicators


@dataclass(frozen=True)
class Levels:
    """The root of the indicators' covariance, given the other columns' weights.

    A prior on the intercept ties the levels together, by narrowing a few orthonormal ``directions``.
    """

    start: int  # the first one's column
    shift: Array
    blocks: Blocks
    directions: Array
    narrowing: Array

    @property
    def at(self) -> slice:
        m = len(self.narrowing)
        return slice(self.start * m, self.start * m + self.blocks.rank)

    def _narrowed(self, rows: Array) -> Array:
        return rows + (rows @ self.directions * (self.narrowing - 1)) @ self.directions.T

    def whiten(self, rows: Array) -> Array:
        """The root's transpose, applied to each row."""
        return self._narrowed(self.blocks.pull(rows))

    def pull(self, gradients: Array) -> Array:
        """The transpose of ``add_colored``."""
        sheared = self.shift[:, None] * gradients[:, None, -len(self.narrowing) :]
        return self.whiten(gradients[:, self.at] - sheared.reshape(len(gradients), -1))

    def add_colored(self, noise: Array, xs: Array) -> Array:
        """Add the root times ``noise`` to whole vectors, and undo the shear."""
        m, own = len(self.narrowing), self.blocks.color(self._narrowed(noise))
        xs[:, self.at] += own
        xs[:, -m:] -= self.shift @ own.reshape(len(own), -1, m)
        return xs

    def of_scores(self, design: Design) -> Array:
        own = design.columns(slice(self.start, self.start + len(self.shift)))
        own = own.moved(-design[:1].dense()[0, -1] * self.shift)
        lost = self.blocks.color((self.directions * np.sqrt(1 - self.narrowing**2)).T)
        return self.blocks.of_scores(own) - Full(lost.T).of_scores(own)

    def variances(self, size: int) -> Array:
        m, result = len(self.narrowing), np.zeros(size)
        lost = self.blocks.color((self.directions * np.sqrt(1 - self.narrowing**2)).T)
        result[self.at] = self.blocks.variances() - np.sum(lost**2, axis=0)
        result[-m:] += np.sum(self.whiten(np.kron(self.shift, np.eye(m))) ** 2, axis=1)
        return result


@dataclass(frozen=True)
class Bordered:
    """A ``Covariance``: that of the ``levels``, plus a dense part of low rank."""

    levels: Levels
    border: Full
    whole_log_volume: float

    @property
    def rank(self) -> int:
        return len(self.border.root)

    def color(self, noise: Array) -> Array:
        dense = self.border.rank
        return self.levels.add_colored(noise[:, dense:], self.border.color(noise[:, :dense]))

    def pull(self, gradients: Array) -> Array:
        return np.hstack([self.border.pull(gradients), self.levels.pull(gradients)])

    def log_volume(self) -> float:
        return self.whole_log_volume

    def variances(self) -> Array:
        return self.levels.variances(self.rank) + self.border.variances()

    def of_scores(self, design: Design) -> Array:
        return self.levels.of_scores(design) + self.border.of_scores(design)

    def scaled(self, factor: float) -> "Bordered":
        levels = replace(self.levels, blocks=self.levels.blocks.scaled(factor))
        volume = self.whole_log_volume + self.rank * np.log(factor)
        return Bordered(levels, self.border.scaled(factor), float(volume))


class BlockSparse(Factor):
    def __init__(self, linear: Linear, indicators: Indicators, curvature: Array) -> None:
        (_, m), n, run = linear.shape, len(curvature), indicators.run
        others = linear.part(indicators.other_columns, indicators.others)
        by_row = curvature.reshape(n, m * m) * linear.rows.weights[:, None]
        own = (indicators.levels.power(2) @ by_row).reshape(-1, m, m)
        own += linear.precision[run, None, None] * np.eye(m)
        blocks = Blocks(
            own**-0.5 if m == 1 else np.linalg.inv(np.linalg.cholesky(own)).swapaxes(1, 2)
        )
        mixed = np.array(
            [indicators.others.cross_sparse(indicators.levels, weights) for weights in by_row.T]
        )
        mixed = (
            mixed.reshape(m, m, -1, others.shape[0]).transpose(3, 1, 2, 0).reshape(others.size, -1)
        )

        tie = np.zeros((m, blocks.rank))
        if linear.anchor is not None and others.anchor is not None and linear.precision[-1] > 0:
            root = np.sqrt(linear.precision[-1])
            tie = root * np.kron(linear.anchor[run] - indicators.shift, np.eye(m))
            mixed += root * np.kron(others.anchor[:, None], np.eye(m)) @ tie
        directions, sizes, _ = np.linalg.svd(blocks.pull(tie).T, full_matrices=False)

        self._levels = Levels(
            run.start, indicators.shift, blocks, directions, 1 / np.hypot(1, sizes)
        )
        self._mixed = self._levels.whiten(mixed)
        self._others = np.delete(np.arange(linear.size), self._levels.at)
        self._schur = factorise(
            others.add_prior(others.gram(curvature)) - self._mixed @ self._mixed.T
        )
        self.definite = self._schur.definite

    def _completed(self, noise: Array, others: Array) -> Array:
        """Whole vectors, from their values in the other columns."""
        xs = np.zeros((len(others), len(self._others) + self._levels.blocks.rank))
        xs[:, self._others] = others
        return self._levels.add_colored(noise - others @ self._mixed, xs)

    def solve(self, gradient: Array) -> Array:
        white = self._levels.pull(gradient[None])
        others = self._schur.solve(gradient[self._others] - self._mixed @ white[0])
        return self._completed(white, others[None])[0]

    @property
    def log_volume(self) -> float:
        own = self._levels.blocks.log_volume() + np.log(self._levels.narrowing).sum()
        return float(own + self._schur.log_volume)

    @cached_property
    def covariance(self) -> Bordered:
        root = self._schur.covariance.color(np.eye(len(self._others)))
        return Bordered(self._levels, Full(self._completed(np.zeros(1), root).T), self.log_volume)
