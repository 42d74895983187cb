"""The prior of a term whose sds are parameters of the model."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayesclf._base import Array, Sites

LKJ = 2.0  # the concentration of the prior on a correlation matrix


@dataclass(frozen=True)
class Spread:
    """The term's weights are ``count`` independent Normal vectors, with an entry for each of ``sites``.

    A group has a vector of ``effects`` for each level. Any other term has vectors of one entry.
    The fit sees columns times ``mix``. ``prior_scales`` are those of the half-Normal priors on the
    sds of those columns' weights.
    """

    name: str
    count: int
    units: Array
    prior_scales: Array
    effects: tuple[str, ...] = ()
    correlated: bool = False
    centring: Array | None = None  # takes the lower-order effects' columns out of each one's

    @property
    def width(self) -> int:
        return len(self.units)

    @property
    def mix(self) -> Array:
        """The weights that users see are this times the fit's."""
        return (np.eye(self.width) if self.centring is None else self.centring) / self.units

    @property
    def sites(self) -> list[str]:
        return [f"{effect}|{self.name}" for effect in self.effects] or [self.name]

    @property
    def sd_sites(self) -> list[str]:
        return [f"sd({site})" for site in self.sites]

    @property
    def correlation_sites(self) -> dict[tuple[int, int], str]:
        """By place in the correlation matrix."""
        pairs = combinations(enumerate(self.effects), 2) if self.correlated else ()
        return {(j, i): f"cor({one},{other}|{self.name})" for (i, one), (j, other) in pairs}

    def weights(self, sites: Sites) -> Array:
        """(draws, count · width, outputs), from draws of its sites."""
        by_site = [sites[name].reshape(len(sites[name]), self.count, -1) for name in self.sites]
        return np.stack(by_site, axis=2).reshape(len(by_site[0]), self.count * self.width, -1)

    def root(self, sites: Sites) -> Array:
        """(draws, width, width): standard normal rows times this are new vectors."""
        sds = np.stack([sites[name] for name in self.sd_sites], axis=1)
        if not self.correlation_sites:
            return np.eye(self.width) * sds[:, None]
        correlation = np.tile(np.eye(self.width), (len(sds), 1, 1))
        for (i, j), name in self.correlation_sites.items():
            correlation[:, i, j] = correlation[:, j, i] = sites[name]
        values, axes = np.linalg.eigh(correlation)
        return axes * np.sqrt(np.maximum(values, 0.0))[:, None] @ axes.swapaxes(1, 2) * sds[:, None]
