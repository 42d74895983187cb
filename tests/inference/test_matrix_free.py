"""The matrix-free factor, against dense algebra on the same Hessian."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special
from sklearn.base import clone

import bayesclf as bc
from bayesclf._linear.factors import matrix_free, plan
from bayesclf._linear.factors.matrix_free import MatrixFree
from bayesclf._linear.factors.products import ByRow, OfSoftmax
from bayesclf._numerics import krylov
from bayesclf.errors import InferenceWarning
from bayesclf.losses import Sigmoid
from bayesclf.priors import Flat, Normal
from tests.cases import simulated

DRAWN = 4.5 / np.sqrt(2 * 512)  # that many standard errors of an sd from 512 draws


def force(monkeypatch):
    monkeypatch.setattr(plan, "MOST_DENSE", 0)
    monkeypatch.setattr(matrix_free, "MOST_DENSE", 0)
    monkeypatch.setattr(matrix_free, "_MOST_FORMED", 0)


def correlated(rows=400, columns=40, classes=2):
    """The columns share a factor, and two of them are all but the same."""
    X, y = simulated(rows, columns, classes)
    X = X + X[:, :1] + 0.5
    X[:, 2] = X[:, 1] + 1e-3 * X[:, 2]
    return X, y


@pytest.mark.parametrize("kept", [0, 10**6])
def test_lanczos_gives_functions_of_a_matrix(kept, monkeypatch):
    """One row is an eigenvector, and so ends before the others."""
    monkeypatch.setattr(krylov, "_MOST_KEPT", kept)
    root = np.random.default_rng(0).normal(size=(30, 60))
    A = root @ root.T / 60
    rows = np.vstack([krylov.signs(3, 30, 0), np.linalg.eigh(A)[1][:, 5]])
    found = krylov.Lanczos.of(lambda rows: rows @ A, rows, 1e-9)
    assert_allclose(found.drawn(), rows @ linalg.inv(linalg.sqrtm(A)), atol=1e-8)
    assert_allclose(found.quadratic(np.log(found.values)), np.vecdot(rows @ linalg.logm(A), rows))
    solved = krylov.solve(lambda rows: rows @ A, rows, 1e-10, start=rows)
    assert_allclose(solved @ A, rows, atol=1e-8)


@pytest.mark.parametrize("least", [0.0, -0.1])
def test_lanczos_refuses_what_is_not_positive_definite(least):
    values = np.append(np.linspace(0.5, 2, 999), least)
    with pytest.raises(np.linalg.LinAlgError):
        krylov.Lanczos.of(lambda rows: rows * values, krylov.signs(2, 1000, 0), 0.1)


@pytest.mark.parametrize("kind", ["two classes", "three", "softmax"])
def test_every_operation(kind, monkeypatch):
    """With weights, a flat prior on one column, a far intercept's prior and two tied directions."""
    X, y = correlated(120, 40, 2 if kind == "two classes" else 3)
    priors = {"x0": Flat(), "*": Normal(0.8)}
    model = bc.LogisticRegression(priors, intercept_prior=Normal(0.5), inference="map")
    linear = model.fit(X, y, np.linspace(0.5, 2, len(y)))._training.problem().density
    (q, m), x, rng = linear.shape, model._training.posterior.gaussian.mean, np.random.default_rng(0)
    axes = np.pad(np.linalg.qr(rng.normal(size=(q - 2, 2)))[0], ((1, 1), (0, 0)))
    linear = replace(linear, ties=0.95 * axes * np.sqrt(linear.precision)[:, None])
    curvature = linear.likelihood.curvature(y, linear.scores(x))
    hessian = OfSoftmax.at(linear, x) if kind == "softmax" else ByRow(linear, curvature)
    assert_allclose(hessian.dense(), linear.hessian(x), atol=1e-9)
    assert_allclose(hessian.diagonal, linear.hessian(x).diagonal())

    exact, factor = linear.factor_at(x), MatrixFree(hessian)
    force(monkeypatch)
    assert_allclose(factor.solve(x), exact.solve(x), atol=1e-3)
    sample, design = factor.covariance.sample, linear.rows.design
    assert sample.log_volume == pytest.approx(exact.log_volume, abs=4 * sample.error)
    assert factor.log_volume == pytest.approx(exact.log_volume, abs=4 * sample.error * 4)
    assert_allclose(
        factor.covariance.variances() ** 0.5, exact.covariance.variances() ** 0.5, DRAWN
    )

    weights = replace(linear, precision=np.append(linear.precision[:-1], 0.0))
    prior = weights.add_prior(np.zeros((linear.size,) * 2))
    picked = np.kron(np.c_[np.eye(q)[:, 1:-1], axes], np.eye(m))
    pulled = prior @ picked
    parts = np.sum(pulled * exact.solve(pulled), axis=0), np.sum(pulled * picked, axis=0)
    left = np.divide(*(own.reshape(-1, m).sum(axis=1) for own in parts))
    found = np.delete(factor.prior_left(axes), [0, q - 1])
    assert_allclose(special.logit(found), special.logit(left), atol=4 * np.sqrt(4 / 128))

    found, expected = factor.row_covariance(design), exact.row_covariance(design)
    logs = np.log(np.einsum("naa->na", found) / np.einsum("naa->na", expected))
    assert abs(logs.mean()) < 0.05
    assert logs.std() < np.sqrt(2 / 48)


