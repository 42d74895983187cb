from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import bayesclf as bc
from bayesclf.errors import InferenceWarning, SeparationWarning, UnsupportedError
from bayesclf.priors import Normal
from tests.cases import SEP, TAB, simulated


def hierarchy(X, y=None):
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    with numpyro.plate("group", 6):
        effect = numpyro.sample("effect", dist.Normal(0, 1))
    with numpyro.plate("row", len(X)):
        numpyro.sample("y", dist.Bernoulli(logits=spread * effect[X[:, 0].astype(int)]), obs=y)


def network(X, y=None):
    first = numpyro.sample("first", dist.Normal(0, 2).expand([3, 4]).to_event(2))
    second = numpyro.sample("second", dist.Normal(0, 3).expand([5]).to_event(1))
    logits = jnp.tanh(X @ first[:2] + first[2]) @ second[:4] + second[4]
    numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)


def ridge(X, y=None):
    slopes = numpyro.sample("slopes", dist.Normal(0, SCALE[0]).expand([X.shape[1]]).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=X @ slopes), obs=y)


SCALE = [1.0]


@pytest.mark.parametrize("inference", ["map", "laplace", "vi", "auto"])
@pytest.mark.medium
def test_a_hierarchy_pools_its_groups(inference):
    rates = np.array([0.1, 0.25, 0.4, 0.6, 0.75, 0.9])
    groups = np.arange(6.0)[:, None]
    model = bc.NumPyroClassifier(hierarchy, inference=inference, random_state=0)
    with pytest.warns(InferenceWarning, match="group sd") if inference == "map" else nullcontext():
        fitted = model.fit(*bc.expand_counts(groups, 20 * rates, 20)).predict_proba(groups)[:, 1]
    shrinkage = (fitted - 0.5) / (rates - 0.5)
    assert np.all((shrinkage > 0.7) & (shrinkage < 1))
    with pytest.raises(ValueError, match="out of range"):
        model.predict([[6]])


@pytest.mark.parametrize("inference", ["map", "vi"])
@pytest.mark.medium
def test_a_network_learns_a_band(inference):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.abs(X[:, 0]) < 0.7
    model = bc.NumPyroClassifier(network, inference=inference, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.medium
@pytest.mark.parametrize("scales", [(1.0, 0.1), (np.full(3, 1.0), np.full(3, 0.1))])
def test_a_changed_global_is_not_served_from_compiled_code(scales):
    X, y = simulated()
    try:
        for SCALE[0] in scales:
            prior = Normal(float(np.mean(SCALE[0])))
            peer = bc.LogisticRegression(prior, fit_intercept=False, inference="map").fit(X, y)
            model = bc.NumPyroClassifier(ridge, inference="map").fit(X, y)
            np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-8)
    finally:
        SCALE[0] = 1.0


@pytest.mark.medium
def test_a_large_constant_is_part_of_the_compiled_codes_identity():
    """Newer JAX passes arrays of over a kilobyte beside the code, and not within it."""
    X, y = simulated(d=200)

    def fitted(scales):
        def program(X, y=None):
            slopes = numpyro.sample("slopes", dist.Normal(0, scales).to_event(1))
            numpyro.sample("y", dist.Bernoulli(logits=X @ slopes), obs=y)

        return bc.NumPyroClassifier(program, inference="map").fit(X, y)

    first = np.linspace(0.1, 0.2, 200)
    for scales in (first, first[::-1].copy()):
        peer = bc.LogisticRegression(Normal(1.0), fit_intercept=False, inference="map")
        expected = peer.fit(X * scales, y).predict_proba(X * scales)
        np.testing.assert_allclose(fitted(scales).predict_proba(X), expected, atol=1e-7)


@pytest.mark.medium
def test_programs_that_differ_only_in_names_or_unused_data_share_no_compiled_code():
    y = np.arange(8) < 6
    for name, columns in [("rate", 1), ("chance", 1), ("chance", 2)]:

        def program(X, y=None, name=name):
            p = numpyro.sample(name, dist.Beta(2, 2))
            numpyro.sample("y", dist.Bernoulli(p).expand([len(X)]), obs=y)

        X = np.ones((8, columns))
        model = bc.NumPyroClassifier(program, inference="map").fit(X, y)
        assert model.predict_proba(X)[0, 1] == pytest.approx(7 / 10)


