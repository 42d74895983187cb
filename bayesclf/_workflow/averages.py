"""Expected outcomes averaged over rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._tables.blocks import row_blocks
from bayesclf._workflow.estimates import Estimates, with_draws

_BATCH = 4096  # rows


@dataclass(frozen=True)
class Groups:
    """Each row's code and weight, and the groups' labels, or None where all rows are one group."""

    codes: Array
    weights: Array
    labels: pd.Index | None = None

    @classmethod
    def of(cls, by: pd.Series | None, weights: Array) -> Self:
        if by is None:
            return cls(np.zeros(len(weights), dtype=int), weights)
        codes, labels = pd.factorize(by, sort=True, use_na_sentinel=False)
        return cls(codes, weights, pd.Index(np.asarray(labels), name=by.name))

    def means(self) -> Matrix:
        """(groups, rows)."""
        shares = self.weights / np.bincount(self.codes, self.weights)[self.codes]
        return sparse.csc_array((shares, self.codes, np.arange(len(shares) + 1)))


def averages(
    predictor: RowPredictor, matrices: Iterator[Matrix], groups: Groups, most: int | None
) -> Estimates:
    """(values, groups, outputs). A matrix holds the rows at one value. ``most`` limits the draws."""
    means, delta = groups.means(), predictor.delta_method
    if (drawn := with_draws(predictor, delta)) is None:
        found = np.array([means @ predictor.expected(X) for X in matrices])
        return Estimates(found, np.full((1, *found.shape), np.nan), delta)
    count = min(held := drawn.posterior.count(None), most or held)
    sampler, estimates, draws = drawn.drawn_expected(count), [], []
    for X, sums in _stacked(matrices, means):
        estimates.append(estimate := sums @ predictor.expected(X))
        total = np.zeros((len(estimate), count * estimate.shape[1]))
        for rows in row_blocks(X.shape[0], total.shape[1]):
            by_row = sampler(X[rows]).swapaxes(0, 1)
            total += sums[:, rows] @ by_row.reshape(len(by_row), -1)
        draws.append(total)
    shape = -1, means.shape[0], predictor.n_outputs
    by_draw = np.vstack(draws).reshape(*shape[:2], count, shape[2])
    return Estimates(np.vstack(estimates).reshape(shape), np.moveaxis(by_draw, 2, 0), delta)


def _stacked(matrices: Iterator[Matrix], means: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """Several small matrices as one, which takes less time, with the means over each one's rows."""
    while batch := list(islice(matrices, max(_BATCH // means.shape[1], 1))):
        X = sparse.vstack(batch, format="csr") if sparse.issparse(batch[0]) else np.vstack(batch)
        yield X, sparse.block_diag([means] * len(batch), format="csc")
