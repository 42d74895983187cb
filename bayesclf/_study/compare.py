"""Running a study: every candidate on the same folds."""

import copy
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from bayesclf._base import Array, check_option, generator
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._study.candidates import candidates, fit_weighted, labels_for
from bayesclf._study.gaps import without_gaps
from bayesclf._study.inputs import Inputs
from bayesclf._study.jobs import count_notes, run_all
from bayesclf._study.outcome import from_formulas
from bayesclf._study.scoring import measures, paired_se, row_losses
from bayesclf._study.splits import Split, make_splits
from bayesclf._study.study import COLUMNS, Study
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.groups import NEW_GROUPS
from bayesclf._tables.labels import (
    count_rows,
    declared_order,
    find_classes,
    indexable,
    read_labels,
    read_weights,
    warn_if_reordered,
)
from bayesclf._tables.levels import codes_of
from bayesclf._tables.partitions import is_dask, refuse
from bayesclf._types import Auto, Folds, Keyed, RandomState, TableLike, Target, Weights
from bayesclf.inference import InferenceArgument


def compare(
    models: BaseEstimator | Keyed[object, BaseEstimator],
    X: TableLike,
    y: Target | None = None,
    *,
    inference: InferenceArgument | Sequence[InferenceArgument] | None = None,
    cv: int | float | Folds = 5,
    groups: Target | None = None,
    train_sizes: Iterable[float] | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    progress: bool | Auto = "auto",
    sample_weight: Weights = None,
) -> Study:
    """Score classifiers on the same held-out rows.

    Each candidate is fitted afresh on each training fold, so nothing is learned from a test fold.
    One that fails or warns gets a note, and the study goes on.

    Parameters
    ----------
    models : an estimator, run under each engine, or a dict of named estimators. Any scikit-learn
        classifier or pipeline will do.
    y : the labels. The default is the left side of the models' formula. Under
        ``p(successes, trials)`` each trial becomes a row.
    inference : the engines to run. The default for one estimator is all that it supports, and
        "auto" where that differs; a dict's estimators keep their own.
    cv : a number of stratified folds, a share of rows to hold out, or a scikit-learn splitter.
    groups : a label per row. A group is never split, and counts once in the standard errors.
    train_sizes : numbers or shares of training rows, for learning curves.
    n_jobs : parallel fits, as in joblib.
    random_state : fixes the folds, and seeds each estimator that has no seed of its own.
    progress : True, False, or "auto" for a bar on standard error after 5 seconds.
    sample_weight : weights for each fit and each score. A row's repeats stay in one fold.

    Examples
    --------
    >>> import bayesclf as bc
    >>> from sklearn.datasets import load_wine
    >>> study = compare(bc.LogisticRegression(), *load_wine(return_X_y=True), inference=["map", "auto"])
    >>> study.table.shape
    (2, 9)
    """
    check_option("progress", progress, ("auto", True, False))
    if is_dask(X):
        raise refuse("compare")
    drawn = int(generator(random_state).integers(2**31))
    seed = int(random_state) if isinstance(random_state, int | np.integer) else drawn
    X = indexable(X)
    for name, values in {"y": y, "groups": groups, "sample_weight": sample_weight}.items():
        warn_if_reordered(X, values, name)
    given = None if sample_weight is None else read_weights(sample_weight, count_rows(X))
    if y is None:
        X, y, rows = from_formulas(models, X)
        groups, given = (None if own is None else np.asarray(own)[rows] for own in (groups, given))
    labels = read_labels(y, count_rows(X))
    (classes, codes), named = find_classes(labels), candidates(models, inference, seed)
    weights = np.ones(len(labels)) if given is None else given
    splits = without_gaps(make_splits(cv, X, codes, groups, train_sizes, seed), named.values(), X)
    splits = [replace(split, test=split.test[weights[split.test] > 0]) for split in splits]
    # A copy, so that a later change to X cannot put other data in the report.
    inputs = Inputs(
        named, copy.deepcopy(X), labels.copy(), declared_order(y), given, groups is not None
    )

    jobs = [(name, split) for name in named for split in splits]
    results = run_all([partial(_attempt, inputs, classes, *job) for job in jobs], n_jobs, progress)
    runs = [(*job, outcome) for job, outcome in zip(jobs, results, strict=True)]
    units = np.arange(len(codes)) if groups is None else pd.factorize(np.asarray(groups))[0]
    full = [run for run in runs if run[1].size == splits[-1].size]
    return Study(
        table=_table(full, codes, units, weights),
        scores=_scores(runs, codes, weights),
        predictions=_predictions(runs, labels, classes, given),
        classes=classes,
        random_state=seed,
        _inputs=inputs,
    )


