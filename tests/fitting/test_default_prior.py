"""Data on which a default prior goes wrong."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesclf as bc
from bayesclf._linear.scales.path import ScalePath
from bayesclf.inference import MCMC, Laplace
from bayesclf.kernels import RBF
from bayesclf.priors import Normal
from tests.cases import rdataset

ignore_peer_warnings = pytest.mark.filterwarnings("ignore:::sklearn")


def held_out(model, X, y, rows):
    return log_loss(y[rows:], model.fit(X[:rows], y[:rows]).predict_proba(X[rows:]))


@pytest.mark.parametrize(("rows", "columns", "rate"), [(100, 20_000, 0.1), (200, 100, 0.5)])
def test_noise_gives_the_base_rate(rows, columns, rate):
    X = np.random.default_rng(0).normal(size=(rows + 500, columns))
    y = np.arange(len(X)) % 10 < 10 * rate
    entropy = special.entr([rate, 1 - rate]).sum()
    assert held_out(bc.LogisticRegression(), X, y, rows) < entropy + 0.03


@pytest.mark.medium
def test_a_wide_prior_on_few_rows_stays_near_mcmc():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    model = bc.LogisticRegression(Normal(10.0, standardize=True), random_state=0)
    ours = held_out(model, X[order], y[order], 60)
    exact = held_out(model.set_params(inference=MCMC(backend="numpyro")), X[order], y[order], 60)
    assert ours == pytest.approx(exact, abs=0.03)


def test_rare_levels_do_little_harm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    y = (X @ [2, -1.5, 1] + rng.logistic(size=3000) > 0).to_numpy()
    levels = np.append(np.arange(220), rng.zipf(1.5, 2780) % 220)
    plain = held_out(bc.LogisticRegression(), X, y, 500)
    assert (
        held_out(bc.LogisticRegression(), X.assign(level=pd.Categorical(levels)), y, 500)
        < plain + 0.02
    )


@pytest.mark.medium
@ignore_peer_warnings
@pytest.mark.parametrize("name", ["iris", "wine", pytest.param("digits", marks=pytest.mark.slow)])
def test_many_classes_are_no_worse_than_a_tuned_peer(name):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        cross_val_score(model, *data, cv=folds, scoring="neg_log_loss").mean()
        for model in (bc.LogisticRegression(), peer)
    )
    assert ours >= theirs


@pytest.mark.medium
@ignore_peer_warnings
def test_text_is_no_worse_than_a_tuned_peer():
    table = rdataset("modeldata", "tate_text")
    X, y = TfidfVectorizer().fit_transform(table.title), table.medium.str.contains("paper")
    X, X_test, y, y_test = train_test_split(X, y.fillna(False), train_size=1200, random_state=0)
    ours = bc.LogisticRegression(random_state=0).fit(X, y)
    peer = LogisticRegressionCV(scoring="neg_log_loss").fit(X, y)
    proba = ours.predict_proba(X_test)
    assert log_loss(y_test, proba) <= log_loss(y_test, peer.predict_proba(X_test))
    again = bc.LogisticRegression(ours.prior_, inference=ours.inference_).fit(X, y)
    np.testing.assert_allclose(again.predict_proba(X_test), proba, atol=1e-4)


@pytest.mark.slow
def test_the_search_finds_the_scale_that_exact_fits_would_on_separated_classes(monkeypatch):
    table = rdataset("modeldata", "tate_text")
    table = table[table.artist.isin(table.artist.value_counts().index[:4])]
    X, y = TfidfVectorizer().fit_transform(table.title), table.artist
    scale = bc.LogisticRegression().fit(X, y).prior_.scale
    monkeypatch.setattr("bayesclf._linear.fitting.fit.ScalePath", partial(ScalePath, tol=5e-3))
    assert scale == pytest.approx(bc.LogisticRegression().fit(X, y).prior_.scale, rel=0.1)


def clusters(rows, columns, classes, apart):
    rng, y = np.random.default_rng(1), np.arange(rows) % classes
    return apart * rng.normal(size=(classes, columns))[y] + rng.normal(size=(rows, columns)), y


@ignore_peer_warnings
@pytest.mark.parametrize(("columns", "classes", "apart"), [(2000, 2, 0.15), (1000, 4, 0.2)])
def test_wide_clusters_are_no_worse_than_a_tuned_peer(columns, classes, apart):
    X, y = clusters(500, columns, classes, apart)
    peer = LogisticRegressionCV(scoring="neg_log_loss")
    assert held_out(bc.LogisticRegression(), X, y, 100) <= held_out(peer, X, y, 100)


def test_leverages_near_one_do_not_mislead_the_search(monkeypatch):
    X, y = clusters(60, 400, 2, 0.4)
    model = bc.LogisticRegression(link="cloglog")
    scale = model.fit(X, y).prior_.scale
    monkeypatch.setattr("bayesclf._linear.fitting.fit.ScalePath", partial(ScalePath, tol=5e-3))
    assert scale == pytest.approx(model.fit(X, y).prior_.scale, rel=0.1)


def test_a_narrow_kernel_still_beats_a_guess():
    X = np.random.default_rng(0).normal(size=(600, 5))
    model = bc.LogisticRegression(kernel=RBF(5.0))
    assert held_out(model, X, X[:, 0] > 0, 200) < np.log(2)


def test_the_corrected_mean_is_found_under_a_vast_prior(monkeypatch):
    """Keeping a Hessian for several steps must end where plain Newton's method does."""
    rng = np.random.default_rng(0)
    y, words = rng.integers(4, size=500), np.exp(rng.normal(size=(4, 150))) / np.arange(1, 151)
    words /= words.sum(axis=1, keepdims=True)
    X = sparse.csr_array([rng.multinomial(rng.integers(10, 80), words[k]) for k in y])
    model = bc.LogisticRegression(Normal(100.0), inference=Laplace(True))
    proba = model.fit(X[:100], y[:100]).predict_proba(X)
    monkeypatch.setattr("bayesclf._linear.factors.plan.steps_per_factor", lambda *args: 1)
    np.testing.assert_allclose(proba, model.fit(X[:100], y[:100]).predict_proba(X), atol=0.01)


