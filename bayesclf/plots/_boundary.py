"""Classifiers of two columns, drawn in their plane."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from bayesclf._base import Array, check_number
from bayesclf._linear.estimators.regression import LinearRegression
from bayesclf._structured.perceptron import Perceptron
from bayesclf._tables.levels import codes_of
from bayesclf._types import TableLike, Target
from bayesclf.plots._canvas import axes, colour, legend, line, literal, points
from bayesclf.plots._curve import class_curves, regression_curve
from bayesclf.plots._plane import Plane, last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_Entries = list[tuple[Any, Any]]


def _draw_rows(ax: "Axes", plane: Plane, codes: Array, classes: Array) -> _Entries:
    (left, right), (bottom, top) = ((part.min(), part.max()) for part in plane.grid(2))
    ax.set(xlabel=literal(plane.table.names[0]), ylabel=literal(plane.table.names[1]))
    ax.set(xlim=(left, right), ylim=(bottom, top))
    look: dict[str, Any] = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.5}
    look |= {"zorder": 3, "markersize": 6}
    return [
        (ax.plot(*plane.rows[codes == k].T, **points(k) | look)[0], label)
        for k, label in enumerate(classes)
    ]


def _ring(ax: "Axes", rows: Array) -> "Line2D":
    return ax.plot(*rows.T, "ko", markersize=10, fillstyle="none", markeredgewidth=0.8, zorder=4)[0]


def decision_boundary(
    model: BaseEstimator,
    X: TableLike,
    y: Target,
    *,
    prob: float = 0.95,
    resolution: int = 150,
    ax: "Axes | None" = None,
) -> "Axes":
    """The regions of a classifier fitted to two numeric columns, under the rows ``X`` and ``y``.

    Colour fades where the predicted class is less probable. Under a posterior, hatching marks
    where the boundary may lie: for two classes, where the ``prob`` interval of the probability
    holds ½; for more, where under (1 + prob) / 2 of the draws agree on the class. An SVM gets its
    margins, for two classes, and its support vectors, if ``X`` holds the training rows.

    With one column it draws the probabilities along it, with a posterior's bands. A
    ``LinearRegression`` of one column gets its curve, with bands for the mean and for a new value.

    Parameters
    ----------
    model : any fitted classifier or pipeline.
    resolution : grid points along each axis.
    """
    from matplotlib.colors import to_rgb
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    check_number("prob", prob, above=0, below=1)
    check_number("resolution", resolution, at_least=2, below=2001, whole=True)
    if isinstance(model[-1] if isinstance(model, Pipeline) else model, LinearRegression):
        return regression_curve(model, Plane.read(model, X, [1]), y, prob, resolution, ax)
    if not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise ValueError(
            f"decision_boundary needs a fitted classifier or LinearRegression; got {model!r}."
        )
    plane = Plane.read(model, X, [1, 2])
    if plane.table.shape[1] == 1:
        return class_curves(model, plane, y, prob, resolution, ax)
    codes, classes = plane.codes(model, y), np.asarray(model.classes_)
    grid = plane.grid(resolution)
    last, rows = last_step(model, plane.like_X(grid))
    shape, n_classes = grid[0].shape, len(classes)
    scores, are_proba = _scores(last, rows, classes)
    doubt = _doubt(last, rows, prob)

    ax = axes(ax)
    winner = scores.argmax(axis=1)
    lead = (n_classes * scores.max(axis=1) - 1) / (n_classes - 1) if are_proba else 0.5
    tints = np.array([to_rgb(colour(k)) for k in range(n_classes)])[winner]
    image = 1 - 0.4 * np.reshape(lead, (-1, 1)) * (1 - tints)
    ax.pcolormesh(*grid, image.reshape(*shape, 3).clip(0, 1), shading="nearest", rasterized=True)
    entries = _draw_rows(ax, plane, codes, classes)
    for k in range(n_classes if n_classes > 2 else 1):
        rival = np.delete(scores, k, axis=1).max(axis=1)
        _contour(ax, grid, scores[:, k] - rival, 0.0, "-", "boundary")
    entries.append((Line2D([], [], color="k"), "boundary"))

    if doubt is not None and doubt.max() > 0:
        levels = [0, doubt.max() + 1]
        band = ax.contourf(*grid, doubt.reshape(shape), levels, colors="none", hatches=["//"])
        band.set(edgecolor="0.55", linewidth=0.6, gid="doubt")
        if hasattr(band, "set_hatchcolor"):
            band.set_hatchcolor("0.55")
        key = Patch(facecolor="none", edgecolor="0.55", hatch="///")
        entries.append((key, f"{100 * prob:g}% credible band"))
    if hasattr(last, "kkt") or hasattr(last, "support_vectors_"):
        if n_classes == 2:
            for level in (-1.0, 1.0):
                _contour(ax, grid, last.decision_function(rows), level, "--", "margin")
            entries.append((Line2D([], [], color="k", linestyle="--", linewidth=1), "margins"))
        if _was_trained_on(*last_step(model, X), codes):
            entries.append((_ring(ax, plane.rows[last.support_]), "support vectors"))
    legend(ax, entries, beside=True)
    return ax


def _scores(model: Any, rows: Any, classes: Array) -> tuple[Array, bool]:
    """A column per class whose argmax is the prediction, and whether they are probabilities."""
    predicted = codes_of(pd.Series(model.predict(rows)), classes.tolist())
    for method in ("predict_proba", "decision_function"):
        if hasattr(model, method):
            found = getattr(model, method)(rows)
            found = np.column_stack([-found, found]) if found.ndim == 1 else found
            # Votes between pairs, or a separate calibration, can disagree with ``predict``.
            if found.shape[1] == len(classes) and np.mean(found.argmax(axis=1) != predicted) < 1e-3:
                return found, method == "predict_proba"
    return np.eye(len(classes))[predicted], False


def _doubt(model: Any, rows: Any, prob: float) -> Array | None:
    """Positive where the posterior leaves the class open. None without a posterior."""
    if not hasattr(model, "predict_proba_draws") or model.inference_._is_point:
        return None
    n_classes = len(model.classes_)
    if n_classes == 2:
        lower, upper = (end[:, 1] for end in model.predict_proba_interval(rows, prob))
        return np.minimum(0.5 - lower, upper - 0.5)
    agreed = []
    for start in range(0, rows.shape[0], 2000):
        votes = model.predict_proba_draws(rows[start : start + 2000], 400).argmax(axis=2)
        agreed.append(np.max([np.mean(votes == k, axis=0) for k in range(n_classes)], axis=0))
    return (1 + prob) / 2 - np.concatenate(agreed)


def _was_trained_on(model: Any, rows: Any, codes: Array) -> bool:
    """Whether ``support_``, which counts training rows, can be read as positions in these."""
    if not hasattr(model, "support_") or model.support_.max(initial=0) >= len(codes):
        return False
    codes = codes[model.support_]
    if len(model.classes_) > 2:
        return bool(np.all(np.diff(codes) >= 0))  # support_ is ordered by class
    return bool(np.all((2 * codes - 1) * model.decision_function(rows)[model.support_] < 1.05))


def _contour(ax: Any, grid: Any, values: Array, level: float, dashes: str, gid: str) -> None:
    if values.min() < level < values.max():
        look = {"colors": "k", "linestyles": dashes, "linewidths": 1.5 if dashes == "-" else 1}
        ax.contour(*grid, values.reshape(grid[0].shape), [level], **look).set_gid(gid)


def perceptron_steps(
    model: Perceptron,
    X: TableLike,
    y: Target,
    *,
    steps: int | Sequence[int] | Array | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A two-class perceptron's boundary after some of its steps, and the rows that caused them.

    Parameters
    ----------
    model : a ``Perceptron`` fitted to the two numeric columns ``X`` and the labels ``y``.
    steps : positions in ``history_``. The default is up to five, from the first to the last.
    """
    if not isinstance(model, Perceptron):
        raise ValueError(f"perceptron_steps needs a fitted bayesclf.Perceptron; got {model!r}.")
    plane = Plane.read(model, X, [2])
    codes = plane.codes(model, y)
    if len(model.classes_) != 2 or not hasattr(model, "history_"):
        raise ValueError("perceptron_steps needs two classes, and a fit with keep_data=True.")
    history = model.history_.to_numpy(float)  # by position: a column may be named "row"
    if steps is None:
        steps = np.unique(np.linspace(0, len(history) - 1, 5).round().astype(int))
    steps = np.atleast_1d(steps).tolist()
    for step in steps:
        check_number("Each of steps", step, at_least=0, below=len(history), whole=True)
    picked = history[steps, 0].astype(int)
    if picked.max(initial=0) >= len(plane.rows):
        raise ValueError("X has fewer rows than the perceptron saw. Pass its training rows.")
    from matplotlib.lines import Line2D

    grid = plane.grid(2)  # contours of a linear score are exact on any grid
    corners = model._matrix(plane.like_X(grid))
    ax = axes(ax)
    entries = _draw_rows(ax, plane, codes, model.classes_)
    for k, step in enumerate(steps):
        errors, scores = history[step, 1], corners @ history[step, 3:] + history[step, 2]
        back = len(steps) - 1 - k
        shade, dashes = str(0.6 * back / len(steps)), line(back)["linestyle"]
        if scores.min() < 0 < scores.max():
            look = {"colors": shade, "linestyles": [dashes], "linewidths": 1.5}
            ax.contour(*grid, scores.reshape(2, 2), [0], **look).set_gid(f"step {step}")
        label = f"step {step}: {errors:g} wrong"
        entries.append((Line2D([], [], color=shade, linestyle=dashes), label))
    for row in np.unique(picked):
        text = ", ".join(str(step) for step, at in zip(steps, picked, strict=True) if at == row)
        ax.annotate(text, plane.rows[row], (6, 6), textcoords="offset points", fontsize="small")
    legend(ax, [*entries, (_ring(ax, plane.rows[picked]), "row picked")], beside=True)
    return ax
