"""Average probabilities when one column is set to a value in every row, and their contrasts."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayesclf._base import Array, Matrix, check_number, check_option
from bayesclf._core.predictor import ClassPredictor
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.levels import as_levels
from bayesclf._workflow.frames import COLUMNS, Summary, interval_name, rows_text
from bayesclf._workflow.inputs import UserColumns
from bayesclf.errors import InferenceWarning, _listing, _warn

_STEP = 1e-5  # of the delta method's differences, in standard errors
_GRID = 25
_MOST_ROWS, _FEWER_DRAWS = 20_000, 1000  # past so many rows over all values, so many draws

Function = Callable[[Array], Array]
# A scale's name, the function of a probability whose differences it takes, and the way back.
_SCALES: dict[str, tuple[str, Function, Function]] = {
    "difference": ("Difference in", np.positive, np.positive),
    "ratio": ("Ratio of", np.log, np.exp),
    "odds_ratio": ("Odds ratio of", special.logit, np.exp),
}


@dataclass(frozen=True)
class Groups:
    """Each row's code and weight, and the groups' labels, or None where all rows are one group."""

    codes: Array
    weights: Array
    labels: pd.Index | None = None

    @classmethod
    def of(cls, by: pd.Series | None, weights: Array) -> Self:
        if by is None:
            return cls(np.zeros(len(weights), dtype=int), weights)
        codes, labels = pd.factorize(by, sort=True, use_na_sentinel=False)
        return cls(codes, weights, pd.Index(np.asarray(labels), name=by.name))

    def means(self) -> Matrix:
        """(groups, rows)."""
        shares = self.weights / np.bincount(self.codes, self.weights)[self.codes]
        return sparse.csc_array((shares, self.codes, np.arange(len(shares) + 1)))


@dataclass(frozen=True)
class Averages:
    """Probabilities (values, groups, classes), and the same under each draw, on a first axis.

    A point estimate's draws are a small step from it, or None if it has no Wald covariance.
    """

    estimate: Array
    draws: Array | None
    is_point: bool

    @classmethod
    def of(
        cls,
        predictor: ClassPredictor,
        matrices: Iterable[Matrix],
        n_values: int,
        groups: Groups,
        most: int | None,
    ) -> Self:
        means, is_point = groups.means(), predictor.posterior.point
        drawn = predictor.around(_STEP) if is_point else predictor
        count = 0 if drawn is None else drawn.posterior.count(None)
        count = min(count, _FEWER_DRAWS) if len(groups.codes) * n_values > _MOST_ROWS else count
        count = min(count, most or count)
        sampler, k = None if drawn is None else drawn.sampler(count), predictor.n_classes
        estimates, draws = [], np.zeros((n_values, means.shape[0], count * k))
        for total, X in zip(draws, matrices, strict=True):
            estimates.append(means @ np.exp(predictor.log_proba(X)))
            if sampler is None:
                continue
            for rows in row_blocks(X.shape[0], count * k):
                by_row = np.exp(sampler(X[rows])).swapaxes(0, 1)
                total += means[:, rows] @ by_row.reshape(len(by_row), -1)
        if drawn is None:
            _warn(
                "This point estimate has no Wald covariance, so the interval is NaN. Fit with a "
                "proper prior and inference='laplace', 'vi' or 'mcmc'.",
                InferenceWarning,
            )
        by_draw = np.moveaxis(draws.reshape(*draws.shape[:2], count, k), 2, 0)
        return cls(np.array(estimates), by_draw if count else None, is_point)

    def described(self, function: Function, back: Function, prob: float) -> Array:
        """The estimate, sd and ends of ``back(function(probabilities))``, on a last axis.

        Wald intervals are symmetric on the scale of ``function``.
        """
        with np.errstate(all="ignore"):
            center = function(self.estimate)
            draws = (
                np.full((1, *center.shape), np.nan) if self.draws is None else function(self.draws)
            )
            if self.is_point:
                sd, inner = (
                    np.sqrt(np.mean((f(draws) - f(center)) ** 2, axis=0)) / _STEP
                    for f in (back, np.positive)
                )
                ends = [center + sign * special.ndtri((1 + prob) / 2) * inner for sign in (-1, 1)]
            else:
                sd = back(draws).std(axis=0, ddof=1)
                ends = list(np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0))
            return np.stack([back(center), sd, *map(back, ends)], axis=-1)


@dataclass(frozen=True)
class Question:
    """What the probabilities of ``classes`` would be, on average, with ``column`` set."""

    predictor: ClassPredictor
    inputs: UserColumns
    column: str
    groups: Groups
    classes: Sequence[object]
    prob: float
    notes: list[str]  # for every answer
    moves_twins: bool = False  # whether its near-duplicates follow the column
    draws: int | None = None  # the most to take

    def effect(self, values: object, scale: str) -> Summary:
        check_option("scale", scale, _SCALES)
        chosen, (name, link, back) = self._values(values, _quartiles), _SCALES[scale]
        if len(chosen) < 2:
            raise ValueError(
                f"An effect compares two or more values of {self.column!r}, and there is only "
                f"{_listing(chosen)}. Pass values=[first, second]."
            )

        def contrast(averages: Array) -> Array:
            return link(averages[..., 1:, :, :]) - link(averages[..., :1, :, :])

        found = self._averages(chosen, self.moves_twins).described(contrast, back, self.prob)
        twins, notes = {} if self.moves_twins else self._twins(), []
        if twins:
            notes.append(
                f"{self.column!r} is a near-duplicate of {_listing(twins)}, which this holds fixed."
            )
        if any(line is not None for line in twins.values()):
            joint = self._averages(chosen, True).described(contrast, back, self.prob)
            cells = joint.swapaxes(0, 1)[:, :, int(len(self.classes) == 2) :].reshape(-1, 4)
            figures = ", ".join(
                f"{row[0]:.3g} ({row[2]:.3g} to {row[3]:.3g})" for row in cells[:12]
            )
            order = ", row by row" if len(cells) > 1 else ""
            notes[0] += f" Moved together, their effect is {figures}{order}."
        title = f"{name} the average {self._subject}, against {self.column} = {_shown(chosen[0])}"
        return self._frame(found, chosen[1:], title, notes)

    def curve(self, values: object) -> Summary:
        chosen = self._values(values, _grid)
        found = self._averages(chosen, self.moves_twins).described(
            _log_odds, special.expit, self.prob
        )
        return self._frame(found, chosen, f"The average {self._subject}, at each {self.column}", [])

    @property
    def _subject(self) -> str:
        binary = len(self.classes) == 2
        return f"probability of {f'class {self.classes[1]!r}' if binary else 'each class'}"

    def _values(self, given: object, default: Callable[[Array, Array], Array]) -> list[object]:
        levels, table = self.inputs.levels.get(self.column), self.inputs.table
        if given is None and levels is not None:
            return list(levels)
        if given is None:
            cells = self.inputs.numbers([self.column])[:, 0]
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

    def _averages(self, values: list[object], moves_twins: bool) -> Averages:
        check_number("prob", self.prob, above=0, below=1)
        lines = self._twins() if moves_twins else {}
        twins = {name: line for name, line in lines.items() if line is not None}

        def matrix(value: object) -> Matrix:
            moved = {name: np.polyval(line, np.array(value, float)) for name, line in twins.items()}
            with warnings.catch_warnings():
                if value is not values[0]:  # the first has told of the other columns' new levels
                    warnings.filterwarnings("ignore", ".* not seen in training")
                return self.inputs.encode(self.inputs.table.assigned({self.column: value, **moved}))

        return Averages.of(
            self.predictor, map(matrix, values), len(values), self.groups, self.draws
        )

    def _frame(self, found: Array, values: list[object], title: str, notes: list[str]) -> Summary:
        axes = [self.groups.labels, pd.Index(values, name=self.column, tupleize_cols=False)]
        if len(self.classes) > 2:
            axes.append(pd.Index(self.classes, name="class"))
        *outer, last = [axis for axis in axes if axis is not None]
        index = pd.MultiIndex.from_product([*outer, last]) if outer else last
        cells = found.swapaxes(0, 1)[:, :, int(len(self.classes) == 2) :].reshape(-1, 4)
        kind = interval_name(self.predictor.posterior.point, self.prob)
        lines = [f"{title}.", f"Averaged over {rows_text(self.groups.weights)}. {kind}."]
        return Summary(cells, index, COLUMNS).noted(lines, notes + self.notes)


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
