"""Calibration and net benefit, against statsmodels, dcurves and a population's own values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

import bayesclf as bc
from bayesclf._workflow.risks import Risks


class Stated(ClassifierMixin, BaseEstimator):
    """Its one column is the probability of "yes"."""

    classes_ = np.array(["no", "yes"])

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])

    def predict(self, X):
        return self.classes_[(X[:, 0] > 0.5).astype(int)]


def evaluated(p, happened, **options):
    return bc.evaluate(Stated(), np.reshape(p, (-1, 1)), np.where(happened, "yes", "no"), **options)


def true_rate(p, slope):
    return special.expit(slope * special.logit(p) - 0.3)


def drawn(n, seed, slope=0.6, sd=2.0):
    rng = np.random.default_rng(seed)
    p = special.expit(rng.normal(-0.7, sd, n))
    return p, rng.random(n) < true_rate(p, slope)


@pytest.mark.parametrize("slope", [0.5, 1.5])
def test_the_slope_and_the_intercept_are_statsmodels(slope):
    p, y = drawn(500, 0, slope)
    table, odds = evaluated(p, y).table, special.logit(p)
    peers = {
        "calibration_slope": sm.GLM(y, sm.add_constant(odds), sm.families.Binomial()),
        "calibration_intercept": sm.GLM(y, np.ones(500), sm.families.Binomial(), offset=odds),
    }
    for name, peer in peers.items():
        wider = max(peer.fit(), peer.fit(cov_type="HC0"), key=lambda fit: fit.bse[-1])
        assert_allclose(table.loc[name], [wider.params[-1], *wider.conf_int()[-1]], atol=1e-6)
    assert table.estimate["observed_expected"] == pytest.approx(y.sum() / p.sum())


def test_the_curve_is_statsmodels_on_a_natural_spline():
    p, y = drawn(400, 1)
    odds, curve = special.logit(p), evaluated(p, y).calibration_curve()
    say = 1 + p * (1 - p) / np.mean(p * (1 - p))
    knots = np.quantile(odds, np.linspace(0.05, 0.95, 5), method="inverted_cdf", weights=say)
    low, *inner, high = knots.tolist()
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (402 - y.sum()))
    formula = f"t ~ 0 + cr(x, knots={inner}, lower_bound={low}, upper_bound={high})"
    peer = smf.glm(formula, {"t": targets, "x": odds}, family=sm.families.Binomial()).fit()
    expected = peer.get_prediction({"x": special.logit(curve.index.to_numpy())})
    assert_allclose(curve.estimate, expected.predicted_mean, atol=1e-5)
    assert_allclose(curve[["lower", "upper"]], expected.conf_int(), atol=1e-5)


def test_net_benefit_is_that_of_dcurves():
    """The figures are those of dcurves 1.1.7, whose rule also acts on a row at the threshold."""
    p = np.arange(1, 40) / 40
    found = evaluated(p, np.arange(39) * 7 % 10 < 10 * p).net_benefit([0.1, 0.25, 0.5, 0.8])
    assert_allclose(found["model"], [0.467236, 0.42735, 0.358974, 0.205128], atol=1e-6)
    assert_allclose(found["all"], [0.487179, 0.384615, 0.076923, -1.307692], atol=1e-6)
    assert found.columns.tolist() == ["model", "all", "lower", "upper"]


@pytest.mark.medium
@pytest.mark.parametrize(("n", "slope", "sd"), [(300, 0.5, 3.0), (100, 1.0, 5.0), (100, 1.3, 1.0)])
def test_the_intervals_and_the_bands_cover(n, slope, sd):
    def found(risks):
        benefit = risks.net_benefit([0.05, 0.3, 0.9])[["model", "lower", "upper"]].to_numpy()
        return np.vstack([risks.slope(), risks.intercept(), risks.observed_expected(), benefit])

    truth, covered = found(Risks(*drawn(400_000, 0, slope, sd), np.ones(400_000)))[:, 0], []
    for seed in range(1, 401):
        risks = Risks(*drawn(n, seed, slope, sd), np.ones(n))
        band = risks.curve().iloc[[10, 50, 90]]
        _, lower, upper = np.vstack([found(risks), band]).T
        both = np.append(truth, true_rate(band.index.to_numpy(), slope))
        covered.append((lower <= both) & (both <= upper))
    assert np.mean(covered, axis=0).min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 400)


def test_the_band_covers_among_the_few_doubtful_rows_of_an_overconfident_model():
    def rate(p):
        return special.expit(2.5 * np.tanh(special.logit(p) / 6))

    covered = []
    for rng in map(np.random.default_rng, range(200)):
        p = special.expit(rng.normal(0, 15, 1500))
        band = Risks(p, rng.random(1500) < rate(p), np.ones(1500)).curve().iloc[10:91:20]
        covered.append(band.lower.le(truth := rate(band.index.to_numpy())) & band.upper.ge(truth))
    assert np.mean(covered, axis=0).min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)


def test_weights_are_repeats():
    (p, y), weights = drawn(200, 2), np.arange(200) % 3
    weighted = evaluated(p, y, sample_weight=weights)
    repeated = evaluated(p.repeat(weights), y.repeat(weights))
    assert_allclose(weighted.calibration_curve(), repeated.calibration_curve(), atol=1e-7)
    assert_allclose(weighted.net_benefit(), repeated.net_benefit())


@pytest.mark.parametrize(
    ("p", "y"),
    [
        (np.linspace(0, 1, 40), np.arange(40) >= 20),
        (np.full(40, 0.3), np.arange(40) % 4 == 0),
        (np.repeat([0.0, 1.0], 20), np.arange(40) >= 20),
        (np.linspace(0.01, 0.1, 40), np.zeros(40, bool)),
    ],
    ids=["separated", "constant", "certain", "no event"],
)
def test_rows_that_hold_no_slope_still_get_a_curve_and_a_page(p, y, tmp_path):
    found = evaluated(p, y)
    assert found.table.loc["calibration_slope"].isna().all()
    curve = found.calibration_curve()
    assert ((curve.lower < curve.estimate) & (curve.estimate <= curve.upper)).all()
    assert curve.estimate.mean() == pytest.approx(y.mean(), abs=0.03)
    found.to_html(tmp_path / "page")
    assert "Calibration slope</th><td>–" in (tmp_path / "page").read_text("utf-8")


def test_the_pictures_show_the_frames():
    found = evaluated(*(rows := drawn(300, 3)))
    ax = bc.plots.calibration(found, positive="no", ax=Figure().subplots())
    curve = found.calibration_curve("no")
    assert_allclose(ax.lines[2].get_data(), [curve.index, curve.estimate])
    assert_allclose(curve[::-1].upper, 1 - found.calibration_curve().lower, atol=0.01)
    counts, edges, floor = ax.patches[0].get_data()
    expected = np.histogram(1 - rows[0], edges)[0]
    assert_allclose((counts - floor) / (counts - floor).sum(), expected / 300)
    ax = bc.plots.decision_curve(found, [0.1, 0.4], ax=Figure().subplots())
    frame = found.net_benefit([0.1, 0.4])
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], frame[["model", "all"]].T)
    assert ax.get_xlabel() == "threshold probability of yes"


@pytest.mark.medium
def test_ordered_classes_come_in_their_order(tmp_path):
    x, order = np.random.default_rng(0).normal(size=300), ["low", "medium", "high"]
    grades = np.digitize(x + np.random.default_rng(1).logistic(size=300), [-1, 1])
    X, y = pd.DataFrame({"x": x}), np.array(order)[grades]
    model = bc.OrdinalRegression(order=order, inference="ml").fit(X, y)
    found = bc.evaluate(model, X, y)
    drawn = bc.plots.calibration(found, ax=Figure().subplots())
    assert [text.get_text() for text in drawn.get_legend().get_texts()][1:] == order
    drawn = bc.plots.effect(model, X, "x", ax=Figure().subplots())
    assert [text.get_text()[8:] for text in drawn.get_legend().get_texts()] == order
    at = X[:1].assign(x=drawn.lines[0].get_xdata()[0])
    assert drawn.lines[0].get_ydata()[0] == pytest.approx(model.predict_proba(at)[0, 1])
    alone = evaluated(model.predict_proba(X)[:, 1], y == "low")
    assert_allclose(found.calibration_curve().loc["low"], alone.calibration_curve())
    assert_allclose(found.net_benefit(positive="low"), alone.net_benefit())
    assert found.by_class.calibration_slope["low"] == alone.table.estimate["calibration_slope"]
    with pytest.raises(ValueError, match="Pass one of 'low', 'medium', 'high' as positive"):
        found.net_benefit()
    found.to_html(tmp_path / "page")
    assert "low</th><th>Decided medium</th><th>Decided high" in (tmp_path / "page").read_text(
        "utf-8"
    )


def test_an_effects_histogram_counts_the_rows():
    X = pd.DataFrame({"dose": np.repeat([0.0, 1, 2, 4], [5, 10, 20, 5])})
    model = bc.LogisticRegression(inference="ml").fit(X, np.arange(40) % 2)
    ax = bc.plots.effect(model, X, "dose", ax=Figure().subplots())
    spikes = np.array(ax.collections[-1].get_segments())
    assert_allclose(spikes[:, 0, 0], [0, 1, 2, 4])
    assert_allclose((heights := np.ptp(spikes[..., 1], axis=1)) / heights[0], [1, 2, 4, 1])


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda found: found.net_benefit([0.5, 1]), "Each threshold"),
        (lambda found: found.net_benefit(["high"]), "Each threshold"),
        (lambda found: found.net_benefit([]), "thresholds is empty"),
        (lambda found: found.calibration_curve("maybe"), "'no', 'yes'"),
        (lambda found: bc.plots.decision_curve(found.table), "bayesclf.evaluate"),
    ],
)
def test_bad_input_names_its_cause(ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(evaluated(*drawn(30, 0)))


def test_a_surveys_weights_count_as_their_effective_number_of_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 1)), np.tile([1000.0, 3000.0], 200)
    y = X[:, 0] + rng.logistic(size=400) > 0
    model = bc.LogisticRegression(weighting="sampling").fit(X, y, weights)
    found = bc.evaluate(model, X, y, sample_weight=weights).table.loc["accuracy"]
    right = sm.WLS(1.0 * (model.predict(X) == y), np.ones(400), weights).fit(cov_type="HC0")
    assert found.estimate == pytest.approx(right.params[0])
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * right.bse[0], rel=0.05)
    model.set_params(missing="drop").fit(X, y, weights)
    with pytest.warns(bc.errors.DataWarning, match="Left out 1 rows"):
        more = bc.evaluate(model, [*X, [np.nan]], [*y, True], sample_weight=[*weights, 1e9])
    assert_allclose(more.table.loc["accuracy"], found)
