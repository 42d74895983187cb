"""The default's intervals cover fixed true effects. The benchmark has the same designs at length."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesclf as bc
from bayesclf.inference import MAP
from bayesclf.priors import TermScales

DESIGNS = runpy.run_path(str(Path(__file__).parents[2] / "examples/benchmarks/designs.py"))


def cases():
    for name in DESIGNS["KNOWN"]:
        yield name, 2, 20
        yield pytest.param(name, 3, 20, marks=pytest.mark.medium)


@pytest.mark.filterwarnings("ignore::bayesclf.errors.DataWarning")
@pytest.mark.parametrize(("name", "classes", "tables"), list(cases()))
def test_it_covers(name, classes, tables):
    """Against the fewest hits that a coverage of 0.9 gives 99 times in 100, by tables or by effects."""
    found = [DESIGNS["intervals"](DESIGNS["KNOWN"][name], classes, seed) for seed in range(tables)]
    rows = pd.concat(found)
    shares = [((own.lower < own.truth) & (own.truth < own.upper)).mean() for own in found]
    if len(rows) <= 2 * tables:
        assert np.sum(shares) >= stats.binom.ppf(0.01, tables, 0.9)
    else:
        assert np.mean(shares) >= 0.9 - 2.5 * stats.sem(shares)


def test_ordinary_effects_are_no_wider_than_maximum_likelihoods():
    for seed in range(10):
        table = DESIGNS["ordinary"](rng := np.random.default_rng(seed), 0.4)
        y = table.log_odds + rng.logistic(size=300) > 0
        ours, plain = (bc.LogisticRegression(inference=e).fit(table.X, y) for e in ("auto", "ml"))
        assert np.all(ours.summary().sd < 1.05 * plain.summary().sd)


def thin_table(levels):
    table = DESIGNS["thin"](rng := np.random.default_rng(0), levels)
    return table.X.assign(f=(f := table.log_odds + rng.logistic(size=2 * levels)), y=f > 0)


def test_a_formulas_factor_of_many_levels_has_a_groups_sd_and_slope():
    frame = thin_table(300)
    model = bc.LogisticRegression(formula="y ~ x + g").fit(frame)
    group = (
        bc.LogisticRegression(formula="y ~ x + (1 | g)", inference="laplace").fit(frame).summary()
    )
    learned = model.prior_["*"]
    for found, name in (
        (model.coef_[0, 0], "x"),
        (learned.scale * learned.multipliers.iloc[0], "sd(1|g)"),
    ):
        assert found == pytest.approx(group.estimate[name], abs=group.sd[name])
    again = bc.LogisticRegression(model.prior_, formula="y ~ x + g").fit(frame)
    np.testing.assert_allclose(again.summary(), model.summary(), atol=1e-6)


def test_a_formulas_factor_of_few_levels_stays_weak():
    frame = thin_table(300).assign(g=np.arange(600) % 12)
    auto, weak = (
        bc.LogisticRegression(prior, formula="y ~ x + C(g)").fit(frame)
        for prior in ("auto", "weak")
    )
    assert auto.summary().equals(weak.summary())


def test_a_regression_pools_a_formulas_many_levels_too():
    frame = thin_table(300)
    pooled = bc.LinearRegression(formula="f ~ x + g").fit(frame).summary().loc["x"]
    group = (
        bc.LinearRegression(formula="f ~ x + (1 | g)", inference="ml").fit(frame).summary().loc["x"]
    )
    assert pooled.estimate == pytest.approx(group.estimate, abs=0.5 * group.sd)
    assert pooled.sd == pytest.approx(group.sd, rel=0.15)


def test_the_guard_against_confounding_outlasts_a_new_level():
    table = DESIGNS["sites"](rng := np.random.default_rng(0))
    X, y = table.X.astype({"site": str}), table.log_odds + rng.logistic(size=1000) > 0
    whole = bc.LogisticRegression().fit(X, y).summary().loc["t"]
    model = bc.LogisticRegression().fit(X[:990], y[:990]).partial_fit(X[990:], y[990:])
    assert model.summary().estimate["t"] == pytest.approx(whole.estimate, abs=0.5 * whole.sd)


@pytest.fixture(scope="module")
def along_a_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12))
    y = np.argmax(np.outer(X.sum(axis=1) / 2, [0, 1, -1]) + rng.gumbel(size=(300, 3)), axis=1)
    return X, y, bc.LogisticRegression().fit(X, y)


def test_the_prior_learns_that_classes_lie_along_a_line(along_a_line, tmp_path):
    X, y, model = along_a_line
    values, axes = np.linalg.eigh(model.prior_.classes)
    assert values[2] > 5 * values[1]
    assert abs(axes[:, 2] @ [0, 1, -1]) > 0.98 * np.sqrt(2)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    again = bc.LogisticRegression(model.prior_).fit(X, y)
    np.testing.assert_allclose(again.summary(), model.summary(), atol=0.01)
    bc.save(model, tmp_path / "model")
    assert bc.load(tmp_path / "model").summary().equals(model.summary())
    renamed = bc.LogisticRegression().fit(X, (y + 1) % 3).predict_proba(X)
    np.testing.assert_allclose(renamed[:, [1, 2, 0]], model.predict_proba(X), atol=2e-3)


def test_a_mode_under_a_learned_shape_has_intervals(along_a_line):
    X, y, model = along_a_line
    mode = bc.LogisticRegression(inference="map").fit(X, y)
    np.testing.assert_allclose(mode.summary().sd, model.summary().sd, rtol=0.25)


def test_a_stated_covariance_across_classes_is_the_prior(along_a_line):
    """The mode by a general optimiser, in the classes' own coefficients."""
    X, y, model = along_a_line
    covariance, Z = model.prior_.classes, (X - X.mean(axis=0)) / X.std(axis=0)

    def energy(flat):
        coef = flat.reshape(13, 3)
        logs = special.log_softmax(Z @ coef[1:] + coef[0], axis=1)[np.arange(300), y]
        return np.sum(coef[1:] @ np.linalg.pinv(covariance) * coef[1:]) / (2 * 0.2**2) - logs.sum()

    known = optimize.minimize(energy, np.zeros(39)).x.reshape(13, 3)[1:]
    found = bc.LogisticRegression(TermScales(0.2, classes=7 * covariance), inference="map").fit(
        Z, y
    )
    np.testing.assert_allclose(found.coef_.T, known - known.mean(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.medium
def test_the_program_has_the_same_covariance_across_classes(along_a_line):
    X, y, model = along_a_line
    fast, compiled = (
        bc.LogisticRegression(model.prior_, inference=MAP(backend=own)).fit(X, y).summary()
        for own in ("auto", "numpyro")
    )
    np.testing.assert_allclose(compiled, fast, atol=1e-4)
