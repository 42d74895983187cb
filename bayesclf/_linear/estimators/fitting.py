"""The ``fit`` of every linear estimator, to rows in memory or on Dask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.random import Generator
from sklearn.base import is_classifier

from bayesclf._base import Array, Matrix, Sites, check_option, generator
from bayesclf._core.predictor import Predictor, RowPredictor
from bayesclf._core.problem import Traits
from bayesclf._linear.estimators.partitioned import require_sums
from bayesclf._linear.estimators.reading import Reading
from bayesclf._linear.fitting.fit import Columns, Fitter
from bayesclf._linear.fitting.kernel import KernelFitter
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.models.data import InPartitions
from bayesclf._linear.models.model import Model
from bayesclf._linear.models.traits import traits_of
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.terms.base import column
from bayesclf._progress import shows_progress
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.labels import declared_order, find_classes, warn_if_redeclared
from bayesclf._tables.moments import Moments
from bayesclf._tables.partitions import is_dask, refuse
from bayesclf._tables.training_rows import MISSING, WEIGHTINGS, TrainingRows
from bayesclf._types import Label, TableLike, Target, Weights
from bayesclf._workflow.estimator import column_attributes
from bayesclf._workflow.imputation.fitting import Incomplete
from bayesclf._workflow.partitioned_encoders import learn_encoder, read_partitions, stand_in
from bayesclf._workflow.training import Training, with_notes
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import Engine
from bayesclf.kernels._given import as_kernel
from bayesclf.losses import Loss

Attributes = dict[str, Any]  # of a fitted estimator


@dataclass(frozen=True)
class Outcomes:
    """What a likelihood may need to know of all the rows' outcomes."""

    classes: Array | None = None  # sorted
    order: list[Label] | None = None  # that an ordered categorical declares
    n_rows: int = 0
    moments: Callable[[], Moments] | None = None  # of a number, less any offset
    given: tuple[object, ...] = ()  # the arguments of ``fit``


