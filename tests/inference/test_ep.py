"""Expectation propagation, against quadrature, closed forms and MCMC."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.exceptions import ConvergenceWarning

import bayesclf as bc
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf._linear.likelihoods.tilted import Cavities
from bayesclf.errors import UnsupportedError
from bayesclf.inference import EP, Laplace
from bayesclf.losses import Hinge, Logistic, Probit
from bayesclf.priors import Normal, StudentT
from tests.cases import monte_carlo_error, simulated


def cavities(mean, covariance, power, near):
    mean, near = (np.array(own, dtype=float)[:, None] for own in (mean, near))
    return Cavities(mean, np.array([covariance], dtype=float), np.array([power]), near, mean)


@pytest.mark.parametrize("loss", [Logistic(), Probit(), Hinge()], ids=repr)
@pytest.mark.parametrize("power", [1.0, 0.3])
@pytest.mark.parametrize(("mean", "sd"), [(0.5, 0.05), (-1, 1), (4, 6), (-9, 2), (-20, 30)])
def test_one_scores_tilted_moments(loss, power, mean, sd):
    def moment(k):
        def integrand(f):
            return f**k * stats.norm.pdf(f, mean, sd) * np.exp(-power * loss.value(1.0, f))

        ends = mean - 12 * sd, mean + 12 * sd
        return integrate.quad(integrand, *ends, points=np.clip([-3, 0, 1, 3], *ends), epsabs=0)[0]

    mass, first, second = map(moment, range(3))
    center, variance = first / mass, second / mass - (first / mass) ** 2
    found = Binary(loss).tilted(
        np.ones(1, int), cavities([mean], [[sd**2]], power, [center]), False
    )
    assert found.log_mass[0] == pytest.approx(np.log(mass), abs=1e-4)
    assert mean - power * sd**2 * found.slope.item() == pytest.approx(center, abs=1e-4 * sd)
    assert sd**2 - power * sd**4 * found.curvature.item() == pytest.approx(variance, rel=1e-3)


@pytest.mark.parametrize("sd", [0.1, 1.5, 20.0])
def test_three_classes_tilted_moments(sd):
    likelihood, mean = Softmax(Logistic(), 3, 2), sd * np.array([0.3, -0.4])
    root = sd * np.array([[1, 0], [0.5, 0.7]])
    z = np.stack(np.meshgrid(*2 * [np.linspace(-6, 6, 601)]), axis=-1).reshape(-1, 2)
    scores = mean + z @ root.T
    p = special.softmax(scores @ likelihood.basis, axis=1)[:, 1]
    weights = special.softmax(-np.sum(z**2, axis=1) / 2) * p
    center, covariance = np.average(scores, 0, weights), np.cov(scores.T, aweights=weights, ddof=0)
    V = root @ root.T
    found = likelihood.tilted(np.ones(1, int), cavities(mean, V, 1.0, center), False)
    assert found.log_mass[0] == pytest.approx(np.log(weights.sum()), abs=0.03)
    np.testing.assert_allclose(mean - V @ found.slope[:, 0], center, atol=0.03 * sd)
    np.testing.assert_allclose(
        V @ found.curvature[0] @ V, V - covariance, rtol=0.1, atol=0.01 * sd**4 / (1 + sd**2)
    )


def test_one_row_for_each_coefficient_is_exact():
    """Under the probit link, each posterior is a skew-Normal, and the evidence is 1/2 a row."""
    scale, model = 3.0, bc.LogisticRegression(link="probit", fit_intercept=False)
    model.set_params(prior=Normal(scale), inference=EP(tol=1e-6)).fit(np.eye(2), [0, 1])
    exact = stats.skewnorm(scale, scale=scale)
    np.testing.assert_allclose(model.coef_[0], [-exact.mean(), exact.mean()], rtol=1e-5)
    np.testing.assert_allclose(model.summary().sd, exact.std(), rtol=1e-5)
    assert model.log_evidence().value == pytest.approx(np.log(1 / 4), abs=1e-5)


@pytest.mark.parametrize(
    ("rows", "columns", "classes", "scale"), [(200, 50, 2, 1), (40, 120, 2, 1), (200, 30, 3, 1)]
)
def test_near_separation_it_is_near_mcmc_and_laplace_is_not(rows, columns, classes, scale):
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(rows, columns)), 0.7 * scale * rng.normal(size=(columns, classes))
    y = np.argmax(X @ truth + rng.gumbel(size=(rows, classes)), axis=1)
    ours, laplace, sampled = (
        bc.LogisticRegression(
            Normal(scale), intercept_prior=Normal(2.0), inference=engine, random_state=0
        ).fit(X, y)
        for engine in ("auto", Laplace(True), "mcmc")
    )
    assert ours.inference_ == EP()
    found, exact = ours.summary(), sampled.summary()
    error = monte_carlo_error(sampled, 1.0) + 0.03
    assert np.abs((found.estimate - exact.estimate) / exact.sd).max() < error
    assert np.abs(np.log(found.sd / exact.sd)).max() < error
    evidence = sampled.log_evidence().value
    assert (
        abs(ours.log_evidence().value - evidence) < abs(laplace.log_evidence().value - evidence) / 4
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_weight_is_so_many_repeats(classes):
    (X, y), counts = simulated(30, 3, classes), 1 + np.arange(30) % 4
    weighted = bc.LogisticRegression().fit(X, y, counts)
    repeated = bc.LogisticRegression().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.summary(), repeated.summary(), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_repeated_rows_with_rival_labels_converge_beside_separated_ones(classes):
    y = np.append(np.arange(40) % classes, np.arange(30) % 2)
    X = np.vstack([np.eye(classes)[y[:40]], np.zeros((30, classes))])
    model = bc.LogisticRegression(Normal(15.0)).fit(X, y)
    assert model.diagnostics_.converged
    np.testing.assert_allclose(model.predict_proba(X[-1:])[0, :2], 0.5, atol=0.03)


def test_too_few_passes_give_a_warning():
    X, _ = simulated()
    with pytest.warns(ConvergenceWarning, match="after 1 passes"):
        bc.LogisticRegression(Normal(30.0), inference=EP(max_iter=1)).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (bc.LogisticRegression(StudentT()), "Normal or flat priors"),
        (bc.SVM(), "joint hinge"),
        (bc.NaiveBayes(), "a linear model's scores"),
    ],
)
def test_what_it_cannot_fit(model, cause):
    with pytest.raises(UnsupportedError, match=cause):
        model.set_params(inference="ep").fit(*simulated(classes=3))