@pytest.mark.parametrize("classes", [2, 4])
def test_leverages_near_one_stay_below_it(classes):
    X, y = simulated(60, 50, classes)
    linear = (
        bc.LogisticRegression(Normal(3.0), inference="map").fit(X, y)._training.problem().density
    )
    curvature, m = linear.likelihood.curvature(y, linear.scores(linear.start())), classes - 1
    factors = MatrixFree(ByRow(linear, curvature)), linear.plan.factor(curvature)
    found, exact = (
        1 - np.linalg.eigvals(factor.row_covariance(linear.rows.design) @ curvature).real
        for factor in factors
    )
    assert np.median(exact) < 0.25
    assert found.min() > 0
    assert np.log(found.mean(axis=1) / exact.mean(axis=1)).std() < 1.5 * np.sqrt(2 / 48 / m)


def assert_near(found, exact, shift=0.2):
    found, exact = found.summary(), exact.summary()
    assert np.max(np.abs(found.iloc[:, 0] - exact.iloc[:, 0]) / exact.sd) < shift
    assert_allclose(found.sd, exact.sd, rtol=DRAWN)


MODELS = {
    "default": (bc.LogisticRegression(), 2),
    "default of three": (bc.LogisticRegression(), 3),
    "laplace": (bc.LogisticRegression(Normal(10.0), inference="laplace"), 2),
    "corrected": (bc.LogisticRegression(Normal(1.0), inference=bc.inference.Laplace(True)), 3),
    "map": (bc.LogisticRegression(Normal(10.0), inference="map"), 2),
    "ml": (bc.LogisticRegression(inference="ml"), 2),
    "regression": (bc.LinearRegression(), 2),
}


@pytest.mark.medium
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_near_the_exact_one(name, monkeypatch):
    model, classes = MODELS[name]
    X, y = correlated(classes=classes)
    exact = clone(model).fit(X, y)
    force(monkeypatch)
    found = clone(model).fit(X, y)
    assert found.diagnostics_.converged
    assert not found.summary().sd.equals(exact.summary().sd)
    assert_near(found, exact)
    assert_allclose(pickle.loads(pickle.dumps(found)).summary(), found.summary())
    if not found.inference_._is_point:
        assert_allclose(found.predict_latent(X)[1], exact.predict_latent(X)[1], rtol=DRAWN)
        evidence = found.log_evidence()
        assert 0 < evidence.se < 0.5
        assert evidence.value == pytest.approx(
            exact.log_evidence().value, abs=4 * evidence.se + 0.3
        )


@pytest.mark.filterwarnings("ignore:This loss is not convex")
def test_rows_may_have_negative_curvature(monkeypatch):
    priors = {"prior": Normal(0.3), "intercept_prior": Normal(0.3)}
    model = bc.LossClassifier(Sigmoid(), inference=bc.inference.Laplace(True), **priors)
    exact = clone(model).fit(*simulated(400, 10))
    force(monkeypatch)
    assert_near(model.fit(*simulated(400, 10)), exact)


def test_the_check_can_pass_and_fail(monkeypatch):
    force(monkeypatch)
    monkeypatch.setattr("bayesclf._linear.densities.linear.density.MOST_SAMPLED", 0)
    model = bc.LogisticRegression(Normal(3.0), inference="laplace", random_state=0)
    assert model.fit(*simulated(20_000, 30)).check().ok
    assert not model.fit(*simulated(150, 60)).check().ok


