"""ArviZ's group "log_prior" is the prior's density at the exported draws."""

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesclf as bc
from bayesclf.inference import MCMC
from bayesclf.priors import DoubleExponential, Horseshoe, Jeffreys, Normal, StudentT
from tests.cases import simulated
from tests.store.zoo import fitted, program

X, y = simulated(60)
y3 = simulated(60, classes=3)[1]


def total(data):
    return sum(own.values for own in data.log_prior.data_vars.values()).ravel()


@pytest.mark.parametrize("name", ["coin", "ovr", "process", "additive", "naive_bayes"])
def test_other_kinds_of_model_have_one(name):
    found = total(fitted(name).to_arviz(draws=8, log_likelihood=False))
    assert np.isfinite(found).all()
    assert len(set(found)) == 8


STATED = {"intercept_prior": Normal(2.0, loc=0.5, standardize=True)}
CASES = {
    "learned": (bc.LogisticRegression(), X + 3, y),
    "wide": (bc.LogisticRegression(Normal(0.3), **STATED), *simulated(12, 40)),
    "softmax": (bc.LogisticRegression(Normal(0.7), intercept_prior=Normal(2.0)), X + 3, y3),
    "heavy": (
        bc.LogisticRegression(
            {"x0": StudentT(loc=1), "*": DoubleExponential(2)}, inference="map", **STATED
        ),
        X,
        y,
    ),
    "regression": (
        bc.LinearRegression(Normal(2.0, loc=1), **STATED),
        X + 3,
        50 + 9 * X[:, 0] + 5 * y,
    ),
    "ordinal": (bc.OrdinalRegression("weak", inference="laplace"), X + 3, y3),
    "jeffreys": (bc.LogisticRegression(Jeffreys(), link="probit", inference="map"), X, y),
    "naive bayes": (bc.NaiveBayes(concentration=3), 1 * (X > 0), y3),
    "program": (bc.NumPyroClassifier(program, inference="laplace"), X, y),
}


@pytest.mark.medium
@pytest.mark.parametrize("name", CASES)
def test_it_is_the_programs_density(name):
    import jax
    from numpyro.infer.util import compute_log_probs

    model, X, y = CASES[name]
    data = model.fit(X, y).to_arviz(draws=4)
    for k, found in enumerate(total(data)[:2]):
        sites = {key: own.values[k, 0] for key, own in data.posterior.data_vars.items()}
        if "cutpoints" in sites:
            cuts = sites["cutpoints"]
            sites |= {"gaps": np.diff(cuts), "intercept": -cuts.mean()}
        with jax.enable_x64(True):
            logs = compute_log_probs(model.numpyro_model(), (X, y), {}, sites)[0]
            expected = sum(float(v) for key, v in logs.items() if key != "y" and key[:2] != "x_")
        assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.medium
@pytest.mark.filterwarnings("ignore")
def test_groups_add_the_prior_of_their_sds_and_correlation():
    table = pd.DataFrame({"x": X[:, 0], "g": np.arange(60) % 6})
    scale_prior = bc.priors.HalfNormal(0.7, standardize=False)
    model = bc.LogisticRegression(
        Normal(1.0), formula="y ~ x + (1 + x | g)", scale_prior=scale_prior, inference=MCMC(20)
    )
    data = model.fit(table, y).to_arviz()
    sds, correlation = (
        [data.posterior[k] for k in ("sd(1|g)", "sd(x|g)")],
        data.posterior["cor(1,x|g)"],
    )
    expected = stats.halfnorm.logpdf(sds, scale=0.7).sum(axis=0) + np.log1p(
        -(correlation.values**2)
    )
    np.testing.assert_allclose(data.log_prior["sd(1|g)"], expected)


def test_the_horseshoes_scales_are_integrated_out():
    rng, u = np.random.default_rng(0), np.array([[0.1, 1.0], [0.5, 6.0], [3.0, 3.0]])
    shared, own = (np.abs(rng.standard_cauchy((400_000, k))) for k in (1, 2))
    slab = stats.invgamma.rvs(2, scale=2, size=(400_000, 1), random_state=rng)
    sds = ((shared * own) ** -2 + (0.5 / 2) ** 2 / slab) ** -0.5
    expected = special.logsumexp(
        stats.norm.logpdf(u[:, None], scale=sds).sum(axis=2), 1, 1 / 400_000
    )
    # Each of the two values moves by up to 2.5% to its grid point.
    np.testing.assert_allclose(Horseshoe(0.5)._log_shape(u[..., None]), expected, atol=0.1)


@pytest.mark.skipif(not hasattr(arviz_stats, "psense"), reason="it comes with ArviZ 1")
def test_arviz_tells_a_prior_that_matters_from_one_that_does_not():
    def sensitivity(scale):
        data = bc.LogisticRegression(Normal(scale), random_state=0).fit(X, y).to_arviz()
        return float(arviz_stats.psense(data, var_names=["coef"])["coef"].max())

    assert sensitivity(0.1) > 0.05 > sensitivity(30.0)
