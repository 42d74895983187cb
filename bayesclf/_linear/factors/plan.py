"""The one place that chooses how a linear problem's Hessian is factorised, and how often."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import MOST_DENSE, Factor, factorise
from bayesclf._linear.factors.block_sparse import BlockSparse
from bayesclf._linear.factors.matrix_free import MatrixFree
from bayesclf._linear.factors.preconditioners import Steering
from bayesclf._linear.factors.products import OfSoftmax
from bayesclf._linear.factors.row_span import InRowSpan, SpannedPrior
from bayesclf._linear.factors.tied import Tied
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.quadratic import Quadratic
from bayesclf._linear.rows.rows import PartitionedRows
from bayesclf._numerics.minimize import Minimum, Solver, lbfgs
from bayesclf._numerics.newton import in_one_pass, newton
from bayesclf._tables.indicators import Indicators

_QUICK = 400  # parameters up to which a dense Hessian is cheap, even from sparse rows
_MOST_BORDER = 1e8  # cells in the dense part of a block-sparse covariance
_MANY_CLASSES = 16
_MOST_EXACT = 2e9  # operations of a Hessian that is made from a matrix for each row


@dataclass(frozen=True)
class Plan:
    linear: Linear
    structured: Callable[[Array], Factor] | None  # from the rows' curvature; None for a dense one
    suits_newton: bool  # whether factors cost no more than the L-BFGS steps that they save
    reuse: int  # for how many steps to keep a factor

    @classmethod
    def of(cls, linear: Linear, with_covariance: bool = True) -> "Plan":
        if not linear.is_local:
            return PartitionedPlan(linear, None, True, reuse=1)
        if (exact := _structured(linear, with_covariance)) is not None:
            return exact
        kind, reuse = ManyClassPlan if _has_many_classes(linear) else Plan, _reuse(linear)
        if linear.size > MOST_DENSE:
            return kind(linear, _matrix_free(linear), False, reuse)
        return kind(
            linear, None, _suits_newton(linear.size, linear.rows.design.is_sparse, reuse), reuse
        )

    def for_search(self) -> "Plan":
        """For many fits, whose log volumes may share a Monte Carlo error."""
        self.require_room()
        return self

    def require_room(self) -> None:
        """For ``factor_at``."""
        self.linear.require_room_for_pairs()

    def factor(self, curvature: Array) -> Factor:
        """From each row's curvature, (rows, scores, scores)."""
        if self.structured is None:
            return factorise(self.linear.add_prior(self.linear.gram(curvature)))
        return self.structured(curvature)

    def factor_at(self, x: Array) -> Factor:
        linear = self.linear
        if self.structured is None:
            return factorise(linear.hessian(x))
        return self.structured(linear.likelihood.curvature(linear.rows.y, linear.scores(x)))

    def minimum(
        self, near: Minimum | None = None, tol: float = 1e-6, max_iter: int = 5000
    ) -> Minimum:
        """The mode. ``near`` is that of a like problem."""
        linear = self.linear
        start, factor = (linear.at_base_rates(), None) if near is None else (near.x, near.factor)
        if not self.suits_newton:
            return lbfgs(linear.energy, start, tol, max_iter, linear.unit)
        budget = min(max_iter, 200 * self.reuse)
        if self.reuse == 1 and self.structured is None:
            energy, hessian = in_one_pass(linear.expansion)
            return newton(energy, lambda x: factorise(hessian(x)), start, tol, budget, linear.unit)
        return newton(
            linear.energy,
            self.factor_at,
            start,
            tol,
            budget,
            linear.unit,
            reuse=self.reuse,
            factor=factor,
        )


class ManyClassPlan(Plan):
    """For a softmax. Only ``factor`` needs a matrix for each row."""

    def for_search(self) -> Plan:
        return replace(self, structured=_matrix_free(self.linear), suits_newton=True)

    def require_room(self) -> None:
        pass

    def factor_at(self, x: Array) -> Factor:
        hessian = OfSoftmax.at(self.linear, x)
        return factorise(hessian.dense()) if self.structured is None else MatrixFree(hessian)

    def minimum(
        self, near: Minimum | None = None, tol: float = 1e-6, max_iter: int = 5000
    ) -> Minimum:
        """A preconditioner steers the search about as well as a factor would."""
        linear = self.linear
        if not linear.is_proper:
            return super().minimum(near, tol, max_iter)

        def steering(x: Array) -> Solver:
            return Steering(OfSoftmax.at(linear, x).root)

        start = linear.at_base_rates() if near is None else near.x
        found = newton(linear.energy, steering, start, tol, max_iter, linear.unit, reuse=40)
        return replace(found, solver="lbfgs", factor=None, by_newton=False)


