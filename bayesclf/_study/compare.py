"""Running a study: every candidate on the same folds."""

import copy
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from bayesclf._base import Array, check_option, generator
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._study import results
from bayesclf._study.candidates import candidates, final_step, fit_weighted, labels_for
from bayesclf._study.gaps import without_gaps
from bayesclf._study.inputs import Inputs
from bayesclf._study.jobs import run_all
from bayesclf._study.outcome import from_formulas
from bayesclf._study.results import Attempt
from bayesclf._study.splits import Split, count_repeats, make_splits
from bayesclf._study.study import Study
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
from bayesclf._workflow.estimator import Estimator
from bayesclf.inference import InferenceArgument


def compare(
    models: BaseEstimator | Keyed[object, BaseEstimator],
    X: TableLike,
    y: Target | None = None,
    *,
    inference: InferenceArgument | Sequence[InferenceArgument] | None = None,
    cv: int | float | Folds = 5,
    repeats: int | Auto = "auto",
    groups: Target | None = None,
    train_sizes: Iterable[float] | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    progress: bool | Auto = "auto",
    sample_weight: Weights = None,
) -> Study:
    """Score classifiers on the same held-out rows.

    Each candidate is fitted afresh on each training fold, so nothing is learned from a test fold.
    One that fails or warns gets a note, and the study goes on. So does one of bayesclf's whose fit
    to all rows fails its ``check()``.

    Parameters
    ----------
    models : an estimator, run under each engine, or a dict of named estimators. Any scikit-learn
        classifier or pipeline will do.
    y : the labels. The default is the left side of the models' formula. Under
        ``p(successes, trials)`` each trial becomes a row.
    inference : the engines to run. The default for one estimator is all that it supports, and
        "auto" where that differs; a dict's estimators keep their own.
    cv : a number of stratified folds, a share of rows to hold out, or a scikit-learn splitter.
    repeats : how often to draw the folds or the hold-out afresh. "auto" repeats a number of folds up
        to 10 times, until 2,000 rows have been held out.
    groups : a label per row. A group is never split.
    train_sizes : numbers or shares of training rows, for learning curves.
    n_jobs : parallel fits, as in joblib.
    random_state : fixes the folds, and seeds each estimator that has no seed of its own.
    progress : True, False, or "auto" for a bar on standard error after 5 seconds.
    sample_weight : weights for each fit and each score. A row's repeats stay in one fold.

    Examples
    --------
    >>> import bayesclf as bc
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> study = compare(bc.LogisticRegression(), X, y, inference=["map", "auto"], repeats=1)
    >>> study.table.shape
    (2, 10)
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
    repeats = count_repeats(repeats, cv, len(codes))
    splits = make_splits(cv, X, codes, groups, train_sizes, seed, repeats)
    splits = without_gaps(splits, named.values(), X)
    splits = [replace(split, test=split.test[weights[split.test] > 0]) for split in splits]
    # A copy, so that a later change to X cannot put other data in the report.
    inputs = Inputs(
        named, copy.deepcopy(X), labels.copy(), declared_order(y), given, groups is not None
    )

    jobs = [partial(_attempt, inputs, classes, name, split) for name in named for split in splits]
    ours = [name for name, model in named.items() if isinstance(final_step(model), Estimator)]
    checks = [partial(_failed_check, inputs, name) for name in ours]
    tasks: list[Callable[[], Attempt | str]] = [*jobs, *checks]
    done = run_all(tasks, n_jobs, progress)
    attempts = [own for own in done if isinstance(own, Attempt)]
    failures = dict(zip(ours, map(str, done[len(jobs) :]), strict=True))
    units = np.arange(len(codes)) if groups is None else pd.factorize(np.asarray(groups))[0]
    full = [own for own in attempts if own.split.size == splits[-1].size]
    return Study(
        table=results.table(full, failures, codes, units, weights),
        scores=results.scores(attempts, codes, weights),
        predictions=results.predictions(attempts, labels, classes, given),
        classes=classes,
        random_state=seed,
        repeats=repeats,
        _inputs=inputs,
    )


def _attempt(inputs: Inputs, classes: Array, name: str, split: Split) -> Attempt:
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
    return Attempt(name, split, predicted, proba, seconds, tuple(notes))


def _failed_check(inputs: Inputs, name: str) -> str:
    """Why its fit to all rows fails ``check()``, if it does. That is the fit that one would use."""
    model = clone(inputs.models[name])
    final_step(model).set_params(keep_data=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the folds have given them
        try:
            y = labels_for(model, inputs.y, inputs.order)
            found = final_step(fit_weighted(model, inputs.X, y, inputs.weights)).check()
        except Exception as error:  # as in the folds
            return f"{type(error).__name__}: {error}"
    return "" if found.ok else found.message
