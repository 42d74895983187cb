"""The estimators that a study compares."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from bayesclf import inference as engines
from bayesclf._base import Array
from bayesclf._linear.classifier import LossClassifier
from bayesclf._linear.ordinal import OrdinalRegression
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._tables.labels import find_classes, read_labels
from bayesclf._types import Label, Target
from bayesclf._workflow.classifier import Classifier
from bayesclf.errors import _listing
from bayesclf.losses import MarginLoss


def candidates(models: Any, inference: Any, seed: int) -> dict[str, Any]:
    """Unfitted, seeded copies by name."""
    if isinstance(inference, str | engines.Engine):
        inference = [inference]
    if not isinstance(models, Mapping):
        found = _by_engine(_copy(models, seed), inference)
        if not found and inference is not None:
            raise ValueError(f"{type(models).__name__} has no inference to vary, or none is given.")
        return found or {type(final_step(models)).__name__: _copy(models, seed)}
    if not models:
        raise ValueError("models is empty. Pass an estimator, or a dict of named estimators.")
    found = {}
    for name, model in models.items():
        model = _copy(model, seed)
        variants = {} if inference is None else _by_engine(model, inference)
        found |= {f"{name}, {key}": value for key, value in variants.items()} or {str(name): model}
    return found


def labels_for(model: BaseEstimator, labels: Array, order: list[Label] | None) -> Target:
    """Plain ones, but for a model that uses the ``order`` that ``y`` declared."""
    uses_order = isinstance(final_step(model), OrdinalRegression | NumPyroClassifier)
    return pd.Categorical(labels, order, ordered=True) if order and uses_order else labels


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def _copy(model: Any, seed: int) -> Any:
    if not (hasattr(model, "fit") and hasattr(model, "get_params")) or isinstance(model, type):
        raise ValueError(
            f"compare takes scikit-learn classifiers or a dict of them; got {model!r}."
        )
    model = clone(model)
    if isinstance(ours := final_step(model), LossClassifier) and ours._no_probabilities():
        ours.set_params(probability=True)
    unseeded = [
        k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def _by_engine(model: Any, inference: Any) -> dict[str, Any]:
    ours = final_step(model)
    if not isinstance(ours, Classifier):
        return {}
    if inference is None:
        traits = ours._traits()
        inference = engines._supported(traits)
        automatic = engines._automatic(traits)
        inference += [] if automatic == type(automatic)() else ["auto"]
    found = {}
    for engine in inference:
        engines._read(engine, ours._traits())  # an unknown name is a mistake, not a failed fit
        variant = clone(model)
        final_step(variant).set_params(inference=engine)
        found[engine if isinstance(engine, str) else repr(engine)] = variant
    return found


def fit_describing(model: Any, X: Any, y: Any, positive: Any = None) -> Any:
    """A fitted copy. Given ``positive``, one of two labels, its coefficients describe that class."""
    if positive is None:
        return clone(model).fit(X, y)
    classes, codes = find_classes(read_labels(y, len(y)))
    if len(classes) != 2 or positive not in classes.tolist():
        raise ValueError(
            f"The positive class must be one of two; got {positive!r}, and the classes are "
            f"{_listing(classes)}."
        )
    if classes.tolist()[1] == positive:
        return clone(model).fit(X, y)
    flipped = clone(model)
    # Arguments that speak of the classes keep their meaning only if the classes keep their order.
    own = (last := final_step(flipped)).get_params()
    given = [own.get(name) for name in ("class_weight", "class_prior", "prior")]
    means = [value for name, value in own.items() if name.endswith("__loc")]
    if (
        any(isinstance(value, Mapping | list) for value in given)
        or any(means)
        or (isinstance(last, LossClassifier) and not isinstance(last._loss(), MarginLoss))
    ):
        raise ValueError(
            f"This model's arguments are written for class {classes.tolist()[1]!r}, "
            f"so it cannot describe {positive!r}."
        )
    fitted = flipped.fit(X, 1 - codes)
    final_step(fitted).classes_ = classes[::-1].copy()
    return fitted
