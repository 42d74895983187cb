import numpy as np
import pytest
from scipy import stats

from bayesclf import losses

LIKELIHOODS = {
    losses.Logistic(): stats.logistic,
    losses.Probit(): stats.norm,
    losses.Cloglog(): stats.gumbel_l,
}


@pytest.mark.parametrize("loss", LIKELIHOODS)
def test_a_likelihood_is_its_links_distribution(loss):
    scores = np.linspace(-30, 5, 36)
    np.testing.assert_allclose(loss(1, scores), -LIKELIHOODS[loss].logcdf(scores), atol=1e-12)
    np.testing.assert_allclose(loss(-1, scores), -LIKELIHOODS[loss].logsf(scores), atol=1e-12)


@pytest.mark.parametrize("y", [-1.0, 1.0])
@pytest.mark.parametrize("loss", [loss() for loss in losses._BY_NAME.values()], ids=repr)
def test_derivatives_match_autodiff(loss, y):
    scores = np.array([-40, -7, -1.5, -0.3, 0, 0.6, 2.5, 5, 40])
    for name in ("slope", "curvature"):
        by_jax = getattr(losses.Loss, name)(loss, y, scores)
        np.testing.assert_allclose(getattr(loss, name)(y, scores), by_jax, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("y", [-1.0, 1.0])
@pytest.mark.parametrize("loss", [loss() for loss in losses._BY_NAME.values()], ids=repr)
def test_extreme_scores_stay_finite(loss, y):
    scores = np.array([-1e100, -1e4, -800, 800, 1e4, 1e100])
    assert np.isfinite([loss(y, scores), loss.slope(y, scores), loss.curvature(y, scores)]).all()


def test_probit_far_in_the_tail():
    assert losses.Probit()(1, -40) == pytest.approx(804.608, abs=1e-3)


def test_the_formulas():
    m = np.array([-2.0, 0, 0.5, 3])
    formulas = {
        "shifted_logistic": np.log(1 + np.exp(1 - m)),
        "hinge": [3, 1, 0.5, 0],
        "squared_hinge": [9, 1, 0.25, 0],
        "squared": [4.5, 0.5, 0.125, 2],
        "exponential": np.exp(-m),
        "sigmoid": 1 / (1 + np.exp(m)),
        "zero_one": [1, 1, 0, 0],
    }
    for name, expected in formulas.items():
        np.testing.assert_allclose(losses._resolve(name)(-1, -m), expected)


def test_a_subclass_with_a_new_formula_drops_its_parents_derivatives():
    class Steep(losses.Logistic):
        def of_margin(self, margin, xp=np):
            return xp.logaddexp(0, -2 * margin)

    assert Steep().slope(np.ones(1), np.zeros(1)) == pytest.approx(-1)
