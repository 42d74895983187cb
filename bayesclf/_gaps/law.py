"""The law of a row's gaps, given its other cells.

The rows' points are taken to be jointly Normal, which for numbers is a Gaussian copula. A column of
few values is drawn from a multinomial regression on the discriminants that the same covariance gives.
A group, or a factor of many levels, enters through its levels' pooled means of the other columns.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, special

from bayesclf._base import Array
from bayesclf._gaps.coding import Coding
from bayesclf._numerics.quadrature import normal_nodes
from bayesclf._tables.blocks import row_blocks


@dataclass(frozen=True)
class Noise:
    """For ``count`` draws of each row. Without a generator, all rows share one even spread of them."""

    count: int
    rng: np.random.Generator | None = None

    def normal(self, rows: int, size: int) -> Array:
        """(rows or 1, size, count)."""
        if self.rng is None:
            return normal_nodes(self.count, size).T[None]
        return self.rng.standard_normal((rows, size, self.count))

    def uniform(self, rows: int, column: int) -> Array:
        """(rows or 1, count)."""
        if self.rng is None:
            return (np.random.default_rng(column).permutation(self.count)[None] + 0.5) / self.count
        return self.rng.random((rows, self.count))


@dataclass(frozen=True)
class Law:
    """``links`` hold, for each column of few values, their intercepts and then a common slope."""

    coding: Coding
    mean: Array
    precision: Array
    links: dict[int, Array]

    @classmethod
    def fit(
        cls, coding: Coding, values: Array, points: Array, weights: Array, columns: Iterable[int]
    ) -> Self:
        """To complete rows whose ``weights`` count them, for drawing these ``columns``.

        The covariance is shrunk only as the coordinates near the rows in number, since shrinking a
        confounder's ties would move its effect onto other columns.
        """
        mean = weights @ points / (total := weights.sum())
        points = points - mean
        ridge = 1 + len(mean) * min(1, 2 * len(mean) / total)
        scatter = points.T * weights @ points + ridge * np.eye(len(mean))
        law = cls(coding, mean, np.linalg.inv(scatter / (total + ridge)), {})
        links = {}
        for j in columns:
            margin, at = coding.margins[j], coding.spans[j]
            if margin.points.size and not margin.is_smooth:
                spread = np.linalg.inv(scatter[at, at] / (total + ridge))
                pull = points @ law.precision[:, at] - points[:, at] @ law.precision[at, at]
                own = margin.points - mean[at]
                sizes = np.vecdot(own @ (law.precision[at, at] - spread), own) / 2
                codes = np.searchsorted(margin.values, values[:, j]).clip(max=len(own) - 1)
                links[j] = _link(-pull @ own.T - sizes, codes, weights, np.log(margin.shares))
                links[j][:-1] -= links[j][-1] * sizes
        return replace(law, links=links)

    def drawn(self, values: Array, points: Array, noise: Noise) -> Array:
        """(rows, draws, columns): the rows with their gaps filled."""
        found = values[:, None].repeat(noise.count, axis=1)
        unknown = np.isnan(points)
        width = unknown.any(axis=0).sum() * noise.count + unknown.sum(axis=1).max() ** 2
        for at in row_blocks(len(values), width):
            self._fill(found[at], points[at] - self.mean, noise)
        return found

    def level_means(self, points: Array, noise: Noise) -> Array:
        """(rows, draws, coordinates): the last of the points' coordinates, where those are unknown."""
        unknown, pulls = np.isnan(points), np.nan_to_num(points - self.mean) @ self.precision
        drawn = self.mean + self._latent(unknown, pulls, self.precision, noise)
        return drawn[..., len(self.coding.owners) :]

    def _fill(self, found: Array, points: Array, noise: Noise) -> None:
        unknown, blank = np.isnan(points), np.isnan(found[:, 0])
        pulls, used = np.nan_to_num(points) @ self.precision, np.flatnonzero(unknown.any(axis=0))
        latent = self._latent(
            unknown[:, used], pulls[:, used], self.precision[used][:, used], noise
        )
        for j in np.flatnonzero(blank.any(axis=0)).tolist():
            margin, at, rows = self.coding.margins[j], self.coding.spans[j], blank[:, j]
            own = slice(*np.searchsorted(used, [at.start, at.stop]))
            if margin.is_smooth:
                scores = latent[rows, :, own.start] + self.mean[at.start]
                found[rows, :, j] = margin.at_scores(scores)
                continue
            uniform = np.broadcast_to(noise.uniform(rows.sum(), j), (rows.sum(), noise.count))
            if j not in self.links:
                found[rows, :, j] = margin.at_scores(special.ndtri(uniform))
                continue
            latent[rows, :, own], options = 0.0, margin.points - self.mean[at]
            pull = pulls[rows, None, at] + latent[rows] @ self.precision[used, at]
            logits = self.links[j][:-1] - self.links[j][-1] * pull @ options.T
            below = np.cumsum(special.softmax(logits, axis=2), axis=2)[..., :-1]
            codes = np.sum(below < uniform[..., None], axis=2)
            found[rows, :, j], latent[rows, :, own] = margin.values[codes], options[codes]

    @staticmethod
    def _latent(unknown: Array, pulls: Array, precision: Array, noise: Noise) -> Array:
        """(rows, draws, coordinates): Normal draws of the unknown ones, and zero for the others."""
        latent, sizes = np.zeros((len(pulls), noise.count, len(precision))), unknown.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = np.flatnonzero(sizes == size)[:, None]
            at = np.nonzero(unknown[rows[:, 0]])[1].reshape(-1, size)
            root = np.linalg.inv(np.linalg.cholesky(precision[at[:, :, None], at[:, None]]))
            white = noise.normal(len(rows), size) - root @ pulls[rows, at][..., None]
            latent[rows, :, at] = root.swapaxes(1, 2) @ white
        return latent


def _link(discriminants: Array, codes: Array, weights: Array, start: Array) -> Array:
    """They would need no intercepts and a slope of 1 if the other coordinates were truly Normal."""
    start, members = np.append(start, 1.0), np.eye(len(start))[codes]

    def energy(link: Array) -> tuple[float, Array]:
        logs = special.log_softmax(link[:-1] + link[-1] * discriminants, axis=1)
        slopes = (np.exp(logs) - members) * weights[:, None]
        gradient = np.append(slopes.sum(axis=0), np.sum(slopes * discriminants))
        value = np.sum((link - start) ** 2) - weights @ np.vecdot(logs, members)
        return value / weights.sum(), (gradient + 2 * (link - start)) / weights.sum()

    bounds = [(None, None)] * (len(start) - 1) + [(0.0, 2.0)]
    return optimize.minimize(energy, start, jac=True, bounds=bounds, tol=1e-5).x
