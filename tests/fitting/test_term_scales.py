"""The default prior: a scale for each term, under heavy tails."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, stats
from sklearn import datasets
from sklearn.base import clone

import bayesclf as bc
from bayesclf._linear.scales.tails import Cavity, Mixture
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.columns import Numeric
from bayesclf._linear.terms.factor import AgainstFirst
from bayesclf.priors import Normal, TermScales
from tests.cases import rdataset, simulated

ignore_unseen = pytest.mark.filterwarnings("ignore:Column .* has levels not seen")


def rare(seed, rows, share, columns, levels=None):
    """An effect of 2 in a few rows, beside weak columns. Gives its name too."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    exposed = rng.random(rows) < share
    y = -1.5 + 2 * exposed + X @ (0.1 * (-1.0) ** np.arange(columns)) + rng.logistic(size=rows) > 0
    if levels is None:
        return X.assign(exposed=1.0 * exposed), y, "exposed"
    common = np.array(list("abcdefghijk"))[rng.integers(levels - 1, size=rows)]
    return X.assign(kind=np.where(exposed, "rare", common)), y, "kind[rare]"


@pytest.mark.medium
@pytest.mark.parametrize("levels", [None, 4, 12])
@pytest.mark.parametrize("size", [(1000, 0.03, 20), (300, 0.06, 10)])
def test_a_rare_strong_effect_is_covered_and_so_are_the_weak_ones(size, levels):
    strong, weak = [], []
    for seed in range(400):
        X, y, name = rare(seed, *size, levels)
        table = bc.LogisticRegression().fit(X, y).summary()
        others, truth = table.filter(regex="^x", axis=0), 0.1 * (-1.0) ** np.arange(size[2])
        strong.append(table.lower[name] < 2 < table.upper[name])
        weak.append(np.mean((others.lower < truth) & (truth < others.upper)))
    assert np.mean(strong) >= 0.85
    assert np.mean(weak) >= 0.93


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_the_risk_of_the_exposed_is_near_their_rate(container):
    gaps = []
    for seed in range(10):
        X, y, _ = rare(seed, 1000, 0.03, 20)
        risk = bc.LogisticRegression().fit(container(X), y).predict_proba(container(X))[:, 1]
        gaps.append(np.mean((y - risk)[X.exposed == 1]))
    assert abs(np.mean(gaps)) < 0.08  # one common scale leaves 0.3


def test_a_rare_effect_survives_in_regression():
    X, _, _ = rare(0, 1000, 0.03, 20)
    y = X.exposed + np.random.default_rng(1).normal(size=1000)
    ours, plain = (bc.LinearRegression(inference=e).fit(X, y).coef_[-1] for e in ("auto", "ml"))
    assert ours == pytest.approx(plain, rel=0.1)


@pytest.mark.medium
@pytest.mark.parametrize("apart", [0.1, 0.3])
def test_neither_of_two_correlated_columns_wins_by_chance(apart):
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 8))
        X[:, 1] = X[:, 0] + apart * X[:, 1]
        row = (
            bc.LinearRegression()
            .fit(X, X[:, 0] + X[:, 1] + rng.normal(size=150))
            .summary()
            .loc["x0"]
        )
        covered.append(row.lower < 1 < row.upper)
    assert np.mean(covered) >= 0.85


def test_one_weights_variance_and_evidence_by_quadrature():
    cavity, scale = Cavity(np.array([9.0]), np.array([12.0**2]), 1), 0.3

    def moment(power):
        def integrand(u):
            v = np.exp(u)
            fit = stats.norm.pdf(12 / 9, 0, np.sqrt(v + 1 / 9)) / stats.norm.pdf(12 / 9, 0, 1 / 3)
            return v ** (power + 1) * fit * stats.invgamma.pdf(v, 1.5, scale=0.5 * scale**2)

        return integrate.quad(integrand, -12, 20, points=[-3, 0])[0]

    multipliers, evidence = Mixture(Terms((Numeric(0, 1),))).posterior(cavity, scale)
    assert evidence == pytest.approx(np.log(moment(0)), abs=1e-4)
    assert (scale * multipliers[0]) ** 2 == pytest.approx(moment(1) / moment(0), rel=1e-4)


