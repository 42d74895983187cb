"""Expected outcomes averaged over rows, with intervals for any function of those averages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._core.wald import DeltaMethod
from bayesclf._tables.blocks import row_blocks
from bayesclf.errors import InferenceWarning, _warn

Function = Callable[[Array], Array]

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


@dataclass(frozen=True)
class Averages:
    """(values, groups, outputs), and the same under each draw, on a first axis.

    Under the ``delta`` method the draws are a step from the estimate, or None if it has no covariance.
    """

    estimate: Array
    draws: Array | None
    delta: DeltaMethod | None

    @classmethod
    def of(
        cls, predictor: RowPredictor, matrices: Iterator[Matrix], groups: Groups, most: int | None
    ) -> Self:
        """A matrix holds the rows at one value. ``most`` limits the draws."""
        means, delta = groups.means(), predictor.delta_method
        if (drawn := predictor if delta is None else predictor.around(delta.step)) is None:
            _warn(
                "This point estimate has no Wald covariance, so the interval is NaN. Fit with a "
                "proper prior and inference='laplace', 'vi' or 'mcmc'.",
                InferenceWarning,
            )
            return cls(np.array([means @ predictor.expected(X) for X in matrices]), None, delta)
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
        return cls(np.vstack(estimates).reshape(shape), np.moveaxis(by_draw, 2, 0), delta)

    def at(self, places: Sequence[int]) -> Self:
        """For some of the values."""
        draws = None if self.draws is None else self.draws[:, places]
        return replace(self, estimate=self.estimate[places], draws=draws)

    def described(self, function: Function, back: Function, prob: float) -> Array:
        """The estimate, sd and ends of ``back(function(averages))``, on a last axis.

        The delta method's intervals are symmetric on the scale of ``function``.
        """
        with np.errstate(all="ignore"):
            center = function(self.estimate)
            draws = (
                np.full((1, *center.shape), np.nan) if self.draws is None else function(self.draws)
            )
            if (delta := self.delta) is not None:
                outer, inner = (
                    np.sqrt(np.mean((f(draws) - f(center)) ** 2, axis=0)) / delta.step
                    for f in (back, np.positive)
                )
                sd, reach = delta.sd * outer, delta.reach(prob) * inner
                ends = [center - reach, center + reach]
            else:
                sd = back(draws).std(axis=0, ddof=1)
                ends = list(np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0))
            return np.stack([back(center), sd, *map(back, ends)], axis=-1)


def _stacked(matrices: Iterator[Matrix], means: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """Several small matrices as one, which takes less time, with the means over each one's rows."""
    while batch := list(islice(matrices, max(_BATCH // means.shape[1], 1))):
        X = sparse.vstack(batch, format="csr") if sparse.issparse(batch[0]) else np.vstack(batch)
        yield X, sparse.block_diag([means] * len(batch), format="csc")
