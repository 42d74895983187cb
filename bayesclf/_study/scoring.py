"""Measures of held-out predictions. ``y`` holds class codes and ``proba`` is (rows, classes)."""

import numpy as np

from bayesclf._base import Array
from bayesclf._workflow.risks import LEAST_PROBA, Risks


def row_losses(y: Array, proba: Array) -> Array:
    return -np.log(np.maximum(proba[np.arange(len(y)), y], LEAST_PROBA))


def row_briers(y: Array, proba: Array) -> Array:
    """Of the second class of two, or summed over more."""
    squares = (proba - (y[:, None] == np.arange(proba.shape[1]))) ** 2
    return squares[:, 1] if proba.shape[1] == 2 else squares.sum(axis=1)


def auc(y: Array, proba: Array, weights: Array) -> tuple[float, Array]:
    """The mean over the classes of one against the rest, and each row's influence on it."""
    found, influences = [], []
    for k in [1] if proba.shape[1] == 2 else range(proba.shape[1]):
        inside, ranks = y == k, np.unique(proba[:, k], return_inverse=True)[1]
        if not 0 < (share := np.average(inside, weights=weights)) < 1:
            continue
        own, others = (np.bincount(ranks, weights * side) for side in (inside, ~inside))
        beaten = ((np.cumsum(others) - others / 2) / others.sum())[ranks]
        beating = (1 - (np.cumsum(own) - own / 2) / own.sum())[ranks]
        found.append(area := np.average(beaten, weights=weights * inside))
        influences.append(np.where(inside, (beaten - area) / share, (beating - area) / (1 - share)))
    return (
        (float(np.mean(found)), np.mean(influences, axis=0))
        if found
        else (np.nan, np.nan * weights)
    )


def measures(y: Array, predicted: Array, proba: Array, weights: Array) -> dict[str, float]:
    """Every measure. Those that need probabilities are NaN where ``proba`` is."""
    found = dict.fromkeys(("log_loss", "brier", "accuracy", "auc", "calibration_error"), np.nan)
    found["accuracy"] = float(np.average(predicted == y, weights=weights))
    if np.isnan(proba).any():
        return found
    stated, observed, counts = Risks.of(y, proba, weights).binned()
    return found | {
        "log_loss": float(np.average(row_losses(y, proba), weights=weights)),
        "brier": float(np.average(row_briers(y, proba), weights=weights)),
        "auc": auc(y, proba, weights)[0],
        "calibration_error": float(np.average(np.abs(stated - observed), weights=counts)),
    }


def paired_se(differences: Array, units: Array, weights: Array) -> float:
    """The standard error of a weighted mean, where only different ``units`` are independent."""
    centred = weights * (differences - np.average(differences, weights=weights))
    totals = np.bincount(np.unique(units, return_inverse=True)[1], centred)
    if len(totals) < 2:
        return np.nan
    return float(np.sqrt(np.sum(totals**2) * len(totals) / (len(totals) - 1)) / weights.sum())


def gains(is_case: Array, scores: Array, weights: Array, tops: Array) -> Array:
    """The share of the cases that lies in each top share of the rows. Ties are split evenly."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    rows, cases = (
        np.append(0, np.cumsum(np.bincount(ranks, w))) for w in (weights, weights * is_case)
    )
    return np.interp(tops, rows / rows[-1], cases / cases[-1]) if cases[-1] else np.nan * tops
