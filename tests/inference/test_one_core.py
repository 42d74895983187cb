"""Every likelihood with every term under every engine: it agrees with its program, or is refused."""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from scipy import optimize, special

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MAP, MCMC, ML
from bayesclf.kernels import RBF
from bayesclf.priors import DoubleExponential, HalfNormal, Horseshoe, Normal
from tests.cases import Grid, monte_carlo_error
from tests.formulas.mixed import grouped
from tests.test_manual import table

TABLE = grouped(8, 25, seed=1)
ENGINES = "ml", "map", "laplace", "ep", "vi", "mcmc"
LIKELIHOODS = {
    "logit": ("y", bc.LogisticRegression),
    "probit": ("y", partial(bc.LogisticRegression, link="probit")),
    "softmax": ("kind", bc.LogisticRegression),
    "ordinal": ("grade", bc.OrdinalRegression),
    "normal": ("number", bc.LinearRegression),
    "known noise": ("number", partial(bc.LinearRegression, noise_scale=1.0)),
    "hinge": ("y", partial(bc.LossClassifier, "hinge")),
}
TERMS = {
    "columns": "x + C(h)",
    "offset": "x + offset(z / 2)",
    "group": "x + (1 | g)",
    "smooth": "s(x, k=5)",
    "kernel": "x",
    "kernel and offset": "x + offset(z / 2)",
    "kernel and group": "x + (1 | g)",
    "kernel and smooth": "x + s(z, k=4)",
}
CELLS = list(product(LIKELIHOODS, TERMS))
SOME = {
    "logit": ["kernel and group"],
    "probit": ["kernel and smooth"],
    "softmax": ["group"],
    "ordinal": ["kernel and offset"],
    "normal": ["smooth"],
    "known noise": ["columns", "kernel"],
    "hinge": ["offset"],
}
COLUMNS = "columns", "offset", "group", "smooth", "kernel"  # of the manual's table
LISTED_AS = dict.fromkeys(["logit", "probit"], "LogisticRegression`, two classes") | {
    "softmax": "LogisticRegression`, more classes",
    "ordinal": "OrdinalRegression",
    "normal": "LinearRegression",
    "known noise": "LinearRegression",
    "hinge": "SVM`, two classes",
}
# In posterior sds. Only MCMC is exact, and a mode with sds is not the mean of a skewed posterior.
ALLOWANCE = {"mcmc": 0.0, "ep": 0.1, "vi": 0.15, "laplace": 0.4, "map": 0.75, "ml": 0.75}

ON_THE_KINK = "hinge", "columns", "ep"  # a skewed posterior, which has a test of its own


def model_of(likelihood, term, engine):
    outcome, estimator = LIKELIHOODS[likelihood]
    kernel = {"kernel": RBF(gamma=0.5), "rank": 6} if "kernel" in term else {}
    return estimator(
        prior=Normal(1.0),
        scale_prior=HalfNormal(1.0),
        formula=f"{outcome} ~ {TERMS[term]}",
        inference=engine,
        random_state=0,
        **kernel,
    )


def listed(likelihood, term):
    """The engines that the manual's table gives for this pair."""
    row = next(row for row in table("engines.md", "Which parts") if row[0] == LISTED_AS[likelihood])
    cells = [row[1 + COLUMNS.index(part)] for part in term.split(" and ")]
    named = [set(ENGINES) - {c[8:]} if c.startswith("all") else c.split(", ") for c in cells]
    return [engine for engine in ENGINES if all(engine in own for own in named)]


def reason(likelihood, term, engine):
    """Why the mathematics rules this cell out, if it does."""
    if likelihood == "hinge" and has_sds(term):
        return "is no likelihood"
    if likelihood == "hinge" and engine == "laplace":
        return "the mode has no curvature"
    if "kernel" in term and engine == "ml":
        return "a kernel is a prior"
    if engine == "ep" and LIKELIHOODS[likelihood][0] == "number":
        return "Gaussian already"
    if engine == "ep" and (likelihood == "ordinal" or has_sds(term)):
        return "it matches each row's scores"
    if likelihood == "softmax" and "offset" in term:
        return "would move every class's score alike"
    return None


def has_sds(term):
    return "group" in term or "smooth" in term


@pytest.mark.parametrize(("likelihood", "term"), CELLS)
def test_a_cell_is_in_the_manual_or_is_refused_with_its_reason(likelihood, term):
    reasons = {engine: reason(likelihood, term, engine) for engine in ENGINES}
    assert listed(likelihood, term) == [engine for engine in ENGINES if not reasons[engine]]
    for engine in filter(reasons.get, ENGINES):
        with pytest.raises(UnsupportedError, match=reasons[engine]):
            model_of(likelihood, term, engine).fit(TABLE)


