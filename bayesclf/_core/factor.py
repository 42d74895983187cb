"""A factorised Hessian. The dense one is here, and a linear model has others."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.gaussian import Covariance, Full
from bayesclf._numerics.linalg import cholesky, cholesky_solve, descent_solve, inverse_root
from bayesclf._tables.design import Design

MOST_DENSE = 3000  # parameters up to which a full Hessian is formed


class Factor(ABC):
    """Unless it is ``definite``, it can only ``solve``."""

    definite = True
    notes: tuple[str, ...] = ()  # what it approximates

    @abstractmethod
    def solve(self, gradient: Array) -> Array:
        """H⁻¹ gradient."""

    @property
    def log_volume(self) -> float:
        """Half the log determinant of H⁻¹."""
        raise NotImplementedError

    @property
    def covariance(self) -> Covariance:
        """H⁻¹."""
        raise NotImplementedError

    def column_variances(self, n_scores: int) -> Array:
        """The diagonal of H⁻¹, averaged over the scores of each column of a linear model."""
        return self.covariance.variances().reshape(-1, n_scores).mean(axis=1)

    def row_covariance(self, design: Design) -> Array:
        """Of the scores of the training rows, (rows, scores, scores)."""
        return self.covariance.of_scores(design)


@dataclass(frozen=True)
class Dense(Factor):
    lower: Array  # Cholesky's

    def solve(self, gradient: Array) -> Array:
        return cholesky_solve(self.lower, gradient) if len(gradient) else gradient

    @property
    def log_volume(self) -> float:
        return float(-np.log(self.lower.diagonal()).sum())

    @cached_property
    def covariance(self) -> Full:
        return Full(inverse_root(self.lower))


@dataclass(frozen=True)
class Indefinite(Factor):
    """Solves with negative curvature made positive, which gives a direction of descent."""

    hessian: Array
    definite = False

    def solve(self, gradient: Array) -> Array:
        return descent_solve(self.hessian, gradient)


def factorise(hessian: Array) -> Dense | Indefinite:
    lower = cholesky(hessian)
    return Indefinite(hessian) if lower is None else Dense(lower)
