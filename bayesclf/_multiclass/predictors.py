"""Predictors made of others: binary classifiers that together cover many classes, and calibration."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Change
from bayesclf._core.predictor import ClassPredictor, Predictor, Sampler
from bayesclf._tables.blocks import map_rows


@dataclass(frozen=True)
class Reduction(ClassPredictor):
    """Binary ``parts``, whose parameters lie along the axis "classifier"."""

    parts: tuple[Any, ...]
    class_count: int

    takes_posteriors: ClassVar[bool]

    @staticmethod
    @abstractmethod
    def tasks(n_classes: int) -> list[tuple[int | None, int]]:
        """Each part's negative class (None for all others) and positive class."""

    @staticmethod
    def count(n_classes: int) -> int:
        """How many tasks there are, without listing them."""
        return n_classes

    @property
    def n_classes(self) -> int:
        return self.class_count

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {site: (*axes, "classifier") for site, axes in self.parts[0].dims.items()}

    def estimate(self) -> Sites:
        return _stacked([part.estimate() for part in self.parts])

    def sample(self, draws: int | None = None) -> Sites:
        return _stacked([part.sample(draws) for part in self.parts])

    def marginals(self, prob: float) -> tuple[Sites, Sites, Sites]:
        sd, lower, upper = map(
            _stacked, zip(*(part.marginals(prob) for part in self.parts), strict=True)
        )
        return sd, lower, upper

    def changed(self, change: Change) -> Self:
        parts = tuple(part.changed(change) for part in self.parts)
        shared = replace(parts[0].posterior, diagnostics=self.posterior.diagnostics)
        return replace(self, posterior=shared, parts=parts)

    def around(self, step: float) -> Self | None:
        """As if the parts were independent."""
        parts = tuple(part.around(step) for part in self.parts)
        return replace(self, posterior=parts[0].posterior, parts=parts) if all(parts) else None

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean, sd = np.stack([part.latent(X) for part in self.parts], axis=-1)
        return mean, sd

    def score(self, X: Matrix) -> Array:
        return np.column_stack([part.score(X) for part in self.parts])

    def drawn_scores(self, draws: int | None) -> Sampler:
        samplers = [part.drawn_scores(draws) for part in self.parts]
        return lambda X: np.stack([sample(X) for sample in samplers], axis=-1)

    def log_proba(self, X: Matrix) -> Array:
        logs = np.column_stack([part.log_proba(X)[:, 1] for part in self.parts])
        return special.log_softmax(logs, axis=1)

    def sampler(self, draws: int | None = None) -> Sampler:
        samplers = [part.sampler(draws) for part in self.parts]
        return lambda X: special.log_softmax(
            np.stack([s(X)[..., 1] for s in samplers], -1), axis=-1
        )


@dataclass(frozen=True)
class OneVsRest(Reduction):
    """Each class against all others. Likelihoods' probabilities are normalised to sum to one."""

    takes_posteriors = True

    @staticmethod
    def tasks(n_classes: int) -> list[tuple[int | None, int]]:
        return [(None, k) for k in range(n_classes)]

    def decision(self, X: Matrix) -> Array:
        return self.log_proba(X) if self.is_likelihood else self.score(X)

    @property
    def is_likelihood(self) -> bool:
        return self.parts[0].is_likelihood


