"""Naive Bayes as a model of x: its density, and rows without a label."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.datasets import load_digits, load_iris
from sklearn.naive_bayes import GaussianNB

import bayesclf as bc
from bayesclf._naive_bayes.unlabelled import automatic
from bayesclf.errors import UnsupportedError

rng = np.random.default_rng(0)
y = rng.integers(2, size=200)
BITS = 1.0 * (
    rng.random((200, 5)) < np.array([[0.2, 0.3, 0.8, 0.5, 0.3], [0.8, 0.7, 0.3, 0.5, 0.6]])[y]
)
KNOWN = np.arange(200) < 12
SOME = np.where(KNOWN, np.array(["no", "yes"])[y], None)


def test_the_density_has_its_closed_form():
    X, y = load_iris(return_X_y=True)
    peer = GaussianNB(var_smoothing=0).fit(X, y).predict_joint_log_proba(X)
    found = bc.NaiveBayes(inference="ml").fit(X, y).score_samples(X)
    np.testing.assert_allclose(found, special.logsumexp(peer, axis=1))


@pytest.mark.parametrize("family", ["multinomial", "poisson", "bernoulli"])
def test_the_exact_density_is_a_ratio_of_evidences(family):
    def fitted(X, y):
        return bc.NaiveBayes(family).fit(X, y)

    X = BITS * (1 if family == "bernoulli" else 3)
    new = X[:1] if family != "poisson" else X.mean(axis=0, keepdims=True)  # which keeps the prior
    more = [fitted(np.vstack([X, new]), [*y, k]).log_evidence().value for k in (0, 1)]
    model = fitted(X, y)
    assert model.score_samples(new) == pytest.approx(
        special.logsumexp(more) - model.log_evidence().value
    )


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
def test_map_with_unlabelled_rows_is_em(family):
    weights = 1 + np.arange(200) % 2
    shares = np.eye(2)[y] * KNOWN[:, None]
    for _ in range(3000):
        counted = shares * weights[:, None]
        ones, totals = counted.T @ BITS + 1, counted.sum(axis=0)
        if family == "bernoulli":
            cells = stats.bernoulli.logpmf(BITS[:, None], ones / (totals[:, None] + 2)).sum(axis=2)
        else:
            cells = BITS @ np.log(ones.T / ones.sum(axis=1))
        proba = special.softmax(cells + np.log(totals + 2), axis=1)
        shares = np.where(KNOWN[:, None], np.eye(2)[y], proba)
    options = {
        "concentration": 2,
        "class_concentration": 3,
        "unlabelled": "use",
        "inference": "map",
    }
    model = bc.NaiveBayes(family, **options).fit(sparse.csr_array(BITS), SOME, weights)
    np.testing.assert_allclose(model.predict_proba(BITS), proba, atol=1e-5)
    assert model.check().ok
    assert np.all(np.diff(model.diagnostics_.history) < 1e-9)


@pytest.mark.medium
def test_em_and_the_program_find_one_mode_on_a_mixed_table():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "size": rng.normal(50 + 2 * y),
            "count": rng.poisson(1 + 2 * y),
            "kind": np.array([*"abc"])[rng.binomial(2, 0.3 + 0.4 * y)],
        }
    ).mask(rng.random((200, 3)) < 0.1)
    em, generic = (
        bc.NaiveBayes(
            {"count": "poisson"}, concentration=2, unlabelled="use", inference=engine
        ).fit(table, SOME)
        for engine in ("map", bc.inference.MAP(backend="numpyro"))
    )
    np.testing.assert_allclose(em.predict_proba(table), generic.predict_proba(table), atol=1e-5)
    assert (em.diagnostics_.solver, generic.diagnostics_.solver) == ("em", "lbfgs+newton")


MEANS = np.array([[0.0, 0.0], [2.0, 1.5]])


def overlapping(rng):
    labels = np.r_[np.arange(12) % 2, rng.integers(2, size=188)]
    return rng.normal(MEANS[labels]), np.where(KNOWN, labels, np.nan)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:These draws")
def test_the_samplers_intervals_cover():
    model = bc.NaiveBayes(
        unlabelled="use", inference=bc.inference.MCMC(500, 200, 1), random_state=0
    )
    covered, rng = [], np.random.default_rng(0)
    for _ in range(60):
        table = model.fit(*overlapping(rng)).summary().filter(like="gaussian_mean", axis=0)
        covered.append((table.lower < MEANS.ravel()) & (MEANS.ravel() < table.upper))
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 120)  # a class's two go together


@pytest.mark.medium
def test_the_default_samples_and_its_fits_share_compiled_code(caplog, tmp_path):
    model, rng = bc.NaiveBayes(unlabelled="use", random_state=0), np.random.default_rng(0)
    model.fit(*overlapping(rng))
    X, labels = overlapping(rng)
    with jax.log_compiles():
        assert model.fit(X, labels).diagnostics_.engine == "mcmc"
    assert "XLA compilation" not in caplog.text
    np.testing.assert_allclose(model.explain(X).sum(axis=1), model.decision_function(X), atol=1e-9)
    bc.save(model, tmp_path / "m", keep_data=True)
    loaded = bc.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    assert loaded.to_arviz(draws=4).log_likelihood["y"].shape[-1] == 12


@pytest.mark.medium
def test_a_large_table_gets_em_and_says_so():
    X, y = load_digits(return_X_y=True)
    X, known = X > 7, np.arange(len(y)) < 30
    model = bc.NaiveBayes("bernoulli", unlabelled="use").fit(X, np.where(known, y, np.nan))
    assert "EM's point estimate" in model.diagnostics_.notes[-1]
    assert model.score(X, y) > bc.NaiveBayes("bernoulli").fit(X[known], y[known]).score(X, y)


def test_a_table_of_middling_size_gets_laplace_and_says_so():
    columns = bc.NaiveBayes().fit(BITS, y)._encoder
    assert [automatic(n, 2, columns)[0] for n in (200, 20_000)] == ["mcmc", "laplace"]
    assert "too narrow" in automatic(20_000, 2, columns)[1][0]


def test_what_cannot_take_unlabelled_rows_says_why():
    model = bc.NaiveBayes(unlabelled="use")
    assert model.fit(BITS, y).diagnostics_.engine == "exact"
    with pytest.raises(UnsupportedError, match="partial_fit sees each row once"):
        model.partial_fit(BITS, SOME)
    with pytest.raises(UnsupportedError, match="no closed form"):
        model.set_params(inference="exact").fit(BITS, SOME)
    with pytest.raises(ValueError, match="missing in every row"):
        model.fit(BITS, [None] * 200)
    with pytest.raises(ValueError, match="Unknown unlabelled"):
        model.set_params(unlabelled="drop").fit(BITS, SOME)
