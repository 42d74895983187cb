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
from bayesclf._tables.table import Table
from bayesclf._types import Label, TableLike, Weights
from bayesclf._workflow import explanations
from bayesclf._workflow.classifier import Classifier
from bayesclf.plots._answers import draw_curve

_MOST_LISTED, _MOST_DRAWN, _MOST_LEVELS, _MOST_CLASSES = 10, 6, 10, 7
_MOST_ROWS, _DRAWS = 500, 500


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


def find_drivers(model: object, X: TableLike, sample_weight: Weights) -> list[Driver]:
    """Groups are none. Nor has a sparse matrix any, or a model whose score is no sum of terms."""
    if not (isinstance(model, Classifier) and hasattr(model, "effect")) or sparse.issparse(X):
        return []
    table, weights = model._population(X, sample_weight)
    if len(weights) > _MOST_ROWS:
        rows, weights = weighted_sample(model._matrix(table), weights, _MOST_ROWS)
        table = table.take(rows)
    if (shares := model._term_shares(model._matrix(table))) is None:
        return []
    inputs, found = model._inputs(table), list[Driver]()
    sets = [own for own in inputs.twins if set(own) <= set(inputs.names)]
    sets += [(name,) for name in inputs.names if not any(name in own for own in sets)]
    sizes = explanations.by_sets(shares, sets, weights)
    groups = model._encoder.groups if isinstance(model._encoder, FormulaEncoder) else ()
    sizes *= [not any(own[0] in group.columns for group in groups) for own in sets]
    for k in np.argsort(-sizes, kind="stable")[:_MOST_LISTED]:
        drawn = len(found) < _MOST_DRAWN and len(model.classes_) <= _MOST_CLASSES
        if sizes[k]:
            found += _driver(model, inputs.table, weights, sets[k], sizes[k] / sizes.max(), drawn)
    return found


def _driver(
    model: Classifier,
    table: Table,
    weights: Array,
    columns: tuple[str, ...],
    importance: float,
    is_drawn: bool,
) -> list[Driver]:
    question = replace(
        model._question(table, columns[0], None, 0.95, weights), moves_twins=True, draws=_DRAWS
    )
    cells, levels = (
        table.column(table.names.index(columns[0])),
        question.inputs.levels.get(columns[0]),
    )
    if levels is None:
        numbers = question.inputs.numbers([columns[0]])[:, 0]
        values = _usual_values(numbers[~np.isnan(numbers)], weights[~np.isnan(numbers)])
    else:
        common = set(
            pd.Series(weights)
            .groupby(cells.to_numpy(), sort=False)
            .sum()
            .nlargest(_MOST_LEVELS)
            .index
        )
        values = [level for level in levels if level in common or level == levels[0]]
    if len(values) < 2:
        return []
    curve, is_binary = question.curve(values), len(model.classes_) == 2
    heights = curve["estimate"].to_numpy().reshape(len(values), -1)
    k = int(np.ptp(heights, axis=0).argmax())
    ends = sorted([heights[:, k].argmin(), heights[:, k].argmax()])
    ends = ends if levels is None else [0, np.abs(heights[:, k] - heights[0, k]).argmax()]
    start, end = (values[at] for at in ends)
    effect, label = (
        question.effect([start, end], "difference").iloc[k],
        model.classes_.tolist()[k + is_binary],
    )
    height = 2.8 if levels is None else min(1.0 + len(curve) * (0.25 if is_binary else 0.12), 6)
    picture = svg(partial(draw_curve, curve, model, 0.95), height) if is_drawn else None
    return [
        Driver(
            columns,
            importance,
            levels is not None,
            _text(start),
            _text(end),
            label,
            effect,
            picture,
        )
    ]


def _usual_values(numbers: Array, weights: Array) -> list[object]:
    """From the 2nd percentile to the 98th."""
    distinct = np.unique(numbers)
    if len(distinct) > 2:
        low, high = np.quantile(numbers, [0.02, 0.98], method="inverted_cdf", weights=weights)
        distinct = distinct[(low <= distinct) & (distinct <= high)] if low < high else distinct
    return (
        distinct if len(distinct) <= 20 else np.linspace(distinct[0], distinct[-1], 20)
    ).tolist()


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
