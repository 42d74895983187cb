"""The mode under an L1 penalty."""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._core.density import Solution
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.densities.linear.density import LinearDensity
from bayesclf._numerics.nonsmooth import bfgs, with_l1


def lasso_mode(
    linear: LinearDensity, by_column: Array, tol: float | None, max_iter: int | None
) -> Solution:
    """The minimum of the energy plus Σ_j by_column_j |θ_j - loc_j|."""
    (q, m), tol, max_iter = linear.shape, 1e-6 if tol is None else tol, max_iter or 5000
    l1 = np.repeat(by_column, m)
    origin = np.repeat(linear.loc * (by_column > 0), m)  # where each kink lies

    def objective(u: Array) -> tuple[float, Array]:
        return linear.energy(origin + u)

    def hessian(u: Array, free: Array) -> Array | None:
        columns = np.union1d(free // m, [q - 1])  # the last may be the intercept
        if len(columns) * m > MOST_DENSE // 2:
            return None
        part = linear.part(columns)
        curvature = linear.likelihood.curvature(linear.rows.y, linear.scores(origin + u))
        at = np.searchsorted(columns, free // m) * m + free % m
        return part.add_prior(part.gram(curvature))[np.ix_(at, at)]

    def whole(u: Array) -> tuple[float, Array]:
        value, gradient = objective(u)
        return value + l1 @ np.abs(u), gradient + l1 * np.sign(u)

    if linear.likelihood.loss.smooth:
        found = with_l1(objective, hessian, l1, tol, max_iter, linear.unit)
    else:
        linear.require_small("With kinks in both the loss and the prior, MAP", "Use a smooth loss.")
        found = bfgs(whole, linear.start(), max_iter, linear.unit)
        found = replace(found, x=np.where((np.abs(found.x) < 1e-7) & (l1 > 0), 0.0, found.x))
    theta = (origin + found.x).reshape(q, m)
    if m > 1 and linear.has_intercept and linear.precision[-1] == 0:
        theta[-1] -= theta[-1].mean()
    return Solution(replace(found, x=theta.ravel()), linear.sites_at(theta.ravel()))
