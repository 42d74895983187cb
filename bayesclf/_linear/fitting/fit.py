"""One fit of a linear model: learn any scales, choose coordinates, and run the engine."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.gaussian import Drawn
from bayesclf._core.posterior import GaussianPosterior, Point
from bayesclf._core.predictor import Predictor
from bayesclf._linear.fitting.effects import (
    edge_notes,
    is_slow_to_sample,
    require_repeats,
    unsampled_engine,
)
from bayesclf._linear.fitting.sandwich import Weighted, with_sandwich
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.models.data import Data, InMemory
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.rows.effects import Columns as Effects
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.directions import with_directions
from bayesclf._linear.scales.path import ScalePath
from bayesclf._linear.scales.shape import with_shape
from bayesclf._linear.terms.base import Terms
from bayesclf._numerics.minimize import Minimum
from bayesclf._workflow.training import Training, fit, with_notes
from bayesclf.inference import EP, MAP, MCMC, Engine, Laplace
from bayesclf.priors import TermScales

_TOO_LARGE = "This model is too large to sample in seconds, so 'auto' chose {}."


@dataclass(frozen=True)
class Columns:
    """What an estimator's arguments say about a table's columns."""

    spec: PriorSpec
    terms: Terms = Terms(())  # noqa: RUF009  (it is frozen; a kernel's term is added later)
    names: tuple[str, ...] = ()  # of the encoded table's columns
    shared_unit: bool = False


@dataclass(frozen=True)
class Fitter:
    """Called on encoded rows, it fits them. ``is_default`` says that the user left the engine to it."""

    likelihood: Likelihood
    columns: Columns
    engine: Engine
    is_default: bool
    rng: np.random.Generator
    keeps_rows: bool = field(default=True, kw_only=True)

    def __call__(
        self, X: Matrix, y: Array, weights: Array, counts: Array | None = None
    ) -> tuple[Predictor, Training]:
        """``counts`` are the rows' numbers of observations, where the weights are not just those."""
        model, data = self.bound(X, y, weights)
        if counts is None:
            return self.finish(model, data)
        return self.finish(model, data := replace(data, counts=counts), data)

    def learned(self, X: Matrix, y: Array, weights: Array) -> "Fitter":
        """With whatever is learned once for all the parts of a reduction."""
        return self

    def holding(self, settled: Training | None) -> Self:
        """With the prior that a fit to much the same rows learned."""
        model = None if settled is None or settled.parts else settled.model
        if not (isinstance(model, Model) and model.learns_scale):
            return self
        spec = replace(self.columns.spec, default=model.learned_prior(1.0))
        return replace(self, columns=replace(self.columns, spec=spec))

    def bound(self, X: Matrix, y: Array, weights: Array) -> tuple[Model, InMemory]:
        return self.model(data := self.data(X, y, weights)), data

    def data(self, X: Matrix, y: Array, weights: Array) -> InMemory:
        return InMemory.of(self.columns.terms, X, y, weights, self.columns.shared_unit)

    def model(self, data: Data, score_sd: float | None = None) -> Model:
        own = self.columns
        parts = own.terms, self.likelihood, own.spec, own.names, data.moments, own.shared_unit
        return replace(Model.of(*parts, score_sd), uses_prior=self.engine._uses_prior)

    def finish(
        self, model: Model, data: Data, weighted: Weighted | None = None
    ) -> tuple[Predictor, Training]:
        """``weighted`` is the same data, if their weights call for the sandwich."""
        require_repeats(model, data.weights)
        rows, near = None, None
        if model.learns_scale or isinstance(model.spec.default, TermScales):
            model, near = self.scaled(model, data, rows := data.rows(model))
        if (spanned := self.restated(model, data)) is not model:
            if near is not None:
                near = replace(near, x=spanned.basis.restated(near.x, model.basis), factor=None)
            model, rows = spanned, None
        rows = rows or data.rows(model)
        engine, notes = self._engine_for(model, rows)
        problem, notes = model.bind_rows(rows, near), model.notes + notes
        predictor, training = fit(
            model, engine, data.X, data.y, data.weights, self.rng, problem, notes
        )
        if weighted is not None:
            assert isinstance(predictor, Scores)
            predictor = with_sandwich(predictor, model, weighted)
        return with_notes(self._settled(predictor), edge_notes(model, predictor)), training

    def restated(self, model: Model, data: Data) -> Model:
        """In the coordinates in which the engine works."""
        return data.restated(model, self._most_span(model))

    def _settled(self, predictor: Predictor) -> Predictor:
        """A covariance by draws holds the rows until they are made. A point seldom needs them."""
        posterior = predictor.posterior
        gaussian = posterior.gaussian if isinstance(posterior, Point | GaussianPosterior) else None
        if gaussian is None or not isinstance(drawn := gaussian.covariance, Drawn):
            return predictor
        if isinstance(posterior, GaussianPosterior):
            made = replace(gaussian, covariance=Drawn(drawn.sample))
            return replace(predictor, posterior=replace(posterior, gaussian=made))
        assert isinstance(posterior, Point)
        kept = posterior if self.keeps_rows else replace(posterior, gaussian=None)
        return replace(predictor, posterior=kept)

    def guarded(self, model: Model, data: Data, rows: Rows) -> Model:
        if model.scales.multipliers is None:
            return model
        return with_directions(model, rows, data.moments, self.columns.shared_unit)

    def scaled(self, model: Model, data: Data, rows: Rows) -> tuple[Model, Minimum | None]:
        """The model at its learned scales, and a point near its mode.

        Any effects and cutpoints are held at those of a first fit meanwhile.
        """
        if not (model := self.guarded(model, data, rows)).learns_scale:
            return model, None
        model, near = with_shape(model, rows)
        likelihood, is_regression = model.likelihood, isinstance(model.likelihood, Continuous)
        if not model.terms.varying and (is_regression or likelihood.site is None):
            return ScalePath(model, rows, near=near).best()
        spanned = data.restated(model, 0 if model.kernel else MOST_DENSE)
        first = spanned.predictor(
            MAP(tol=1e-2)._run(spanned.bind_rows(data.rows(spanned)), self.rng)
        )
        if model.terms.varying:
            effects = Effects.of(model.terms.spreads, rows.slots, len(rows.y))
            scores = effects.scores(first.mean_effects[0], likelihood.n_scores)
            rows = replace(rows, offset=scores if rows.offset is None else scores + rows.offset)
        held = replace(model, likelihood=likelihood.held(first.posterior.estimate))
        return replace(ScalePath(held, rows).best()[0], likelihood=likelihood), None

    def _engine_for(self, model: Model, rows: Rows) -> tuple[Engine, tuple[str, ...]]:
        """What "auto" stands for, now that the rows are known, and anything to say of that."""
        if not (self.is_default and model.is_gaussian):
            return self.engine, ()
        if self.engine == MCMC() and model.terms.varying and is_slow_to_sample(model, len(rows.y)):
            engine, name = unsampled_engine(model)
            return engine, (_TOO_LARGE.format(name),)
        if self.engine == EP() and not model.suits_propagation(rows):
            return Laplace(True), ()
        return self.engine, ()

    def _most_span(self, model: Model) -> int:
        """Up to so many parameters, wide data are fitted in the span of their rows."""
        if model.kernel:
            return 0
        if not self.engine._is_point or model.likelihood.absorbs_intercept:
            return MOST_DENSE
        # A mode alone is found faster in the columns than the rows' span can be built.
        if isinstance(model.likelihood, Continuous):
            return MOST_DENSE if model.terms.width > MOST_DENSE else 0
        return MOST_DENSE if model.spec.by_terms or model.terms.varying else 1000
