"""Fitting to Dask data. Every step is a sum over partitions of what the in-memory fit computes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, T
from bayesclf._tables.labels import (
    are_fractional,
    class_weights,
    count_rows,
    find_classes,
    read_numbers,
    warn_of_total,
)
from bayesclf._tables.levels import codes_of
from bayesclf._tables.partitions import Partitions
from bayesclf._tables.seen import Seen
from bayesclf._types import ClassWeight, Label, TableLike, Target, Weights
from bayesclf._workflow.classifier import Labelled

NO_ROWS = np.empty((0, 0)), np.empty(0, dtype=int), np.empty(0)


@dataclass(frozen=True)
class Partitioned:
    """Partitions of ``Labelled`` rows, coded by the classes of all of them."""

    parts: Partitions
    attributes: dict[str, Any]
    total_weight: float
    is_sparse: bool
    order: list[Label] | None = None  # that an ordered categorical declares

    @classmethod
    def of_numbers(cls, given: Partitions) -> "Partitioned":
        """From partitions of ``(X, y, weights)``. A regression has one class."""

        def read(X: TableLike, y: Target, weights: Weights) -> Labelled:
            numbers = read_numbers(y, n_rows := count_rows(X))
            data = Labelled.read(X, np.zeros(n_rows, dtype=int), weights, least=1)
            return replace(data, y=numbers[data.source])

        parts = given.map(lambda part: read(*part))
        attributes, totals, is_sparse, _ = _survey(
            parts.map(lambda data: replace(data, y=0 * data.source))
        )
        counts = np.concatenate(totals).sum(keepdims=True)
        known = {k: v for k, v in attributes[0].items() if k != "classes_"}
        return cls(
            parts, known | {"_seen": Seen(None, counts, counts)}, float(counts[0]), is_sparse
        )

    @classmethod
    def of_labels(cls, given: Partitions, class_weight: ClassWeight = None) -> "Partitioned":
        """From partitions of ``(X, y, weights)``."""
        parts = given.map(lambda part: Labelled.read(part[0], part[1], part[2], least=1))
        attributes, totals, is_sparse, order = _survey(parts)
        labels = np.concatenate([a["classes_"] for a in attributes])
        weights = np.concatenate(totals)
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
            is_sparse,
            order,
        )


def _survey(
    parts: Partitions,
) -> tuple[Sequence[dict[str, Any]], Sequence[Array], bool, list[Label] | None]:
    """Each partition's attributes and classes' weights, whether any is sparse, and y's order."""

    def survey(data: Labelled) -> list[Any]:
        totals, is_sparse = np.bincount(data.y, data.weights), sparse.issparse(data.table.values)
        sizes = len(data.y), are_fractional(data.weights)
        return [(data.attributes(), totals, is_sparse, data.order, *sizes)]

    found = parts.map(survey).fold(list.__add__)
    attributes, totals, kinds, orders, counts, fractional = zip(*found, strict=True)
    if any(fractional):
        warn_of_total(float(np.concatenate(totals).sum()), sum(counts))
    return (
        attributes,
        totals,
        any(kinds),
        orders[0] if orders.count(orders[0]) == len(orders) else None,
    )


def common_orders(first: dict[int, T], second: dict[int, T]) -> dict[int, T]:
    """The category orders on which two partitions agree."""
    return {j: order for j, order in first.items() if second.get(j) == order}
