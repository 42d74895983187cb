"""A score as a sum of shares, one for each of the user's columns and interactions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor, Sampler
from bayesclf._tables.blocks import check_size
from bayesclf._workflow.inputs import UserColumns
from bayesclf.errors import UnsupportedError

Key = tuple[str, ...]  # the columns that a share depends on
Sets = Sequence[Sequence[int]]  # of shares, each to be summed

_ORDERS, _MOST_COLUMNS = 4, 100  # for Shapley values; each order also runs backwards
FEW_DRAWS = 200


@dataclass(frozen=True)
class Variances:
    """Moments over the rows, averaged over the classes, of each of some shares.

    ``of_mean`` is the variance of the mean share. For each draw, ``with_mean`` is its covariance
    with that, and ``of_draws`` its own variance.
    """

    of_mean: Array
    with_mean: Array
    of_draws: Array


class Shares(ABC):
    """Of the rows of one table. Arrays have a last axis for the scores, even for one."""

    keys: list[Key]

    @abstractmethod
    def at_mean(self) -> Array:
        """(rows, shares, scores)."""

    def drawn(self) -> Iterable[Array]:
        """The same under each of some draws, or none where a point estimate has no covariance."""
        return ()

    def spread(self, sets: Sets, weights: Array, with_draws: bool) -> Variances:
        def centred(shares: Array) -> Array:
            sums = np.array([shares[:, list(own)].sum(axis=1) for own in sets])
            sums -= np.average(sums, axis=1, weights=weights, keepdims=True)
            return sums.reshape(len(sets), -1) * roots

        mean = self.at_mean()
        roots = np.sqrt(weights / weights.sum() / mean.shape[2]).repeat(mean.shape[2])
        mean, draws = centred(mean), map(centred, self.drawn() if with_draws else ())
        pairs = np.reshape(
            [[np.vecdot(d, mean), np.vecdot(d, d)] for d in draws], (-1, 2, len(sets))
        )
        return Variances(np.vecdot(mean, mean), pairs[:, 0], pairs[:, 1])


class MixedShares(Shares):
    """Of a mixture of fits, from each one's."""

    def __init__(self, parts: Sequence[Shares]) -> None:
        self.keys, self._parts = parts[0].keys, parts

    def at_mean(self) -> Array:
        return reduce(np.add, (part.at_mean() for part in self._parts)) / len(self._parts)

    def spread(self, sets: Sets, weights: Array, with_draws: bool) -> Variances:
        """Each draw is measured along its own fit's mean share."""
        found = [part.spread(sets, weights, with_draws) for part in self._parts]
        sizes = np.sqrt(np.maximum([own.of_mean for own in found], 1e-300))
        along = [own.with_mean / size for own, size in zip(found, sizes, strict=True)]
        size = sizes.mean(axis=0)
        return Variances(size**2, size * np.vstack(along), np.vstack([v.of_draws for v in found]))


class Shapley(Shares):
    """For a score that is no sum of terms: each column's step as a ``typical`` row becomes this one,
    averaged over a few orders of the columns. It is exact where at most pairs interact."""

    def __init__(
        self, predictor: RowPredictor, inputs: UserColumns, typical: Mapping[str, object]
    ) -> None:
        if len(inputs.names) > _MOST_COLUMNS:
            raise UnsupportedError(
                f"This model's score is no sum of terms, so it is explained by Shapley values, which "
                f"take up to {_MOST_COLUMNS} columns. It has {len(inputs.names):,}."
            )
        self.keys = [(name,) for name in inputs.names]
        self._predictor, self._inputs, self._typical = predictor, inputs, typical

    def _steps(self, scores: Sampler, count: int) -> Array:
        """(draws, rows, shares, scores)."""
        names, table, rng = self._inputs.names, self._inputs.table, np.random.default_rng(0)
        cells = count * table.shape[0] * len(names) * self._predictor.n_outputs
        check_size(cells, f"Explaining {table.shape[0]:,} rows", "Pass fewer rows.", most=2e8)

        def at(typical: Array) -> Array:
            rows = table.assigned({names[j]: self._typical[names[j]] for j in typical})
            return scores(self._inputs.encode(rows)).reshape(count, table.shape[0], -1)

        orders = [rng.permutation(len(names)) for _ in range(_ORDERS)]
        whole = at(orders[0][:0])
        total = np.zeros((*whole.shape[:2], len(names), whole.shape[2]))
        for order in (*orders, *(order[::-1] for order in orders)):
            before = whole
            for k, j in enumerate(order):
                total[:, :, j] += before - (before := at(order[: k + 1]))
        return total / (2 * _ORDERS)

    def at_mean(self) -> Array:
        def score(X: Matrix) -> Array:
            return self._predictor.score(X)[None]

        return self._steps(score, 1)[0]

    def drawn(self) -> Iterable[Array]:
        if (drawn := self._predictor.uncertain()) is None:
            return ()
        count = min(FEW_DRAWS, drawn.posterior.count(None))
        return self._steps(drawn.drawn_scores(count), count)
