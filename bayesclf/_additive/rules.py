"""The search for rules: products of up to three steps, each in one column.

A rule joins the model where its Bayes factor, by a score test, outweighs the number of rules that
might have been written in its place. Sums over bins pick the finalists, which are then tested
exactly, allowing for what the present terms and the other new rules can already do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesclf._additive.inputs import Input
from bayesclf._additive.scales import Stage
from bayesclf._base import Array, Matrix
from bayesclf._linear.terms.additive import Piecewise, Rule

Condition = tuple[int, int, bool]  # an input, one of its steps, and whether it rises
Box = frozenset[Condition]

_VARIANCE = 4.0  # of a rule's jump, for its Bayes factor
_PENALTY = 1.2  # on the log of the number of rivals
_MOST_CONDITIONS = 3
_SEEDS, _FINALISTS = 10, 50
_RISE = np.array([0.0, 1.0])


@dataclass(frozen=True)
class _Steps:
    """An input's candidate steps. Each rises over a few ranks, since its place is uncertain.

    The last rises over all of a number's ranks, so that a slope can hold in part of the table.
    """

    input: Input
    rising: list[Piecewise]
    values: Array  # the input's argument, by row

    @classmethod
    def of(cls, input: Input, X: Matrix, total_weight: float) -> "_Steps":
        knots, ranks, values = input.piece.knots, input.piece.heights, input.piece.argument(X)
        sign = 1 if ranks[-1] > ranks[0] else -1
        rising = replace(input.piece, heights=_RISE[::sign])
        if not input.is_curved:
            return cls(input, [rising], values)
        knots, ranks = knots[::sign], ranks[::sign]
        width = min(1.15 * total_weight ** (-1 / 3), 0.25)  # in ranks
        cuts, count = (ranks[1:] + ranks[:-1]) / 2, int(2.6 / width)
        if len(cuts) > count:
            wanted = np.arange(1, count) / count - 1e-10
            cuts = cuts[np.unique(np.searchsorted(cuts, wanted).clip(0, len(cuts) - 1))]
        reach = width * np.sqrt(cuts * (1 - cuts))[:, None] * [-1, 1]
        ends = np.interp(cuts[:, None] + reach, ranks, knots)[:, ::sign]
        steps = [replace(rising, knots=own) for own in ends if own[1] > own[0]]
        return cls(input, [*steps, input.piece], values)

    def at(self, values: Array, steps: slice = slice(None)) -> Array:
        """(values, steps)."""
        return np.column_stack([np.interp(values, s.knots, s.heights) for s in self.rising[steps]])

    @cached_property
    def bins(self) -> sparse.csc_array:
        """(knots, rows): which knot is nearest to each row in rank."""
        knots, n = self.input.piece.knots, len(self.values)
        ranks, order = self.input.piece.heights, np.argsort(self.input.piece.heights)
        between = (ranks[order][1:] + ranks[order][:-1]) / 2 + 1e-10
        codes = order[np.searchsorted(between, np.interp(self.values, knots, ranks))]
        return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(len(knots), n))

    def piece(self, step: int, rises: bool) -> Piecewise:
        own = self.rising[step]
        return own if rises else replace(own, heights=1 - own.heights)


@dataclass(frozen=True)
class _Scores:
    """The likelihood near a mode. With many classes, a row's curvature is taken to be its
    ``curvature`` times one matrix for all rows, along whose axes the ``slopes`` are read."""

    slopes: Array  # (scores, rows), weighted
    curvature: Array  # (rows,), weighted
    axes: Array  # that matrix's eigenvalues
    explained: Callable[[Array], Array]  # of columns' information, what the present terms hold

    @classmethod
    def of(cls, stage: Stage) -> "_Scores":
        linear, rows = stage.linear, stage.rows
        scores, factor = linear.scores(stage.mode.x), stage.factor
        matrices, curvature = linear.likelihood.curvature(rows.y, scores), stage.curvature
        values, vectors = np.linalg.eigh(np.tensordot(rows.weights, matrices, 1) / curvature.sum())

        def explained(columns: Array) -> Array:
            pulls = rows.design.pull(columns * curvature)
            return pulls @ np.array([factor.solve(pull) for pull in pulls]).T

        slopes = vectors.T @ (linear.likelihood.slope(rows.y, scores) * rows.weights)
        return cls(slopes, curvature, values, explained)

    def log_factor(self, pulls: Array, information: Array) -> Array:
        """Of new columns, from their slopes (scores, ...) and their information (...)."""
        growth = 1 + _VARIANCE * np.multiply.outer(self.axes, np.maximum(information, 0.0))
        return np.sum(_VARIANCE * pulls**2 / growth - np.log(growth), axis=0) / 2


class RuleSearch:
    """``may_join`` says whether the user's columns at these positions may meet in one rule."""

    def __init__(
        self,
        inputs: Sequence[Input],
        X: Matrix,
        weights: Array,
        n_columns: int,
        may_join: Callable[[set[int]], bool],
    ) -> None:
        self._steps = [_Steps.of(own, X, weights.sum()) for own in inputs]
        self._X, self._weights = X, weights
        self._n_rows, self._n_columns, self._may_join = X.shape[0], n_columns, may_join
        self._chosen: list[Box] = []

    def next_rules(self, stage: Stage, most: int) -> list[Rule]:
        """Up to ``most`` that earn their place, by forward selection."""
        scores, found = _Scores.of(stage), list[Rule]()
        if not (boxes := self._finalists(scores, self._parents(scores))):
            return []
        columns, costs = self._columns(boxes), np.array([self._cost(box) for box in boxes])
        pulls = scores.slopes @ columns.T
        information = (columns * scores.curvature) @ columns.T - scores.explained(columns)
        while len(found) < most:
            gains = scores.log_factor(pulls, information.diagonal()) - costs
            if not gains[k := int(gains.round(6).argmax())] > 0:
                break
            self._chosen.append(boxes[k])
            found.append(self._rule(boxes[k]))
            along, costs[k] = information[k] / (information[k, k] + 1 / _VARIANCE), np.inf
            pulls = pulls - np.outer(pulls[:, k], along)
            information = information - np.outer(along, information[k])
        return found

    def _sources(self, box: Box) -> set[int]:
        return {self._steps[j].input.piece.source for j, _, _ in box}

    def _columns(self, boxes: Sequence[Box]) -> Array:
        """(boxes, rows)."""
        columns = np.ones((len(boxes), self._n_rows))
        for column, box in zip(columns, boxes, strict=True):
            for j, step, rises in box:
                piece = self._steps[j].piece(step, rises)
                column *= np.interp(self._steps[j].values, piece.knots, piece.heights)
        return columns

    def _cost(self, box: Box) -> float:
        """Conditions that it shares with a chosen rule are free, but for one."""
        rivals = [self._n_columns * min(len(self._steps[j].rising), 8) for j, _, _ in box]
        cuts = {condition[:2] for condition in box}
        shared = max((len(cuts & {c[:2] for c in other}) for other in self._chosen), default=0)
        return float(_PENALTY * np.mean(np.log(np.maximum(rivals, 8))) * max(len(box) - shared, 1))

    def _parents(self, scores: _Scores) -> list[Box]:
        """The boxes to which a condition may be added."""
        parents = [Box()]
        for j, step in self._seeds(scores):
            parents += [Box({(j, step, False)}), Box({(j, step, True)})]
        for box in self._chosen:
            parents += [box, *(box - {condition} for condition in sorted(box))]
            parents += [box - {c} | {(*c[:2], not c[2])} for c in sorted(box) if len(box) > 1]
        return [box for box in dict.fromkeys(parents) if len(box) < _MOST_CONDITIONS]

    def _seeds(self, scores: _Scores) -> list[tuple[int, int]]:
        """The steps that take part in the strongest products of two, on a coarse grid."""
        counts = [len(steps.rising) for steps in self._steps]
        coarse = [slice(count // 8, None, count // 7 + 1) for count in counts]
        places = [(j, k) for j, count in enumerate(counts) for k in range(count)[coarse[j]]]
        columns = np.hstack([s.at(s.values, at) for s, at in zip(self._steps, coarse, strict=True)])
        columns -= scores.curvature @ columns / scores.curvature.sum()
        pulls = np.array([(columns.T * slope) @ columns for slope in scores.slopes])
        columns *= columns * np.sqrt(scores.curvature)[:, None]
        gains = scores.log_factor(pulls, columns.T @ columns)
        sources, codes = np.unique(
            [self._steps[j].input.piece.source for j, _ in places], return_inverse=True
        )
        allowed = np.array([[a != b and self._may_join({a, b}) for a in sources] for b in sources])
        best = np.where(allowed[np.ix_(codes, codes)], gains, -np.inf).max(axis=1).round(6)
        return [places[k] for k in np.argsort(-best, kind="stable")[:_SEEDS] if best[k] > -np.inf]

    def _finalists(self, scores: _Scores, parents: list[Box]) -> list[Box]:
        """The steps that best split a parent's rows, at most two for each parent and input."""
        inside, found = self._columns(parents).T, []
        by_row = inside[:, None] * np.vstack([scores.curvature, scores.slopes]).T[..., None]
        totals, flat = by_row.sum(axis=0)[..., None], by_row.reshape(len(by_row), -1)
        for j, steps in enumerate(self._steps):
            heights = steps.at(steps.input.piece.knots)
            binned = (steps.bins @ flat).T.reshape(*totals.shape[:2], -1)
            above = binned @ heights
            share = above[0] / (totals[0] + 1e-9)
            pulls, information = above[1:] - totals[1:] * share, binned[0] @ heights**2
            gains = scores.log_factor(pulls, information - above[0] * share).round(6)
            for i, best in enumerate(np.argsort(-gains, axis=1, kind="stable")[:, :2].tolist()):
                found += [(-gains[i, step], i, j, step) for step in best]
        boxes = parents[1:]
        for _, i, j, step in sorted(found):
            if len(boxes) >= len(parents) + 2 * _FINALISTS:
                break
            grown = [parents[i] | {(j, step, rises)} for rises in (True, False)]
            if (j, step) not in {condition[:2] for condition in parents[i]}:
                boxes += filter(self._is_allowed, grown[: 1 + bool(i)])
        return [box for box in dict.fromkeys(boxes) if box not in self._chosen]

    def _is_allowed(self, box: Box) -> bool:
        """Of two conditions that bound one input on the same side, one would be idle."""
        sides = {(j, rises) for j, _, rises in box}
        return len(sides) == len(box) and self._may_join(self._sources(box))

    def _rule(self, box: Box) -> Rule:
        own = [(self._steps[j].input, self._steps[j].piece(k, up)) for j, k, up in sorted(box)]
        own.sort(key=lambda pair: pair[1].source)
        name = " and ".join(input.condition(piece) for input, piece in own)
        rule = Rule(name, tuple(piece for _, piece in own), np.empty(0))
        return replace(rule, means=np.average(rule.factors(self._X), 1, self._weights))
