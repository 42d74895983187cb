import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import bayesclf as bc
from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.priors import Flat, Normal

X, y = load_diabetes(return_X_y=True, scaled=False)
WIDE = np.random.default_rng(0).normal(1, 1, size=(25, 150))


@pytest.mark.parametrize(
    ("ours", "peer", "data"),
    [
        ({"inference": "ml"}, linear_model.LinearRegression(), (X, y)),
        ({"prior": Normal(0.1), "inference": "map"}, linear_model.Ridge(100), (X, y)),
        ({"prior": Normal(2.0), "noise_scale": 50}, linear_model.Ridge(625), (X, y)),
        ({"prior": Normal(0.5)}, linear_model.Ridge(4), (WIDE, y[:25])),
    ],
)
def test_least_squares_and_ridge(ours, peer, data):
    weights = np.linspace(0.5, 2, len(data[1]))
    model, peer = bc.LinearRegression(**ours).fit(*data, weights), peer.fit(*data, weights)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(model.predict(data[0]), peer.predict(data[0]), rtol=1e-9)


def test_a_flat_prior_gives_the_classical_intervals():
    model = bc.LinearRegression(Flat()).fit(X[:30], y[:30])
    peer = sm.OLS(y[:30], sm.add_constant(X[:30])).fit()
    np.testing.assert_allclose(model.summary()[["lower", "upper"]][:-1], peer.conf_int())
    expected = peer.get_prediction(sm.add_constant(X[30:40])).conf_int(obs=True, alpha=0.2)
    np.testing.assert_allclose(np.transpose(model.predict_interval(X[30:40], 0.8)), expected)


@pytest.mark.parametrize("data", [X[:25, :3] / 20, WIDE])
def test_known_noise_is_a_gaussian_process(data):
    priors = {"prior": Normal(3.0), "intercept_prior": Normal(40.0, loc=100.0), "noise_scale": 50}
    model = bc.LinearRegression(**priors).fit(data[:20], y[:20])
    gram = 9 * data @ data.T + 1600
    seen = gram[:20, :20] + 2500 * np.eye(20)
    assert model.log_evidence().value == pytest.approx(
        stats.multivariate_normal([100] * 20, seen).logpdf(y[:20])
    )
    gain = np.linalg.solve(seen, gram[:20, 20:]).T
    expected = 100 + gain @ (y[:20] - 100), np.sqrt(np.diag(gram[20:, 20:] - gain @ gram[:20, 20:]))
    np.testing.assert_allclose(model.predict_latent(data[20:]), expected)


@pytest.mark.medium
def test_inferred_noise_by_quadrature_and_mcmc():
    data, new = (X[:12, 2:4] - [26, 95], y[:12]), X[12:15, 2:4] - [26, 95]
    exact = bc.LinearRegression(Normal(0.1), random_state=0).fit(*data)
    law = stats.multivariate_normal(cov=0.01 * data[0] @ data[0].T + np.eye(12))
    u, b = np.meshgrid(np.linspace(2, 7, 201), np.linspace(-200, 500, 1401))
    logs = law.logpdf((data[1] - b[..., None]) / np.exp(u)[..., None]) - 12 * u
    assert exact.log_evidence().value == pytest.approx(
        special.logsumexp(logs) + np.log(0.025 * 0.5), abs=1e-4
    )

    chains = bc.LinearRegression(Normal(0.1), inference="mcmc", random_state=0).fit(*data)
    factor = bc.bayes_factor(chains, exact)
    assert factor.log_value == pytest.approx(0, abs=4 * factor.se)
    error = 4 * 2.7 * exact.noise_scale_ / np.sqrt(chains.diagnostics_.ess)  # of a 2.5% quantile
    np.testing.assert_allclose(
        chains.predict_interval(new), exact.predict_interval(new), atol=error
    )

    result = exact.to_arviz()
    coef, intercept, noise = (
        result.posterior[k].values for k in ("coef", "intercept", "noise_scale")
    )
    expected = stats.norm.logpdf(data[1], coef @ data[0].T + intercept[..., None], noise[..., None])
    np.testing.assert_allclose(result.log_likelihood["y"], expected)
    marginal = stats.t(11, exact.coef_[0], exact.summary().sd["x0"] * np.sqrt(9 / 11))
    assert stats.kstest(coef[..., 0].ravel(), marginal.cdf).pvalue > 0.001


@pytest.mark.parametrize("noise", [None, 55.0])
def test_the_default_follows_the_targets_units(noise):
    model = bc.LinearRegression(noise_scale=noise).fit(X, y)
    scaled = bc.LinearRegression(noise_scale=noise and noise * 1e6).fit(X, y * 1e6 + 1e9)
    np.testing.assert_allclose(scaled.coef_, model.coef_ * 1e6, rtol=1e-8)
    change = scaled.log_evidence().value - model.log_evidence().value
    assert change == pytest.approx(-(len(y) - 1) * np.log(1e6))
    again = bc.LinearRegression(model.prior_, noise_scale=noise).fit(X, y)
    np.testing.assert_allclose(again.summary(), model.summary())


def test_dependent_columns_need_a_prior():
    twice = np.hstack([X[:, :1]] * 2)
    with pytest.warns(InferenceWarning, match="'x0', 'x1'"):
        bc.LinearRegression(inference="ml").fit(twice, y)
    with pytest.raises(UnsupportedError, match="'x0', 'x1'"):
        bc.LinearRegression(Flat()).fit(twice, y)
