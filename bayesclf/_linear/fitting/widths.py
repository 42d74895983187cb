"""Turning a kernel's "auto" parameters into numbers, by the evidence.

The evidence is that of a Gaussian process on at most a thousand rows, with Laplace's approximation
for labels (Rasmussen and Williams 2006, section 5.5). Many classes use the sum over one-vs-rest
problems, and ordered ones that over their splits. The prior's scale is learned alongside
where it is open, and settled later on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from bayesclf._base import Array, Matrix
from bayesclf._linear.factors.row_span import RowSpan
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.likelihoods.ordinal import Ordinal
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import newton
from bayesclf._tables.sampling import shuffled_rows
from bayesclf.errors import DataWarning, _warn
from bayesclf.kernels import Kernel

_MOST_ROWS = 1000
_MOST_IMBALANCE = 20.0
FLAT_VARIANCE = 100.0  # stands in for a flat intercept

Evidence = Callable[[Array], tuple[float, Array]]  # a covariance, to the log evidence and its slope


def problems_of(
    likelihood: Likelihood, y: Array, weights: Array, offset: Array | None
) -> list[Callable[[Array], Evidence]]:
    given = np.zeros(len(y)) if offset is None else offset / likelihood.unit
    if isinstance(likelihood, Continuous):
        left = likelihood.targets(y) - given
        return [lambda rows: target_evidence(left[rows], weights[rows], likelihood.noise is None)]

    def labelled(positive: Array, rows: Array) -> Evidence:
        labels = 1 * positive[y[rows]]
        return LabelEvidence(Binary(likelihood.loss), labels, weights[rows], given[rows])

    classes = np.arange(y.max() + 1)
    if isinstance(likelihood, Ordinal):
        return [partial(labelled, likelihood.ranks >= k) for k in classes[1:]]
    return [partial(labelled, classes == k) for k in (classes if len(classes) > 2 else [1])]


def learn_kernel(
    kernel: Kernel,
    X: Matrix,
    y: Array,
    weights: Array,
    problems: list[Callable[[Array], Evidence]],
    scale: float | None,
    intercept_variance: float,
) -> Kernel:
    """Each of the ``problems`` gives its evidence on some rows. ``scale`` is the prior's, if stated."""
    plan = kernel._plan(X, weights)
    if (plan.widths or scale is None) and (
        ratio := kernel._imbalance(X, weights)
    ) > _MOST_IMBALANCE:
        _warn(
            f"A linear or polynomial kernel has one scale for columns whose sds differ by a factor "
            f"of {ratio:,.0f}, so it shrinks the small ones' effects to zero. Standardise the "
            "columns, or give it metric=1 / X.var().",
            DataWarning,
        )
    if not plan.widths:
        return plan.by_rule
    most = int(_MOST_ROWS / len(problems) ** (1 / 3))
    rows = np.sort(shuffled_rows(X, y, weights)[:most])
    X = X[rows]
    terms = [problem(rows) for problem in problems]
    widths = np.array([*plan.widths, 2.0])
    size = np.sqrt(np.average(np.abs(plan.by_rule.diagonal(X)), weights=weights[rows])) or 1.0

    def objective(offsets: Array) -> tuple[float, Array]:
        concrete = plan.build(offsets[:-1])
        gram, variance = concrete._blocked(X, X), (scale or 2 * np.exp(offsets[-1]) / size) ** 2
        covariance = variance * gram + intercept_variance
        values, slopes = zip(*(term(covariance) for term in terms), strict=True)
        slope = variance * reduce(np.add, slopes)
        by_scale = 0.0 if scale else 2 * np.vdot(slope, gram)
        gradient = np.append(concrete._gradient(plan, offsets[:-1], X, gram, slope), by_scale)
        return np.sum((offsets / widths) ** 2) / 2 - sum(values), offsets / widths**2 - gradient

    def guarded(offsets: Array) -> tuple[float, Array]:
        try:
            return objective(offsets)
        except np.linalg.LinAlgError:  # indefinite here, so the search turns back
            return 1e10, np.zeros(len(offsets))

    options = {"maxiter": 60, "gtol": 0.02, "ftol": 1e-7}
    bounds = optimize.Bounds(-12, 8)
    found = optimize.minimize(guarded, 0 * widths, jac=True, bounds=bounds, options=options)
    return plan.build(found.x[:-1])


