import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesclf as bc
from bayesclf.errors import DataWarning, InferenceWarning, SeparationWarning
from bayesclf.inference import MAP
from bayesclf.priors import DoubleExponential, Flat, Normal, StudentT
from tests.formulas.mixed import grouped, housing

FRAME = grouped(10, 30, sd=0.0)
X, Y = FRAME[["x", "z"]], FRAME.grade
WORDS = ["poor", "fair", "good", "best"]
TEXT = np.array(WORDS)[Y]
LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@pytest.mark.parametrize("link", LAWS)
def test_ml_is_statsmodels(link):
    model = bc.OrdinalRegression(link=link, inference="ml").fit(X, Y)
    theirs = OrderedModel(Y, X, distr=LAWS[link]).fit(method="newton", disp=False)
    assert_allclose(model.coef_[0], theirs.params[:2], atol=1e-5)
    assert_allclose(model.summary().sd[:2], theirs.bse[:2], rtol=1e-3)
    assert_allclose(model.predict_proba(X), theirs.predict(X), atol=1e-5)
    assert model.diagnostics_.objective == pytest.approx(-theirs.llf)


@pytest.mark.parametrize("link", LAWS)
@pytest.mark.filterwarnings("ignore:Column .* far outside")
def test_far_rows_keep_their_digits(link):
    model = bc.OrdinalRegression(link=link, inference="ml").fit(X, Y)
    logs = model.predict_log_proba(pd.DataFrame({"x": [-10.0, 60.0], "z": 0.0}))
    assert np.isfinite(logs).all()
    assert logs[1, 0] == pytest.approx(
        LAWS[link].logcdf(model.cutpoints_[0] - 60 * model.coef_[0, 0])
    )


def test_two_classes_are_logistic_regression():
    options = {"prior": Normal(1.0), "intercept_prior": Normal(2.0), "inference": "map"}
    ordinal, plain = (
        kind(**options).fit(X, FRAME.y) for kind in (bc.OrdinalRegression, bc.LogisticRegression)
    )
    assert_allclose(ordinal.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    assert_allclose(ordinal.cutpoints_, -plain.intercept_, atol=1e-6)


@pytest.mark.medium
def test_with_no_columns_the_posterior_is_known():
    """Flat cutpoints weigh the class shares' Dirichlet by 1 / (F (1 - F)) at each cutpoint."""
    frame = pd.DataFrame({"y": [0] * 3 + [1] * 5 + [2] * 4})
    model = bc.OrdinalRegression(formula="y ~ 1", inference="mcmc", random_state=0).fit(frame)

    def mass(power):
        def density(high, low):
            return (
                low ** (3 + power)
                * (high - low) ** 5
                * (1 - high) ** 4
                / (low * (1 - low) * high * (1 - high))
            )

        return integrate.dblquad(density, 0, 1, lambda low: low, 1, epsabs=0)[0]

    first, evidence = model.predict_proba_draws(frame[:1])[:, 0, 0], model.log_evidence()
    assert first.mean() == pytest.approx(
        mass(1) / mass(0), abs=4 * first.std() / np.sqrt(model.diagnostics_.ess)
    )
    assert evidence.value == pytest.approx(np.log(mass(0)), abs=4 * evidence.se)


@pytest.mark.parametrize(
    ("y", "order"),
    [
        (TEXT, WORDS),
        (TEXT, ["awful", *WORDS]),
        (pd.Series(pd.Categorical(TEXT, WORDS, ordered=True)), None),
        (pd.Categorical(TEXT, WORDS[::-1], ordered=True), WORDS),
        (pl.Series(TEXT, dtype=pl.Enum(WORDS)), None),
    ],
)
def test_the_order_is_stated_or_declared(y, order):
    model = bc.OrdinalRegression(order=order, inference="ml").fit(X, y)
    numbers = bc.OrdinalRegression(inference="ml").fit(X, Y)
    assert (model.order_.tolist(), model.classes_.tolist()) == (WORDS, sorted(WORDS))
    assert_allclose(
        model.predict_proba(X), numbers.predict_proba(X)[:, np.argsort(WORDS)], atol=1e-9
    )
    assert "poor|fair" in model.summary().index


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, TEXT, "order is not known"),
        ({}, pd.Categorical(TEXT), "order is not known"),
        ({"order": WORDS[1:]}, TEXT, "y holds 'poor'"),
        ({"order": [*WORDS, "poor"]}, TEXT, "each class once"),
        ({"order": "abcd"}, TEXT, "each class once"),
        ({"link": "cauchit"}, Y, "Unknown link"),
        ({"formula": "~ 0 + x"}, Y, "cutpoints take the place"),
        ({"intercept_prior": StudentT()}, Y, "Normal or Flat"),
    ],
)
def test_bad_arguments_are_named(options, y, message):
    with pytest.raises(ValueError, match=message):
        bc.OrdinalRegression(**options).fit(X, y)


