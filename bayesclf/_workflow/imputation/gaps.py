"""What a model under ``missing="impute"`` knows of gaps, and the completions of new rows."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse, special

from bayesclf._base import Array, Matrix
from bayesclf._gaps.coding import MOST_COORDINATES, Cells, Coding
from bayesclf._gaps.law import Law, Noise
from bayesclf._tables.table import Table
from bayesclf._tables.training_rows import TrainingRows
from bayesclf.errors import UnsupportedError, _listing

COMPLETIONS = 64  # of each new row that has a gap
_MOST_ROWS = 20_000  # of a table without gaps, from which to learn the law


class Gaps:
    """``shares`` are those of the training rows that lacked each column, which ``count`` imputations
    filled. The ``law`` may be a function that makes it when it is first needed, or None if there are
    too many columns."""

    def __init__(
        self,
        cells: Cells,
        law: Law | Callable[[], Law | None] | None,
        shares: dict[str, float],
        count: int = 0,
    ) -> None:
        self.cells, self._law, self.shares, self.count = cells, law, shares, count

    @classmethod
    def of_complete(cls, cells: Cells, rows: TrainingRows, keeps_rows: bool) -> Self:
        if sparse.issparse(rows.table.values) or len(cells.names) > MOST_COORDINATES:
            return cls(cells, None, {})
        weights = np.bincount(rows.place, rows.weights) * (rows.counts.sum() / rows.weights.sum())
        at = np.arange(len(weights))
        if len(at) > _MOST_ROWS:
            at = np.random.default_rng(0).choice(at, _MOST_ROWS, replace=False)
        learn = partial(_learned, cells, rows.table.take(at), weights[at])
        return cls(cells, learn if keeps_rows else learn(), {})

    @property
    def law(self) -> Law | None:
        if callable(self._law):
            self._law = self._law()
        return self._law

    def rows(self, table: Table) -> Array:
        """Whether each has a gap to fill."""
        found = np.zeros(table.shape[0], dtype=bool)
        for rows in self.cells.gaps(table).values():
            found[rows] = True
        return found

    def completed(self, table: Table, noise: Noise) -> Table:
        """Each row as many times as there are draws, with its gaps filled."""
        if (law := self.law) is None:
            raise UnsupportedError(
                f"X has gaps in {_listing(self.cells.gaps(table))}, and this model was fitted to too "
                "many columns, or a sparse matrix without gaps, and cannot draw them. Fill them, or fit "
                "with missing='indicate'."
            )
        values = self.cells.of(table := table.dense())
        drawn = law.drawn(values, law.coding.points(values), noise)
        at = np.arange(len(values)).repeat(noise.count)
        return self.cells.filled(table, at, drawn.reshape(len(at), -1), np.isnan(values)[at])

    def remarks(self) -> list[str]:
        if not self.shares:
            return []
        listed = ", ".join(f"{name!r} ({100 * share:.2g}%)" for name, share in self.shares.items())
        how = f"imputed {self.count} times" if self.count else "given their conditional means"
        return [
            f"The gaps in {listed} were {how}. That assumes they are missing at random: whether a "
            "cell is missing may depend on what else is recorded, but not on its own value."
        ]


def _learned(cells: Cells, table: Table, weights: Array) -> Law | None:
    values = cells.of(table)
    try:
        coding, points = Coding.learn(cells, values, weights)
    except UnsupportedError:
        return None
    return Law.fit(coding, values, points, weights, range(values.shape[1]))


def side_by_side(matrix: Matrix, count: int) -> Matrix:
    """Each run of so many rows as one."""
    joined = matrix.reshape(-1, count * matrix.shape[1])
    return joined.tocsr() if sparse.issparse(joined) else joined


def mean_rows(matrix: Matrix, source: Array) -> Matrix:
    """The mean of the rows that have each ``source``, in its order."""
    _, codes, counts = np.unique(source, return_inverse=True, return_counts=True)
    return sparse.csc_array((1 / counts[codes], codes, np.arange(len(codes) + 1))).tocsr() @ matrix


def resampled(log_proba: Array, shift: Array, count: int) -> Array:
    """Which completions to take, in a population whose classes' log shares are moved by ``shift``.

    The probabilities are already those of that population.
    """
    shares = special.softmax(
        -special.logsumexp(log_proba - shift, axis=1).reshape(-1, count), axis=1
    )
    below = np.cumsum(shares, axis=1)[:, None, :-1] < (np.arange(count)[:, None] + 0.5) / count
    return (below.sum(axis=2) + count * np.arange(len(shares))[:, None]).ravel()
