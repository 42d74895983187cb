"""Groups of a few rows, against sums over fine grids, samplers and true values."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesclf as bc
from bayesclf._linear.fitting import effects
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MAP, ML, Laplace
from bayesclf.priors import HalfNormal, Normal
from tests.formulas.mixed import data, grouped
from tests.formulas.test_mixed_densities import differences

RNG = np.random.default_rng(0)
UNEVEN = grouped(90, 6, 1.5).sample(frac=0.6, random_state=0).assign(w=RNG.integers(1, 4, 324))
UNEVEN["sloped"] = 1 * (
    UNEVEN.effect + UNEVEN.x * RNG.normal(0, 1.5, 90)[UNEVEN.g] + RNG.logistic(size=324) > 0
)
LINKS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda f: -np.expm1(-np.exp(np.minimum(f, 30))),
}


@pytest.fixture
def unsampled(monkeypatch):
    monkeypatch.setattr(effects, "_MOST_SAMPLED", 0)


def grid(size, step):
    """Points (size, count) and their standard normal masses."""
    z = np.array(list(product(np.arange(-7, 7.01, step), repeat=size))).T
    return z, stats.norm.pdf(z).prod(axis=0) * step**size


def log_likelihood(frame, proba, mass, weights=1.0):
    """From each row's probability at each point, (rows, points)."""
    logs = np.log(np.maximum(proba, 1e-300)) * np.reshape(weights, (-1, 1))
    by_level = pd.get_dummies(frame.g).to_numpy(float).T @ logs
    return special.logsumexp(by_level, b=mass, axis=1).sum()


def of_outcome(y, proba):
    return np.where(y.to_numpy()[:, None], proba, 1 - proba)


def assert_is_the_maximum(model, exact, at=None):
    """Its log likelihood is the exact one, and so is flat there."""
    table = model.summary()
    at, sd = (table.estimate, table.sd) if at is None else at
    assert model.diagnostics_.converged
    assert not model.diagnostics_.notes
    assert model.diagnostics_.objective == pytest.approx(-exact(np.array(at)), abs=1e-3)
    assert_allclose(differences(exact, np.array(at)) * sd, 0, atol=5e-3)


@pytest.mark.parametrize("link", LINKS)
def test_each_link_with_weights_and_an_offset(link):
    (z,), mass = grid(1, 0.05)
    x, offset = UNEVEN[["x"]].to_numpy(), UNEVEN[["z"]].to_numpy() / 4

    def exact(p):
        proba = LINKS[link](offset + p[0] + p[1] * x + p[2] * z)
        return log_likelihood(UNEVEN, of_outcome(UNEVEN.y, proba), mass, UNEVEN.w)

    formula = "y ~ x + offset(z / 4) + (1|g)"
    model = bc.LogisticRegression(formula=formula, link=link, inference="ml")
    assert_is_the_maximum(model.fit(UNEVEN, sample_weight=UNEVEN.w), exact)


@pytest.mark.parametrize("link", LINKS)
def test_ordered_classes(link):
    (z,), mass = grid(1, 0.05)

    def exact(p):
        edges, score = np.r_[-np.inf, p[1:4], np.inf], p[0] * UNEVEN[["x"]].to_numpy() + p[4] * z
        below, above = (LINKS[link](edges[UNEVEN.grade + k, None] - score) for k in (0, 1))
        return log_likelihood(UNEVEN, above - below, mass)

    model = bc.OrdinalRegression(formula="grade ~ x + (1|g)", link=link, inference="ml")
    assert_is_the_maximum(model.fit(UNEVEN), exact)


def test_a_correlated_slope():
    z, mass = grid(2, 0.25)

    def exact(p):
        slope = p[1] + p[3] * (p[4] * z[0] + np.sqrt(1 - p[4] ** 2) * z[1])
        proba = special.expit(p[0] + p[2] * z[0] + slope * UNEVEN[["x"]].to_numpy())
        return log_likelihood(UNEVEN, of_outcome(UNEVEN.sloped, proba), mass)

    model = bc.LogisticRegression(formula="sloped ~ x + (1 + x|g)", inference="ml")
    assert_is_the_maximum(model.fit(UNEVEN), exact)


