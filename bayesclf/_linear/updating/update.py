"""One step of ``partial_fit``."""

import numpy as np
from sklearn.base import clone

from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._linear.fit import Columns
from bayesclf._linear.model import LinearModel
from bayesclf._linear.predictor import LinearPredictor
from bayesclf._linear.updating.belief import Belief, Continued
from bayesclf._linear.updating.growth import Growth
from bayesclf._tables.moments import Moments
from bayesclf._workflow.training import Training, fit
from bayesclf.errors import UnsupportedError
from bayesclf.inference import Engine, Laplace


def continuing(engine: Engine) -> Engine:
    """A point stays a point. Any posterior goes on as a Gaussian."""
    if engine._is_point:
        return clone(engine).set_params(backend="auto")
    return Laplace(engine.correct_mean if isinstance(engine, Laplace) else True)


def carried(
    predictor: LinearPredictor,
    model: LinearModel,
    old_width: int,
    columns: Columns,
    X: Matrix,
    y: Array,
    weights: Array,
) -> tuple[LinearModel, Belief]:
    """The model of these ``columns``, and its posterior before the rows ``X``."""
    require_small(len(columns.terms.origin()), model)
    belief = Belief.of_posterior(predictor, model)
    if columns.names == model.encoded and model.basis.lift is None:
        if not (ignored := model.basis.ignored & (model.terms.origin() == 0)).any():
            return model, belief
        moments = Moments.of(model.terms.columns(X)[:, ignored], weights)
        if not np.any(moments.sd) and np.array_equal(moments.mean, model.basis.center[ignored]):
            return model, belief
    growth = Growth(model, old_width, columns, X.shape[1])
    new = growth.model(X, y, weights)
    return new, growth.carried(belief, new)


def require_small(width: int, model: LinearModel) -> None:
    if (size := (width + 1) * model.likelihood.n_scores) > MOST_DENSE:
        raise UnsupportedError(
            f"partial_fit carries a full covariance, of up to {MOST_DENSE:,} parameters, and this "
            f"model has {size:,}. Use fewer columns or levels."
        )


def updated(
    model: LinearModel,
    belief: Belief,
    engine: Engine,
    X: Matrix,
    y: Array,
    weights: Array,
    rng: np.random.Generator,
) -> tuple[Predictor, Training]:
    def program() -> Program:
        raise UnsupportedError("partial_fit runs on the fast path alone.")

    problem = Problem(Traits(), program, Continued.of(model, model.rows(X, y, weights), belief))
    return fit(model, engine, X, y, weights, rng, problem)
