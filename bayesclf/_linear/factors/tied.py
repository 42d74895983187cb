"""Any factor, with the prior's few shared directions added by Woodbury's identity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._core.gaussian import Covariance, Full
from bayesclf._tables.design import Design


@dataclass(frozen=True)
class Widened:
    """A ``Covariance``: that of ``base``, plus an ``extra`` one of low rank.

    Its root is the base's times I + A Aᵀ, for these ``axes`` A, so it needs no more noise.
    """

    base: Covariance
    extra: Full
    axes: Array
    whole_log_volume: float

    @property
    def rank(self) -> int:
        return self.base.rank

    def _stretched(self, noise: Array) -> Array:
        return noise + noise @ self.axes @ self.axes.T

    def color(self, noise: Array) -> Array:
        return self.base.color(self._stretched(noise))

    def pull(self, gradients: Array) -> Array:
        return self._stretched(self.base.pull(gradients))

    def log_volume(self) -> float:
        return self.whole_log_volume

    def variances(self) -> Array:
        return self.base.variances() + self.extra.variances()

    def of_scores(self, design: Design) -> Array:
        return self.base.of_scores(design) + self.extra.of_scores(design)

    def scaled(self, factor: float) -> "Widened":
        volume = self.whole_log_volume + self.rank * float(np.log(factor))
        return Widened(self.base.scaled(factor), self.extra.scaled(factor), self.axes, volume)


class Tied(Factor):
    """Of H - U Uᵀ, from the factor of H. ``ties`` is U, (size, directions)."""

    def __init__(self, untied: Callable[[Array], Factor], ties: Array, curvature: Array) -> None:
        self._base, self._ties = untied(curvature), ties
        self.definite, self.notes = self._base.definite, self._base.notes
        if self.definite:
            self._solved = self._base.solve(ties)
            self._inner = factorise(np.eye(ties.shape[1]) - ties.T @ self._solved)
            self.definite = self._inner.definite

    def solve(self, gradient: Array) -> Array:
        step = self._base.solve(gradient)
        return (
            step + self._solved @ self._inner.solve(self._ties.T @ step) if self.definite else step
        )

    @property
    def log_volume(self) -> float:
        return self._base.log_volume + self._inner.log_volume

    @cached_property
    def covariance(self) -> Widened:
        base = self._base.covariance
        axes, sizes, _ = np.linalg.svd(base.pull(self._ties.T).T, full_matrices=False)
        growth = np.maximum(1 - sizes**2, 1e-15) ** -0.5
        extra = Full(self._inner.covariance.pull(self._solved))
        return Widened(base, extra, axes * np.sqrt(growth - 1), self.log_volume)