@pytest.mark.medium
def test_three_classes():
    z, mass = grid(2, 0.35)

    def exact(p):
        fixed = p[:3] + np.outer(UNEVEN.x, p[3:6])
        proba = special.softmax(fixed[:, :, None] + p[6] * contrasts(3).T @ z, axis=1)
        return log_likelihood(UNEVEN, proba[np.arange(len(UNEVEN)), UNEVEN.kind], mass)

    model = bc.LogisticRegression(formula="kind ~ x + (1|g)", inference="ml").fit(UNEVEN)
    at = np.r_[model.intercept_, model.coef_.ravel(), model.summary().estimate["sd(1|g)"]]
    assert_is_the_maximum(model, exact, (at, model.summary().sd.max()))


@pytest.mark.medium
def test_rare_events_do_not_lead_to_a_false_mode():
    """Three nodes have one at an sd of over 10."""
    frame = grouped(20_000, 3, 4.0)
    frame["y"] = frame.effect + np.random.default_rng(0).logistic(size=len(frame)) > 13
    found, fine = (
        bc.LogisticRegression(formula="y ~ (1|g)", inference=engine).fit(frame).summary()
        for engine in ("ml", ML(nodes=60))
    )
    assert np.all(np.abs(found.estimate - fine.estimate) < 0.15 * fine.sd)


def test_map_adds_the_priors():
    (z,), mass = grid(1, 0.05)

    def exact(p):
        proba = special.expit(p[0] + p[1] * UNEVEN[["x"]].to_numpy() + p[2] * z)
        return log_likelihood(UNEVEN, of_outcome(UNEVEN.y, proba), mass) - 2 * p @ p

    priors = {"intercept_prior": Normal(0.5), "scale_prior": HalfNormal(0.5)}
    model = bc.LogisticRegression(Normal(0.5), formula="y ~ x + (1|g)", inference="map", **priors)
    assert_allclose(
        differences(exact, model.fit(UNEVEN).summary().estimate.to_numpy()), 0, atol=1e-3
    )


