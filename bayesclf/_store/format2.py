"""Format 2's records, restated as format 3's.

It had models and predictors of their own for regression, and for offsets, groups, smooths and
cutpoints. Those of the second kind held their posterior in the user's units, and still do.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypedDict, cast

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import ClosedForm, Draws, Point, Posterior
from bayesclf._linear.basis import Basis
from bayesclf._linear.densities.conjugate import RegressionLaw
from bayesclf._linear.hyperprior import InverseGamma, LogNormal
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.models.model import Model, Scales
from bayesclf._linear.predictors.classes import Classes
from bayesclf._linear.predictors.numbers import Numbers
from bayesclf._linear.predictors.posterior import kept
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.terms.base import Term, Terms
from bayesclf._linear.terms.columns import Numeric, Run
from bayesclf._linear.terms.spread import Spread
from bayesclf._linear.updating.belief import Belief
from bayesclf._programs.inputs import Call
from bayesclf._programs.predictor import UserPredictor
from bayesclf._programs.program import UserProgram
from bayesclf._store import format3
from bayesclf._workflow.prevalence import Reweighted
from bayesclf.inference import Engine, Laplace
from bayesclf.inference._engine import Backend

Builder = Callable[..., object]

_UNCHANGED = """
    encoder, encoder.items, encoder.inputs, encoder.gram, encoder.families,
    formula.variables, formula.node, formula.block, formula.group,
    seen, seen.ranges, term.numeric, term.against first, term.levels,
    term.two levels, term.curve, term.rule, term.surface,
    contrasts, piecewise, design, basis, basis.rows, basis.kernel, likelihood.binary,
    likelihood.ordinal, posterior.point,
    posterior.gaussian, posterior.draws, posterior.closed form, diagnostics, dual, conditions,
    gaussian, covariance.full, covariance.blocks, covariance.arrow, covariance.bordered,
    covariance.by class, covariance.levels, law.beta, law.dirichlet, law.gamma,
    law.normal inverse gamma, law.regression, predictor.coin,
    predictor.naive bayes,
    predictor.ovr, predictor.ovo, predictor.dag, predictor.calibrated, predictor.reweighted,
    model.coin, model.naive bayes,
    priors, family.gaussian, family.bernoulli,
    family.categorical, family.poisson, family.multinomial
"""


def _new(kind: str, /, **fields: object) -> object:
    """A record of format 3, which ignores the fields that it does not have."""
    return format3.RECORDS[kind](**fields)


# Terms


def _group(
    name: str,
    units: Array,
    prior_scales: Array,
    levels: tuple[object, ...],
    effects: tuple[str, ...],
    correlated: bool,
    **fields: object,
) -> object:
    spread = Spread(name, len(levels), units, prior_scales, effects, correlated)
    return _new("term.group", levels=levels, n_effects=len(effects), spread=spread, **fields)


def _smooth(
    name: str, units: Array, prior_scales: Array, heights: Array, **fields: object
) -> object:
    spread = Spread(name, heights.shape[1], units, prior_scales)
    return _new("term.smooth", heights=heights, center=0.0, spread=spread, **fields)


# Models


def _scales(common: float, multipliers: Array | None, score_sd: float) -> Scales:
    """Only a model of format 1 has no multipliers."""
    hyperprior = LogNormal(0.7) if multipliers is None else InverseGamma(2.0, 1.5)
    return Scales(common, multipliers, score_sd, hyperprior)


def _regression_model(
    likelihood: Continuous, center: float, unit: float, **fields: object
) -> object:
    return _new("model.linear", likelihood=replace(likelihood, center=center, unit=unit), **fields)


def _mixed_model(
    fixed: Model,
    terms: tuple[Term, ...],
    offset: int | None,
    n_hidden: int,
    with_prior: bool,
    typical_sd: float,
) -> Model:
    whole = Terms(fixed.terms.parts + terms, None, offset, n_hidden)
    if isinstance(likelihood := fixed.likelihood, Continuous):
        likelihood = replace(likelihood, typical_sd=typical_sd)
    return replace(fixed, terms=whole, likelihood=likelihood, uses_prior=with_prior)


def _training(model: object, engine: Engine, posterior: Posterior, **fields: object) -> object:
    """Some fits are now made in other coordinates, in which the engine's result means nothing."""
    is_drawn = isinstance(posterior, Draws) and posterior.positions is not None
    is_stale = isinstance(model, Model) and (
        _was_mixed(model) or (is_drawn and isinstance(model.likelihood, Continuous))
    )
    fields |= {"is_stale": is_stale, "completions": None}
    return _new("training", model=model, engine=engine, posterior=posterior, **fields)


