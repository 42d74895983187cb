"""Regression for ordered classes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._core.problem import Traits
from bayesclf._core.results import Evidence
from bayesclf._linear.data import InMemory
from bayesclf._linear.estimator import LinearClassifier, input_attributes, input_notes
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS, Ordinal
from bayesclf._linear.mixed.fit import fit_mixed
from bayesclf._linear.mixed.model import MixedModel, mixed_traits
from bayesclf._linear.model import LinearModel, traits_of
from bayesclf._linear.presets import LINKS
from bayesclf._linear.prior import PriorArgument, ScalePriorArgument
from bayesclf._linear.scales.path import ScalePath
from bayesclf._progress import shows_progress
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import class_ranks, declared_order, find_classes
from bayesclf._tables.recoding import original_labels
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import (
    ArvizData,
    Categorical,
    ClassWeight,
    Label,
    Missing,
    RandomState,
    TableLike,
    Target,
    Weights,
)
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.training import Training, with_notes
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn
from bayesclf.inference import MAP, Engine, InferenceArgument
from bayesclf.losses import Loss
from bayesclf.priors import Flat, Jeffreys, Normal


class OrdinalRegression(LinearClassifier):
    """P(y ≤ k) = F(cutpoint_k - w·x), so a positive coefficient favours the later classes.

    Parameters
    ----------
    prior : as for ``LogisticRegression``.
    link : "logit" (proportional odds), "probit", or "cloglog" (proportional hazards).
    order : the classes from lowest to highest. The default is that of an ordered categorical, or
        of numbers. Text needs it stated, as does a categorical in scikit-learn's ensembles.
    intercept_prior : on each cutpoint: flat by default, or a ``Normal``.

    The other parameters are those of ``LossClassifier``.

    Attributes
    ----------
    order_ : the classes from lowest to highest. ``classes_`` is sorted, as ever, and the columns
        of ``predict_proba`` follow that.
    cutpoints_ : those between neighbours in ``order_``.
    coef_, coef_names_, prior_, inference_, diagnostics_ : as for ``LossClassifier``.

    Examples
    --------
    >>> X, y = [[0]] * 4 + [[1]] * 4, ["low", "low", "mid", "high", "low", "mid", "high", "high"]
    >>> model = OrdinalRegression(order=["low", "mid", "high"], inference="ml").fit(X, y)
    >>> model.coef_.round(2), model.cutpoints_.round(2)
    (array([[1.1]]), array([0. , 1.1]))
    """

    kernel = None
    fit_intercept = True

    order_: Array

    def __init__(
        self,
        prior: PriorArgument = "auto",
        *,
        link: Literal["logit", "probit", "cloglog"] = "logit",
        order: Sequence[Label] | None = None,
        inference: InferenceArgument = "auto",
        intercept_prior: Normal | Flat | None = None,
        class_weight: ClassWeight = None,
        categorical: Categorical = None,
        missing: Missing = "error",
        random_state: RandomState = None,
        keep_data: bool = True,
        formula: str | None = None,
        scale_prior: ScalePriorArgument = "auto",
    ) -> None:
        self.prior = prior
        self.link = link
        self.order = order
        self.inference = inference
        self.intercept_prior = intercept_prior
        self.class_weight = class_weight
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior

    def _loss(self) -> Loss:
        check_option("link", self.link, LINKS)
        return LINKS[self.link]()

    def _traits(self) -> Traits:
        spec, formula = self._spec(), self._formula()
        if spec.intercept is None:
            raise ValueError(
                "The cutpoints take the place of an intercept, so the formula cannot remove it. "
                "Leave out the 0 or -1."
            )
        if type(spec.intercept) not in (Normal, Flat) or isinstance(spec.default, Jeffreys):
            raise UnsupportedError(
                "OrdinalRegression has no Jeffreys prior, and its intercept_prior is Normal or Flat."
            )
        return mixed_traits(traits_of(self._loss(), spec), bool(formula and formula.has_effects))

    @shows_progress
    def fit(self, X: TableLike, y: Target | None = None, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``, which default to a formula's left side.

        A weight of k counts as k repeats of its row.
        """
        engine, rng = self._engine(), generator(self.random_state)
        rows = self._rows(X, y, sample_weight, self.class_weight)
        classes, codes = find_classes(rows.y)
        order = declared_order(rows.outcome) if self.order is None else self.order
        ranks = class_ranks(original_labels(classes, order), order)
        encoder, matrix, model = self._model_of(rows, ranks, engine)
        if model.fixed.learns_scale:
            model = _with_learned_scales(model, matrix, codes, rows.weights, rng)
        predictor, training = fit_mixed(
            model, matrix, codes, rows.weights, engine, self.inference == "auto", rng
        )
        if isinstance(encoder, Encoder):  # the predictor knows coefficients, and no unseen level
            encoder = replace(encoder, marks_unseen=())
        estimate = predictor.estimate()
        return self._adopt(
            with_notes(predictor, input_notes(rows, encoder)),
            training,
            complete=True,
            **input_attributes(rows, encoder)
            | self._linear_attributes(encoder, model, lambda: estimate["coef"][None]),
            _seen=rows.seen(codes, encoder),
            classes_=classes,
            order_=classes[np.argsort(ranks)],
            cutpoints_=estimate[CUTPOINTS],
        )

    def _model_of(
        self, rows: TrainingRows, ranks: Array, engine: Engine
    ) -> tuple[object, Matrix, MixedModel]:
        encoder, matrix, columns = self._columns(rows, engine, self._spec())
        spec, spread = columns.spec, math.inf
        if isinstance(own := spec.intercept, Normal):  # the intercept is minus the cutpoints' mean
            mean = Normal(own.scale / math.sqrt(len(ranks) - 1), -own.loc, own.standardize)
            spec, spread = replace(spec, intercept=mean), own.scale
        data = InMemory.of(columns.terms, matrix, rows.y, rows.weights, columns.shared_unit)
        likelihood = Ordinal(self._loss(), ranks, spread)
        fixed = LinearModel.of(
            columns.terms, likelihood, spec, columns.names, data.moments, columns.shared_unit
        )
        return encoder, matrix, self._mixed(fixed, encoder, matrix, rows.weights, engine)

    def _prior_predictive(
        self, X: TableLike, n_classes: int, draws: int, rng: Generator
    ) -> ArvizData:
        self._traits()
        table = self._table(X)
        rows = self._rows(table, np.zeros(table.shape[0], dtype=int), None)
        ranks = np.arange(n_classes if self.order is None else len(self.order))
        encoder, matrix, model = self._model_of(rows, ranks, MAP())
        return self._simulated(model, encoder, matrix, draws, rng)

    def _log_evidence(self, training: Training) -> Evidence:
        evidence = super()._log_evidence(training)
        if self._learned:
            _warn(
                "This evidence takes the prior's learned scales as known, which flatters the model. "
                "To compare models, state a prior such as 'weak'.",
                InferenceWarning,
            )
        return evidence

    def _coords(self) -> dict[str, list[object]]:
        names = [f"{low}|{high}" for low, high in pairwise(map(_text, self.order_.tolist()))]
        return super()._coords() | {"cutpoint": [*names]}

    def _score_labels(self) -> pd.Index | None:
        return super()._score_labels() if isinstance(self._predictor, Reweighted) else None

    def _subject(self, reference: int | None) -> list[str]:
        order = " < ".join(map(_text, self.order_.tolist()))
        return [f"A positive coefficient favours the later classes of {order}."]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags


def _text(label: object) -> str:
    return f"{label:.0f}" if isinstance(label, float) else str(label)


def _with_learned_scales(
    model: MixedModel, X: Matrix, y: Array, weights: Array, rng: Generator
) -> MixedModel:
    """As for two classes, with the gaps between the cutpoints held at those of a first fit."""
    cutpoints = MAP(tol=1e-2)._run(model.bind(X, y, weights), rng).estimate[CUTPOINTS]
    held = replace(model.fixed, likelihood=model.likelihood.at(cutpoints - cutpoints.mean()))
    learned, _ = ScalePath(held, held.rows(X, y, weights)).best()
    return replace(model, fixed=replace(learned, likelihood=model.likelihood))