class Fitting(Reading):
    """A subclass gives ``_loss``, ``_likelihood`` and ``_estimates``."""

    def _loss(self) -> Loss | None:
        """None for a regression."""
        return None

    def _likelihood(self, outcomes: Outcomes, engine: Engine) -> tuple[Likelihood, PriorSpec]:
        """And the priors, in its unit."""
        raise NotImplementedError

    def _attributes(
        self, predictor: Predictor, training: Training, known: Attributes
    ) -> Attributes:
        """The subclass's own fitted ones, given those that are ``known``."""
        return self._estimates(predictor.estimate())

    def _estimates(self, sites: Sites) -> Attributes:
        """Those that hold the parameters' estimates. A kernel's "coef" may be lacking."""
        raise NotImplementedError

    def _traits(self) -> Traits:
        if self._has_effects() and (reason := self._no_likelihood()):
            raise UnsupportedError(
                f"The sds of groups and smooths are learned from one model's likelihood. {reason}"
            )
        traits = traits_of(self._loss(), self._spec(), self._has_effects())
        reason = "a kernel is a prior, and without it the model would fit any labels"
        return traits if self.kernel is None else replace(traits, no_likelihood_mode=reason)

    @shows_progress
    def fit(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and outcomes ``y``, which default to a formula's left side.

        A weight of k counts as k repeats of its row, unless ``weighting="sampling"``.
        """
        check_option("missing", self.missing, MISSING)
        check_option("weighting", self.weighting, WEIGHTINGS)
        engine, rng, given = self._engine(), generator(self.random_state), (X, y, sample_weight)
        if is_dask(X):
            return self._fit_partitions(given, engine, rng)
        rows = self._rows(*given, getattr(self, "class_weight", None))
        classes, targets = find_classes(rows.y) if is_classifier(self) else (None, rows.y)
        if classes is not None and self._is_unordered:
            warn_if_redeclared(rows.outcome, classes)
        encoder, matrix = self._encoded(rows, engine)
        outcomes = Outcomes(
            classes,
            declared_order(rows.outcome),
            len(targets),
            lambda: _moments(encoder, matrix, targets, rows.weights),
            given,
        )
        likelihood, spec = self._likelihood(outcomes, engine)
        columns = self._columns(encoder, matrix, rows, engine, likelihood, spec)
        fitter = self._fitter(likelihood, columns, engine, rng).learned(
            matrix, targets, rows.weights
        )
        predictor, training, known = self._fit_over_gaps(
            fitter, outcomes, encoder, matrix, targets, rows
        )
        known |= input_attributes(rows, encoder) | (
            {} if classes is None else {"classes_": classes}
        )
        known["_seen"] = rows.seen(None if classes is None else targets, encoder)
        return self._keep(
            encoder, with_notes(predictor, input_notes(rows, encoder)), training, known
        )

    _is_unordered = True

    def _fitter(
        self, likelihood: Likelihood, columns: Columns, engine: Engine, rng: Generator
    ) -> Fitter:
        common = likelihood, columns, engine, self.inference == "auto", rng
        if self.kernel is None:
            return Fitter(*common, keeps_rows=self.keep_data)
        kernel = as_kernel(self.kernel)._copy()
        return KernelFitter(*common, kernel, self.rank, keeps_rows=self.keep_data)

    def _fit_over_gaps(
        self,
        fitter: Fitter,
        outcomes: Outcomes,
        encoder: object,
        X: Matrix,
        y: Array,
        rows: TrainingRows,
    ) -> tuple[Predictor, Training, Attributes]:
        """``_fit_encoded``, and under missing="impute" of as many tables as that takes."""
        known: Attributes = {}

        def fit(
            X: Matrix, y: Array, rows: TrainingRows, settled: Training | None = None
        ) -> tuple[RowPredictor, Training]:
            *fitted, found = self._fit_encoded(
                fitter.holding(settled), outcomes, encoder, X, y, rows
            )
            known.update(found)
            return cast(tuple[RowPredictor, Training], tuple(fitted))

        if (incomplete := Incomplete.of(rows, y, encoder, X)) is None:
            return *fit(X, y, rows), known
        if not incomplete.shares:
            return *fit(X, y, rows), known | {"_gaps": incomplete.without_gaps(self.keep_data)}
        if self._no_likelihood():
            X, gaps = incomplete.at_means(fitter.rng)
            return *fit(X, y, rows), known | {"_gaps": gaps}
        predictor, training, gaps = incomplete.imputed(fit, fitter.rng, self.kernel is None)
        return predictor, training, {"_gaps": gaps, "_tasks": known.get("_tasks", [])}

    def _fit_encoded(
        self,
        fitter: Fitter,
        outcomes: Outcomes,
        encoder: object,
        X: Matrix,
        y: Array,
        rows: TrainingRows,
    ) -> tuple[Predictor, Training, Attributes]:
        return *fitter(X, y, rows.weights, rows.other_counts), {}

    def _fit_partitions(self, given: tuple[Any, Any, Any], engine: Engine, rng: Generator) -> Self:
        formula, is_numeric = self._formula(), not is_classifier(self)
        require_sums(self._loss(), self._spec(), engine, formula, self.kernel, self.missing)
        if self.weighting != "counts":
            raise refuse(f"weighting={self.weighting!r}")
        data = read_partitions(given, formula, is_numeric, getattr(self, "class_weight", None))
        encoder: Encoder | FormulaEncoder
        if formula is None:
            encoder = self._marking(learn_encoder(data, self.categorical), engine, self._spec())
        else:
            rows = stand_in(data, formula, self.categorical)
            encoder, matrix = rows.by_formula(self.categorical, self._has_intercept())
        encoded = data.parts.map(lambda part: (encoder.transform(part.table), part.y, part.weights))

        def moments() -> Moments:
            return encoded.map(lambda part: _moments(encoder, *part)).fold(Moments.merged)

        known = data.attributes
        outcomes = Outcomes(known.get("classes_"), data.order, 0, moments, given)
        likelihood, spec = self._likelihood(outcomes, engine)
        if formula is None:
            columns = self._plain_columns(encoder, engine, spec, data.is_sparse)
        else:
            columns = self._columns(encoder, matrix, rows, engine, likelihood, spec)
            known = known | input_attributes(rows, encoder)
        if likelihood.n_classes < len(known.get("classes_", ())):
            raise refuse("A multiclass reduction")
        fitter = self._fitter(likelihood, columns, engine, rng)
        parts = InPartitions(encoded.map(lambda part: fitter.data(*part)))
        weighted, factors = None, known["_seen"].fitted / known["_seen"].counts
        if not np.allclose(factors, 1):
            weighted = InPartitions(
                parts.parts.map(lambda own: replace(own, counts=own.weights / factors[own.y]))
            )
        fitted = fitter.finish(fitter.model(parts), parts, weighted)
        return self._keep(encoder, *fitted, known, complete=False)

    def _keep(
        self,
        encoder: object,
        predictor: Predictor,
        training: Training,
        known: Attributes,
        complete: bool = True,
    ) -> Self:
        model: Any = training.model
        fitted = known | {
            "prior_": model.reported_prior,
            "_encoder": encoder,
            "_names": model.names,
        }
        fitted |= {
            "_model": model if isinstance(model, Model) else None,
            "_learned": model.learns_scale,
        }
        fitted |= self._attributes(predictor, training, known)
        if self.kernel is None:
            fitted["coef_names_"] = np.array(model.names, dtype=object)
        else:
            fitted["kernel_"] = model.kernel
            del fitted["coef_"]
        return self._adopt(predictor, training, complete, **fitted)


def _moments(encoder: object, X: Matrix, y: Array, weights: Array) -> Moments:
    if isinstance(encoder, FormulaEncoder) and encoder.offset is not None:
        y = y - column(X, encoder.offset)
    return Moments.of(y[:, None], weights)


def input_attributes(rows: TrainingRows, encoder: object) -> Attributes:
    """What scikit-learn records about the columns. Of named ones, a formula needs only its own."""
    if isinstance(encoder, FormulaEncoder) and rows.table.given_names is not None:
        return column_attributes(rows.table.select([name.text for name in encoder.inputs]))
    return column_attributes(rows.table)


def input_notes(rows: TrainingRows, encoder: object) -> tuple[str, ...]:
    """What was left out of the fit, for its diagnostics."""
    if not isinstance(encoder, FormulaEncoder) or not encoder.aliased:
        return rows.notes
    return (
        *rows.notes,
        f"Some combinations of levels never occur, so {_listing(encoder.aliased)} cannot be "
        "estimated. The empty cells have no estimate, and predicting one gives a warning.",
    )
