"""What a fitted model is: plain arrays that describe parameters and predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Change, Marginals, Point, Posterior
from bayesclf._core.wald import DeltaMethod, nearby
from bayesclf._tables.blocks import check_size, map_rows
from bayesclf.errors import UnsupportedError

Sampler = Callable[[Matrix], Array]  # rows to (draws, rows, ...)

# Rows, their targets and a generator, to the log likelihood and simulated targets (draws, rows).
Observer = Callable[[Matrix, Array, np.random.Generator], tuple[Array, Array]]


@dataclass(frozen=True)
class Predictor:
    """Parameters as the user sees them. By default those are the posterior's own sites."""

    posterior: Posterior

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The names of each site's axes, where they have any."""
        return {}

    @property
    def coords(self) -> dict[str, list[Any]]:
        """Labels along those axes, beyond "feature" and "class"."""
        return {}

    def is_coefficient(self, site: str) -> bool:
        """Whether a summary exponentiates it."""
        return True

    def estimate(self) -> Sites:
        return self.posterior.estimate

    def sample(self, draws: int | None = None) -> Sites:
        return self.posterior.sample(draws)

    def observer(self, draws: int) -> Observer:
        """Under the same draws as ``sample``."""
        raise NotImplementedError

    def marginals(self, prob: float) -> Marginals:
        """Each parameter's sd, and the ends of its equal-tailed interval."""
        return self.posterior.marginals(prob)

    def against(self, reference: int) -> "Predictor":
        """Whose coefficients compare each other class with that one. It only describes them."""
        raise UnsupportedError(
            "reference needs the coefficients of two classes, or of one joint model of more."
        )

    def reseeded(self, rng: np.random.Generator) -> Self:
        """With other draws."""
        return self.changed(lambda posterior: posterior.reseeded(rng))

    def changed(self, change: Change) -> Self:
        """With that done to its posterior, and to those of any predictors that it is made of."""
        return replace(self, posterior=change(self.posterior))

    def around(self, step: float) -> Self | None:
        """Of a point estimate: with draws whose covariance is Wald's times ``step``², if it has one."""
        assert isinstance(self.posterior, Point)
        points = nearby(self.posterior, step)
        return None if points is None else replace(self, posterior=points)

    def uncertain(self) -> Self | None:
        """With draws from the posterior, or around a point estimate."""
        return self.around(1.0) if self.posterior.point else self


@dataclass(frozen=True)
class RowPredictor(Predictor, ABC):
    """Gives each row a score, and an expected outcome: a number, or the classes' probabilities."""

    @property
    def n_outputs(self) -> int:
        return 1

    @abstractmethod
    def score(self, X: Matrix) -> Array:
        """(rows,) or (rows, scores)."""

    @abstractmethod
    def drawn_scores(self, draws: int | None) -> Sampler:
        """``score`` under each draw."""

    @abstractmethod
    def expected(self, X: Matrix) -> Array:
        """(rows, outputs)."""

    @abstractmethod
    def drawn_expected(self, draws: int | None) -> Sampler:
        """``expected`` under each draw."""

    @property
    def delta_method(self) -> DeltaMethod | None:
        """For averages of ``expected``, unless their intervals are quantiles of draws."""
        return DeltaMethod() if self.posterior.point else None


@dataclass(frozen=True)
class ClassPredictor(RowPredictor):
    """Class probabilities. A subclass gives them draw by draw, and overrides what it knows better."""

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @abstractmethod
    def sampler(self, draws: int | None = None) -> Sampler:
        """Log probabilities under the same draws as ``sample``."""

    def observer(self, draws: int) -> Observer:
        sampler = self.sampler(draws)

        def observe(X: Matrix, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
            logs = sampler(X)
            return logs[:, np.arange(len(y)), y], draw_labels(np.exp(logs), rng)

        return observe

    def marginal_sampler(self) -> Sampler:
        """Draws that need only be right one row at a time, which can be cheaper and smoother."""
        return self.sampler()

    def over_draws(self, reduce: Callable[[Array], Array], X: Matrix) -> Array:
        """``reduce`` log probabilities (draws, rows, classes) to (rows, ...), block by block."""
        sampler, width = self.marginal_sampler(), self.posterior.count(None) * self.n_classes
        return map_rows(lambda rows: reduce(sampler(rows)), X, width)

    def log_proba(self, X: Matrix) -> Array:
        return special.log_softmax(self.over_draws(log_mean_exp, X), axis=1)

    def decision(self, X: Matrix) -> Array:
        """Scores that rank the classes: the log odds of two, or the log probabilities of more."""
        logs = self.log_proba(X)
        return logs[:, 1] - logs[:, 0] if self.n_classes == 2 else logs

    def proba_draws(self, X: Matrix, draws: int | None) -> Array:
        count, sampler = self.posterior.count(draws), self.drawn_expected(draws)
        what = f"{count:,} draws for {X.shape[0]:,} rows"
        check_size(count * X.shape[0] * self.n_classes, what, "Pass a smaller draws.", most=2e9)
        return map_rows(sampler, X, count * self.n_classes, axis=1)

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        def ends(logs: Array) -> Array:
            tails = (1 - prob) / 2, (1 + prob) / 2
            return np.moveaxis(np.quantile(np.exp(logs), tails, axis=0), 0, -1)

        both = self.over_draws(ends, X)
        return both[..., 0], both[..., 1]

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        """The mean and sd of the log odds, or of the centred log probabilities of many classes."""

        def moments(logs: Array) -> Array:
            scores = _log_odds(logs)
            return np.stack([scores.mean(axis=0), scores.std(axis=0)], axis=-1)

        both = self.over_draws(moments, X)
        return both[..., 0], both[..., 1]

    def information(self, X: Matrix) -> Array:
        """The mutual information between each row's label and the parameters, in nats."""

        def disagreement(logs: Array) -> Array:
            return entropy(log_mean_exp(logs)) - entropy(logs).mean(axis=0)

        return self.over_draws(disagreement, X)

    def score(self, X: Matrix) -> Array:
        """The mean of ``latent``."""
        return self.latent(X)[0]

    def drawn_scores(self, draws: int | None) -> Sampler:
        sampler = self.sampler(draws)
        return lambda X: _log_odds(sampler(X))

    def expected(self, X: Matrix) -> Array:
        return np.exp(self.log_proba(X))

    def drawn_expected(self, draws: int | None) -> Sampler:
        sampler = self.sampler(draws)
        return lambda X: np.exp(sampler(X))

    def shifted(self, shift: Array) -> Self | None:
        """With ``shift`` added to each class's log odds, where its own parameters can take that."""
        return None


def _log_odds(logs: Array) -> Array:
    if logs.shape[-1] == 2:
        return logs[..., 1] - logs[..., 0]
    return logs - logs.mean(-1, keepdims=True)


def entropy(logs: Array) -> Array:
    """Over the last axis."""
    return special.entr(np.exp(logs)).sum(axis=-1)


def log_mean_exp(logs: Array) -> Array:
    """Over the first axis."""
    top = np.maximum(logs.max(axis=0), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top).mean(axis=0))


def draw_labels(proba: Array, rng: np.random.Generator) -> Array:
    """A class code for each distribution along the last axis."""
    below = np.cumsum(proba[..., :-1], axis=-1)
    return np.sum(below < rng.random((*proba.shape[:-1], 1)), axis=-1)
