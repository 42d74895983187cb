"""Measures of held-out predictions. ``y`` holds class codes and ``proba`` is (rows, classes)."""

import numpy as np
from sklearn.metrics import roc_auc_score

from bayesclf._base import Array
from bayesclf._workflow.reliability import reliability

LEAST_PROBA = np.finfo(float).eps  # as in scikit-learn, so that one row costs at most 36


def row_losses(y: Array, proba: Array) -> Array:
    return -np.log(np.maximum(proba[np.arange(len(y)), y], LEAST_PROBA))


def measures(y: Array, predicted: Array, proba: Array) -> dict[str, float]:
    """Every measure. Those that need probabilities are NaN where ``proba`` is."""
    found = dict.fromkeys(("log_loss", "brier", "accuracy", "auc", "calibration_error"), np.nan)
    found["accuracy"] = float(np.mean(predicted == y))
    if np.isnan(proba).any():
        return found
    truth = y[:, None] == np.arange(proba.shape[1])
    columns = [1] if proba.shape[1] == 2 else range(proba.shape[1])
    ranked = [
        roc_auc_score(truth[:, k], proba[:, k]) for k in columns if 0 < truth[:, k].mean() < 1
    ]
    stated, observed, counts = reliability(y, proba)
    return found | {
        "log_loss": float(row_losses(y, proba).mean()),
        "brier": float(((proba - truth) ** 2)[:, columns].sum(axis=1).mean()),
        "auc": float(np.mean(ranked)) if ranked else np.nan,
        "calibration_error": float(counts @ np.abs(stated - observed) / len(y)),
    }


def paired_se(differences: Array, units: Array) -> float:
    """The standard error of a mean, where only different ``units`` are independent."""
    totals = np.bincount(np.unique(units, return_inverse=True)[1], differences - differences.mean())
    if len(totals) < 2:
        return np.nan
    return float(np.sqrt(np.sum(totals**2) * len(totals) / (len(totals) - 1)) / len(differences))
