"""Outcomes drawn from a linear model's stated true values, on the user's own rows."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from bayesclf._base import Array, check_number
from bayesclf._core.predictor import draw_labels
from bayesclf._gaps.law import Noise
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._linear.estimators.ordinal import OrdinalRegression
from bayesclf._linear.estimators.regression import LinearRegression
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.normal import NOISE
from bayesclf._linear.predictors.parameters import SLOPE_AXIS
from bayesclf._linear.terms.group import Group
from bayesclf._linear.terms.smooth import Smooth
from bayesclf._linear.terms.spread import Spread
from bayesclf._study.curves import Curve, Function
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.formula.outcome import Outcome
from bayesclf._tables.table import Table
from bayesclf._types import TableLike
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference import MAP

Sample = tuple[Table, Array, Array | None]  # the arguments of ``fit``
Stated = Mapping[str, float | Function]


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

    def scores(self, rng: np.random.Generator, count: int) -> Array:
        """(count, rows)."""
        zeros = np.zeros(len(self.covariance))
        effects = rng.multivariate_normal(zeros, self.covariance, (count, self.codes.max() + 1))
        return np.vecdot(effects[:, self.codes], self.values)


@dataclass(frozen=True)
class _Classes:
    """More than two unordered ones, or none. Each then has its own rows in ``summary``."""

    labels: tuple[str, ...]

    @classmethod
    def of(cls, truth: Stated, names: Sequence[str]) -> Self:
        """``names`` are those that the rows would have with two classes."""
        for name in names:
            own = [
                k[len(name) + 1 : -1] for k in truth if k.startswith(f"{name}[") and k[-1] == "]"
            ]
            if len(own) == 2 and name not in truth:
                raise ValueError(
                    f"truth gives {name!r} for two classes. Of three or more, state every class, "
                    f"with zeros for a reference. For two, state {name!r} alone."
                )
            if len(own) > 2:
                return cls(tuple(own))
        return cls(())

    def names(self, rows: Sequence[str], start: int = 0) -> list[str]:
        suffixes = [f"[{label}]" for label in self.labels[start:]] or [""]
        return [row + suffix for row in rows for suffix in suffixes]

    def compared(self, values: Array) -> Array:
        """Along a last axis, each later class against the first."""
        return values[..., 1:] - values[..., :1] if self.labels else values

    def measured(self, rows: Sequence[str], values: Array) -> dict[str, float]:
        return dict(zip(self.names(rows, 1), self.compared(values).ravel().tolist(), strict=True))


@dataclass(frozen=True)
class Truth:
    """``labels`` are None for a regression, and ``trials`` are those of ``p(successes, trials)``.

    ``values`` are what each fit should find.
    """

    table: Table
    scores: Array  # (outputs, rows)
    groups: list[_Effects]
    curves: list[Curve]
    likelihood: Likelihood
    labels: Array | None
    classes: _Classes
    noise: float
    trials: Array | None
    values: dict[str, float]

    @classmethod
    def of(cls, model: LinearEstimator, X: TableLike, truth: Stated) -> Self:
        table = model._table(X)
        if gaps := model._dropped(table):
            table = table.take(
                np.setdiff1d(np.arange(table.shape[0]), np.concatenate([*gaps.values()]))
            )
        is_ordinal, trials = isinstance(model, OrdinalRegression), _trials(model, table)
        labels = np.array(model.order if isinstance(model, OrdinalRegression) else [0, 1])
        whole = _completed(model, table)
        trial, names = _rough_fit(model, whole, labels, trials)
        matrix, terms = trial._matrix(whole), trial._model.terms
        smooths = {own.name: term for term, own in terms.varying if isinstance(term, Smooth)}
        slopes = trial._coords().get(SLOPE_AXIS, [])
        fixed = [name for name in names if name == "intercept"] + list(trial.coef_names_)
        unstated = {*fixed, *slopes, *(f"sd({name})" for name in smooths)}
        shared = [name for name in names if name not in unstated]
        has_classes = is_classifier(model) and not is_ordinal
        classes = _Classes.of(truth, [*fixed, *smooths] if has_classes else [])
        if classes.labels:
            trial = _rough_fit(model, whole, labels := np.array(classes.labels), trials)[0]
            if trial._model.likelihood.n_classes < len(labels):
                raise UnsupportedError(
                    "Separate binary fits are no model to draw from. More than two classes need "
                    "the logit link, with multiclass='joint'."
                )
        numbers, functions = _read(truth, classes.names(fixed) + shared, classes.names([*smooths]))

        weights = np.ones(table.shape[0]) if trials is None else trials
        curves = [
            Curve.of(name, term, [functions[k] for k in classes.names([name])], matrix, weights)
            for name, term in smooths.items()
        ]
        design, rows = as_dense(terms.features(trial._averaged(whole))), [*fixed, *slopes]
        if "intercept" in fixed or is_ordinal:  # whose cutpoints stand in for one
            design = np.column_stack([np.ones(len(design)), design])
        coefficients = np.zeros((design.shape[1], max(len(classes.labels), 1)))
        stated = coefficients[int(is_ordinal) :]
        stated.flat[: len(classes.names(fixed))] = [numbers[k] for k in classes.names(fixed)]
        scores = design @ coefficients + sum(curve.scores for curve in curves)
        if terms.offset is not None:
            scores += terms.offsets(matrix)[:, None]
        for curve in curves:
            coefficients += _line_coefficients(curve, design)

        cuts = trial._coords().get("cutpoint", ())
        if np.any(np.diff(cutpoints := np.array([numbers[name] for name in cuts])) <= 0):
            raise ValueError(f"The true cutpoints must rise, and they are {cutpoints.tolist()}.")
        noise = numbers.get(NOISE, getattr(model, NOISE, 1.0))
        check_number("The true noise_scale", noise, above=0)
        found = classes.measured(rows, stated) | {name: numbers[name] for name in shared}
        found |= {name: numbers[name] - coefficients[0, 0] for name in cuts}
        for curve in curves:
            found |= classes.measured(curve.names, curve.bends)
        likelihood, groups = (
            trial._model.likelihood,
            [t for t in terms.parts if isinstance(t, Group)],
        )
        return cls(
            table,
            scores.T,
            [_Effects.of(t, t.spread, matrix, numbers) for t in groups if t.spread],
            curves,
            likelihood.at(cutpoints) if is_ordinal else likelihood,
            (labels if classes.labels else trial.classes_) if is_classifier(model) else None,
            classes,
            noise,
            trials,
            {name: found[name] for name in truth if name in found} | found,
        )

    @property
    def notes(self) -> list[str]:
        return [f"Each class is measured against {label!r}." for label in self.classes.labels[:1]]

    def sample(self, rng: np.random.Generator) -> Sample:
        scores = self.scores + sum(group.scores(rng, len(self.scores)) for group in self.groups)
        if self.labels is None:
            return self.table, rng.normal(scores[0], self.noise), None
        proba = np.exp(self.likelihood.log_proba(self.likelihood.basis @ scores)).T
        if self.trials is None:
            return self.table, self.labels[draw_labels(proba, rng)], None
        counts = rng.multinomial(self.trials, proba / proba.sum(axis=1, keepdims=True))
        rows, y = np.nonzero(counts)
        return self.table.take(rows), self.labels[y], counts[rows, y]

    def estimates(self, fitted: LinearEstimator, prob: float) -> pd.DataFrame:
        """Of the ``values``, and of anything else in the fit's summary."""
        labels, columns = self.classes.labels, ["estimate", "lower", "upper"]
        frames = [fitted.summary(prob, reference=labels[0] if labels else None)[columns]]
        known = fitted._coords().get("class", [])
        if not self.curves or not set(labels) <= set(known):
            return frames[0]
        order, predictor = [known.index(label) for label in labels] or [0], fitted._predictor
        drawn = predictor.uncertain()
        for curve in self.curves:
            estimate = self.classes.compared(curve.fitted(predictor, None)[..., order])
            ends = np.full((2, estimate.size), np.nan)
            if drawn is not None:
                draws = curve.fitted(drawn, drawn.posterior.count(None))[..., order]
                ends = np.quantile(
                    self.classes.compared(draws), [0.5 - prob / 2, 0.5 + prob / 2], 0
                )
            cells = np.vstack([estimate.ravel(), ends.reshape(2, -1)]).T
            frames.append(pd.DataFrame(cells, self.classes.names(curve.names, 1), columns))
        return pd.concat(frames)


