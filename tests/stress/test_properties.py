"""What must not change an answer. Each seed draws its own shape, classes and columns."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import bayesclf as bc
from bayesclf.inference import MAP, MCMC, VI
from bayesclf.kernels import RBF
from bayesclf.priors import DoubleExponential, Normal

STANDARD, FIXED = Normal(1.0, standardize=True), Normal(0.7)


@dataclass
class Subject:
    model: object
    tolerance: float = 1e-6
    ignores_units: bool = True
    ignores_container: bool = False  # a sparse matrix shares one scale, where there is any
    ignores_names: bool = True


SUBJECTS = {
    "default": Subject(bc.LogisticRegression()),
    "ml": Subject(bc.LogisticRegression(inference="ml"), ignores_container=True),
    "map": Subject(bc.LogisticRegression(FIXED, inference="map"), 1e-8, False, True),
    "laplace": Subject(bc.LogisticRegression(STANDARD, inference="laplace")),
    "fixed prior": Subject(bc.LogisticRegression(FIXED), 1e-6, False, True),
    "vi": Subject(bc.LogisticRegression(STANDARD, inference="vi"), 1e-3),  # its tol
    "diagonal vi": Subject(
        bc.LogisticRegression(FIXED, inference=VI("diagonal")), 1e-3, False, True
    ),
    "probit": Subject(bc.LogisticRegression(link="probit")),
    "cloglog": Subject(bc.LogisticRegression(link="cloglog"), ignores_names=False),
    # EP takes a weight of up to 1 out of a row, so a repeated fraction is a slightly different EP.
    "balanced": Subject(bc.LogisticRegression(class_weight="balanced"), 1e-5),
    "lasso": Subject(bc.LogisticRegression(DoubleExponential(0.5, standardize=True))),
    "svm": Subject(bc.SVM(), 1e-5, False, True),
    "standardised svm": Subject(bc.SVM(standardize=True), 1e-5),
    "squared hinge": Subject(bc.SVM(loss="squared_hinge", standardize=True)),
    "kernel svm": Subject(bc.SVM(kernel=RBF(), multiclass="ovr"), 1e-4),
    "fixed kernel": Subject(
        bc.LogisticRegression(FIXED, kernel=RBF(0.2), inference=MAP()), 1e-6, False, True
    ),
    "gaussian process": Subject(bc.LogisticRegression(kernel=RBF()), 1e-4),
    "naive bayes": Subject(bc.NaiveBayes("gaussian"), 1e-9, True, True),
    "naive bayes by ml": Subject(bc.NaiveBayes("gaussian", inference="ml"), 1e-9, True, True),
    "regression": Subject(bc.LinearRegression(), ignores_names=False),
    "ridge": Subject(bc.LinearRegression(FIXED, inference="map"), 1e-8, False, True, False),
}


def drawn(seed):
    rng = np.random.default_rng(seed)
    n, d, classes = rng.integers(70, 110), rng.integers(3, 7), 2 + seed % 2
    X = rng.normal(size=(n + 10, d)) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d))) + 0.5
    X[:, 0], X[:, 1] = X[:, 0] > 0.5, np.maximum(X[:, 1], 0)
    scores = (X - X.mean(axis=0)) @ rng.normal(0, 0.4, (d, classes))
    return X[:n], np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)[:n], X[n:], rng


def answer(model, X):
    if not is_classifier(model):
        return model.predict(X)
    if not hasattr(model, "predict_proba"):
        return model.decision_function(X)
    proba = model.predict_proba(X)
    assert np.all(np.isfinite(proba) & (proba >= 0))
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-12)
    return proba


def row_order(model, X, y, new, rng):
    order = rng.permutation(len(y))
    return answer(model.fit(X[order], y[order]), new)


def column_order(model, X, y, new, rng):
    order = rng.permutation(X.shape[1])
    return answer(model.fit(X[:, order], y), new[:, order])


def label_names(model, X, y, new, rng):
    names = np.array(["z", "a", "m"])[: y.max() + 1]
    found = answer(model.fit(X, names[y]), new)
    return -found if found.ndim == 1 else found[:, np.searchsorted(model.classes_, names)]


def units_and_origin(model, X, y, new, rng):
    unit = rng.choice([-1, 1], X.shape[1]) * 10.0 ** rng.integers(-30, 30, X.shape[1])
    origin = rng.normal(0, 1000, X.shape[1])
    return answer(model.fit((X + origin) * unit, y), (new + origin) * unit)


def as_sparse(model, X, y, new, rng):
    return answer(model.fit(sparse.csc_matrix(X), y), sparse.coo_array(new))


def as_frame(model, X, y, new, rng):
    index = rng.permutation(len(y))
    train, test = (pd.DataFrame(rows).add_prefix("c") for rows in (X, new))
    return answer(model.fit(train.set_axis(index), pd.Series(y, index)), test.iloc[:, ::-1])


@pytest.mark.parametrize(
    "seed",
    [
        0,
        pytest.param(1, marks=pytest.mark.medium),
        *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 12)),
    ],
)
@pytest.mark.parametrize("name", SUBJECTS)
class TestTheAnswer:
    def test_ignores_how_the_data_are_written(self, name, seed):
        subject, (X, y, new, rng) = SUBJECTS[name], drawn(seed)
        expected = answer(clone(subject.model).fit(X, y), new)
        changes = [row_order, column_order, as_frame]
        if name == "diagonal vi" and y.max() > 1:  # its axes are contrasts of the classes, in order
            subject = replace(subject, ignores_names=False)
        changes += [label_names] * subject.ignores_names + [as_sparse] * subject.ignores_container
        for change in changes + [units_and_origin] * subject.ignores_units:
            found = change(clone(subject.model), X, y, new, rng)
            np.testing.assert_allclose(
                found, expected, 0, subject.tolerance, err_msg=change.__name__
            )

    def test_takes_weights_as_repeats(self, name, seed):
        subject, (X, y, new, rng) = SUBJECTS[name], drawn(seed)
        weights = rng.integers(0, 4, len(y))
        weighted = clone(subject.model).fit(X, y, weights)
        repeated = clone(subject.model).fit(np.repeat(X, weights, 0), np.repeat(y, weights))
        # EP leaves out a unit of weight, or a lighter row whole. So repeats of a row whose class
        # weighs under 1 have other cavities than their sum, and agree only to EP's own error.
        tolerance = 1e-4 if name == "balanced" else subject.tolerance
        np.testing.assert_allclose(answer(weighted, new), answer(repeated, new), 0, tolerance)

    def test_survives_a_file(self, name, seed, tmp_path):
        X, y, new, _ = drawn(seed)
        bc.save(model := clone(SUBJECTS[name].model).fit(X, y), tmp_path / "model")
        np.testing.assert_array_equal(answer(bc.load(tmp_path / "model"), new), answer(model, new))


@pytest.mark.parametrize(
    "change", [row_order, column_order, label_names, units_and_origin, as_frame]
)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.medium
def test_a_samplers_answer_changes_by_monte_carlo_error_alone(change, seed):
    X, y, new, rng = drawn(seed)
    first, second = (
        bc.LogisticRegression(STANDARD, inference="mcmc", random_state=s) for s in (0, 1)
    )
    gap = answer(first.fit(X, y), new) - change(second, X, y, new, rng)
    variance = first.predict_proba_draws(new).var(axis=0)
    error = np.sqrt(variance * (1 / first.diagnostics_.ess + 1 / second.diagnostics_.ess))
    assert np.all(np.abs(gap) < 4 * error)


OTHERS = {
    "imputing": bc.LogisticRegression(missing="impute", categorical=[0]),
    "mcmc": bc.LogisticRegression(inference=MCMC(20)),
    "calibrated": bc.SVM(probability=True),
    "counts": bc.NaiveBayes("multinomial"),
    "perceptron": bc.Perceptron(max_iter=20),
}
EVERY = {name: subject.model for name, subject in SUBJECTS.items()} | OTHERS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("name", EVERY)
def test_inputs_are_neither_changed_nor_kept(name, container):
    X, y, _, rng = drawn(0)
    X, model = np.abs(X), clone(EVERY[name])
    if name in ("imputing", "counts"):
        X[3, 2] = np.nan
    X, y, weights = container(X), 1.0 * y, rng.uniform(0.5, 2, len(y))
    arguments = model.get_params(deep=False)
    before, original = pickle.dumps(copy.deepcopy((X, y, weights, arguments))), copy.deepcopy(X)
    expected = answer(model.fit(X, y, weights), original)
    answer(model, X)
    assert pickle.dumps(copy.deepcopy((X, y, weights, arguments))) == before

    state = pickle.dumps(model)
    X *= 2
    y[:], weights[:] = 0, 0
    assert pickle.dumps(model) == state
    np.testing.assert_array_equal(answer(model, original), expected)


@pytest.mark.parametrize("name", [name for name, s in SUBJECTS.items() if s.ignores_container])
@pytest.mark.parametrize("seed", range(2))
def test_sparse_rows_with_a_timestamp_give_the_dense_answer_and_intervals(name, seed, monkeypatch):
    monkeypatch.setattr("bayesclf._tables.design._SMALL", 0)
    rng, subject = np.random.default_rng(seed), SUBJECTS[name]
    X = rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.15)
    X[:, 0] = rng.normal(size=400)
    y = np.digitize(X[:, 0] + X[:, 1] + rng.logistic(size=400), [-0.5, 1][: 1 + seed])
    X[:, 0] += 1.7e9
    rows, weights = sparse.csr_array(X), rng.uniform(0.5, 2, 400)
    dense, other = (clone(subject.model).fit(given, y, weights) for given in (X, rows))
    tolerance = max(subject.tolerance, 1e-5)  # a timestamp itself is rounded to 2e-7
    for found in (answer(other, rows), answer(other, X), answer(dense, rows)):
        np.testing.assert_allclose(found, answer(dense, X), 0, tolerance)
    if name not in ("svm", "fixed kernel"):
        np.testing.assert_allclose(other.summary()["sd"], dense.summary()["sd"], tolerance)


@pytest.mark.parametrize(
    ("name", "weight"),
    [("ml", 1e-14), ("ml", 1e14), ("naive bayes by ml", 1e-6), ("naive bayes by ml", 1e14)],
)
@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_ml_ignores_the_unit_of_the_weights(name, weight):
    X, y, new, _ = drawn(0)
    fits = (clone(SUBJECTS[name].model).fit(X, y, np.full(len(y), w)) for w in (1, weight))
    np.testing.assert_allclose(*(answer(model, new) for model in fits), atol=1e-9)


@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_a_light_class_keeps_its_own_distribution():
    X, y, new, _ = drawn(0)
    model = bc.NaiveBayes("gaussian", class_prior=[0.5, 0.5], inference="ml")
    fits = (clone(model).fit(X, y, np.where(y, 1, weight)) for weight in (1, 1e13))
    np.testing.assert_allclose(*(answer(model, new) for model in fits))
    with pytest.warns(bc.errors.InferenceWarning, match="weights sum to"):
        model.fit(X, y, np.where(y, 1e-13, 1))


def test_a_kernels_items_are_not_kept():
    sets = [{i % 3, 5 + i % 2} for i in range(12)]
    model = bc.SVM(kernel=bc.kernels.Pairwise(lambda a, b: len(a & b))).fit(sets, np.arange(12) % 2)
    for item in sets:
        item.clear()
    assert model.decision_function([{0, 6}]) == pytest.approx(1)
