"""The columns of each term: contrasts where a margin is in the model, and indicators where not.

A product of factors spans one piece for each subset of them: the interaction of just that subset.
A term gets columns for the pieces that no earlier term with the same numbers has spanned.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import check_size
from bayesclf._tables.formula.algebra import Term
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.syntax import Node, error_at
from bayesclf._tables.formula.variables import Values, Variables


@dataclass(frozen=True)
class Block:
    """A term's columns. Each is the product of ``numbers`` and of an indicator for each factor."""

    label: str
    names: tuple[str, ...]
    levels: tuple[str, ...]  # of each column, such as "Y:1"; empty text without factors
    numbers: tuple[Node, ...]
    factors: tuple[str, ...]
    cells: Array  # (columns, factors): a level's index, or -1 where that factor plays no part

    @property
    def sources(self) -> tuple[str, ...]:
        """The user's columns that it depends on, in the order of its label."""
        names = [name.text for node in self.numbers for name in node.names()]
        names += [n.text.removesuffix("[missing]") for n in self.numbers if n.kind == "gap"]
        return tuple(sorted(dict.fromkeys([*names, *self.factors]), key=self.label.find))

    def take(self, kept: Array) -> "Block":
        """With the columns that are marked in ``kept``."""
        names, levels = (
            tuple(texts[j] for j in np.flatnonzero(kept)) for texts in (self.names, self.levels)
        )
        return replace(self, names=names, levels=levels, cells=self.cells[kept])

    def indicators(self, values: Values) -> Matrix:
        """The columns as they would be if every number were 1."""
        if not self.factors:
            return np.ones((len(values.calculate.rows), len(self.names)))
        parts = [
            values.indicators[name][:, self.cells[:, k]] for k, name in enumerate(self.factors)
        ]
        return math.prod(parts[1:], start=parts[0])

    def columns(self, values: Values) -> Matrix:
        if not self.numbers:
            return self.indicators(values)
        calculate = values.calculate
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = np.prod([calculate(node) for node in self.numbers], axis=0)
        if (bad := ~np.isfinite(numbers)).any():
            message = f"{self.label} overflows at row {calculate.rows[bad.argmax()]}. Rescale it."
            raise error_at(calculate.formula, self.numbers[0].at, message)
        if not self.factors:
            return numbers[:, None]
        return sparse.diags_array(numbers) @ self.indicators(values)


ONES = Block("1", ("1",), ("",), (), (), np.zeros((1, 0), dtype=int))


class Coder:
    """Codes terms one after another, so that none repeats what the earlier ones span."""

    def __init__(self, variables: Variables, intercept: bool) -> None:
        self._levels = {name: factor.level_texts for name, factor in variables.factors.items()}
        self._flags = variables.flags
        self._spanned: set[frozenset[str]] = {frozenset()} if intercept else set()

    def blocks(self, terms: Iterable[Term]) -> list[Block]:
        """Of those terms that add any column."""
        return [block for block in map(self.block, terms) if block.names]

    def block(self, term: Term) -> Block:
        labels = [label(v.column if v.is_factor else v.node) for v in term]
        factors = [v.column.text for v in term if v.is_factor]
        sizes = [len(self._levels[name]) for name in factors]
        what, remedy = f"The term {':'.join(labels)}", "Merge rare levels, or make it a group term."
        check_size(100 * math.prod(max(size, 2) for size in sizes), what, remedy, most=5e7)
        cells = self._cells(term, sizes)
        # Against False, a Boolean's True goes by the column's own name.
        plain = [f for k, f in enumerate(factors) if f in self._flags and all(c[k] for c in cells)]
        names, levels = [], []
        for cell in cells:
            shown = {f: self._levels[f][k] for f, k in zip(factors, cell, strict=True) if k >= 0}
            spelled = {f: level for f, level in shown.items() if f not in plain or level != "True"}
            parts = [
                f"{text}[{spelled[text]}]" if variable.is_factor and text in spelled else text
                for variable, text in zip(term, labels, strict=True)
                if not variable.is_factor or text in shown
            ]
            names.append(":".join(parts))
            is_whole = len(shown) == len(factors)
            levels.append(":".join((spelled or shown).values()) if is_whole else names[-1])
        return Block(
            ":".join(labels),
            tuple(names),
            tuple(levels),
            tuple(variable.node for variable in term if not variable.is_factor),
            tuple(factors),
            np.array(cells, dtype=int).reshape(len(cells), len(factors)),
        )

    def _cells(self, term: Term, sizes: list[int]) -> list[tuple[int, ...]]:
        numbers = frozenset(v.key for v in term if not v.is_factor)
        keys, places = [v.key for v in term if v.is_factor], range(len(sizes))
        subsets = (subset for n in range(len(sizes) + 1) for subset in combinations(places, n))
        pieces = {subset: numbers | {keys[k] for k in subset} for subset in subsets}
        new = [subset for subset, piece in pieces.items() if piece not in self._spanned]
        self._spanned.update(pieces.values())
        if new == list(pieces)[1:]:  # no margin but the constant: each cell against the first
            return _grid([range(size) for size in sizes])[1:]
        return [
            cell
            for starts in _merged(new, len(sizes))
            for cell in _grid(
                [range(-1, 0) if s < 0 else range(s, n) for s, n in zip(starts, sizes, strict=True)]
            )
        ]


def _merged(pieces: list[tuple[int, ...]], count: int) -> list[tuple[int, ...]]:
    """Runs of columns, as each factor's first level: 1 for contrasts, 0 for all, -1 for none.

    A run without a factor and the same run with its contrasts make one with all its indicators.
    """
    runs = [tuple(1 if k in piece else -1 for k in range(count)) for piece in pieces]
    for k in range(count):
        present, merged = set(runs), []
        for run in runs:
            if (*run[:k], -run[k], *run[k + 1 :]) not in present:
                merged.append(run)
            elif run[k] == 1:
                merged.append((*run[:k], 0, *run[k + 1 :]))
        runs = merged
    return runs


def _grid(levels: list[range]) -> list[tuple[int, ...]]:
    """The first factor varies fastest, as in R."""
    return [cell[::-1] for cell in product(*reversed(levels))]
