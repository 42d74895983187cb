"""What linear estimators share: columns with priors, and coefficients with names."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, check_option
from bayesclf._core.problem import Traits
from bayesclf._core.results import Evidence
from bayesclf._linear.fit import Columns
from bayesclf._linear.kernel.fit import check_prior
from bayesclf._linear.model import LinearModel
from bayesclf._linear.prior import WEAK, PriorSpec, assign
from bayesclf._linear.scales.evidence import over_scales
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.table import table_terms
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.items import GramRows, Items, holds_items, item_table, own_items
from bayesclf._tables.table import Table, read_table
from bayesclf._types import Missing
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.estimator import Estimator, aligned_table
from bayesclf._workflow.training import Training
from bayesclf.inference import Engine
from bayesclf.kernels import Precomputed


class LinearEstimator(Estimator):
    prior: Any
    kernel: Any
    rank: Any
    fit_intercept: bool
    intercept_prior: Any
    categorical: Any
    missing: Missing

    _model: Any
    _names: tuple[str, ...]
    _learned: bool

    def _prior(self) -> Any:
        return self.prior

    def _spec(self, weak: float = WEAK, part: int = 0) -> PriorSpec:
        """``part`` picks from a list of priors, one for each binary model of a reduction."""
        check_option("fit_intercept", self.fit_intercept, (True, False))
        prior = self._prior()
        prior = prior[part] if isinstance(prior, list) and prior and is_classifier(self) else prior
        spec = PriorSpec.read(prior, self.intercept_prior, self.fit_intercept, weak)
        if self.kernel is not None:
            check_prior(spec)
        return spec

    def _with_kernel(self, traits: Traits) -> Traits:
        reason = "a kernel is a prior, and without it the model would fit any labels"
        return traits if self.kernel is None else replace(traits, no_likelihood_mode=reason)

    def _table(self, X: Any) -> Table:
        if isinstance(self.kernel, Precomputed) and (shape := read_table(X).shape)[0] != shape[1]:
            raise ValueError(f"Precomputed needs a square Gram matrix in fit; got shape {shape}.")
        return read_table(X) if self.kernel is None else item_table(X)

    def _columns(
        self, table: Table, weights: Array, source: Array, engine: Engine, spec: PriorSpec
    ) -> tuple[Encoder | GramRows | Items, Matrix, Columns]:
        """An encoder, its table, and the terms. ``source`` is each row's place in the user's data."""
        if isinstance(self.kernel, Precomputed):
            diagonal = self.kernel.get_params()["diagonal"]
            return *GramRows.learn(table, source, diagonal, not engine._is_point), Columns(spec)
        if holds_items(table):
            return Items(), own_items(table.values[:, 0]), Columns(spec)
        encoder = Encoder.learn(table, weights, self.categorical, self.missing)
        if self.kernel is not None:
            return encoder, encoder.transform(table), Columns(spec)
        encoder, columns = self._described(encoder, engine, spec, sparse.issparse(table.values))
        return encoder, encoder.transform(table), columns

    def _described(
        self, encoder: Encoder, engine: Engine, spec: PriorSpec, is_sparse: bool
    ) -> tuple[Encoder, Columns]:
        if not engine._uses_prior:
            assign(spec, encoder)  # a wrong name is still an error
            spec = spec.without_priors()
        encoder, terms = self._terms(encoder, spec, is_sparse)
        return encoder, Columns(spec, terms, encoder.names, is_sparse)

    def _terms(self, encoder: Encoder, spec: PriorSpec, is_sparse: bool) -> tuple[Encoder, Terms]:
        return table_terms(encoder, spec, is_sparse)

    def _linear_attributes(
        self, encoder: Any, model: Any, coef: Callable[[], Array]
    ) -> dict[str, Any]:
        names = model.names
        common = {"prior_": model.reported_prior, "_encoder": encoder, "_names": names}
        common |= {
            "_model": model if isinstance(model, LinearModel) else None,
            "_learned": model.learns_scale,
        }
        if self.kernel is not None:
            return common | {"kernel_": model.kernel}
        return common | {"coef_": coef(), "coef_names_": np.array(names, dtype=object)}

    def _matrix(self, X: Any) -> Matrix:
        self._fitted()
        return super()._matrix(X) if isinstance(self._encoder, Encoder) else self._encoder.read(X)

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
            matrix = encoder.read(X)
        return self._model.terms.features(matrix)

    @absent_if("_no_program")
    def numpyro_model(self, *, learn_scales: bool = False) -> Callable[..., None]:
        """The generative program ``(X, y=None)``, with this fit's prior, in the user's units.

        Its sites are those of ``to_arviz``. ``X`` is a table like the training one. A
        classifier's ``y`` holds indices into ``classes_``.

        Parameters
        ----------
        learn_scales : give the whole model of ``prior="auto"``, in which the scales are sites too.
        """
        self._fitted()
        fitted = self._model
        plain = (
            fitted.kernel is None and not self._encoder.factors and self._encoder.medians is None
        )

        def model(X: Any, y: Any = None) -> None:
            from bayesclf._linear.scales.program import with_drawn_scales

            traced = hasattr(X, "aval")  # a JAX array, whose values may not be known yet
            features = fitted.terms.features(X) if traced and plain else as_dense(self._features(X))
            program = (with_drawn_scales(fitted) if learn_scales else fitted).generative()
            program(features, y.to_numpy() if hasattr(y, "to_numpy") else y)

        return model

    def _coords(self) -> dict[str, Any]:
        return super()._coords() | {"feature": list(self._names)}

    def _notes(self) -> list[str]:
        if not self._learned or self.kernel is not None:
            return []
        shared = any(getattr(term, "shares_unit", False) for term in self._model.terms.parts)
        return [
            "The prior's scales were learned from the data (see prior_), which shrinks weak effects "
            "most. prior='weak' shrinks them little."
            + " Sparse columns share one unit, which shrinks even the strong effects of rare ones."
            * shared
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, Precomputed)
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags
