"""What a fit says about the user's columns: average predictions, one row's shares, and importances."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesclf._base import Array, check_number
from bayesclf._tables.labels import count_rows
from bayesclf._tables.table import read_table
from bayesclf._types import Column, Label, TableLike, Weights
from bayesclf._workflow.classifier import Classifier
from bayesclf._workflow.effects import Question
from bayesclf._workflow.frames import COLUMNS
from bayesclf._workflow.questions import Answers
from bayesclf.plots._canvas import GUIDE, axes, band, colour, legend, line, literal
from bayesclf.plots._parameters import intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES, _MOST_LEVELS, _SPIKES = 20, 60, 60


def effect(
    model: Answers,
    X: TableLike,
    column: Column,
    values: Sequence[object] | ArrayLike | None = None,
    *,
    by: Column | ArrayLike | None = None,
    prob: float = 0.95,
    sample_weight: Weights = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """``model.effect_curve``: intervals for a factor's levels, or for a number a curve with a band,
    over a histogram of the rows."""
    _require(model, "effect_curve")
    question = model._question(X, column, by, prob, sample_weight)
    return draw_curve(question.curve(values), question, ax)


def draw_curve(frame: pd.DataFrame, question: Question, ax: "Axes | None") -> "Axes":
    response, percent = question.response, f"{100 * question.prob:g}%"
    place = frame.index.nlevels - (2 if len(response.classes) > 1 else 1)
    name, others = frame.index.names[place], [k for k in range(frame.index.nlevels) if k != place]
    series = {"": frame}
    if others:
        texts = [
            ", ".join(f"{frame.index.names[k]} = {key[k]}" for k in others) for key in frame.index
        ]
        series = dict(list(frame.droplevel(others).groupby(np.array(texts), sort=False)))
    at = next(iter(series.values())).index
    is_factor = name in question.inputs.levels or len(at) <= 2
    if len(series) > _MOST_SERIES or (is_factor and len(at) > _MOST_LEVELS):
        raise ValueError(
            f"One picture holds {_MOST_SERIES} curves or {_MOST_LEVELS} levels. Choose fewer groups "
            "in by, or some levels with values=[...]."
        )
    measure = "average probability" if response.classes else f"average {literal(response.name)}"
    if len(response.classes) == 1:
        measure += f" of {literal(response.classes[0])}"
    if is_factor:
        drawn = intervals(series, ax, null=None)
        drawn.set(xlabel=f"{measure}, with {percent} interval", ylabel=literal(name))
        return drawn
    drawn = axes(ax)
    entries = [
        (band(drawn, own.sort_index(), line(k)), text)
        for k, (text, own) in enumerate(series.items())
    ]
    _histogram(drawn, question.cells(), question.groups.weights, (at.min(), at.max()))
    drawn.set(xlabel=literal(name), ylabel=measure)
    if response.classes:
        low, high = drawn.get_ylim()
        drawn.set_yticks([at for at in drawn.get_yticks() if max(low, 0) <= at <= min(high, 1)])
    legend(drawn, entries if others else [], beside=len(series) > 2)
    return drawn


def _histogram(ax: "Axes", cells: Array, weights: Array, span: tuple[float, float]) -> None:
    """As spikes along the bottom, with room made for them. Few distinct values get one each."""
    inside = (span[0] <= cells) & (cells <= span[1])
    places, which = np.unique(cells[inside], return_inverse=True)
    counts = np.bincount(which, weights[inside])
    if len(places) > _SPIKES:
        counts, edges = np.histogram(places, _SPIKES, span, weights=counts)
        places = (edges[1:] + edges[:-1]) / 2
    low, high = ax.get_ylim()
    floor, heights = low - 0.1 * (high - low), 0.1 * (high - low) * counts / counts.max(initial=0)
    ax.vlines(places, floor, floor + heights, color="0.6", linewidth=2, gid="rows")
    ax.set_ylim(floor, high)


def explanation(
    model: Answers,
    X: TableLike,
    row: int = 0,
    *,
    label: Label | None = None,
    most: int = 12,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ``most`` largest shares of ``model.explain`` for the row at one position of ``X``.

    With more than two classes, ``label`` defaults to the predicted one.
    """
    _require(model, "explain")
    check_number("row", row, at_least=0, below=count_rows(X), whole=True)
    check_number("most", most, at_least=1, whole=True)
    table = read_table(X).take(np.array([row]))
    if isinstance(model, Classifier):
        if label is None and not hasattr(model, "order_"):
            label = model.classes_[1] if len(model.classes_) == 2 else model.predict(table)[0]
        whole, digits = model.explain(table, label).iloc[0], ".2f"
    elif label is None:
        whole, digits = model.explain(table).iloc[0], ",.6g"
    else:
        raise ValueError("A regression has no classes, so there is no label to pick.")
    shares = whole.iloc[:-1].sort_values(key=np.abs, ascending=False, kind="stable")
    cells = {name: table.column(j).iloc[0] for j, name in enumerate(table.names) if name in shares}
    names = [
        f"{literal(name, 34)} = {_cell(cells[name])}" if name in cells else literal(name, 54)
        for name in shares.index[:most]
    ]
    sizes = shares.iloc[:most].tolist()
    if len(shares) > most:
        names, sizes = [*names, f"{len(shares) - most} others"], [*sizes, shares.iloc[most:].sum()]
    drawn = axes(ax, 1.4 + 0.28 * len(names))
    drawn.barh(range(len(names)), sizes, color=[colour(int(size > 0)) for size in sizes])
    drawn.axvline(0, **GUIDE)
    drawn.set_yticks(range(len(names)), names)
    drawn.set_ylim(len(names) - 0.5, -0.5)
    about = "" if label is None else f" for {literal(label)}"
    total = f"{whole.sum():{digits}} in all, from a baseline of {whole.iloc[-1]:{digits}}"
    drawn.set_xlabel(f"share of the {model._score_name}{about}\n{total}")
    return drawn


def importance(
    model: Answers,
    X: TableLike,
    *,
    most: int = 15,
    prob: float = 0.95,
    sample_weight: Weights = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ``most`` largest rows of ``model.importance``. Near-duplicate columns are drawn as one."""
    _require(model, "importance")
    check_number("most", most, at_least=1, whole=True)
    found = model.importance(X, prob=prob, sample_weight=sample_weight)
    drawn = intervals({"": with_joint(found).head(most)}, ax, widest=54)
    drawn.set_xlabel(f"sd of the share of the {model._score_name}, with {100 * prob:g}% interval")
    return drawn


def with_joint(importances: pd.DataFrame) -> pd.DataFrame:
    """With one row for each set of near-duplicates, in place of theirs."""
    joint = importances.attrs["joint"]
    apart = importances.drop([name for names in joint for name in names], errors="ignore")
    rows = dict(apart.iterrows()) | {" + ".join(names): row for names, row in joint.items()}
    frame = pd.DataFrame([list(row) for row in rows.values()], list(rows), COLUMNS)
    return frame.sort_values("estimate", ascending=False, kind="stable")


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else literal(value, 16)


def _require(model: object, method: str) -> None:
    if not isinstance(model, Answers):
        raise ValueError(f"This picture needs a bayesclf model with {method}; got {model!r}.")
