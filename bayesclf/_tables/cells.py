"""Sums of a function over the observed cells of a matrix, never making a sparse one dense.

A function takes cell values and parameters, and works elementwise. For a sparse matrix it is
evaluated at zero once per column. That value can be vast, as for a timestamp, so it is never added
only to be taken away again.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import all_finite, map_rows, row_blocks, width_of

CellFunction = Callable[..., Array]


def class_totals(X: Matrix, members: Matrix, function: CellFunction, *parameters: Array) -> Array:
    """Σ_i weight_i function(x_ij, parameters[y_i, j]), as (classes, columns).

    ``members`` is a CSR array (rows, classes) that holds each row's weight in its class's column.
    """
    (n, d), k = X.shape, members.shape[1]
    total, is_sparse = np.zeros((k, d)), sparse.issparse(X)
    stored, stored_weight = np.zeros((2, k * d * is_sparse))
    for rows in row_blocks(n, width_of(X), cells=max(200_000, 4 * k * d)):
        block, y, weights = X[rows], members.indices[rows], members.data[rows]
        if not is_sparse:
            values = function(block, *(p[y] for p in parameters))
            total += members[rows].T @ (
                values if all_finite(block) else np.where(np.isnan(block), 0.0, values)
            )
            continue
        lengths = np.diff(block.indptr)
        cell = np.repeat(y.astype(np.int64) * d, lengths) + block.indices
        own = [p.ravel()[cell] for p in parameters]
        values = np.where(np.isnan(block.data), 0.0, function(block.data, *own))
        weights = np.repeat(weights, lengths)
        total += np.bincount(cell, values * weights, k * d).reshape(k, d)
        stored += np.bincount(cell, minlength=k * d)
        stored_weight += np.bincount(cell, weights, k * d)
    if is_sparse:
        has_zeros = stored.reshape(k, d) < np.bincount(members.indices, minlength=k)[:, None]
        zeros = members.sum(axis=0)[:, None] - stored_weight.reshape(k, d)
        total += np.where(has_zeros, zeros * function(np.zeros((1, d)), *parameters), 0.0)
    return total


def row_totals(X: Matrix, function: CellFunction, *parameters: Array) -> Array:
    """Σ_j function(x_ij, parameters[..., j]), as (rows, ...). A missing cell adds nothing."""
    lead, d = parameters[0].shape[:-1], X.shape[1]
    if not sparse.issparse(X):
        return map_rows(
            lambda X: by_cell(X, function, *parameters).sum(axis=-1), X, 10 * d * int(np.prod(lead))
        )
    at_zero = function(np.zeros(d), *parameters)
    vast = np.abs(at_zero).reshape(-1, d).max(axis=0, initial=0) > 1e6
    if vast.any():
        own, rest = ([p[..., which] for p in parameters] for which in (vast, ~vast))
        found = map_rows(lambda X: row_totals(X.toarray(), function, *own), X[:, vast], vast.sum())
        return found if vast.all() else found + row_totals(X[:, ~vast], function, *rest)
    base = at_zero.sum(axis=-1)

    def total(block: Matrix) -> Array:
        j = block.indices
        values = function(block.data, *(p[..., j] for p in parameters))
        values = np.where(np.isnan(block.data), 0.0, values) - at_zero[..., j]
        adder = sparse.csr_array(
            (np.ones(len(j)), np.arange(len(j)), block.indptr), (block.shape[0], len(j))
        )
        return base + (adder @ values.reshape(base.size, len(j)).T).reshape(-1, *lead)

    return map_rows(total, X, 4 * width_of(X) * int(np.prod(lead)))


def by_cell(X: Array, function: CellFunction, *parameters: Array) -> Array:
    """The terms of ``row_totals`` for a dense matrix, as (rows, ..., columns)."""
    x = X.reshape(len(X), *[1] * (parameters[0].ndim - 1), X.shape[1])
    missing = np.isnan(x)
    if not missing.any():
        return function(x, *parameters)
    return np.where(missing, 0.0, function(np.where(missing, 0.0, x), *parameters))
