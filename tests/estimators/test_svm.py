import signal
import subprocess
import sys

import clarabel
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MAP
from bayesclf.priors import Normal
from tests.cases import simulated


def qp_optimum(X, y, C, weights=1.0, squared=False, intercept=True):
    """The primal, written out for a general solver. Variables: weights, intercepts, slacks."""
    (n, d), k = X.shape, y.max() + 1
    toward = np.array([[-0.5], [0.5]]) if k == 2 else np.eye(k)
    m, hard = toward.shape[1], np.isinf(C)
    rows, rivals = np.nonzero(y[:, None] != np.arange(k))
    lead = toward[y[rows]] - toward[rivals]
    by_weights = np.einsum("ij,is->ijs", X[rows], lead).reshape(len(rows), -1)
    slacks = sparse.eye_array(n, format="csr")
    A = sparse.block_array(
        [[-by_weights, -lead * intercept, -slacks[rows] * (not hard)], [None, None, -slacks]],
        format="csc",
    )
    cost = np.full(n, 1.0 if hard else C) * weights
    P = sparse.diags_array(
        np.concatenate([np.ones(d * m), np.zeros(m), 2 * cost * squared]), format="csc"
    )
    q = np.concatenate([np.zeros(d * m + m), cost * (not squared)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    b = np.concatenate([-np.ones(len(rows)), np.zeros(n)])
    return (
        clarabel.DefaultSolver(P, q, A, b, [clarabel.NonnegativeConeT(len(b))], settings)
        .solve()
        .obj_val
    )


IRIS, CANCER = load_iris(return_X_y=True), load_breast_cancer(return_X_y=True)


@pytest.mark.parametrize(
    ("data", "C", "loss", "weighted"),
    [
        (simulated(), 1.0, "hinge", False),
        (simulated(), 30.0, "hinge", True),
        (simulated(), 1e-3, "hinge", True),
        (simulated(), 2.0, "squared_hinge", True),
        (simulated(20, 200), 0.01, "hinge", False),
        (simulated(20, 200, classes=3), np.inf, "hinge", False),
        (CANCER, 1.0, "hinge", False),
        (CANCER, 1.0, "squared_hinge", False),
        ((IRIS[0], 1 * (IRIS[1] > 0)), np.inf, "hinge", False),
        (IRIS, 1.0, "hinge", False),
        (simulated(classes=5), 3.0, "hinge", True),
    ],
)
@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_the_objective_matches_a_qp_solver_and_the_gap_proves_it(data, C, loss, weighted):
    X, y = data
    weights = np.linspace(0.2, 3, len(y)) if weighted else np.ones(len(y))
    model = bc.SVM(C, loss=loss).fit(X, y, weights)
    optimum, found = qp_optimum(X, y, C, weights, loss != "hinge"), model.diagnostics_
    assert found.objective == pytest.approx(optimum, rel=1e-6)
    assert found.duality_gap <= 1e-6
    np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-4)
    np.testing.assert_allclose(model.dual_coef_.sum(axis=1), 0, atol=1e-6)
    assert model.margin_ == pytest.approx(2 / np.linalg.norm(model.coef_))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("steps", [2, 4, 6])
def test_the_gap_is_a_true_bound_when_stopped_early(steps, classes):
    X, y = simulated(classes=classes)
    with pytest.warns(ConvergenceWarning):
        found = bc.SVM(inference=MAP(max_iter=steps)).fit(X + 3, y).diagnostics_
    assert found.objective * (1 - found.duality_gap) <= qp_optimum(X, y, 1.0) <= found.objective


def test_the_dual_is_scikit_learns():
    X, y = simulated(100)
    ours, peer = bc.SVM(2.0).fit(X, y), svm.SVC(C=2.0, kernel="linear", tol=1e-9).fit(X, y)
    np.testing.assert_array_equal(ours.support_, peer.support_)
    np.testing.assert_allclose(ours.dual_coef_, peer.dual_coef_, atol=1e-4)
    table = ours.kkt()
    assert (table.alpha[table.place == "beyond"] == 0).all()
    np.testing.assert_allclose(table.alpha[table.place == "violating"], 2.0)
    np.testing.assert_allclose(
        table.slack, np.maximum(0, 1 - (2 * y - 1) * ours.decision_function(X)), atol=1e-6
    )
    logistic = bc.LogisticRegression(Normal(2.0), inference="map").fit(X, y)
    assert len(ours.support_) < len(logistic.support_) == 100
    np.testing.assert_allclose(logistic.dual_coef_ @ X[logistic.support_], logistic.coef_)


def test_it_is_the_map_under_the_hinge_and_leaves_the_intercept_alone():
    X, y = [[98], [99], [101], [102]], [0, 0, 1, 1]
    for model in (bc.SVM(), bc.LossClassifier("hinge", prior=Normal(1.0), inference="map")):
        np.testing.assert_allclose([model.fit(X, y).coef_[0, 0], model.intercept_[0]], [1, -100])
    assert bc.SVM().fit(X, y, [0, 1, 1, 1]).support_.tolist() == [1, 2]


def test_a_hard_margin_needs_separable_data():
    with pytest.raises(ValueError, match="not separable"):
        bc.SVM(np.inf).fit(*IRIS)
    model = bc.SVM(np.inf).fit(*CANCER)
    assert model.kkt().margin.min() > 1 - 1e-9
    assert model.diagnostics_.duality_gap <= 1e-6


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_large_sparse_data_by_coordinate_descent(classes, intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1100, 1200), density=0.004, rng=rng, format="csr")
    y = (
        X @ rng.normal(size=(1200, classes)) + rng.gumbel(size=(1100, classes)) + np.arange(classes)
    ).argmax(1)
    found = bc.SVM(fit_intercept=intercept).fit(X, y).diagnostics_
    assert (found.solver, found.converged) == ("dual coordinate descent", True)
    optimum = qp_optimum(X.toarray(), y, 1.0, intercept=intercept)
    assert (
        found.objective * (1 - found.duality_gap) <= optimum <= found.objective <= optimum * 1.001
    )


