"""Columns by name, and built-in models as programs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from sklearn.model_selection import GridSearchCV

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.priors import Normal, StudentT
from tests.programs.models import X, fit, y

pytestmark = pytest.mark.medium

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "ward": np.array(["west", "east", "north"])[np.arange(120) % 3],
        "dose": rng.normal(size=120),
        "smokes": rng.random(120) < 0.4,
    }
)
SCORE = TABLE.dose + 2 * (TABLE.ward == "west") + rng.logistic(size=120)
SICK = SCORE > 1


def by_ward(X, y=None, *, levels, scale):
    with numpyro.plate("ward", levels["ward"]):
        effect = numpyro.sample("effect", dist.Normal(0, scale))
    slope = numpyro.sample("slope", dist.Normal(0, scale))
    numpyro.sample("y", dist.Bernoulli(logits=effect[X["ward"]] + slope * X["dose"]), obs=y)


def test_columns_by_name_in_a_search_and_a_file(tmp_path):
    model = bc.NumPyroClassifier(by_ward, inputs="columns", inference="map")
    grid = {"model_kwargs": [{"scale": 0.01}, {"scale": jnp.array(2.0)}]}
    best = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss").fit(TABLE, SICK).best_estimator_
    design = pd.get_dummies(TABLE.ward, dtype=float).assign(dose=TABLE.dose)
    peer = bc.LogisticRegression(Normal(2.0), fit_intercept=False, inference="map").fit(
        design, SICK
    )
    assert best.summary().estimate["effect[west]"] == pytest.approx(peer.summary().estimate["west"])
    bc.save(best, tmp_path / "m", keep_data=True)
    loaded, new = bc.load(tmp_path / "m", by_ward), TABLE.iloc[::3, ::-1]
    np.testing.assert_allclose(
        loaded.predict_proba(new), peer.predict_proba(design[::3]), atol=1e-7
    )
    assert loaded.to_arviz().constant_data["ward"].values.tolist() == TABLE.ward.tolist()
    assert loaded.effect(TABLE, "ward").estimate["west"] > 0.2
    with pytest.raises(ValueError, match=r"'ward' has levels not seen in training.*'south'"):
        loaded.predict(new.assign(ward="south"))


def test_a_second_fit_that_indexes_by_group_compiles_nothing(caplog):
    options = {"inputs": "columns", "model_kwargs": {"scale": 2.0}}
    fit(by_ward, TABLE, SICK, "map", **options).predict(TABLE)
    with jax.log_compiles():
        fit(by_ward, TABLE[::-1], ~SICK.to_numpy(), "map", **options).predict(TABLE)
    assert "Finished tracing" in caplog.text
    assert "XLA compilation" not in caplog.text


GRADE = pd.cut(SCORE, [-99, 0, 2, 99], labels=["low", "mid", "high"])
GAPPED = TABLE.mask(rng.random(TABLE.shape) < 0.1)
BUILT_IN = {
    "naive Bayes": (bc.NaiveBayes(concentration=2), GAPPED, GRADE),
    "words": (bc.NaiveBayes("multinomial", concentration=2), np.round(X), y),
    "logistic": (bc.LogisticRegression(), TABLE, SICK),
    "softmax": (bc.LogisticRegression("weak"), X, y),
    "formula": (
        bc.LogisticRegression("weak", formula="y ~ dose * smokes + ward + offset(dose)"),
        TABLE.assign(day=pd.Timestamp(0)),
        SICK,
    ),
    "ordinal": (bc.OrdinalRegression("weak"), TABLE, GRADE),
}


@pytest.mark.parametrize(
    "name",
    [
        "naive Bayes",
        "logistic",
        "ordinal",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("words", "softmax", "formula")),
    ],
)
def test_a_built_in_program_reproduces_its_model(name, tmp_path):
    model, table, labels = BUILT_IN[name]
    program = model.set_params(inference="map").fit(table, labels).numpyro_model()
    bc.save(fit(program, table, labels, "map"), tmp_path / "m")
    found = bc.load(tmp_path / "m", program).predict_proba(table[::2])
    np.testing.assert_allclose(found, model.predict_proba(table[::2]), atol=1e-5)


@pytest.mark.slow
def test_naive_bayess_program_gives_its_exact_predictive():
    model = bc.NaiveBayes().fit(X, y)
    wrapped = fit(model.numpyro_model(), inference="mcmc")
    draws = wrapped.predict_proba_draws(X)
    error = 1e-3 + 5 * draws.std(axis=0) / np.sqrt(wrapped.diagnostics_.ess)
    assert np.all(np.abs(wrapped.predict_proba(X) - model.predict_proba(X)) < error)


def test_one_line_of_a_built_in_program_is_changed():
    program = bc.LogisticRegression(Normal(1.0)).fit(TABLE, SICK).numpyro_model()

    def changed(X, y=None):
        coef = numpyro.sample("coef", dist.StudentT(4, 0, 0.5).expand([4]))
        with handlers.block(hide=["coef"]), handlers.substitute(data={"coef": coef}):
            program(X, y)

    with pytest.raises(UnsupportedError, match=r"functools\.wraps"):
        fit(changed, TABLE, SICK, "map")
    found = fit(functools.wraps(program)(changed), TABLE, SICK, "map").predict_proba(TABLE)
    peer = bc.LogisticRegression(StudentT(0.5), inference="map").fit(TABLE, SICK)
    np.testing.assert_allclose(found, peer.predict_proba(TABLE), atol=1e-6)


def test_a_plain_function_around_an_ordinal_program_keeps_the_order():
    model = bc.OrdinalRegression("weak", inference="map").fit(dose := TABLE[["dose"]], GRADE)
    program = model.numpyro_model()
    found = fit(lambda X, y=None: program(X, y), dose, GRADE, "map").predict_proba(dose)
    np.testing.assert_allclose(found, model.predict_proba(dose), atol=1e-6)
