"""What every classifier of rows offers."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bayesclf._base import Array, Matrix, check_option
from bayesclf._core.predictor import ClassPredictor
from bayesclf._gaps.law import Noise
from bayesclf._tables.blocks import check_classes
from bayesclf._tables.labels import (
    class_weights,
    declared_order,
    find_classes,
    name_of,
    read_labels,
    read_weights,
    target_vector,
    warn_if_reordered,
    with_stand_ins,
)
from bayesclf._tables.levels import as_levels
from bayesclf._tables.partitions import is_dask, lazily, refuse
from bayesclf._tables.seen import Ranges, Seen
from bayesclf._tables.table import Table, read_table
from bayesclf._types import Cost, Costs, Keyed, Label, RandomState, TableLike, Target, Weights
from bayesclf._workflow import decisions, uncertainty
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.effects import Response, described_classes
from bayesclf._workflow.estimator import column_attributes
from bayesclf._workflow.imputation.gaps import resampled
from bayesclf._workflow.imputation.mixture import parts_of
from bayesclf._workflow.prevalence import Reweighted, read_shares
from bayesclf._workflow.questions import NO_SUMMARY, Answers
from bayesclf._workflow.training import SANDWICH, Training
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing, _warn

_WEIGHTED = (
    "class_weight counts some rows several times, and this fit has no sandwich covariance to allow for "
    "that, so its intervals do not hold. A new fit to all the rows has one."
)


@dataclass(frozen=True)
class Labelled:
    """Checked training data, without the rows of weight zero."""

    table: Table
    y: Array  # indices into classes, or -1 for no label
    weights: Array
    classes: Array
    source: Array  # each row's position in the user's data
    name: str | None = None  # of the outcome
    order: list[Label] | None = None  # that it declares

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        class_weight: Any = None,
        least: int = 2,
        unlabelled: str = "error",
    ) -> "Labelled":
        check_option("unlabelled", unlabelled, ("error", "use"))
        table = read_table(X)
        warn_if_reordered(X, y, "y")
        warn_if_reordered(X, sample_weight, "sample_weight")
        given, blank = y, np.zeros(table.shape[0], dtype=bool)
        if unlabelled == "use":
            given, rows = with_stand_ins(target_vector(y, table.shape[0]))
            blank[rows] = True
        labels = read_labels(given, table.shape[0])
        weights = read_weights(sample_weight, table.shape[0])
        weights = weights * class_weights(class_weight, labels, weights)
        kept = np.flatnonzero(weights)
        if len(kept) < len(weights):
            table, labels, weights = table.take(kept), labels[kept], weights[kept]
        codes = np.full(len(kept), -1)
        classes, codes[~blank[kept]] = find_classes(labels[~blank[kept]], least)
        return cls(table, codes, weights, classes, kept, name_of(y), declared_order(y))

    @property
    def notes(self) -> tuple[str, ...]:
        count = self.weights[self.y < 0].sum()
        return (f"The fit also used {count:,.0f} rows that have no label.",) if count else ()

    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.classes, **column_attributes(self.table)}

    def seen(self, names: Collection[str], factors: Collection[str]) -> Seen:
        totals = np.bincount(self.y + 1, self.weights, len(self.classes) + 1)[1:]
        return Seen(self.name, totals, totals, Ranges.of(self.table, names, factors))


def best_labels(scores: Array, classes: Array) -> Array:
    return classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]


class Classifier(ClassifierMixin, Answers):
    classes_: Array
    intercept_: Array

    _prevalence: Array | None = None  # where it is not the training rows'

    def _no_probabilities(self) -> str | None:
        return None

    def _no_response(self) -> str | None:
        return self._no_probabilities()

    def _response(self) -> Response:
        return Response.of_classes(self.classes_.tolist(), described_classes(self))

    def _score_labels(self) -> pd.Index | None:
        return pd.Index(self.classes_, name="class") if len(self.classes_) > 2 else None

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        rows = super()._observations() if self._prevalence is None else None
        if rows is None or (known := rows[1] >= 0).all():
            return rows
        return rows[0][known], rows[1][known], rows[2][known]

    def _with_prior(self) -> Training | None:
        return super()._with_prior() if self._prevalence is None else None

    def _coords(self) -> dict[str, Any]:
        return super()._coords() | {"class": self.classes_.tolist()}

    def _matrix(self, X: Any) -> Matrix:
        matrix, k = super()._matrix(X), len(self.classes_)
        what = f"Predicting {k:,} classes for {matrix.shape[0]:,} rows"
        check_classes(3 * matrix.shape[0] * k, what, "Pass fewer rows at a time.")
        return matrix

    def _lazily(self, method: str, X: Any) -> Any:
        """A Dask array."""
        self._fitted()
        k, labels = len(self.classes_), method == "predict"
        columns = () if labels or (method == "decision_function" and k == 2) else (k,)
        return lazily(
            getattr(self._light(), method), X, columns, self.classes_.dtype if labels else float
        )

    def predict(self, X: TableLike) -> Array:
        """The likeliest label of each row, or where there are no probabilities, the best scored."""
        if is_dask(X):
            return self._lazily("predict", X)
        scores = self.decision_function(X)
        return best_labels(scores, self.classes_)

    def score(self, X: TableLike, y: Target, sample_weight: Weights = None) -> float:
        """The accuracy of ``predict``."""
        warn_if_reordered(X, y, "y")
        return super().score(X, y, sample_weight)

    def decision_function(self, X: TableLike) -> Array:
        """The predictive log odds of ``classes_[1]``, or with more classes the log probabilities.

        Where the loss is no likelihood it is the score.
        """
        if is_dask(X):
            return self._lazily("decision_function", X)
        return self._number_by_row(_decision, X)

    @absent_if("_no_probabilities")
    def predict_log_proba(self, X: TableLike) -> Array:
        """The log of ``predict_proba``, computed without underflow."""
        if is_dask(X):
            return self._lazily("predict_log_proba", X)
        return self._number_by_row(_log_proba, X)

    @absent_if("_no_probabilities")
    def predict_proba(self, X: TableLike) -> Array:
        """P(class | row), (rows, classes): averaged over the posterior, or at a point estimate."""
        return np.exp(self.predict_log_proba(X))

    @absent_if("_no_probabilities")
    def predict_proba_draws(
        self, X: TableLike, draws: int | None = None, random_state: RandomState = None
    ) -> Array:
        """Probabilities under each draw of the parameters, (draws, rows, classes).

        The draws are fixed at ``fit``, unless a ``random_state`` asks for fresh ones. The default
        is all of MCMC's, or else 4,000; ML and MAP give one.
        """
        predictor, rows = self._jointly(self._drawn(random_state), X)
        return predictor.proba_draws(rows, draws)

    @absent_if("_no_probabilities")
    def predict_proba_interval(self, X: TableLike, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed ``(lower, upper)`` of each class's probability, each (rows, classes).

        NaN under ML and MAP.
        """
        return self._pair_by_row(partial(uncertainty.interval, prob=prob), X)

    def predict_latent(self, X: TableLike) -> tuple[Array, Array]:
        """The ``(mean, sd)`` of the score: (rows,), or (rows, classes) for more than two classes.

        The sd is NaN under ML and MAP. A model with no score of its own gives its log odds.
        """
        return self._pair_by_row(uncertainty.latent, X)

    @absent_if("_no_probabilities")
    def uncertainty(self, X: TableLike) -> pd.DataFrame:
        """Each prediction's entropy in nats, ``total``, as ``aleatoric`` plus ``epistemic``.

        The first would remain if the parameters were known. The second is what more data could
        remove, and is NaN under ML and MAP.
        """
        found = self._by_row(uncertainty.entropies, X)
        return like_rows(pd.DataFrame(found, columns=["total", "aleatoric", "epistemic"]), X)

    @absent_if("_no_probabilities")
    def decide(
        self, X: TableLike, costs: Costs | None = None, abstain_cost: Cost | None = None
    ) -> pd.DataFrame:
        """For each row the cheapest ``decision``, whether to ``abstain``, and the ``expected_cost``.

        Parameters
        ----------
        costs : maps ``(true label, predicted label)`` to a cost. A mistake that it leaves out
            costs 1, and a right answer 0. Any cost may hold a number for each row.
        abstain_cost : the cost of not deciding. Where that is cheaper, ``abstain`` is true and it
            is the expected cost; ``decision`` still holds the best label.
        """
        if is_dask(X):
            raise refuse("decide")
        proba = self.predict_proba(X)
        for cost in (abstain_cost, *(costs.values() if isinstance(costs, Mapping) else ())):
            warn_if_reordered(X, cost, "cost")
        is_weighted = getattr(self, "class_weight", None) is not None and self._prevalence is None
        if costs is not None and is_weighted:
            _warn(
                "class_weight has already shifted these probabilities, so costs count the "
                "imbalance twice. Fit without class_weight, and keep the costs.",
                InferenceWarning,
            )
        return like_rows(decisions.decide(proba, self.classes_, costs, abstain_cost), X)

    def explain(self, X: TableLike, label: Label | None = None) -> pd.DataFrame:
        """Each row's score as a share for each column and interaction, and then "(baseline)".

        A row sums to ``predict_latent``'s mean. With more than two classes there is a row for each
        class, unless ``label`` picks one.
        """
        self._fitted()
        frame = self._explained(X, labels := self._score_labels())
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
            frame = frame.iloc[known.index(label) :: len(known)]
            frame = like_rows(frame.reset_index(drop=True), X)
        return frame.titled(f"Shares of the score of {about}.")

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
        return self._fitted_shares() if self._prevalence is None else self._prevalence

    def _completions(self, table: Table, noise: Noise) -> Table:
        """Other class shares mean another law of the gaps too."""
        completed = super()._completions(table, noise)
        if self._prevalence is None:
            return completed
        used = completed.select(self._encoder.columns_read()[0])
        logs = self._predictor.log_proba(self._encoder.transform(used))
        shift = np.log(self._prevalence / self._fitted_shares())
        return completed.take(resampled(logs, shift, noise.count))

    def _fitted_shares(self) -> Array:
        if self._seen is not None:
            totals = self._seen.fitted
        elif self._training is not None:
            totals = np.bincount(self._training.y, self._training.weights)
        else:
            raise UnsupportedError(f"This needs the training rows' class shares, {NO_SUMMARY}")
        if not totals.all():
            raise ValueError(
                f"No row of class {_listing(self.classes_[totals == 0])} has been seen."
            )
        return totals / totals.sum()

    def _cautions(self) -> list[str]:
        is_weighted = getattr(self, "class_weight", None) is not None
        if not is_weighted or (self._seen and np.allclose(self._seen.counts, self._seen.fitted)):
            return []
        if SANDWICH in self._predictor.posterior.diagnostics.notes:
            return []
        _warn(_WEIGHTED, InferenceWarning)
        return [_WEIGHTED]

    def _remarks(self) -> list[str]:
        if self._prevalence is None:
            return super()._remarks()
        shares = zip(self._prevalence, self.classes_.tolist(), strict=True)
        listed = ", ".join(f"{100 * share:.3g}% {label!r}" for share, label in shares)
        remark = f"Adjusted to a population of {listed}."
        if isinstance(parts_of(self._predictor)[0], Reweighted):
            remark += " The parameters are those of the training rows."
        return [*super()._remarks(), remark]


def _decision(predictor: ClassPredictor, X: Matrix) -> Array:
    return predictor.decision(X)


def _log_proba(predictor: ClassPredictor, X: Matrix) -> Array:
    return predictor.log_proba(X)


def like_rows(frame: pd.DataFrame, X: Any) -> pd.DataFrame:
    return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame
