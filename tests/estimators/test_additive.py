import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss

import bayesclf as bc
from bayesclf._core.gaussian import Drawn
from bayesclf.errors import DataWarning, InferenceWarning, UnsupportedError
from bayesclf.inference import MCMC

CURVES = [lambda x: 1.5 * np.sin(2 * x), lambda x: x**2 / 2 - 0.7, lambda x: 0.6 * x, np.zeros_like]


def labels(score, rng):
    return rng.logistic(size=len(score)) < score


def curved_score(X):
    return sum(curve(x) for curve, x in zip(CURVES, np.transpose(X), strict=True))


def curved(n, seed=0):
    X = (rng := np.random.default_rng(seed)).uniform(-2, 2, (n, 4))
    return X, labels(curved_score(X), rng)


def stepped(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"calls": rng.poisson(2, n), "spend": rng.lognormal(size=n)})
    X = X.assign(plan=rng.choice(["no", "yes"], n), noise=rng.normal(size=n))
    score = -2 + 4.0 * ((X.calls > 2) & (X.plan == "yes"))
    return X, labels(score, rng), score


def excess_loss(model, X, score):
    """The mean Kullback-Leibler divergence from the true probabilities."""
    truth = special.expit(np.column_stack([-score, score]))
    return special.rel_entr(truth, model.predict_proba(X)).sum(axis=1).mean()


def test_curves_are_recovered_where_a_line_is_far_off():
    (X, y), (new, _) = curved(2000), curved(2000, 1)
    model = bc.AdditiveClassifier().fit(X, y)
    assert model.terms_[:4] == ["s(x0)", "s(x1)", "s(x2)", "s(x3)"]
    # A model with 20 free parameters would lose about 20 / (2 · 2000).
    assert excess_loss(model, new, curved_score(new)) < 0.008
    assert excess_loss(bc.LogisticRegression().fit(X, y), new, curved_score(new)) > 0.08


def test_steps_that_interact_are_found_and_named():
    (X, y, _), (new, _, score) = stepped(3000), stepped(3000, 1)
    model = bc.AdditiveClassifier().fit(X, y)
    assert any({"calls", "plan"} <= set(name.split()) for name in model.terms_)
    assert not any("noise" in name.split() for name in model.terms_)
    assert excess_loss(model, new, score) < 0.005
    assert excess_loss(bc.AdditiveClassifier(interactions=None).fit(X, y), new, score) > 0.03


def test_only_the_given_pairs_interact():
    X, y, _ = stepped(1500)
    model = bc.AdditiveClassifier(interactions=[("spend", "noise")]).fit(X, y)
    assert "s(spend, noise)" in model.terms_
    corners = X.iloc[[0] * 4].assign(calls=[0, 5, 0, 5], plan=["no", "no", "yes", "yes"])
    assert model.predict_latent(corners)[0] @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-9)


def test_the_summary_is_the_change_in_a_typical_rows_score():
    X, y, _ = stepped(801)
    model = bc.AdditiveClassifier().fit(X, y)
    typical = pd.DataFrame([X.median(numeric_only=True)] * 2).assign(plan=X.plan.mode()[0])
    low, high = X.calls.quantile([0.25, 0.75])
    for name, change in {
        f"calls[{low:g} to {high:g}]": {"calls": [low, high]},
        "plan[yes]": {"plan": ["no", "yes"]},
    }.items():
        draws = special.logit(model.predict_proba_draws(typical.assign(**change))[..., 1]) @ [-1, 1]
        row = model.summary().loc[name]
        assert row.estimate == pytest.approx(draws.mean(), abs=4 * row.sd / np.sqrt(len(draws)))
        assert row.sd == pytest.approx(draws.std(), rel=0.05)


