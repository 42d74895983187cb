"""The columns that move a model's predictions most, each with its effect and its curve."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array
from bayesclf._study.reports.page import svg
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.sampling import weighted_sample
from bayesclf._types import Label, TableLike, Weights
from bayesclf._workflow import explanations
from bayesclf._workflow.classifier import Classifier
from bayesclf._workflow.effects import Question, Response, contrasts
from bayesclf._workflow.frames import COLUMNS
from bayesclf.plots._answers import draw_curve

_MOST_LISTED, _MOST_DRAWN, _MOST_LEVELS, _MOST_CLASSES = 10, 6, 10, 7
_MOST_CELLS, _LEAST_ROWS = 600, 100  # rows by classes, and rows
_DRAWS, _POINTS = 500, 13


@dataclass(frozen=True)
class Driver:
    """A column, with its near-duplicates. The probability of ``label`` changes by ``effect`` when it
    goes from ``start`` to ``end``. For a factor, those are the reference and the level that
    differs most."""

    columns: tuple[str, ...]
    importance: float  # as a share of the largest
    is_factor: bool
    start: str
    end: str
    label: Label
    effect: pd.Series
    picture: str | None


def find_drivers(
    model: object, X: TableLike, sample_weight: Weights, label: Label | None = None
) -> list[Driver]:
    """Groups are none. Nor has a sparse matrix any, or a model whose score is no sum of terms.

    Of two classes, they describe ``label``.
    """
    if not (isinstance(model, Classifier) and hasattr(model, "effect")) or sparse.issparse(X):
        return []
    table, weights = model._population(X, sample_weight)
    if len(weights) > (most := max(_MOST_CELLS // len(model.classes_), _LEAST_ROWS)):
        rows, weights = weighted_sample(model._matrix(table), weights, most)
        table = table.take(rows)
    if (shares := model._term_shares(model._matrix(table))) is None:
        return []
    inputs, found = model._inputs(table), list[Driver]()
    sets = [own for own in inputs.twins if set(own) <= set(inputs.names)]
    sets += [(name,) for name in inputs.names if not any(name in own for own in sets)]
    sizes = explanations.by_sets(shares, sets, weights)
    groups = model._encoder.groups if isinstance(model._encoder, FormulaEncoder) else ()
    sizes *= [not any(own[0] in group.columns for group in groups) for own in sets]
    response, classes = model._response(), model.classes_.tolist()
    if label is not None and len(classes) == 2:
        response = Response.of_classes(classes, [label])
    for k in np.argsort(-sizes, kind="stable")[:_MOST_LISTED]:
        drawn = len(found) < _MOST_DRAWN and len(classes) <= _MOST_CLASSES
        if sizes[k]:
            question = model._question(inputs.table, sets[k][0], None, 0.95, weights)
            question = replace(question, response=response, draws=_DRAWS)
            found += _driver(question, sets[k], sizes[k] / sizes.max(), drawn)
    return found


def _driver(
    question: Question, columns: tuple[str, ...], importance: float, is_drawn: bool
) -> list[Driver]:
    table, weights = question.inputs.table, question.groups.weights
    levels, classes = question.inputs.levels.get(columns[0]), question.response.classes
    if levels is None:
        numbers = question.cells()
        values = _usual_values(numbers[~np.isnan(numbers)], weights[~np.isnan(numbers)])
    else:
        cells = table.column(table.names.index(columns[0])).to_numpy()
        common = set(
            pd.Series(weights).groupby(cells, sort=False).sum().nlargest(_MOST_LEVELS).index
        )
        values = [level for level in levels if level in common or level == levels[0]]
    if len(values) < 2:
        return []
    averages = question.averages(values, moves_twins=True)
    curve = question.curve_of(averages, values)
    heights = curve["estimate"].to_numpy().reshape(len(values), -1)
    k = int(np.ptp(heights, axis=0).argmax())
    ends = sorted([heights[:, k].argmin(), heights[:, k].argmax()])
    ends = ends if levels is None else [0, np.abs(heights[:, k] - heights[0, k]).argmax()]
    change = contrasts(averages.mapped(lambda own: own[..., ends, :, :]), "difference")
    effect = pd.Series(question.response.shown(change.described(np.positive, 0.95))[k], COLUMNS)
    row_height = 0.25 if len(classes) == 1 else 0.12
    height = 2.8 if levels is None else min(1.0 + len(curve) * row_height, 6)
    picture = svg(partial(draw_curve, curve, question), height) if is_drawn else None
    start, end = (_text(values[at]) for at in ends)
    return [
        Driver(columns, importance, levels is not None, start, end, classes[k], effect, picture)
    ]


def _usual_values(numbers: Array, weights: Array) -> list[object]:
    """From the 2nd percentile to the 98th."""
    distinct = np.unique(numbers)
    if len(distinct) > 2:
        low, high = np.quantile(numbers, [0.02, 0.98], method="inverted_cdf", weights=weights)
        distinct = distinct[(low <= distinct) & (distinct <= high)] if low < high else distinct
    return (
        distinct if len(distinct) <= _POINTS else np.linspace(distinct[0], distinct[-1], _POINTS)
    ).tolist()


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
