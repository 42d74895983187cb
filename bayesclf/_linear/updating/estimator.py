"""``partial_fit`` for a linear classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, generator
from bayesclf._core.posterior import Point
from bayesclf._linear.classifier import LossClassifier
from bayesclf._linear.estimator import input_attributes, input_notes
from bayesclf._linear.model import LinearModel
from bayesclf._linear.predictor import LinearPredictor
from bayesclf._linear.prior import WEAK
from bayesclf._linear.updating.belief import NO_COVARIANCE, Belief
from bayesclf._linear.updating.growth import continued_columns
from bayesclf._linear.updating.order import Forecast, worst_forecast
from bayesclf._linear.updating.update import carried, continuing, require_small, updated
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.learning import grown_formula
from bayesclf._tables.labels import class_weights, find_classes, read_labels
from bayesclf._tables.levels import codes_of
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import ClassWeight, Label, TableLike, Target, Weights
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.training import with_notes
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.priors import Normal

_NOT_ONE_MODEL = (
    "it needs one joint model. With more than two classes, use the logit link and "
    "multiclass='joint'."
)
_FIRST_INTERCEPT = (
    f"The first rows lacked a class, so the intercept's prior is Normal({WEAK}) and not flat."
)


class Updating(LossClassifier):
    _forecast: Forecast | None = None  # the one that the updates so far have missed by most

    def _no_updates(self) -> str | None:
        if self.kernel is not None:
            return "a kernel model is made of its training rows."
        if not self.__sklearn_is_fitted__() or self._is_mixed():
            return None
        if not isinstance(self._predictor, LinearPredictor):
            return _NOT_ONE_MODEL
        posterior = self._predictor.posterior
        return NO_COVARIANCE if isinstance(posterior, Point) and not posterior.gaussian else None

    @absent_if("_no_updates")
    def partial_fit(
        self,
        X: TableLike,
        y: Target | None = None,
        classes: Sequence[Label] | Array | None = None,
        sample_weight: Weights = None,
    ) -> Self:
        """Update with more rows, whose prior is the posterior so far, as a Gaussian.

        It continues from ``fit`` or a loaded file, takes new levels, and keeps no rows. The prior's
        scales and the columns' units stay as first learned. The first call needs ``classes`` if its
        rows lack any. Rows must come in random order, and ones that plainly do not are refused.
        """
        if self._is_mixed():
            raise UnsupportedError("partial_fit takes no groups, smooths or offsets. Use fit.")
        if isinstance(self.class_weight, str):
            raise UnsupportedError(
                "class_weight='balanced' would differ from batch to batch. Give it as a dict."
            )
        stated = None if classes is None else find_classes(read_labels(classes, len(classes)))[0]
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, stated, sample_weight)
        self._require_unadjusted()
        if stated is not None and stated.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes is {_listing(stated)}, but the model has {_listing(self.classes_)}."
            )
        return self._continue(X, y, sample_weight)

    def _class_weight(self, classes: Array | None) -> object:
        """With every class named, since one batch may lack some."""
        if classes is None or not isinstance(self.class_weight, Mapping):
            return self.class_weight
        factors = _class_factors(self.class_weight, classes)
        return {**self.class_weight, **dict(zip(classes.tolist(), factors.tolist(), strict=True))}

    def _start(
        self, X: TableLike, y: Target | None, classes: Array | None, weights: Weights
    ) -> Self:
        rows = self._rows(X, y, weights, self._class_weight(classes))
        found = find_classes(rows.y, least=1)[0]
        if classes is None and len(found) < 2:
            raise ValueError(
                f"y has only one class, {_listing(found)}. Pass all of them as classes."
            )
        classes = found if classes is None else classes
        codes, engine = _codes(rows, classes), self._engine()
        if len(classes) > 2 and self._reduction() is not None:
            raise _NotOneModelError(f"partial_fit is not possible: {_NOT_ONE_MODEL}")
        if len(found) == len(classes):
            self.fit(X, y, weights)
            self._training = self._conditions = None
            return self
        spec, rng = self._spec(), generator(self.random_state)
        is_flat = spec.intercept is not None and not spec.intercept._proper and engine._uses_prior
        spec = replace(spec, intercept=Normal(WEAK, standardize=True)) if is_flat else spec
        encoder, matrix, columns = self._columns(rows, engine, spec)
        fitter = self._fitter(columns, engine, rng)
        model = fitter.bound(matrix, codes, rows.weights, len(classes))[0]
        require_small(len(model.prior.loc), model)
        predictor, training = updated(
            model, Belief.of_prior(model), continuing(engine), matrix, codes, rows.weights, rng
        )
        fitted = {"classes_": classes, "_seen": rows.seen(codes, encoder, len(classes))}
        fitted |= input_attributes(rows, encoder)
        notes = input_notes(rows, encoder) + ((_FIRST_INTERCEPT,) if is_flat else ())
        return self._keep(
            encoder, with_notes(predictor, notes), training, fitted, [], complete=False
        )

    def _continue(self, X: TableLike, y: Target | None, sample_weight: Weights) -> Self:
        old, known, rng = self._model, self._encoder, generator(self.random_state)
        assert isinstance(self._predictor, LinearPredictor)
        assert isinstance(old, LinearModel)
        rows = self._rows(self._input_table(X), y, sample_weight, self._class_weight(self.classes_))
        codes, engine = _codes(rows, self.classes_), continuing(self.inference_)
        share = rows.weights.sum() / (
            rows.weights.sum() + (self._seen.fitted.sum() if self._seen else 1e3)
        )
        encoder: Encoder | FormulaEncoder
        if isinstance(known, FormulaEncoder):
            assert rows.structure is not None
            totals = np.bincount(rows.place, rows.weights)
            encoder = grown_formula(known, rows.structure, rows.table, totals, share)
            matrix, old_width = encoder.transform(rows.table)[rows.place], len(known.names)
            columns = self._formula_columns(encoder, matrix, rows.weights, engine, old.spec)
            columns = continued_columns(old, columns)
        else:
            grown, is_sparse = (
                known.grown(rows.table, rows.weights, share),
                sparse.issparse(rows.table.values),
            )
            encoder, columns = self._described(grown, engine, old.spec, is_sparse)
            old_width = len(known.names) + len(known.marks_unseen)
            matrix = encoder.transform(rows.table)[rows.place]
        model, belief = carried(
            self._predictor, old, old_width, columns, matrix, codes, rows.weights
        )
        predictor, training = updated(model, belief, engine, matrix, codes, rows.weights, rng)
        kept = "classes_", "n_features_in_", "feature_names_in_", "_labels"
        fitted = {name: value for name, value in vars(self).items() if name in kept}
        inflation = _class_factors(self.class_weight, self.classes_).max(initial=1.0)
        forecasts = [Forecast.of(belief, model.rows(matrix, codes, rows.weights), inflation)]
        if model is old and self._forecast is not None:
            forecasts.append(self._forecast)
        assert isinstance(predictor, LinearPredictor)
        fitted["_forecast"] = worst_forecast(forecasts, predictor.theta)
        if self._seen is not None:
            fitted["_seen"] = self._seen.merged(rows.seen(codes, encoder, len(self.classes_)))
        prior = self.prior_
        self._keep(encoder, with_notes(predictor, rows.notes), training, fitted, [], complete=False)
        self.prior_ = prior
        return self


def _class_factors(class_weight: ClassWeight, classes: Array) -> Array:
    return class_weights(class_weight, classes, np.ones(len(classes)))


def _codes(rows: TrainingRows, classes: Array) -> Array:
    codes = codes_of(pd.Series(rows.y), classes.tolist())
    if (codes < 0).any():
        raise ValueError(
            f"y holds {_listing(pd.unique(rows.y[codes < 0]))}, but the classes are "
            f"{_listing(classes, 20)}. The first call must have them all, or name them in classes."
        )
    return codes


class _NotOneModelError(UnsupportedError, NotImplementedError):
    """scikit-learn knows a ``partial_fit`` that cannot run by the second of these."""
