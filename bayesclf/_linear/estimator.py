"""What linear estimators share: columns with priors, and coefficients with names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, check_option, is_instance
from bayesclf._core.problem import Traits
from bayesclf._core.results import Evidence
from bayesclf._linear.fit import Columns
from bayesclf._linear.kernel.fit import check_prior
from bayesclf._linear.mixed.effects import group_effects
from bayesclf._linear.mixed.fit import mixed_model
from bayesclf._linear.mixed.model import MixedModel, mixed_traits
from bayesclf._linear.mixed.predictor import SLOPE_AXIS, site_axes
from bayesclf._linear.model import LinearModel
from bayesclf._linear.prior import (
    WEAK,
    PriorSpec,
    ScalePriorArgument,
    assign,
    read_scale_prior,
    weak_for_auto,
)
from bayesclf._linear.scales.evidence import over_scales
from bayesclf._linear.shares import term_shares
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.table import formula_terms, table_terms
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder, imputation_remarks
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.encoder import FormulaEncoder, formula_table
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.outcome import Outcome
from bayesclf._tables.formula.structure import Structure
from bayesclf._tables.items import GramRows, Items, holds_items, item_table, own_items
from bayesclf._tables.labels import read_labels, read_numbers, read_weights
from bayesclf._tables.moments import Moments
from bayesclf._tables.partitions import is_dask, refuse
from bayesclf._tables.table import Table, read_table
from bayesclf._tables.training_rows import TrainingRows, used_gaps
from bayesclf._types import ArvizData, Missing, TableLike, Target, Weights
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.arviz import by_term
from bayesclf._workflow.classifier import Classifier
from bayesclf._workflow.estimator import Estimator, aligned_table, column_attributes
from bayesclf._workflow.shares import Shares
from bayesclf._workflow.simulation import simulate_prior
from bayesclf._workflow.training import Training
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import Engine
from bayesclf.kernels import Precomputed
from bayesclf.priors import Prior

_NEEDS_LIKELIHOOD = "Groups, smooths and offsets need one model with a likelihood, and no kernel."


class LinearEstimator(Estimator):
    prior: Any
    kernel: Any
    rank: Any
    fit_intercept: bool
    intercept_prior: Any
    categorical: Any
    missing: Missing
    formula: str | None
    scale_prior: ScalePriorArgument

    prior_: Prior | dict[str, Prior] | list[Prior | dict[str, Prior]]

    _model: Any
    _names: tuple[str, ...]
    _learned: bool

    def _prior(self) -> Any:
        wants_effects = self.formula is not None and self.kernel is None
        return weak_for_auto(self.prior) if wants_effects else self.prior

    def _formula(self) -> Formula | None:
        return None if self.formula is None else Formula.read(self.formula)

    def _has_intercept(self) -> bool:
        check_option("fit_intercept", self.fit_intercept, (True, False))
        if (formula := self._formula()) is None or formula.intercept:
            return self.fit_intercept
        if self.intercept_prior is not None:
            raise ValueError("intercept_prior is given, but the formula removes the intercept.")
        return False

    def _spec(self, weak: float = WEAK, part: int = 0) -> PriorSpec:
        """``part`` picks from a list of priors, one for each binary model of a reduction."""
        intercept, prior = self._has_intercept(), self._prior()
        read_scale_prior(self.scale_prior)
        prior = prior[part] if isinstance(prior, list) and prior and is_classifier(self) else prior
        spec = PriorSpec.read(prior, self.intercept_prior, intercept, weak)
        if self.kernel is not None:
            check_prior(spec)
        return spec

    def _is_mixed(self) -> bool:
        """Whether the formula has more than fixed terms."""
        formula = self._formula()
        return formula is not None and (formula.has_effects or formula.has_offset)

    def _mixed(
        self,
        fixed: LinearModel,
        encoder: object,
        matrix: Matrix,
        weights: Array,
        engine: Engine,
        outcome_sd: float = 1.0,
    ) -> MixedModel:
        if not isinstance(encoder, FormulaEncoder):
            return MixedModel(fixed, (), None, 0, engine._uses_prior)
        priors = read_scale_prior(self.scale_prior)
        return mixed_model(fixed, encoder, matrix, weights, priors, engine._uses_prior, outcome_sd)

    def _with_terms(self, traits: Traits) -> Traits:
        """Those of the fixed columns, changed by any kernel, offset, groups or smooths."""
        if self._is_mixed():
            if reason := self._no_likelihood() or (self.kernel is not None and "It has a kernel."):
                raise UnsupportedError(f"{_NEEDS_LIKELIHOOD} {reason}")
            formula = self._formula()
            return mixed_traits(traits, formula is not None and formula.has_effects)
        reason = "a kernel is a prior, and without it the model would fit any labels"
        return traits if self.kernel is None else replace(traits, no_likelihood_mode=reason)

    def _table(self, X: Any) -> Table:
        if self.formula is not None:
            if is_dask(X):
                raise refuse("A formula")
            if isinstance(self.kernel, Precomputed):
                raise UnsupportedError("A Gram matrix has no columns for a formula. Use only one.")
            return formula_table(X)
        if isinstance(self.kernel, Precomputed) and (shape := read_table(X).shape)[0] != shape[1]:
            raise ValueError(f"Precomputed needs a square Gram matrix in fit; got shape {shape}.")
        return read_table(X) if self.kernel is None else item_table(X)

    def _rows(
        self, X: object, y: object, sample_weight: object, class_weight: object = None
    ) -> TrainingRows:
        """The observations to fit. Without ``y``, the outcome is the formula's left side."""
        table = self._table(X)
        return TrainingRows.read(
            table,
            y,
            sample_weight,
            self._formula(),
            self.missing,
            numeric=not is_classifier(self),
            class_weight=class_weight,
            has_columns=self._has_columns(table),
        )

    def _has_columns(self, table: Table) -> bool:
        return not (isinstance(self.kernel, Precomputed) or holds_items(table))

    def _dropped(self, X: TableLike) -> dict[str, Array]:
        if self.missing != "drop":
            return {}
        table, formula = self._table(X), self._formula()
        structure = None if formula is None else Structure.of(formula, table.names)
        return used_gaps(table, structure) if self._has_columns(table) else {}

    def _columns(
        self, rows: TrainingRows, engine: Engine, spec: PriorSpec
    ) -> tuple[Encoder | FormulaEncoder | GramRows | Items, Matrix, Columns]:
        """An encoder, its matrix with a row for each observation, and the terms."""
        table = rows.table
        if rows.structure is not None:
            by_formula, matrix = rows.by_formula(self.categorical, self._has_intercept())
            columns = self._formula_columns(by_formula, matrix, rows.weights, engine, spec)
            return by_formula, matrix, columns
        if isinstance(self.kernel, Precomputed):
            diagonal = self.kernel.get_params()["diagonal"]
            return *GramRows.learn(table, rows.source, diagonal, not engine._is_point), Columns(
                spec
            )
        if holds_items(table):
            return Items(), own_items(table.values[:, 0]), Columns(spec)
        encoder = rows.plain_encoder(self.categorical)
        if self.kernel is not None:
            return encoder, encoder.transform(table), Columns(spec)
        encoder, columns = self._described(encoder, engine, spec, sparse.issparse(table.values))
        return encoder, encoder.transform(table), columns

    def _formula_columns(
        self, encoder: FormulaEncoder, X: Matrix, weights: Array, engine: Engine, spec: PriorSpec
    ) -> Columns:
        """Of the fixed terms."""
        if self.kernel is None:
            spec = _for_engine(spec, encoder, engine)
            if (terms := formula_terms(encoder, spec, X, weights)).recoding is None:
                spec = spec.by_columns()
                terms = formula_terms(encoder, spec, X, weights)
            return Columns(spec, terms, encoder.names)
        if not encoder.names:
            raise UnsupportedError("A kernel needs columns, and the formula has none. Add a term.")
        return Columns(spec)

    def _described(
        self, encoder: Encoder, engine: Engine, spec: PriorSpec, is_sparse: bool
    ) -> tuple[Encoder, Columns]:
        spec = _for_engine(spec, encoder, engine).by_columns()
        encoder, terms = self._terms(encoder, spec, is_sparse)
        return encoder, Columns(spec, terms, encoder.names, is_sparse)

    def _terms(self, encoder: Encoder, spec: PriorSpec, is_sparse: bool) -> tuple[Encoder, Terms]:
        return table_terms(encoder, spec, is_sparse)

    def _linear_attributes(
        self, encoder: Any, model: Any, coef: Callable[[], Array]
    ) -> dict[str, Any]:
        names, fixed = model.names, model.fixed if isinstance(model, MixedModel) else model
        common = {"prior_": fixed.reported_prior, "_encoder": encoder, "_names": names}
        common |= {
            "_model": model if isinstance(model, LinearModel | MixedModel) else None,
            "_learned": fixed.learns_scale,
        }
        if self.kernel is not None:
            return common | {"kernel_": model.kernel}
        return common | {"coef_": coef(), "coef_names_": np.array(names, dtype=object)}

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
        table, variables = self._table(X), self._encoder.variables
        weights = read_weights(sample_weight, table.shape[0])
        rows, values, counts = Outcome.of(Formula.read(variables.formula), table).observations(
            np.flatnonzero(weights), variables.constants, numeric=not is_classifier(self)
        )
        read = read_labels if is_classifier(self) else read_numbers
        return table.take(rows), read(values, len(values)), weights[rows] * counts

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
        return super()._remarks() + imputation_remarks(
            self._encoder.imputed() if has_columns else []
        )

    def _log_evidence(self, training: Training) -> Evidence:
        model = training.model
        is_one = isinstance(model, LinearModel) and not (training.parts or model.improper)
        if is_one and self._learned and not training.engine._is_point:
            return over_scales(training, self._model)
        return super()._log_evidence(training)

    def _no_program(self) -> str | None:
        return "it holds only a predictor." if vars(self).get("_model", True) is None else None

    def _features(self, X: object) -> Matrix:
        """New rows with a column for each coefficient. An unseen level is the average one."""
        self._fitted()
        if isinstance(encoder := self._encoder, Encoder):
            matrix = replace(encoder, marks_unseen=()).transform(aligned_table(self, X))
        else:
            matrix = self._matrix(X)
        return self._fixed().terms.features(matrix)[:, : len(self._names)]

    def _spreads(self) -> Array:
        """Of each coefficient's column: its sd, or the range of a two-valued one."""
        kept = self._kept("per_sd")
        features = self._fixed().terms.features(kept.X)[:, : len(self._names)]
        return Moments.of(features, kept.weights).spread

    def _fixed(self) -> LinearModel:
        return self._model.fixed if isinstance(self._model, MixedModel) else self._model

    @absent_if("_no_program")
    def numpyro_model(self, *, learn_scales: bool = False) -> Callable[..., None]:
        """The generative program ``(X, y=None)``, with this fit's prior, in the user's units.

        Its sites are those of ``to_arviz``, except that a formula's coefficients stay in one site,
        "coef". ``X`` is a table like the training one. A classifier's ``y`` holds indices into
        ``classes_``.

        Parameters
        ----------
        learn_scales : give the whole model of ``prior="auto"``, in which the scales are sites too.
        """
        self._fitted()
        fitted, encoder = self._model, self._encoder
        if isinstance(fitted, MixedModel):
            return lambda X, y=None: fitted.run(self._matrix(X), y, learn_scales)
        by_column = fitted.kernel is None and isinstance(encoder, Encoder)
        plain = by_column and not encoder.factors and encoder.medians is None

        def model(X: Any, y: Any = None) -> None:
            from bayesclf._linear.scales.program import with_drawn_scales

            traced = is_instance(X, "jax", "Array")  # whose values may not be known yet
            features = fitted.terms.features(X) if traced and plain else as_dense(self._features(X))
            program = (with_drawn_scales(fitted) if learn_scales else fitted).generative()
            program(features, y if y is None or is_instance(y, "jax", "Array") else np.asarray(y))

        return model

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
            coords[SLOPE_AXIS] = list(self._encoder.names[len(self._names) :])
        return coords

    def _notes(self) -> list[str]:
        if not self._learned or self.kernel is not None:
            return super()._notes()
        shared = any(getattr(term, "shares_unit", False) for term in self._fixed().terms.parts)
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
        tags.input_tags.allow_nan = self.missing == "impute"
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
        needed = {name.text for name in replace(formula, left=left.parts[1]).outcome_names}
        if not needed <= set(table.names):
            return None
        known = np.full(table.shape[0], True)
        if self.missing == "drop":  # as the fit did
            for rows in table.select(list(needed)).gaps().values():
                known[rows] = False
        trials = np.zeros(len(known))
        trials[known] = Outcome.trials(formula, table.take(np.flatnonzero(known)))
        return trials

    def _term_shares(self, X: Matrix) -> Shares | None:
        if self.kernel is not None:
            return None
        return term_shares(self._fitted(), self._encoder, self._fixed(), X)

    def _simulated(
        self, model: MixedModel, encoder: object, X: Matrix, draws: int, rng: Generator
    ) -> ArvizData:
        """The prior predictive distribution of a classifier, at encoded rows."""
        flat = ["intercept"] if model.fixed.has_flat_intercept else []
        if improper := [*flat, *model.improper]:
            raise UnsupportedError(
                f"Nothing can be drawn from the improper prior on {_listing(improper)}. Give each "
                "a proper one, such as intercept_prior=Normal(1.5, standardize=True)."
            )
        dims, coords = site_axes(model.likelihood, model.terms)
        coords["feature"] = list(model.fixed.names)
        data = simulate_prior(partial(model.run, X, None, True), draws, rng, dims, coords)
        if isinstance(encoder, FormulaEncoder) and self.kernel is None:
            return by_term(data, "prior", encoder.shown_terms())
        return data


def _for_engine(spec: PriorSpec, encoder: Encoder | FormulaEncoder, engine: Engine) -> PriorSpec:
    if engine._uses_prior:
        return spec
    assign(spec, encoder)  # a wrong name is still an error
    return spec.without_priors()


def input_attributes(rows: TrainingRows, encoder: object) -> dict[str, object]:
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
