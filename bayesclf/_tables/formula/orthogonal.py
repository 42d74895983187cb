"""A formula's columns with the terms that they contain taken out.

The product of ``year`` and a treatment is all but a multiple of the treatment, so a prior per sd of
that column forbids the interaction. What is left once the treatment and the year are taken out is
the same for any origin and unit of the year, and for any spelling of the model.

Each column's product is replaced by its residual on the lower products that the formula has in its
cell. Cells are left as indicators, so that a factor of many levels stays sparse.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.formula.coding import Block
from bayesclf._tables.formula.products import Powers, Product, Products
from bayesclf._tables.moments import Moments
from bayesclf.errors import DataWarning, _warn

_ROUNDING = 1e-14  # a residual this small beside its column is none at all
_FEW_DIGITS = 1e-13
_FAR = 10.0  # times the size that a column would have with all its lower products taken out


@dataclass(frozen=True)
class Recoding:
    """New columns are the coded ones times ``matrix``, and coefficients are ``matrix`` times the new
    columns' weights. Those that are ``tied`` have their prior per ``units``."""

    matrix: sparse.csr_array
    units: Array
    tied: Array


@dataclass(frozen=True)
class Residual:
    """What is left of a product by its ``slopes`` on lower ones. ``size`` is a root mean square."""

    slopes: Array
    size: float
    sd: float
    share: float  # the sd over the product's own size

    @classmethod
    def of(cls, column: Array, lower: Sequence[Array], weights: Array) -> "Residual":
        root, slopes = np.sqrt(weights / weights.sum()), np.zeros(len(lower))
        left = root * column
        whole = float(np.hypot.reduce(left))
        if lower:
            known = root[:, None] * np.column_stack(lower)
            sizes = np.maximum(np.hypot.reduce(known), 1e-300)
            for _ in range(2):  # a second pass removes what rounding left
                step = np.linalg.lstsq(known / sizes, left, rcond=1e-15)[0] / sizes
                slopes, left = slopes + step, left - known @ step
        sd = float(np.hypot.reduce(left - root * (root @ left)))
        return cls(slopes, float(np.hypot.reduce(left)), sd, sd / (whole or 1.0))


def orthogonal(
    blocks: Sequence[Block],
    binary: Collection[str],
    incomplete: Collection[str],
    X: Matrix,
    weights: Array,
    intercept: bool,
    tied: Array,
) -> Recoding | None:
    """Of the ``blocks``' columns ``X``, among those marked in ``tied``. None where nothing changes.

    The ``binary`` factors have two levels, and the ``incomplete`` ones are in interactions that have
    empty cells. ``intercept`` says that the model has one beside these columns.
    """
    if not tied.any():
        return None
    marks = np.split(tied, np.cumsum([len(block.names) for block in blocks])[:-1])
    partly_tied = [b for b, own in zip(blocks, marks, strict=True) if own.any() and not own.all()]
    irregular = {*incomplete, *(name for block in partly_tied for name in block.factors)}
    shared = (blocks, set(binary) - irregular, irregular, X, intercept)
    products, names = Products(*shared, tied), [name for block in blocks for name in block.names]
    contained, regressions = products.contained(), _Regressions(products, weights)
    lowers = {j: (products.keys[j][0], tuple(held)) for j, held in contained.items()}
    if not tied.all():
        every = Products(*shared, np.full(len(tied), True)).contained()
        regressions.warn_if_held_back({names[j]: (*lowers[j], tuple(every[j])) for j in lowers})
    if products.against_first.nnz == len(names) and not any(
        parts for held in contained.values() for parts in held.values()
    ):
        return None
    regressions.warn_if_rounded({names[j]: lowers[j] for j in lowers})

    taken = sparse.dok_array(products.against_first.shape)
    for j, held in contained.items():
        for slope, parts in zip(regressions.slopes(*lowers[j]), held.values(), strict=True):
            for at, multiple in parts.items():
                taken[at, j] += slope * multiple

    def recoded(changed: Array) -> tuple[sparse.csr_array, Moments]:
        change = (
            products.against_first @ sparse.csc_array(taken) @ sparse.diags_array(1.0 * changed)
        )
        matrix = sparse.csr_array(products.against_first - change)
        return matrix, Moments.of(X @ matrix, weights)

    units = np.zeros(len(names))
    units[list(lowers)] = [regressions.unit(*pair) for pair in lowers.values()]
    matrix, moments = recoded(np.full(len(names), True))
    is_waiting = (units == 0) & (abs(sparse.csc_array(taken)).sum(axis=0) > 0)
    if (is_noise := is_waiting & (moments.sd > 0)).any():  # which a fit would take for a column
        matrix, moments = recoded(~is_noise)
    plain = np.where((moments.sd > 0) | is_waiting | intercept, moments.spread, 1.0)
    return Recoding(matrix, np.where((units > 0) & (moments.sd > 0), units, plain), tied)


