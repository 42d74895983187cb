"""A formula's text as a tree, and errors that point into the text. Nothing is run as Python."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from bayesclf.errors import _listing

if TYPE_CHECKING:
    from lark import Lark, Token

NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"  # with accents
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_DEEPEST = 150

# R's precedence. One grammar serves terms and the arithmetic inside functions.
_GRAMMAR = rf"""
start: [[bar] "~"] bar
?bar: test | test BAR test -> binary
?test: sum | sum COMPARE sum -> binary
?sum: product | sum SIGN product -> binary
?product: colon | product TIMES colon -> binary
?colon: signed | colon COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: (NAME | QUOTED | NUMBER | TEXT | DOT) -> leaf
     | OPEN bar ")" -> brackets
     | NAME OPEN (argument ("," argument)*)? ")" -> call
?argument: bar | NAME "=" bar -> keyword

BAR: "||" | "|"
COMPARE.2: "==" | "!=" | "<=" | ">=" | "<" | ">"
SIGN: "+" | "-"
TIMES: "*" | "/"
POWER.2: "**" | "^"
COLON: ":"
OPEN: "("
DOT: "."
NAME.2: /{NAME}/
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
QUOTED: /`[^`]+`/
TEXT: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""


@dataclass(frozen=True)
class Node:
    """``kind`` is "name", "number", "text", "dot", "call", "keyword", "brackets" or an operator."""

    kind: str
    text: str
    at: int  # the place in the formula
    parts: tuple["Node", ...] = ()

    @property
    def bare(self) -> "Node":
        """Without brackets around it."""
        return self.parts[0].bare if self.kind == "brackets" else self

    @property
    def is_sum(self) -> bool:
        return self.kind in ("+", "-") and len(self.parts) == 2

    def calls(self, function: str) -> bool:
        return self.kind == "call" and self.text == function

    def names(self) -> Iterator["Node"]:
        return self.find("name")

    def find(self, kind: str) -> Iterator["Node"]:
        """The nodes of that kind in it, from left to right."""
        waiting = [self]
        while waiting:
            if (node := waiting.pop()).kind == kind:
                yield node
            waiting += reversed(node.parts)


def error_at(formula: str, at: int, message: str) -> ValueError:
    """``message``, over the formula with a caret under the place ``at``."""
    line = "".join(" " if letter.isspace() else letter for letter in formula)
    before = "..." * (at > 70) + line[max(0, at - 70) : at]
    after = line[at : at + 70] + "..." * (len(line) > at + 70)
    width = sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") - bool(unicodedata.combining(letter))
        for letter in before
    )
    return ValueError(f"{message}\n    {before}{after}\n    {' ' * width}^")


def suggestion(name: str, known: Iterable[str], what: str) -> str:
    """The ``known`` names that are near ``name``, or else a list of them."""
    known = list(known)
    close = difflib.get_close_matches(name.lower(), [other.lower() for other in known])
    near = [other for match in dict.fromkeys(close) for other in known if other.lower() == match]
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"The {what} are {_listing(known, 20)}."


def arguments(
    formula: str, call: Node, count: int, usage: str, options: Sequence[str] = ()
) -> tuple[list[Node], dict[str, Node]]:
    """A call's ``count`` plain arguments, and those of its ``options`` that are given by name."""
    plain, named = [part for part in call.parts if part.kind != "keyword"], dict[str, Node]()
    for part in call.parts:
        if part.kind != "keyword":
            continue
        if part.text not in options or part.text in named:
            fault = "is given twice" if part.text in named else f"is no argument of {call.text}()"
            raise error_at(formula, part.at, f"{part.text!r} {fault}. Write {usage}.")
        named[part.text] = part.parts[0]
    if len(plain) != count:
        message = f"{call.text}() takes {count} unnamed argument(s), not {len(plain)}."
        raise error_at(formula, call.at, f"{message} Write {usage}.")
    return plain, named


def parse(formula: str) -> tuple[Node | None, Node]:
    """The left side, if there is one, and the right."""
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        *left, right = _parser().parse(formula).children
    except UnexpectedCharacters as error:
        raise _unexpected(formula, error.pos_in_stream or 0, error.char) from None
    except UnexpectedToken as error:
        at = len(formula.rstrip()) if error.token.type == "$END" else error.token.start_pos
        raise _unexpected(formula, at or 0, str(error.token)) from None
    sides = [side for side in (*left, right) if isinstance(side, Node)]
    for side in sides:
        _check_depth(formula, side)
    return sides[0] if len(sides) == 2 else None, sides[-1]


def _check_depth(formula: str, side: Node) -> None:
    """Trees are read by recursion, except along the outermost sum, which may be of any length."""
    waiting = [(side, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > _DEEPEST:
            raise error_at(formula, node.at, "This is nested too deeply. Make it a column of X.")
        waiting += [(part, depth + bool(depth or not node.is_sum)) for part in node.parts]


def _unexpected(formula: str, at: int, found: str) -> ValueError:
    opened = []
    if found in ("", ")"):
        for token in _parser().lex(formula[:at]):
            if token == "(":
                opened.append(token.start_pos or 0)
            elif token == ")":
                opened.pop()
    if not found and opened:
        return error_at(formula, opened[-1], "This bracket is never closed. Add a ')'.")
    if not found:
        return error_at(
            formula, at, "The formula ends too soon. Add a term, such as a column or 1."
        )
    if found == ")" and not opened:
        return error_at(formula, at, "This bracket was never opened. Remove it, or add a '('.")
    if found in ("`", "'", '"'):
        return error_at(formula, at, f"This quote is empty or never closed. Add a {found}.")
    if found in (*COMPARISONS, "&"):
        remedy = "In a formula, multiply them, as in I((x > 1) * (x < 5))."
        return error_at(formula, at, f"There can be only one comparison here. {remedy}")
    return error_at(
        formula,
        at,
        f"A formula cannot have {found!r} here. Terms are joined by + - : * or /, and a name with "
        "spaces or signs goes in back-quotes, as in `body mass`.",
    )


@cache
def _parser() -> "Lark":
    from lark import Lark, Transformer, v_args

    def node(kind: str, token: "Token", *parts: Node) -> Node:
        return Node(kind, str(token), token.start_pos or 0, parts)

    @v_args(inline=True)
    class Nodes(Transformer):
        def leaf(self, token: "Token") -> Node:
            kind = "name" if token.type == "QUOTED" else token.type.lower()
            text = token[1:-1] if token.type in ("QUOTED", "TEXT") else str(token)
            return Node(kind, text, token.start_pos or 0)

        def unary(self, sign: "Token", operand: Node) -> Node:
            return node(str(sign), sign, operand)

        def binary(self, left: Node, operator: "Token", right: Node) -> Node:
            return node("**" if operator == "^" else str(operator), operator, left, right)

        def brackets(self, bracket: "Token", inside: Node) -> Node:
            return node("brackets", bracket, inside)

        def call(self, name: "Token", bracket: "Token", *given: Node) -> Node:
            return node("call", name, *given)

        def keyword(self, name: "Token", value: Node) -> Node:
            return node("keyword", name, value)

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=Nodes())
