"""A fitted classifier: from scores to probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import GaussianPosterior, Point
from bayesclf._core.predictor import ClassPredictor, Predictor, Sampler
from bayesclf._linear.likelihoods.base import Likelihood, score_roots
from bayesclf._linear.likelihoods.joint import NARROW, Softmax
from bayesclf._linear.likelihoods.quantiles import drawn_quantiles, softmax_quantiles
from bayesclf._linear.predictors.by_class import ByClass
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.predictors.scores import NewRows, Scores
from bayesclf._numerics.quadrature import normal_nodes, normal_rules
from bayesclf._tables.blocks import row_blocks, threaded

_DRAWS = 2048


@dataclass(frozen=True)
class Classes(Scores, ClassPredictor):
    @property
    def n_classes(self) -> int:
        return self.likelihood.n_classes

    @property
    def is_likelihood(self) -> bool:
        return self.likelihood.loss.likelihood

    def decision(self, X: Matrix) -> Array:
        return super().decision(X) if self.is_likelihood else self.score(X)

    def against(self, reference: int) -> Predictor:
        if self.likelihood.absorbs_intercept:
            return super().against(reference)
        return replace(self, reference=reference)

    def shifted(self, shift: Array) -> Self | None:
        if (scores := self.likelihood.as_scores(shift)) is None or not self.basis.intercept:
            return None
        move = np.vstack([np.zeros_like(self.theta[1:]), scores])
        moved = self.posterior.with_sites(lambda sites: sites | {THETA: sites[THETA] + move})
        if isinstance(moved, Point | GaussianPosterior) and (gaussian := moved.gaussian):
            moved = replace(moved, gaussian=replace(gaussian, mean=gaussian.mean + move.ravel()))
        if isinstance(moved, GaussianPosterior) and (tempered := moved.tempered):
            moved = replace(moved, tempered=(tempered[0] + move.ravel(), tempered[1]))
        scaling = self.scaling and replace(self.scaling, center=self.scaling.center + move)
        return replace(self, posterior=moved, scaling=scaling)

    def _given(self, sites: Sites) -> Likelihood:
        return self.likelihood.at(self.likelihood.values(sites))

    def sampler(self, draws: int | None = None) -> Sampler:
        sites = self._draws(draws)
        if self.posterior.point and self.groups:
            return self._over_new_levels(sites)
        scores, likelihood = self._sampler(sites), self._given(sites)
        return lambda X: likelihood.log_proba(scores(X)).swapaxes(1, 2)

    def _over_new_levels(self, sites: Sites) -> Sampler:
        """A point estimate has no draws of a new level's effect, and so integrates over it."""
        moments, eye = self._marginal_sampler(sites), np.eye(self.likelihood.n_scores)

        def sample(X: Matrix) -> Array:
            means, variances = moments(self._read(X))
            logs = self._given(sites).log_proba(means).swapaxes(1, 2)
            for k in np.flatnonzero(variances.any(axis=1)):
                likelihood = self._given({name: values[k] for name, values in sites.items()})
                root = np.sqrt(variances[k, new := variances[k] > 0, None, None]) * eye
                logs[k, new] = likelihood.predictive(means[k][:, new], root).T
            return logs

        return sample

    def marginal_sampler(self) -> Sampler:
        if self.posterior.point:
            return self.sampler()

        def from_gaussian(X: Matrix) -> Array:
            rows = self._read(X)
            scores = _factors(*self._gaussian_parts(rows)) @ self._nodes
            return self.likelihood.log_proba(scores).transpose(2, 0, 1)

        if isinstance(self.posterior, GaussianPosterior):
            return from_gaussian
        sites, nodes = self._draws(None), normal_nodes(_DRAWS, self.likelihood.n_scores)
        moments, noise = self._marginal_sampler(sites), np.resize(nodes, sites[THETA].shape[::2])

        def from_draws(X: Matrix) -> Array:
            scores, variances = moments(self._read(X))
            if variances.any():
                scores += noise[..., None] * np.sqrt(variances)[:, None]
            return self._given(sites).log_proba(scores).swapaxes(1, 2)

        return from_draws

    def _gaussian_parts(self, rows: NewRows) -> tuple[Array, Array, Array]:
        """The scores' mean, their covariance at one scale, and the gaps that a scale stretches."""
        mean = self._mean(rows)
        return mean, self._at_one_scale(rows), self._gaps(rows) if self.scaling else 0 * mean

    @property
    def _nodes(self) -> Array:
        """The fixed draws (scores + 2, draws) that a row's ``_factors`` turn into its scores."""
        m, ratios = self.likelihood.n_scores, np.ones(_DRAWS)
        z = normal_nodes(_DRAWS, m + (self.scaling is not None)).T
        if self.scaling is not None:
            ratios = self.scaling.ratios(z[m])
        return np.vstack([z[:m] * ratios, np.ones(_DRAWS), ratios - 1])

    def log_proba(self, X: Matrix) -> Array:
        if not self.is_gaussian:
            return super().log_proba(X)
        return self._by_block(self._by_moments if self.by_moments else self._by_gaussian, X)

    def _by_gaussian(self, rows: NewRows) -> Array:
        assert isinstance(self.posterior, GaussianPosterior)
        center, temperature = self.posterior.tempered or (self.theta, 1.0)
        if self.scaling is not None:
            logs = [
                np.log(weight) + self.likelihood.predictive(mean, score_roots(covariance, mean))
                for weight, mean, covariance in self._components(
                    rows, center.reshape(self.theta.shape)
                )
            ]
            return np.logaddexp.reduce(logs).T
        mean = self._means(rows, center.reshape(1, *self.theta.shape), self.mean_effects)[0]
        if isinstance(self._root, ByClass):
            return self._root.scaled(np.sqrt(temperature)).log_proba(mean, rows.design)
        covariance = temperature * self._covariance(rows)
        return self.likelihood.predictive(mean, score_roots(covariance, mean)).T

    def _by_moments(self, rows: NewRows) -> Array:
        (_, with_weights, own, _), m = self._moments, self.likelihood.n_scores
        cross = self._all_columns(rows).scores(with_weights, m) if len(own) else own
        likelihood = self._given(self.posterior.estimate)
        return likelihood.predictive_with(self._mean(rows), self._covariance(rows), cross, own).T

    @property
    def _is_binary(self) -> bool:
        """Whether a probability follows from a Gaussian score alone."""
        return self.is_gaussian and self.n_classes == 2 and self.likelihood.site is None

    @property
    def _is_softmax(self) -> bool:
        return isinstance(self.posterior, GaussianPosterior) and isinstance(
            self.likelihood, Softmax
        )

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        if self._is_softmax:
            both = self._by_block(lambda rows: self._softmax_interval(rows, prob), X)
            return both[..., 0], both[..., 1]
        if not self._is_binary:
            return super().interval(X, prob)
        ends = self._by_block(lambda rows: self._score_ends(rows, prob).T, X).T
        proba = np.exp(self.likelihood.log_proba(ends[:, None]))
        return proba.min(axis=0).T, proba.max(axis=0).T

    def _score_ends(self, rows: NewRows, prob: float) -> Array:
        mean, sd = self._mean(rows)[0], self._sd(self._at_one_scale(rows))
        if self.scaling is not None:
            return self.scaling.marginal(mean, self._gaps(rows)[0], sd, prob)[1]
        return mean + special.ndtri((1 + prob) / 2) * np.array([[-1], [1]]) * sd

    def _softmax_interval(self, rows: NewRows, prob: float) -> Array:
        """(rows, classes, 2): by an expansion where the scores' sds are small, and else by draws."""
        basis, (mean, covariance, gaps) = self.likelihood.basis, self._gaussian_parts(rows)
        whole = self.scaling.widened(gaps, covariance) if self.scaling else covariance
        ends = softmax_quantiles(mean.T @ basis, basis.T @ whole @ basis, prob)
        wide, nodes = np.flatnonzero(np.isnan(ends[:, 0, 0])), self._nodes

        def by_draws(block: slice) -> None:
            at = wide[block]
            factors = basis.T @ _factors(mean[:, at], covariance[at], gaps[:, at])
            ends[at] = drawn_quantiles(factors, nodes, prob)

        threaded(by_draws, row_blocks(len(wide), _DRAWS * self.n_classes, cells=500_000))
        return ends

    def information(self, X: Matrix) -> Array:
        if self._is_softmax:
            return self._by_block(self._softmax_information, X)
        if not self._is_binary:
            return super().information(X)
        return self._by_block(self._binary_information, X)

    def _binary_information(self, rows: NewRows) -> Array:
        average, within = np.zeros((2, rows.X.shape[0])), np.zeros(rows.X.shape[0])
        for share, (mean,), covariance in self._components(rows, self.theta):
            for at, z, weights in normal_rules(mean, sd := self._sd(covariance)):
                proba = np.exp(self.likelihood.log_proba((mean[at] + sd[at] * z)[:, None]))
                within[at] += share * np.sum(weights * special.entr(proba).sum(axis=1), axis=0)
                average[:, at] += share * np.sum(weights[:, None] * proba, axis=0)
        return special.entr(average).sum(axis=0) - within

    def _softmax_information(self, rows: NewRows) -> Array:
        """Half the curvature times the covariance where that is small, and else by draws."""
        covariance, y = self._covariance(rows), np.zeros(rows.X.shape[0], dtype=int)
        found = np.sum(self.likelihood.curvature(y, self._mean(rows)) * covariance, axis=(1, 2)) / 2
        if len(wide := np.flatnonzero(np.einsum("naa->n", covariance) > NARROW)):
            found[wide] = super().information(rows.X[wide])
        return found


def _factors(mean: Array, covariance: Array, gaps: Array) -> Array:
    """(rows, scores, scores + 2)."""
    return np.dstack([score_roots(covariance, mean), mean.T, gaps.T])
