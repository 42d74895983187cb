"""Exact algebra in the span of the rows, for a kernel or for more columns than rows.

With K the prior covariance of the rows' scores and W their curvature, everything follows from
M = (K + W⁻¹)⁻¹ = √W B⁻¹ √W, where B = I + √W K √W (Rasmussen and Williams 2006, section 3.4).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._linear.likelihoods.base import score_roots
from bayesclf._linear.rows.energy import Linear
from bayesclf._numerics.linalg import cholesky_solve, inverse_root
from bayesclf._tables.blocks import row_blocks
from bayesclf._tables.design import Design


class RowSpan:
    """M, for K (rows, rows) and W (rows, scores, scores). Its vectors are (rows, scores), flattened."""

    def __init__(self, covariance: Array, curvature: Array) -> None:
        n, m, _ = curvature.shape
        self._roots = score_roots(curvature)
        flat = self._roots.reshape(n * m, m)
        B = np.outer(flat, flat) if m == 1 else flat @ flat.T
        B.reshape(n, m, n, m)[...] *= covariance[:, None, :, None]
        B.flat[:: n * m + 1] += 1
        self._lower = np.linalg.cholesky(B.T)
        self.log_volume = float(-np.log(self._lower.diagonal()).sum())  # half the log of 1 / det B

    def _rooted(self, values: Array) -> Array:
        n, m, _ = self._roots.shape
        by_row = values.reshape(n, m, -1)
        return (self._roots * by_row if m == 1 else self._roots @ by_row).reshape(values.shape)

    def solve(self, values: Array) -> Array:
        """B⁻¹ values."""
        return cholesky_solve(self._lower, values)

    def times(self, values: Array) -> Array:
        return self._rooted(self.solve(self._rooted(values)))

    @cached_property
    def half(self) -> Array:
        """A root of M, as (rows, scores · rank)."""
        return self._rooted(inverse_root(self._lower)).reshape(len(self._roots), -1)

    def traced(self) -> Array:
        """M summed over the scores, (rows, rows)."""
        return self.half @ self.half.T


@dataclass(frozen=True)
class SpannedPrior:
    """A linear problem's prior, on its rows. The ``free`` columns' priors are too wide to join K."""

    linear: Linear
    free: Array

    @cached_property
    def design(self) -> Design:
        """Measured from the anchor, so that the intercept's prior concerns it alone."""
        design, coupling = self.linear.rows.design, self.linear.coupling
        return design if coupling is None else design.moved(-coupling)

    @cached_property
    def variance(self) -> Array:
        precision = self.linear.precision
        return np.divide(1, precision, out=np.zeros(len(precision)), where=~self.free)

    @cached_property
    def covariance(self) -> Array:
        white = self.design.scaled(np.sqrt(self.variance))
        return white.cross(white)

    @cached_property
    def free_design(self) -> Array:
        return np.kron(
            self.design.columns(np.flatnonzero(self.free)).dense(), np.eye(self.linear.shape[1])
        )


class InRowSpan(Factor):
    """Woodbury's identity, with the free columns in a Schur complement. It has no ``covariance``."""

    def __init__(self, prior: SpannedPrior, curvature: Array) -> None:
        linear, self._prior = prior.linear, prior
        self._span = RowSpan(prior.covariance, curvature * linear.rows.weights[:, None, None])
        self._pulled = self._span.times(prior.free_design)
        own = np.diag(linear.precision[prior.free].repeat(linear.shape[1]))
        self._schur = factorise(own + prior.free_design.T @ self._pulled)
        self.definite = self._schur.definite

    def solve(self, gradient: Array) -> Array:
        prior, coupling = self._prior, self._prior.linear.coupling
        slope = gradient.reshape(prior.linear.shape)
        if coupling is not None:
            slope = slope - np.outer(coupling, slope[-1])
        scores = prior.design.scores(slope.T * prior.variance).T.ravel()
        free = self._schur.solve(slope[prior.free].ravel() - scores @ self._pulled)
        by_row = (self._span.times(scores) + self._pulled @ free).reshape(-1, slope.shape[1])
        step = prior.variance[:, None] * (slope - prior.design.pull(by_row.T).T)
        step[prior.free] = free.reshape(-1, slope.shape[1])
        if coupling is not None:
            step[-1] -= coupling @ step
        return step.ravel()

    @property
    def log_volume(self) -> float:
        prior = self._prior
        own = prior.linear.shape[1] / 2 * np.log(prior.variance[~prior.free]).sum()
        return float(own + self._span.log_volume + self._schur.log_volume)

    def row_covariance(self, design: Design) -> Array:
        K, (n, _), m = self._prior.covariance, design.shape, self._prior.linear.shape[1]
        seen = (K @ self._span.half).reshape(n, m, -1)
        moved = (K @ self._pulled.reshape(n, -1)).reshape(n * m, -1)
        freed = self._schur.covariance.pull(self._prior.free_design - moved).reshape(n, m, -1)
        learned = seen @ seen.swapaxes(1, 2) - freed @ freed.swapaxes(1, 2)
        return K.diagonal()[:, None, None] * np.eye(m) - learned

    def column_variances(self, n_scores: int) -> Array:
        """The intercept's is that of the score at the anchor."""
        prior, (n, q), schur = self._prior, self._prior.design.shape, self._schur.covariance
        freed = (self._pulled @ schur.color(np.eye(schur.rank)).T).reshape(n, -1)
        M, seen = (self._span.traced() - freed @ freed.T) / n_scores, np.zeros(q)
        for rows in row_blocks(n, q):
            seen += np.einsum("nq,nq->q", prior.design[rows].dense(), prior.design.pull(M[rows]))
        result = prior.variance * (1 - prior.variance * seen)
        result[prior.free] = self._schur.column_variances(n_scores)
        return result
