"""Imputing the training rows' gaps, by data augmentation (Tanner and Wong 1987).

Each step fits the user's model to the completed table, draws its parameters, draws the columns' law,
and then draws each row's gaps given its other cells and its outcome. The outcome so enters through the
model itself, with all its interactions, curves and groups (Bartlett and others 2015).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._gaps.coding import Cells, Coding
from bayesclf._gaps.law import Law, Noise
from bayesclf._progress import count_step
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.table import Table
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._workflow.imputation.rules import missing_information
from bayesclf.errors import DataWarning

T = TypeVar("T")
Encode = Callable[[Table, Array], Matrix]  # a table of some observations, and which ones they are

BURN_IN = 3  # steps to discard, or a fifth of all if that is more
_FEWEST, _MOST = (
    12,
    64,
)  # imputations. Between them, there is one for each 1% of missing information
_TRIES, _MOST_TRIES = 3, 96  # new completions of a row, among which to choose in one step
_KEPT_TABLES = 4  # from which the law for new rows is learned


@dataclass
class Chain:
    """``rows`` have an observation each, and ``targets`` are their outcomes as the model reads them."""

    rows: TrainingRows
    targets: Array
    cells: Cells
    encode: Encode
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.values = self.cells.of(self.rows.table)
        self.coding, self.points = Coding.learn(self.cells, self.values, self.rows.weights)
        self.blank = np.isnan(self.values)
        self.open = np.flatnonzero(self.blank.any(axis=1))
        self.tries, self.history = _TRIES, list[Array]()
        self.current = self.values.copy()
        for j in np.flatnonzero(self.blank.any(axis=0)):
            scores = self.rng.standard_normal(self.blank[:, j].sum())
            self.current[self.blank[:, j], j] = self.coding.margins[j].at_scores(scores)
        for _ in range(BURN_IN):
            self.step(None)

    def matrix(self) -> Matrix:
        return self._encoded(np.arange(len(self.current)), self.current)

    def completions(self, law: Law | None, noise: Noise) -> Matrix:
        """Each row as many times as there are draws, with no regard to its outcome."""
        assert law is not None
        at = np.arange(len(self.values)).repeat(noise.count)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            return self._encoded(
                at, law.drawn(self.values, self.points, noise).reshape(len(at), -1)
            )

    def _encoded(self, at: Array, completed: Array) -> Matrix:
        return self.encode(self.cells.filled(self.rows.table, at, completed, self.blank[at]), at)

    def step(self, predictor: RowPredictor | None) -> None:
        """Draw the gaps anew: given the outcome under this fit, or without a fit."""
        count_step()
        rows, rng, columns = self.rows, self.rng, np.flatnonzero(self.blank.any(axis=0)).tolist()
        weights = rng.gamma(rows.counts) * rows.weights / rows.counts  # the Bayesian bootstrap
        weights *= rows.counts.sum() / weights.sum()
        points = self.coding.completed(self.points, self.current)
        law = Law.fit(self.coding, self.current, points, weights, columns)
        observe = None if predictor is None else (predictor.uncertain() or predictor).observer(1)
        count, moved = self.tries if observe else 1, 0
        for block in row_blocks(len(self.open), (count + 1) * self.values.shape[1]):
            at = self.open[block]
            drawn = law.drawn(self.values[at], self.points[at], Noise(count, rng))
            if observe is None:
                self.current[at] = drawn[:, 0]
                continue
            options, each = np.hstack([self.current[at, None], drawn]), at.repeat(count + 1)
            X = self._encoded(each, options.reshape(len(each), -1))
            chosen = _chosen(observe(X, self.targets[each], rng)[0].reshape(len(at), -1), rng)
            self.current[at] = options[np.arange(len(at)), chosen]
            moved += int(np.count_nonzero(chosen))
        if observe and moved < 0.7 * len(self.open):  # as when y is a precise number
            self.tries = min(2 * self.tries, _MOST_TRIES)
        self.history = [self.current[self.blank], *self.history[: 2 * _KEPT_TABLES - 1]]

    def law(self) -> Law:
        """For new rows, from some of the last completed tables. It knows nothing of their outcomes."""
        tables = np.repeat(self.values[None], len(kept := self.history[::2]), axis=0)
        tables[:, self.blank] = kept
        weights = self.rows.weights * (self.rows.counts.sum() / self.rows.weights.sum() / len(kept))
        values = np.vstack(list(tables))
        points = self.coding.completed(np.tile(self.points, (len(kept), 1)), values)
        return Law.fit(
            self.coding, values, points, np.tile(weights, len(kept)), range(len(values.T))
        )


def _chosen(logs: Array, rng: np.random.Generator) -> Array:
    """An option for each row, of which the first is the present one, by their log likelihoods.

    It picks among the others, and accepts as Metropolis would, which moves more often than one draw
    among all (Liu 1996).
    """
    new = 1 + np.argmax(logs[:, 1:] + rng.gumbel(size=logs[:, 1:].shape), axis=1)
    rest = np.where(np.arange(logs.shape[1]) == new[:, None], -np.inf, logs)
    odds = np.logaddexp.reduce(logs[:, 1:], axis=1) - np.logaddexp.reduce(rest, axis=1)
    return np.where(-rng.exponential(size=len(logs)) < odds, new, 0)


@dataclass(frozen=True)
class Imputations(Generic[T]):
    """The kept fits, and all that the last one before them returned."""

    predictors: list[RowPredictor]
    last_discarded: T

    @classmethod
    def of(
        cls,
        chain: Chain,
        fit: Callable[[Matrix, T | None], tuple[RowPredictor, T]],
        has_coefficients: bool = True,
    ) -> "Imputations[T]":
        """``fit`` is given that last one, from which it may take whatever needs learning only once."""
        fits: list[tuple[RowPredictor, Array, list[warnings.WarningMessage]]] = []
        settled = None
        while not _are_enough(kept := fits[max(BURN_IN, len(fits) // 5) :]):
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                if fits:
                    chain.step(fits[-1][0])
                X = chain.matrix()
                said.clear()  # of tables that the user never gave
                predictor, result = fit(X, settled)
                fits.append((predictor, _coefficients(predictor, has_coefficients), said))
            settled = result if len(fits) == BURN_IN else settled
        for one in {own.category: own for *_, said in kept for own in said}.values():
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
        assert settled is not None
        return cls([predictor for predictor, *_ in kept], settled)


def _coefficients(predictor: RowPredictor, has_any: bool) -> Array:
    """Their estimates, and their sds."""
    if not has_any:
        return np.empty((2, 0))
    return np.reshape([predictor.estimate()["coef"], predictor.marginals(0.5)[0]["coef"]], (2, -1))


def _are_enough(fits: list[tuple[RowPredictor, Array, list[warnings.WarningMessage]]]) -> bool:
    if len(fits) < _FEWEST:
        return False
    shares = missing_information(*np.swapaxes([own for _, own, _ in fits], 0, 1))
    return len(fits) >= min(100 * np.nanmax(shares, initial=0.0), _MOST)
