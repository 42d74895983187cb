"""Held-out probabilities against what happened: the calibration plot and the decision curve."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import check_number
from bayesclf._types import Label
from bayesclf._workflow.risks import Risks
from bayesclf.errors import _listing
from bayesclf.plots._canvas import GUIDE, axes, band, colour, legend, line, literal
from bayesclf.plots._studies import StudyLike, held_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Series = dict[str, tuple[dict[str, object], Risks]]  # each one's look and rows, by its name


@runtime_checkable
class EvaluationLike(Protocol):
    """What the pictures read of an ``Evaluation``, which is in a higher layer."""

    def _risks(self, positive: Label | None) -> dict[Label, Risks]: ...


def calibration(
    study: StudyLike | EvaluationLike,
    *,
    candidates: str | Iterable[str] | None = None,
    bins: int = 10,
    positive: Label | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How often a class occurred against its stated probability, for a study or an evaluation.

    A smooth curve has its 95% band, and markers are the rates in ``bins`` of equal width. The
    histogram beneath shows where the rows lie. Of two classes it draws ``positive``, by default the
    second. Of more, an evaluation has a curve for each class, and a study is about each row's
    likeliest, unless ``positive`` names one. ``candidates`` picks some of a study's by name.
    """
    check_number("bins", bins, at_least=1, whole=True)
    if isinstance(study, EvaluationLike):
        series, about = _by_class(study, positive)
    else:
        series, about = _by_candidate(study, candidates, positive)
    curves = {name: risks.curve() for name, (_, risks) in series.items()}
    highest = (max(own.stated.max(), curves[k]["estimate"].max()) for k, (_, own) in series.items())
    top = float(np.clip(1.1 * max(highest), 1e-6, 1.0))  # a rare event's picture is enlarged
    ax = axes(ax)
    entries = [(ax.plot([0, 1], [0, 1], **GUIDE)[0], "perfect")]
    for name, (look, risks) in series.items():
        marks = {"linestyle": "", "fillstyle": "none", "markersize": 4, "alpha": 0.7}
        ax.plot(*risks.binned(bins)[:2], **look | marks)
        entries.append((band(ax, curves[name], look, 0.2 / np.sqrt(len(series))), name))
        counts, edges = np.histogram(risks.stated, 50, (0, top), weights=risks.weights)
        floor, heights = -0.14 * top, 0.11 * top * counts / counts.max()
        filled = {"fill": len(series) == 1, "color": look["color"], "alpha": 0.6}
        ax.stairs(floor + heights, edges, baseline=floor, **filled)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.14 * top, 1.02 * top))
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.02 * top])
    ax.set(xlabel=f"stated probability of {about}", ylabel="observed share, with 95% band")
    legend(ax, entries)
    return ax


def _by_class(evaluation: EvaluationLike, positive: Label | None) -> tuple[_Series, str]:
    found = evaluation._risks(positive)
    if len(found) > 1:
        series = {str(label): (line(k), found[label]) for k, label in enumerate(found)}
        return series, "each class"
    ((label, risks),) = found.items()
    return {"the model": (line(0), risks)}, literal(label)


def _by_candidate(
    study: StudyLike, candidates: str | Iterable[str] | None, positive: Label | None
) -> tuple[_Series, str]:
    rows, classes = held_out(study, candidates), study.classes.tolist()
    if positive is not None and positive not in classes:
        raise ValueError(f"positive is {positive!r}, and the classes are {_listing(classes)}.")
    k = classes.index(positive) if positive is not None else 1 if len(classes) == 2 else None
    series = {
        study.names[name]: (own.look, Risks.of(own.y, own.proba, own.weights, k))
        for name, own in rows.items()
    }
    return series, "the likeliest class" if k is None else literal(classes[k])


def decision_curve(
    evaluation: EvaluationLike,
    thresholds: ArrayLike | None = None,
    *,
    positive: Label | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """``evaluation.net_benefit``, with its 95% band, beside acting on every row and on none.

    The ``thresholds`` default to the range of the stated probabilities.
    """
    if not isinstance(evaluation, EvaluationLike):
        kind = type(evaluation).__name__
        raise ValueError(f"evaluation must be a result of bayesclf.evaluate; got {kind}.")
    label, risks = only_class(evaluation._risks(positive))
    if thresholds is None:
        thresholds = np.linspace(0, np.clip(risks.stated.max(), 0.01, 0.95), 96)
    frame = risks.net_benefit(thresholds).sort_index()
    ax = axes(ax)
    entries = [
        (band(ax, frame.rename(columns={"model": "estimate"}), line(0)), "the model"),
        (ax.plot(frame["all"], color=colour(1), linestyle="--")[0], "act on all"),
        (ax.axhline(0, **GUIDE), "act on none"),
    ]
    top = max(frame["upper"].iloc[0], frame["model"].max())
    ax.set(ylim=(-0.2 * top, 1.05 * top), ylabel="net benefit, with 95% band")
    ax.set_xlabel(f"threshold probability of {literal(label)}")
    legend(ax, entries)
    return ax


def only_class(by_class: dict[Label, Risks]) -> tuple[Label, Risks]:
    if len(by_class) > 1:
        raise ValueError(
            f"Net benefit is of one class. Pass one of {_listing(by_class, 20)} as positive."
        )
    return next(iter(by_class.items()))
