import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayesclf as bc
from bayesclf import plots
from bayesclf.priors import Normal

X, y = make_moons(60, noise=0.3, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def study():
    models = {"a": bc.LogisticRegression(Normal(2.0)), "no probabilities": SVC()}
    return bc.compare(models, X, y, cv=3, repeats=1, train_sizes=[10, 20])


def outline(ax, gid):
    paths = [path for c in ax.collections if c.get_gid() == gid for path in c.get_paths()]
    return np.vstack([path.vertices for path in paths])


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.medium
def test_importing_leaves_matplotlib_alone():
    code = "import sys, bayesclf.plots; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_new_figure_changes_no_setting(monkeypatch):
    pyplot.close(pyplot.figure())
    monkeypatch.setattr(pyplot, "show", pytest.fail)
    before = dict(matplotlib.rcParams)
    pyplot.close(plots.losses().figure)
    assert dict(matplotlib.rcParams) == before


def test_the_band_is_where_the_score_may_be_zero(ax):
    model = bc.LogisticRegression(Normal(2.0), inference="laplace").fit(X, y)
    assert plots.decision_boundary(model, X, y, prob=0.8, resolution=60, ax=ax) is ax
    np.testing.assert_allclose(model.predict_proba(outline(ax, "boundary")), 0.5, atol=1e-3)
    mean, sd = model.predict_latent(outline(ax, "doubt"))
    assert np.abs(mean / sd).max() == pytest.approx(stats.norm.ppf(0.9), abs=0.05)


@pytest.mark.parametrize("model", [bc.SVM(), bc.SVM(probability=True), SVC(kernel="linear")])
def test_margins_and_support_vectors_match_libsvm(model, ax):
    peer = SVC(kernel="linear", tol=1e-8).fit(X, y)
    plots.decision_boundary(model.fit(X, y), X, y, resolution=20, ax=ax)
    np.testing.assert_allclose(abs(peer.decision_function(outline(ax, "margin"))), 1, atol=0.02)
    assert set(map(tuple, ax.lines[-1].get_xydata())) == set(map(tuple, peer.support_vectors_))


def test_other_rows_are_not_ringed_as_support_vectors(ax):
    plots.decision_boundary(bc.SVM().fit(X, y), X[::-1], y[::-1], resolution=10, ax=ax)
    assert "support vectors" not in labels(ax)


@pytest.mark.parametrize(
    ("model", "band"),
    [
        (make_pipeline(StandardScaler(), bc.LogisticRegression(Normal(1.0))), True),
        (bc.LogisticRegression(Normal(1.0), kernel=bc.kernels.RBF(0.1), inference="map"), False),
        (bc.Perceptron(random_state=0), False),
    ],
)
def test_three_classes_are_coloured_as_predicted(model, band, ax):
    rows, classes = make_blobs(30, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    plots.decision_boundary(model.fit(rows, classes), rows, classes, resolution=12, ax=ax)
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    strongest = np.asarray(mesh.get_array()).reshape(-1, 3).argmax(axis=1)
    blue_red_green = np.array([2, 0, 1])
    np.testing.assert_array_equal(strongest, blue_red_green[model.predict(centres)])
    assert ("95% credible band" in labels(ax)) == band


def test_text_stays_text(ax):
    frame = pd.DataFrame(X, columns=[r"$\nonsense$", "$1 to $2"])
    names = np.array(["_hidden", "$a^$"])[y]
    model = bc.LogisticRegression(Normal(1.0)).fit(frame, names)
    plots.decision_boundary(model, frame, names, resolution=10, ax=ax)
    plots.coefficients({"_one": model, "$two$": model}, ax=ax.figure.add_subplot())
    drawn = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawn, format="svg")
    for text in (*frame.columns, "_hidden", "$a^$", "_one", "$two$"):
        assert f">{text}</text>" in drawn.getvalue()


def test_the_coin_has_its_three_estimates(ax):
    plots.coin(bc.BetaBinomial(2, 3, inference="ml").fit(7, trials=10), ax=ax)
    assert [stem.get_xdata()[0] for stem in ax.lines[3:]] == pytest.approx([0.7, 8 / 13, 9 / 15])
    p, density = ax.lines[2].get_data()
    np.testing.assert_allclose(density, p**8 * (1 - p) ** 5 / special.beta(9, 6))


def test_a_coin_with_no_flips_has_only_a_mean(ax):
    plots.coin(bc.BetaBinomial(0.5, 0.5).fit(0, trials=0), ax=ax)
    assert labels(ax)[3:] == ["posterior mean = 0.5"]


def test_coefficients_match_statsmodels(ax):
    import statsmodels.api as sm

    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    plots.coefficients(bc.LogisticRegression(inference="ml").fit(X, y), prob=0.9, ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), peer.params[1:], rtol=1e-4)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, peer.conf_int(0.1)[1:], rtol=1e-3)


