"""Generated formulas with gaps and weights, under every engine, and fits on several threads."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesclf as bc
from bayesclf.errors import UnsupportedError

ENGINES = ["auto", "ml", "map", "laplace", "ep", "vi", "mcmc"]
TERMS = ["z", "kind", "z * kind", "I(z > 0) + z", "s(z, k=4)", "(1 | site)", "offset(o)", "z:flag"]
OUTCOMES = {"two": bc.LogisticRegression, "number": bc.LinearRegression}
OUTCOMES |= {"grade": bc.OrdinalRegression}


def table(rng, n=300):
    """The slope of x is 1, and nothing else matters."""
    x, noise = rng.normal(size=n), rng.logistic(size=n)
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=n) + x / 2, "o": 0.0})
    frame = frame.assign(kind=rng.choice(list("abc"), n), site=rng.choice(list("pqrstuvw"), n))
    frame = frame.assign(flag=rng.random(n) < 0.4, two=x + noise > 0, number=x + noise)
    frame = frame.assign(grade=np.digitize(x + noise, [-1, 1]))
    for name in ("x", "z", "kind", "site"):
        frame[name] = frame[name].mask(rng.random(n) < 0.06)
    return frame


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", [pytest.param(k, marks=pytest.mark.slow) for k in range(6)])
def test_a_right_slope_or_a_clear_refusal(seed, engine, tmp_path):
    rng = np.random.default_rng([seed, ENGINES.index(engine)])
    frame, outcome = table(rng), rng.choice(["two", *OUTCOMES])
    formula = f"{outcome} ~ x + " + " + ".join(rng.choice(TERMS, 2, replace=False))
    missing, weighting = ("impute", "indicate", "drop")[seed % 3], ("counts", "sampling")[seed % 2]
    weights = rng.integers(2, size=300) if weighting == "counts" else rng.uniform(200, 900, 300)
    chosen = bc.inference.MCMC(200) if engine == "mcmc" else engine
    model = OUTCOMES[outcome](formula=formula, missing=missing, weighting=weighting)
    model.set_params(inference=chosen, random_state=0)
    before = frame.copy()
    try:
        slope = model.fit(frame, sample_weight=weights).summary().loc["x"]
    except UnsupportedError as error:
        assert engine == "ep", formula
        assert re.search("EP.*(leaves out|Gaussian already)", str(error), re.S)  # noqa: PT017
        return
    pd.testing.assert_frame_equal(frame, before)
    assert abs(slope.estimate - 1) < 4 * slope.sd, formula
    assert 0.08 < slope.sd < 0.4, formula  # the weights' scale must not count as rows
    bc.save(model, tmp_path / "model")
    new = frame.dropna() if missing == "drop" else frame
    ask = "predict" if outcome == "number" else "predict_proba"
    answer = getattr(model, ask)(new[:20])
    assert np.isfinite(answer).all()
    np.testing.assert_array_equal(getattr(bc.load(tmp_path / "model"), ask)(new[:20]), answer)


@pytest.mark.medium
@pytest.mark.filterwarnings("ignore")
def test_fits_on_threads_are_those_made_in_turn():
    frame = table(np.random.default_rng(0), 120)
    models = [
        bc.LogisticRegression(formula="two ~ x + kind", missing="impute"),
        bc.LogisticRegression("auto", formula="grade ~ x + z", missing="indicate"),
        bc.LogisticRegression(formula="two ~ x + (1 | site)", missing="indicate"),
        bc.OrdinalRegression(formula="grade ~ x + (1 | site)", missing="indicate", inference="ml"),
    ] * 2

    def answer(model):
        return clone(model).set_params(random_state=0).fit(frame).predict_proba(frame)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(answer, models))
    for found, expected in zip(together, [*map(answer, models[:4])] * 2, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)
