"""Choosing a linear model's ``Basis``, and restating its priors there."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.basis import Basis, RowSpace
from bayesclf._linear.factors.plan import is_wide
from bayesclf._linear.prior import ColumnPriors
from bayesclf._tables.moments import Moments
from bayesclf.priors import Normal, Prior


def suits_row_space(
    X: Matrix, weights: Array, prior: ColumnPriors, moments: Moments, m: int, most: int
) -> bool:
    """Whether to fit in the span of the rows: it is the smaller, and has at most ``most`` parameters."""
    default_prior: Prior = prior.families[0]
    spanned = prior.family == 0
    wide = is_wide(X.shape[0], spanned.sum(), np.sum(~spanned), m, most)
    if (
        not (wide and isinstance(default_prior, Normal))
        or default_prior.loc
        or prior.shared is not None
    ):
        return False
    # The rows' Gram matrix loses the directions that are 1e-15 of its largest.
    with np.errstate(over="ignore"):
        largest = weights.sum() * np.sum((moments.sd * prior.scale)[spanned] ** 2)
    return bool(largest < 1e10)


def row_space(
    X: Matrix, prior: ColumnPriors, ignored: Array, center: Array, anchor: Array
) -> tuple[RowSpace, ColumnPriors]:
    """The lift, and the priors on its features."""
    kept, stack = np.flatnonzero(prior.family), sparse.vstack if sparse.issparse(X) else np.vstack
    multiplier = np.where((prior.family == 0) & ~ignored, prior.scale, 0.0)
    # The anchor is in the span so that the intercept's prior sees no coefficient outside it.
    far = np.linalg.norm((anchor - center) * multiplier)
    toward = center + (anchor - center) / max(far, 1.0)
    points = stack([X, sparse.csr_array(toward[None]) if sparse.issparse(X) else toward[None]])
    lift = RowSpace.of(points, center, multiplier, kept)
    zeros = np.zeros(lift.mix.shape[1], dtype=int)
    pairs = (zeros, prior.family), (zeros, prior.loc), (zeros + 1.0, prior.scale)
    return lift, ColumnPriors(prior.families, *(np.append(a, b[kept]) for a, b in pairs))


def well_scaled(
    prior: ColumnPriors, moments: Moments, intercept: bool, ignored: Array
) -> tuple[Basis, ColumnPriors]:
    """Centre, and scale so that data and prior together curve every coordinate about alike."""
    size = moments.sd if intercept else np.hypot(moments.sd, moments.mean)
    unit = np.hypot(size, prior.proper * 2 / (prior.scale * np.sqrt(moments.total)))
    unit = np.where(unit > 0, unit, 1.0)
    scale = np.where(prior.proper, np.minimum(prior.scale * unit, 1e150), 1.0)
    basis = Basis(moments.mean * intercept, np.where(ignored, 0.0, 1 / unit), intercept)
    shared = None if prior.shared is None else prior.shared * unit[:, None]
    return basis, replace(prior, loc=prior.loc * unit, scale=scale, shared=shared)
