"""A model's rows and priors, as the mixed densities use them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import Defects
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.densities.linear.identification import find_defects
from bayesclf._linear.densities.mixed.batches import Batch, batches
from bayesclf._linear.factors.crossed import is_crossed
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.rows.effects import Columns
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.terms.spread import Spread
from bayesclf._tables.blocks import check_size
from bayesclf.errors import UnsupportedError

LEAST_SD = 1e-6  # stands for zero, where a root must have an inverse

_MOST_CORRELATED = 12  # effects of one group; the work grows as the sixth power of their number


@dataclass(frozen=True)
class Unknowns:
    """Every parameter, in working units, with a leading axis of draws."""

    fixed: Array  # (draws, fixed weights)
    own: Array  # the likelihood's
    roots: list[Array]  # of each term's covariance
    effects: Array | None = None  # (draws, the terms' weights)


@dataclass(frozen=True)
class Bound:
    """The score of ``fixed``, plus the columns of ``terms``, of which the largest group is first."""

    fixed: Linear
    terms: tuple[Spread, ...]
    origin: Array  # the design of a row whose features are zero
    with_prior: bool
    constant: float  # in the energy

    @property
    def has_room(self) -> bool:
        try:
            self.require_room()
        except UnsupportedError:
            return False
        return True

    def require_room(self) -> None:
        """Refuse a model that is too large, before any work."""
        width, m = self.fixed.shape[0] - self.fixed.has_intercept, self.n_scores
        if (size := m * (width + sum(t.count for t in self.terms if not t.effects))) > MOST_DENSE:
            raise UnsupportedError(
                f"Beside its groups, such a model may have {MOST_DENSE:,} weights, and this one has "
                f"{size:,}. Use fewer columns, or make a factor of many levels a group."
            )
        for term in self.terms:
            if term.correlation_sites and term.width > _MOST_CORRELATED:
                raise UnsupportedError(
                    f"{term.name!r} has {term.width} effects for each of its {term.count:,} levels, "
                    f"with {len(term.correlation_sites):,} correlations to learn. The limit is "
                    f"{_MOST_CORRELATED} effects. For a factor f, (1 | {term.name}/f) has two sds."
                )
        check_size(len(self.y) * width * m * m, "The fixed columns", "Use fewer.", most=1e8)

    def require_dense(self) -> None:
        """Refuse to build coordinates for the whole posterior, which take dense algebra."""
        sizes = [term.count * term.width * self.n_scores for term in self.terms]
        if self.is_crossed and (size := sum(sizes[1:])) > MOST_DENSE:
            raise UnsupportedError(
                f"VI and MCMC take up to {MOST_DENSE:,} effects beside the largest group's, and this "
                f"model has {size:,}. Use inference='auto', 'laplace' or 'ml'."
            )

    @cached_property
    def is_crossed(self) -> bool:
        """Whether the effects' factor is matrix-free."""
        return is_crossed(self.terms, self.n_scores)

    @property
    def noise(self) -> float:
        """How far a change in the marginal energy may be from what its slopes imply."""
        return 1.0 if self.is_crossed else 0.0

    @cached_property
    def columns(self) -> Columns:
        columns = Columns.of(self.terms, self.fixed.rows.slots, len(self.y))
        return columns.times(self.terms, [term.mix for term in self.terms])

    @cached_property
    def thinnest(self) -> int | None:
        """The place of the group with the most levels, unless Laplace's method is exact for it."""
        if self.likelihood.n_classes == 1 or not self.columns.n_sparse:
            return None
        return int(np.argmax([term.count if term.effects else 0 for term in self.terms]))

    @cached_property
    def batches(self) -> list[Batch]:
        """Of the thinnest group."""
        assert self.thinnest is not None
        term, (codes, values) = self.terms[self.thinnest], self.fixed.rows.slots[self.thinnest]
        assert codes is not None
        return batches(codes, term.count, values @ term.mix, self.y, self.weights)

    @cached_property
    def offset(self) -> Array:
        offset = self.fixed.rows.offset
        return np.zeros(len(self.y)) if offset is None else offset

    @property
    def typical_sd(self) -> float:
        return self.likelihood.typical_sd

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
        return Columns.of((), (), len(self.y)).beside(self.fixed.rows.design.dense())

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
            _times(mix, part).reshape(*xs.shape[:-1], -1)
            for mix, part in zip(mixes, self.by_term(xs), strict=True)
        ]
        return np.concatenate([xs[..., :0], *parts], axis=-1)

    def sites(self, unknowns: Unknowns) -> Sites:
        """Those of the model's program."""
        likelihood, count, own = self.likelihood, len(unknowns.fixed), unknowns.own
        at_origin = unknowns.fixed[:, :: self.n_scores] @ self.origin
        sites = self.fixed.sites(unknowns.fixed) | likelihood.sites(own, at_origin)
        # An sd that is tiny beside the outcome's may still be large beside the noise.
        noise = float(likelihood.prior_unit(own)[0])
        negligible = min(100 * LEAST_SD * self.typical_sd, 1e-2 * noise) if count == 1 else 0.0
        effects = None if unknowns.effects is None else list(self.by_term(unknowns.effects))
        for k, (term, root) in enumerate(zip(self.terms, unknowns.roots, strict=True)):
            kept = np.linalg.norm(root, axis=-1, keepdims=True) >= negligible
            root = term.mix @ (root * kept)
            sds = np.linalg.norm(root, axis=-1)
            sites |= dict(zip(term.sd_sites, sds.T, strict=True))
            for (i, j), name in term.correlation_sites.items():
                product = sds[:, i] * sds[:, j]
                sites[name] = np.vecdot(root[:, i], root[:, j]) / np.where(product > 0, product, 1)
            if effects is not None:
                shown, basis = _times(term.mix * kept.mT[:, None], effects[k]), likelihood.basis
                sites |= by_site(term, shown @ basis if basis.size > 1 else shown)
        return sites

    @cached_property
    def defects(self) -> Defects:
        found, k = find_defects(self.fixed), self.likelihood.n_classes
        if k == 1 or self.with_prior or found.separation:
            return found
        for term, (codes, _) in zip(self.terms, self.fixed.rows.slots, strict=True):
            if codes is None or np.bincount(codes, self.weights).max() < 2:
                continue
            if len(np.unique(codes * k + self.y)) == term.count:
                separation = (
                    f"Each level of {term.name!r} holds only one class, so the maximum likelihood "
                    "sd of its effects is infinite. Use inference='auto', whose prior bounds it."
                )
                return replace(found, separation=separation)
        return found


def _times(mix: Array, part: Array) -> Array:
    """``mix @ part``, which is slow for many matrices of one row."""
    return mix * part if mix.shape[-1] == 1 else mix @ part


def by_site(term: Spread, values: Array) -> Sites:
    """From (..., count, width, outputs)."""
    values = np.moveaxis(values, -2, 0)
    return dict(zip(term.sites, values[..., 0] if values.shape[-1] == 1 else values, strict=True))


def runs(sizes: Iterable[int]) -> list[slice]:
    """Slices of these sizes, one after another."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]
