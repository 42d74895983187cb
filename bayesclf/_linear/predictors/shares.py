"""Which of a linear model's weights belong to which of the user's columns, and their shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import Predictor
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.terms.additive import Rule
from bayesclf._linear.terms.base import Term, side_by_side
from bayesclf._multiclass.predictors import Calibrated, Reduction
from bayesclf._tables.blocks import as_dense, check_size, row_blocks
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.moments import Moments
from bayesclf._workflow.imputation.mixture import parts_of
from bayesclf._workflow.shares import Key, MixedShares, Sets, Shares, Variances

_DRAWS = 1000
_MOST_DRAWN = 50_000_000  # cells


def weight_sources(terms: Iterable[Term], encoder: Encoder | FormulaEncoder) -> list[Key] | None:
    """The user's columns behind each of the terms' weights, if every term says."""
    encoded, found = encoder.sources(), list[Key]()
    for term in terms:
        if (reads := term.reads()) is None:
            return None
        keys = {own: tuple(dict.fromkeys(n for j in own for n in encoded[j])) for own in set(reads)}
        found += [keys[own] for own in reads]
    return found


def places_of(sources: list[Key], names: tuple[str, ...]) -> dict[Key, list[int]]:
    """For each column that has a share and then each interaction, the places of its weights."""
    found: dict[Key, list[int]] = {(name,): [] for name in names}
    spelled: dict[frozenset[str], Key] = {}
    for at, key in enumerate(sources):
        found.setdefault(spelled.setdefault(frozenset(key), key), []).append(at)
    return found


@dataclass
class TermShares(Shares):
    """A share is ``(columns - center) @ weights``, at its ``places``.

    Each column takes the predictor's weight at its place in ``owners``, or at -1 a weight of 1.
    """

    predictor: Predictor
    places: dict[Key, list[int]]
    columns: Matrix
    center: Array
    owners: list[int]
    draws: int = _DRAWS

    def __post_init__(self) -> None:
        self.keys = list(self.places)

    def weights_of(self, predictor: Predictor, draws: int | None) -> Array:
        """(draws, columns, scores): its mean, or so many draws."""
        parts = [part.term_weights(draws) for part in _parts(predictor) if isinstance(part, Scores)]
        weights = np.concatenate(parts, axis=2)
        return np.pad(weights, ((0, 0), (0, 1), (0, 0)), constant_values=1)[:, self.owners]

    @cached_property
    def _mean(self) -> Array:
        return self.weights_of(self.predictor, None)[0]

    def at_mean(self) -> Array:
        (n, q), m = self.columns.shape, self._mean.shape[1]
        check_size(3 * n * len(self.keys) * m, f"Explaining {n:,} rows", "Pass fewer rows.")
        owners = np.empty(q, dtype=int)
        for k, at in enumerate(self.places.values()):
            owners[at] = k
        found = np.empty((n, len(self.keys), m))
        for a, weights in enumerate(self._mean.T):
            summed = sparse.csr_array((weights, owners, np.arange(q + 1)), (q, len(self.keys)))
            found[..., a] = as_dense(self.columns @ summed) - self.center @ summed
        return found

    def _drawn_weights(self) -> Array:
        if (drawn := self.predictor.uncertain()) is None:
            return np.empty((0, *self._mean.shape))
        count = int(min(max(_MOST_DRAWN // self._mean.size, 100), self.draws))
        return self.weights_of(drawn, min(count, drawn.posterior.count(None)))

    def spread(self, sets: Sets, weights: Array, with_draws: bool) -> Variances:
        """From the columns' covariance, so that the rows are passed over once."""
        thetas = self._mean[None]
        thetas = np.concatenate([thetas, self._drawn_weights()]) if with_draws else thetas
        own, moments = list(self.places.values()), Moments.of(self.columns, weights)
        places = [[at for k in members for at in own[k]] for members in sets]
        with_mean, variances = np.zeros((2, len(thetas), len(sets)))
        alone = [k for k, at in enumerate(places) if len(at) == 1]
        first = [places[k][0] for k in alone]
        scaled = thetas[:, first] * moments.sd[first, None]
        with_mean[:, alone] = np.vecdot(scaled, scaled[0])
        variances[:, alone] = np.vecdot(scaled, scaled)
        columns = self.columns.tocsc() if sparse.issparse(self.columns) else self.columns
        for k, at in enumerate(places):
            if len(at) > 1:
                theta = thetas[:, at]
                pulled = _covariance_times(columns[:, at], weights, moments.mean[at], theta)
                with_mean[:, k] = np.sum(pulled * theta[0], axis=(1, 2))
                variances[:, k] = np.sum(pulled * theta, axis=(1, 2))
        m = thetas.shape[2]
        return Variances(variances[0] / m, with_mean[1:] / m, variances[1:] / m)


