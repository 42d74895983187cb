"""Classifiers that put a loss and a prior on a linear score."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from bayesclf import losses
from bayesclf._analysis.simulation import simulate_prior
from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._data.blocks import as_dense
from bayesclf._data.encoding import Encoder
from bayesclf._data.table import Table, read_table
from bayesclf._estimators.classifier import Classifier, Labelled
from bayesclf._estimators.columns import LinearEstimator
from bayesclf._fitting.fit import fit
from bayesclf._fitting.scale import ScalePath, with_hyperprior
from bayesclf._fitting.tempering import choose_temperature
from bayesclf._models.linear.model import LinearModel, class_response, traits_of
from bayesclf._models.linear.scores import site_dims
from bayesclf._problems.linear import MOST_DENSE
from bayesclf._problems.problem import Traits
from bayesclf._problems.response import JOINT_FORMS
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import MAP, Engine, Laplace

_LINKS = {"logit": losses.Logistic, "probit": losses.Probit, "cloglog": losses.Cloglog}


class LinearClassifier(LinearEstimator, Classifier):
    """A subclass says which loss and which prior."""

    class_weight: Any

    def _loss(self) -> losses.Loss:
        raise NotImplementedError

    def _traits(self) -> Traits:
        return traits_of(self._loss(), self._spec())

    def _build(
        self, table: Table, weights: Array, n_classes: int, engine: Engine
    ) -> tuple[Encoder, Matrix, LinearModel]:
        """The model for these columns, with any learned scale still at its starting value."""
        encoder, matrix, columns = self._columns(table, weights, engine)
        response = class_response(self._loss(), n_classes, columns["spec"])
        # A mode alone is found faster in the columns than the rows' span can be built.
        most = 1000 if engine._is_point and columns["spec"].rest is not None else MOST_DENSE
        model = LinearModel.of(matrix, weights, response=response, most_span=most, **columns)
        return encoder, matrix, model

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        table = read_table(X)
        _, matrix, model = self._build(table, np.ones(table.shape[0]), n_classes, MAP())
        if improper := ["intercept"] * model.has_flat_intercept + list(model.improper):
            raise UnsupportedError(
                f"Nothing can be drawn from the improper prior on {_listing(improper)}. Give each "
                "a proper one, such as intercept_prior=Normal(1.5, standardize=True)."
            )
        program = partial(with_hyperprior(model), as_dense(matrix))
        return simulate_prior(program, draws, rng, site_dims(n_classes), {"feature": model.names})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        engine, rng = self._engine(), generator(self.random_state)
        data = Labelled.read(X, y, sample_weight, self.class_weight)
        encoder, matrix, model = self._build(data.table, data.weights, len(data.classes), engine)
        rows = model.rows(matrix, data.y, data.weights)
        if model.learns_scale:
            path = ScalePath(model, rows)
            log_score_sd = path.best()
            if self.inference == "auto" and engine == Laplace(correct_mean=True):
                log_score_sd, temperature = choose_temperature(path, log_score_sd)
                engine = Laplace(correct_mean=True, temperature=temperature)
            model = path.at(log_score_sd)
        problem = model.bind_rows(rows)
        predictor, training = fit(model, engine, matrix, data.y, data.weights, rng, problem)
        estimate, n_outputs = predictor.estimate(), model.response.basis.shape[1]
        return self._adopt(
            predictor,
            training,
            **data.attributes(),
            **self._linear_attributes(encoder, model),
            coef_=np.ascontiguousarray(estimate["coef"].T).reshape(n_outputs, -1),
            intercept_=np.reshape(estimate.get("intercept", np.zeros(n_outputs)), n_outputs),
        )

    def _notes(self) -> list[str]:
        notes = []
        if len(self.classes_) == 2:
            first, second = self.classes_.tolist()
            notes.append(f"The coefficients describe class {second!r}, against {first!r}.")
        elif self._model.response.n_scores < len(self.classes_):
            notes.append("Each coefficient compares a class with the average over all classes.")
        return notes + super()._notes()


class LogisticRegression(LinearClassifier):
    """Logistic, probit or complementary log-log regression, under any engine.

    P(y = classes_[1]) = link⁻¹(w·x + b), with w drawn from the prior. More than two classes get a
    softmax.

    Parameters
    ----------
    prior : "auto" (a standardised Normal whose scale is learned), an object of
        ``bayesclf.priors``, or a dict of them by column name with "*" for the rest.
    link : "logit", "probit" or "cloglog".
    inference : "auto", "ml", "map", "laplace", "vi", "mcmc", or an object of ``bayesclf.inference``.
    fit_intercept, intercept_prior : whether there is an intercept, and its prior (default flat).
    class_weight : None, "balanced", or a dict by label. It multiplies the rows' weights.
    categorical : names or positions of numeric columns to treat as categories.
    missing : "error", or "impute" for the median and an indicator.
    random_state : fixes every draw.
    keep_data : keep the training rows, for ``to_arviz``, ``log_evidence`` and ``check``.

    Attributes
    ----------
    coef_, intercept_ : in the user's units; the mode under ML and MAP, else the posterior mean.
    coef_names_ : the name of each coefficient, such as ``race[black]``.
    prior_, inference_ : the prior and the engine, with each "auto" resolved.
    diagnostics_ : how the fit went.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [0], [1], [1], [1], [1]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> LogisticRegression(inference="ml").fit(X, y).predict_proba([[1]]).round(2)
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        link: str = "logit",
        inference: Any = "auto",
        fit_intercept: bool = True,
        intercept_prior: Any = None,
        class_weight: Any = None,
        categorical: Any = None,
        missing: str = "error",
        random_state: Any = None,
        keep_data: bool = True,
    ) -> None:
        self.prior = prior
        self.link = link
        self.inference = inference
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.class_weight = class_weight
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data

    def _loss(self) -> losses.Loss:
        check_option("link", self.link, _LINKS)
        return _LINKS[self.link]()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = _LINKS.get(str(self.link)) in JOINT_FORMS
        return tags
