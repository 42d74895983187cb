"""Classifiers of two columns, drawn in their plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bayesclf._base import Array, check_number
from bayesclf._structured.perceptron import Perceptron
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.labels import read_labels
from bayesclf._tables.levels import codes_of
from bayesclf._tables.table import Table, read_table
from bayesclf._types import TableLike, Target
from bayesclf.errors import _listing
from bayesclf.plots._canvas import axes, colour, legend, line, literal, points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Entries = list[tuple[Any, Any]]


@dataclass(frozen=True)
class _Plane:
    """The user's rows, and their classes as indices into the model's."""

    table: Table
    rows: Array
    codes: Array
    classes: Array

    @classmethod
    def read(cls, model: Any, X: Any, y: Any) -> "_Plane":
        check_is_fitted(model)
        table = read_table(X)
        if table.shape[1] != 2:
            raise ValueError(
                f"This picture needs exactly two columns, and X has {table.shape[1]}. Fit the "
                "model to two columns, and pass those."
            )
        if table.is_frame and any(dtype.kind not in "biuf" for dtype in table.values.dtypes):
            raise ValueError(f"This picture needs numbers in both of {_listing(table.names)}.")
        values = table.values
        rows = values.to_numpy(float, na_value=np.nan) if table.is_frame else as_dense(values)
        if not np.isfinite(rows).all(axis=1).any():
            raise ValueError("X has no row with both values, so there is nothing to draw.")
        labels, classes = read_labels(y, len(rows)), np.asarray(model.classes_)
        codes = codes_of(pd.Series(labels), classes.tolist())
        if (codes < 0).any():
            raise ValueError(
                f"y has {_listing(pd.unique(labels[codes < 0]))}, but the model's classes are "
                f"{_listing(classes)}."
            )
        return cls(table, rows, codes, classes)

    def grid(self, size: int) -> tuple[Array, Array]:
        seen = self.rows[np.isfinite(self.rows).all(axis=1)]
        low, high = seen.min(axis=0), seen.max(axis=0)
        pad = np.where(high > low, 0.15 * (high - low), 1.0)
        # A column keeps its sign, since histograms, counts and logarithms have no other side.
        start = np.where(low < 0, low - pad, np.maximum(low - pad, low / 2))
        across, up = np.meshgrid(*np.linspace(start, high + pad, size).T)
        return across, up

    def like_X(self, grid: tuple[Array, Array]) -> Any:
        rows = np.column_stack([part.ravel() for part in grid])
        return pd.DataFrame(rows, columns=self.table.labels) if self.table.is_frame else rows

    def draw(self, ax: Any, grid: tuple[Array, Array]) -> _Entries:
        ax.set(xlabel=literal(self.table.names[0]), ylabel=literal(self.table.names[1]))
        ax.set(xlim=(grid[0].min(), grid[0].max()), ylim=(grid[1].min(), grid[1].max()))
        look = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.5, "zorder": 3}
        return [
            (ax.plot(*self.rows[self.codes == k].T, **points(k) | look | {"markersize": 6})[0], c)
            for k, c in enumerate(self.classes)
        ]

    def ring(self, ax: Any, which: Array) -> Any:
        look = {"markersize": 10, "fillstyle": "none", "markeredgewidth": 0.8, "zorder": 4}
        return ax.plot(*self.rows[which].T, "ko", **look)[0]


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
    if not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise ValueError(f"decision_boundary needs a fitted classifier; got {model!r}.")
    plane = _Plane.read(model, X, y)
    grid = plane.grid(resolution)
    last, rows = _last_step(model, plane.like_X(grid))
    shape, n_classes = grid[0].shape, len(plane.classes)
    scores, are_proba = _scores(last, rows, plane.classes)
    doubt = _doubt(last, rows, prob)

    ax = axes(ax)
    winner = scores.argmax(axis=1)
    lead = (n_classes * scores.max(axis=1) - 1) / (n_classes - 1) if are_proba else 0.5
    tints = np.array([to_rgb(colour(k)) for k in range(n_classes)])[winner]
    image = 1 - 0.4 * np.reshape(lead, (-1, 1)) * (1 - tints)
    ax.pcolormesh(*grid, image.reshape(*shape, 3).clip(0, 1), shading="nearest", rasterized=True)
    entries = plane.draw(ax, grid)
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
        if _was_trained_on(*_last_step(model, X), plane):
            entries.append((plane.ring(ax, last.support_), "support vectors"))
    legend(ax, entries, beside=True)
    return ax


def _last_step(model: Any, rows: Any) -> tuple[Any, Any]:
    """The classifier itself and its input, since a pipeline passes on no posterior."""
    while isinstance(model, Pipeline):
        model, rows = model[-1], model[:-1].transform(rows) if len(model) > 1 else rows
    return model, rows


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


def _was_trained_on(model: Any, rows: Any, plane: _Plane) -> bool:
    """Whether ``support_``, which counts training rows, can be read as positions in these."""
    if not hasattr(model, "support_") or model.support_.max(initial=0) >= len(plane.rows):
        return False
    codes = plane.codes[model.support_]
    if len(plane.classes) > 2:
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
    plane = _Plane.read(model, X, y)
    if len(plane.classes) != 2 or not hasattr(model, "history_"):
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
    entries = plane.draw(ax, grid)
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
    legend(ax, [*entries, (plane.ring(ax, picked), "row picked")], beside=True)
    return ax