class PartitionedPlan(Plan):
    """A pass over partitions costs far more than the algebra in it. So every pass gives a Hessian, the
    first starts from a sample's mode, and none is made where the last one's expansion holds."""

    def minimum(
        self, near: Minimum | None = None, tol: float = 1e-6, max_iter: int = 5000
    ) -> Minimum:
        linear = self.linear
        energy, hessian = in_one_pass(lambda x: self._expansion(x, tol))
        start, budget = self._start() if near is None else near.x, min(max_iter, 200)
        return newton(energy, lambda x: factorise(hessian(x)), start, tol, budget, linear.unit)

    @property
    def _rows(self) -> PartitionedRows:
        return cast(PartitionedRows, self.linear.rows)

    def _start(self) -> Array:
        if self._rows.sample is None:
            return self.linear.at_base_rates()
        # A sample may be separated where the whole is not, so it gets a little more prior.
        precision = self.linear.precision + self._rows.sample.weights.mean()
        thinned = replace(self.linear, rows=self._rows.sample, precision=precision)
        return Plan.of(thinned).minimum(tol=0.1).x

    def _expansion(self, x: Array, tol: float) -> tuple[float, Array, Array]:
        linear, rows = self.linear, self._rows
        if rows.last is None or not rows.last.holds(x, tol):
            loss = replace(linear, precision=0 * linear.precision, ties=None).expansion(x)
            rows.last = Quadratic(x, *loss, rows.reach)
        (value, gradient, hessian), (penalty, slope) = rows.last.at(x), linear.penalty(x)
        return float(value + penalty), gradient + slope, linear.add_prior(hessian.copy())


def _structured(linear: Linear, with_covariance: bool) -> Plan | None:
    """By an exact factor that is smaller than the dense one, if there is any."""
    m = linear.shape[1]
    if linear.ties is not None:
        plan = _structured(replace(linear, ties=None), True)
        if plan is None or plan.structured is None:
            return None
        tied = partial(Tied, plan.structured, np.kron(linear.ties, np.eye(m)))
        return replace(plan, linear=linear, structured=tied)
    n, is_sparse = len(linear.rows.y), linear.rows.design.is_sparse
    spanned = None if with_covariance else _spanned(linear)
    indicators = _indicators(linear) if linear.size > _QUICK else None
    left = linear.size if indicators is None else len(indicators.other_columns) * m
    if indicators is not None and (spanned is None or left < n * m):
        reuse = steps_per_factor(linear, left)
        quick = _suits_newton(left, indicators.others.is_sparse, reuse)
        return Plan(linear, partial(BlockSparse.of_indicators, linear, indicators), quick, reuse)
    if spanned is None:
        return None
    reuse = _reuse(linear)
    return Plan(linear, partial(InRowSpan, spanned), _suits_newton(n * m, is_sparse, reuse), reuse)


def _matrix_free(linear: Linear) -> Callable[[Array], Factor]:
    return partial(MatrixFree.of, linear, starts={})


def _has_many_classes(linear: Linear) -> bool:
    """So many that a matrix for each row is dear. Flat priors need its digits, where they can."""
    (q, m), k = linear.shape, linear.likelihood.n_classes
    if not (isinstance(linear.likelihood, Softmax) and m == k - 1 and k >= _MANY_CLASSES):
        return False
    is_dear = len(linear.rows.y) * m * m * (q * q + 20 * m) > _MOST_EXACT
    return linear.size > MOST_DENSE or (is_dear and linear.is_proper)


def _reuse(linear: Linear) -> int:
    width = linear.width or linear.shape[0] - linear.has_intercept
    return steps_per_factor(linear, width * linear.shape[1])


def steps_per_factor(linear: Linear, size: int) -> int:
    """About as many as cost the same as a new factor of ``size`` parameters.

    Under a flat prior or a kinked loss, the curvature changes too fast to be kept.
    """
    loss = linear.likelihood.loss
    steady = loss.analytic and loss.convex and linear.is_proper
    return min(size // 10, 40) if steady and size >= 40 else 1


def is_wide(n_rows: int, spanned: int, free: int, n_scores: int, most: int = MOST_DENSE) -> bool:
    """Whether the rows' span is smaller than the columns', and has at most ``most`` parameters."""
    n = n_rows + 2
    return spanned >= max(n, 100 / n_scores) and (n + free) * n_scores <= most


def _suits_newton(size: int, is_sparse: bool, reuse: int) -> bool:
    return size <= (_QUICK if is_sparse else MOST_DENSE if reuse > 1 else 1200)


def _spanned(linear: Linear) -> SpannedPrior | None:
    free = linear.precision < 1e-9 * linear.rows.total_weight  # these would cost K its digits
    free[-1] |= linear.has_intercept
    count, n = int(free.sum()), len(linear.rows.y)
    wide = is_wide(n, len(free) - count, count - linear.has_intercept, linear.shape[1])
    return SpannedPrior(linear, free) if wide and linear.likelihood.loss.convex else None


def _indicators(linear: Linear) -> Indicators | None:
    """Those that can be eliminated, where that leaves a much smaller problem."""
    found = linear.rows.indicators if linear.likelihood.loss.convex else None
    if found is None or not linear.precision[found.run].all():
        return None
    left = len(found.other_columns) * linear.shape[1]
    smaller = left <= MOST_DENSE and (linear.size > MOST_DENSE or 2 * left <= linear.size)
    can_shear = linear.has_intercept or not np.any(found.shift)
    return found if smaller and can_shear and left * linear.size <= _MOST_BORDER else None