def test_the_default_learns_its_prior():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(2080, 60)), rng.integers(3, size=2080)
    model = bc.OrdinalRegression(random_state=0).fit(noise[:80], y[:80])
    loss = -model.predict_log_proba(noise[80:])[np.arange(2000), y[80:]].mean()
    assert loss < np.log(3) + 0.05
    again = bc.OrdinalRegression(model.prior_, inference=model.inference_, random_state=0)
    assert_allclose(again.fit(noise[:80], y[:80]).coef_, model.coef_, atol=2e-3)
    with pytest.warns(InferenceWarning, match="learned scales as known"):
        model.log_evidence()


def test_an_unseen_level_has_an_unknown_effect():
    frame = pd.DataFrame(
        {"level": np.where(FRAME.x > 0.5, "a", np.where(FRAME.x > -0.5, "b", "c"))}
    )
    model = bc.OrdinalRegression(random_state=0).fit(frame, Y)
    with pytest.warns(DataWarning, match="a new level"):
        mean, sd = model.predict_latent(pd.DataFrame({"level": [*"abcd"]}))
    assert mean[2] < mean[3] < mean[0]
    assert sd[3] > 3 * sd[:3].max()


def test_separation_is_named():
    with pytest.warns(SeparationWarning, match="by 'x'"):
        bc.OrdinalRegression(inference="ml").fit(X[:40], np.digitize(X.x[:40], [-0.5, 0.5]))
    with pytest.raises(ValueError, match="improper"):
        bc.OrdinalRegression(Flat()).fit(X[:40], np.digitize(X.x[:40], [-0.5, 0.5]))


@pytest.mark.medium
def test_the_program_gives_the_same_mode_and_takes_other_priors():
    options = {"order": WORDS, "intercept_prior": Normal(1.0, loc=0.5), "link": "probit"}
    fast, slow = (
        bc.OrdinalRegression(Normal(0.3), inference=MAP(backend=backend), **options).fit(X, TEXT)
        for backend in ("auto", "numpyro")
    )
    assert_allclose(fast.summary(), slow.summary(), atol=1e-4)
    lasso = bc.OrdinalRegression(DoubleExponential(0.03)).fit(X, Y)
    assert abs(lasso.coef_[0, 1]) < 1e-5 < lasso.coef_[0, 0]
    prior = bc.prior_predictive(
        bc.OrdinalRegression(**options), X, draws=4000, random_state=0
    ).prior
    sorted_normals = 0.5 + np.array([-0.8463, 0, 0.8463])
    assert_allclose(prior["cutpoints"].mean(("chain", "draw")), sorted_normals, atol=0.05)


def test_a_study_keeps_the_declared_order():
    frame = housing().loc[lambda f: f.index.repeat(f.Freq)]
    formula = "Sat ~ Infl + Type + Cont"
    models = {
        "ordered": bc.OrdinalRegression(formula=formula, inference="ml"),
        "unordered": bc.LogisticRegression(formula=formula, inference="ml"),
    }
    assert bc.compare(models, frame, repeats=1).table.log_loss["ordered"] == pytest.approx(
        1739.6 / 1681, abs=0.01
    )
    assert "OrdinalRegression" in str(models["unordered"].fit(frame).summary())
