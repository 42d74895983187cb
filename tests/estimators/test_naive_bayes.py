import tracemalloc

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import sparse, special, stats
from sklearn import naive_bayes as peers
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import bayesclf as bc
from bayesclf.errors import DataWarning, UnsupportedError
from bayesclf.inference import MAP, MCMC
from tests.cases import Grid, rdataset

RNG = np.random.default_rng(0)
y = np.arange(90) % 3
NUMBERS = RNG.normal(y[:, None], 1 + y[:, None], (90, 4))
COUNTS = RNG.poisson(RNG.uniform(0.3, 2, (3, 6))[y])
MIXED = pd.DataFrame(
    {
        "height": NUMBERS[:, 0] * 10 + 170,
        "smokes": COUNTS[:, 0] > 0,
        "town": np.array(list("dcba"))[np.minimum(COUNTS[:, 1], 3)],
        "visits": COUNTS[:, 2],
        "word1": COUNTS[:, 3],
        "word2": COUNTS[:, 4],
    }
)
MIXED.loc[::7, "height"] = MIXED.loc[3::9, "town"] = None
WORDS = {"word1": "multinomial", "word2": "multinomial"}


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("family", "inference", "peer", "X"),
    [
        ("gaussian", "ml", peers.GaussianNB(var_smoothing=0), NUMBERS * (COUNTS[:, :4] > 0)),
        ("multinomial", "ml", peers.MultinomialNB(alpha=0), COUNTS),
        ("multinomial", "map", peers.MultinomialNB(alpha=1), COUNTS),
        ("bernoulli", "map", peers.BernoulliNB(alpha=1), 1 * (COUNTS > 0)),
        ("categorical", "map", peers.CategoricalNB(alpha=1), np.minimum(COUNTS, 2)),
    ],
)
def test_point_estimates_match_scikit_learn(family, inference, peer, X, container):
    weights = np.linspace(0.5, 2, 90)
    ours = bc.NaiveBayes(family, concentration=2, inference=inference).fit(container(X), y, weights)
    expected = peer.fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(container(X)), expected, atol=1e-9)


def gaussian_evidence(x, column):
    center, within = column.mean(), (column[:5].var() + column[5:].var()) / 2

    def log_joint(mean, u):
        sd = np.exp(u / 2)
        prior = stats.invgamma.logpdf(sd**2, 1.5, scale=0.25 * within) + u
        prior += stats.norm.logpdf(mean, center, sd / np.sqrt(0.1 * within / column.var()))
        return prior + sum(stats.norm.logpdf(v, mean, sd) for v in x)

    return Grid(log_joint, np.linspace(-30, 30, 1201), np.linspace(-6, 9, 151)).log_evidence


def poisson_evidence(x, column):
    def log_joint(u):
        prior = stats.gamma.logpdf(np.exp(u), 1.5, scale=column.mean() / 1.5) + u
        return prior + sum(stats.poisson.logpmf(v, np.exp(u)) for v in x)

    return Grid(log_joint, np.linspace(-20, 5, 2001)).log_evidence


def multinomial_evidence(x, column):
    def log_joint(u):
        p = special.expit(u)
        prior = stats.beta.logpdf(p, 1.5, 1.5) + np.log(p * (1 - p))
        return prior + sum(stats.binom.logpmf(a, a + b, p) for a, b in x)

    return Grid(log_joint, np.linspace(-15, 15, 2001)).log_evidence