@pytest.mark.medium
def test_a_factors_variances_and_evidence_by_importance_sampling():
    rng, estimates, scale = np.random.default_rng(0), np.array([0.1, -0.3, 1.5]), 0.4
    half_df = (3 - 1.5 / (1 + (4 / 30) ** 4)) / 2
    shared = stats.invgamma.rvs(1.5, scale=0.5, size=(400_000, 1), random_state=rng)
    variances = (
        scale**2
        * shared
        * stats.invgamma.rvs(half_df, scale=0.75, size=(400_000, 3), random_state=rng)
    )
    fits = stats.norm.pdf(estimates, 0, np.sqrt(variances + 0.25)) / stats.norm.pdf(
        estimates, 0, 0.5
    )
    weights = fits.prod(axis=1)
    weighted = weights[:, None] * variances / weights.mean()
    cavity = Cavity(np.full(3, 4.0), (4 * estimates) ** 2, 1)
    multipliers, evidence = Mixture(Terms((AgainstFirst(0, 3),))).posterior(cavity, scale)
    assert evidence == pytest.approx(
        np.log(weights.mean()), abs=4 * stats.sem(weights) / weights.mean()
    )
    assert np.all(
        np.abs((scale * multipliers) ** 2 - weighted.mean(axis=0)) < 4 * stats.sem(weighted)
    )


@ignore_unseen
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("levels", ["ab", "abcde"])
def test_the_order_of_levels_changes_no_prediction(levels, classes):
    X, y = simulated(120, 2, classes)
    kind = np.array(list(levels))[(y + np.arange(120) ** 2 // 7) % len(levels)]
    new = pd.DataFrame({"x": 0.5, "kind": [*levels, "new"]})
    one, other = (
        bc.LogisticRegression().fit(
            pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(kind, order)}), y
        )
        for order in (list(levels), list(levels)[::-1])
    )
    np.testing.assert_allclose(one.predict_proba(new), other.predict_proba(new), atol=1e-5)
    scores = one.predict_latent(new)[0].reshape(len(new), -1)
    np.testing.assert_allclose(one.coef_.T[1:], scores[1:-1] - scores[0], atol=1e-10)
    np.testing.assert_allclose(one.intercept_ + 0.5 * one.coef_[:, 0], scores[0], atol=1e-10)


def test_two_levels_fit_as_a_column_of_zeros_and_ones():
    X, y, _ = rare(0, 300, 0.2, 3)
    numbers = bc.LogisticRegression().fit(X, y).summary()
    words = bc.LogisticRegression().fit(X.assign(exposed=np.where(X.exposed, "yes", "no")), y)
    np.testing.assert_allclose(words.summary(), numbers, atol=1e-3)


def test_an_unseen_state_is_less_certain_than_a_known_one():
    table = rdataset("modeldata", "mlc_churn")
    X, y = table.drop(columns="churn"), table.churn
    model = bc.LogisticRegression().fit(X[X.state != "WV"], y[X.state != "WV"])
    rows = X.iloc[[0] * 51].assign(state=sorted(set(X.state)))
    with pytest.warns(bc.errors.DataWarning, match="a new level"):
        sd = model.predict_latent(rows)[1]
    assert sd[rows.state == "WV"] > np.quantile(sd, 0.75)


def test_nothing_jumps_at_three_thousand_levels():
    def sd(levels):
        rng, group = np.random.default_rng(0), np.arange(4 * levels) // 4
        x, effects = rng.normal(size=(2, 3100))[:, group]
        X = pd.DataFrame({"x": x, "group": pd.Categorical(group)})
        model = bc.LogisticRegression().fit(X, 0.5 * x + effects + rng.logistic(size=len(x)) > 0)
        assert not model.diagnostics_.notes
        return model.summary().sd["x"]

    assert sd(3100) == pytest.approx(sd(2900), rel=0.1)


@pytest.mark.medium
def test_a_column_beside_a_factor_of_many_levels_is_covered():
    covered, group = [], np.arange(1500) // 10
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.normal(size=1500), "group": pd.Categorical(group)})
        y = X.x + rng.normal(size=150)[group] + rng.logistic(size=1500) > 0
        row = bc.LogisticRegression().fit(X, y).summary().loc["x"]
        covered.append(row.lower < 1 < row.upper)
    assert np.mean(covered) >= 0.9


