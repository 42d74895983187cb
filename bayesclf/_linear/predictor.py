"""A fitted linear classifier: from scores to probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix
from bayesclf._core.posterior import GaussianPosterior, Point
from bayesclf._core.predictor import ClassPredictor, Sampler
from bayesclf._linear.factors.by_class import ClassBlocks
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.likelihoods.independent import mean_softmax
from bayesclf._linear.likelihoods.joint import NARROW
from bayesclf._linear.likelihoods.quantiles import softmax_quantiles
from bayesclf._linear.scores import LinearScores, drawn_scores
from bayesclf._numerics.quadrature import normal_nodes, normal_rules


@dataclass(frozen=True)
class LinearPredictor(LinearScores, ClassPredictor):
    @property
    def n_classes(self) -> int:
        return self.likelihood.n_classes

    @property
    def is_likelihood(self) -> bool:
        return self.likelihood.loss.likelihood

    def decision(self, X: Matrix) -> Array:
        return super().decision(X) if self.is_likelihood else self.score(X)

    def drawn_scores(self, draws: int | None) -> Sampler:
        scores = self.score_sampler(draws)
        return lambda X: self._shown(scores(X))

    def against(self, reference: int) -> Self:
        return replace(self, reference=reference)

    def shifted(self, shift: Array) -> Self | None:
        if (scores := self.likelihood.as_scores(shift)) is None or not self.basis.intercept:
            return None
        move = np.vstack([np.zeros_like(self.theta[1:]), scores])
        moved = self.posterior.with_sites(lambda sites: {"theta": sites["theta"] + move})
        if isinstance(moved, Point | GaussianPosterior) and (gaussian := moved.gaussian):
            moved = replace(moved, gaussian=replace(gaussian, mean=gaussian.mean + move.ravel()))
        if isinstance(moved, GaussianPosterior) and (tempered := moved.tempered):
            moved = replace(moved, tempered=(tempered[0] + move.ravel(), tempered[1]))
        return replace(self, posterior=moved)

    def sampler(self, draws: int | None = None) -> Sampler:
        scores = self.score_sampler(draws)
        return lambda X: self.likelihood.log_proba(scores(X)).swapaxes(1, 2)

    def marginal_sampler(self) -> Sampler:
        if self.posterior.point or not (self._gaussian or self._has_residual):
            return self.sampler()
        m, count = self.theta.shape[1], self.posterior.count(None)

        def from_gaussian(X: Matrix) -> Array:
            design, residual = self._design(X)
            mean, covariance = design.scores(self.theta.T), self._covariance(design, residual)
            noise = normal_nodes(2048, m) @ score_roots(covariance, mean).swapaxes(1, 2)
            return self.likelihood.log_proba(mean + noise.transpose(1, 2, 0)).swapaxes(1, 2)

        def from_draws(X: Matrix) -> Array:
            design, residual = self._design(X)
            noise = np.resize(normal_nodes(2048, m), (count, m))[..., None] * np.sqrt(residual)
            scores = drawn_scores(design, self._thetas(None)) + self.residual_scale * noise
            return self.likelihood.log_proba(scores).swapaxes(1, 2)

        return from_gaussian if self._gaussian else from_draws

    def log_proba(self, X: Matrix) -> Array:
        if not isinstance(self.posterior, GaussianPosterior):
            return super().log_proba(X)
        center, temperature = self.posterior.tempered or (self.theta, 1.0)
        blocks = self.posterior.gaussian.covariance

        def integrate(X: Matrix) -> Array:
            design, residual = self._design(X)
            mean = design.scores(center.reshape(self.theta.shape).T)
            if isinstance(blocks, ClassBlocks):
                sds = np.sqrt(temperature * blocks.by_class(design))
                return np.log(mean_softmax(self.likelihood.basis.T @ mean, sds, 256, np.float64).T)
            covariance = temperature * self._covariance(design, residual)
            return self.likelihood.predictive(mean, score_roots(covariance, mean)).T

        return self._by_block(integrate, X)

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        if not isinstance(self.posterior, GaussianPosterior):
            return super().interval(X, prob)
        if self.n_classes > 2:
            both = self._by_block(lambda X: self._softmax_interval(X, prob), X)
            return both[..., 0], both[..., 1]
        mean, sd = self.latent(X)
        ends = mean + special.ndtri((1 + prob) / 2) * np.array([[-1], [1]]) * sd
        proba = np.exp(self.likelihood.log_proba(ends[:, None]))
        return proba.min(axis=0).T, proba.max(axis=0).T

    def _softmax_interval(self, X: Matrix, prob: float) -> Array:
        """(rows, classes, 2): by an expansion where the scores' sds are small, and else by draws."""
        (design, residual), basis = self._design(X), self.likelihood.basis
        covariance = basis.T @ self._covariance(design, residual) @ basis
        ends = softmax_quantiles(design.scores(self.theta.T).T @ basis, covariance, prob)
        if len(wide := np.flatnonzero(np.isnan(ends[:, 0, 0]))):
            ends[wide] = np.stack(super().interval(X[wide], prob), axis=-1)
        return ends

    def information(self, X: Matrix) -> Array:
        if not isinstance(self.posterior, GaussianPosterior):
            return super().information(X)
        if self.n_classes > 2:
            return self._by_block(self._softmax_information, X)
        mean, sd = self.latent(X)
        found = np.empty(len(mean))
        for rows, z, weights in normal_rules(mean, sd):
            proba = np.exp(self.likelihood.log_proba((mean[rows] + sd[rows] * z)[:, None]))
            within = np.sum(weights * special.entr(proba).sum(axis=1), axis=0)
            found[rows] = (
                special.entr(np.sum(weights[:, None] * proba, axis=0)).sum(axis=0) - within
            )
        return found

    def _softmax_information(self, X: Matrix) -> Array:
        """Half the curvature times the covariance where that is small, and else by draws."""
        (design, residual), y = self._design(X), np.zeros(X.shape[0], dtype=int)
        covariance = self._covariance(design, residual)
        curvature = self.likelihood.curvature(y, design.scores(self.theta.T))
        found = np.sum(curvature * covariance, axis=(1, 2)) / 2
        if len(wide := np.flatnonzero(np.einsum("naa->n", covariance) > NARROW)):
            found[wide] = super().information(X[wide])
        return found
