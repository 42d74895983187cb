"""Whether the intervals of groups, curves and cutpoints cover."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesclf as bc
from bayesclf.inference import MCMC
from bayesclf.priors import HalfNormal, Normal
from tests.formulas.mixed import grouped

pytestmark = [
    pytest.mark.medium,
    pytest.mark.filterwarnings("ignore::bayesclf.errors.InferenceWarning"),
]


def assert_covers(hits, prob):
    """Each share is within 3.3 binomial sds, or above."""
    hits = pd.DataFrame(hits)
    least = prob - 3.3 * np.sqrt(prob * (1 - prob) / len(hits))
    assert (hits.mean() >= least).all(), hits.mean()


@pytest.mark.parametrize("levels", [8, pytest.param(90, marks=pytest.mark.slow)])
def test_the_group_sampler_passes_simulation_based_calibration(levels):
    rng, ranks, frame = np.random.default_rng(0), [], grouped(levels, 8)
    model = bc.LogisticRegression(
        Normal(1.0),
        intercept_prior=Normal(1.0),
        scale_prior=HalfNormal(1.0, standardize=False),
        formula="y ~ x + (1 + x|g)",
        inference=MCMC(draws=57, warmup=40, chains=4),
    )
    for seed in range(100):
        b, sds, r = rng.normal(size=2), np.abs(rng.normal(size=2)), 2 * rng.beta(2, 2) - 1
        effects = rng.multivariate_normal([0, 0], np.outer(sds, sds) * [[1, r], [r, 1]], levels)
        own = (b + effects)[frame.g]
        y = rng.random(len(frame)) < special.expit(own[:, 0] + own[:, 1] * frame.x)
        if y.all() or not y.any():
            continue
        draws = model.set_params(random_state=seed).fit(frame.assign(y=y))._predictor.sample(19)
        names = "intercept", "coef", "sd(1|g)", "sd(x|g)", "cor(1,x|g)", "1|g", "x|g"
        truth = *b, *sds, r, *effects[0]
        ranks.append(
            [np.sum(draws[k].reshape(19, -1)[:, 0] < v) for k, v in zip(names, truth, strict=True)]
        )
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 0.01 / 7


@pytest.mark.parametrize(
    ("kind", "outcome", "engine"),
    [
        (bc.LogisticRegression, "y", "ml"),
        (bc.LinearRegression, "number", "ml"),
        (bc.OrdinalRegression, "grade", "laplace"),
        pytest.param(bc.LogisticRegression, "y", "vi", marks=pytest.mark.slow),
        pytest.param(bc.LogisticRegression, "y", "auto", marks=pytest.mark.slow),
    ],
)
def test_intervals_cover_fixed_true_values(kind, outcome, engine):
    truth = {"x": 0.7, "sd(1|g)": 0.8} | (
        {"1|2": 0.5} if outcome == "grade" else {"intercept": -0.5}
    )
    hits = []
    for seed in range(150):
        model = kind(formula=f"{outcome} ~ x + (1|g)", inference=engine, random_state=0)
        table = model.fit(grouped(25, 12, 0.8, seed)).summary()
        hits.append({k: table.lower[k] <= v <= table.upper[k] for k, v in truth.items()})
    assert_covers(hits, 0.95)


def test_a_curves_band_covers_on_average():
    rng, grid, hits = np.random.default_rng(0), pd.DataFrame({"x": np.linspace(0.1, 5.9, 30)}), []
    for _ in range(60):
        x = rng.uniform(0, 6, 400)
        frame = pd.DataFrame({"x": x, "y": rng.random(400) < special.expit(1.5 * np.sin(x))})
        model = bc.LogisticRegression(formula="y ~ s(x)", inference="vi", random_state=0).fit(frame)
        lower, upper = (end[:, 1] for end in model.predict_proba_interval(grid))
        truth = special.expit(1.5 * np.sin(grid.x))
        hits.append(np.mean((lower <= truth) & (truth <= upper)))
    assert np.mean(hits) >= 0.95 - 3 * stats.sem(hits)