def test_a_thin_group_beside_a_full_one():
    """Laplace's method is left with the full group, whose Hessian it has to within a fifth. That is
    0.1 in the log likelihood for each of its two effects."""
    frame = grouped(150, 2, 2.0).assign(h=np.arange(300) % 3 // 2)
    frame["y"] = 1 * (
        frame.effect + 2 * frame.h - 1 + np.random.default_rng(0).logistic(size=300) > 0
    )
    ((z,), mass), (others, weights) = grid(1, 0.35), grid(2, 0.2)

    def error(nodes):
        model = bc.LogisticRegression(formula="y ~ (1|g) + (1|h)", inference=ML(nodes=nodes))
        b, sd, other = model.fit(frame).summary().estimate
        codes, y = frame.h.to_numpy().reshape(-1, 2), frame.y.to_numpy().reshape(-1, 2)
        kinds, counts = np.unique(np.hstack([codes, 2 * y - 1]), axis=0, return_counts=True)
        scores = b + other * others[kinds[:, :2], :, None] + sd * z
        logs = counts @ np.log(special.expit(kinds[:, 2:, None, None] * scores).prod(axis=1) @ mass)
        return abs(model.diagnostics_.objective + special.logsumexp(logs, b=weights))

    assert error("auto") < 0.2 < 1 < error(1)


@pytest.mark.medium
@pytest.mark.filterwarnings("ignore:A point estimate")
@pytest.mark.parametrize("inference", ["ml", pytest.param("auto", marks=pytest.mark.medium)])
def test_a_curve_beside_pairs_is_not_flattened(inference, unsampled):
    frame, rng = grouped(4000, 2, 2.0), np.random.default_rng(1)
    frame["y"] = 2 * np.sin(2 * frame.z) + frame.effect + rng.logistic(size=len(frame)) > 0
    model = bc.LogisticRegression(formula="y ~ s(z, k=15) + (1|g)", inference=inference).fit(frame)
    z = np.linspace(-1.5, 1.5, 50)
    score = model.predict_latent(pd.DataFrame({"z": z, "g": np.nan}))[0]
    assert np.polyfit(np.sin(2 * z), score, 1)[0] == pytest.approx(2, abs=0.2)
    assert model.summary().estimate["sd(1|g)"] == pytest.approx(2, abs=0.25)


def test_the_group_with_most_levels_gets_the_nodes():
    """Though the other has more effects, and so comes first."""
    frame = grouped(60, 4, 2.0).assign(h=np.arange(240) % 31)
    fits = [
        bc.LogisticRegression(formula=formula, inference="map", scale_prior=tight).fit(frame)
        for formula, tight in [
            ("y ~ x + (1|g)", HalfNormal()),
            ("y ~ x + (1|g) + (1 + z||h)", {"g": HalfNormal(), "h": HalfNormal(1e-3)}),
        ]
    ]
    alone, beside = (fit.summary().estimate for fit in fits)
    assert_allclose(beside[alone.index], alone, atol=1e-3)


@pytest.mark.parametrize("engine", [ML, MAP, Laplace])
@pytest.mark.parametrize("nodes", [0, 101, 2.5, True, None, "many"])
def test_bad_nodes_are_refused(engine, nodes):
    with pytest.raises(ValueError, match="nodes, unless it is 'auto', must be a whole number"):
        bc.LogisticRegression(formula="y ~ (1|g)", inference=engine(nodes=nodes)).fit(UNEVEN)


def test_too_many_points_are_refused():
    with pytest.raises(UnsupportedError, match="4 effects, so nodes=25 makes 390,625 points"):
        bc.LogisticRegression(formula="kind ~ (x|g)", inference=ML(nodes=25)).fit(UNEVEN)


def test_a_second_thin_group_is_noted():
    rng = np.random.default_rng(0)
    frame = grouped(500, 3, 1.0).assign(h=rng.permutation(1500) % 499)
    frame["y"] = frame.effect + rng.normal(0, 3, 499)[frame.h] + rng.logistic(size=1500) > 2
    model = bc.LogisticRegression(formula="y ~ (1|g) + (1|h)", inference="ml").fit(frame)
    assert "few rows" in model.diagnostics_.notes[0]


# Where "auto" does not sample


@pytest.mark.medium
def test_the_posterior_and_evidence_of_pairs(unsampled):
    frame = grouped(400, 2, 2.0)
    priors = {"intercept_prior": Normal(2.0), "scale_prior": HalfNormal(1.5)}
    model = bc.LogisticRegression(formula="y ~ (1|g)", random_state=0, **priors).fit(frame)
    assert model.inference_ == Laplace(correct_mean=True)
    assert "'auto' chose Laplace's method" in model.diagnostics_.notes[0]
    assert model.check().ok

    (z,), mass = grid(1, 0.1)
    b, sd = np.meshgrid(np.linspace(-1.5, 0.5, 81), np.linspace(0.8, 3.6, 81))
    effect, heads = sd[..., None] * z, frame.groupby("g").y.sum()
    p = special.expit(b[..., None] + effect)
    joints = np.array([p**k * (1 - p) ** (2 - k) * mass for k in range(3)])
    logs = np.tensordot(np.bincount(heads), np.log(joints.sum(axis=-1)), 1)
    logs += stats.norm.logpdf(b, 0, 2) + stats.halfnorm.logpdf(sd, 0, 1.5)
    evidence = special.logsumexp(logs) + np.log(2 / 80 * 2.8 / 80)
    assert model.log_evidence().value == pytest.approx(evidence, abs=0.05)

    def assert_moments(table, values, weights):
        mean = np.average(values, weights=weights)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert_allclose(table[["estimate", "sd"]] - [mean, spread], 0, atol=0.05 * spread)

    posterior = special.softmax(logs)
    assert_moments(model.summary().loc["intercept"], b, posterior)
    assert_moments(model.summary().loc["sd(1|g)"], sd, posterior)
    for k, joint in enumerate(joints):
        weights = joint * (posterior / joint.sum(axis=-1))[..., None]
        assert_moments(model.group_effects()[heads.to_numpy() == k], effect, weights)


@pytest.mark.medium
def test_its_fit_is_saved_and_exported(unsampled, tmp_path):
    model = bc.OrdinalRegression(formula="grade ~ x + (1|g)", random_state=0).fit(UNEVEN)
    bc.save(model, tmp_path / "model.bclf", keep_data=True)
    opened = bc.load(tmp_path / "model.bclf")
    assert_allclose(opened.predict_proba(UNEVEN), model.predict_proba(UNEVEN))
    assert opened.check() == model.check()
    means = opened.to_arviz().posterior["1|g"].mean(["chain", "draw"])
    assert_allclose(means, model.group_effects().estimate)


@pytest.mark.medium
@pytest.mark.parametrize("outcome", ["y", "kind", "grade"])
def test_it_is_near_the_sampler(outcome, unsampled):
    kind = bc.OrdinalRegression if outcome == "grade" else bc.LogisticRegression
    frame, model = grouped(400, 2, 1.5), partial(kind, formula=f"{outcome} ~ x + (1|g)")
    found, exact = (model(inference=e, random_state=0).fit(frame) for e in ("auto", "mcmc"))
    for table in (kind.summary, kind.group_effects):
        assert np.all(
            np.abs(table(found).estimate - table(exact).estimate) < 0.15 * table(exact).sd
        )
        assert_allclose(table(found).sd, table(exact).sd, rtol=0.12)
    assert found.check().ok


@pytest.mark.medium
@pytest.mark.parametrize("outcome", ["y", pytest.param("kind", marks=pytest.mark.medium)])
def test_intervals_cover_on_pairs(outcome, unsampled):
    hits = []
    for seed in range(20):
        frame, rng = grouped(1500, 2, seed=seed), np.random.default_rng([seed, 1])
        scores = np.outer(frame.x, [-0.5, 0.5, 0]) + rng.normal(0, 1.5, (1500, 3))[frame.g]
        scores += rng.gumbel(size=scores.shape)
        frame = frame.assign(y=scores[:, :2].argmax(axis=1), kind=scores.argmax(axis=1))
        model = bc.LogisticRegression(formula=f"{outcome} ~ x + (1|g)", random_state=0).fit(frame)
        table = model.summary()
        truth = [0, 1, 1.5 * np.sqrt(2)] if outcome == "y" else [0, 0, 0, -0.5, 0.5, 0, 1.5]
        hits.append((table.lower < truth) & (truth < table.upper))
    assert np.min(np.sum(hits, axis=0)) >= stats.binom.ppf(1e-3, 20, 0.95)


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["ml", "auto"])
def test_a_million_rows_in_pairs(inference):
    model = bc.LogisticRegression(formula="y ~ x + (1|g)", inference=inference, random_state=0)
    table = model.fit(grouped(500_000, 2, 2.0)).summary()
    assert np.all(np.abs(table.estimate - [-0.5, 0.7, 2.0]) < 3.5 * table.sd)
    assert table.sd.max() < 0.01


def test_a_frailty_on_person_period_rows_has_no_false_mode():
    """Laplace's method alone climbs to an sd of 77 on these rows, over hundreds of steps."""
    people = data("carData", "Rossi").assign(periods=lambda own: -(-own.week // 8))
    rows = people.loc[people.index.repeat(people.periods)]
    rows = rows.assign(period=rows.groupby("rownames").cumcount() + 1)
    rows = rows.assign(y=rows.arrest * (rows.period == rows.periods)).reset_index(drop=True)
    formula = "y ~ C(period) + fin + age + prio"
    plain, frail = (
        bc.LogisticRegression(formula=own, link="cloglog", inference="ml").fit(rows)
        for own in (formula, f"{formula} + (1 | rownames)")
    )
    assert frail.diagnostics_.n_iter < 50
    assert frail.diagnostics_.objective == pytest.approx(plain.diagnostics_.objective, abs=1e-4)
