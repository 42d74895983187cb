"""What a formula says before any table is seen: its two sides, and whether it has an intercept."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from bayesclf._tables.formula import arithmetic
from bayesclf._tables.formula.syntax import Node, arguments, error_at, parse, suggestion

BARS = ("|", "||")


@dataclass(frozen=True)
class Formula:
    text: str
    left: Node | None
    right: Node

    @classmethod
    def read(cls, text: object) -> "Formula":
        if not isinstance(text, str):
            raise ValueError(f"formula must be None or text, such as 'y ~ a + b'; got {text!r}.")
        left, right = parse(text)
        left = left and left.bare
        if left is None:
            return cls(text, None, right)
        if left.calls("C"):
            (left,), _ = arguments(text, left, 1, "the column alone: classes_ are sorted")
        parts = arguments(text, left, 2, "p(successes, trials)")[0] if left.calls("p") else [left]
        for part in parts:
            arithmetic.check(text, part)
        if not any(left.names()):
            raise error_at(text, left.at, "The left side must name the outcome's column.")
        return cls(text, left, right)

    @property
    def intercept(self) -> bool:
        return has_intercept(self.right)

    @property
    def has_effects(self) -> bool:
        """Whether it has groups or smooths."""
        return any(node.kind in BARS or node.calls("s") for node in _nodes(self.right))

    @property
    def learns_constants(self) -> bool:
        """Whether it has center() or scale()."""
        nodes = (node for side in (self.left, self.right) if side for node in _nodes(side))
        return any(node.calls("center") or node.calls("scale") for node in nodes)

    @property
    def outcome_names(self) -> list[Node]:
        return [] if self.left is None else list(self.left.names())

    @property
    def revealing_names(self) -> set[str]:
        """The columns that give the outcome away. A number of trials does not."""
        if self.left is not None and self.left.calls("p"):
            successes, trials = ({name.text for name in part.names()} for part in self.left.parts)
            return successes | trials if successes & trials else successes
        return {name.text for name in self.outcome_names}


def _nodes(root: Node) -> Iterator[Node]:
    left = [root]
    while left:
        yield (node := left.pop())
        left += node.parts


def summands(node: Node) -> Iterator[tuple[bool, Node]]:
    """The parts of a sum from left to right, each with whether it is added or taken away."""
    later = []
    while node.is_sum:
        later.append((node.kind == "+", node.parts[1]))
        node = node.parts[0]
    for added, part in [(True, node), *reversed(later)]:
        while part.kind in ("+", "-"):
            added, part = added == (part.kind == "+"), part.parts[0]
        yield added, part


def has_intercept(side: Node) -> bool:
    """The last 0 or 1 decides. Without either there is an intercept."""

    def statements(node: Node, outer: bool) -> Iterator[bool]:
        for added, part in summands(node):
            if part.kind == "number":
                yield (added == outer) == bool(float(part.text))
            elif part.kind == "brackets":
                yield from statements(part.bare, added == outer)

    return [True, *statements(side, True)][-1]


def require_columns(
    formula: str, names: Iterable[Node], columns: Collection[str], remedy: str = ""
) -> None:
    known = set(columns)
    for name in names:
        if name.text not in known:
            hint = suggestion(name.text, columns, "columns") if columns else "It has none."
            raise error_at(formula, name.at, f"X has no column {name.text!r}. {hint}{remedy}")
