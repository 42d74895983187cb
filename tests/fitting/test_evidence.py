import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import bayesclf as bc
from bayesclf.errors import InferenceWarning, SeparationWarning, UnsupportedError
from bayesclf.inference import MCMC, VI, Laplace
from bayesclf.priors import Flat, Normal, StudentT
from tests.cases import SEP, TAB, Grid, rdataset, simulated, wells


def fit(X, y, prior=None, inference="laplace", **options):
    options = {"inference": inference, "random_state": 0, **options}
    return bc.LogisticRegression(prior or Normal(1.0), **options).fit(X, y)


@pytest.mark.parametrize(
    ("extra", "exact", "laplace"), [([], -257.234, -257.252), (["age"], -259.855, -259.886)]
)
def test_pima_matches_friel_and_wyse(extra, exact, laplace):
    table = pd.concat([rdataset("MASS", "Pima.tr"), rdataset("MASS", "Pima.te")])
    X = table[["npreg", "glu", "bmi", "ped", *extra]]
    data = (X - X.mean()) / X.std(), table["type"], Normal(10.0)
    found = {
        name: fit(*data, name, intercept_prior=Normal(10.0)).log_evidence()
        for name in ("laplace", "ep", "vi", "mcmc")
    }
    assert found["laplace"].value == pytest.approx(laplace, abs=1e-3)
    assert found["ep"].value == pytest.approx(exact, abs=0.01)
    assert found["mcmc"].value == pytest.approx(exact, abs=4 * found["mcmc"].se + 1e-3)
    assert exact - 0.05 < found["vi"].value < exact
    assert [e.method for e in found.values()] == ["laplace", "ep", "elbo", "bridge sampling"]


@pytest.mark.medium
@pytest.mark.parametrize("backend", ["auto", "numpyro"])
def test_sep(backend):
    def evidence(engine):
        return fit(*SEP, inference=engine(backend=backend), fit_intercept=False).log_evidence()

    assert evidence(Laplace).value == pytest.approx(-1.77989, abs=1e-5)
    bridge, bound = evidence(MCMC), evidence(VI)
    assert bridge.value == pytest.approx(-1.76978, abs=4 * bridge.se)
    assert -1.79 < bound.value < -1.76978 + 4 * bound.se


@pytest.mark.medium
def test_the_bridges_standard_error_is_honest():
    models = [fit(*SEP, inference="mcmc", fit_intercept=False, random_state=k) for k in range(12)]
    z = [(e.value + 1.76978) / e.se for e in (model.log_evidence() for model in models)]
    assert 0.001 < stats.chi2.cdf(np.sum(np.square(z)), len(z)) < 0.999


@pytest.mark.medium
def test_a_users_program_with_a_constrained_site():
    def coin(X, y=None):
        numpyro.sample("y", dist.Bernoulli(numpyro.sample("p", dist.Beta(2, 3))), obs=y)

    y = np.arange(10) < 7
    sampled = bc.NumPyroClassifier(coin, random_state=0).fit(np.ones((10, 1)), y)
    exact = bc.BetaBinomial(2, 3).fit(y)
    assert exact.log_evidence().value == pytest.approx(special.betaln(9, 6) - special.betaln(2, 3))
    factor = bc.bayes_factor(sampled, exact)
    assert factor.log_value == pytest.approx(0, abs=4 * factor.se)


@pytest.mark.parametrize(("inference", "bias"), [("mcmc", 0.005), ("ep", 0.03), ("laplace", 0.1)])
def test_a_learned_scale_and_a_flat_intercept_are_integrated_over(inference, bias):
    X, y = simulated(40, 1, seed=4)
    z = (X[:, 0] - X.mean()) / X.std()
    u = np.linspace(-5, 7, 241)
    slopes, intercepts = np.linspace(-8, 8, 1601), np.linspace(-4, 4, 81)
    of_log_scale = (
        stats.invgamma.pdf(np.exp(4 * u), 0.375, scale=0.375 * 1.4**4) * 4 * np.exp(4 * u)
    )
    density = of_log_scale @ stats.t.pdf(slopes, 3, 0, np.exp(u)[:, None] / np.sqrt(3))

    def log_joint(b, w):
        fits = special.log_expit((2 * y - 1) * (b[:, None] + np.outer(w, z))).sum(axis=1)
        return fits + np.log(np.interp(w, slopes, density) * (u[1] - u[0]))

    found = fit(X, y, "auto", inference).log_evidence()
    exact = Grid(log_joint, intercepts, slopes).log_evidence
    assert found.value == pytest.approx(exact, abs=4 * found.se + bias)