@cache
def by_program(likelihood, term):
    engine = MCMC(backend="numpyro", target_accept=0.95)
    return model_of(likelihood, term, engine).fit(TABLE)


def cells_that_fit():
    """The medium ones have each likelihood and each term at least once."""
    for (likelihood, term), engine in product(CELLS, ENGINES):
        if not reason(likelihood, term, engine) and (likelihood, term, engine) != ON_THE_KINK:
            mark = pytest.mark.medium if term in SOME[likelihood] else pytest.mark.slow
            yield pytest.param(likelihood, term, engine, marks=mark)


@pytest.mark.filterwarnings("ignore:A point estimate", "ignore:There is no interval")
@pytest.mark.filterwarnings("ignore:.*divergen")
@pytest.mark.parametrize(("likelihood", "term", "engine"), list(cells_that_fit()))
def test_a_cell_agrees_with_its_program(likelihood, term, engine):
    model = model_of(likelihood, term, engine).fit(TABLE)
    assert model.diagnostics_.converged
    assert np.isfinite(model.summary().estimate).all()
    mean, sd = model.predict_latent(TABLE)
    if engine in ("ml", "map") and not has_sds(term):
        twin = model_of(likelihood, term, {"ml": ML, "map": MAP}[engine](backend="numpyro"))
        gap = model.diagnostics_.objective - twin.fit(TABLE).diagnostics_.objective
        assert abs(gap) < 1e-4
        if likelihood != "hinge":  # whose mode need not be single
            np.testing.assert_allclose(mean, twin.predict_latent(TABLE)[0], atol=1e-4)
        return
    sampled = by_program(likelihood, term)
    exact_mean, exact_sd = sampled.predict_latent(TABLE)
    error = monte_carlo_error(sampled, 1.0) + ALLOWANCE[engine]
    if engine == "mcmc":
        error = np.hypot(error, monte_carlo_error(model, 1.0))
    assert np.abs((mean - exact_mean) / exact_sd).max() < error
    if engine not in ("ml", "map"):
        assert np.abs(np.log(sd / exact_sd)).max() < error


@pytest.mark.medium
def test_ep_where_most_rows_lie_on_the_hinges_kink():
    """Any EP's sds are up to a fifth too small here, so they are held to a plain one's."""
    Z = np.column_stack([np.ones(len(TABLE)), TABLE.x, *(TABLE.h == k for k in (1, 2, 3))])
    Z *= 2 * TABLE.y.to_numpy()[:, None] - 1
    precisions, shifts = np.full(len(Z), 0.2), np.zeros(len(Z))
    z = np.linspace(-9, 9, 2001)[:, None]
    for _ in range(100):
        covariance = np.linalg.inv(np.diag([0, 1, 1, 1, 1]) + Z.T * precisions @ Z)
        mean, variances = covariance @ Z.T @ shifts, np.sum(Z @ covariance * Z, axis=1)
        cavity_variances = 1 / (1 / variances - precisions)
        cavity_means = cavity_variances * (Z @ mean / variances - shifts)
        margins = cavity_means + np.sqrt(cavity_variances) * z
        weights = special.softmax(-(z**2) / 2 - np.maximum(1 - margins, 0), axis=0)
        first = np.sum(weights * margins, axis=0)
        second = np.sum(weights * (margins - first) ** 2, axis=0)
        precisions += 0.3 * (1 / second - 1 / cavity_variances - precisions)
        shifts += 0.3 * (first / second - cavity_means / cavity_variances - shifts)

    model, sd = model_of(*ON_THE_KINK).fit(TABLE), np.sqrt(np.diag(covariance))
    assert np.abs((model.summary().estimate - mean) / sd).max() < 0.03
    np.testing.assert_allclose(model.summary().sd, sd, rtol=0.02)
    sampled = by_program(*ON_THE_KINK[:2]).summary()
    assert np.abs((mean - sampled.estimate) / sampled.sd).max() < ALLOWANCE["ep"]


# An offset


@pytest.mark.filterwarnings("ignore:There is no interval")
@pytest.mark.parametrize("engine", ["auto", "ml", "map"])
@pytest.mark.parametrize("likelihood", [name for name in LIKELIHOODS if name != "softmax"])
def test_a_zero_offset_changes_no_answer(likelihood, engine):
    outcome, estimator = LIKELIHOODS[likelihood]
    frame = TABLE.assign(zero=0.0)
    plain, moved = (
        estimator(formula=f"{outcome} ~ x + C(h){more}", inference=engine, random_state=0).fit(
            frame
        )
        for more in ("", " + offset(zero)")
    )
    np.testing.assert_allclose(moved.summary(), plain.summary(), atol=1e-8)
    assert moved.diagnostics_.objective == pytest.approx(plain.diagnostics_.objective)


