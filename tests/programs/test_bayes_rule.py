"""A program that observes X predicts by Bayes' rule."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MCMC
from tests.programs.models import (
    X,
    by_factor,
    diagonal,
    diagonal_joint,
    discriminant,
    fit,
    parameters,
    y,
)
from tests.store.zoo import program as discriminative

pytestmark = pytest.mark.medium


def slowly(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


GAPPED = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)


@pytest.mark.parametrize(
    ("covariances", "peer"),
    [(1, LinearDiscriminantAnalysis(solver="lsqr")), (3, QuadraticDiscriminantAnalysis())],
)
def test_a_gaussian_discriminant_is_scikit_learns(covariances, peer):
    own, labels = X[15:], y[15:]
    model = fit(discriminant, own, labels, model_kwargs={"covariances": covariances})
    np.testing.assert_allclose(
        model.predict_proba(X), peer.fit(own, labels).predict_proba(X), atol=1e-6
    )
    shares, parts = np.bincount(labels) / len(labels), [own[labels == k] for k in range(3)]
    each = np.array([np.cov(part.T, bias=True) for part in parts])
    each = each if covariances == 3 else [np.tensordot(shares, each, 1)] * 3
    densities = [
        stats.multivariate_normal(p.mean(0), c).pdf(X) for p, c in zip(parts, each, strict=True)
    ]
    np.testing.assert_allclose(model.score_samples(X), np.log(shares @ densities), atol=1e-5)
    with pytest.raises(
        ValueError, match=r"missing values \(NaN\) in 'x1', which the program cannot"
    ):
        model.predict([[5.0, np.nan, 3.0, 1.0]])


@pytest.mark.parametrize("inference", ["laplace", *slowly("vi", MCMC(500, 300))], ids=str)
def test_the_joint_density_is_averaged_and_then_normalised(inference):
    model = fit(diagonal, inference=inference)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(0.12, abs=0.02)
    data = model.to_arviz()
    mu, sd, shares = (data.posterior[k].values for k in ("mu", "sd", "shares"))
    cells = stats.norm.logpdf(X[::10, None, None, None], mu, sd[:, :, None]).sum(axis=-1)
    joint = (cells + np.log(shares)).reshape(15, -1, 3)
    mean = special.logsumexp(joint, axis=1, b=1 / joint.shape[1])
    np.testing.assert_allclose(
        model.predict_log_proba(X[::10]), special.log_softmax(mean, 1), atol=1e-8
    )
    np.testing.assert_allclose(model.score_samples(X[::10]), special.logsumexp(mean, 1))
    given_x = special.log_softmax(joint, axis=2)
    found = data.log_likelihood["y"].values.reshape(-1, 150)[:, ::10].T
    np.testing.assert_allclose(found, given_x[np.arange(15), :, y[::10]], atol=1e-8)
    ends = np.quantile(np.exp(given_x), [0.025, 0.975], axis=1)
    np.testing.assert_allclose(model.predict_proba_interval(X[::10]), ends, atol=1e-8)
    assert data.posterior["mu"].dims[2:] == ("class", "feature")
    assert "mu[2, x0]" in model.summary().index


def test_the_other_answers_follow():
    model = fit(diagonal, inference="laplace")
    proba = model.predict_proba(X)
    assert model.uncertainty(X).epistemic[proba.max(axis=1).argmin()] > 0.01
    assert model.decide(X, abstain_cost=0.2).abstain.tolist() == (proba.max(axis=1) < 0.8).tolist()
    low, high = (model.predict_proba(np.c_[X[:, :3], np.full(150, v)]).mean(0) for v in (1.2, 2.0))
    effect = model.effect(X, 3, [1.2, 2.0])
    np.testing.assert_allclose(effect.estimate, high - low, atol=1e-10)
    assert 0 < effect.lower.iloc[2] < effect.estimate.iloc[2] < effect.upper.iloc[2]


def test_another_prevalence_replaces_the_programs_own_shares():
    def stated(X, y=None, share=0.5):
        mu = numpyro.sample("mu", dist.Normal(0, 10).expand([2]))
        numpyro.sample("y", dist.Bernoulli(share), obs=y)
        numpyro.sample("x", dist.Normal(mu[y], 0.5), obs=X[:, 0])

    even, rare = (fit(stated, X, y == 2, "laplace", model_kwargs={"share": s}) for s in (0.5, 0.1))
    moved = even.with_prevalence(0.1)
    np.testing.assert_allclose(moved.predict_proba(X), rare.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(moved.score_samples(X), rare.score_samples(X), atol=1e-5)


def test_a_factor_by_row_is_likelihood():
    weights = 1 + np.arange(150) % 3 * (y > 0)
    expected = special.softmax(diagonal_joint(X, y, X, weights), axis=1)
    for program in (diagonal, by_factor):
        np.testing.assert_allclose(
            fit(program, sample_weight=weights).predict_proba(X), expected, atol=1e-6
        )
    site, factor = (fit(program, inference="laplace") for program in (diagonal, by_factor))
    assert bc.bayes_factor(site, factor).log_value == pytest.approx(0, abs=1e-5)
    logs = [
        model.to_arviz().log_likelihood["y"].mean(("chain", "draw")) for model in (site, factor)
    ]
    np.testing.assert_allclose(*logs, atol=1e-5)
    assert "density" not in factor.to_arviz(draws=4).log_prior


def test_a_bayes_factor_needs_densities_of_the_same_data():
    model = fit(diagonal, inference="laplace")
    naive = bc.NaiveBayes().fit(X, y)
    expected = model.log_evidence().value - naive.log_evidence().value
    assert bc.bayes_factor(model, naive).log_value == pytest.approx(expected)
    others = {
        "cannot be compared": bc.LogisticRegression("weak", intercept_prior=bc.priors.Normal()).fit(
            X, y
        ),
        "jointly with 1 columns": fit(
            lambda X, y=None: diagonal(jnp.log(X), y), inference="laplace"
        ),
        "different data": fit(diagonal, 2 * X, inference="laplace"),
    }
    for cause, other in others.items():
        with pytest.raises(UnsupportedError, match=cause):
            bc.bayes_factor(model, other)


def test_a_missing_cell_is_left_out():
    model = fit(lambda X, y=None: diagonal(jnp.log(X), y), GAPPED)
    new = np.vstack([GAPPED, np.full(4, np.nan)])
    joint = diagonal_joint(np.log(GAPPED), y, np.log(new))
    np.testing.assert_allclose(model.predict_proba(new), special.softmax(joint, axis=1), atol=1e-6)
    np.testing.assert_allclose(
        model.score_samples(new), special.logsumexp(joint, axis=1), atol=1e-5
    )


def test_a_gap_in_a_covariate_is_refused():
    def adjusted(X, y=None):
        mean, sd = parameters(X[:, 1:], y)
        numpyro.sample("x", dist.Normal(mean + (X[:, :1] > 6), sd), obs=X[:, 1:])

    with pytest.raises(ValueError, match="in 'x0', which the program cannot leave out"):
        fit(adjusted, GAPPED)
    with pytest.raises(ValueError, match=r"'x2' has missing values \(NaN\), first at row 0"):
        fit(discriminative, GAPPED, y == 2)


def test_a_program_may_use_numpy_on_its_rows_and_labels():
    def by_numpy(X, y=None):
        mean, sd = parameters(X, y)
        numpyro.sample("x", dist.Normal(mean + np.arange(3.0)[y, None], sd), obs=np.asarray(X))

    expected = special.softmax(diagonal_joint(GAPPED, y, GAPPED), axis=1)
    np.testing.assert_allclose(fit(by_numpy, GAPPED).predict_proba(GAPPED), expected, atol=1e-6)


def test_what_bayes_rule_cannot_use_is_refused():
    def summed(X, y=None):
        numpyro.factor("total", dist.Normal(*parameters(X, y)).log_prob(X).sum())

    def by_row(X, y=None):
        numpyro.sample("own", dist.Normal().expand([len(X)]))
        diagonal(X, y)

    with pytest.raises(UnsupportedError, match=r"'total' depends on the rows' labels"):
        fit(summed)
    with pytest.raises(UnsupportedError, match="'own' has a value per row"):
        fit(by_row)
    with pytest.raises(UnsupportedError, match="discriminative"):
        fit(discriminative, X, y == 2, unlabelled="use")
    assert not hasattr(fit(discriminative, X, y == 2), "score_samples")


def test_a_deterministic_by_row_is_in_arviz_and_not_in_the_summary():
    def program(X, y=None):
        w = numpyro.sample("w", dist.Normal())
        with numpyro.plate("flower", len(X)):
            score = numpyro.deterministic("score", w * X[:, 0])
            numpyro.sample("y", dist.Bernoulli(logits=score), obs=y)

    model = fit(program, X, y == 2, "laplace")
    assert model.summary().index.tolist() == ["w"]
    posterior = model.to_arviz(draws=4).posterior
    assert posterior["score"].dims == ("chain", "draw", "flower")
    np.testing.assert_allclose(posterior["score"], posterior["w"].values[..., None] * X[:, 0])


@pytest.mark.parametrize("inference", ["laplace", *slowly(MCMC(20, 20, 1))], ids=str)
@pytest.mark.filterwarnings("ignore:These draws")
def test_a_second_fit_of_the_same_shape_compiles_nothing(inference, caplog):
    def compilations(seed):
        rng = np.random.default_rng(seed)
        own = np.where(rng.random(X.shape) < 0.02, np.nan, X + rng.normal(0, 0.1, X.shape))[1:]
        labels = np.where(rng.random(150) < 0.5, np.nan, y)[1:]
        caplog.clear()
        with jax.log_compiles():
            fit(diagonal, own, labels, inference, unlabelled="use").predict_proba(own[:20])
        return sum("XLA compilation" in record.message for record in caplog.records)

    assert compilations(0) > 0
    assert compilations(1) == 0
