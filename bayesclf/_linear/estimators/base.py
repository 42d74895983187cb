"""What every fitted linear estimator offers: coefficients with names, and its program."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import is_classifier
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, is_instance
from bayesclf._core.results import Evidence
from bayesclf._linear.estimators.fitting import Fitting, Outcomes
from bayesclf._linear.fitting.kernel import KernelFitter
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.effects import group_effects
from bayesclf._linear.predictors.parameters import SLOPE_AXIS, site_axes
from bayesclf._linear.predictors.shares import term_shares
from bayesclf._linear.scales.evidence import over_scales
from bayesclf._linear.terms.base import Slots
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder, imputation_remarks
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.encoder import FormulaEncoder, formula_table
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.outcome import Outcome, observed
from bayesclf._tables.moments import Moments
from bayesclf._tables.table import Table
from bayesclf._types import ArvizData, TableLike, Target, Weights
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.arviz import by_term
from bayesclf._workflow.built_in import BuiltIn
from bayesclf._workflow.classifier import Classifier
from bayesclf._workflow.estimator import aligned_table
from bayesclf._workflow.shares import Shares
from bayesclf._workflow.simulation import simulate_prior
from bayesclf._workflow.training import Training
from bayesclf.errors import DataWarning, InferenceWarning, UnsupportedError, _listing, _warn
from bayesclf.inference import MAP
from bayesclf.kernels import Precomputed
from bayesclf.priors import Prior


class LinearEstimator(Fitting):
    prior_: Prior | dict[str, Prior] | list[Prior | dict[str, Prior]]

    _model: Any
    _names: tuple[str, ...]
    _learned: bool

    def _matrix(self, X: Any) -> Matrix:
        self._fitted()
        has_columns = isinstance(self._encoder, Encoder | FormulaEncoder)
        return super()._matrix(X) if has_columns else self._encoder.read(X)

    def _input_table(self, X: TableLike) -> Table:
        return super()._input_table(X) if isinstance(self._encoder, Encoder) else formula_table(X)

    def _scored(
        self, X: TableLike, y: Target | None, sample_weight: Weights
    ) -> tuple[TableLike, Target, Weights]:
        """The arguments of ``score``, with a missing ``y`` read from the formula's left side."""
        self._fitted()
        if y is not None or not isinstance(self._encoder, FormulaEncoder):
            return X, cast(Target, y), sample_weight
        variables, is_numeric = self._encoder.variables, not is_classifier(self)
        formula = Formula.read(variables.formula)
        return observed(formula, self._table(X), sample_weight, variables.constants, is_numeric)

    def _term_shares(self, X: Matrix) -> Shares | None:
        return None if self.kernel is not None else term_shares(self._fitted(), self._encoder, X)

    def _term_levels(self, by_column: bool) -> dict[str, tuple[str, ...] | None] | None:
        apart = (by_column or isinstance(self._encoder, FormulaEncoder)) and self.kernel is None
        return self._encoder.shown_terms() if apart else None

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        if not isinstance(encoder := self._encoder, Encoder | FormulaEncoder):
            return [], {}
        return list(encoder.names), encoder.labels(X)

    def _prior_text(self) -> str:
        if self._learned:
            return "learned from the data"
        return text if len(text := repr(self.prior_)) <= 60 else "see prior_"

    def _remarks(self) -> list[str]:
        has_columns = isinstance(self._encoder, Encoder | FormulaEncoder)
        remarks = imputation_remarks(self._encoder.imputed() if has_columns else [])
        if isinstance(self._encoder, FormulaEncoder):
            remarks += self._encoder.group_remarks()
        return super()._remarks() + remarks

    def _log_evidence(self, training: Training) -> Evidence:
        model = training.model
        is_one = isinstance(model, Model) and not (training.parts or model.improper)
        if not (is_one and self._learned) or training.engine._is_point:
            return super()._log_evidence(training)
        if not (self._model.terms.varying or self._model.likelihood.absorbs_intercept):
            return over_scales(training, self._model)
        _warn(
            "This evidence takes the prior's learned scales as known, which flatters the model. "
            "To compare models, state a prior such as 'weak'.",
            InferenceWarning,
        )
        return super()._log_evidence(training)

    def _no_program(self) -> str | None:
        return "it holds only a predictor." if vars(self).get("_model", True) is None else None

    def _averaged(self, X: object) -> Matrix:
        """New rows, encoded so that an unseen level is the average one."""
        self._fitted()
        if isinstance(encoder := self._encoder, Encoder):
            return replace(encoder, marks_unseen=()).transform(aligned_table(self, X))
        return self._matrix(X)

    def _features(self, X: object) -> Matrix:
        """The same, with a column for each coefficient."""
        return self._model.terms.features(self._averaged(X))[:, : len(self._names)]

    def _spreads(self) -> Array:
        """Of each coefficient's column: its sd, or the range of a two-valued one."""
        kept = self._kept("per_sd")
        features = self._model.terms.features(kept.X)[:, : len(self._names)]
        return Moments.of(features, kept.weights).spread

    @absent_if("_no_program")
    def numpyro_model(self, *, learn_scales: bool = False) -> Callable[..., None]:
        """The generative program ``(X, y=None)``, with this fit's prior, in the user's units.

        Its sites are those of ``to_arviz``, except that a formula's coefficients stay in one site,
        "coef". ``X`` is a table like the training one. A classifier's ``y`` holds indices into
        ``classes_``. ``NumPyroClassifier`` can fit it as it is.

        Parameters
        ----------
        learn_scales : give the whole model of ``prior="auto"``, in which the scales are sites too.
        """
        self._fitted()
        light, encoder = self._light(), self._encoder
        columns = encoder.columns_read()[0] if isinstance(encoder, Encoder | FormulaEncoder) else ()
        is_numeric = not (isinstance(encoder, FormulaEncoder) or getattr(encoder, "factors", None))
        run = partial(_run, self._model, learn_scales=learn_scales)
        return BuiltIn(light._program_rows, run, columns, is_numeric)

    def _program_rows(self, X: TableLike) -> "ProgramRows":
        encoder = self._encoder
        by_column = self._model.kernel is None and isinstance(encoder, Encoder)
        plain = by_column and not encoder.factors and encoder.medians is None
        is_traced = plain and is_instance(X, "jax", "Array")  # its values may not be known yet
        return _program_rows(self._model, X if is_traced else self._averaged(X))

    def group_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """A frame by group, level and term: ``estimate``, ``sd``, ``lower`` and ``upper``.

        Each is the level's departure from the coefficient of the same name, and the term "1" is
        the intercept. With more than two unordered classes there is a row for each. Under ML and
        MAP they are modes given the other parameters, whose uncertainty is then left out.
        """
        return group_effects(self._fitted(), prob, self._coords().get("class"))

    def _coords(self) -> dict[str, Any]:
        coords = super()._coords() | {"feature": list(self._names)}
        if isinstance(self._encoder, FormulaEncoder) and self._encoder.n_hidden:
            coords[SLOPE_AXIS] = list(self._encoder.names[-self._encoder.n_hidden :])
        return coords

    def _notes(self) -> list[str]:
        if not self._learned or self.kernel is not None:
            return super()._notes()
        shared = any(getattr(term, "shares_unit", False) for term in self._model.terms.parts)
        note = (
            "The prior's scales were learned from the data (see prior_), which shrinks weak effects "
            "most. prior='weak' shrinks them little."
        )
        if shared:
            note += " Sparse columns share one unit, which shrinks even the strong effects of rare ones."
        return [*super()._notes(), note]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, Precomputed)
        tags.input_tags.allow_nan = self.missing in ("impute", "indicate")
        return tags


