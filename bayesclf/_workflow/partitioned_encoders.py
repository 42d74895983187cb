"""Reading Dask data by a formula, and learning its encoder."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.outcome import observed
from bayesclf._tables.formula.structure import Structure
from bayesclf._tables.partitions import Partitions
from bayesclf._tables.table import Table, is_boolean, is_numeric
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import ClassWeight
from bayesclf._workflow.classifier import Labelled
from bayesclf._workflow.partitioned import Partitioned, common_orders

_Learned = tuple[Encoder, float, dict[int, list[object]]]  # with its weight and category orders
_SAMPLED_ROWS = 100_000


def read_partitions(
    given: tuple[Any, Any, Any], formula: Formula | None, numeric: bool, class_weight: ClassWeight
) -> Partitioned:
    """From the arguments of ``fit``."""
    if formula is None or given[1] is not None:
        parts = Partitions.of(*given)
    else:
        parts = Partitions.of(*given, needs_y=False)
        parts = parts.map(lambda part: observed(formula, part[0], part[2], {}, numeric))
    return Partitioned.of_numbers(parts) if numeric else Partitioned.of_labels(parts, class_weight)


def learn_encoder(data: Partitioned, categorical: object) -> Encoder:
    def learn(part: Labelled) -> _Learned:
        encoder = Encoder.learn(part.table, part.weights, categorical, "error", partial=True)
        return encoder, part.weights.sum(), part.table.orders

    def merge(a: _Learned, b: _Learned) -> _Learned:
        weight, orders = a[1] + b[1], common_orders(a[2], b[2])
        return a[0].merged(b[0], b[1] / weight, orders), weight, orders

    return data.parts.map(learn).fold(merge)[0]


def stand_in(data: Partitioned, formula: Formula, categorical: object) -> TrainingRows:
    """Rows from which to learn a formula's encoder: a sample, weighted to stand for all, and a row
    from each cell of each term."""
    most = max(_SAMPLED_ROWS // len(data.parts.parts), 100)

    def some(part: Labelled) -> list[tuple[Table, Array]]:
        table, shares = part.table, np.zeros(len(part.y))
        sample = np.random.default_rng(0).permutation(len(shares))[:most]
        for names in _factor_sets(table, formula, categorical):
            cells = pd.DataFrame({name: table.column(table.names.index(name)) for name in names})
            shares[~cells.duplicated().to_numpy()] = 1.0
        shares[sample] = len(shares) / len(sample)
        return [(table.take(kept := np.flatnonzero(shares)), (shares * part.weights)[kept])]

    tables, weights = zip(*data.parts.map(some).fold(list.__add__), strict=True)
    join = pd.concat if tables[0].is_frame else np.vstack
    table, totals = (
        Table(join([own.values for own in tables]), tables[0].given_names),
        np.hstack(weights),
    )
    rows = TrainingRows.read(table, np.zeros(len(totals)), None, formula, "error")
    return replace(rows, weights=totals, repeats=totals)


def _factor_sets(table: Table, formula: Formula, categorical: object) -> set[frozenset[str]]:
    """The factors that meet in each term."""
    factors = {table.names[j] for j in table.positions(categorical, "categorical")}
    terms = Structure.of(formula, table.names).fixed
    for variable in {variable for term in terms for variable in term}:
        if variable.is_factor:
            factors.add(variable.column.text)
        elif variable.node.kind == "name":
            cells = table.column(table.names.index(name := variable.node.text))
            factors |= {name} if is_boolean(cells) or not is_numeric(cells, name) else set()
    named = ({name.text for variable in term for name in variable.node.names()} for term in terms)
    return {frozenset(own & factors) for own in named if own & factors}
