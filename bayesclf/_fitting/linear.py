"""Fitting one linear classifier, with its automatic scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._fitting.fit import Training, fit
from bayesclf._fitting.scale import ScalePath
from bayesclf._fitting.tempering import choose_temperature
from bayesclf._models.linear.model import LinearModel, class_response
from bayesclf._problems.linear import MOST_DENSE, Rows
from bayesclf.inference import Engine, Laplace
from bayesclf.losses import Loss


@dataclass(frozen=True)
class LinearFitter:
    """A ``Fitter``. ``columns`` are the arguments of ``LinearModel.of`` that describe them."""

    loss: Loss
    columns: dict[str, Any]
    engine: Engine
    may_temper: bool
    rng: np.random.Generator

    def learned(self, X: Matrix, y: Array, weights: Array) -> "LinearFitter":
        """With whatever is learned once for all the parts of a reduction."""
        return self

    def bound(
        self, X: Matrix, y: Array, weights: Array, n_classes: int
    ) -> tuple[LinearModel, Rows]:
        """The model, with any learned scale still at its starting value, and its rows."""
        spec = self.columns["spec"]
        # A mode alone is found faster in the columns than the rows' span can be built.
        most = 1000 if self.engine._is_point and spec.rest is not None else MOST_DENSE
        response = class_response(self.loss, n_classes, spec)
        model = LinearModel.of(X, weights, response=response, most_span=most, **self.columns)
        return model, model.rows(X, y, weights)

    def __call__(self, X: Matrix, y: Array, weights: Array) -> tuple[Any, Training]:
        return self.finish(*self.bound(X, y, weights, int(y.max()) + 1), X, y, weights)

    def finish(
        self, model: LinearModel, rows: Rows, X: Matrix, y: Array, weights: Array
    ) -> tuple[Any, Training]:
        """Settle the scale, and run the engine."""
        engine, near = self.engine, None
        if model.learns_scale:
            path = ScalePath(model, rows)
            log_score_sd = path.best()
            if self.may_temper and engine == Laplace(correct_mean=True) and model.is_gaussian:
                log_score_sd, temperature = choose_temperature(path, log_score_sd)
                engine = Laplace(correct_mean=True, temperature=temperature)
            model, near = path.at(log_score_sd), path.guess(log_score_sd)
        problem = replace(model.bind_rows(rows), near=near)
        return fit(model, engine, X, y, weights, self.rng, problem)
