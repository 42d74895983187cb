"""How a linear estimator reads its arguments and its table: as an encoder, terms and priors."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from scipy import sparse
from sklearn.base import is_classifier

from bayesclf._base import Array, Matrix, check_option
from bayesclf._linear.fitting.fit import Columns
from bayesclf._linear.fitting.kernel import check_prior
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.prior import (
    WEAK,
    PriorSpec,
    ScalePriorArgument,
    assign,
    leaves_rest_auto,
    read_scale_prior,
    weak_for_auto,
)
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.columns import Numeric
from bayesclf._linear.terms.formula import fixed_terms, varying_terms, with_pooling
from bayesclf._linear.terms.table import table_terms
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder, formula_table
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.structure import Structure
from bayesclf._tables.items import GramRows, Items, holds_items, item_table, own_items
from bayesclf._tables.table import Table, read_table
from bayesclf._tables.training_rows import TrainingRows, used_gaps
from bayesclf._types import Missing, TableLike, Weighting
from bayesclf._workflow.imputation.new_rows import OverGaps
from bayesclf.errors import UnsupportedError
from bayesclf.inference import Engine
from bayesclf.kernels import Precomputed
from bayesclf.priors import Normal

AnyEncoder = Encoder | FormulaEncoder | GramRows | Items

_parsed = lru_cache(maxsize=64)(Formula.read)


class Reading(OverGaps):
    prior: Any
    kernel: Any
    rank: Any
    fit_intercept: bool
    intercept_prior: Any
    categorical: Any
    missing: Missing
    weighting: Weighting
    formula: str | None
    scale_prior: ScalePriorArgument

    # The arguments

    def _prior(self) -> Any:
        wants_effects = self.formula is not None and self.kernel is None
        return weak_for_auto(self.prior) if wants_effects else self.prior

    def _formula(self) -> Formula | None:
        if self.formula is None:
            return None
        return (_parsed if isinstance(self.formula, str) else Formula.read)(self.formula)

    def _has_effects(self) -> bool:
        """Whether it has groups or smooths."""
        return (formula := self._formula()) is not None and formula.has_effects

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
        is_weakened = spec.default is not None and leaves_rest_auto(getattr(self, "prior", None))
        return replace(spec, may_pool=is_weakened)

    # The table

    def _table(self, X: Any) -> Table:
        if self.formula is not None:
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
            weighting=self.weighting,
            has_columns=self._has_columns(table),
        )

    def _has_columns(self, table: Table) -> bool:
        return not (isinstance(self.kernel, Precomputed) or holds_items(table))

    def _dropped(self, X: TableLike) -> dict[str, Array]:
        return self._gaps_in(X) if self.missing == "drop" else {}

    def _gaps_in(self, X: TableLike) -> dict[str, Array]:
        table, formula = self._table(X), self._formula()
        structure = None if formula is None else Structure.of(formula, table.names)
        return used_gaps(table, structure) if self._has_columns(table) else {}

    def _encoded(self, rows: TrainingRows, engine: Engine) -> tuple[AnyEncoder, Matrix]:
        """An encoder, and its matrix with a row for each observation."""
        table = rows.table
        if rows.structure is not None:
            return rows.roughly_filled().by_formula(self.categorical, self._has_intercept())
        if isinstance(self.kernel, Precomputed):
            diagonal = self.kernel.get_params()["diagonal"]
            return GramRows.learn(table, rows.source, diagonal, not engine._is_point)
        if holds_items(table):
            return Items(), own_items(table.values[:, 0])
        rows = rows.roughly_filled()
        encoder = self._marking(rows.plain_encoder(self.categorical), engine, self._spec())
        return encoder, encoder.transform(rows.table)

    def _marking(self, encoder: Encoder, engine: Engine, spec: PriorSpec) -> Encoder:
        """That also marks the unseen levels of the factors that model them."""
        if self.kernel is not None or not encoder.factors:
            return encoder
        return self._terms(encoder, _for_engine(spec, encoder, engine), False)[0]

    # The terms

    def _terms(self, encoder: Encoder, spec: PriorSpec, is_sparse: bool) -> tuple[Encoder, Terms]:
        return table_terms(encoder, spec, is_sparse)

    def _columns(
        self,
        encoder: object,
        X: Matrix,
        rows: TrainingRows,
        engine: Engine,
        likelihood: Likelihood,
        spec: PriorSpec,
    ) -> Columns:
        """The terms of the encoded ``rows`` ``X``, but for any kernel."""
        if not isinstance(encoder, FormulaEncoder):
            return self._plain_columns(encoder, engine, spec, sparse.issparse(rows.table.values))
        if encoder.offset is not None and likelihood.n_scores > 1:
            raise UnsupportedError(
                "An offset would move every class's score alike, and so do nothing. It needs two "
                "classes, or OrdinalRegression."
            )
        if self.kernel is not None:
            terms = _beside_kernel(encoder)
        else:
            spec = with_pooling(_for_engine(spec, encoder, engine), encoder)
            if (terms := fixed_terms(encoder, spec, X, rows.weights)).recoding is None:
                terms = fixed_terms(encoder, spec := spec.by_columns(), X, rows.weights)
        priors = read_scale_prior(self.scale_prior)
        if encoder.groups or encoder.smooths:
            varying = varying_terms(
                encoder, X, rows.weights, priors, engine._uses_prior, likelihood
            )
            terms = replace(terms, parts=terms.parts + varying)
        return Columns(spec, terms, encoder.names)

    def _plain_columns(
        self, encoder: object, engine: Engine, spec: PriorSpec, is_sparse: bool
    ) -> Columns:
        if self.kernel is not None or not isinstance(encoder, Encoder):
            return Columns(spec)
        spec = _for_engine(spec, encoder, engine).by_columns()
        return Columns(spec, self._terms(encoder, spec, is_sparse)[1], encoder.names, is_sparse)


def _for_engine(spec: PriorSpec, encoder: Encoder | FormulaEncoder, engine: Engine) -> PriorSpec:
    if engine._uses_prior:
        return spec
    assign(spec, encoder)  # a wrong name is still an error
    return spec.without_priors()


def _beside_kernel(encoder: FormulaEncoder) -> Terms:
    """The kernel reads the fixed columns, but for the smooths' straight lines."""
    width, count = len(encoder.names), encoder.n_hidden
    if width == count:
        raise UnsupportedError("A kernel needs columns, and the formula has none. Add a term.")
    lines = Numeric(width - count, width, prior=Normal(WEAK, standardize=True))
    return Terms((lines,) if count else (), offset=encoder.offset, n_slopes=count)
