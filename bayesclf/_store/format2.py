"""Format 2's records, restated as format 3's."""

from collections.abc import Callable
from functools import partial

from bayesclf._store import format3

Builder = Callable[..., object]

_UNCHANGED = """
    encoder, encoder.factor, encoder.items, encoder.inputs, encoder.gram, encoder.families,
    encoder.formula, formula.variables, formula.node, formula.block, formula.group,
    formula.smooth, seen, seen.ranges, terms, term.numeric, term.against first, term.levels,
    term.two levels, term.kernel, term.group, term.smooth, term.curve, term.rule, term.surface,
    contrasts, piecewise, scales, design, basis, basis.rows, basis.kernel, likelihood.binary,
    likelihood.softmax, likelihood.hinge, likelihood.normal, likelihood.ordinal, posterior.point,
    posterior.gaussian, posterior.draws, posterior.closed form, diagnostics, dual, conditions,
    gaussian, covariance.full, covariance.blocks, covariance.arrow, covariance.bordered,
    covariance.by class, covariance.levels, law.beta, law.dirichlet, law.gamma,
    law.normal inverse gamma, law.regression, predictor.coin, predictor.linear,
    predictor.additive, predictor.scores, predictor.regression, predictor.mixed,
    predictor.mixed regression, predictor.naive bayes, predictor.program, predictor.support,
    predictor.ovr, predictor.ovo, predictor.dag, predictor.calibrated, predictor.reweighted,
    model.coin, model.linear, model.regression, model.mixed, model.naive bayes, model.program,
    model.support, priors, priors.by column, training, family.gaussian, family.bernoulli,
    family.categorical, family.poisson, family.multinomial
"""


def _new(kind: str, /, **fields: object) -> object:
    """A record of format 3, which ignores the fields that it does not have."""
    return format3.RECORDS[kind](**fields)


RECORDS: dict[str, Builder] = {
    **{kind.strip(): partial(_new, kind.strip()) for kind in _UNCHANGED.split(",")},
    "encoder.formula": partial(_new, "encoder.formula", cells=()),
    "encoder.factor": partial(_new, "encoder.factor", is_flag=False),
    "formula.smooth": partial(_new, "formula.smooth", centred=False),
    "terms": partial(_new, "terms", recoding=None),
    "term.group": partial(_new, "term.group", centring=None),
    "term.smooth": partial(_new, "term.smooth", center=0.0),
}
