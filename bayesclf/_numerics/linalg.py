"""Symmetric matrices, handled the same whatever the units of their coordinates."""

import numpy as np
from scipy.linalg import blas, lapack

from bayesclf._base import Array

SINGULAR = 1e-13  # share of a coordinate's curvature that must be its own


def cholesky(matrix: Array) -> Array | None:
    """The lower Cholesky factor, or None where the matrix is not safely positive definite."""
    try:
        lower = np.linalg.cholesky(matrix.T)  # it is symmetric, and LAPACK reads by columns
    except np.linalg.LinAlgError:
        return None
    return lower if (lower.diagonal() ** 2 > SINGULAR * matrix.diagonal()).all() else None


def cholesky_solve(lower: Array, right: Array) -> Array:
    if right.ndim == 1:  # twice as fast as LAPACK's, which is made for many
        return blas.dtrsv(lower.T, blas.dtrsv(lower.T, right, trans=1))
    return lapack.dpotrs(lower.T, right, lower=False)[0]


def inverse_root(lower: Array) -> Array:
    """F with F Fᵀ = (L Lᵀ)⁻¹. It is upper triangular."""
    n = len(lower)
    if not n:
        return lower
    if not 64 < n < 500:
        return lapack.dtrtri(lower.T, lower=False)[0]
    # By halves, in NumPy's BLAS. That is twice the work, but SciPy's has its own threads, which
    # fight NumPy's for the cores over a short job.
    h = n // 2
    root = np.zeros_like(lower)
    root[:h, :h], root[h:, h:] = inverse_root(lower[:h, :h]), inverse_root(lower[h:, h:])
    root[:h, h:] = -root[:h, :h] @ lower[h:, :h].T @ root[h:, h:]
    return root


def inverse(lower: Array) -> Array:
    """(L Lᵀ)⁻¹. LAPACK does a third of the work that the root and its square take."""
    if len(lower) <= 200:
        return (root := inverse_root(lower)) @ root.T
    half = lapack.dpotri(lower.T, lower=False)[0]
    whole = half + half.T
    whole.flat[:: len(whole) + 1] /= 2
    return np.ascontiguousarray(whole)


def descent_solve(hessian: Array, gradient: Array) -> Array:
    """H⁻¹g, with negative curvature made positive and flat directions left out."""
    lower = cholesky(hessian)
    if lower is not None:
        return cholesky_solve(lower, gradient)
    if not np.isfinite(hessian).all():
        return gradient
    values, vectors, unit = _spectrum(hessian)
    along = vectors.T @ (gradient / unit)
    flat = np.abs(values) <= SINGULAR * len(values)
    # A slope with no curvature is followed; rounding noise along a flat direction is not.
    sloped = np.abs(along) > 1e-7 * (1 + np.abs(along).max())
    return vectors @ (along * (~flat | sloped) / np.where(flat, 1.0, np.abs(values))) / unit


def flat_directions(matrix: Array) -> Array:
    """Columns that span the directions whose curvature is zero or negative."""
    values, vectors, _ = _spectrum(matrix)
    return vectors[:, values <= SINGULAR * len(values)]


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    unit = np.sqrt(np.abs(np.diag(matrix)))
    unit = np.where(unit > 0, unit, 1.0)
    values, vectors = np.linalg.eigh(matrix / unit / unit[:, None])
    return values, vectors, unit
