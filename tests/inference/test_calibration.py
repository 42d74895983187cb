"""Simulation-based calibration (Talts et al. 2018): a true value ranks uniformly among the draws."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import bayesclf as bc
from bayesclf._linear.densities.linear.whitened import whitened
from bayesclf.inference import MCMC
from bayesclf.priors import Normal

pytestmark = pytest.mark.filterwarnings("ignore::bayesclf.errors.InferenceWarning")


def least_p_value(backend, solver, runs=150):
    rng = np.random.default_rng(0)
    X, ranks = rng.normal(0.5, 1, (15, 2)), []
    design = np.column_stack([np.ones(len(X)), X])
    engine = MCMC(draws=95, warmup=105, chains=1, backend=backend)
    while len(ranks) < runs:
        truth = rng.normal(0, 1.5, 3)
        y = rng.random(len(X)) < special.expit(design @ truth)
        if y.all() or not y.any():  # choosing on the data alone keeps the ranks uniform
            continue
        model = bc.LogisticRegression(
            Normal(1.5), intercept_prior=Normal(1.5), inference=engine, random_state=len(ranks)
        ).fit(X, y)
        if model.diagnostics_.solver != solver:  # it fell back to NUTS, which is tested apart
            continue
        posterior = model.to_arviz(log_likelihood=False).posterior
        draws = np.column_stack([posterior["intercept"][0], posterior["coef"][0]])[::5]
        both = np.vstack([truth, draws])
        # The log density is a sharper test quantity than any one parameter.
        energy = -special.log_expit((2 * y - 1) * (both @ design.T)).sum(1) + (both**2).sum(1) / 4.5
        both = np.column_stack([both, energy])
        ranks.append(np.sum(both[1:] < both[0], axis=0))
    counts = [np.bincount(column // 4, minlength=5) for column in np.transpose(ranks)]
    return min(stats.chisquare(count).pvalue for count in counts)


LEVEL = 0.01 / 4  # over four test quantities


@pytest.mark.medium
def test_numpy_sampler_is_calibrated():
    assert least_p_value("auto", "hmc") > LEVEL


@pytest.mark.medium
def test_nuts_is_calibrated():
    assert least_p_value("numpyro", "nuts") > LEVEL


@pytest.mark.medium
def test_a_sampler_of_the_squared_density_is_caught(monkeypatch):
    def squared(linear, center, root):
        rows = replace(linear.rows, weights=2 * linear.rows.weights)
        return whitened(replace(linear, rows=rows, precision=2 * linear.precision), center, root)

    monkeypatch.setattr("bayesclf._linear.densities.linear.density.whitened", squared)
    assert least_p_value("auto", "hmc") < LEVEL
