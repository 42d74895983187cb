"""An answer does not depend on the order of the rows, or else the order is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import bayesclf as bc
from bayesclf._tables.sampling import shuffled_rows
from bayesclf.kernels import RBF


def sloped(n=4000, columns=1, intercept=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, columns))
    return X, 1 * (rng.logistic(size=n) < 1.5 * X[:, 0] + intercept)


@pytest.mark.parametrize(
    ("size", "columns", "intercept"),
    [(500, 1, 0), (500, 30, 0), (500, 1, -3), (500, 1, 3), (5, 1, 3)],
)
def test_partial_fit_refuses_rows_sorted_by_class(size, columns, intercept):
    X, y = sloped(columns=columns, intercept=intercept)
    model, batches = bc.LogisticRegression(), np.argsort(y, kind="stable").reshape(-1, size)
    before = []

    def stream():
        for rows in batches:
            before.append(model.partial_fit(X[rows], y[rows], [0, 1]).predict_proba(X[:5]))

    with pytest.raises(ValueError, match="Shuffle"):
        stream()
    assert_array_equal(model.predict_proba(X[:5]), before[-1])


def test_partial_fit_adds_up_the_small_moves_of_nearly_sorted_rows():
    (X, y), model = sloped(), bc.LogisticRegression()
    batches = np.argsort(y + np.random.default_rng(1).normal(0, 0.3, 4000)).reshape(-1, 50)
    with pytest.raises(ValueError, match="Shuffle"):
        [model.partial_fit(X[rows], y[rows], [0, 1]) for rows in batches]


@pytest.mark.parametrize("class_weight", [None, {1: 50}])
@pytest.mark.parametrize("seed", range(3))
def test_partial_fit_takes_shuffled_rows_of_a_rare_class(class_weight, seed):
    X, y = sloped(intercept=-5, seed=seed)
    model = bc.LogisticRegression("weak", class_weight=class_weight)
    for rows in np.arange(4000).reshape(-1, 100):
        model.partial_fit(X[rows], y[rows], [0, 1])
    assert model.coef_.item() == pytest.approx(clone(model).fit(X, y).coef_.item(), abs=0.5)


def test_partial_fit_takes_a_few_more_rows_of_one_class():
    X, y = sloped(intercept=-2)
    order = np.argsort((y == 1) & (np.arange(4000) >= 3600), kind="stable")
    old, new = np.split(order, [4000 - y[3600:].sum()])
    found = bc.LogisticRegression("weak").fit(X[old], y[old]).partial_fit(X[new], y[new])
    assert_allclose(found.coef_, clone(found).fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_sample_ignores_order_origins_and_units(is_sparse):
    rng = np.random.default_rng(0)
    X, y = 1.0 * rng.poisson([1, 2, 3], (500, 3)), rng.integers(2, size=500)
    rows, form = rng.permutation(500), sparse.csr_array if is_sparse else np.array
    ours = shuffled_rows(form(X), y)
    theirs = rows[shuffled_rows(form(X[rows, ::-1] * [1, 10, 0.3] + [0, 2000, 0]), y[rows])]
    assert_array_equal(np.sort(ours), np.arange(500))
    assert_array_equal(np.column_stack([X, y])[ours], np.column_stack([X, y])[theirs])


@pytest.mark.parametrize(
    ("model", "n"),
    [
        pytest.param(bc.LogisticRegression(kernel=RBF()), 1200, marks=pytest.mark.medium),
        pytest.param(bc.LinearRegression(kernel=RBF()), 1200, marks=pytest.mark.medium),
        pytest.param(bc.AdditiveClassifier(random_state=0), 300, marks=pytest.mark.medium),
    ],
)
def test_sorted_rows_give_the_fit_of_shuffled_ones(model, n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, 2))
    y = 1 * (rng.logistic(size=n) < 3 * np.sin(X[:, 0] * X[:, 1]) + X[:, 0])
    rows = np.argsort(X[:, 0])
    one, other = clone(model).fit(X, y), clone(model).fit(X[rows], y[rows])
    method = "predict_proba" if hasattr(one, "predict_proba") else "predict"
    assert_allclose(getattr(other, method)(X[:20]), getattr(one, method)(X[:20]), atol=1e-3)
    if hasattr(one, "kernel_"):
        assert_allclose(other.kernel_.gamma, one.kernel_.gamma, rtol=1e-3)
