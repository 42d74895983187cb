"""Choosing an additive model's terms: curves for all numbers, then rules, then a surface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesclf._additive.informed import informed_directions
from bayesclf._additive.inputs import MOST_LEVELS, Input, table_inputs
from bayesclf._additive.rules import RuleSearch
from bayesclf._additive.scales import Stage
from bayesclf._additive.surfaces import surface
from bayesclf._additive.weighing import weighed
from bayesclf._base import Array, Matrix
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.models.data import InMemory
from bayesclf._linear.models.model import Model
from bayesclf._linear.predictors.shares import places_of, weight_sources
from bayesclf._linear.terms.additive import Curve, Surface
from bayesclf._linear.terms.base import Term, Terms, side_by_side
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.sampling import shuffled_rows
from bayesclf.errors import _listing

Pairs = list[tuple[int, int]] | None  # the columns that may interact; None for any

_MOST_COSINES = 12
_MOST_INPUTS = 60  # that rules may use
_MOST_ROWS = 30_000
_ROUNDS, _RULES_A_ROUND = 5, 8
_LANDMARKS, _PAIR_LANDMARKS = 300, 60
_FOCUS = 1.5  # the power of a column's prior sd that is its share of the surface's cuts
_QUICK = 1000  # parameters
_FEWEST_DIRECTIONS = 200
_MOST_LOST = 0.002  # in the mean log loss, by leaving directions at their prior
_ALL = "s(all columns)"


@dataclass(frozen=True)
class Search:
    """``model_of`` makes the model of some terms, and ``report`` hears of each step.

    ``notes`` gathers the ways in which the table's size has narrowed the search.
    """

    encoder: Encoder
    pairs: Pairs
    model_of: Callable[[Terms, InMemory], Model]
    report: Callable[[str], None]
    notes: list[str] = field(default_factory=list)

    def run(self, plain: Terms, X: Matrix, y: Array, weights: Array) -> Stage:
        """The table's ``plain`` terms and the chosen ones, fitted to some or all of the rows."""
        inputs = table_inputs(self.encoder, X, y, weights)
        if len(y) > _MOST_ROWS:
            self.notes.append(
                f"The terms were chosen on {_MOST_ROWS:,} of the {len(y):,} rows, drawn evenly from "
                "the classes, and then fitted to all. A faint or rare interaction may be missed."
            )
            rows = _balanced_sample(X, y, weights)
            X, y, weights = X[rows], y[rows], weights[rows]
        data = InMemory.of(plain, X, y, weights)

        def grown(earlier: Stage | None, new: Sequence[Term]) -> Stage:
            nonlocal data
            columns = side_by_side([data.columns, *(term.columns(X) for term in new)])
            data, terms = replace(data, columns=columns), earlier.model.terms if earlier else plain
            model = self.model_of(Terms((*terms.parts, *new)), data)
            return Stage.of(model, data.rows(model), earlier)

        self.report("curves")
        stage = grown(None, _curves(inputs)).swept(3)
        if not (strongest := self._strongest(inputs, stage, data)):
            return stage
        counts = {self.encoder.columns[j]: len(f.shares) for j, f in self.encoder.factors.items()}
        if many := [name for name, count in counts.items() if count > MOST_LEVELS]:
            self.notes.append(
                f"Only the {MOST_LEVELS} commonest levels of {_listing(many)} were tried in rules "
                "and surfaces. Every level has its own effect."
            )
        search = RuleSearch(strongest, X, weights, len(self.encoder.columns), self._may_join)
        for _ in range(_ROUNDS):
            self.report("rules")
            if not (rules := search.next_rules(stage, _RULES_A_ROUND)):
                break
            stage = grown(stage, rules).swept(1)
        self.report("surfaces")
        if self.pairs is not None:
            surfaces = self._pair_surfaces(inputs, stage, data)
            return grown(stage, surfaces).swept(2) if surfaces else stage
        sizes = self._prior_sds(stage) ** _FOCUS
        if len({own.piece.source for own in inputs}) < 2:
            return stage
        whole = surface(_ALL, inputs, sizes, data, stage.ample_curvature, _LANDMARKS)
        return weighed(stage, grown(stage, [whole]))

    def directions(self, stage: Stage, total_weight: float) -> Array | None:
        """The informed ones, for all the rows, where they would make the fit much quicker."""
        if (m := stage.linear.shape[1]) == 1 or stage.linear.size <= _QUICK:
            return None
        curvature = stage.ample_curvature * total_weight / stage.rows.total_weight
        found = informed_directions(stage.white, curvature, _MOST_LOST * total_weight / m)
        if found is None or not found.size:
            return None
        if (count := found.shape[1]) > (most := max(MOST_DENSE // m - 2, _FEWEST_DIRECTIONS)):
            self.notes.append(
                f"With {m + 1} classes, the weights were fitted in the {most} strongest of the "
                f"{count:,} directions that the rows inform. The others keep their prior."
            )
        return found[:, -most:]

    def _may_join(self, sources: set[int]) -> bool:
        if self.pairs is None or len(sources) < 2:
            return True
        return any(sources == set(pair) for pair in self.pairs)

    def _by_column(self, stage: Stage, variance: Callable[[list[int]], float]) -> Array:
        """An sd, from the ``variance`` of some weights' share. An interaction's is split evenly."""
        totals = dict.fromkeys(self.encoder.columns, 0.0)
        sources = weight_sources(stage.model.terms.parts, self.encoder) or []
        for names, at in places_of(sources, ()).items():
            for name in names:
                totals[name] += variance(at) / len(names)
        return np.sqrt(list(totals.values()))

    def _importance(self, stage: Stage, data: InMemory) -> Array:
        """The sd of each column's share of the fitted score."""
        share, weights = data.weights / data.weights.sum(), stage.weights

        def variance(at: list[int]) -> float:
            scores = data.columns[:, at] @ weights[at]
            return float(np.sum(share @ (scores - share @ scores) ** 2))

        return self._by_column(stage, variance)

    def _prior_sds(self, stage: Stage) -> Array:
        """The same under the learned prior. Unlike the fit's, they are nearly alike on noise."""
        variances = stage.prior_variances
        return self._by_column(stage, lambda at: float(variances[at].sum()))

    def _strongest(self, inputs: list[Input], stage: Stage, data: InMemory) -> list[Input]:
        """Those that rules may use, from the strongest down, whatever the columns' order.

        Columns that the user has paired are always among them.
        """
        sds, paired = self._importance(stage, data), [j for pair in self.pairs or () for j in pair]
        by_input = sds[[own.piece.source for own in inputs]].round(9)
        ranked = [inputs[k] for k in np.argsort(-by_input, kind="stable")]
        found = [
            own for k, own in enumerate(ranked) if k < _MOST_INPUTS or own.piece.source in paired
        ]
        if len(found) < len(inputs):
            self.notes.append(
                f"Rules were sought among {len(found):,} of the {len(inputs):,} "
                "columns and levels: the strongest by themselves, and any that interactions names."
            )
        return found

    def _pair_surfaces(self, inputs: list[Input], stage: Stage, data: InMemory) -> list[Surface]:
        names, alike, found = self.encoder.columns, np.ones(len(self.encoder.columns)), []
        for a, b in self.pairs or ():
            own = [input for input in inputs if input.piece.source in (a, b)]
            if len({input.piece.source for input in own}) == 2:  # a constant column has no input
                name = f"s({names[a]}, {names[b]})"
                found.append(
                    surface(name, own, alike, data, stage.ample_curvature, _PAIR_LANDMARKS)
                )
        return found


def _curves(inputs: list[Input]) -> list[Curve]:
    return [
        Curve(f"s({own.name})", (own.for_curve(),), min(_MOST_COSINES, len(own.piece.knots) - 1))
        for own in inputs
        if own.is_curved
    ]


def _balanced_sample(X: Matrix, y: Array, weights: Array) -> Array:
    """Rows taken evenly from the classes. Under a softmax that changes only the intercepts."""
    order = shuffled_rows(X, y, weights)
    order = order[np.argsort(y[order], kind="stable")]
    within_class = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    return np.sort(order[np.argsort(within_class, kind="stable")[:_MOST_ROWS]])
