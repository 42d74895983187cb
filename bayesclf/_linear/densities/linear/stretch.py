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
_STEP, _NEAR = 0.15, 0.02


def best_stretch(left_out: Callable[[float], float], n_rows: float) -> float:
    """From the leave-one-out loss at a stretch.

    Where every left-out row is classed right, that loss falls for ever. But n rows cannot vouch for
    any odds at all, so the stretch stops where a typical row's reach n².
    """
    penalty = _PENALTY + _SHARE * (loss := left_out(1.0))

    @cache
    def height(log_stretch: float) -> float:
        cost = -penalty * float(np.expm1(-_EASING * log_stretch)) / _EASING
        return -left_out(float(np.exp(log_stretch))) - cost

    if not height(_NEAR) > height(0.0):  # the usual case, which needs no search
        return 1.0
    best, log_odds = np.exp(find_peak(height, 0.0, _STEP)), -np.log(np.expm1(loss / n_rows))
    most = 2 * np.log(n_rows) / log_odds if log_odds > 0 else np.inf
    return float(max(min(best, most), 1.0))
