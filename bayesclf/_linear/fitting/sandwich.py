"""The covariance of a fit whose weights are not all counts, as a class's and a survey's are not.

A row that stands for k observations, each weighted by c, adds k c times its curvature to the Hessian
H. But it adds k c² s sᵀ to the variance J of the gradient, where s is its own slope. The covariance
is then H⁻¹ J H⁻¹. The prior counts in J as it does in H, so what the rows leave open stays open.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.gaussian import Drawn, Full, Gaussian, Sample, times
from bayesclf._core.posterior import Draws, GaussianPosterior, Point
from bayesclf._linear.factors.matrix_free import draw_count
from bayesclf._linear.factors.perturbed import random_pulls
from bayesclf._linear.factors.products import ByRow
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS
from bayesclf._linear.models.data import InMemory, InPartitions
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.scaling import THETA
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.terms.group import Group
from bayesclf._numerics.quadrature import normal_nodes
from bayesclf._tables.blocks import row_blocks
from bayesclf._workflow.training import SANDWICH, with_notes

S = TypeVar("S", bound=Scores)
Weighted = InMemory | InPartitions

# Few heavy rows pull a fit towards themselves, and so seem to have small slopes. So a posterior's
# s sᵀ is a mean over draws of each row's scores, moved by some steps to where they would be without it.
_PAIRS, _LEAVINGS = 16, 2
_STEP = 1e-4  # of differences, in sds


def with_sandwich(predictor: S, model: Model, data: Weighted) -> S:
    """The same estimate. Where it has a covariance, that becomes the sandwich."""
    posterior = predictor.posterior
    if isinstance(posterior, Draws):
        count, sites = posterior.count(None), posterior.sample()
        moves = {name: (own - own.mean(axis=0)) / np.sqrt(count) for name, own in sites.items()}
        for name, change in _changes(predictor, model, data, moves).items():
            sites[name] = sites[name] + np.sqrt(count) * change
        if CUTPOINTS in sites:
            sites[CUTPOINTS] = np.sort(sites[CUTPOINTS])
        draws = {name: own.reshape(posterior.draws[name].shape) for name, own in sites.items()}
        posterior = replace(posterior, draws=draws)
    elif isinstance(posterior, Point | GaussianPosterior) and posterior.gaussian is not None:
        gaussian = _of_gaussian(predictor, model, data, posterior.gaussian)
        posterior = replace(posterior, gaussian=gaussian)
    elif isinstance(posterior, Point) and (moves := posterior.deviations or {}):
        changes = _changes(predictor, model, data, moves)
        moves = moves | {name: moves[name] + change for name, change in changes.items()}
        sd = dict(posterior.sd or {})
        if CUTPOINTS in sd:
            sd[CUTPOINTS] = np.linalg.norm(moves[CUTPOINTS], axis=0)
        posterior = replace(posterior, deviations=moves, sd=sd or None)
    else:
        return predictor
    return with_notes(replace(predictor, posterior=posterior), (SANDWICH,))


# A Gaussian of the fixed weights


def _of_gaussian(predictor: Scores, model: Model, data: Weighted, gaussian: Gaussian) -> Gaussian:
    size, covariance = len(gaussian.mean), gaussian.covariance
    if not model.is_gaussian or model.likelihood.absorbs_intercept:
        axes = covariance.color(np.eye(covariance.rank))
        moves = {THETA: axes.reshape(len(axes), *predictor.theta.shape)}
        change = _changes(predictor, model, data, moves)[THETA]
        return Gaussian(gaussian.mean, Full((axes + change.reshape(axes.shape)).T))
    squares = _Squares(model, gaussian, predictor.posterior.point, predictor.noise)
    unit = predictor.noise * (
        predictor.scaling.growth if predictor.scaling else 1.0
    )  # on H⁻¹'s sds
    if size > MOST_DENSE:
        assert isinstance(data, InMemory)
        own = InMemory.of(model.terms, data.X.copy(), data.y.copy(), data.weights.copy())
        draw = partial(squares.drawn, replace(own, counts=data.counts), unit)
        return Gaussian(gaussian.mean, Drawn(draw))
    whole = data.total(squares.summed) + model.prior_hessian()
    scales = np.sqrt(np.maximum(whole.diagonal(), 1e-300))
    root = score_roots((whole / np.outer(scales, scales))[None])[0] * scales
    return Gaussian(gaussian.mean, Full(times(covariance, root).T / unit))


@dataclass(frozen=True)
class _Squares:
    """Each row's c s sᵀ, which J counts as H counts its curvature."""

    model: Model
    gaussian: Gaussian
    is_point: bool
    noise: float

    def _blocks(self, linear: Linear, part: InMemory) -> Iterator[tuple[Rows, Array]]:
        m, factors = linear.shape[1], part.squared_weights / part.weights
        for at in row_blocks(len(factors), (2 * _PAIRS + m) * m):
            rows, own = linear.rows[at], factors[at] / self.noise**2
            scores = linear.scores(self.gaussian.mean[None], rows)
            slopes = linear.likelihood.slope(rows.y, scores).T
            if not self.is_point:
                spread = self.gaussian.covariance.of_scores(rows.design)
                scores = scores + (score_roots(spread, scores[0]) @ normal_nodes(2 * _PAIRS, m).T).T
                for _ in range(_LEAVINGS):
                    move = spread @ slopes.mean(axis=2, keepdims=True)
                    slopes = linear.likelihood.slope(rows.y, scores + own * move.T).T
            yield rows, own[:, None, None] * (slopes @ slopes.swapaxes(1, 2)) / slopes.shape[2]

    def summed(self, part: InMemory) -> Array:
        linear = self.model.as_gaussian(part.rows(self.model))
        return reduce(np.add, (linear.gram(own, rows) for rows, own in self._blocks(linear, part)))

    def drawn(self, data: InMemory, unit: float) -> Sample:
        """Random pulls whose covariance is J, each times H⁻¹."""
        linear = self.model.as_gaussian(data.rows(self.model))
        meat = ByRow(linear, np.vstack([own for _, own in self._blocks(linear, data)]))
        root = np.empty((linear.size, count := draw_count(linear.size)))
        for at in row_blocks(count, max(len(data.y) * linear.shape[1], linear.size)):
            root[:, at] = times(self.gaussian.covariance, random_pulls(meat, at)).T
        return Sample(Full(root / (unit * np.sqrt(count))), np.nan, np.nan)


