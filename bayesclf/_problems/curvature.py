"""The Gaussian that matches a linear problem's curvature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._posterior.gaussian import Blocks, Full
from bayesclf._problems.linear import MOST_DENSE, Linear
from bayesclf._solvers.linalg import cholesky, inverse_root
from bayesclf._solvers.minimize import Minimum

BY_COLUMN_NOTE = (
    f"With over {MOST_DENSE:,} parameters and many rows, the covariance is approximated column by "
    "column. Correlated columns make coefficients' intervals too narrow and predictions' too wide."
)


@dataclass(frozen=True)
class FullCurvature:
    """The inverse of the whole Hessian, from its Cholesky factor."""

    linear: Linear
    lower: Array

    @cached_property
    def covariance(self) -> Full:
        return Full(inverse_root(self.lower))

    @property
    def log_volume(self) -> float:
        return float(-np.log(np.diag(self.lower)).sum())

    @cached_property
    def row_covariance(self) -> Array:
        """Of the training rows' scores, (rows, scores, scores)."""
        return self.covariance.of_scores(self.linear.rows.design)


@dataclass(frozen=True)
class ColumnCurvature:
    """The same three quantities without the Hessian, from ``by_column``."""

    covariance: Blocks
    log_volume: float
    row_covariance: Array


Curvature = FullCurvature | ColumnCurvature


def curvature_at(linear: Linear, mode: Minimum) -> Curvature | None:
    """None where the Hessian is not positive definite."""
    if linear.size > MOST_DENSE:
        return by_column(linear, linear.response.curvature(linear.rows.y, linear.scores(mode.x)))
    lower = cholesky(linear.hessian(mode.x)) if mode.lower is None else mode.lower
    return None if lower is None else FullCurvature(linear, lower)


def by_column(linear: Linear, curvature: Array) -> ColumnCurvature | None:
    """Solve the cavity equations, which hold for many weakly correlated columns.

    With W_i a row's curvature, c_i = Σ_j z_ij² χ_j and χ_j⁻¹ = precision_j + Σ_i z_ij² W_i / (1 +
    c_i W_i). The Hessian's own diagonal leaves out the divisor, and is far too sure on wide data.
    A pass costs as much as a gradient for each pair of scores.
    """
    (q, m), rows = linear.shape, linear.rows
    squared, eye = rows.design.squared(), np.eye(m)
    prior = linear.prior_diagonal()[:, None, None] * eye
    cavity = np.zeros_like(curvature)
    for _ in range(100):
        growth = eye + curvature @ cavity
        felt = _inverse(growth) @ curvature
        by_row = (felt * rows.weights[:, None, None]).reshape(-1, m * m)
        precision = prior + squared.pull(by_row.T).T.reshape(q, m, m)
        if np.any(np.einsum("jaa->ja", precision) <= 0):
            return None
        blocks = _inverse(precision)
        last, cavity = cavity, squared.scores(blocks.reshape(q, -1).T).T.reshape(-1, m, m)
        if np.abs(cavity - last).sum() <= 1e-4 * np.abs(cavity).sum():
            break
    covariance = Blocks(np.linalg.cholesky((blocks + blocks.swapaxes(1, 2)) / 2))
    # Bethe's log determinant: each row's factor, less the part that the columns already count.
    by_rows = np.linalg.slogdet(growth)[1] - np.einsum("nab,nba->n", felt, last)
    log_volume = covariance.log_volume() - 0.5 * float(rows.weights @ by_rows)
    return ColumnCurvature(covariance, log_volume, cavity @ _inverse(growth))


def _inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[1] == 1 else np.linalg.inv(matrices)