def test_units_and_the_order_of_rows_change_nothing():
    X, y, _ = stepped(600)
    expected = bc.AdditiveClassifier().fit(X, y).predict_proba(X)
    other, order = X.assign(spend=1e6 * X.spend - 5), np.random.default_rng(0).permutation(600)
    found = bc.AdditiveClassifier().fit(other.iloc[order], y[order]).predict_proba(other)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def tangled(n, seed=0):
    """Many weak interactions: the sum of 60 small rules on three columns each."""
    rules = np.random.default_rng(0)
    at, cuts, jumps = (
        rules.integers(5, size=(60, 3)),
        rules.normal(0, 0.5, (60, 3)),
        rules.normal(size=60),
    )
    sides = rules.choice([-1, 1], (60, 3))
    X = (rng := np.random.default_rng([seed, 1])).normal(size=(n, 5))
    score = np.all(sides * (X[:, at] - cuts) > 0, axis=2) @ jumps
    return X, labels(score, rng), score


def test_many_weak_interactions_are_used():
    (X, y, _), (new, _, score) = tangled(1500), tangled(3000, 1)
    model, plain = (bc.AdditiveClassifier(interactions=own).fit(X, y) for own in ("auto", None))
    assert "s(all columns)" in model.terms_
    assert excess_loss(model, new, score) < 0.8 * excess_loss(plain, new, score)


def wine():
    return load_wine(return_X_y=True, as_frame=True)


def tangled_with_ties_and_gaps():
    X, y, _ = tangled(900)
    frame = pd.DataFrame(X, columns=list("abcde")).round({"b": 0, "c": 1})
    return frame.assign(a=1.0 * (frame.a > 0), e=frame.e.where(frame.index % 9 > 0)), y


@pytest.mark.parametrize("table", [lambda: stepped(1000)[:2], tangled_with_ties_and_gaps, wine])
def test_the_order_and_the_signs_of_the_columns_change_nothing(table):
    X, y = table()
    expected, numbers = (
        bc.AdditiveClassifier().fit(X, y).predict_proba(X),
        X.select_dtypes("number"),
    )
    for other in X.iloc[:, ::-1], X.assign(**-numbers), X.assign(**-numbers.iloc[:, ::2]):
        found = bc.AdditiveClassifier().fit(other, y).predict_proba(other)
        np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_gap_that_tells_the_class_is_used():
    X, y = curved(1000)
    X[y & (np.arange(1000) % 3 == 0), 3] = np.nan
    proba = bc.AdditiveClassifier().fit(X, y).predict_proba([[0, 0, 0, np.nan], [0, 0, 0, 0]])
    assert proba[0, 1] > 0.9 > 0.5 > proba[1, 1]


@pytest.mark.medium
def test_thousands_of_levels_are_pooled():
    rng, (X, _) = np.random.default_rng(0), curved(16_000)
    shop, effects = rng.integers(4000, size=len(X)), rng.normal(size=4000)
    score = curved_score(X) + effects[shop]
    frame, y = pd.DataFrame(X, columns=list("abcd")).assign(shop=shop), labels(score, rng)
    model = bc.AdditiveClassifier(categorical="shop").fit(frame, y)
    without = bc.AdditiveClassifier().fit(X, y)
    # Four rows of information 0.15 each leave 1 / (1 + 0.6) of a level's variance.
    assert excess_loss(model, frame, score) < 0.75 * excess_loss(without, X, score)
    assert not isinstance(model._predictor.posterior.gaussian.covariance, Drawn)
    with pytest.warns(DataWarning, match="not seen"):
        sd = model.predict_latent(frame.iloc[[0, 0]].assign(shop=[shop[0], -1]))[1]
    assert sd[1] > sd[0]


def test_many_classes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (3000, 2))
    scores = 2 * np.cos(X[:, :1] * 2 + np.arange(6))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    found = log_loss(
        y[1500:], bc.AdditiveClassifier().fit(X[:1500], y[:1500]).predict_proba(X[1500:])
    )
    assert found < log_loss(y[1500:], special.softmax(scores[1500:], axis=1)) + 0.03