@pytest.mark.parametrize("positive", [0, 1])
def test_calibration_matches_scikit_learn(study, positive, ax):
    plots.calibration(study, bins=5, positive=positive, ax=ax)
    rows = study.predictions.query("candidate == 'a' and size == 40")
    observed, stated = calibration_curve(
        rows.label == positive, rows[f"p[{positive}]"], n_bins=5, strategy="uniform"
    )
    np.testing.assert_allclose(ax.lines[1].get_data(), [stated, observed])
    assert labels(ax) == ["perfect", "a"]


def test_abstention_drops_the_least_certain_rows(study, ax):
    rows = study.predictions.query("candidate == 'a' and size == 40")
    surest = rows.iloc[np.argsort(-abs(rows["p[1]"].to_numpy() - 0.5))[:45]]
    share, error = plots.abstention(study, ax=ax).lines[0].get_data()
    assert error[0] == pytest.approx(1 - study.table.accuracy["a"])
    assert np.interp(0.25, share, error) == pytest.approx(
        np.mean((surest["p[1]"] > 0.5) != surest.label)
    )


def test_the_learning_curve_ends_at_the_table(study, ax):
    plots.learning_curve(study, measure="accuracy", ax=ax)
    assert [list(curve.get_xdata()) for curve in ax.lines] == [[10, 20, 40]] * 2
    assert [curve.get_ydata()[-1] for curve in ax.lines] == pytest.approx(
        list(study.table.accuracy)
    )


def test_the_validation_curve_matches_separate_fits(ax):
    model = bc.LogisticRegression(Normal(1.0), inference="map")
    plots.validation_curve(model, X, y, param_name="prior__scale", param_range=[3, 0.01], ax=ax)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model.set_params(prior__scale=3)
    peer = cross_validate(model, X, y, cv=folds, scoring="neg_log_loss", return_train_score=True)
    for curve, key in zip(ax.lines[:2], ("train_score", "test_score"), strict=True):
        assert curve.get_ydata()[0] == pytest.approx(np.log(2), abs=0.01)
        assert curve.get_ydata()[1] == pytest.approx(-peer[key].mean())


def test_losses_follow_their_formulas(ax):
    plots.losses(["hinge", bc.losses.Exponential()], ax=ax)
    margin = ax.lines[1].get_xdata()
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.maximum(0, 1 - margin))
    np.testing.assert_allclose(ax.lines[2].get_ydata(), np.exp(-margin))
    assert labels(ax) == ["hinge", "Exponential"]


def test_newton_closes_the_gap_sooner(ax):
    engines = {name: bc.inference.ML(optimizer=name) for name in ("gd", "newton")}
    models = {k: bc.LogisticRegression(inference=v).fit(X, y) for k, v in engines.items()}
    slow, fast = (curve.get_ydata() for curve in plots.convergence(models, ax=ax).lines)
    assert len(fast) < len(slow)
    assert 0 < fast[-1] < 1e-8 < fast[0]


