"""The quadratics that stand in for a block of rows' losses, and one update of them by EP.

A weight of k is k repeats, of which one is taken out to leave the cavity.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.linear.expected import allows_single
from bayesclf._linear.likelihoods.base import Likelihood, score_roots
from bayesclf._linear.likelihoods.tilted import Cavities
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows

_MOST_LEVERAGE = 1 - 1e-9
_LEAST_KEPT = 0.1  # of a proposed curvature, which an extrapolation might make negative
_DEPTH = 4
_FEW = 300  # rows, on which single precision saves little


@dataclass(frozen=True)
class Quadratics:
    """Each row's fᵀ curvature f / 2 - pull·f, in its scores f."""

    pull: Array  # (scores, rows)
    curvature: Array  # (rows, scores, scores)

    def slope(self, scores: Array) -> Array:
        return _times(self.curvature, scores) - self.pull

    def stretched(self, by: Array) -> "Quadratics":
        """The same, in scores that are this matrix times these."""
        back = np.linalg.inv(by)
        return Quadratics(back.T @ self.pull, _product(_product(back.T, self.curvature), back))


@dataclass(frozen=True)
class Proposal:
    """The ``new`` quadratics to which the ``old`` led, and their difference in posterior sds."""

    old: Quadratics
    new: Quadratics
    residual: Array


@dataclass(frozen=True)
class Mixing:
    """The next quadratics go a ``step`` of the way from old to new, in these ``shares`` of the
    proposals. One without a share is forgotten."""

    shares: Array
    step: float = 1.0


