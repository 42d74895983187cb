"""Each shortcut for speed, against the exact computation that it stands for."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special, stats

import bayesclf as bc
from bayesclf import _progress
from bayesclf._core.compiled import Compiled
from bayesclf._core.gaussian import Full
from bayesclf._linear.densities.linear.softmax import SoftmaxSums
from bayesclf._linear.densities.mixed.logit import _tanh_in_place
from bayesclf._linear.likelihoods.joint import NARROW
from bayesclf._linear.likelihoods.quantiles import drawn_quantiles, softmax_quantiles
from bayesclf._tables.design import Design
from bayesclf.inference import MCMC
from bayesclf.priors import Horseshoe, Normal
from tests.cases import monte_carlo_error, simulated


def test_softmax_quantiles_against_draws():
    rng = np.random.default_rng(0)
    mean, root = rng.normal(size=4), rng.normal(size=(4, 4))
    root *= 0.29 / np.linalg.norm(root, axis=0).max()
    drawn = special.softmax(mean + rng.normal(size=(400_000, 4)) @ root, axis=1)
    ends = softmax_quantiles(mean[None], (root.T @ root)[None], 0.95)[0]
    below = np.mean(drawn[..., None] < ends, axis=0)
    np.testing.assert_allclose(below, [[0.025, 0.975]] * 4, atol=0.002)  # 2,048 draws err by 0.003


@pytest.mark.parametrize(("classes", "error"), [(3, 1e-12), (40, 1e-5)])
def test_drawn_quantiles_are_numpys(classes, error):
    rng = np.random.default_rng(0)
    factors, nodes = rng.normal(size=(3, classes, 5)), rng.normal(size=(5, 501))
    nodes[-1], factors[0, 1, -1] = 1.0, 30.0  # a row that is all but sure
    proba = special.softmax(factors @ nodes, axis=1)
    expected = np.moveaxis(np.quantile(proba, [0.05, 0.95], axis=2), 0, -1)
    found = drawn_quantiles(factors, nodes, 0.9)
    np.testing.assert_allclose(found, expected, error)
    assert 1 - found[0, 1, 0] == pytest.approx(1 - expected[0, 1, 0], rel=1e-3)


def test_the_covariance_of_many_scores_by_pairs_of_columns():
    rng = np.random.default_rng(0)
    Z, root = rng.normal(size=(50, 3)), rng.normal(size=(18, 18))
    expected = np.einsum("ni,iajb,nj->nab", Z, (root @ root.T).reshape(3, 6, 3, 6), Z)
    np.testing.assert_allclose((full := Full(root)).of_scores(Design(Z)), expected, atol=1e-10)
    assert full._pairs


def test_the_series_for_the_logistic_loss_keep_single_precision():
    halves = np.linspace(-20, 20, 4001, dtype=np.float32)[:, None]
    exact = halves[:, 0].astype(float)
    losses = _tanh_in_place(halves, np.ones(1, np.float32), True)
    np.testing.assert_allclose(halves[:, 0], np.tanh(exact), atol=5e-7)
    np.testing.assert_allclose(losses, np.logaddexp(exact, -exact), rtol=1e-6)


def test_a_divergence_is_met_with_smaller_steps_before_nuts(monkeypatch):
    sample, targets = MCMC._sample, []

    def diverging_at_first(self, solver, sampler, warmup, accept, rng):
        targets.append(accept)
        run = sample(self, solver, sampler, warmup, accept, rng)
        return replace(run, divergences=1) if len(targets) == 1 else run

    monkeypatch.setattr(MCMC, "_sample", diverging_at_first)
    found = bc.LogisticRegression(Normal(1.0), inference="mcmc").fit(*simulated(50, 2)).diagnostics_
    assert (targets, found.solver, found.converged) == ([0.9, 0.99], "hmc", True)


def test_softmax_sums_in_single_precision():
    X, y = simulated(200, 3, 5)
    model = bc.LogisticRegression(Normal(1.0), intercept_prior=Normal(2.0), inference="map")
    linear = model.fit(X + 1, y, np.arange(200) % 3 + 1)._training.problem().density
    xs = np.random.default_rng(0).normal(size=(3, linear.size))
    for found, expected in zip(SoftmaxSums.of(linear)(xs), linear.energies(xs), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_word_counts_by_table_are_dirichlet_multinomial():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.8, (600, 5)), np.arange(600) % 2
    X[~X.any(axis=1), 0] = 1  # SciPy 1.15 has no law for an empty row
    model = bc.NaiveBayes("multinomial").fit(sparse.csr_array(X), y)
    laws = [stats.dirichlet_multinomial(1 + X[y == k].sum(axis=0), X.sum(axis=1)) for k in (0, 1)]
    expected = special.softmax([law.logpmf(X) for law in laws], axis=0).T
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(X)), expected)


@pytest.mark.medium
@pytest.mark.parametrize("has_intercept", [False, True])
def test_the_horseshoe_on_wide_data_by_importance_sampling(has_intercept):
    rng, n = np.random.default_rng(0), 10**6
    X, y, weights = 2 * rng.normal(size=(4, 7)), np.array([0, 1, 1, 1]), np.array([2, 1, 1, 2])
    X -= np.average(X, axis=0, weights=weights)
    tau, slab = np.abs(rng.standard_cauchy(n)), 2 / rng.gamma(2, size=n)
    local = 0.1 * tau[:, None] * np.abs(rng.standard_cauchy((n, 7)))
    w = rng.normal(size=(n, 7)) / np.sqrt(local**-2 + 1 / (4 * slab[:, None]))
    b = has_intercept * rng.normal(0, 1.5, n)
    fits = np.exp(special.log_expit((w @ X.T + b[:, None]) * (2 * y - 1)) @ weights)

    options = {"intercept_prior": Normal(1.5, standardize=True)} if has_intercept else {}
    model = bc.LogisticRegression(
        Horseshoe(0.1, standardize=False),
        inference=MCMC(4000),
        fit_intercept=has_intercept,
        random_state=0,
        **options,
    ).fit(X, y, weights)
    assert model.diagnostics_.solver == "metropolis"
    posterior, problem = model._training.posterior, model._training.problem()
    drawn = model.to_arviz(log_likelihood=False).posterior
    pairs = [
        (drawn["coef"].to_numpy(), w),
        (np.abs(drawn["coef"].to_numpy()), np.abs(w)),
        (np.log(posterior.draws["global_shrinkage"]), np.log(tau)),
        (np.log(posterior.draws["slab_variance"]), np.log(slab)),
    ] + ([(drawn["intercept"].to_numpy(), b)] if has_intercept else [])
    for found, prior in pairs:
        error = np.abs(found.mean(axis=(0, 1)) - np.average(prior, axis=0, weights=fits))
        assert np.all(error < monte_carlo_error(model, found.std(axis=(0, 1))))
    evidence = model.log_evidence()
    assert evidence.value == pytest.approx(np.log(fits.mean()), abs=4 * evidence.se + 0.02)

    program = Compiled(problem.program(), True, True, problem.log_normaliser)
    xs = rng.normal(size=(3, program.size))
    for found, expected in zip(problem.density.energies(xs), program.energies(xs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)
    for name, values in program.sites(xs).items():
        np.testing.assert_allclose(problem.density.sites(xs)[name], values)


@pytest.mark.medium
def test_where_the_chunks_of_nuts_end_changes_no_draw(monkeypatch):
    model = bc.LogisticRegression(
        Normal(1.0), inference=MCMC(60, 60, 2, backend="numpyro"), random_state=0
    )
    found = []
    for seconds in (0.0, 100.0):
        monkeypatch.setattr("bayesclf.inference._nuts._CHUNK_SECONDS", seconds)
        with pytest.warns(bc.errors.InferenceWarning, match="effective sample size"):
            found.append(model.fit(*simulated()).coef_)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("model", [bc.LogisticRegression(), bc.SVM()], ids=repr)
def test_only_a_long_fit_shows_progress(model, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    model.fit(*simulated())
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(_progress, "_DELAY", 0)
    model.fit(*simulated())
    assert f"{type(model).__name__}.fit" in capsys.readouterr().err
    bc.compare({"one": model}, *simulated(), cv=2, repeats=1, progress=False)
    assert capsys.readouterr().err == ""


def test_a_log_file_gets_one_line_or_none(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_DELAY", 0)
    bc.SVM().fit(*simulated())
    bc.compare({"one": bc.SVM()}, *simulated(), cv=2, repeats=1)
    assert capsys.readouterr().err == ""
    bc.compare({"one": bc.SVM()}, *simulated(), cv=2, repeats=1, progress=True)
    assert re.fullmatch(r"Fitting: done in \d\d:\d\d\n", capsys.readouterr().err)


def test_narrow_scores_of_three_classes_against_quadrature():
    X, y = simulated(20_000, 2, 3)
    model = bc.LogisticRegression().fit(X, y)
    predictor, (z, weights) = model._predictor, np.polynomial.hermite_e.hermegauss(12)
    read = predictor._read(rows := np.array([[3.5, -3.0]]))
    design, covariance = read.design, predictor._covariance(read)[0]
    assert 0.2 * NARROW < np.trace(covariance) < NARROW
    noise = np.linalg.cholesky(covariance) @ np.reshape(np.meshgrid(z, z), (2, -1))
    proba = np.exp(predictor.likelihood.log_proba(design.scores(predictor.theta.T) + noise))
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    np.testing.assert_allclose(model.predict_proba(rows)[0], proba @ weights, atol=1e-6)
    expected = stats.entropy(proba @ weights) - stats.entropy(proba) @ weights
    assert model.uncertainty(rows).epistemic.item() == pytest.approx(expected, rel=0.01)
