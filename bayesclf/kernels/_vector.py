"""Kernels on rows of numbers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from bayesclf._base import Array, Matrix, check_number, same
from bayesclf._tables.blocks import CACHED_CELLS, as_dense, map_rows, recentred, row_blocks
from bayesclf._tables.moments import Moments, spreads
from bayesclf._types import Auto, Block
from bayesclf.kernels._algebra import AUTO, Kernel, Plan

PER_FEATURE = "per_feature"


class _OnVectors(Kernel):
    """``_open`` names the parameter that may be "auto", and ``_rule`` gives its value."""

    _open: ClassVar[str | None] = None
    _known_valid = True

    def _rule(self, X: Matrix, weights: Array) -> Any:
        raise NotImplementedError

    def _is_open(self) -> bool:
        return self._open is not None and isinstance(getattr(self, self._open), str)

    def _validate(self) -> None:
        if self._open is not None and not same(value := getattr(self, self._open), AUTO):
            check_number(f"{type(self).__name__}'s {self._open}, unless it is 'auto',", value)

    def _plan(self, X: Matrix, weights: Array) -> Plan:
        if X.ndim != 2:
            raise ValueError(
                f"{self!r} needs a table of numbers. For other items, pass a function."
            )
        if not self._is_open():
            return super()._plan(X, weights)
        rule, own = self._rule(X, weights), self.get_params(deep=False)

        def build(offsets: Array) -> Kernel:
            value = rule * np.exp(offsets[0] + (offsets[1:] if len(offsets) > 1 else 0))
            return type(self)(**own | {self._open: value if np.ndim(value) else float(value)})

        each = X.shape[1] * (own[self._open] == PER_FEATURE)
        return Plan([3.0] + [2.0] * each, build)


class Linear(_OnVectors):
    """x·Mx'. ``metric`` M is None for the identity, a vector for a diagonal, or a matrix."""

    def __init__(self, metric: ArrayLike | None = None) -> None:
        self.metric = metric

    @property
    def _known_valid(self) -> bool:  # type: ignore[override]
        return self.metric is None

    def _imbalance(self, X: Matrix, weights: Array) -> float:
        if self.metric is not None or sparse.issparse(X):
            return 1.0
        sds = Moments.of(X, weights).sd
        return float(sds.max() / sds[sds > 0].min()) if sds.any() else 1.0

    def _mapped(self, X: Matrix) -> Matrix:
        if self.metric is None:
            return X
        metric, d = np.asarray(self.metric, dtype=float), X.shape[1]
        if metric.shape not in ((d,), (d, d)) or not np.allclose(metric, metric.T):
            raise ValueError(f"metric must be {d} numbers, or a symmetric {d} by {d} matrix.")
        return X @ (sparse.diags_array(metric) if metric.ndim == 1 else metric)

    def gram(self, X: Block, Z: Block) -> Array:
        return safe_sparse_dot(self._mapped(X), Z.T, dense_output=True)

    def diagonal(self, X: Block) -> Array:
        return (X * self._mapped(X)).sum(axis=1)


class Polynomial(_OnVectors):
    """(x·Mx' + offset)^degree. The rule for ``offset="auto"`` is the mean of x·Mx."""

    _open = "offset"

    def __init__(
        self, degree: int = 2, offset: float | Auto = 1.0, metric: ArrayLike | None = None
    ) -> None:
        self.degree = degree
        self.offset: Any = offset  # a number, once planned
        self.metric = metric

    @property
    def _known_valid(self) -> bool:  # type: ignore[override]
        return self.metric is None and self.offset >= 0

    def _validate(self) -> None:
        super()._validate()
        check_number("Polynomial's degree", self.degree, at_least=1, whole=True)

    def _imbalance(self, X: Matrix, weights: Array) -> float:
        return Linear(self.metric)._imbalance(X, weights)

    def _rule(self, X: Matrix, weights: Array) -> float:
        return np.average(Linear(self.metric).diagonal(X), weights=weights) or 1.0

    def gram(self, X: Block, Z: Block) -> Array:
        return (Linear(self.metric).gram(X, Z) + self.offset) ** self.degree

    def diagonal(self, X: Block) -> Array:
        return (Linear(self.metric).diagonal(X) + self.offset) ** self.degree


