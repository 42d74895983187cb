"""Average predictions when one column is set to a value in every row, and their contrasts."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bayesclf._base import Array, Matrix, check_number, check_option
from bayesclf._core.predictor import RowPredictor
from bayesclf._tables.levels import as_levels
from bayesclf._types import Label
from bayesclf._workflow.averages import Groups, averages
from bayesclf._workflow.estimates import Estimates, Function
from bayesclf._workflow.frames import COLUMNS, Summary, interval_name, rows_text
from bayesclf._workflow.inputs import UserColumns
from bayesclf.errors import UnsupportedError, _listing

_GRID = 25

# A scale's name, the function of an average whose differences it takes, and the way back.
_SCALES: dict[str, tuple[str, Function, Function]] = {
    "difference": ("Difference in", np.positive, np.positive),
    "ratio": ("Ratio of", np.log, np.exp),
    "odds_ratio": ("Odds ratio of", special.logit, np.exp),
}


@dataclass(frozen=True)
class Response:
    """What is averaged: the probabilities of ``classes``, or where there are none, a number.

    ``outputs`` are their places among the predictor's.
    """

    name: str
    classes: tuple[object, ...] = ()
    outputs: tuple[int, ...] = (0,)

    @classmethod
    def of_classes(cls, classes: Sequence[object], shown: Sequence[object]) -> Self:
        about = f"class {shown[0]!r}" if len(shown) == 1 else "each class"
        return cls(f"probability of {about}", tuple(shown), tuple(map(classes.index, shown)))

    @property
    def link(self) -> tuple[Function, Function]:
        """To the scale on which a curve's Wald intervals are symmetric, and back."""
        return (_log_odds, special.expit) if self.classes else (np.positive, np.positive)

    def shown(self, found: Array) -> Array:
        """(values, groups, outputs, columns) as a frame's cells."""
        return found.swapaxes(0, 1)[:, :, list(self.outputs)].reshape(-1, found.shape[-1])


def described_classes(model: BaseEstimator) -> list[Label]:
    """The second of two, or else all of them. An ordinal model's go from lowest to highest."""
    classes = model.classes_.tolist()
    last = model[-1] if isinstance(model, Pipeline) else model
    return classes[1:] if len(classes) == 2 else getattr(last, "order_", model.classes_).tolist()


