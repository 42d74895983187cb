"""The peak and the bulk of a smooth function of one variable that is costly to evaluate."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import interpolate, special

from bayesclf._base import Array

_DEPTH = 2.0  # in nats, past which the tails are extrapolated


def find_peak(
    function: Callable[[float], float], start: float, step: float, most_steps: int = 20
) -> float:
    """Walk uphill on a grid, then take the vertex of the parabola through the top three points.

    Unlike Brent's method, the answer is a continuous function of the values, so equivalent data
    give the same answer to rounding error.
    """
    height = cache(lambda k: function(start + k * step))
    direction = 1 if height(0) < height(1) else -1
    k = max(direction, 0)
    while abs(k) < most_steps and height(k + direction) > height(k):
        k += direction
    left, top, right = height(k - 1), height(k), height(k + 1)
    bend = 2 * top - left - right if np.isfinite([left, top, right]).all() else 0.0
    shift = np.clip((right - left) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(start + (k + shift) * step)


def find_bulk(
    costly: Callable[[float], float],
    cheap: Callable[[Array], Array | float],
    start: float,
    step: float,
    most_steps: int = 20,
) -> tuple[float, float]:
    """The mean and sd of the density exp(costly + cheap), with the first interpolated on a grid."""
    values: dict[float, float] = {}
    top = -np.inf
    for counts in (range(most_steps), range(-1, -most_steps, -1)):
        if values and values[start] + cheap(np.array(start)) < top - _DEPTH:
            break
        for at in (start + step * count for count in counts):
            values[at] = costly(at)
            top = max(top, height := float(values[at] + cheap(np.array(at))))
            if not height > top - _DEPTH:
                break
    knots = sorted(at for at, value in values.items() if np.isfinite(value))
    if len(knots) < 2:
        return (knots or [start])[0], 0.0
    curve = interpolate.CubicSpline(knots, [values[at] for at in knots])
    grid = np.linspace(knots[0] - 3 * step, knots[-1] + 3 * step, 100 * (len(knots) + 5) + 1)
    inside = np.clip(grid, knots[0], knots[-1])
    mass = special.softmax(curve(inside) + curve(inside, 1) * (grid - inside) + cheap(grid))
    return float(mass @ grid), float(np.sqrt(mass @ (grid - mass @ grid) ** 2))
