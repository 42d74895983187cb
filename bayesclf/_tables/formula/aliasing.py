"""Columns that add nothing, for reasons that only the training rows show."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.arithmetic import label, powers
from bayesclf._tables.formula.coding import ONES, Block
from bayesclf._tables.formula.syntax import Node
from bayesclf._tables.formula.variables import Values, Variables
from bayesclf._tables.levels import level_text
from bayesclf.errors import DataWarning, _warn

Sums = dict[str, dict[str, float]]  # columns, each as multiples of others. "1" is the constant.

_MOST_WORK = 2e9  # rows times columns squared


@dataclass(frozen=True)
class Cells:
    """The combinations of some factors' levels that the training rows have, where others they lack.

    A two-valued number counts as a factor in a term whose margin without it is in the formula.
    """

    factors: tuple[str, ...]
    seen: Array  # (cells, factors)
    numbers: dict[str, Array]  # the two values of each factor that is a number

    @classmethod
    def of(cls, blocks: Sequence[Block], values: Values) -> "list[Cells]":
        """For each interaction that has empty cells."""
        terms = [
            dict.fromkeys([*b.factors, *(v for n in b.numbers for v in powers(n))]) for b in blocks
        ]
        margins, columns = set(map(frozenset, terms)), values.calculate.columns
        crossed = {name for term in terms if len(term) > 1 for name in term if name in columns}
        distinct = {name: np.unique(columns[name]) for name in crossed}
        binary = {name: own for name, own in distinct.items() if len(own) == 2}
        found: dict[tuple[str, ...], Cells] = {}
        for block, term in zip(blocks, terms, strict=True):
            numbers = {
                name: binary[name]
                for name in term
                if name in binary
                and name not in block.factors
                and frozenset(term.keys() - {name}) in margins
            }
            factors = (*block.factors, *numbers)
            if len(factors) > 1 and factors not in found:
                seen = np.unique(_levels(factors, values, numbers), axis=0)
                found[factors] = cls(factors, seen, numbers)
        return [own for own in found.values() if own.has_empty]

    @classmethod
    def full(cls, factors: tuple[str, ...], variables: Variables) -> "Cells":
        counts = [len(variables.factors[name].shares) for name in factors]
        return cls(factors, np.indices(counts).reshape(len(factors), -1).T, {})

    @property
    def has_empty(self) -> bool:
        return bool(len(self.seen) < np.prod(self.seen.max(axis=0) + 1.0))

    def grown(self, old: Variables, new: Variables, values: Values) -> "Cells | None":
        """With the cells of more rows. None if none is empty, or a number has taken a third value."""
        seen, levels = self.seen.copy(), _levels(self.factors, values, self.numbers)
        for name, codes in zip(self.factors, seen.T, strict=True):
            if name not in self.numbers:  # the level of gaps stays last
                before, after = (len(own.factors[name].levels) for own in (old, new))
                codes[codes == before] = after
        grown = replace(self, seen=np.unique(np.vstack([seen, levels]), axis=0))
        return grown if levels.min() >= 0 and grown.has_empty else None

    def codes(self, variables: Variables, values: Values) -> Array:
        """Zero for a row in a cell that was seen, and otherwise a number for its cell."""
        levels = _levels(self.factors, values, self.numbers)
        cells, rows = np.unique(levels, axis=0, return_inverse=True)
        texts = {
            name: own.level_texts for name, own in variables.factors.items() if name in self.factors
        }
        texts |= {name: [*map(level_text, own.tolist())] for name, own in self.numbers.items()}
        seen, codes, empty = set(map(tuple, self.seen.tolist())), np.zeros(len(cells)), []
        for k, cell in enumerate(map(tuple, cells.tolist())):
            if cell not in seen and min(cell) >= 0:
                own = zip(self.factors, cell, strict=True)
                empty.append(":".join(f"{name}[{texts[name][at]}]" for name, at in own))
                codes[k] = 1 + zlib.crc32(empty[-1].encode(errors="replace"))
        if empty:
            others = f" So it is with {len(empty) - 1:,} more." if len(empty) > 1 else ""
            _warn(
                f"No training row is in the cell {empty[0]}, so that cell has no estimate.{others} "
                "Its prediction is a guess from the other cells, with a wide interval if it has one.",
                DataWarning,
            )
        return codes[rows]


def without_empty_cells(
    blocks: Sequence[Block], intercept: bool, values: Values, earlier: Sums
) -> tuple[list[Block], Sums]:
    """Where some combinations of levels never occur, as under nesting, an interaction has columns
    that are zero or repeat earlier ones. R gives those no estimate, and here they are left out.

    It also gives those that repeat, as sums of the others. Any ``earlier`` rows are known only by
    such sums: one for each column that was not zero in them.
    """
    kept: list[Block] = []
    repeats: Sums = {}
    for block in blocks:
        if len(block.factors) > 1 and _may_lack_cells(block, values, earlier):
            numbers, before = set(map(label, block.numbers)), [ONES, *kept] if intercept else kept
            alike = [b for b in before if set(map(label, b.numbers)) == numbers] + [block]
            rows = _distinct_rows(list({f: 0 for b in alike for f in b.factors}), values)
            names = [name for b in alike for name in b.names]
            parts = [sparse.csr_array(b.indicators(values))[rows] for b in alike]
            matrix = sparse.vstack([_stand_ins(names, earlier), sparse.hstack(parts)], format="csc")
            stays = _adds([matrix])
            stays[: -len(block.names)] = True
            repeats |= _as_sums(matrix, names, stays)
            block = block.take(stays[-len(block.names) :])
        if block.names:
            kept.append(block)
    return kept, repeats


def _may_lack_cells(block: Block, values: Values, earlier: Sums) -> bool:
    if all(name in earlier.get(name, ()) for name in block.names):
        return False
    count = math.prod(values.indicators[name].shape[1] - 1 for name in block.factors)
    return len(_distinct_rows(block.factors, values)) < count


def _stand_ins(names: Sequence[str], sums: Sums) -> sparse.csr_array:
    """Rows in which the columns are those ``sums``, and are tied in no other way."""
    parts = {part: None for name in names for part in sums.get(name, ())}
    places = {part: k for k, part in enumerate(parts)}
    rows = sparse.dok_array((len(places), len(names)))
    for j, name in enumerate(names):
        for part, multiple in sums.get(name, {}).items():
            rows[places[part], j] = multiple
    return sparse.csr_array(rows)


def _as_sums(matrix: sparse.csc_array, names: Sequence[str], stays: Array) -> Sums:
    """The columns that neither stay nor are zero, in terms of those that stay."""
    known, repeated = np.flatnonzero(stays), np.flatnonzero(~stays & (abs(matrix).sum(axis=0) > 0))
    if not len(repeated):
        return {}
    multiples = np.linalg.lstsq(matrix[:, known].toarray(), matrix[:, repeated].toarray())[0]
    return {
        names[j]: {
            names[k]: multiple for k, multiple in zip(known.tolist(), own, strict=True) if multiple
        }
        for j, own in zip(repeated.tolist(), multiples.T.round(12).tolist(), strict=True)
    }


def is_respelling(one: Node, other: Node, values: Values) -> bool:
    """Whether they are one number but for its origin and unit."""
    if powers(one) != powers(other):
        return False
    columns = [values.calculate(node)[:, None] for node in (one, other)]
    return not _adds([np.ones_like(columns[0]), *columns])[-1]


def without_spanned(
    lines: Sequence[Block], fixed: Sequence[Block], intercept: bool, values: Values
) -> list[Block]:
    """The smooths' straight ``lines``, less any that the model has in other units: scale(x), say."""
    blocks = [ONES, *fixed, *lines] if intercept else [*fixed, *lines]
    ends = np.cumsum([len(block.names) for block in blocks])
    if not lines or ends[-1] >= len(values.calculate.rows):  # then any column would seem spanned
        return list(lines)
    adds = np.split(_adds([block.columns(values) for block in blocks]), ends[:-1])[-len(lines) :]
    return [line.take(kept) for line, kept in zip(lines, adds, strict=True) if kept.any()]


def _distinct_rows(factors: Sequence[str], values: Values) -> Array:
    """One row for each combination of levels that occurs."""
    return np.unique(_levels(factors, values, {}), axis=0, return_index=True)[1]


def _levels(factors: Sequence[str], values: Values, numbers: Mapping[str, Array]) -> Array:
    """(rows, factors): each row's level, or -1 for one that is new and so stands for the average."""
    each = [
        sparse.csr_array(1.0 * (values.calculate.columns[name][:, None] == numbers[name]))
        if name in numbers
        else values.indicators[name][:, :-1]
        for name in factors
    ]
    codes = [own @ np.arange(own.shape[1]) for own in each]
    is_known = [own.power(2).sum(axis=1) == 1 for own in each]
    return np.where(is_known, codes, -1).astype(int).T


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
