"""A fitted mixed model. Its posterior is a point or draws, of sites in the user's units."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Marginals, Point, Posterior
from bayesclf._core.predictor import ClassPredictor, Observer, Predictor, Sampler
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS, Ordinal
from bayesclf._linear.mixed.intervals import scale_intervals
from bayesclf._linear.prior import WEAK
from bayesclf._linear.regression.predictor import mixture_ends, normal_observations
from bayesclf._linear.scores import site_dims, versus
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.scaled import Group, ScaledTerm, column
from bayesclf._numerics.quadrature import normal_nodes
from bayesclf._tables.blocks import as_dense, map_rows

SLOPES, SLOPE_AXIS = "smooth_slopes", "smooth_slope"


@dataclass(frozen=True)
class MixedPredictor(Predictor):
    """The last ``n_hidden`` entries of the site "coef" are the smooths' straight-line parts."""

    fixed: Terms
    likelihood: Likelihood
    terms: tuple[ScaledTerm, ...]
    offset: int | None
    n_hidden: int

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        fixed: Terms,
        likelihood: Likelihood,
        terms: tuple[ScaledTerm, ...],
        offset: int | None,
        n_hidden: int,
    ) -> Self:
        names = ["coef", CUTPOINTS if isinstance(likelihood, Ordinal) else "intercept"]
        for term in terms:
            names += [*term.sd_sites, *term.correlation_sites.values(), *term.sites]
        return cls(posterior.of_sites([*names, NOISE]), fixed, likelihood, terms, offset, n_hidden)

    # Parameters

    @property
    def groups(self) -> list[Group]:
        return [term for term in self.terms if isinstance(term, Group)]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return site_axes(self.likelihood, self.terms)[0]

    @property
    def coords(self) -> dict[str, list[object]]:
        return site_axes(self.likelihood, self.terms)[1]

    def is_coefficient(self, site: str) -> bool:
        return site in ("coef", "intercept", SLOPES)

    def _reported(self, sites: Sites) -> Sites:
        """Without single groups' effects and the splines' weights."""
        left_out = {site for term in self.terms for site in term.sites}
        kept = {name: value for name, value in sites.items() if name not in left_out}
        return self._with_slopes_apart(kept, axis=0)

    def _with_slopes_apart(self, sites: Sites, axis: int) -> Sites:
        if not self.n_hidden:
            return sites
        shown, slopes = np.split(sites["coef"], [self.fixed.width - self.n_hidden], axis)
        return {"coef": shown, SLOPES: slopes} | {k: v for k, v in sites.items() if k != "coef"}

    def estimate(self) -> Sites:
        return self._reported(self.posterior.estimate)

    def sample(self, draws: int | None = None) -> Sites:
        return self._with_slopes_apart(self.posterior.sample(draws), axis=1)

    def marginals(self, prob: float) -> Marginals:
        names = list(self.estimate())
        sd, lower, upper = map(self._reported, self.posterior.of_sites(names).marginals(prob))
        if self.posterior.point:
            for name, ends in scale_intervals(self.terms, self.estimate(), sd, prob).items():
                sd[name], lower[name], upper[name] = map(np.asarray, ends)
        ignored = sd["coef"] == 0  # a constant column, about which nothing is known
        for sites in (sd, lower, upper):
            sites["coef"] = np.where(ignored, np.nan, sites["coef"])
        return sd, lower, upper

    # Scores

    def _means(self, sites: Sites, X: Matrix) -> Array:
        """Scores (draws, outputs, rows), in which a new level's effect is zero."""
        count, outputs = len(sites["coef"]), self.likelihood.basis.shape[1]

        def times(columns: Matrix, values: Array) -> Array:
            flat = values.reshape(count, -1, outputs).swapaxes(1, 2).reshape(count * outputs, -1)
            return (flat @ columns.T).reshape(count, outputs, -1)

        total = times(self.fixed.features(X), sites["coef"])
        if "intercept" in sites:
            total += sites["intercept"].reshape(count, outputs, 1)
        if self.offset is not None:
            total += column(X, self.offset)
        for term in self.terms:
            codes, values = term.slots(X)
            if codes is None:
                total += times(values, sites[term.name])
                continue
            for site, value in zip(term.sites, values.T, strict=True):
                by_level = sites[site].reshape(count, -1, outputs).swapaxes(1, 2)
                total += by_level.take(np.maximum(codes, 0), axis=2) * (value * (codes >= 0))
        return total

    def _loadings(self, sites: Sites, group: Group, values: Array) -> Array:
        """(draws, width, rows): a new level adds these times standard normal draws."""
        sds = np.stack([sites[name] for name in group.sd_sites], axis=1)
        correlation = np.tile(np.eye(group.width), (len(sds), 1, 1))
        for (i, j), name in group.correlation_sites.items():
            correlation[:, i, j] = correlation[:, j, i] = sites[name]
        spread, axes = np.linalg.eigh(correlation)
        root = axes * np.sqrt(np.maximum(spread, 0.0))[:, None] @ axes.swapaxes(1, 2)
        return (root * sds[:, None]) @ values.T

    def _new_sd(self, sites: Sites, X: Matrix) -> Array:
        """(draws, rows): that of the new levels' share of each score."""
        variance = np.zeros((len(sites["coef"]), X.shape[0]))
        variance += self._empty_cell_sd(sites) ** 2 * self.fixed.residual_variance(X, X[:, :0])
        for group in self.groups:
            codes, values = group.slots(X)
            if (new := codes < 0).any():
                variance[:, new] += np.sum(self._loadings(sites, group, values[new]) ** 2, axis=1)
        return np.sqrt(variance)

    def _empty_cell_sd(self, sites: Sites) -> Array:
        """(draws, 1). A point estimate has no prior to take it from."""
        noise = sites.get(NOISE, getattr(self.likelihood, "noise", 1.0))
        return np.reshape(0.0 if self.posterior.point else WEAK * noise, (-1, 1))

    @property
    def _free(self) -> Array:
        """Orthonormal directions (free, outputs) in which an effect varies."""
        outputs = self.likelihood.basis.shape[1]
        return contrasts(outputs) if outputs > 1 else np.ones((1, 1))

    def score_sampler(self, draws: int | None) -> Callable[[Matrix], Array]:
        """Rows of one new level share its effect. A row whose group is missing has its own."""
        sites = self.posterior.sample(draws)

        def sample(X: Matrix) -> Array:
            scores, free = self._means(sites, X), self._free
            for k, term in enumerate(self.fixed.parts):
                if term.has_residual:
                    noise = term.residual_draws(X, len(scores) * len(free), self.posterior.seed + k)
                    noise = free.T @ noise.reshape(len(scores), len(free), -1)
                    scores += self._empty_cell_sd(sites)[..., None] * noise
            for k, group in enumerate(self.groups):
                codes, values = group.slots(X)
                rows, keys = np.flatnonzero(codes < 0), -2 * codes
                for row in np.flatnonzero(codes == -1):
                    keys[row] = 2 * zlib.crc32(as_dense(X[row : row + 1]).tobytes()) + 1
                loadings = self._loadings(sites, group, values[rows]) if len(rows) else values
                for key in np.unique(keys[rows]):
                    rng, own = (
                        np.random.default_rng([self.posterior.seed, k, key]),
                        keys[rows] == key,
                    )
                    noise = rng.standard_normal((len(scores), group.width, len(self._free)))
                    scores[..., rows[own]] += (noise @ self._free).swapaxes(1, 2) @ loadings[
                        ..., own
                    ]
            return scores

        return sample

    def _width(self) -> int:
        return 4 * self.posterior.count(None) * self.likelihood.n_classes + self.fixed.width

    def score(self, X: Matrix) -> Array:
        """The mean score: (rows,) or (rows, classes)."""
        sites = {name: np.asarray(value)[None] for name, value in self.posterior.estimate.items()}
        return _by_row(map_rows(lambda X: self._means(sites, X)[0].T, X, 100 + self.fixed.width))

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        sites, share = self.posterior.sample(), np.sum(self._free**2, axis=0)

        def sd(X: Matrix) -> Array:
            new = np.mean(self._new_sd(sites, X) ** 2, axis=0)
            return np.sqrt(self._means(sites, X).var(axis=0).T + new[:, None] * share)

        return self.score(X), _by_row(map_rows(sd, X, self._width()))