class RBF(_OnVectors):
    """exp(-Σ_k gamma_k (x_k - x'_k)²), with one ``gamma`` or one per column.

    The rule for "auto" is gamma_k = 1 / (d sd_k²), with the range for a two-valued column and one
    sd for all of a sparse matrix. The evidence then learns one factor on them all, or with
    ``gamma="per_feature"`` one on each.
    """

    _open = "gamma"

    def __init__(
        self, gamma: float | Sequence[float] | Array | Literal["auto", "per_feature"] = AUTO
    ) -> None:
        self.gamma = gamma

    def _validate(self) -> None:
        if not (self._is_open() and self.gamma in (AUTO, PER_FEATURE)):
            for gamma in np.ravel(self.gamma).tolist():
                check_number(
                    "RBF's gamma, unless it is 'auto' or 'per_feature',", gamma, at_least=0
                )

    def _rule(self, X: Matrix, weights: Array) -> Array:
        moments = Moments.of(X, weights)
        spread = spreads(moments, True, sparse.issparse(X))
        if (extreme := (spread > 0) & ((spread < 1e-153) | (spread > 1e153))).any():
            raise ValueError(
                f"Column {extreme.argmax()} has a spread of {spread[extreme.argmax()]:.0e}, whose "
                "square is out of range for RBF's gamma. Rescale it."
            )
        inverse = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
        return inverse**2 / (np.sum((moments.sd * inverse) ** 2) or 1.0)

    def _stretched(self, X: Matrix, origin: Array) -> Matrix:
        if np.size(self.gamma) not in (1, X.shape[1]):
            raise ValueError(f"RBF has {np.size(self.gamma)} gammas, for {X.shape[1]} columns.")
        root = np.broadcast_to(np.sqrt(self.gamma), X.shape[1])
        if sparse.issparse(X):
            return recentred(X, origin) @ sparse.diags_array(root)
        return (X - origin) * root

    def gram(self, X: Block, Z: Block) -> Array:
        return self._from(Z, np.float64)(X)

    def _prepared(self, Z: Matrix, single: bool) -> Callable[[Matrix], Array]:
        if type(self) is not RBF:  # a subclass may have another formula
            return super()._prepared(Z, single)
        return self._from(Z, np.float32 if single else np.float64)

    def _suits_single(self, X: Matrix) -> bool:
        """An exponent's error is in proportion to the squares that cancel in it. A few far rows
        do no harm, since they are near few others."""
        if type(self) is not RBF:
            return False
        squares = row_norms(self._stretched(X, _origin(X)), squared=True)
        return bool(np.linalg.norm(squares) <= 16 * np.sqrt(len(squares)))

    def _from(self, Z: Matrix, dtype: Any) -> Callable[[Matrix], Array]:
        # Distances from inner products cancel unless the origin is among the rows.
        origin = _origin(Z)
        right = self._stretched(Z, origin).astype(dtype, copy=False)
        least = np.log(np.finfo(dtype).tiny) + 8
        right_squares = row_norms(right, squared=True)

        def gram(X: Matrix) -> Array:
            if sparse.issparse(X) and not sparse.issparse(Z):
                return map_rows(lambda X: gram(X.toarray()), X, X.shape[1])
            left = self._stretched(X, origin).astype(dtype, copy=False)
            exponent = safe_sparse_dot(2 * left, right.T, dense_output=True)
            left_squares = row_norms(left, squared=True)[:, None]
            for rows in row_blocks(len(exponent), len(right_squares), CACHED_CELLS):
                block = exponent[rows]
                block -= left_squares[rows]
                block -= right_squares
                np.exp(np.clip(block, least, 0, out=block), out=block)
            return exponent

        return gram

    def diagonal(self, X: Block) -> Array:
        return np.ones(X.shape[0])

    def _gradient(self, plan: Plan, offsets: Array, X: Matrix, gram: Array, slope: Array) -> Array:
        Z, pulled = self._stretched(X, _origin(X)), slope * gram
        by_column = 2 * ((Z * (pulled @ Z)).sum(axis=0) - pulled.sum(axis=1) @ (Z * Z))
        return np.append(by_column.sum(), by_column)[: len(offsets)]


