"""The estimators that a study compares."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from bayesclf import inference as engines
from bayesclf._base import Array
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._programs.estimator import NumPyroClassifier
from bayesclf._tables.labels import count_rows, find_classes, name_of, read_labels
from bayesclf._types import Label, TableLike, Target
from bayesclf._workflow.estimator import Estimator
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
    if not isinstance(ours, Estimator):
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


def fit_weighted(
    model: BaseEstimator, X: TableLike, y: Target | None, weights: Array | None
) -> BaseEstimator:
    """In a pipeline the weights go to the last step."""
    path, last = "", model
    while isinstance(last, Pipeline):
        path, last = f"{path}{last.steps[-1][0]}__", last[-1]
    path *= not get_config()["enable_metadata_routing"]
    return model.fit(X, y, **({} if weights is None else {f"{path}sample_weight": weights}))


def fit_describing(
    model: BaseEstimator,
    X: TableLike,
    y: Target | None,
    positive: Label = None,
    weights: Array | None = None,
) -> BaseEstimator:
    """A fitted copy. Given ``positive``, one of two labels, its coefficients describe that class."""
    if positive is None:
        return fit_weighted(clone(model), X, y, weights)
    classes, codes = find_classes(read_labels(y, count_rows(X)))
    if len(classes) != 2 or positive not in classes.tolist():
        raise ValueError(
            f"The positive class must be one of two; got {positive!r}, and the classes are "
            f"{_listing(classes)}."
        )
    if classes.tolist()[1] == positive:
        return fit_weighted(clone(model), X, y, weights)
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
    fitted = fit_weighted(flipped, X, 1 - codes, weights)
    last = final_step(fitted)
    last.classes_ = classes[::-1].copy()
    if isinstance(last, Estimator) and last._seen is not None:
        last._seen = replace(last._seen, outcome=name_of(y))
    return fitted
