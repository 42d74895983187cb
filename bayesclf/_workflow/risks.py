"""Stated probabilities against what happened: their calibration, and the benefit of acting on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from bayesclf._base import Array, check_number

Z = float(special.ndtri(0.975))
LEAST_PROBA = np.finfo(float).eps  # as in scikit-learn, so that one row costs at most 36

Interval = tuple[float, float, float]  # an estimate, and the ends of its 95% interval
UNKNOWN = np.nan, np.nan, np.nan

_POINTS = 100


@dataclass(frozen=True)
class Risks:
    """Each row's ``stated`` probability of one event. A weight of k counts as k independent rows."""

    stated: Array
    happened: Array
    weights: Array

    @classmethod
    def of(cls, y: Array, proba: Array, weights: Array, about: int | None = None) -> Self:
        """Of the class ``about``: by default the second of two, or each row's likeliest of more."""
        usual = 1 if proba.shape[1] == 2 else proba.argmax(axis=1)
        chosen = usual if about is None else about
        return cls(proba[np.arange(len(y)), chosen], y == chosen, weights)

    @property
    def counts(self) -> Array:
        """Of the rows without the event, and with it."""
        return np.bincount(self.happened, self.weights, 2)

    def binned(self, bins: int = 10) -> tuple[Array, Array, Array]:
        """The mean stated probability, the observed rate and the count, in bins of equal width."""
        places = np.minimum((self.stated * bins).astype(int), bins - 1)
        which = np.unique(places, return_inverse=True)[1]
        counts, sums, hits = (
            np.bincount(which, self.weights * own) for own in (1, self.stated, self.happened)
        )
        return sums / counts, hits / counts, counts

    def slope(self) -> Interval:
        """Of the outcome's logistic regression on the stated log odds. Separation leaves none."""
        odds = _log_odds(self.stated)
        cases, others = odds[self.happened], odds[~self.happened]
        if not (self.counts.all() and cases.min() < others.max() and others.min() < cases.max()):
            return UNKNOWN
        center, unit = odds.mean(), odds.std()
        design = np.column_stack([np.ones(len(odds)), (odds - center) / unit])
        estimate, lower, upper = np.divide(self._last_coefficient(design, 0.0), unit)
        return estimate, lower, upper

    def intercept(self) -> Interval:
        """Of the same regression, with the slope held at 1."""
        if not self.counts.all():
            return UNKNOWN
        return self._last_coefficient(np.ones((len(self.stated), 1)), _log_odds(self.stated))

    def _last_coefficient(self, design: Array, offset: Array | float) -> Interval:
        """The regression's own variance is too small where its line is wrong, and the sandwich's
        where the rows show few mistakes. So this takes the larger."""
        coef, covariance = _logistic(design, self.happened, self.weights, offset)
        residuals = self.happened - special.expit(design @ coef + offset)
        sandwich = self.weights @ (residuals * (design @ covariance[-1])) ** 2
        reach = Z * np.sqrt(max(sandwich, covariance[-1, -1]))
        return coef[-1], coef[-1] - reach, coef[-1] + reach

    def observed_expected(self) -> Interval:
        """The events over the sum of their probabilities. With none, the upper end is Poisson's."""
        observed, expected = self.counts[1], self.weights @ self.stated
        if not expected:
            return UNKNOWN
        if not observed:
            return 0.0, 0.0, -np.log(0.025) / expected
        ratio = observed / expected
        rescaled = np.minimum(ratio * self.stated, 1.0)
        squares = (self.happened - ratio * self.stated) ** 2, rescaled * (1 - rescaled)
        factor = np.exp(Z * np.sqrt(np.max(squares @ self.weights)) / observed)
        return ratio, ratio / factor, ratio * factor

    def curve(self) -> pd.DataFrame:
        """The observed rate by stated probability: a logistic regression on a natural cubic spline of
        the log odds, with a pointwise band. Platt's targets keep it finite under separation."""
        odds, (others, cases) = _log_odds(self.stated).round(6), self.counts
        count = 3 + 2 * np.searchsorted([30, 200], min(others, cases))
        # Half the say goes by p (1 - p), or many near-certain rows would leave no knot in the middle.
        doubts = special.expit(odds) * special.expit(-odds)
        say = self.weights * (1 + doubts / np.average(doubts, weights=self.weights))
        knots = np.unique(_quantiles(odds, say, np.linspace(0.05, 0.95, count)))
        knots = knots if len(knots) > 1 else np.unique([odds.min(), odds.max()])
        unmixed = np.linalg.pinv(_spline(knots, knots))  # so that a coefficient is a knot's height
        targets = np.where(self.happened, (cases + 1) / (cases + 2), 1 / (others + 2))
        coef, covariance = _logistic(_spline(odds, knots) @ unmixed, targets, self.weights, 0.0)
        low, high = _quantiles(self.stated, self.weights, [0.002, 0.998])
        stated = np.unique(np.linspace(low, high, _POINTS))
        design = _spline(_log_odds(stated), knots) @ unmixed
        reach = Z * np.sqrt(np.sum(design @ covariance * design, axis=1))
        heights = special.expit((design @ coef)[:, None] + np.outer(reach, [0, -1, 1]))
        return pd.DataFrame(
            heights, pd.Index(stated, name="stated"), ["estimate", "lower", "upper"]
        )

    def net_benefit(self, thresholds: ArrayLike | None) -> pd.DataFrame:
        """Of acting on the rows at or above each threshold t: (true - false · t / (1 - t)) / rows.

        The interval is Wald's, with one more true and one more false positive (Bonett and Price).
        """
        given = np.arange(1, 100) / 100 if thresholds is None else np.ravel(thresholds)
        if not len(given):
            raise ValueError("thresholds is empty. Pass probabilities, such as [0.1, 0.2].")
        for threshold in given.tolist():
            check_number("Each threshold", threshold, at_least=0, below=1)
        order, harm, total = np.argsort(self.stated), given / (1 - given), self.weights.sum()
        starts = np.searchsorted(self.stated[order], given)
        true, false = (
            np.append(np.cumsum((self.weights * side)[order][::-1])[::-1], 0)[starts]
            for side in (self.happened, ~self.happened)
        )
        center = (true + 1 - harm * (false + 1)) / (total + 2)
        variance = ((true + 1 + harm**2 * (false + 1)) / (total + 2) - center**2) / (total + 2)
        columns = {
            "model": (true - harm * false) / total,
            "all": (self.counts[1] - harm * self.counts[0]) / total,
            "lower": center - Z * np.sqrt(variance),
            "upper": center + Z * np.sqrt(variance),
        }
        return pd.DataFrame(columns, pd.Index(given, dtype=float, name="threshold"))


