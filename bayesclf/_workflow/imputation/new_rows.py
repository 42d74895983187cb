"""Answers for new rows, in which any gap is integrated over."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._gaps.law import Noise
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.table import Table
from bayesclf._types import TableLike
from bayesclf._workflow.estimator import Estimator, require_numbers
from bayesclf._workflow.imputation.gaps import COMPLETIONS, Gaps, mean_rows, side_by_side
from bayesclf._workflow.imputation.mixture import over_completions

P = TypeVar("P", bound=RowPredictor)

_AVERAGED, _FEWEST = 4096, 4  # completions in an average over rows: of all together, and of each


class OverGaps(Estimator):
    _gaps: Gaps | None = None  # under missing="impute"

    def _by_row(self, ask: Callable[[P, Matrix], Array], X: TableLike) -> Array:
        """``ask`` gives an answer for each encoded row, along a first axis."""
        predictor = self._fitted()
        if self._gaps is None:
            return ask(predictor, self._matrix(X))
        if not (has_gap := self._gaps.rows(table := self._input_table(X))).any():
            return ask(predictor, self._matrix(table))
        whole, open_rows = np.flatnonzero(~has_gap), np.flatnonzero(has_gap)
        found = [ask(predictor, self._matrix(table.take(whole)))] if len(whole) else []
        for at in row_blocks(len(open_rows), COMPLETIONS * len(self._encoder.sources()), 8_000_000):
            found.append(ask(*self._over_gaps(predictor, table.take(open_rows[at]))))
        return np.concatenate(found)[np.argsort(np.append(whole, open_rows))]

    def _number_by_row(self, ask: Callable[[P, Matrix], Array], X: TableLike) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return require_numbers(self._by_row(ask, X))

    def _pair_by_row(
        self, ask: Callable[[P, Matrix], tuple[Array, Array]], X: TableLike
    ) -> tuple[Array, Array]:
        def stacked(predictor: P, rows: Matrix) -> Array:
            return np.stack(ask(predictor, rows), axis=-1)

        both = self._by_row(stacked, X)
        return both[..., 0], both[..., 1]

    def _jointly(self, predictor: P, X: TableLike) -> tuple[P, Matrix]:
        """For draws that all the rows share."""
        if self._gaps is None or not self._gaps.rows(table := self._input_table(X)).any():
            return predictor, self._matrix(X)
        return self._over_gaps(predictor, table)

    def _over_gaps(self, predictor: P, table: Table) -> tuple[P, Matrix]:
        """A loss that is no likelihood takes the conditional mean."""
        if self._seen is not None:
            self._seen.ranges.warn_if_outside(table, self._seen.counts.sum())
        matrix = self._encoder.transform(self._completions(table, Noise(COMPLETIONS)))
        if self._no_likelihood():
            return predictor, mean_rows(matrix, np.arange(table.shape[0]).repeat(COMPLETIONS))
        mixed = over_completions(predictor, COMPLETIONS)
        return mixed, side_by_side(matrix, COMPLETIONS)  # type: ignore[return-value]

    def _completions(self, table: Table, noise: Noise) -> Table:
        assert self._gaps is not None
        return self._gaps.completed(table, noise)

    def _filled(self, table: Table, is_averaged: bool) -> tuple[Table, Array]:
        """With several completions of each row that has a gap, and each one's row in the ``table``.

        Where only an average over the rows matters, their errors cancel and so few will do.
        """
        source = np.arange(table.shape[0])
        if self._gaps is None:
            return table, source
        is_named = set(self._gaps.cells.names) <= set(table.given_names or ())
        named = table if is_named else self._input_table(table)
        if not (has_gap := self._gaps.rows(named)).any():
            return table, source
        count = int(np.clip(_AVERAGED // has_gap.sum(), _FEWEST, COMPLETIONS))
        noise = Noise(count, np.random.default_rng(0)) if is_averaged else Noise(COMPLETIONS)
        rows = source.repeat(np.where(has_gap, noise.count, 1))
        drawn = self._completions(named.take(np.flatnonzero(has_gap)), noise)
        return _merged(named.dense().take(rows), has_gap[rows], drawn, self._gaps), rows

    def _remarks(self) -> list[str]:
        return super()._remarks() + ([] if self._gaps is None else self._gaps.remarks())


def _merged(table: Table, is_drawn: Array, drawn: Table, gaps: Gaps) -> Table:
    columns: dict[str, Array | pd.Categorical] = {}
    for name in gaps.cells.gaps(table):
        at, kind = table.names.index(name), object if name in gaps.cells.levels else float
        columns[name] = table.column(at).to_numpy(kind, copy=True, na_value=np.nan)
        columns[name][is_drawn] = drawn.column(at).to_numpy(kind)
        if declared := table.orders.get(at):
            columns[name] = pd.Categorical(
                columns[name], list(dict.fromkeys([*declared, *columns[name]]))
            )
    return table.with_columns(columns)
