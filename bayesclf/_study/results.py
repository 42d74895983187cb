"""The fits of a study, gathered into its three frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesclf._base import Array
from bayesclf._study.jobs import count_notes
from bayesclf._study.scoring import measures, paired_se, row_losses
from bayesclf._study.splits import Split
from bayesclf._study.verdict import FAILED_CHECK, TIE

_MEASURES = ["brier", "accuracy", "auc", "calibration_error", "fit_seconds", "note"]


@dataclass(frozen=True)
class Attempt:
    """One candidate on one split."""

    name: str
    split: Split
    predicted: Array | None  # None where the fit or the prediction failed
    proba: Array
    seconds: float
    notes: tuple[str, ...]


def table(
    attempts: list[Attempt], checks: dict[str, str], codes: Array, units: Array, weights: Array
) -> pd.DataFrame:
    """Of the attempts at one size. ``checks`` has the message of each ``check()`` that failed."""
    splits = [own.split for own in attempts if own.name == attempts[0].name]
    tested = np.concatenate([split.test for split in splits])
    rows, losses = dict[str, dict[str, object]](), dict[str, Array]()
    for name in dict.fromkeys(own.name for own in attempts):
        folds = [own for own in attempts if own.name == name]
        counts = count_notes(own.notes for own in folds)
        notes = [f"{text} ({count} of {len(folds)} folds)" for text, count in counts.items()]
        predicted, found = [o.predicted for o in folds if o.predicted is not None], {}
        if len(predicted) == len(folds):
            proba = np.vstack([own.proba for own in folds])
            found = measures(codes[tested], np.concatenate(predicted), proba, weights[tested])
            found["fit_seconds"] = float(np.median([own.seconds for own in folds]))
            if not np.isnan(proba).any():
                losses[name] = row_losses(codes[tested], proba)
            if message := checks.get(name):
                is_told = any(message[:30] in note for note in notes)
                notes.append(f"{FAILED_CHECK} {'see above.' if is_told else message}")
        rows[name] = {**found, "note": " ".join(notes)}
    for name, loss in losses.items():
        best = min(losses.values(), key=lambda own: own @ weights[tested])
        rows[name] |= _against(best, loss, splits, units[tested], weights[tested])
    columns = ["log_loss", "log_loss_diff", "diff_se", "p_worse", *_MEASURES]
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="candidate"), columns)
    return frame.astype(dict.fromkeys(columns[:-1], float))


def _against(
    best: Array, losses: Array, splits: list[Split], units: Array, weights: Array
) -> dict[str, float]:
    """The correlated t test of Benavoli and others (2017), on the held-out rows' losses.

    Training sets overlap, so Nadeau and Bengio take the variance of the mean of J folds to be
    s² (1 / J + test rows / training rows). A single hold-out has only its ``units`` to vary.
    """
    sizes, inflation = [len(split.test) for split in splits], 1.0
    if (count := np.count_nonzero(sizes)) > 1:
        units = np.repeat(np.arange(len(sizes)), sizes)
        inflation = np.sqrt(1 + count * sum(sizes) / sum(len(split.train) for split in splits))
    gap = float(np.average(losses - best, weights=weights))
    error = inflation * paired_se(losses - best, units, weights)
    excess, dof = gap - TIE * np.average(best, weights=weights), len(np.unique(units)) - 1
    p_worse = special.stdtr(dof, excess / error) if error else excess > 0
    return {"log_loss_diff": gap, "diff_se": error, "p_worse": float(p_worse) if gap else 0.0}


def scores(attempts: list[Attempt], codes: Array, weights: Array) -> pd.DataFrame:
    rows = []
    for own in attempts:
        test, found = own.split.test, {}
        if own.predicted is not None:
            found = measures(codes[test], own.predicted, own.proba, weights[test])
        note = " ".join(dict.fromkeys(own.notes))
        rows.append({**_place(own), **found, "fit_seconds": own.seconds, "note": note})
    return pd.DataFrame(rows, columns=["candidate", "size", "fold", "log_loss", *_MEASURES])


def predictions(
    attempts: list[Attempt], labels: Array, classes: Array, weights: Array | None
) -> pd.DataFrame:
    frames = (
        pd.DataFrame(
            _place(own)
            | {"row": own.split.test, "label": labels[own.split.test]}
            | {f"p[{label}]": own.proba[:, k] for k, label in enumerate(classes)}
            | ({} if weights is None else {"weight": weights[own.split.test]})
        )
        for own in attempts
    )
    return pd.concat(frames, ignore_index=True)


def _place(attempt: Attempt) -> dict[str, object]:
    return {"candidate": attempt.name, "size": attempt.split.size, "fold": attempt.split.fold}
