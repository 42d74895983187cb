"""The Bernoulli, Poisson, categorical and multinomial families."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.laws import Beta, Dirichlet, Gamma
from bayesclf._core.predictor import draw_labels
from bayesclf._naive_bayes.family import Family, Terms, floored_log
from bayesclf._tables.blocks import (
    BLOCK_CELLS,
    all_finite,
    as_dense,
    row_blocks,
    row_view,
    threaded,
    width_of,
    with_data,
)
from bayesclf._tables.cells import class_totals, row_totals


@dataclass(frozen=True)
class Bernoulli(Family):
    """Statistics: the weight of the ones, and of the zeros."""

    name = "bernoulli"
    takes = "0 and 1"

    @classmethod
    def rejects(cls, x: Array) -> Array:
        return (x != 0) & (x != 1)

    @classmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        zeros = class_totals(X, members, lambda x: 1 - x)
        return class_totals(X, members, lambda x: x), np.maximum(zeros, 0.0)

    def law(self, prior: bool = True, data: float = 1.0) -> Beta:
        ones, zeros = (data * n + (self.concentration if prior else 1.0) for n in self.stats)
        return Beta("bernoulli_p", ones, zeros)

    def terms(self, sites: Sites) -> Terms:
        p = sites["bernoulli_p"]

        def bernoulli(x: Array, one: Array, zero: Array) -> Array:
            return np.where(x > 0, one, zero)

        return bernoulli, (floored_log(p), floored_log(1 - p))

    def sample_parameters(self, *numbers: Array) -> Any:
        import numpyro
        import numpyro.distributions as dist

        prior = self.law(data=0)
        p = numpyro.sample(prior.site, dist.Beta(prior.a, prior.b).to_event())
        return lambda y, x: dist.Bernoulli(p[y])

    def pseudo_rows(self) -> tuple[Array, Array]:
        weights = np.array(self.stats)
        return np.broadcast_to(np.array([1, 0])[:, None, None], weights.shape), weights

    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        return rng.binomial(1, sites["bernoulli_p"])


@dataclass(frozen=True)
class Poisson(Family):
    """Statistics: the weight, the total count and Σ log x!. The prior's mean is the column's."""

    name = "poisson"
    takes = "counts"
    of_counts = True

    @classmethod
    def rejects(cls, x: Array) -> Array:
        return x < 0

    @classmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        functions = np.ones_like, lambda x: x, lambda x: special.gammaln(x + 1)
        return tuple(np.maximum(class_totals(X, members, f), 0.0) for f in functions)

    def law(self, prior: bool = True, data: float = 1.0) -> Gamma:
        n, total, _ = self.stats
        all_counts = total.sum(axis=0)
        typical = np.divide(
            all_counts, n.sum(axis=0), out=np.ones(len(all_counts)), where=all_counts > 0
        )
        if prior:
            return Gamma(
                "poisson_rate",
                self.concentration + data * total,
                self.concentration / typical + data * n,
            )
        return Gamma("poisson_rate", 1 + np.where(n > 0, total, typical), np.where(n > 0, n, 1.0))

    def log_base(self) -> float:
        return float(-self.stats[2].sum())

    def terms(self, sites: Sites) -> Terms:
        def poisson(x: Array, rate: Array, log_rate: Array) -> Array:
            return x * log_rate - rate - special.gammaln(x + 1)

        return poisson, (sites["poisson_rate"], floored_log(sites["poisson_rate"]))

    def predictive_terms(self) -> Terms:
        def negative_binomial(x: Array, shape: Array, rate: Array) -> Array:
            ways = -special.betaln(shape, x + 1) - np.log(shape + x)
            return ways - shape * np.log1p(1 / rate) - x * np.log1p(rate)

        return negative_binomial, (self.law().shape, self.law().rate)

    def prior_numbers(self) -> tuple[Array, ...]:
        return (self.law(data=0).rate,)

    def sample_parameters(self, *numbers: Array) -> Any:
        import numpyro
        import numpyro.distributions as dist

        prior = self.law(data=0)
        rate = numpyro.sample(prior.site, dist.Gamma(prior.shape, *numbers).to_event())
        return lambda y, x: dist.Poisson(rate[y], validate_args=False)

    def pseudo_rows(self) -> tuple[Array, Array]:
        n, total, _ = self.stats
        return (total / np.where(n > 0, n, 1.0))[None], n[None]

    def log_constant(self) -> float:
        means, n = self.pseudo_rows()
        return self.log_base() + float(np.sum(n * special.gammaln(means + 1)))

    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        return rng.poisson(sites["poisson_rate"])


@dataclass(frozen=True)
class _Proportions(Family):
    """A Dirichlet over the last axis of the first statistic."""

    @property
    def site(self) -> str:
        return f"{self.name}_p"

    def law(self, prior: bool = True, data: float = 1.0) -> Dirichlet:
        return Dirichlet(self.site, data * self.stats[0] + (self.concentration if prior else 1.0))

    def _sample_proportions(self) -> Any:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        counts = self.law(data=0).counts
        if counts.shape[1] == 1:
            return numpyro.deterministic(self.site, jnp.ones(counts.shape))
        return numpyro.sample(self.site, dist.Dirichlet(counts).to_event())


@dataclass(frozen=True)
class Categorical(_Proportions):
    """One column, given as indices into ``levels``. Its statistic is the weight of each level."""

    levels: tuple[Any, ...] = ()

    name = "categorical"

    @property
    def site(self) -> str:
        return "p_" + self.columns[0].replace("/", "∕")  # a slash would split an ArviZ name

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {f"{self.site[2:]}_level": list(self.levels) or ["(none)"]}

    @classmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        seen = np.flatnonzero(~np.isnan(X[:, 0]))
        codes = X[seen, 0].astype(int)
        cells = members.data[seen], (members.indices[seen], codes)
        return (sparse.coo_array(cells, (members.shape[1], codes.max(initial=0) + 1)).toarray(),)

    def with_levels(self, levels: tuple[Any, ...]) -> Self:
        """With the counts moved to their places among more levels."""
        place = {level: at for at, level in enumerate(levels)}
        counts = np.zeros((len(self.stats[0]), max(1, len(levels))))
        held = min(len(self.levels), self.stats[0].shape[1])
        counts[:, [place[level] for level in self.levels[:held]]] = self.stats[0][:, :held]
        return replace(self, stats=(counts,), levels=levels)

    def observed(self, values: Array, known: Array) -> tuple[Array, Array]:
        return values.astype(int), 1.0 * known

    def merged(self, other: Self) -> Self:
        return Family.merged(other, self.with_levels(other.levels))

    def scores(self, X: Matrix, sites: Sites | None) -> Array:
        logs = floored_log((sites or self.law().mean())[self.site])
        with_gap = np.concatenate([logs, np.zeros((*logs.shape[:-1], 1))], axis=-1)
        return np.moveaxis(with_gap, -1, 0)[np.nan_to_num(X[:, 0], nan=-1).astype(int)]

    def cell_scores(self, X: Matrix, draws: Sites | None) -> Array:
        return self.scores(X, draws and {self.site: draws[self.site].mean(axis=0)})[..., None]

    def log_likelihood(self, sites: Sites) -> float:
        return float(np.sum(self.stats[0] * floored_log(sites[self.site])))

    def sample_parameters(self, *numbers: Array) -> Any:
        import numpyro.distributions as dist

        p = self._sample_proportions()
        return lambda y, x: dist.Categorical(p[y][..., None, :])

    def pseudo_rows(self) -> tuple[Array, Array]:
        weights = self.stats[0].T[..., None]
        return np.broadcast_to(np.arange(len(weights))[:, None, None], weights.shape), weights

    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        return draw_labels(sites[self.site], rng)[:, None]


@dataclass(frozen=True)
class Multinomial(_Proportions):
    """All its columns are one factor, given the row's total. A missing count is no count.

    Statistics: each column's total, the rows' weight, and the sum of log multinomial coefficients.
    """

    name = "multinomial"
    takes = "counts"
    measure = "counts given their total"
    of_counts = True

    @classmethod
    def rejects(cls, x: Array) -> Array:
        return x < 0

    @classmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        def of(rows: slice) -> tuple[Array, Array]:
            block, own = _without_gaps(row_view(X, rows)), members[rows]
            few = members.shape[1] <= 8  # then a dense product beats a sparse one
            totals = (block.T @ own.toarray()).T if few else as_dense(own.T.tocsr() @ block)
            return totals, own.T @ _log_ways(block)

        size = max(BLOCK_CELLS // 4, 5 * members.shape[1] * X.shape[1])
        parts = threaded(of, row_blocks(X.shape[0], width_of(X), cells=size))
        totals, ways = reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), parts)
        return totals, members.sum(axis=0), ways

    def observed(self, values: Array, known: Array) -> tuple[Array, Array]:
        return values, np.ones(len(values))

    def log_ways(self, X: Matrix) -> Array:
        return _log_ways(_without_gaps(X))

    def log_base(self) -> float:
        return float(self.stats[2].sum())

    def log_constant(self) -> float:
        return self.log_base() - float(_log_ways(self.stats[0]).sum())

    def log_likelihood(self, sites: Sites) -> float:
        return float(np.sum(self.stats[0] * floored_log(sites[self.site]))) + self.log_base()

    def scores(self, X: Matrix, sites: Sites | None) -> Array:
        """Without the multinomial coefficient, which every class shares."""
        X = _without_gaps(X)
        if sites is not None:
            logs = floored_log(sites[self.site])
            return _times(X, logs.reshape(-1, X.shape[1]).T).reshape(-1, *logs.shape[:-1])
        return self._integrated(X, self.law().counts)

    @staticmethod
    def _integrated(X: Matrix, counts: Array) -> Array:
        """The Dirichlet-multinomial."""
        total, length = counts.sum(axis=1), X.sum(axis=1)[:, None]
        return _log_rising(X, counts) - special.gammaln(total + length) + special.gammaln(total)

    def averaged_scores(self, X: Matrix, draws: Sites) -> Array:
        """Over the Dirichlet with the draws' moments: a few draws would dominate a long row's mean."""
        p = draws[self.site]
        mean = p.mean(axis=0)
        if len(p) == 1 or X.shape[1] == 1:
            return self.scores(X, {self.site: mean})
        total = np.sum(mean * (1 - mean), axis=1) / p.var(axis=0).sum(axis=1) - 1
        return self._integrated(_without_gaps(X), np.maximum(total[:, None] * mean, 1e-300))

    def cell_scores(self, X: Matrix, draws: Sites | None) -> Array:
        """Each word's plug-in share, and the rest of the factor in proportion to its count."""
        whole = self.scores(X, None) if draws is None else self.averaged_scores(X, draws)
        p = self.law().mean()[self.site] if draws is None else draws[self.site].mean(axis=0)
        x = as_dense(_without_gaps(X))[:, None]
        shares, length = x * floored_log(p), np.maximum(x.sum(axis=2, keepdims=True), 1e-300)
        return shares + (whole - shares.sum(axis=2))[..., None] * (x / length)

    def sample_parameters(self, *numbers: Array) -> Any:
        import numpyro.distributions as dist

        p = self._sample_proportions()
        typical = max(1, round(self.stats[0].sum() / self.stats[1].sum()))
        return lambda y, x: dist.Multinomial(
            typical if x is None else x.sum(-1), p[y], validate_args=False
        )

    def pseudo_rows(self) -> tuple[Array, Array]:
        return self.stats[0][None], np.ones((1, len(self.stats[0])))

    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        p = sites[self.site]
        return rng.multinomial(rng.poisson(self.stats[0].sum() / self.stats[1].sum(), len(p)), p)


