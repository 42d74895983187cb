"""A fitted linear model: from a posterior over working coordinates to scores and coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.gaussian import Full, Gaussian
from bayesclf._core.posterior import (
    Draws,
    GaussianPosterior,
    Marginals,
    Point,
    Posterior,
    drawn_marginals,
    normal_marginals,
)
from bayesclf._core.predictor import Predictor
from bayesclf._core.wald import white_noise
from bayesclf._linear.basis import Basis
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.terms.base import Terms
from bayesclf._tables.blocks import check_size, map_rows, width_of
from bayesclf._tables.design import Design


class Reported(Protocol):
    """The coefficients that users see, as linear functions of the weights. ``Terms`` is one."""

    @property
    def width(self) -> int: ...

    def contrasts(self) -> Matrix:
        """(coefficients, weights)."""

    def coefficients(self, weights: Array) -> Array: ...

    def origin(self) -> Array:
        """The columns at which the intercept is read."""


@dataclass(frozen=True)
class LinearScores(Predictor):
    """The posterior has one site, "theta", of shape (design columns, scores)."""

    terms: Terms
    likelihood: Likelihood
    basis: Basis
    residual_scale: float
    reference: int | None = field(default=None, kw_only=True)  # a class to compare the others with

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        terms: Terms,
        likelihood: Likelihood,
        basis: Basis,
        residual_scale: float,
    ) -> Self:
        def theta(sites: Sites) -> Sites:
            parts = [sites[k] for k in ("coef", "intercept") if k in sites]
            if likelihood.n_scores == 1:
                parts = [part[..., None] for part in parts]
            parts[1:] = [part[..., None, :] for part in parts[1:]]
            return {"theta": np.concatenate(parts, axis=-2) @ likelihood.basis.T}

        assert isinstance(posterior, Point | GaussianPosterior | Draws)
        gaussian = posterior.gaussian and _aligned(posterior.gaussian, likelihood, basis)
        common = theta(posterior.estimate), posterior.diagnostics
        kept: Posterior
        if isinstance(posterior, Point):
            kept = Point(*common, gaussian=gaussian)
        elif isinstance(posterior, GaussianPosterior):
            kept = replace(posterior, estimate=common[0])
        elif gaussian is not None:
            kept = GaussianPosterior(*common, gaussian)
        else:
            kept = Draws(*common, theta(posterior.draws), sample_stats=posterior.sample_stats)
        return cls(replace(kept, seed=posterior.seed), terms, likelihood, basis, residual_scale)

    @property
    def theta(self) -> Array:
        return self.posterior.estimate["theta"]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return site_dims(self.likelihood.n_classes)

    @property
    def _gaussian(self) -> Gaussian | None:
        """The posterior, or the curvature at a point."""
        posterior = self.posterior
        return posterior.gaussian if isinstance(posterior, Point | GaussianPosterior) else None

    # Parameters

    @property
    def reported(self) -> Reported:
        return self.terms

    def estimate(self) -> Sites:
        return {name: value[0] for name, value in self._sites(self.theta[None]).items()}

    def sample(self, draws: int | None = None) -> Sites:
        count, width = self.posterior.count(draws), self.terms.width
        what = f"{count:,} draws of {width:,} coefficients"
        check_size(2 * count * width * len(self.theta.T), what, "Ask for fewer draws.")
        sites = self._sites(self._thetas(draws))
        if self.basis.lift is not None and not self.posterior.point:
            outside = self._outside_span(self.reported.contrasts(), count, True)
            sites["coef"] += self._shown(outside)
            if self.basis.intercept:
                sites["intercept"] += self._shown(self._outside_span(self._origin(), count))[:, 0]
        return sites

    def marginals(self, prob: float) -> Marginals:
        if isinstance(self.posterior, Draws):
            sd, lower, upper = drawn_marginals(self.sample(), prob)
        elif self._gaussian is None:
            unknown = {k: np.full(np.shape(v), np.nan) for k, v in self.estimate().items()}
            sd, lower, upper = normal_marginals(self.estimate(), unknown, prob)
        else:

            def of_changes(changes: Matrix) -> Array:
                return self._sd(*self.basis.design(changes, differences=True))

            width = self.theta.size if self.basis.lift else self.theta.shape[1] ** 2
            sd = {"coef": map_rows(of_changes, self.reported.contrasts(), width)}
            if self.basis.intercept:
                sd["intercept"] = self._sd(*self.basis.design(self._origin()))[0]
            sd, lower, upper = normal_marginals(self.estimate(), sd, prob)
        ignored = sd["coef"] == 0  # a constant column, about which nothing is known
        for sites in (sd, lower, upper):
            sites["coef"] = np.where(ignored, np.nan, sites["coef"])
        return sd, lower, upper

    def _sites(self, thetas: Array) -> Sites:
        return coefficient_sites(self.reported, self._outputs, self.basis, thetas)

    def _origin(self) -> Array:
        return self.reported.origin()[None]

    def _shown(self, scores: Array) -> Array:
        return _shown(self._outputs, scores)

    @property
    def _outputs(self) -> Array:
        """(scores, outputs): maps the fitted scores to the ones that users see."""
        basis, k = self.likelihood.basis, self.likelihood.n_classes
        return basis if self.reference is None else versus(basis, self.reference, k)

    def around(self, step: float) -> Self | None:
        if self._gaussian is None:
            return None
        point, covariance = self.posterior, self._gaussian.covariance
        moves = covariance.color(white_noise(covariance.rank, point.rng(3)))
        thetas = self.theta + step * moves.reshape(1, -1, *self.theta.shape)
        draws = Draws(point.estimate, point.diagnostics, {"theta": thetas}, seed=point.seed)
        return replace(self, posterior=draws, residual_scale=step * self.residual_scale)

    def term_weights(self, draws: int | None) -> Array:
        """(draws, the terms' weights, outputs). Without ``draws`` it is the estimate alone."""
        thetas = self.theta[None] if draws is None else self._thetas(draws)
        count, q, m = thetas.shape
        weights = self.basis.coefficients(thetas.swapaxes(1, 2).reshape(-1, q)).reshape(
            count, m, -1
        )
        if draws is not None and self.basis.lift is not None:
            weights += self._outside_span(sparse.eye_array(weights.shape[2]).tocsr(), count, True)
        return weights.swapaxes(1, 2) @ self._outputs

    def _thetas(self, draws: int | None) -> Array:
        if not isinstance(self.posterior, GaussianPosterior):
            return self.posterior.sample(draws)["theta"]
        flat = self.posterior.gaussian.draws(self.posterior.rng(), self.posterior.count(draws))
        return flat.reshape(-1, *self.theta.shape)

    # Scores

    def _design(self, X: Matrix) -> tuple[Design, Array]:
        """Of encoded rows, and the variance at scale 1 of the part of their score that it leaves out."""
        columns = self.terms.columns(X)
        design, residual = self.basis.design(columns)
        return design, residual + self.terms.residual_variance(X, columns)

    def _outside_span(self, columns: Matrix, count: int, differences: bool = False) -> Array:
        assert self.basis.lift is not None
        m, seed = self.theta.shape[1], self.posterior.seed + 1
        draws = self.basis.lift.residual_draws(columns, count * m, seed, differences)
        return self.residual_scale * draws.reshape(count, m, -1)

    def _covariance(self, design: Design, residual: Array) -> Array:
        """Of each row's scores, (rows, scores, scores)."""
        if self._gaussian is None:
            thetas = self.posterior.sample()["theta"]
            spread = drawn_scores(design, thetas - self.theta).transpose(2, 1, 0)
            covariance = spread @ spread.swapaxes(1, 2) / len(thetas)
        else:
            covariance = self._gaussian.covariance.of_scores(design)
        eye = np.eye(self.theta.shape[1])
        return covariance + (self.residual_scale**2 * residual)[:, None, None] * eye

    def _sd(self, design: Design, residual: Array) -> Array:
        basis, covariance = self._outputs, self._covariance(design, residual)
        sd = np.sqrt(np.maximum(np.sum((covariance @ basis) * basis, axis=1), 0.0))
        return sd[:, 0] if self.likelihood.n_scores == 1 else sd

    @property
    def _has_residual(self) -> bool:
        return self.basis.lift is not None or any(term.has_residual for term in self.terms.parts)

    def _by_block(self, function: Callable[[Matrix], Array], X: Matrix) -> Array:
        stored, k = width_of(X) if X.ndim == 2 else 1, self.likelihood.n_classes
        draws = self.posterior.count(None) if isinstance(self.posterior, Draws) else 1
        made = self.theta.size if self._has_residual else max(self.terms.width - X.shape[-1], 0)
        return map_rows(function, X, stored + made + max(draws, k) * k)

    def score(self, X: Matrix) -> Array:
        """The score at the estimate: (rows,) or (rows, classes)."""

        def of(X: Matrix) -> Array:
            return self._shown(self.basis.design(self.terms.columns(X))[0].scores(self.theta.T))

        return self._by_block(of, X)

    def score_sampler(self, draws: int | None) -> Callable[[Matrix], Array]:
        """Scores (draws, scores, rows), under the same draws as ``sample``."""
        thetas = self._thetas(draws)
        count, _, m = thetas.shape

        def sample(X: Matrix) -> Array:
            columns = self.terms.columns(X)
            scores = drawn_scores(self.basis.design(columns)[0], thetas)
            if self.posterior.point:
                return scores
            if self.basis.lift is not None:
                scores += self._outside_span(columns, count)
            for k, term in enumerate(self.terms.parts):
                if term.has_residual:
                    drawn = term.residual_draws(X, count * m, self.posterior.seed + 1 + k)
                    scores += self.residual_scale * drawn.reshape(count, m, -1)
            return scores

        return sample

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean = self.score(X)
        if self.posterior.point:
            return mean, np.zeros_like(mean)
        return mean, self._by_block(lambda X: self._sd(*self._design(X)), X)


def coefficient_sites(terms: Reported, outputs: Array, basis: Basis, thetas: Array) -> Sites:
    """What users see, from working weights (draws, design columns, scores)."""
    count, q, m = thetas.shape
    flat = thetas.swapaxes(1, 2).reshape(count * m, q)
    coefficients = terms.coefficients(basis.coefficients(flat))
    sites = {"coef": _shown(outputs, coefficients.reshape(count, m, terms.width))}
    if not basis.intercept:
        return sites
    at_origin = basis.design(terms.origin()[None])[0].scores(flat).reshape(count, m, 1)
    return {"intercept": _shown(outputs, at_origin)[:, 0], **sites}


def _shown(outputs: Array, scores: Array) -> Array:
    """(..., scores, rows) as users see it: (..., rows) or (..., rows, classes)."""
    if len(outputs) == 1:
        return scores[..., 0, :] if outputs.item() == 1 else -scores[..., 0, :]
    return scores.swapaxes(-1, -2) @ outputs


def versus(values: Array, reference: int, n_classes: int) -> Array:
    """Values by class, on the last axis, less the ``reference``'s. Two classes have only one."""
    if n_classes == 2:
        return -values if reference else values
    return np.delete(values - values[..., [reference]], reference, axis=-1)


def site_dims(n_classes: int) -> dict[str, tuple[str, ...]]:
    by_class = ("class",) * (n_classes > 2)
    return {"intercept": by_class, "coef": ("feature", *by_class)}


def drawn_scores(design: Design, thetas: Array) -> Array:
    """(draws, scores, rows)."""
    count, q, m = thetas.shape
    return design.scores(thetas.swapaxes(1, 2).reshape(-1, q)).reshape(count, m, -1)


def _aligned(gaussian: Gaussian, likelihood: Likelihood, basis: Basis) -> Gaussian:
    """The Gaussian over theta, where a flat intercept had one coordinate fewer than the classes."""
    size, m = len(gaussian.mean), likelihood.n_scores
    if size == (len(basis.center) + basis.intercept) * m:
        return gaussian

    def widen(rows: Array) -> Array:
        return np.concatenate([rows[..., : 1 - m], rows[..., 1 - m :] @ contrasts(m)], axis=-1)

    return Gaussian(widen(gaussian.mean), Full(widen(gaussian.covariance.color(np.eye(size))).T))
