"""The peak of a smooth function of one variable that is costly to evaluate."""

from collections.abc import Callable
from functools import cache

import numpy as np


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
