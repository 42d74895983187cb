"""A formula's columns as products, and the lower products that each one contains.

A column is a *product* of numbers and two-level factors, within a *cell* of the other factors.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.arithmetic import label, powers
from bayesclf._tables.formula.coding import Block

Powers = frozenset[tuple[str, int]]  # variables, each with its power
Cell = frozenset[tuple[str, int]]  # factors, each with a level other than its first
Sum = dict[int, float]  # columns, each with its multiple


@dataclass(frozen=True)
class Product:
    """``year`` and ``center(year)`` have the same powers, in two spellings."""

    powers: Powers = frozenset()
    spelling: frozenset[str] = frozenset()


ONE = Product()


class Products:
    """Of the ``blocks``' columns ``X``, once those that are ``tied`` are coded against first levels.

    The ``binary`` factors count as numbers. The ``irregular`` ones have cells without a column.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        binary: Collection[str],
        irregular: Collection[str],
        X: Matrix,
        intercept: bool,
        tied: Array,
    ) -> None:
        self.keys = [key for block in blocks for key in _keys(block, binary)]
        self.against_first = _against_first(blocks, tied)
        self._X, self._intercept = sparse.csc_array(X) if sparse.issparse(X) else X, intercept
        self._is_regular = [set(b.factors).isdisjoint(irregular) for b in blocks for _ in b.names]
        self._places = defaultdict[Product, dict[Cell, int]](dict)
        for j in np.flatnonzero(tied).tolist():
            self._places[self.keys[j][0]].setdefault(self.keys[j][1], j)
        self._sums = _whole_products(blocks, self.keys)

    def values(self, own: Product) -> Array:
        """In every row, whatever its cell."""
        if own == ONE:
            return np.ones(self._X.shape[0])
        return as_dense(self._X[:, self._sums[own]]).sum(axis=1)

    def spellings(self, powers: Powers) -> list[Product]:
        return [own for own in self._sums if own.powers == powers] if powers else [ONE]

    def contained(self) -> dict[int, dict[Product, Sum]]:
        """For each tied column, the lower products that the tied columns hold in its cell."""
        found: dict[int, dict[Product, Sum]] = {}
        for own, places in list(self._places.items()):
            if not own.powers or own not in self._sums:
                continue
            found |= {j: {} for j in places.values()}
            for divisor in _divisors(own.powers):
                wanted = list(places.values())
                for lower in self.spellings(divisor):
                    for j, parts in (held := self._written(own, lower, wanted)).items():
                        found[j][lower] = parts
                    wanted = [j for j in wanted if j not in held]
        return found

    def _written(self, own: Product, lower: Product, columns: list[int]) -> dict[int, Sum]:
        """The ``lower`` product in the cell of each of those columns, as a sum of its own columns."""
        places, has_constant = self._places[lower], lower == ONE and self._intercept
        found: dict[int, Sum] = {}
        for j in filter(self._is_regular.__getitem__, columns):
            if has_constant and not self.keys[j][1]:
                found[j] = {}
            elif (at := places.get(self.keys[j][1])) is not None and self._is_regular[at]:
                found[j] = {at: 1.0}
        rest, parts = [j for j in columns if j not in found], list(places.values())
        if not rest or all(self._is_regular[j] for j in rest + parts):
            return found

        # Empty cells tie the others together, in ways that only the rows show.
        rows = np.flatnonzero(self.values(own))
        coded = sparse.csr_array(self._X[rows]) @ self.against_first
        wanted = sparse.diags_array(self.values(lower)[rows]) @ (coded[:, rest] != 0)
        known = sparse.hstack([coded[:, parts], np.ones((len(rows), int(has_constant)))], "csr")
        multiples = np.linalg.lstsq((known.T @ known).toarray(), (known.T @ wanted).toarray())[0]
        multiples = multiples.round(8)
        errors = abs(wanted - known @ sparse.csr_array(multiples)).sum(axis=0)
        for k in np.flatnonzero(errors <= 1e-6 * abs(wanted).sum(axis=0)):
            used = np.flatnonzero(multiples[: len(parts), k])
            found[rest[k]] = {parts[at]: multiples[at, k] for at in used}
        return found


def _keys(block: Block, binary: Collection[str]) -> Iterator[tuple[Product, Cell]]:
    """For each column, once every factor is coded against its first level."""
    numbers = sum(map(powers, block.numbers), Counter[str]())
    for levels in block.cells.tolist():
        later = {(name, k) for name, k in zip(block.factors, levels, strict=True) if k > 0}
        two = [name for name, _ in later if name in binary]
        spelling = frozenset([*map(label, block.numbers), *(f"C({name})" for name in two)])
        yield (
            Product(Powers((numbers + Counter(two)).items()), spelling),
            Cell(pair for pair in later if pair[0] not in binary),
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


def _whole_products(
    blocks: Sequence[Block], keys: Sequence[tuple[Product, Cell]]
) -> dict[Product, Array]:
    """The coded columns that sum to each. The first block to have some numbers has every cell."""
    summed, start = _against_first(blocks, np.full(len(keys), True)), 0
    found: dict[Product, Array] = {}
    for block in blocks:
        own = np.arange(start, start := start + len(block.names))
        numbers = sum(map(powers, block.numbers), Counter[str]())
        found.setdefault(
            Product(Powers(numbers.items()), frozenset(map(label, block.numbers))), own
        )
        for j in own.tolist():
            if not keys[j][1]:
                found.setdefault(keys[j][0], summed[:, [j]].indices)
    return found


def _divisors(own: Powers) -> list[Powers]:
    """The lower products, from 1 upwards."""
    variables = sorted(own)
    every = product(*(range(power + 1) for _, power in variables))
    return [
        Powers((name, k) for (name, _), k in zip(variables, degrees, strict=True) if k)
        for degrees in sorted(every, key=sum)[:-1]
    ]
