"""One fit: model, engine and data in; a predictor, and what is needed to question it, out."""

import hashlib
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Posterior
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Problem
from bayesclf._workflow.imputation.mixture import Mixture
from bayesclf.inference._engine import Engine

P = TypeVar("P", bound=Predictor)

SANDWICH = (
    "The weights are not counts of rows, so the sds and intervals use the sandwich covariance."
)


class Model(Protocol):
    @property
    def improper(self) -> tuple[str, ...]:
        """Descriptions of the parameters that have no proper prior, and so prevent an evidence."""

    @property
    def evidence_scope(self) -> str:
        """What the evidence is a density of. A Bayes factor needs the two to be the same."""

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem: ...

    def predictor(self, posterior: Posterior) -> Predictor: ...

    def log_prior(self, predictor: Predictor, draws: int, X: Matrix, weights: Array) -> Sites:
        """The prior's log density at each of the predictor's draws, in named parts."""


def joint_scope(measures: Collection[tuple[str, str]]) -> str:
    """The scope of a generative model's evidence, from its columns' names and measures."""
    digest = hashlib.sha256(repr(sorted(measures)).encode()).hexdigest()[:6]
    return f"the labels jointly with {len(measures):,} columns (set {digest})"


@dataclass(frozen=True)
class Training:
    """The rows that a model was fitted to, and the engine's own result."""

    X: Matrix
    y: Array
    weights: Array
    model: Model
    engine: Engine
    posterior: Posterior
    parts: tuple["Training", ...] = ()  # of a multiclass reduction, whose first is the above
    is_stale: bool = False  # an old file's posterior, in coordinates that the model no longer has
    completions: Matrix | None = None  # a few of each row in turn, where X is one imputation

    def detached(self) -> "Training":
        """With rows of its own, which later changes to the user's array cannot reach."""
        X = self.X.copy()
        parts = tuple(replace(p, X=X) if p.X is self.X else p for p in self.parts)
        return replace(self, X=X, y=self.y.copy(), parts=parts)

    def current(self) -> "Training":
        """With a posterior in its problem's coordinates."""
        if not self.is_stale:
            return self
        posterior = self.engine._run(self.problem(), self.posterior.rng(4))
        return replace(self, posterior=posterior, is_stale=False)

    def log_prior(self, predictor: Predictor, draws: int) -> Sites:
        """A calibrated predictor's is its inner one's, and a reduction's the sum of its parts'."""
        if isinstance(predictor, Mixture):
            return predictor.by_part(self.log_prior, draws)
        predictor = getattr(predictor, "inner", predictor)
        if not self.parts:
            return self.model.log_prior(predictor, draws, self.X, self.weights)
        pairs = zip(self.parts, vars(predictor)["parts"], strict=True)
        found = [part.log_prior(own, draws) for part, own in pairs]
        return {name: np.sum([own[name] for own in found], axis=0) for name in found[0]}

    def problem(self) -> Problem:
        return self.model.bind(self.X, self.y, self.weights)


def fit(
    model: Model,
    engine: Engine,
    X: Matrix,
    y: Array,
    weights: Array,
    rng: np.random.Generator,
    problem: Problem | None = None,
    notes: tuple[str, ...] = (),
) -> tuple[Predictor, Training]:
    """Run the engine. ``problem`` saves binding again where the caller already has it.

    ``notes`` are the model's, for the diagnostics.
    """
    # Fits of different data under one random_state must not share their draws.
    totals = f"{weights.sum():.9g} {weights @ np.abs(y):.9g}"
    rng = np.random.default_rng([int(rng.integers(2**62)), zlib.crc32(totals.encode())])
    posterior = engine._run(problem or model.bind(X, y, weights), rng)
    posterior = _noted(posterior, notes) if notes else posterior
    return model.predictor(posterior), Training(X, y, weights, model, engine, posterior)


def with_notes(predictor: P, notes: tuple[str, ...]) -> P:
    """With more notes in its diagnostics."""
    return replace(predictor, posterior=_noted(predictor.posterior, notes)) if notes else predictor


def _noted(posterior: Posterior, notes: tuple[str, ...]) -> Posterior:
    found = posterior.diagnostics
    return replace(posterior, diagnostics=replace(found, notes=found.notes + notes))
