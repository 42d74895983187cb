"""Effects and explanations of a linear regression, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.kernels import RBF
from bayesclf.priors import Flat, Normal

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"x": rng.normal(3, 2, 40), "z": rng.normal(size=40), "t": rng.choice(list("abc"), 40)}
)
ROWS["y"] = 500 + 20 * ROWS.x * (ROWS.t == "b") + 9 * ROWS.z**2 + rng.normal(0, 15, 40)
FORMULA, ENDS = "y ~ x * t + I(z**2)", ["lower", "upper"]
OLS = smf.ols(FORMULA, ROWS).fit()


def mean_design(column, value, rows=ROWS):
    changed = pd.concat([rows.assign(**{column: value}), ROWS])
    return smf.ols(FORMULA, changed).exog[: len(rows)].mean(axis=0)


def fitted(inference="auto"):
    model = bc.LinearRegression(Flat(), formula=FORMULA, inference=inference, random_state=0)
    return model.fit(ROWS)


@pytest.mark.parametrize(
    ("column", "values"), [("x", [1, 4]), ("z", [0, 1, 2]), ("t", list("abc"))]
)
def test_a_flat_prior_gives_the_t_intervals_of_least_squares(column, values):
    model, designs = fitted(), np.array([mean_design(column, value) for value in values])
    for found, contrasts in (
        (model.effect_curve(ROWS, column, values, prob=0.9), designs),
        (model.effect(ROWS, column, values, prob=0.9), designs[1:] - designs[0]),
    ):
        peer = OLS.t_test(contrasts)
        assert_allclose(found.estimate, peer.effect, rtol=1e-9)
        assert_allclose(found[ENDS], peer.conf_int(0.1), rtol=1e-8)
        assert_allclose(found.sd, np.ravel(peer.sd) * stats.t(OLS.df_resid).std(), rtol=1e-8)
        assert "average predicted y" in str(found)


def test_ml_gives_wald_intervals_within_groups_and_far_from_zero():
    model = bc.LinearRegression(formula=FORMULA, inference="ml").fit(ROWS.assign(y=ROWS.y + 1e9))
    found = model.effect(ROWS, "x", [0, 1], by="t")
    peer = OLS.t_test(
        [mean_design("x", 1, own) - mean_design("x", 0, own) for _, own in ROWS.groupby("t")]
    )
    sd = peer.sd * np.sqrt(OLS.df_resid / OLS.nobs)
    assert_allclose(found.estimate, peer.effect, atol=1e-5)
    assert_allclose(found.sd, sd, rtol=1e-5)
    assert_allclose(found.upper - found.estimate, 1.959964 * sd, rtol=1e-5)


@pytest.mark.medium
def test_mcmc_gives_the_t_intervals_within_its_monte_carlo_error():
    model = fitted("mcmc")
    found, ess = model.effect(ROWS, "t", ["a", "b"]).iloc[0], model.summary().ess.min()
    peer = OLS.t_test(mean_design("t", "b") - mean_design("t", "a"))
    law = stats.t(OLS.df_resid, peer.effect.item(), peer.sd.item())
    assert found.estimate == pytest.approx(law.mean(), abs=4 * law.std() / np.sqrt(ess))
    error = np.sqrt(0.025 * 0.975 / ess) / law.pdf(law.ppf(0.025))
    assert_allclose(found[ENDS], law.interval(0.95), atol=4 * error)


@pytest.mark.parametrize("noise", [15.0, None])
def test_a_kernels_effect_is_that_of_a_gaussian_process(noise):
    X, y, unit = ROWS[["x", "z"]], ROWS.y - 500, noise or 1.0
    prior = Normal(2 * unit)
    model = bc.LinearRegression(prior, kernel=RBF(0.3), noise_scale=noise, fit_intercept=False)
    found = model.set_params(random_state=0).fit(X, y).effect(X[:5], "z", [0, 3]).iloc[0]

    def gram(a, b):
        return 4 * np.exp(-0.3 * np.sum((a[:, None] - b) ** 2, axis=2))

    old, new = X.to_numpy(), np.vstack([X[:5].assign(z=value) for value in (0.0, 3.0)])
    contrast, inverse = np.repeat([-0.2, 0.2], 5), np.linalg.inv(gram(old, old) + np.eye(40))
    cross = contrast @ gram(new, old)
    variance = contrast @ gram(new, new) @ contrast - cross @ inverse @ cross
    variance *= unit**2 if noise else y @ inverse @ y / (40 - 2)
    assert found.estimate == pytest.approx(cross @ inverse @ y, rel=1e-4)
    assert found.sd == pytest.approx(np.sqrt(variance), rel=4 / np.sqrt(2 * 1000))


@pytest.fixture(scope="module")
def grouped():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": np.arange(150) % 15, "x": rng.uniform(-2, 2, 150)})
    rows["z"] = rng.normal(size=150)
    signal = 100 + 10 * np.sin(2 * rows.x) + 3 * rows.z + rng.normal(0, 8, 15)[rows.g]
    return rows.assign(y=signal + rng.normal(0, 2, 150))


def test_ml_with_groups_follows_the_mixed_model_equations(grouped):
    model = bc.LinearRegression(formula="y ~ z + (1 | g)", inference="ml").fit(grouped)
    design = np.column_stack([np.ones(150), grouped.z, np.eye(15)[grouped.g]])
    ridge = np.r_[0, 0, np.full(15, model.summary().estimate["sd(1|g)"] ** -2)]
    covariance = np.linalg.inv(design.T @ design / model.noise_scale_**2 + np.diag(ridge))
    weights = covariance @ design.T @ grouped.y / model.noise_scale_**2
    new = grouped.assign(g=np.nan)
    for rows, share in ((grouped, 1 / 15), (new, 0)):
        found, mean = model.effect_curve(rows, "z", [1]).iloc[0], np.r_[1, 1, np.full(15, share)]
        assert found.estimate == pytest.approx(mean @ weights, rel=1e-6)
        # The equations take the sds as known, which matters little in a balanced design.
        assert found.sd == pytest.approx(np.sqrt(mean @ covariance @ mean), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ s(x) + z + (1 | g)", "inference": "ml"},
        {"formula": "y ~ s(x) + z + (1 | g)", "inference": "laplace"},
        pytest.param(
            {"formula": "y ~ s(x) + z + (1 | g)", "inference": "mcmc"}, marks=pytest.mark.medium
        ),
        pytest.param(
            {"formula": "y ~ x + z + (1 | g)", "kernel": RBF(), "inference": "laplace"},
            marks=pytest.mark.medium,
        ),
    ],
    ids=str,
)
def test_the_answers_recover_a_curve_beside_groups(grouped, options):
    model = bc.LinearRegression(**options, random_state=0).fit(grouped)
    values = np.array([0, -0.8, 0.8, 1.5])
    found = model.effect(grouped, "x", values)
    assert np.all(abs(found.estimate - 10 * np.sin(2 * values[1:])) < 3.5 * found.sd)
    assert found.sd.max() < 1.2
    assert_allclose(model.explain(grouped).sum(axis=1), model.predict(grouped))
    sizes = model.importance(grouped[:60]).loc[["x", "z"]]
    true = np.std([10 * np.sin(2 * grouped.x[:60]), 3 * grouped.z[:60]], axis=1)
    assert np.all(abs(sizes.estimate - true) < 3.5 * sizes.sd)
    assert sizes.sd.max() < 0.6


def test_shares_are_slopes_times_centred_columns_and_an_offset_is_its_own():
    model = bc.LinearRegression(Flat(), formula="y ~ x + t + offset(z)", random_state=0).fit(ROWS)
    peer = smf.ols("I(y - z) ~ x + t", ROWS).fit()
    shares, by_level = model.explain(ROWS), ROWS.t.map(lambda t: peer.params.get(f"t[T.{t}]", 0))
    assert_allclose(shares.x, peer.params.x * (ROWS.x - ROWS.x.mean()))
    assert_allclose(shares.t, by_level - by_level.mean())
    assert_allclose(shares.z, ROWS.z)
    assert_allclose(shares.sum(axis=1), peer.fittedvalues + ROWS.z)
    found, spread = model.importance(ROWS), ROWS.x.std(ddof=0)
    assert found.estimate.x == pytest.approx(abs(peer.params.x) * spread)
    sd = peer.bse.x * stats.t(peer.df_resid).std() * spread
    assert found.sd.x == pytest.approx(sd, rel=4 / np.sqrt(2 * 1000))
    assert_allclose(model.feature_importances_, found.estimate[model.feature_names_in_])


def test_more_columns_than_rows_give_the_summarys_own_interval():
    X = np.random.default_rng(2).normal(size=(20, 3100))
    model = bc.LinearRegression(Normal(0.1), random_state=0).fit(X, 50 * X[:, 0])
    found, row = model.effect(X, 0, [0, 1]).iloc[0], model.summary().loc["x0"]
    assert found.estimate == pytest.approx(row.estimate)
    assert found.sd == pytest.approx(row.sd, rel=4 / np.sqrt(2 * 1000))


def test_a_saved_model_gives_the_same_answers(tmp_path):
    bc.save(model := fitted(), tmp_path / "model.bclf")
    loaded = bc.load(tmp_path / "model.bclf")
    pd.testing.assert_frame_equal(loaded.effect(ROWS, "t"), model.effect(ROWS, "t"))
    assert_allclose(loaded.feature_importances_, model.feature_importances_)


def test_the_pictures_show_the_frames():
    model = fitted()
    drawn = bc.plots.effect(model, ROWS, "x", by="t", ax=Figure().subplots())
    curves = model.effect_curve(ROWS, "x", by="t").estimate
    assert_allclose([line.get_ydata() for line in drawn.lines], curves.unstack())
    assert drawn.get_ylabel() == "average predicted y"
    drawn = bc.plots.explanation(model, ROWS, 3, ax=Figure().subplots())
    shares = model.explain(ROWS).iloc[3, :-1]
    assert_allclose(sorted(bar.get_width() for bar in drawn.patches), sorted(shares))
    drawn = bc.plots.importance(model, ROWS, ax=Figure().subplots())
    assert "share of the prediction" in drawn.get_xlabel()


def test_what_only_classes_have_is_refused():
    model = fitted()
    with pytest.raises(UnsupportedError, match="logarithm of the outcome"):
        model.effect(ROWS, "x", scale="ratio")
    with pytest.raises(ValueError, match="no label to pick"):
        bc.plots.explanation(model, ROWS, label=1)
    assert not hasattr(model, "with_prevalence")


def test_a_normal_prior_gives_the_conjugate_posterior():
    design, y = np.column_stack([ROWS.x, ROWS.z]), ROWS.y - 500
    model = bc.LinearRegression(Normal(3.0), noise_scale=15.0, fit_intercept=False).fit(design, y)
    covariance = np.linalg.inv(design.T @ design / 15**2 + np.eye(2) / 3**2)
    mean, row = covariance @ design.T @ y / 15**2, np.array([ROWS.x.mean(), 2])
    law = stats.norm(row @ mean, np.sqrt(row @ covariance @ row))
    found = model.effect_curve(design, 1, [2]).iloc[0]
    assert_allclose(found, [law.mean(), law.std(), *law.interval(0.95)], rtol=1e-8)
