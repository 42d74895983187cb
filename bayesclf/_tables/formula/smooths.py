"""The columns of a formula's smooths: their arguments, multipliers and straight-line parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesclf._tables.formula.algebra import Term
from bayesclf._tables.formula.aliasing import is_respelling
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.coding import Block, Coder
from bayesclf._tables.formula.encoder import SmoothColumns
from bayesclf._tables.formula.structure import SmoothTerm
from bayesclf._tables.formula.syntax import error_at
from bayesclf._tables.formula.variables import Values, Variables


def smooth_columns(
    smooths: Sequence[SmoothTerm], variables: Variables, values: Values, extras: list[Block]
) -> list[SmoothColumns]:
    """One for each curve. Their columns join ``extras``, and are counted from its start."""
    found: dict[str, SmoothColumns] = {}
    for smooth in smooths:
        _check_argument(smooth, values)
        x = sum(len(block.names) for block in extras)
        name, given = f"s({label(smooth.x.node)})", [v for v in (smooth.x, smooth.by) if v]
        extras += [Coder(variables, intercept=False).block((v,)) for v in given]
        curves = [SmoothColumns(name, x, None, smooth.k)]
        if smooth.by is not None:
            multipliers = enumerate(extras[-1].names, x + 1)
            plain = (other for other in smooths if other.by is None or other.by.is_factor)
            centred = not smooth.by.is_factor and any(other.x == smooth.x for other in plain)
            curves = [
                SmoothColumns(f"{name}:{by}", x, at, smooth.k, centred) for at, by in multipliers
            ]
        if curves[0].name in found:
            message = f"The formula has {curves[0].name} twice. Keep one."
            raise error_at(variables.formula, smooth.at, message)
        found |= {curve.name: curve for curve in curves}
    return list(found.values())


def straight_lines(
    smooths: Sequence[SmoothTerm], fixed: Sequence[Term], coder: Coder, values: Values
) -> list[Block]:
    """The part of each smooth that has no roughness, unless the ``coder``'s terms span it.

    It spells its argument as the ``fixed`` terms or earlier smooths do, such as center(x) for x, so
    that the ``coder`` knows its margins.
    """
    numbers = ([v for v in term if not v.is_factor] for term in fixed)
    spellings = [own[0] for own in numbers if len(own) == 1]
    wanted: list[tuple[SmoothTerm, Term]] = []
    for smooth in smooths:
        if smooth.x not in spellings:
            same = (v for v in spellings if is_respelling(v.node, smooth.x.node, values))
            smooth = replace(smooth, x=next(same, smooth.x))
            spellings.append(smooth.x)
        if smooth.by and not smooth.by.is_factor:
            wanted.append((smooth, (smooth.by,)))
        wanted.append((smooth, (smooth.x, smooth.by) if smooth.by else (smooth.x,)))
    lines = []
    for smooth, term in sorted(wanted, key=lambda pair: len(pair[1])):
        block, x = coder.block(term), label(smooth.x.node)
        texts = [
            f"s({x}){text.removeprefix(x)} slope"
            if smooth.x in term
            else f"s({x}):{text} intercept"
            for text in (block.label, *block.names)
        ]
        if block.names:
            lines.append(replace(block, label=texts[0], names=tuple(texts[1:])))
    return lines


def _check_argument(smooth: SmoothTerm, values: Values) -> None:
    formula, x = values.calculate.formula, smooth.x
    if x.is_factor:
        name = label(x.column)
        raise error_at(
            formula,
            x.node.at,
            f"{name!r} is a factor, and a smooth needs numbers. Write {name} as a plain term, "
            f"(1 | {name}) for an effect per level, or s(x, by={name}) for a curve per level.",
        )
    if (count := len(np.unique(values.calculate(x.node)))) < 3:
        raise error_at(
            formula,
            x.node.at,
            f"{label(x.node)!r} has {count} distinct value(s), and a smooth needs at least 3. Write "
            f"{x.key} as a plain term.",
        )