@pytest.mark.parametrize("multiclass", ["joint", "ovr", "ovo", "dag"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("shuffled", [False, True])
def test_probabilities_agree_with_predict(classes, multiclass, shuffled):
    X, y = simulated(80, classes=classes)
    model = bc.SVM(multiclass=multiclass, random_state=0)
    assert not hasattr(model, "predict_proba")
    proba = model.set_params(probability=True).fit(X[::-1] if shuffled else X, y).predict_proba(X)
    np.testing.assert_array_equal(proba.argmax(axis=1), model.predict(X))
    np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_compare_calibrates_an_svm():
    models = {"svm": bc.SVM(), "logistic": bc.LogisticRegression()}
    assert bc.compare(models, *simulated(400), repeats=1).table.log_loss_diff["svm"] < 0.01


def test_a_bayesian_svm_is_labelled_and_has_no_evidence():
    model = bc.SVM(inference="vi", random_state=0).fit(*simulated())
    assert "generalised posterior" in repr(model.summary())
    assert (model.predict_latent(simulated()[0])[1] > 0).all()
    assert not hasattr(model.to_arviz(), "log_likelihood")
    with pytest.raises(UnsupportedError, match="no likelihood"):
        model.log_evidence()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "model",
    [
        "bc.SVM(1e9, inference=bc.inference.MAP(tol=0, max_iter=10**9))",
        "bc.Perceptron(max_iter=10**9)",
        "bc.LogisticRegression(bc.priors.Normal(), inference=bc.inference.MCMC(warmup=10**8))",
    ],
)
def test_a_solver_obeys_ctrl_c(model):
    code = f"""
import signal, numpy as np, bayesclf as bc
from scipy import sparse
signal.signal(signal.SIGINT, signal.default_int_handler)
X = sparse.random_array((20000, 1100), density=0.01, rng=0, format="csr")
model = {model}
try:
    print("fitting", flush=True)
    model.fit(X, np.arange(20000) % 2)
except KeyboardInterrupt:
    print("interrupted", hasattr(model, "classes_"))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(8)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "interrupted False\n"
        finally:
            child.kill()


def test_very_uneven_weights():
    found = bc.SVM(class_weight={0: 1, 1: 1e5}).fit(*CANCER).diagnostics_
    assert found.objective == pytest.approx(qp_optimum(*CANCER, 1.0, 1e5 ** CANCER[1]), rel=1e-6)


def test_one_unscaled_column_among_sparse_ones():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [sparse.random_array((1100, 1100), density=0.01, rng=rng), rng.normal(500, 150, (1100, 1))]
    )
    assert bc.SVM().fit(X, np.arange(1100) % 2).diagnostics_.duality_gap <= 1e-3


def test_probabilities_need_a_calibrated_fit():
    assert not hasattr(bc.SVM().fit(*simulated()).set_params(probability=True), "predict_proba")