class LinearClassifier(LinearEstimator, Classifier):
    def score(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> float:
        """The accuracy of ``predict``. ``y`` defaults to a formula's left side."""
        return super().score(*self._scored(X, y, sample_weight))

    def _trials(self, table: Table) -> Array | None:
        if not isinstance(self._encoder, FormulaEncoder) or self._seen is None:
            return None
        formula = Formula.read(self._encoder.variables.formula)
        left = formula.left
        # A y that is passed to fit replaces the left side, and then a row is one observation.
        if left is None or not left.calls("p") or self._seen.outcome != label(left):
            return None
        counted = replace(formula, left=left.parts[1]).outcome_names
        needed = dict.fromkeys(name.text for name in counted)
        if lacking := [name for name in needed if name not in table.names]:
            _warn(
                f"X lacks {_listing(lacking)}, for the trials of {label(left)}, so its rows count "
                "equally in this average. Add that to X, or pass sample_weight.",
                DataWarning,
            )
            return None
        known = np.full(table.shape[0], True)
        if self.missing == "drop":  # as the fit did
            for rows in table.select(list(needed)).gaps().values():
                known[rows] = False
        trials = np.zeros(len(known))
        trials[known] = Outcome.trials(formula, table.take(np.flatnonzero(known)))
        return trials

    def _prior_predictive(
        self, X: TableLike, n_classes: int, draws: int, rng: Generator
    ) -> ArvizData:
        if reason := self._no_likelihood():
            raise UnsupportedError(f"There are no labels to simulate: {reason}")
        self._traits()
        table, engine = self._table(X), MAP()
        rows = self._rows(table, np.zeros(table.shape[0], dtype=int), None)
        encoder, matrix = self._encoded(rows, engine)
        likelihood, spec = self._likelihood(Outcomes(np.arange(n_classes)), engine)
        if likelihood.n_classes < n_classes:
            raise UnsupportedError(
                "Separate binary fits have no joint multiclass form to simulate."
            )
        columns = self._columns(encoder, matrix, rows, engine, likelihood, spec)
        fitter = self._fitter(likelihood, columns, engine, rng)
        if isinstance(fitter, KernelFitter):
            kernel = fitter.kernel._plan(fitter.inputs(matrix), rows.weights).by_rule
            fitter = replace(fitter, kernel=kernel)
        model, bound = fitter.bound(matrix, rows.y, rows.weights)
        model = fitter.guarded(model, bound, bound.rows(model))
        flat = ["intercept"] if model.has_flat_intercept else []
        if improper := [*flat, *model.improper]:
            raise UnsupportedError(
                f"Nothing can be drawn from the improper prior on {_listing(improper)}. Give each "
                "a proper one, such as intercept_prior=Normal(1.5, standardize=True)."
            )
        dims, coords = site_axes(model.likelihood, model.terms)
        coords["feature"] = list(model.terms.names(model.encoded))
        program = partial(_run, model, _program_rows(model, matrix), None, True)
        data = simulate_prior(program, draws, rng, dims, coords)
        if isinstance(encoder, FormulaEncoder) and self.kernel is None:
            return by_term(data, "prior", encoder.shown_terms())
        return data


ProgramRows = tuple[Array, Array | None, tuple[Slots, ...]]  # features, offsets and slots


def _program_rows(model: Model, X: Matrix) -> ProgramRows:
    terms, slots = model.terms, model.terms.slots(X)
    for spread, (codes, _) in zip(terms.spreads, slots, strict=True):
        if codes is not None and (codes < 0).any():
            raise ValueError(
                f"Row {np.argmax(codes < 0)} has a new or missing level of {spread.name!r}, for "
                "which the program has no site. The predict methods integrate over it."
            )
    return as_dense(terms.features(X)), terms.offsets(X), slots


def _run(model: Model, rows: ProgramRows, y: Array | None, learn_scales: bool) -> None:
    """The model's program. ``learn_scales`` draws those of ``prior="auto"`` too."""
    from bayesclf._linear.scales.program import with_drawn_scales

    program = (with_drawn_scales(model) if learn_scales else model).generative()
    program(rows[0], y, offset=rows[1], slots=rows[2])
