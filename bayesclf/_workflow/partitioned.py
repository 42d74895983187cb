"""Fitting to Dask data. Every step is a sum over partitions of what the in-memory fit computes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import T
from bayesclf._tables.labels import are_fractional, class_weights, find_classes, warn_of_total
from bayesclf._tables.levels import codes_of
from bayesclf._tables.partitions import Partitions
from bayesclf._tables.seen import Seen
from bayesclf._types import ClassWeight, TableLike, Target, Weights
from bayesclf._workflow.classifier import Labelled

NO_ROWS = np.empty((0, 0)), np.empty(0, dtype=int), np.empty(0)


@dataclass(frozen=True)
class Partitioned:
    """Partitions of ``Labelled`` rows, coded by the classes of all of them."""

    parts: Partitions
    attributes: dict[str, Any]
    total_weight: float
    is_sparse: bool

    @classmethod
    def read(
        cls,
        X: TableLike,
        y: Target | None,
        sample_weight: Weights,
        class_weight: ClassWeight = None,
    ) -> "Partitioned":
        parts = Partitions.of(X, y, sample_weight).map(
            lambda part: Labelled.read(part[0], part[1], part[2], least=1)
        )

        def survey(data: Labelled) -> list[Any]:
            return [
                (
                    data.attributes(),
                    np.bincount(data.y, data.weights),
                    sparse.issparse(data.table.values),
                    (len(data.y), are_fractional(data.weights)),
                )
            ]

        attributes, totals, kinds, sizes = zip(*parts.map(survey).fold(list.__add__), strict=True)
        labels = np.concatenate([a["classes_"] for a in attributes])
        weights = np.concatenate(totals)
        if any(is_fractional for _, is_fractional in sizes):
            warn_of_total(float(weights.sum()), sum(count for count, _ in sizes))
        factors = class_weights(class_weight, labels, weights)
        classes = find_classes(labels[factors > 0])[0]
        by_class = np.zeros(len(classes) + 1)  # the last stands for a class of weight zero
        by_class[codes_of(pd.Series(labels), classes.tolist())] = factors

        places = codes_of(pd.Series(labels), classes.tolist())
        counts = np.bincount(places[places >= 0], weights[places >= 0])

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
            attributes[0]
            | {"classes_": classes, "_seen": Seen(None, counts, counts * by_class[:-1])},
            float(weights @ factors),
            any(kinds),
        )


def common_orders(first: dict[int, T], second: dict[int, T]) -> dict[int, T]:
    """The category orders on which two partitions agree."""
    return {j: order for j, order in first.items() if second.get(j) == order}