def test_the_lasso_keeps_its_zeros_beside_an_offset():
    """At its mode, a zero coefficient's pull is within the penalty, and any other's equals it."""
    formula = "y ~ x + effect + C(h) + offset(z / 2)"
    model = bc.LogisticRegression(DoubleExponential(0.2), formula=formula).fit(TABLE)
    columns = np.column_stack([TABLE.x, TABLE.effect, *(TABLE.h == k for k in (1, 2, 3))])
    coef = model.coef_[0]
    pull = columns.T @ (TABLE.y - special.expit(columns @ coef + model.intercept_ + TABLE.z / 2))
    assert 0 < np.sum(coef == 0) < len(coef)
    assert np.all(np.abs(pull[coef == 0]) <= 5)
    np.testing.assert_allclose(pull[coef != 0], 5 * np.sign(coef[coef != 0]), atol=1e-4)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge", "exponential"])
def test_an_offset_under_a_loss_that_is_no_likelihood(name):
    formulas = {
        "hinge": lambda margins: np.maximum(1 - margins, 0),
        "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
        "exponential": lambda margins: np.exp(-margins),
    }
    model = bc.LossClassifier(name, prior=Normal(0.5), formula="y ~ 0 + x + offset(z)").fit(TABLE)
    x, z, sign = TABLE.x.to_numpy(), TABLE.z.to_numpy(), 2 * TABLE.y.to_numpy() - 1
    slopes = np.linspace(-3, 3, 12_001)
    energy = formulas[name](sign * (np.outer(slopes, x) + z)).sum(axis=1) + 2 * slopes**2
    assert model.coef_.item() == pytest.approx(slopes[energy.argmin()], abs=5e-4)


# Other combinations


def test_ordered_classes_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 150))
    y = np.digitize(X[:, :10].sum(axis=1), [-1.5, 1.5])

    def energy(theta):
        edges = np.concatenate([[-np.inf], np.cumsum([theta[0], np.exp(theta[1])]), [np.inf]])
        below = special.expit(edges - (X @ theta[2:])[:, None])
        return -np.log(np.diff(below)[np.arange(30), y]).sum() + theta[2:] @ theta[2:] / (2 * 0.09)

    best = optimize.minimize(energy, np.zeros(152), tol=1e-9).x
    model = bc.OrdinalRegression(Normal(0.3), inference="map").fit(X, y)
    np.testing.assert_allclose(model.coef_[0], best[2:], atol=1e-4)


@pytest.mark.medium
def test_the_horseshoe_in_linear_regression():
    """Against quadrature over the three scales, given which the coefficient is Normal."""
    x, y = TABLE.z.to_numpy()[:40], TABLE.number.to_numpy()[:40] + 0.4 * TABLE.z.to_numpy()[:40]
    prior, engine = (
        Horseshoe(0.5, slab_scale=0.5, standardize=False),
        MCMC(2000, target_accept=0.99),
    )
    options = {"noise_scale": 1.0, "fit_intercept": False, "inference": engine, "random_state": 0}
    model = bc.LinearRegression(prior, **options).fit(x[:, None], y)

    def precision(common, own, slab):
        return 4 * (np.exp(-2 * (common + own)) + np.exp(-slab))

    def log_joint(common, own, slab):
        prior = precision(common, own, slab)
        evidence = ((x @ y) ** 2 / (prior + x @ x) - np.log1p(x @ x / prior)) / 2
        return evidence - np.log(np.cosh(common) * np.cosh(own)) - 2 * slab - 2 * np.exp(-slab)

    grid = Grid(log_joint, *2 * [np.linspace(-14, 14, 71)], np.linspace(-4, 8, 41))
    mean = grid.expect(lambda *scales: x @ y / (x @ x + precision(*scales)))
    row = model.summary().loc["x0"]
    assert abs(row.estimate - mean) < monte_carlo_error(model, row.sd)


def test_linear_regression_has_the_numpy_sampler():
    model = bc.LinearRegression(Normal(1.0), formula="number ~ x", inference="mcmc", random_state=0)
    sampled = model.fit(TABLE).summary()
    assert model.diagnostics_.solver == "hmc"
    error = monte_carlo_error(model, sampled.sd)
    exact = model.set_params(inference="exact").fit(TABLE).summary()
    assert np.all(np.abs(sampled.estimate - exact.estimate) < error)
