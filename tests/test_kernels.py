import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise

from bayesclf import kernels as k

RNG = np.random.default_rng(0)
X, Z = RNG.random((7, 3)), RNG.random((4, 3))
M, G = np.cov(RNG.normal(size=(3, 9))), np.array([0.1, 2, 5])


def length(rows):
    return (rows * rows).sum(axis=1)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (k.Linear(M), X @ M @ Z.T),
        (k.Polynomial(3, 0.5, G), (X * G @ Z.T + 0.5) ** 3),
        (k.RBF(0.7), pairwise.rbf_kernel(X, Z, gamma=0.7)),
        (k.RBF(G), np.exp(-((X[:, None] - Z) ** 2) @ G)),
        (
            k.ChiSquared(0.4),
            np.exp(-0.4 * np.sum((X[:, None] - Z) ** 2 / (X[:, None] + Z), axis=2)),
        ),
        (k.Laplacian(0.7), pairwise.laplacian_kernel(X, Z, gamma=0.7)),
        (k.Sigmoid(0.3, -1), np.tanh(0.3 * X @ Z.T - 1)),
        ((2 * k.Linear() + 1) ** 2 * k.Constant(3), 3 * (2 * X @ Z.T + 1) ** 2),
        (
            (2 * k.Linear()).exp().scaled_by(lambda A: np.exp(-length(A))),
            pairwise.rbf_kernel(X, Z, gamma=1),
        ),
        (k.Linear().on([2]), np.outer(X[:, 2], Z[:, 2])),
    ],
)
def test_formulas(kernel, expected, container):
    np.testing.assert_allclose(kernel(container(X), container(Z)), expected)
    np.testing.assert_allclose(kernel.diagonal(container(X)), np.diag(kernel(X)))


def test_rbf_ignores_the_origin_and_its_rule_the_units():
    np.testing.assert_allclose(k.RBF(0.7)(X + 1e7, Z + 1e7), k.RBF(0.7)(X, Z), atol=1e-7)
    np.testing.assert_allclose(k.RBF()(X * [1, 1e6, 1e-6]), k.RBF(1 / 3)(X / X.std(axis=0)))


def test_mercer():
    assert k.check_mercer(k.RBF() * k.Polynomial(2) + k.ChiSquared(), X).ok
    found = k.check_mercer(k.Sigmoid(1.0, -1.0), X)
    assert found.min_eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(X @ X.T - 1))[0])
    assert not found.ok


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (k.ChiSquared(1.0), "Negative values.*column 0"),
        (-1 * k.RBF(), "weight.*at least 0"),
        (k.RBF() ** 0.5, "whole number"),
        (k.RBF([1, 2]), "2 gammas, for 3 columns"),
        (k.Function(lambda a, b: 1.0), "Pairwise"),
    ],
)
def test_bad_kernels(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        kernel(X - 0.5)


def test_features_reproduce_the_kernel():
    parts = k.Features(k.Polynomial(2), rank=10).fit(RNG.random((50, 3))).transform([X, Z])
    np.testing.assert_allclose(parts[0] @ parts[1].T, (X @ Z.T + 1) ** 2, rtol=1e-6)


def test_a_number_is_not_equal_to_auto():
    assert k.RBF(1.0) != k.RBF()
    assert k.RBF() == k.RBF("auto")
