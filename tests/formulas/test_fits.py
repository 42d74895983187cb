"""Estimators with a formula, against statsmodels, R's figures, and the same columns made by hand."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

import bayesclf as bc
from bayesclf.errors import DataWarning, UnsupportedError
from bayesclf.inference import MCMC
from bayesclf.priors import Normal
from tests.cases import rdataset

TEXT = "low ~ smoke*ui + C(race) + lwt"
WEAK = Normal(2.5, standardize=True)


@pytest.fixture
def births():
    return rdataset("MASS", "birthwt")


def by_hand(d):
    return np.column_stack([d.smoke, d.ui, d.race == 2, d.race == 3, d.lwt, d.smoke * d.ui])


def test_ml_agrees_with_statsmodels(births):
    model = bc.LogisticRegression(formula=TEXT, inference="ml").fit(births)
    peer = smf.logit(TEXT, births).fit(disp=0)
    theirs = pd.DataFrame({"estimate": peer.params, "sd": peer.bse})
    theirs.index = ["intercept", "race[2]", "race[3]", "smoke", "ui", "smoke:ui", "lwt"]
    np.testing.assert_allclose(model.summary().loc[theirs.index, theirs.columns], theirs, 1e-5)
    without, under = (model.predict_proba(births.assign(smoke=k))[:, 1].mean() for k in (0, 1))
    assert (under - without, under / without) == pytest.approx((0.20317, 1.85222), abs=1e-5)
    assert model.score(births) == np.mean((peer.predict() > 0.5) == births.low)


def test_the_housing_multinomial_agrees_with_nnet():
    housing = rdataset("MASS", "housing")
    text = "Sat ~ C(Infl, reference='Low') + C(Type, reference='Tower') + C(Cont, reference='Low')"
    model = bc.LogisticRegression(formula=text, inference="ml")
    model.fit(housing, sample_weight=housing.Freq)
    logs = pd.DataFrame(model.predict_log_proba(housing), columns=model.classes_)
    own = logs.to_numpy()[housing.index, logs.columns.get_indexer(housing.Sat)]
    assert own @ housing.Freq == pytest.approx(-1735.04193, abs=1e-4)
    rows = {"Infl": ["Low", "High", "Low"], "Type": "Tower", "Cont": ["Low", "Low", "High"]}
    high, low, _ = model.predict_log_proba(pd.DataFrame(rows)).T
    odds = high - low
    assert [odds[0], *(odds[1:] - odds[0])] == pytest.approx([-0.13874, 1.61263, 0.48183], abs=2e-5)


@pytest.mark.parametrize("right", ["age*smoke", "0 + C(race) + lwt", "1"])
def test_regression_agrees_with_least_squares(births, right):
    model = bc.LinearRegression(formula=f"log(bwt) ~ {right}", inference="ml").fit(births)
    peer = smf.ols(f"np.log(bwt) ~ {right}", births).fit()
    np.testing.assert_allclose(model.summary().estimate[: len(peer.params)], peer.params, 1e-6)
    assert model.score(births) == pytest.approx(peer.rsquared, abs=1e-8)


def test_a_scaled_outcome_is_scored_in_the_training_units(births):
    model = bc.LinearRegression(formula="scale(bwt) ~ lwt").fit(births)
    scaled = (births.bwt - births.bwt.mean()) / births.bwt.std()
    assert model.score(births[:50]) == pytest.approx(model.score(births[:50], scaled[:50]))


@pytest.mark.parametrize(
    ("model", "same"),
    [
        (bc.LogisticRegression(), {"prior": "weak"}),
        (bc.LogisticRegression({"lwt": "auto"}), {"prior": "weak"}),
        (
            bc.LogisticRegression({"race": Normal(0.1), "both": Normal(0.2)}),
            {"prior": {"x2": Normal(0.1), "x3": Normal(0.1), "x5": Normal(0.2), "*": WEAK}},
        ),
        (bc.LinearRegression(), {"prior": "weak"}),
        (bc.LossClassifier("squared_hinge"), {}),
        (bc.SVM(standardize=True), {}),
        (bc.LogisticRegression(kernel=bc.kernels.RBF(0.01)), {}),
    ],
)
def test_a_formula_is_its_columns_under_the_weak_prior(births, model, same):
    # A column of its own contains no other term, as smoke:ui would.
    births = births.assign(both=births.smoke * births.ui)
    ours = clone(model).set_params(formula="low ~ smoke + ui + C(race) + lwt + both").fit(births)
    plain = clone(model).set_params(**same).fit(by_hand(births), births.low)
    method = "decision_function" if hasattr(model, "decision_function") else "predict_interval"
    found, expected = getattr(ours, method)(births), getattr(plain, method)(by_hand(births))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_counts_are_weighted_rows():
    herds = rdataset("lme4", "cbpp")
    weights = 1 + herds.index % 2
    model = bc.LogisticRegression(formula="p(incidence, size) ~ log(period)", inference="ml")
    model.fit(herds, sample_weight=weights)
    X, y, counts = bc.expand_counts(herds.assign(w=weights), herds.incidence, herds["size"])
    expected = clone(model).fit(X, y, counts * X.w)
    np.testing.assert_allclose(model.summary(), expected.summary())
    assert model.score(herds) == pytest.approx(1 - herds.incidence.sum() / herds["size"].sum())
    study = bc.compare(model, herds, inference="ml", cv=2, repeats=1)
    assert study.predictions["row"].nunique() == herds["size"].sum()
    with pytest.raises(ValueError, match="-inf at row 9"):
        model.set_params(formula="p(incidence, 40) ~ log(z)").fit(herds.assign(z=herds.index != 9))
    with pytest.raises(ValueError, match="need a classifier"):
        bc.LinearRegression(formula="p(incidence, size) ~ 1").fit(herds)


@pytest.mark.parametrize(
    "engine",
    [
        *("auto", "ml", "map", "laplace", "vi"),
        pytest.param(MCMC(1000, 500, 2), marks=pytest.mark.medium),
    ],
)
def test_an_intercept_alone_gives_the_base_rate(births, engine):
    model = bc.LogisticRegression(formula="low ~ 1", inference=engine, random_state=0).fit(births)
    assert model.summary().index.tolist() == ["intercept"]
    assert model.predict_proba(births[[]])[:, 1] == pytest.approx(births.low.mean(), abs=0.005)
    assert list(model.to_arviz(draws=40).posterior.data_vars) == ["intercept"]


def test_a_given_y_is_used_and_the_left_side_is_never_a_predictor(births):
    frame = births[["low", "age", "lwt"]]
    model = bc.LogisticRegression(formula="low ~ .")
    flipped = clone(model).fit(frame, 1 - frame.low)
    np.testing.assert_allclose(flipped.coef_, -model.fit(frame).coef_)
    assert list(flipped.feature_names_in_) == ["age", "lwt"]
    with_column = cross_val_score(model, frame, frame.low)
    np.testing.assert_array_equal(with_column, cross_val_score(model, frame.iloc[:, 1:], frame.low))
    with pytest.raises(ValueError, match="no outcome"):
        bc.LogisticRegression(formula="age + lwt").fit(frame)


def test_compare_reads_the_outcome_and_hides_it_from_other_models(births):
    frame, ours = births[["low", "age", "race"]], bc.LogisticRegression(formula="low ~ 0 + C(race)")
    study = bc.compare({"ours": ours, "tree": DecisionTreeClassifier()}, frame, repeats=1)
    expected = bc.compare({"ours": ours}, frame, frame.low, repeats=1)
    assert study.table.log_loss["ours"] == expected.table.log_loss["ours"]
    assert study.table.accuracy["tree"] < 0.8
    with pytest.raises(ValueError, match="different outcomes"):
        bc.compare({"a": ours, "b": bc.SVM(formula="race ~ age")}, frame)
    with pytest.raises(ValueError, match="needs y"):
        bc.compare(bc.SVM(), frame)


def test_a_model_survives_a_file_a_pickle_and_polars(births, tmp_path):
    model = bc.LogisticRegression(formula=f"{TEXT} + scale(age)").fit(births)
    bc.save(model, tmp_path / "model.bclf", keep_data=True)
    frame = pl.DataFrame(births.to_dict("list"))
    loaded = bc.load(tmp_path / "model.bclf")
    for other in (loaded, pickle.loads(pickle.dumps(model)), clone(model).fit(frame)):
        np.testing.assert_allclose(other.predict_proba(frame[:5]), model.predict_proba(births)[:5])
    assert loaded.log_evidence().value == pytest.approx(model.log_evidence().value, abs=0.1)
    assert loaded.check().message


def test_arviz_has_a_variable_for_each_term(births):
    frame = births.assign(y=births.age, draw=births.ht)
    text = "low ~ smoke*C(race) + I(lwt/10) + y + draw"
    model = bc.LogisticRegression(formula=text, random_state=0).fit(frame)
    data, summary = model.to_arviz(), model.summary()
    means = data.posterior.mean(["chain", "draw"])
    terms = {"smoke", "race", "I(lwt ÷ 10)", "y", "draw_term", "smoke:race"}
    assert set(means.data_vars) == {"intercept", *terms}
    for found, name in ((means["y"], "y"), (means["race"].sel(race_level="3"), "race[3]")):
        assert float(found) == pytest.approx(summary.estimate[name], abs=0.1 * summary.sd[name])
    assert az.summary(data, var_names=["smoke"], kind="stats").index.tolist() == ["smoke"]
    many = bc.LogisticRegression(formula="race ~ age + C(ht)").fit(births).to_arviz(draws=40)
    assert many.posterior["ht"].dims == ("chain", "draw", "ht_level", "class")


@pytest.mark.medium
def test_the_prior_predictive_and_the_program_take_the_frame(births):
    from numpyro import handlers

    model = bc.LogisticRegression(Normal(0.5), formula=TEXT, intercept_prior=Normal(1.0))
    prior = bc.prior_predictive(model, births.drop(columns="low"), random_state=0).prior
    assert float(prior["smoke:ui"].std()) == pytest.approx(0.5, rel=0.1)
    model.fit(births)
    sites = {"coef": model.coef_[0], "intercept": model.intercept_[0]}
    program = handlers.substitute(model.numpyro_model(), sites)
    law = handlers.trace(program).get_trace(births, births.low)["y"]["fn"]
    scores = model.predict_latent(births)[0]
    np.testing.assert_allclose(law.log_prob(1), -np.logaddexp(0, -scores), atol=1e-4)


def test_what_cannot_go_with_a_formula_is_refused(births):
    import dask.dataframe as dd

    with pytest.raises(UnsupportedError, match="A group or a smooth"):
        bc.LogisticRegression(formula="low ~ s(age)").fit(dd.from_pandas(births, 2))
    with pytest.raises(UnsupportedError, match="A kernel needs columns"):
        bc.SVM(formula="low ~ 1", kernel=bc.kernels.RBF()).fit(births)
    with pytest.raises(ValueError, match="removes the intercept"):
        bc.SVM(formula="low ~ 0 + age", intercept_prior=Normal()).fit(births)
    with pytest.raises(ValueError, match="prior names 'age'"):
        bc.LogisticRegression({"age": Normal()}, formula=TEXT).fit(births)


@pytest.mark.parametrize("formula", [None, "~ age + lwt"])
@pytest.mark.parametrize("kind", [bc.LogisticRegression, bc.SVM, bc.LinearRegression])
def test_dropping_is_a_fit_to_the_complete_rows(births, kind, formula, tmp_path):
    X, y = births[["age", "lwt"]].astype(float), births.low.astype(float)
    X.loc[[0, 7], "age"], y[[7, 150]] = np.nan, np.nan
    with pytest.warns(DataWarning, match="Dropped 3 of 189 rows") as caught:
        model = kind(formula=formula, missing="drop").fit(X, y)
    assert len(caught) == 1
    kept = np.delete(np.arange(189), [0, 7, 150])
    expected = kind(formula=formula).fit(X.iloc[kept], y[kept])
    np.testing.assert_allclose(model.coef_, expected.coef_)
    if kind is bc.SVM:
        np.testing.assert_array_equal(model.support_, kept[expected.support_])
    else:
        bc.save(model, tmp_path / "model.bclf")
        assert "Dropped 3" in repr(bc.load(tmp_path / "model.bclf").summary())
    assert str(caught[0].message) in model.diagnostics_.notes
    with pytest.raises(ValueError, match=r"'age' has missing values .* row 6. Fill or drop"):
        model.predict(X[1:])
    X.loc[20, "lwt"] = np.inf
    with pytest.warns(DataWarning), pytest.raises(ValueError, match="infinity, first at row 20"):
        model.fit(X, y)


def test_only_gaps_in_used_columns_and_the_outcome_count(births):
    frame = births.assign(
        age=np.nan, low=births.low.map({0: "no", 1: "yes"}).mask(births.index == 4)
    )
    with pytest.raises(ValueError, match="'low' is missing, first at row 4"):
        bc.LogisticRegression(formula=TEXT).fit(frame)
    with pytest.warns(DataWarning, match="Dropped 1 of 189 rows, for missing values in 'low'"):
        bc.LogisticRegression(formula=TEXT, missing="drop").fit(frame)
    with pytest.raises(ValueError, match="no row is left"):
        bc.LogisticRegression(formula="low ~ age", missing="drop").fit(frame)


def test_compare_scores_no_candidate_on_rows_that_one_drops(births):
    frame = births.assign(age=births.age.mask(births.index < 4), bwt=np.nan)
    models = {
        f: bc.LogisticRegression(formula=f"low ~ {f}", missing="drop") for f in ("age", "lwt")
    }
    with pytest.warns(DataWarning, match="4 rows have gaps"):
        study = bc.compare(models, frame, repeats=1)
    assert study.table.log_loss.notna().all()
    assert sorted(study.predictions["row"]) == sorted(2 * list(range(4, 189)))


def test_the_pictures_take_a_formula_model(births):
    model = bc.LogisticRegression(formula="low ~ age*lwt").fit(births)
    assert bc.plots.decision_boundary(model, births[["age", "lwt"]], births.low, resolution=10)
    labels = bc.plots.coefficients(model).get_yticklabels()
    assert [label.get_text() for label in labels] == ["age", "lwt", "age:lwt"]
