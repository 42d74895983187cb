"""The scale of an additive model's surface, and whether to keep it, by EP's evidence.

Laplace's method, which weighs the other terms against one another, finds too little evidence for so
flexible a term where the classes are well separated.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._additive.informed import informed_directions
from bayesclf._additive.scales import Stage
from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.hyperprior import LogNormal
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.path import gaussian_fit
from bayesclf._linear.terms.base import side_by_side
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.peak import find_peak
from bayesclf._tables.design import Design
from bayesclf.losses import Logistic

# On the surface's sd over that of the other terms. Their scales were fitted to these labels, so the
# evidence alone would leave it too little.
_RATIO = LogNormal(0.7, 1.0)
_BY_CHANCE = 0.5  # the log evidence that choosing its sd gains on noise
_AMPLE = 2.0  # times the terms' sd, at which a direction must be faint to be left out
# Two classes' scores differ by √2 of the sd of one. Rivals are chosen for being alike, and are taken
# to differ by this share of that.
_RIVALRY = 0.5
_STEP, _MOST_STEPS = 0.6, 2  # in the log of an sd


def weighed(stage: Stage, with_surface: Stage) -> Stage:
    """``with_surface`` at the surface's best scale, if that raises the evidence."""
    curvature, at = stage.ample_curvature, slice(len(stage.scales), len(with_surface.scales))
    terms, own = stage.white, with_surface.white.columns(at)
    to_equal = np.sqrt(stage.prior_variances.sum() / with_surface.prior_variances[at].sum())
    own = Design(to_equal * own.dense())  # a surface is dense, even beside sparse terms
    terms, own = (_reduced(columns, _AMPLE**2 * curvature) for columns in (terms, own))
    without = _Path.of(stage, terms, 0).log_evidence(0.0)
    path = _Path.of(stage, _joined(terms, own), own.shape[1])

    def height(log_ratio: float) -> float:
        return path.log_evidence(log_ratio) + float(_RATIO.log_density(log_ratio))

    ratio = np.exp(find_peak(height, -1.5 * _STEP, _STEP, _MOST_STEPS))
    if not max(map(path.log_evidence, path.solved)) > without + _BY_CHANCE:
        return stage
    scales = with_surface.scales[at] * to_equal * ratio
    return with_surface.with_scales(np.append(stage.scales, scales))


def _reduced(white: Design, curvature: Array) -> Design:
    directions = informed_directions(white, curvature)
    return white if directions is None else Design(white.matrix @ directions)


@dataclass
class _Path:
    """The evidence along the log sd of the last ``count`` weights before the intercept.

    With more than two classes it is summed over pairs of rivals, whose rows follow a binary model.
    That costs a small part of the joint model's, whose matrices grow with the square of the classes.
    """

    problems: list[Linear]
    count: int
    solved: dict[float, tuple[list[Minimum], float]] = field(default_factory=dict)

    @classmethod
    def of(cls, stage: Stage, design: Design, count: int) -> Self:
        """``design`` has no intercept."""
        rows, likelihood, (n, q) = stage.rows, Binary(Logistic()), design.shape
        if is_joint := stage.linear.shape[1] > 1:
            design = design.scaled(np.full(q, _RIVALRY * np.sqrt(2)))
        design, intercept = _joined(design, Design(np.ones((n, 1)))), np.eye(1, q + 1, q)[0]
        parts = [Rows(design, rows.y, rows.weights)]
        if is_joint:
            masks = [(rows.y == a, np.isin(rows.y, (a, b))) for a, b in _rivals(stage)]
            parts = [
                Rows(design[at], likelihood.targets(is_first[at]), rows.weights[at])
                for is_first, at in masks
            ]
        precision, loc = 1 - intercept, np.zeros(q + 1)
        return cls(
            [Linear(own, likelihood, precision, loc, intercept, list) for own in parts], count
        )

    def log_evidence(self, log_sd: float) -> float:
        """Up to a constant."""
        if log_sd not in self.solved:
            precision = self.problems[0].precision.copy()
            precision[-1 - self.count : -1] = np.exp(-2 * log_sd)
            nearest = sorted(self.solved, key=lambda seen: abs(seen - log_sd))
            starts = self.solved[nearest[0]][0] if nearest else [None] * len(self.problems)
            fits, total = [], -len(self.problems) * self.count * log_sd
            for k, linear in enumerate(self.problems):
                linear = replace(linear, precision=precision)
                found = gaussian_fit(linear, starts[k], log_sd, True)
                assert isinstance(found.factor, Factor)
                total += found.factor.log_volume - found.value if found.factor.definite else -np.inf
                fits.append(replace(found, factor=None))
            self.solved[log_sd] = fits, total
        return self.solved[log_sd][1]


def _rivals(stage: Stage) -> list[tuple[int, int]]:
    """Each class with the one for which it is most often taken."""
    linear = stage.linear
    proba = special.softmax(linear.likelihood.basis.T @ linear.scores(stage.mode.x), axis=0)
    confusion = (proba * stage.rows.weights) @ proba.T
    np.fill_diagonal(confusion, -1.0)
    return sorted({(min(a, b), max(a, b)) for a, b in enumerate(confusion.argmax(axis=1).tolist())})


def _joined(first: Design, second: Design) -> Design:
    if not (first.is_sparse or second.is_sparse):
        return Design(np.hstack([first.matrix, second.matrix]))
    shifts = [np.zeros(d.shape[1]) if d.shift is None else d.shift for d in (first, second)]
    return Design(side_by_side([first.matrix, second.matrix]), np.concatenate(shifts))
