"""A table as the matrix that a formula describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import are_many_indicators
from bayesclf._tables.formula.aliasing import Cells, Sums
from bayesclf._tables.formula.coding import ONES, Block
from bayesclf._tables.formula.formula import require_columns
from bayesclf._tables.formula.groups import GroupColumns
from bayesclf._tables.formula.orthogonal import Recoding, orthogonal
from bayesclf._tables.formula.syntax import Node
from bayesclf._tables.formula.variables import Values, Variables
from bayesclf._tables.levels import level_text
from bayesclf._tables.table import Table, read_table

__all__ = ["FormulaEncoder", "GroupColumns", "SmoothColumns", "formula_table"]


@dataclass(frozen=True)
class SmoothColumns:
    """Where one curve lies in the matrix."""

    name: str
    x: int  # the column of its argument
    by: int | None  # the column that multiplies it
    k: int | None
    centred: bool = False  # whether ``by`` is a number, and the argument has a curve without it


@dataclass(frozen=True)
class FormulaEncoder:
    """The matrix holds the fixed columns, then those of ``extras``, the summed offsets, the groups'
    codes, and the codes of empty ``cells``."""

    variables: Variables
    inputs: tuple[Node, ...]  # the columns that are used, in the training table's order
    terms: tuple[Block, ...]  # the fixed ones
    n_hidden: int  # of the last fixed columns, which are the straight lines of smooths
    intercept: bool
    extras: tuple[Block, ...]  # what group effects multiply, smooths' arguments, and offsets
    offsets: tuple[Node, ...]
    groups: tuple[GroupColumns, ...]
    smooths: tuple[SmoothColumns, ...]
    aliased: tuple[str, ...]  # columns of interactions that empty cells left no place for
    cells: tuple[Cells, ...]
    repeated: Sums | None  # those of ``aliased`` that are not zero; a file of format 2 lacks them

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the fixed columns."""
        return tuple(name for term in self.terms for name in term.names)

    @property
    def columns(self) -> tuple[str, ...]:
        """The labels of the fixed terms."""
        return tuple(term.label for term in self.terms)

    def as_sums(self) -> Sums:
        """Each column that is not zero in the training rows, in terms of the constant and ``names``."""
        return {name: {name: 1.0} for name in (*ONES.names, *self.names)} | (self.repeated or {})

    def outputs(self) -> list[list[str]]:
        """For each fixed term, the names of its columns."""
        return [list(term.names) for term in self.terms]

    @property
    def offset(self) -> int | None:
        """The column of the summed offsets."""
        return sum(len(b.names) for b in self.terms + self.extras) if self.offsets else None

    @property
    def offset_columns(self) -> list[int]:
        """Those of the offsets one by one."""
        blocks, found = self.terms + self.extras, []
        for block, end in zip(blocks, np.cumsum([len(b.names) for b in blocks]), strict=True):
            if block.label.startswith("offset(") and block.numbers[0] in self.offsets:
                found.append(int(end) - 1)
        return found or ([] if self.offset is None else [self.offset])

    @property
    def cell_columns(self) -> range:
        """Those of the empty cells' codes."""
        width = len(self.sources())
        return range(width - len(self.cells), width)

    def orthogonal(
        self, blocks: Sequence[Block], X: Matrix, weights: Array, intercept: bool, tied: Array
    ) -> Recoding | None:
        """Of some of its blocks, whose columns are ``X``."""
        binary = [name for name, own in self.variables.factors.items() if len(own.shares) == 2]
        incomplete = [name for own in self.cells if not own.numbers for name in own.factors]
        return orthogonal(blocks, binary, incomplete, X, weights, intercept, tied)

    def blocks_of(self, group: GroupColumns) -> list[Block]:
        """Those that a group's effects multiply."""
        blocks = self.terms + self.extras
        ends = np.cumsum([len(block.names) for block in blocks]) - group.start
        return [b for b, end in zip(blocks, ends, strict=True) if 0 < end <= len(group.effects)]

    @property
    def levels(self) -> dict[int, tuple[object, ...]]:
        """Of factors and groups, by place in ``inputs``."""
        found = {
            name: tuple(dict.fromkeys(key[k] for key in group.keys))
            for group in self.groups
            for k, name in enumerate(group.columns)
        } | {name: factor.levels for name, factor in self.variables.factors.items()}
        labels = found.keys() - self.variables.numbers.columns
        return {j: found[name.text] for j, name in enumerate(self.inputs) if name.text in labels}

    def columns_read(self) -> tuple[tuple[str, ...], dict[str, tuple[object, ...]]]:
        """Their names, and the levels of the factors and groups among them."""
        names = tuple(name.text for name in self.inputs)
        return names, {names[j]: levels for j, levels in self.levels.items()}

    def commonest(self) -> dict[str, object]:
        """A group's is a gap, which stands for a new level."""
        factors = {name: factor.commonest for name, factor in self.variables.factors.items()}
        return dict.fromkeys(name for group in self.groups for name in group.columns) | factors

    def imputed(self) -> list[str]:
        """The columns that had gaps."""
        factors = [name for name, own in self.variables.factors.items() if own.has_gap_level]
        return self.variables.numbers.imputed() + factors

    def sources(self) -> list[tuple[str, ...]]:
        """The input columns behind each of the matrix's."""
        found = [block.sources for block in self.terms + self.extras for _ in block.names]
        if self.offsets:
            found.append(
                tuple(dict.fromkeys(n.text for node in self.offsets for n in node.names()))
            )
        return found + [g.columns for g in self.groups] + [own.factors for own in self.cells]

    def labels(self, matrix: Matrix) -> dict[str, Array]:
        """The level in each training row, as text, of each group and each factor that is a term."""
        found, start = {}, 0
        for term in self.terms:
            own = matrix[:, start : (start := start + len(term.names))]
            if len(term.factors) == 1 and not term.numbers:
                found[term.factors[0]] = self.variables.factors[term.factors[0]].texts_of(own)
        for group in self.groups:
            codes = as_dense(matrix[:, [group.code]])[:, 0].astype(int)
            found[group.name] = np.array([*map(level_text, group.levels)])[codes]
        return found

    def shown_terms(self) -> dict[str, tuple[str, ...] | None]:
        """The fixed terms that are not hidden: the levels of each one's columns, if it has any."""
        ends = np.cumsum([len(term.names) for term in self.terms])
        return {
            term.label: term.levels if term.factors and term.names != (term.label,) else None
            for term, end in zip(self.terms, ends, strict=True)
            if end <= len(self.names) - self.n_hidden
        }

    def transform(self, table: Table) -> Matrix:
        """The float matrix of any table that has the columns in ``inputs``."""
        require_columns(self.variables.formula, self.inputs, table.names)
        return self.matrix(self.variables.read(table), [g.codes(table) for g in self.groups])

    def group_remarks(self) -> list[str]:
        return [
            f"{count:,} rows lack {group.name!r}, and each of them is taken for a group of its own."
            for group in {own.name: own for own in self.groups}.values()
            if (count := len(group.levels) - len(group.keys))
        ]

    def matrix(self, values: Values, codes: Sequence[Array]) -> Matrix:
        n_rows = len(values.calculate.rows)
        parts = [np.empty((n_rows, 0)), *(b.columns(values) for b in self.terms + self.extras)]
        if self.offsets:
            parts.append(np.sum([values.calculate(node) for node in self.offsets], axis=0)[:, None])
        parts += [column[:, None] for column in codes]
        parts += [cells.codes(self.variables, values)[:, None] for cells in self.cells]
        if are_many_indicators(sum(len(t.names) for t in self.terms if t.factors), n_rows):
            return sparse.hstack(
                [sparse.csr_array(p) for p in parts], format="csr"
            ).sorted_indices()
        return np.ascontiguousarray(np.hstack([as_dense(part) for part in parts]))


def formula_table(X: object) -> Table:
    """A table, which may have no columns, as ``y ~ 1`` needs none."""
    if isinstance(X, pd.DataFrame | np.ndarray) and X.shape[1:] == (0,) and len(X):
        return Table(np.empty(X.shape), None)
    return read_table(X)
