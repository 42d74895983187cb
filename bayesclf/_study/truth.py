"""Outcomes drawn from a linear model's stated true values, on the user's own rows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import clone, is_classifier

from bayesclf._base import Array, check_number
from bayesclf._core.predictor import draw_labels
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.normal import NOISE
from bayesclf._linear.terms.group import Group
from bayesclf._linear.terms.spread import Spread
from bayesclf._tables.formula.outcome import Outcome
from bayesclf._tables.table import Table
from bayesclf._types import TableLike
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import MAP

Sample = tuple[Table, Array, Array | None]  # the arguments of ``fit``


@dataclass(frozen=True)
class _Effects:
    """A group's, which are drawn afresh for each data set."""

    codes: Array
    values: Array  # (rows, effects)
    covariance: Array

    @classmethod
    def of(cls, term: Group, group: Spread, matrix: Array, truth: Mapping[str, float]) -> Self:
        sds, correlation = np.array([truth[name] for name in group.sd_sites]), np.eye(group.width)
        for (i, j), name in group.correlation_sites.items():
            correlation[i, j] = correlation[j, i] = truth[name]
        if sds.min() < 0 or np.linalg.eigvalsh(correlation)[0] < -1e-12:
            raise ValueError(
                f"The true sds and correlations of {group.name!r} are not possible ones."
            )
        codes, values = term.slots(matrix)
        assert codes is not None
        codes = np.where(codes < 0, group.count + np.arange(len(codes)), codes)
        return cls(codes, values, correlation * np.outer(sds, sds))

    def scores(self, rng: np.random.Generator) -> Array:
        zeros = np.zeros(len(self.covariance))
        effects = rng.multivariate_normal(zeros, self.covariance, self.codes.max() + 1)
        return np.vecdot(effects[self.codes], self.values)


@dataclass(frozen=True)
class Truth:
    """``labels`` are None for a regression, and ``trials`` are those of ``p(successes, trials)``."""

    table: Table
    scores: Array
    groups: list[_Effects]
    likelihood: Likelihood
    labels: Array | None
    noise: float
    trials: Array | None

    @classmethod
    def of(cls, model: LinearEstimator, X: TableLike, truth: Mapping[str, float]) -> Self:
        """A rough fit to arbitrary outcomes shows how the model reads the table."""
        for name, value in truth.items():
            check_number(f"truth[{name!r}]", value)
        table = model._table(X)
        if gaps := model._dropped(table):
            table = table.take(
                np.setdiff1d(np.arange(table.shape[0]), np.concatenate([*gaps.values()]))
            )
        labels = np.array(model.order if isinstance(model, OrdinalRegression) else [0, 1])
        trials = _trials(model, table)
        rows = np.arange(table.shape[0]) if trials is None else np.flatnonzero(trials)
        y = np.random.default_rng(0).permutation(np.resize(labels, len(rows)))
        trial = clone(model).set_params(prior="weak", inference=MAP(tol=0.5, max_iter=3))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The trials weight the rows in each refit, and so set what scale() and center() learn.
            trial.fit(table.take(rows), y, None if trials is None else trials[rows])
            names = trial.summary().index
        matrix, terms = trial._matrix(table), trial._model.terms
        groups = [term for term in terms.parts if isinstance(term, Group)]
        if len(groups) < len(terms.varying):
            raise UnsupportedError(
                "A smooth's curve is no row of summary, so truth cannot state it. Write the curve "
                "with terms such as I(x**2)."
            )
        for fault, odd in {
            "names": [name for name in truth if name not in names],
            "lacks": [name for name in names if name not in truth],
        }.items():
            if odd:
                raise ValueError(
                    f"truth {fault} {_listing(odd)}. The parameters are {_listing(names, 40)}."
                )
        scores = trial._features(table) @ np.array([truth[name] for name in trial.coef_names_])
        scores = scores + truth.get("intercept", 0.0)
        if terms.offset is not None:
            scores += terms.offsets(matrix)
        cutpoints = np.array([truth[name] for name in trial._coords().get("cutpoint", ())])
        if np.any(np.diff(cutpoints) <= 0):
            raise ValueError(f"The true cutpoints must rise, and they are {cutpoints.tolist()}.")
        noise = truth.get(NOISE, getattr(model, NOISE, 1.0))
        check_number("The true noise_scale", noise, above=0)
        likelihood = trial._model.likelihood
        likelihood = likelihood.at(cutpoints) if len(cutpoints) else likelihood
        effects = [_Effects.of(t, t.spread, matrix, truth) for t in groups if t.spread]
        classes = trial.classes_ if is_classifier(model) else None
        return cls(table, scores, effects, likelihood, classes, noise, trials)

    def sample(self, rng: np.random.Generator) -> Sample:
        scores = self.scores + sum(group.scores(rng) for group in self.groups)
        if self.labels is None:
            return self.table, rng.normal(scores, self.noise), None
        proba = np.exp(self.likelihood.log_proba(scores[None])).T
        if self.trials is None:
            return self.table, self.labels[draw_labels(proba, rng)], None
        counts = rng.multinomial(self.trials, proba / proba.sum(axis=1, keepdims=True))
        rows, y = np.nonzero(counts)
        return self.table.take(rows), y, counts[rows, y]


def _trials(model: LinearEstimator, table: Table) -> Array | None:
    formula = model._formula()
    if formula is None or formula.left is None or not formula.left.calls("p"):
        return None
    return Outcome.trials(formula, table)
