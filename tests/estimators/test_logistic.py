"""Published results, peers, and the faults that other libraries have."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats
from sklearn import linear_model
from sklearn.datasets import load_iris

import bayesclf as bc
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf.errors import InferenceWarning, SeparationWarning
from bayesclf.inference import MCMC, ML
from bayesclf.losses import Cloglog, Logistic, Probit
from bayesclf.priors import Flat, Normal
from tests.cases import SEP, TAB, monte_carlo_error, simulated


def test_spector_matches_stata():
    data = sm.datasets.spector.load_pandas()
    logit = bc.LogisticRegression(inference="ml").fit(data.exog, data.endog).summary()
    assert list(logit.index) == ["intercept", "GPA", "TUCE", "PSI"]
    np.testing.assert_allclose(
        logit.estimate, [-13.021348, 2.826113, 0.095158, 2.378688], atol=2e-6
    )
    np.testing.assert_allclose(logit.sd, [4.931325, 1.262941, 0.141554, 1.064564], atol=2e-6)
    probit = bc.LogisticRegression(link="probit", inference="ml").fit(data.exog, data.endog)
    expected = [-7.452320, 1.625810, 0.051729, 1.426332]
    np.testing.assert_allclose(probit.summary().estimate, expected, atol=2e-6)


def test_bioassay_matches_r():
    data = bc.expand_counts([[-0.86], [-0.30], [-0.05], [0.73]], [0, 1, 3, 5], 5)
    table = bc.LogisticRegression(inference="ml").fit(*data).summary()
    np.testing.assert_allclose(table.estimate, [0.8466, 7.7488], atol=5e-5)
    np.testing.assert_allclose(table.sd, [1.0191, 4.8728], atol=1e-4)


def test_sep_under_a_normal_prior():
    def fit(inference):
        options = {"fit_intercept": False, "inference": inference, "random_state": 0}
        return bc.LogisticRegression(Normal(1.0), **options).fit(*SEP)

    point, chains = fit("map"), fit("mcmc")
    assert point.coef_[0, 0] == pytest.approx(1.00659, abs=1e-5)
    assert point.predict_proba([[2]])[0, 1] == pytest.approx(0.88217, abs=1e-5)
    assert point.predict_log_proba([[100]])[0] == pytest.approx([-100.66, 0], abs=0.005)
    assert fit("laplace").summary().sd.item() == pytest.approx(0.67062, abs=1e-5)
    assert chains.coef_[0, 0] == pytest.approx(1.132, abs=monte_carlo_error(chains, 0.69))
    error = monte_carlo_error(chains, chains.predict_proba_draws([[2]])[:, 0, 1].std())
    assert chains.predict_proba([[2]])[0, 1] == pytest.approx(0.84893, abs=error)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    "engine", [ML(), ML("lbfgs"), ML("gd", max_iter=200), ML(backend="numpyro")]
)
@pytest.mark.parametrize("data", [SEP, ([0, 0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1, 1])])
def test_ml_detects_separation(data, engine, link):
    X = pd.DataFrame({"dose": np.ravel(data[0])})
    with pytest.warns(SeparationWarning, match="'dose'.*proper prior"):
        model = bc.LogisticRegression(link=link, inference=engine).fit(X, data[1])
    assert not model.diagnostics_.converged
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_separation_names_only_the_columns_at_fault():
    X, y = simulated(n=200)
    X = pd.DataFrame(X, columns=list("abc"))
    X["rare"], X["rarer"] = (y == 1) & (X.index < 20), (y == 0) & (X.index > 190)
    with pytest.warns(SeparationWarning, match=r"by 'rarer?', 'rarer?', so"):
        bc.LogisticRegression(inference="ml").fit(X, y)
    with pytest.warns(SeparationWarning):
        bc.LogisticRegression(inference="ml").fit(*load_iris(return_X_y=True))


def test_barely_overlapping_classes_are_not_separated():
    X, y = [[-50], [-1], [-1e-3], [1e-3], [1], [50]], [0, 0, 1, 0, 1, 1]
    assert bc.LogisticRegression(inference="ml").fit(X, y).diagnostics_.converged


@pytest.mark.parametrize("backend", ["auto", "numpyro"])
@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1, 2000), (1e-6, 0), (1, 1.7e9), (1e150, 0)]
)
def test_units_and_origin_do_not_derail_ml(scale, offset, backend):
    X = TAB[0] * scale + offset
    model = bc.LogisticRegression(inference=ML(backend=backend)).fit(X, TAB[1])
    np.testing.assert_allclose(model.predict_proba(X[[0, -1]])[:, 1], [0.25, 0.75], atol=1e-8)
    assert model.summary().sd.iloc[1] * scale == pytest.approx(1.63299, abs=1e-5)


def test_a_repeated_column():
    X = np.hstack([TAB[0]] * 2)
    with pytest.warns(InferenceWarning, match="'x0', 'x1' are constant or linearly dependent"):
        model = bc.LogisticRegression(inference="ml").fit(X, TAB[1])
    np.testing.assert_allclose(model.predict_proba(X[[0, -1]])[:, 1], [0.25, 0.75])
    with pytest.warns(InferenceWarning, match="no interval"):
        assert model.summary().sd.isna().all()
    first, second = bc.LogisticRegression(Normal(1.0)).fit(X, TAB[1]).coef_[0]
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    ("n", "d", "classes"), [(60, 3, 2), (60, 3, 4), (25, 300, 2), (25, 300, 3)]
)
def test_map_is_scikit_learns_ridge(n, d, classes):
    X, y = simulated(n, d, classes)
    options = {"class_weight": "balanced"}
    ours = bc.LogisticRegression(Normal(1.0), inference="map", **options).fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X + 1), peer.predict_proba(X + 1), atol=1e-7)


def test_multinomial_ml_matches_statsmodels_and_sums_to_zero():
    X, y = simulated(150, classes=3)
    ours = bc.LogisticRegression(Flat(), inference="map").fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict(), atol=1e-8)
    np.testing.assert_allclose([*ours.coef_.sum(axis=0), ours.intercept_.sum()], 0, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept_prior", [None, Normal(1.0)])
@pytest.mark.parametrize("inference", ["auto", "laplace"])
def test_row_space_gives_the_column_space_answer(inference, intercept_prior, classes, monkeypatch):
    X, y = simulated(20, 120, classes)
    model = bc.LogisticRegression(
        {"x3": Normal(5.0)}, intercept_prior=intercept_prior, inference=inference, random_state=0
    )

    def results():
        model.fit(X + 0.5, y)
        new = X[:5, ::-1]
        return model.summary(), model.predict_proba(new), model.predict_proba_draws(new)

    table, proba, draws = results()
    assert model._model.basis.lift is not None
    for module in ("models.coordinates", "factors.plan"):
        monkeypatch.setattr(f"bayesclf._linear.{module}.is_wide", lambda *args: False)
    direct = results()
    np.testing.assert_allclose(table, direct[0], atol=1e-6)
    np.testing.assert_allclose(proba, direct[1], atol=1e-6)
    assert np.all(np.abs(draws.mean(axis=0) - proba) < 4 * draws.std(axis=0) / np.sqrt(len(draws)))


@pytest.mark.parametrize("loss", [Logistic(), Probit(), Cloglog()])
@pytest.mark.parametrize("sd", [0.05, 0.6, 1.1, 3, 30])
@pytest.mark.parametrize("mean", [-12, -1, 0.3, 25])
def test_the_predictive_integral(mean, sd, loss):
    def integrand(z):
        return np.exp(-loss(1, mean + sd * z)) * stats.norm.pdf(z)

    exact = integrate.quad(integrand, -10, 10, points=[np.clip(-mean / sd, -9, 9)], limit=200)[0]
    logs = Binary(loss).predictive(np.array([[mean]], float), np.array([[[sd]]], float))
    np.testing.assert_allclose(np.exp(logs[:, 0]), [1 - exact, exact], atol=1e-6)


def test_the_predictive_keeps_its_digits_far_in_the_tail():
    logs = Binary(Probit()).predictive(np.array([[-200.0]]), np.array([[[5.0]]]))
    assert logs[1, 0] == pytest.approx(stats.norm.logcdf(-200 / np.sqrt(26)), rel=1e-6)


@pytest.mark.parametrize("sd", [3, 25])
@pytest.mark.parametrize("behind", [0, 3, 5, 8])
def test_a_rare_class_gets_its_probability_to_a_small_factor(behind, sd):
    """Each of six classes has a score of its own, and one is so many sds behind the rest. With a
    Gumbel added to each score, a class's probability is its chance of the highest."""
    grid = np.linspace(-15 * sd, 15 * sd, 6001)
    noise = np.linspace(-5, 100, 2101)[:, None]
    weights = stats.gumbel_r.pdf(noise) * 0.05
    below = np.sum(weights * stats.norm.cdf(grid - noise, scale=sd), axis=0)
    density = np.sum(weights * stats.norm.pdf(grid - noise, -behind * sd, sd), axis=0)
    exact = np.trapezoid(density * below**5, grid)
    softmax = Softmax(Logistic(), 6, 5)
    logs = softmax.predictive(-behind * sd * softmax.basis[:, :1], sd * np.eye(5)[None])
    assert logs[0, 0] == pytest.approx(np.log(exact), abs=0.7)


