"""The labels behind the codes that scikit-learn's wrappers pass to ``fit`` in place of ``y``.

Those codes are 0, 1, 2 in the labels' sorted order, and look just like a user's own 0, 1, 2.
scikit-learn passes nothing that tells them apart, so the wrapper is looked for among the callers.
"""

import inspect
from collections.abc import Iterator, Sequence
from types import FrameType

import numpy as np

from bayesclf._base import Array
from bayesclf._types import Label

# Each function that recodes, and its variable whose ``classes_`` are the labels.
_RECODERS = {
    "VotingClassifier.fit": "self",
    "StackingClassifier.fit": "self",
    "BaseBagging.fit": "self",
    "cross_val_predict": "le",
}
# What they hand to parallel workers, where they are not among the callers themselves.
_JOBS = {"_fit_single_estimator", "_fit_and_predict", "_parallel_build_estimators"}


def original_labels(classes: Array, order: Sequence[Label] | None) -> Array:
    """The user's label for each of the sorted ``classes`` that ``fit`` was given."""
    if classes.dtype.kind != "i" or classes[0] < 0:
        return classes
    is_in_worker = False
    for frame in _scikit_learn_callers():
        name, variables = frame.f_code.co_qualname, frame.f_locals
        if name in _JOBS:
            is_in_worker = variables.get("method") != "predict"
        elif name in _RECODERS:
            is_in_worker = False
            labels = getattr(variables.get(_RECODERS[name]), "classes_", None)
            if labels is not None and _are_codes(classes, len(labels)):
                classes = np.asarray(labels)[classes]
    if not is_in_worker or classes.dtype.kind != "i":
        return classes
    if order is None or classes.max() != len(order) - 1:
        raise ValueError(
            "scikit-learn has recoded y as 0, 1, 2 in sorted order, and a parallel worker cannot "
            "see the labels. Pass order=[lowest, ..., highest] with just the classes that y "
            "holds, or use n_jobs=1."
        )
    return np.sort(np.asarray(order))[classes]


def _are_codes(classes: Array, count: int) -> bool:
    return classes.dtype.kind == "i" and classes.min() >= 0 and classes.max() < count


def _scikit_learn_callers() -> Iterator[FrameType]:
    """From the nearest outwards."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame
        frame = frame.f_back
