"""Pictures of a study's held-out predictions. All but the learning curve are at full size."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesclf._base import Array, check_option
from bayesclf._tables.levels import codes_of
from bayesclf.errors import _listing
from bayesclf.plots._canvas import GUIDE, axes, legend, line, literal, points
from bayesclf.plots._parameters import intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Measure = Literal["log_loss", "brier", "accuracy", "auc", "calibration_error", "fit_seconds"]
_MEASURES = {
    "log_loss": "held-out log-loss",
    "brier": "held-out Brier score",
    "accuracy": "held-out accuracy",
    "auc": "held-out AUC",
    "calibration_error": "held-out calibration error",
    "fit_seconds": "seconds to fit",
}


class StudyLike(Protocol):
    """What the pictures read of a ``Study``, which is in a higher layer."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def scores(self) -> pd.DataFrame: ...

    @property
    def predictions(self) -> pd.DataFrame: ...

    @property
    def classes(self) -> Array: ...

    @property
    def names(self) -> dict[str, str]: ...


class HeldOut(NamedTuple):
    """One candidate's class codes and probabilities, and its look in every picture."""

    look: dict[str, object]
    y: Array
    proba: Array
    weights: Array


def differences(table: pd.DataFrame, ax: Any) -> Any:
    """What ``Study.plot`` draws."""
    if table["log_loss"].notna().any():
        table = table.dropna(subset="log_loss").sort_values("log_loss", kind="stable")
        value, reach = table["log_loss_diff"], 2 * table["diff_se"]
        label = "log-loss above the best, ± 2 standard errors"
    elif table["accuracy"].notna().any():
        value, reach = table["accuracy"].dropna().sort_values(ascending=False), np.nan
        label = _MEASURES["accuracy"]
    else:
        raise ValueError("No candidate has a score to draw. The notes in study.table say why.")
    frame = pd.DataFrame({"estimate": value, "lower": value - reach, "upper": value + reach})
    ax = intervals({label: frame}, ax)
    ax.set_xlabel(label)
    if table["log_loss"].notna().any():
        _cut_off_wild(ax, frame, table["log_loss"].min())
    return ax


def _cut_off_wild(ax: "Axes", frame: pd.DataFrame, best: float) -> None:
    """A candidate far beyond the others would flatten them, so it gets its figure at the edge."""
    ends = frame["upper"].fillna(frame["estimate"])
    is_wild = ends > max(8 * ends.iloc[1:].quantile(0.5, interpolation="lower"), best / 10)
    if not is_wild.any():
        return
    low, high = frame["lower"][~is_wild].min(), max(ends[~is_wild].max(), best / 200)
    ax.set_xlim(low - 0.1 * (high - low), edge := high + 0.3 * (high - low))
    box = {"facecolor": "white", "edgecolor": "none", "pad": 2}
    for place, (estimate, _, upper) in enumerate(frame.to_numpy()):
        if estimate > edge:
            text = f"{estimate:.3g} ± {upper - estimate:.2g} →"
            ax.text(edge - 0.02 * (edge - low), place, text, ha="right", va="center", bbox=box)


def across_tables(ratios: pd.DataFrame, best: str, ax: "Axes | None") -> "Axes":
    """What ``Benchmark.plot`` draws, from ratios by size and table, with a column per candidate."""
    if not len(names := ratios.columns):
        raise ValueError("This picture compares candidates, and there is only one.")
    sizes, entries = ratios.index.unique("size"), []
    ax = axes(ax, 1.6 + 0.25 * len(names) * (1 + len(sizes)))
    ax.axvline(0, **GUIDE)
    for k, size in enumerate(sizes):
        own, look = ratios.loc[size], points(k) | {"linestyle": ""}
        at = np.arange(len(names)) + 0.7 * ((k + 0.5) / len(sizes) - 0.5)
        percents, means = 100 * (own.to_numpy() - 1), 100 * np.expm1(np.log(own).mean().to_numpy())
        ax.plot(percents.ravel(), np.tile(at, len(own)), alpha=0.4, **look | {"markersize": 4})
        entries.append(
            (ax.plot(means, at, markeredgecolor="k", **look | {"markersize": 9})[0], size)
        )
    ax.set_xscale("symlog", linthresh=1, linscale=0.6)  # ML may be a hundred times as far behind
    ax.xaxis.set_major_formatter("{x:,g}%")
    ax.set_yticks(range(len(names)), [literal(name, 30) for name in names])
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"log-loss above that of {literal(best)}")
    legend(ax, entries if len(sizes) > 1 else [], beside=True)
    return ax


