"""How sure a classifier is. A point estimate cannot say, and gives NaN rather than zero width."""

from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, check_number
from bayesclf._core.predictor import ClassPredictor, Predictor, entropy
from bayesclf.errors import InferenceWarning, _warn


def lacks_spread(predictor: Predictor, what: str) -> bool:
    """Whether this is a point estimate; if so, warn that ``what`` is NaN."""
    if predictor.posterior.point:
        _warn(
            f"A point estimate has no posterior, so {what} is NaN. Fit with inference='laplace', "
            "'vi' or 'mcmc'.",
            InferenceWarning,
        )
    return predictor.posterior.point


def interval(predictor: Any, X: Matrix, prob: float) -> tuple[Array, Array]:
    check_number("prob", prob, above=0, below=1)
    if lacks_spread(predictor, "the interval"):
        classes = [predictor.n_classes] if isinstance(predictor, ClassPredictor) else []
        lower, upper = np.full((2, X.shape[0], *classes), np.nan)
        return lower, upper
    return predictor.interval(X, prob)


def latent(predictor: Any, X: Matrix) -> tuple[Array, Array]:
    mean, sd = predictor.latent(X)
    return mean, np.full_like(sd, np.nan) if lacks_spread(predictor, "the score's sd") else sd


def entropies(predictor: ClassPredictor, X: Matrix) -> Array:
    """Total, aleatoric and epistemic. The last is the draws' mutual information with the label."""
    aleatoric = total = entropy(predictor.log_proba(X))
    if lacks_spread(predictor, "the epistemic uncertainty"):
        epistemic = np.full(len(total), np.nan)
    else:
        epistemic = np.clip(predictor.information(X), 0, total)
        aleatoric = total - epistemic
    return np.column_stack([total, aleatoric, epistemic])
