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
from bayesclf._study.reports.page import check_positive, filled, svg
from bayesclf._types import Label, TableLike
from bayesclf.plots._canvas import line
from bayesclf.plots._studies import HeldOut, draw_calibration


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
    scored: Scored,
    table: pd.DataFrame,
    confusion: pd.DataFrame,
    by_class: pd.DataFrame,
    title: str | None,
    notes: Iterable[str],
    positive: Label | None,
) -> str:
    labels, proba, pictures, headline = scored.model.classes_.tolist(), scored.proba, {}, None
    check_positive(positive, labels)
    if proba is not None:
        headline = Headline.of(scored.y, proba, scored.weights, labels, positive)
        held_out = {"the model": HeldOut(line(0), scored.y, proba, scored.weights)}
        bins = 10 if len(proba) >= 1000 else 5
        pictures["calibration"] = svg(partial(draw_calibration, held_out, labels, bins, positive))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scoring these rows has given them
        drivers = find_drivers(scored.model, scored.X, scored.weights)
    by_rule = None if scored.spent is None else np.average(scored.spent, 0, scored.weights)
    return filled(
        "evaluation.html",
        notes,
        title=title or "How the model did on new rows",
        headline=headline,
        drivers=drivers,
        table=table,
        confusion=confusion,
        by_class=by_class,
        labels=labels,
        n_rows=scored.weights.sum(),
        simplest=None if by_rule is None else (labels[by_rule.argmin()], by_rule.min()),
        pictures=pictures,
        model=" ".join(repr(scored.model).split()),
    )
