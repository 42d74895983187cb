"""A formula's right side, given a table's column names: fixed terms, groups, smooths, offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayesclf._tables.formula import arithmetic
from bayesclf._tables.formula.algebra import BARS, Expansion, Term, Variable
from bayesclf._tables.formula.formula import Formula, has_intercept, require_columns
from bayesclf._tables.formula.syntax import Node, arguments, error_at


@dataclass(frozen=True)
class GroupTerm:
    columns: tuple[Node, ...]  # whose combinations are the levels
    intercept: bool
    slopes: list[Term]
    correlated: bool


@dataclass(frozen=True)
class SmoothTerm:
    at: int
    x: Variable
    by: Variable | None
    k: int | None


@dataclass(frozen=True)
class Structure:
    formula: Formula
    fixed: list[Term]
    groups: list[GroupTerm]
    smooths: list[SmoothTerm]
    offsets: list[Node]
    references: list[tuple[str, Node]]  # a column, and the level that it is to start with

    @classmethod
    def of(cls, formula: Formula, columns: Sequence[str]) -> "Structure":
        """Only the names of the ``columns`` are looked at."""
        written = cls._expanded(formula, columns, ())
        taken = [*formula.outcome_names, *(name for g in written.groups for name in g.columns)]
        taken += [name for smooth in written.smooths for name in smooth.x.node.names()]
        excluded = {name.text for name in taken}
        found = cls._expanded(formula, columns, [name for name in columns if name not in excluded])
        for name in found.names():
            if name.text in formula.revealing_names:
                message = f"{name.text!r} is part of the outcome, so it cannot be a predictor."
                raise error_at(formula.text, name.at, f"{message} Take it off the right side.")
        return found

    @classmethod
    def _expanded(
        cls, formula: Formula, columns: Sequence[str], others: Sequence[str]
    ) -> "Structure":
        text, expansion = formula.text, Expansion(formula.text, others)
        found = cls(formula, [], [], [], [], [])
        for term in expansion.terms(formula.right):
            if (node := term[0].node).kind in BARS:
                found.groups.extend(_group_terms(expansion, node))
            elif node.calls("s"):
                found.smooths.append(_smooth_term(expansion, node))
            elif node.calls("offset"):
                (inside,), _ = arguments(text, node, 1, "offset(x)")
                arithmetic.check(text, inside)
                if arithmetic.spelled(inside) not in map(arithmetic.spelled, found.offsets):
                    found.offsets.append(inside)
            else:
                found.fixed.append(term)
        plain = [variable for variable in expansion.mentioned if not variable.stands_alone]
        removed = [name for variable in plain for name in _names(variable)]
        outcome = [name.text for name in formula.outcome_names]
        needed = [name for name in removed if name.text not in outcome]
        needed += [name for name in found.names() if name.text not in formula.revealing_names]
        require_columns(text, needed, columns)
        found.references.extend(
            (variable.column.text, part.parts[0])
            for variable in plain
            for part in variable.node.parts
            if variable.is_factor and part.kind == "keyword"
        )
        return found

    def variables(self) -> list[Variable]:
        """Those whose values are needed, with repeats."""
        terms = [*self.fixed, *(term for group in self.groups for term in group.slopes)]
        return [
            *(variable for term in terms for variable in term),
            *(v for smooth in self.smooths for v in (smooth.x, smooth.by) if v is not None),
        ]

    def partners(self, column: str) -> list[str]:
        """The other columns of the fixed terms that read this one."""
        terms = [
            [name.text for variable in term for name in _names(variable)] for term in self.fixed
        ]
        return sorted({name for names in terms if column in names for name in names} - {column})

    def filled_names(self) -> set[str]:
        """The columns in which a gap needs a value. In a group it is a new level."""
        return {name.text for name in replace(self, groups=[]).names()} | {
            name.text for variable in self.variables() for name in _names(variable)
        }

    def names(self) -> list[Node]:
        """Each place where a column is used."""
        return [
            *(name for variable in self.variables() for name in _names(variable)),
            *(name for offset in self.offsets for name in offset.names()),
            *(name for group in self.groups for name in group.columns),
        ]


def _names(variable: Variable) -> list[Node]:
    return [variable.column] if variable.is_factor else list(variable.node.names())


def _group_terms(expansion: Expansion, bar: Node) -> list[GroupTerm]:
    text, (effects, grouping) = expansion.formula, bar.parts
    inner = Expansion(text, expansion.others)
    slopes = inner.terms(effects)
    for variable in inner.mentioned:
        if variable.stands_alone:
            raise error_at(
                text,
                variable.node.at,
                "A group term cannot hold a smooth, an offset or another group term. Write them "
                "side by side, as in s(x) + (1 + x | g), or s(x, by=g) for a curve per level.",
            )
    expansion.mentioned += inner.mentioned
    if not has_intercept(effects) and not slopes and not any(effects.find("dot")):
        raise error_at(text, bar.at, "This group term has no effect. Write (1 | g) or (0 + x | g).")
    return [
        GroupTerm(columns, has_intercept(effects), slopes, bar.kind == "|")
        for columns in _groupings(text, grouping)
    ]


def _groupings(formula: str, node: Node) -> list[tuple[Node, ...]]:
    """From the widest to the narrowest."""
    if (node := node.bare).kind == "name":
        return [(node,)]
    if node.kind not in (":", "/"):
        raise error_at(
            formula,
            node.at,
            f"A group is a column, a:b or a/b, and cannot have {node.text!r}. For crossed groups, "
            "write (1 | a) + (1 | b).",
        )
    left, right = (_groupings(formula, part) for part in node.parts)
    if node.kind == "/":
        return left + [left[-1] + inner for inner in right]
    return [outer + inner for outer in left for inner in right]


def _smooth_term(expansion: Expansion, call: Node) -> SmoothTerm:
    text = expansion.formula
    (x,), options = arguments(text, call, 1, "s(x), s(x, k=10) or s(x, by=f)", ["k", "by"])
    k = options.get("k")
    if k and not (k.kind == "number" and float(k.text).is_integer() and float(k.text) >= 3):
        raise error_at(text, k.at, "k must be a whole number of at least 3, as in s(x, k=10).")
    given = [expansion.variable(node) for node in (x, options.get("by")) if node]
    for variable in given:
        if variable.stands_alone:
            arithmetic.check(text, variable.node)
    expansion.mentioned += given
    by = given[1] if len(given) > 1 else None
    if by == given[0]:
        raise error_at(text, options["by"].at, "A smooth's by must differ from its argument.")
    return SmoothTerm(call.at, given[0], by, int(float(k.text)) if k else None)
