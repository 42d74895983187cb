"""Which of a linear model's weights belong to which of the user's columns, and their shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import ClassPredictor
from bayesclf._linear.combined.predictors import Calibrated, Reduction
from bayesclf._linear.mixed.predictor import MixedClasses
from bayesclf._linear.model import LinearModel
from bayesclf._linear.predictor import LinearPredictor
from bayesclf._linear.terms.additive import Chosen, Rule
from bayesclf._linear.terms.base import Terms, side_by_side
from bayesclf._linear.terms.columns import Numeric, Run
from bayesclf._linear.terms.scaled import column
from bayesclf._tables.blocks import as_dense, check_size, row_blocks
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.moments import Moments
from bayesclf._workflow.shares import Key, Sets, Shares, Variances

_DRAWS = 1000
_MOST_DRAWN = 50_000_000  # cells


def weight_sources(
    terms: Terms, encoder: Encoder | FormulaEncoder, by_weight: bool = True
) -> list[Key]:
    """The user's columns behind each weight, or else behind each coefficient."""
    encoded, found = encoder.sources(), list[Key]()
    for term in terms.parts:
        count = term.size if by_weight else term.width
        if isinstance(term, Chosen):
            found += [tuple(encoder.columns[j] for j in term.sources)] * count
        else:
            assert isinstance(term, Run)
            is_many = isinstance(term, Numeric)
            found += encoded[term.start : term.stop] if is_many else [encoded[term.start]] * count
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

    ``weights_of`` gives a predictor's as (draws, columns, scores): its mean, or so many draws.
    """

    predictor: ClassPredictor
    places: dict[Key, list[int]]
    columns: Matrix
    center: Array
    weights_of: Callable[[ClassPredictor, int | None], Array]

    def __post_init__(self) -> None:
        self.keys = list(self.places)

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
        count = int(np.clip(_MOST_DRAWN // self._mean.size, 100, _DRAWS))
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
        with_mean[:, alone], variances[:, alone] = (
            np.vecdot(scaled, scaled[0]),
            np.vecdot(scaled, scaled),
        )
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
    predictor: ClassPredictor,
    encoder: Encoder | FormulaEncoder,
    fixed: LinearModel | None,
    X: Matrix,
) -> TermShares | None:
    """``fixed`` is the model of a mixed predictor's fixed terms."""
    first, names = next(_parts(predictor)), encoder.columns_read()[0]
    if isinstance(first, LinearPredictor):
        sources, parts = weight_sources(first.terms, encoder), [first.terms.columns(X)]
        owners = list(range(len(sources)))  # the weight of each column
        for rule, at in first.terms:
            # A rule's margins go to its columns' own shares, and only the rest is an interaction.
            if isinstance(rule, Rule) and len(rule.sources) > 1:
                margins = rule.margins(X)
                parts += [margins, -margins.sum(axis=1, keepdims=True)]
                sources += [*((name,) for name in sources[at.start]), sources[at.start]]
                owners += [at.start] * (len(rule.sources) + 1)
        center = (first.basis.lift or first.basis).center
        center, weights = (
            np.pad(center, (0, len(owners) - len(center))),
            partial(_linear_weights, owners),
        )
        return TermShares(
            predictor, places_of(sources, names), side_by_side(parts), center, weights
        )
    if not isinstance(first, MixedClasses) or fixed is None:
        return None
    sources, parts = weight_sources(first.fixed, encoder, False), [first.fixed.features(X)]
    if isinstance(encoder, FormulaEncoder):
        encoded = encoder.sources()
        for j in encoder.offset_columns:
            sources.append(encoded[j])
            parts.append(column(X, j)[:, None])
        for term in first.terms:
            codes, values = term.slots(X)
            for own in term.sources():
                sources += [tuple(dict.fromkeys(n for at in own for n in encoded[at]))] * term.count
            parts += [values] if codes is None else _by_level(codes, values, term.count)
    center = np.pad(
        first.fixed.features_of(fixed.basis.center), (0, len(sources) - first.fixed.width)
    )
    places = places_of(sources, names)
    n_offsets = len(encoder.offset_columns) if isinstance(encoder, FormulaEncoder) else 0
    return TermShares(
        predictor, places, side_by_side(parts), center, partial(_mixed_weights, n_offsets)
    )


def _parts(predictor: ClassPredictor) -> Iterator[ClassPredictor]:
    if isinstance(predictor, Calibrated):
        predictor = predictor.inner
    yield from predictor.parts if isinstance(predictor, Reduction) else [predictor]


def _linear_weights(owners: list[int], predictor: ClassPredictor, draws: int | None) -> Array:
    parts = [part for part in _parts(predictor) if isinstance(part, LinearPredictor)]
    return np.concatenate([part.term_weights(draws) for part in parts], axis=2)[:, owners]


def _by_level(codes: Array, values: Array, count: int) -> list[Matrix]:
    """A new level's effect is zero on average."""
    cells = np.maximum(codes, 0), np.arange(len(codes) + 1)
    return [sparse.csr_array((own * (codes >= 0), *cells), (len(codes), count)) for own in values.T]


def _mixed_weights(n_offsets: int, predictor: ClassPredictor, draws: int | None) -> Array:
    assert isinstance(predictor, MixedClasses)
    posterior, m = predictor.posterior, predictor.likelihood.basis.shape[1]
    sites = posterior.estimate if draws is None else posterior.sample(draws)
    parts = [sites["coef"], np.ones((draws or 1, n_offsets, m))]
    parts += [sites[site] for term in predictor.terms for site in term.sites]
    return np.concatenate(
        [np.reshape(part, (draws or 1, -1, m)) for part in parts if part.size] or [parts[1]], axis=1
    )
