"""Fitting to Dask data. Every step is a sum over partitions of what the in-memory fit computes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from bayesclf._base import generator
from bayesclf._data.encoding import Encoder
from bayesclf._data.labels import class_weights, find_classes
from bayesclf._data.moments import Moments
from bayesclf._data.partitions import Partitions, refuse
from bayesclf._data.table import codes_of
from bayesclf._estimators.classifier import Labelled
from bayesclf._fitting.fit import Training, fit
from bayesclf._fitting.linear import LinearFitter
from bayesclf._models.linear.model import LinearModel, class_response
from bayesclf._models.naive_bayes.columns import Columns, Profile
from bayesclf._problems.linear import MOST_DENSE, PartitionedRows
from bayesclf.inference import Engine

_NO_ROWS = np.empty((0, 0)), np.empty(0, dtype=int), np.empty(0)


@dataclass(frozen=True)
class Spread:
    """Partitions of ``Labelled`` rows, coded by the classes of all of them."""

    parts: Partitions
    attributes: dict[str, Any]
    total_weight: float
    is_sparse: bool

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, class_weight: Any = None) -> "Spread":
        parts = Partitions.of(X, y, sample_weight).map(
            lambda part: Labelled.read(part[0], part[1], part[2], least=1)
        )

        def survey(data: Labelled) -> list[Any]:
            return [
                (
                    data.attributes(),
                    np.bincount(data.y, data.weights),
                    sparse.issparse(data.table.values),
                )
            ]

        attributes, totals, kinds = zip(*parts.map(survey).fold(list.__add__), strict=True)
        labels = np.concatenate([a["classes_"] for a in attributes])
        weights = np.concatenate(totals)
        factors = class_weights(class_weight, labels, weights)
        classes = find_classes(labels[factors > 0])[0]
        by_class = np.zeros(len(classes) + 1)  # the last stands for a class of weight zero
        by_class[codes_of(pd.Series(labels), classes.tolist())] = factors

        def recoded(data: Labelled) -> Labelled | None:
            codes = codes_of(pd.Series(data.classes), classes.tolist())[data.y]
            kept = np.flatnonzero(codes >= 0)
            table = data.table if len(kept) == len(codes) else data.table.take(kept)
            found = Labelled(
                table, codes[kept], (data.weights * by_class[codes])[kept], classes, kept
            )
            return found if len(kept) else None

        return cls(
            parts.map(recoded),
            attributes[0] | {"classes_": classes},
            float(weights @ factors),
            any(kinds),
        )


def fit_linear(estimator: Any, data: Spread, engine: Engine) -> tuple[Encoder, Any, Training]:
    loss, spec, n_classes = estimator._loss(), estimator._spec(), len(data.attributes["classes_"])
    obstacles = {
        "A kernel": estimator.kernel is not None,
        f"{engine!r}": engine._needs_covariance or engine.backend != "auto",
        f"{loss!r}": not loss.likelihood,
        "This prior": engine._uses_prior and not all(prior._gaussian for prior in spec.families),
        "A multiclass reduction": n_classes > 2 and estimator._reduction() is not None,
        "The median for missing='impute'": estimator.missing == "impute",
    }
    if any(obstacles.values()):
        raise refuse(next(what for what, found in obstacles.items() if found))
    options = estimator.categorical, estimator.missing

    def learn(part: Labelled) -> tuple[Encoder, float, Any]:
        return (
            Encoder.learn(part.table, part.weights, *options, partial=True),
            part.weights.sum(),
            part.table.orders,
        )

    def merge(a: Any, b: Any) -> Any:
        weight, orders = a[1] + b[1], _common(a[2], b[2])
        return a[0].merged(b[0], b[1] / weight, orders), weight, orders

    encoder = data.parts.map(learn).fold(merge)[0]
    encoded = data.parts.map(lambda part: (encoder.transform(part.table), part.y, part.weights))
    moments = encoded.map(lambda part: Moments.of(part[0], part[2])).fold(Moments.merged)
    columns = estimator._described(encoder, engine, data.is_sparse)
    response = class_response(loss, n_classes, columns["spec"])
    if (len(moments.mean) + 1) * response.n_scores > MOST_DENSE:
        raise refuse(f"A model of over {MOST_DENSE:,} parameters")
    weights = np.array([data.total_weight])
    model = LinearModel.of(
        None, weights, response=response, most_span=0, moments=moments, **columns
    )
    rows: Any = PartitionedRows(encoded.map(lambda part: model.rows(*part)), data.total_weight)
    fitter = LinearFitter(
        loss, columns, engine, estimator.inference == "auto", generator(estimator.random_state)
    )
    return encoder, *fitter.finish(model, rows, *_NO_ROWS)


def fit_naive_bayes(estimator: Any, data: Spread, engine: Engine) -> tuple[Columns, Any, Training]:
    classes = data.attributes["classes_"]
    families = estimator.families
    count = clone(estimator)._count

    def survey(part: Labelled) -> tuple[Columns, dict[int, Profile]]:
        return Columns.survey(part.table, part.y, part.weights, len(classes), families)

    def merge(a: Any, b: Any) -> Any:
        return a[0].widest(b[0]), {j: profile + b[1][j] for j, profile in a[1].items()}

    columns = Columns.settled(*data.parts.map(survey).fold(merge))
    if columns.levels:
        unfilled = columns
        parts = data.parts.map(lambda part: (unfilled.extended(part.table), part.table.orders))
        columns = parts.fold(
            lambda a, b: (a[0].merged(b[0], orders := _common(a[1], b[1])), orders)
        )[0]
    counted = data.parts.map(
        lambda part: count(columns.transform(part.table), part.y, part.weights, columns, classes)
    )
    model = counted.fold(lambda a, b: b.including(a, np.arange(len(classes))))
    return columns, *fit(model, engine, *_NO_ROWS, generator(estimator.random_state))


def _common(first: dict[int, Any], second: dict[int, Any]) -> dict[int, Any]:
    """The category orders on which two partitions agree."""
    return {j: order for j, order in first.items() if second.get(j) == order}
