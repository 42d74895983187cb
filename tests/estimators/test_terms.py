"""Terms: each one's precision and its NumPyro sites are one density, and a new kind is one class."""

from copy import copy
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import linalg, optimize, special, stats
from sklearn.linear_model import Ridge

import bayesclf as bc
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.terms.base import Term, Terms
from bayesclf.inference import MAP, Laplace
from bayesclf.priors import Normal
from tests.cases import monte_carlo_error, simulated

i = np.arange(90)
TABLE = pd.DataFrame(
    {
        "x": np.sin(i) + 2,
        "town": np.array(list("abcd"))[i**2 // 7 % 4],
        "ill": np.where(i % 3, "no", "yes"),
    }
)


def evaluated(program, data, sites):
    with jax.enable_x64(True):
        return float(log_density(program, data, {}, sites)[0])


@pytest.mark.medium
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept_prior", [None, Normal(2.0), Normal(0.7, standardize=True)])
def test_the_program_has_the_fits_mode_and_evidence(intercept_prior, classes):
    """The fit has a weight for every level, and the program only their differences."""
    y = simulated(90, classes=classes)[1]
    model = bc.LogisticRegression(intercept_prior=intercept_prior).fit(TABLE, y)
    known = copy(model.prior_)
    known.spread = 0.0  # the doubt about the scale moves the estimate off the mode
    model.set_params(prior=known, inference=Laplace()).fit(TABLE, y)
    basis, program = np.ones((1, 1)) if classes == 2 else contrasts(classes), model.numpyro_model()

    def energy(flat):
        values = flat.reshape(6, -1) @ basis
        values = values[:, 0] if classes == 2 else values
        return -log_density(program, (TABLE, y), {}, {"coef": values[:5], "intercept": values[5]})[
            0
        ]

    with jax.enable_x64(True):
        mode = (np.vstack([model.coef_.T, model.intercept_]) @ basis.T).ravel()
        value, gradient = jax.jit(jax.value_and_grad(energy))(mode)
        volume = -np.linalg.slogdet(jax.jit(jax.hessian(energy))(mode) / (2 * np.pi))[1] / 2
        np.testing.assert_allclose(gradient, 0, atol=1e-5)
        assert model.log_evidence().value == pytest.approx(volume - float(value), abs=1e-5)


@pytest.mark.medium
def test_the_whole_program_is_the_stated_hierarchy():
    y = simulated(90)[1]
    model = bc.LogisticRegression().fit(TABLE, y)
    own, coef = np.array([0.5, 2, 1, 3, 0.7]), np.array([0.3, -0.2, 0.5, 0.1, 1.0])
    sites = {
        "scale": 0.6,
        "own_variances[x]": np.array([1.7]),
        "term_variance[town[a]]": 0.8,
        "own_variances[town[a]]": own,
        "term_variance[ill[yes]]": 2.2,
        "direction_variances": (shares := np.array([0.6, 1.1, 0.9, 2.0, 1.4, 0.4])),
        "coef": coef,
        "intercept": -0.4,
    }
    half_df = (3 - 1.5 / (1 + (4 / 30) ** 4)) / 2
    levels = pd.get_dummies(TABLE.town).to_numpy(float)
    ill = 1.0 * (TABLE.ill == "yes").to_numpy()
    columns = np.column_stack([TABLE.x, levels, ill])
    units = np.array([TABLE.x.std(ddof=0), *[np.sqrt(levels.var(axis=0).sum())] * 4, ill.std()])
    Z, directions = (columns - columns.mean(axis=0)) / units, np.zeros((6, 6))
    for block in ([0], [1, 2, 3, 4], [5]):  # each column, as the other terms' columns predict it
        others = np.setdiff1d(range(6), block)
        ridge = Ridge(4.0, fit_intercept=False).fit(Z[:, others], Z[:, block])
        directions[np.ix_(others, block)] = ridge.coef_.reshape(len(block), -1).T
    weights = np.diag([1.7, *0.8 * own[:4], 2.2])
    weights += directions * (0.3 * (1 - 6 / 90) * shares) @ directions.T
    contrasts = linalg.block_diag(1, np.column_stack([-np.ones(3), np.eye(3)]), 1) / units
    scores = np.column_stack([TABLE.x, levels[:, 1:], ill]) @ coef - 0.4
    expected = [
        stats.invgamma.logpdf(0.6**4, 0.375, scale=0.375 * 1.4**4 / 9) + np.log(4 * 0.6**3),
        *stats.invgamma.logpdf([1.7, 0.8, 2.2, *shares], 1.5, scale=0.5),
        *stats.invgamma.logpdf(own, half_df, scale=0.75),
        stats.multivariate_normal.logpdf(coef, cov=0.6**2 * contrasts @ weights @ contrasts.T),
        *special.log_expit((2 * y - 1) * scores),
    ]
    found = evaluated(model.numpyro_model(learn_scales=True), (TABLE, y), sites)
    assert found == pytest.approx(sum(expected))


@pytest.mark.medium
def test_the_whole_program_of_a_wide_table_runs():
    X, y = simulated(20, 120)
    model = bc.LogisticRegression(intercept_prior=Normal()).fit(X, y)
    program = handlers.seed(model.numpyro_model(learn_scales=True), 0)
    assert handlers.trace(program).get_trace(X)["own_variances[x0]"]["value"].shape == (120,)


@pytest.mark.medium
def test_the_program_draws_a_factors_coefficients_together():
    model = bc.LogisticRegression(bc.priors.TermScales(), intercept_prior=Normal())
    draws = bc.prior_predictive(model, TABLE, draws=4000, random_state=0).prior["coef"].values[0]
    assert np.corrcoef(draws[:, 1], draws[:, 2])[0, 1] == pytest.approx(
        0.5, abs=4 * 0.75 / 4000**0.5
    )


@dataclass(frozen=True)
class Steps(Term):
    """A step function of the first column, whose neighbouring heights are alike."""

    edges: tuple[float, ...]

    @property
    def width(self):
        return len(self.edges) + 1

    def names(self, encoded):
        return [f"{encoded[0]}[step {k}]" for k in range(self.width)]

    def features(self, X):
        return np.eye(self.width)[np.digitize(X[:, 0], self.edges)]

    def precision(self):
        changes = np.eye(self.width) - np.eye(self.width, k=-1)
        return changes.T @ changes


class Stepped(bc.LossClassifier):
    def _terms(self, encoder, spec, is_sparse):
        return encoder, Terms((Steps((0.0,)),))


X, Y = simulated(60, 1)


def energy(heights, loss):
    scores = heights[..., 1 * (X[:, 0] >= 0)] * (2 * Y - 1)
    prior = (heights[..., 0] ** 2 + (heights[..., 1] - heights[..., 0]) ** 2) / (2 * 0.8**2)
    return loss(scores).sum(axis=-1), prior


@pytest.mark.parametrize(
    "engine",
    [
        "ml",
        "map",
        "laplace",
        "auto",
        "ep",
        "vi",
        "mcmc",
        pytest.param(MAP(backend="numpyro"), marks=pytest.mark.medium),
    ],
)
def test_a_new_term_under_every_engine(engine):
    model = Stepped(prior=Normal(0.8), fit_intercept=False, inference=engine, random_state=0)
    table = model.fit(X, Y).summary()
    assert table.index.tolist() == ["x0[step 0]", "x0[step 1]"]

    def total(heights):
        misfit, prior = energy(heights, lambda margins: np.logaddexp(0, -margins))
        return misfit + prior * (engine != "ml")

    if engine not in ("auto", "ep", "vi", "mcmc"):
        np.testing.assert_allclose(table.estimate, optimize.minimize(total, [0, 0]).x, atol=1e-5)
        return
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-4, 4, 161)]), axis=-1).reshape(-1, 2)
    mass = special.softmax(-total(grid))
    mean, sd = mass @ grid, np.sqrt(mass @ (grid - mass @ grid) ** 2)
    error = monte_carlo_error(model, sd) if engine == "mcmc" else 0.03 * sd
    assert np.all(np.abs(table[["estimate", "sd"]].to_numpy().T - [mean, sd]) < error)


@pytest.mark.filterwarnings("ignore:There is no interval")
def test_a_new_term_under_the_hinge_loss():
    model = Stepped("hinge", prior=Normal(0.8), fit_intercept=False).fit(X, Y)
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-2, 2, 201)]), axis=-1).reshape(-1, 2)
    best = grid[sum(energy(grid, lambda margins: np.maximum(0, 1 - margins))).argmin()]
    np.testing.assert_allclose(model.coef_[0], best, atol=0.02)


@pytest.mark.medium
def test_a_new_term_learns_its_scale_and_has_its_sites():
    model = Stepped(fit_intercept=False).fit(X, Y)
    with jax.enable_x64(True):
        trace = handlers.trace(handlers.seed(model.numpyro_model(learn_scales=True), 0)).get_trace(
            X
        )
        assert list(trace) == ["scale", "term_variance[x0[step 0]]", "coef", "y"]
    mode = model.set_params(prior=model.prior_, inference="map").fit(X, Y).coef_[0]
    program = model.numpyro_model()
    best = optimize.minimize(lambda coef: -evaluated(program, (X, Y), {"coef": coef}), mode + 0.1)
    np.testing.assert_allclose(mode, best.x, atol=1e-4)
