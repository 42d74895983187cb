"""One column's own distribution, and its cells as points with a mean of 0 and a variance of 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special, stats

from bayesclf._base import Array

_GRID = np.linspace(-3.5, 3.5, 129)  # Normal scores, at which a number's quantiles are kept
_FEW_NUMBERS, _FEW_LEVELS = 10, 30
_MOST_TIED = 0.15  # the share of one value, in a continuous column


@dataclass(frozen=True)
class Margin:
    """The ``values`` that a gap may take, with their ``shares``: numbers, or level codes.

    A cell is NaN at a gap, and -1 at a level that says nothing, such as a new one.
    """

    values: Array
    shares: Array
    is_number: bool
    is_group: bool = False

    @classmethod
    def of_numbers(cls, cells: Array, weights: Array) -> Self:
        if not (known := ~np.isnan(cells)).any():
            return cls(np.zeros(1), np.ones(1), True)
        values, codes = np.unique(cells[known], return_inverse=True)
        shares = np.bincount(codes, weights[known]) / weights[known].sum()
        if len(values) > _FEW_NUMBERS and shares.max() < _MOST_TIED and np.any(values % 1):
            on_grid = _continued(values, special.ndtri(np.cumsum(shares) - shares / 2))
        elif len(values) > len(_GRID):
            on_grid = values[np.searchsorted(np.cumsum(shares)[:-1], special.ndtr(_GRID))]
        else:
            return cls(values, shares, True)
        values, bins = np.unique(on_grid, return_inverse=True)
        edges = special.ndtr((_GRID[1:] + _GRID[:-1]) / 2)
        return cls(values, np.bincount(bins, np.diff(edges, prepend=0, append=1)), True)

    @classmethod
    def of_levels(cls, cells: Array, weights: Array, count: int, is_group: bool) -> Self:
        known = cells >= 0
        totals = np.bincount(cells[known].astype(int), weights[known], count)
        totals = np.maximum(totals, weights.min() / 2)  # a sample of the rows may lack a level
        return cls(np.arange(count, dtype=float), totals / totals.sum(), False, is_group)

    @property
    def is_crowded(self) -> bool:
        """Whether its levels are pooled, and have no coordinate each."""
        return self.is_group or (not self.is_number and len(self.values) > _FEW_LEVELS)

    @property
    def is_smooth(self) -> bool:
        return self.is_number and len(self.values) > _FEW_NUMBERS

    @cached_property
    def _edges(self) -> Array:
        return special.ndtri(np.cumsum(self.shares)[:-1].clip(1e-15, 1 - 1e-15))

    @cached_property
    def points(self) -> Array:
        """(values, coordinates): a number's Normal score, or contrasts in which no level is first."""
        if len(self.values) < 2 or self.is_crowded:
            return np.empty((len(self.values), 0))
        if not self.is_number:
            roots = np.sqrt(self.shares)
            return linalg.null_space(roots[None]) / roots[:, None]
        scores = -np.diff(stats.norm.pdf(self._edges), prepend=0, append=0) / self.shares
        return (scores / np.sqrt(self.shares @ scores**2))[:, None]

    def embedded(self, cells: Array) -> Array:
        """(rows, coordinates), with NaN at the gaps."""
        if self.is_number and self.points.size:
            return np.interp(cells, self.values, self.points[:, 0])[:, None]
        found = np.zeros((len(cells), self.points.shape[1]))
        if found.size:
            found[cells >= 0] = self.points[cells[cells >= 0].astype(int)]
            found[np.isnan(cells)] = np.nan
        return found

    def at_scores(self, scores: Array) -> Array:
        """The values whose quantiles these Normal scores are."""
        return self.values[np.searchsorted(self._edges, scores)]


def _continued(values: Array, scores: Array) -> Array:
    """A continuous column's quantiles on the grid. Its tails go on, but keep its sign, and stay within
    1 if it does."""
    is_positive = values[0] > 0
    heights = np.log(values) if is_positive else values
    beyond = _GRID - np.clip(_GRID, scores[0], scores[-1])
    found = np.interp(_GRID, scores, heights) + beyond * np.ptp(heights) / np.ptp(scores)
    is_capped = values[-1] <= (1 if values[0] >= 0 else 0)
    most = values[-1] if is_capped else np.inf
    return np.clip(np.exp(found) if is_positive else found, -np.inf if values[0] else 0.0, most)