def test_one_more_row_of_digits_changes_little():
    X, y = datasets.load_digits(return_X_y=True)
    X, y = X[(y == 3) | (y == 8)], y[(y == 3) | (y == 8)]
    order = np.random.default_rng(0).permutation(len(y))
    fits = [bc.LogisticRegression().fit(X[order[:n]], y[order[:n]]) for n in range(98, 110)]
    assert np.abs(np.diff(np.log([np.linalg.norm(fit.coef_) for fit in fits]))).max() < 0.3


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_draws_and_intervals_are_of_one_distribution(classes):
    """Also where much of it is the doubt about the scale."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(140, 20))
    y = np.argmax(X @ rng.normal(size=(20, classes)) + rng.gumbel(size=(140, classes)), axis=1)
    model, new = bc.LogisticRegression(random_state=0).fit(X[:100], y[:100]), X[100:]
    assert model.prior_.spread > 0.25
    assert not model.diagnostics_.notes
    draws = model.predict_proba_draws(new, 20_000)
    error = 4 * 0.5 / np.sqrt(len(draws))
    np.testing.assert_allclose(draws.mean(axis=0), model.predict_proba(new), atol=error)
    lower, upper = model.predict_proba_interval(new, 0.8)
    has_digits = upper < 1 - 1e-9
    for outside in (draws < lower, draws > upper):
        assert outside[:, has_digits].mean() == pytest.approx(0.1, abs=0.01)
    table = model.summary(prob=0.8).iloc[1 if classes == 2 else 3 :]
    coef = model.to_arviz(log_likelihood=False).posterior["coef"].values.reshape(4000, -1)
    assert np.mean(coef < table.lower.to_numpy()) == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose(coef.std(axis=0), table.sd, rtol=0.12)


@pytest.mark.medium
def test_a_stretch_touches_the_probabilities_alone():
    X, y = datasets.load_wine(return_X_y=True)
    model = bc.LogisticRegression(random_state=0).fit(X, y)
    assert "stretches" in model.diagnostics_.notes[0]
    draws = model.predict_proba_draws(X)
    own = np.arange(len(y)), y
    assert np.mean(1 - model.predict_proba(X)[own]) < 0.7 * np.mean(1 - draws.mean(axis=0)[own])
    sampled = bc.LogisticRegression(model.prior_, inference="mcmc", random_state=0).fit(X, y)
    ours, exact = model.summary(), sampled.summary()
    assert np.abs((ours.estimate - exact.estimate) / exact.sd).max() < 0.25


def test_ordinary_data_are_not_stretched():
    table = rdataset("DAAG", "spam7")  # whose outliers are predicted very badly
    for X, y in (simulated(), (table.drop(columns="yesno"), table.yesno)):
        assert not bc.LogisticRegression().fit(X, y).diagnostics_.notes


@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(),
        bc.LogisticRegression(link="probit"),
        bc.LogisticRegression(link="probit", kernel=bc.kernels.RBF(0.3)),
        bc.LogisticRegression({"size[2]": Normal(0.3)}, fit_intercept=False),
        bc.LinearRegression(),
        bc.LinearRegression(noise_scale=0.3),
    ],
    ids=repr,
)
def test_prior_and_inference_repeat_a_fit(model):
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    X = X.assign(size=pd.Categorical(np.digitize(X.iloc[:, 0], [5, 6, 7])))
    first = clone(model).fit(X, y)
    again = clone(model).set_params(prior=first.prior_, inference=first.inference_).fit(X, y)
    for one, other in zip(first.predict_latent(X), again.predict_latent(X), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-3)


def test_term_scales_are_per_sd_even_of_two_values():
    X, y, _ = rare(0, 200, 0.1, 1)
    ours = bc.LogisticRegression(TermScales(0.5, pd.Series({"exposed": 3.0}))).fit(X, y)
    stated = {"x0": Normal(0.5 / X.x0.std(ddof=0)), "exposed": Normal(1.5 / X.exposed.std(ddof=0))}
    np.testing.assert_allclose(ours.summary(), bc.LogisticRegression(stated).fit(X, y).summary())


def test_a_list_of_priors_must_match_the_binary_models():
    with pytest.raises(ValueError, match="list of 2, but this fit has 3"):
        bc.LogisticRegression([Normal(), Normal()], link="probit").fit(*simulated(classes=3))


def test_weak_is_a_standardised_normal():
    X, y = simulated()
    model = bc.LogisticRegression("weak").fit(X, y)
    assert model.prior_ == Normal(2.5, standardize=True)
    assert model.summary().equals(bc.LogisticRegression(model.prior_).fit(X, y).summary())


@pytest.mark.parametrize("noise", [1e-3, 1.0])
@pytest.mark.parametrize("known", [False, True])
def test_weak_in_regression_is_in_sds_of_the_outcome(known, noise):
    X, _ = simulated(200)
    y = 700 * (X @ [1, -2, 0] + noise * np.random.default_rng(5).normal(size=200))
    model = bc.LinearRegression("weak", noise_scale=700 * noise if known else None).fit(X, y)
    in_units_of_y = model.prior_.scale * (1 if known else model.noise_scale_)
    assert in_units_of_y == pytest.approx(2.5 * y.std(), rel=0.02)


def test_large_columns_beside_many_words_leave_the_words_their_prior():
    rng = np.random.default_rng(0)
    words = sparse.random_array((300, 1000), density=0.02, rng=rng, format="csr")
    y = words[:, :200].sum(axis=1) - words[:, 200:400].sum(axis=1) > 0
    both = sparse.hstack([words, rng.normal(size=(300, 3)) * [20, 50, 100]], "csr")
    alone, beside = (bc.LogisticRegression().fit(X, y).coef_[0, :1000] for X in (words, both))
    assert beside @ alone / (alone @ alone) > 0.7  # in one shared unit, it would be near zero
