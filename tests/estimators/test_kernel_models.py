import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import gaussian_process as gp
from sklearn import svm
from sklearn.datasets import load_iris, load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score

import bayesclf as bc
from bayesclf._linear.fitting.widths import LabelEvidence, target_evidence
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._numerics import smo
from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.inference import MAP, Laplace
from bayesclf.kernels import RBF, Linear, Pairwise, Polynomial, Precomputed, Sigmoid, Sum
from bayesclf.priors import Normal
from tests.cases import monte_carlo_error, simulated

MOONS = make_moons(120, noise=0.25, random_state=0)
x = np.random.RandomState(0).uniform(0, 5, 100)[:50, None]
STEP = x, x[:, 0] > 2.5


def process(scale, gamma, **options):
    options = {"inference": "laplace", "fit_intercept": False, "random_state": 0, **options}
    return bc.LogisticRegression(
        scale if scale == "auto" else Normal(scale), kernel=RBF(gamma), **options
    )


@pytest.mark.parametrize("backend", ["auto", "numpyro"])
@pytest.mark.filterwarnings("ignore:Column .* far outside")
def test_laplace_is_scikit_learns_gaussian_process(backend):
    model = process(1.0, 0.5, inference=Laplace(backend=backend)).fit(*STEP)
    assert model.log_evidence().value == pytest.approx(-17.598, abs=1e-3)
    peer = gp.GaussianProcessClassifier(gp.kernels.RBF(1.0), optimizer=None).fit(*STEP)
    new = np.array([[1.0], [2.4], [6], [50]])
    mean, variance = peer.latent_mean_and_variance(new)
    np.testing.assert_allclose(model.predict_latent(new), [mean, np.sqrt(variance)], atol=1e-4)
    assert not hasattr(model, "coef_")
    assert model.predict_proba_draws(new)[:, -1, 1].std() == pytest.approx(0.208, abs=0.01)


@pytest.mark.filterwarnings("ignore:Laplace's Gaussian is far wider")
def test_the_evidences_maximum():
    best = gp.GaussianProcessClassifier(1.0 * gp.kernels.RBF(1.0)).fit(*STEP).kernel_
    scale = np.sqrt(best.k1.constant_value)
    assert process(scale, 0.5 / best.k2.length_scale**2).fit(
        *STEP
    ).log_evidence().value == pytest.approx(-3.875, abs=1e-3)
    assert process(scale, "auto").fit(*STEP).log_evidence().value == pytest.approx(-3.875, abs=0.02)


