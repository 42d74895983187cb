"""How the default prior's variance is shared among the contrasts between classes.

Classes often lie along a line, or one stands apart from others that are hard to tell. One scale for
every contrast would then be a compromise, which shrinks the real effects far too hard.
"""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.densities.linear.ep import Propagated
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf._linear.models.model import Model
from bayesclf._linear.prior import WEAK
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.path import START, ScalePath
from bayesclf.priors import Normal, Orthogonal

MOST_CLASSES = 6
_WEAK = Orthogonal(WEAK), Normal(WEAK, standardize=True)
_ROUNDS, _SETTLED = 6, 0.1  # a change in the log of any variance
_COUNT = 1.0  # how many weights the belief in equal variances is worth


def with_shape(model: Model, rows: Rows) -> tuple[Model, Propagated | None]:
    """With the shape that MacKay's (1992) update of the weights' covariance leads to, and a start."""
    likelihood = model.likelihood
    if not (isinstance(likelihood, Softmax) and _has_one_prior(model)):
        return model, None
    eye, log_sd = np.eye(m := likelihood.n_scores), float(np.log(START))
    covariance, near = eye, None
    for _ in range(_ROUNDS):
        solved = ScalePath(model, rows, tol=0.1, near=near).solve(log_sd)
        if not (isinstance(found := solved.found, Propagated) and np.isfinite(solved.log_evidence)):
            break
        linear, root = solved.model.as_gaussian(rows), _power(covariance, 0.5)
        squares = found.x.reshape(-1, m).T @ linear.penalty(found.x)[1].reshape(-1, m)
        counts = found.last.counts - model.has_flat_intercept * eye
        precision = np.linalg.inv(covariance)
        pull = _COUNT * precision * m / np.trace(precision)
        half = root @ _power(counts + _COUNT * eye, -0.5)
        covariance = half @ (squares + pull) @ half.T
        change = np.abs(np.log(np.linalg.eigvals(precision @ covariance).real)).max()
        growth = np.linalg.slogdet(covariance)[1] / m
        covariance, log_sd = covariance / np.exp(growth), max(log_sd + growth / 2, 0.0)
        model = replace(model, likelihood=replace(likelihood, shape=_power(covariance, 0.5)))
        near = found.reshaped(_power(covariance, -0.5) @ root)
        if change < _SETTLED:
            break
    return model, near


def _has_one_prior(model: Model) -> bool:
    """A shape would change any prior that is stated. The weak ones can bear that."""
    is_learned = model.scales.multipliers is not None
    is_learned &= all(prior in _WEAK for prior in model.prior.families[1:])
    is_flat = model.spec.intercept is None or model.has_flat_intercept
    is_few = model.likelihood.n_classes <= MOST_CLASSES
    return is_learned and is_flat and is_few and not model.terms.varying


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return axes * np.maximum(values, 1e-6) ** exponent @ axes.T
