"""A Gaussian over a linear model's working weights, and the problem that has it as its prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import Defects, Density, Solution
from bayesclf._core.gaussian import Gaussian
from bayesclf._core.posterior import Draws, GaussianPosterior, Point
from bayesclf._linear.densities.linear.density import LinearDensity
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.normal import NOISE
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.numbers import Numbers
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.rows.rows import NO_ROWS, Rows
from bayesclf._numerics.minimize import Minimum
from bayesclf.errors import UnsupportedError

_STEP = 1e-6  # of the delta method, in standard errors
NO_COVARIANCE = (
    "This fit has no covariance to carry forward, since its optimum is infinite or on a kink. Start "
    "again with inference='auto' and a Normal prior."
)


@dataclass(frozen=True)
class Belief:
    """The energy xᵀ precision x / 2 - pull·x + constant, which need not be proper.

    The vector x holds the working weights, and then the logs of any gaps between cutpoints. A
    regression's energy is that at a noise of 1.
    """

    precision: Array
    pull: Array
    constant: float

    @classmethod
    def at(cls, mean: Array, precision: Array, least: float = 0.0) -> Self:
        return cls(precision, pull := precision @ mean, least + float(pull @ mean) / 2)

    @classmethod
    def of_prior(cls, model: Model) -> Self:
        """Of the weights alone."""
        mean, more = model.as_gaussian(NO_ROWS).prior_mean(), (0, n_gaps(model))
        return cls.at(np.pad(mean, more), np.pad(model.prior_hessian(), more))

    @classmethod
    def of_gaussian(cls, gaussian: Gaussian) -> Self:
        root = gaussian.covariance.color(np.eye(gaussian.covariance.rank))
        return cls.at(gaussian.mean, np.linalg.inv(root.T @ root))

    @classmethod
    def of_posterior(cls, predictor: Scores, model: Model, total_weight: float) -> Self:
        posterior, mean = predictor.posterior, vectors(predictor)[0]
        if isinstance(posterior, Draws):
            if (count := posterior.count(None)) < 2 * len(mean):
                raise UnsupportedError(
                    f"{count:,} draws are too few to give the covariance of {len(mean):,} parameters. "
                    "Start again with more, or with inference='auto'."
                )
            drawn = vectors(predictor, posterior.sample())
            mean, root = drawn.mean(axis=0), (drawn - drawn.mean(axis=0)) / np.sqrt(count - 1)
        elif isinstance(posterior, Point | GaussianPosterior) and posterior.gaussian is not None:
            root = posterior.gaussian.covariance.color(np.eye(posterior.gaussian.covariance.rank))
        elif isinstance(posterior, Point) and (moves := posterior.deviations):
            near = {name: own + _STEP * moves[name] for name, own in posterior.estimate.items()}
            root = (vectors(predictor, near) - mean) / _STEP
        else:
            raise UnsupportedError(NO_COVARIANCE)
        variance, dof = _noise(predictor, model, total_weight)
        return cls.at(mean, variance * np.linalg.inv(root.T @ root), variance * dof / 2)

    @property
    def least(self) -> float:
        return max(self.constant - float(self.pull @ self.center) / 2, 0.0)

    def __add__(self, other: "Belief") -> "Belief":
        return Belief(
            self.precision + other.precision, self.pull + other.pull, self.constant + other.constant
        )

    def __sub__(self, other: "Belief") -> "Belief":
        return Belief(
            self.precision - other.precision, self.pull - other.pull, self.constant - other.constant
        )

    def through(self, matrix: Array) -> "Belief":
        """About other weights, of which these are ``matrix`` times."""
        return Belief(matrix.T @ self.precision @ matrix, self.pull @ matrix, self.constant)

    @cached_property
    def center(self) -> Array:
        return np.linalg.lstsq(self.precision, self.pull)[0]


def n_gaps(model: Model) -> int:
    return model.likelihood.n_classes - 2 if model.likelihood.site == CUTPOINTS else 0


def vectors(predictor: Scores, sites: Sites | None = None) -> Array:
    """A belief's vector for each draw of the predictor's sites, or else for its estimate."""
    sites = sites or {
        name: np.asarray(own)[None] for name, own in predictor.posterior.estimate.items()
    }
    thetas = sites[THETA].reshape(len(sites[THETA]), -1)
    if CUTPOINTS not in sites:
        return thetas
    origin = predictor.basis.design(predictor.terms.origin()[None])[0]
    intercept = -sites[CUTPOINTS].mean(axis=1, keepdims=True) - origin.scores(thetas)
    return np.hstack([thetas, intercept, np.log(np.diff(sites[CUTPOINTS]))])


def _noise(predictor: Scores, model: Model, total_weight: float) -> tuple[float, float]:
    """The variance at which a regression's covariance is stated, and twice its energy over that."""
    posterior = predictor.posterior
    if NOISE not in posterior.estimate:
        return 1.0, 0.0
    if isinstance(predictor, Numbers) and predictor.law is not None:
        return predictor.law.width**2, predictor.law.dof
    variance = float(np.mean(posterior.sample()[NOISE] ** 2))
    if posterior.point:
        return variance, total_weight + model.n_proper + model.uses_prior
    return variance, total_weight - np.sum(~model.prior.proper) - model.has_flat_intercept - 2


@dataclass(frozen=True, kw_only=True)
class Continued(LinearDensity):
    """The ``belief`` stands in for the model's own prior."""

    belief: Belief

    @classmethod
    def of(cls, model: Model, rows: Rows, belief: Belief) -> Self:
        near = Minimum(belief.center, np.zeros(1), True, "")
        return replace(cls(**vars(model.as_gaussian(rows)), belief=belief), near=near)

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