def _completed(model: LinearEstimator, table: Table) -> Table:
    """Under missing="impute" the outcomes come from one draw of the gaps, which the fits do not see."""
    if model.missing != "impute" or not model._gaps_in(table):
        return table
    plain = LinearRegression(inference="map", missing="impute", random_state=0)
    formula = model.formula and "~" + model.formula.rpartition("~")[2]
    plain.set_params(formula=formula, categorical=model.categorical)
    rng = np.random.default_rng(0)
    gaps = plain.fit(table, rng.standard_normal(table.shape[0]))._gaps
    assert gaps is not None
    return gaps.completed(table, Noise(1, rng))


def _rough_fit(
    model: LinearEstimator, table: Table, labels: Array, trials: Array | None
) -> tuple[LinearEstimator, list[str]]:
    """To arbitrary outcomes, which shows how the model reads the table, and its summary's rows."""
    rows = np.arange(table.shape[0]) if trials is None else np.flatnonzero(trials)
    y = np.random.default_rng(0).permutation(np.resize(labels, len(rows)))
    trial = clone(model).set_params(prior="weak", inference=MAP(tol=0.5, max_iter=3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The trials weight the rows in each refit, and so set what scale() and center() learn.
        trial.fit(table.take(rows), y, None if trials is None else trials[rows])
        return trial, list(trial.summary().index)


def require_names(truth: Collection[str], names: list[str]) -> None:
    for fault, odd in {
        "names": [name for name in truth if name not in names],
        "lacks": [name for name in names if name not in truth],
    }.items():
        if odd:
            raise ValueError(
                f"truth {fault} {_listing(odd)}. The parameters are {_listing(names, 40)}."
            )


def _read(
    truth: Stated, numbers: list[str], curves: list[str]
) -> tuple[dict[str, float], dict[str, Function]]:
    require_names(truth, numbers + curves)
    for name in numbers:
        check_number(f"truth[{name!r}]", truth[name])
    for name in curves:
        if not callable(truth[name]):
            raise ValueError(
                f"truth[{name!r}] must be a function, such as np.sin; got {truth[name]!r}."
            )
    return (
        {name: cast(float, truth[name]) for name in numbers},
        {name: cast(Function, truth[name]) for name in curves},
    )


def _line_coefficients(curve: Curve, design: Array) -> Array:
    """What a curve's straight part adds to the coefficients."""
    sizes = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    found = np.linalg.lstsq(design / sizes, curve.line)[0]
    found = np.where(np.abs(found) > 1e-12 * np.abs(found).max(), found, 0.0) / sizes[:, None]
    if np.abs(design @ found - curve.line).max() > 1e-6 * np.abs(curve.scores).max():
        raise ValueError(
            f"The true curve of {curve.name!r} has a level that this model cannot fit. Give the "
            "model an intercept."
        )
    return found


def _trials(model: LinearEstimator, table: Table) -> Array | None:
    formula = model._formula()
    if formula is None or formula.left is None or not formula.left.calls("p"):
        return None
    return Outcome.trials(formula, table)