Lower = tuple[Product, ...]


class _Regressions:
    """Of products on lower ones. The many cells of a term share one."""

    def __init__(self, products: Products, weights: Array) -> None:
        self._products, self._weights = products, weights
        self._residual, self._moments = cache(self._regressed), cache(self._measured)
        self.slopes = cache(self._slopes)

    def unit(self, own: Product, lower: Lower) -> float:
        """The residual's sd, but per range of a two-valued variable. Zero where nothing is left."""
        if (residual := self._residual(own, lower)).share <= _ROUNDING:
            return 0.0
        known = self._variables(own).values()
        return residual.sd * math.prod(float(m.spread[0] / m.sd[0]) for m in known if m.sd[0])

    def warn_if_held_back(self, columns: dict[str, tuple[Product, Lower, Lower]]) -> None:
        """Each comes with the lower products that are taken out, and all that the formula has."""
        for name, (own, lower, every) in columns.items():
            left, least = self._residual(own, lower), self._residual(own, every)
            if least.share > _ROUNDING and left.size > _FAR * least.size:
                far = self._farthest(own)
                _warn(
                    f"A term that {name!r} contains has a prior of its own, which is read where "
                    f"{far} is zero, far from the data. That holds {name!r} near zero. Write "
                    f"center({far}) in place of {far}.",
                    DataWarning,
                )
                return

    def warn_if_rounded(self, columns: dict[str, tuple[Product, Lower]]) -> None:
        for name, (own, lower) in columns.items():
            if self._residual(own, lower).share < _FEW_DIGITS and self._is_distinct(own, lower):
                far = self._farthest(own)
                _warn(
                    f"Rounding has left little or nothing of {name!r} beside its lower terms, as "
                    f"{far} is far from zero. Write center({far}) in place of {far}.",
                    DataWarning,
                )
                return

    def _slopes(self, own: Product, lower: Lower) -> Array:
        """Where a variable is constant at c, its x^k becomes (x - c)^k, ready for rows in which it
        varies. Any other product that the lower ones span is left whole."""
        if (residual := self._residual(own, lower)).share > _ROUNDING:
            return residual.slopes
        constants = {name: m.mean[0] for name, m in self._variables(own).items() if not m.sd[0]}
        slopes = np.array([-_coefficient(own.powers, part.powers, constants) for part in lower])
        column = self._products.values(own)
        taken = sum(s * self._products.values(part) for s, part in zip(slopes, lower, strict=True))
        return slopes if np.allclose(taken, column, rtol=1e-12, atol=0) else 0 * slopes

    def _regressed(self, own: Product, lower: Lower) -> Residual:
        values = self._products.values
        return Residual.of(values(own), [*map(values, lower)], self._weights)

    def _is_distinct(self, own: Product, lower: Lower) -> bool:
        """Whether it would add to the lower products if its variables were centred."""
        known = self._variables(own)
        if len(known) < len(own.powers) or not all(m.sd[0] for m in known.values()):
            return False
        z = {name: (self._values(name) - m.mean) / m.sd for name, m in known.items()}
        ones = np.ones(len(self._weights))
        column, *others = (
            math.prod((z[name] ** k for name, k in part.powers), start=ones)
            for part in (own, *lower)
        )
        return Residual.of(column, others, self._weights).share > 1e-6

    def _farthest(self, own: Product) -> str:
        """The variable that is most sds from zero."""
        known = self._variables(own)
        distances = {name: abs(m.mean[0]) / m.sd[0] for name, m in known.items() if m.sd[0]}
        return max(sorted(dict(own.powers)), key=lambda name: distances.get(name, np.inf))

    def _variables(self, own: Product) -> dict[str, Moments]:
        """Those that the formula also has by themselves."""
        return {name: m for name, _ in own.powers if (m := self._moments(name)) is not None}

    def _values(self, name: str) -> Array:
        return self._products.values(self._products.spellings(Powers({(name, 1)}))[0])

    def _measured(self, name: str) -> Moments | None:
        if not self._products.spellings(Powers({(name, 1)})):
            return None
        return Moments.of(self._values(name)[:, None], self._weights)


def _coefficient(whole: Powers, part: Powers, origins: dict[str, float]) -> float:
    """That of ``part`` in the expansion of ``whole``, with its variables measured from ``origins``."""
    degrees = dict.fromkeys(dict(whole), 0) | dict(part)
    return math.prod(
        math.comb(k, degrees[name]) * (-origins.get(name, 0.0)) ** (k - degrees[name])
        for name, k in whole
    )