@pytest.mark.medium
def test_cloglog_under_a_wide_prior_is_near_mcmc():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = bc.LogisticRegression(Normal(10.0, standardize=True), link="cloglog", random_state=0)
    ours = model.fit(X[::9, :10], y[::9]).predict_proba(X[:, :10])
    sampled = model.set_params(inference="mcmc").fit(X[::9, :10], y[::9]).predict_proba(X[:, :10])
    assert log_loss(y, ours) < log_loss(y, sampled) + 0.02


@pytest.mark.medium
@ignore_peer_warnings
def test_few_rows_that_all_look_easy_do_not_make_it_sure():
    """Every left-out row is classed right, so leave-one-out alone sets no bound on a stretch."""
    (X, y), ours, theirs = datasets.load_wine(return_X_y=True), [], []
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
    for seed in range(8):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [60])
        for model, losses in (bc.LogisticRegression(), ours), (peer, theirs):
            losses.append(log_loss(y[test], model.fit(X[train], y[train]).predict_proba(X[test])))
    assert np.mean(ours) < np.mean(theirs)
    assert max(ours) < 0.2


@pytest.mark.medium
def test_flat_intercepts_do_not_run_the_scale_away_on_many_separated_classes():
    rng, y = np.random.default_rng(0), np.arange(120) % 30
    X = 3 * rng.normal(size=(30, 4))[y] + rng.normal(0, 0.2, (120, 4))
    model = bc.LogisticRegression(inference="map").fit(X, y)
    assert model.score(X, y) == 1
    assert model.prior_.scale < 100  # unchecked, it passes 100,000
    with pytest.raises(bc.errors.UnsupportedError, match="keeps growing"):
        bc.LogisticRegression(inference=Laplace(True)).fit(X, y).log_evidence()


def test_plain_laplace_warns_where_it_is_worse_than_a_guess():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = bc.LogisticRegression(Normal(10.0, standardize=True), inference="laplace")
    with pytest.warns(bc.errors.InferenceWarning, match="far wider"):
        model.fit(X[::9], y[::9])
    corrected = bc.LogisticRegression(model.prior, inference=Laplace(True)).fit(X[::9], y[::9])
    assert log_loss(y, model.predict_proba(X)) > 2 * log_loss(y, corrected.predict_proba(X))
