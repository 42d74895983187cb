"""A Gaussian over a linear model's working weights, and the problem that has it as its prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesclf._base import Array
from bayesclf._core.density import Defects, Density, Solution
from bayesclf._core.posterior import Draws, GaussianPosterior, Point
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.model import LinearModel
from bayesclf._linear.predictor import LinearPredictor
from bayesclf._linear.problem.density import LinearDensity
from bayesclf._linear.problem.rows import Rows
from bayesclf._numerics.minimize import Minimum
from bayesclf._tables.design import Design
from bayesclf.errors import UnsupportedError

NO_COVARIANCE = (
    "This fit has no covariance to carry forward, since its optimum is infinite or on a kink. Start "
    "again with inference='auto' and a Normal prior."
)


@dataclass(frozen=True)
class Belief:
    """The energy θᵀ precision θ / 2 - pull·θ, which need not be proper."""

    precision: Array
    pull: Array

    @classmethod
    def of_prior(cls, model: LinearModel) -> Self:
        no_rows = Rows(Design(np.empty((0, 0))), np.empty(0), np.empty(0))
        linear = model.as_gaussian(no_rows)
        precision = linear.add_prior(np.zeros((linear.size, linear.size)))
        return cls(precision, precision @ linear.prior_mean())

    @classmethod
    def of_posterior(cls, predictor: LinearPredictor, model: LinearModel) -> Self:
        """Without any sharpening, which later rows would otherwise inherit as if it were data."""
        posterior, mean = predictor.posterior, predictor.theta.ravel()
        if isinstance(posterior, Draws):
            if (count := posterior.count(None)) < 2 * len(mean):
                raise UnsupportedError(
                    f"{count:,} draws are too few to give the covariance of {len(mean):,} parameters. "
                    "Start again with more, or with inference='auto'."
                )
            covariance = np.cov(posterior.sample()["theta"].reshape(-1, len(mean)).T)
        elif isinstance(posterior, Point | GaussianPosterior) and posterior.gaussian is not None:
            root = posterior.gaussian.covariance
            covariance = (spread := root.color(np.eye(root.rank))).T @ spread
        else:
            raise UnsupportedError(NO_COVARIANCE)
        if isinstance(posterior, GaussianPosterior) and posterior.sharpness != 1:
            prior = cls.of_prior(model)
            origin = np.linalg.lstsq(prior.precision, prior.pull)[0]
            mean = origin + (mean - origin) / posterior.sharpness
        precision = np.linalg.inv(np.atleast_2d(covariance))
        return cls(precision, precision @ mean)

    def __add__(self, other: "Belief") -> "Belief":
        return Belief(self.precision + other.precision, self.pull + other.pull)

    def __sub__(self, other: "Belief") -> "Belief":
        return Belief(self.precision - other.precision, self.pull - other.pull)

    def through(self, matrix: Array) -> "Belief":
        """About other weights, of which these are ``matrix`` times."""
        return Belief(matrix.T @ self.precision @ matrix, self.pull @ matrix)

    @cached_property
    def center(self) -> Array:
        return np.linalg.lstsq(self.precision, self.pull)[0]


@dataclass(frozen=True, kw_only=True)
class Continued(LinearDensity):
    """The ``belief`` stands in for the model's own prior."""

    belief: Belief

    @classmethod
    def of(cls, model: LinearModel, rows: Rows, belief: Belief) -> Self:
        near = Minimum(belief.center, np.zeros(1), True, "")
        return replace(
            cls(**vars(model.as_gaussian(rows)), belief=belief), near=near, may_approximate=False
        )

    @cached_property
    def plan(self) -> Plan:
        return Plan(self, None, suits_newton=True, reuse=1)

    def start(self, rng: np.random.Generator | None = None) -> Array:
        return self.belief.center

    def penalty(self, xs: Array) -> tuple[Array, Array]:
        gradient = (xs - self.belief.center) @ self.belief.precision
        return np.vecdot(gradient, xs - self.belief.center) / 2, gradient

    def add_prior(self, hessian: Array) -> Array:
        hessian += self.belief.precision
        return hessian

    def solution(self, found: Minimum, with_prior: bool) -> Solution:
        return Density.solution(self, found, with_prior)

    def defects(self, mode: Array | None = None) -> Defects:
        """Only a weight of which nothing is known yet can have any."""
        return Defects() if np.all(self.belief.precision.diagonal() > 1e-6) else super().defects()
