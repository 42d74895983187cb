"""A program can be checked before it is trusted."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from tests.programs.models import by_factor, diagonal
from tests.store.zoo import program as slope_only

pytestmark = pytest.mark.medium


def chained(X, y=None):
    gap, slope = (numpyro.sample(name, dist.Normal(1, 2)) for name in ("gap", "slope"))
    numpyro.deterministic("product", gap * slope)
    numpyro.sample("y", dist.Bernoulli(0.3), obs=y)
    numpyro.sample("first", dist.Normal(gap * y), obs=X[:, 0])
    numpyro.sample("second", dist.Normal(slope * X[:, 0]), obs=X[:, 1])


@pytest.mark.parametrize("repeats", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_simulate_draws_a_generative_programs_columns_and_its_intervals_cover(repeats):
    model, truth = bc.NumPyroClassifier(chained), {"gap": 2.0, "slope": -1.0}
    table = bc.simulate(
        model, np.zeros((200, 2)), truth, inference="ml", repeats=repeats
    ).table.loc["ml"]
    assert table.truth.to_dict() == truth | {"product": -2.0}
    assert np.all(np.abs(table.bias) < 4 * table.bias_se)
    assert np.all(table.coverage >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / repeats))
    expected = 2 * 1.96 / np.sqrt([0.3 * 200, (1 + 0.3 * 4) * 200])
    np.testing.assert_allclose(table.width[["gap", "slope"]], expected, rtol=0.3 / np.sqrt(repeats))


def test_simulate_keeps_the_rows_of_a_discriminative_program():
    X = np.linspace(-2, 2, 400)[:, None]
    found = bc.simulate(bc.NumPyroClassifier(slope_only), X, {"w": 1}, inference="ml", repeats=4)
    sd = np.sum(X**2 * special.expit(X) * special.expit(-X)) ** -0.5
    assert np.all(np.abs(found.estimates.estimate - 1) < 4 * sd)
    assert found.estimates.estimate.nunique() == 4


@pytest.mark.parametrize(
    ("program", "change", "cause"),
    [
        (by_factor, {}, "'density', which must therefore observe"),
        (diagonal, {"shares": [1, 1, 1]}, "outside the support of 'shares'"),
        (diagonal, {"sd": [1, 2, 3]}, r"shape \(2,\)"),
        (diagonal, {"slope": 1}, "truth names 'slope'"),
    ],
)
def test_a_truth_that_cannot_be_drawn_from_is_refused(program, change, cause):
    truth = {"shares": [0.2, 0.3, 0.5], "sd": 1, "mu": np.eye(3, 2)} | change
    with pytest.raises((ValueError, UnsupportedError), match=cause):
        bc.simulate(bc.NumPyroClassifier(program), np.zeros((9, 2)), truth)


def test_the_prior_predictive_of_a_generative_program():
    X = np.array([[0.5, 0.0], [3.0, 1.0]])
    data = bc.prior_predictive(bc.NumPyroClassifier(chained), X, draws=4000, random_state=0)
    gap, slope = (data.prior[name].values[0, :, None] for name in ("gap", "slope"))
    y, first, second, proba = (
        data.prior_predictive[name].values[0] for name in ("y", "first", "second", "probability")
    )
    for noise in (
        (gap - 1) / 2,
        (y - 0.3) / np.sqrt(0.21),
        first - gap * y,
        second - slope * first,
    ):
        np.testing.assert_allclose(
            [noise.mean(), noise.std()], [0, 1], atol=4 / np.sqrt(noise.size)
        )
    np.testing.assert_allclose(proba, special.expit(special.logit(0.3) + gap * (X[:, 0] - gap / 2)))
