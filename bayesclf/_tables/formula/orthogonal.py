"""A formula's columns with the terms that they contain taken out.

The product of ``year`` and a treatment is all but a multiple of the treatment, so a prior per sd of
that column forbids the interaction. What is left once the treatment and the year are taken out is
the same for any origin and unit of the year, and for any spelling of the model.

A column is a *product* of numbers and two-level factors, within a *cell* of the other factors. The
product is replaced by its residual on the lower products that the formula has in that cell. Cells
are left as indicators, so that a factor of many levels stays sparse.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.arithmetic import powers
from bayesclf._tables.formula.coding import Block
from bayesclf._tables.moments import Moments

Product = frozenset[tuple[str, int]]  # variables, each with its power
Cell = frozenset[tuple[str, int]]  # factors, each with a level other than its first

_ONE: Product = frozenset()
_ROUNDING = 1e-14  # a residual this small beside its column is none at all


@dataclass(frozen=True)
class Recoding:
    """New columns are the coded ones times ``matrix``, and coefficients are ``matrix`` times the new
    columns' weights. Those that are ``tied`` have their prior per ``units``."""

    matrix: sparse.csr_array
    units: Array
    tied: Array


def orthogonal(
    blocks: Sequence[Block],
    n_levels: Mapping[str, int],
    X: Matrix,
    weights: Array,
    intercept: bool,
    tied: Array,
) -> Recoding | None:
    """Of the ``blocks``' columns ``X``, among those marked in ``tied``. None where nothing changes.

    ``intercept`` says that the model has one beside these columns.
    """
    keys = [key for block in blocks for key in _keys(block, n_levels)]
    against_first = _against_first(blocks, tied)
    places = {key: j for j, key in reversed([*enumerate(keys)])}
    by_column = sparse.csc_array(X) if sparse.issparse(X) else X

    def values(own: Product) -> Array:
        if own == _ONE:
            return np.ones(len(weights))
        parts = against_first[:, [places[own, Cell()]]]
        return as_dense(by_column[:, parts.indices]).sum(axis=1)

    def is_held(own: Product, cell: Cell) -> bool:
        if not own and not cell and intercept:
            return True
        has_values = not own or (own, Cell()) in places
        return has_values and (own, cell) in places and tied[places[own, cell]]

    @cache
    def range_over_sd(variable: str) -> float:
        if ((own := Product({(variable, 1)})), Cell()) not in places:
            return 1.0
        moments = Moments.of(values(own)[:, None], weights)
        return float(moments.spread[0] / moments.sd[0]) if moments.sd[0] else 1.0

    @cache
    def residual(own: Product, lower: tuple[Product, ...]) -> tuple[Array, float]:
        slopes, sd = _regression(values(own), [*map(values, lower)], weights)
        return slopes, sd * float(np.prod([range_over_sd(variable) for variable, _ in own]))

    changes, lowers = [], {}
    for j in np.flatnonzero(tied).tolist():
        own, cell = keys[j]
        if own and (own, Cell()) in places:
            lowers[j] = tuple(part for part in _divisors(own) if is_held(part, cell))
            changes += [(j, k) for k, part in enumerate(lowers[j]) if (part, cell) in places]
    if not changes and against_first.nnz == len(keys):
        return None

    moments = Moments.of(X @ against_first, weights)
    units = moments.spread if intercept else np.where(moments.sd > 0, moments.spread, 1.0)
    for j, lower in lowers.items():
        units[j] = residual(keys[j][0], lower)[1] * (moments.sd[j] > 0) or units[j]
    rows = [places[lowers[j][k], keys[j][1]] for j, k in changes]
    slopes = [residual(keys[j][0], lowers[j])[0][k] for j, k in changes]
    taken = sparse.csc_array((slopes, (rows, [j for j, _ in changes])), shape=against_first.shape)
    return Recoding(sparse.csr_array(against_first - against_first @ taken), units, tied)


def _keys(block: Block, n_levels: Mapping[str, int]) -> Iterator[tuple[Product, Cell]]:
    """For each column, once every factor is coded against its first level."""
    numbers = sum(map(powers, block.numbers), Counter[str]())
    for levels in block.cells.tolist():
        later = {(name, k) for name, k in zip(block.factors, levels, strict=True) if k > 0}
        two = {pair for pair in later if n_levels[pair[0]] == 2}
        yield (
            Product([*numbers.items(), *((f"C({name})", 1) for name, _ in two)]),
            Cell(later - two),
        )


def _against_first(blocks: Sequence[Block], tied: Array) -> sparse.csc_array:
    """Sums the coded columns so that one for a factor's first level holds for all its levels."""
    rows, columns, start = list[int](), list[int](), 0
    for block in blocks:
        places = {tuple(levels): j for j, levels in enumerate(block.cells.tolist(), start)}
        is_tied = tied[start : (start := start + len(block.names))].all()
        for levels, j in places.items():
            options = [{k, 0} if k > 0 and is_tied else {k} for k in levels]
            sums = [places[other] for other in product(*options) if other in places]
            rows += [j] * len(sums)
            columns += sums
    return sparse.csc_array((np.ones(len(rows)), (rows, columns)), shape=(start, start))


def _divisors(own: Product) -> list[Product]:
    """The lower products, from 1 upwards."""
    variables = sorted(own)
    every = product(*(range(power + 1) for _, power in variables))
    return [
        Product((name, k) for (name, _), k in zip(variables, degrees, strict=True) if k)
        for degrees in sorted(every, key=sum)[:-1]
    ]


def _regression(column: Array, lower: list[Array], weights: Array) -> tuple[Array, float]:
    """The column's slopes on the ``lower`` ones, and the sd of what is left.

    A column that they span is left whole, with an sd of zero.
    """
    root, slopes = np.sqrt(weights / weights.sum()), np.zeros(len(lower))
    left = root * column
    if lower:
        known = root[:, None] * np.column_stack(lower)
        sizes = np.maximum(np.hypot.reduce(known), 1e-300)
        for _ in range(2):  # a second pass removes what rounding left
            step = np.linalg.lstsq(known / sizes, left, rcond=1e-15)[0] / sizes
            slopes, left = slopes + step, left - known @ step
    sd = float(np.hypot.reduce(left - root * (root @ left)))
    return (slopes, sd) if sd > _ROUNDING * np.hypot.reduce(root * column) else (0 * slopes, 0.0)
