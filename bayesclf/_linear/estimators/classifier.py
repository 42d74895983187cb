"""A loss and a prior on a linear score. Logistic regression and the SVM are presets of it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from bayesclf import losses
from bayesclf._base import Array, Matrix, Sites, check_option
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Traits
from bayesclf._linear.estimators.base import LinearClassifier
from bayesclf._linear.estimators.fitting import Attributes, Outcomes
from bayesclf._linear.fitting.conditions import dual_attributes
from bayesclf._linear.fitting.fit import Fitter
from bayesclf._linear.fitting.kernel import MOST_JOINT_DUAL
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import JOINT_FORMS
from bayesclf._linear.models.traits import class_likelihood
from bayesclf._linear.prior import WEAK, PriorArgument, PriorSpec, ScalePriorArgument
from bayesclf._multiclass.calibration import calibrate
from bayesclf._multiclass.predictors import Calibrated, OneVsOne, OneVsRest, Reduction
from bayesclf._multiclass.reduction import REDUCTIONS, FitFunction, fit_reduction
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import (
    Categorical,
    ClassWeight,
    Missing,
    MulticlassName,
    RandomState,
    Rank,
    Weighting,
)
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.training import Training, with_notes
from bayesclf.errors import UnsupportedError
from bayesclf.inference import Engine, InferenceArgument
from bayesclf.kernels._given import KernelArgument
from bayesclf.losses import LossArgument
from bayesclf.priors import Normal, Orthogonal, Prior

_BY_PAIRS = (
    f"A joint kernel SVM takes up to {MOST_JOINT_DUAL:,} multipliers, one for each row and rival class. "
    "This one has more, so 'auto' fitted each pair of classes. multiclass='joint' insists on one model."
)
_ORDERED = (
    "The classes are an ordered categorical, and this model ignores their order. "
    "OrdinalRegression uses it."
)


class LossClassifier(LinearClassifier):
    """Minimises, or integrates over, E = Σ_i weight_i loss(y_i, w·x_i + b) - log prior(w).

    Where the loss is no likelihood, the Bayesian engines give the generalised posterior exp(-E).

    Parameters
    ----------
    loss : a name or an object of ``bayesclf.losses``.
    prior : "auto", "weak", an object of ``bayesclf.priors``, or a dict of them by column name with
        "*" for the rest. "auto" learns a scale for each column under heavy tails; for a loss that
        is no likelihood it is a standardised ``Normal(1)``. "weak" is
        ``Normal(2.5, standardize=True)``. A list gives one prior to each binary model of
        one-vs-rest.
    probability : for a loss that gives no probabilities, fit a temperature by cross-validation.
    inference : "auto", "ml", "map", "laplace", "ep", "vi", "mcmc", or an object of
        ``bayesclf.inference``.
    kernel : an object of ``bayesclf.kernels`` or a function ``k(X, Z)``. The score then has prior
        covariance s²·k, ``kernel_`` reports the kernel, and there is no ``coef_``.
    rank : how many training rows span a kernel model. "auto" is exact up to about 3,000 rows and
        for a binary SVM, and takes 500 to 1,000 beyond. None insists on all rows.
    fit_intercept, intercept_prior : whether there is an intercept, and its prior (default flat).
    multiclass : "joint" (the logistic and hinge losses), "ovr" (one against the rest), "ovo" (pairs
        vote), "dag" (pairs eliminate), or "auto": "joint" where the loss has it, else "ovr".
    class_weight : None, "balanced", or a dict by label. It multiplies the rows' weights, and the
        covariance is then the sandwich.
    weighting : "counts" reads a ``sample_weight`` of k as k repeats of its row. "sampling" reads it
        as a survey's: its scale does not matter, and the covariance is the sandwich.
    categorical : names or positions of numeric columns to treat as categories.
    missing : "error"; "impute" for multiple imputation, after which a gap in a new row is
        integrated over; "indicate" for the median and an indicator, or a level, where a gap is itself
        news; or "drop" to leave incomplete rows out of the fit.
    random_state : fixes every draw.
    keep_data : keep the training rows, for ``to_arviz``, ``log_evidence`` and ``check``.
    formula : the outcome and the terms in R's notation, such as ``"low ~ smoke * ui + C(race)"``.
        ``fit(frame)`` then needs no ``y``, and the prior "auto" means "weak". It may hold groups,
        smooths and offsets: ``"y ~ s(age) + (1 + x | site) + offset(z)"``.
    scale_prior : on the sd of each group and smooth: "auto" for ``priors.HalfNormal(2.5)``, another
        ``HalfNormal``, or a dict of them by group or smooth with "*" for the rest.

    Attributes
    ----------
    coef_, intercept_ : in the user's units; the mode under ML and MAP, else the posterior mean.
    coef_names_ : the name of each coefficient, such as ``race[black]``.
    prior_, inference_ : the prior and the engine, with each "auto" resolved.
    diagnostics_ : how the fit went.
    support_, dual_coef_, margin_ : for a MAP under one stated zero-mean Normal, the rows with a
        non-zero multiplier, those multipliers (``coef_ = dual_coef_ @ X[support_]``, on
        standardised columns if the prior is), and 2 / |w|.

    Examples
    --------
    >>> from bayesclf.priors import Normal
    >>> model = LossClassifier("hinge", prior=Normal(1.0)).fit([[98], [99], [101], [102]], [0, 0, 1, 1])
    >>> model.coef_.round(4), model.support_
    (array([[1.]]), array([1, 2]))
    """

    def __init__(
        self,
        loss: LossArgument = "logistic",
        *,
        prior: PriorArgument | list[PriorArgument] = "auto",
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
        self.loss = loss
        self.prior = prior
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

    # What the arguments mean

    def _loss(self) -> losses.Loss:
        return losses._resolve(self.loss)

    def _prior(self) -> object:
        return super()._prior() if self._loss().likelihood else self.prior

    def _objective_unit(self) -> float:
        return 1.0

    def _spec(self, weak: float = WEAK, part: int = 0) -> PriorSpec:
        spec = super()._spec(weak, part)
        if spec.default is None and not self._loss().likelihood:
            return replace(spec, default=Orthogonal(1.0) if self.kernel is None else Normal(1.0))
        return spec

    def _reduction(self) -> type[Reduction] | None:
        """How more than two classes are handled; None for jointly."""
        check_option("multiclass", self.multiclass, ["auto", "joint", *REDUCTIONS])
        unnamed = self.multiclass == "auto" and type(self._loss()) not in JOINT_FORMS
        return OneVsRest if unnamed else REDUCTIONS.get(self.multiclass)

    def _reduction_for(self, outcomes: Outcomes, engine: Engine) -> type[Reduction] | None:
        assert outcomes.classes is not None
        if (k := len(outcomes.classes)) == 2:
            return None
        in_the_dual = self.kernel is not None and self._loss()._hinge and engine._is_point
        is_large = outcomes.n_rows * (k - 1) > MOST_JOINT_DUAL
        return (
            OneVsOne
            if self.multiclass == "auto" and in_the_dual and is_large
            else self._reduction()
        )

    def _traits(self) -> Traits:
        check_option("probability", self.probability, (True, False))
        traits, reduction = super()._traits(), self._reduction()
        if reduction is not None and not reduction.takes_posteriors:
            return replace(
                traits, no_posterior=f"multiclass={self.multiclass!r} takes point estimates"
            )
        return traits

    def _no_likelihood(self) -> str | None:
        try:
            loss, reduction = self._loss(), self._reduction()
        except ValueError:
            return None  # ``fit`` reports a bad argument
        if reduction is not None and not reduction.takes_posteriors:
            return f"multiclass={self.multiclass!r} votes, and is no likelihood."
        return None if loss.likelihood else f"{loss!r} is no likelihood."

    def _no_probabilities(self) -> str | None:
        fitted = vars(self).get("_predictor")
        if fitted is not None and (
            isinstance(fitted, Calibrated | Reweighted)
            or (fitted.is_likelihood and not self._no_likelihood())
        ):
            return None
        reason = None if self.probability and fitted is None else self._no_likelihood()
        return reason and f"{reason} Fit with probability=True."

    def _no_conditions(self) -> str | None:
        return None if self._loss()._most_dual else "only the hinge losses have a margin to keep."

    # Fitting

    def _likelihood(self, outcomes: Outcomes, engine: Engine) -> tuple[Likelihood, PriorSpec]:
        """That of each part, where there is a reduction."""
        assert outcomes.classes is not None
        spec, is_joint = self._spec(), self._reduction_for(outcomes, engine) is None
        return class_likelihood(self._loss(), len(outcomes.classes) if is_joint else 2, spec), spec

    def _fit_encoded(
        self,
        fitter: Fitter,
        outcomes: Outcomes,
        encoder: object,
        X: Matrix,
        y: Array,
        rows: TrainingRows,
    ) -> tuple[Predictor, Training, Attributes]:
        reduction, k = self._reduction_for(outcomes, fitter.engine), int(y.max()) + 1
        terms, notes = fitter.columns.terms, [_ORDERED] if k > 2 and outcomes.order else []
        if (count := fitter.likelihood.n_classes) != (2 if reduction else k):
            raise ValueError(f"The likelihood is of {count} classes, and y has {k}.")
        if reduction is not None and (terms.varying or terms.offset is not None):
            raise UnsupportedError(
                "With more than two classes, groups and smooths need one joint model: the logit link "
                "with multiclass='joint', or OrdinalRegression. An offset needs the latter."
            )
        if reduction is not None and self._reduction() is None:
            notes.append(_BY_PAIRS)
        fitters = self._for_each_part(
            fitter, encoder, X, rows, reduction.count(k) if reduction else 1
        )
        fit: FitFunction = (
            fitter if reduction is None else partial(fit_reduction, reduction, fitters)
        )
        predictor, training = fit(X, y, rows.weights, rows.other_counts)
        if self.probability and self._no_likelihood():
            predictor = calibrate(predictor, fit, X, y, rows.weights, fitter.rng)
        tasks = [] if reduction is None else reduction.tasks(k)
        known = {"_tasks": tasks} | dual_attributes(training, tasks, rows.source)
        return with_notes(predictor, tuple(notes)), training, known

    def _for_each_part(
        self, fitter: Fitter, encoder: object, X: Matrix, rows: TrainingRows, count: int
    ) -> Iterable[Fitter]:
        """Each binary model of a reduction has its own prior, where those come as a list."""
        if not isinstance(priors := self._prior(), list):
            return repeat(fitter)
        if len(priors) != count:
            raise ValueError(
                f"prior is a list of {len(priors)}, but this fit has {count} model(s). A list gives "
                "one prior to each binary model of multiclass='ovr', as prior_ does."
            )
        specs, engine = [self._spec(part=k) for k in range(count)], fitter.engine
        if isinstance(encoder, Encoder) and any(
            self._marking(encoder, engine, spec).marks_unseen != encoder.marks_unseen
            for spec in specs
        ):
            raise UnsupportedError("A list cannot mix learned and stated priors on one factor.")
        return [
            replace(
                fitter, columns=self._columns(encoder, X, rows, engine, fitter.likelihood, spec)
            )
            for spec in specs
        ]

    def _attributes(
        self, predictor: Predictor, training: Training, known: Attributes
    ) -> Attributes:
        models: list[Any] = [part.model for part in training.parts or (training,)]
        tasks, likelihood = known.get("_tasks", []), models[0].likelihood
        found = predictor.posterior.diagnostics
        unit = self._objective_unit() if training.engine._is_point else 1
        sites = {
            "intercept": np.zeros(len(tasks) or likelihood.basis.shape[1])
        } | predictor.estimate()
        fitted = self._estimates(sites) | {
            "diagnostics_": replace(
                found, objective=unit * found.objective, history=unit * found.history
            ),
            "_conditions": known.get("_conditions"),
            "_tasks": tasks,
            "_centred": likelihood.n_scores < len(known["classes_"]),
        }
        if tasks and (models[0].learns_scale or isinstance(self._prior(), list)):
            fitted["prior_"] = [model.reported_prior for model in models]
        return fitted

    def _estimates(self, sites: Sites) -> Attributes:
        intercept = np.ravel(sites["intercept"])
        coef = (
            None if self.kernel is not None else sites["coef"].T.reshape(len(intercept), -1).copy()
        )
        return {"coef_": coef, "intercept_": intercept}

    # The fitted model

    _tasks: list[tuple[int | None, int]]
    _conditions: Any
    _centred: bool

    @absent_if("_no_conditions")
    def kkt(self) -> pd.DataFrame:
        """Each training row's multiplier ``alpha``, ``slack``, ``place`` and ``margin``.

        The place is "beyond" the margin (α = 0), "on" it, or "violating" it (for the hinge, α = C).
        """
        self._fitted()
        if self._conditions is None:
            raise UnsupportedError(
                "kkt needs a MAP fit on the fast path, under one zero-mean Normal prior. A saved "
                "model has it only with keep_data=True."
            )
        return self._conditions.frame(self._coords().get("classifier"))

    def _no_program(self) -> str | None:
        return (
            "it is made of several binary models."
            if vars(self).get("_tasks")
            else super()._no_program()
        )

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        rows = super()._observations()
        return rows if rows and self._predictor.is_likelihood else None

    def _coords(self) -> dict[str, Any]:
        coords = super()._coords()
        labels = coords["class"]
        names = [f"{labels[b]} vs {'rest' if a is None else labels[a]}" for a, b in self._tasks]
        return coords | ({"classifier": names} if names else {})

    def _score_labels(self) -> pd.Index | None:
        if any(negative is not None for negative, _ in self._tasks):
            return pd.Index(self._coords()["classifier"], name="classifier")
        return super()._score_labels()

    def _subject(self, reference: int | None) -> list[str]:
        labels = self.classes_.tolist()
        if len(labels) == 2:
            first, second = labels[:: -1 if reference else 1]
            subject = "coefficients describe" if self.kernel is None else "score describes"
            return [f"The {subject} class {second!r}, against {first!r}."]
        if reference is not None:
            return [f"Each coefficient compares a class with {labels[reference]!r}."]
        if self._tasks or not self._centred:
            return []
        return ["Each coefficient compares a class with the average over all classes."]
