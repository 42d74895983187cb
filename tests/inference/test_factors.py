"""Each structured factor against dense algebra on the same Hessian."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesclf as bc
from bayesclf._linear.factors.block_sparse import BlockSparse
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.factors.row_span import InRowSpan
from bayesclf.priors import Flat, Normal
from tests.cases import simulated

INTERCEPTS = [
    {},
    {"fit_intercept": False},
    {"intercept_prior": Normal(0.5, loc=0.0)},
    {"intercept_prior": Normal(0.5, standardize=True)},
]


def problem(X, y, **options):
    weights = np.linspace(0.5, 2, len(y))
    model = bc.LogisticRegression({"x0": Flat(), "*": Normal(0.8)}, inference="map", **options)
    kept = model.fit(X, y, weights)._training
    return kept.problem().density


def assert_inverts(factor, linear, x):
    inverse, m = np.linalg.inv(linear.hessian(x)), linear.shape[1]
    np.testing.assert_allclose(factor.solve(x), inverse @ x, atol=1e-9)
    assert factor.log_volume == pytest.approx(np.linalg.slogdet(inverse)[1] / 2)
    expected = inverse.diagonal().reshape(-1, m).mean(axis=1)
    np.testing.assert_allclose(factor.column_variances(m)[:-1], expected[:-1])
    return inverse


@pytest.mark.parametrize("stays_sparse", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", INTERCEPTS)
def test_block_sparse(options, classes, stays_sparse, monkeypatch):
    if stays_sparse:
        monkeypatch.setattr("bayesclf._tables.design._SMALL", 0)
    X, y = simulated(900, 2, classes)
    levels = sparse.eye_array(420, format="csr")[np.arange(900) % 421 % 420]
    linear = problem(sparse.hstack([X[:, :1] + 1, levels, X[:, 1:]], format="csr"), y, **options)
    x = np.random.default_rng(0).normal(0, 0.05, linear.size)
    factor = linear.factor_at(x)
    assert isinstance(factor, BlockSparse)
    inverse, covariance = assert_inverts(factor, linear, x), factor.covariance
    root = covariance.scaled(2.0).color(np.eye(linear.size))
    np.testing.assert_allclose(root.T @ root, 4 * inverse, atol=1e-9)
    np.testing.assert_allclose(covariance.variances(), inverse.diagonal())
    design = linear.rows.design[:30]
    rows = np.kron(design.dense(), np.eye(classes - 1)).reshape(30, classes - 1, -1)
    np.testing.assert_allclose(covariance.of_scores(design), rows @ inverse @ rows.swapaxes(1, 2))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", INTERCEPTS)
def test_row_span(options, classes, monkeypatch):
    monkeypatch.setattr("bayesclf._linear.models.coordinates.is_wide", lambda *args: False)
    X, y = simulated(30, 120, classes)
    linear = problem(X + 0.5, y, **options)
    x = np.random.default_rng(0).normal(0, 0.05, linear.size)
    factor = Plan.of(linear, with_covariance=False).factor_at(x)
    assert isinstance(factor, InRowSpan)
    assert_inverts(factor, linear, x)


@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(),
        bc.LogisticRegression(Normal(1.0), inference="map"),
        bc.LinearRegression(),
    ],
    ids=repr,
)
def test_many_levels_give_the_dense_answer(model, monkeypatch, tmp_path):
    X, y = simulated(2000, 1)
    X = pd.DataFrame({"group": pd.Categorical(np.arange(2000) % 450), "x": X[:, 0]})
    bc.save(model.fit(X, y), tmp_path / "model")
    loaded = bc.load(tmp_path / "model")
    monkeypatch.setattr("bayesclf._linear.factors.plan._indicators", lambda linear: None)
    np.testing.assert_allclose(loaded.summary(), model.fit(X, y).summary(), atol=2e-3)
    if not model.inference_._is_point:
        np.testing.assert_allclose(loaded.predict_latent(X), model.predict_latent(X), atol=2e-3)
