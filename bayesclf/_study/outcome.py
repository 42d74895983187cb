"""A study's labels, where they are left to the candidates' formulas."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from bayesclf._base import Array
from bayesclf._tables.blocks import as_dense, check_size
from bayesclf._tables.formula.arithmetic import spelled
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.outcome import Outcome
from bayesclf._tables.labels import declared_order
from bayesclf._tables.table import read_table
from bayesclf._types import TableLike, Target
from bayesclf.errors import _listing


def from_formulas(models: object, X: TableLike) -> tuple[TableLike, Target, Array]:
    """``X`` and ``y``, with a row for each trial where the outcome is counts; and those rows' places."""
    given = models.values() if isinstance(models, Mapping) else [models]
    texts = [getattr(model, "formula", None) for model in given]
    formulas = [Formula.read(text) for text in texts if text is not None]
    sides = [(spelled(formula.left), formula) for formula in formulas if formula.left]
    if not sides:
        raise ValueError("compare needs y, or a model whose formula has a left side.")
    if len(dict(sides)) > 1:
        raise ValueError(f"The formulas have different outcomes: {_listing(dict(sides))}. Pass y.")
    table = read_table(X)
    outcome, everything = Outcome.of(sides[0][1], table), np.arange(table.shape[0])
    rows, y, counts = outcome.observations(everything, {}, np.ones(len(everything)))
    if len(sides) < len(texts):  # the other candidates would take the outcome for a predictor
        frame = table.values if table.is_frame else pd.DataFrame(as_dense(table.values))
        X = frame.set_axis(table.names, axis=1).drop(columns=list(outcome.table.names))
    if not outcome.left.calls("p"):
        order = declared_order(outcome.column)
        return X, pd.Categorical(y, order, ordered=True) if order else y, everything
    what = f"A row for each of {counts.sum():,.0f} trials"
    check_size(counts.sum() * table.shape[1], what, "Compare the fits by LOO instead.", most=1e8)
    rows, y = (np.repeat(values, counts.astype(int)) for values in (rows, y))
    return _safe_indexing(X, rows), y, rows
