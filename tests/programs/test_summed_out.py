"""Missing labels and discrete latent sites are summed over."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.inference import MCMC
from tests.programs.models import X, diagonal, diagonal_joint, fit, y

pytestmark = pytest.mark.medium


def test_unlabelled_rows_give_the_estimate_of_em():
    known, rows = np.arange(150) % 15 == 0, np.repeat(np.arange(150), 3)
    joint = diagonal_joint(X[known], y[known], X)
    for _ in range(500):
        shares = np.where(known[:, None], np.eye(3)[y], special.softmax(joint, axis=1))
        joint = diagonal_joint(X[rows], np.tile([0, 1, 2], 150), X, shares.ravel())
    names = np.array(["c", "a", "b"])
    labels = pd.Categorical(np.where(known, names[y], None), names, ordered=True)
    model = fit(diagonal, X, labels, unlabelled="use")
    np.testing.assert_allclose(
        model.predict_proba(X), special.softmax(joint, axis=1)[:, [1, 2, 0]], atol=1e-5
    )
    assert model.to_arviz().log_likelihood["y"].shape[-1] == 10
    assert "140 rows that have no label" in model.diagnostics_.notes[0]
    with pytest.raises(ValueError, match="y is missing"):
        fit(diagonal, X, labels)


def noisy(X, y=None):
    w, flip = numpyro.sample("w", dist.Normal(0, 3)), numpyro.sample("flip", dist.Uniform(0, 0.5))
    z = numpyro.sample("z", dist.Bernoulli(logits=w * X[:, 0]))
    numpyro.sample("y", dist.Bernoulli(jnp.where(z, 1 - flip, flip)), obs=y)


def test_label_noise_matches_a_grid():
    rng = np.random.default_rng(0)
    x = 2 * rng.normal(size=300)
    labels = (rng.logistic(size=300) < 2 * x) ^ (rng.random(300) < 0.15)
    w, flip = np.meshgrid(np.linspace(0.02, 14, 700), np.linspace(0.001, 0.499, 250))

    def chance(x):
        return flip + (1 - 2 * flip) * special.expit(w * x)

    logs = sum(np.log(chance(own)) for own in np.where(labels, x, -x))
    found = fit(noisy, x[:, None], labels).summary().estimate
    assert found["w"] == pytest.approx(w.flat[logs.argmax()], abs=0.02)
    assert found["flip"] == pytest.approx(flip.flat[logs.argmax()], abs=0.002)
    model, mass = fit(noisy, x[:, None], labels, "mcmc"), special.softmax(logs - w**2 / 18)
    mean = np.sum(mass * chance(1.0))
    error = 4 * np.sqrt(np.sum(mass * (chance(1.0) - mean) ** 2) / model.diagnostics_.ess)
    assert model.predict_proba([[1.0]])[0, 1] == pytest.approx(mean, abs=error)


def test_several_annotators_of_whom_some_skip_rows():
    def annotated(X, y=None):
        share = numpyro.sample("share", dist.Beta(2, 2))
        skill = numpyro.sample("skill", dist.Uniform(0.5, 1).expand([3]))
        z = numpyro.sample("z", dist.Bernoulli(share).expand([len(X["ann"])]))
        says = jnp.where(z[:, None], skill, 1 - skill)
        numpyro.sample("y", dist.Bernoulli(says[:, 0]), obs=y)
        for k, name in enumerate(X):
            numpyro.sample(name, dist.Bernoulli(says[:, k + 1]), obs=X[name])

    rng = np.random.default_rng(0)
    votes = 1.0 * ((rng.random((400, 1)) < 0.3) ^ (rng.random((400, 3)) > [0.9, 0.8, 0.7]))
    votes[:, 1:][rng.random((400, 2)) < 0.2] = np.nan
    table = pd.DataFrame(votes[:, 1:], columns=["bo", "ann"]).replace({0.0: "no", 1.0: "yes"})

    def energy(p):
        given = (np.nanprod(1 - np.abs(votes - q), axis=1) for q in (1 - p[1:], p[1:]))
        return -np.log(np.array([1 - p[0], p[0]]) @ [*given]).sum()

    best = optimize.minimize(energy, [0.5, 0.7, 0.7, 0.7], bounds=[(0.01, 0.99)] * 4, tol=1e-14)
    model = fit(annotated, table, votes[:, 0], inputs="columns")
    np.testing.assert_allclose(model.summary().estimate, best.x, atol=1e-4)
    assert model.diagnostics_.objective == pytest.approx(best.fun)


def mixture(X, y=None):
    centres = numpyro.sample("centres", dist.Normal(0, 5).expand([2, 2]))
    with numpyro.plate("rows", len(X)):
        y = numpyro.sample("y", dist.Bernoulli(0.5), obs=y)
        part = numpyro.sample("part", dist.Categorical(jnp.ones(2) / 2))
        numpyro.sample("x", dist.Normal(centres[y, part], 0.5), obs=X[:, 0])


def test_chains_in_swapped_modes_still_agree_on_predictions():
    centres, labels = np.array([[-3, 1], [-1, 3]]), np.arange(200) % 2
    x = np.random.default_rng(0).normal(centres[labels, np.arange(200) // 2 % 2], 0.5)
    with pytest.warns(InferenceWarning, match="different modes of 'centres'.*agree all the same"):
        model = fit(mixture, x[:, None], labels, MCMC(200, 150, 8))
    assert "different modes" in model.check().message
    drawn = model.to_arviz().posterior["centres"].values.reshape(-1, 2, 2)
    density = stats.norm.pdf(x[:9, None, None, None], drawn, 0.5).mean(axis=(1, 3))
    np.testing.assert_allclose(model.predict_proba(x[:9, None]), density / density.sum(1)[:, None])
    np.testing.assert_allclose(np.sort(drawn).mean(axis=0), centres, atol=4 * 0.5 / np.sqrt(50))


@pytest.mark.slow
def test_chains_in_modes_that_predict_otherwise_say_so():
    def signed(X, y=None):
        w = numpyro.sample("w", dist.Normal())
        numpyro.factor("wells", -50 * (w**2 - 1) ** 2)
        numpyro.sample("y", dist.Bernoulli(logits=w * X[:, 0]), obs=y)

    with pytest.warns(InferenceWarning, match="different modes of 'w'.*predictions disagree"):
        fit(signed, np.ones((4, 1)), [0, 1, 0, 1], MCMC(200, 100, 8))


@pytest.mark.slow
def test_a_latent_site_with_several_cells_in_a_row():
    def outliers(X, y=None, summed=False):
        mu = numpyro.sample("mu", dist.Normal(0, 10).expand([3, 2]))
        y, sds = (
            numpyro.sample("y", dist.Categorical(jnp.ones(3) / 3), obs=y),
            jnp.array([0.3, 1.0]),
        )
        if summed:
            law = dist.MixtureSameFamily(
                dist.Categorical(jnp.array([0.8, 0.2])), dist.Normal(mu[y, :, None], sds)
            )
        else:
            law = dist.Normal(
                mu[y], sds[numpyro.sample("odd", dist.Bernoulli(0.2).expand(X.shape))]
            )
        numpyro.sample("x", law, obs=X)

    ours, theirs = (fit(outliers, X[:, 2:], model_kwargs={"summed": own}) for own in (False, True))
    np.testing.assert_allclose(
        ours.score_samples(X[:, :2]), theirs.score_samples(X[:, :2]), atol=1e-5
    )
    with pytest.raises(UnsupportedError, match="4,096 runs"):
        fit(
            lambda X, y=None: [
                numpyro.sample("z", dist.Bernoulli(0.5).expand([len(X), 12])),
                diagonal(X, y),
            ]
        )
