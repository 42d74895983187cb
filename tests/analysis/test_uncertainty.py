import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesclf as bc
from bayesclf.errors import InferenceWarning
from bayesclf.priors import Normal
from tests.cases import SEP, TAB, Grid, rdataset, simulated


def test_laplace_on_sep_by_quadrature():
    model = bc.LogisticRegression(Normal(1.0), fit_intercept=False, inference="laplace").fit(*SEP)
    law = stats.norm(2 * 1.00659, 2 * 0.67062)
    np.testing.assert_allclose(np.ravel(model.predict_latent([[2]])), law.args, atol=2e-5)
    ends = np.array(model.predict_proba_interval([[2]], prob=0.8))[:, 0]
    np.testing.assert_allclose(ends[:, 1], special.expit(law.interval(0.8)), atol=1e-5)
    np.testing.assert_allclose(ends[:, 0], 1 - ends[::-1, 1])
    grid = Grid(law.logpdf, np.linspace(-10, 14, 500))
    total = stats.bernoulli.entropy(grid.expect(special.expit))
    within = grid.expect(lambda f: stats.bernoulli.entropy(special.expit(f)))
    np.testing.assert_allclose(
        model.uncertainty([[2]]), [[total, within, total - within]], atol=2e-5
    )


@pytest.mark.medium
@pytest.mark.parametrize(
    ("inference", "classes", "runs"),
    [
        ("auto", 2, 300),
        ("vi", 2, 300),
        ("auto", 3, 200),
        pytest.param("mcmc", 2, 200, marks=pytest.mark.medium),
    ],
)
def test_intervals_cover_on_data_from_the_prior(inference, classes, runs):
    rng, hits = np.random.default_rng(0), []
    options = {"intercept_prior": Normal(1.0), "inference": inference, "random_state": 0}
    while len(hits) < runs:
        X, theta = rng.normal(size=(61, 3)), rng.normal(size=(4, classes))
        theta[:, 0] *= classes > 2
        scores = theta[0] + X @ theta[1:]
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)[1:]
        if len(set(y)) < classes:
            continue
        model = bc.LogisticRegression(Normal(1.0), **options).fit(X[1:], y)
        lower, upper = (end[0, 1] for end in model.predict_proba_interval(X[:1]))
        row = model.summary().iloc[-1]
        slope = theta[-1, -1] - theta[-1].mean() * (classes > 2)
        hits.append([lower < special.softmax(scores[0])[1] < upper, row.lower < slope < row.upper])
    for count in np.sum(hits, axis=0):
        assert stats.binomtest(int(count), runs, 0.95).pvalue > 0.005


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inference", ["auto", "mcmc"])
def test_epistemic_uncertainty_shrinks_with_data(inference, classes):
    X, y = simulated(400, classes=classes)
    model = bc.LogisticRegression(inference=inference, random_state=0)
    few, many = (model.fit(X[:n], y[:n]).uncertainty(X) for n in (40, 400))
    assert (many >= 0).all(axis=None)
    assert many.epistemic.mean() < few.epistemic.mean() / 4


def test_a_point_estimate_has_no_interval():
    model = bc.LogisticRegression(inference="ml").fit(*TAB)
    with pytest.warns(InferenceWarning, match="point estimate"):
        assert np.isnan(model.predict_proba_interval([[1]])).all()
    with pytest.warns(InferenceWarning, match="point estimate"):
        np.testing.assert_allclose(model.predict_latent([[1]]), [[np.log(3)], [np.nan]])
    with pytest.warns(InferenceWarning, match="point estimate"):
        assert model.uncertainty([[1]]).epistemic.isna().all()


def test_decisions():
    X = pd.DataFrame({"x": TAB[0][:, 0]}, index=list("abcdefgh"))
    y, new = np.where(TAB[1], "ill", "well"), X.loc[["a", "h"]]
    model = bc.LogisticRegression(inference="ml").fit(X, y)  # P(ill) is 0.25, then 0.75
    assert model.decide(new).decision.tolist() == ["well", "ill"]
    found = model.decide(new, costs={("ill", "well"): 10}, abstain_cost=0.5)
    assert found.decision.to_dict() == {"a": "ill", "h": "ill"}
    assert found.abstain.tolist() == [True, False]
    np.testing.assert_allclose(found.expected_cost, [0.5, 0.25])
    with pytest.raises(ValueError, match=r"'sick'.*'ill', 'well'"):
        model.decide(new, costs={("sick", "well"): 10})
    with pytest.warns(InferenceWarning, match="twice"):
        model.set_params(class_weight="balanced").fit(X, y).decide(new, {("ill", "well"): 10})


def test_odds_ratios_of_birthwt():
    table = rdataset("MASS", "birthwt")
    X, y = table.drop(columns=["low", "bwt"]), table.low
    by_ml, default = (
        bc.LogisticRegression(categorical="race", inference=name)
        .fit(X, y)
        .summary(exponentiate=True)
        for name in ("ml", "auto")
    )
    assert by_ml.estimate["ht"] == pytest.approx(6.4, abs=0.05)
    assert default.lower["ht"] > 1
    assert 3.5 < default.estimate["ht"] < by_ml.estimate["ht"]
    assert "scales were learned" in repr(default)
