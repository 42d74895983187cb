"""Probabilities for a loss that gives none: one temperature, fitted to held-out scores."""

import warnings
from typing import Any

import numpy as np
from scipy import optimize

from bayesclf._base import Array, Matrix
from bayesclf._multiclass.predictors import Calibrated
from bayesclf._multiclass.reduction import FitFunction

_FOLDS = 5


def calibrate(
    predictor: Any,
    fitter: FitFunction,
    X: Matrix,
    y: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Calibrated:
    counts, order = np.bincount(y), rng.permutation(len(y))
    fold = np.empty(len(y), dtype=int)
    fold[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % _FOLDS
    fold[counts[y] == 1] = -1  # a class of one row must be in every training fold
    if fold.max() < 0:
        raise ValueError("probability=True needs a class of two rows or more, to hold one out.")
    tests, scores = [np.flatnonzero(fold == k) for k in np.unique(fold[fold >= 0])], []
    for test in tests:
        train = np.delete(np.arange(len(y)), test)
        with warnings.catch_warnings():  # the fit to all rows has already given the same ones
            warnings.simplefilter("ignore")
            scores.append(fitter(X[train], y[train], weights[train])[0].score(X[test]))
    rows, held_out = np.concatenate(tests), np.concatenate(scores)

    # Platt's softened targets keep the temperature above zero when no held-out row is wrong.
    doubt = 1 / (counts[y[rows]] + 2.0)[:, None]
    targets = np.where(
        y[rows, None] == np.arange(len(counts)), 1 - doubt, doubt / (len(counts) - 1)
    )
    size = float(np.abs(held_out).mean()) or 1.0

    def at(log_ratio: float) -> Calibrated:
        return Calibrated(predictor.posterior, predictor, size * float(np.exp(log_ratio)))

    def loss(log_ratio: float) -> float:
        return -weights[rows] @ np.sum(targets * at(log_ratio).link(held_out), axis=1)

    return at(optimize.minimize_scalar(loss, bounds=(-7, 7), method="bounded").x)
