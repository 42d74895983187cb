"""Candidates fitted again on all rows, for a report's drivers and coefficients."""

import re
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from bayesclf._base import Array
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._study.candidates import final_step, fit_weighted, labels_for
from bayesclf._study.inputs import Inputs
from bayesclf._study.reports.drivers import Driver, find_drivers
from bayesclf._tables.moments import Moments
from bayesclf._types import Label
from bayesclf._workflow.classifier import Classifier
from bayesclf.losses import Logistic

_MOST_LISTED, _MOST_LEVELS = 40, 4


@dataclass(frozen=True)
class Coefficients:
    """The strongest ``rows`` of one candidate's ``count``, with few levels of any one factor."""

    name: str
    rows: pd.DataFrame  # estimate, lower, upper and odds
    count: int
    classes: list[Label]
    log_odds: bool
    piped: bool
    notes: list[str]


@dataclass
class Refits:
    """Each is fitted at most once. ``failures`` says why any could not be.

    Of two classes, the drivers and the coefficients describe ``positive``.
    """

    inputs: Inputs
    positive: Label | None
    failures: list[str] = field(default_factory=list)
    _fitted: dict[str, tuple[BaseEstimator | None, list[str]]] = field(default_factory=dict)

    def _fit(self, name: str) -> BaseEstimator | None:
        if name not in self._fitted:
            inputs, model = self.inputs, None
            y = labels_for(inputs.models[name], inputs.y, inputs.order)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                try:
                    model = fit_weighted(clone(inputs.models[name]), inputs.X, y, inputs.weights)
                except Exception as error:  # the scores are still worth a page
                    self.failures.append(f"{name} could not be fitted to all rows: {error}")
            self._fitted[name] = (
                model,
                [str(w.message) for w in caught if issubclass(w.category, UserWarning)],
            )
        return self._fitted[name][0]

    def drivers(self, ranked: list[str]) -> tuple[str | None, list[Driver]]:
        """Those of the first candidate that has any."""
        for name in ranked:
            model = self.inputs.models[name]
            if isinstance(model, Classifier) and getattr(model, "kernel", None) is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the fit's own are listed
                    rows = self.inputs.X, self.inputs.weights
                    if drivers := find_drivers(self._fit(name), *rows, self.positive):
                        return name, drivers
        return None, []

    def coefficients(self, table: pd.DataFrame) -> Coefficients | None:
        """Those of the most suitable linear candidate, and among equals the first in ``table``."""
        models = self.inputs.models

        def drawbacks(name: str) -> tuple[bool, ...]:
            ours, unsure = final_step(models[name]), bool(table["note"][name])
            return (
                bool(ours._no_likelihood()),
                ours._engine()._is_point,
                unsure,
                ours is not models[name],
            )

        linear = [
            name
            for name in table.dropna(subset="accuracy").index
            if isinstance(ours := final_step(models[name]), LossClassifier) and ours.kernel is None
        ]
        for name in sorted(linear, key=drawbacks):
            if (model := self._fit(name)) is not None:
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", UserWarning)
                    return self._listed(name, model, caught)
        return None

    def _listed(
        self, name: str, model: BaseEstimator, caught: list[warnings.WarningMessage]
    ) -> Coefficients:
        ours, X, names = final_step(model), self.inputs.X, None
        piped, classes = model is not ours, ours.classes_.tolist()
        is_flipped = len(classes) == 2 and self.positive == classes[0]
        classes = classes[::-1] if is_flipped else classes
        summary = ours.summary(reference=classes[0] if is_flipped else None)
        while isinstance(model, Pipeline):
            if len(model) > 1:
                X, names = model[:-1].transform(X), _names_out(model[:-1], names)
            model = model[-1]
        (table, weights), outputs = ours._population(X, self.inputs.weights), len(ours.coef_)
        spread = Moments.of(ours._features(table), weights).sd.repeat(outputs)
        rows = pd.DataFrame(summary).iloc[outputs * ours._has_intercept() :].iloc[: ours.coef_.size]
        if names is not None and not hasattr(ours, "feature_names_in_"):
            rows = rows.rename(partial(re.sub, r"^x(\d+)", lambda m: str(names[int(m[1])])))
        with np.errstate(over="ignore"):
            rows["odds"] = np.exp(rows["estimate"])
        rows = rows.iloc[np.argsort(-np.abs(rows["estimate"].to_numpy() * spread), kind="stable")]
        factors = ours._encoder.columns_read()[1]
        columns = [
            head if (head := row.partition("[")[0]) in factors else row for row in rows.index
        ]
        listed = rows.groupby(np.array(columns), sort=False).head(_MOST_LEVELS).head(_MOST_LISTED)
        notes = self._fitted[name][1] + [
            str(w.message) for w in caught if issubclass(w.category, UserWarning)
        ]
        notes += [
            n for n in summary.attrs["notes"] if not n.startswith("The coefficients describe")
        ]
        log_odds = type(ours._loss()) is Logistic and len(classes) == 2
        return Coefficients(
            name, listed, len(rows), classes, log_odds, piped, list(dict.fromkeys(notes))
        )


def _names_out(steps: Pipeline, names: Array | None) -> Array | None:
    try:
        return steps.get_feature_names_out(names)
    except (AttributeError, ValueError):
        return None
