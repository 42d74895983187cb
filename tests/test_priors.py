import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.priors import Flat, Jeffreys, Normal, StudentT
from tests.cases import SEP, rdataset, simulated


def mode(energy, size):
    return optimize.minimize(energy, np.zeros(size), tol=1e-10).x


def test_priors_by_name_with_means_and_a_centred_intercept():
    table = rdataset("MASS", "birthwt")
    prior = {
        "smoke": Normal(0.3, loc=0.7),
        "race": Normal(0.5),
        "race[3]": Flat(),
        "lwt": StudentT(0.4, df=3, loc=-0.1, standardize=True),
        "*": Normal(0.8, standardize=True),
    }
    centred = Normal(0.2, loc=-1.0, standardize=True)
    model = bc.LogisticRegression(
        prior, intercept_prior=centred, categorical="race", inference="map"
    )
    model.fit(table[["smoke", "race", "lwt", "ht"]], table.low)
    X = np.column_stack([table.smoke, table.race == 2, table.race == 3, table.lwt, table.ht])
    unit = np.array([1, 1, 1, X[:, 3].std(), 1])

    def energy(v):
        fits = special.log_expit(
            (2 * table.low.to_numpy() - 1) * (v[5] + (X - X.mean(0)) / unit @ v[:5])
        )
        normal = stats.norm.logpdf(v[[0, 1, 4, 5]], [0.7, 0, 0, -1], [0.3, 0.5, 0.8, 0.2])
        return -fits.sum() - normal.sum() - stats.t.logpdf(v[3], 3, -0.1, 0.4)

    v = mode(energy, 6)
    np.testing.assert_allclose(model.coef_[0], v[:5] / unit, atol=1e-5)
    assert model.intercept_[0] == pytest.approx(v[5] - X.mean(0) @ model.coef_[0], abs=1e-5)


def test_an_unknown_name_lists_the_known_ones():
    X = pd.DataFrame({"dose": [1, 2, 3, 4], "site": list("abab")})
    with pytest.raises(ValueError, match=r"'dosage'.*'dose', 'site', 'site\[b\]'"):
        bc.LogisticRegression({"dosage": Normal(1.0)}).fit(X, [0, 1, 1, 0])


def test_prior_underscore_reproduces_the_fit():
    X, y = simulated()
    model = bc.LogisticRegression({"x1": Normal(0.1, loc=1.0)}).fit(X, y)
    assert "scales were learned" in repr(model.summary())
    again = bc.LogisticRegression(model.prior_).fit(X, y).summary()
    np.testing.assert_allclose(again, model.summary(), atol=1e-6)
    assert "scales were learned" not in repr(again)


@pytest.mark.parametrize("counts", [[[4, 0], [1, 3]], [[3, 0, 2], [1, 4, 2]]])
@pytest.mark.medium
def test_firth_adds_a_half_to_each_cell_of_a_saturated_table(counts):
    counts = np.array(counts)
    x, y = np.indices(counts.shape).reshape(2, -1)
    model = bc.LogisticRegression(Jeffreys(), inference="map").fit(x[:, None], y, counts.ravel())
    expected = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), expected, atol=1e-7)


@pytest.mark.medium
def test_jeffreys_for_probit_uses_the_fisher_information():
    Z = np.column_stack([np.ones(4), SEP[0]])

    def energy(v):
        f = Z @ v
        weights = stats.norm.pdf(f) ** 2 / (stats.norm.cdf(f) * stats.norm.sf(f))
        volume = np.linalg.slogdet(Z.T * weights @ Z)[1] / 2
        return -stats.norm.logcdf((2 * SEP[1] - 1) * f).sum() - volume

    model = bc.LogisticRegression(Jeffreys(), link="probit", inference="map").fit(*SEP)
    np.testing.assert_allclose(model.summary().estimate, mode(energy, 2), atol=1e-5)


@pytest.mark.medium
def test_student_t_on_many_classes():
    X, y = simulated(80, 2, classes=3)

    def energy(v):
        logs = special.log_softmax(X @ v[:6].reshape(3, 2).T + [0, *v[6:]], axis=1)
        return -logs[np.arange(80), y].sum() - stats.t.logpdf(v[:6], 4, 0, 0.5).sum()

    point = bc.LogisticRegression(StudentT(0.5), inference="map").fit(X, y)
    np.testing.assert_allclose(point.coef_.ravel(), mode(energy, 8)[:6], atol=1e-5)
    gaussian = bc.LogisticRegression(StudentT(0.5), inference="laplace").fit(X, y)
    np.testing.assert_allclose(gaussian.summary(), point.summary(), atol=2e-3)


@pytest.mark.medium
def test_prior_predictive_has_the_priors_spread():
    X = pd.DataFrame({"a": [0.0, 10, 50], "b": ["u", "v", "v"]})
    centred = Normal(1.5, loc=-1.0, standardize=True)
    model = bc.LogisticRegression(Normal(0.5, standardize=True), intercept_prior=centred)
    result = bc.prior_predictive(model, X, draws=4000, random_state=0)
    proba, labels = (result.prior_predictive[name].values[0] for name in ("probability", "y"))
    spread = np.sqrt(1.5**2 + 0.25 * ((20 / X.a.std(ddof=0)) ** 2 + (2 / 3) ** 2))
    assert stats.kstest(special.logit(proba[:, 0]), stats.norm(-1, spread).cdf).pvalue > 0.001
    assert abs(np.mean(labels - proba)) < 4 * 0.5 / np.sqrt(labels.size)
    assert list(result.prior["feature"].values) == ["a", "b[v]"]


@pytest.mark.slow
def test_prior_predictive_of_other_models():
    def program(X, y=None):
        p = numpyro.sample("p", dist.Dirichlet(np.ones(3)))
        numpyro.sample("y", dist.Categorical(p * np.ones((len(X), 1))), obs=y)

    X, options = simulated(5)[0], {"draws": 7, "n_classes": 3}
    for model in (
        bc.LogisticRegression(intercept_prior=Normal(1.0)),
        bc.NumPyroClassifier(program),
    ):
        proba = bc.prior_predictive(model, X, **options).prior_predictive["probability"]
        assert proba.shape == (1, 7, 5, 3)
        np.testing.assert_allclose(proba.sum("class"), 1)
    coin = bc.prior_predictive(bc.BetaBinomial(2, 6), 4, random_state=0)
    assert stats.kstest(coin.prior["p"].values[0], stats.beta(2, 6).cdf).pvalue > 0.001
    assert coin.prior_predictive["y"].shape == (1, 1000, 4)


def test_prior_predictive_names_an_improper_prior():
    with pytest.raises(UnsupportedError, match="'intercept', 'x1'"):
        bc.prior_predictive(bc.LogisticRegression({"x1": Flat()}), simulated()[0])