@pytest.mark.medium
def test_programs_that_differ_only_in_a_callback_share_no_compiled_code():
    X, y = simulated()
    for function in (np.sin, np.square):

        def program(X, y=None, function=function):
            ridge(jax.pure_callback(function, jax.ShapeDtypeStruct(X.shape, X.dtype), X), y)

        peer = bc.LogisticRegression(Normal(1.0), fit_intercept=False, inference="map")
        expected = peer.fit(function(X), y).predict_proba(function(X))
        model = bc.NumPyroClassifier(program, inference="map").fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.medium
def test_a_program_may_use_numpy_on_its_data():
    def by_numpy(X, y=None):
        slope = numpyro.sample("slope", dist.Normal(0, 1))
        numpyro.sample("y", dist.Bernoulli(logits=slope * np.asarray(X)[:, 0]), obs=y)

    model = bc.NumPyroClassifier(by_numpy, inference="map").fit(*SEP)
    for x in (2, -1):
        assert model.predict_proba([[x]])[0, 1] == pytest.approx(
            special.expit(1.00659 * x), abs=1e-5
        )


def test_ml_reports_an_infinite_optimum():
    with pytest.warns(SeparationWarning, match="'slopes'"):
        assert not bc.NumPyroClassifier(ridge, inference="ml").fit(*SEP).diagnostics_.converged


def test_laplace_names_the_site_with_no_curvature():
    def unused(X, y=None):
        numpyro.sample("loose", dist.ImproperUniform(dist.constraints.real, (), ()))
        ridge(X, y)

    with pytest.raises(UnsupportedError, match=r"singular.*'loose'"):
        bc.NumPyroClassifier(unused, inference="laplace").fit(*TAB)


def program(name="y", law=lambda X, w: dist.Bernoulli(logits=w * X[:, 0]), prior=None):
    def function(X, y=None):
        numpyro.sample(name, law(X, numpyro.sample("w", prior or dist.Normal(0, 1))), obs=y)

    return function


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (program(name="obs"), "must observe"),
        (program(law=lambda X, w: dist.Normal(w, 1)), "Bernoulli or Categorical"),
        (program(law=lambda X, w: dist.Bernoulli(logits=w * X)), "broadcast"),
        (program(law=lambda X, w: dist.Categorical(logits=w * jnp.ones(3))), "3 classes"),
        (
            program(law=lambda X, w: dist.Bernoulli(logits=w * (X - X.mean())[:, 0])),
            "on the others",
        ),
        (program(prior=dist.Poisson(1.0)), "'w' is discrete"),
        ("text", "must be a function"),
    ],
)
def test_an_unusable_program_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        bc.NumPyroClassifier(function, inference="map").fit(*TAB)


def test_to_event_on_the_labels_counts_them_once():
    function = program(law=lambda X, w: dist.Bernoulli(logits=w * X[:, 0]).to_event(1))
    table = bc.NumPyroClassifier(function, inference="map").fit(*SEP).summary()
    np.testing.assert_allclose(table.loc["w", ["estimate", "sd"]], [1.00659, 0.67062], atol=1e-5)


@pytest.mark.medium
def test_evidence_refuses_a_masked_prior_and_other_observations():
    def fit(function):
        return bc.NumPyroClassifier(function, inference="laplace").fit(*TAB)

    def with_more_data(X, y=None):
        numpyro.sample("x", dist.Normal(0, 1), obs=X[:, 0])
        program()(X, y)

    with pytest.raises(UnsupportedError, match="'w' is improper"):
        fit(program(prior=dist.Normal(0, 1).mask(False))).log_evidence()
    with pytest.raises(UnsupportedError, match="jointly with 1 columns"):
        bc.bayes_factor(fit(program()), fit(with_more_data))


@pytest.mark.medium
def test_ml_reports_separation_without_a_hessian():
    def wide(X, y=None):
        slopes = numpyro.sample("slopes", dist.Normal().expand([X.shape[1]]).to_event(1))
        numpyro.sample("y", dist.Bernoulli(logits=X @ slopes), obs=y)

    with pytest.warns(SeparationWarning, match="all but 1"):
        bc.NumPyroClassifier(wide, inference="ml").fit(*simulated(10, 3001))
