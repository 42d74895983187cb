"""A formula's answer does not depend on how the formula, or its columns, were written."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesclf as bc
from bayesclf.errors import DataWarning, InferenceWarning, UnsupportedError
from bayesclf.priors import HalfNormal, Normal, Orthogonal
from tests.formulas.mixed import data, grouped


def fit(formula, frame, kind=bc.LogisticRegression, **options):
    return kind(formula=formula, random_state=0, **options).fit(frame)


def labelled(frame, score, seed=99):
    return frame.assign(
        y=1 * (np.random.default_rng(seed).random(len(frame)) < special.expit(score))
    )


# Origins and units


@pytest.mark.parametrize("prior", ["auto", "weak", {"checks": Normal(1.0), "*": "weak"}])
def test_an_interaction_with_a_year(prior):
    frame = arrests()
    terms = "colour + checks + year + colour:year" if isinstance(prior, dict) else "colour * year"
    name, peer = "colour[T.White]:year", smf.logit(f"y ~ {terms}", frame).fit(disp=0)
    model = fit(f"y ~ {terms}", frame, prior=prior)
    row = model.summary().loc["colour[White]:year", ["estimate", "lower", "upper"]]
    assert_allclose(row, [peer.params[name], *peer.conf_int().loc[name]], atol=0.002)
    if prior == "auto":
        assert_allclose(row, [-0.157, -0.265, -0.048], atol=0.002)
    again = fit(f"y ~ {terms}", frame, prior=model.prior_, inference=model.inference_)
    assert_allclose(again.coef_, model.coef_)


def test_a_parabola_in_the_year():
    frame, new = parabola(), pd.DataFrame({"year": [2000, 2010, 2020]})
    peer = smf.logit("y ~ I(year - 2010) + I((year - 2010)**2)", frame).fit(disp=0)
    found = fit("y ~ year + I(year^2)", frame).predict_proba(new)[:, 1]
    assert_allclose(found, peer.predict(new), atol=0.002)
    assert_allclose(found, special.expit([-2, 1, -2]), atol=0.03)


def test_the_prior_is_per_sd_of_what_is_left():
    frame = grouped().assign(x=lambda frame: 50 + 3 * frame.x, z=lambda frame: frame.z + 4)
    ones = np.ones(len(frame))
    lower, product = np.column_stack([ones, frame.x, frame.z]), frame.x * frame.z
    by_hand = frame[["x", "z"]].assign(left=product - lower @ np.linalg.lstsq(lower, product)[0])
    peer = bc.LogisticRegression(Normal(0.3, standardize=True)).fit(by_hand, frame.y)
    model = fit("y ~ x * z", frame, prior=Orthogonal(0.3))
    assert_allclose(model.predict_proba(frame), peer.predict_proba(by_hand), atol=1e-6)
    assert model.log_evidence().value == pytest.approx(peer.log_evidence().value)


@pytest.mark.medium
def test_the_program_has_that_prior():
    import jax
    from numpyro import handlers

    frame = grouped().assign(x=lambda frame: 50 + 3 * frame.x, t=lambda frame: frame.h > 1)
    model = fit("y ~ x * t", frame)
    with jax.enable_x64(True):
        trace = handlers.trace(handlers.seed(model.numpyro_model(), 0))
        program = handlers.substitute(trace, {"intercept": 0.0})
        program(frame)
        law = trace.trace["coef"]["fn"]
        change = float(law.log_prob(model.coef_[0]) - law.log_prob(np.zeros(3)))
    lower = np.column_stack([np.ones(len(frame)), frame.x, frame.t])
    slopes = np.linalg.lstsq(lower, 1.0 * frame.x * frame.t)[0]
    left = frame.x * frame.t - lower @ slopes
    x, t, both = model.coef_[0]
    weights = [x + both * slopes[1], t + both * slopes[2], both]
    units = [frame.x.std(ddof=0), 1.0, left.std(ddof=0) / frame.t.std(ddof=0)]
    assert change == pytest.approx(-np.sum(np.multiply(weights, units) ** 2) / 2 / 2.5**2)


@pytest.mark.parametrize("engine", ["ml", "map", "vi"])
def test_a_groups_slope_far_from_zero(engine):
    survey, formula = data("mlmRev", "Contraception"), "use ~ age + (1 + age | district)"
    moved = survey.assign(age=survey.age + 2000)
    near, far = (fit(formula, frame, inference=engine) for frame in (survey, moved))
    sds = [model.summary().estimate["sd(age|district)"] for model in (near, far)]
    assert sds[1] == pytest.approx(sds[0], rel=0.01)
    assert sds[1] > 0.005
    assert_allclose(far.predict_proba(moved), near.predict_proba(survey), atol=1e-3)
    # The intercepts are still reported where age is zero.
    ours, theirs = (model.group_effects().estimate.unstack() for model in (far, near))
    assert_allclose(ours["1"] + 2000 * ours["age"], theirs["1"], atol=0.01)


@pytest.mark.parametrize("engine", ["ml", "map"])
def test_a_curve_for_the_coefficient_of_a_number(engine):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(-3, 3, 1500), "b": rng.normal(size=1500)})
    frame = labelled(frame, np.cos(frame.a) + frame.b * np.sin(2 * frame.a))
    moved = frame.assign(b=40 + frame.b)
    one, other = (fit("y ~ s(a) + s(a, by=b)", own, inference=engine) for own in (frame, moved))
    assert_allclose(other.predict_proba(moved), one.predict_proba(frame), atol=1e-4)
    a = np.linspace(-2.5, 2.5, 11)
    high, low = (other.decision_function(pd.DataFrame({"a": a, "b": b})) for b in (41, 40))
    assert_allclose(high - low, np.sin(2 * a), atol=0.45)


def test_partial_fit_keeps_the_origin_when_a_level_arrives():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": rng.uniform(2000, 2020, 900), "t": rng.random(900) < 0.5})
    frame = labelled(frame.assign(a=[*"pq" * 449, "r", "r"]), (frame.year - 2010) * frame.t / 5)
    model = fit("y ~ year * t + a", frame[:898]).partial_fit(frame[898:899])
    whole = fit("y ~ year * t + a", frame[:899]).summary().loc["year:t"]
    assert model.summary().estimate["year:t"] == pytest.approx(whole.estimate, abs=0.1 * whole.sd)


def arrests():
    frame = data("carData", "Arrests")
    return frame.assign(y=1 * (frame.released == "Yes"), white=frame.colour == "White")


@pytest.mark.parametrize("year", [1997, 1997.1, 0.3])
@pytest.mark.parametrize("terms", ["colour * year", "colour / year", "colour * (year + I(year^2))"])
def test_the_products_of_a_constant_are_not_fitted(terms, year):
    frame = arrests().assign(year=year)
    with pytest.warns(InferenceWarning, match="constant or linearly dependent"):
        model = fit(f"y ~ {terms}", frame, inference="ml")
    assert_allclose(model.coef_[0, 1:], 0, atol=1e-15)
    assert_allclose(model.predict_proba(frame)[:, 1], frame.groupby("colour").y.transform("mean"))


def test_partial_fit_by_yearly_batches():
    frame, model = arrests(), bc.LogisticRegression(formula="y ~ colour * year")
    for _, batch in frame.groupby("year"):
        model.partial_fit(batch)
    peer = smf.logit("y ~ colour * year", frame).fit(disp=0)
    assert model.coef_[0, -1] == pytest.approx(peer.params.iloc[-1], abs=peer.bse.iloc[-1] / 5)


def parabola():
    year = np.random.default_rng(1).integers(2000, 2021, 3000)
    return labelled(pd.DataFrame({"year": year}), 1 - 0.03 * (year - 2010) ** 2)


def test_a_parabola_by_yearly_batches():
    model = bc.LogisticRegression(formula="y ~ year + I(year^2)")
    for _, batch in parabola().groupby("year"):
        model.partial_fit(batch)
    assert model.coef_[0, 1] == pytest.approx(-0.03, abs=0.004)


@pytest.mark.parametrize(
    ("terms", "named", "frame"),
    [
        ("colour * {}", "colour", arrests),
        ("C(checks) * {}", "checks", arrests),
        ("{0} + I({0}^2)", "{}", parabola),
    ],
)
def test_a_stated_prior_on_a_lower_term_at_a_far_origin(terms, named, frame):
    def fitted(year):
        prior = {named.format(year): Normal(2.5, standardize=True)}
        return fit(f"y ~ {terms.format(year)}", frame(), prior=prior)

    with pytest.warns(DataWarning, match=r"prior of its own.*center\(year\)"):
        fitted("year")
    with warnings.catch_warnings(action="error"):
        fitted("center(year)")


def test_a_boolean_inside_a_product():
    frame = arrests()
    found = fit("y ~ white + year + I(white * year)", frame).coef_
    assert_allclose(found, fit("y ~ white * year", frame).coef_, rtol=1e-6)
    assert found[0, -1] == pytest.approx(-0.157, abs=0.002)


def cells_and_slopes(n=4000):
    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=(2, n))
    frame = pd.DataFrame({"a": np.array([*"pqr"])[a], "b": np.array([*"uvw"])[b]})
    frame = frame.assign(t=a > 0, u=b > 0, x=rng.normal(size=n).round(1))
    return labelled(frame, frame.x * ((a > 0) - 0.7 * (b > 0)) + 0.3 * a)


def assert_any_origin_is_near_ml(terms, frame, saturated):
    moved = frame.assign(x=frame.x + 2010)
    near, far = (
        fit(f"y ~ {terms}", own, inference="laplace").predict_proba(own) for own in (frame, moved)
    )
    assert_allclose(far, near, atol=1e-5)
    peer = smf.logit(f"y ~ {saturated}", frame).fit(disp=0)
    assert_allclose(far[:, 1], peer.predict(frame), atol=0.01)


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) + a + a:x",
        "scale(x) + a + a:x",
        "x + a * center(x)",
        "x + a + a:I(x - 2010)",
    ],
)
def test_one_variable_in_two_spellings(terms):
    assert_any_origin_is_near_ml(terms, cells_and_slopes(), "a * x")


@pytest.mark.parametrize(
    "terms",
    [
        "x + a + s(x, by=a)",
        "center(x) + s(x, by=a)",
        "scale(x) + s(x, by=a)",
        "x + s(center(x), by=a)",
        "s(center(x)) + s(x, by=a)",
    ],
)
def test_a_smooth_beside_another_spelling_of_its_argument(terms):
    frame = cells_and_slopes(900)
    moved, plain = frame.assign(x=frame.x + 2010), "s(x)" if terms.startswith("s(") else "x"
    expected = fit(f"y ~ {plain} + s(x, by=a)", frame, inference="map").predict_proba(frame)
    found = fit(f"y ~ {terms}", moved, inference="map").predict_proba(moved)
    assert_allclose(found, expected, atol=1e-5)


def test_a_power_that_rounding_has_erased():
    u = np.random.default_rng(0).uniform(-1, 1, 1000)
    frame = labelled(pd.DataFrame({"x": 1.7e9 + 43200 * u, "t": 2000 + (u > 0)}), 4 * u**3 - 2 * u)
    with pytest.warns(DataWarning, match=r"I\(x\*\*3\).*center\(x\)"):
        fit("y ~ x + I(x^2) + I(x^3)", frame)
    with warnings.catch_warnings(action="error"):
        fit("y ~ center(x) + I(center(x)^2) + I(center(x)^3)", frame)
        fit("y ~ t + I(t^2)", frame)  # a square of two values has nothing to lose


# Empty cells


@pytest.mark.parametrize("empty", ["pu", "qu", "pv", "rw"])
@pytest.mark.parametrize(
    "terms", ["a / b / x", "a:b + a:b:x", "a * b * x", "a * b + a:x + a:b:x", "0 + a:b + a:b:x"]
)
def test_slopes_beside_an_empty_cell(terms, empty):
    frame = cells_and_slopes().assign(cell=lambda frame: frame.a + frame.b)
    assert_any_origin_is_near_ml(terms, frame[frame.cell != empty], "cell * x")


@pytest.mark.parametrize("empty", range(4))
@pytest.mark.parametrize(
    ("terms", "saturated"),
    [("t / u / x", "C(cell) * x"), ("t * u * x", "C(cell) * x"), ("t:u + t:x", "C(cell) + t:x")],
)
def test_slopes_beside_an_empty_cell_of_booleans(terms, saturated, empty):
    frame = cells_and_slopes().assign(cell=lambda frame: 2 * frame.t + frame.u)
    assert_any_origin_is_near_ml(terms, frame[frame.cell != empty], saturated)


@pytest.mark.parametrize("terms", ["t * u", "t + u + I(t * u)", "C(t) / u"])
def test_an_empty_cell_of_two_valued_numbers(terms, tmp_path):
    frame = cells_and_slopes().astype({"t": int, "u": int})
    bc.save(fit(f"y ~ {terms}", frame[frame.t + frame.u < 2]), tmp_path / "model.bclf")
    new = pd.DataFrame({"t": [1, 1], "u": [1, 0]})
    with pytest.warns(DataWarning, match=r"cell t\[1\]:u\[1\], so .* no estimate"):
        lower, upper = bc.load(tmp_path / "model.bclf").predict_proba_interval(new)
    assert upper[0, 1] - lower[0, 1] > 0.9
    assert upper[1, 1] - lower[1, 1] < 0.15


@pytest.mark.parametrize("empty", [0, 2])
def test_partial_fit_fills_an_empty_cell_of_numbers(empty):
    frame = cells_and_slopes().astype({"t": int, "u": int})
    inside, outside = frame[frame.t + frame.u == empty], frame[frame.t + frame.u != empty]
    model = fit("y ~ t * u", outside[:900]).partial_fit(outside[900:])
    with pytest.warns(DataWarning, match="no estimate"):
        model.predict_proba(inside[:1])
    found = model.partial_fit(inside).predict_proba(inside[:1])[0, 1]
    assert found == pytest.approx(inside.y.mean(), abs=0.005)


def in_three_batches(first, second):
    """With a slope in each cell. The first two batches lack the cells that are named."""
    frame, rng = cells_and_slopes(1800), np.random.default_rng(1)
    cell = frame.a + frame.b
    effect = rng.normal(size=9)[pd.factorize(cell, sort=True)[0]]
    frame = frame.assign(y=effect * (1 + frame.x) + rng.normal(size=1800), x=frame.x + 2000)
    return [frame[k::3][~cell[k::3].isin(own.split())] for k, own in enumerate([first, second, ""])]


LACKING = [("pu", "pu"), ("qu", ""), ("pv qu", "qu"), ("ru rv rw", "ru"), ("pw qw rw", "qw")]


@pytest.mark.parametrize(("first", "second"), LACKING)
@pytest.mark.parametrize("terms", ["a * b", "a / b", "0 + a:b", "a * b * I(x - 2000)"])
def test_partial_fit_keeps_and_fills_empty_cells(terms, first, second, tmp_path):
    batches, options = in_three_batches(first, second), {"prior": Normal(1.0)}
    every, model = batches[2], fit(f"y ~ {terms}", batches[0], bc.LinearRegression, **options)
    for k, is_empty in (1, bool(second)), (2, False):
        bc.save(model, tmp_path / "model.bclf")
        model = bc.load(tmp_path / "model.bclf").partial_fit(batches[k])
        whole = fit(f"y ~ {terms}", pd.concat(batches[: k + 1]), bc.LinearRegression, **options)
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_allclose(model.predict_latent(every), whole.predict_latent(every), atol=1e-8)
        assert sum("no estimate" in str(own.message) for own in caught) == 2 * is_empty
        assert ("empty cells" in str(model.summary())) == is_empty


@pytest.mark.parametrize(("first", "second"), LACKING)
@pytest.mark.parametrize("terms", ["a / x", "a / b / x", "a * b + a:x + a:b:x"])
def test_partial_fit_keeps_a_far_origin_out_of_new_cells(terms, first, second):
    batches, model = in_three_batches(first, second), bc.LinearRegression(formula=f"y ~ {terms}")
    for batch in batches:
        model.partial_fit(batch)
    mean, sd = fit(f"y ~ {terms}", pd.concat(batches), bc.LinearRegression).predict_latent(batch)
    assert np.max(np.abs(model.predict(batch) - mean) / sd) < 0.1


def test_a_level_arrives_in_rows_too_few_to_show_a_parabola():
    frame = parabola().assign(a="p")
    new = frame[frame.year.between(2010, 2011)][:20].assign(a="q")
    model = fit("y ~ year + I(year^2) + a", frame).partial_fit(new)
    assert model.summary().estimate["I(year**2)"] == pytest.approx(-0.03, abs=0.004)


def test_a_product_without_its_margins_has_no_cells():
    frame = cells_and_slopes().astype({"t": int, "u": int})
    model = fit("y ~ t:u", frame[frame.t <= frame.u])
    with warnings.catch_warnings(action="error"):
        found = model.predict_proba(pd.DataFrame({"t": [1, 0], "u": 0}))
    assert_allclose(found[0], found[1])


def without_a_cell():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.choice([*"pqr"], 900), "b": rng.choice([*"uv"], 900)})
    frame = labelled(frame.assign(g=np.arange(900) % 9), (frame.a == "q") + 0.5 * (frame.b == "v"))
    return frame[(frame.a != "q") | (frame.b != "v")]


CELLS = pd.DataFrame({"a": ["q", "q"], "b": ["v", "u"], "g": 1})


@pytest.mark.parametrize("terms", ["a * b", "a / b", "b / a", "0 + a:b", "a:b", "a * b + (1 | g)"])
def test_an_empty_cell_has_a_wide_interval(terms):
    model = fit(f"y ~ {terms}", without_a_cell(), inference="laplace")
    with pytest.warns(DataWarning, match=r"cell (a\[q\]:b\[v\]|b\[v\]:a\[q\]), so .* no estimate"):
        lower, upper = model.predict_proba_interval(CELLS)
    assert lower[0, 1] < 0.05
    assert upper[0, 1] > 0.98
    assert upper[1, 1] - lower[1, 1] < 0.25
    with pytest.warns(DataWarning):
        draws = model.predict_proba_draws(CELLS.iloc[[0, 0]])[..., 1]
    assert_allclose(draws[:, 0], draws[:, 1])  # rows of one cell share its effect
    assert special.logit(draws).std() == pytest.approx(2.5, abs=0.2)


@pytest.mark.parametrize("terms", ["a * b", "a / b", "0 + a:b"])
def test_ml_says_that_an_empty_cell_has_no_estimate(terms):
    frame = without_a_cell()
    model = fit(f"y ~ {terms}", frame, inference="ml")
    assert "empty cells have no estimate" in str(model.summary())
    assert_allclose(model.predict_proba(frame)[:, 1], frame.groupby(["a", "b"]).y.transform("mean"))
    with pytest.warns(DataWarning, match="no estimate"):
        model.predict_proba(CELLS)


# Booleans


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("t / x", ["t", "t[False]:x", "t[True]:x"]),
        ("0 + t", ["t[False]", "t[True]"]),
        ("t * x", ["t", "x", "t:x"]),
        ("a * t", ["a[q]", "t", "a[q]:t"]),
        ("t:a", ["t[True]:a[p]", "t[False]:a[q]", "t[True]:a[q]"]),
        ("C(t)", ["t[True]"]),
        ("t + I(t * x)", ["t", "I(t * x)"]),
    ],
)
def test_a_boolean_is_a_factor(terms, names):
    frame = grouped(12, 30).assign(t=lambda f: f.z > 0, a=lambda f: np.where(f.h > 1, "p", "q"))
    model = fit(f"y ~ {terms}", frame, inference="ml")
    assert model.coef_names_.tolist() == names
    peer = smf.logit(f"y ~ {terms}", frame).fit(disp=0)
    assert_allclose(model.predict_proba(frame)[:, 1], peer.predict(frame), atol=1e-6)


@pytest.mark.parametrize("terms", ["x + (0 + t | g)", "s(x, by=t)"])
def test_a_boolean_in_a_group_or_a_smooth(terms):
    frame = grouped(12, 30).assign(t=lambda frame: frame.z > 0)
    text = frame.assign(t=frame.t.astype(str))
    ours, theirs = (fit(f"y ~ {terms}", own, inference="map") for own in (frame, text))
    assert any("t[False]" in name for name in ours.summary().index)
    assert_allclose(ours.predict_proba(frame), theirs.predict_proba(text), atol=1e-8)


# Offsets and counts


def test_offsets():
    frame = grouped()[["y", "x", "z", "effect"]]
    once, twice = (fit(f"y ~ x + {o}", frame) for o in ("offset(z)", "offset(z) + offset( z )"))
    assert_allclose(twice.coef_, once.coef_)
    shares = fit("y ~ x + offset(z) + offset(2 * effect)", frame).explain(frame)
    assert shares.columns.tolist() == ["x", "z", "effect", "(baseline)"]
    assert_allclose(shares[["z", "effect"]], frame[["z", "effect"]] * [1, 2])
    assert fit("y ~ . + offset(z)", frame).coef_names_.tolist() == ["x", "z", "effect"]


def test_the_trials_may_be_a_predictor_but_not_the_successes():
    import statsmodels.api as sm

    herds = data("lme4", "cbpp")
    counts = np.column_stack([herds.incidence, herds["size"] - herds.incidence])
    for term, x in (
        ("log(size)", np.log(herds["size"])),
        ("scale(size)", stats.zscore(herds["size"], ddof=1)),
    ):
        model = fit(f"p(incidence, size) ~ {term}", herds, inference="ml")
        peer = sm.GLM(counts, sm.add_constant(np.asarray(x)), sm.families.Binomial()).fit()
        assert_allclose(model.summary().estimate, peer.params, atol=1e-6)
    for formula in ("p(incidence, size) ~ incidence", "p(incidence, incidence + size) ~ size"):
        with pytest.raises(ValueError, match="part of the outcome"):
            fit(formula, herds)


# A group's prior and size


@pytest.mark.medium
def test_the_scale_prior_of_a_two_valued_slope_is_per_range():
    frame = grouped().assign(t=lambda frame: 1.0 * (frame.z > 0))
    model = bc.LogisticRegression(
        formula="y ~ (0 + t | g)", intercept_prior=Normal(), scale_prior=HalfNormal(0.5)
    )
    sds = bc.prior_predictive(model, frame, draws=4000, random_state=0).prior["sd(t|g)"]
    law = stats.halfnorm(scale=0.5)
    assert float(sds.mean()) == pytest.approx(law.mean(), abs=4 * law.std() / np.sqrt(4000))


@pytest.mark.parametrize("engine", ["auto", "ml"])
def test_a_huge_covariance_is_refused_with_its_size(engine):
    i = np.arange(100)
    frame = pd.DataFrame({"f": [f"f{k}" for k in i // 2], "g": i % 50, "y": i % 3 == 0})
    model = bc.LogisticRegression(formula="y ~ (f | g)", inference=engine)
    with pytest.raises(UnsupportedError, match=r"50 effects .* 1,225 correlations"):
        model.fit(frame)
