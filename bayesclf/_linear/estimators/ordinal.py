"""Regression for ordered classes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import clone
from sklearn.utils import Tags

from bayesclf._base import Array, Sites, check_option
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Traits
from bayesclf._linear.estimators.fitting import Attributes, Outcomes
from bayesclf._linear.estimators.presets import LINKS
from bayesclf._linear.estimators.updating import UpdatingClassifier
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS, Ordinal
from bayesclf._linear.models.model import Model
from bayesclf._linear.models.traits import more_than_scores
from bayesclf._linear.prior import PriorArgument, PriorSpec, ScalePriorArgument
from bayesclf._tables.labels import class_ranks
from bayesclf._tables.recoding import original_labels
from bayesclf._types import (
    ArvizData,
    Categorical,
    ClassWeight,
    Label,
    Missing,
    RandomState,
    Rank,
    TableLike,
    Weighting,
)
from bayesclf._workflow.imputation.mixture import parts_of
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.training import Training
from bayesclf.errors import UnsupportedError
from bayesclf.inference import Engine, InferenceArgument
from bayesclf.kernels._given import KernelArgument
from bayesclf.losses import Loss
from bayesclf.priors import Flat, Jeffreys, Normal


class OrdinalRegression(UpdatingClassifier):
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
    coef_, coef_names_, kernel_, prior_, inference_, diagnostics_ : as for ``LossClassifier``.

    Examples
    --------
    >>> X, y = [[0]] * 4 + [[1]] * 4, ["low", "low", "mid", "high", "low", "mid", "high", "high"]
    >>> model = OrdinalRegression(order=["low", "mid", "high"], inference="ml").fit(X, y)
    >>> model.coef_.round(2), np.diff(model.cutpoints_).round(2)
    (array([[1.1]]), array([1.1]))
    """

    fit_intercept = True
    _is_unordered = False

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
        weighting: Weighting = "counts",
        categorical: Categorical = None,
        missing: Missing = "error",
        random_state: RandomState = None,
        keep_data: bool = True,
        formula: str | None = None,
        scale_prior: ScalePriorArgument = "auto",
        kernel: KernelArgument | None = None,
        rank: Rank = "auto",
    ) -> None:
        self.prior = prior
        self.link = link
        self.order = order
        self.inference = inference
        self.intercept_prior = intercept_prior
        self.class_weight = class_weight
        self.weighting = weighting
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior
        self.kernel = kernel
        self.rank = rank

    def _loss(self) -> Loss:
        check_option("link", self.link, LINKS)
        return LINKS[self.link]()

    def _traits(self) -> Traits:
        spec = self._spec()
        if spec.intercept is None:
            raise ValueError(
                "The cutpoints take the place of an intercept, so the formula cannot remove it. "
                "Leave out the 0 or -1."
            )
        if type(spec.intercept) not in (Normal, Flat) or isinstance(spec.default, Jeffreys):
            raise UnsupportedError(
                "OrdinalRegression has no Jeffreys prior, and its intercept_prior is Normal or Flat."
            )
        return replace(super()._traits(), no_propagation=more_than_scores("the cutpoints"))

    def _likelihood(self, outcomes: Outcomes, engine: Engine) -> tuple[Ordinal, PriorSpec]:
        assert outcomes.classes is not None
        order = outcomes.order if self.order is None else self.order
        ranks = class_ranks(original_labels(outcomes.classes, order), order)
        spec, spread = self._spec(), math.inf
        if isinstance(own := spec.intercept, Normal):  # the intercept is minus the cutpoints' mean
            mean = Normal(own.scale / math.sqrt(len(ranks) - 1), -own.loc, own.standardize)
            spec, spread = replace(spec, intercept=mean), own.scale
        return Ordinal(self._loss(), ranks, spread), spec

    def _attributes(
        self, predictor: Predictor, training: Training, known: Attributes
    ) -> Attributes:
        assert isinstance(training.model, Model)
        assert isinstance(training.model.likelihood, Ordinal)
        order = known["classes_"][np.argsort(training.model.likelihood.ranks)]
        return self._estimates(predictor.estimate()) | {"order_": order}

    def _estimates(self, sites: Sites) -> Attributes:
        return {"coef_": np.atleast_2d(sites.get("coef", ())), "cutpoints_": sites[CUTPOINTS]}

    def _prior_predictive(
        self, X: TableLike, n_classes: int, draws: int, rng: Generator
    ) -> ArvizData:
        if self.order is None:
            return super()._prior_predictive(X, n_classes, draws, rng)
        return clone(self).set_params(order=None)._prior_predictive(X, len(self.order), draws, rng)

    def _coords(self) -> dict[str, list[object]]:
        names = [f"{low}|{high}" for low, high in pairwise(map(_text, self.order_.tolist()))]
        return super()._coords() | {"cutpoint": [*names]}

    def _score_labels(self) -> pd.Index | None:
        is_reweighted = isinstance(parts_of(self._predictor)[0], Reweighted)
        return super()._score_labels() if is_reweighted else None

    def _subject(self, reference: int | None) -> list[str]:
        order = " < ".join(map(_text, self.order_.tolist()))
        return [f"A positive coefficient favours the later classes of {order}."]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags


def _text(label: object) -> str:
    return f"{label:.0f}" if isinstance(label, float) else str(label)
