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
@pytest.mark.parametrize("loss", LIKELIHOODS)
def test_derivatives_match_autodiff(loss, y):
    scores = np.array([-40, -7, -1.5, -0.3, 0, 0.6, 2.5, 5, 40])
    for name in ("slope", "curvature"):
        by_jax = getattr(losses.Loss, name)(loss, y, scores)
        np.testing.assert_allclose(getattr(loss, name)(y, scores), by_jax, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("y", [-1.0, 1.0])
@pytest.mark.parametrize("loss", LIKELIHOODS)
def test_extreme_scores_stay_finite(loss, y):
    scores = np.array([-1e100, -1e4, -800, 800, 1e4, 1e100])
    assert np.isfinite([loss(y, scores), loss.slope(y, scores), loss.curvature(y, scores)]).all()


def test_probit_far_in_the_tail():
    assert losses.Probit()(1, -40) == pytest.approx(804.608, abs=1e-3)
