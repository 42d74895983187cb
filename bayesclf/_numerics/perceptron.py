"""The perceptron rule, keeping the best weights in a pocket (Gallant 1990)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import check_classes

_MOST_RECORDED = 1_000_000


@dataclass(frozen=True)
class Run:
    """Weights are (scores, 1 + columns), intercept first. ``rows`` and ``path`` are the first steps."""

    best: Array
    errors: Array
    rows: Array
    path: Array


def perceptron(
    X: Matrix,
    y: Array,
    weights: Array,
    rate: float,
    max_iter: int,
    intercept: bool,
    rng: np.random.Generator,
) -> Run:
    n_classes, index = int(y.max()) + 1, np.arange(len(y))
    what = f"A perceptron of {n_classes:,} classes on {len(y):,} rows and {X.shape[1]:,} columns"
    check_classes(n_classes * (n_classes + 2 * sum(X.shape)) * (n_classes > 2), what)
    # How a step toward each class moves the scores: ±½ for one score, so that a step is y·x.
    toward = np.array([[-0.5], [0.5]]) if n_classes == 2 else np.eye(n_classes)
    w = best = np.zeros((toward.shape[1], 1 + X.shape[1]))
    wrong, scores, least = weights, np.zeros((n_classes, len(y))), np.inf
    errors: list[float] = []
    rows: list[int] = []
    path = []
    scores[y, index] = -np.inf
    while len(errors) <= max_iter and wrong.any():
        mass = np.cumsum(wrong)
        row = int(np.searchsorted(mass, rng.random() * mass[-1], side="right"))
        x = X[[row]].toarray()[0] if sparse.issparse(X) else X[row]
        direction = toward[y[row]] - toward[scores[:, row].argmax()]
        w = w + (rate if errors else 1.0) * np.outer(direction, np.append(float(intercept), x))
        scores = toward @ (X @ w[:, 1:].T + w[:, 0]).T
        own = scores[y, index]
        scores[y, index] = -np.inf
        wrong = weights * ~(own > scores.max(axis=0))
        errors.append(wrong.sum())
        if errors[-1] < least:
            best, least = w, errors[-1]
        if not rows or (len(rows) + 1) * w.size <= _MOST_RECORDED:
            rows.append(row)
            path.append(w)
    return Run(best, np.array(errors), np.array(rows), np.array(path))
