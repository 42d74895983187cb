"""ML and MAP with the effects integrated out, where an sd may be zero and a correlation ±1."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from bayesclf._base import Array, Sites
from bayesclf._core.factor import Factor
from bayesclf._core.gaussian import Gaussian
from bayesclf._linear.densities.mixed.bound import Bound, by_site
from bayesclf._linear.densities.mixed.marginal import Marginal
from bayesclf._linear.densities.mixed.parameters import Closed
from bayesclf._numerics.minimize import Minimum
from bayesclf._tables.blocks import map_sites

_SAME = 1e-7  # energies that differ by less are not told apart
_MOST_SKEW = 0.5
_STEP = 1e-3  # of differences, in standard errors
_MOST_DIRECTIONS = 300  # past which random ones stand in for the effects' root


class PointMarginal(Marginal):
    def __init__(self, bound: Bound) -> None:
        super().__init__(Closed(bound))
        self._held = np.zeros(self.size, dtype=bool)  # on an edge, or idle beside an sd of zero

    def polished(self, rough: Minimum, tol: float, max_iter: int) -> Minimum:
        """First each sd moves to zero, and each correlation to ±1, if that costs nothing."""
        parameters, x = self.parameters, rough.x
        value, stiffness = self.energy(x)[0], self.at(x).information().diagonal()
        for j in range(parameters.n_sds if self.bound.with_prior else parameters.n_scales):
            trial = x.copy()
            trial[j] = 0.0 if j < parameters.n_sds else np.pi * (np.floor(x[j] / np.pi) + 0.5)
            near = (trial[j] - x[j]) ** 2 * stiffness[j] < 1
            if near and (there := self.energy(trial)[0]) < value + _SAME:
                x, value, self._held[j] = trial, there, True
        for k, at in parameters.correlation_places.items():
            zero = self._held[parameters.sd_places[k]]
            self._held[at] |= zero[np.tril_indices(len(zero), -1)[0]]
        moved = replace(rough, x=x, history=np.append(rough.history[:-1], value))
        return super().polished(moved, tol, max_iter)

    def energy(self, x: Array) -> tuple[float, Array]:
        value, gradient = super().energy(x)
        return value, gradient * ~self._held

    def hessian(self, x: Array) -> Array:
        free = ~self._held
        return np.diag(1.0 * self._held) + np.outer(free, free) * self._differences(x, free)

    def sites_at(self, x: Array) -> Sites:
        mode = self.at(x)
        effects = self.bound.mixed(mode.roots, mode.u)
        sites = self.bound.sites(replace(self.unknowns(x[None]), effects=effects[None]))
        return {name: values[0] for name, values in sites.items()}

    def deviations(self, x: Array, factor: Factor) -> Sites:
        """Along the parameters' root, which the effects follow, and then along the effects' own."""
        mode, count = self.at(x), self.bound.n_effects
        if count <= _MOST_DIRECTIONS:
            noise = np.eye(count)
        else:
            shape = _MOST_DIRECTIONS, count
            noise = np.random.default_rng(0).normal(0, _MOST_DIRECTIONS**-0.5, shape)
        axes = _STEP * factor.covariance.color(np.eye(self.size)) * ~self._held
        xs, center = np.vstack([x + axes, np.tile(x, (len(noise), 1))]), self.sites_at(x)

        def changes(block: slice) -> Sites:
            modes = [self.at(x + axis) if count else mode for axis in axes[block]]
            effects = [self.bound.mixed(own.roots, own.u) for own in modes]
            own_axes = slice(max(block.start - len(axes), 0), max(block.stop - len(axes), 0))
            if len(white := noise[own_axes]):
                u = mode.u + _STEP * mode.factor.color(white)
                effects.append(self.bound.mixed(mode.roots, u))
            sites = self.bound.sites(replace(self.unknowns(xs[block]), effects=np.vstack(effects)))
            return {name: (own - center[name]) / _STEP for name, own in sites.items()}

        return map_sites(changes, len(xs), count)

    def standard_errors(self, x: Array, factor: Factor) -> Sites:
        """The effects' are conditional on the other parameters, as in lme4."""
        mode, errors = self.at(x), super().standard_errors(x, factor)
        basis = self.bound.likelihood.basis
        roots = [term.mix @ root for term, root in zip(self.bound.terms, mode.roots, strict=True)]
        sds = [
            np.sqrt(np.einsum("ki,jialb,kl,ac,bc->jkc", root, covariance, root, basis, basis))
            for root, covariance in zip(roots, mode.precise_covariances(), strict=True)
        ]
        for term, sd in zip(self.bound.terms, sds, strict=True):
            errors |= by_site(term, sd)
        estimate = self.sites(x[None])
        for j in np.flatnonzero(self._held[: self.parameters.n_sds]).tolist():
            for name, value in self.sites(self._upper_limit(x, j)[None]).items():
                if estimate[name].ndim == 1 and estimate[name][0] == 0:
                    errors[name] = np.maximum(errors[name], value[0] / 1.96)
        return errors

    def doubt(self, gaussian: Gaussian) -> str | None:
        """Laplace's error grows with the effects' skewness, which grows with their sd."""
        n, x = self.bound.columns.index.shape[1], gaussian.mean
        spread = np.sqrt(gaussian.covariance.variances()[:n]) / np.maximum(np.abs(x[:n]), 1e-3)
        if not n or self.at(x).skewness * min(spread.min(), 1.0) < _MOST_SKEW:
            return None
        return (
            "The groups have few rows, so Laplace's integral over their effects is rough, as it is "
            "in glmmTMB and lme4, and their sd may be off. inference='mcmc' is exact."
        )

    def _upper_limit(self, x: Array, j: int) -> Array:
        """Where an sd of zero has grown until the likelihood-ratio test rejects it at 5%."""
        axis, floor = np.eye(self.size)[j], self.energy(x)[0] + 1.96**2 / 2

        def excess(log_sd: float) -> float:
            return min(self.energy(x + np.exp(log_sd) * axis)[0] - floor, 1e3)

        low, high = np.log(self.bound.typical_sd * np.array([1e-5, 1e3]))
        found = optimize.brentq(excess, low, high, xtol=1e-2) if excess(high) > 0 else high
        return x + np.exp(found) * axis
