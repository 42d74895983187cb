import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.base import clone

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MCMC
from bayesclf.priors import Flat, Normal


def table(n=5000, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.normal(50, 10, n), "b": rng.normal(size=n), "town": rng.choice(list("pqrs"), n)}
    )
    X["c"] = X.b + rng.normal(size=n) / 2
    score = (
        (X.a - 50) / 15
        + X.b / 2
        - X.c / 2
        + X.town.map({"p": 0, "q": 0.6, "r": -0.5, "s": 1.0})
        - 0.5
    )
    return X, np.argmax(np.outer(score, np.arange(classes)) + rng.gumbel(size=(n, classes)), axis=1)


def streamed(model, X, y, ends):
    model = clone(model)
    for rows in np.split(np.arange(len(y)), ends):
        model.partial_fit(X.iloc[rows], y[rows], np.unique(y))
    return model


def assert_near(found, whole, most=0.3):
    found, whole = found.summary(), whole.summary()
    found = found.loc[whole.index]
    assert np.max(np.abs(found.estimate - whole.estimate) / whole.sd) < most
    np.testing.assert_allclose(found.sd, whole.sd, rtol=0.1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(),
        bc.LogisticRegression("weak", inference="map"),
        bc.LogisticRegression(inference="ml"),
        bc.LogisticRegression("weak", inference=MCMC(), random_state=0),
        bc.LogisticRegression(formula="~ scale(b) + a * town + c", inference="laplace"),
    ],
)
def test_eight_batches_end_near_one_fit(model, classes):
    X, y = table(classes=classes)
    found, whole = streamed(model, X, y, 8), clone(model).fit(X, y)
    if model.formula:  # scale() keeps the first batch's unit
        whole = (
            clone(model)
            .set_params(formula=f"~ I((b - {X.b[:625].mean()}) / {X.b[:625].std()}) + a * town + c")
            .fit(X, y)
        )
        np.testing.assert_array_less(
            np.abs(found.predict_latent(X)[0] - whole.predict_latent(X)[0]),
            0.4 * whole.predict_latent(X)[1],
        )
    else:  # and the prior is the one that the first batch taught
        assert_near(found, clone(model).set_params(prior=found.prior_).fit(X, y))
    assert found._training is None
    assert "5,000 rows" in str(found.summary())


@pytest.mark.parametrize(
    "options", [{}, {"prior": Normal(2.0)}, {"formula": "~ a + b * town + c"}, {"inference": "ml"}]
)
@pytest.mark.parametrize("first", ["p", "pq", "pqr"])
def test_new_levels_and_columns_that_start_to_vary(options, first):
    X, y = table()
    if "inference" not in options:  # without a prior, a constant column has no fit to start from
        X = X.assign(c=np.where(np.arange(len(X)) < 2500, 3.0, X.c))
    order = np.argsort(~(X.town.isin(list(first)) & (X.index < 2500)), kind="stable")
    X, y, model = X.iloc[order], y[order], bc.LogisticRegression(**options)
    assert_near(streamed(model, X, y, [600, 3500]), clone(model).fit(X, y))


def test_a_first_gap_gets_its_indicator():
    X, y = table()
    X.loc[(X.index > 2500) & (X.index % 5 == 0), ["b", "town"]] = np.nan
    X.loc[(X.index > 2500) & (X.index % 7 == 0), "town"] = np.nan
    model = bc.LogisticRegression("weak", missing="indicate")
    assert_near(streamed(model, X, y, 2), model.fit(X, y))


@pytest.mark.medium
def test_a_row_at_a_time_from_nothing():
    (X, y), model = table(600), bc.LogisticRegression(Normal(1.0))
    X = X.assign(a=(X.a - 50) / 10)
    found, whole = streamed(model, X, y, 600), model.fit(X, y)
    (mean, sd), (whole_mean, whole_sd) = found.predict_latent(X), whole.predict_latent(X)
    assert np.sqrt(np.mean(((mean - whole_mean) / whole_sd) ** 2)) < 0.3
    np.testing.assert_allclose(sd, whole_sd, rtol=0.1)


def test_a_first_batch_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 120)))
    y, model = (
        (rng.logistic(size=3000) < X.sum(axis=1) / 10).to_numpy(),
        bc.LogisticRegression(Normal(0.1)),
    )
    assert_near(streamed(model, X, y, [60]), model.fit(X, y), 0.1)


def test_it_continues_from_a_file(tmp_path):
    X, y = table(1000)
    model = bc.LogisticRegression().fit(X[:500], y[:500])
    bc.save(model, tmp_path / "m")
    loaded = bc.load(tmp_path / "m").partial_fit(X[500:], y[500:])
    bc.save(loaded, tmp_path / "m")
    expected = model.partial_fit(X[500:], y[500:]).summary()
    pd.testing.assert_frame_equal(bc.load(tmp_path / "m").summary(), expected)


