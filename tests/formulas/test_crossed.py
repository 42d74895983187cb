"""The matrix-free factor of crossed groups, against the exact one."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesclf as bc
from bayesclf._linear.factors import crossed
from bayesclf.errors import UnsupportedError


def table(rows, levels, seed=0):
    """The groups a and b have effects, c has a few large ones, and idle has none."""
    rng = np.random.default_rng(seed)
    a, b, idle = rng.integers(levels, size=(3, rows))
    c, x, effects = rng.integers(6, size=rows), rng.normal(size=rows), rng.normal(size=(3, levels))
    score = -0.5 + x + effects[0, a] + 0.7 * effects[1, b]
    return pd.DataFrame({"a": a, "b": b, "c": c, "idle": idle, "x": x, "inner": b % 3}).assign(
        y=score + rng.logistic(size=rows) > 0,
        number=score + effects[2, c] + rng.normal(size=rows),
        grade=np.digitize(score + rng.logistic(size=rows), [-1.0, 1.0]),
    )


def both(model, frame, monkeypatch):
    exact = model.__sklearn_clone__().fit(frame)
    monkeypatch.setattr(crossed, "MOST_DENSE", 0)
    return exact, model.fit(frame)


def assert_near(found, exact, shift, ratio):
    found, exact = found[exact.sd > 1e-3], exact[exact.sd > 1e-3]
    assert np.max(np.abs(found.estimate - exact.estimate) / exact.sd) < shift
    assert_allclose(found.sd, exact.sd, rtol=ratio)


MODELS = {
    "intercepts": (bc.LogisticRegression, "y ~ x + (1|a) + (1|b)"),
    "slopes and a curve": (bc.LinearRegression, "number ~ s(x, k=5) + (1 + x|a) + (1 + x|b)"),
    "few levels, and no effects": (bc.LinearRegression, "number ~ x + (1|a) + (1|idle) + (1|c)"),
    "ordered": (bc.OrdinalRegression, "grade ~ x + (1|a) + (1|b)"),
    "classes": (bc.LogisticRegression, "grade ~ x + (1|a) + (1|b)"),
}


@pytest.mark.medium
@pytest.mark.parametrize("name", MODELS)
def test_maximum_likelihood_is_within_monte_carlo_error(name, monkeypatch):
    """At worst, 32 probes leave an error of 1 / √32 standard errors."""
    kind, formula = MODELS[name]
    exact, found = both(kind(formula=formula, inference="ml"), table(2000, 80), monkeypatch)
    assert found.diagnostics_.converged
    assert_near(found.summary(), exact.summary(), 32**-0.5, 0.05)
    assert_near(found.group_effects(), exact.group_effects(), 32**-0.5, 0.15)


@pytest.mark.medium
@pytest.mark.parametrize("name", ["intercepts", "few levels, and no effects"])
def test_laplace_is_near_the_dense_one(name, monkeypatch):
    (kind, formula), frame = MODELS[name], table(2000, 80)
    model = kind(formula=formula, inference="laplace", random_state=0)
    exact, found = both(model, frame, monkeypatch)
    assert_near(found.summary(), exact.summary(), 32**-0.5, 0.15)
    assert_near(found.group_effects(), exact.group_effects(), 0.3, 0.15)
    assert found.log_evidence().value == pytest.approx(exact.log_evidence().value, abs=0.5)


@pytest.mark.medium
def test_the_energy_under_laplace_integrates_to_the_evidence(monkeypatch):
    formula = "number ~ x + (1|a) + (1|b)"
    model = bc.LinearRegression(formula=formula, inference="laplace", random_state=0)
    training = both(model, table(1000, 30), monkeypatch)[1]._training
    problem, engine = training.problem(), training.engine
    logs = engine._log_weights(problem, engine._density(problem), training.posterior, 2000)
    sampled = np.logaddexp.reduce(logs) - np.log(len(logs))
    assert sampled == pytest.approx(model.log_evidence().value, abs=0.3)


def test_nested_groups_stay_exact(monkeypatch):
    model = bc.LogisticRegression(formula="y ~ x + (1|a/inner)", inference="ml")
    exact, found = both(model, table(2000, 40), monkeypatch)
    assert_near(found.summary(), exact.summary(), 1e-4, 1e-3)
    assert found.diagnostics_.objective == pytest.approx(exact.diagnostics_.objective, abs=1e-6)


@pytest.mark.parametrize("inference", ["vi", "mcmc"])
def test_engines_that_need_dense_algebra_say_so(inference):
    model = bc.LogisticRegression(formula="y ~ x + (1|a) + (1|b)", inference=inference)
    with pytest.raises(UnsupportedError, match="beside the largest group's"):
        model.fit(table(20_000, 3500))


@pytest.mark.medium
@pytest.mark.parametrize("inference", ["ml", "auto"])
def test_two_groups_of_ten_thousand_levels(inference, tmp_path):
    frame = table(200_000, 10_000)
    model = bc.LogisticRegression(formula="y ~ x + (1|a) + (1|b)", inference=inference)
    tracemalloc.start()
    summary, proba = model.fit(frame).summary(), model.predict_proba(frame)
    bc.save(model, tmp_path / "model.bclf")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9
    assert np.all(np.abs(summary.estimate - [-0.5, 1.0, 1.0, 0.7]) < 4 * summary.sd)
    assert_allclose(bc.load(tmp_path / "model.bclf").predict_proba(frame[:50]), proba[:50])