@dataclass(frozen=True)
class _Step:
    """Newton's step on the scores f, and the step that keeps f = K α, stacked as (α, f)."""

    covariance: Array
    curvature: Array
    like: RowSpan | None  # of an earlier kernel
    definite = True

    def solve(self, gradient: Array) -> Array:
        by_score = gradient[len(self.covariance) :]
        step = by_score - self._times(self.covariance @ by_score)
        return np.append(step, self.covariance @ step)

    def _times(self, values: Array) -> Array:
        """M values. On many rows, conjugate gradients are quicker than a new factor."""
        K, root = self.covariance, np.sqrt(self.curvature)
        if len(root) > 300:
            B = LinearOperator(K.shape, lambda v: v + root * (K @ (root * v)), dtype=float)
            guide = self.like and LinearOperator(K.shape, self.like.solve, dtype=float)
            found, failed = cg(B, root * values, rtol=1e-6, maxiter=80, M=guide)
            if not failed:
                return root * found
        return RowSpan(K, self.curvature[:, None, None]).times(values)


@dataclass
class LabelEvidence:
    """Laplace's. Each call starts from the last one's mode."""

    likelihood: Likelihood
    y: Array
    weights: Array
    offset: Array | float = 0.0
    _coef: Array | float = field(default=0.0, init=False)
    _span: RowSpan | None = field(default=None, init=False)

    def __call__(self, covariance: Array) -> tuple[float, Array]:
        mode = self._mode(covariance)
        coef, scores = np.split(mode.x, 2)
        self._span = span = RowSpan(covariance, self._curvature(scores)[:, None, None])
        self._coef, slope, bend = coef, span.traced(), self._curvature(scores)
        # The mode moves with K, and the curvature W with the mode. Σ_ii W_i is 1 - M_ii / W_i.
        change = (self._curvature(scores + 1e-4) - self._curvature(scores - 1e-4)) / 2e-4
        safe = np.maximum(bend, 1e-300)
        by_mode = (np.minimum(slope.diagonal() / safe, 1) - 1) * change / (2 * safe)
        implicit = by_mode - slope @ (covariance @ by_mode)
        slope -= np.column_stack([coef + implicit, coef]) @ np.array([coef, implicit])
        slope /= -2
        return span.log_volume - mode.value, slope

    def _curvature(self, scores: Array) -> Array:
        return self.weights * self.likelihood.curvature(self.y, scores[None] + self.offset)[:, 0, 0]

    def _step(self, covariance: Array, x: Array) -> _Step:
        return _Step(covariance, self._curvature(x[len(self.y) :]), self._span)

    def _mode(self, covariance: Array) -> Minimum:
        def energy(x: Array) -> tuple[float, Array]:
            coef, scores = np.split(x, 2)
            whole = scores[None] + self.offset
            loss, slope, _ = self.likelihood.expansion(self.y, whole, self.weights, False)
            return float(coef @ scores / 2 + loss), np.append(
                0 * coef, coef + self.weights * slope[0]
            )

        warm = self._coef + np.zeros(len(self.y))
        starts = np.append(warm, covariance @ warm), np.zeros(2 * len(warm))
        start = min(starts, key=lambda x: energy(x)[0])
        return newton(energy, partial(self._step, covariance), start, 1e-2, 100)


def target_evidence(y: Array, weights: Array, infers_noise: bool) -> Evidence:
    """The exact one for a Normal target, whose noise is 1 or else integrated out."""

    def evidence(covariance: Array) -> tuple[float, Array]:
        span = RowSpan(covariance, weights[:, None, None])
        inverse = span.traced()
        coef = inverse @ y
        squares, total = y @ coef + 1e-20, weights.sum()
        misfit, precision = (
            (total * np.log(squares), total / squares) if infers_noise else (squares, 1)
        )
        return float(span.log_volume - misfit / 2), (precision * np.outer(coef, coef) - inverse) / 2

    return evidence