@pytest.mark.parametrize(
    ("family", "X", "evidence"),
    [
        ("gaussian", NUMBERS[:13, 0], gaussian_evidence),
        ("poisson", COUNTS[:13, 0], poisson_evidence),
        ("multinomial", COUNTS[:13, :2] + [0, 2], multinomial_evidence),
    ],
)
def test_exact_matches_quadrature(family, X, evidence):
    labels, seen, new = np.arange(12) < 5, X[:12], X[12:]
    model = bc.NaiveBayes(family, concentration=1.5).fit(seen.reshape(12, -1), labels)
    before = np.array([evidence(seen[labels == k], seen) for k in (0, 1)])
    after = np.array([evidence([*seen[labels == k], *new], seen) for k in (0, 1)])
    assert model.log_evidence().value == pytest.approx(
        before.sum() + special.betaln(8, 6), abs=1e-5
    )
    expected = special.softmax(after - before + np.log([8, 6]))
    np.testing.assert_allclose(model.predict_proba(new.reshape(1, -1))[0], expected, atol=1e-5)


def sd_of_one_draw(exact):
    """The Monte Carlo error of log p(class | row) from one posterior draw, by the delta method.

    A factor's likelihood L has E[L^2] / E[L]^2 = p(x | the data and x) / p(x | the data). The sd of
    draws would not do: for an outlying row L is so skewed that 4,000 of them miss most of it.
    """
    before, variance = exact._predictor.contributions(exact._matrix(MIXED)), []
    for i in range(len(y)):
        again = clone(exact).set_params(families=exact.families_)
        again.fit(pd.concat([MIXED, MIXED.iloc[[i, i, i]]]), [*y, 0, 1, 2])
        gain = again._predictor.contributions(again._matrix(MIXED.iloc[[i]]))[0] - before[i]
        factors = np.add.reduceat(gain[:, :6], range(5), axis=1)  # the two words are one factor
        variance.append(np.expm1(factors).sum(axis=1) + 1 / np.bincount(y))
    slopes = np.eye(3) - exact.predict_proba(MIXED)[:, None, :]
    return np.sqrt(np.einsum("nck,nk->nc", slopes**2, variance))