@pytest.mark.parametrize("shape", [(40, 500), (300, 100), (6, 2)])
def test_noise_and_constant_columns_give_about_the_base_rate(shape):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, *shape))
    X[:, 0] = 7.0
    proba = bc.AdditiveClassifier().fit(X, np.arange(len(X)) % 2).predict_proba(new)
    assert -np.log(proba).mean() < np.log(2) + 0.04


@pytest.mark.parametrize("seed", [2, 6])
def test_a_surface_costs_next_to_nothing_on_noise(seed):
    X, new = np.random.default_rng(seed).normal(size=(2, 40, 50))
    models = (bc.AdditiveClassifier(interactions=own) for own in ("auto", None))
    loss, plain = (-own.fit(X, np.arange(40) % 2).predict_log_proba(new).mean() for own in models)
    assert loss < plain + 0.002


@pytest.mark.parametrize("inference", ["map", "laplace", "vi", MCMC(500)])
def test_the_engines_agree(inference):
    X, y = curved(500)
    mean, sd = bc.AdditiveClassifier().fit(X, y).predict_latent(X)
    model = bc.AdditiveClassifier(inference=inference, random_state=0).fit(X, y)
    assert np.sqrt(np.mean(((model._predictor.score(X) - mean) / sd) ** 2)) < 0.25
    assert model.check().ok


@pytest.mark.medium
@pytest.mark.parametrize("n", [300, 2000])
def test_bands_cover_known_curves(n):
    grid, covered = np.linspace(-1.95, 1.95, 40), []
    points = np.vstack([np.outer(grid, axis) for axis in np.eye(4)])
    truth = special.expit(curved_score(points))
    for seed in range(100):
        model = bc.AdditiveClassifier().fit(*curved(n, seed))
        lower, upper = model.predict_proba_interval(points)
        covered.append((lower[:, 1] < truth) & (truth < upper[:, 1]))
    by_curve = np.reshape(covered, (-1, 4, len(grid))).mean(axis=(0, 2))
    assert by_curve.min() >= 0.9, by_curve


@pytest.mark.medium
@pytest.mark.parametrize("n", [300, 2000])
def test_bands_cover_a_known_step(n):
    points = np.outer(np.linspace(-1.95, 1.95, 40), [1, 0])
    truth, covered = special.expit(2.0 * (points[:, 0] > 0.5) - 1), []
    for seed in range(60):
        X = (rng := np.random.default_rng(seed)).uniform(-2, 2, (n, 2))
        model = bc.AdditiveClassifier().fit(X, labels(2.0 * (X[:, 0] > 0.5) - 1, rng))
        lower, upper = model.predict_proba_interval(points)
        covered.append((lower[:, 1] < truth) & (truth < upper[:, 1]))
    assert np.mean(covered) >= 0.9


def test_progress_is_shown(capsys):
    bc.AdditiveClassifier(progress=True).fit(*curved(100))
    assert "Additive model" in capsys.readouterr().err


def test_the_evidence_says_that_it_flatters():
    with pytest.warns(InferenceWarning, match="flatters"):
        bc.AdditiveClassifier().fit(*curved(100)).log_evidence()


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"interactions": "all"}, ValueError, "list of pairs"),
        ({"interactions": [("calls", "age")]}, ValueError, "'age'"),
        ({"interactions": [("calls", "calls")]}, ValueError, "with itself"),
        ({"inference": "ml"}, UnsupportedError, "fit any labels"),
    ],
)
def test_bad_arguments_name_their_cause(options, error, cause):
    with pytest.raises(error, match=cause):
        bc.AdditiveClassifier(**options).fit(*stepped(50)[:2])


def test_a_sparse_matrix_is_refused():
    with pytest.raises(TypeError, match="sparse"):
        bc.AdditiveClassifier().fit(sparse.eye_array(4), [0, 1, 0, 1])


