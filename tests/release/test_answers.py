"""Under stated priors, every model and engine gives the answers of each release."""

import json
import re

import numpy as np
import pytest

from tests.release.answers import FOLDER, PAIRS, answers
from tests.store.offers import assert_same

RECORDS = [json.loads(path.read_text())["answers"] for path in sorted(FOLDER.glob("answers-*"))]
COMPILED = (
    "numpyro|student|firth|horseshoe|program|bernoulli|svm: mcmc|"
    "(coin|regression|noise): (laplace|corrected|vi|mcmc)|(groups|smooth|ordinal).*mcmc"
)
# It was off by the log of the outcome's sd. test_named_numbers.py has the right one.
MISSTATED_OBJECTIVE = "((formula )?regression|known noise): ml"
# An offset changed the objective's constant. Now a zero offset does not (test_one_core.py).
OTHER_CONSTANT = "offset: (laplace|corrected)|offset (student|regression): map"
WERE_DRAWN = "(offset|groups|smooth|ordinal).*: (laplace|corrected|vi|diagonal)"


def tolerance(pair):
    """What the engine's own stopping rule leaves open."""
    if re.search("vi|diagonal|corrected", pair):
        return 1e-3 if re.search("vi|diagonal", pair) else 1e-4
    return 1e-5


def _of_mixed_draws(pair, found, unit):
    """The release took all of these from draws of the Gaussian, where moments now serve."""
    errors = {key: unit / 2 * found[key] for key in ("sd", "score sd")}
    if "regression" in pair:
        return errors | {"predict_interval": unit / 2 * found["score sd"]}
    width = np.ptp(found["predict_proba_interval"], axis=0)
    errors |= {"predict_proba": unit / 4 * width, "predict_proba_interval": 1.5 * unit * width}
    return errors


def without_drawn(pair, found, recorded):
    """The figures that come from 4,000 draws are compared here, within their Monte Carlo error."""
    errors, unit = {}, 4 * np.sqrt(2 / 4000)
    if re.match("naive bayes|bernoulli|ovr", pair) and found["score sd"].all():
        if "ovr" not in pair:
            errors = dict.fromkeys(("score", "score sd"), 1.5 * unit * found["score sd"])
        lower, upper = found["predict_proba_interval"]
        errors["predict_proba_interval"] = 1.5 * unit * (upper - lower)
    if re.match(WERE_DRAWN, pair) and found["score sd"].all():
        errors = _of_mixed_draws(pair, found, unit)
        if pair.startswith(
            "groups crossed"
        ):  # means of draws, whose axes differ between processors
            means = {"estimate": "sd", "score": "score sd", "effect": "effect sd"}
            errors |= {key: 1e-3 * found[sd] for key, sd in means.items()}
    errors = {key: error for key, error in errors.items() if np.isfinite(error).all()}
    for key, error in errors.items():
        assert np.all(np.abs(found[key] - recorded[key]) <= error + 1e-9), key
    return {key: value for key, value in recorded.items() if key not in errors}


@pytest.mark.parametrize(
    "pair",
    [pytest.param(p, marks=[pytest.mark.medium] * bool(re.search(COMPILED, p))) for p in PAIRS],
)
def test_the_answer_is_the_released_one(pair):
    found = answers(pair)
    records = [record[pair] for record in RECORDS if pair in record]
    assert records
    for recorded in records:
        if "ess" not in recorded:
            recorded = without_drawn(pair, found, recorded)
            if re.match(f"{MISSTATED_OBJECTIVE}|{OTHER_CONSTANT}", pair):
                del recorded["objective"]
            assert_same(found, recorded, tolerance(pair), tolerance(pair))
            continue
        # A seed's draws differ between processors.
        assert found["names"].tolist() == recorded["names"]
        error = 4 * np.sqrt(1 / found["ess"] + 1 / recorded["ess"])
        for mean, sd in (("estimate", "sd"), ("score", "score sd"), ("effect", "effect sd")):
            for key in {mean, sd} & set(recorded):
                assert np.all(np.abs(found[key] - recorded[key]) <= error * np.array(recorded[sd]))
