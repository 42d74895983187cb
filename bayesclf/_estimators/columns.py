"""What linear estimators share: columns with priors, and coefficients with names."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, check_option
from bayesclf._data.blocks import as_dense
from bayesclf._data.encoding import Encoder
from bayesclf._data.items import GramRows, Items, holds_items, item_table, own_items
from bayesclf._data.table import Table, read_table
from bayesclf._estimators.absent import absent_if
from bayesclf._estimators.base import Estimator
from bayesclf._fitting.kernel import check_prior
from bayesclf._models.linear.model import LinearModel
from bayesclf._models.linear.prior import PriorSpec, assign
from bayesclf._problems.problem import Traits
from bayesclf.inference import Engine
from bayesclf.kernels import Precomputed


class LinearEstimator(Estimator):
    prior: Any
    kernel: Any
    rank: Any
    fit_intercept: bool
    intercept_prior: Any
    categorical: Any
    missing: str

    _model: Any
    _names: tuple[str, ...]
    _learned: bool

    def _prior(self) -> Any:
        return self.prior

    def _spec(self) -> PriorSpec:
        check_option("fit_intercept", self.fit_intercept, (True, False))
        spec = PriorSpec.read(self._prior(), self.intercept_prior, self.fit_intercept)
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
        self, table: Table, weights: Array, source: Array, engine: Engine
    ) -> tuple[Any, Matrix, dict[str, Any]]:
        """An encoder, the encoded table, and the arguments of ``LinearModel.of`` that describe it.

        ``source`` is each row's position in the user's data.
        """
        spec = self._spec()
        if isinstance(self.kernel, Precomputed):
            diagonal = self.kernel.get_params()["diagonal"]
            return *GramRows.learn(table, source, diagonal, not engine._is_point), {"spec": spec}
        if holds_items(table):
            return Items(), own_items(table.values[:, 0]), {"spec": spec}
        encoder = Encoder.learn(table, weights, self.categorical, self.missing)
        return (
            encoder,
            encoder.transform(table),
            self._described(encoder, engine, sparse.issparse(table.values)),
        )

    def _described(self, encoder: Encoder, engine: Engine, is_sparse: bool) -> dict[str, Any]:
        spec = self._spec()
        which = assign(spec, encoder)
        if not engine._uses_prior:
            spec, which = spec.without_priors(), np.zeros_like(which)
        return {"spec": spec, "which": which, "names": encoder.names, "shared_scale": is_sparse}

    def _linear_attributes(
        self, encoder: Any, model: Any, coef: Callable[[], Array]
    ) -> dict[str, Any]:
        common = {"prior_": model.reported_prior, "_encoder": encoder, "_names": model.names}
        common |= {
            "_model": model if isinstance(model, LinearModel) else None,
            "_learned": model.learns_scale,
        }
        if self.kernel is not None:
            return common | {"kernel_": model.kernel}
        return common | {"coef_": coef(), "coef_names_": np.array(model.names, dtype=object)}

    def _matrix(self, X: Any) -> Matrix:
        self._fitted()
        return super()._matrix(X) if isinstance(self._encoder, Encoder) else self._encoder.read(X)

    def _no_program(self) -> str | None:
        return "it holds only a predictor." if vars(self).get("_model", True) is None else None

    @absent_if("_no_program")
    def numpyro_model(self) -> Callable[..., None]:
        """The generative program ``(X, y=None)``, with this fit's prior, in the user's units.

        Its sites are those of ``to_arviz``. ``X`` is a table like the training one. A
        classifier's ``y`` holds indices into ``classes_``.
        """
        self._fitted()
        program, lift = self._model.generative(), self._model.features

        def model(X: Any, y: Any = None) -> None:
            traced = hasattr(X, "aval")  # a JAX array, whose values may not be known yet
            plain = lift is None and not self._encoder.factors and self._encoder.medians is None
            matrix = X if traced and plain else self._matrix(X)
            program(
                as_dense(matrix) if lift is None else lift.mapped(matrix),
                y.to_numpy() if hasattr(y, "to_numpy") else y,
            )

        return model

    def _coords(self) -> dict[str, Any]:
        return super()._coords() | {"feature": list(self._names)}

    def _notes(self) -> list[str]:
        if not self._learned or self.kernel is not None:
            return []
        return [
            "The prior's scale was learned from the data (see prior_), which shrinks effects. To "
            "estimate them, give a prior of your own."
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, Precomputed)
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags
