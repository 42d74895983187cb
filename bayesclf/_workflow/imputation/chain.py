"""Imputing the training rows' gaps, by data augmentation (Tanner and Wong 1987).

Each step fits the user's model to the completed table, draws its parameters, draws the columns' law,
and then draws each row's gaps given its other cells and its outcome. The outcome so enters through the
model itself, with all its interactions, curves and groups (Bartlett and others 2015).
"""

import warnings
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.posterior import Draws, Posterior
from bayesclf._core.predictor import RowPredictor, log_mean_exp
from bayesclf._core.wald import Nearby
from bayesclf._gaps.coding import Cells, Coding
from bayesclf._gaps.law import Law, Noise
from bayesclf._progress import count_step
from bayesclf._tables.blocks import as_dense, row_blocks
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.training_rows import TrainingRows
from bayesclf.errors import DataWarning

BURN_IN = 3  # steps
_TRIES, _MOST_TRIES = 3, 96  # new completions of a row, among which to choose in one step
_LEVEL_TRIES, _LEVEL_DRAWS = 16, 128  # the same for a whole level, and draws of its group's effect
_KEPT_TABLES = 4  # from which the law for new rows is learned


@dataclass
class Chain:
    """``rows`` have an observation each, and ``targets`` are their outcomes as the model reads them.

    ``codes`` are their groups', as in the encoder's matrix. Where a column is missing in all of a
    level's rows, the level's mean is unknown too, and is drawn like a gap.
    """

    rows: TrainingRows
    targets: Array
    encoder: Encoder | FormulaEncoder
    codes: Array  # (rows, groups)
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.cells = Cells.of_encoder(self.encoder)
        self.values = self.cells.of(self.rows.table)
        self.coding, self.points = Coding.learn(self.cells, self.values, self.rows.weights)
        self.blank, self.tries = np.isnan(self.values), _TRIES
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            self.current = self.cells.of(self.rows.roughly_filled().table)
        self.given = self.points.copy()  # with the levels' unknown means as last drawn
        self.given[:, len(self.coding.owners) :] = np.nan_to_num(
            self.points[:, len(self.coding.owners) :]
        )
        self.history = list[tuple[Array, Array]]()
        for _ in range(BURN_IN):
            self.step(None)

    def matrix(self) -> Matrix:
        return self._encoded(np.arange(len(self.current)), self.current)

    def completions(self, law: Law, noise: Noise) -> Matrix:
        """Each row as many times as there are draws, with no regard to its outcome."""
        at = np.arange(len(self.values)).repeat(noise.count)
        return self._encoded(at, law.drawn(self.values, self.points, noise).reshape(len(at), -1))

    def law(self) -> Law:
        """For new rows, from some of the last completed tables. It knows nothing of their outcomes."""
        values, points = map(np.vstack, zip(*(kept := self.history[::2]), strict=True))
        weights = self.rows.weights * (self.rows.counts.sum() / self.rows.weights.sum() / len(kept))
        return Law.fit(
            self.coding, values, points, np.tile(weights, len(kept)), range(len(values.T))
        )

    def step(self, predictor: RowPredictor | None) -> None:
        """Draw the gaps anew: given the outcome under this fit, or without a fit."""
        count_step()
        rows, columns = self.rows, np.flatnonzero(self.blank.any(axis=0)).tolist()
        weights = self.rng.gamma(rows.counts) * rows.weights / rows.counts  # the Bayesian bootstrap
        weights *= rows.counts.sum() / weights.sum()
        points = self.coding.completed(self.given, self.current)
        self.history = [(self.current.copy(), points), *self.history[: 2 * _KEPT_TABLES - 1]]
        law = Law.fit(self.coding, self.current, points, weights, columns)
        drawn = predictor and (predictor.uncertain() or predictor)
        self._move_rows(law, drawn)
        for column, at in self.coding.unknown_levels(self.values).items():
            self._move_levels(law, drawn and drawn.changed(_as_draws), column, at)

    def _move_rows(self, law: Law, predictor: RowPredictor | None) -> None:
        """Each by itself, under one draw of the parameters."""
        observe, rng = None if predictor is None else predictor.observer(1), self.rng
        open_rows, count, moved = np.flatnonzero(self.blank.any(axis=1)), self.tries, 0
        for block in row_blocks(len(open_rows), (count + 1) * self.values.shape[1]):
            at = open_rows[block]
            drawn = law.drawn(self.values[at], self.given[at], Noise(count, rng))
            options, each = np.hstack([self.current[at, None], drawn]), at.repeat(count + 1)
            logs = self._log_possible(X := self._encoded(each, options.reshape(len(each), -1)))
            if observe is not None:
                logs += observe(X, self.targets[each], rng)[0][0]
            chosen = _chosen(logs.reshape(len(at), -1), rng)
            self.current[at] = options[np.arange(len(at)), chosen]
            moved += int(np.count_nonzero(chosen))
        if moved < 0.7 * len(open_rows):  # as when y is a precise number
            self.tries = min(2 * self.tries, _MOST_TRIES)

    def _move_levels(
        self, law: Law, predictor: RowPredictor | None, column: int, at: Array
    ) -> None:
        """All the rows of a level at once, with its unknown means. Its group's effect could stand in
        for those, and so is integrated out."""
        _, first, level = np.unique(self.values[at, column], return_index=True, return_inverse=True)
        means = law.level_means(self.points[at[first]], Noise(_LEVEL_TRIES, self.rng))[level]
        given, options = [self.given[at]], [self.current[at]]
        for own in means.swapaxes(0, 1):
            given.append(np.hstack([self.points[at, : len(self.coding.owners)], own]))
            given[-1] = np.where(np.isnan(self.points[at]), given[-1], self.points[at])
            options.append(law.drawn(self.values[at], given[-1], Noise(1, self.rng))[:, 0])
        count = 1 if predictor is None else min(_LEVEL_DRAWS, predictor.posterior.count(None))
        observe, logs = None if predictor is None else predictor.observer(count), []
        for option in options:
            by_row = self._log_possible(X := self._encoded(at, option, column))[None]
            if observe is not None:
                by_row = by_row + observe(X, self.targets[at], self.rng)[0]
            logs.append(log_mean_exp(np.array([np.bincount(level, own) for own in by_row])))
        chosen = _chosen(np.transpose(logs), self.rng)[level], np.arange(len(at))
        self.current[at], self.given[at] = np.array(options)[chosen], np.array(given)[chosen]

    def _encoded(self, at: Array, completed: Array, anew: int | None = None) -> Matrix:
        """The groups that read the column ``anew`` are taken for new ones."""
        table, encoder = (
            self.cells.filled(self.rows.table, at, completed, self.blank[at]),
            self.encoder,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # of tables that the user never gave
            if isinstance(encoder, Encoder):
                return encoder.transform(table)
            name = None if anew is None else self.cells.names[anew]
            codes = [
                -2 - own if name in group.columns else own
                for group, own in zip(encoder.groups, self.codes[at].T, strict=True)
            ]
            return encoder.matrix(encoder.variables.read(table), codes)

    def _log_possible(self, X: Matrix) -> Array:
        """No gap is filled so as to make a cell of an interaction that no row is in."""
        if isinstance(self.encoder, Encoder):
            return np.zeros(X.shape[0])
        return np.where(as_dense(X[:, list(self.encoder.cell_columns)]).any(axis=1), -1e100, 0.0)


def _as_draws(posterior: Posterior) -> Posterior:
    """Under which a new group's rows share an effect, where points would average over it row by row."""
    if not isinstance(posterior, Nearby):
        return posterior
    draws = {name: own[None] for name, own in posterior.points.items()}
    return Draws(posterior.estimate, posterior.diagnostics, draws, seed=posterior.seed)


def _chosen(logs: Array, rng: np.random.Generator) -> Array:
    """An option for each row, of which the first is the present one, by their log likelihoods.

    It picks among the others, and accepts as Metropolis would, which moves more often than one draw
    among all (Liu 1996).
    """
    new = 1 + np.argmax(logs[:, 1:] + rng.gumbel(size=logs[:, 1:].shape), axis=1)
    rest = np.where(np.arange(logs.shape[1]) == new[:, None], -np.inf, logs)
    odds = np.logaddexp.reduce(logs[:, 1:], axis=1) - np.logaddexp.reduce(rest, axis=1)
    return np.where(-rng.exponential(size=len(logs)) < odds, new, 0)
