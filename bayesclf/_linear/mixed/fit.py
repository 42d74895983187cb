"""A mixed model from a formula's columns, and one fit of it."""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import Predictor
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.mixed.intervals import ON_EDGE
from bayesclf._linear.mixed.model import MixedModel
from bayesclf._linear.model import LinearModel
from bayesclf._linear.prior import REST, WEAK
from bayesclf._linear.regression.model import RegressionModel
from bayesclf._linear.terms.scaled import Group, ScaledTerm, column
from bayesclf._linear.terms.smooth import Smooth, spline_basis
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.encoder import FormulaEncoder, GroupColumns, SmoothColumns
from bayesclf._tables.moments import Moments
from bayesclf._workflow.training import Training, fit, with_notes
from bayesclf.errors import DataWarning, UnsupportedError, _listing, _warn
from bayesclf.inference import MCMC, VI, Engine
from bayesclf.priors import HalfNormal

_MOST_SAMPLED = 60_000  # rows' worth of work, which MCMC gets through in about 15 seconds
_FAR = 5.0  # sds from zero
_TOO_LARGE = (
    "This model is too large to sample in seconds, so 'auto' chose VI. inference='mcmc' is slower, "
    "and makes no approximation."
)


def mixed_model(
    fixed: LinearModel,
    encoder: FormulaEncoder,
    X: Matrix,
    weights: Array,
    priors: dict[str, HalfNormal | None],
    with_prior: bool,
    outcome_sd: float = 1.0,
) -> MixedModel:
    """``outcome_sd`` is a regression's."""
    unit = fixed.unit if isinstance(fixed, RegressionModel) else 1.0
    if encoder.offset is not None and fixed.likelihood.n_scores > 1:
        raise UnsupportedError(
            "An offset would move every class's score alike, and so do nothing. It needs two "
            "classes, or OrdinalRegression."
        )
    names = [own.name for own in encoder.groups] + [own.name for own in encoder.smooths]
    stated = _by_term(priors, names)
    terms = [
        _group(encoder, group, X, weights, with_prior, stated[group.name] is None)
        for group in encoder.groups
    ]
    terms += [_smooth(smooth, X, weights) for smooth in encoder.smooths]
    for k, term in enumerate(terms):
        prior = stated[term.name] or HalfNormal(WEAK)
        own = np.full(term.width, outcome_sd) if prior.standardize else term.units
        terms[k] = replace(term, prior_scales=prior.scale * own / unit)
    for group in encoder.groups if fixed.likelihood == Continuous(None) else ():
        if len(group.levels) >= weights.sum():
            raise UnsupportedError(
                f"{group.name!r} has {len(group.levels):,} levels in {weights.sum():,.6g} rows, "
                "counting by weight. With one row a level, its effects cannot be told from the "
                "noise. Leave the group out, or give a noise_scale."
            )
    return MixedModel(
        fixed, tuple(terms), encoder.offset, encoder.n_hidden, with_prior, outcome_sd / unit
    )


def _group(
    encoder: FormulaEncoder,
    group: GroupColumns,
    X: Matrix,
    weights: Array,
    with_prior: bool,
    is_default: bool,
) -> ScaledTerm:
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
    scaled = values / np.where(units > 0, units, 1.0)
    if np.linalg.matrix_rank(scaled) < len(units):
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
    columns = group.levels, group.code, group.start, group.effects, group.correlated
    return Group(group.name, units, units, *columns, centring)


def _smooth(smooth: SmoothColumns, X: Matrix, weights: Array) -> ScaledTerm:
    by = np.ones(len(weights)) if smooth.by is None else column(X, smooth.by)
    unit = np.sqrt([weights @ by**2 / (weights @ (by != 0))]) if by.any() else np.ones(1)
    basis, center = spline_basis(column(X, smooth.x), weights, smooth.k), 0.0
    if smooth.centred and (moments := Moments.of(by[:, None], weights)).sd.all():
        unit, center = moments.spread, float(moments.mean[0])
    return Smooth(smooth.name, unit, unit, smooth.x, smooth.by, *basis, center)


def _by_term(given: dict[str, HalfNormal | None], terms: list[str]) -> dict[str, HalfNormal | None]:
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


def fit_mixed(
    model: MixedModel,
    X: Matrix,
    y: Array,
    weights: Array,
    engine: Engine,
    is_default: bool,
    rng: np.random.Generator,
) -> tuple[Predictor, Training]:
    """``is_default`` says that the user left the engine to it."""
    for term in model.terms if model.fixed.likelihood.n_classes > 1 else ():
        if isinstance(term, Group) and term.count >= max(len(y), weights.sum()):
            raise UnsupportedError(
                f"Each level of {term.name!r} has one row, and one label cannot tell a level's "
                "effect from chance. Leave the group out, or give counts: p(successes, trials)."
            )
    notes: tuple[str, ...] = ()
    can_choose = is_default and engine == MCMC() and model.fixed.is_gaussian
    if can_choose and _work(model, len(y)) > _MOST_SAMPLED:
        engine, notes = VI(), (_TOO_LARGE,)
    predictor, training = fit(model, engine, X, y, weights, rng, notes=notes)
    return with_notes(predictor, _edge_notes(model, predictor) * engine._is_point), training


def _work(model: MixedModel, n_rows: int) -> float:
    """Of a gradient, in rows of a logistic model with a few columns."""
    likelihood, terms = model.fixed.likelihood, model.terms
    sizes = sorted(t.count * t.width for t in terms if isinstance(t, Group))
    dense = len(model.fixed.prior.loc) + sum(t.count for t in terms if isinstance(t, Smooth))
    is_logit = isinstance(likelihood, Binary) and likelihood.is_logit
    by_row = (1 if is_logit else 4) + dense / 25 + len(sizes) / 4
    return likelihood.n_scores * (n_rows * by_row + 4 * sum(sizes) + sum(sizes[:-1]) ** 2 / 50)


def _edge_notes(model: MixedModel, predictor: Predictor) -> tuple[str, ...]:
    estimate, notes = predictor.estimate(), []
    for term in model.terms:
        meaning = "the curve is straight" if isinstance(term, Smooth) else "the levels are alike"
        notes += [
            f"{name} is estimated at zero, the edge of its range: at this point {meaning}. "
            "inference='mcmc' shows which sds the data allow."
            for name in term.sd_sites
            if estimate[name] == 0
        ]
        notes += [
            f"{name} is estimated at {estimate[name]:+.0f}, the edge of its range, so the fit is "
            "singular. Write || for no correlation, or use inference='mcmc'."
            for name in term.correlation_sites.values()
            if abs(estimate[name]) > ON_EDGE
        ]
    return tuple(notes)
