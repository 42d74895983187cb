"""``partial_fit`` for the linear estimators."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayesclf._base import Array, generator
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import Point
from bayesclf._core.predictor import Predictor
from bayesclf._linear.estimators.base import LinearClassifier, LinearEstimator
from bayesclf._linear.estimators.fitting import Attributes, Outcomes, input_attributes, input_notes
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.prior import WEAK
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.updating.belief import NO_COVARIANCE, Belief, vectors
from bayesclf._linear.updating.growth import Growth
from bayesclf._linear.updating.order import Forecast, worst_forecast
from bayesclf._linear.updating.update import continuing, require_small, updated
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.learning import grown_formula
from bayesclf._tables.labels import class_weights, declared_order, find_classes, read_labels
from bayesclf._tables.levels import codes_of
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import ClassWeight, Label, TableLike, Target, Weights
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.imputation.fitting import Incomplete
from bayesclf._workflow.imputation.mixture import Mixture
from bayesclf._workflow.training import SANDWICH, Training, with_notes
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import Engine
from bayesclf.priors import Normal

_NOT_ONE_MODEL = (
    "it needs one joint model. With more than two classes, use the logit link and "
    "multiclass='joint'."
)
_FIRST_INTERCEPT = (
    f"The first rows lacked a class, so the intercept's prior is Normal({WEAK}) and not flat."
)


class Updating(LinearEstimator):
    _belief: Belief | None = None  # where the predictor's draws would only approximate it

    def _no_updates(self) -> str | None:
        if self.kernel is not None:
            return "a kernel model is made of its training rows."
        if not self.__sklearn_is_fitted__() or self._has_effects():
            return None
        if isinstance(self._predictor, Mixture):
            return "it is a mixture of fits to imputed tables. For batches, use missing='indicate'."
        if not isinstance(predictor := self._predictor, Scores):
            return _NOT_ONE_MODEL
        if not _shares_coordinates(predictor, self._model) or _lacks_cells(self._encoder):
            return (
                "the version that saved this model did not keep what an update needs. Fit it again."
            )
        is_bare = isinstance(point := predictor.posterior, Point) and not (
            point.gaussian or point.deviations
        )
        return NO_COVARIANCE if is_bare else None

    def _require_updatable(self, X: TableLike) -> None:
        if self._has_effects():
            raise UnsupportedError(
                "partial_fit takes no groups or smooths, since no Gaussian describes their effects "
                "and sds together. Use fit."
            )
        if self.missing == "impute" and (gaps := self._gaps_in(X)):
            raise UnsupportedError(
                f"X has gaps in {_listing(gaps)}. Multiple imputation needs all the rows at once, so "
                "use fit, or missing='indicate'."
            )
        if self.weighting != "counts":
            raise UnsupportedError(
                "Sampling weights are scaled to the whole sample, which no batch knows. Use fit."
            )

    def _keep(
        self,
        encoder: object,
        predictor: Predictor,
        training: Training,
        known: Attributes,
        complete: bool = True,
    ) -> Self:
        """An update starts from the curvature, which a sandwich does not show."""
        model, is_sandwich = training.model, SANDWICH in predictor.posterior.diagnostics.notes
        if is_sandwich and isinstance(model, Model) and isinstance(predictor, Scores):
            is_small = predictor.theta.size <= MOST_DENSE
            if is_small and not (model.terms.varying or model.kernel or training.parts):
                plain, total = model.predictor(training.posterior), known["_seen"].fitted.sum()
                with suppress(UnsupportedError):
                    known = known | {"_belief": Belief.of_posterior(plain, model, total)}
        return super()._keep(encoder, predictor, training, known, complete)

    def _fit_first(self, X: TableLike, y: Target | None, sample_weight: Weights) -> Self:
        self.fit(X, y, sample_weight)
        for name in {"_training", "_conditions"} & set(vars(self)):
            setattr(self, name, None)
        return self

    def _batch(
        self, X: TableLike, y: Target | None, weights: Weights
    ) -> tuple[TrainingRows, Array]:
        """And its targets."""
        return (rows := self._rows(self._input_table(X), y, weights)), rows.y

    def _checked(self, belief: Belief, batch: Rows, is_same: bool, vector: Array) -> Attributes:
        """What to remember of a check on the update to ``vector``. An exact one needs none."""
        return {}

    def _grown(self, rows: TrainingRows, engine: Engine, share: float) -> Encoder | FormulaEncoder:
        """The encoder, with the new levels and gaps of rows that hold ``share`` of all the weight."""
        if rows.structure is None:
            grown = self._encoder.grown(rows.table, rows.weights, share)
            return self._marking(grown, engine, self._model.spec)
        totals = np.bincount(rows.place, rows.weights)
        return grown_formula(self._encoder, rows.structure, rows.table, totals, share)

    def _continue(self, X: TableLike, y: Target | None, sample_weight: Weights) -> Self:
        old, seen = self._model, self._seen
        (rows, targets), engine = self._batch(X, y, sample_weight), continuing(self.inference_, old)
        earlier = float(seen.fitted.sum()) if seen else 1e3
        share = rows.weights.sum() / (rows.weights.sum() + earlier)
        encoder = self._grown(rows, engine, share)
        matrix = encoder.transform(rows.table)[rows.place]
        columns = self._columns(encoder, matrix, rows, engine, old.likelihood, old.spec)
        growth = Growth.of(old, self._encoder, encoder, columns, matrix.shape[1])
        require_small(len(columns.terms.origin()), old)
        belief = self._belief or Belief.of_posterior(self._predictor, old, earlier)
        model, belief = growth(belief, matrix, targets, rows.weights)
        batch, rng = model.rows(matrix, targets, rows.weights), generator(self.random_state)
        predictor, training, left = updated(model, belief, engine, batch, rng, earlier)
        kept = "classes_", "n_features_in_", "feature_names_in_", "_labels", "_gaps"
        fitted = {name: value for name, value in vars(self).items() if name in kept}
        fitted |= self._checked(belief, batch, model is old, vectors(predictor)[0])
        if left is not None:
            fitted["_belief"] = left
        if seen is not None:
            codes = targets if "classes_" in fitted else None
            fitted["_seen"] = seen.merged(rows.seen(codes, encoder, len(seen.counts)))
        prior, notes = self.prior_, input_notes(rows, encoder)
        self._keep(encoder, with_notes(predictor, notes), training, fitted, complete=False)
        self.prior_ = prior
        return self


class UpdatingClassifier(Updating, LinearClassifier):
    class_weight: ClassWeight
    _forecast: Forecast | None = None  # the one that the updates so far have missed by most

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
        rows lack any, and ordered ones must all be there. Rows must come in random order, and ones
        that plainly do not are refused.
        """
        self._require_updatable(X)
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
        likelihood, spec = self._likelihood(Outcomes(classes, declared_order(rows.outcome)), engine)
        if likelihood.n_classes < len(classes):
            raise _NotOneModelError(f"partial_fit is not possible: {_NOT_ONE_MODEL}")
        if len(found) == len(classes):
            return self._fit_first(X, y, weights)
        if likelihood.site is not None:
            raise ValueError(
                f"These rows have only {_listing(found)} of the ordered classes, which leaves some "
                "cutpoints unknown. Start with rows that have every class."
            )
        is_flat = spec.intercept is not None and not spec.intercept._proper and engine._uses_prior
        spec = replace(spec, intercept=Normal(WEAK, standardize=True)) if is_flat else spec
        (encoder, matrix), rng = self._encoded(rows, engine), generator(self.random_state)
        columns = self._columns(encoder, matrix, rows, engine, likelihood, spec)
        model, data = self._fitter(likelihood, columns, engine, rng).bound(
            matrix, codes, rows.weights
        )
        require_small(len(model.prior.loc), model)
        predictor, training, _ = updated(
            model, Belief.of_prior(model), continuing(engine, model), data.rows(model), rng
        )
        fitted = {"classes_": classes, "_seen": rows.seen(codes, encoder, len(classes))}
        fitted |= input_attributes(rows, encoder)
        if (incomplete := Incomplete.of(rows, codes, encoder, matrix)) is not None:
            fitted["_gaps"] = incomplete.without_gaps(False)
        notes = input_notes(rows, encoder) + ((_FIRST_INTERCEPT,) if is_flat else ())
        return self._keep(encoder, with_notes(predictor, notes), training, fitted, complete=False)

    def _batch(
        self, X: TableLike, y: Target | None, weights: Weights
    ) -> tuple[TrainingRows, Array]:
        rows = self._rows(self._input_table(X), y, weights, self._class_weight(self.classes_))
        return rows, _codes(rows, self.classes_)

    def _checked(self, belief: Belief, batch: Rows, is_same: bool, vector: Array) -> Attributes:
        inflation = _class_factors(self.class_weight, self.classes_).max(initial=1.0)
        forecasts = [Forecast.of(belief, batch, self._model.likelihood.n_scores, inflation)]
        if is_same and self._forecast is not None:
            forecasts.append(self._forecast)
        return {"_forecast": worst_forecast(forecasts, vector)}


def _shares_coordinates(predictor: Scores, model: Model) -> bool:
    """A file of format 2 may hold its predictor in the user's own units."""
    one, other = (
        [*own.basis.center, *own.basis.multiplier, own.likelihood.center, own.likelihood.unit]
        for own in (predictor, model)
    )
    return one == other


def _lacks_cells(encoder: object) -> bool:
    """A file of format 2 does not say which cells were empty."""
    return (
        isinstance(encoder, FormulaEncoder) and bool(encoder.aliased) and encoder.repeated is None
    )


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
