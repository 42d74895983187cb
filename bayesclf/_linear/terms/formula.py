"""The terms of a formula: its fixed columns, its groups and smooths, and its offset."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.prior import REST, WEAK, PriorSpec, assign
from bayesclf._linear.terms.base import Term, Terms, column
from bayesclf._linear.terms.columns import Numeric
from bayesclf._linear.terms.factor import EmptyCells, Pooled
from bayesclf._linear.terms.group import Group
from bayesclf._linear.terms.smooth import Smooth, spline_basis
from bayesclf._linear.terms.spread import Spread
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.encoder import FormulaEncoder, GroupColumns, SmoothColumns
from bayesclf._tables.moments import Moments
from bayesclf.errors import DataWarning, _listing, _warn
from bayesclf.priors import Flat, HalfNormal, Orthogonal

ScalePriors = dict[str, HalfNormal | None]  # by name; None is the default

_FAR = 5.0  # sds from zero
_MOST_UNPOOLED = 20  # levels


def with_pooling(spec: PriorSpec, encoder: FormulaEncoder) -> PriorSpec:
    """Under "auto", a term with a factor of many levels learns its scale, and the rest stay weak."""
    if not spec.may_pool:
        return spec
    spec, family = replace(spec, may_pool=False), assign(spec, encoder)
    if not (blocks := _pooled_blocks(encoder, family)) or spec.default is None:
        return spec
    is_weak = family == 0
    for at in blocks:
        is_weak[at] = False
    weak = {encoder.names[j]: spec.default for j in np.flatnonzero(is_weak)}
    return replace(spec, named=spec.named | weak, default=None, is_mapping=True)


def _pooled_blocks(encoder: FormulaEncoder, family: Array) -> list[slice]:
    found, start = [], 0
    for block in encoder.terms:
        at = slice(start, start := start + len(block.names))
        counts = [len(encoder.variables.factors[name].levels) for name in block.factors]
        if max(counts, default=0) > _MOST_UNPOOLED and block.names and not family[at].any():
            found.append(at)
    return found


def fixed_terms(encoder: FormulaEncoder, spec: PriorSpec, X: Matrix, weights: Array) -> Terms:
    """The fixed columns of the rows ``X``, in runs that share a prior.

    Flat priors are the same in any columns, and orthogonal ones lose the fewest digits.
    """
    family, priors = assign(spec, encoder), [None, *spec.named.values()]
    pooled = np.full(len(family), -1)
    for k, at in enumerate(_pooled_blocks(encoder, family) if spec.by_terms else ()):
        pooled[at] = k
    changes = np.flatnonzero((np.diff(family) != 0) | (np.diff(pooled) != 0)) + 1
    parts: list[Term] = [
        Pooled(start, stop)
        if stop and pooled[start] >= 0
        else Numeric(start, stop, prior=priors[family[start]] if stop else None)
        for start, stop in pairwise([0, *changes.tolist(), len(family)])
    ]
    parts += [EmptyCells(at, at) for at in encoder.cell_columns]
    stated = [spec.default, *priors[1:]]
    is_flat = all(isinstance(prior, Flat) for prior in stated)
    tied = np.array([is_flat or isinstance(prior, Orthogonal) for prior in stated])[family]
    tied |= pooled >= 0
    recoding = encoder.orthogonal(
        encoder.terms, X[:, : len(family)], weights, spec.intercept is not None, tied
    )
    return Terms(tuple(parts), recoding, offset=encoder.offset, n_slopes=encoder.n_hidden)


def varying_terms(
    encoder: FormulaEncoder,
    X: Matrix,
    weights: Array,
    priors: ScalePriors,
    with_prior: bool,
    likelihood: Likelihood,
) -> tuple[Term, ...]:
    """The groups and smooths, with their priors in the likelihood's unit."""
    typical_sd, unit = likelihood.typical_sd, likelihood.unit
    names = [own.name for own in encoder.groups] + [own.name for own in encoder.smooths]
    stated = _by_term(priors, names)

    def with_scales(spread: Spread) -> Spread:
        prior = stated[spread.name] or HalfNormal(WEAK)
        own = np.full(spread.width, typical_sd) if prior.standardize else spread.units / unit
        return replace(spread, prior_scales=prior.scale * own)

    terms: list[Term] = []
    for group in encoder.groups:
        spread = _spread(encoder, group, X, weights, stated[group.name] is None, with_prior)
        own = group.levels, group.code, group.start, len(group.effects)
        terms.append(Group(*own, spread=with_scales(spread)))
    for smooth in encoder.smooths:
        term, units = _smooth(smooth, X, weights)
        terms.append(
            replace(term, spread=with_scales(Spread(smooth.name, term.width, units, units)))
        )
    return tuple(terms)


def _spread(
    encoder: FormulaEncoder,
    group: GroupColumns,
    X: Matrix,
    weights: Array,
    is_default: bool,
    with_prior: bool,
) -> Spread:
    """The default prior on correlated effects is on their orthogonal columns."""
    if len(group.levels) < 2:
        raise ValueError(
            f"The group {group.name!r} has only one level, so its effects have no spread to learn. "
            "Leave it out of the formula."
        )
    values = as_dense(X[:, group.start : group.start + len(group.effects)])
    moments = Moments.of(values, weights)
    units, centring = np.where(moments.sd > 0, moments.spread, np.abs(moments.mean)), None
    if group.correlated and (is_default or not with_prior):
        tied = np.full(len(units), True)
        if recoding := encoder.orthogonal(encoder.blocks_of(group), values, weights, False, tied):
            units, centring = recoding.units, recoding.matrix.toarray()
            moments = Moments.of(values := values @ centring, weights)
    if np.linalg.matrix_rank(values / np.where(units > 0, units, 1.0)) < len(units):
        raise ValueError(
            f"The effects {_listing(group.effects)} of the group {group.name!r} multiply columns "
            "that are zero or linearly dependent. Leave one out."
        )
    if with_prior and "1" in group.effects and (far := np.abs(moments.mean) > _FAR * units).any():
        name = group.effects[far.argmax()]
        _warn(
            f"The intercepts of {group.name!r} are read where {name} is zero, far from the data, so "
            f"their prior forces the slopes to be nearly alike. Write center({name}) in its place.",
            DataWarning,
        )
    count = len(group.levels)
    return Spread(group.name, count, units, units, group.effects, group.correlated, centring)


def _smooth(smooth: SmoothColumns, X: Matrix, weights: Array) -> tuple[Smooth, Array]:
    """And the unit of what multiplies it."""
    by = np.ones(len(weights)) if smooth.by is None else column(X, smooth.by)
    unit = np.sqrt([weights @ by**2 / (weights @ (by != 0))]) if by.any() else np.ones(1)
    basis, center = spline_basis(column(X, smooth.x), weights, smooth.k), 0.0
    if smooth.centred and (moments := Moments.of(by[:, None], weights)).sd.all():
        unit, center = moments.spread, float(moments.mean[0])
    return Smooth(smooth.x, smooth.by, *basis, center), unit


def _by_term(given: ScalePriors, terms: list[str]) -> ScalePriors:
    """A key may name a group, a curve, or a smooth with all its curves."""
    names = [
        [name, name.rpartition("):")[0] + ")", REST] if "):" in name else [name, REST]
        for name in terms
    ]
    known = dict.fromkeys(name for own in [*names, [REST]] for name in own)
    if unknown := [key for key in given if key not in known]:
        raise ValueError(
            f"scale_prior names {_listing(unknown)}, but the known names are {_listing(known, 40)}."
        )
    return {own[0]: next(given[name] for name in own if name in given) for own in names}
