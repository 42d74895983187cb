"""Turning a kernel's "auto" parameters into numbers, by the evidence.

The evidence is that of a Gaussian process on at most a thousand rows, with Laplace's approximation
for labels (Rasmussen and Williams 2006, section 5.5). Many classes use the sum over one-vs-rest
problems. The prior's scale is learned alongside where it is open, and settled later on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from bayesclf._base import Array, Matrix
from bayesclf._solvers.linalg import cholesky_solve, inverse_root
from bayesclf.kernels import Kernel
from bayesclf.losses import Loss

_MOST_ROWS = 1000
FLAT_VARIANCE = 100.0  # stands in for a flat intercept

Evidence = Callable[[Array], tuple[float, Array]]  # a covariance, to the log evidence and its slope


def learn_kernel(
    kernel: Kernel,
    X: Matrix,
    weights: Array,
    evidences: Callable[[Array], list[Evidence]],
    scale: float | None,
    intercept_variance: float,
    n_problems: int = 1,
) -> Kernel:
    """``evidences`` gives the terms for some rows. ``scale`` is the prior's, or None if open."""
    plan = kernel._plan(X, weights)
    if not plan.widths:
        return plan.by_rule
    most = int(_MOST_ROWS / n_problems ** (1 / 3))
    rows = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:most])
    X, terms, widths = X[rows], evidences(rows), np.array([*plan.widths, 2.0])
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


@dataclass
class LabelEvidence:
    """Laplace's, for signs ±1. Each call starts from the last one's mode."""

    loss: Loss
    sign: Array
    weights: Array
    _coef: Array | None = field(default=None, init=False)
    _inverse: Array | None = field(default=None, init=False)  # the last B⁻¹, B = I + √W K √W

    def __call__(self, covariance: Array) -> tuple[float, Array]:
        loss, sign = self.loss, self.sign
        value, coef, scores = self._mode(covariance)
        bend = loss.curvature(sign, scores)
        root = np.sqrt(self.weights * bend)
        self._inverse, log_root = _inverse_of(root, covariance)
        # The mode moves with K, and the curvature with the mode. Σ_ii W_i is 1 - B⁻¹_ii.
        change = (loss.curvature(sign, scores + 1e-4) - loss.curvature(sign, scores - 1e-4)) / 2e-4
        by_mode = (self._inverse.diagonal() - 1) * change / np.maximum(2 * bend, 1e-300)
        slope = self._inverse * root
        slope *= -root[:, None] / 2  # -½ (K + W⁻¹)⁻¹
        implicit = by_mode + 2 * slope @ (covariance @ by_mode)
        slope += np.column_stack([coef + implicit, coef]) @ np.array([coef, implicit]) / 2
        return -value - log_root, slope

    def _mode(self, covariance: Array) -> tuple[float, Array, Array]:
        """The energy, K⁻¹f and f at the mode."""
        loss, sign, weights = self.loss, self.sign, self.weights

        def at(coef: Array) -> tuple[float, Array, Array]:
            scores = covariance @ coef
            return float(coef @ scores / 2 + weights @ loss.value(sign, scores)), coef, scores

        starts = [0 * sign] + ([] if self._coef is None else [self._coef])
        best = min(map(at, starts), key=lambda point: point[0])
        for _ in range(100):
            value, coef, scores = best
            root = np.sqrt(weights * loss.curvature(sign, scores))
            descent = -coef - weights * loss.slope(sign, scores)
            step = descent - root * self._solve(root, covariance, root * (covariance @ descent))
            trials = (at(coef + step / 2**halvings) for halvings in range(30))
            best = next((trial for trial in trials if trial[0] <= value + 1e-9), best)
            if value - best[0] < 1e-4:
                break
        self._coef = best[1]
        return best

    def _solve(self, root: Array, covariance: Array, right: Array) -> Array:
        """B⁻¹ right. On many rows conjugate gradients are quicker, guided by an earlier inverse."""
        if len(root) > 300:
            B = LinearOperator(
                covariance.shape, lambda v: v + root * (covariance @ (root * v)), dtype=float
            )
            found, failed = cg(B, right, rtol=1e-6, maxiter=80, M=self._inverse)
            if not failed:
                return found
        return cholesky_solve(_factor(root, covariance), right)


def _factor(root: Array, covariance: Array) -> Array:
    """The Cholesky factor of B = I + diag(root) K diag(root)."""
    B = covariance * root
    B *= root[:, None]
    B.flat[:: len(B) + 1] += 1
    return np.linalg.cholesky(B.T)


def _inverse_of(root: Array, covariance: Array) -> tuple[Array, float]:
    """B⁻¹, and half the log determinant of B."""
    half = inverse_root(lower := _factor(root, covariance))
    return half @ half.T, float(np.log(lower.diagonal()).sum())


def target_evidence(y: Array, weights: Array, infers_noise: bool) -> Evidence:
    """The exact one for a Normal target, whose noise is 1 or else integrated out."""
    root = np.sqrt(weights)

    def evidence(covariance: Array) -> tuple[float, Array]:
        inverse, log_root = _inverse_of(root, covariance)
        inverse *= np.outer(root, root)
        coef = inverse @ y
        squares, total = y @ coef + 1e-20, weights.sum()
        misfit, precision = (
            (total * np.log(squares), total / squares) if infers_noise else (squares, 1)
        )
        return float(-misfit / 2 - log_root), (precision * np.outer(coef, coef) - inverse) / 2

    return evidence
