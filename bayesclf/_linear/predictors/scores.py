"""A fitted model's scores at new rows: as a Gaussian for each row, or draw by draw."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Draws, GaussianPosterior
from bayesclf._linear.factors.selected import Entries, entries_of
from bayesclf._linear.predictors.parameters import Parameters
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.rows.effects import Columns
from bayesclf._linear.terms.group import Group
from bayesclf._linear.terms.spread import Spread
from bayesclf._tables.blocks import map_rows, width_of
from bayesclf._tables.design import Design


@dataclass(frozen=True)
class NewRows:
    """Encoded rows ``X``, as the terms read them."""

    X: Matrix
    columns: Matrix  # the fixed terms'
    design: Design
    outside: Array  # the variance at scale 1 of what lies outside the training rows' span
    effects: Columns | None


@dataclass(frozen=True)
class Scores(Parameters):
    """Scores are (draws, scores, rows), in the likelihood's unit.

    Where a Gaussian engine's posterior has more than theta, it is held as draws. ``by_moments`` then
    says to take each row's scores for the Gaussian with those draws' mean and covariance.
    """

    by_moments: bool = field(default=False, kw_only=True)

    @property
    def is_gaussian(self) -> bool:
        return self.by_moments or isinstance(self.posterior, GaussianPosterior)

    def score(self, X: Matrix) -> Array:
        """At the estimate: (rows,) or (rows, classes)."""
        return self._by_block(lambda rows: self._in_scores(self._mean(rows)), X)

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        if self.posterior.point:
            return (mean := self.score(X)), np.zeros_like(mean)

        def moments(rows: NewRows) -> Array:
            sd = self.likelihood.unit * self._sd(self._covariance(rows))
            return np.stack([self._in_scores(self._mean(rows)), sd], axis=-1)

        both = self._by_block(moments, X, 1 if self.is_gaussian else self.posterior.count(None))
        return both[..., 0], both[..., 1]

    def drawn_scores(self, draws: int | None) -> Callable[[Matrix], Array]:
        """``score`` under the same draws as ``sample``."""
        scores = self._sampler(self._draws(draws))
        return lambda X: self._in_scores(scores(X))

    def mean_scores(self, X: Matrix, sites: Sites) -> Array:
        """Under each draw of these sites, as the likelihood sees them."""
        return self._means(self._read(X), sites[THETA], self._effects(sites))

    def _in_scores(self, scores: Array) -> Array:
        """As users see them."""
        center, unit = self.likelihood.center, self.likelihood.unit
        return self._shown(scores if (center, unit) == (0, 1) else center + unit * scores)

    # Rows

    def _read(self, X: Matrix) -> NewRows:
        terms, columns = self.terms, self.terms.columns(X)
        design, outside = self.basis.design(columns)
        if self.likelihood.absorbs_intercept:
            design = design.moved(-self._origin[0].dense()[0])
        effects = Columns.of(terms.spreads, terms.slots(X), X.shape[0]) if terms.varying else None
        return NewRows(X, columns, design, outside, effects)

    def _by_block(self, function: Callable[[NewRows], Array], X: Matrix, draws: int = 1) -> Array:
        stored, k = width_of(X) if X.ndim == 2 else 1, self.likelihood.n_classes
        is_wide = self.basis.lift is not None or any(t.has_residual for t in self.terms.fixed)
        made = self.theta.size if is_wide else max(self.terms.width - X.shape[-1], 0)
        made += sum(s.width if s.effects else s.count for s in self.terms.spreads)
        return map_rows(lambda X: function(self._read(X)), X, stored + made + max(draws, k) * k)

    # Means

    def _effects(self, sites: Sites) -> Array:
        """The varying terms' weights, (draws, weights · scores)."""
        parts = [spread.weights(sites) for spread in self.terms.spreads]
        parts = [part @ self.likelihood.basis.T if part.shape[2] > 1 else part for part in parts]
        return np.hstack(
            [np.empty((len(sites[THETA]), 0)), *(p.reshape(len(p), -1) for p in parts)]
        )

    def _means(self, rows: NewRows, thetas: Array, effects: Array) -> Array:
        """In which what the fit has not seen adds nothing."""
        count, q, m = thetas.shape
        scores = rows.design.scores(thetas.swapaxes(1, 2).reshape(count * m, q))
        scores = scores.reshape(count, m, -1)
        if rows.effects is not None:
            scores += rows.effects.scores(effects, m)
        if (offset := self.terms.offsets(rows.X)) is not None:
            scores += offset / self.likelihood.unit
        return scores

    @cached_property
    def mean_effects(self) -> Array:
        return self._effects(self._at_estimate)

    def _mean(self, rows: NewRows) -> Array:
        return self._means(rows, self.theta[None], self.mean_effects)[0]

    # What the fit has not seen

    @property
    def groups(self) -> list[tuple[Group, Spread]]:
        return [(t, t.spread) for t in self.terms.parts if isinstance(t, Group) and t.spread]

    def _new_covariances(self, sites: Sites) -> list[Array]:
        """Of a new level's effects in each group, (draws, effects, effects)."""
        roots = [spread.root(sites) for _, spread in self.groups]
        return [root.swapaxes(1, 2) @ root for root in roots]

    def _new_variance(self, X: Matrix, covariances: list[Array]) -> Array:
        """(draws or 1, rows): what new levels add to each score."""
        variance = np.zeros((1, X.shape[0]))
        for (group, _), own in zip(self.groups, covariances, strict=True):
            variance = variance + group.new_variance(X, own)
        return variance

    def _residual(self, rows: NewRows) -> Array:
        """The variance at scale 1 of what the fixed terms' design leaves out."""
        return rows.outside + self.terms.residual_variance(rows.X, rows.columns)

    def _sampler(self, sites: Sites) -> Callable[[Matrix], Array]:
        """Scores under these draws, in which rows share what they have in common."""
        (count, _, m), effects, seed = sites[THETA].shape, self._effects(sites), self.posterior.seed
        roots = [(group, spread.root(sites)) for group, spread in self.groups]

        def sample(X: Matrix) -> Array:
            scores = self._means(rows := self._read(X), sites[THETA], effects)
            for k, (group, root) in enumerate(roots):
                group.add_new_effects(scores, X, root, [seed, k])
            if self.posterior.point:
                return scores
            if self.basis.lift is not None:
                scores += self._outside_span(rows.columns, sites)
            for k, term in enumerate(self.terms.fixed):
                if term.has_residual:
                    drawn = term.residual_draws(X, count * m, seed + 1 + k)
                    scores += self._residual_sds(sites) * drawn.reshape(count, m, -1)
            return scores

        return sample

    def _marginal_sampler(self, sites: Sites) -> Callable[[NewRows], tuple[Array, Array]]:
        """The same row by row: each draw's means, and the variances (draws or 1, rows) about them."""
        effects, covariances = self._effects(sites), self._new_covariances(sites)
        scale = 0.0 if self.posterior.point else self._residual_sds(sites)[:, 0] ** 2

        def sample(rows: NewRows) -> tuple[Array, Array]:
            variance = self._new_variance(rows.X, covariances)
            if (residual := self._residual(rows)).any():
                variance = variance + scale * residual
            return self._means(rows, sites[THETA], effects), variance

        return sample

    # Covariances

    @cached_property
    def _moments(self) -> tuple[Entries, Array, Array, list[Array]]:
        """Of the draws: the weights' covariance, the likelihood's parameters' with the weights, their
        own variances, and the mean covariance of each group's new effects."""
        sites, spreads = self._draws(None), self.terms.spreads
        weights = np.hstack([self._effects(sites), sites[THETA].reshape(len(sites[THETA]), -1)])
        weights -= weights.mean(axis=0)
        count, width = (spreads[0].count, spreads[0].width) if self.groups else (0, 0)
        own = np.reshape(self.likelihood.values(sites), (len(weights), -1))
        return (
            entries_of(weights, count, width * self.likelihood.n_scores),
            own.T @ weights / len(weights),
            own.var(axis=0),
            [each.mean(axis=0, keepdims=True) for each in self._new_covariances(sites)],
        )

    def _all_columns(self, rows: NewRows) -> Columns:
        effects = rows.effects or Columns.of((), (), rows.X.shape[0])
        return effects.beside(rows.design.dense())

    def _covariance(self, rows: NewRows) -> Array:
        """Of each row's scores under the posterior, (rows, scores, scores)."""
        covariance = self._at_one_scale(rows)
        return self.scaling.widened(self._gaps(rows), covariance) if self.scaling else covariance

    def _gaps(self, rows: NewRows) -> Array:
        """The mean scores, less those at the scaling's centre."""
        assert self.scaling is not None
        return rows.design.scores((self.theta - self.scaling.center).T)

    def _components(self, rows: NewRows, theta: Array) -> list[tuple[float, Array, Array]]:
        """Each row's scores about ``theta``, as Gaussians with weights, means and covariances."""
        mean = self._means(rows, theta[None], self.mean_effects)[0]
        covariance = self._at_one_scale(rows)
        if self.scaling is None:
            return [(1.0, mean, covariance)]
        gaps = rows.design.scores((theta - self.scaling.center).T)
        return list(self.scaling.components(mean, gaps, covariance, 4))

    def _at_one_scale(self, rows: NewRows) -> Array:
        m = self.likelihood.n_scores
        if self._root is not None:
            return self._with_residual(self._root.of_scores(rows.design), self._residual(rows))
        assert isinstance(self.posterior, Draws)
        if self.by_moments:
            selected, _, _, covariances = self._moments
            covariance = selected.of_rows(self._all_columns(rows), m)
        else:
            sites = self._draws(None)
            scores = self._means(rows, sites[THETA], self._effects(sites))
            changes = (scores - scores.mean(axis=0)).transpose(2, 1, 0)
            covariance = changes @ changes.swapaxes(1, 2) / len(scores)
            covariances = self._new_covariances(sites)
        new = self._new_variance(rows.X, covariances).mean(axis=0)
        return self._with_residual(
            covariance + new[:, None, None] * np.eye(m), self._residual(rows)
        )