def abstention(
    study: StudyLike, *, candidates: str | Iterable[str] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The error rate among the rows decided, against the share of least certain rows left out.

    Rows of equal certainty leave together. ``candidates`` picks some by name.
    """
    rows = held_out(study, candidates)
    ax, entries = axes(ax), []
    for name, (look, y, proba, weights) in rows.items():
        level = np.unique(-proba.max(axis=1), return_inverse=True)[1]
        kept = np.cumsum(np.bincount(level, weights))[::-1]
        wrong = np.cumsum(np.bincount(level, weights * (proba.argmax(axis=1) != y)))[::-1]
        shown = kept >= 0.1 * kept[0]  # a rate among the last few rows is noise
        spacing = {"markevery": max(1, int(shown.sum()) // 8)}
        curve = ax.plot(1 - kept[shown] / kept[0], (wrong / kept)[shown], **look | spacing)[0]
        entries.append((curve, study.names[name]))
    ax.set(xlabel="share of rows left undecided", ylabel="error rate among the rest")
    ax.set_ylim(bottom=-0.02 * ax.get_ylim()[1])
    legend(ax, entries)
    return ax


def learning_curve(
    study: StudyLike,
    *,
    candidates: str | Iterable[str] | None = None,
    measure: Measure = "log_loss",
    ax: "Axes | None" = None,
) -> "Axes":
    """A column of ``study.scores`` against the training size: its mean and range over the folds.

    The study needs ``train_sizes``. A size at which a fold failed is left out. ``candidates``
    picks some by name.
    """
    from matplotlib.ticker import LogLocator

    check_option("measure", measure, _MEASURES)
    chosen, scores = _chosen(study, candidates), study.scores
    sizes = np.unique(scores["size"])
    if len(sizes) < 2:
        raise ValueError(
            "This study has one training size. Run compare with train_sizes=[0.1, 0.3, 1.0]."
        )
    folds = {
        name: scores[scores["candidate"] == name]
        .pivot(index="size", columns="fold", values=measure)
        .to_numpy(float)
        for name in chosen
    }
    folds = {name: v for name, v in folds.items() if np.isfinite(v.mean(axis=1)).any()}
    if not folds:
        raise ValueError(f"No candidate has a {measure}. The notes in study.scores say why.")
    ax, entries = axes(ax), []
    for name, values in folds.items():
        look = chosen[name]
        ends = values.min(axis=1), values.max(axis=1)
        ax.fill_between(sizes, *ends, color=look["color"], alpha=0.1, linewidth=0)
        entries.append((ax.plot(sizes, values.mean(axis=1), **look)[0], study.names[name]))
    ax.set(xscale="log", xlabel="training rows", ylabel=_MEASURES[measure])
    every = np.concatenate([values.mean(axis=1) for values in folds.values()])
    if measure == "log_loss" and np.nanmax(every) > 3 * np.nanmin(every) > 0:
        ax.set_yscale("log")  # ML on few rows would flatten every other curve
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_yticks([], minor=True)
    ticks = sizes[:: 1 + len(sizes) // 9]
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.set_xticks([], minor=True)
    legend(ax, entries)
    return ax


def _chosen(study: Any, candidates: Any) -> dict[str, dict[str, Any]]:
    """The look of each chosen candidate, which is the same in every picture of the study."""
    if not all(hasattr(study, part) for part in ("table", "scores", "predictions", "classes")):
        raise ValueError(f"study must be a result of bayesclf.compare; got {type(study).__name__}.")
    known = list(study.table.index)
    names = known if candidates is None else candidates
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"candidates has {_listing(unknown)}; the study has {_listing(known)}.")
    return {name: line(known.index(name)) for name in names}


def held_out(study: StudyLike, candidates: str | Iterable[str] | None) -> dict[str, HeldOut]:
    """Of each candidate that has probabilities for every fold."""
    chosen, rows, found = _chosen(study, candidates), study.predictions, {}
    rows = rows[rows["size"] == rows["size"].max()]
    for name, look in chosen.items():
        own = rows[rows["candidate"] == name]
        proba = own[[f"p[{label}]" for label in study.classes]].to_numpy(float)
        if not np.isnan(proba).any():
            # A row that was held out several times is still one row.
            weights = (
                own.get("weight", 1) / own.groupby("row")["row"].transform("size")
            ).to_numpy()
            found[name] = HeldOut(
                look, codes_of(own["label"], study.classes.tolist()), proba, weights
            )
    if not found:
        raise ValueError("No candidate has probabilities. The notes in study.table say why.")
    return found