@pytest.mark.parametrize("refines", [True, False])
def test_a_class_beyond_the_range_of_floats_keeps_its_log_probability(refines):
    softmax = Softmax(Logistic(), 3, 2, refines=refines)
    logs = softmax.predictive(-2000 * softmax.basis[:, :1], 1e-4 * np.eye(2)[None])
    assert logs[0, 0] == pytest.approx(-2000 - np.log(2), abs=1e-3)


def test_multinomial_predictions_integrate_over_the_posterior():
    X, y = simulated(30, classes=4)
    model = bc.LogisticRegression(Normal(2.0), inference="laplace", random_state=0).fit(X, y)
    draws = model.predict_proba_draws(X[:8], draws=200_000)
    np.testing.assert_allclose(model.predict_proba(X[:8]), draws.mean(axis=0), atol=0.004)


@pytest.mark.parametrize("inference", ["auto", "map", "vi"])
def test_weights_are_repeats(inference):
    X, y = np.array([[-3.0], [50], [-1], [1], [-2], [3]]), np.array([0, 0, 0, 1, 1, 1])
    weights = [3, 0, 1, 2, 1, 1]
    weighted = bc.LogisticRegression(inference=inference).fit(X, y, weights)
    repeated = bc.LogisticRegression(inference=inference).fit(
        X.repeat(weights, 0), y.repeat(weights)
    )
    assert weighted.prior_.scale == pytest.approx(repeated.prior_.scale, rel=1e-9)
    np.testing.assert_allclose(weighted.summary(), repeated.summary(), rtol=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inference", ["auto", "map", "vi", "mcmc"])
def test_a_row_does_not_depend_on_its_batch(inference, classes):
    X, y = simulated(classes=classes)
    model = bc.LogisticRegression(inference=inference, random_state=0).fit(X, y)
    for rows in (1, 3):
        np.testing.assert_allclose(
            model.predict_proba(X[:rows]), model.predict_proba(X[:20])[:rows]
        )


@pytest.mark.slow
def test_draws_by_rows_are_worked_in_blocks():
    model = bc.LogisticRegression(inference=MCMC(), random_state=0).fit(*simulated())
    X = np.random.default_rng(0).normal(size=(200_000, 3))
    tracemalloc.start()
    try:
        model.predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6


def test_a_hessian_summed_in_small_blocks_gives_the_same_fit(monkeypatch):
    X, y = simulated(300, 3, classes=5)
    model = bc.LogisticRegression(Normal(1.0), inference="map")
    whole = model.fit(X, y).summary()
    monkeypatch.setattr("bayesclf._linear.rows.rows._MOST_BLOCK_CELLS", 500)
    np.testing.assert_allclose(model.fit(X, y).summary(), whole, rtol=1e-9)
