"""Figures from R 4.2: glmmTMB 1.1.5, lme4 1.1-31, MASS, ordinal and mgcv 1.8-41."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesclf as bc
from bayesclf.errors import InferenceWarning
from bayesclf.inference import MCMC, ML, Laplace
from bayesclf.priors import Normal
from tests.formulas.mixed import data, housing


def assert_fit(model, log_likelihood, estimates, errors=()):
    table = model.summary()
    assert model.diagnostics_.converged
    assert model.diagnostics_.objective == pytest.approx(-log_likelihood, abs=1e-4)
    assert_allclose(table.estimate[list(estimates)], list(estimates.values()), 1e-4, 5e-5)
    assert_allclose(table.sd[list(errors)], list(dict(errors).values()), 3e-4)


def logistic(formula, frame):
    return bc.LogisticRegression(formula=formula, inference=ML(nodes=1)).fit(frame)


def test_an_offset():
    model = logistic("low ~ smoke*ui + C(race) + offset(-0.01*lwt)", data("MASS", "birthwt"))
    names = ["intercept", "smoke", "ui", "race[2]", "race[3]", "smoke:ui"]
    values = [-0.68678, 1.14542, 1.06278, 1.24335, 0.97751, -0.58971]
    assert list(model.summary().index) == names
    assert_fit(model, -105.77826, dict(zip(names, values, strict=True)), {"smoke": 0.41277})


def test_counts_by_herd():
    model = logistic("p(incidence, size) ~ C(period) + (1|herd)", data("lme4", "cbpp"))
    names = ["intercept", "period[2]", "period[3]", "period[4]", "sd(1|herd)"]
    values, errors = (
        [-1.39853, -0.99233, -1.12867, -1.58031, 0.64226],
        [0.23247, 0.30664, 0.32664, 0.42744],
    )
    assert list(model.summary().index) == names
    assert_fit(
        model,
        -277.50194,
        dict(zip(names, values, strict=True)),
        dict(zip(names[:4], errors, strict=True)),
    )


@pytest.mark.parametrize("engine", ["ml", ML(nodes=25), ML("lbfgs")])
def test_adaptive_quadrature(engine):
    """lme4's, with nAGQ of 25 or 51."""
    model = bc.LogisticRegression(formula="resp ~ age + smoke + (1|id)", inference=engine)
    table = model.fit(data("geepack", "ohio")).summary()
    assert_allclose(table.estimate, [-3.10145, -0.17563, 0.39858, 2.16479], atol=2e-4)
    assert_allclose(table.sd[:3], [0.21900, 0.06768, 0.27308], atol=2e-4)
    assert model.diagnostics_.objective == pytest.approx(797.649, abs=1e-3)
    model.set_params(formula="p(incidence, size) ~ C(period) + (1|herd)")
    table = model.fit(data("lme4", "cbpp")).summary()
    assert_allclose(table.estimate, [-1.39922, -0.99141, -1.12781, -1.57948, 0.64752], atol=1e-4)


def test_correlated_slopes():
    formula = "use ~ age + I(age**2) + urban + livch + (1 + urban|district)"
    model = logistic(formula, data("mlmRev", "Contraception"))
    estimates = {
        "intercept": -1.06510,
        "I(age**2)": -0.0044926,
        "urban[Y]": 0.77403,
        "sd(1|district)": 0.62042,
        "sd(urban[Y]|district)": 0.73567,
        "cor(1,urban[Y]|district)": -0.7929,
    }
    assert_fit(model, -1180.30514, estimates, {"urban[Y]": 0.16411})


def test_crossed_groups():
    model = logistic(
        "r2 ~ Anger + Gender + btype + situ + (1|id) + (1|item)", data("lme4", "VerbAgg")
    )
    values = [0.19906, 0.05743, 0.32072, -1.05880, -2.10539, -1.05546, 1.33970, 0.49531]
    assert_fit(model, -4075.69986, dict(zip(model.summary().index, values, strict=True)))


@pytest.mark.medium
def test_thousands_of_crossed_levels():
    frame = data("lme4", "InstEval")
    model = logistic("good ~ service + (1|s) + (1|d)", frame.assign(good=frame.y >= 4))
    estimates = {"intercept": -0.16010, "service": -0.13619, "sd(1|s)": 0.47606, "sd(1|d)": 0.79644}
    assert_fit(model, -46414.5218, estimates, {"intercept": 0.02977, "service": 0.02396})


def test_a_normal_outcome():
    model = bc.LinearRegression(formula="Reaction ~ Days + (1 + Days|Subject)", inference="ml")
    model.fit(data("lme4", "sleepstudy"))
    estimates = {"intercept": 251.405, "Days": 10.4673, "noise_scale": 25.592}
    estimates |= {"sd(1|Subject)": 23.780, "sd(Days|Subject)": 5.7168}
    assert_fit(model, -875.96967, estimates, {"intercept": 6.6321, "Days": 1.5022})
    assert model.summary().estimate["cor(1,Days|Subject)"] == pytest.approx(0.081, abs=5e-4)
    first = model.group_effects().loc["Subject", 308]  # lme4's ranef, with its condVar
    assert_allclose(first[["estimate", "sd"]], [[2.8158, 11.8729], [9.0755, 2.2711]], atol=3e-4)


