"""A linear problem's energy averaged over a Gaussian. It needs only each row's score, by quadrature."""

from dataclasses import dataclass, field

import numpy as np

from bayesclf._base import Array
from bayesclf._posterior.gaussian import Blocks, Full, Gaussian
from bayesclf._problems.curvature import Curvature
from bayesclf._problems.linear import Linear, Rows
from bayesclf._problems.response import Terms, score_roots
from bayesclf._solvers.linalg import cholesky, inverse_root
from bayesclf._solvers.minimize import Minimum, lbfgs, newton


@dataclass
class Expected:
    """The expected energy as a function of the mean, for fixed roots of the scores' covariances."""

    linear: Linear
    roots: Array
    draws: int = 128
    _last: tuple[Array, Terms] | None = field(init=False, default=None)

    def _terms(self, x: Array) -> Terms:
        if self._last is None or self._last[0] is not x:
            linear = self.linear
            self._last = (
                x,
                linear.response.expected(linear.rows.y, linear.scores(x), self.roots, self.draws),
            )
        return self._last[1]

    def energy(self, x: Array) -> tuple[float, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            (losses, slopes, _), (value, gradient) = self._terms(x), self.linear.penalty(x)
            return float(value + losses @ self.linear.rows.weights), gradient + self.linear.pull(
                slopes
            )

    def curvature(self, x: Array) -> Array:
        return self._terms(x)[2]

    def hessian(self, x: Array) -> Array:
        return self.linear.add_prior(self.linear.gram(self.curvature(x)))

    def minimum(self, x: Array, tol: float) -> Minimum:
        if self.linear.suits_newton:
            return newton(self.energy, self.hessian, x, tol, 200)
        return lbfgs(self.energy, x, tol, 2000, self.linear.unit)


@dataclass
class _ExpectedByBlock:
    """The same with nothing kept per row: one pass gives the value, gradient and Hessian."""

    linear: Linear
    mode: Array
    covariance: Full | Blocks
    temperature: float
    _hessian: Array = field(init=False)

    def energy(self, x: Array) -> tuple[float, Array]:
        linear, mode, covariance, temperature = (
            self.linear,
            self.mode,
            self.covariance,
            self.temperature,
        )

        def of(rows: Rows) -> Array:
            roots = score_roots(
                temperature * covariance.of_scores(rows.design), linear.scores(mode, rows)
            )
            losses, slopes, bends = linear.response.expected(
                rows.y, linear.scores(x, rows), roots, Expected.draws
            )
            return np.concatenate(
                [
                    [losses @ rows.weights],
                    linear.pull(slopes, rows),
                    linear.gram(bends, rows).ravel(),
                ]
            )

        loss, slope, bend = np.split(linear.rows.total(of), [1, 1 + linear.size])
        self._hessian = linear.add_prior(bend.reshape(linear.size, -1).copy())
        value, gradient = linear.penalty(x)
        return float(value + loss[0]), gradient + slope

    def minimum(self, x: Array, tol: float) -> Minimum:
        # Newton's method asks for the Hessian only at the point that it last evaluated.
        return newton(self.energy, lambda _: self._hessian, x, tol, 200)


def corrected_mean(
    linear: Linear, mode: Minimum, curvature: Curvature, temperature: float
) -> Minimum | None:
    """None where a loss that grows exponentially makes the Gaussian's far tail all that counts."""
    expected: Expected | _ExpectedByBlock
    if linear.is_local:
        roots = score_roots(temperature * curvature.row_covariance, linear.scores(mode.x))
        expected = Expected(linear, roots)
    else:
        expected = _ExpectedByBlock(linear, mode.x, curvature.covariance, temperature)
    if not expected.energy(mode.x)[0] < 1e4 * (abs(mode.value) + linear.rows.total_weight):
        return None
    return expected.minimum(mode.x, 1e-4)


def variational_gaussian(
    linear: Linear, start: Array, full: bool, tol: float, max_iter: int
) -> tuple[Minimum, Gaussian]:
    """Maximise the ELBO by natural gradients.

    At the optimum the mean minimises the expected energy, and the precision is its Hessian, or
    that Hessian's diagonal. Each iteration solves for the mean, then moves the precision towards
    that target, by a share that halves whenever the ELBO or the mismatch gets worse.
    """
    rows, m = linear.rows, linear.shape[1]
    prior = linear.add_prior(np.zeros((linear.size,) * 2)) if full else None
    draws = 128 if tol >= 0.05 else 4096 if m <= 3 else 512  # few classes can afford many
    prior_diagonal = np.repeat(linear.prior_diagonal(), m)
    squared = None if full else rows.design.squared()

    def precision_for(curvature: Array) -> Array:
        if squared is None:
            return linear.gram(curvature) + prior
        return (
            squared.pull(np.einsum("naa->an", curvature) * rows.weights).T.ravel() + prior_diagonal
        )

    def step(precision: Array, x: Array) -> _State:
        if full:
            root = inverse_root(np.linalg.cholesky(precision))
            covariance: Full | Blocks = Full(root)
            sd, trace = np.diag(root), np.sum((prior @ root) * root)
        else:
            sd = precision**-0.5
            covariance, trace = Blocks.diagonal(sd), prior_diagonal @ sd**2
        expected = Expected(linear, score_roots(covariance.of_scores(rows.design)), draws)
        mean = expected.minimum(x, max(tol, 1e-6) ** 0.5 if linear.suits_newton else tol)
        entropy = np.log(sd).sum() + linear.size / 2 * np.log(2 * np.pi * np.e)
        target = precision_for(expected.curvature(mean.x))
        gap = root.T @ (target - precision) @ root if full else target / precision - 1
        value = mean.value + trace / 2 - entropy
        return _State(Gaussian(mean.x, covariance), precision, target, value, np.linalg.norm(gap))

    unit_scores = np.broadcast_to(np.eye(m), (len(rows.y), m, m))
    at_start = Expected(linear, unit_scores).curvature(start)
    state = step(precision_for(at_start if linear.response.loss.convex else unit_scores / 8), start)
    history, share, goal = [state.value], 1.0, tol * np.sqrt(linear.size)
    for _ in range(max_iter):
        if state.mismatch <= goal or share < 1e-4:
            break
        precision = state.precision + share * (state.target - state.precision)
        if cholesky(precision) is None if full else precision.min() <= 0:  # a loss may be concave
            share /= 2
            continue
        trial = step(precision, state.gaussian.mean)
        # Fixed draws make a multiclass ELBO slightly inconsistent with its own fixed point.
        if trial.value < state.value or trial.mismatch < state.mismatch:
            share = (
                min(1.0, share * 1.2) if trial.mismatch < state.mismatch else max(share / 2, 0.1)
            )
            state = trial
            history.append(state.value)
        else:
            share /= 2
    converged = bool(state.mismatch <= goal)
    found = Minimum(state.gaussian.mean, np.array(history), converged, "natural gradient")
    return found, state.gaussian


@dataclass(frozen=True)
class _State:
    gaussian: Gaussian
    precision: Array
    target: Array
    value: float  # minus the ELBO, less the prior's constant
    mismatch: np.floating
