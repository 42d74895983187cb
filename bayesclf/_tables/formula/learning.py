"""Learning a formula's encoder from the training rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._tables.formula.algebra import Term, Variable, as_factor
from bayesclf._tables.formula.aliasing import Cells, without_empty_cells, without_spanned
from bayesclf._tables.formula.arithmetic import compared_names, label
from bayesclf._tables.formula.coding import ONES, Block, Coder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.formula import require_columns
from bayesclf._tables.formula.groups import GroupColumns, learn_levels
from bayesclf._tables.formula.smooths import smooth_columns, straight_lines
from bayesclf._tables.formula.structure import Structure
from bayesclf._tables.formula.syntax import Node, error_at
from bayesclf._tables.formula.variables import Variables
from bayesclf._tables.table import Table, is_boolean, is_numeric
from bayesclf.errors import _listing


def learn_formula(
    written: Structure,
    table: Table,
    weights: Array,
    repeats: Array,
    categorical: object,
    missing: str,
    intercept: bool,
) -> tuple[FormulaEncoder, Matrix]:
    """The encoder, and the matrix of these rows.

    ``repeats`` are their weights without any trials or class weights, for center() and scale().
    """
    structure, variables = _typed(written, table, weights, categorical, missing)
    values, coder = variables.read(table, repeats), Coder(variables, intercept)
    coded = coder.blocks(_with_gap_terms(structure.fixed, variables))
    fixed, sums = without_empty_cells(coded, intercept, values, {})
    extras: list[Block] = []
    smooths = smooth_columns(structure.smooths, variables, values, extras)
    lines = straight_lines(structure.smooths, structure.fixed, coder, values)
    lines = without_spanned(lines, fixed, intercept, values)
    terms = _distinctly_named(fixed + lines)
    if not (terms or intercept or structure.groups):
        message = "The model has nothing to fit. Give it a term or an intercept."
        raise error_at(variables.formula, structure.formula.right.at, message)

    width = _width(terms)
    smooths = [
        replace(s, x=s.x + width, by=None if s.by is None else s.by + width) for s in smooths
    ]
    groups, codes = _group_columns(structure, variables, table, extras, width, missing != "error")
    if len(structure.offsets) > 1:
        extras += map(_offset_block, structure.offsets)
    first_code = width + _width(extras) + bool(structure.offsets)
    used = {name.text: name for name in reversed(structure.names())}
    encoder = FormulaEncoder(
        variables,
        tuple(used[name] for name in table.names if name in used),
        tuple(terms),
        _width(lines),
        intercept,
        tuple(extras),
        tuple(structure.offsets),
        tuple(replace(group, code=first_code + k) for k, group in enumerate(groups)),
        tuple(smooths),
        _left_out(coded, fixed),
        tuple(Cells.of(coded, values)),
        sums,
    )
    return encoder, encoder.matrix(values, codes)


def grown_formula(
    known: FormulaEncoder, written: Structure, table: Table, weights: Array, share: float
) -> FormulaEncoder:
    """Of fixed terms alone, with the new levels and gaps of rows that hold ``share`` of the weight."""
    old = known.variables
    require_columns(old.formula, known.inputs, table.names)
    factors = {
        name: factor.grown(table.column(table.names.index(name)), weights, share)
        for name, factor in old.factors.items()
    }
    numbers = old.numbers.grown(table.select(old.numbers.columns), weights, share)
    variables = replace(old, factors=factors, numbers=numbers)
    structure = _with_factors(written, factors.keys() - set(numbers.columns) | old.flags)
    coded = Coder(variables, known.intercept).blocks(_with_gap_terms(structure.fixed, variables))
    values = variables.read(table)
    fixed, sums = without_empty_cells(coded, known.intercept, values, known.as_sums())
    crossed = (block.factors for block in coded if len(block.factors) > 1)
    cells = {own.factors: own for own in known.cells}
    cells |= {own: Cells.full(own, old) for own in crossed if own not in cells}
    return replace(
        known,
        variables=variables,
        terms=tuple(_distinctly_named(fixed)),
        aliased=_left_out(coded, fixed),
        cells=tuple(filter(None, (own.grown(old, variables, values) for own in cells.values()))),
        repeated=sums,
    )


def _left_out(coded: Sequence[Block], fixed: Sequence[Block]) -> tuple[str, ...]:
    kept = {name for block in fixed for name in block.names}
    return tuple(name for block in coded for name in block.names if name not in kept)


def _offset_block(node: Node) -> Block:
    name = f"offset({label(node)})"
    return replace(ONES, label=name, names=(name,), numbers=(node,))


def _with_factors(written: Structure, names: set[str]) -> Structure:
    """With those columns as if they were written in C()."""
    return _mapped(
        written,
        lambda v: as_factor(v.node) if v.node.kind == "name" and v.node.text in names else v,
    )


def _width(blocks: Sequence[Block]) -> int:
    return sum(len(block.names) for block in blocks)


def _typed(
    written: Structure, table: Table, weights: Array, categorical: object, missing: str
) -> tuple[Structure, Variables]:
    """With every factor as if it were written in C(), and what is learned about the columns."""
    text, places = written.formula.text, {name: j for j, name in enumerate(table.names)}
    listed = {table.names[j] for j in table.positions(categorical, "categorical")}

    def holds_levels(name: str) -> bool:
        return name in listed or not is_numeric(table.column(places[name]), name, table.rows)

    plain = {v.node.text for v in written.variables() if v.node.kind == "name"}
    discrete = {name for name in table.names if name in plain and holds_levels(name)}
    flags = {name for name in plain - discrete if is_boolean(table.column(places[name]))}
    structure = _with_factors(written, discrete | flags)
    nodes = [v.node for v in structure.variables() if not v.is_factor] + structure.offsets
    tested = [name for node in nodes for name in compared_names(node) if holds_levels(name.text)]
    numbers = {name.text: name for node in nodes for name in node.names() if name not in tested}
    for name, node in numbers.items():
        if holds_levels(name):
            message = f"Column {name!r} is a factor, and this needs numbers."
            raise error_at(text, node.at, f"{message} Convert it, or use it as a term by itself.")
    columns = [v.column for v in structure.variables() if v.is_factor] + tested
    factors = list(dict.fromkeys(column.text for column in columns))
    listed |= {v.column.text for v in written.variables() if v.is_factor}
    declared = [name for name in factors if name in listed | flags]
    variables = Variables.learn(
        text, table.select(list(numbers)), table.select(factors), weights, declared, missing
    )
    return structure, variables.with_flags(flags - listed).with_references(structure.references)


def _mapped(structure: Structure, change: Callable[[Variable], Variable]) -> Structure:
    """With each variable changed, and a main effect for each factor that has curves."""

    def changed(terms: list[Term]) -> list[Term]:
        found: dict[frozenset[Variable], Term] = {}
        for term in (tuple(dict.fromkeys(map(change, term))) for term in terms):
            found.setdefault(frozenset(term), term)
        return sorted(found.values(), key=len)

    smooths = [replace(s, x=change(s.x), by=s.by and change(s.by)) for s in structure.smooths]
    return replace(
        structure,
        fixed=changed(structure.fixed + [(s.by,) for s in smooths if s.by and s.by.is_factor]),
        groups=[replace(group, slopes=changed(group.slopes)) for group in structure.groups],
        smooths=smooths,
    )


def _with_gap_terms(fixed: list[Term], variables: Variables) -> list[Term]:
    """An indicator follows each imputed column, or else the last of the main effects."""
    terms, numbers = list(fixed), variables.numbers
    for j in numbers.flagged:
        column, name = numbers.outputs()[j]
        mains = [term[0].node for term in terms if len(term) == 1]
        own = (k + 1 for k, node in enumerate(mains) if (node.kind, node.text) == ("name", column))
        terms.insert(next(own, len(mains)), (Variable(name, Node("gap", name, 0)),))
    return terms


def _distinctly_named(blocks: list[Block]) -> list[Block]:
    """A factor keeps its C() where the same column is also there as a number."""
    labels = Counter(block.label for block in blocks)

    def spelled_out(block: Block) -> Block:
        parts = [*map(label, block.numbers), *(f"C({name})" for name in block.factors)]
        return replace(block, label=":".join(parts))

    blocks = [spelled_out(b) if labels[b.label] > 1 and b.factors else b for b in blocks]
    for names in ([b.label for b in blocks], [name for b in blocks for name in b.names]):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"The formula makes two columns named {_listing(repeated)}. Rename the column of X."
            )
    return blocks


def _group_columns(
    structure: Structure,
    variables: Variables,
    table: Table,
    extras: list[Block],
    width: int,
    takes_gaps: bool,
) -> tuple[list[GroupColumns], list[Array]]:
    """And their rows' codes. The effects' values join ``extras``, which start at column ``width``."""
    groups, all_codes = list[GroupColumns](), []
    for term in structure.groups:
        columns = tuple(dict.fromkeys(name.text for name in term.columns))
        slopes = Coder(variables, term.intercept).blocks(term.slopes)
        blocks = [ONES, *slopes] if term.intercept else slopes
        name, effects = ":".join(columns), tuple(name for b in blocks for name in b.names)
        earlier = [
            e for group in groups if set(group.columns) == set(columns) for e in group.effects
        ]
        if not effects or (repeated := [effect for effect in effects if effect in earlier]):
            fault = f"has the effect {_listing(repeated)} twice" if effects else "has no effect"
            raise error_at(
                variables.formula,
                term.columns[-1].at,
                f"The group {name!r} {fault}. (x | g) includes an intercept, and (0 + x | g) is the "
                "slope alone.",
            )
        levels, keys, codes = learn_levels(table, columns, takes_gaps)
        start = width + _width(extras)
        groups.append(GroupColumns(name, levels, 0, start, effects, term.correlated, columns, keys))
        all_codes.append(np.asarray(codes, dtype=float))
        extras += blocks
    return groups, all_codes
