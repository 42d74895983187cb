"""A loss and a prior on a linear score. Logistic regression and the SVM are presets of it."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayesclf import losses
from bayesclf._analysis.duals import dual_attributes
from bayesclf._analysis.simulation import simulate_prior
from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._data.blocks import as_dense
from bayesclf._data.partitions import is_dask
from bayesclf._estimators.absent import absent_if
from bayesclf._estimators.classifier import Classifier, Labelled
from bayesclf._estimators.columns import LinearEstimator
from bayesclf._estimators.distributed import Spread, fit_linear
from bayesclf._fitting.calibration import calibrate
from bayesclf._fitting.fit import Training
from bayesclf._fitting.kernel import MOST_JOINT_DUAL, KernelFitter
from bayesclf._fitting.linear import LinearFitter
from bayesclf._fitting.multiclass import REDUCTIONS, Fitter, fit_reduction
from bayesclf._fitting.scale import with_hyperprior
from bayesclf._models.linear.combined import Calibrated, OneVsOne, OneVsRest, Reduction
from bayesclf._models.linear.model import traits_of
from bayesclf._models.linear.prior import PriorSpec
from bayesclf._models.linear.scores import site_dims
from bayesclf._problems.joint import JOINT_FORMS
from bayesclf._problems.problem import Traits
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import MAP, Engine
from bayesclf.kernels._given import as_kernel
from bayesclf.priors import Normal


class LossClassifier(LinearEstimator, Classifier):
    """Minimises, or integrates over, E = Σ_i weight_i loss(y_i, w·x_i + b) - log prior(w).

    Where the loss is no likelihood, the Bayesian engines give the generalised posterior exp(-E).

    Parameters
    ----------
    loss : a name or an object of ``bayesclf.losses``.
    prior : "auto", an object of ``bayesclf.priors``, or a dict of them by column name with "*" for
        the rest. "auto" is a standardised Normal, whose scale is learned for a likelihood and 1
        otherwise.
    probability : for a loss that gives no probabilities, fit a temperature by cross-validation.
    inference : "auto", "ml", "map", "laplace", "vi", "mcmc", or an object of ``bayesclf.inference``.
    kernel : an object of ``bayesclf.kernels`` or a function ``k(X, Z)``. The score then has prior
        covariance s²·k, ``kernel_`` reports the kernel, and there is no ``coef_``.
    rank : how many training rows span a kernel model. "auto" is exact up to about 3,000 rows and
        for a binary SVM, and takes 500 to 1,000 beyond. None insists on all rows.
    fit_intercept, intercept_prior : whether there is an intercept, and its prior (default flat).
    multiclass : "joint" (the logistic and hinge losses), "ovr" (one against the rest), "ovo" (pairs
        vote), "dag" (pairs eliminate), or "auto": "joint" where the loss has it, else "ovr".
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
    support_, dual_coef_, margin_ : for a MAP under one zero-mean Normal prior, the rows with a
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
        loss: Any = "logistic",
        *,
        prior: Any = "auto",
        probability: bool = False,
        inference: Any = "auto",
        kernel: Any = None,
        rank: Any = "auto",
        fit_intercept: bool = True,
        intercept_prior: Any = None,
        multiclass: str = "auto",
        class_weight: Any = None,
        categorical: Any = None,
        missing: str = "error",
        random_state: Any = None,
        keep_data: bool = True,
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
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state
        self.keep_data = keep_data

    # What the arguments mean

    def _loss(self) -> losses.Loss:
        return losses._resolve(self.loss)

    def _objective_unit(self) -> float:
        return 1.0

    def _spec(self) -> PriorSpec:
        spec = super()._spec()
        if spec.rest is None and not self._loss().likelihood:
            return replace(spec, rest=Normal(1.0, standardize=self.kernel is None))
        return spec

    def _reduction(self) -> type[Reduction] | None:
        """How more than two classes are handled; None for jointly."""
        check_option("multiclass", self.multiclass, ["auto", "joint", *REDUCTIONS])
        unnamed = self.multiclass == "auto" and type(self._loss()) not in JOINT_FORMS
        return OneVsRest if unnamed else REDUCTIONS.get(self.multiclass)

    def _reduction_for(self, data: Labelled, engine: Engine) -> type[Reduction] | None:
        if len(data.classes) == 2:
            return None
        in_the_dual = self.kernel is not None and self._loss()._hinge and engine._is_point
        large = len(data.y) * (len(data.classes) - 1) > MOST_JOINT_DUAL
        return (
            OneVsOne if self.multiclass == "auto" and in_the_dual and large else self._reduction()
        )

    def _traits(self) -> Traits:
        traits = self._with_kernel(traits_of(self._loss(), self._spec()))
        reduction = self._reduction()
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
            isinstance(fitted, Calibrated) or (fitted.is_likelihood and not self._no_likelihood())
        ):
            return None
        reason = None if self.probability and fitted is None else self._no_likelihood()
        return reason and f"{reason} Fit with probability=True."

    def _no_conditions(self) -> str | None:
        return None if self._loss()._most_dual else "only the hinge losses have a margin to keep."

    # Fitting

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        check_option("probability", self.probability, (True, False))
        engine, rng = self._engine(), generator(self.random_state)
        if is_dask(X):
            spread = Spread.read(X, y, sample_weight, self.class_weight)
            return self._keep(
                *fit_linear(self, spread, engine), spread.attributes, [], complete=False
            )
        data = Labelled.read(self._table(X), y, sample_weight, self.class_weight)
        encoder, matrix, columns = self._columns(data.table, data.weights, data.source, engine)
        reduction = self._reduction_for(data, engine)
        fitter: Fitter = self._fitter(columns, engine, rng).learned(matrix, data.y, data.weights)
        fitter = fitter if reduction is None else partial(fit_reduction, reduction, fitter)
        predictor, training = fitter(matrix, data.y, data.weights)
        if self.probability and self._no_likelihood():
            predictor = calibrate(predictor, fitter, matrix, data.y, data.weights, rng)

        tasks = [] if reduction is None else reduction.tasks(len(data.classes))
        fitted = data.attributes() | dual_attributes(training, tasks, data.source)
        return self._keep(encoder, predictor, training, fitted, tasks)

    def _keep(
        self,
        encoder: Any,
        predictor: Any,
        training: Training,
        fitted: dict[str, Any],
        tasks: list[Any],
        complete: bool = True,
    ) -> Self:
        models: list[Any] = [part.model for part in training.parts or (training,)]
        estimate, outputs = predictor.estimate(), len(tasks) or models[0].response.basis.shape[1]
        fitted = (
            {"_conditions": None, "_tasks": tasks}
            | fitted
            | self._linear_attributes(
                encoder,
                models[0],
                lambda: np.ascontiguousarray(estimate["coef"].T).reshape(outputs, -1),
            )
        )

        fitted["_centred"] = models[0].response.n_scores < len(fitted["classes_"])
        if tasks and models[0].learns_scale:
            fitted["prior_"] = [model.reported_prior for model in models]
        fitted["intercept_"] = np.reshape(estimate.get("intercept", np.zeros(outputs)), outputs)
        found = predictor.posterior.diagnostics
        unit = self._objective_unit() if training.engine._is_point else 1
        fitted["diagnostics_"] = replace(
            found, objective=unit * found.objective, history=unit * found.history
        )
        return self._adopt(predictor, training, complete, **fitted)

    def _fitter(self, columns: dict[str, Any], engine: Engine, rng: Generator) -> LinearFitter:
        common = self._loss(), columns, engine, self.inference == "auto", rng
        if self.kernel is None:
            return LinearFitter(*common)
        return KernelFitter(*common, as_kernel(self.kernel)._copy(), self.rank)

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        if reason := self._no_likelihood():
            raise UnsupportedError(f"There are no labels to simulate: {reason}")
        table = self._table(X)
        weights, rows = np.ones(table.shape[0]), np.arange(table.shape[0])
        _, matrix, columns = self._columns(table, weights, rows, MAP())
        fitter = self._fitter(columns, MAP(), rng)
        if isinstance(fitter, KernelFitter):
            fitter = replace(fitter, kernel=fitter.kernel._plan(matrix, weights).by_rule)
        model, _ = fitter.bound(matrix, 0 * rows, weights, n_classes)
        matrix = matrix if model.features is None else model.features.mapped(matrix)
        if improper := ["intercept"] * model.has_flat_intercept + list(model.improper):
            raise UnsupportedError(
                f"Nothing can be drawn from the improper prior on {_listing(improper)}. Give each "
                "a proper one, such as intercept_prior=Normal(1.5, standardize=True)."
            )
        program = partial(with_hyperprior(model), as_dense(matrix))
        return simulate_prior(program, draws, rng, site_dims(n_classes), {"feature": model.names})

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
        return super()._observations() if self._predictor.is_likelihood else None

    def _coords(self) -> dict[str, Any]:
        coords = super()._coords()
        labels = coords["class"]
        names = [f"{labels[b]} vs {'rest' if a is None else labels[a]}" for a, b in self._tasks]
        return coords | ({"classifier": names} if names else {})

    def _notes(self) -> list[str]:
        notes, subject = [], "coefficients describe" if self.kernel is None else "score describes"
        if len(self.classes_) == 2:
            first, second = self.classes_.tolist()
            notes.append(f"The {subject} class {second!r}, against {first!r}.")
        elif not self._tasks and self._centred:
            notes.append("Each coefficient compares a class with the average over all classes.")
        return notes + super()._notes()
