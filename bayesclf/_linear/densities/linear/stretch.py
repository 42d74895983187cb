"""One factor on the mean that ``predict_proba`` uses, against timid predictions.

On text and other well-separated data, margins are far wider than a Normal prior expects, and the
posterior predictive is too timid at every scale. The factor c ≥ 1 maximises the leave-one-out log
score, less a penalty. So it is exactly 1 on ordinary data, and leaves 1 continuously.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesclf._numerics.peak import find_peak

# The penalty's slope in log c at first, in nats and as a share of the whole loss. Without the share,
# enough rows would turn any slight error of leave-one-out into a stretch.
_PENALTY, _SHARE = 5.5, 0.04
_EASING = 1.5  # the power of 1 / c by which that slope falls, once a stretch is plainly needed
_SPREAD = (
    0.5  # of a Normal prior on log c, which bounds it where every left-out row is classed right
)
_STEP, _NEAR = 0.15, 0.02


def best_stretch(left_out: Callable[[float], float]) -> float:
    """From the leave-one-out loss at a stretch."""
    penalty = _PENALTY + _SHARE * left_out(1.0)

    @cache
    def height(log_stretch: float) -> float:
        cost = -penalty * float(np.expm1(-_EASING * log_stretch)) / _EASING
        return -left_out(float(np.exp(log_stretch))) - cost - (log_stretch / _SPREAD) ** 2 / 2

    if not height(_NEAR) > height(0.0):  # the usual case, which needs no search
        return 1.0
    return float(np.exp(max(find_peak(height, 0.0, _STEP), 0.0)))
