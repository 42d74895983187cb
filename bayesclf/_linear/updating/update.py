"""One step of ``partial_fit``."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import Draws
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._linear.densities.conjugate import conjugate
from bayesclf._linear.densities.summed import Summed
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.updating.belief import Belief, Continued
from bayesclf._workflow.training import Training, fit
from bayesclf.errors import UnsupportedError
from bayesclf.inference import EP, Engine, Exact, Laplace


def continuing(engine: Engine, model: Model) -> Engine:
    """A point stays a point. Any posterior goes on as a Gaussian, or a regression's as a Student t."""
    is_regression = isinstance(model.likelihood, Continuous)
    if engine._is_point:
        return type(engine)() if is_regression else clone(engine).set_params(backend="auto")
    if isinstance(engine, EP):
        return clone(engine)
    return Exact() if is_regression else Laplace(getattr(engine, "correct_mean", True))


def require_small(width: int, model: Model) -> None:
    if (size := (width + 1) * model.likelihood.n_scores) > MOST_DENSE:
        raise UnsupportedError(
            f"partial_fit carries a full covariance, of up to {MOST_DENSE:,} parameters, and this "
            f"model has {size:,}. Use fewer columns or levels."
        )


def updated(
    model: Model,
    belief: Belief,
    engine: Engine,
    rows: Rows,
    rng: np.random.Generator,
    earlier_weight: float = 0.0,
) -> tuple[Scores, Training, Belief | None]:
    """And the new belief, where the predictor holds only draws from it."""

    def program() -> Program:
        raise UnsupportedError("partial_fit runs on the fast path alone.")

    model = replace(model, scales=replace(model.scales, spread=0.0))  # the scale is now held
    if isinstance(likelihood := model.likelihood, Continuous):
        n_scaled, earlier = model.n_proper + model.uses_prior, (earlier_weight, belief.least)
        constant = (earlier_weight + rows.total_weight) * np.log(likelihood.unit)
        closed = conjugate(Continued.of(model, rows, belief), constant, n_scaled, earlier)
        problem = Problem(Traits(conjugate=True), program, conjugate=closed)
    elif likelihood.site is not None:
        known = belief.center, belief.precision
        problem = Problem(
            Traits(), program, Summed(model.as_gaussian(rows), model.origin(), True, known)
        )
    else:
        problem = Problem(Traits(), program, Continued.of(model, rows, belief))
    predictor, training = fit(model, engine, np.empty((0, 0)), rows.y, rows.weights, rng, problem)
    assert isinstance(predictor, Scores)
    gaussian = training.posterior.gaussian if isinstance(training.posterior, Draws) else None
    return predictor, training, None if gaussian is None else Belief.of_gaussian(gaussian)
