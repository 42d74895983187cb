"""Groups, smooths and offsets as a user meets them."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.model_selection import GroupKFold, cross_val_score

import bayesclf as bc
from bayesclf._linear.fitting import effects
from bayesclf.errors import DataWarning, SeparationWarning, UnsupportedError
from bayesclf.inference import MAP, VI, Laplace
from bayesclf.priors import HalfNormal, Normal, StudentT
from tests.formulas.mixed import grouped

FRAME = grouped(15, 20)
NEW = pd.DataFrame({"x": [0.5, 0.5, 0.5, -1.0], "g": [3, 99, np.nan, 99], "z": 0.0, "h": 0})


def fitted(formula, inference="ml", frame=FRAME, kind=bc.LogisticRegression, **options):
    return kind(formula=formula, inference=inference, random_state=0, **options).fit(frame)


def test_a_new_or_missing_group_is_integrated_over_at_a_point():
    model = fitted("y ~ x + (1|g)")
    b, slope, sd = model.summary().estimate
    average = integrate.quad(
        lambda z: special.expit(b + slope / 2 + sd * z) * stats.norm.pdf(z), -9, 9
    )
    known = special.expit(b + slope / 2 + model.group_effects().estimate["g", 3, "1"])
    assert_allclose(model.predict_proba(NEW)[:3, 1], [known, average[0], average[0]], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        (bc.LogisticRegression, "y"),
        (bc.LogisticRegression, "kind"),
        (bc.OrdinalRegression, "grade"),
    ],
)
def test_draws_for_a_new_group_agree_with_its_probabilities(kind, outcome):
    model = fitted(f"{outcome} ~ x + (1 + x|g)", "vi", kind=kind)
    draws, (lower, upper) = model.predict_proba_draws(NEW), model.predict_proba_interval(NEW)
    assert np.all(
        np.abs(draws.mean(0) - model.predict_proba(NEW)) < 4 * draws.std(0) / np.sqrt(4000)
    )
    assert_allclose(np.mean((lower <= draws) & (draws <= upper), axis=0), 0.95, atol=0.015)
    assert (upper - lower)[1, 0] > (upper - lower)[0, 0]
    together = np.corrcoef(draws[:, 1:, 0].T)[0]
    assert together[2] > 0.5 > together[1]  # rows of one new group share its effect
    assert_allclose(model.predict_proba_draws(NEW[2:]), draws[:, 2:])


def test_a_new_groups_spread_includes_its_slopes():
    model = fitted("number ~ x + (1 + x|g)", "vi", kind=bc.LinearRegression)
    d = model.to_arviz(log_likelihood=False).posterior
    one, other, r = d["sd(1|g)"], d["sd(x|g)"], d["cor(1,x|g)"]
    variance = (d["intercept"] - d["x"]).var() + (one**2 + other**2 - 2 * r * one * other).mean()
    assert model.predict_latent(NEW)[1][3] == pytest.approx(float(np.sqrt(variance)), rel=1e-6)
    lower, upper = model.predict_interval(NEW)
    spread = np.sqrt(float(variance) + model.noise_scale_**2)
    assert (upper - lower)[3] == pytest.approx(2 * 1.96 * spread, rel=0.02)


def test_group_effects_follow_the_truth():
    table = fitted("y ~ x + (1|g)", "auto").group_effects()
    truth = FRAME.groupby("g").effect.first().to_numpy()
    assert table.index.names == ["group", "level", "term"]
    assert list(table) == ["estimate", "sd", "lower", "upper"]
    assert np.sum((table.lower < truth) & (truth < table.upper)) >= 13
    with pytest.raises(UnsupportedError, match="no groups"):
        fitted("y ~ x").group_effects()


def test_an_sd_at_zero_is_reported_as_such():
    frame = pd.concat([FRAME[:30].assign(g=level) for level in "abcd"])
    model, plain = fitted("y ~ x + (1|g)", frame=frame), fitted("y ~ x", frame=frame)
    table = model.summary()
    assert table.estimate["sd(1|g)"] == table.lower["sd(1|g)"] == 0 < table.upper["sd(1|g)"] < 1
    assert "sd(1|g) is estimated at zero" in model.diagnostics_.notes[0]
    assert_allclose(table[:2], plain.summary(), atol=1e-3)
    assert model.diagnostics_.objective == pytest.approx(plain.diagnostics_.objective)
    assert not model.group_effects().estimate.any()


def test_a_correlation_on_its_edge_is_reported_as_such():
    frame = FRAME.assign(x=np.tile(FRAME.x[:20], 15))  # every group has the same x and noise
    frame["number"] = frame.effect * (1 + frame.x) + np.tile(FRAME.z[:20], 15)
    model = fitted("number ~ x + (1 + x|g)", frame=frame, kind=bc.LinearRegression)
    assert "cor(1,x|g) is estimated at +1" in model.diagnostics_.notes[0]
    assert model.summary().loc["cor(1,x|g)", ["lower", "upper"]].tolist() == [-1, 1]


def test_ml_does_not_depend_on_where_a_slopes_column_is_zero():
    frame = FRAME.assign(number=FRAME.number + FRAME.x * np.sin(FRAME.g), year=2000 + 5 * FRAME.x)
    near, far = (
        fitted(f"number ~ {x} + ({x}|g)", frame=frame, kind=bc.LinearRegression)
        for x in ("x", "year")
    )
    assert_allclose(far.predict(frame), near.predict(frame), atol=1e-4)
    with pytest.warns(DataWarning, match=r"center\(year\)"):
        bc.LinearRegression(
            formula="number ~ year + (year|g)", inference="map", scale_prior=HalfNormal()
        ).fit(frame)


@pytest.mark.parametrize("engine", ["ml", "map", "vi"])
def test_a_weight_counts_as_repeats(engine):
    weights, formula = 1 + np.arange(len(FRAME)) % 3, "y ~ s(x) + (1|g) + offset(z / 9)"
    model = bc.LogisticRegression(formula=formula, inference=engine, random_state=0)
    repeated = fitted(formula, engine, FRAME.loc[FRAME.index.repeat(weights)])
    model.fit(FRAME, sample_weight=weights)
    assert_allclose(
        model.predict_proba(NEW), repeated.predict_proba(NEW), atol=2e-3 if engine == "vi" else 1e-5
    )


def test_nesting_is_a_group_of_each_pair():
    nested = fitted("number ~ x + (1|g/h)", kind=bc.LinearRegression)
    frame = FRAME.assign(pair=4 * FRAME.g + FRAME.h)
    by_hand = fitted("number ~ x + (1|g) + (1|pair)", frame=frame, kind=bc.LinearRegression)
    assert list(nested.summary().index[2:4]) == ["sd(1|g)", "sd(1|g:h)"]
    assert_allclose(nested.predict(frame), by_hand.predict(frame), atol=1e-5)


def test_the_regression_prior_is_weak_however_small_the_noise():
    frame = FRAME.assign(w=FRAME.g % 2)
    frame["number"] = 1e4 + 300 * frame.w + 100 * frame.effect + 0.01 * frame.z
    bayes, ml = (fitted("number ~ w + (1|g)", e, frame, bc.LinearRegression) for e in ("vi", "ml"))
    assert bayes.coef_[0] == pytest.approx(ml.coef_[0], rel=0.03)
    cells = fitted("number ~ 0 + C(w)", "auto", frame, bc.LinearRegression)
    assert_allclose(cells.coef_, frame.groupby("w").number.mean(), rtol=1e-5)


def test_scale_prior_by_name():
    formula = "y ~ s(x) + (1|g) + (1|h)"
    tight = fitted(formula, "vi", scale_prior={"g": HalfNormal(0.01), "s(x)": HalfNormal(0.02)})
    estimate = tight.summary().estimate  # the data hardly move so narrow a prior
    assert_allclose(
        estimate[["sd(1|g)", "sd(s(x))"]], np.sqrt(2 / np.pi) * np.array([0.01, 0.02]), 0.06
    )
    assert estimate["sd(1|h)"] > 0.1
    with pytest.raises(ValueError, match=r"scale_prior names 'G'.*'g'"):
        fitted(formula, scale_prior={"G": HalfNormal()})
    with pytest.raises(ValueError, match="HalfNormal"):
        fitted("y ~ x", scale_prior=Normal())


def test_a_smooth_follows_each_levels_curve_and_goes_on_straight():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 6, 600), "f": rng.choice(["a", "b"], 600)})

    def truth(rows):
        return np.where(rows.f == "a", np.sin(rows.x), 2 + rows.x / 3)

    frame["y"] = truth(frame) + 0.2 * rng.normal(size=600)
    model = fitted("y ~ s(x, by=f)", "vi", frame, bc.LinearRegression)
    assert np.sqrt(np.mean((model.predict(frame) - truth(frame)) ** 2)) < 0.04
    sds = model.summary().estimate
    assert sds["sd(s(x):f[a])"] > 5 * sds["sd(s(x):f[b])"]
    mean, sd = model.predict_latent(pd.DataFrame({"x": [6, 8, 10, 12], "f": "a"}))
    assert_allclose(np.diff(mean, 2), 0, atol=1e-9)
    assert np.all(np.diff(sd) > 0)


def test_a_smooth_does_not_depend_on_its_columns_units():
    frame = FRAME.assign(stamp=1.7e9 + 1e5 * FRAME.x, number=FRAME.number + FRAME.x**2)
    one, other = (
        fitted(f"number ~ s({x})", "map", frame, bc.LinearRegression) for x in ("x", "stamp")
    )
    assert_allclose(one.predict(frame), other.predict(frame), atol=1e-5)


def test_exponentiate_touches_coefficients_only():
    model = fitted("grade ~ x + (1|g)", kind=bc.OrdinalRegression)
    plain, odds = model.summary(), model.summary(exponentiate=True)
    assert odds.estimate["x"] == pytest.approx(np.exp(plain.estimate["x"]))
    assert odds.pop("exponentiated").tolist() == [True] + [False] * (len(odds) - 1)
    assert_allclose(odds[1:], plain[1:])


@pytest.mark.medium
def test_arviz_has_a_variable_for_each_term():
    frame = FRAME.assign(g=[f"g{k}" for k in FRAME.g])
    data = fitted("y ~ x + s(z) + (1 + I(x/2)|g)", "auto", frame).to_arviz()
    assert len(az.summary(data, var_names=["x"])) == 1
    assert data.posterior["1|g"].coords["g_group"].to_numpy().tolist() == sorted(set(frame.g))
    assert data.posterior["sd(I(x ÷ 2)|g)"].shape == (4, 1000)
    assert data.log_likelihood["y"].shape == (4, 1000, 300)


@pytest.mark.medium
def test_the_prior_predictive_draws_the_sds():
    model = bc.LogisticRegression(
        formula="y ~ s(z) + (1 + x|g)",
        intercept_prior=Normal(1.0),
        scale_prior=HalfNormal(0.5),
        random_state=0,
    )
    prior = bc.prior_predictive(model, FRAME, draws=4000).prior
    assert stats.kstest(prior["sd(1|g)"][0], stats.halfnorm(0, 0.5).cdf).pvalue > 1e-3
    assert stats.kstest(prior["cor(1,x|g)"][0], stats.beta(2, 2, -1, 2).cdf).pvalue > 1e-3
    assert float(prior["1|g"].std()) == pytest.approx(0.5, rel=0.06)
    with pytest.raises(ValueError, match="Row 1 has a new or missing level of 'g'"):
        fitted("y ~ (1|g)").numpyro_model()(NEW)


def test_polars_gaps_and_cross_validation():
    formula = "y ~ x + (1|g)"
    assert_allclose(
        fitted(formula, frame=pl.from_pandas(FRAME)).summary(), fitted(formula).summary()
    )
    holed = FRAME.assign(g=FRAME.g.where(FRAME.index > 4))
    with pytest.warns(DataWarning, match="Dropped 5"):
        dropped = fitted(formula, frame=holed, missing="drop")
    assert_allclose(dropped.summary(), fitted(formula, frame=FRAME[5:]).summary())
    assert len(fitted(formula, frame=holed, missing="impute").group_effects()) == 20
    model = bc.LogisticRegression(formula=formula, inference="map")
    options = {"scoring": "neg_log_loss", "groups": FRAME.g}
    known = cross_val_score(
        model,
        FRAME.sample(frac=1, random_state=0),
        FRAME.y.sample(frac=1, random_state=0),
        scoring="neg_log_loss",
    )
    assert known.mean() > cross_val_score(model, FRAME, FRAME.y, cv=GroupKFold(), **options).mean()


@pytest.mark.medium
def test_compare_sees_the_gain_from_groups():
    models = {
        name: bc.LogisticRegression(formula=formula, inference="laplace")
        for name, formula in {"plain": "y ~ x", "groups": "y ~ x + (1|g)"}.items()
    }
    table = bc.compare(models, FRAME, repeats=1).table
    assert table.log_loss["groups"] < table.log_loss["plain"]
    engines = bc.compare(models["groups"], FRAME[:100], cv=2, repeats=1).table
    assert list(engines.index) == ["ml", "map", "laplace", "vi", "mcmc"]
    assert engines.log_loss.notna().all()


@pytest.mark.parametrize("engine", ["auto", "ml", "map", "laplace", "vi", "mcmc"])
def test_a_model_with_only_coefficients_agrees_with_the_plain_one(engine):
    plain = fitted("y ~ x", engine).summary()
    shifted = fitted("y ~ x + offset(0 * z)", engine).summary()
    ordered = fitted("y ~ x", engine, kind=bc.OrdinalRegression).summary()
    for other in (shifted, ordered):
        columns = ["estimate", "sd"]
        assert_allclose(other.loc["x", columns], plain.loc["x", columns], atol=0.1 * plain.sd["x"])


@pytest.mark.medium
@pytest.mark.parametrize(("formula", "n_rows"), [("x + s(z) + (1|g)", 1), ("1 + (1|g)", 0)])
def test_the_report_lists_the_fixed_coefficients(formula, n_rows, tmp_path):
    model = bc.LogisticRegression(formula=f"y ~ {formula}")
    bc.compare(model, FRAME, inference="map", cv=2, repeats=1).to_html(
        page := tmp_path / "page.html"
    )
    text = page.read_text("utf-8")
    assert "could not be fitted" not in text
    assert text.partition('id="effects"')[2].partition("</table>")[0].count('"row"') == n_rows


def test_auto_is_vi_with_a_note_where_sampling_would_be_slow(monkeypatch):
    monkeypatch.setattr(effects, "_MOST_SAMPLED", 10)
    model = fitted("y ~ x + (1|g)", "auto")
    assert model.inference_ == VI()
    assert "'auto' chose VI" in model.diagnostics_.notes[0]


def test_separation_is_named():
    with pytest.warns(SeparationWarning, match="'x'"):
        fitted("y ~ x + (1|g)", frame=FRAME[:100].assign(y=FRAME.x > 0))
    with pytest.warns(SeparationWarning, match="level of 'g' holds only one class"):
        fitted("y ~ (1|g)", frame=FRAME[:100].assign(y=FRAME.g % 2))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bc.SVM(formula="y ~ x + (1|g)"), "likelihood"),
        (bc.LossClassifier("squared", formula="y ~ s(x)"), "likelihood"),
        (bc.LogisticRegression(formula="kind ~ (1|g)", link="probit"), "one joint model"),
        (bc.LogisticRegression(formula="kind ~ x + offset(z)"), "do nothing"),
        (
            bc.LogisticRegression(StudentT(), formula="y ~ x + (1|g)", inference="map"),
            "Normal or Flat",
        ),
        (bc.LogisticRegression(formula="y ~ (1|g)", inference=MAP(backend="numpyro")), "fast path"),
        (
            bc.LogisticRegression(formula="y ~ (1|g)", inference=Laplace(backend="numpyro")),
            "fast path",
        ),
        (bc.LinearRegression(formula="number ~ (1|g)", inference="exact"), "cannot fit"),
        (bc.LinearRegression(formula="number ~ (1|x)"), "one row"),
        (bc.LogisticRegression(formula="y ~ (1|one)"), "only one level"),
        (bc.LogisticRegression(formula="y ~ (1 + one|g)"), "linearly dependent"),
    ],
)
def test_what_cannot_work_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(FRAME.assign(one=1))


def test_a_slope_that_copies_the_intercept_is_reported_as_singular():
    rng, g = np.random.default_rng(5), np.arange(100) % 10
    x = rng.normal(2, 1, 100)
    frame = pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(size=10)[g] * x})
    frame["y"] += rng.normal(size=100)
    model = fitted("y ~ x + (1 + x | g)", frame=frame, kind=bc.LinearRegression)
    assert model.diagnostics_.converged
    assert any("singular" in note for note in model.diagnostics_.notes)


def test_a_small_sd_is_found_beside_a_huge_offset_or_a_huge_group():
    rng, g, h = np.random.default_rng(0), np.arange(600) % 20, np.arange(600) // 20
    small = 0.05 * (rng.normal(size=30)[h] + rng.normal(size=600))
    frame = pd.DataFrame({"g": g, "h": h, "y": small, "o": 1e7 * rng.normal(size=600)})

    def sd(formula, added):
        model = fitted(formula, frame=frame.assign(y=small + added), kind=bc.LinearRegression)
        return model.summary().estimate["sd(1|h)"]

    alone = sd("y ~ (1|h)", 0.0)
    assert_allclose(sd("y ~ offset(o) + (1|h)", frame.o), alone, rtol=1e-4)
    assert_allclose(sd("y ~ (1|g) + (1|h)", 1000 * rng.normal(size=20)[g]), alone, rtol=0.05)


def test_passing_the_raw_outcome_beside_a_transformed_left_side_warns():
    frame = FRAME.assign(size=np.exp(FRAME.z))
    model = bc.LinearRegression(formula="log(size) ~ x")
    with pytest.warns(DataWarning, match=r"replaces log\(size\)"):
        model.fit(frame, frame["size"])
    assert_allclose(model.fit(frame, frame.z).coef_, model.fit(frame).coef_)