# Programs, whose only site of the rows was "y"


def _program_model(
    function: Callable[..., object],
    n_classes: int,
    codes: Array | None,
    observed: tuple[str, ...],
    **fields: object,
) -> object:
    program = UserProgram(Call(function), n_classes, codes)
    return _new(
        "model.program", program=program, described=tuple((k, "site") for k in observed), **fields
    )


def _program_predictor(
    posterior: Posterior, class_count: int, function: Callable[..., object], codes: Array | None
) -> UserPredictor:
    return UserPredictor(posterior, UserProgram(Call(function), class_count, codes))


# Predictors


class _Scores(TypedDict):
    """A regression's weights, apart from its noise. The residual's scale had the noise in it."""

    posterior: Posterior
    terms: Terms
    basis: Basis
    residual_scale: float


def _regression(
    posterior: Posterior,
    scores: _Scores,
    center: float,
    unit: float,
    dof: float | None,
    width: float,
) -> Numbers:
    joint, law = scores["posterior"], None
    if isinstance(posterior, Draws) and isinstance(joint, Draws):
        joint = replace(joint, sample_stats=posterior.sample_stats)
    if is_inferred := NOISE in posterior.estimate:
        joint = replace(joint, estimate=joint.estimate | posterior.estimate)
        if isinstance(posterior, Draws) and isinstance(joint, Draws):
            joint = replace(joint, draws=joint.draws | posterior.draws)
        elif isinstance(posterior, Point) and isinstance(joint, Point):
            joint = replace(joint, sd=posterior.sd)
        elif isinstance(posterior, ClosedForm):
            law = cast(RegressionLaw, posterior.laws[0])
    return Numbers(
        replace(joint, diagnostics=posterior.diagnostics),
        scores["terms"],
        Continuous(None if is_inferred else 1.0, center, unit),
        scores["basis"],
        scores["residual_scale"] / width,
        law=law,
    )


def _mixed(
    posterior: Posterior,
    fixed: Terms,
    likelihood: Likelihood,
    terms: tuple[Term, ...],
    offset: int | None,
    n_hidden: int,
) -> Classes | Numbers:
    """Its coefficients become the weights of plain columns, in the basis that changes nothing."""
    runs = [Numeric(term.start, term.stop) for term in fixed.parts if isinstance(term, Run)]
    whole = Terms((*runs, *terms), None, offset, n_hidden)
    basis = Basis(np.zeros(fixed.width), np.ones(fixed.width), "intercept" in posterior.estimate)
    if not isinstance(likelihood, Continuous):
        return Classes(kept(posterior, whole, likelihood), whole, likelihood, basis, 0.0)
    if likelihood.noise is not None:  # which is the unit of every site but the correlations
        likelihood = Continuous(1.0, 0.0, unit := cast(float, likelihood.noise))
        pure = {name for spread in whole.spreads for name in spread.correlation_sites.values()}

        def divided(sites: Sites) -> Sites:
            return {name: own if name in pure else own / unit for name, own in sites.items()}

        posterior = _changed(posterior, divided)
    return Numbers(kept(posterior, whole, likelihood), whole, likelihood, basis, 0.0)


def restated(parts: dict[str, object]) -> dict[str, object]:
    """An estimator's parts, with what its predictor must take from its model: the columns' means."""
    model, predictor = parts.get("model"), parts["predictor"]
    if isinstance(model, Model) and _was_mixed(model):
        return parts | {
            "predictor": _centred(predictor, model.terms.features_of(model.basis.center))
        }
    return parts


def with_one_node(attributes: dict[str, object], parts: dict[str, object]) -> None:
    """It integrated groups' effects out by Laplace's method, and its engines had no ``nodes``."""
    model, training = parts.get("model"), parts.get("training")
    if isinstance(model, Model) and any(spread.effects for spread in model.terms.spreads):
        for engine in (attributes.get("inference_"), getattr(training, "engine", None)):
            if isinstance(engine, Engine) and "nodes" in engine.get_params():
                engine.set_params(nodes=1)


