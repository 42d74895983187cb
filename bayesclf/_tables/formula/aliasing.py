"""Columns that add nothing, for reasons that only the training rows show."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.coding import ONES, Block
from bayesclf._tables.formula.variables import Values

_MOST_WORK = 2e9  # rows times columns squared


def without_empty_cells(blocks: Sequence[Block], intercept: bool, values: Values) -> list[Block]:
    """Where some combinations of levels never occur, as under nesting, an interaction has columns
    that are zero or repeat earlier ones. R gives those no estimate, and here they are left out."""
    kept: list[Block] = []
    for block in blocks:
        if len(block.factors) > 1:
            count = math.prod(values.indicators[name].shape[1] - 1 for name in block.factors)
            if len(_distinct_rows(block.factors, values)) < count:
                numbers = set(map(label, block.numbers))
                earlier = [ONES] * intercept + kept
                alike = [b for b in earlier if set(map(label, b.numbers)) == numbers] + [block]
                rows = _distinct_rows(list({f: 0 for b in alike for f in b.factors}), values)
                parts = [sparse.csr_array(b.indicators(values))[rows] for b in alike]
                block = block.take(_adds(parts)[-len(block.names) :])
        kept += [block] * bool(block.names)
    return kept


def without_spanned(
    lines: Sequence[Block], fixed: Sequence[Block], intercept: bool, values: Values
) -> list[Block]:
    """The smooths' straight ``lines``, less any that the model has in other units: scale(x), say."""
    blocks = [*[ONES] * intercept, *fixed, *lines]
    ends = np.cumsum([len(block.names) for block in blocks])
    if not lines or ends[-1] >= len(values.calculate.rows):  # then any column would seem spanned
        return list(lines)
    adds = np.split(_adds([block.columns(values) for block in blocks]), ends[:-1])[-len(lines) :]
    return [line.take(kept) for line, kept in zip(lines, adds, strict=True) if kept.any()]


def _distinct_rows(factors: Sequence[str], values: Values) -> Array:
    """One row for each combination of levels that occurs."""
    each = [values.indicators[name] for name in factors]
    codes = np.column_stack([matrix @ np.arange(matrix.shape[1]) for matrix in each])
    return np.unique(codes, axis=0, return_index=True)[1]


def _adds(parts: Sequence[Matrix]) -> Array:
    """Whether each column is outside the span of those before it; if they are many, is not zero."""
    matrix = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
    peaks = abs(matrix).max(axis=0).toarray().ravel()
    adds = peaks > 0
    if matrix.shape[0] * float(adds.sum()) ** 2 > _MOST_WORK:
        return adds
    basis, rank = np.empty((adds.sum(), matrix.shape[0])), 0
    for j in np.flatnonzero(adds):
        residual = as_dense(matrix[:, [j]])[:, 0] / peaks[j]
        size = np.linalg.norm(residual)
        for _ in range(2):  # a second pass removes what rounding left
            residual -= (basis[:rank] @ residual) @ basis[:rank]
        adds[j] = np.linalg.norm(residual) > 1e-10 * size
        if adds[j]:
            basis[rank], rank = residual / np.linalg.norm(residual), rank + 1
    return adds