@dataclass(frozen=True)
class _Outcome:
    predicted: Array | None  # None where the fit or the prediction failed
    proba: Array
    seconds: float
    notes: tuple[str, ...]


_Runs = list[tuple[str, Split, _Outcome]]


def _attempt(inputs: Inputs, classes: Array, name: str, split: Split) -> _Outcome:
    model, X = inputs.models[name], inputs.X
    weights = None if inputs.weights is None else inputs.weights[split.train]
    proba, notes = np.full((len(split.test), len(classes)), np.nan), []
    predicted, seconds = None, np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", NEW_GROUPS)  # the split made them new
        try:
            train, test = _safe_indexing(X, split.train), _safe_indexing(X, split.test)
            if get_tags(model).input_tags.pairwise:
                train, test = (_safe_indexing(rows, split.train, axis=1) for rows in (train, test))
                if isinstance(model, LossClassifier):  # its posterior needs each row's k(x, x)
                    test = np.column_stack([as_dense(test), np.diag(as_dense(X))[split.test]])
            start = time.perf_counter()
            y = labels_for(model, inputs.y[split.train], inputs.order)
            model = fit_weighted(clone(model), train, y, weights)
            seconds = time.perf_counter() - start
            if hasattr(model, "predict_proba"):
                known = codes_of(pd.Series(model.classes_), classes.tolist())
                found = np.zeros_like(proba)
                found[:, known] = model.predict_proba(test)
                if not np.isfinite(found).all():
                    raise ValueError("Some predicted probabilities are not finite.")
                proba = found
                if len(known) < len(classes):
                    notes.append("A class was missing from a training fold.")
            else:
                notes.append("It gives no probabilities, so only its accuracy is scored.")
            predicted = codes_of(pd.Series(np.ravel(model.predict(test))), classes.tolist())
        except Exception as error:  # whatever a candidate raises, the others must still run
            notes.append(f"Failed with {type(error).__name__}: {error}")
    notes += [
        f"{warning.category.__name__}: {warning.message}"
        for warning in caught
        if not issubclass(warning.category, DeprecationWarning | FutureWarning | ResourceWarning)
    ]
    return _Outcome(predicted, proba, seconds, tuple(notes))


def _table(runs: _Runs, codes: Array, units: Array, weights: Array) -> pd.DataFrame:
    rows: dict[str, dict[str, Any]] = {}
    losses = {}
    for name in dict.fromkeys(name for name, _, _ in runs):
        tested = np.concatenate([split.test for other, split, _ in runs if other == name])
        outcomes = [outcome for other, _, outcome in runs if other == name]
        rows[name] = {"note": _note(outcomes)}
        predicted = [o.predicted for o in outcomes if o.predicted is not None]
        if len(predicted) == len(outcomes):
            proba = np.vstack([o.proba for o in outcomes])
            rows[name] |= measures(codes[tested], np.concatenate(predicted), proba, weights[tested])
            rows[name]["fit_seconds"] = np.median([o.seconds for o in outcomes])
            if not np.isnan(proba).any():
                losses[name] = row_losses(codes[tested], proba)
    best = min(losses.values(), key=lambda loss: loss @ weights[tested], default=0.0)
    for name, loss in losses.items():
        rows[name]["log_loss_diff"] = np.average(loss - best, weights=weights[tested])
        rows[name]["diff_se"] = paired_se(loss - best, units[tested], weights[tested])
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="candidate"), COLUMNS)
    return table.astype(dict.fromkeys(COLUMNS[:-1], float))


def _note(outcomes: list[_Outcome]) -> str:
    counts = count_notes(outcome.notes for outcome in outcomes)
    return " ".join(f"{text} ({count} of {len(outcomes)} folds)" for text, count in counts.items())


def _scores(runs: _Runs, codes: Array, weights: Array) -> pd.DataFrame:
    rows = [
        {"candidate": name, "size": split.size, "fold": split.fold}
        | (
            {}
            if o.predicted is None
            else measures(codes[split.test], o.predicted, o.proba, weights[split.test])
        )
        | {"fit_seconds": o.seconds, "note": " ".join(dict.fromkeys(o.notes))}
        for name, split, o in runs
    ]
    return pd.DataFrame(rows, columns=["candidate", "size", "fold", COLUMNS[0], *COLUMNS[3:]])


def _predictions(runs: _Runs, labels: Array, classes: Array, weights: Array | None) -> pd.DataFrame:
    return pd.concat(
        [
            pd.DataFrame(
                {"candidate": name, "size": split.size, "fold": split.fold, "row": split.test}
                | {"label": labels[split.test]}
                | {f"p[{label}]": outcome.proba[:, k] for k, label in enumerate(classes)}
                | ({} if weights is None else {"weight": weights[split.test]})
            )
            for name, split, outcome in runs
        ],
        ignore_index=True,
    )
