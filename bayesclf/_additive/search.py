"""Choosing an additive model's terms: curves for all numbers, then rules, then a surface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesclf._additive.inputs import MOST_LEVELS, Input, table_inputs
from bayesclf._additive.rules import RuleSearch
from bayesclf._additive.scales import Stage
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
from bayesclf.kernels import RBF
from bayesclf.kernels._features import KernelFeatures

Pairs = list[tuple[int, int]] | None  # the columns that may interact; None for any

_MOST_COSINES = 12
_MOST_CURVED = 1600  # parameters in all curves
_MOST_INPUTS = 60  # that may interact
_MOST_ROWS = 30_000
_ROUNDS, _RULES_A_ROUND = 5, 8
_LANDMARKS, _PAIR_LANDMARKS, _FEWEST = 100, 30, 10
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
        inputs, m = table_inputs(self.encoder, X, weights), int(y.max())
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
        stage = grown(None, self._curves(inputs, m)).swept(3)
        if not (inputs := self._strongest(inputs, stage, data)):
            return stage
        counts = {self.encoder.columns[j]: len(f.shares) for j, f in self.encoder.factors.items()}
        if many := [name for name, count in counts.items() if count > MOST_LEVELS]:
            self.notes.append(
                f"Only the {MOST_LEVELS} commonest levels of {_listing(many)} were tried in rules "
                "and surfaces. Every level has its own effect."
            )
        levels = max(counts.values(), default=0)
        search = RuleSearch(inputs, X, weights, len(self.encoder.columns), self._may_join)

        def room() -> int:
            """For more weights under an exact factor, which takes any number of one factor's."""
            return max(MOST_DENSE // m - len(stage.scales) - 1 + levels * (levels > 200), 0)

        for _ in range(_ROUNDS):
            self.report("rules")
            if not (rules := search.next_rules(stage, _RULES_A_ROUND)):
                break
            stage = grown(stage, rules).swept(1)
        self.report("surfaces")
        if self.pairs is not None:
            surfaces = self._pair_surfaces(inputs, data)
            return grown(stage, surfaces).swept(2) if surfaces else stage
        sds, rank = self._importance(stage, data), min(_LANDMARKS, room())
        if len({own.piece.source for own in inputs}) < 2 or not sds.any():
            return stage
        if rank < _LANDMARKS:
            done = (
                f"tried on {rank} landmarks, not {_LANDMARKS}" if rank >= _FEWEST else "not tried"
            )
            self.notes.append(
                f"{_ALL} was {done}, since the other terms leave little room among "
                f"{MOST_DENSE:,} parameters. Fewer columns, levels or classes would leave more."
            )
        if rank < _FEWEST or (surface := self._surface(_ALL, inputs, sds, data, rank)) is None:
            return stage
        trial = grown(stage, [surface]).swept(2)
        return trial if trial.log_evidence > stage.log_evidence else stage

    def _may_join(self, sources: set[int]) -> bool:
        if self.pairs is None or len(sources) < 2:
            return True
        return any(sources == set(pair) for pair in self.pairs)

    def _importance(self, stage: Stage, data: InMemory) -> Array:
        """The sd of each column's share of the score. An interaction's is split evenly."""
        variances, weights = dict.fromkeys(self.encoder.columns, 0.0), stage.weights
        share = data.weights / data.weights.sum()
        for names, at in places_of(
            weight_sources(stage.model.terms.parts, self.encoder) or [], ()
        ).items():
            scores = data.columns[:, at] @ weights[at]
            for name in names:
                variances[name] += np.sum(share @ (scores - share @ scores) ** 2) / len(names)
        return np.sqrt(list(variances.values()))

    def _strongest(self, inputs: list[Input], stage: Stage, data: InMemory) -> list[Input]:
        """Those that may interact. Columns that the user has paired are always among them."""
        if len(inputs) <= _MOST_INPUTS:
            return inputs
        sds, paired = self._importance(stage, data), [j for pair in self.pairs or () for j in pair]
        by_input = sds[[own.piece.source for own in inputs]].round(9)
        kept = set(np.argsort(-by_input, kind="stable")[:_MOST_INPUTS].tolist())
        found = [own for k, own in enumerate(inputs) if k in kept or own.piece.source in paired]
        if len(found) < len(inputs):
            self.notes.append(
                f"Steps and interactions were sought among {len(found):,} of the {len(inputs):,} "
                "columns and levels: the strongest by themselves, and any that interactions names."
            )
        return found

    def _curves(self, inputs: list[Input], n_scores: int) -> list[Curve]:
        curved = [own for own in inputs if own.is_curved]
        wanted = [min(_MOST_COSINES, len(own.piece.knots) - 1) for own in curved]
        most = _MOST_CURVED // (n_scores * max(len(curved), 1))
        if most < max(wanted, default=0):
            each = (
                f"at most {most} of its {max(wanted)} cosines" if most else "only a straight line"
            )
            self.notes.append(
                f"The curves may have {_MOST_CURVED:,} parameters in all, so with {len(curved):,} "
                f"numbers and {n_scores + 1} classes each number has {each}. Fewer columns would "
                "allow more."
            )
        return [
            Curve(f"s({own.name})", (own.for_curve(),), min(most, count))
            for own, count in zip(curved, wanted, strict=True)
            if most
        ]

    def _surface(
        self, name: str, inputs: list[Input], sds: Array, data: InMemory, rank: int
    ) -> Surface | None:
        if (found := _surface(name, inputs, sds, data, rank)) is None:
            self.notes.append(
                f"{name} was not tried: there are too few distinct rows to tell it from a plane."
            )
        return found

    def _pair_surfaces(self, inputs: list[Input], data: InMemory) -> list[Surface]:
        names, alike, found = self.encoder.columns, np.ones(len(self.encoder.columns)), []
        for a, b in self.pairs or ():
            own = [input for input in inputs if input.piece.source in (a, b)]
            if len({input.piece.source for input in own}) == 2:  # a constant column has no input
                name = f"s({names[a]}, {names[b]})"
                found.append(self._surface(name, own, alike, data, _PAIR_LANDMARKS))
        return [surface for surface in found if surface is not None]


def _balanced_sample(X: Matrix, y: Array, weights: Array) -> Array:
    """Rows taken evenly from the classes. Under a softmax that changes only the intercepts."""
    order = shuffled_rows(X, y, weights)
    order = order[np.argsort(y[order], kind="stable")]
    within_class = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    return np.sort(order[np.argsort(within_class, kind="stable")[:_MOST_ROWS]])


def _surface(
    name: str, inputs: list[Input], sds: Array, data: InMemory, rank: int
) -> Surface | None:
    """In a metric that gives each column a spread in proportion to its entry in ``sds``.

    None where a plane passes through any values at these rows, as when inputs outnumber them.
    """
    pieces, share = tuple(own.piece for own in inputs), data.weights / data.weights.sum()
    points = np.column_stack([piece(data.X) for piece in pieces])
    sources = np.array([piece.source for piece in pieces])
    spreads = np.sqrt(np.bincount(sources, share @ (points - share @ points) ** 2))[sources]
    metric = np.divide(sds[sources], spreads, out=np.zeros(len(pieces)), where=spreads > 1e-9)
    metric /= np.linalg.norm(sds[np.unique(sources)])
    # Distinct points in sorted order give the same landmarks however the rows come.
    distinct, codes = np.unique(points.round(10), axis=0, return_inverse=True)
    totals = np.bincount(codes.ravel(), data.weights)
    basis = KernelFeatures.of(RBF(0.35), distinct * metric, totals, rank)
    centred, roots = (points - share @ points) * metric, np.sqrt(share)[:, None]
    trend, _, spanned, _ = np.linalg.lstsq(
        centred * roots, basis.mapped(points * metric) * roots, 1e-6
    )
    if spanned >= len(distinct) - 1:
        return None
    return Surface(name, pieces, metric, replace(basis, note=None), trend)
