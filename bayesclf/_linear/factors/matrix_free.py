"""A factor that needs only the Hessian's products, for too many parameters for a dense one.

With T the root of a preconditioner, it works on A = Tᵀ H T. Solves are by conjugate gradients. For
a row z of random signs, T A^-½ z is a draw whose covariance is H⁻¹, and zᵀ log(A) z has the mean
log det A. The signs are fixed, so the results repeat, and are smooth in the Hessian.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import MOST_DENSE, Factor, factorise
from bayesclf._core.gaussian import Covariance, Drawn, Full, Sample
from bayesclf._linear.factors import perturbed
from bayesclf._linear.factors.preconditioners import Diagonal
from bayesclf._linear.factors.products import ByRow, Hessian
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics import krylov
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.design import Design
from bayesclf.errors import UnsupportedError

_PROBES, _FEWEST_PROBES = 64, 8  # for a log determinant in a search, shared out among the scores
_DRAWS, _FEWEST = 512, 32  # that stand for the covariance
_FINE = 0.1  # a residual, beside the 1 that a probe has along each eigenvector
_MOST_CELLS = 64_000_000  # in those draws
_MOST_FORMED = 5000  # parameters of a dense design, for which one Hessian costs less than the draws


@dataclass(frozen=True)
class MatrixFree(Factor):
    """The factors of one search share ``starts``, so that each takes up the last one's solutions."""

    hessian: Hessian
    starts: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, linear: Linear, curvature: Array, starts: dict[int, Array]) -> "MatrixFree":
        return cls(ByRow(linear, curvature), starts)

    def _times(self, white: Array) -> Array:
        root = self.hessian.root
        return root.pull(self.hessian.times(root.color(white)))

    def solve(self, gradient: Array) -> Array:
        """Of a vector, or of each column of a matrix."""
        return self._solved(gradient.reshape(len(gradient), -1).T, 1e-5).T.reshape(gradient.shape)

    def _solved(self, rows: Array, tol: float) -> Array:
        root, found = self.hessian.root, np.empty_like(rows)
        for at in self._batches(len(rows)):
            found[at] = root.color(krylov.solve(self._times, root.pull(rows[at]), tol))
        return found

    def _solved_again(self, rows: Array, key: int) -> Array:
        """Roughly, for a root that is diagonal."""
        sds = self.hessian.root.color(np.ones((1, rows.shape[1])))
        start = self.starts[key] / sds if key in self.starts else None
        self.starts[key] = sds * krylov.solve(self._times, sds * rows, 1e-2, start)
        return self.starts[key]

    def _batches(self, count: int) -> Iterator[slice]:
        """That stay in cache, though each must read a dense design."""
        size, is_sparse = self.hessian.linear.size, self.hessian.linear.rows.design.is_sparse
        return row_blocks(count, size, cells=max(300_000 if is_sparse else 500_000, 4 * size))

    def _probed(self, count: int, tol: float) -> Iterator[krylov.Lanczos]:
        for at in self._batches(count):
            probes = krylov.signs(at.stop - at.start, self.hessian.linear.size, at.start)
            yield krylov.Lanczos.of(self._times, probes, tol)

    def _log_volume(self, traces: list[Array]) -> tuple[float, float]:
        """And its standard error. Under a diagonal root, A - I has no trace, and is a control."""
        logs, excess, products, squares = np.hstack(traces)
        if isinstance(root := self.hessian.root, Diagonal):
            logs = logs - excess * products.sum() / max(squares.sum(), 1e-300)
        error = logs.std() / np.sqrt(len(logs))
        return float(root.log_volume() - logs.mean() / 2), float(error / 2)

    @cached_property
    def definite(self) -> bool:  # type: ignore[override]
        linear = self.hessian.linear
        if linear.likelihood.loss.convex and linear.is_proper:
            return True
        if np.sum(linear.precision == 0) > len(linear.rows.y):
            return False
        try:
            list(self._probed(2, _FINE))
        except np.linalg.LinAlgError:
            return False
        return True

    @cached_property
    def log_volume(self) -> float:
        """A quadrature converges twice as fast as a solve, so it may stop early."""
        linear = self.hessian.linear
        count, tol = max(_PROBES // linear.shape[1], _FEWEST_PROBES), 1e-2 * np.sqrt(linear.size)
        try:
            return self._log_volume([*map(_traces, self._probed(count, tol))])[0]
        except np.linalg.LinAlgError:  # a search backs away
            return -np.inf

    def prior_left(self, directions: Array) -> Array:
        """See ``perturbed.prior_left``."""
        tol = 3 * _FINE * np.sqrt(self.hessian.least_prior_share / self.hessian.linear.size)
        return perturbed.prior_left(self.hessian, directions, lambda rows: self._solved(rows, tol))

    def row_covariance(self, design: Design) -> Array:
        hessian = self.hessian
        if isinstance(hessian, ByRow) and hessian.linear.likelihood.loss.convex:
            return perturbed.row_covariance(hessian, self._solved_again)
        return self.covariance.of_scores(design)

    @property
    def _is_formed(self) -> bool:
        linear = self.hessian.linear
        return linear.size <= (MOST_DENSE if linear.rows.design.is_sparse else _MOST_FORMED)

    @cached_property
    def covariance(self) -> Covariance:
        if self._is_formed and (dense := factorise(self.hessian.dense())).definite:
            return dense.covariance
        # The draws are made when first needed, by when the user's own matrix may have changed.
        linear, rows = self.hessian.linear, self.hessian.linear.rows
        design = replace(rows.design, matrix=rows.design.matrix.copy())
        own = replace(linear, rows=replace(rows, design=design, weights=rows.weights.copy()))
        detached = MatrixFree(replace(self.hessian, linear=own))
        return Drawn(detached.sample, detached.solve)

    @property
    def _count(self) -> int:
        return draw_count(self.hessian.linear.size)

    def sample(self) -> Sample:
        root, traces, start = np.empty((self.hessian.linear.size, self._count)), [], 0
        try:
            for found in self._probed(self._count, _FINE):
                draws = self.hessian.root.color(found.drawn()) / np.sqrt(self._count)
                root[:, start : (start := start + len(draws))] = draws.T
                traces.append(_traces(found))
        except np.linalg.LinAlgError:
            raise UnsupportedError(
                "The Hessian is too nearly singular to invert. Use a tighter prior, or fewer columns."
            ) from None
        return Sample(Full(root), *self._log_volume(traces))

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        if self._is_formed or self._count == _DRAWS:
            return ()
        return (
            f"With {self.hessian.linear.size:,} parameters, the covariance is kept as {self._count} "
            f"draws and not {_DRAWS}, so an sd has a Monte Carlo error of up to "
            f"{(2 * self._count) ** -0.5:.0%}.",
        )


def draw_count(size: int) -> int:
    """How many draws stand for the covariance of so many parameters."""
    return int(np.clip(_MOST_CELLS // size, _FEWEST, _DRAWS))


def _traces(found: krylov.Lanczos) -> Array:
    """Each probe's estimates of the traces of log A, of E = A - I, of E log A and of E²."""
    logs, excess = np.log(found.values), found.values - 1
    return np.array([*map(found.quadratic, (logs, excess, excess * logs, excess**2))])
