"""Choosing an additive model's terms: curves for all numbers, then rules, then a surface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesclf._additive.inputs import Input, table_inputs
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
from bayesclf.kernels import RBF
from bayesclf.kernels._features import KernelFeatures

Pairs = list[tuple[int, int]] | None  # the columns that may interact; None for any

_MOST_COSINES = 12
_MOST_CURVED = 1600  # parameters in all curves
_MOST_INPUTS = 60  # that may interact
_MOST_ROWS = 30_000
_ROUNDS, _RULES_A_ROUND = 5, 8
_LANDMARKS, _PAIR_LANDMARKS = 100, 30


@dataclass(frozen=True)
class Search:
    """``model_of`` makes the model of some terms, and ``report`` hears of each step."""

    encoder: Encoder
    pairs: Pairs
    model_of: Callable[[Terms, InMemory], Model]
    report: Callable[[str], None]

    def run(self, plain: Terms, X: Matrix, y: Array, weights: Array) -> Stage:
        """The table's ``plain`` terms and the chosen ones, fitted to some or all of the rows."""
        inputs, m = table_inputs(self.encoder, X, weights), int(y.max())
        if len(y) > _MOST_ROWS:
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
        stage = grown(None, _curves(inputs, m)).swept(3)
        if not (inputs := self._strongest(inputs, stage, data)):
            return stage
        levels = max((len(f.shares) for f in self.encoder.factors.values()), default=0)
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
        if len({own.piece.source for own in inputs}) < 2 or rank < 10 or not sds.any():
            return stage
        if (surface := _surface("s(all columns)", inputs, sds, data, rank)) is None:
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
        return [own for k, own in enumerate(inputs) if k in kept or own.piece.source in paired]

    def _pair_surfaces(self, inputs: list[Input], data: InMemory) -> list[Surface]:
        names, alike, found = self.encoder.columns, np.ones(len(self.encoder.columns)), []
        for a, b in self.pairs or ():
            own = [input for input in inputs if input.piece.source in (a, b)]
            if len({input.piece.source for input in own}) == 2:  # a constant column has no input
                name = f"s({names[a]}, {names[b]})"
                found.append(_surface(name, own, alike, data, _PAIR_LANDMARKS))
        return [surface for surface in found if surface is not None]


def _balanced_sample(X: Matrix, y: Array, weights: Array) -> Array:
    """Rows taken evenly from the classes. Under a softmax that changes only the intercepts."""
    order = shuffled_rows(X, y, weights)
    order = order[np.argsort(y[order], kind="stable")]
    within_class = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    return np.sort(order[np.argsort(within_class, kind="stable")[:_MOST_ROWS]])


def _curves(inputs: list[Input], n_scores: int) -> list[Curve]:
    curved = [own for own in inputs if own.is_curved]
    count = min(_MOST_COSINES, _MOST_CURVED // (n_scores * max(len(curved), 1)))
    return [
        Curve(f"s({own.name})", (own.for_curve(),), min(count, len(own.piece.knots) - 1))
        for own in (curved if count else ())
    ]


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