def _covariance_times(columns: Matrix, weights: Array, mean: Array, thetas: Array) -> Array:
    share, flat = weights / weights.sum(), thetas.swapaxes(0, 1).reshape(len(mean), -1)
    if sparse.issparse(columns):
        pulled = (columns.T @ columns.multiply(share[:, None])) @ flat - np.outer(mean, mean @ flat)
    else:
        blocks = ((columns[rows] - mean, share[rows]) for rows in row_blocks(*columns.shape))
        pulled = sum((block.T * own) @ block for block, own in blocks) @ flat
    return pulled.reshape(len(mean), len(thetas), -1).swapaxes(0, 1)


def term_shares(
    predictor: Predictor, encoder: Encoder | FormulaEncoder, X: Matrix
) -> Shares | None:
    """None unless the score is a sum of terms that say which columns they read."""
    first, *others = parts_of(predictor)
    if (found := _of_one_fit(first, encoder, X)) is None or not others:
        return found
    if all(_terms(own) == _terms(first) for own in others):  # then they can share their columns
        parts = [replace(found, predictor=own) for own in others]
    else:
        parts = list(filter(None, (_of_one_fit(own, encoder, X) for own in others)))
    return MixedShares([replace(own, draws=_DRAWS // len(parts)) for own in (found, *parts)])


def _terms(predictor: Predictor) -> int:
    return id(getattr(_parts(predictor)[0], "terms", None))


def _of_one_fit(
    predictor: Predictor, encoder: Encoder | FormulaEncoder, X: Matrix
) -> TermShares | None:
    if not isinstance(first := _parts(predictor)[0], Scores):
        return None
    terms, varying = first.terms, [term for term, _ in first.terms.varying]
    if (sources := weight_sources([*terms.fixed, *varying], encoder)) is None:
        return None
    parts = [terms.columns(X), *(term.columns(X) for term in varying)]
    owners = list(range(len(sources)))  # the weight of each column; -1 for a weight of 1
    for rule, at in terms:
        # A rule's margins go to its columns' own shares, and only the rest is an interaction.
        if isinstance(rule, Rule) and len(rule.sources) > 1:
            margins = rule.margins(X)
            parts += [margins, -margins.sum(axis=1, keepdims=True)]
            sources += [*((name,) for name in sources[at.start]), sources[at.start]]
            owners += [at.start] * (len(rule.sources) + 1)
    for j in encoder.offset_columns if isinstance(encoder, FormulaEncoder) else ():
        parts.append(X[:, j : j + 1])
        sources.append(encoder.sources()[j])
        owners.append(-1)
    center = (first.basis.lift or first.basis).center
    center = np.pad(center, (0, len(owners) - len(center)))
    places = places_of(sources, encoder.columns_read()[0])
    return TermShares(predictor, places, side_by_side(parts), center, owners)


def _parts(predictor: Predictor) -> Sequence[Predictor]:
    if isinstance(predictor, Calibrated):
        predictor = predictor.inner
    return predictor.parts if isinstance(predictor, Reduction) else [predictor]