def test_each_perceptron_step_is_its_own_line(ax):
    rows, classes = make_blobs(40, centers=2, cluster_std=0.6, random_state=0)
    model = bc.Perceptron(random_state=0).fit(rows, classes)
    plots.perceptron_steps(model, rows, classes, ax=ax)
    first = rows[model.history_.row[0]]
    np.testing.assert_allclose(outline(ax, "step 0") @ first + 1, 0, atol=1e-9)
    last = outline(ax, f"step {len(model.history_) - 1}")
    np.testing.assert_allclose(model.decision_function(last), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m, s: plots.decision_boundary(bc.SVM(), X, y), "not fitted"),
        (lambda m, s: plots.decision_boundary(m, np.c_[X, X], y), "1 or 2 column"),
        (lambda m, s: plots.decision_boundary(m, X, y + 1), "model's classes"),
        (lambda m, s: plots.perceptron_steps(m, X, y), "Perceptron"),
        (lambda m, s: plots.coin(m), "BetaBinomial"),
        (lambda m, s: plots.coefficients(m, names=["age"]), "'age'"),
        (lambda m, s: plots.convergence({}), "empty"),
        (lambda m, s: plots.calibration(m), "bayesclf.compare"),
        (lambda m, s: plots.abstention(s, candidates="no probabilities"), "No candidate"),
        (lambda m, s: plots.learning_curve(bc.compare(SVC(), X, y, cv=0.5)), "train_sizes"),
        (lambda m, s: plots.validation_curve(m, X, y, param_name="C", param_range=[1, 2]), "'C'"),
        (lambda m, s: plots.losses(ax=Figure()), "one Matplotlib Axes"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(draw, message, study):
    before = pyplot.get_fignums()
    with pytest.raises(ValueError, match=message):
        draw(bc.LogisticRegression(Normal(1.0)).fit(X, y), study)
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (bc.SVM(kernel=bc.kernels.ChiSquared()), 0.0),
        (bc.LogisticRegression(formula="~ log(a) + sqrt(b)", inference="map"), 0.01),
    ],
    ids=["chi-squared", "log"],
)
def test_the_boundary_of_a_model_that_takes_no_negative_number(model, least, ax):
    table = pd.DataFrame(X - X.min(axis=0) + least, columns=["a", "b"])
    plots.decision_boundary(model.fit(table, y), table, y, ax=ax)
    drawn = pd.DataFrame(outline(ax, "boundary"), columns=["a", "b"])
    assert np.median(abs(model.decision_function(drawn))) < 0.01
    assert 0 <= ax.get_xlim()[0] <= least


def edges(band):
    """A shaded band's lower and upper ends, along x."""
    x, heights = band.get_paths()[0].vertices.T
    return pd.Series(heights).groupby(x).agg(["min", "max"])


def test_one_column_gets_its_probability_curve(ax):
    model = bc.LogisticRegression(Normal(2.0), inference="laplace").fit(X[:, :1], y)
    plots.decision_boundary(model, X[:, :1], y, prob=0.8, ax=ax)
    x, curve = ax.lines[0].get_data()
    np.testing.assert_allclose(curve, model.predict_proba(x[:, None])[:, 1])
    mean, sd = model.predict_latent(x[:, None])
    ends = special.expit(stats.norm.interval(0.8, mean, sd))
    np.testing.assert_allclose(edges(ax.collections[0]).T, ends, atol=1e-6)
    [boundary] = [own.get_xdata()[0] for own in ax.lines if own.get_gid() == "boundary"]
    assert boundary == pytest.approx(-model.intercept_[0] / model.coef_.item(), abs=x[1] - x[0])


@pytest.mark.parametrize(
    "model", [bc.SVM(), SVC(), make_pipeline(StandardScaler(), bc.NaiveBayes())]
)
def test_one_column_and_three_classes_have_two_boundaries(model, ax):
    rows, classes = make_blobs(60, centers=[[0], [5], [10]], random_state=0)
    plots.decision_boundary(model.fit(rows, classes), rows, classes, ax=ax)
    found = [own.get_xdata()[0] for own in ax.lines if own.get_gid() == "boundary"]
    assert found == pytest.approx([2.5, 7.5], abs=1)


@pytest.mark.parametrize("inference", ["exact", "ml"])
def test_a_regression_has_the_two_bands_of_statsmodels(inference, ax):
    import statsmodels.api as sm

    rows = np.linspace(0, 1, 400)[:, None]
    values = 2 * rows[:, 0] + np.random.default_rng(0).normal(size=400)
    model = bc.LinearRegression(Normal(1e3), inference=inference).fit(rows, values)
    plots.decision_boundary(model, rows, values, resolution=9, ax=ax)
    new, mean = map(edges, ax.collections)
    peer = sm.OLS(values, sm.add_constant(rows)).fit().get_prediction(sm.add_constant(new.index))
    np.testing.assert_allclose(mean, peer.conf_int(), atol=0.003)
    np.testing.assert_allclose(new, peer.conf_int(obs=True), atol=0.02)  # ML's noise is smaller


@pytest.mark.parametrize("heads", [1, 5, 9])
def test_the_coins_legend_covers_no_curve(heads):
    ax = plots.coin(bc.BetaBinomial(2, 2).fit(heads, trials=10))
    ax.figure.draw_without_rendering()
    box, page = ax.get_legend().get_window_extent(), ax.figure.bbox
    pyplot.close(ax.figure)
    assert ax.bbox.x1 < box.x0 < box.x1 <= page.x1