def test_what_it_cannot_do_is_refused_and_loses_nothing():
    X, y = table(200)
    model = bc.LogisticRegression().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="y holds 2"):
        model.partial_fit(X, y + 1)
    with pytest.raises(UnsupportedError, match="original model"):
        model.with_prevalence(0.1).partial_fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(ValueError, match="Pass all of them as classes"):
        bc.LogisticRegression().partial_fit(X[:1], y[:1])
    with pytest.raises(UnsupportedError, match="no groups"):
        bc.LogisticRegression(formula="~ (1 | town)").partial_fit(X, y)
    assert not hasattr(bc.LogisticRegression(kernel=bc.kernels.RBF()), "partial_fit")


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_starts_late_beside_a_factor(seed):
    rng, late = np.random.default_rng(seed), np.arange(2000) >= 500
    X = pd.DataFrame({"x": rng.normal(size=2000), "g": rng.choice(list("abcdefgh"), 2000)})
    X["promo"] = 1 * (rng.random(2000) < 0.3) * late
    y, model = (X.x + X.promo + rng.logistic(size=2000) > 1).to_numpy(), bc.LogisticRegression()
    found, whole = (m.summary().loc["promo"] for m in (streamed(model, X, y, 4), model.fit(X, y)))
    assert found.estimate == pytest.approx(whole.estimate, abs=0.3 * whole.sd)


def outcomes(n=2400):
    """Of each kind, from one score that has an offset."""
    X, rng = table(n)[0], np.random.default_rng(1)
    X["o"] = rng.normal(3, 1, n)
    score = (X.a - 50) / 15 + X.b / 2 + (X.town == "s") + X.o
    latent = score - 3 + rng.logistic(size=n)
    return X.assign(
        yes=latent > 0, grade=np.digitize(latent, [-1, 0, 1.5]), amount=100 + score + latent
    )


def in_batches(model, frame, ends):
    model = clone(model)
    for rows in np.split(np.arange(len(frame)), ends):
        model.partial_fit(frame.iloc[rows])
    return model


@pytest.mark.parametrize("inference", ["auto", "ml", "map", "laplace", "vi"])
@pytest.mark.parametrize(
    ("kind", "outcome"), [(bc.LogisticRegression, "yes"), (bc.OrdinalRegression, "grade")]
)
def test_an_offset_and_ordered_classes(kind, outcome, inference):
    formula = f"{outcome} ~ a + b * town + offset(o)"
    frame, model = outcomes(), kind(formula=formula, inference=inference, random_state=0)
    found, whole = in_batches(model, frame, 3), model.fit(frame)
    assert_near(found, whole, 0.15)
    np.testing.assert_allclose(found.predict_proba(frame), whole.predict_proba(frame), atol=0.01)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_ordered_text_and_a_new_level(link):
    frame, order = outcomes().sort_values("town", kind="stable"), ["low", "mid", "high", "top"]
    X, y = frame[["a", "b", "town"]], np.array(order)[frame.grade]
    model = bc.OrdinalRegression(link=link, order=order)
    assert_near(streamed(model, X, y, [900, 1500]), model.fit(X, y))


def test_the_first_rows_need_every_ordered_class():
    with pytest.raises(ValueError, match="Start with rows that have every class"):
        bc.OrdinalRegression().partial_fit([[0.0], [1.0]], [0, 1], classes=[0, 1, 2])


def test_a_regression_in_batches_is_least_squares():
    frame = outcomes(300).sort_values("amount")
    model = bc.LinearRegression(Flat(), formula="amount ~ a + b + c + offset(o)")
    found = in_batches(model, frame, [6, 7, 100]).summary().iloc[:4]
    peer = smf.ols("I(amount - o) ~ a + b + c", frame).fit()
    np.testing.assert_allclose(found.estimate, peer.params, rtol=1e-8)
    np.testing.assert_allclose(found[["lower", "upper"]], peer.conf_int(), rtol=1e-8)


@pytest.mark.parametrize("noise_scale", [None, 2.0])
@pytest.mark.parametrize("inference", ["auto", "map"])
def test_a_conjugate_regression_in_batches_is_one_fit(inference, noise_scale):
    frame = outcomes(300).sort_values("town", kind="stable")
    X, y = frame[["a", "b", "town"]], frame.amount.to_numpy()
    model = bc.LinearRegression(
        Normal(1.0, 0.5),
        intercept_prior=Normal(9.0, 90.0),
        noise_scale=noise_scale,
        inference=inference,
    )
    found = clone(model)
    for rows in np.split(np.arange(300), [2, 3, 100, 200]):
        found.partial_fit(X.iloc[rows], y[rows])
    pd.testing.assert_frame_equal(found.summary(), model.fit(X, y).summary(), rtol=1e-7)
    np.testing.assert_allclose(found.predict(X), model.predict(X), rtol=1e-10)


@pytest.mark.medium
@pytest.mark.parametrize("inference", ["laplace", "vi", "mcmc"])
@pytest.mark.parametrize(
    ("kind", "outcome"), [(bc.LinearRegression, "amount"), (bc.OrdinalRegression, "grade")]
)
def test_any_posterior_can_be_continued(kind, outcome, inference):
    frame, model = outcomes(1200), kind("weak", formula=f"{outcome} ~ a + b + offset(o)")
    started = clone(model).set_params(inference=inference, random_state=0)
    assert_near(in_batches(started, frame, 3), model.fit(frame))