# Any other covariance, by its root


def _changes(predictor: Scores, model: Model, data: Weighted, moves: Sites) -> Sites:
    """What to add to ``moves``, whose first axis holds a root of the sites' covariance.

    A group's effects follow the other weights. The sds, and the noise, stay as they are.
    """
    spreads = [(isinstance(term, Group), spread) for term, spread in model.terms.varying]
    leading = [THETA, *([CUTPOINTS] if CUTPOINTS in moves else [])]
    leading += [site for is_group, spread in spreads if not is_group for site in spread.sites]
    following = [site for is_group, spread in spreads if is_group for site in spread.sites]

    flat = np.hstack([moves[name].reshape(len(moves[name]), -1) for name in leading])
    frame, sizes, _ = np.linalg.svd(flat / np.maximum(np.abs(flat).max(axis=0), 1e-300), False)
    frame = frame[:, sizes > 1e-8 * sizes[0]]
    axes = {name: np.tensordot(frame.T, moves[name], 1) for name in leading + following}

    meat, curvature = data.total(partial(_along, predictor, axes))
    eye = np.eye(len(meat))
    prior = score_roots((eye - (curvature + curvature.T) / 2)[None])[0]
    stretch = frame @ (score_roots((meat + prior @ prior)[None])[0] - eye)
    return {name: np.tensordot(stretch, own, 1) for name, own in axes.items()}


def _along(predictor: Scores, axes: Sites, part: InMemory) -> Array:
    """The rows' parts of J and of H, in the coordinates of these axes."""
    likelihood, count = predictor.likelihood, len(axes[THETA])
    y, squares = likelihood.targets(part.y), part.squared_weights
    ends = [
        {
            name: own + side * _STEP * axes.get(name, np.zeros((count, *np.shape(own))))
            for name, own in predictor.posterior.estimate.items()
        }
        for side in (1, -1)
    ]
    given = [likelihood.at(likelihood.values(sites)) for sites in ends]
    total = np.zeros((2, count, count))
    for at in row_blocks(len(y), count * likelihood.n_classes, cells=2_000_000):
        scores = [predictor.mean_scores(part.X[at], sites) for sites in ends]
        pairs = list(zip(given, scores, strict=True))
        slopes = _difference(*(own.value(y[at], f) for own, f in pairs))
        total[0] += (slopes * squares[at]) @ slopes.T

        (_, *high), (_, *low) = (own.gradients(y[at], f, part.weights[at]) for own, f in pairs)
        by_score = _difference(high[0], low[0]) * part.weights[at]
        total[1] += by_score.reshape(count, -1) @ _difference(*scores).reshape(count, -1).T
        if CUTPOINTS in axes:
            total[1] += _difference(high[1], low[1]) @ axes[CUTPOINTS].T
    return total


def _difference(high: Array, low: Array) -> Array:
    return (high - low) / (2 * _STEP)
