"""An equal mixture of predictors: of the fits to imputed tables, or over a new row's completions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import CHAINS, DRAWS, Change, Marginals, Mixed, Point, Posterior
from bayesclf._core.predictor import (
    ClassPredictor,
    Observer,
    Predictor,
    RowPredictor,
    Sampler,
    log_mean_exp,
)
from bayesclf._core.results import Diagnostics
from bayesclf._core.wald import DeltaMethod
from bayesclf._workflow.imputation.rules import alike, mixed_ends, pooled_marginals
from bayesclf._workflow.prevalence import Reweighted

P = TypeVar("P", bound=Predictor)


@dataclass(frozen=True)
class Mixture(RowPredictor):
    """The parts take turns at the draws. If they are pieces of one ``whole``, a row holds a
    completion for each part, side by side.

    Around point estimates, the parts' estimates stand apart by their ``spread`` times as much as they
    do, which gives the draws the variance of Rubin's rules.
    """

    parts: tuple[RowPredictor, ...]
    whole: RowPredictor | None = field(default=None, kw_only=True)
    spread: float | None = field(default=None, kw_only=True)
    centers: tuple[RowPredictor, ...] = field(default=(), kw_only=True)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.parts[0].dims

    @property
    def coords(self) -> dict[str, list[object]]:
        return self.parts[0].coords

    def is_coefficient(self, site: str) -> bool:
        return self.parts[0].is_coefficient(site)

    # Parameters

    @cached_property
    def _estimates(self) -> list[Sites]:
        return [part.estimate() for part in self.centers or self.parts]

    def estimate(self) -> Sites:
        own = self._estimates
        return {name: np.mean([sites[name] for sites in own], axis=0) for name in alike(own)}

    def marginals(self, prob: float) -> Marginals:
        own = [part.marginals(prob) for part in self.parts]
        return pooled_marginals(self._estimates, own, self.posterior.point, prob)

    def sample(self, draws: int | None = None) -> Sites:
        count = self.posterior.count(draws)
        if self.posterior.point:
            return {name: value[None] for name, value in self.estimate().items()}
        return self.by_part(lambda part, share: part.sample(share), count)

    def by_part(self, draw: Callable[[Predictor, int], Sites], count: int) -> Sites:
        """So many draws in all, of whatever each part can ``draw``."""
        own, found = [draw(part, self._share(part, count)) for part in self.parts], {}
        for name in alike([{k: v[0] for k, v in sites.items()} for sites in own]):
            centers = [sites[name] for sites in self._estimates if name in sites]
            found[name] = self._in_turn([sites[name] for sites in own], count, centers.copy)
        return found

    def _share(self, part: Predictor, count: int) -> int:
        """How many of so many draws to ask of a part."""
        return min(-(-count // len(self.parts)), part.posterior.count(None))

    def _in_turn(self, draws: list[Array], count: int, centers: Callable[[], list[Array]]) -> Array:
        if self.spread is not None and (own := centers()):
            moves = (self.spread - 1) * (own - np.mean(own, axis=0))
            draws = [part + move for part, move in zip(draws, moves, strict=True)]
        found = np.empty((count, *draws[0].shape[1:]), draws[0].dtype)
        for k, part in enumerate(draws):
            turns = found[k :: len(draws)]
            turns[...] = part[np.arange(len(turns)) % len(part)]
        return found

    def changed(self, change: Change) -> Self:
        parts = tuple(part.changed(change) for part in self.parts)
        return replace(self, posterior=change(self.posterior), parts=parts)

    def against(self, reference: int) -> Predictor:
        parts = (cast(RowPredictor, part.against(reference)) for part in self.parts)
        return replace(self, parts=tuple(parts))

    def around(self, step: float) -> Self | None:
        parts = tuple(filter(None, (part.around(step) for part in self.parts)))
        if len(parts) < len(self.parts):
            return None
        count, own = len(parts), self.posterior
        posterior = Mixed({}, own.diagnostics, (1, CHAINS * DRAWS), seed=own.seed)
        spread = step * float(np.sqrt((count + 1) / (count - 1)))
        return replace(self, posterior=posterior, parts=parts, spread=spread, centers=self.parts)

    # Rows

    def _rows(self, X: Matrix) -> Iterator[Matrix]:
        """Each part's."""
        width = X.shape[1] // len(self.parts)
        X = X.tocsc() if self.whole and sparse.issparse(X) else X
        for k in range(len(self.parts)):
            own = X[:, k * width : (k + 1) * width] if self.whole else X
            yield own.tocsr() if sparse.issparse(own) else own

    def _each(self, method: str, X: Matrix, *arguments: float) -> Array:
        pairs = zip(self.centers or self.parts, self._rows(X), strict=True)
        return np.array([getattr(part, method)(rows, *arguments) for part, rows in pairs])

    def _drawn(self, method: str, center: str, draws: int | None) -> Sampler:
        count = self.posterior.count(draws)
        if self.posterior.point:
            return lambda X: getattr(self, center)(X)[None]
        samplers = [getattr(part, method)(self._share(part, count)) for part in self.parts]

        def sample(X: Matrix) -> Array:
            own = [sampler(rows) for sampler, rows in zip(samplers, self._rows(X), strict=True)]
            return self._in_turn(own, count, lambda: list(self._each(center, X)))

        return sample

    def score(self, X: Matrix) -> Array:
        if self.whole is None:
            return self._each("score", X).mean(axis=0)
        # Every completion meets every fit, so that the shares of explain add up to it.
        completions = X.reshape(X.shape[0] * len(self.parts), -1)
        scores = self.whole.score(completions.tocsr() if sparse.issparse(X) else completions)
        return scores.reshape(X.shape[0], -1, *scores.shape[1:]).mean(axis=1)

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        means, sds = self._each("latent", X).swapaxes(0, 1)
        return self.score(X), np.sqrt(means.var(axis=0) + np.mean(sds**2, axis=0))

    def drawn_scores(self, draws: int | None) -> Sampler:
        return self._drawn("drawn_scores", "score", draws)

    def expected(self, X: Matrix) -> Array:
        return self._each("expected", X).mean(axis=0)

    def drawn_expected(self, draws: int | None) -> Sampler:
        return self._drawn("drawn_expected", "expected", draws)

    @property
    def delta_method(self) -> DeltaMethod | None:
        return self.parts[0].delta_method if self.posterior.point else None

    def observer(self, draws: int) -> Observer:
        observers = [part.observer(self._share(part, draws)) for part in self.parts]

        def observe(X: Matrix, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
            logs, simulated = zip(*(own(X, y, rng) for own in observers), strict=True)
            if self.posterior.point:
                return log_mean_exp(np.array(logs)), simulated[0]
            return self._in_turn([*logs], draws, list), self._in_turn([*simulated], draws, list)

        return observe


@dataclass(frozen=True)
class NumberMixture(Mixture):
    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        """Of a new observation."""
        lowers, uppers = self._each("interval", X, prob).swapaxes(0, 1)
        return mixed_ends((lowers + uppers) / 2, lowers, uppers, prob)


@dataclass(frozen=True)
class ClassMixture(Mixture, ClassPredictor):
    parts: tuple[ClassPredictor, ...]

    is_likelihood = True

    @property
    def n_classes(self) -> int:
        return self.parts[0].n_classes

    def log_proba(self, X: Matrix) -> Array:
        return log_mean_exp(self._each("log_proba", X))

    def sampler(self, draws: int | None = None) -> Sampler:
        return self._drawn("sampler", "log_proba", draws)

    def shifted(self, shift: Array) -> Self:
        parts = (own.shifted(shift) or Reweighted(own.posterior, own, shift) for own in self.parts)
        return replace(self, parts=tuple(parts))


def parts_of(predictor: P) -> Sequence[P]:
    return cast(Sequence[P], predictor.parts) if isinstance(predictor, Mixture) else [predictor]


def mixture(predictors: Sequence[RowPredictor]) -> Mixture:
    """Of fits to imputed tables. Together they keep as many draws as one had."""
    count, first = len(predictors), predictors[0].posterior
    found = Diagnostics._worst([own.posterior.diagnostics for own in predictors])
    # Notes that start alike differ only in their figures.
    notes = tuple({note[:40]: note for note in found.notes}.values())
    found = replace(
        found, objective=found.objective / count, history=found.history / count, notes=notes
    )
    return _of(
        [_thinned(own, 0, count) for own in predictors],
        replace(first, diagnostics=found),
    )


def over_completions(predictor: RowPredictor, count: int) -> Mixture:
    """For rows that hold so many completions each."""
    fits = parts_of(predictor)
    turns = -(-count // len(fits))
    parts = [_thinned(fits[k % len(fits)], k // len(fits), turns) for k in range(count)]
    return replace(_of(parts, predictor.posterior), whole=predictor)


def _thinned(predictor: RowPredictor, start: int, step: int) -> RowPredictor:
    return predictor.changed(lambda posterior: posterior.thinned(start, step))


def _of(parts: list[RowPredictor], like: Posterior) -> Mixture:
    found, seed = like.diagnostics, like.seed
    posterior = (
        Point({}, found, seed=seed) if like.point else Mixed({}, found, like.shape, seed=seed)
    )
    kind: type[Mixture] = ClassMixture if isinstance(parts[0], ClassPredictor) else NumberMixture
    return kind(posterior, tuple(parts))