@dataclass(frozen=True)
class MixedClasses(MixedPredictor, ClassPredictor):
    is_likelihood = True

    @property
    def n_classes(self) -> int:
        return self.likelihood.n_classes

    def _log_proba(self, sites: Sites, outputs: Array) -> Array:
        likelihood = self.likelihood.at(sites.get(CUTPOINTS, np.empty(0)))
        return likelihood.log_proba(self.likelihood.basis @ outputs).swapaxes(1, 2)

    def _at_point(self, draws: int | None, X: Matrix) -> Array:
        sites, basis = self.posterior.sample(draws), self.likelihood.basis
        means, sds = self._means(sites, X), self._new_sd(sites, X)
        logs = self._log_proba(sites, means)
        for k in np.flatnonzero(sds.any(axis=1)):
            likelihood = self.likelihood.at(
                sites[CUTPOINTS][k] if CUTPOINTS in sites else np.empty(0)
            )
            root = sds[k, new := sds[k] > 0, None, None] * np.eye(len(basis))
            logs[k, new] = likelihood.predictive(basis @ means[k][:, new], root).T
        return logs

    def shifted(self, shift: Array) -> Self | None:
        if (move := self.likelihood.as_scores(shift)) is None or "intercept" not in self.estimate():
            return None
        move = np.reshape(move @ self.likelihood.basis, np.shape(self.estimate()["intercept"]))
        moved = self.posterior.with_sites(lambda own: own | {"intercept": own["intercept"] + move})
        return replace(self, posterior=moved)

    def against(self, reference: int) -> Predictor:
        if isinstance(self.likelihood, Ordinal):
            return super().against(reference)

        def contrasted(sites: Sites) -> Sites:
            own = {name: sites[name] for name in ("intercept", "coef") if name in sites}
            return sites | {name: versus(v, reference, self.n_classes) for name, v in own.items()}

        posterior = self.posterior.with_sites(contrasted)
        if isinstance(posterior, Point) and self.n_classes > 2:
            moves = contrasted(posterior.deviations or {})
            sd = {k: np.linalg.norm(v, axis=0) for k, v in moves.items() if self.is_coefficient(k)}
            posterior = replace(posterior, sd=(posterior.sd or {}) | sd if sd else None)
        return replace(self, posterior=posterior)

    def sampler(self, draws: int | None = None) -> Sampler:
        sites, scores = self.posterior.sample(draws), self.score_sampler(draws)
        if self.posterior.point:
            return lambda X: map_rows(
                partial(self._at_point, draws), X, 500 * self.n_classes, axis=1
            )
        return lambda X: self._log_proba(sites, scores(X))

    def marginal_sampler(self) -> Sampler:
        if self.posterior.point:
            return self.sampler()
        sites, free = self.posterior.sample(), self._free
        noise = np.resize(normal_nodes(2048, len(free)), (len(sites["coef"]), len(free))) @ free

        def sample(X: Matrix) -> Array:
            new = noise[..., None] * self._new_sd(sites, X)[:, None]
            return self._log_proba(sites, self._means(sites, X) + new)

        return sample


