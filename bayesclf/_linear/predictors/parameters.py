"""A fitted model's parameters: from a posterior in the fit's coordinates to what users see."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.gaussian import Covariance, Full
from bayesclf._core.posterior import (
    Draws,
    GaussianPosterior,
    Marginals,
    Point,
    drawn_marginals,
    normal_marginals,
)
from bayesclf._core.predictor import Predictor
from bayesclf._core.wald import white_noise
from bayesclf._linear.basis import Basis
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS
from bayesclf._linear.predictors.intervals import scale_intervals
from bayesclf._linear.predictors.scaling import RATIO, THETA, Scaling
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.group import Group
from bayesclf._tables.blocks import check_size, map_rows
from bayesclf._tables.design import Design

SLOPES, SLOPE_AXIS = "smooth_slopes", "smooth_slope"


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
class Parameters(Predictor):
    """The posterior's sites are "theta", the fixed weights as (design columns, scores), and those of
    the likelihood and the spreads. All are in the likelihood's ``unit``. Any Gaussian is of theta.

    What the design leaves out of the score keeps its prior, of the ``residual_scale``.
    """

    terms: Terms
    likelihood: Likelihood
    basis: Basis
    residual_scale: float
    reference: int | None = field(default=None, kw_only=True)  # a class to compare the others with
    scaling: Scaling | None = field(default=None, kw_only=True)  # of a Gaussian posterior

    @property
    def theta(self) -> Array:
        return self.posterior.estimate[THETA]

    @property
    def noise(self) -> float:
        """A regression's, at which a Gaussian's covariance is stated. Otherwise it is 1."""
        return float(self.likelihood.prior_unit(self.likelihood.values(self.posterior.estimate)))

    @property
    def reported(self) -> Reported:
        return self.terms

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return site_axes(self.likelihood, self.terms)[0]

    @property
    def coords(self) -> dict[str, list[object]]:
        return site_axes(self.likelihood, self.terms)[1]

    def is_coefficient(self, site: str) -> bool:
        return site in ("coef", "intercept", SLOPES)

    def estimate(self) -> Sites:
        """Without the weights of groups and smooths, which ``sample`` has."""
        sites = self._sites(self._without_effects(self._at_estimate))
        return {name: value[0] for name, value in sites.items()}

    def sample(self, draws: int | None = None) -> Sites:
        count, width = self.posterior.count(draws), self.terms.width
        what = f"{count:,} draws of {width:,} coefficients"
        check_size(2 * count * width * len(self.theta.T), what, "Ask for fewer draws.")
        return self._sites(self._draws(draws), self.basis.lift is not None)

    def marginals(self, prob: float) -> Marginals:
        estimate, posterior = self.estimate(), self.posterior
        if isinstance(posterior, Draws):
            kept = replace(posterior, draws=self._without_effects(posterior.draws))
            sd, lower, upper = drawn_marginals(replace(self, posterior=kept).sample(), prob)
        elif self.scaling is not None:
            sd, lower, upper = self._scaled_marginals(self.scaling, prob)
        else:
            known = self._standard_errors()
            sd = {k: known.get(k, np.full(np.shape(v), np.nan)) for k, v in estimate.items()}
            sd, lower, upper = normal_marginals(estimate, sd, prob)
            for name, ends in scale_intervals(self.terms.spreads, estimate, sd, prob).items():
                sd[name], lower[name], upper[name] = map(np.asarray, ends)
        ignored = sd["coef"] == 0  # a constant column, about which nothing is known
        for sites in (sd, lower, upper):
            sites["coef"] = np.where(ignored, np.nan, sites["coef"])
        return sd, lower, upper

    def _scaled_marginals(self, scaling: Scaling, prob: float) -> Marginals:
        centers, errors = self._sites({THETA: scaling.center[None]}), self._standard_errors()
        sd, lower, upper = {}, {}, {}
        for name, mean in self.estimate().items():
            own = mean, mean - centers[name][0], errors[name]
            sd[name], (lower[name], upper[name]) = scaling.marginal(*own, prob)
        return sd, lower, upper

    def around(self, step: float) -> Self | None:
        point = self.posterior
        assert isinstance(point, Point)
        if point.gaussian is None:
            return super().around(step)
        covariance = point.gaussian.covariance
        moves = covariance.color(white_noise(covariance.rank, point.rng(3)))
        sites = {
            k: np.broadcast_to(v, (1, len(moves), *np.shape(v))) for k, v in point.estimate.items()
        }
        sites[THETA] = self.theta + step * moves.reshape(1, -1, *self.theta.shape)
        draws = Draws(point.estimate, point.diagnostics, sites, seed=point.seed)
        return replace(self, posterior=draws, residual_scale=step * self.residual_scale)

    def term_weights(self, draws: int | None) -> Array:
        """(draws, weights, outputs): the fixed terms', and then the varying ones'.

        Without ``draws`` it is the estimate alone.
        """
        sites = self._at_estimate if draws is None else self._draws(draws)
        count, q, m = sites[THETA].shape
        weights = self.basis.coefficients(sites[THETA].swapaxes(1, 2).reshape(count * m, q))
        weights = weights.reshape(count, m, -1)
        if draws is not None and self.basis.lift is not None:
            weights += self._outside_span(sparse.eye_array(weights.shape[2]).tocsr(), sites, True)
        parts = [
            weights.swapaxes(1, 2) @ self._outputs,
            *(s.weights(sites) for s in self.terms.spreads),
        ]
        return self.likelihood.unit * np.concatenate(parts, axis=1)

    # The posterior's own sites

    @property
    def _at_estimate(self) -> Sites:
        """As one draw."""
        return {name: np.asarray(value)[None] for name, value in self.posterior.estimate.items()}

    def _draws(self, draws: int | None) -> Sites:
        if not isinstance(self.posterior, GaussianPosterior):
            return self.posterior.sample(draws)
        flat = self.posterior.gaussian.draws(self.posterior.rng(), self.posterior.count(draws))
        thetas = flat.reshape(-1, *self.theta.shape)
        return (
            self.scaling.drawn(thetas, self.posterior.rng(5)) if self.scaling else {THETA: thetas}
        )

    def _without_effects(self, sites: Sites) -> Sites:
        left_out = {site for spread in self.terms.spreads for site in spread.sites}
        return {name: value for name, value in sites.items() if name not in left_out}

    @cached_property
    def _root(self) -> Covariance | None:
        """Of theta, under a Gaussian posterior or around a point estimate."""
        posterior = self.posterior
        if isinstance(posterior, Point | GaussianPosterior) and posterior.gaussian is not None:
            return posterior.gaussian.covariance
        if isinstance(posterior, Point) and posterior.deviations:
            return Full(posterior.deviations[THETA].reshape(-1, self.theta.size).T)
        return None

    def _residual_sds(self, sites: Sites) -> Array:
        """(draws or 1, 1, 1)."""
        unit = self.likelihood.prior_unit(self.likelihood.values(sites))
        growth = sites.get(RATIO, 1.0) * (self.scaling.growth if self.scaling else 1.0)
        return self.residual_scale * np.reshape(unit * growth, (-1, 1, 1))

    @cached_property
    def _residual_variance(self) -> float:
        sites = self._draws(None) if isinstance(self.posterior, Draws) else self._at_estimate
        return float(np.mean(self._residual_sds(sites) ** 2))

    def _outside_span(self, columns: Matrix, sites: Sites, differences: bool = False) -> Array:
        """(draws, scores, rows)."""
        assert self.basis.lift is not None
        (count, _, m), seed = sites[THETA].shape, self.posterior.seed + 1
        draws = self.basis.lift.residual_draws(columns, count * m, seed, differences)
        return self._residual_sds(sites) * draws.reshape(count, m, -1)

    # As users see them

    @property
    def _outputs(self) -> Array:
        """(scores, outputs): maps the fitted scores to the ones that users see."""
        basis, reference = self.likelihood.basis, self.reference
        if reference is None:
            return basis
        if basis.size == 1:
            return -basis if reference else basis
        return np.delete(basis - basis[:, [reference]], reference, axis=1)

    def _shown(self, scores: Array) -> Array:
        """(..., scores, rows) as (..., rows) or (..., rows, classes)."""
        if len(outputs := self._outputs) == 1:
            return scores[..., 0, :] if outputs.item() == 1 else -scores[..., 0, :]
        return scores.swapaxes(-1, -2) @ outputs

    @cached_property
    def _origin(self) -> tuple[Design, Array]:
        return self.basis.design(self.reported.origin()[None])

    def _sites(self, own: Sites, outside: bool = False) -> Sites:
        """From draws of the posterior's. ``outside`` adds what lies outside the rows' span."""
        count, q, m = own[THETA].shape
        flat = own[THETA].swapaxes(1, 2).reshape(count * m, q)
        outside = outside and not self.posterior.point
        coef = self.reported.coefficients(self.basis.coefficients(flat))
        coef = coef.reshape(count, m, self.reported.width)
        if outside:
            coef = coef + self._outside_span(self.reported.contrasts(), own, True)
        sites = {"coef": self._shown(coef)}
        if self.basis.intercept:
            at_origin = self._origin[0].scores(flat).reshape(count, m, 1)
            if outside:
                at_origin += self._outside_span(self.reported.origin()[None], own)
            sites = {"intercept": self._shown(at_origin)[:, 0], **sites}
        sites = self._in_units(
            sites | {k: v for k, v in own.items() if k not in (THETA, RATIO)}, axis=1
        )
        if self.basis.intercept:
            sites["intercept"] = sites["intercept"] + self.likelihood.center
        return sites

    def _in_units(self, sites: Sites, axis: int) -> Sites:
        """And with the smooths' slopes apart from the other coefficients, along that ``axis``."""
        found, unit = {}, self.likelihood.unit
        pure = {name for s in self.terms.spreads for name in s.correlation_sites.values()}
        for name, values in sites.items():
            found[name] = values if unit == 1 or name in pure else unit * values
            if name == "coef" and self.terms.n_slopes:
                found[name], found[SLOPES] = np.split(found[name], [-self.terms.n_slopes], axis)
        return found

    def _standard_errors(self) -> Sites:
        """Those that are known without draws."""
        known = dict(self.posterior.sd or {}) if isinstance(self.posterior, Point) else {}
        if (root := self._root) is not None:

            def sd(design: Design, residual: Array) -> Array:
                return self._sd(self._with_residual(root.of_scores(design), residual))

            width = self.theta.size if self.basis.lift else self.theta.shape[1] ** 2
            changes = self.reported.contrasts()
            known["coef"] = map_rows(
                lambda rows: sd(*self.basis.design(rows, True)), changes, width
            )
            if self.basis.intercept:
                known["intercept"] = sd(*self._origin)[0]
        return self._in_units(known, axis=0)

    def _with_residual(self, covariance: Array, residual: Array) -> Array:
        """Of each row's scores, given the variance at scale 1 of what the design leaves out."""
        eye = np.eye(self.theta.shape[1])
        return covariance + (self._residual_variance * residual)[:, None, None] * eye

    def _sd(self, covariance: Array) -> Array:
        """Of the scores that users see."""
        basis = self._outputs
        sd = np.sqrt(np.maximum(np.sum((covariance @ basis) * basis, axis=1), 0.0))
        return sd[:, 0] if self.likelihood.n_scores == 1 else sd


def site_axes(
    likelihood: Likelihood, terms: Terms
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[object]]]:
    """The names of each site's axes, and the labels along those of the groups."""
    by_class, coords = ("class",) if likelihood.basis.shape[1] > 1 else (), {}
    dims = {"intercept": by_class, "coef": ("feature", *by_class)}
    if terms.n_slopes:
        dims[SLOPES] = (SLOPE_AXIS, *by_class)
    if likelihood.site == CUTPOINTS:
        dims[CUTPOINTS] = ("cutpoint",)
    for term, spread in terms.varying:
        axis = f"{spread.name}_{'group' if isinstance(term, Group) else 'basis'}"
        dims |= dict.fromkeys(spread.sites, (axis, *by_class))
        if isinstance(term, Group):
            coords[axis] = list(term.levels)
    return dims, coords
