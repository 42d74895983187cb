"""Optimisers, failures, and the promises about JAX."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score

import bayesclf as bc
from bayesclf._core.compiled import Compiled
from bayesclf._linear.densities.linear.whitened import WhitenedLogistic, whitened
from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.inference import MAP, MCMC, ML, VI, Laplace
from bayesclf.priors import Flat, Normal
from tests.cases import SEP, TAB, monte_carlo_error, simulated


@pytest.mark.parametrize("backend", ["auto", "numpyro"])
@pytest.mark.parametrize("optimizer", ["gd", "newton", "lbfgs"])
def test_each_optimizer_descends_to_the_closed_form(optimizer, backend):
    model = bc.LogisticRegression(inference=ML(optimizer, backend=backend)).fit(*TAB)
    found = model.diagnostics_
    assert (found.solver, found.converged) == (optimizer, True)
    assert len(found.history) == found.n_iter + 1
    assert np.all(np.diff(found.history) <= 0)
    assert found.objective == pytest.approx(-2 * np.log(0.25) - 6 * np.log(0.75))
    assert model.coef_[0, 0] == pytest.approx(2 * np.log(3), abs=1e-5)


@pytest.mark.parametrize(
    "engine", [MAP("gd", max_iter=2), MAP("newton", max_iter=1), VI(max_iter=1)]
)
def test_running_out_of_iterations_warns(engine):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = bc.LogisticRegression(inference=engine).fit(*load_breast_cancer(return_X_y=True))
    assert not model.diagnostics_.converged


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept_prior", [None, Normal(2.0), Normal(2.0, standardize=True)])
@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_fast_path_has_the_programs_log_density(classes, intercept_prior):
    X, y = simulated(classes=classes)
    model = bc.LogisticRegression(Normal(0.7), intercept_prior=intercept_prior, inference="map")
    model.fit(X * [1, 30, 0.1] + 2, y, sample_weight=np.linspace(0.5, 3, len(y)))
    problem = model._training.problem()
    generic = Compiled(problem.program(), True, True, problem.log_normaliser)
    point = np.random.default_rng(0).normal(size=generic.size)
    for fast, slow in zip(problem.density.energy(point), generic.energy(point), strict=True):
        np.testing.assert_allclose(fast, slow, rtol=1e-10)
    np.testing.assert_allclose(problem.density.hessian(point), generic.hessian(point), atol=1e-8)


def test_numpyro_model_is_the_stated_model_in_the_users_units():
    X, y = simulated()
    X = X * [1, 30, 0.1] + 2
    model = bc.LogisticRegression(Normal(0.7, standardize=True), intercept_prior=Normal(2.0, loc=1))
    sites = {"coef": np.array([0.3, -0.01, 2.0]), "intercept": np.array(-1.0)}
    with jax.enable_x64(True):
        value = float(log_density(model.fit(X, y).numpyro_model(), (X, y), {}, sites)[0])
    expected = special.log_expit((2 * y - 1) * (X @ sites["coef"] - 1)).sum()
    expected += stats.norm.logpdf(sites["coef"], 0, 0.7 / X.std(0)).sum() + stats.norm.logpdf(
        -1, 1, 2
    )
    assert value == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("engine", "args"), [(Laplace, [True]), (VI, ["diagonal"])])
def test_variants_agree_across_backends(engine, args, classes):
    data = simulated(classes=classes)
    fast, generic = (
        bc.LogisticRegression(Normal(2.0), inference=engine(*args, backend=b), random_state=0)
        .fit(*data)
        .summary()
        for b in ("auto", "numpyro")
    )
    assert np.all(np.abs(fast - generic).max(axis=1) < 0.02 * fast.sd)


@pytest.mark.parametrize("inference", ["laplace", "vi", "mcmc", Laplace(backend="numpyro")])
@pytest.mark.parametrize(
    ("data", "cause"),
    [(SEP, "separated.*'x0'"), ((np.hstack([TAB[0]] * 2), TAB[1]), "'x0', 'x1'.*dependent")],
)
def test_an_improper_posterior_is_an_error_with_its_cause(inference, data, cause):
    with pytest.raises(UnsupportedError, match=cause):
        bc.LogisticRegression(Flat(), inference=inference).fit(*data)


@pytest.mark.parametrize("weights", [None, 0.5])
@pytest.mark.filterwarnings("ignore:Weights count as rows")
def test_the_samplers_fused_density_is_the_problems(weights):
    model = bc.LogisticRegression(Normal(0.7), intercept_prior=Normal(2.0), inference="map")
    X, y = simulated(2500)
    linear, rng = model.fit(X + 1, y, weights)._training.problem().density, np.random.default_rng(0)
    center, root, us = rng.normal(size=4), rng.normal(size=(4, 4)), rng.normal(size=(3, 4))
    remainder, xs = whitened(linear, center, root), center + us @ root.T
    energy, force = linear.values(xs) - np.sum(us**2, axis=1) / 2, linear.gradients(xs) @ root - us
    np.testing.assert_allclose(remainder.exact(us), energy, rtol=1e-12)
    np.testing.assert_allclose(remainder.value_and_force(us)[0], energy, rtol=1e-6)
    np.testing.assert_allclose(
        [remainder.force(us), remainder.value_and_force(us)[1]], [force] * 2, rtol=1e-4
    )


@pytest.mark.parametrize("error", [0.0, 0.05])
def test_rough_energies_accept_the_paths_that_exact_ones_would(error, monkeypatch):
    def draws(energy):
        def value_and_force(self, us):
            value, force = fused(self, us)
            return energy(self, us, value), force

        monkeypatch.setattr(WhitenedLogistic, "value_and_force", value_and_force)
        engine = MCMC(warmup=0)  # tuning would read the rough energies
        model = bc.LogisticRegression(Normal(1.0), inference=engine, random_state=0)
        return model.fit(*simulated(300, 6)).coef_

    fused = WhitenedLogistic.value_and_force
    np.testing.assert_array_equal(
        draws(lambda self, us, value: value + error * np.sin(1e3 * us[:, 0])),
        draws(lambda self, us, value: self.exact(us)),
    )


def test_short_chains_warn():
    with pytest.warns(InferenceWarning, match="effective sample size"):
        model = bc.LogisticRegression(inference=MCMC(40), random_state=0).fit(*TAB)
    assert not model.diagnostics_.converged


@pytest.mark.medium
def test_a_stuck_fast_sampler_falls_back_to_nuts(monkeypatch):
    def astray(self, us):
        return self.exact(us), np.full_like(us, 1e4)

    monkeypatch.setattr(WhitenedLogistic, "value_and_force", astray)
    with pytest.warns(InferenceWarning, match="NUTS was run instead"):
        model = bc.LogisticRegression(Normal(1.0), inference="mcmc", random_state=0).fit(*TAB)
    assert (model.diagnostics_.solver, model.diagnostics_.converged) == ("nuts", True)


def test_progress_goes_to_standard_error(capsys):
    bc.LogisticRegression(inference=MCMC(progress=True), random_state=0).fit(*TAB)
    out, err = capsys.readouterr()
    assert not out
    assert "HMC" in err


@pytest.mark.parametrize("engine", [MAP(backend="numpyro"), MCMC(300, 200, backend="numpyro")])
@pytest.mark.filterwarnings("ignore::bayesclf.errors.InferenceWarning")
@pytest.mark.medium
def test_a_search_on_the_generic_path_compiles_once(engine):
    X, y = simulated(n=103)
    model = bc.LogisticRegression(Normal(0.3), inference=engine, random_state=0)
    model.fit(X[:82], y[:82])
    events = []

    def listen(name, *args, **kwargs):
        events.append(name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        GridSearchCV(model, {"prior__scale": [0.1, 1, 10]}, cv=5, refit=False).fit(X, y)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert events
    assert not [name for name in events if "backend_compile" in name]


@pytest.mark.medium
def test_parallel_scoring_after_jax_equals_serial():
    data = simulated()
    model = bc.LogisticRegression(inference=Laplace(backend="numpyro"), random_state=0).fit(*data)
    scores = [cross_val_score(model, *data, cv=2, scoring="neg_log_loss", n_jobs=n) for n in (1, 2)]
    np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("inference", ["auto", "mcmc", VI(backend="numpyro")])
def test_global_state_is_untouched(inference):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    model = bc.LogisticRegression(inference=inference).fit(*simulated())
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    assert jax.numpy.ones(1).dtype == np.float32
    assert model.coef_.dtype == np.float64


@pytest.mark.medium
def test_fast_paths_import_no_heavy_library():
    code = (
        "import sys, bayesclf as bc\n"
        "for engine in ('auto', 'ml', 'vi'):\n"
        "    bc.LogisticRegression(inference=engine).fit([[0], [1], [2]], [0, 1, 0]).predict([[1]])\n"
        "print({'jax', 'numpyro', 'arviz', 'matplotlib', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_fast_sampler_takes_a_billion_trials():
    X, y, weights = [[0], [0], [1], [1]], [0, 1, 0, 1], [1e9, 5, 1e9, 12]
    model = bc.LogisticRegression(Flat(), inference="mcmc", random_state=0).fit(X, y, weights)
    mean, sd = special.digamma(12) - special.digamma(5), special.polygamma(1, [5, 12]).sum() ** 0.5
    assert model.diagnostics_.solver == "hmc"
    assert abs(model.coef_[0, 0] - mean) < monte_carlo_error(model, sd)


def test_a_loose_tolerance_leaves_the_standard_errors_at_the_estimate():
    X, y = SEP
    model = bc.LogisticRegression(Normal(100.0), fit_intercept=False, inference=MAP(tol=0.05))
    p = model.fit(X, y).predict_proba(X)
    precision = p.prod(axis=1) @ X[:, 0] ** 2 + 1e-4
    assert model.summary()["sd"].item() == pytest.approx(precision**-0.5)
