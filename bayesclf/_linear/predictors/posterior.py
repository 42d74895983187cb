"""What a predictor keeps of an engine's posterior."""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.gaussian import Full, Gaussian
from bayesclf._core.posterior import Draws, GaussianPosterior, Point, Posterior
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.terms.base import Terms


def kept(posterior: Posterior, terms: Terms, likelihood: Likelihood) -> Posterior:
    """With theta for the sites "coef" and "intercept", and without what only the engine needs.

    A Gaussian stays one where theta is all that it describes.
    """
    names = [] if likelihood.site is None else [likelihood.site]
    for spread in (term.spread for term in terms.parts if term.spread):
        names += [*spread.sd_sites, *spread.correlation_sites.values(), *spread.sites]
    if not likelihood.absorbs_intercept:
        names.sort(key=lambda name: name == likelihood.site)

    def others(sites: Sites) -> Sites:
        return {name: sites[name] for name in names if name in sites}

    def restated(sites: Sites) -> Sites:
        return {THETA: _theta(sites, likelihood)} | others(sites)

    assert isinstance(posterior, Point | GaussianPosterior | Draws)
    estimate, found, seed = restated(posterior.estimate), posterior.diagnostics, posterior.seed
    gaussian = posterior.gaussian
    if gaussian is not None and not isinstance(posterior, GaussianPosterior):
        has_more = terms.varying or len(gaussian.mean) > estimate[THETA].size
        is_compiled = isinstance(posterior, Draws) or posterior.deviations
        is_other = has_more or (is_compiled and likelihood.shape is not None)
        gaussian = None if is_other else _aligned(gaussian, estimate[THETA])
    if isinstance(posterior, GaussianPosterior):
        return replace(posterior, estimate=estimate)
    if isinstance(posterior, Point):
        moves = None if gaussian or not posterior.deviations else restated(posterior.deviations)
        sd = others(posterior.sd or {}) or None
        return Point(estimate, found, sd, gaussian, deviations=moves, seed=seed)
    if gaussian is not None:
        return GaussianPosterior(estimate, found, gaussian, seed=seed)
    draws = restated(posterior.draws)
    return Draws(estimate, found, draws, sample_stats=posterior.sample_stats, seed=seed)


def _theta(sites: Sites, likelihood: Likelihood) -> Array:
    coef, intercept = sites["coef"], sites.get("intercept")
    if likelihood.n_scores == 1:
        coef = coef[..., None]
        intercept = None if intercept is None else np.expand_dims(intercept, -1)
    if intercept is not None and not likelihood.absorbs_intercept:
        coef = np.concatenate([coef, intercept[..., None, :]], axis=-2)
    return coef @ likelihood.dual.T


def _aligned(gaussian: Gaussian, theta: Array) -> Gaussian:
    """The Gaussian over theta, where a flat intercept had one coordinate fewer than the classes."""
    size, m = len(gaussian.mean), theta.shape[1]
    if size == theta.size:
        return gaussian

    def widen(rows: Array) -> Array:
        return np.concatenate([rows[..., : 1 - m], rows[..., 1 - m :] @ contrasts(m)], axis=-1)

    return Gaussian(widen(gaussian.mean), Full(widen(gaussian.covariance.color(np.eye(size))).T))
