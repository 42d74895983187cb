"""Functions of whole estimators."""

from typing import Any

import numpy as np

from bayesclf._base import Array, check_number, generator
from bayesclf._core.results import BayesFactor
from bayesclf._types import ArvizData, RandomState, TableLike
from bayesclf._workflow.estimator import Estimator
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn


def bayes_factor(a: Estimator, b: Estimator) -> BayesFactor:
    """How much better fitted model ``a`` predicted the data than ``b``, as a log ratio of evidence.

    Both must be fitted to the same labels and weights, in the same order. A flat intercept counts
    as density 1, which cancels only between models with the same link and classes.

    >>> import bayesclf as bc
    >>> fair, unknown = bc.BetaBinomial(500, 500).fit(9, 10), bc.BetaBinomial().fit(9, 10)
    >>> round(bayes_factor(unknown, fair).log_value, 2)
    2.2
    """
    if reason := _ours(a)._no_likelihood() or _ours(b)._no_likelihood():
        raise UnsupportedError(f"There is no evidence to compare: {reason}")
    first, second = (_ours(model)._kept("bayes_factor") for model in (a, b))
    scopes = first.model.evidence_scope, second.model.evidence_scope
    if scopes[0] != scopes[1]:
        raise UnsupportedError(
            f"These evidences cannot be compared. One is of {scopes[0]}, and the other of "
            f"{scopes[1]}. Both must describe the same data, and improper parts must cancel: give a "
            "flat intercept an "
            "intercept_prior; or compare the predictions with LOO."
        )
    sums = a._checksums(first), b._checksums(second)
    same_rows = sums[0].shape == sums[1].shape and np.allclose(*sums, rtol=1e-9, atol=0)
    if not (_same_labels(a, b) and _same_masks(a, b) and same_rows):
        raise UnsupportedError(
            "The two models were fitted to different data. A Bayes factor needs the same labels "
            "and weights, class weights and masks included, in the same order."
        )
    one, other = a.log_evidence(), b.log_evidence()
    if "elbo" in (one.method, other.method):
        _warn(
            "An ELBO is only a lower bound on the evidence, so this ratio may err either way. Use "
            "inference='mcmc' to be sure.",
            InferenceWarning,
        )
    elif any(e.method == "laplace" and not m.check().ok for e, m in ((one, a), (other, b))):
        _warn(
            "A Laplace fit fails its check(), so this ratio may be off by more than its se. Use "
            "inference='mcmc'.",
            InferenceWarning,
        )
    return BayesFactor(one.value - other.value, float(np.hypot(one.se, other.se)))


def prior_predictive(
    model: Estimator,
    X: TableLike | int | None = None,
    *,
    draws: int = 1000,
    n_classes: int = 2,
    random_state: RandomState = None,
) -> ArvizData:
    """What ``model`` predicts for the rows ``X`` before any fit, in ArviZ's own type.

    The group "prior" holds the parameters. "prior_predictive" holds simulated labels ``y``, as
    class indices, and their ``probability``: of the second of two classes, or of each of more.
    A learned scale is drawn from its hyperprior. Every prior must be proper, the intercept's too.

    Parameters
    ----------
    X : the rows; for a ``BetaBinomial``, the number of flips.
    n_classes : for a model that learns it from the labels.
    random_state : defaults to the model's.
    """
    check_number("draws", draws, at_least=1, whole=True)
    check_number("n_classes", n_classes, at_least=2, whole=True)
    rng = generator(_ours(model).random_state if random_state is None else random_state)
    return _ours(model)._prior_predictive(X, n_classes, draws, rng)


def _ours(model: Any) -> Estimator:
    if not isinstance(model, Estimator):
        raise UnsupportedError(f"This needs a probabilistic bayesclf estimator; got {model!r}.")
    return model


def _same_labels(first: Estimator, second: Estimator) -> bool:
    (y, weights), (other_y, other_weights) = _runs(first), _runs(second)
    return np.array_equal(y, other_y) and np.allclose(weights, other_weights, rtol=1e-9, atol=0)


def _same_masks(first: Estimator, second: Estimator) -> bool:
    """Other rows may happen to have the same labels."""
    one, other = (np.flatnonzero(m._counted(m._kept("bayes_factor")) == 0) for m in (first, second))
    return not (len(one) and len(other)) or np.array_equal(one, other)


def _runs(model: Estimator) -> tuple[Array, Array]:
    """The labels with neighbouring repeats merged, so that weights and repeated rows look alike."""
    weights = model._counted(training := model._kept("bayes_factor"))
    y, weights = training.y[weights > 0], weights[weights > 0]
    starts = np.flatnonzero(np.diff(y, prepend=np.nan) != 0)
    return y[starts], np.add.reduceat(weights, starts)
