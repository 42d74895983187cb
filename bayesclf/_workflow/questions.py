"""What every model of rows answers in terms of the user's own columns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesclf._base import Array, Matrix
from bayesclf._tables.labels import count_rows, read_weights, warn_if_reordered
from bayesclf._tables.table import Table, read_table
from bayesclf._types import Column, TableLike, Weights
from bayesclf._workflow import effects, explanations
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.averages import Groups
from bayesclf._workflow.frames import Summary
from bayesclf._workflow.imputation.gaps import mean_rows
from bayesclf._workflow.imputation.new_rows import OverGaps
from bayesclf._workflow.inputs import UserColumns
from bayesclf._workflow.shares import Shapley, Shares
from bayesclf.errors import DataWarning, UnsupportedError, _listing, _warn

NO_SUMMARY = "which a model file of format 1 does not hold. Fit the model again."


class Answers(OverGaps):
    n_features_in_: int

    _score_name = "score"
    _importances: Array | None = None  # a saved model's

    def _response(self) -> effects.Response:
        raise NotImplementedError

    def _no_response(self) -> str | None:
        return None

    def _term_shares(self, X: Matrix) -> Shares | None:
        """At encoded rows, where the score is a sum of terms."""
        return None

    def _require_columns(self) -> None:
        self._fitted()
        if not hasattr(self._encoder, "columns_read"):
            raise UnsupportedError("This model reads objects or a Gram matrix, and has no columns.")

    def _inputs(self, table: Table) -> UserColumns:
        self._require_columns()
        names, levels = self._encoder.columns_read()
        return UserColumns(self._input_table(table), names, levels, self._matrix, self._twins())

    def _twins(self) -> tuple[tuple[str, ...], ...]:
        return () if self._seen is None else self._seen.ranges.twins

    def _notes(self) -> list[str]:
        if not self._twins() or "coef" not in self._predictor.dims or hasattr(self, "kernel_"):
            return []
        sets = [_listing(own, 3) for own in self._twins()]
        listed = "; ".join([*sets[:3], "and more"] if len(sets) > 3 else sets)
        return [
            f"Near-duplicate columns hide each other: {listed}. importance gives their joint effect."
        ]

    def _trials(self, table: Table) -> Array | None:
        """How many observations each row stands for, where the table itself says."""
        return None

    def _population(self, X: TableLike, sample_weight: Weights) -> tuple[Table, Array]:
        """The rows to average over, and their weights.

        It leaves out those of no weight, and those that a fit under ``missing="drop"`` would.
        Gaps are filled before any column is set, since the values that a row had speak of them.
        """
        self._fitted()
        table = read_table(X)
        warn_if_reordered(X, sample_weight, "sample_weight")
        given = self._trials(table) if sample_weight is None else sample_weight
        weights = read_weights(given, table.shape[0])
        if gaps := self._dropped(table):
            weights[blank := np.unique(np.concatenate(list(gaps.values())))] = 0.0
            if not weights.any():
                raise ValueError(f"Every row of X has a gap in one of {_listing(gaps)}.")
            message = f"Left out {len(blank):,} rows, for missing values in {_listing(gaps)}."
            _warn(message, DataWarning)
        kept = np.flatnonzero(weights)
        table, source = self._filled(table if len(kept) == len(weights) else table.take(kept), True)
        return table, (weights[kept] / np.bincount(source))[source]

    def _question(
        self,
        X: TableLike,
        column: Column,
        by: Column | ArrayLike | None,
        prob: float,
        sample_weight: Weights,
    ) -> effects.Question:
        (table, weights), labels = self._population(X, sample_weight), None
        if isinstance(by, str | int | np.integer):
            place = table.position(by, "by")
            labels = table.column(place).rename(name := table.names[place])
            if table.given_names and name not in getattr(self, "feature_names_in_", [name]):
                table = table.select([other for other in table.names if other != name])
        elif by is not None:
            if np.shape(by) != (count_rows(X),):
                raise ValueError(
                    f"by must name a column, or hold a label for each of the {count_rows(X):,} "
                    f"rows; its shape is {np.shape(by)}."
                )
            warn_if_reordered(X, by, "by")
            labels = pd.Series(by, name=getattr(by, "name", None) or "group").iloc[table.rows]
        inputs, groups = self._inputs(table), Groups.of(labels, weights)
        name = inputs.name_of(column)
        response, notes = self._response(), self._remarks() + self._cautions()
        return effects.Question(self._fitted(), inputs, name, groups, response, prob, notes)

    @absent_if("_no_response")
    def effect(
        self,
        X: TableLike,
        column: Column,
        values: Sequence[object] | ArrayLike | None = None,
        *,
        scale: Literal["difference", "ratio", "odds_ratio"] = "difference",
        by: Column | ArrayLike | None = None,
        prob: float = 0.95,
        sample_weight: Weights = None,
    ) -> pd.DataFrame:
        """The change in the average prediction over ``X``, when ``column`` is set to each later
        value instead of the first: ``estimate``, ``sd``, ``lower`` and ``upper``.

        A classifier's prediction is a probability, with a row for each of more than two classes.
        ML and MAP get Wald intervals.

        Parameters
        ----------
        values : default to the levels of a factor, or the two quartiles of a number.
        scale : the "difference" of the two averages, or of probabilities their "ratio" or "odds_ratio".
        by : a column of ``X``, or a label for each row, within whose groups to average.
        sample_weight : each row's weight in the average. After a fit to ``p(successes, trials)`` it
            defaults to the trials, where ``X`` holds them.
        """
        return self._question(X, column, by, prob, sample_weight).effect(values, scale)

    @absent_if("_no_response")
    def effect_draws(
        self,
        X: TableLike,
        column: Column,
        values: Sequence[object] | ArrayLike | None = None,
        *,
        scale: Literal["difference", "ratio", "odds_ratio"] = "difference",
        by: Column | ArrayLike | None = None,
        sample_weight: Weights = None,
    ) -> pd.DataFrame:
        """The draws behind ``effect``: a row for each draw, and a column for each of its rows.

        Every call uses the same draws of the parameters, so any two columns can be compared row by
        row. ML and MAP get draws from the Normal law of their Wald intervals.
        """
        return self._question(X, column, by, 0.95, sample_weight).effect_draws(values, scale)

    @absent_if("_no_response")
    def effect_curve(
        self,
        X: TableLike,
        column: Column,
        values: Sequence[object] | ArrayLike | None = None,
        *,
        by: Column | ArrayLike | None = None,
        prob: float = 0.95,
        sample_weight: Weights = None,
    ) -> pd.DataFrame:
        """The average prediction over ``X`` with ``column`` set to each value, as for ``effect``.

        A number's values default to 25 points between its 1st and 99th percentiles.
        """
        return self._question(X, column, by, prob, sample_weight).curve(values)

    def _score_shares(self, inputs: UserColumns) -> Shares:
        if (found := self._term_shares(inputs.encode(inputs.table))) is not None:
            return found
        if self._seen is None:
            raise UnsupportedError(f"Explaining this model needs a typical row, {NO_SUMMARY}")
        ranges = self._seen.ranges
        typical = dict.fromkeys(inputs.names, 0.0) | self._encoder.commonest()
        typical |= dict(zip(ranges.columns, ranges.typical.tolist(), strict=True))
        return Shapley(self._fitted(), inputs, typical)

    def _explained(self, X: TableLike, labels: pd.Index | None) -> Summary:
        """``labels`` name the scores, where there are several."""
        self._require_columns()
        scores = self._number_by_row(lambda predictor, rows: predictor.score(rows), X)
        table, source = self._filled(read_table(X), False)
        shares = self._score_shares(inputs := self._inputs(table))
        parts = shares.at_mean()
        parts = mean_rows(parts.reshape(len(parts), -1), source).reshape(-1, *parts.shape[1:])
        rows = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(scores))
        notes = [
            f"{_listing(own, 20)} are near-duplicates, so only the sum of their shares is reliable."
            for own in inputs.twins
        ]
        frame = explanations.explain(parts, shares.keys, scores, rows, labels)
        return frame.noted([], notes)

    def explain(self, X: TableLike) -> pd.DataFrame:
        """Each row's prediction as a share for each column and interaction, and then "(baseline)"."""
        return self._explained(X, None).titled(f"Shares of the {self._response().name}.")

    def importance(
        self, X: TableLike, *, prob: float = 0.95, sample_weight: Weights = None
    ) -> pd.DataFrame:
        """The sd over the rows ``X`` of each share of ``explain``, largest first, with an interval.

        Its notes give the joint importance of near-duplicate columns that hide each other.
        ``sample_weight`` is as for ``effect``.
        """
        table, weights = self._population(X, sample_weight)
        inputs, is_point = self._inputs(table), self._predictor.posterior.point
        shares = self._score_shares(inputs)
        return explanations.importance(shares, inputs, weights, is_point, prob, self._score_name)

    @property
    def feature_importances_(self) -> Array:
        """Each input column's ``importance`` on the training rows, with its part of interactions."""
        self._fitted()
        if self._importances is not None:
            return self._importances
        if (kept := self._training) is None:
            raise AttributeError("feature_importances_ needs a fit that keeps its training rows.")
        try:
            shares = self._term_shares(kept.X)
            if shares is not None:
                names = getattr(self, "feature_names_in_", None)
                names = [f"x{j}" for j in range(self.n_features_in_)] if names is None else names
                return explanations.by_sets(shares, [(name,) for name in names], kept.weights)
        except UnsupportedError as error:
            raise AttributeError(str(error)) from None
        raise AttributeError("This model's score is no sum of terms. Use importance(X).")
