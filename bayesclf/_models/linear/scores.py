"""A fitted linear model: from a posterior over working coordinates to scores and coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, Sites
from bayesclf._data.blocks import check_size, map_rows, width_of
from bayesclf._data.design import Design
from bayesclf._models.linear.basis import Basis, RowSpace
from bayesclf._models.predictor import Predictor, normal_marginals
from bayesclf._posterior.gaussian import Full, Gaussian
from bayesclf._posterior.posterior import Posterior
from bayesclf._problems.joint import contrasts
from bayesclf._problems.response import Response


@dataclass(frozen=True)
class LinearScores(Predictor):
    """The posterior has one site, "theta", of shape (design columns, scores)."""

    response: Response
    basis: Basis
    rest_scale: float
    n_columns: int

    @classmethod
    def of(
        cls, posterior: Posterior, response: Response, basis: Basis, rest_scale: float, n: int
    ) -> Self:
        def theta(sites: Sites) -> Sites:
            parts = [sites[k] for k in ("coef", "intercept") if k in sites]
            if response.n_scores == 1:
                parts = [part[..., None] for part in parts]
            parts[1:] = [part[..., None, :] for part in parts[1:]]
            return {"theta": np.concatenate(parts, axis=-2) @ response.basis.T}

        gaussian = posterior.gaussian and _aligned(posterior.gaussian, response, basis)
        estimate = theta(posterior.estimate)
        draws = None if gaussian or not posterior.draws else theta(posterior.draws)
        kept = replace(
            posterior,
            estimate=estimate,
            gaussian=gaussian,
            draws=draws,
            sd=None,
            positions=None,
            dual=None,
        )
        return cls(kept, response, basis, rest_scale, n)

    @property
    def theta(self) -> Array:
        return self.posterior.estimate["theta"]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return site_dims(self.response.n_classes)

    @property
    def _is_gaussian(self) -> bool:
        return self.posterior.gaussian is not None and not self.posterior.point

    # Parameters

    @property
    def _own(self) -> Self:
        """The model whose coefficients are reported: for a kernel, the one on its features."""
        is_kernel = self.basis.lift is not None and not isinstance(self.basis.lift, RowSpace)
        return replace(self, basis=replace(self.basis, lift=None)) if is_kernel else self

    def estimate(self) -> Sites:
        return {name: value[0] for name, value in self._own._sites(self.theta[None]).items()}

    def sample(self, draws: int | None = None) -> Sites:
        if (own := self._own) is not self:
            return own.sample(draws)
        count = self.posterior.count(draws)
        what = f"{count:,} draws of {self.n_columns:,} coefficients"
        check_size(2 * count * self.n_columns * len(self.theta.T), what, "Ask for fewer draws.")
        sites = self._sites(self._thetas(draws))
        if self.basis.lift is not None and not self.posterior.point:
            sites["coef"] += self._shown(self._rest(self._identity(), count, differences=True))
            if self.basis.intercept:
                sites["intercept"] += self._shown(self._rest(self._origin(), count))[:, 0]
        return sites

    def marginals(self, prob: float) -> tuple[Sites, Sites, Sites]:
        if (own := self._own) is not self:
            return own.marginals(prob)
        if self.posterior.gaussian is None:
            sd, lower, upper = super().marginals(prob)
        else:
            width = self.theta.size if self.basis.lift else self.theta.shape[1] ** 2
            sd = {"coef": map_rows(lambda unit: self._sd(unit, True), self._identity(), width)}
            if self.basis.intercept:
                sd["intercept"] = self._sd(self._origin())[0]
            sd, lower, upper = normal_marginals(self.estimate(), sd, prob)
        ignored = sd["coef"] == 0  # a constant column, about which nothing is known
        for sites in (sd, lower, upper):
            sites["coef"] = np.where(ignored, np.nan, sites["coef"])
        return sd, lower, upper

    def _sites(self, thetas: Array) -> Sites:
        count, q, m = thetas.shape
        flat = thetas.swapaxes(1, 2).reshape(-1, q)
        sites = {"coef": self._shown(self.basis.coefficients(flat).reshape(count, m, -1))}
        if not self.basis.intercept:
            return sites
        at_origin = self.basis.design(self._origin())[0].scores(flat).reshape(count, m, 1)
        return {"intercept": self._shown(at_origin)[:, 0], **sites}

    def _identity(self) -> Matrix:
        return sparse.eye_array(self.n_columns, format="csr")

    def _origin(self) -> Array:
        return np.zeros((1, self.n_columns))

    def _shown(self, scores: Array) -> Array:
        """(..., scores, rows) as users see it: (..., rows) or (..., rows, classes)."""
        if self.response.n_scores == 1:
            return scores[..., 0, :]
        return scores.swapaxes(-1, -2) @ self.response.basis

    def _thetas(self, draws: int | None) -> Array:
        gaussian = self.posterior.gaussian
        if gaussian is None or self.posterior.point:
            return self.posterior.sample(draws)["theta"]
        flat, _ = gaussian.sample(self.posterior.rng(), self.posterior.count(draws))
        return flat.reshape(-1, *self.theta.shape)

    # Scores

    def _rest(self, X: Matrix, count: int, differences: bool = False) -> Array:
        assert self.basis.lift is not None
        m = self.theta.shape[1]
        draws = self.basis.lift.rest(X, count * m, self.posterior.seed + 1, differences)
        return self.rest_scale * draws.reshape(count, m, -1)

    def _moments(self, X: Matrix, differences: bool = False) -> tuple[Array, Array]:
        """The scores' mean (scores, rows) and covariance (rows, scores, scores)."""
        design, rest = self.basis.design(X, differences)
        gaussian, m = self.posterior.gaussian, self.theta.shape[1]
        if gaussian is None:
            thetas = self.posterior.sample()["theta"]
            spread = drawn_scores(design, thetas - self.theta).transpose(2, 1, 0)
            covariance = spread @ spread.swapaxes(1, 2) / len(thetas)
        else:
            covariance = gaussian.covariance.of_scores(design)
        covariance = covariance + (self.rest_scale**2 * rest)[:, None, None] * np.eye(m)
        return design.scores(self.theta.T), covariance

    def _sd(self, X: Matrix, differences: bool = False) -> Array:
        basis, covariance = self.response.basis, self._moments(X, differences)[1]
        sd = np.sqrt(np.maximum(np.sum((covariance @ basis) * basis, axis=1), 0.0))
        return sd[:, 0] if self.response.n_scores == 1 else sd

    def _by_block(self, function: Callable[[Matrix], Array], X: Matrix) -> Array:
        stored = width_of(X) if X.ndim == 2 else 1
        lifted = self.theta.size if self.basis.lift else 0
        draws = self.posterior.count(None) if self.posterior.draws else 1
        return map_rows(
            function,
            X,
            stored + lifted + max(draws, self.response.n_classes) * self.response.n_classes,
        )

    def score(self, X: Matrix) -> Array:
        """The score at the estimate: (rows,) or (rows, classes)."""
        return self._by_block(
            lambda X: self._shown(self.basis.design(X)[0].scores(self.theta.T)), X
        )

    def score_sampler(self, draws: int | None) -> Callable[[Matrix], Array]:
        """Scores (draws, scores, rows), under the same draws as ``sample``."""
        thetas = self._thetas(draws)

        def sample(X: Matrix) -> Array:
            scores = drawn_scores(self.basis.design(X)[0], thetas)
            if self.basis.lift is not None and not self.posterior.point:
                scores += self._rest(X, len(thetas))
            return scores

        return sample

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean = self.score(X)
        return mean, np.zeros_like(mean) if self.posterior.point else self._by_block(self._sd, X)


def site_dims(n_classes: int) -> dict[str, tuple[str, ...]]:
    by_class = ("class",) * (n_classes > 2)
    return {"intercept": by_class, "coef": ("feature", *by_class)}


def drawn_scores(design: Design, thetas: Array) -> Array:
    """(draws, scores, rows)."""
    count, q, m = thetas.shape
    return design.scores(thetas.swapaxes(1, 2).reshape(-1, q)).reshape(count, m, -1)


def _aligned(gaussian: Gaussian, response: Response, basis: Basis) -> Gaussian:
    """The Gaussian over theta, where a flat intercept had one coordinate fewer than the classes."""
    size, m = len(gaussian.mean), response.n_scores
    if size == (len(basis.center) + basis.intercept) * m:
        return gaussian

    def widen(rows: Array) -> Array:
        return np.concatenate([rows[..., : 1 - m], rows[..., 1 - m :] @ contrasts(m)], axis=-1)

    return Gaussian(widen(gaussian.mean), Full(widen(gaussian.covariance.color(np.eye(size))).T))
