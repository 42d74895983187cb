"""Held-out rows that a candidate with ``missing="drop"`` could not predict."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._study.splits import Split
from bayesclf._tables.labels import count_rows
from bayesclf._types import TableLike
from bayesclf._workflow.estimator import Estimator
from bayesclf.errors import DataWarning, _warn


def dropped_rows(models: Iterable[object], X: TableLike) -> Array:
    """Whether any of the models would leave each row out."""
    blank = np.zeros(count_rows(X), dtype=bool)
    for model in models:
        for rows in model._dropped(X).values() if isinstance(model, Estimator) else ():
            blank[rows] = True
    return blank


def without_gaps(splits: list[Split], models: Iterable[object], X: TableLike) -> list[Split]:
    """No candidate is tested on such rows, so that all are still scored on the same ones."""
    blank = dropped_rows(models, X)
    if not blank.any():
        return splits
    _warn(
        f"{blank.sum():,} rows have gaps that a candidate with missing='drop' cannot predict, so no "
        "candidate is scored on them.",
        DataWarning,
    )
    return [replace(split, test=split.test[~blank[split.test]]) for split in splits]
