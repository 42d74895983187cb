"""A fitted linear classifier: from scores to probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix
from bayesclf._core.posterior import GaussianPosterior, Point
from bayesclf._core.predictor import ClassPredictor, Sampler
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.scores import LinearScores, drawn_scores
from bayesclf._numerics.quadrature import normal_nodes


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

        def integrate(X: Matrix) -> Array:
            design, residual = self._design(X)
            mean = design.scores(center.reshape(self.theta.shape).T)
            covariance = temperature * self._covariance(design, residual)
            return self.likelihood.predictive(mean, score_roots(covariance, mean)).T

        return self._by_block(integrate, X)

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        if not isinstance(self.posterior, GaussianPosterior) or self.n_classes > 2:
            return super().interval(X, prob)
        mean, sd = self.latent(X)
        ends = mean + special.ndtri((1 + prob) / 2) * np.array([[-1], [1]]) * sd
        proba = np.exp(self.likelihood.log_proba(ends[:, None]))
        return proba.min(axis=0).T, proba.max(axis=0).T