@dataclass(frozen=True)
class OneVsOne(Reduction):
    """Each pair of classes votes. The pairs' summed scores break ties."""

    takes_posteriors = is_likelihood = False

    @staticmethod
    def tasks(n_classes: int) -> list[tuple[int | None, int]]:
        return list(combinations(range(n_classes), 2))

    @staticmethod
    def count(n_classes: int) -> int:
        return n_classes * (n_classes - 1) // 2

    def decision(self, X: Matrix) -> Array:
        scores = self.score(X)
        lower, upper = (np.eye(self.n_classes)[side] for side in np.triu_indices(self.n_classes, 1))
        total = scores @ (upper - lower)
        return (scores > 0) @ upper + (scores <= 0) @ lower + total / (3 * (np.abs(total) + 1))

    def link(self, scores: Array) -> Array:
        """Couple the pairs' probabilities by the second method of Wu, Lin and Weng (2004)."""
        k, (lower, upper) = self.n_classes, np.triu_indices(self.n_classes, 1)

        def couple(scores: Array) -> Array:
            wins = np.zeros((len(scores), k, k))
            wins[:, upper, lower] = special.expit(np.clip(scores, -16, 16))
            wins[:, lower, upper] = 1 - wins[:, upper, lower]
            system = 1 - wins * wins.swapaxes(1, 2) + np.sum(wins**2, axis=1)[:, None] * np.eye(k)
            p = np.maximum(np.linalg.solve(system, np.ones((len(scores), k, 1)))[..., 0], 1e-15)
            return np.log(p / p.sum(axis=1, keepdims=True))

        flat = scores.reshape(-1, scores.shape[-1])
        return map_rows(couple, flat, 4 * k * k).reshape(*scores.shape[:-1], k)


@dataclass(frozen=True)
class DecisionDag(OneVsOne):
    """The first and last remaining classes meet, and the loser leaves: K - 1 classifiers a row."""

    def decision(self, X: Matrix) -> Array:
        """The round in which each class left. The winner has K - 1."""
        n, k = X.shape[0], self.n_classes
        first, last, rounds = np.zeros(n, dtype=int), np.full(n, k - 1), np.full((n, k), k - 1.0)
        part = dict(zip(self.tasks(k), self.parts, strict=True))
        for step in range(k - 1):
            last_wins = np.empty(n, dtype=bool)
            for low in np.unique(first):
                rows = np.flatnonzero(first == low)
                last_wins[rows] = part[low, low + k - 1 - step].score(X[rows]) > 0
            rounds[np.arange(n), np.where(last_wins, first, last)] = step
            first, last = first + last_wins, last - ~last_wins
        return rounds


@dataclass(frozen=True)
class Calibrated(ClassPredictor):
    """Probabilities link(score / temperature). With no offset, the best score stays the likeliest."""

    inner: Any
    temperature: float

    is_likelihood = False

    @property
    def n_classes(self) -> int:
        return self.inner.n_classes

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.inner.dims

    def estimate(self) -> Sites:
        return self.inner.estimate()

    def sample(self, draws: int | None = None) -> Sites:
        return self.inner.sample(draws)

    def marginals(self, prob: float) -> tuple[Sites, Sites, Sites]:
        return self.inner.marginals(prob)

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        return self.inner.latent(X)

    def score(self, X: Matrix) -> Array:
        return self.inner.score(X)

    def drawn_scores(self, draws: int | None) -> Sampler:
        return self.inner.drawn_scores(draws)

    def against(self, reference: int) -> Predictor:
        return self.inner.against(reference)

    def changed(self, change: Change) -> Self:
        return replace(self, inner=self.inner.changed(change))

    def around(self, step: float) -> Self | None:
        inner = self.inner.around(step)
        return inner and replace(self, posterior=inner.posterior, inner=inner)

    def link(self, scores: Array) -> Array:
        if isinstance(self.inner, OneVsOne):
            return self.inner.link(scores / self.temperature)
        both = np.stack([np.zeros_like(scores), scores], -1) if self.n_classes == 2 else scores
        return special.log_softmax(both / self.temperature, axis=-1)

    def log_proba(self, X: Matrix) -> Array:
        return self.link(self.inner.score(X))

    def decision(self, X: Matrix) -> Array:
        return self.inner.score(X) if self.n_classes == 2 else self.log_proba(X)

    def sampler(self, draws: int | None = None) -> Sampler:
        scores = self.inner.drawn_scores(draws)
        return lambda X: self.link(scores(X))


def _stacked(parts: Any) -> Sites:
    """Kernel parts may each have features of their own, which then have no common axis."""
    alike = [site for site in parts[0] if len({np.shape(part.get(site)) for part in parts}) == 1]
    return {site: np.stack([part[site] for part in parts], axis=-1) for site in alike}
