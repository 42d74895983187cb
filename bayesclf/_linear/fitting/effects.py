"""What a fit must check, weigh and say where terms have sds of their own."""

from bayesclf._base import Array
from bayesclf._core.predictor import Predictor
from bayesclf._linear.factors.crossed import is_crossed
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.intervals import ON_EDGE
from bayesclf.errors import UnsupportedError
from bayesclf.inference import VI, Engine, Laplace

_MOST_SAMPLED = 60_000  # rows' worth of work, which MCMC gets through in about 15 seconds
_FEW_LEVELS = 20


def require_repeats(model: Model, weights: Array) -> None:
    """A group needs more rows than levels."""
    likelihood = model.likelihood
    for group in (spread for spread in model.terms.spreads if spread.effects):
        if likelihood.n_classes > 1 and group.count >= max(len(weights), weights.sum()):
            raise UnsupportedError(
                f"Each level of {group.name!r} has one row, and one label cannot tell a level's "
                "effect from chance. Leave the group out, or give counts: p(successes, trials)."
            )
        if likelihood.n_classes == 1 and likelihood.site and group.count >= weights.sum():
            raise UnsupportedError(
                f"{group.name!r} has {group.count:,} levels in {weights.sum():,.6g} rows, "
                "counting by weight. With one row a level, its effects cannot be told from the "
                "noise. Leave the group out, or give a noise_scale."
            )


def is_slow_to_sample(model: Model, n_rows: int) -> bool:
    """By the work of a gradient, in rows of a logistic model with a few columns."""
    likelihood, spreads = model.likelihood, model.terms.spreads
    sizes = sorted(spread.count * spread.width for spread in spreads if spread.effects)
    dense = len(model.prior.loc) + sum(spread.count for spread in spreads if not spread.effects)
    is_logit = isinstance(likelihood, Binary) and likelihood.is_logit
    by_row = (1 if is_logit else 4) + dense / 25 + len(sizes) / 4
    work = n_rows * by_row + 4 * sum(sizes) + sum(sizes[:-1]) ** 2 / 50
    return likelihood.n_scores * work > _MOST_SAMPLED


def unsampled_engine(model: Model) -> tuple[Engine, str]:
    """For a model that is slow to sample, and its name.

    VI follows an sd's long tail better, where levels are few. But it misfits each level of a
    classifier's group, which adds up to a bias that quadrature does not have.
    """
    likelihood, spreads = model.likelihood, model.terms.spreads
    has_many = any(spread.effects and spread.count > _FEW_LEVELS for spread in spreads)
    if (has_many and likelihood.n_classes > 1) or is_crossed(spreads, likelihood.n_scores):
        return Laplace(correct_mean=True), "Laplace's method"
    return VI(), "VI"


def edge_notes(model: Model, predictor: Predictor) -> tuple[str, ...]:
    """Of a point estimate's sds at zero and correlations at ±1."""
    estimate, notes = predictor.posterior.estimate, []
    for spread in model.terms.spreads if predictor.posterior.point else ():
        meaning = "the levels are alike" if spread.effects else "the curve is straight"
        notes += [
            f"{name} is estimated at zero, the edge of its range: at this point {meaning}. "
            "inference='mcmc' shows which sds the data allow."
            for name in spread.sd_sites
            if estimate[name] == 0
        ]
        notes += [
            f"{name} is estimated at {estimate[name]:+.0f}, the edge of its range, so the fit is "
            "singular. Write || for no correlation, or use inference='mcmc'."
            for name in spread.correlation_sites.values()
            if abs(estimate[name]) > ON_EDGE
        ]
    return tuple(notes)
