"""The operations that engines ask of a linear problem, each by the method that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesclf._base import Array
from bayesclf._core.density import ChainSampler, Defects, Density, Solution
from bayesclf._core.drift import Drifts
from bayesclf._core.factor import MOST_DENSE, Factor
from bayesclf._core.gaussian import Gaussian
from bayesclf._linear.densities.hinge.hinge import smooth_dual
from bayesclf._linear.densities.linear import expected
from bayesclf._linear.densities.linear.drawn import DrawnEnergy
from bayesclf._linear.densities.linear.ep import Propagated, propagate
from bayesclf._linear.densities.linear.identification import find_defects
from bayesclf._linear.densities.linear.short_run import MOST_SAMPLED, short_run
from bayesclf._linear.densities.linear.stretch import best_stretch
from bayesclf._linear.densities.linear.variational import variational_gaussian
from bayesclf._linear.densities.linear.whitened import whitened
from bayesclf._linear.factors.plan import ManyClassPlan, Plan
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.hmc import Chains, split_hmc
from bayesclf._numerics.minimize import Minimum
from bayesclf.losses import Logistic


@dataclass(frozen=True)
class LinearDensity(Linear, Density):
    near: Minimum | None = None  # the mode of a like problem
    stretches: bool = False  # its predictions, as the default prior's does

    linear_sites = True
    most_full = MOST_DENSE

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self)

    @property
    def integrable(self) -> bool:
        return self.likelihood.integrable

    @property
    def exact_elbo(self) -> bool:
        return self.likelihood.n_scores == 1

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        return self.plan.minimum(self.near, tol, max_iter)

    def solution(self, found: Minimum, with_prior: bool) -> Solution:
        if with_prior and self.is_local and self.likelihood.has_margins:
            return smooth_dual(self, found)
        return super().solution(found, with_prior)

    def defects(self, mode: Array | None = None) -> Defects:
        return find_defects(self, mode)

    def still_moving(self, x: Array, factor: Factor) -> list[str]:
        return []  # ``defects`` tells that, and why

    @property
    def has_factor(self) -> bool:
        return True

    def require_factor(self) -> None:
        self.plan.require_room()

    def factor_at(self, x: Array) -> Factor:
        return self.plan.factor_at(x)

    @property
    def _suits_short_run(self) -> bool:
        return self.likelihood.loss.smooth and self.size <= MOST_SAMPLED

    @property
    def most_judged(self) -> float:
        """Fewer where they only decide whether a short run is needed."""
        scores = 4e6 if self._suits_short_run else 2e7
        return scores / (len(self.rows.y) * self.likelihood.n_scores)

    def judged_values(self, gaussian: Gaussian, xs: Array) -> Array:
        if self.size > len(xs):  # too few to repay setting the fast sums up
            return self.values(xs)
        steps = xs - gaussian.mean
        about = whitened(self, gaussian.mean, np.eye(self.size))
        return about.value(steps) + np.vecdot(steps, steps) / 2

    def short_run(self, gaussian: Gaussian, rng: np.random.Generator) -> Drifts | None:
        return short_run(self, gaussian, rng) if self._suits_short_run else None

    def corrected_mean(self, mode: Minimum, factor: Factor) -> Minimum | None:
        if isinstance(self.plan, ManyClassPlan):
            return DrawnEnergy(self, factor).minimum(mode)
        return expected.corrected_mean(self.plan, mode, factor)

    def is_far_too_wide(self, mode: Minimum, factor: Factor) -> bool:
        if isinstance(self.plan, ManyClassPlan):
            return DrawnEnergy(self, factor).is_far_too_wide(mode)
        return expected.is_far_too_wide(self, mode, factor)

    def propagated(self, tol: float, max_iter: int) -> Minimum:
        self.require_room_for_pairs()
        if not self.likelihood.loss.smooth:  # it has no curvature to start from, so borrow some
            logistic = replace(self, likelihood=Binary(Logistic()))
            if not isinstance(near := logistic.propagated(0.1, max_iter), Propagated):
                return near
            unsettled = replace(near.last, residual=np.inf, response=1.0)
            return propagate(self.plan, replace(near, last=unsettled), tol, max_iter)
        start = self.plan.minimum(self.near)
        factor = self.factor(start)
        start = replace(start, factor=factor)
        return propagate(self.plan, start, tol, max_iter) if factor.definite else start

    def stretched(self, found: Minimum) -> tuple[Array, float] | None:
        assert isinstance(found, Propagated)
        left_out = partial(found.left_out, self.likelihood)
        if not self.stretches or (by := best_stretch(left_out, self.rows.total_weight)) == 1:
            return None
        return found.x + (by - 1) * (found.x - self.prior_mean()), by

    def variational(
        self, full: bool, tol: float, max_iter: int, rng: np.random.Generator
    ) -> tuple[Minimum, Gaussian]:
        return variational_gaussian(self.plan, full, tol, max_iter)

    def fast_sampler(self) -> ChainSampler | None:
        return self._hmc if self.likelihood.loss.smooth and self.size <= MOST_DENSE else None

    def _hmc(
        self,
        shape: tuple[int, int, int],
        target_accept: float,
        rng: np.random.Generator,
        advance: Callable[[int], object],
    ) -> Chains:
        # A few variational steps whiten a skewed posterior better than the curvature at its mode.
        _, gaussian = self.variational(True, 0.05, 10, rng)
        root = gaussian.covariance.color(np.eye(self.size)).T
        remainder = whitened(self, gaussian.mean, root)
        white = split_hmc(remainder, self.size, shape, target_accept, rng, advance)
        return replace(white, positions=gaussian.mean + white.positions @ root.T)