@pytest.mark.medium
def test_student_t_evidence():
    def log_joint(w):
        return 2 * special.log_expit(w) + 2 * special.log_expit(2 * w) + stats.t.logpdf(w, 5, 0, 2)

    found = fit(*SEP, StudentT(2.0, df=5), MCMC(3000), fit_intercept=False).log_evidence()
    exact = Grid(log_joint, np.linspace(-20, 200, 20001)).log_evidence
    assert found.value == pytest.approx(exact, abs=4 * found.se)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: fit(*TAB, link="probit"), "flat intercept"),
        (lambda: fit(*TAB, intercept_prior=Normal(1.0)), "flat intercept"),
        (lambda: fit(*TAB, Flat()), "'x0' is improper"),
        (lambda: fit(*TAB, inference="map"), "point estimate"),
        (lambda: fit(TAB[0], TAB[1][::-1]), "different data"),
        (lambda: fit(*TAB, class_weight={0: 2}), "different data"),
        (lambda: fit(*TAB, keep_data=False), "keep_data=True"),
    ],
)
def test_bayes_factor_refuses(other, cause):
    with pytest.raises(ValueError, match=cause):
        bc.bayes_factor(fit(*TAB), other())


@pytest.mark.filterwarnings("ignore:Laplace's Gaussian is far wider")
def test_a_ratio_of_bounds_or_of_a_poor_laplace_warns():
    with pytest.warns(InferenceWarning, match="fails its check"):
        bc.bayes_factor(fit(*SEP, Normal(20.0)), fit(*SEP))
    with pytest.warns(InferenceWarning, match="lower bound"):
        bc.bayes_factor(fit(*TAB), fit(*TAB, inference="vi"))


@pytest.mark.parametrize("inference", ["laplace", "auto", "vi", "mcmc", "map"])
def test_check_passes_wells(inference):
    assert fit(*wells(), inference=inference, intercept_prior=Normal(1.0)).check().ok


@pytest.mark.parametrize("inference", ["laplace", Laplace(True)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:Laplace's Gaussian is far wider")
def test_check_flags_nearly_separated_data_under_a_wide_prior(inference, seed):
    X = np.random.default_rng(seed).normal(size=(20, 4))
    y = X[:, 0] + X[:, 1] > 0
    y[np.abs(X[:, 0] + X[:, 1]).argmin()] ^= True
    found = fit(X, y, Normal(20.0), inference).check()
    assert not found.ok
    assert "inference='mcmc'" in found.message


@pytest.mark.filterwarnings("ignore:Laplace's Gaussian is far wider")
@pytest.mark.parametrize("seed", range(4))
def test_check_sees_a_tail_that_laplace_misses(seed):
    assert not fit(*SEP, Normal(20.0), fit_intercept=False).check().ok
    X = np.random.default_rng(seed).normal(size=(300, 60))  # here the weights underflow
    assert fit(X, X.sum(axis=1) > 0, Normal(100.0), "laplace").check().pareto_k > 0.7


def test_check_repeats_what_a_fit_warned_of():
    with pytest.warns(SeparationWarning):
        separated = fit(*SEP, inference="ml")
    with pytest.warns(InferenceWarning):
        short = fit(*TAB, inference=MCMC(30))
    for model, cause in ((separated, "separated"), (short, "effective sample size")):
        assert not model.check().ok
        assert cause in model.check().message
    with pytest.raises(UnsupportedError, match="point estimate"):
        separated.log_evidence()