@dataclass(frozen=True)
class Question:
    """What the ``response`` would be, on average, with ``column`` set."""

    predictor: RowPredictor
    inputs: UserColumns
    column: str
    groups: Groups
    response: Response
    prob: float
    notes: list[str]  # for every answer
    draws: int | None = None  # the most to take

    def effect(self, values: object, scale: str) -> Summary:
        chosen, (name, _, back) = self._compared(values, scale), _SCALES[scale]
        found = contrasts(self.averages(chosen), scale).described(back, self.prob)
        twins, notes = self._twins(), []
        if twins:
            notes.append(
                f"{self.column!r} is a near-duplicate of {_listing(twins)}, which this holds fixed."
            )
        if any(line is not None for line in twins.values()):
            joint = contrasts(self.averages(chosen, True), scale).described(back, self.prob)
            cells = self.response.shown(joint)
            figures = ", ".join(
                f"{row[0]:.3g} ({row[2]:.3g} to {row[3]:.3g})" for row in cells[:12]
            )
            order = ", row by row" if len(cells) > 1 else ""
            notes[0] += f" Moved together, their effect is {figures}{order}."
        against = f"against {self.column} = {_shown(chosen[0])}"
        title = f"{name} the average {self.response.name}, {against}"
        return self._frame(found, chosen[1:], title, notes)

    def effect_draws(self, values: object, scale: str) -> pd.DataFrame:
        chosen, back = self._compared(values, scale), _SCALES[scale][2]
        draws = back(contrasts(self.averages(chosen), scale).sample())
        cells = self.response.shown(np.moveaxis(draws, 0, -1))
        return pd.DataFrame(
            cells.T, pd.RangeIndex(len(draws), name="draw"), self._index(chosen[1:])
        )

    def _compared(self, values: object, scale: str) -> list[object]:
        check_option("scale", scale, _SCALES)
        if scale != "difference" and not self.response.classes:
            raise UnsupportedError(
                f"scale={scale!r} compares probabilities, and a linear regression's effects are "
                "differences. For ratios, fit the logarithm of the outcome."
            )
        if len(chosen := self._values(values, _quartiles)) < 2:
            raise ValueError(
                f"An effect compares two or more values of {self.column!r}, and there is only "
                f"{_listing(chosen)}. Pass values=[first, second]."
            )
        return chosen

    def cells(self) -> Array:
        """A numeric column's own values."""
        return self.inputs.numbers([self.column])[:, 0]

    def curve(self, values: object) -> Summary:
        chosen = self._values(values, _grid)
        return self.curve_of(self.averages(chosen), chosen)

    def curve_of(self, averaged: Estimates, values: list[object]) -> Summary:
        link, back = self.response.link
        found = averaged.mapped(link).described(back, self.prob)
        title = f"The average {self.response.name}, at each {self.column}"
        return self._frame(found, values, title, [])

    def _values(self, given: object, default: Callable[[Array, Array], Array]) -> list[object]:
        levels, table = self.inputs.levels.get(self.column), self.inputs.table
        if given is None and levels is not None:
            return list(levels)
        if given is None:
            cells = self.cells()
            if not (known := ~np.isnan(cells)).any():
                raise ValueError(f"Column {self.column!r} is empty in X. Pass values=[...].")
            kind = table.column(table.names.index(self.column)).dtype.kind
            found = default(cells[known], self.groups.weights[known])
            is_whole = kind in "biu" and not np.any(found % 1)
            return found.astype(bool if kind == "b" else int if is_whole else float).tolist()
        chosen = np.atleast_1d(np.array(given, dtype=object))
        if chosen.ndim != 1 or not len(chosen):
            raise ValueError(f"values must be a list of values of {self.column!r}; got {given!r}.")
        if levels is None:
            for value in chosen:
                number = int(value) if isinstance(value, bool | np.bool_) else value
                check_number(f"Each value of the numeric column {self.column!r}", number)
            return chosen.tolist()
        named = as_levels(chosen, levels, self.column)
        if unknown := [value for value in named if value not in levels]:
            raise ValueError(
                f"Column {self.column!r} has no level {_listing(unknown)}. Its levels are "
                f"{_listing(levels, 20)}."
            )
        return named

    def _twins(self) -> dict[str, Array | None]:
        """Each near-duplicate's slope and intercept on the column, where these rows show them."""
        lines: dict[str, Array | None] = {}
        for name in (
            n for own in self.inputs.twins if self.column in own for n in own if n != self.column
        ):
            pair = self.inputs.numbers([self.column, name])
            known = ~np.isnan(pair).any(axis=1)
            (ours, theirs), roots = pair[known].T, np.sqrt(self.groups.weights[known])
            lines[name] = None
            if len(np.unique(ours)) > 2:
                line = np.polynomial.Polynomial.fit(ours, theirs, 1, w=roots)
                lines[name] = line.convert().coef[::-1]
        return lines

    def averages(self, values: list[object], moves_twins: bool = False) -> Estimates:
        """With ``moves_twins``, the column's near-duplicates follow it."""
        check_number("prob", self.prob, above=0, below=1)
        lines = self._twins() if moves_twins else {}
        twins = {name: line for name, line in lines.items() if line is not None}

        def matrix(value: object) -> Matrix:
            moved = {name: np.polyval(line, np.array(value, float)) for name, line in twins.items()}
            with warnings.catch_warnings():
                if value is not values[0]:  # the first has told of the other columns' new levels
                    warnings.filterwarnings("ignore", ".* not seen in training")
                return self.inputs.encode(self.inputs.table.assigned({self.column: value, **moved}))

        return averages(self.predictor, map(matrix, values), self.groups, self.draws)

    def _index(self, values: list[object]) -> pd.Index:
        axes = [self.groups.labels, pd.Index(values, name=self.column, tupleize_cols=False)]
        if len(classes := self.response.classes) > 1:
            axes.append(pd.Index(list(classes), name="class"))
        *outer, last = [axis for axis in axes if axis is not None]
        return pd.MultiIndex.from_product([*outer, last]) if outer else last

    def _frame(self, found: Array, values: list[object], title: str, notes: list[str]) -> Summary:
        index = self._index(values)
        kind = interval_name(self.predictor.posterior.point, self.prob)
        lines = [
            f"{title}.",
            f"Averaged over {rows_text(self.groups.weights, self.inputs.table.rows)}. {kind}.",
        ]
        return Summary(self.response.shown(found), index, COLUMNS).noted(lines, notes + self.notes)


def contrasts(averaged: Estimates, scale: str) -> Estimates:
    """Each later value's averages less the first's, under the scale's function."""
    linked = averaged.mapped(_SCALES[scale][1])
    return linked.mapped(lambda own: own[..., 1:, :, :] - own[..., :1, :, :])


def _log_odds(proba: Array) -> Array:
    return special.logit(np.clip(proba, 1e-300, 1 - 1e-16))


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _quantiles(cells: Array, weights: Array, levels: Sequence[float], whole: bool = False) -> Array:
    """NumPy's, of the cells repeated by their weights. ``whole`` rounds down to one of the cells."""
    order = np.argsort(cells)
    ends = np.cumsum(weights[order] / min(weights.min(), 1.0))  # a cell counts at least once
    places = (ends[-1] - 1) * np.array(levels)
    below, above = (
        cells[order].take(np.searchsorted(ends, np.floor(places) + step, "right"), mode="clip")
        for step in (0, 1)
    )
    return below if whole else below + (above - below) * (places % 1)


def _quartiles(cells: Array, weights: Array) -> Array:
    """Where they are one value, it is compared with the median of the others."""
    if len(distinct := np.unique(cells)) <= 2:
        return distinct
    low, high = _quantiles(cells, weights, [0.25, 0.75])
    if low == high:
        (high,) = _quantiles(cells[cells != low], weights[cells != low], [0.5], whole=True)
    return np.sort([low, high])


def _grid(cells: Array, weights: Array) -> Array:
    if len(distinct := np.unique(cells)) <= _GRID:
        return distinct
    low, high = _quantiles(cells, weights, [0.01, 0.99])
    low, high = (low, high) if low < high else (distinct[0], distinct[-1])
    return np.linspace(low, high, _GRID)
