"""Scoring a fitted model on new labelled rows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing

from bayesclf._base import Array
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._study import scoring
from bayesclf._study.candidates import final_step
from bayesclf._study.gaps import dropped_rows
from bayesclf._study.reports.evaluation import Scored, render
from bayesclf._study.reports.page import described_label, write
from bayesclf._tables.labels import (
    count_rows,
    indexable,
    read_labels,
    read_weights,
    warn_if_not_counts,
    warn_if_reordered,
)
from bayesclf._tables.levels import as_levels, codes_of
from bayesclf._tables.table import read_table
from bayesclf._types import Costs, Label, TableLike, Target, Weights
from bayesclf._workflow.decisions import expected_costs, read_costs
from bayesclf._workflow.effects import described_classes
from bayesclf._workflow.frames import Summary
from bayesclf._workflow.risks import UNKNOWN, Interval, Risks, Z
from bayesclf.errors import DataWarning, _listing, _warn
from bayesclf.plots._validation import only_class

_TENTHS = np.arange(1, 11) / 10
_CALIBRATION = {
    "calibration_slope": Risks.slope,
    "calibration_intercept": Risks.intercept,
    "observed_expected": Risks.observed_expected,
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """How a fitted model did on rows that it had not seen.

    Attributes
    ----------
    table : a row per measure, with its ``estimate`` and the ``lower`` and ``upper`` ends of a 95%
        interval. Of two classes, precision, recall, lift, the calibration slope and intercept and
        ``observed_expected`` are those of ``classes_[1]``.
    confusion : the rows by true class and decision.
    by_class : each class's ``rows``, ``precision`` and ``recall``. Of more than two, it has those
        three measures of calibration for each class against the rest.
    gains : for each top tenth of the rows by a class's probability, the share of that class in it.
    """

    table: pd.DataFrame
    confusion: pd.DataFrame
    by_class: pd.DataFrame
    gains: pd.DataFrame
    _scored: Scored

    def calibration_curve(self, positive: Label | None = None) -> pd.DataFrame:
        """How often a class occurred, as a smooth function of its ``stated`` probability.

        The frame has the ``estimate``, and the ``lower`` and ``upper`` edges of a pointwise 95% band.
        ``positive`` is the class. The default is the second of two, or each one of more.
        """
        curves = {label: risks.curve() for label, risks in self._risks(positive).items()}
        frame = pd.concat(curves, names=["class"])
        return frame if len(curves) > 1 else frame.droplevel("class")

    def net_benefit(
        self, thresholds: ArrayLike | None = None, positive: Label | None = None
    ) -> pd.DataFrame:
        """The gain from acting on the rows whose probability is at least each threshold t.

        That is (true positives - false positives · t / (1 - t)) / rows. ``model`` has it, with a 95%
        interval from ``lower`` to ``upper``, and ``all`` is that of acting on every row.

        Parameters
        ----------
        thresholds : from 0 to below 1. The default is 0.01, 0.02, ..., 0.99.
        positive : the class to act on. The default is the second of two.
        """
        return only_class(self._risks(positive))[1].net_benefit(thresholds)

    def _risks(self, positive: Label | None) -> dict[Label, Risks]:
        scored, classes = self._scored, self._scored.model.classes_.tolist()
        if scored.proba is None:
            raise ValueError("This needs probabilities, and the model gives none.")
        labels = described_classes(scored.model)
        labels = labels if positive is None else as_levels([positive], classes, "positive")
        if labels[0] not in classes:
            raise ValueError(f"positive is {positive!r}, and the classes are {_listing(classes)}.")
        return {
            label: Risks.of(scored.y, scored.proba, scored.weights, classes.index(label))
            for label in labels
        }

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        notes: Iterable[str] = (),
        positive: Label | None = None,
    ) -> None:
        """Write one self-contained page. The arguments are those of ``Study.to_html``."""
        scored, labels = self._scored, self._scored.model.classes_.tolist()
        label = described_label(
            positive, labels, np.bincount(scored.y, scored.weights, len(labels))
        )
        own = _evaluation(scored, 0) if len(labels) == 2 and label == labels[0] else self
        tables = own.table, own.confusion, own.by_class
        write(path, render(self, scored, *tables, title, notes, label))

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, (self.table, self.confusion, self.by_class)))

    def _repr_html_(self) -> str:
        return "".join(own._repr_html_() for own in (self.table, self.confusion, self.by_class))


def evaluate(
    model: BaseEstimator,
    X: TableLike,
    y: Target | None = None,
    *,
    costs: Costs | None = None,
    sample_weight: Weights = None,
) -> Evaluation:
    """Score a fitted classifier on new labelled rows, with a 95% interval on each measure.

    Parameters
    ----------
    y : the labels. The default is the left side of the model's formula.
    costs : as for ``decide``. The decisions are then the cheapest ones, and not the likeliest.
    sample_weight : a weight of k counts as k repeats of its row. For a model that has
        ``weighting="sampling"`` they are a survey's, and their scale does not matter.

    Examples
    --------
    >>> import bayesclf as bc
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> found = evaluate(bc.LogisticRegression().fit(X[::2], y[::2]), X[1::2], y[1::2])
    >>> bool(found.table.lower["auc"] > 0.95)
    True
    """
    if not (
        isinstance(model, BaseEstimator) and is_classifier(model) and hasattr(model, "classes_")
    ):
        raise ValueError(f"evaluate needs a fitted classifier; got {model!r}.")
    for name, values in {"y": y, "sample_weight": sample_weight}.items():
        warn_if_reordered(X, values, name)
    X, classes, n = indexable(X), model.classes_.tolist(), count_rows(X)
    table, weights = read_costs(costs, classes, n), read_weights(sample_weight, n)
    if not (is_sampled := getattr(final_step(model), "weighting", None) == "sampling"):
        warn_if_not_counts(weights)
    if (blank := dropped_rows([model], X)).any():
        _warn(f"Left out {blank.sum():,} rows with gaps, as the fit did.", DataWarning)
    rows, weights = np.arange(n), weights * ~blank
    if is_sampled and weights.any():  # they count as Kish's effective number of rows
        weights = weights / weights.max()
        weights *= weights.sum() / (weights @ weights)
    if y is None and isinstance(model, LinearEstimator):
        observed, y, counted = model._scored(X, None, weights)
        rows, weights = (
            (read_table(observed).rows, np.asarray(counted)) if y is not None else (rows, weights)
        )
    codes = codes_of(pd.Series(labels := read_labels(y, len(rows))), classes)
    if (codes < 0).any():
        raise ValueError(
            f"y holds {_listing(pd.unique(labels[codes < 0]))}, but the model's classes are "
            f"{_listing(classes, 20)}."
        )
    rows, codes, weights = (own[weights > 0] for own in (rows, codes, weights))
    X = X if np.array_equal(rows, np.arange(n)) else _safe_indexing(X, rows)
    table = {pair: own[rows] if own.ndim else own for pair, own in table.items()}
    proba = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if proba is not None and costs is not None:
        decisions = expected_costs(proba, table).argmin(axis=1)
    else:
        decisions = codes_of(pd.Series(model.predict(X)), classes)
    spent = None if costs is None else expected_costs(np.eye(len(classes))[codes], table)
    return _evaluation(Scored(model, X, codes, weights, proba, decisions, spent))


def _evaluation(scored: Scored, about: int = 1) -> Evaluation:
    """Of two classes, it describes the one at ``about``."""
    y, weights, proba, labels = (
        scored.y,
        scored.weights,
        scored.proba,
        scored.model.classes_.tolist(),
    )
    k, total, found = len(labels), weights.sum(), dict[str, Interval]()
    cells = np.bincount(y * k + scored.decisions, weights, k * k).reshape(k, k)
    hits, gains = cells.diagonal(), pd.DataFrame(index=pd.Index(_TENTHS, name="top"))
    calibration = dict[str, list[Interval]]()
    if proba is not None:
        risks = [Risks.of(y, proba, weights, j) for j in range(k)]
        found["log_loss"] = _positive_mean(scoring.row_losses(y, proba), weights)
        found["brier"] = _positive_mean(scoring.row_briers(y, proba), weights)
        found["auc"] = _auc(y, proba, weights)
        found["calibration_error"] = _calibration_error(y, proba, weights)
        if k == 2:
            found |= {name: measure(risks[about]) for name, measure in _CALIBRATION.items()}
        else:
            calibration = {name: [*map(measure, risks)] for name, measure in _CALIBRATION.items()}
        shares = [scoring.gains(y == j, proba[:, j], weights, _TENTHS) for j in range(k)]
        gains = pd.DataFrame(np.transpose(shares), gains.index, labels)
    found["accuracy"] = _share(hits.sum(), total)
    precision, recall = ([*map(_share, hits, cells.sum(axis=axis))] for axis in (0, 1))
    if k == 2:
        found |= {"precision": precision[about], "recall": recall[about]}
    if k == 2 and proba is not None:
        cases = cells[about].sum()
        estimate, lower, upper = _share(gains.iloc[0, about] * cases, cases)
        most = 1 / _share(cases, total)[1] if cases else np.nan  # if the top tenth were all cases
        found["lift"] = 10 * estimate, 10 * lower, min(10 * upper, most)
    if scored.spent is not None:
        spent = scored.spent[np.arange(len(y)), scored.decisions]
        found["cost"] = _mean_cost(spent, weights, scored.spent.min(), scored.spent.max())
    event = f" The event is class {labels[about]!r}." if k == 2 else ""
    table = Summary(found.values(), pd.Index(found, name="measure"), ["estimate", "lower", "upper"])
    measures = {"precision": precision, "recall": recall} | calibration
    by_class = {name: np.array(own)[:, 0] for name, own in measures.items()}
    counts = cells if np.any(cells % 1) else cells.astype(int)
    return Evaluation(
        table.noted([f"On {total:,.0f} rows, with 95% intervals.{event}"]),
        pd.DataFrame(counts, pd.Index(labels, name="true"), pd.Index(labels, name="decision")),
        Summary({"rows": counts.sum(axis=1)} | by_class, pd.Index(labels, name="class")),
        gains,
        scored,
    )


def _error(influences: Array, weights: Array) -> float:
    return float(np.sqrt(weights @ influences**2) / weights.sum())


def _positive_mean(values: Array, weights: Array) -> Interval:
    """Symmetric in its log, since a few rows may hold much of the sum."""
    mean = float(np.average(values, weights=weights))
    factor = float(np.exp(Z * _error(values - mean, weights) / mean)) if mean else 1.0
    return mean, mean / factor, mean * factor


def _mean_cost(spent: Array, weights: Array, least: float, most: float) -> Interval:
    """The gamma interval of Fay and Feuer (1997), above the ``least`` that a row can cost.

    Its upper end allows for one more of the dearest mistake, which few rows may not have shown.
    """

    def quantile(mean: float, variance: float, level: float) -> float:
        if not variance > 1e-20 * mean**2:
            return mean
        return float(special.gammaincinv(mean**2 / variance, level) * variance / mean)

    excess = float(np.average(spent - least, weights=weights))
    variance, step = _error(spent - least - excess, weights) ** 2, (most - least) / weights.sum()
    upper = quantile(excess + step, variance + step**2, 0.975)
    return least + excess, least + quantile(excess, variance, 0.025), min(least + upper, most)


def _share(count: float, total: float) -> Interval:
    """Wilson's interval."""
    if not total:
        return UNKNOWN
    reach = Z * np.sqrt(max(count * (1 - count / total), 0.0) + Z**2 / 4)
    ends = (count + Z**2 / 2 + np.array([-reach, reach])) / (total + Z**2)
    return count / total, min(ends[0], count / total), max(ends[1], count / total)


def _auc(y: Array, proba: Array, weights: Array) -> Interval:
    """DeLong's standard error, on the logit scale. With no error it is a share of the rarest class."""
    area, influences = scoring.auc(y, proba, weights)
    if min(area, 1 - area) < 1e-12:
        return _share(round(area) * (least := np.bincount(y, weights)[np.unique(y)].min()), least)
    reach = Z * _error(influences, weights) / (area * (1 - area))
    return (
        area,
        special.expit(special.logit(area) - reach),
        special.expit(special.logit(area) + reach),
    )


def _calibration_error(y: Array, proba: Array, weights: Array) -> Interval:
    """Chance alone makes it positive. It is within the size of that noise of the true one."""
    stated, observed, counts = Risks.of(y, proba, weights).binned()
    error, shares = (
        float(np.average(np.abs(stated - observed), weights=counts)),
        counts / counts.sum(),
    )
    rates = (observed * counts + 0.5) / (counts + 1)
    noise = np.random.default_rng(0).standard_normal((4000, len(counts)))
    noise *= np.sqrt(rates * (1 - rates) / counts)
    above, below = np.quantile([np.abs(noise) @ shares, noise @ shares], 0.975, axis=1)
    return error, max(error - above, 0.0), min(error + below, 1.0)
