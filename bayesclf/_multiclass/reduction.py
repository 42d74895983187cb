"""Many classes from several binary fits."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.posterior import Draws
from bayesclf._core.results import Diagnostics
from bayesclf._multiclass.predictors import DecisionDag, OneVsOne, OneVsRest, Reduction
from bayesclf._tables.blocks import check_classes
from bayesclf._workflow.training import Training
from bayesclf.errors import UnsupportedError

_MOST_PARTS = 1_000_000


class FitFunction(Protocol):
    def __call__(
        self, X: Matrix, y: Array, weights: Array, counts: Array | None = None
    ) -> tuple[Any, Training]: ...


REDUCTIONS: dict[str, type[Reduction]] = {"ovr": OneVsRest, "ovo": OneVsOne, "dag": DecisionDag}


def rows_of(task: tuple[int | None, int], y: Array) -> Array:
    return np.arange(len(y)) if task[0] is None else np.flatnonzero((y == task[0]) | (y == task[1]))


def fit_reduction(
    kind: type[Reduction],
    fitters: Iterable[FitFunction],
    X: Matrix,
    y: Array,
    weights: Array,
    counts: Array | None = None,
) -> tuple[Reduction, Training]:
    n_classes, fits = int(y.max()) + 1, []
    if (count := kind.count(n_classes)) > _MOST_PARTS:
        raise UnsupportedError(
            f"{n_classes:,} classes would take {count:,} binary fits, and the limit is "
            f"{_MOST_PARTS:,}. Merge the rare classes, or use multiclass='ovr'."
        )
    check_classes(2 * count * len(y), f"{count:,} binary fits to {len(y):,} rows")
    for task, fit_binary in zip(kind.tasks(n_classes), fitters, strict=False):
        rows = rows_of(task, y)
        own = X if len(rows) == len(y) else X[rows], 1 * (y[rows] == task[1]), weights[rows]
        fits.append(fit_binary(*own, None if counts is None else counts[rows]))
    predictors, trainings = zip(*fits, strict=True)
    diagnostics = Diagnostics._worst([predictor.posterior.diagnostics for predictor in predictors])
    shared = replace(predictors[0].posterior, diagnostics=diagnostics)
    if isinstance(shared, Draws):  # one part's statistics would not describe the others
        shared = replace(shared, sample_stats={})
    whole = replace(trainings[0], X=X, y=y, weights=weights, parts=trainings)
    return kind(shared, predictors, n_classes), whole
