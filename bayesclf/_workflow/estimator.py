"""What every estimator offers about its parameters, whatever it predicts."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from bayesclf import inference
from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._core.predictor import ClassPredictor, Predictor
from bayesclf._core.problem import Traits
from bayesclf._core.results import Check, Evidence
from bayesclf._progress import shows_progress
from bayesclf._tables.levels import as_levels
from bayesclf._tables.seen import Seen
from bayesclf._tables.table import Table, read_table
from bayesclf._types import ArvizData, Label, RandomState, TableLike
from bayesclf._workflow import evidence
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.arviz import by_term, export
from bayesclf._workflow.frames import interval_name
from bayesclf._workflow.hypotheses import judge
from bayesclf._workflow.summary import ENGINES, EXPONENTIATED, data_line, summarise
from bayesclf._workflow.training import Training
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference._engine import Engine

_OF_ONE_FIT = "_seen", "_prevalence", "_importances", "_forecast", "_belief", "_gaps"


class Fitted(BaseEstimator):
    """Holds a predictor, and delegates to it.

    A subclass's ``fit`` computes in local variables and ends with ``_become``, so that a fit that
    fails or is interrupted leaves the estimator as it was.
    """

    _predictor: Any
    _encoder: Any
    _seen: Seen | None = None  # a file of format 1 has none

    def _become(self, **fitted: Any) -> Self:
        unfitted = {k: v for k, v in vars(self).items() if not k.endswith("_") or k.startswith("_")}
        self.__dict__ = {k: v for k, v in unfitted.items() if k not in _OF_ONE_FIT} | fitted
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self._predictor

    def _matrix(self, X: Any) -> Matrix:
        """New rows as the predictor takes them."""
        self._fitted()
        matrix = self._encoder.transform(table := self._input_table(X))
        if self._seen is not None:
            self._seen.ranges.warn_if_outside(table, self._seen.counts.sum())
        return matrix

    def _input_table(self, X: TableLike) -> Table:
        """With the training columns, under their names."""
        return replace(aligned_table(self, X), given_names=self._encoder.columns_read()[0])

    def _answer(self, function: Callable[[Matrix], Array], X: Any) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return require_numbers(function(self._matrix(X)))


def require_numbers(values: Array) -> Array:
    """An answer for each new row, none of which may be NaN: that would pick the first class."""
    if np.isnan(values).any():
        raise ValueError(
            f"Row {np.argwhere(np.isnan(values))[0, 0]} is so far from the training rows that "
            "its score overflows. Check its values and their units."
        )
    return values


class Estimator(Fitted):
    """A model fitted by an engine."""

    inference: Any
    random_state: Any
    keep_data: bool

    _training: Training | None

    def _no_likelihood(self) -> str | None:
        """Why the model is no distribution over its targets, if it is not."""
        return None

    def _traits(self) -> Traits:
        raise NotImplementedError

    def _engine(self) -> Engine:
        check_option("keep_data", self.keep_data, (True, False))
        return clone(inference._resolve(self.inference, self._traits()))

    def _adopt(
        self, predictor: Predictor, training: Training, complete: bool = True, **fitted: Any
    ) -> Self:
        """``complete`` is False where ``training`` holds only some of the rows that were fitted."""
        kept = training.detached() if self.keep_data and complete else None
        common = {"inference_": training.engine, "diagnostics_": predictor.posterior.diagnostics}
        return self._become(**common | fitted, _predictor=predictor, _training=kept)

    def _coords(self) -> dict[str, Any]:
        """Labels for the axes of the parameters."""
        return self._fitted().coords

    def _term_levels(self, by_column: bool) -> dict[str, tuple[str, ...] | None] | None:
        """The terms to export apart, each with its coefficients' levels, or None for a lone one."""
        return None

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        """The names of the training matrix's first columns, and its factors' levels by row."""
        return [], {}

    def _dropped(self, X: TableLike) -> dict[str, Array]:
        """The rows with a gap in each predictor, where a fit would leave them out."""
        return {}

    def _prior_text(self) -> str:
        return "as the model states it"

    def _against(self) -> int:
        """Of two classes, the one against which the parameters describe the other."""
        return 0

    def _counted(self, training: Training) -> Array:
        """How many times the likelihood counts each training row."""
        return training.weights

    def _subject(self, reference: int | None) -> list[str]:
        """What the parameters describe, where that needs saying."""
        return []

    def _cautions(self) -> list[str]:
        """Why the intervals do not hold, if they do not. It warns of each reason too."""
        return []

    def _remarks(self) -> list[str]:
        """What must be known of every answer, and not only of the parameters."""
        return []

    def _notes(self) -> list[str]:
        """What a reader of the summary must know."""
        return []

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        raise UnsupportedError(f"{type(self).__name__} has no prior predictive distribution.")

    def _kept(self, purpose: str) -> Training:
        check_is_fitted(self)
        if self._training is None:
            raise ValueError(
                f"{purpose} needs the training rows, which this model does not hold. Fit it, and "
                "save it, with keep_data=True, on rows in memory."
            )
        return self._training

    def _light(self) -> Self:
        """Without its training rows, for Dask's tasks."""
        light = copy.copy(self)
        light._training = None
        return light

    def _drawn(self, random_state: RandomState) -> ClassPredictor:
        """The predictor, with fresh draws if there is a ``random_state``."""
        predictor = self._fitted()
        return predictor if random_state is None else predictor.reseeded(generator(random_state))

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        kept = self._training
        if kept is None:
            return None
        return kept.X if kept.completions is None else kept.completions, kept.y, kept.weights

    def _with_prior(self) -> Training | None:
        """The fit, where it is kept and its prior is that of the predictor's parameters."""
        return self._training if self._training and self._training.engine._uses_prior else None

    def summary(
        self, prob: float = 0.95, exponentiate: bool = False, reference: Label | None = None
    ) -> pd.DataFrame:
        """A frame by parameter: ``estimate``, ``sd``, and the equal-tailed ``lower`` and ``upper``.

        The estimate is the mode under ML and MAP, with Wald intervals, and otherwise the posterior
        mean. MCMC adds ``ess`` and ``r_hat``. ``exponentiate`` turns log odds into odds ratios.
        It leaves sds, cutpoints and the like alone, and then marks the rows in ``exponentiated``.
        ``reference`` is a class against which to state the others' coefficients. The lines printed
        above and below the table are in its ``attrs["title"]`` and ``attrs["notes"]``.
        """
        predictor, coords, place = self._fitted(), self._coords(), None
        classes, found = coords.get("class", []), predictor.posterior.diagnostics
        if reference is not None:
            [reference] = as_levels([reference], classes, "reference")
            if reference not in classes:
                raise ValueError(
                    f"reference is {reference!r}, and the classes are {_listing(classes, 20) or None}."
                )
            predictor = predictor.against(place := classes.index(reference))
            coords |= {"class": classes[:place] + classes[place + 1 :]}
        frame = summarise(predictor, coords, prob, exponentiate)
        prior = self._prior_text() if found.engine != "ml" else "none"
        how = f"Engine: {ENGINES.get(found.engine, found.engine)}. Prior: {prior}."
        title = (
            data_line(self._seen, classes, self._against() if place is None else place),
            f"{how} {interval_name(predictor.posterior.point, prob)}.",
        )
        notes = [
            *self._subject(place),
            *self._notes(),
            *self._remarks(),
            *self._cautions(),
        ]
        if exponentiate:
            notes.append(EXPONENTIATED)
        return frame.noted(filter(None, title), [*notes, *found.notes])

    def hypothesis(self, *claims: str, prob: float = 0.95) -> pd.DataFrame:
        """A row for each claim, such as ``"a + 2 * b > 0"``, that is linear in ``summary``'s names.

        ``estimate``, ``sd``, ``lower`` and ``upper`` describe its left side less its right, and
        ``probability`` is the chance that it holds. An equation, or one side alone, has none. ML and
        MAP use their Wald covariance. A name with spaces or signs goes in back-quotes.
        """
        frame = judge(self._fitted(), self._coords(), claims, prob)
        return frame.noted(frame.attrs["title"], self._remarks() + self._cautions())

    def to_arviz(
        self, *, draws: int | None = None, log_likelihood: bool = True, by_column: bool = False
    ) -> ArvizData:
        """The fit in the installed ArviZ's own type.

        It holds the posterior, any sampler statistics and, if the training rows were kept, the log
        prior, and the log likelihood, posterior predictive and observed data of ``y``, as indices into
        ``classes_``. The log likelihood is that of ``y`` given ``X``, also for a generative model.
        A row of whole weight k appears k times. The group "constant_data" holds the encoded ``X``,
        and each factor's level by row. A formula's coefficients are a variable per term.

        Parameters
        ----------
        draws : thin to about this many draws in all.
        log_likelihood : False leaves out the groups that have a value per row.
        by_column : give any linear model a variable for each column, in place of "coef".
        """
        predictor = self._fitted()
        rows = self._observations() if log_likelihood else None
        labels = ([], {}) if rows is None else self._row_labels(rows[0])
        data = export(predictor, self._coords(), rows, labels, draws, self._with_prior())
        terms = self._term_levels(by_column)
        return data if terms is None else by_term(data, "posterior", terms)

    @absent_if("_no_likelihood")
    @shows_progress
    def log_evidence(self) -> Evidence:
        """log p(data), with its ``value``, Monte Carlo ``se`` and ``method``.

        The method follows the engine: "closed form", "laplace", "elbo" (a lower bound) or "bridge
        sampling". A learned scale is integrated over, which takes five more fits. A flat
        intercept counts as density 1.
        """
        if (training := self._kept("log_evidence")).completions is not None:
            raise UnsupportedError(
                "Imputed tables are drawn with the outcome's help, so their fits give no evidence. "
                "Compare the models with compare or LOO."
            )
        return self._log_evidence(training.current())

    def _log_evidence(self, training: Training) -> Evidence:
        return evidence.log_evidence(training)

    def _checksums(self, training: Training) -> Array:
        """Of the columns, for a model whose evidence is of them too."""
        return np.empty(0)

    @shows_progress
    def check(self) -> Check:
        """Whether this fit can be relied on: ``ok``, a plain ``message``, and ``pareto_k``.

        Laplace and VI are judged by importance weights or a short sampler run, and MCMC by R-hat,
        effective sample size and divergences. It judges the computation, not whether the model
        suits the data.
        """
        return evidence.check(self._kept("check").current())


def column_attributes(table: Table) -> dict[str, Any]:
    """What scikit-learn records about the training columns."""
    names = table.given_names
    named = {} if names is None else {"feature_names_in_": np.array(names, dtype=object)}
    return {"n_features_in_": table.shape[1], "_labels": table.labels, **named}


def aligned_table(estimator: Any, X: Any) -> Table:
    """``X`` with its columns in the order of a fitted estimator's."""
    return read_table(X).aligned(
        estimator._labels, estimator.n_features_in_, type(estimator).__name__
    )