@dataclass(frozen=True)
class Standing:
    """The ``current`` quadratics of rows with these outcomes and weights, and the last few proposals.

    ``cavities`` and ``log_mass`` are those of the last one.
    """

    y: Array
    weights: Array
    current: Quadratics
    origin: Array  # the scores at the prior's mean
    guide: Array
    proposals: tuple[Proposal, ...] = ()
    cavities: Cavities | None = None
    log_mass: Array | None = None

    @classmethod
    def at(cls, linear: Linear, x: Array, rows: Rows) -> Self:
        """Taylor's, as in Laplace's method."""
        scores = linear.scores(x, rows)
        _, slope, curvature = linear.likelihood.expansion(rows.y, scores, rows.weights, True)
        assert curvature is not None
        taylor = Quadratics(_times(curvature, scores) - slope, curvature)
        return cls(rows.y, rows.weights, taylor, linear.scores(linear.prior_mean(), rows), scores)

    def restarted(self, stretch: Array) -> "Standing":
        """For another prior, under which the scores are about this matrix times these."""
        own = self.current.stretched(stretch)
        return Standing(self.y, self.weights, own, self.origin, stretch @ self.guide)

    def proposed(self, linear: Linear, x: Array, factor: Factor, rows: Rows) -> tuple[Self, Array]:
        """With quadratics that match each row's tilted moments, under this mean and factor.

        The sums are the rows' leverages, their traces times their cavities' sds (which saturate at
        1), and the residuals' Gram matrix.
        """
        scores, covariance = linear.scores(x, rows), factor.row_covariance(rows.design)
        old, power, m = self.current, np.minimum(rows.weights, 1.0), len(scores)
        powers, eye, slope = power[:, None, None], np.eye(m), old.slope(scores)
        leverage = _product(covariance, old.curvature)
        wide = _solve(eye - _held(powers * leverage), covariance)
        cavities = Cavities(scores + power * _times(wide, slope), wide, power, scores, self.guide)
        is_quick = linear.rows.total_weight > _FEW and allows_single(linear)
        tilted = linear.likelihood.tilted(rows.y, cavities, is_quick)

        curvature = _solve(eye - powers * _product(tilted.curvature, wide), tilted.curvature)
        mean = cavities.mean - power * _times(wide, tilted.slope)
        new = Quadratics(_times(curvature, mean) - tilted.slope, curvature)

        root, counts = score_roots(covariance), np.sqrt(rows.weights)
        bends = _product(_product(root, curvature - old.curvature), root).T * (counts / np.sqrt(2))
        residual = np.append(_times(root, new.slope(scores) - slope) * counts, bends)
        proposals = (*self.proposals[1 - _DEPTH :], Proposal(old, new, residual))
        products = [[one.residual @ other.residual for one in proposals] for other in proposals]
        shares, width = np.einsum("naa->n", leverage) * rows.weights, np.einsum("naa->n", wide)
        counts, response = np.tensordot(rows.weights, leverage, 1), np.sqrt(width / (1 + width))
        sums = np.concatenate([counts.ravel(), [shares @ response], np.ravel(products)])
        return replace(self, proposals=proposals, cavities=cavities, log_mass=tilted.log_mass), sums

    def mixed(self, mixing: Mixing) -> Self:
        kept = [pair for pair in zip(mixing.shares, self.proposals, strict=True) if pair[0]]
        moved = replace(self, proposals=tuple(own for _, own in kept))
        parts = [(share * mixing.step, own.new) for share, own in kept]
        if mixing.step < 1:
            parts += [(share * (1 - mixing.step), own.old) for share, own in kept]
        if len(parts) == 1:
            return replace(moved, current=parts[0][1])
        pull = reduce(np.add, (share * own.pull for share, own in parts))
        curvature = reduce(np.add, (share * own.curvature for share, own in parts))
        if mixing.shares.min() < 0:
            assert self.cavities is not None
            least = _LEAST_KEPT * kept[-1][1].new.curvature
            root = score_roots(curvature - least)
            added = _product(root, root) + least - curvature
            pull, curvature = pull + _times(added, self.cavities.near), curvature + added
        return replace(moved, current=Quadratics(pull, curvature))

    def left_out(self, likelihood: Likelihood, stretch: float) -> float:
        """The rows' log loss under their cavities, with the means stretched from the prior's."""
        cavities, logs = self.cavities, self.log_mass
        assert cavities is not None
        if stretch != 1 or logs is None:
            move = (stretch - 1) * (cavities.mean - self.origin)
            moved = replace(cavities, mean=cavities.mean + move, near=cavities.near + move)
            logs = likelihood.tilted(self.y, moved, self.weights.sum() > _FEW).log_mass
        return -float(logs @ np.maximum(self.weights, 1.0))

    def value(self) -> float:
        """The quadratics' sum at the scores of the last proposal, with the constants that give each
        cavity the mass that its likelihood gives it."""
        cavities, own, weights = self.cavities, self.current, self.weights
        assert cavities is not None
        assert self.log_mass is not None
        mean, wide, power = cavities.mean, cavities.covariance, cavities.power
        growth = np.eye(len(mean)) + power[:, None, None] * _product(wide, own.curvature)
        slope = own.slope(mean)
        rise = np.sum((slope + own.slope(cavities.near)) * (mean - cavities.near), axis=0)
        fall = power * np.sum(slope * _times(_solve(growth, wide), slope), axis=0)
        masses = self.log_mass + _log_determinant(growth) / 2
        return float((fall - rise) @ weights / 2 - masses @ np.maximum(weights, 1.0))


# Each row has a matrix, (rows, scores, scores). NumPy's routines are slow on those of size 1.


def _held(leverages: Array) -> Array:
    """Below 1, which a rough start or rounding may take them past."""
    if leverages.shape[1] == 1:
        return np.minimum(leverages, _MOST_LEVERAGE)
    suspects = np.flatnonzero(np.einsum("naa->n", leverages) > _MOST_LEVERAGE)
    largest = np.linalg.eigvals(leverages[suspects]).real.max(axis=1, initial=_MOST_LEVERAGE)
    leverages[suspects] *= (_MOST_LEVERAGE / largest)[:, None, None]
    return leverages


def _times(matrices: Array, vectors: Array) -> Array:
    if len(vectors) == 1:
        return matrices[:, 0, 0] * vectors
    return np.einsum("nab,bn->an", matrices, vectors)


def _product(left: Array, right: Array) -> Array:
    return left * right if left.shape[1] == 1 else left @ right


def _solve(matrices: Array, right: Array) -> Array:
    """Where the result is symmetric. Rounding errors that are not would grow from pass to pass."""
    if right.shape[1] == 1:
        return right / matrices
    found = np.linalg.solve(matrices, right)
    return (found + found.swapaxes(1, 2)) / 2


def _log_determinant(matrices: Array) -> Array:
    return np.log(matrices[:, 0, 0]) if matrices.shape[1] == 1 else np.linalg.slogdet(matrices)[1]
