"""The operators ``+ - : * /`` and ``**``, which turn a sum into a list of terms, as in R."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bayesclf._tables.formula import arithmetic
from bayesclf._tables.formula.formula import BARS, summands
from bayesclf._tables.formula.syntax import COMPARISONS, Node, arguments, error_at

_MOST_PRODUCTS = 200_000


@dataclass(frozen=True)
class Variable:
    """A column, a function of columns, a smooth, an offset or a group term. Equal keys are one."""

    key: str
    node: Node = field(compare=False)

    @property
    def is_factor(self) -> bool:
        return self.node.calls("C")

    @property
    def stands_alone(self) -> bool:
        return self.node.kind in BARS or self.node.calls("s") or self.node.calls("offset")

    @property
    def column(self) -> Node:
        """A factor's."""
        return next(part for part in self.node.parts if part.kind != "keyword").bare


Term = tuple[Variable, ...]
_Terms = list[frozenset[Variable]]


def as_factor(column: Node) -> Variable:
    return Variable(f"C({arithmetic.spelled(column)})", Node("call", "C", column.at, (column,)))


class Expansion:
    """Reads sums of one formula, in which ``.`` stands for the columns ``others``."""

    def __init__(self, formula: str, others: Sequence[str]) -> None:
        self.formula, self.others = formula, others
        self.mentioned: list[Variable] = []  # in order, with repeats

    def terms(self, side: Node) -> list[Term]:
        """By degree, and then by appearance. The intercept is not among them."""
        found = self._sum(side, outermost=True)
        rank = {variable: k for k, variable in enumerate(dict.fromkeys(self.mentioned))}
        return [tuple(sorted(term, key=rank.__getitem__)) for term in sorted(found, key=len)]

    def variable(self, node: Node) -> Variable:
        node = node.bare
        if node.kind in BARS or node.calls("s") or node.calls("offset"):
            return Variable(f" {node.at}", node)  # each is read, and any repeat refused, later
        if not node.calls("C"):
            arithmetic.check(self.formula, node)
            return Variable(arithmetic.spelled(node), node)
        (column,), _ = arguments(self.formula, node, 1, "C(x, reference='Low')", ["reference"])
        if column.bare.kind != "name":
            raise error_at(self.formula, column.at, "C() takes the name of a column.")
        return Variable(as_factor(column.bare).key, node)

    def _sum(self, node: Node, outermost: bool) -> _Terms:
        found: dict[frozenset[Variable], None] = {}
        for added, part in summands(node):
            for term in self._summand(part, outermost):
                if added:
                    found[term] = None
                elif alone := [variable for variable in term if variable.stands_alone]:
                    message = "A smooth, an offset or a group term cannot be taken away. Delete it."
                    raise error_at(self.formula, alone[0].node.at, message)
                else:
                    found.pop(term, None)
        return list(found)

    def _summand(self, node: Node, outermost: bool = False) -> _Terms:
        if node.kind == "number":
            if outermost and float(node.text) in (0, 1):
                return []
            raise error_at(
                self.formula,
                node.at,
                f"The number {node.text} is not a term. Add 1 or 0 on its own for an intercept or "
                "none, and put arithmetic inside I(), as in I(2 * x).",
            )
        if node.kind == "brackets" and node.bare.kind not in BARS:
            return self._sum(node.bare, outermost)
        if node.kind in BARS:
            message = "A group term goes in brackets, as in x + (1 | group)."
            raise error_at(self.formula, node.at, message)
        if node.kind in COMPARISONS:
            message = "A comparison goes inside I(), as in I(age > 50)."
            raise error_at(self.formula, node.at, message)
        if node.kind in ("+", "-"):
            message = "A sign cannot stand inside an interaction. Use brackets, as in x - (a:b)."
            raise error_at(self.formula, node.at, message)
        if node.kind == "**":
            return self._power(node)
        if node.kind in (":", "*", "/"):
            left, right = (self._summand(part) for part in node.parts)
            if node.kind == "/":
                return _distinct(left + self._products(node, [frozenset().union(*left)], right))
            margins = left + right if node.kind == "*" else []
            return _distinct(margins + self._products(node, left, right))
        columns = [Node("name", name, node.at) for name in self.others if node.kind == "dot"]
        variables = [self.variable(part) for part in (columns if node.kind == "dot" else [node])]
        self.mentioned += variables
        return [frozenset([variable]) for variable in variables]

    def _power(self, node: Node) -> _Terms:
        base, exponent = (part.bare for part in node.parts)
        found = terms = self._summand(node.parts[0])
        degree = float(exponent.text) if exponent.kind == "number" else 0.0
        if (len(terms) < 2 and not any(base.find("dot"))) or degree < 1 or not degree.is_integer():
            simple = base.kind == "name" and exponent.kind == "number"
            example = arithmetic.spelled(node) if simple else "x**2"
            raise error_at(
                self.formula,
                node.at,
                f"For a power, write I({example}). Outside I(), {node.text} takes a sum and a whole "
                "number: (a + b + c)**2 means those terms and their interactions in pairs.",
            )
        for _ in range(min(int(degree), len(terms)) - 1):
            found = _distinct(self._products(node, terms, found))
        return found

    def _products(self, node: Node, left: _Terms, right: _Terms) -> _Terms:
        for variable in (v for term in left + right for v in term if v.stands_alone):
            remedy = (
                "For a curve that depends on f, write s(x, by=f)."
                if variable.node.calls("s")
                else "Add it as a term of its own."
            )
            what = {"s": "A smooth", "offset": "An offset"}.get(variable.node.text, "A group term")
            message = f"{what} cannot be part of an interaction. {remedy}"
            raise error_at(self.formula, variable.node.at, message)
        if len(left) * len(right) > _MOST_PRODUCTS:
            message = f"This makes {len(left) * len(right):,} interactions. Name fewer columns."
            raise error_at(self.formula, node.at, message)
        return [one | other for one in left for other in right]


def _distinct(terms: _Terms) -> _Terms:
    return list(dict.fromkeys(terms))
