"""Numeric expressions, such as ``log(dose + 1)``: which are allowed, their names and values."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._tables.formula.syntax import COMPARISONS, NAME, Node, arguments, error_at, suggestion
from bayesclf._tables.levels import codes_of, level_text, levels_of
from bayesclf._tables.moments import Moments
from bayesclf._tables.table import Table

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
_LEARNED = ("center", "scale")
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_PRECEDENCE = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "**": 4}
_SIGN, _ATOM = 3, 5
_MOST_DEGREE = 12  # of a power that is read as a polynomial
_IF_IMPUTED = " If one of those cells is a gap, make the expression a column, and impute that."
_PLACES = {
    "C": "C() makes a factor, which can only be a term, part of an interaction, or a smooth's by",
    "s": "s() must be a term of its own, on the right side",
    "offset": "offset() must be a term of its own, on the right side",
    "p": "p(successes, trials) can only be the whole left side",
}
_ELSEWHERE = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "relevel": "C(x, reference='level')",
    "cbind": "p(successes, trials)",
    "poly": "x + I(x**2), or s(x)",
    "bs": "s(x)",
    "ns": "s(x)",
}


def check(formula: str, node: Node) -> None:
    """Refuse whatever is not arithmetic on columns and numbers."""
    if _level_test(node):
        return
    if node.kind == "call":
        if node.text in _PLACES:
            raise error_at(formula, node.at, f"{_PLACES[node.text]}.")
        if node.text not in (*_FUNCTIONS, *_LEARNED):
            hint = suggestion(node.text, [*_FUNCTIONS, *_LEARNED, *_PLACES], "functions")
            hint = f"Write {_ELSEWHERE[node.text]}." if node.text in _ELSEWHERE else hint
            raise error_at(formula, node.at, f"Formulas have no function {node.text!r}. {hint}")
        arguments(formula, node, 1, f"{node.text}(x)")
    elif node.kind not in ("name", "number", "brackets", *_OPERATORS):
        raise error_at(
            formula,
            node.at,
            f"{node.text!r} is not arithmetic. Use columns, numbers, + - * / ** and comparisons "
            "here. Text can only be compared with a column, by == or !=. A name with spaces goes "
            "in back-quotes, as in `body mass`.",
        )
    for part in node.parts:
        check(formula, part)


def _level_test(node: Node) -> tuple[Node, Node] | None:
    """The column and the text or number, where it asks whether those are equal."""
    if node.kind not in ("==", "!="):
        return None
    column, level = sorted((part.bare for part in node.parts), key=lambda own: own.kind != "name")
    return (column, level) if column.kind == "name" and level.kind in ("text", "number") else None


def compared_names(node: Node, kinds: Collection[str] = ("text", "number")) -> list[Node]:
    """The places where a column is compared with a value of those kinds, and so may be a factor."""
    tests = filter(None, map(_level_test, [*node.find("=="), *node.find("!=")]))
    return [column for column, level in tests if level.kind in kinds]


def spelled(node: Node) -> str:
    """One spelling for an expression, whatever its spaces and spare brackets."""
    node = node.bare
    if node.kind == "name":
        return node.text if re.fullmatch(NAME, node.text) else f"`{node.text}`"
    if node.kind == "number":
        return repr(float(node.text)).removesuffix(".0")
    if node.kind == "text":
        return f'"{node.text}"' if "'" in node.text else f"'{node.text}'"
    if node.kind == "call":
        return f"{node.text}({', '.join(map(spelled, node.parts))})"
    own = _precedence(node)
    if own == _SIGN:
        return node.kind + _operand(node.parts[0], own)
    left, right = node.parts
    if node.kind == "**":
        return f"{_operand(left, _ATOM)}**{_operand(right, _SIGN)}"
    return f"{_operand(left, max(own, 1))} {node.kind} {_operand(right, own + 1)}"


def label(node: Node) -> str:
    """The same, but a column on its own needs no quotes."""
    return node.bare.text if node.bare.kind in ("name", "gap") else spelled(node)


def powers(node: Node) -> Counter[str]:
    """The variables that it is a polynomial in, each with its degree. Any other function is one."""
    node = node.bare
    parts = [part for part in node.parts if any(part.names())]
    if node.kind == "*":
        return sum(map(powers, parts), Counter[str]())
    is_linear = node.kind in ("+", "-") or (node.kind == "call" and node.text in ("I", *_LEARNED))
    if len(parts) == 1 and (is_linear or (node.kind == "/" and parts[0] is node.parts[0])):
        return powers(parts[0])
    if node.kind == "**" and (exponent := node.parts[1].bare).kind == "number":
        degree = float(exponent.text)
        if degree.is_integer() and 1 <= degree <= _MOST_DEGREE:
            return Counter({name: k * int(degree) for name, k in powers(node.parts[0]).items()})
    return Counter([label(node)])


def _precedence(node: Node) -> int:
    if node.kind not in _PRECEDENCE:
        return _ATOM
    return _SIGN if len(node.parts) == 1 else _PRECEDENCE[node.kind]


def _operand(node: Node, least: int) -> str:
    return spelled(node) if _precedence(node.bare) >= least else f"({spelled(node)})"


@dataclass(frozen=True)
class Calculator:
    """Expressions on some rows. Given ``weights``, it adds what it learns to ``constants``."""

    formula: str
    columns: Mapping[str, Array]
    table: Table  # whose cells are compared with levels
    constants: dict[str, tuple[float, float]]  # a centre and a unit for each center() and scale()
    weights: Array | None = None

    @property
    def rows(self) -> Array:
        """Each one's position in the user's data."""
        return self.table.rows

    def __call__(self, node: Node) -> Array:
        node = node.bare
        if (test := _level_test(node)) and (
            test[1].kind == "text" or test[0].text not in self.columns
        ):
            return (self._has_level(*test) == (node.kind == "==")).astype(float)
        if node.kind in ("name", "gap"):
            return self.columns[node.text]
        given = [self(part) for part in node.parts]
        with np.errstate(all="ignore"):
            values = self._apply(node, given)
        if (bad := ~np.isfinite(values)).any():
            row = int(bad.argmax())
            causes = [
                f"{spelled(part)} is {cells[row]:g}"
                for part, cells in zip(node.parts, given, strict=True)
                if any(part.names())
            ]
            where = f", where {' and '.join(causes)}" if causes else ""
            raise error_at(
                self.formula,
                node.at,
                f"{spelled(node)} is {values[row]} at row {self.rows[row]}{where}. It must be a "
                "finite number: change the expression, or leave out such rows."
                + (_IF_IMPUTED if len({name.text for name in node.names()}) > 1 else ""),
            )
        return values

    def _has_level(self, name: Node, level: Node) -> Array:
        cells = self.table.column(self.table.names.index(name.text))
        is_whole = level.kind == "number" and level.text.isdigit()
        value = level.text if level.kind == "text" else (int if is_whole else float)(level.text)
        found = codes_of(cells, [value]) == 0
        if self.weights is not None and not found.any():
            hint = suggestion(level.text, map(level_text, levels_of(cells)), "levels")
            message = f"Column {name.text!r} has no level {value!r} in the training rows. {hint}"
            raise error_at(self.formula, level.at, message)
        return found

    def _apply(self, node: Node, given: list[Array]) -> Array:
        if node.kind == "number":
            return np.full(len(self.rows), float(node.text))
        if node.kind != "call":
            return _OPERATORS[node.kind](given[0] if len(given) == 2 else 0.0, given[-1]).astype(
                float
            )
        if node.text in _FUNCTIONS:
            return _FUNCTIONS[node.text](given[0])
        if self.weights is not None:
            self.constants[spelled(node)] = self._learn(node, given[0], self.weights)
        centre, unit = self.constants[spelled(node)]
        return (given[0] - centre) / unit

    def _learn(self, node: Node, values: Array, weights: Array) -> tuple[float, float]:
        moments = Moments.of(values[:, None], weights)
        if node.text == "center":
            return float(moments.mean[0]), 1.0
        if not moments.sd[0]:
            message = f"{spelled(node.parts[0])} is constant, so it cannot be scaled. Leave it out."
            raise error_at(self.formula, node.at, message)
        # R divides by n - 1. Weights that sum to about 1 are shares, and say nothing of n.
        correction = moments.total / (moments.total - 1) if moments.total > 1.5 else 1.0
        return float(moments.mean[0]), float(moments.sd[0] * np.sqrt(correction))