def test_ordered_classes_with_weights():
    frame = housing()
    model = bc.OrdinalRegression(formula="Sat ~ Infl + Type + Cont", inference="ml")
    model.fit(frame, sample_weight=frame.Freq)
    values = [0.56639, 1.28882, -0.57235, -0.36619, -1.09101, 0.36028, -0.49614, 0.69071]
    assert list(model.summary().index[-2:]) == ["Low|Medium", "Medium|High"]
    assert_fit(model, -1739.57465, dict(zip(model.summary().index, values, strict=True)))
    assert model.order_.tolist() == ["Low", "Medium", "High"]
    assert model.classes_.tolist() == ["High", "Low", "Medium"]
    assert_allclose(model.cutpoints_, values[-2:], atol=5e-5)


def test_ordered_classes_with_groups():
    model = bc.OrdinalRegression(
        formula="rating ~ temp + contact + (1|judge)", inference=ML(nodes=1)
    )
    model.fit(data("ordinal", "wine"))
    values = [3.06300, 1.83489, -1.62367, 1.51337, 4.22853, 6.08877, 1.13113]
    assert_fit(model, -81.56541, dict(zip(model.summary().index, values, strict=True)))


@pytest.mark.parametrize(
    "engine", ["ml", "laplace", "vi", pytest.param("auto", marks=pytest.mark.medium)]
)
def test_smooths_agree_with_another_basis(engine):
    formula = "switch ~ s(arsenic) + s(distance) + education"
    model = bc.LogisticRegression(formula=formula, inference=engine, random_state=0)
    model.fit(data("carData", "Wells"))
    rows = pd.DataFrame({"arsenic": [0.6, 1, 2, 4], "distance": 40, "education": 5})
    errors = np.array([0.020, 0.015, 0.018, 0.026])
    assert np.all(np.abs(model.predict_proba(rows)[:, 1] - [0.430, 0.548, 0.693, 0.795]) < errors)
    assert list(model.summary().index) == [
        "intercept",
        "education",
        "s(arsenic) slope",
        "s(distance) slope",
        "sd(s(arsenic))",
        "sd(s(distance))",
    ]
    if engine != "ml":
        lower, upper = model.predict_proba_interval(rows, prob=0.683)
        ratio = (upper - lower)[:, 1] / 2 / errors  # mgcv's take the roughness as known
        assert np.all((ratio > 1) & (ratio < 1.5))


def standardised(package, item, outcome, columns, group):
    frame = data(package, item)
    X = pd.get_dummies(frame[columns], drop_first=True, dtype=float).rename(
        columns=lambda c: c.strip("+")
    )
    return ((X - X.mean()) / X.std()).assign(y=frame[outcome], g=frame[group])


def posterior(frame, engine):
    model = bc.LogisticRegression(
        Normal(2.5),
        intercept_prior=Normal(2.5),
        formula="y ~ . + (1|g)",
        inference=engine,
        random_state=0,
    )
    return model.fit(frame)


CONTRACEPTION = ("mlmRev", "Contraception", "use", ["age", "urban", "livch"], "district")
OHIO = ("geepack", "ohio", "resp", ["age", "smoke"], "id")
# Means and sds on which two other samplers agree, and the rounding of each.
POSTERIORS = {
    CONTRACEPTION[1]: {
        "sd(1|g)": (0.491, 0.084, 1e-3),
        "intercept": (-0.543, 0.087, 1e-3),
        "age": (-0.241, 0.071, 1e-3),
    },
    OHIO[1]: {
        "sd(1|g)": (2.19, 0.19, 1e-2),
        "intercept": (-2.89, 0.18, 1e-2),
        "age": (-0.196, 0.077, 1e-3),
        "smoke": (0.19, 0.13, 1e-2),
    },
}


@pytest.mark.parametrize("case", [CONTRACEPTION, pytest.param(OHIO, marks=pytest.mark.medium)])
def test_the_default_samples_the_posterior(case):
    model = posterior(standardised(*case), "auto")
    assert (model.inference_, model.diagnostics_.solver) == (MCMC(), "hmc")
    table = model.summary()
    for name, (mean, sd, rounding) in POSTERIORS[case[1]].items():
        error = 4 * sd / np.sqrt(table.ess[name]) + rounding
        assert_allclose(table.loc[name, ["estimate", "sd"]], [mean, sd], atol=error)


@pytest.mark.parametrize(("engine", "within"), [("laplace", 0.15), ("vi", 0.04)])
def test_gaussians_suit_groups_of_many_rows(engine, within):
    model = posterior(standardised(*CONTRACEPTION), engine)
    for name, (mean, sd, _) in POSTERIORS["Contraception"].items():
        assert_allclose(model.summary().loc[name, ["estimate", "sd"]], [mean, sd], atol=within * sd)
    assert model.check().ok


@pytest.mark.medium
@pytest.mark.parametrize("correct_mean", [False, True])
def test_laplace_suits_groups_of_few_rows(correct_mean):
    model = posterior(standardised(*OHIO), Laplace(correct_mean))
    for name, (mean, sd, _) in POSTERIORS["ohio"].items():
        assert_allclose(model.summary().loc[name, ["estimate", "sd"]], [mean, sd], atol=0.1 * sd)
    assert model.check().ok


@pytest.mark.medium
@pytest.mark.parametrize("engine", [Laplace(nodes=1), "vi"])
def test_gaussians_over_the_effects_warn_where_groups_have_few_rows(engine):
    with pytest.warns(InferenceWarning, match="few rows.*mcmc"):
        model = posterior(standardised(*OHIO), engine)
    assert not model.check().ok
    assert "few rows" in str(model.summary())


def test_a_point_estimate_notes_where_its_integral_is_rough():
    assert "few rows" in posterior(standardised(*OHIO), ML(nodes=1)).diagnostics_.notes[0]
    assert not posterior(standardised(*OHIO), "ml").diagnostics_.notes
    assert not posterior(standardised(*CONTRACEPTION), ML(nodes=1)).diagnostics_.notes
