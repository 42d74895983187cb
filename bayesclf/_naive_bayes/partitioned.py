"""Naive Bayes on Dask data: counts, added up over the partitions."""

from typing import Any

import numpy as np
from sklearn.base import clone

from bayesclf._base import generator
from bayesclf._naive_bayes.columns import Columns, Profile
from bayesclf._workflow.classifier import Labelled
from bayesclf._workflow.partitioned import NO_ROWS, Partitioned, common_orders
from bayesclf._workflow.training import Training, fit
from bayesclf.inference import Engine


def fit_naive_bayes(
    estimator: Any, data: Partitioned, engine: Engine
) -> tuple[Columns, Any, Training]:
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
            lambda a, b: (a[0].merged(b[0], orders := common_orders(a[1], b[1])), orders)
        )[0]
    counted = data.parts.map(
        lambda part: count(columns.transform(part.table), part.y, part.weights, columns, classes)
    )
    model = counted.fold(lambda a, b: b.including(a, np.arange(len(classes))))
    return columns, *fit(model, engine, *NO_ROWS, generator(estimator.random_state))