def test_class_weights_move_only_the_intercept():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 4)), rng.random(1000) < 0.03
    plain, balanced = (bc.AdditiveClassifier(class_weight=w).fit(X, y) for w in (None, "balanced"))
    moved = balanced.predict_latent(X)[0] - plain.predict_latent(X)[0]
    np.testing.assert_allclose(moved, -special.logit(y.mean()))


def test_a_rules_margins_count_as_its_columns_own():
    X, y, score = stepped(6000)
    margin = score.groupby(X.plan).transform("mean")
    found = bc.AdditiveClassifier().fit(X, y).importance(X).loc["plan"]
    assert found.estimate == pytest.approx(margin.std(), abs=4 * found.sd)


def notes_of(model):
    return " ".join(model.summary().attrs["notes"])


def test_a_small_table_narrows_nothing():
    notes = bc.AdditiveClassifier().fit(*curved(300)).diagnostics_.notes
    assert not [note for note in notes if "tried" in note or " of the " in note or "curves" in note]


@pytest.mark.parametrize(
    ("shape", "n_classes", "said"),
    [
        ((40, 61), 2, "among 60 of the 61 columns"),
        ((30_001, 1), 2, "chosen on 30,000 of the 30,001 rows"),
    ],
)
def test_the_summary_says_how_size_narrowed_the_search(shape, n_classes, said):
    X = np.random.default_rng(0).normal(size=shape)
    assert said in notes_of(bc.AdditiveClassifier().fit(X, np.arange(len(X)) % n_classes))


@pytest.mark.medium
def test_a_wide_table_of_many_classes_keeps_its_curves():
    """No straight line tells the middle of a column from its ends."""
    X, new = np.random.default_rng(0).uniform(-1, 1, (2, 120, 401))
    y, truth = (np.digitize(abs(own[:, 0]), [0.2, 0.4, 0.6, 0.8]) for own in (X, new))
    model = bc.AdditiveClassifier().fit(X, y)
    assert model.terms_[:401] == [f"s(x{j})" for j in range(401)]
    assert log_loss(truth, model.predict_proba(new)) < 0.7 * np.log(5)


@pytest.mark.medium
def test_the_informed_directions_give_nearly_the_whole_fit(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 20))
    scores = 2 * np.cos(X[:, :1] * 2 + np.arange(5)) + X[:, 1:6]
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    model = bc.AdditiveClassifier(interactions=None)
    mean, sd = model.fit(X[:300], y[:300]).predict_latent(X[300:])
    assert model._predictor.basis.lift.mix.shape[1] < 130
    monkeypatch.setattr("bayesclf._additive.search._QUICK", np.inf)
    whole, whole_sd = model.fit(X[:300], y[:300]).predict_latent(X[300:])
    assert model._predictor.basis.lift is None
    assert np.sqrt(np.mean(((mean - whole) / whole_sd) ** 2)) < 0.25
    np.testing.assert_allclose(sd, whole_sd, rtol=0.1)


@pytest.mark.medium
def test_thin_levels_keep_their_effects_among_many_classes():
    """Each level tells little, and all of them together much."""
    rng = np.random.default_rng(0)
    level, effects = rng.integers(150, size=2500), rng.normal(0, 1.3, (150, 8))
    level[:150] = np.arange(150)
    X = pd.DataFrame({"shop": pd.Categorical(level), "x": rng.normal(size=2500)})
    y = np.argmax(effects[level] + rng.gumbel(size=(2500, 8)), axis=1)
    ours, linear = (
        log_loss(y[500:], model.fit(X[:500], y[:500]).predict_proba(X[500:]))
        for model in (bc.AdditiveClassifier(), bc.LogisticRegression())
    )
    assert ours < (linear + np.log(8)) / 2 < np.log(8) - 0.05


def test_the_summary_says_which_factors_rare_levels_cannot_interact():
    X = pd.DataFrame({"many": np.arange(300) % 13, "few": np.arange(300) % 12})
    model = bc.AdditiveClassifier(categorical=["many", "few"]).fit(X, np.arange(300) % 5 < 2)
    assert "commonest levels of 'many' were" in notes_of(model)
