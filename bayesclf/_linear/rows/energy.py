"""The energy of a linear model under a Gaussian or flat prior, and its derivatives, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._linear.likelihoods.base import Expansion, Likelihood
from bayesclf._linear.rows.rows import Rows
from bayesclf._tables.blocks import check_classes, row_blocks
from bayesclf._tables.design import Design
from bayesclf.losses import Logistic


@dataclass(frozen=True)
class Linear:
    """E(θ) = Σ_i weight_i loss(y_i, offset_i + z_i θ) + ½ Σ_j precision_j |θ_j - loc_j|² - ½ |tiesᵀ θ|².

    θ is (columns, scores), flattened by rows. With an intercept, it is the last row, and its prior
    applies to ``anchor`` · θ: the score at the point where the user's intercept is read.
    """

    rows: Rows
    likelihood: Likelihood
    precision: Array  # by column; zero where the prior is flat
    loc: Array
    anchor: Array | None  # None without an intercept
    names: Callable[[], list[str]]
    width: int | None = None  # the user's columns, where the design only spans them
    ties: Array | None = None  # (columns, directions), along which the prior is wider

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.precision), self.likelihood.n_scores

    @property
    def size(self) -> int:
        return len(self.precision) * self.likelihood.n_scores

    @property
    def has_intercept(self) -> bool:
        return self.anchor is not None

    @property
    def is_proper(self) -> bool:
        """Whether every weight has a prior, but for an intercept."""
        return bool(self.precision[: -1 if self.has_intercept else None].all())

    @property
    def is_local(self) -> bool:
        """Whether the rows are here, and not in partitions."""
        return isinstance(self.rows, Rows)

    @cached_property
    def unit(self) -> float:
        return float(np.sqrt(self.rows.total_weight / 4))

    def require_room_for_pairs(self) -> None:
        """Refuse before making a matrix for each row, with an entry for each pair of classes."""
        if self.is_local and (k := self.likelihood.n_classes) > 2:
            n = len(self.rows.y) + self.shape[0]
            what = f"A curvature for each pair of {k:,} classes in each row"
            remedy = "Use multiclass='ovr', or a smooth loss, a Normal prior and inference='map'."
            check_classes(4 * n * k * k, what, remedy)

    def start(self, rng: np.random.Generator | None = None) -> Array:
        return np.zeros(self.size)

    def scores(self, xs: Array, rows: Rows | None = None) -> Array:
        """(..., size) to (..., scores, rows)."""
        rows, (q, m) = rows or self.rows, self.shape
        by_score = xs.reshape(-1, q, m).swapaxes(1, 2).reshape(-1, q)
        scores = rows.design.scores(by_score).reshape(*xs.shape[:-1], m, -1)
        return scores if rows.offset is None else scores + rows.offset

    def pull(self, slopes: Array, rows: Rows | None = None) -> Array:
        """The chain rule: slopes (..., scores, rows) to weighted gradients (..., size)."""
        rows, (q, m) = rows or self.rows, self.shape
        pulled = rows.design.pull((slopes * rows.weights).reshape(-1, len(rows.y)))
        return pulled.reshape(-1, m, q).swapaxes(1, 2).reshape(*slopes.shape[:-2], -1)

    def gram(self, curvature: Array, rows: Rows | None = None) -> Array:
        """The chain rule: curvatures (rows, scores, scores) to a weighted Hessian."""
        rows, (q, m) = rows or self.rows, self.shape
        if m == 1:
            return rows.design.gram(rows.weights * curvature[:, 0, 0])
        if m > 2 * q and not rows.design.is_sparse:  # then the loop over columns is the shorter
            by_score, Z = curvature.reshape(-1, m * m), rows.design.matrix
            bands = [(Z.T * (rows.weights * column)) @ by_score for column in Z.T]
            return np.reshape(bands, (q, q, m, m)).swapaxes(1, 2).reshape(self.size, self.size)
        hessian = np.empty((q, m, q, m))
        for a in range(m):
            for b in range(a + 1):
                block = rows.design.gram(rows.weights * curvature[:, a, b])
                hessian[:, a, :, b] = hessian[:, b, :, a] = block
        return hessian.reshape(self.size, self.size)

    def penalty(self, xs: Array) -> tuple[Array, Array]:
        """The prior's energy (...) and gradient (..., size)."""
        theta = xs.reshape(*xs.shape[:-1], *self.shape)
        gap = theta - self.loc[:, None]
        if self.coupling is not None:
            gap[..., -1, :] += self.coupling @ theta
        gradient = self.precision[:, None] * gap
        if self.ties is not None:
            gradient -= self.ties @ (self.ties.T @ gap)
        value = 0.5 * (gap * gradient).sum(axis=(-2, -1))
        if self.coupling is not None:
            gradient = gradient + self.coupling[:, None] * gradient[..., -1:, :]
        return value, gradient.reshape(xs.shape)

    @cached_property
    def coupling(self) -> Array | None:
        """How the intercept's prior depends on the other rows, if it does."""
        if self.anchor is None or self.precision[-1] == 0 or not self.anchor[:-1].any():
            return None
        return np.append(self.anchor[:-1], 0.0)

    def prior_mean(self) -> Array:
        """(size,), with zero for a flat prior."""
        loc = self.loc.copy()
        if self.coupling is not None:
            loc[-1] -= self.coupling @ self.loc
        return loc.repeat(self.shape[1])

    def prior_diagonal(self) -> Array:
        """The diagonal of the prior's Hessian, by column."""
        coupled = 0 if self.coupling is None else self.precision[-1] * self.coupling**2
        tied = 0 if self.ties is None else np.vecdot(self.ties, self.ties)
        return self.precision + coupled - tied

    def add_prior(self, hessian: Array) -> Array:
        """Add the prior's Hessian, in place."""
        m, precision = self.shape[1], self.precision
        if self.coupling is not None and self.anchor is not None:
            hessian += precision[-1] * np.kron(np.outer(self.anchor, self.anchor), np.eye(m))
            precision = np.append(precision[:-1], 0.0)
        if self.ties is not None:
            for a in range(m):
                hessian[a::m, a::m] -= self._tied
        hessian.flat[:: self.size + 1] += precision.repeat(m)
        return hessian

    @cached_property
    def _tied(self) -> Array:
        assert self.ties is not None
        return self.ties @ self.ties.T

    def summed(
        self, x: Array, terms: Callable[[Rows, Array], Expansion], curved: bool
    ) -> tuple[float, Array, Array]:
        """The value, the gradient and, if ``curved``, the Hessian, in one pass over the rows.

        ``terms`` stands for the likelihood's ``expansion``, at a block of rows and their scores.
        """

        def of(rows: Rows) -> Array:
            value, slope, curvature = terms(rows, self.scores(x, rows))
            bend = (
                self.gram(curvature, rows).ravel()
                if curved and curvature is not None
                else np.empty(0)
            )
            return np.concatenate([[value], self.pull(slope, rows), bend])

        with np.errstate(over="ignore", invalid="ignore"):  # line searches reject such points
            total = self.rows.total(of, self.likelihood.n_classes ** (1 + curved))
            (value, gradient), size = self.penalty(x), self.size
            hessian = total[1 + size :]
            hessian = self.add_prior(hessian.reshape(size, size).copy()) if curved else hessian
            return float(total[0] + value), total[1 : 1 + size] + gradient, hessian

    def expansion(self, x: Array, curved: bool = True) -> tuple[float, Array, Array]:
        def terms(rows: Rows, scores: Array) -> Expansion:
            return self.likelihood.expansion(rows.y, scores, rows.weights, curved)

        return self.summed(x, terms, curved)

    def energy(self, x: Array) -> tuple[float, Array]:
        return self.expansion(x, curved=False)[:2]

    def hessian(self, x: Array) -> Array:
        def of(rows: Rows) -> Array:
            return self.gram(self.likelihood.curvature(rows.y, self.scores(x, rows)), rows)

        return self.add_prior(self.rows.total(of, self.likelihood.n_classes**2))

    def values(self, xs: Array) -> Array:
        def of(xs: Array) -> Array:
            return self.penalty(xs)[0] + self.rows.total(
                lambda rows: self.likelihood.value(rows.y, self.scores(xs, rows)) @ rows.weights
            )

        width = len(self.rows.y) * self.likelihood.n_classes
        return np.concatenate([of(xs[at]) for at in row_blocks(len(xs), width, cells=500_000)])

    def energies(self, xs: Array) -> tuple[Array, Array]:
        return self.values(xs), self.gradients(xs)

    def gradients(self, xs: Array) -> Array:
        return self.penalty(xs)[1] + self.rows.total(
            lambda rows: self.pull(self.likelihood.slope(rows.y, self.scores(xs, rows)), rows)
        )

    def sites(self, xs: Array) -> Sites:
        theta = xs.reshape(len(xs), *self.shape)
        outputs = theta[..., 0] if self.likelihood.n_scores == 1 else theta @ self.likelihood.basis
        if self.anchor is None:
            return {"coef": outputs}
        return {"coef": outputs[:, :-1], "intercept": outputs[:, -1]}

    def sites_at(self, x: Array) -> Sites:
        return {name: values[0] for name, values in self.sites(x[None]).items()}

    def describe(self, coordinates: Array) -> list[str]:
        names = self.names()
        return [names[j] for j in np.flatnonzero(coordinates.reshape(self.shape).any(axis=1))]

    def at_base_rates(self) -> Array:
        """Zero, but for an intercept that a logistic model would have with no columns."""
        theta, likelihood = np.zeros(self.shape), self.likelihood
        by_class = likelihood.n_scores >= likelihood.n_classes - 1
        if self.has_intercept and by_class and type(likelihood.loss) is Logistic:
            totals = self.rows.total(
                lambda rows: np.bincount(rows.y, rows.weights, likelihood.n_classes)
            )
            logs = np.log(totals + 0.5)
            theta[-1] = (
                logs[1] - logs[0] if len(logs) == 2 else likelihood.dual @ (logs - logs.mean())
            )
        if self.has_intercept and self.is_local and self.rows.offset is not None:
            theta[-1] -= self.rows.offset @ self.rows.weights / self.rows.total_weight
        return theta.ravel()

    def part(self, columns: Array, design: Design | None = None) -> "Linear":
        """The problem on some columns, which end with any intercept. ``design`` saves slicing."""
        rows = replace(self.rows, design=design or self.rows.design.columns(columns))
        anchor = None if self.anchor is None else self.anchor[columns]
        ties = None if self.ties is None else self.ties[columns]
        precision, loc = self.precision[columns], self.loc[columns]
        return replace(self, rows=rows, precision=precision, loc=loc, anchor=anchor, ties=ties)

    def penalty_conjugate(self, slope: Array) -> float:
        """max over x of slope·x - penalty(x), for a slope that is zero wherever the prior is flat."""
        slope = slope.reshape(self.shape)
        if self.coupling is not None:
            slope = slope - self.coupling[:, None] * slope[-1]
        proper = self.precision > 0
        squares = np.sum(slope[proper] ** 2, axis=1) @ (0.5 / self.precision[proper])
        return float(squares + self.loc[proper] @ slope[proper].sum(axis=1))
