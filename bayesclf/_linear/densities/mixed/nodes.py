"""How many nodes the thinnest group's quadrature has along each of its effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesclf._core.density import Nodes
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.conditional import Conditional
from bayesclf._numerics.minimize import Solver
from bayesclf.errors import UnsupportedError

_LADDER = 3, 5, 7, 9, 13, 19, 27, 41, 61, 99
_MOST_POINTS, _MOST_STATED = 750, 20_000  # of a product rule
_CHEAP = 150_000  # rows times points, up to which digits that hardly matter are worth having
_CLOSE, _CLOSE_IF_CHEAP = 0.1, 1e-4  # in standard errors


@dataclass(frozen=True)
class Rule:
    """``count`` nodes along each of ``size`` axes. One node leaves it all to Laplace's method.

    Unless the count is stated, it rises until a finer rule would hardly move the mode.
    """

    count: int = 1
    size: int = 0
    is_settled: bool = True
    shortfall: float = 0.0  # what the next rule would add to the energy
    is_enough: bool = False  # as far as is known

    @classmethod
    def of(cls, bound: Bound, nodes: Nodes) -> Self:
        if nodes == 1 or bound.thinnest is None:
            return cls()
        term = bound.terms[bound.thinnest]
        size = term.width * bound.n_scores
        if nodes == "auto":
            return cls(_LADDER[0], size, False) if _LADDER[0] ** size <= _MOST_POINTS else cls()
        if int(nodes) ** size > _MOST_STATED:
            raise UnsupportedError(
                f"Each level of {term.name!r} has {size} effects, so nodes={nodes} makes "
                f"{int(nodes) ** size:,} points, and the limit is {_MOST_STATED:,}. Use fewer nodes."
            )
        return cls(int(nodes), size, is_enough=True)

    @property
    def points(self) -> int:
        return self.count**self.size

    def refined(
        self, here: Conditional, by: Callable[[Self], Conditional], information: Solver
    ) -> Self:
        """From the integral ``here``, near the mode, and a way to take it again ``by`` another rule."""

        def distance(one: Conditional, other: Conditional) -> float:
            change = one.gradient - other.gradient
            return float(np.sqrt(abs(change @ information.solve(change))))

        ladder = [count for count in (1, *_LADDER) if count**self.size <= _MOST_POINTS]
        if self.count == ladder[-1]:
            coarser = by(replace(self, count=ladder[-2]))
            return replace(self, is_enough=distance(coarser, here) < 1)
        rule = self
        for count in ladder[ladder.index(self.count) + 1 :]:
            there = by(finer := replace(rule, count=count, shortfall=0.0, is_enough=False))
            is_cheap = len(here.bound.y) * finer.points <= _CHEAP
            if distance(there, here) < (_CLOSE_IF_CHEAP if is_cheap else _CLOSE):
                return replace(rule, shortfall=there.value - here.value, is_enough=True)
            rule, here = finer, there
        return rule
