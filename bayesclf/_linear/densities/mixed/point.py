"""ML and MAP with the effects integrated out, where an sd may be zero and a correlation ±1."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from bayesclf._base import Array, Sites
from bayesclf._core.density import Nodes
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.mixed.bound import Bound, by_site
from bayesclf._linear.densities.mixed.marginal import Marginal
from bayesclf._linear.densities.mixed.nodes import Rule
from bayesclf._linear.densities.mixed.parameters import Closed
from bayesclf._numerics.minimize import Minimum
from bayesclf._tables.blocks import map_sites

_SAME = 1e-7  # energies that differ by less are not told apart
_STEP = 1e-3  # of differences, in standard errors
_MOST_DIRECTIONS = 300  # past which random ones stand in for the effects' root
_MOST_NUMBERS, _FEWEST_DIRECTIONS = 30_000_000, 30  # among those


class PointMarginal(Marginal):
    def __init__(self, bound: Bound, nodes: Nodes) -> None:
        super().__init__(Closed(bound), Rule.of(bound, nodes))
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
            rank = int(np.clip(_MOST_NUMBERS // count, _FEWEST_DIRECTIONS, _MOST_DIRECTIONS))
            noise = np.random.default_rng(0).choice([-(rank**-0.5), rank**-0.5], (rank, count))
        axes = _STEP * factor.covariance.color(np.eye(self.size)) * ~self._held
        xs, center = np.vstack([x + axes, np.tile(x, (len(noise), 1))]), self.sites_at(x)

        def changes(block: slice) -> Sites:
            effects = [mode.effects_near(x + axis) if count else mode.u for axis in axes[block]]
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

    def _upper_limit(self, x: Array, j: int) -> Array:
        """Where an sd of zero has grown until the likelihood-ratio test rejects it at 5%."""
        axis, floor = np.eye(self.size)[j], self.energy(x)[0] + 1.96**2 / 2

        def excess(log_sd: float) -> float:
            return min(self.energy(x + np.exp(log_sd) * axis)[0] - floor, 1e3)

        low, high = np.log(self.bound.typical_sd * np.array([1e-5, 1e3]))
        found = optimize.brentq(excess, low, high, xtol=1e-2) if excess(high) > 0 else high
        return x + np.exp(found) * axis
