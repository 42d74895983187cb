"""An evaluation as one page."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesclf._base import Array
from bayesclf._study.reports.drivers import find_drivers
from bayesclf._study.reports.headline import Headline
from bayesclf._study.reports.page import filled, svg
from bayesclf._types import Label, TableLike
from bayesclf._workflow.effects import described_classes
from bayesclf.plots._validation import EvaluationLike, calibration, decision_curve

_MOST_CURVES = 7


@dataclass(frozen=True)
class Scored:
    """A model's answers on labelled rows. Labels and decisions are indices into its ``classes_``."""

    model: BaseEstimator
    X: TableLike
    y: Array
    weights: Array
    proba: Array | None
    decisions: Array
    spent: Array | None  # what each decision would have cost, (rows, classes)


def render(
    evaluation: EvaluationLike,
    scored: Scored,
    table: pd.DataFrame,
    confusion: pd.DataFrame,
    by_class: pd.DataFrame,
    title: str | None,
    notes: Iterable[str],
    label: Label,
) -> str:
    labels, proba, pictures, headline = scored.model.classes_.tolist(), scored.proba, {}, None
    if proba is not None:
        headline = Headline.of(scored.y, proba, scored.weights, labels, label)
        drawn = None if 2 < len(labels) <= _MOST_CURVES else label
        bins = 10 if len(proba) >= 1000 else 5
        pictures["calibration"] = svg(partial(calibration, evaluation, bins=bins, positive=drawn))
        if len(labels) == 2:
            pictures["benefit"] = svg(partial(decision_curve, evaluation, positive=label))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scoring these rows has given them
        drivers = find_drivers(scored.model, scored.X, scored.weights, label)
    order = [0, 1] if len(labels) == 2 else [*map(labels.index, described_classes(scored.model))]
    by_rule = None if scored.spent is None else np.average(scored.spent, 0, scored.weights)
    return filled(
        "evaluation.html",
        notes,
        title=title or "How the model did on new rows",
        headline=headline,
        drivers=drivers,
        table=table,
        confusion=confusion.iloc[order, order],
        by_class=by_class.iloc[order],
        label=label,
        labels=labels,
        n_rows=scored.weights.sum(),
        simplest=None if by_rule is None else (labels[by_rule.argmin()], by_rule.min()),
        pictures=pictures,
        model=" ".join(repr(scored.model).split()),
    )