def _log_odds(proba: Array) -> Array:
    return special.logit(np.clip(proba, LEAST_PROBA, 1 - LEAST_PROBA))


def _quantiles(values: Array, weights: Array, levels: ArrayLike) -> Array:
    return np.quantile(values, np.array(levels), method="inverted_cdf", weights=weights)


def _spline(x: Array, knots: Array) -> Array:
    """A column for each knot. Their span is cubic between the knots, and straight outside."""
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    steps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, steps[:, :-1] - steps[:, -1:]])[:, : len(knots)]


def _logistic(
    design: Array, targets: Array, weights: Array, offset: Array | float
) -> tuple[Array, Array]:
    """The likeliest coefficients, and the inverse of their information."""
    shares = weights / weights.sum()

    def loss(coef: Array) -> tuple[float, Array]:
        scores = design @ coef + offset
        gradient = shares * (special.expit(scores) - targets) @ design
        return shares @ (np.logaddexp(0, scores) - targets * scores), gradient

    def hessian(coef: Array) -> Array:
        scores = design @ coef + offset
        return design.T * (shares * special.expit(scores) * special.expit(-scores)) @ design

    start = np.zeros(design.shape[1])
    coef = optimize.minimize(loss, start, method="trust-exact", jac=True, hess=hessian, tol=1e-9).x
    return coef, np.linalg.pinv(hessian(coef)) / weights.sum()
