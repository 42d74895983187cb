"""A table's columns as numbers between 0 and 1: ranks, and indicators of the commonest levels."""

from dataclasses import dataclass, replace

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.additive import Piecewise
from bayesclf._tables.encoding import Encoder

_MOST_KNOTS = 128
MOST_LEVELS = 12
_BY_VALUE = 0.5  # the share of a curve's argument that follows the values, and not their ranks
_MARGIN = 0.03  # between its ends and those of the cosines, where every curve is level
_ENDS = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Input:
    """``level`` is the one that it indicates, or None for the ranks of a number."""

    piece: Piecewise
    name: str
    level: str | None = None
    other_level: str | None = None  # where there are only two

    @property
    def is_curved(self) -> bool:
        return len(self.piece.knots) > 2

    def for_curve(self) -> Piecewise:
        """Ranks alone would squeeze a column's tails into a point."""
        knots, ranks = self.piece.knots, self.piece.heights
        along = np.abs(knots - knots[ranks.argmin()]) / (knots[-1] - knots[0])
        blend = (1 - _BY_VALUE) * ranks + _BY_VALUE * along
        return replace(self.piece, heights=_MARGIN + (1 - 2 * _MARGIN) * blend)

    def condition(self, step: Piecewise) -> str:
        """In words, where a step of this input is 1."""
        rises = step.heights[1] > step.heights[0]
        if len(step.knots) > 2:
            return f"{'high' if rises else 'low'} {self.name}"
        if self.level is None:
            return f"{self.name} {'>' if rises else '<'} {_between(*step.knots)}"
        if rises == (self.piece.heights[1] > self.piece.heights[0]):
            return f"{self.name} = {self.level}"
        return f"{self.name} {f'= {self.other_level}' if self.other_level else f'≠ {self.level}'}"


def table_inputs(encoder: Encoder, X: Matrix, y: Array, weights: Array) -> list[Input]:
    """Of the columns that vary."""
    found = []
    for j, (name, span) in enumerate(zip(encoder.columns, encoder.spans(), strict=True)):
        own = np.arange(span.start, span.stop)
        if j in encoder.factors:
            found += _levels(encoder, j, own)
            continue
        piece = Piecewise(j, own[:1], _ENDS, _ENDS)
        sign = _direction(values := piece.argument(X), y, weights)
        knots, ranks = _ranks(sign * values, weights)
        ranked = replace(piece, knots=sign * knots[::sign], heights=ranks[::sign])
        found += [Input(ranked, name)] * (len(knots) > 1)
        found += [Input(replace(piece, columns=own[1:]), name, "missing")] * (len(own) > 1)
    return found


def _levels(encoder: Encoder, j: int, own: Array) -> list[Input]:
    name, texts, marked = encoder.columns[j], encoder.factors[j].level_texts, encoder.marks_unseen
    if len(texts) < 3:
        return [
            Input(Piecewise(j, own, _ENDS, _ENDS), name, later, texts[0]) for later in texts[1:]
        ]
    # The first level has no indicator: it holds where no other does.
    first = Piecewise(j, np.append(own, len(encoder.names) + marked.index(j)), _ENDS, 1 - _ENDS)
    commonest = np.argsort(-encoder.factors[j].shares.round(12), kind="stable")[:MOST_LEVELS]
    return [
        Input(Piecewise(j, own[[k - 1]], _ENDS, _ENDS) if k else first, name, texts[k])
        for k in np.sort(commonest)
    ]


def _direction(values: Array, y: Array, weights: Array) -> int:
    """1 or -1: toward the longer tail, or in a symmetric column toward the later classes.

    Ranks are counted that way, so that no knot, cut or tie depends on the column's sign.
    """
    gaps = values - np.average(values, weights=weights)
    gaps /= np.abs(gaps).max() or 1.0
    return -1 if weights @ (gaps**3 + 1e-6 * gaps * y) < 0 else 1


def _ranks(values: Array, weights: Array) -> tuple[Array, Array]:
    """Some of the values, both ends among them, and their weighted mid-ranks."""
    distinct, codes = np.unique(values, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    ranks = np.cumsum(shares) - shares / 2
    if len(distinct) <= _MOST_KNOTS:
        return distinct, ranks
    near = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _MOST_KNOTS) - 1e-10)
    # A value that many rows share keeps its neighbours, so that a step can cut it off.
    heavy = np.flatnonzero(shares > 1.01 / _MOST_KNOTS)
    kept = np.unique(np.concatenate([near, heavy - 1, heavy, heavy + 1]).clip(0, len(ranks) - 1))
    return distinct[kept], ranks[kept]


def _between(low: float, high: float) -> str:
    """A short number near the middle."""
    texts = (f"{(low + high) / 2:.{digits}g}" for digits in range(1, 18))
    near = (text for text in texts if abs(2 * float(text) - low - high) <= (high - low) / 3)
    return f"{float(next(near, low)):.15g}"
