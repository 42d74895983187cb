"""What NumPyro and JAX would do silently with a user's program."""

from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import scan

import bayesclf as bc
from bayesclf.errors import InferenceWarning, UnsupportedError
from bayesclf.priors import Normal

pytestmark = pytest.mark.medium

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=120), np.arange(120) % 4])
y = 1 * (rng.logistic(size=120) < X[:, 0] + X[:, 1] - 1.5)


def slope(X, y=None):
    numpyro.sample("y", dist.Bernoulli(logits=numpyro.sample("w", dist.Normal()) * X[:, 0]), obs=y)


def fit(program, inference="map", labels=y):
    return bc.NumPyroClassifier(program, inference=inference, random_state=0).fit(X, labels)


def test_threads_give_the_serial_answer():
    def answer(n):
        return (
            bc.NumPyroClassifier(slope, inference="map")
            .fit(X[:n], y[:n])
            .predict_proba(X[:n])[0, 1]
        )

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(answer, range(100, 104)))
    assert found == pytest.approx([answer(n) for n in range(100, 104)])


def test_masked_rows_are_absent():
    def masked(code):
        def program(X, y=None):
            w = numpyro.sample("w", dist.Normal())
            with handlers.mask(mask=X[:, 1] != code):
                numpyro.sample("y", dist.Bernoulli(logits=w * X[:, 0]), obs=y)

        return fit(program, "laplace")

    data = masked(0).to_arviz(draws=8)
    assert data.log_likelihood["y"].shape[-1] == 90
    np.testing.assert_array_equal(data.observed_data["y"], y[X[:, 1] != 0])
    for other in (masked(1), fit(slope, "laplace")):
        with pytest.raises(UnsupportedError, match="masks"):
            bc.bayes_factor(masked(0), other)
    assert bc.bayes_factor(masked(0), masked(0)).log_value == 0


def grouped(pick):
    def program(X, y=None):
        effects = jnp.asarray(numpyro.sample("effects", dist.Normal().expand([4])))
        numpyro.sample("y", dist.Bernoulli(logits=pick(effects, X[:, 1].astype(int))), obs=y)

    return fit(program)


def test_group_codes_out_of_range():
    plain = grouped(lambda effects, codes: effects[codes])
    filled = grouped(lambda effects, codes: effects.at[codes].get(mode="fill", fill_value=0.0))
    guarded = grouped(lambda effects, codes: jnp.where(codes < 0, 0.0, effects[codes]))
    for model, code in ((plain, -1), (plain, -2), (plain, 4), (filled, -1)):
        with pytest.raises(ValueError, match="out of range"):
            model.predict([[0, code]])
    for model, code in ((filled, 4), (guarded, -1)):
        np.testing.assert_allclose(model.predict_proba([[0, code]]), 0.5)


def test_prediction_passes_no_labels():
    def shifted(X, y=None):
        logits = numpyro.sample("w", dist.Normal()) * X[:, 0] + (0.0 if y is None else 2.0)
        numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)

    def needy(X, y):
        with numpyro.plate("rows", len(y)):
            pass
        slope(X, y)

    for program in (shifted, needy):
        np.testing.assert_allclose(fit(program).predict_proba([[0, 0]]), 0.5)


def test_a_site_inside_scan_is_refused():
    def walk(X, y=None):
        def step(level, _):
            return (level := numpyro.sample("level", dist.Normal(level))), level

        levels = scan(step, 0.0, None, length=4)[1]
        numpyro.sample("y", dist.Bernoulli(logits=levels[X[:, 1].astype(int)]), obs=y)

    with pytest.raises(UnsupportedError, match="'level' is sampled inside scan"):
        fit(walk)


def test_a_slash_in_a_sites_name():
    def program(X, y=None):
        numpyro.sample(
            "y", dist.Bernoulli(logits=numpyro.sample("a/b", dist.Normal()) * X[:, 0]), obs=y
        )

    assert list(fit(program, "laplace").to_arviz(draws=8).posterior.data_vars) == ["a÷b"]


def test_ordered_labels_reach_the_program_in_their_order():
    def ordered(X, y=None):
        w = numpyro.sample("w", dist.Normal(0, 5))
        numpyro.sample("y", dist.OrderedLogistic(w * X[:, 0], jnp.array([-1.0, 1.0])), obs=y)

    codes = np.digitize(1.5 * X[:, 0] + rng.logistic(size=120), [-1, 1])
    labels = pd.Categorical.from_codes(codes, ["Low", "Medium", "High"], ordered=True)
    found, expected = fit(ordered, labels=labels), fit(ordered, labels=codes)
    assert found.classes_.tolist() == ["High", "Low", "Medium"]
    np.testing.assert_allclose(
        found.predict_proba(X), expected.predict_proba(X)[:, [2, 0, 1]], atol=1e-6
    )


@pytest.mark.parametrize("form", ["non-centred", "log", "centred"])
@pytest.mark.filterwarnings("ignore")
def test_a_joint_mode_of_a_hierarchy_warns(form):
    def hierarchy(X, y=None):
        b = numpyro.sample("b", dist.Normal())
        sd = (
            jnp.exp(numpyro.sample("sd", dist.Normal()))
            if form == "log"
            else numpyro.sample("sd", dist.HalfNormal())
        )
        inside, outside = (sd, 1.0) if form == "centred" else (1.0, sd)
        z = jnp.asarray(numpyro.sample("z", dist.Normal(0, inside).expand([4])))
        numpyro.sample("y", dist.Bernoulli(logits=b + outside * z[X[:, 1].astype(int)]), obs=y)

    with pytest.warns(
        InferenceWarning, match="joint mode does not estimate a group sd, and 'sd' is"
    ):
        assert not fit(hierarchy).check().ok


def test_a_column_named_aval_is_nothing_special():
    frame = pd.DataFrame({"b": X[:, 0], "aval": X[:, 1]})
    program = bc.LogisticRegression(Normal(1.0)).fit(frame, y).numpyro_model()
    placed = handlers.substitute(program, {"coef": np.array([1.0, 0.0]), "intercept": 0.0})
    trace = handlers.trace(handlers.seed(placed, 0)).get_trace(frame[["aval", "b"]])
    np.testing.assert_allclose(trace["y"]["fn"].logits, frame.b, atol=1e-6)
