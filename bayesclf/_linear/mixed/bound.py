"""A mixed model's rows and priors, as its densities use them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import Defects
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.mixed.columns import Columns
from bayesclf._linear.problem.energy import Linear
from bayesclf._linear.terms.scaled import ScaledTerm


@dataclass(frozen=True)
class Unknowns:
    """Every parameter, in working units, with a leading axis of draws."""

    fixed: Array  # (draws, fixed weights)
    own: Array  # the likelihood's
    roots: list[Array]  # of each term's covariance
    effects: Array | None = None  # (draws, the terms' weights)


@dataclass(frozen=True)
class Bound:
    """f = ``offset`` + the columns of ``fixed`` + those of ``terms``, of which the largest is first."""

    fixed: Linear
    terms: tuple[ScaledTerm, ...]
    columns: Columns
    offset: Array
    with_prior: bool
    typical_sd: float  # of the score, as a start for every sd
    constant: float  # in the energy
    sites: Callable[[Unknowns], Sites]
    shown: Callable[[ScaledTerm, Array], Sites]  # of a term's (..., count, width, outputs)
    defects: Callable[[], Defects]

    @property
    def likelihood(self) -> Likelihood:
        return self.fixed.likelihood

    @property
    def y(self) -> Array:
        return self.fixed.rows.y

    @property
    def weights(self) -> Array:
        return self.fixed.rows.weights

    @property
    def n_scores(self) -> int:
        return self.likelihood.n_scores

    @property
    def n_effects(self) -> int:
        return self.columns.size * self.n_scores

    @cached_property
    def fixed_columns(self) -> Columns:
        return Columns.of((), self.columns.dense).beside(self.fixed.rows.design.dense())

    @cached_property
    def places(self) -> list[slice]:
        """Of each term's weights."""
        return runs(term.count * term.width * self.n_scores for term in self.terms)

    def by_term(self, xs: Array) -> Iterator[Array]:
        """Each term's weights as (..., count, width, scores)."""
        for term, at in zip(self.terms, self.places, strict=True):
            yield xs[..., at].reshape(*xs.shape[:-1], term.count, term.width, self.n_scores)

    def mixed(self, mixes: list[Array], xs: Array) -> Array:
        """With each draw of a term's weights multiplied by that term's matrix."""
        parts = [
            (mix @ part).reshape(*xs.shape[:-1], -1)
            for mix, part in zip(mixes, self.by_term(xs), strict=True)
        ]
        return np.concatenate([xs[..., :0], *parts], axis=-1)


def runs(sizes: Iterable[int]) -> list[slice]:
    """Slices of these sizes, one after another."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]