@dataclass(frozen=True)
class MixedNumbers(MixedPredictor):
    def _noise(self, sites: Sites) -> Array:
        assert isinstance(self.likelihood, Continuous)
        return np.asarray(sites.get(NOISE, self.likelihood.noise)).reshape(-1, 1)

    def mean(self, X: Matrix) -> Array:
        return self.score(X)

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        """Of a new observation."""
        sites = self.posterior.sample()

        def ends(X: Matrix) -> Array:
            sds = np.hypot(self._noise(sites), self._new_sd(sites, X))
            return mixture_ends(self._means(sites, X)[:, 0], sds, prob)

        lower, upper = map_rows(ends, X, self._width()).T
        return lower, upper

    def observer(self, draws: int) -> Observer:
        noise, scores = self._noise(self.posterior.sample(draws)), self.score_sampler(draws)
        return lambda X, y, rng: normal_observations(y, scores(X)[:, 0], noise, rng)


def site_axes(
    likelihood: Likelihood, terms: tuple[ScaledTerm, ...]
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[object]]]:
    """The names of each site's axes, and the labels along those of the groups."""
    dims, coords = site_dims(likelihood.basis.shape[1]), dict[str, list[object]]()
    by_class = dims["intercept"]
    dims |= {CUTPOINTS: ("cutpoint",), SLOPES: (SLOPE_AXIS, *by_class)}
    for term in terms:
        axis = f"{term.name}_{'group' if isinstance(term, Group) else 'basis'}"
        dims |= dict.fromkeys(term.sites, (axis, *by_class))
        coords |= {axis: list(term.levels)} if isinstance(term, Group) else {}
    return dims, coords


def _by_row(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values
