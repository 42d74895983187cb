"""What linear estimators share: columns with priors, and coefficients with names."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, check_option
from bayesclf._data.blocks import as_dense
from bayesclf._data.encoding import Encoder
from bayesclf._data.table import Table
from bayesclf._estimators.absent import absent_if
from bayesclf._estimators.base import Estimator
from bayesclf._models.linear.model import LinearModel
from bayesclf._models.linear.prior import PriorSpec, assign
from bayesclf.inference import Engine


class LinearEstimator(Estimator):
    prior: Any
    fit_intercept: bool
    intercept_prior: Any
    categorical: Any
    missing: str

    coef_names_: Array
    _model: LinearModel

    def _prior(self) -> Any:
        return self.prior

    def _spec(self) -> PriorSpec:
        check_option("fit_intercept", self.fit_intercept, (True, False))
        return PriorSpec.read(self._prior(), self.intercept_prior, self.fit_intercept)

    def _columns(
        self, table: Table, weights: Array, engine: Engine
    ) -> tuple[Encoder, Matrix, dict[str, Any]]:
        """The encoded table, and the arguments of ``LinearModel.of`` that describe its columns."""
        spec = self._spec()
        encoder = Encoder.learn(table, weights, self.categorical, self.missing)
        matrix, outputs = encoder.transform(table), encoder.outputs()
        which = assign(spec, encoder.columns, outputs)
        if not engine._uses_prior:
            spec, which = spec.without_priors(), np.zeros_like(which)
        names, shared = (
            tuple(name for group in outputs for name in group),
            sparse.issparse(table.values),
        )
        return (
            encoder,
            matrix,
            {"spec": spec, "which": which, "names": names, "shared_scale": shared},
        )

    def _linear_attributes(self, encoder: Encoder, model: LinearModel) -> dict[str, Any]:
        return {
            "coef_names_": np.array(model.names, dtype=object),
            "prior_": model.reported_prior,
            "_encoder": encoder,
            "_model": model,
        }

    def _no_program(self) -> str | None:
        return None

    @absent_if("_no_program")
    def numpyro_model(self) -> Callable[..., None]:
        """The generative program ``(X, y=None)``, with this fit's prior, in the user's units.

        Its sites are those of ``to_arviz``. ``X`` is a table like the training one. A
        classifier's ``y`` holds indices into ``classes_``.
        """
        self._fitted()
        program = self._model.generative()

        def model(X: Any, y: Any = None) -> None:
            traced = hasattr(X, "aval")  # a JAX array, whose values may not be known yet
            plain = not self._encoder.factors and self._encoder.medians is None
            matrix = X if traced and plain else self._matrix(X)
            program(as_dense(matrix), y.to_numpy() if hasattr(y, "to_numpy") else y)

        return model

    def _coords(self) -> dict[str, Any]:
        return super()._coords() | {"feature": self.coef_names_.tolist()}

    def _notes(self) -> list[str]:
        if not self._model.learns_scale:
            return []
        return [
            "The prior's scale was learned from the data (see prior_), which shrinks effects. To "
            "estimate them, give a prior of your own."
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags
