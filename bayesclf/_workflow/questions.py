"""What every classifier answers in terms of the user's own columns."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesclf._base import Array, Matrix
from bayesclf._tables.formula.arithmetic import label as label_of
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.labels import count_rows, read_weights, warn_if_reordered
from bayesclf._tables.levels import as_levels
from bayesclf._tables.table import Table, read_table
from bayesclf._types import Column, Keyed, Label, TableLike, Weights
from bayesclf._workflow import effects, explanations
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.estimator import Estimator
from bayesclf._workflow.inputs import UserColumns
from bayesclf._workflow.prevalence import Reweighted, read_shares
from bayesclf._workflow.shares import Shapley, Shares
from bayesclf.errors import DataWarning, InferenceWarning, UnsupportedError, _listing, _warn

_WEIGHTED = (
    "class_weight counts some rows several times, so these intervals do not hold. Fit without it, and "
    "pass costs to decide, or use with_prevalence for another base rate."
)
_NO_SUMMARY = "which a model file of format 1 does not hold. Fit the model again."


class Answers(Estimator):
    classes_: Array

    intercept_: Array
    n_features_in_: int

    _prevalence: Array | None = None  # where it is not the training rows'
    _importances: Array | None = None  # a saved model's

    def _no_probabilities(self) -> str | None:
        return None

    def _term_shares(self, X: Matrix) -> Shares | None:
        """At encoded rows, where the score is a sum of terms."""
        return None

    def _score_labels(self) -> pd.Index | None:
        return pd.Index(self.classes_, name="class") if len(self.classes_) > 2 else None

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

    def _warn_of_lacking_trials(self, table: Table) -> None:
        if not isinstance(self._encoder, FormulaEncoder) or self._seen is None:
            return
        formula = Formula.read(self._encoder.variables.formula)
        left = formula.left
        if left is not None and left.calls("p") and self._seen.outcome == label_of(left):
            needed = replace(formula, left=left.parts[1]).outcome_names
            lacking = dict.fromkeys(name.text for name in needed if name.text not in table.names)
            _warn(
                f"X lacks {_listing(lacking)}, for the trials of {label_of(left)}, so its rows count "
                "equally in this average. Add that to X, or pass sample_weight.",
                DataWarning,
            )

    def _population(self, X: TableLike, sample_weight: Weights) -> tuple[Table, Array]:
        """The rows to average over, and their weights.

        It leaves out those of no weight, and those that a fit under ``missing="drop"`` would.
        """
        self._fitted()
        table = read_table(X)
        warn_if_reordered(X, sample_weight, "sample_weight")
        given = self._trials(table) if sample_weight is None else sample_weight
        if given is None:
            self._warn_of_lacking_trials(table)
        weights = read_weights(given, table.shape[0])
        if gaps := self._dropped(table):
            weights[blank := np.unique(np.concatenate(list(gaps.values())))] = 0.0
            if not weights.any():
                raise ValueError(f"Every row of X has a gap in one of {_listing(gaps)}.")
            message = f"Left out {len(blank):,} rows, for missing values in {_listing(gaps)}."
            _warn(message, DataWarning)
        kept = np.flatnonzero(weights)
        return table if len(kept) == len(weights) else table.take(kept), weights[kept]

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
        inputs, groups = self._inputs(table), effects.Groups.of(labels, weights)
        name = inputs.name_of(column)
        classes, notes = self.classes_.tolist(), self._remarks() + self._cautions()
        return effects.Question(self._fitted(), inputs, name, groups, classes, prob, notes)

    @absent_if("_no_probabilities")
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
        """The change in the average probability over ``X``, when ``column`` is set to each later
        value instead of the first: ``estimate``, ``sd``, ``lower`` and ``upper``.

        With more than two classes there is a row for each. ML and MAP get Wald intervals.

        Parameters
        ----------
        values : default to the levels of a factor, or the two quartiles of a number.
        scale : the "difference", "ratio" or "odds_ratio" of the two averages.
        by : a column of ``X``, or a label for each row, within whose groups to average.
        sample_weight : each row's weight in the average. After a fit to ``p(successes, trials)`` it
            defaults to the trials, where ``X`` holds them.
        """
        return self._question(X, column, by, prob, sample_weight).effect(values, scale)

    @absent_if("_no_probabilities")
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
        """The average probability over ``X`` with ``column`` set to each value, as for ``effect``.

        A number's values default to 25 points between its 1st and 99th percentiles.
        """
        return self._question(X, column, by, prob, sample_weight).curve(values)

    def _score_shares(self, inputs: UserColumns) -> Shares:
        if (found := self._term_shares(inputs.encode(inputs.table))) is not None:
            return found
        if self._seen is None:
            raise UnsupportedError(f"Explaining this model needs a typical row, {_NO_SUMMARY}")
        ranges = self._seen.ranges
        typical = dict.fromkeys(inputs.names, 0.0) | self._encoder.commonest()
        typical |= dict(zip(ranges.columns, ranges.typical.tolist(), strict=True))
        return Shapley(self._fitted(), inputs, typical)

    def explain(self, X: TableLike, label: Label | None = None) -> pd.DataFrame:
        """Each row's score as a share for each column and interaction, and then "(baseline)".

        A row sums to ``predict_latent``'s mean. With more than two classes there is a row for each
        class, unless ``label`` picks one.
        """
        self._require_columns()
        inputs, labels = self._inputs(read_table(X)), self._score_labels()
        scores = self._answer(self._predictor.score, inputs.table)
        rows = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(scores))
        frame = explanations.explain(self._score_shares(inputs), scores, rows, labels)
        known = (self.classes_ if labels is None else labels).tolist()
        [label] = as_levels([label], known, "label")
        if label is not None and label not in known:
            raise ValueError(f"{label!r} is not among the classes, {_listing(known, 20)}.")
        about = f"class {known[1] if label is None else label!r}"
        if labels is None and hasattr(self, "order_"):
            if label is not None:
                raise ValueError("Ordered classes share one score, so there is no label to pick.")
            about = "the later classes"
        elif labels is None:
            frame = -frame if label is not None and label == known[0] else frame
        elif label is None:
            about = "each class"
        else:
            frame = frame.iloc[known.index(label) :: len(known)].set_axis(rows)
        notes = [
            f"{_listing(own, 20)} are near-duplicates, so only the sum of their shares is reliable."
            for own in inputs.twins
        ]
        return frame.noted([f"Shares of the score of {about}."], notes)

    def importance(
        self, X: TableLike, *, prob: float = 0.95, sample_weight: Weights = None
    ) -> pd.DataFrame:
        """The sd over the rows ``X`` of each share of ``explain``, largest first, with an interval.

        Its notes give the joint importance of near-duplicate columns that hide each other.
        ``sample_weight`` is as for ``effect``.
        """
        table, weights = self._population(X, sample_weight)
        inputs, is_point = self._inputs(table), self._predictor.posterior.point
        return explanations.importance(self._score_shares(inputs), inputs, weights, is_point, prob)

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

    @absent_if("_no_probabilities")
    def with_prevalence(self, shares: float | Keyed[Label, float]) -> Self:
        """A copy for a population with other class shares: that of ``classes_[1]``, or a dict.

        It assumes that each class's rows look as they did in training, as in a case-control sample.
        """
        predictor, new = self._fitted(), read_shares(shares, self.classes_.tolist())
        shift = np.log(new) - np.log(self._class_shares())
        moved = predictor.shifted(shift) or Reweighted(predictor.posterior, predictor, shift)
        other = copy.copy(self)
        other._predictor, other._prevalence = moved, new
        if "intercept_" in vars(self) and "intercept" in (estimate := moved.estimate()):
            other.intercept_ = np.reshape(estimate["intercept"], np.shape(self.intercept_))
        return other

    def _require_unadjusted(self) -> None:
        if self._prevalence is not None:
            raise UnsupportedError(
                "Update the original model, and then call with_prevalence again."
            )

    def _class_shares(self) -> Array:
        """Those that the probabilities assume."""
        if self._prevalence is not None:
            return self._prevalence
        if self._seen is not None:
            totals = self._seen.fitted
        elif self._training is not None:
            totals = np.bincount(self._training.y, self._training.weights)
        else:
            raise UnsupportedError(f"This needs the training rows' class shares, {_NO_SUMMARY}")
        if not totals.all():
            raise ValueError(
                f"No row of class {_listing(self.classes_[totals == 0])} has been seen."
            )
        return totals / totals.sum()

    def _cautions(self) -> list[str]:
        is_weighted = getattr(self, "class_weight", None) is not None
        if not is_weighted or (self._seen and np.allclose(self._seen.counts, self._seen.fitted)):
            return []
        _warn(_WEIGHTED, InferenceWarning)
        return [_WEIGHTED]

    def _remarks(self) -> list[str]:
        if self._prevalence is None:
            return super()._remarks()
        shares = zip(self._prevalence, self.classes_.tolist(), strict=True)
        listed = ", ".join(f"{100 * share:.3g}% {label!r}" for share, label in shares)
        remark = f"Adjusted to a population of {listed}."
        if isinstance(self._predictor, Reweighted):
            remark += " The parameters are those of the training rows."
        return [*super()._remarks(), remark]
