"""An approximate factor, for too many columns and rows for any exact one."""

from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import MOST_DENSE, Factor, Indefinite
from bayesclf._core.gaussian import Blocks
from bayesclf._linear.rows.energy import Linear
from bayesclf._tables.design import Design


@dataclass(frozen=True)
class ByColumn(Factor):
    blocks: Blocks
    whole_log_volume: float  # which allows for the correlations that the blocks leave out
    of_rows: Array

    notes = (
        f"With over {MOST_DENSE:,} parameters and many rows, the covariance is approximated column by "
        "column. Correlated columns make coefficients' intervals too narrow and predictions' too wide.",
    )

    def solve(self, gradient: Array) -> Array:
        return self.blocks.color(self.blocks.pull(gradient[None]))[0]

    @property
    def log_volume(self) -> float:
        return self.whole_log_volume

    @property
    def covariance(self) -> Blocks:
        return self.blocks

    def row_covariance(self, design: Design) -> Array:
        return self.of_rows


def by_column(linear: Linear, curvature: Array) -> Factor:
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
            return Indefinite(precision)
        blocks = _inverse(precision)
        last, cavity = cavity, squared.scores(blocks.reshape(q, -1).T).T.reshape(-1, m, m)
        if np.abs(cavity - last).sum() <= 1e-4 * np.abs(cavity).sum():
            break
    covariance = Blocks(np.linalg.cholesky((blocks + blocks.swapaxes(1, 2)) / 2))
    # Bethe's log determinant: each row's factor, less the part that the columns already count.
    by_rows = np.linalg.slogdet(growth)[1] - np.einsum("nab,nba->n", felt, last)
    log_volume = covariance.log_volume() - 0.5 * float(rows.weights @ by_rows)
    return ByColumn(covariance, log_volume, cavity @ _inverse(growth))


def _inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[1] == 1 else np.linalg.inv(matrices)
