"""Linear regression."""

import warnings
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from bayesclf._base import Array, Matrix, check_number, generator
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.problem import Traits
from bayesclf._linear.data import InMemory
from bayesclf._linear.estimator import LinearEstimator, input_attributes, input_notes
from bayesclf._linear.fit import fit_linear
from bayesclf._linear.kernel.fit import choose_rank, intercept_variance, on_features
from bayesclf._linear.kernel.learning import learn_kernel, target_evidence
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.mixed.fit import fit_mixed
from bayesclf._linear.prior import WEAK, PriorArgument, PriorSpec, ScalePriorArgument, mentions_weak
from bayesclf._linear.regression.model import RegressionModel, check_priors, traits_of
from bayesclf._linear.terms.scaled import column
from bayesclf._progress import shows_progress
from bayesclf._tables.labels import warn_if_reordered
from bayesclf._tables.moments import Moments
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import Categorical, Missing, RandomState, Rank, TableLike, Target, Weights
from bayesclf._workflow import uncertainty
from bayesclf._workflow.training import with_notes
from bayesclf.inference import ML, Exact, InferenceArgument
from bayesclf.kernels._features import KernelFeatures
from bayesclf.kernels._given import KernelArgument, as_kernel
from bayesclf.priors import Orthogonal, Prior


class LinearRegression(RegressorMixin, LinearEstimator):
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
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior

    def _traits(self) -> Traits:
        check_priors(self._spec())
        return self._with_terms(traits_of(self._spec()))

    @shows_progress
    def fit(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and numbers ``y``, which default to a formula's left side.

        A weight of k counts as k repeats of its row.
        """
        engine, rng = self._engine(), generator(self.random_state)
        rows = self._rows(X, y, sample_weight)
        target, weights = rows.y, rows.weights
        moments = Moments.of((target - self._offset(rows))[:, None], weights)
        known = self.noise_scale is not None
        center = float(moments.mean[0]) * self._has_intercept()
        unit = spread = float(np.hypot(moments.sd[0], moments.mean[0] - center)) or 1.0
        if self.noise_scale is not None:
            check_number("noise_scale", self.noise_scale, above=0)
            unit = self.noise_scale
        standard, likelihood, weak = (
            (target - center) / unit,
            Continuous(1.0 if known else None),
            WEAK,
        )
        if engine._uses_prior and mentions_weak(self._prior()):
            # A scale is in the units of y, or else of the noise.
            weak *= spread
            if not known and self._is_mixed():
                weak /= max(self._mixed_noise(X, y, sample_weight), 1e-6 * spread)
            elif not known:
                weak /= self._noise_guess(rows, spread)
        spec = self._spec(weak).transformed(1 / unit, 1 / unit if known else 1.0, -center / unit)
        encoder, matrix, columns = self._columns(rows, engine, spec)

        if self.kernel is None:
            data = InMemory.of(columns.terms, matrix, target, weights, columns.shared_unit)
            model = RegressionModel.of(
                columns.terms,
                likelihood,
                columns.spec,
                columns.names,
                data.moments,
                columns.shared_unit,
            )
        else:
            features = self._kernel_features(matrix, standard, weights, spec)
            model, data = on_features(
                RegressionModel, features, matrix, target, weights, likelihood, spec
            )
        model = replace(model, center=center, unit=unit, uses_prior=engine._uses_prior)
        if self._is_mixed():
            whole = self._mixed(model, encoder, matrix, weights, engine, spread)
            predictor, training = fit_mixed(
                whole, matrix, target, weights, engine, self.inference == "auto", rng
            )
        else:
            # Outside the rows' span the spread follows σ, which only the closed form accounts for.
            wide = engine._is_point and model.terms.width > MOST_DENSE
            spans = (isinstance(engine, Exact) or wide) and self.kernel is None
            predictor, training = fit_linear(model, data, engine, rng, MOST_DENSE * spans)
        estimate = predictor.estimate()
        return self._adopt(
            with_notes(predictor, input_notes(rows, encoder)),
            training,
            complete=True,
            **input_attributes(rows, encoder)
            | self._linear_attributes(encoder, training.model, lambda: estimate["coef"]),
            _seen=rows.seen(None, encoder),
            intercept_=float(estimate.get("intercept", 0.0)),
            noise_scale_=float(estimate.get(NOISE, unit)),
        )

    def _offset(self, rows: TrainingRows) -> Array | float:
        if not ((formula := self._formula()) and formula.has_offset):
            return 0.0
        with warnings.catch_warnings():  # the real fit gives the same ones
            warnings.simplefilter("ignore")
            encoder, matrix = rows.by_formula(self.categorical, self._has_intercept())
        return 0.0 if encoder.offset is None else column(matrix, encoder.offset)

    def _mixed_noise(self, X: TableLike, y: Target | None, sample_weight: Weights) -> float:
        """That of maximum likelihood, which groups can make far smaller than least squares' own."""
        with warnings.catch_warnings():  # the real fit gives the same ones
            warnings.simplefilter("ignore")
            plain = clone(self).set_params(inference=ML(tol=1e-2), keep_data=False)
            return plain.fit(X, y, sample_weight).noise_scale_

    def _noise_guess(self, rows: TrainingRows, spread: float) -> float:
        """That of least squares, or the ``spread`` of y where there are too few rows to tell."""
        y, weights, intercept = rows.y, rows.weights, self._has_intercept()
        plain = clone(self).set_params(
            prior=Orthogonal(1e4),
            intercept_prior=None,
            kernel=None,
            inference="map",
            keep_data=False,
        )
        with warnings.catch_warnings():  # the real fit gives the same ones
            warnings.simplefilter("ignore")
            residuals = y - plain.fit(rows.table, y, weights).predict(rows.table)
        left = weights.sum() - len(plain.coef_) - intercept
        return (
            max(float(np.sqrt(weights @ residuals**2 / left)), 1e-6 * spread)
            if left > 0
            else spread
        )

    def _kernel_features(
        self, X: Matrix, y: Array, weights: Array, spec: PriorSpec
    ) -> KernelFeatures:
        rank = choose_rank(self.rank, len(y), MOST_DENSE - 1)
        scale = spec.default.scale if spec.default else None
        kernel = learn_kernel(
            as_kernel(self.kernel)._copy(),
            X,
            y,
            weights,
            lambda rows: [target_evidence(y[rows], weights[rows], self.noise_scale is None)],
            scale,
            intercept_variance(spec),
        )
        return KernelFeatures.of(kernel, X, weights, rank)

    def predict(self, X: TableLike) -> Array:
        """The predicted mean of y for each row."""
        return self._answer(self._fitted().mean, X)

    def score(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> float:
        """The R² of ``predict``. ``y`` defaults to a formula's left side."""
        warn_if_reordered(X, y, "y")
        return super().score(*self._scored(X, y, sample_weight))

    def predict_latent(self, X: TableLike) -> tuple[Array, Array]:
        """The ``(mean, sd)`` of w·x + b, without the noise. The sd is NaN under ML and MAP."""
        return uncertainty.latent(self._fitted(), self._matrix(X))

    def predict_interval(self, X: TableLike, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed ``(lower, upper)`` for a new y, noise included. NaN under ML and MAP."""
        return uncertainty.interval(self._fitted(), self._matrix(X), prob)
