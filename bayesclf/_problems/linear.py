"""The linear structure: a design, a loss and a Gaussian or flat prior, in NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._data.blocks import check_classes, row_blocks
from bayesclf._data.design import Design
from bayesclf._data.partitions import Partitions
from bayesclf._problems.response import Expansion, Response
from bayesclf._solvers.minimize import Minimum, lbfgs
from bayesclf._solvers.newton import in_one_pass, newton
from bayesclf.losses import Logistic

MOST_DENSE = 3000  # parameters up to which a full Hessian is formed
_MOST_BLOCK_CELLS = 10_000_000


@dataclass(frozen=True)
class Rows:
    """Training rows: a design, class codes and weights."""

    design: Design
    y: Array
    weights: Array

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.design[rows], self.y[rows], self.weights[rows])

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _blocks(self) -> list["Rows"]:
        """Small enough to stay in cache."""
        n, q = self.design.shape
        if self.design.shift is not None or n <= 4096:  # slices of a sparse matrix are copies
            return [self]
        return [self[rows] for rows in row_blocks(n, 1, cells=max(4096, 200_000 // q))]

    def total(self, function: Callable[["Rows"], Array], width: int = 1) -> Array:
        """The sum of ``function``, which holds ``width`` numbers a row, over blocks of rows."""
        blocks: Iterable[Rows] = self._blocks
        if len(self._blocks[0].y) * width > _MOST_BLOCK_CELLS:
            blocks = (self[rows] for rows in row_blocks(len(self.y), width, _MOST_BLOCK_CELLS))
        return reduce(np.add, map(function, blocks))


@dataclass(frozen=True)
class PartitionedRows:
    """Stands in for ``Rows`` wherever only sums over them are needed."""

    parts: Partitions
    total_weight: float

    def total(self, function: Callable[[Rows], Array], width: int = 1) -> Array:
        return self.parts.map(lambda rows: rows.total(function, width)).fold(np.add)


@dataclass(frozen=True)
class Linear:
    """E(θ) = Σ_i weight_i loss(y_i, z_i θ) + ½ Σ_j precision_j |θ_j - loc_j|², a ``Density``.

    θ is (columns, scores), flattened by rows. With an intercept, it is the last row, and its prior
    applies to ``anchor`` · θ: the score at the point where the user's intercept is read.
    """

    rows: Rows
    response: Response
    precision: Array  # by column; zero where the prior is flat
    loc: Array
    anchor: Array | None  # None without an intercept
    names: Callable[[], list[str]]
    width: int | None = None  # the user's columns, where the design only spans them

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.precision), self.response.n_scores

    @property
    def size(self) -> int:
        return len(self.precision) * self.response.n_scores

    @property
    def has_intercept(self) -> bool:
        return self.anchor is not None

    @property
    def is_local(self) -> bool:
        """Whether the rows are here, and not in partitions."""
        return isinstance(self.rows, Rows)

    @cached_property
    def unit(self) -> float:
        return float(np.sqrt(self.rows.total_weight / 4))

    def require_room_for_pairs(self) -> None:
        """Refuse before making a matrix for each row, with an entry for each pair of classes."""
        if self.is_local and (k := self.response.n_classes) > 2:
            n = len(self.rows.y) + self.shape[0]
            what = f"A curvature for each pair of {k:,} classes in each row"
            remedy = "Use multiclass='ovr', or a smooth loss, a Normal prior and inference='map'."
            check_classes(4 * n * k * k, what, remedy)

    def start(self, rng: np.random.Generator | None = None) -> Array:
        return np.zeros(self.size)

    def scores(self, xs: Array, rows: Rows | None = None) -> Array:
        """(..., size) to (..., scores, rows)."""
        q, m = self.shape
        by_score = xs.reshape(-1, q, m).swapaxes(1, 2).reshape(-1, q)
        return (rows or self.rows).design.scores(by_score).reshape(*xs.shape[:-1], m, -1)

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
        if m > 2 * q and rows.design.shift is None:  # then the loop over columns is the shorter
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
        if self._coupling is not None:
            gap[..., -1, :] += self._coupling @ theta
        gradient = self.precision[:, None] * gap
        value = 0.5 * (gap * gradient).sum(axis=(-2, -1))
        if self._coupling is not None:
            gradient = gradient + self._coupling[:, None] * gradient[..., -1:, :]
        return value, gradient.reshape(xs.shape)

    @cached_property
    def _coupling(self) -> Array | None:
        """How the intercept's prior depends on the other rows, if it does."""
        if self.anchor is None or self.precision[-1] == 0 or not self.anchor[:-1].any():
            return None
        return np.append(self.anchor[:-1], 0.0)

    def prior_diagonal(self) -> Array:
        """The diagonal of the prior's Hessian, by column."""
        coupled = 0 if self._coupling is None else self.precision[-1] * self._coupling**2
        return self.precision + coupled

    def add_prior(self, hessian: Array) -> Array:
        """Add the prior's Hessian, in place."""
        m, precision = self.shape[1], self.precision
        if self._coupling is not None and self.anchor is not None:
            hessian += precision[-1] * np.kron(np.outer(self.anchor, self.anchor), np.eye(m))
            precision = np.append(precision[:-1], 0.0)
        hessian.flat[:: self.size + 1] += precision.repeat(m)
        return hessian

    def summed(
        self, x: Array, terms: Callable[[Rows, Array], Expansion], curved: bool
    ) -> tuple[float, Array, Array]:
        """The value, the gradient and, if ``curved``, the Hessian, in one pass over the rows.

        ``terms`` stands for the response's ``expansion``, at a block of rows and their scores.
        """

        def of(rows: Rows) -> Array:
            value, slope, curvature = terms(rows, self.scores(x, rows))
            bend: Any = (
                self.gram(curvature, rows).ravel() if curved and curvature is not None else []
            )
            return np.concatenate([[value], self.pull(slope, rows), bend])

        with np.errstate(over="ignore", invalid="ignore"):  # line searches reject such points
            total = self.rows.total(of, self.response.n_classes ** (1 + curved))
            (value, gradient), size = self.penalty(x), self.size
            hessian = total[1 + size :]
            hessian = self.add_prior(hessian.reshape(size, size).copy()) if curved else hessian
            return float(total[0] + value), total[1 : 1 + size] + gradient, hessian

    def _expansion(self, x: Array, curved: bool = True) -> tuple[float, Array, Array]:
        def terms(rows: Rows, scores: Array) -> Expansion:
            return self.response.expansion(rows.y, scores, rows.weights, curved)

        return self.summed(x, terms, curved)

    def energy(self, x: Array) -> tuple[float, Array]:
        return self._expansion(x, curved=False)[:2]

    def hessian(self, x: Array) -> Array:
        def of(rows: Rows) -> Array:
            return self.gram(self.response.curvature(rows.y, self.scores(x, rows)), rows)

        return self.add_prior(self.rows.total(of, self.response.n_classes**2))

    def values(self, xs: Array) -> Array:
        def of(xs: Array) -> Array:
            return self.penalty(xs)[0] + self.rows.total(
                lambda rows: self.response.value(rows.y, self.scores(xs, rows)) @ rows.weights
            )

        width = len(self.rows.y) * self.response.n_classes
        return np.concatenate([of(xs[at]) for at in row_blocks(len(xs), width, cells=500_000)])

    def gradients(self, xs: Array) -> Array:
        return self.penalty(xs)[1] + self.rows.total(
            lambda rows: self.pull(self.response.slope(rows.y, self.scores(xs, rows)), rows)
        )

    def sites(self, xs: Array) -> Sites:
        theta = xs.reshape(len(xs), *self.shape)
        outputs = theta[..., 0] if self.response.n_scores == 1 else theta @ self.response.basis
        if self.anchor is None:
            return {"coef": outputs}
        return {"coef": outputs[:, :-1], "intercept": outputs[:, -1]}

    def describe(self, coordinates: Array) -> list[str]:
        names = self.names()
        return [names[j] for j in np.flatnonzero(coordinates.reshape(self.shape).any(axis=1))]

    @property
    def suits_newton(self) -> bool:
        """Whether its Hessians cost no more than the L-BFGS steps that they save."""
        if not self.is_local:
            return True  # a pass over partitions costs far more than the algebra in it
        if self.rows.design.shift is not None:
            return self.size <= 400
        return self.size <= (MOST_DENSE if self.reuse > 1 else 1200)

    @cached_property
    def reuse(self) -> int:
        """For how many steps to keep a Hessian: about as many as cost the same as a new one.

        Under a flat prior or a kinked loss, the curvature changes too fast to be kept. It
        goes by the user's columns, so that the steps are the same in any coordinates.
        """
        loss = self.response.loss
        coefficients = self.precision[: -1 if self.has_intercept else None]
        steady = loss.analytic and loss.convex and coefficients.all()
        size = (self.width or len(coefficients)) * self.response.n_scores
        return min(size // 10, 40) if steady and size >= 40 else 1

    def minimum(
        self, near: Minimum | None = None, tol: float = 1e-6, max_iter: int = 5000
    ) -> Minimum:
        """The mode, by the optimiser that suits the size. ``near`` is that of a like problem."""
        start, lower = (self._at_base_rates(), None) if near is None else (near.x, near.lower)
        if not self.suits_newton:
            return lbfgs(self.energy, start, tol, max_iter, self.unit)
        pair = in_one_pass(self._expansion) if self.reuse == 1 else (self.energy, self.hessian)
        budget = min(max_iter, 200 * self.reuse)
        return newton(*pair, start, tol, budget, self.unit, reuse=self.reuse, lower=lower)

    def _at_base_rates(self) -> Array:
        """Zero, but for an intercept that a logistic model would have with no columns."""
        theta, response = np.zeros(self.shape), self.response
        if self.has_intercept and type(response.loss) is Logistic:
            totals = self.rows.total(
                lambda rows: np.bincount(rows.y, rows.weights, response.n_classes)
            )
            logs = np.log(totals + 0.5)
            theta[-1] = (
                logs[1] - logs[0] if len(logs) == 2 else response.basis @ (logs - logs.mean())
            )
        return theta.ravel()

    def part(self, columns: Array) -> "Linear":
        """The problem on some columns. If there is an intercept, they must end with it."""
        rows = replace(self.rows, design=self.rows.design.columns(columns))
        anchor = None if self.anchor is None else self.anchor[columns]
        return replace(
            self, rows=rows, precision=self.precision[columns], loc=self.loc[columns], anchor=anchor
        )

    def penalty_conjugate(self, slope: Array) -> float:
        """max over x of slope·x - penalty(x), for a slope that is zero wherever the prior is flat."""
        slope = slope.reshape(self.shape)
        if self._coupling is not None:
            slope = slope - self._coupling[:, None] * slope[-1]
        proper = self.precision > 0
        squares = np.sum(slope[proper] ** 2, axis=1) @ (0.5 / self.precision[proper])
        return float(squares + self.loc[proper] @ slope[proper].sum(axis=1))
