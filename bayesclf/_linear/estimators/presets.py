"""Logistic regression and the SVM: ``LossClassifier`` in their own customary terms."""

import math
from typing import Literal

from bayesclf import losses
from bayesclf._base import check_number, check_option
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._linear.estimators.updating import UpdatingClassifier
from bayesclf._linear.prior import PriorArgument, ScalePriorArgument
from bayesclf._types import (
    Categorical,
    ClassWeight,
    Missing,
    MulticlassName,
    RandomState,
    Rank,
    Weighting,
)
from bayesclf.inference import InferenceArgument
from bayesclf.kernels._given import KernelArgument
from bayesclf.priors import Normal, Prior

LINKS = {"logit": losses.Logistic, "probit": losses.Probit, "cloglog": losses.Cloglog}
_HINGES = {"hinge": losses.Hinge, "squared_hinge": losses.SquaredHinge}


class LogisticRegression(UpdatingClassifier, LossClassifier):
    """P(y = classes_[1]) = link⁻¹(w·x + b), with w drawn from the prior, under any engine.

    More than two classes get a softmax under the logit link.

    Parameters
    ----------
    prior : "auto", "weak", an object of ``bayesclf.priors``, or a dict of them by column name with
        "*" for the rest. "auto" learns a scale for each column under heavy tails; for a loss that
        is no likelihood it is a standardised ``Normal(1)``. "weak" is
        ``Normal(2.5, standardize=True)``. A list gives one prior to each binary model of
        one-vs-rest.
    link : "logit", "probit" or "cloglog".

    The other parameters, and the attributes, are those of ``LossClassifier``.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [0], [1], [1], [1], [1]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> LogisticRegression(inference="ml").fit(X, y).predict_proba([[1]]).round(2)
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        prior: PriorArgument | list[PriorArgument] = "auto",
        *,
        link: Literal["logit", "probit", "cloglog"] = "logit",
        probability: bool = False,
        inference: InferenceArgument = "auto",
        kernel: KernelArgument | None = None,
        rank: Rank = "auto",
        fit_intercept: bool = True,
        intercept_prior: Prior | None = None,
        multiclass: MulticlassName = "auto",
        class_weight: ClassWeight = None,
        weighting: Weighting = "counts",
        categorical: Categorical = None,
        missing: Missing = "error",
        random_state: RandomState = None,
        keep_data: bool = True,
        formula: str | None = None,
        scale_prior: ScalePriorArgument = "auto",
    ) -> None:
        self.prior = prior
        self.link = link
        self.probability = probability
        self.inference = inference
        self.kernel = kernel
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.multiclass = multiclass
        self.class_weight = class_weight
        self.weighting = weighting
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior

    def _loss(self) -> losses.Loss:
        check_option("link", self.link, LINKS)
        return LINKS[self.link]()


class SVM(LossClassifier):
    """Minimises ½|w|² + C Σ_i loss_i, with an unpenalised intercept.

    It is ``LossClassifier(loss, prior=Normal(sqrt(C)))``, so the Bayesian engines work on it too.

    Parameters
    ----------
    C : the cost of a margin violation. ``inf`` asks for a hard margin.
    loss : "hinge" or "squared_hinge".
    standardize : penalise w per standard deviation of its column.

    The other parameters, and the attributes, are those of ``LossClassifier``.
    ``diagnostics_.duality_gap`` proves how close the objective is to its optimum.

    Examples
    --------
    >>> model = SVM().fit([[98], [99], [101], [102]], [0, 0, 1, 1])
    >>> round(model.margin_, 4), model.kkt()["place"].tolist()
    (2.0, ['beyond', 'on', 'on', 'beyond'])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: Literal["hinge", "squared_hinge"] | losses.Hinge | losses.SquaredHinge = "hinge",
        standardize: bool = False,
        probability: bool = False,
        inference: InferenceArgument = "auto",
        kernel: KernelArgument | None = None,
        rank: Rank = "auto",
        fit_intercept: bool = True,
        intercept_prior: Prior | None = None,
        multiclass: MulticlassName = "auto",
        class_weight: ClassWeight = None,
        weighting: Weighting = "counts",
        categorical: Categorical = None,
        missing: Missing = "error",
        random_state: RandomState = None,
        keep_data: bool = True,
        formula: str | None = None,
        scale_prior: ScalePriorArgument = "auto",
    ) -> None:
        self.C = C
        self.loss = loss
        self.standardize = standardize
        self.probability = probability
        self.inference = inference
        self.kernel = kernel
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.multiclass = multiclass
        self.class_weight = class_weight
        self.weighting = weighting
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data
        self.formula = formula
        self.scale_prior = scale_prior

    def _loss(self) -> losses.Loss:
        if type(self.loss) not in _HINGES.values():
            check_option("loss", self.loss, _HINGES)
        return losses._HardMargin() if math.inf == self.C else losses._resolve(self.loss)

    def _objective_unit(self) -> float:
        if math.inf == self.C:
            return 1.0
        check_number("C", self.C, above=0)
        return self.C

    def _prior(self) -> Normal:
        return Normal(math.sqrt(self._objective_unit()), standardize=self.standardize)