@pytest.mark.slow
def test_every_family_by_mcmc_and_by_the_generic_map():
    exact = bc.NaiveBayes(WORDS, concentration=2, random_state=0).fit(MIXED, y)
    assert list(exact.families_.values())[:4] == ["gaussian", "bernoulli", "categorical", "poisson"]
    chains = bc.NaiveBayes(WORDS, concentration=2, inference=MCMC(), random_state=0).fit(MIXED, y)
    error = 4 / np.sqrt(chains.diagnostics_.ess)
    assert np.all(
        np.abs(chains.summary().estimate - exact.summary().estimate) < error * exact.summary().sd
    )
    gap = np.abs(chains.predict_log_proba(MIXED) - exact.predict_log_proba(MIXED))
    assert np.all(gap < error * sd_of_one_draw(exact))
    factor = bc.bayes_factor(chains, exact)
    assert factor.log_value == pytest.approx(0, abs=4 * factor.se)

    closed, generic = (
        bc.NaiveBayes(WORDS, concentration=2, inference=MAP(backend=b)).fit(MIXED, y)
        for b in ("auto", "numpyro")
    )
    np.testing.assert_allclose(generic.summary(), closed.summary(), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_the_program_on_real_rows_is_the_joint_density():
    X = MIXED.drop(columns="height")
    model = bc.NaiveBayes(WORDS, concentration=2, inference="map").fit(X, y)
    with jax.enable_x64(True):
        value = float(
            log_density(model.numpyro_model(), (X, y), {}, model._predictor.estimate())[0]
        )
    assert value == pytest.approx(-model.diagnostics_.objective)
    drawn = Predictive(bc.NaiveBayes(WORDS).fit(MIXED, y).numpyro_model(), num_samples=2)
    assert drawn(jax.random.PRNGKey(0), rows=5)["x_gaussian_mean"].shape == (2, 5, 1)


@pytest.mark.parametrize("inference", ["ml", "map", "exact"])
def test_a_gap_a_new_level_and_a_constant_are_ignored(inference):
    def proba(X, new):
        return bc.NaiveBayes(inference=inference).fit(X, y).predict_proba(new)

    X = MIXED[["height", "town"]]
    without = proba(X[["height"]], X[["height"]])
    np.testing.assert_allclose(proba(X, X.assign(town=None)), without)
    with pytest.warns(DataWarning, match="'town'.*'z'"):
        np.testing.assert_allclose(proba(X, X.assign(town="z")), without)
    odd = {"constant": 0.1, "empty": np.nan, "word": "same"}
    np.testing.assert_allclose(
        proba(X.assign(**odd), X.assign(**odd | {"constant": 9.0})), proba(X, X)
    )
    np.testing.assert_allclose(
        proba(X.assign(height=X.height * 1e7), X.assign(height=X.height * 1e7)), proba(X, X)
    )


@pytest.mark.parametrize("inference", ["ml", "map", "exact"])
@pytest.mark.filterwarnings("ignore:Column .* far outside")
def test_a_class_of_one_row_and_an_impossible_row(inference):
    X = pd.DataFrame({"a": list("uuv"), "b": list("ssst"[1:]), "c": [1.0, 2.0, 5.0]})
    model = bc.NaiveBayes(inference=inference).fit(X, [0, 0, 1])
    logs = model.predict_log_proba(
        pd.DataFrame({"a": ["u", "u"], "b": ["t", "t"], "c": [None, 1e200]})
    )
    assert np.isfinite(logs).all()
    if inference == "ml":  # one impossible cell under each class, so the priors decide
        np.testing.assert_allclose(np.exp(logs[0]), [2 / 3, 1 / 3])


@pytest.mark.medium
@pytest.mark.parametrize("inference", ["ml", "exact"])
@pytest.mark.filterwarnings("ignore:There is no interval")
def test_a_row_at_a_time_ends_as_the_batch(inference):
    X, labels = MIXED.iloc[np.argsort(-y, kind="stable")], np.array(list("xyz"))[np.sort(y)[::-1]]
    options = {
        "families": WORDS | {"visits": "poisson", "town": "categorical"},
        "inference": inference,
        "random_state": 0,
    }
    batch, stream = bc.NaiveBayes(**options).fit(X, labels), bc.NaiveBayes(**options)
    for row in range(len(X)):
        stream.partial_fit(X[row : row + 1], labels[row : row + 1])
        assert np.isfinite(stream.predict_proba(X[: row + 1])).all()
    np.testing.assert_allclose(stream.predict_proba(X), batch.predict_proba(X), atol=1e-12)
    pd.testing.assert_frame_equal(stream.summary(), batch.summary())
    np.testing.assert_allclose(*(m.to_arviz(draws=8).log_likelihood["y"] for m in (stream, batch)))


@pytest.mark.medium
@pytest.mark.parametrize("inference", ["map", "exact", "laplace"])
def test_explain_sums_to_the_log_odds(inference):
    model = bc.NaiveBayes(WORDS, concentration=2, inference=inference, random_state=0).fit(MIXED, y)
    shares, logs = model.explain(MIXED, 2, 0), model.predict_log_proba(MIXED)
    np.testing.assert_allclose(shares.sum(axis=1), logs[:, 2] - logs[:, 0], atol=1e-10)
    assert (shares.height[MIXED.height.isna()] == 0).all()
    np.testing.assert_allclose(
        model.explain(MIXED).sum(axis=1), np.diff(np.sort(logs))[:, -1], atol=1e-10
    )


def test_sampled_rows_follow_the_fit():
    model = bc.NaiveBayes(WORDS, concentration=2, inference="map").fit(MIXED, y)
    X, labels = model.sample(20_000, random_state=0)
    assert list(X) == list(MIXED)
    before = model.summary()
    after = bc.NaiveBayes(model.families_, inference="ml").fit(X, labels).summary()
    assert np.all(np.abs(after.estimate - before.estimate) < 4 * after.sd)


def test_loo_is_of_the_label_given_the_row():
    X, labels = MIXED[["smokes", "town"]].fillna("a"), y > 0
    result = bc.NaiveBayes(random_state=0).fit(X, labels).to_arviz()
    folds = [(np.delete(np.arange(90), i), [i]) for i in range(90)]
    refits = [
        bc.NaiveBayes().fit(X.iloc[a], labels[a]).predict_log_proba(X.iloc[b])[0, int(labels[b[0]])]
        for a, b in folds
    ]
    weights = np.exp(-result.log_likelihood["y"].values.reshape(-1, 90))
    error = 4 * weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(len(weights))
    assert np.all(np.abs(-np.log(weights.mean(axis=0)) - refits) < error)
    rival = bc.LogisticRegression(random_state=0).fit(X, labels)
    assert len(az.compare({"joint": result, "conditional": rival.to_arviz()})) == 2


def test_bayes_factors_need_the_same_joint():
    model = bc.NaiveBayes().fit(NUMBERS, y)
    for other in (bc.LogisticRegression().fit(NUMBERS, y), bc.NaiveBayes().fit(NUMBERS[:, :2], y)):
        with pytest.raises(UnsupportedError, match="jointly"):
            bc.bayes_factor(model, other)
    with pytest.raises(UnsupportedError, match="different data"):
        bc.bayes_factor(model, bc.NaiveBayes().fit(2 * NUMBERS, y))


def test_prior_predictive_favours_no_class():
    proba = bc.prior_predictive(bc.NaiveBayes(), MIXED, random_state=0).prior_predictive[
        "probability"
    ]
    assert np.all(np.abs(proba.mean("draw") - 0.5) < 4 * 0.5 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("package", "item", "target", "least"),
    [("modeldata", "penguins", "species", 0.95), ("modeldata", "credit_data", "Status", 0.73)],
)
def test_raw_tables(package, item, target, least):
    table = rdataset(package, item)
    assert (
        cross_val_score(bc.NaiveBayes(), table.drop(columns=target), table[target]).mean() > least
    )


@pytest.mark.parametrize("family", ["multinomial", "bernoulli", "poisson", "gaussian"])
def test_a_sparse_matrix_stays_sparse(family):
    X = sparse.random_array((20_000, 47_000), density=2e-4, rng=RNG, format="csr").sign()
    tracemalloc.start()
    try:
        proba = bc.NaiveBayes(family).fit(X, np.arange(20_000) % 2).predict_proba(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(proba).all()
    assert peak < 100e6  # dense, it would be 7.5 GB


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"families": "normal"}, "Unknown family 'normal'"),
        ({"families": {"weight": "gaussian"}}, "'weight'.*'height'"),
        ({"families": {"visits": "bernoulli"}}, "'visits' is bernoulli"),
        ({"families": {"town": "poisson"}}, "'town' should hold numbers"),
        ({"class_prior": [0.5, 0.5]}, "class_prior"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        bc.NaiveBayes(**options).fit(MIXED, y)


def test_a_distant_class_does_not_blur_the_others():
    X = RNG.normal(np.array([0, 4, 1000])[y])[:, None]
    assert bc.NaiveBayes().fit(X, y).predict_proba([[0]])[0, 0] > 0.99


@pytest.mark.slow
def test_long_documents_under_mcmc():
    X = RNG.multinomial(40, np.full(20, 0.05), 10)
    new = RNG.multinomial(400, np.full(20, 0.05), 30)
    exact, chains = (
        bc.NaiveBayes("multinomial", inference=name, random_state=0).fit(X, np.arange(10) % 2)
        for name in ("exact", "mcmc")
    )
    odds = special.logit(chains.predict_proba_draws(new)[..., 1].clip(1e-15, 1 - 1e-15))
    error = 4 * odds.std(axis=0) / np.sqrt(chains.diagnostics_.ess)
    assert np.all(np.abs(chains.decision_function(new) - exact.decision_function(new)) < error)


def test_a_stream_may_start_with_a_gap_in_a_text_column():
    model = bc.NaiveBayes().partial_fit(MIXED[["town"]][3:4], [0]).partial_fit(MIXED[["town"]], y)
    assert model.families_ == {"town": "categorical"}
