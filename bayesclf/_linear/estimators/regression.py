"""Linear regression."""

import warnings
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from bayesclf._base import Array, Sites, check_number
from bayesclf._core.problem import Traits
from bayesclf._linear.estimators.fitting import Attributes, Outcomes
from bayesclf._linear.estimators.updating import Updating
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.prior import WEAK, PriorArgument, PriorSpec, ScalePriorArgument, mentions_weak
from bayesclf._tables.labels import warn_if_reordered
from bayesclf._tables.partitions import is_dask, lazily
from bayesclf._types import (
    Categorical,
    Missing,
    RandomState,
    Rank,
    TableLike,
    Target,
    Weighting,
    Weights,
)
from bayesclf._workflow import uncertainty
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.effects import Response
from bayesclf._workflow.questions import Answers
from bayesclf.errors import UnsupportedError
from bayesclf.inference import ML, Engine, InferenceArgument
from bayesclf.kernels._given import KernelArgument
from bayesclf.priors import Jeffreys, Orthogonal, Prior


class LinearRegression(RegressorMixin, Updating, Answers):
    """y = w·x + b + Normal noise. ML is least squares, MAP is ridge, and "auto" is exact.

    Parameters
    ----------
    prior : as for ``LogisticRegression``. With a known ``noise_scale`` σ its scale s is in the
        units of y, and the MAP is ``Ridge(alpha=σ²/s²)``. With inferred noise s is in units of σ,
        which keeps the posterior conjugate, and the MAP is ``Ridge(alpha=1/s²)``. "weak" is 2.5 sds
        of y for each sd of a column.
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

    coef_: Array

    _score_name = "prediction"

    def __init__(
        self,
        prior: PriorArgument = "auto",
        *,
        noise_scale: float | None = None,
        inference: InferenceArgument = "auto",
        kernel: KernelArgument | None = None,
        rank: Rank = "auto",
        fit_intercept: bool = True,
        intercept_prior: Prior | None = None,
        weighting: Weighting = "counts",
        categorical: Categorical = None,
        missing: Missing = "error",
        random_state: RandomState = None,
        keep_data: bool = True,
        formula: str | None = None,
        scale_prior: ScalePriorArgument = "auto",
    ) -> None:
        self.prior = prior
        self.noise_scale = noise_scale
        self.inference = inference
        self.kernel = kernel
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.weighting = weighting
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior

    def _traits(self) -> Traits:
        families = self._spec().families
        if not all(prior._smooth for prior in families):
            raise UnsupportedError(
                "LinearRegression takes Normal, Flat, StudentT and Horseshoe priors."
            )
        if any(isinstance(prior, Jeffreys) for prior in families):
            raise UnsupportedError("For linear regression, Jeffreys' prior is Flat(). Use that.")
        if self.noise_scale is not None:
            check_number("noise_scale", self.noise_scale, above=0)
        return super()._traits()

    def _likelihood(self, outcomes: Outcomes, engine: Engine) -> tuple[Continuous, PriorSpec]:
        assert outcomes.moments is not None
        moments, is_known = outcomes.moments(), self.noise_scale is not None
        center = float(moments.mean[0]) if self._has_intercept() else 0.0
        spread = float(np.hypot(moments.sd[0], moments.mean[0] - center)) or 1.0
        unit, weak = self.noise_scale or spread, WEAK * spread
        if engine._uses_prior and mentions_weak(self._prior()) and not is_known:
            weak /= max(self._noise_guess(outcomes, spread), 1e-6 * spread)  # a scale's unit
        likelihood = Continuous(1.0 if is_known else None, center, unit, spread / unit)
        return likelihood, self._spec(weak).transformed(
            1 / unit, 1 / likelihood.stretch, -center / unit
        )

    def _noise_guess(self, outcomes: Outcomes, spread: float) -> float:
        """That of least squares, or the ``spread`` of y where there are too few rows to tell.

        Groups can make it far smaller, so with those it is that of maximum likelihood.
        """
        plain = clone(self).set_params(keep_data=False, inference=ML(tol=1e-2))
        if self.missing == "impute":
            plain.set_params(missing="indicate")
        if not self._has_effects():
            plain.set_params(prior=Orthogonal(1e4), intercept_prior=None, inference="map")
        with warnings.catch_warnings():  # the real fit gives the same ones
            warnings.simplefilter("ignore")
            noise, count = plain.fit(*outcomes.given).noise_scale_, plain._seen.counts.sum()
        if self._has_effects():
            return noise
        left = count - len(plain.coef_) - self._has_intercept()
        return noise * np.sqrt((count + len(plain.coef_) + 1) / left) if left > 0 else spread

    def _estimates(self, sites: Sites) -> Attributes:
        return {
            "coef_": sites.get("coef"),
            "intercept_": float(sites.get("intercept", 0.0)),
            "noise_scale_": float(self.noise_scale or sites[NOISE]),
        }

    def _response(self) -> Response:
        return Response(f"predicted {(self._seen and self._seen.outcome) or 'y'}")

    @absent_if("_no_updates")
    def partial_fit(
        self, X: TableLike, y: Target | None = None, sample_weight: Weights = None
    ) -> Self:
        """Update with more rows, whose prior is the posterior so far. Under Normal priors that is exact.

        It continues from ``fit`` or a loaded file, takes new levels, and keeps no rows. The prior's
        scales and the columns' units stay as first learned.
        """
        self._require_updatable(X)
        if self.__sklearn_is_fitted__():
            return self._continue(X, y, sample_weight)
        return self._fit_first(X, y, sample_weight)

    def predict(self, X: TableLike) -> Array:
        """The predicted mean of y for each row."""
        self._fitted()
        if is_dask(X):
            return lazily(self._light().predict, X, (), float)
        return self._number_by_row(lambda predictor, rows: predictor.score(rows), X)

    def score(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> float:
        """The R² of ``predict``. ``y`` defaults to a formula's left side."""
        warn_if_reordered(X, y, "y")
        return super().score(*self._scored(X, y, sample_weight))

    def predict_latent(self, X: TableLike) -> tuple[Array, Array]:
        """The ``(mean, sd)`` of w·x + b, without the noise. The sd is NaN under ML and MAP."""
        return self._pair_by_row(uncertainty.latent, X)

    def predict_interval(self, X: TableLike, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed ``(lower, upper)`` for a new y, noise included. NaN under ML and MAP."""
        return self._pair_by_row(partial(uncertainty.interval, prob=prob), X)