@pytest.mark.parametrize(
    "evidence",
    [
        LabelEvidence(Binary(bc.losses.Probit()), 1 * STEP[1], 1 + x[:, 0]),
        target_evidence(x[:, 0] ** 2, 1 + x[:, 0], True),
    ],
)
def test_the_evidences_slope(evidence):
    gram, change = RBF(0.5)(x), RBF(3.0)(x)
    numeric = (evidence(gram + 1e-3 * change)[0] - evidence(gram * 1.0)[0]) / 1e-3
    assert np.vdot(evidence(gram + 5e-4 * change)[1], change) == pytest.approx(numeric, rel=0.01)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("loss", "inference"),
    [
        ("hinge", "map"),
        ("squared_hinge", "map"),
        ("logistic", "map"),
        ("logistic", "auto"),
        ("logistic", "vi"),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_quadratic_kernel_is_its_explicit_features(intercept, loss, inference, classes):
    X, y = simulated(70, 2, classes)
    a, b, r = *X.T, np.sqrt(2)
    explicit = np.column_stack([a * a, b * b, r * a * b, r * a, r * b, 1 + 0 * a])
    options = {"prior": Normal(0.7), "inference": inference, "fit_intercept": intercept}
    ours = bc.LossClassifier(loss, kernel=Polynomial(2), **options).fit(X[:60], y[:60])
    plain = bc.LossClassifier(loss, **options).fit(explicit[:60], y[:60])
    assert ours.diagnostics_.objective == pytest.approx(plain.diagnostics_.objective, rel=1e-6)
    np.testing.assert_allclose(
        ours.decision_function(X), plain.decision_function(explicit), atol=1e-4
    )


def test_mcmc_on_a_kernel_is_mcmc_on_the_columns():
    X, y = simulated(40, 2, 3)
    ours, plain = (
        bc.LogisticRegression(Normal(1.0), kernel=k, inference="mcmc", random_state=0).fit(X, y)
        for k in (Linear(), None)
    )
    error = np.sqrt(2) * monte_carlo_error(ours, plain.predict_proba_draws(X).std(axis=0))
    assert np.all(np.abs(ours.predict_proba(X) - plain.predict_proba(X)) < error)
    assert ours.to_arviz().log_likelihood["y"].shape == (4, 1000, 40)


@pytest.mark.parametrize("cells", [smo.CACHE_BYTES // 8, 3000])
def test_the_svm_is_libsvms_whatever_the_cache_holds(cells, monkeypatch):
    monkeypatch.setattr(smo, "CACHE_BYTES", 8 * cells)
    weights = np.linspace(0.5, 2, 120)
    ours = bc.SVM(3.0, kernel=RBF(0.8)).fit(*MOONS, weights)
    peer = svm.SVC(C=3.0, gamma=0.8, tol=1e-9).fit(*MOONS, weights)
    np.testing.assert_array_equal(ours.support_, peer.support_)
    np.testing.assert_allclose(
        ours.decision_function(MOONS[0]), peer.decision_function(MOONS[0]), atol=1e-5
    )
    assert ours.diagnostics_.duality_gap <= 1e-6
    assert len(ours._predictor.vectors) == len(ours.support_) < 60


@pytest.mark.medium
def test_a_hard_margin():
    assert bc.SVM(np.inf, kernel=RBF(5.0)).fit(*MOONS).kkt().margin.min() == pytest.approx(1)
    with pytest.raises(ValueError, match="not separable"):
        bc.SVM(np.inf, kernel=Linear()).fit(*MOONS)


@pytest.mark.parametrize("rows", [slice(50, None), slice(None)])
@pytest.mark.filterwarnings("ignore:The Gram matrix")
def test_a_hopeless_polynomial_ends_and_says_so(rows):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        assert not bc.SVM(kernel=Polynomial(7)).fit(X[rows], y[rows]).diagnostics_.converged


@pytest.mark.parametrize("make", [bc.SVM, bc.LogisticRegression])
def test_an_indefinite_kernel_loses_its_negative_part(make):
    with pytest.warns(InferenceWarning, match="indefinite"):
        model = make(kernel=Sigmoid(1.0, -1.0)).fit(*MOONS)
    assert model.diagnostics_.converged
    assert model.score(*MOONS) > 0.8


@pytest.mark.parametrize("make", [bc.SVM, bc.LogisticRegression])
def test_items_and_precomputed_rows_equal_vectors(make):
    words = ["ab", "abc", "bcd", "cd", "a", "d", "acd", "bd", "abd", "c"]
    y = [1, 1, 0, 0, 1, 0, 0, 0, 1, 1]
    X = np.array([[letter in word for letter in "abcd"] for word in words], dtype=float)
    expected = make(kernel=Linear()).fit(X[:7], y[:7]).decision_function(X)

    def shared(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    sets, gram = [set(word) for word in words], X @ X[:7].T
    for kernel, fit, new in (
        (shared, words[:7], words),
        (Pairwise(lambda a, b: len(a & b)), sets[:7], sets),
        (Precomputed(), gram[:7], np.column_stack([gram, X.sum(axis=1)])),
    ):
        np.testing.assert_allclose(
            make(kernel=kernel).fit(fit, y[:7]).decision_function(new), expected, atol=1e-6
        )
    with pytest.raises(ValueError, match=r"k\(x, x\)"):
        bc.LogisticRegression(kernel=Precomputed()).fit(gram[:7], y[:7]).predict(gram)


def test_learning_switches_off_noise():
    X = np.column_stack([MOONS[0], np.random.default_rng(0).normal(size=(120, 2))])
    both = Sum([RBF(1.0).on([0, 1]), RBF(1.0).on([2, 3])], "auto")
    signal, noise = bc.LogisticRegression(kernel=both).fit(X, MOONS[1]).kernel_.weights
    assert noise < 0.01 * signal
    gammas = bc.LogisticRegression(kernel=RBF("per_feature")).fit(X, MOONS[1]).kernel_.gamma
    assert gammas[2:].max() < 0.1 * gammas[:2].min()


@pytest.mark.parametrize("make", [bc.SVM, bc.LogisticRegression])
def test_rbf_with_no_arguments_on_raw_columns(make):
    assert cross_val_score(make(kernel=RBF()), *load_wine(return_X_y=True), cv=3).mean() > 0.96


def test_a_search_tunes_the_kernel():
    search = GridSearchCV(bc.SVM(kernel=RBF()), {"kernel__gamma": [1e-4, 1.0, 1e4]}).fit(*MOONS)
    assert search.best_estimator_.kernel_ == RBF(1.0)


def test_kernel_regression_is_a_gaussian_process():
    y, new = np.sin(x[:, 0]) + 3, np.array([[1.0], [7]])
    options = {"noise_scale": 0.3, "fit_intercept": False, "kernel": RBF(0.5)}
    ours = bc.LinearRegression(Normal(2.0), **options).fit(x, y)
    peer = gp.GaussianProcessRegressor(4.0 * gp.kernels.RBF(1.0), alpha=0.09, optimizer=None).fit(
        x, y
    )
    np.testing.assert_allclose(
        ours.predict_latent(new), peer.predict(new, return_std=True), atol=1e-5
    )
    assert ours.log_evidence().value == pytest.approx(peer.log_marginal_likelihood_value_)


def test_a_low_rank_is_close_and_says_so():
    X, y = make_moons(600, noise=0.25, random_state=0)
    exact, low = (process(3.0, 1.0, rank=rank).fit(X, y) for rank in (None, 80))
    np.testing.assert_allclose(low.predict_proba(X), exact.predict_proba(X), atol=1e-3)
    assert "80 of the 600 rows" in low.diagnostics_.notes[0]
    assert bc.SVM(kernel=RBF(1.0), rank=80).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": None}, "rank=500"),
        ({"inference": "ml"}, "kernel is a prior"),
        ({"prior": Normal(1.0, loc=1)}, "no loc"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(UnsupportedError, match=cause):
        bc.LogisticRegression(kernel=RBF(), **options).fit(*make_moons(100_000))


@pytest.mark.slow
def test_a_hundred_thousand_rows_fit_in_4_gb():
    X, y = simulated(100_000, 10)
    tracemalloc.start()
    try:
        model = bc.LogisticRegression(Normal(1.0), kernel=RBF(0.1), inference=MAP()).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.diagnostics_.converged
    assert peak < 4e9


def test_columns_lost_to_rounding_are_reported():
    X, y = simulated()
    with pytest.warns(InferenceWarning, match="Standardise"):
        bc.LogisticRegression(Normal(1.0), kernel=Linear()).fit(X * [1e7, 1, 1], y)


def test_compare_supplies_a_precomputed_diagonal():
    X, y = simulated()
    given, plain = (
        bc.compare({"gp": bc.LogisticRegression(kernel=kernel)}, data, y, repeats=1).table.log_loss[
            "gp"
        ]
        for kernel, data in ((Precomputed(), X @ X.T), (Linear(), X))
    )
    assert given == pytest.approx(plain)


@pytest.mark.parametrize(("C", "loss"), [(1.0, "hinge"), (40.0, "hinge"), (1.0, "squared_hinge")])
@pytest.mark.parametrize("outlier", [0, 99, 99_999])
@pytest.mark.filterwarnings("ignore:Column .* mostly between")
def test_single_precision_is_used_only_where_the_gap_stays_true(outlier, C, loss, monkeypatch):
    monkeypatch.setattr("bayesclf._linear.densities.hinge.dual._MOST_RECOMPUTED", 1000)
    X, y = simulated(1500, 10)
    X[701:704, 2] += outlier  # as a code for a missing value would
    model = bc.SVM(C, loss=loss, kernel=RBF(0.1)).fit(X, y)
    gram = model._training.problem().kinked_mode.args[0]
    assert gram.suits_single() == (outlier == 0)
    beta, vectors = model.dual_coef_[0], X[model.support_]
    scores = np.exp(-0.1 * cdist(X, vectors, "sqeuclidean")) @ beta
    penalty, power = beta @ scores[model.support_] / 2, 1 + (loss != "hinge")
    slack = np.maximum(0, 1 - (2 * y - 1) * (scores + model.intercept_))
    primal = penalty + C * np.sum(slack**power)
    dual = np.abs(beta).sum() - penalty - (power - 1) * beta @ beta / (4 * C)
    assert model.diagnostics_.duality_gap <= 1e-6
    assert (primal - dual) / primal == pytest.approx(model.diagnostics_.duality_gap, abs=1e-7)


def test_a_model_of_dense_rows_predicts_many_sparse_ones():
    X, y = simulated(20, 6000)
    model = bc.SVM(kernel=RBF(1e-4)).fit(X, y)
    new = sparse.eye_array(20_000, 6000, format="csr")
    np.testing.assert_allclose(
        model.decision_function(new)[:3], model.decision_function(new[:3].toarray())
    )


@pytest.mark.medium
def test_a_large_kernel_svm_says_that_it_fitted_each_pair_of_classes():
    y = np.arange(751) % 3
    X = np.random.default_rng(0).normal(size=(751, 2)) + 3 * y[:, None]
    for n in (750, 751):
        notes = bc.SVM(kernel=RBF(1.0)).fit(X[:n], y[:n]).diagnostics_.notes
        assert any("fitted each pair of classes" in note for note in notes) == (n == 751)
