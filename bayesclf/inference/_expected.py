"""A linear problem's energy averaged over a Gaussian. It needs only each row's score, by quadrature."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesclf._base import Array
from bayesclf._posterior.gaussian import Blocks, Full, Gaussian
from bayesclf._problems.curvature import Curvature
from bayesclf._problems.linear import Linear, Rows
from bayesclf._problems.response import Expansion, Terms, score_roots
from bayesclf._solvers.linalg import cholesky, inverse_root
from bayesclf._solvers.minimize import Minimum, Objective, lbfgs
from bayesclf._solvers.newton import Hessian, in_one_pass, newton

_DRAWS = 128
_MOST_ROUGH_WEIGHT = 1e6  # beyond it, errors of single precision near a standard error's 1e-4


@dataclass
class Expected:
    """The expected energy as a function of the mean, for fixed roots of the scores' covariances."""

    linear: Linear
    roots: Array
    draws: int = _DRAWS
    may_be_rough: bool = True
    _last: tuple[Array, Terms] | None = field(init=False, default=None)

    @property
    def rough(self) -> bool:
        return self.may_be_rough and _allows_rough(self.linear)

    def _terms(self, x: Array) -> Terms:
        if self._last is None or self._last[0] is not x:
            linear = self.linear
            y, scores = linear.rows.y, linear.scores(x)
            self._last = x, linear.response.expected(y, scores, self.roots, self.draws, self.rough)
        return self._last[1]

    def energy(self, x: Array) -> tuple[float, Array]:
        linear = self.linear
        with np.errstate(over="ignore", invalid="ignore"):
            (losses, slopes, _), (value, gradient) = self._terms(x), linear.penalty(x)
            return float(value + losses @ linear.rows.weights), gradient + linear.pull(slopes)

    def slope(self, x: Array) -> Array:
        return self._terms(x)[1]

    def curvature(self, x: Array) -> Array:
        return self._terms(x)[2]

    def hessian(self, x: Array) -> Array:
        return self.linear.add_prior(self.linear.gram(self.curvature(x)))

    def minimum(self, x: Array, tol: float, lower: Array | None = None) -> Minimum:
        """``lower`` is the Cholesky factor of a like Hessian."""
        if self.linear.suits_newton:
            return _newton(self.linear, self.energy, self.hessian, x, tol, lower, self.rough)
        found = lbfgs(self.energy, x, tol / 30, 2000, self.linear.unit)
        if self.rough and not found.converged:  # SciPy's line search may have met the rounding
            return replace(self, may_be_rough=False).minimum(found.x, tol)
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


def _allows_rough(linear: Linear) -> bool:
    return linear.rows.total_weight <= _MOST_ROUGH_WEIGHT


def _newton(
    linear: Linear,
    energy: Objective,
    hessian: Hessian,
    x: Array,
    tol: float,
    lower: Array | None,
    rough: bool,
) -> Minimum:
    # Averaging over draws makes a gradient dearer, and a Hessian no dearer.
    reuse = linear.reuse if linear.shape[1] == 1 else max(1, linear.reuse // 6)
    noise = 1e-6 * linear.rows.total_weight * rough
    return newton(energy, hessian, x, tol, 200 * reuse, reuse=reuse, lower=lower, noise=noise)


def corrected_mean(
    linear: Linear, mode: Minimum, curvature: Curvature, temperature: float
) -> Minimum | None:
    """None where a loss that grows exponentially makes the Gaussian's far tail all that counts."""
    ceiling, tol = 1e4 * (abs(mode.value) + linear.rows.total_weight), 1e-2
    if linear.is_local:
        roots = score_roots(temperature * curvature.row_covariance, linear.scores(mode.x))
        expected = Expected(linear, roots)
        usable = expected.energy(mode.x)[0] < ceiling
        return expected.minimum(expected.near_minimum(mode), tol, mode.lower) if usable else None

    covariance, rough = curvature.covariance, _allows_rough(linear)

    def terms(rows: Rows, scores: Array) -> Expansion:
        """With nothing kept per row."""
        spread = temperature * covariance.of_scores(rows.design)
        roots = score_roots(spread, linear.scores(mode.x, rows))
        losses, slopes, bends = linear.response.expected(rows.y, scores, roots, _DRAWS, rough)
        return losses @ rows.weights, slopes, bends

    energy, hessian = in_one_pass(lambda x: linear.summed(x, terms, curved=True))
    usable = energy(mode.x)[0] < ceiling
    return _newton(linear, energy, hessian, mode.x, tol, mode.lower, rough) if usable else None


def is_far_too_wide(linear: Linear, mode: Minimum, curvature: Curvature) -> bool:
    """Whether the Gaussian's draws fit the training rows worse than a blind guess would.

    Under a posterior that is Gaussian, a draw's loss exceeds the mode's by at most size / 2.
    """
    if not (linear.is_local and linear.response.loss.likelihood):
        return False
    weights, y, scores = linear.rows.weights, linear.rows.y, linear.scores(mode.x)
    if np.einsum("naa->n", curvature.row_covariance).max() < 1:
        return False
    roots = score_roots(curvature.row_covariance, scores)
    drawn = linear.response.expected(y, scores, roots, _DRAWS, rough=True)[0] @ weights
    blind = weights.sum() * np.log(linear.response.n_classes)
    return bool(drawn > max(blind, linear.response.value(y, scores) @ weights + 2 * linear.size))


def variational_gaussian(
    linear: Linear, start: Array, full: bool, tol: float, max_iter: int
) -> tuple[Minimum, Gaussian]:
    """Maximise the ELBO by natural gradients.

    At the optimum the mean minimises the expected energy, and the precision is its Hessian, or
    that Hessian's diagonal. Each iteration solves for the mean, then moves the precision towards
    that target, by a share that halves whenever the ELBO or the mismatch gets worse.
    """
    linear.require_room_for_pairs()
    rows, m = linear.rows, linear.shape[1]
    prior = linear.add_prior(np.zeros((linear.size,) * 2)) if full else None
    rough = tol >= 0.05
    draws = _DRAWS if rough else 4096 if m <= 3 else 512  # few classes can afford many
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
        expected = Expected(linear, score_roots(covariance.of_scores(rows.design)), draws, rough)
        mean = expected.minimum(x, max(tol, 1e-6) ** 0.5 if linear.suits_newton else 30 * tol)
        entropy = np.log(sd).sum() + linear.size / 2 * np.log(2 * np.pi * np.e)
        target = precision_for(expected.curvature(mean.x))
        gap = root.T @ (target - precision) @ root if full else target / precision - 1
        value = expected.energy(mean.x)[0] + trace / 2 - entropy
        return _State(Gaussian(mean.x, covariance), precision, target, value, np.linalg.norm(gap))

    unit_scores = np.broadcast_to(np.eye(m), (len(rows.y), m, m))
    at_start = Expected(linear, unit_scores, _DRAWS, rough).curvature(start)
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
