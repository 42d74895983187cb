"""Linear regression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bayesclf._analysis import uncertainty
from bayesclf._base import Array, Matrix, check_number, generator
from bayesclf._data.labels import read_target, read_weights
from bayesclf._data.moments import Moments
from bayesclf._data.table import as_numbers
from bayesclf._estimators.base import column_attributes
from bayesclf._estimators.columns import LinearEstimator
from bayesclf._fitting.fit import fit
from bayesclf._fitting.kernel import choose_rank, intercept_variance, on_features
from bayesclf._fitting.kernel_learning import learn_kernel, target_evidence
from bayesclf._fitting.scale import ScalePath
from bayesclf._models.linear.prior import PriorSpec
from bayesclf._models.linear.regression import RegressionModel, check_priors, traits_of
from bayesclf._models.linear.regression_predictor import NOISE
from bayesclf._problems.linear import MOST_DENSE
from bayesclf._problems.problem import Traits
from bayesclf._problems.response import Continuous
from bayesclf.inference import Exact
from bayesclf.kernels._features import KernelFeatures
from bayesclf.kernels._given import as_kernel


class LinearRegression(RegressorMixin, LinearEstimator):
    """y = w·x + b + Normal noise. ML is least squares, MAP is ridge, and "auto" is exact.

    Parameters
    ----------
    prior : as for ``LogisticRegression``. With a known ``noise_scale`` σ its scale s is in the
        units of y, and the MAP is ``Ridge(alpha=σ²/s²)``. With inferred noise s is in units of σ,
        which keeps the posterior conjugate, and the MAP is ``Ridge(alpha=1/s²)``.
    noise_scale : the noise's standard deviation, or None to infer it under the prior 1/σ. With
        ``prior=Flat()`` the exact intervals are then the classical t intervals.
    The other parameters are those of ``LossClassifier``.

    Attributes
    ----------
    coef_, intercept_, noise_scale_ : the mode under ML and MAP, else the posterior mean.

    Examples
    --------
    >>> model = LinearRegression(inference="ml").fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> model.predict([[4]]).round(2)
    array([9.5])
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        noise_scale: float | None = None,
        inference: Any = "auto",
        kernel: Any = None,
        rank: Any = "auto",
        fit_intercept: bool = True,
        intercept_prior: Any = None,
        categorical: Any = None,
        missing: str = "error",
        random_state: Any = None,
        keep_data: bool = True,
    ) -> None:
        self.prior = prior
        self.noise_scale = noise_scale
        self.inference = inference
        self.kernel = kernel
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data

    def _traits(self) -> Traits:
        check_priors(self._spec())
        return self._with_kernel(traits_of(self._spec()))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` and numbers ``y``. A weight of k counts as k repeats of its row."""
        engine, rng, table = self._engine(), generator(self.random_state), self._table(X)
        target = as_numbers(pd.Series(read_target(y, table.shape[0])), "y")
        weights = read_weights(sample_weight, len(target))
        kept = np.flatnonzero(weights)
        if len(kept) < len(weights):
            table, target, weights = table.take(kept), target[kept], weights[kept]
        encoder, matrix, columns = self._columns(table, weights, kept, engine)

        moments, known = Moments.of(target[:, None], weights), self.noise_scale is not None
        center = float(moments.mean[0]) * self.fit_intercept
        unit = float(np.hypot(moments.sd[0], moments.mean[0] - center)) or 1.0
        if self.noise_scale is not None:
            check_number("noise_scale", self.noise_scale, above=0)
            unit = self.noise_scale
        columns["spec"] = columns["spec"].transformed(
            1 / unit, 1 / unit if known else 1.0, -center / unit
        )
        model: Any
        if self.kernel is None:
            # Outside the rows' span the spread follows σ, which only the closed form accounts for.
            spans = isinstance(engine, Exact) or (engine._is_point and matrix.shape[1] > MOST_DENSE)
            model = RegressionModel.of(
                matrix, weights, response=Continuous(), most_span=MOST_DENSE * spans, **columns
            )
        else:
            model = self._on_kernel(matrix, (target - center) / unit, weights, columns["spec"])
        model = replace(
            model, center=center, unit=unit, infers_noise=not known, uses_prior=engine._uses_prior
        )
        rows = model.rows(matrix, target, weights)
        if model.learns_scale:
            path = ScalePath(model, rows)
            model = path.at(path.best())
        predictor, training = fit(
            model, engine, matrix, target, weights, rng, model.bind_rows(rows)
        )
        estimate = predictor.estimate()
        return self._adopt(
            predictor,
            training,
            **column_attributes(table),
            **self._linear_attributes(encoder, model, lambda: estimate["coef"]),
            intercept_=float(estimate.get("intercept", 0.0)),
            noise_scale_=float(estimate.get(NOISE, unit)),
        )

    def _on_kernel(self, X: Matrix, y: Array, weights: Array, spec: PriorSpec) -> RegressionModel:
        rank = choose_rank(self.rank, len(y), MOST_DENSE - 1)
        scale = spec.rest.scale if spec.rest else None
        kernel = learn_kernel(
            as_kernel(self.kernel)._copy(),
            X,
            weights,
            lambda rows: [target_evidence(y[rows], weights[rows], self.noise_scale is None)],
            scale,
            intercept_variance(spec),
        )
        lift = KernelFeatures.of(kernel, X, weights, rank)
        return on_features(RegressionModel, lift, X, weights, Continuous(), spec)[0]

    def predict(self, X: Any) -> Array:
        """The predicted mean of y for each row."""
        return self._answer(self._fitted().mean, X)

    def predict_latent(self, X: Any) -> tuple[Array, Array]:
        """The ``(mean, sd)`` of w·x + b, without the noise. The sd is NaN under ML and MAP."""
        return uncertainty.latent(self._fitted(), self._matrix(X))

    def predict_interval(self, X: Any, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed ``(lower, upper)`` for a new y, noise included. NaN under ML and MAP."""
        return uncertainty.interval(self._fitted(), self._matrix(X), prob)
