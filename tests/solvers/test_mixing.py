import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from bayesclf._numerics.mixing import r_hat_and_ess


@pytest.mark.parametrize("shape", [(4, 1000), (2, 60), (7, 250), (4, 101)])
def test_r_hat_and_ess_are_those_of_arviz(shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=shape)
    chains = [signal.lfilter([1], [1, -rho], noise) for rho in (-0.7, 0.0, 0.6, 0.97)]
    offsets = np.arange(shape[0])[:, None]
    repeated = np.repeat(rng.standard_cauchy(shape), 3, axis=1)[:, : shape[1]]
    chains += [noise + offsets / 5, noise * (1 + offsets), repeated, noise.round()]
    chains = np.array(chains)
    r_hat, ess = r_hat_and_ess(np.moveaxis(chains, 0, -1))
    bulk = array_stats.ess(chains, method="bulk")
    tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(r_hat, array_stats.rhat(chains), rtol=1e-9)
    np.testing.assert_allclose(ess, np.minimum(bulk, tail), rtol=1e-9)


def test_one_chain_that_drifts_disagrees_with_itself():
    drift = np.linspace(0, 3, 501) + np.random.default_rng(0).normal(size=501)
    assert r_hat_and_ess(drift[None, :, None])[0] > 1.1
