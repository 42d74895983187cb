"""The training and test rows that every candidate shares."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection

from bayesclf._base import Array, check_number
from bayesclf._types import Auto

_HELD_OUT, _MOST_REPEATS, _MOST_FOLDS = 2000, 10, 50


@dataclass(frozen=True)
class Split:
    fold: int
    size: int  # training rows; for the full size, the mean over the folds
    train: Array
    test: Array


def count_repeats(repeats: int | Auto, cv: object, n_rows: int) -> int:
    """With few rows, the luck of one set of folds would decide the verdict."""
    if repeats == "auto" and isinstance(cv, int | np.integer):
        wanted = min(math.ceil(_HELD_OUT / n_rows), _MOST_REPEATS, _MOST_FOLDS // max(int(cv), 1))
        return max(wanted, 1)
    if repeats == "auto":
        return 1
    check_number('repeats, unless it is "auto",', repeats, at_least=1, whole=True)
    if repeats > 1 and not isinstance(cv, numbers.Real):
        raise ValueError("repeats needs cv to be a number. Folds that you pass are used once.")
    return repeats


def make_splits(
    cv: Any, X: Any, y: Array, groups: Any, train_sizes: Any, seed: int, repeats: int = 1
) -> list[Split]:
    """Each fold of each repeat at each of ``train_sizes``, and at full size last."""
    splitter = _splitter(cv, y, groups is not None, np.random.RandomState(seed))
    rows = np.arange(len(y))  # indexing it turns masks into positions
    folds = [(rows[a], rows[b]) for _ in range(repeats) for a, b in splitter.split(X, y, groups)]
    if not folds:
        raise ValueError("cv gave no folds.")
    full, least = round(np.mean([len(a) for a, _ in folds])), min(len(a) for a, _ in folds)
    sizes = sorted(
        {
            training_rows(size, full, y.max() + 1)
            for size in ([] if train_sizes is None else train_sizes)
        }
    )
    rng = np.random.default_rng(seed)
    orders = [_stratified_order(train, y, rng) for train, _ in folds]
    return [
        Split(fold, size, train if size == full else np.sort(orders[fold][:size]), test)
        for size in [size for size in sizes if size < least] + [full]
        for fold, (train, test) in enumerate(folds)
    ]


def _splitter(cv: Any, y: Array, grouped: bool, state: np.random.RandomState) -> Any:
    if isinstance(cv, float):
        check_number("cv, as the share of rows to hold out,", cv, above=0, below=1)
        holdout = "GroupShuffleSplit" if grouped else "StratifiedShuffleSplit"
        return getattr(model_selection, holdout)(1, test_size=cv, random_state=state)
    if isinstance(cv, numbers.Integral):
        check_number("cv", cv, at_least=2, whole=True)
        if cv > (largest := np.bincount(y).max()):
            raise ValueError(f"cv={cv} is more folds than the largest class has rows ({largest}).")
        folds = model_selection.StratifiedGroupKFold if grouped else model_selection.StratifiedKFold
        return folds(cv, shuffle=True, random_state=state)
    return model_selection.check_cv(cv, y, classifier=True)


def training_rows(size: Any, full: int, n_classes: int) -> int:
    check_number("Each of train_sizes", size, above=0)
    rows = round(size * full) if size <= 1 else int(size)
    if not n_classes <= rows <= full:
        raise ValueError(
            f"train_sizes has {size!r}, which is {rows:,} rows. It must be from {n_classes}, a row "
            f"per class, to {full:,}, the size of a training fold."
        )
    return rows


def _stratified_order(train: Array, y: Array, rng: np.random.Generator) -> Array:
    """An order in which every prefix has each class, in about its overall share."""
    train = rng.permutation(train)
    place = np.empty(len(train))
    for code in np.unique(y[train]):
        members = y[train] == code
        place[members] = np.arange(members.sum()) / members.sum()
    return train[np.argsort(place, kind="stable")]


def forward_folds(times: Array, count: int) -> list[tuple[Array, Array]]:
    """Each of ``count`` periods is predicted from all earlier rows. Equal times stay together."""
    check_number("The number of folds", count, at_least=1, whole=True)
    ordered = np.sort(times)
    starts = np.unique(ordered[np.arange(1, count + 1) * len(times) // (count + 1)])
    if not len(starts := starts[starts > ordered[0]]) and len(starts := np.unique(times)[1:2]) == 0:
        raise ValueError("Folds by time need at least two different times.")
    periods = np.searchsorted(starts, times, side="right")
    return [
        (np.flatnonzero(periods < k), np.flatnonzero(periods == k))
        for k in range(1, len(starts) + 1)
    ]