class _Written(TypedDict):
    """An engine as the file has it: its arguments, and what it learned."""

    value: list[dict[str, object]]


def unsharpened(parts: dict[str, object], attributes: dict[str, _Written]) -> dict[str, object]:
    """With a belief for ``partial_fit``, which must not take a stretched mean for data."""
    model, predictor = parts.get("model"), parts["predictor"]
    engine = attributes.get("inference_")
    sharpness = engine["value"][0].get("sharpness") if engine else None
    is_stretched = isinstance(sharpness, float) and sharpness != 1
    if not (is_stretched and isinstance(model, Model) and isinstance(predictor, Classes)):
        return parts
    if predictor.theta.size > MOST_DENSE:
        return parts
    stretched, origin = Belief.of_posterior(predictor, model, 0.0), Belief.of_prior(model).center
    mean = origin + (predictor.theta.ravel() - origin) / cast(float, sharpness)
    return parts | {"belief": Belief.at(mean, stretched.precision)}


def _was_mixed(model: Model) -> bool:
    terms = model.terms
    return bool(terms.varying) or terms.offset is not None or model.likelihood.absorbs_intercept


def _centred(predictor: object, center: Array) -> object:
    if isinstance(predictor, Reweighted):
        return replace(predictor, inner=cast(Classes, _centred(predictor.inner, center)))
    assert isinstance(predictor, Classes | Numbers)

    def moved(sites: Sites) -> Sites:
        if THETA not in sites or not predictor.basis.intercept:
            return sites
        theta = sites[THETA].copy()
        theta[..., -1, :] += center @ theta[..., :-1, :]
        return sites | {THETA: theta}

    basis = replace(predictor.basis, center=center)
    return replace(predictor, posterior=_changed(predictor.posterior, moved), basis=basis)


def _changed(posterior: Posterior, change: Callable[[Sites], Sites]) -> Posterior:
    """By a linear ``change`` of its sites."""
    if isinstance(posterior, Point):
        sd, moves = (own and change(own) for own in (posterior.sd, posterior.deviations))
        posterior = replace(posterior, sd=sd, deviations=moves)
    return posterior.with_sites(change)


def _laplace(correct_mean: bool, backend: Backend, **stretches: object) -> Laplace:
    """Any temperature or sharpness lives on in the posterior that it made."""
    return Laplace(correct_mean, backend=backend)


SETTINGS: dict[str, Builder] = {**format3.SETTINGS, "inference.Laplace": _laplace}

RECORDS: dict[str, Builder] = {
    **{kind.strip(): partial(_new, kind.strip()) for kind in _UNCHANGED.split(",")},
    "encoder.formula": partial(_new, "encoder.formula", cells=(), repeated=None),
    "encoder.factor": partial(_new, "encoder.factor", is_flag=False),
    "formula.smooth": partial(_new, "formula.smooth", centred=False),
    "terms": partial(_new, "terms", recoding=None, offset=None, n_slopes=0),
    "term.kernel": partial(_new, "term.kernel", n_inputs=None),
    "scales": _scales,
    "predictor.program": _program_predictor,
    "model.program": _program_model,
    "priors.by column": partial(_new, "priors.by column", shared=None),
    "term.group": _group,
    "term.smooth": _smooth,
    "likelihood.softmax": partial(_new, "likelihood.softmax", shape=None, refines=False),
    "likelihood.hinge": partial(_new, "likelihood.hinge", shape=None),
    "likelihood.normal": partial(_new, "likelihood.normal", center=0.0, unit=1.0, typical_sd=1.0),
    "model.linear": partial(_new, "model.linear", uses_prior=True),
    "model.regression": _regression_model,
    "model.mixed": _mixed_model,
    "model.support": partial(_new, "model.support", n_inputs=None, offset=None),
    "training": _training,
    "predictor.linear": partial(_new, "predictor.classes", by_moments=False, scaling=None),
    "predictor.additive": partial(_new, "predictor.additive", by_moments=False, scaling=None),
    "predictor.support": partial(_new, "predictor.support", n_inputs=None, offset=None),
    "predictor.scores": dict,
    "predictor.regression": _regression,
    "predictor.mixed": _mixed,
    "predictor.mixed regression": _mixed,
}
