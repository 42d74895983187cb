"""A penalised spline as a term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import interpolate

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.base import Term, column
from bayesclf._numerics.linalg import inverse_root

KNOTS = 10


@dataclass(frozen=True)
class Smooth(Term):
    """A natural cubic spline's departure from a straight line, times any ``by`` - ``center``.

    The sum of its squared weights is proportional to ∫ f''², so its sd is its roughness. That sd
    is also the typical size of the departure, over the training rows. Past the outer knots it is
    straight.
    """

    x: int
    by: int | None
    knots: Array
    heights: Array  # (knots, weights)
    center: float = 0.0

    @property
    def width(self) -> int:
        return self.heights.shape[1]

    def features(self, X: Matrix) -> Matrix:
        basis = _natural(self.knots, self.heights, column(X, self.x))
        return basis if self.by is None else basis * (column(X, self.by) - self.center)[:, None]

    def reads(self) -> Sequence[tuple[int, ...]]:
        return [(self.x,) if self.by is None else (self.x, self.by)] * self.width


def spline_basis(x: Array, weights: Array, count: int | None) -> tuple[Array, Array]:
    """Up to ``count`` knots at quantiles of the distinct values, and each function's heights there."""
    distinct = np.unique(x)
    knots = np.quantile(distinct, np.linspace(0, 1, min(count or KNOTS, len(distinct))))
    places = (knots - knots[0]) / (knots[-1] - knots[0])
    gaps = np.diff(places)
    # f'' is piecewise linear and zero at the ends, and this is ∫ f''² in its inner values.
    beside = np.diag(gaps[1:-1] / 6, 1)
    roughness = np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T
    bends = np.pad(inverse_root(np.linalg.cholesky(roughness)), ((1, 1), (0, 0)))
    heights = interpolate.make_interp_spline(places, bends, k=1).antiderivative(2)(places)

    root = np.sqrt(weights / weights.sum())[:, None]
    line = np.column_stack([np.ones(len(knots)), places])
    at_rows = root * _natural(knots, np.hstack([line, heights]), x)
    fitted = np.linalg.lstsq(at_rows[:, :2], at_rows[:, 2:])[0]
    # Turned so that the functions are orthogonal over the rows too, the smoothest first.
    left = at_rows[:, 2:] - at_rows[:, :2] @ fitted
    squares, turn = np.linalg.eigh(left.T @ left)
    heights = (heights - line @ fitted) @ turn[:, ::-1] / np.sqrt(squares.sum())
    return knots, heights * np.where(heights[0] < 0, -1, 1)


def _natural(knots: Array, heights: Array, x: Array) -> Array:
    span = knots[-1] - knots[0]
    spline = interpolate.CubicSpline((knots - knots[0]) / span, heights, bc_type="natural")
    inside = np.clip(places := (x - knots[0]) / span, 0, 1)
    return spline(inside) + (places - inside)[:, None] * spline(inside, 1)
