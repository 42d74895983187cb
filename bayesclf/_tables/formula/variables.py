"""The columns that a formula uses, as numbers and as factors' indicators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder, Factor, gap_error
from bayesclf._tables.formula.arithmetic import Calculator
from bayesclf._tables.formula.syntax import Node, error_at, suggestion
from bayesclf._tables.levels import level_text, places_of
from bayesclf._tables.table import Table

_FLAGS = {"True": True, "TRUE": True, "False": False, "FALSE": False}


@dataclass(frozen=True)
class Values:
    """Of some rows. A factor has an indicator for every level, and then a column of ones."""

    calculate: Calculator
    indicators: dict[str, Matrix]


@dataclass(frozen=True)
class Variables:
    """What was learned about them. Gaps are filled first, and functions act on the result."""

    formula: str
    numbers: Encoder
    factors: dict[str, Factor]
    constants: dict[str, tuple[float, float]]

    @classmethod
    def learn(
        cls,
        formula: str,
        numbers: Table,
        factors: Table,
        weights: Array,
        declared: Sequence[str],
        missing: str,
    ) -> "Variables":
        """``declared`` are the columns that the user called factors, whatever they hold."""
        found = Encoder.learn(factors, weights, declared, missing).factors
        by_name = {factors.names[j]: factor for j, factor in found.items()}
        return cls(formula, Encoder.learn(numbers, weights, None, missing), by_name, {})

    @property
    def flags(self) -> set[str]:
        """The factors that are Boolean columns, written without C()."""
        return {name for name, factor in self.factors.items() if factor.is_flag}

    def with_flags(self, names: set[str]) -> "Variables":
        flags = {name: replace(self.factors[name], is_flag=True) for name in names}
        return replace(self, factors=self.factors | flags)

    def with_references(self, references: Sequence[tuple[str, Node]]) -> "Variables":
        """With each of those levels first in its factor."""
        chosen: dict[str, int] = {}
        for column, node in references:
            if column not in self.factors:
                continue
            place = self._place_of(column, node.bare)
            if chosen.setdefault(column, place) != place:
                message = f"{column!r} is given two reference levels. Keep one."
                raise error_at(self.formula, node.at, message)
        moved = {column: self.factors[column].starting_at(at) for column, at in chosen.items()}
        return replace(self, factors=self.factors | moved)

    def _place_of(self, column: str, node: Node) -> int:
        sign, inner = (-1, node.parts[0]) if (node.kind, len(node.parts)) == ("-", 1) else (1, node)
        value: object
        if inner.kind == "number":
            value = sign * (int(inner.text) if inner.text.isdigit() else float(inner.text))
        elif node.kind == "text" or (node.kind == "name" and node.text in _FLAGS):
            value = node.text if node.kind == "text" else _FLAGS[node.text]
        else:
            message = "A reference is a number, or text in quotes, as in C(x, reference='Low')."
            raise error_at(self.formula, node.at, message)
        levels = self.factors[column].levels
        if (place := int(places_of([value], levels, column)[0])) >= 0:
            return place
        texts = [level_text(level) for level in levels]
        hint = suggestion(level_text(value), texts, "levels")
        message = f"Column {column!r} has no level {value!r} in the training rows. {hint}"
        raise error_at(self.formula, node.at, message)

    def read(self, table: Table, weights: Array | None = None) -> Values:
        """The training rows come with ``weights``, from which center() and scale() learn."""
        filled = as_dense(self.numbers.transform(table.select(self.numbers.columns)))
        columns = dict(zip(self.numbers.names, filled.T, strict=True))
        calculate = Calculator(self.formula, columns, table, self.constants, weights)
        return Values(calculate, {name: self._indicators(table, name) for name in self.factors})

    def _indicators(self, table: Table, name: str) -> Matrix:
        column = table.column(table.names.index(name))
        if self.numbers.medians is None and column.isna().any():
            raise gap_error(name, table.rows[column.isna().argmax()])
        later = self.factors[name].indicators(column, name, marked=False)
        ones = np.ones((len(column), 1))
        first = ones - later @ np.ones((later.shape[1], 1))
        parts = [sparse.csc_array(part) for part in (first, later, ones)]
        return sparse.hstack(parts, format="csc")
