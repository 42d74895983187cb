import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import bayesclf as bc
from bayesclf.errors import UnsupportedError

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": rng.normal(size=600), "g": np.arange(600) % 40, "n": 5, "t": list("ab") * 300}
)


def test_an_intercepts_bias_and_coverage_equal_the_sums_over_all_outcomes():
    n, p, repeats = 12, 0.2, 600
    model, truth = bc.LogisticRegression(formula="~ 1"), special.logit(p)
    found = bc.simulate(model, FRAME[:n], {"intercept": truth}, inference="ml", repeats=repeats)
    row, k = found.table.loc["ml", "intercept"], np.arange(1, n)
    chances, errors = stats.binom.pmf(k, n, p), special.logit(k / n) - truth
    assert row.failed == pytest.approx(repeats * (1 - chances.sum()), abs=4 * np.sqrt(row.failed))
    reach = 1.959964 / np.sqrt(k * (1 - k / n))
    for name, values in {
        "bias": errors,
        "coverage": abs(errors) < reach,
        "width": 2 * reach,
    }.items():
        assert row[name] == pytest.approx(
            np.average(values, weights=chances), abs=4 * row[f"{name}_se"]
        )
    assert row.rmse == pytest.approx(
        np.average(errors**2, weights=chances) ** 0.5, abs=4 * row.rmse_se
    )
    assert "only one class" in repr(found)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (
            bc.LogisticRegression(link="probit", formula="y ~ x + t + offset(x)"),
            {"intercept": 0.3, "x": -0.5, "t[b]": 0.4},
        ),
        (
            bc.LogisticRegression(formula="p(k, n) ~ x + (1 + x | g)"),
            {"intercept": -1, "x": 0.5, "sd(1|g)": 0.8, "sd(x|g)": 0.6, "cor(1,x|g)": 0.5},
        ),
        (bc.OrdinalRegression(formula="~ x"), {"x": 1, "low|mid": -1, "mid|high": 0.5}),
        (bc.LinearRegression(formula="~ x"), {"intercept": 3, "x": 2, "noise_scale": 0.5}),
    ],
)
def test_ml_recovers_the_truth_of_each_kind_of_model(model, truth):
    table = bc.simulate(model, FRAME, truth, inference="ml", repeats=20).table
    assert np.all(table.bias.abs() < 4 * table.bias_se)
    assert not table.failed.any()


def test_separated_fits_are_counted_and_engines_share_their_data():
    model, truth = bc.LogisticRegression("weak"), {"intercept": 0, "x": 4}
    found = bc.simulate(model, FRAME[["x"]][:12], truth, inference=["ml", "map"], repeats=30)
    table = found.table.xs("x", level="parameter")
    assert table.failed["ml"] == table.separated["ml"] > 3 > table.failed["map"]
    alone = bc.simulate(model, FRAME[["x"]][:12], truth, inference="map", repeats=30)
    pd.testing.assert_frame_equal(alone.estimates.loc["map"], found.estimates.loc["map"])
    legend = found.plot("coverage", Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [
        "maximum likelihood",
        "MAP estimate",
    ]


@pytest.mark.parametrize(
    ("model", "truth", "error", "cause"),
    [
        (bc.LogisticRegression(formula="~ x"), {"intercept": 0, "z": 1}, ValueError, "names 'z'"),
        (bc.LogisticRegression(formula="~ x"), {"x": 1}, ValueError, "lacks 'intercept'"),
        (bc.LogisticRegression(formula="~ x"), {"intercept": 0, "x": "big"}, ValueError, "'big'"),
        (bc.LogisticRegression(formula="~ s(x)"), {"intercept": 0}, UnsupportedError, "smooth"),
        (bc.NaiveBayes(), {}, UnsupportedError, "simulate needs"),
    ],
)
def test_bad_input_names_its_cause(model, truth, error, cause):
    with pytest.raises(error, match=cause):
        bc.simulate(model, FRAME, truth)


def test_a_scaled_column_has_the_same_units_in_the_truth_and_the_refits():
    rows = pd.DataFrame({"x": (x := np.linspace(-2, 2, 30)), "n": np.where(x > 0.8, 200, 5)})
    model, truth = (
        bc.LogisticRegression(formula="p(s, n) ~ scale(x)"),
        {"intercept": 0, "scale(x)": 1},
    )
    found = bc.simulate(model, rows, truth, inference="ml", repeats=30).table
    assert np.all(found.bias.abs() < 4 * found.bias_se)


def test_an_estimate_with_no_interval_still_has_a_bias():
    lasso, truth = (
        bc.LogisticRegression(bc.priors.DoubleExponential(0.05)),
        {"intercept": 0, "x": 1},
    )
    row = bc.simulate(lasso, FRAME[["x"]], truth, inference="map", repeats=10).table.loc["map", "x"]
    assert row.bias < -4 * row.bias_se
    assert (row.failed, np.isnan(row.coverage)) == (0, True)
