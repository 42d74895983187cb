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


@pytest.mark.medium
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


@pytest.mark.medium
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
        (bc.LogisticRegression(formula="~ s(x)"), {"intercept": 0}, ValueError, r"lacks 's\(x\)'"),
        (bc.LogisticRegression(formula="~ 0 + s(x)"), {"s(x)": 1}, ValueError, "a function"),
        (bc.LogisticRegression(formula="~ 0 + s(x)"), {"s(x)": np.diff}, ValueError, "each value"),
        (bc.LogisticRegression(formula="~ 0 + s(x)"), {"s(x)": np.cos}, ValueError, "intercept"),
        (
            bc.LogisticRegression(formula="~ 0 + x"),
            {"x[a]": 0, "x[b]": 1},
            ValueError,
            "every class",
        ),
        (
            bc.LogisticRegression(formula="~ 0 + x", link="probit"),
            {"x[a]": 0, "x[b]": 1, "x[c]": 2},
            UnsupportedError,
            "logit link",
        ),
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


@pytest.mark.medium
def test_three_classes_have_the_log_ratios_of_multinomial_counts():
    n, shares = 400, {"low": 0.2, "high": 0.5, "mid": 0.3}
    truth = {f"intercept[{label}]": 7 + np.log(share) for label, share in shares.items()}
    model = bc.LogisticRegression(formula="~ 1")
    found = bc.simulate(model, FRAME[:n], truth, inference="ml", repeats=200)
    for label in ("high", "mid"):
        row = found.table.loc["ml", f"intercept[{label}]"]
        sd = np.sqrt(1 / (n * shares[label]) + 1 / (n * shares["low"]))
        assert row.truth == pytest.approx(np.log(shares[label] / shares["low"]))
        assert abs(row.bias) < 4 * row.bias_se
        assert row.rmse == pytest.approx(sd, abs=4 * row.rmse_se)
        assert row.width == pytest.approx(2 * 1.959964 * sd, rel=0.01)
    assert len(found.table) == 2
    assert "against 'low'" in repr(found)


@pytest.mark.medium
def test_a_curves_slope_and_bends_are_those_of_its_least_squares_line():
    rows, model = pd.DataFrame({"x": np.linspace(1, 3, 201)}), bc.LinearRegression(formula="~ s(x)")
    truth = {"intercept": 1, "s(x)": np.square, "noise_scale": 0.1}
    table = bc.simulate(model, rows, truth, inference="laplace", repeats=40).table.loc["laplace"]
    # About its centre the parabola is even, so its line is 4 + var(x) + 4 (x - 2).
    variance, places = rows.x.var(ddof=0), np.array([1.2, 1.6, 2, 2.4, 2.8])
    expected = {"intercept": 1 - 4 + variance, "noise_scale": 0.1, "s(x) slope": 4}
    expected |= {f"s(x) bend at {x:g}": (x - 2) ** 2 - variance for x in places}
    assert table.truth.to_dict() == pytest.approx(expected)
    slope = table.loc["s(x) slope"]
    assert slope.rmse == pytest.approx(0.1 / np.sqrt(201 * variance), abs=4 * slope.rmse_se)
    assert table.rmse.max() < 0.04
    assert table.coverage.min() > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 40)


@pytest.mark.medium
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (
            # Under so little noise, ten knots are too few to follow a cosine in the tails.
            bc.LinearRegression(formula="~ s(x, k=30) + s(x, by=z, k=30)"),
            {"intercept": 3, "s(x)": np.cos, "s(x):z": np.sin, "noise_scale": 0.2},
        ),
        (
            bc.LogisticRegression(formula="p(k, n) ~ s(x, by=t)"),
            {"intercept": 0, "t[b]": 1, "s(x):t[a]": np.cos, "s(x):t[b]": lambda x: x / 2},
        ),
        (
            bc.OrdinalRegression(formula="~ s(x)"),
            {"s(x)": lambda x: 3 + 2 * np.cos(x), "low|mid": 3.5, "mid|high": 5},
        ),
        (
            bc.LogisticRegression(formula="p(k, n) ~ s(x) + (1 | g)"),
            {"intercept[c]": 0.5, "intercept[a]": 0, "intercept[b]": -0.5, "sd(1|g)": 0.7}
            | {"s(x)[a]": np.sin, "s(x)[b]": np.cos, "s(x)[c]": lambda x: 0},
        ),
    ],
)
def test_curves_are_recovered_under_each_kind_of_model(model, truth):
    rows = FRAME.assign(z=np.arange(600) % 7 + 1.0)
    table = bc.simulate(model, rows, truth, inference="ml", repeats=12).table
    assert not table.failed.any()
    # Smoothing has a bias, which is small beside the interval.
    assert np.all(table.bias.abs() < table.width / 8 + 4 * table.bias_se)
    assert table.coverage.mean() > 0.85