def _without_gaps(X: Matrix) -> Matrix:
    if all_finite(X.data if sparse.issparse(X) else X):
        return X
    if not sparse.issparse(X):
        return np.nan_to_num(X)
    return with_data(X, np.nan_to_num(X.data))


def _times(X: Matrix, factors: Array) -> Array:
    if not sparse.issparse(X):
        return X @ factors
    factors = np.ascontiguousarray(factors)
    blocks = row_blocks(X.shape[0], width_of(X))
    return np.concatenate(threaded(lambda rows: row_view(X, rows) @ factors, blocks))


def _log_rising(X: Matrix, counts: Array) -> Array:
    """Σ_j log Γ(a_j + x_j) / Γ(a_j) for each class's a. Many small counts look their terms up."""
    logs, d = special.gammaln(counts), X.shape[1]

    def direct(X: Matrix) -> Array:
        return row_totals(X, lambda x, a, log: special.gammaln(a + x) - log, counts, logs)

    levels = int(X.data.max()) + 1 if sparse.issparse(X) and X.nnz else 0
    if not (0 < levels <= 256 and d * levels * len(counts) <= X.nnz < 2**31):
        return direct(X)
    steps = np.log(counts.T[:, None] + np.arange(levels - 1)[:, None])
    table = np.cumulative_sum(steps, axis=1, include_initial=True).reshape(d * levels, -1)

    def total(rows: slice) -> Array:
        block = row_view(X, rows)
        if not np.array_equal(whole := block.data.astype(np.uint8), block.data):
            return direct(block)
        cells = np.ones(block.nnz), levels * block.indices + whole, block.indptr
        return sparse.csr_array(cells, (block.shape[0], d * levels)) @ table

    return np.concatenate(threaded(total, row_blocks(X.shape[0], width_of(X), BLOCK_CELLS // 8)))


def _log_ways(X: Matrix) -> Array:
    """Each row's log multinomial coefficient."""
    if sparse.issparse(X):
        logs = with_data(X, _log_factorial(X.data)).sum(axis=1)
    else:
        logs = _log_factorial(X).sum(axis=1)
    return special.gammaln(X.sum(axis=1) + 1) - logs


def _log_factorial(x: Array) -> Array:
    """From a table where all are small whole numbers, as counts of words are."""
    with np.errstate(invalid="ignore"):
        small = x.astype(np.uint8)
    if np.array_equal(small, x):
        return special.gammaln(np.arange(1.0, 257)).take(small)
    return special.gammaln(x + 1)
