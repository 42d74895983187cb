"""Other losses, sparse priors, reductions and the perceptron."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model, multiclass
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import bayesclf as bc
from bayesclf._linear.predictors.classes import Classes
from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.losses import MarginLoss
from bayesclf.priors import DoubleExponential, Horseshoe, Normal
from tests.cases import SEP, monte_carlo_error, simulated


class Huber(MarginLoss):
    def of_margin(self, margin, xp=np):
        return xp.sqrt(1 + xp.maximum(0, 1 - margin) ** 2) - 1


class Pinball(MarginLoss):
    smooth = falling = False

    def of_margin(self, margin, xp=np):
        return xp.maximum(2 - margin, 0.3 * (margin - 2))


@pytest.mark.parametrize("loss", ["shifted_logistic", "squared", "exponential", Huber(), Pinball()])
def test_a_loss_is_minimised(loss):
    X, y = simulated(d=2)
    formula = bc.losses._resolve(loss)

    def energy(v):
        return formula(2 * y - 1, v[0] + X @ v[1:]).sum() + np.sum((v[1:] * X.std(axis=0)) ** 2) / 2

    model = bc.LossClassifier(loss).fit(X, y)
    assert model.prior_ == Normal(1.0, standardize=True)
    options = {"xatol": 1e-10, "fatol": 1e-13, "maxiter": 9999, "maxfev": 9999}
    best = optimize.OptimizeResult(x=np.full(3, 0.1))
    for _ in range(10):  # a simplex stalls at a kink, until it is restarted
        best = optimize.minimize(energy, best.x, method="Nelder-Mead", options=options)
    assert model.diagnostics_.objective == pytest.approx(best.fun, rel=1e-8)
    assert energy(np.append(model.intercept_, model.coef_)) == pytest.approx(best.fun, rel=1e-8)


def test_the_sigmoid_loss_is_local_and_needs_proper_priors():
    X, y = simulated()
    with pytest.warns(InferenceWarning, match="local"):
        assert bc.LossClassifier("sigmoid").fit(X, y).diagnostics_.converged
    with pytest.raises(UnsupportedError, match="intercept_prior"):
        bc.LossClassifier("sigmoid", inference="mcmc").fit(X, y)
    with pytest.raises(UnsupportedError, match="flat almost everywhere"):
        bc.LossClassifier("zero_one").fit(X, y)
    options = {"prior": Normal(1.0), "fit_intercept": False, "random_state": 0}
    chains = bc.LossClassifier("sigmoid", inference="mcmc", **options).fit(*SEP)
    w = np.linspace(-8, 8, 2001)
    mean = w @ special.softmax(-2 * special.expit(-w) - 2 * special.expit(-2 * w) - w**2 / 2)
    assert chains.coef_[0, 0] == pytest.approx(mean, abs=monte_carlo_error(chains, 1))


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize("data", [simulated(100, 20), simulated(40, 300), simulated(90, 12, 3)])
def test_the_lasso_matches_scikit_learn(data):
    ours = bc.LogisticRegression(DoubleExponential(1.0)).fit(*data)
    peer = linear_model.LogisticRegression(
        l1_ratio=1, solver="saga", tol=1e-11, max_iter=10**6
    ).fit(*data)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    np.testing.assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)
    assert (ours.coef_ == 0).any()


@pytest.mark.parametrize("width", [0.05, 1.0, 100.0])
def test_the_lasso_meets_its_optimality_conditions_on_raw_columns(width):
    X, y = load_breast_cancer(return_X_y=True)
    model = bc.LogisticRegression(DoubleExponential(width)).fit(X, y)
    pull, w = width * (y - model.predict_proba(X)[:, 1]) @ (X - X.mean(axis=0)), model.coef_[0]
    np.testing.assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=1e-3)
    assert np.all(np.abs(pull[w == 0]) <= 1)


@pytest.mark.medium
def test_the_horseshoe_in_one_dimension_by_importance_sampling():
    rng = np.random.default_rng(0)
    local = 0.3 * np.abs(rng.standard_cauchy(10**6) * rng.standard_cauchy(10**6))
    slab = 4 * stats.invgamma.rvs(2, scale=2, size=10**6, random_state=rng)
    w = rng.normal(size=10**6) * np.sqrt(slab * local**2 / (slab + local**2))
    expected = np.average(w, weights=(special.expit(w) * special.expit(2 * w)) ** 2)
    model = bc.LogisticRegression(
        Horseshoe(0.3, standardize=False), fit_intercept=False, random_state=0
    )
    error = monte_carlo_error(model.fit(*SEP), model.summary().sd.item())
    assert model.coef_[0, 0] == pytest.approx(expected, abs=error)
    with pytest.raises(UnsupportedError, match=r"no mode.*'mcmc'"):
        model.set_params(inference="map").fit(*SEP)


@pytest.mark.slow
def test_the_horseshoe_finds_a_few_effects_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 300))
    y = X[:, :2] @ [3, -3] + rng.logistic(size=100) > 0
    engine = bc.inference.MCMC(draws=2500)  # at 1,000 the largest of 600 R-hats is near its limit
    w = bc.LogisticRegression(Horseshoe(), inference=engine, random_state=0).fit(X, y).coef_[0]
    assert w[0] > 1.5
    assert w[1] < -1.5
    assert set(np.argsort(-np.abs(w))[:2]) == {0, 1}
    assert np.median(np.abs(w)) < 0.01 * abs(w[0])


@pytest.mark.parametrize("loss", ["hinge", "probit", "exponential"])
@pytest.mark.parametrize(
    ("name", "wrapper"),
    [("ovr", multiclass.OneVsRestClassifier), ("ovo", multiclass.OneVsOneClassifier)],
)
def test_reductions_match_scikit_learns_wrappers(name, wrapper, loss):
    X, y = simulated(120, classes=4)
    options = {"prior": Normal(1.0), "inference": "map"}
    ours = bc.LossClassifier(loss, multiclass=name, **options).fit(X, y)
    peer = wrapper(bc.LossClassifier(loss, **options)).fit(X, y)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X))
    np.testing.assert_allclose(ours.coef_, np.vstack([part.coef_ for part in peer.estimators_]))
    with pytest.raises(UnsupportedError):
        ours.log_evidence()


def test_one_vs_rest_has_a_posterior_and_votes_do_not():
    X, y = load_iris(return_X_y=True)
    model = bc.LogisticRegression(Normal(1.0), link="probit", random_state=0).fit(X, y)
    lower, upper = model.predict_proba_interval(X[60:62])
    assert np.all(lower[:, 1] < model.predict_proba(X[60:62])[:, 1])
    assert np.all(upper[:, 1] > model.predict_proba(X[60:62])[:, 1])
    assert model.summary().index[0] == "intercept[0 vs rest]"
    assert model.to_arviz().posterior["coef"].shape == (4, 1000, 4, 3)
    with pytest.raises(UnsupportedError, match="point estimates"):
        bc.LogisticRegression(multiclass="ovo", inference="mcmc").fit(X, y)


def test_the_dag_asks_one_classifier_fewer_than_there_are_classes(monkeypatch):
    X, y = simulated(200, classes=5)
    model = bc.SVM(multiclass="dag").fit(X, y)
    pairs = {(a, b): k for k, (a, b) in enumerate(zip(*np.triu_indices(5, 1), strict=True))}
    expected = []
    for scores in X @ model.coef_.T + model.intercept_:
        left = list(range(5))
        while len(left) > 1:
            left.pop(0 if scores[pairs[left[0], left[-1]]] > 0 else -1)
        expected += left
    asked, score = [], Classes.score
    monkeypatch.setattr(Classes, "score", lambda self, X: asked.append(len(X)) or score(self, X))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert sum(asked) == 4 * len(X)


def test_the_perceptrons_history_follows_its_rule():
    X, y = load_iris(return_X_y=True)
    X, y = scale(X[:100, :2]), y[:100]
    model = bc.Perceptron(0.5, random_state=0).fit(X, y)
    signed = (2 * y - 1)[:, None] * np.column_stack([np.ones(100), X])
    path, rows = model.history_[["intercept", "x0", "x1"]].to_numpy(), model.history_.row
    np.testing.assert_allclose(path[0], signed[rows[0]])
    np.testing.assert_allclose(np.diff(path, axis=0), 0.5 * signed[rows[1:]], atol=1e-12)
    assert np.all(np.sum(path[:-1] * signed[rows[1:]], axis=1) <= 0)
    assert model.score(X, y) == 1


def test_the_perceptron_keeps_its_best_weights_in_bounded_memory():
    X, y = simulated(900, 300)
    with pytest.warns(ConvergenceWarning, match="inseparable"):
        model = bc.Perceptron(max_iter=4000, random_state=0).fit(X, y)
    assert np.sum(model.predict(X) != y) == model.diagnostics_.history.min()
    assert model.history_.size < 1.02e6
