"""Models of one column, drawn along it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesclf._tables.labels import read_numbers
from bayesclf._types import Target
from bayesclf._workflow.averages import Groups, averages
from bayesclf._workflow.effects import described_classes
from bayesclf._workflow.frames import COLUMNS
from bayesclf.plots._canvas import GUIDE, axes, band, colour, legend, line, literal, points
from bayesclf.plots._plane import Plane, last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def class_curves(
    model: BaseEstimator, plane: Plane, y: Target, prob: float, size: int, ax: "Axes | None"
) -> "Axes":
    """Each class's probability. A model that gives none has its score drawn."""
    from matplotlib.lines import Line2D

    classes, codes, (x,) = model.classes_.tolist(), plane.codes(model, y), plane.grid(size)
    last, rows = last_step(model, plane.like_X([x]))
    shown, has_proba = described_classes(model), hasattr(last, "predict_proba")
    if has_proba:
        heights, measure = last.predict_proba(rows), "probability"
    else:
        scores, measure = last.decision_function(rows), "score"
        heights = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    lower = upper = np.full(heights.shape, np.nan)
    if hasattr(last, "predict_proba_interval") and not last.inference_._is_point:
        lower, upper = last.predict_proba_interval(rows, prob)
        measure = f"probability, with {100 * prob:g}% band"
    ax, entries = axes(ax), []
    for k in map(classes.index, shown):
        frame = pd.DataFrame(
            {"estimate": heights[:, k], "lower": lower[:, k], "upper": upper[:, k]}
        )
        entries.append((band(ax, frame.set_axis(x), line(k)), classes[k]))
    # Of two classes the rows lie at the two ends. More get a strip each, below the curves.
    low, high = (0.0, 1.0) if has_proba else ax.get_ylim()
    for place, label in enumerate(classes if len(classes) == 2 else shown):
        own = plane.rows[codes == (k := classes.index(label)), 0]
        level = place if len(classes) == 2 else -0.05 * (place + 1)
        look = points(k) | {"linestyle": "", "alpha": 0.6}
        dots = ax.plot(own, np.full(len(own), low + level * (high - low)), **look)[0]
        entries += [(dots, f"rows of {label}")] if len(classes) == 2 else []
    if has_proba:
        ax.set_yticks(np.linspace(0, 1, 6))
    predicted = last.predict(rows)
    for at in ((x[1:] + x[:-1]) / 2)[predicted[1:] != predicted[:-1]]:
        ax.axvline(at, **GUIDE, gid="boundary")
    ax.set(xlabel=literal(plane.table.names[0]), ylabel=measure, xlim=(x[0], x[-1]))
    legend(ax, [*entries, (Line2D([], [], **GUIDE), "boundary")], beside=True)
    return ax


def regression_curve(
    model: BaseEstimator, plane: Plane, y: Target, prob: float, size: int, ax: "Axes | None"
) -> "Axes":
    """The mean with its band, inside the band of a new observation."""
    from matplotlib.patches import Patch

    values, (x,) = read_numbers(y, len(plane.rows)), plane.grid(size)
    last, rows = last_step(model, plane.like_X([x]))
    predictor, matrix = last._fitted(), last._matrix(rows)
    alone = Groups(np.arange(size), np.ones(size))  # so that each row's average is its own mean
    found = averages(predictor, iter([matrix]), alone, None).described(np.positive, prob)
    mean = pd.DataFrame(found[0, :, 0], x, COLUMNS)
    ends = (predictor.uncertain() or predictor).interval(matrix, prob)
    ax, percent = axes(ax), f"{100 * prob:g}%"
    wide = ax.fill_between(x, *ends, color=colour(0), alpha=0.12, linewidth=0)
    entries = [
        (band(ax, mean, line(0), 0.3), "mean"),
        (Patch(color=colour(0), alpha=0.4, linewidth=0), f"{percent} band of the mean"),
        (wide, f"{percent} band of a new value"),
        (ax.plot(plane.rows[:, 0], values, "k.", markersize=4)[0], "rows"),
    ]
    ax.set(xlabel=literal(plane.table.names[0]), xlim=(x[0], x[-1]))
    ax.set_ylabel(literal(getattr(y, "name", None) or "y"))
    legend(ax, entries, beside=True)
    return ax
