"""Terms whose weights are Normal, with sds that are parameters of the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense

LKJ = 2.0  # the concentration of the prior on a correlation matrix


@dataclass(frozen=True)
class ScaledTerm(ABC):
    """Its weights are ``count`` independent draws of a vector with an entry for each of ``sites``.

    The fit sees columns divided by ``units``, and so weights and sds that are multiplied by them.
    ``prior_scales`` are those of the half-Normal priors on such sds.
    """

    name: str
    units: Array
    prior_scales: Array

    @property
    @abstractmethod
    def count(self) -> int: ...

    @property
    @abstractmethod
    def sites(self) -> list[str]: ...

    @property
    def width(self) -> int:
        return len(self.units)

    @property
    def mix(self) -> Array:
        """The weights that users see are this times the fit's, whose columns are times this too."""
        return np.diag(1 / self.units)

    @property
    def sd_sites(self) -> list[str]:
        return [f"sd({site})" for site in self.sites]

    @property
    def correlation_sites(self) -> dict[tuple[int, int], str]:
        """By place in the correlation matrix."""
        return {}

    @abstractmethod
    def slots(self, X: Matrix) -> tuple[Array | None, Array]:
        """Each row's index into the draws, or None if it meets them all; and the values it has."""

    @abstractmethod
    def sources(self) -> list[tuple[int, ...]]:
        """The encoded columns that each site's share of the score depends on."""


@dataclass(frozen=True)
class Group(ScaledTerm):
    """An intercept, slopes or both, for each level. A negative code is a level not seen before."""

    levels: tuple[object, ...]
    code: int
    start: int
    effects: tuple[str, ...]
    correlated: bool
    centring: Array | None = None  # takes the lower-order effects' columns out of each one's

    @property
    def mix(self) -> Array:
        return super().mix if self.centring is None else self.centring / self.units

    @property
    def count(self) -> int:
        return len(self.levels)

    @property
    def sites(self) -> list[str]:
        return [f"{effect}|{self.name}" for effect in self.effects]

    @property
    def correlation_sites(self) -> dict[tuple[int, int], str]:
        pairs = combinations(enumerate(self.effects), 2) if self.correlated else ()
        return {(j, i): f"cor({one},{other}|{self.name})" for (i, one), (j, other) in pairs}

    def slots(self, X: Matrix) -> tuple[Array, Array]:
        codes = column(X, self.code).astype(int)
        return codes, as_dense(X[:, self.start : self.start + self.width])

    def sources(self) -> list[tuple[int, ...]]:
        return [(self.start + k, self.code) for k in range(self.width)]


def column(X: Matrix, index: int) -> Array:
    return as_dense(X[:, index : index + 1])[:, 0]
