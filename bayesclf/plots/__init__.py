"""Pictures of models and studies.

Each function draws on ``ax``, or on a new figure, and returns the Axes. None calls ``show`` or
changes a setting of Matplotlib, which is imported on first use.

>>> import bayesclf as bc
>>> from matplotlib.figure import Figure
>>> coin(bc.BetaBinomial(2, 2).fit(7, trials=10), ax=Figure().subplots()).get_ylabel()
'density'
"""

from bayesclf.plots._answers import effect, explanation, importance
from bayesclf.plots._boundary import decision_boundary, perceptron_steps
from bayesclf.plots._fitting import convergence, losses, validation_curve
from bayesclf.plots._parameters import coefficients, coin
from bayesclf.plots._studies import abstention, learning_curve
from bayesclf.plots._validation import calibration, decision_curve

__all__ = [
    "abstention",
    "calibration",
    "coefficients",
    "coin",
    "convergence",
    "decision_boundary",
    "decision_curve",
    "effect",
    "explanation",
    "importance",
    "learning_curve",
    "losses",
    "perceptron_steps",
    "validation_curve",
]
