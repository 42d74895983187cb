"""One fit of a linear model: learn any scales, choose coordinates, and run the engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import GaussianPosterior
from bayesclf._core.predictor import Predictor
from bayesclf._linear.data import Data, InMemory
from bayesclf._linear.model import LinearModel, class_likelihood
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.problem.rows import Rows
from bayesclf._linear.scales.path import ScalePath
from bayesclf._linear.terms.base import Terms
from bayesclf._numerics.minimize import Minimum
from bayesclf._workflow.training import Training, fit
from bayesclf.inference import Engine, Laplace
from bayesclf.losses import Loss


def _by_evidence(model: LinearModel, rows: Rows) -> tuple[LinearModel, Minimum | None]:
    return ScalePath(model, rows).best()


def fit_linear(
    model: LinearModel,
    data: Data,
    engine: Engine,
    rng: np.random.Generator,
    most_span: int,
    scaled: Callable[[LinearModel, Rows], tuple[LinearModel, Minimum | None]] = _by_evidence,
) -> tuple[Predictor, Training]:
    """Up to ``most_span`` parameters, wide data are fitted in the span of their rows."""
    rows = near = None
    if model.learns_scale:
        model, near = scaled(model, rows := data.rows(model))
    if (spanned := data.restated(model, most_span)) is not model:
        near = near and replace(near, x=spanned.basis.restated(near.x, model.basis), factor=None)
        model, rows = spanned, None
    problem = model.bind_rows(rows or data.rows(model), near)
    return fit(model, engine, data.X, data.y, data.weights, rng, problem, model.notes)


@dataclass(frozen=True)
class Columns:
    """What an estimator's arguments say about a table's columns."""

    spec: PriorSpec
    terms: Terms = Terms(())  # noqa: RUF009  (it is frozen; a kernel's are made later)
    names: tuple[str, ...] = ()  # of the encoded table's columns
    shared_unit: bool = False


@dataclass(frozen=True)
class LinearFitter:
    """A ``Fitter`` of classifiers. ``is_default`` says that the user left the engine to it."""

    loss: Loss
    columns: Columns
    engine: Engine
    is_default: bool
    rng: np.random.Generator

    def learned(self, X: Matrix, y: Array, weights: Array) -> "LinearFitter":
        """With whatever is learned once for all the parts of a reduction."""
        return self

    def scaled(self, model: LinearModel, rows: Rows) -> tuple[LinearModel, Minimum | None]:
        """The model at its learned scales, and a point near its mode."""
        return _by_evidence(model, rows)

    def data(self, X: Matrix, y: Array, weights: Array) -> InMemory:
        return InMemory.of(self.columns.terms, X, y, weights, self.columns.shared_unit)

    def model(self, data: Data, n_classes: int) -> LinearModel:
        spec, terms, names = self.columns.spec, self.columns.terms, self.columns.names
        likelihood = class_likelihood(self.loss, n_classes, spec)
        return LinearModel.of(
            terms, likelihood, spec, names, data.moments, self.columns.shared_unit
        )

    def bound(
        self, X: Matrix, y: Array, weights: Array, n_classes: int
    ) -> tuple[LinearModel, InMemory]:
        return self.model(data := self.data(X, y, weights), n_classes), data

    def __call__(self, X: Matrix, y: Array, weights: Array) -> tuple[Predictor, Training]:
        return self.finish(*self.bound(X, y, weights, int(y.max()) + 1))

    def finish(self, model: LinearModel, data: Data) -> tuple[Predictor, Training]:
        engine = self.engine
        # A mode alone is found faster in the columns than the rows' span can be built.
        most = (
            0
            if model.kernel
            else 1000
            if engine._is_point and not model.spec.by_terms
            else MOST_DENSE
        )
        if not (
            self.is_default and engine == Laplace(True) and model.learns_scale and model.is_gaussian
        ):
            return fit_linear(model, data, engine, self.rng, most, self.scaled)
        predictor, training = fit_linear(
            model, data, Laplace(True, sharpness="auto"), self.rng, most, self.scaled
        )
        assert isinstance(training.posterior, GaussianPosterior)
        return predictor, replace(
            training, engine=Laplace(True, sharpness=training.posterior.sharpness)
        )
