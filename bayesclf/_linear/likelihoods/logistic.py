"""The logistic loss and its derivatives from one exponential, which is most of their cost."""

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.quadrature import normal_rules

_FACTORS = 1000  # each is between 1 and 2, so their product is finite


def expansion(margins: Array, weights: Array) -> tuple[float, Array, Array]:
    """The weighted sum of the losses, and each row's slope and curvature in its margin."""
    odds = np.abs(margins)
    np.exp(np.negative(odds, out=odds), out=odds)
    factors, total = odds + 1, 0.0
    if len(margins) > _FACTORS and weights.min() == weights.max():
        products = np.multiply.reduceat(factors, np.arange(0, len(factors), _FACTORS))
        total = weights[0] * np.log(products).sum()
    if not total > weights[0]:  # a product loses the digits of tiny losses
        total = float(np.log1p(odds) @ weights)
    total -= np.minimum(margins, 0.0) @ weights
    likelier = np.reciprocal(factors, out=factors)
    slope = np.maximum(odds, margins < 0)
    slope *= likelier
    odds *= likelier
    odds *= likelier
    return float(total), np.negative(slope, out=slope), odds


def single_precision_means(center: Array, sd: Array) -> Array:
    """The means (3, rows) of the loss, slope and curvature over Gaussian margins, in float32."""
    center, sd = center.astype(np.float32), sd.astype(np.float32)
    means = np.empty((3, len(sd)))
    for rows, z, weights in normal_rules(center, sd):
        margins = center[rows] + sd[rows] * z
        bounded = np.clip(margins, -30, 60)
        odds = np.exp(-bounded)
        terms = np.empty((3, *odds.shape), np.float32)
        np.add(odds, 1, out=terms[2])
        np.log(terms[2], out=terms[0])
        terms[0] += np.maximum(bounded - margins, 0)
        np.divide(odds, terms[2], out=terms[1])
        np.divide(terms[1], terms[2], out=terms[2])
        means[:, rows] = np.sum(terms * weights, axis=1, dtype=float)
    means[1] *= -1
    return means
