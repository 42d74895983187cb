"""The mode under an L1 penalty."""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._problems.linear import MOST_DENSE
from bayesclf._problems.problem import Lasso
from bayesclf._solvers.minimize import Minimum
from bayesclf._solvers.nonsmooth import bfgs, with_l1
from bayesclf.inference._mode import require_small


def lasso_mode(lasso: Lasso, tol: float, max_iter: int) -> Minimum:
    linear, (q, m) = lasso.smooth, lasso.smooth.shape
    l1 = np.repeat(lasso.l1, m)
    origin = np.repeat(linear.loc * (lasso.l1 > 0), m)  # where each kink lies

    def objective(u: Array) -> tuple[float, Array]:
        return linear.energy(origin + u)

    def hessian(u: Array, free: Array) -> Array | None:
        columns = np.union1d(free // m, [q - 1])  # the last may be the intercept
        if len(columns) * m > MOST_DENSE // 2:
            return None
        part = linear.part(columns)
        curvature = linear.response.curvature(linear.rows.y, linear.scores(origin + u))
        at = np.searchsorted(columns, free // m) * m + free % m
        return part.add_prior(part.gram(curvature))[np.ix_(at, at)]

    def whole(u: Array) -> tuple[float, Array]:
        value, gradient = objective(u)
        return value + l1 @ np.abs(u), gradient + l1 * np.sign(u)

    if linear.response.loss.smooth:
        found = with_l1(objective, hessian, l1, tol, max_iter, linear.unit)
    else:
        require_small(
            linear, "With kinks in both the loss and the prior, MAP", "Use a smooth loss."
        )
        found = bfgs(whole, linear.start(), max_iter, linear.unit)
        found = replace(found, x=np.where((np.abs(found.x) < 1e-7) & (l1 > 0), 0.0, found.x))
    theta = (origin + found.x).reshape(q, m)
    if m > 1 and linear.has_intercept and linear.precision[-1] == 0:
        theta[-1] -= theta[-1].mean()
    return replace(found, x=theta.ravel())
