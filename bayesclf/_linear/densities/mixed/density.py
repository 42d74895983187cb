"""The operations that engines ask of a mixed model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.density import ChainSampler, Defects, Density, Nodes
from bayesclf._core.factor import Dense, Factor
from bayesclf._core.gaussian import Arrow, Gaussian
from bayesclf._core.posterior import CHAINS, DRAWS
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._linear.densities.mixed.joint import is_apart
from bayesclf._linear.densities.mixed.laplace import (
    Fit,
    first_mode,
    fixed_log_volume,
    marginal_mean,
    nested_laplace,
)
from bayesclf._linear.densities.mixed.marginal import Marginal
from bayesclf._linear.densities.mixed.parameters import Open
from bayesclf._linear.densities.mixed.point import PointMarginal
from bayesclf._linear.densities.mixed.variational import improved, variational_start
from bayesclf._numerics.bridge import bridge_to_normal
from bayesclf._numerics.hmc import Chains, split_hmc
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.quadrature import normal_nodes, unpaired_nodes
from bayesclf._tables.blocks import map_sites
from bayesclf.errors import UnsupportedError

if TYPE_CHECKING:
    from bayesclf._linear.densities.mixed.sampling import Skewed

_MOST_DRAWN = 5_000_000  # numbers in a Gaussian's draws
_VAST = 200_000  # parameters, past which even 400 draws are a burden
_MOST_SCORES, _OVERHEAD = 2e7, 20_000  # that a check spends, and that one quadrature counts as
_MOST_DRAG = 0.2  # in posterior sds


@dataclass(frozen=True)
class MixedDensity(Density):
    """In coordinates that suit the posterior's bulk. They are found when first needed."""

    bound: Bound
    nodes: Nodes = "auto"

    most_full = 2**62  # its Gaussians are never dense

    @cached_property
    def fit(self) -> Fit:
        self.bound.require_dense()
        return variational_start(self.bound)

    @property
    def size(self) -> int:
        return Open(self.bound).size + self.bound.n_effects + self.bound.fixed.size

    @property
    def draws(self) -> int:
        fewest = 100 if self.size <= _VAST else 64
        return int(np.clip(_MOST_DRAWN // (CHAINS * self.size) // 50 * 50, fewest, DRAWS))

    @property
    def _beside_effects(self) -> Array:
        """The coordinates of the other parameters."""
        return np.r_[: Open(self.bound).size, self.size - self.bound.fixed.size : self.size]

    def unpaired_noise(self, count: int) -> Array:
        """Where draws are few, they are spread evenly over the parameters that a summary shows."""
        if self.draws == DRAWS:
            return super().unpaired_noise(count)
        noise = np.random.default_rng(0).standard_normal((count, self.size), np.float32)
        few = self._beside_effects
        noise[:, few] = unpaired_nodes(1 << (count - 1).bit_length(), len(few))[:count]
        if count >= 2 * len(few):
            lower = np.linalg.cholesky(noise[:, few].T @ noise[:, few])
            noise[:, few] = np.linalg.solve(lower, noise[:, few].T).T
        noise /= np.sqrt(np.einsum("ij,ij->j", noise, noise) / count)
        return noise

    def start(self, rng: np.random.Generator) -> Array:
        return self.fit.mean

    def energies(self, xs: Array) -> tuple[Array, Array]:
        return self.fit.joint.energies(xs)

    def values(self, xs: Array) -> Array:
        return self.fit.joint.values(xs)

    def sites(self, xs: Array) -> Sites:
        def of(block: slice) -> Sites:
            return self.bound.sites(self.fit.joint.unknowns(xs[block]))

        return map_sites(of, len(xs), 4 * self.size)

    def defects(self, mode: Array | None = None) -> Defects:
        return self.bound.defects

    def with_nodes(self, nodes: Nodes) -> Density:
        return replace(self, nodes=nodes)

    def for_points(self) -> Density:
        return PointMarginal(self.bound, self.nodes)

    def for_laplace(self) -> Density:
        return AtMode(self.bound, self.nodes)

    def variational(
        self, full: bool, tol: float, max_iter: int, rng: np.random.Generator
    ) -> tuple[Minimum, Gaussian]:
        covariance = "full" if full else "diagonal"
        fit, found = improved(self.fit, tol, max_iter, self._nodes, covariance)
        return found, fit.gaussian

    @property
    def _nodes(self) -> int:
        """More where rows are few, since the posterior is then further from a Gaussian."""
        return 1 << int(np.clip(np.log2(4e5 / len(self.bound.y) / self.bound.n_scores), 4, 8))

    @property
    def notes(self) -> tuple[str, ...]:
        if self.draws == DRAWS:
            return ()
        return (
            f"With {self.size:,} parameters, this fit keeps {CHAINS * self.draws:,} draws of its "
            f"Gaussian and not {CHAINS * DRAWS:,}, so its intervals have more Monte Carlo error.",
        )

    def doubt(self, gaussian: Gaussian) -> str | None:
        """A Gaussian's misfit to the effects changes with their sd, and so drags that sd along.

        The misfit is half the variance of the effects' log importance weights. Its slope per
        posterior sd is about how many of those the sd is moved.
        """
        root = gaussian.covariance
        assert isinstance(root, Arrow)
        noise = normal_nodes(64, self.size) * (np.arange(self.size) >= root.width)

        def misfit(center: Array) -> float:
            return float(np.var(self.values(center + noise) - np.vecdot(noise, noise) / 2)) / 2

        rows = root.columns[: self.bound.columns.index.shape[1]]  # the groups' sds
        axes = rows / np.linalg.norm(rows, axis=1, keepdims=True) @ root.columns.T
        drags = [(misfit(gaussian.mean + 2 * a) - misfit(gaussian.mean - 2 * a)) / 4 for a in axes]
        if np.all(np.abs(drags) < _MOST_DRAG):
            return None
        return (
            "The groups have too few rows for a Gaussian to fit their effects, so their sd and the "
            "coefficients may be well off. Use inference='laplace' or 'mcmc'."
        )

    def fast_sampler(self) -> ChainSampler:
        return self._hmc

    @cached_property
    def _skewed(self) -> "Skewed":
        from bayesclf._linear.densities.mixed.sampling import Skewed  # it loads Numba

        return Skewed.of(improved(self.fit, 0.05, 5)[0])

    def _hmc(
        self,
        shape: tuple[int, int, int],
        target_accept: float,
        rng: np.random.Generator,
        advance: Callable[[int], object],
    ) -> Chains:
        skewed = self._skewed.widened()
        chains = split_hmc(skewed, self.size, shape, target_accept, rng, advance)
        for chain in chains.positions:
            skewed.place(chain)
        return chains

    def log_integral(self, positions: Array, rng: np.random.Generator) -> tuple[float, float]:
        skewed = self._skewed
        value, se = bridge_to_normal(skewed.energies, skewed.coordinates(positions), rng)
        return value + skewed.fit.covariance.log_volume(), se


@dataclass(frozen=True)
class Known(Factor):
    root: Arrow

    def solve(self, gradient: Array) -> Array:
        return self.root.color(self.root.pull(gradient))

    @property
    def log_volume(self) -> float:
        return self.root.log_volume()

    @property
    def covariance(self) -> Arrow:
        return self.root


def marginal_mode(bound: Bound, nodes: Nodes) -> tuple[Marginal, Minimum, Dense]:
    marginal, rough = first_mode(bound, nodes)
    found = marginal.polished(marginal.rough_mode(rough, 2e-3), 1e-6, 5000)
    if not isinstance(factor := marginal.factor(found), Dense):
        raise UnsupportedError(
            "Laplace needs a mode with a positive definite Hessian, and found none. Use "
            "inference='mcmc'."
        )
    return marginal, found, factor


@dataclass(frozen=True)
class AtMode(MixedDensity):
    """For Laplace's method, which first integrates the effects out and then finds the mode."""

    @cached_property
    def _marginal(self) -> tuple[Marginal, Minimum, Dense]:
        return marginal_mode(self.bound, self.nodes)

    @cached_property
    def _nested(self) -> tuple[Fit, Conditional]:
        marginal, found, factor = self._marginal
        return nested_laplace(marginal, found.x, factor.lower @ factor.lower.T)

    @property
    def fit(self) -> Fit:  # type: ignore[override]
        return self._nested[0]

    @property
    def _constant(self) -> float:
        return self.bound.n_effects / 2 * float(np.log(2 * np.pi))

    def require_factor(self) -> None:
        """Its size was checked when it was bound."""

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        (marginal, found, _), (fit, there) = self._marginal, self._nested
        volume = fixed_log_volume(there, fit.joint.excess)
        value = there.value + marginal.rule.shortfall - volume + self._constant
        history = found.history - found.value + value
        return replace(found, x=fit.mean, history=history, factor=Known(fit.covariance))

    def still_moving(self, x: Array, factor: Factor) -> list[str]:
        return []

    def corrected_mean(self, mode: Minimum, factor: Factor) -> Minimum:
        marginal, found, own = self._marginal
        if marginal.rule.count == 1:
            return improved(self.fit, 1e-3, 200, self._nodes, covariance=None)[1]
        mean = marginal_mean(marginal, found.x, own.covariance.root, self.fit.joint)
        return replace(mode, x=mean)

    def doubt(self, gaussian: Gaussian) -> str | None:
        marginal, found, factor = self._marginal
        return marginal.doubt(Gaussian(found.x, factor.covariance))

    @property
    def _is_collapsed(self) -> bool:
        is_last = self.bound.thinnest == 0 and is_apart(self.bound) and not self.bound.is_crossed
        return is_last and self._marginal[0].rule.count > 1

    @property
    def most_judged(self) -> float:
        if not self._is_collapsed:
            return np.inf
        return _MOST_SCORES / (_OVERHEAD + len(self.bound.y) * self._marginal[0].rule.points)

    def judged_values(self, gaussian: Gaussian, xs: Array) -> Array:
        """The small misfits to hundreds of levels' effects would add up, and leave one draw with all
        the weight. So those effects are integrated out, and given the Gaussian's own law."""
        if not self._is_collapsed:
            return self.values(xs)
        (fit, there), at, root = self._nested, self.bound.places[0], gaussian.covariance
        assert isinstance(root, Arrow)
        noise = root.whiten(xs - gaussian.mean)[:, root.width :][:, at]
        values = fit.joint.collapsed_values(xs, there.u[at], self._marginal[0].rule.count)
        return values + np.vecdot(noise, noise) / 2
