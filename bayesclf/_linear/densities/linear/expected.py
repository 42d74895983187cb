"""A linear problem's energy averaged over a Gaussian. It needs only each row's score, by quadrature."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.base import Expansion, Expectations, score_roots
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.minimize import Minimum, Objective, Solver, lbfgs
from bayesclf._numerics.newton import Factorise, in_one_pass, newton

DRAWS = 128
_MOST_SINGLE_WEIGHT = 1e6  # beyond it, errors of single precision near a standard error's 1e-4


@dataclass
class Expected:
    """The expected energy as a function of the mean, for fixed roots of the scores' covariances."""

    plan: Plan
    roots: Array
    draws: int = DRAWS
    may_be_single: bool = True
    _last: tuple[Array, Expectations] | None = field(init=False, default=None)

    @property
    def linear(self) -> Linear:
        return self.plan.linear

    @property
    def single_precision(self) -> bool:
        return self.may_be_single and allows_single(self.linear)

    def _terms(self, x: Array) -> Expectations:
        if self._last is None or self._last[0] is not x:
            linear = self.linear
            y, scores = linear.rows.y, linear.scores(x)
            self._last = (
                x,
                linear.likelihood.expected(
                    y, scores, self.roots, self.draws, self.single_precision
                ),
            )
        return self._last[1]

    def energy(self, x: Array) -> tuple[float, Array]:
        linear = self.linear
        with np.errstate(over="ignore", invalid="ignore"):
            (losses, slopes, _), (value, gradient) = self._terms(x), linear.penalty(x)
            return float(value + losses @ linear.rows.weights), gradient + linear.pull(slopes)

    def curvature(self, x: Array) -> Array:
        return self._terms(x)[2]

    def _factor_at(self, x: Array) -> Factor:
        return self.plan.factor(self.curvature(x))

    def minimum(self, x: Array, tol: float, factor: Solver | None = None) -> Minimum:
        """``factor`` is that of a like Hessian."""
        if self.plan.suits_newton:
            return _newton(
                self.plan, self.energy, self._factor_at, x, tol, factor, self.single_precision
            )
        found = lbfgs(self.energy, x, tol / 30, 2000, self.linear.unit)
        if (
            self.single_precision and not found.converged
        ):  # SciPy's line search may have met the rounding
            return replace(self, may_be_single=False).minimum(found.x, tol)
        return found

    def near_minimum(self, mode: Minimum) -> Array:
        """The mode, stretched while that helps: a wide Gaussian needs far wider margins."""
        x, value = mode.x, self.energy(mode.x)[0]
        while value > mode.value + 2 * self.linear.rows.total_weight:
            wider = 1.5 * x
            if not (lower := self.energy(wider)[0]) < value:
                break
            x, value = wider, lower
        return x


def allows_single(linear: Linear) -> bool:
    return linear.rows.total_weight <= _MOST_SINGLE_WEIGHT


def _newton(
    plan: Plan,
    energy: Objective,
    factor_at: Factorise,
    x: Array,
    tol: float,
    factor: Solver | None,
    single_precision: bool,
) -> Minimum:
    # Averaging over draws makes a gradient dearer, and a Hessian no dearer.
    linear = plan.linear
    reuse = plan.reuse if linear.shape[1] == 1 else max(1, plan.reuse // 6)
    noise = 1e-6 * linear.rows.total_weight * single_precision
    return newton(energy, factor_at, x, tol, 200 * reuse, reuse=reuse, factor=factor, noise=noise)


def corrected_mean(plan: Plan, mode: Minimum, factor: Factor) -> Minimum | None:
    """None where a loss that grows exponentially makes the Gaussian's far tail all that counts."""
    linear = plan.linear
    ceiling = 1e4 * (abs(mode.value) + linear.rows.total_weight)
    tol = 1e-2 if allows_single(linear) else 5e-2  # on so many rows the last step is nearly exact
    if linear.is_local:
        roots = score_roots(factor.row_covariance(linear.rows.design), linear.scores(mode.x))
        expected = Expected(plan, roots)
        usable = expected.energy(mode.x)[0] < ceiling
        return expected.minimum(expected.near_minimum(mode), tol, mode.factor) if usable else None

    covariance, single_precision = factor.covariance, allows_single(linear)

    def terms(rows: Rows, scores: Array) -> Expansion:
        """With nothing kept per row."""
        spread = covariance.of_scores(rows.design)
        roots = score_roots(spread, linear.scores(mode.x, rows))
        losses, slopes, bends = linear.likelihood.expected(
            rows.y, scores, roots, DRAWS, single_precision
        )
        return losses @ rows.weights, slopes, bends

    energy, hessian = in_one_pass(lambda x: linear.summed(x, terms, curved=True))
    usable = energy(mode.x)[0] < ceiling
    return (
        _newton(
            plan,
            energy,
            lambda x: factorise(hessian(x)),
            mode.x,
            tol,
            mode.factor,
            single_precision,
        )
        if usable
        else None
    )


def is_far_too_wide(linear: Linear, mode: Minimum, factor: Factor) -> bool:
    """Whether the Gaussian's draws fit the training rows worse than a blind guess would.

    Under a posterior that is Gaussian, a draw's loss exceeds the mode's by at most size / 2.
    """
    if not (linear.is_local and linear.likelihood.loss.likelihood):
        return False
    weights, y, scores = linear.rows.weights, linear.rows.y, linear.scores(mode.x)
    covariance = factor.row_covariance(linear.rows.design)
    if np.einsum("naa->n", covariance).max() < 1:
        return False
    roots = score_roots(covariance, scores)
    drawn = linear.likelihood.expected(y, scores, roots, DRAWS, single_precision=True)[0] @ weights
    blind = weights.sum() * np.log(linear.likelihood.n_classes)
    return bool(drawn > max(blind, linear.likelihood.value(y, scores) @ weights + 2 * linear.size))