def _origin(X: Matrix) -> Array:
    """A point among the rows. For sparse ones it is zero, but in full columns far from zero."""
    sample, origin = X[:: 1 + X.shape[0] // 25], np.zeros(X.shape[1])
    if not sparse.issparse(X):
        return np.median(sample, axis=0)
    full = np.bincount(sample.indices, minlength=X.shape[1]) > 0.9 * sample.shape[0]
    middle = np.median(cells := sample[:, full].toarray(), axis=0)
    origin[full] = middle * (np.median(np.abs(cells - middle), axis=0) < np.abs(middle) / 100)
    return origin


class Laplacian(_OnVectors):
    """exp(-gamma Σ_k |x_k - x'_k|), which suits steps and corners, as a forest of random trees does.

    The rule for "auto" is one over the mean of that distance from the average row.
    """

    _open = "gamma"

    def __init__(self, gamma: float | Auto = AUTO) -> None:
        self.gamma = gamma

    def _validate(self) -> None:
        if not same(self.gamma, AUTO):
            check_number("Laplacian's gamma, unless it is 'auto',", self.gamma, at_least=0)

    def _rule(self, X: Matrix, weights: Array) -> float:
        distances = manhattan_distances(X, Moments.of(X, weights).mean[None])[:, 0]
        return 1 / (np.average(distances, weights=weights) or 1.0)

    def gram(self, X: Block, Z: Block) -> Array:
        return np.exp(-float(self.gamma) * cdist(as_dense(X), as_dense(Z), "cityblock"))

    def diagonal(self, X: Block) -> Array:
        return np.ones(X.shape[0])


class ChiSquared(_OnVectors):
    """exp(-gamma Σ_k (x_k - x'_k)² / (x_k + x'_k)), for histograms.

    The rule for "auto" is one over the mean of that distance from the average row, doubled.
    """

    _open = "gamma"

    def __init__(self, gamma: float | Auto = AUTO) -> None:
        self.gamma: Any = gamma  # a number, once planned

    def _validate(self) -> None:
        if not same(self.gamma, AUTO):
            check_number("ChiSquared's gamma, unless it is 'auto',", self.gamma, at_least=0)

    def _distances(self, X: Matrix, Z: Matrix) -> Array:
        X, Z = np.array(as_dense(X)), np.array(as_dense(Z))
        for rows in (X, Z):
            if (negative := (rows < 0).any(axis=0)).any():
                raise ValueError(
                    f"Negative values in data: ChiSquared compares histograms, but column "
                    f"{negative.argmax()} has {rows[:, negative.argmax()].min():g}."
                )
        return -additive_chi2_kernel(X, Z)

    def _rule(self, X: Matrix, weights: Array) -> float:
        distances = self._distances(X, Moments.of(X, weights).mean[None])[:, 0]
        return 1 / (2 * np.average(distances, weights=weights) or 1.0)

    def gram(self, X: Block, Z: Block) -> Array:
        return np.exp(-self.gamma * self._distances(X, Z))

    def diagonal(self, X: Block) -> Array:
        return np.ones(X.shape[0])


class Sigmoid(_OnVectors):
    """tanh(gamma x·x' + offset), which is often indefinite. The rule for "auto" is 1 / mean |x|²."""

    _open = "gamma"
    _known_valid = False

    def __init__(self, gamma: float | Auto = AUTO, offset: float = 0.0) -> None:
        self.gamma: Any = gamma  # a number, once planned
        self.offset = offset

    def _validate(self) -> None:
        super()._validate()
        check_number("Sigmoid's offset", self.offset)

    def _rule(self, X: Matrix, weights: Array) -> float:
        return 1 / (np.average(Linear().diagonal(X), weights=weights) or 1.0)

    def gram(self, X: Block, Z: Block) -> Array:
        return np.tanh(self.gamma * Linear().gram(X, Z) + self.offset)

    def diagonal(self, X: Block) -> Array:
        return np.tanh(self.gamma * Linear().diagonal(X) + self.offset)