def test_dependent_columns_get_no_wald_intervals(monkeypatch):
    force(monkeypatch)
    monkeypatch.setattr("bayesclf._linear.densities.linear.identification.MOST_DENSE", 0)
    X, y = simulated(400, 10)
    model = bc.LogisticRegression(inference="ml").fit(np.c_[X, X[:, 0] + X[:, 1]], y)
    with pytest.warns(InferenceWarning, match="no interval"):
        assert model.summary().sd.isna().all()


def test_a_point_makes_its_draws_when_asked_and_only_from_rows_that_it_may_keep(monkeypatch):
    force(monkeypatch)
    X, y = correlated()
    model = bc.LogisticRegression(Normal(1.0), inference="map")
    expected = model.fit(X, y).summary()
    with monkeypatch.context() as patch:
        patch.setattr(krylov, "signs", None)
        model.fit(changed := X.copy(), y).predict_proba(X)
    changed[:] = 0.0
    assert_allclose(model.summary(), expected)
    with pytest.warns(InferenceWarning, match="no interval"):
        assert model.set_params(keep_data=False).fit(X, y).summary().sd.isna().all()
    assert len(pickle.dumps(model)) < X.nbytes / 4


def test_fewer_draws_are_stated(monkeypatch):
    force(monkeypatch)
    monkeypatch.setattr(matrix_free, "_MOST_CELLS", 50 * 41)
    assert "error of up to 10%" in bc.LogisticRegression().fit(*correlated()).diagnostics_.notes[0]


def confusable(rows=1500, columns=4, pairs=8):
    """Pairs of classes, of which each pair's two are nearly alike."""
    rng = np.random.default_rng(0)
    means = 1.2 * rng.normal(size=(pairs, columns)).repeat(2, axis=0)
    means, y = means + 0.15 * rng.normal(size=means.shape), rng.integers(2 * pairs, size=rows)
    return means[y] + rng.normal(size=(rows, columns)), y


@pytest.mark.parametrize("kind", ["formed", "drawn", "sparse"])
def test_many_classes_are_near_the_exact_fit(kind, monkeypatch):
    (X, y), weights = confusable(), np.arange(1500) % 2 + 1
    model = bc.LogisticRegression(inference=bc.inference.Laplace(True))
    monkeypatch.setattr("bayesclf._linear.models.model.Model.suits_propagation", lambda *_: False)
    exact = clone(model).fit(X, y, weights)
    monkeypatch.setattr(plan, "_MOST_EXACT", 0)
    monkeypatch.setattr("bayesclf._linear.likelihoods.joint.Softmax.curvature", None)
    if kind != "formed":
        force(monkeypatch)
    if kind == "sparse":
        monkeypatch.setattr("bayesclf._tables.design._SMALL", 0)
        monkeypatch.setattr("bayesclf._linear.factors.products._MOST_BLOCK_CELLS", 0)
    model.fit(sparse.csr_array(X) if kind == "sparse" else X, y, weights)
    assert_near(model, exact)
    assert_allclose(model.predict_proba(X[:50]), exact.predict_proba(X[:50]), atol=0.01)


@pytest.mark.medium
@pytest.mark.parametrize("inference", ["map", "laplace"])
def test_three_crossed_factors_and_a_column(inference):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(1100, size=(3, 12_000)), rng.normal(size=(4, 1100))
    t = effects[3, codes[0]] + 0.3 * rng.normal(size=12_000)
    X = sparse.hstack([t[:, None], *(sparse.eye_array(1100).tocsr()[own] for own in codes)]).tocsr()
    y = X @ np.append(0.5, effects[:3]) + rng.logistic(size=12_000) > 0
    model = bc.LogisticRegression(Normal(1.0), inference=inference)
    model.fit(X[:, np.append(0, 1 + rng.permutation(3300))].sorted_indices(), y)
    Z = sparse.hstack([np.ones((12_000, 1)), model._training.X]).tocsr()
    p = special.expit(Z @ np.append(model.intercept_, model.coef_))
    hessian = (Z.T @ Z.multiply((p * (1 - p))[:, None])).toarray() + np.diag([0] + [1.0] * 3301)
    assert_allclose(model.summary().sd, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=0.15)
