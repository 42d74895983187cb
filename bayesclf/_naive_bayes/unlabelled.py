"""Naive Bayes on rows of which some have no label, and so add log Σ_y p(y, x | θ)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.density import Solution
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._naive_bayes.columns import Columns
from bayesclf._naive_bayes.model import NaiveBayesModel
from bayesclf._numerics.minimize import Minimum
from bayesclf._progress import count_step
from bayesclf._tables.blocks import as_dense
from bayesclf.inference import MAP, ML, Engine

TRAITS = Traits(gaussian_shape=False)

# Rows times parameters for MCMC, and rows times their square for Laplace.
_MOST_SAMPLED, _MOST_WORK = 2e4, 3e8
_TOO_LARGE = "With unlabelled rows, MCMC would be slow on this table, so this is "

Count = Callable[[Matrix, Array, Array], NaiveBayesModel]  # of rows, their classes and weights


@dataclass(frozen=True)
class PartlyLabelled(NaiveBayesModel):
    """Its statistics are EM's expected ones, and serve only to set the priors that come from data."""

    factorises = False

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        return Problem(TRAITS, partial(self._on_rows, X, y, weights))

    def _on_rows(self, X: Matrix, y: Array, weights: Array) -> Program:
        import jax.numpy as jnp
        import numpyro

        from bayesclf._core.compiled import over_labels

        classes = np.arange(len(self.counts))

        def function(cells: list[Array], y: Array, weights: Array, numbers: list[Array]) -> None:
            shares, laws = self.sample_parameters(numbers)
            joint = jnp.log(shares)[:, None]
            for law, (values, counted) in zip(laws, cells, strict=True):
                logs = counted * law(classes[:, None], values).log_prob(values)
                joint += logs.reshape(len(classes), len(y), -1).sum(axis=2)
            numpyro.factor("y", weights @ over_labels(joint, classes, y))

        numbers = [family.prior_numbers() for family in self.families]
        data = {"cells": self.cells(as_dense(X)), "y": y, "weights": weights, "numbers": numbers}
        cost = 2 * len(classes) * X.shape[0] * X.shape[1]
        return Program(function, data, cost, {"weights": weights * (y >= 0)})


def automatic(n_rows: int, n_classes: int, columns: Columns) -> tuple[str, tuple[str, ...]]:
    """The engine that "auto" stands for, and anything to say of that."""
    size = n_classes * (2 * len(columns.names) + sum(map(len, columns.levels.values())))
    if n_rows * size <= _MOST_SAMPLED:
        return "mcmc", ()
    if n_rows * size**2 <= _MOST_WORK and size <= MOST_DENSE:
        return "laplace", (f"{_TOO_LARGE}Laplace's Gaussian, whose intervals can be too narrow.",)
    return "map", (f"{_TOO_LARGE}EM's point estimate, smoothed as the exact predictive is.",)


def by_em(
    count: Count, X: Matrix, y: Array, weights: Array, engine: Engine
) -> tuple[PartlyLabelled, Problem]:
    """Expectation maximisation, from the labelled rows' predictions.

    Under ML and MAP it finds the estimate. For other engines each step uses the posterior predictive.
    """
    known, is_point = y >= 0, isinstance(engine, ML | MAP)
    model, sites, history = count(X[known], y[known], weights[known]), None, []
    allowed = ~known[:, None] | (y[:, None] == np.arange(len(model.counts)))
    (rows, classes), shares = np.nonzero(allowed), np.zeros(allowed.shape)
    repeated, tol, budget = X[rows], 1e-2, 200
    if isinstance(engine, ML | MAP):
        tol, budget = 1e-6 if engine.tol is None else engine.tol, engine.max_iter or 5000
    for left in range(budget, -1, -1):
        count_step()
        joint = np.where(allowed, model.log_joint(X, sites) + model.log_ways(X)[:, None], -np.inf)
        by_row, before = special.logsumexp(joint, axis=1, keepdims=True), shares
        if sites is not None:
            laws = model.laws(data=0) if engine._uses_prior else ()
            history.append(-weights @ by_row[:, 0] - sum(law.log_density(sites) for law in laws))
        shares = np.exp(joint - by_row)
        if (converged := bool(np.abs(shares - before).max() <= tol / 100)) or not left:
            break
        model = count(repeated, classes, weights[rows] * shares[allowed])
        sites = _mode(model, engine._uses_prior) if is_point else None
    model = PartlyLabelled(**vars(model))
    problem = model.bind(X, y, weights)
    if sites is None or getattr(engine, "optimizer", None) != "auto":
        return model, problem
    solution = Solution(Minimum(np.empty(0), np.array(history), converged, "em"), sites)
    return model, replace(problem, kinked_mode=lambda tol, budget: solution)


def _mode(model: NaiveBayesModel, with_prior: bool) -> Sites:
    return {name: value for law in model.laws(with_prior) for name, value in law.mode().items()}
