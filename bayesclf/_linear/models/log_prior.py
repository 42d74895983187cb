"""The prior's log density at each draw of a linear model, for ArviZ's prior sensitivity.

Learned scales are held at their estimates. The effects of groups and smooths are left out, since
scaling their density would change the model, and not the prior on their sds.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from bayesclf._base import Array, Matrix, Sites
from bayesclf._linear.likelihoods import ordinal
from bayesclf._linear.likelihoods.normal import NOISE
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.prior import ColumnPriors
from bayesclf._linear.terms.spread import LKJ, Spread
from bayesclf._tables.blocks import as_dense
from bayesclf.priors import Jeffreys

if TYPE_CHECKING:
    from bayesclf._linear.models.model import Model


def log_prior(model: "Model", predictor: Scores, draws: int, X: Matrix, weights: Array) -> Sites:
    likelihood, prior, own = model.likelihood, model.prior, model.spec.intercept
    anchor = model.anchor
    if model.kernel:  # its weights come last and are alike, and each imputation has its own number
        at = np.arange(sum(term.size for term in predictor.terms.fixed)).clip(max=len(anchor) - 1)
        prior = replace(prior, family=prior.family[at], loc=prior.loc[at], scale=prior.scale[at])
        anchor = anchor[at]
    sites, fixed = predictor.sample(draws), predictor.term_weights(draws)[:, : len(prior.loc)]
    unit = np.reshape(sites.get(NOISE, likelihood.unit), (-1, 1, 1))

    def density(prior: ColumnPriors, values: Array) -> Array:
        changes = (values - likelihood.unit * prior.loc[:, None]) / unit
        peak = prior.log_peak - prior.proper.sum() * np.log(unit[:, 0, 0])
        return likelihood.n_scores * peak + prior.log_shape(changes)

    found = {
        "coef": density(prior, fixed if likelihood.shape is None else fixed @ likelihood.dual.T)
    }
    if isinstance(prior.families[0], Jeffreys):
        found["coef"] = _jeffreys(model, predictor.drawn_scores(draws)(X), X, weights)
    if isinstance(likelihood, ordinal.Ordinal):
        cuts = sites[ordinal.CUTPOINTS]
        sites["intercept"] = -cuts.mean(axis=1)
        found["cutpoints"] = ordinal.log_prior(
            cuts + sites["intercept"][:, None], likelihood.spread
        )
    if own is not None and own._proper:
        score = sites["intercept"].reshape(len(fixed), -1) - likelihood.center
        score = score + (anchor - predictor.reported.origin()) @ fixed
        alone = ColumnPriors((own,), np.array([0]), np.array([own.loc]), np.array([own.scale]))
        found["intercept"] = density(alone, score[:, None])
    if NOISE in sites:
        found[NOISE] = -np.log(sites[NOISE])
    for spread in model.terms.spreads:
        found[spread.sd_sites[0]] = _of_sds(spread, sites, likelihood.unit)
    return found


def _of_sds(spread: Spread, sites: Sites, unit: float) -> Array:
    """With any correlations, up to a constant."""
    root = spread.root(sites) @ np.linalg.inv(spread.mix * spread.units).T
    sds = np.linalg.norm(root, axis=1)
    total = stats.halfnorm.logpdf(sds, scale=unit * spread.prior_scales / spread.units).sum(axis=1)
    if not spread.correlation_sites:
        return total
    return total + 2 * (LKJ - 1) * np.linalg.slogdet(root / np.maximum(sds, 1e-300)[:, None])[1]


def _jeffreys(model: "Model", drawn: Array, X: Matrix, weights: Array) -> Array:
    """Half the log determinant of the expected information, at each draw of the rows' scores."""
    likelihood, Z, found = model.likelihood, as_dense(model.terms.columns(X)), []
    Z = Z if model.spec.intercept is None else np.column_stack([Z, np.ones(len(Z))])
    labels = np.arange(likelihood.n_classes)[:, None].repeat(len(Z), axis=1)
    for own in drawn:
        scores = likelihood.basis @ own.reshape(len(Z), -1).T
        counts = weights * np.exp([-likelihood.value(y, scores) for y in labels])
        by_row = np.einsum(
            "kn,knab->nab", counts, [likelihood.curvature(y, scores) for y in labels]
        )
        fisher = np.tensordot(Z[:, :, None, None] * by_row[:, None], Z, (0, 0)).swapaxes(2, 3)
        found.append(np.linalg.slogdet(fisher.reshape(2 * [Z.shape[1] * len(scores)]))[1] / 2)
    return np.array(found)
