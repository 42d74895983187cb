"""Seeded formulas and tables, whose predictions must not depend on how they were written down."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesclf as bc

# Each set holds its own lower-order terms, or spans them.
SETS = [
    ["x"],
    ["a"],
    ["t"],
    ["x", "z", "x:z"],
    ["x", "I(x^2)"],
    ["z", "I(z^2)", "I(z^3)"],
    ["a", "x", "a:x"],
    ["t", "z", "z:t"],
    ["t", "t:x"],
    ["a", "a:z"],
    ["a:t"],
    ["a", "b", "a:x", "b:x"],
    ["a:b", "a:t"],
    ["b * x * z"],
    ["t", "x", "I(x**2)", "t:x", "t:I(x**2)"],
    ["scale(x)", "z", "I(x * z)"],
    ["log(dose)", "b", "b:log(dose)"],
    ["x", "offset(o)"],
    ["u", "x", "u:x"],
]
VARYING = [["x", "(1 + x | g)"], ["(1 | g)"], ["s(z)"], ["s(z)", "s(z, by=x)"], ["s(z, by=t)"]]
MODELS = {"y": bc.LogisticRegression, "number": bc.LinearRegression, "grade": bc.OrdinalRegression}


def table(rng, n=400):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(-2, 2, n),
            "dose": rng.lognormal(size=n),
            "o": rng.normal(size=n) / 3,
            "u": 1.0 * (rng.random(n) < 0.4),
            "t": rng.random(n) < 0.5,
            "a": rng.choice([*"pqr"], n),
            "b": rng.choice([*"vw"], n),
            "g": rng.integers(10, size=n),
        }
    )
    effects = rng.normal(size=(2, 10))[:, frame.g]
    score = frame.x * (frame.t + effects[1] / 2) + np.sin(2 * frame.z) + effects[0] / 2
    return frame.assign(
        y=1 * (rng.random(n) < special.expit(score)),
        number=score + rng.normal(size=n),
        grade=np.digitize(score + rng.logistic(size=n), [-1, 1]),
        kind=np.argmax(np.outer(score, [1, 0, -1]) + rng.gumbel(size=(n, 3)), axis=1),
    )


class Case:
    """A model with groups or curves is fitted by MAP in place of sampling, to be free of noise."""

    def __init__(self, seed, engine):
        self.rng = rng = np.random.default_rng(seed)
        sets = [SETS[seed % len(SETS)], SETS[rng.integers(len(SETS))]]
        if any("scale(x)" in own for own in sets):  # beside x itself it would be a repeat
            sets = [own for own in sets if "scale(x)" in own]
        elif seed % 4 == 3:
            sets = [sets[0], VARYING[seed // 4 % len(VARYING)]]
            engine = "map" if engine == "auto" else engine
        self.terms = list(dict.fromkeys(term for own in sets for term in own))
        self.outcome = ["y", "number", "grade", "kind", "y"][seed % 5]
        if self.outcome == "kind" and "offset(o)" in self.terms:
            self.outcome = "y"
        if self.outcome == "y" and "a" in self.terms and seed % 2:
            self.terms.append("0")
        self.frame, self.engine = table(rng), engine

    def answers(self, frame=None, new=None, terms=None, left=None):
        """Predictions for the first rows, with intervals for them or for an effect."""
        frame, kind = self.frame if frame is None else frame, self.outcome
        formula = f"{left or kind} ~ {' + '.join(terms or self.terms)}"
        model = MODELS.get(kind, bc.LogisticRegression)(formula=formula, inference=self.engine)
        new = (self.frame if new is None else new)[:25]
        model.set_params(random_state=0).fit(frame)
        if kind == "number":
            found = [model.predict(new)]
            return np.ravel(
                [*found, *model.predict_interval(new)] if self.engine == "auto" else found
            )
        found = model.predict_proba(new).ravel()
        return np.append(found, model.predict_proba_interval(new) if self.engine == "auto" else [])

    def assert_same(self, **changes):
        # Ordered and many classes take their intervals from a fixed set of draws.
        drawn = self.engine == "auto" and (
            self.outcome in ("grade", "kind") or "offset(o)" in self.terms
        )
        assert_allclose(self.answers(**changes), self.answers(), atol=0.02 if drawn else 3e-4)


@pytest.fixture(params=[(seed, engine) for seed in range(20) for engine in ("auto", "ml")], ids=str)
def case(request):
    return Case(*request.param)


def test_a_numbers_origin_and_unit(case):
    frame = case.frame
    moved = frame.assign(x=2000 + 7 * frame.x, z=0.5 - frame.z / 100, dose=frame.dose / 1e4)
    moved = moved.assign(u=1 + 2 * frame.u)
    case.assert_same(frame=moved, new=moved)


@pytest.mark.parametrize("empty", range(4))
@pytest.mark.parametrize("seed", range(19))
def test_an_origin_beside_an_empty_cell(seed, empty):
    case = Case(seed, "laplace")
    nested = [["a / b / x"], ["a:b", "a:b:z"], ["t / b / z"], ["a * t * x"]][(seed + empty) % 4]
    case.terms, case.outcome = [*SETS[seed], *nested], "y"
    frame = case.frame
    rows = (frame.a == "pq"[empty % 2]) if "t" not in nested[0] else (frame.t == empty % 2)
    columns = (frame.b == "vw"[empty // 2]) if "b" in nested[0] else (frame.a == "pq"[empty // 2])
    case.frame = frame = frame[~(rows & columns)]
    moved = frame.assign(x=2000 + 7 * frame.x, z=0.5 - frame.z / 100)
    case.assert_same(frame=moved, new=moved)


@pytest.mark.parametrize("seed", range(19))
def test_an_origin_beside_a_second_spelling(seed):
    case = Case(seed, "laplace")
    spelled = [["center(x)"], ["a * scale(z)"], ["t", "z", "I(t * z)"], ["b * I(x - 3)"]][seed % 4]
    case.terms, case.outcome = [*spelled, *SETS[seed]], "y"
    moved = case.frame.assign(x=2000 + 7 * case.frame.x, z=0.5 - case.frame.z / 100)
    case.assert_same(frame=moved, new=moved)


def test_the_order_of_rows_columns_and_terms(case):
    shuffled = case.frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
    turned = [":".join(term.split(":")[::-1]) for term in case.terms[::-1]]
    case.assert_same(frame=shuffled, terms=turned)


def test_a_boolean_as_text_in_another_container(case):
    text = case.frame.assign(t=case.frame.t.map({True: "true", False: "false"}))
    contained = [pl.from_pandas, pa.Table.from_pandas][case.rng.integers(2)](text)
    case.assert_same(frame=contained, new=contained)


@pytest.mark.parametrize("engine", ["auto", "ml"])
@pytest.mark.parametrize("seed", range(0, 40, 5))
def test_counts_as_rows(seed, engine):
    case = Case(seed, engine)
    trials = case.rng.integers(1, 5, len(case.frame))
    counts = case.frame.assign(n=trials, k=case.rng.binomial(trials, 0.3 + 0.4 * case.frame.y))
    rows = counts.loc[counts.index.repeat(trials)]
    rows = rows.assign(y=1 * (rows.groupby(level=0).cumcount() < rows.k))
    assert_allclose(case.answers(counts, left="p(k, n)"), case.answers(rows), atol=3e-4)


@pytest.mark.parametrize("formula", [None, "~ x + t"])
def test_a_boolean_with_gaps_as_text(formula):
    frame = table(np.random.default_rng(0))
    flags = frame[["x"]].assign(t=frame.t.astype("boolean").mask(frame.index % 9 == 0))
    text = flags.assign(t=flags.t.astype("string"))
    model = bc.LogisticRegression(formula=formula, missing="indicate")
    expected = model.fit(text, frame.y).predict_proba_interval(text)
    assert_allclose(model.fit(flags, frame.y).predict_proba_interval(flags), expected, atol=1e-6)
    assert model.coef_names_.tolist() == ["x", "t", "t[missing]"]


@pytest.mark.medium
@pytest.mark.parametrize("terms", ["x * t + (1 + x | g)", "s(z) + s(z, by=x)"])
def test_the_sampled_default_under_a_new_origin(terms):
    frame = table(np.random.default_rng(0))
    found = []
    for own in (frame, frame.assign(x=2000 + 7 * frame.x)):
        model = bc.LogisticRegression(formula=f"y ~ {terms}", random_state=0).fit(own)
        found.append((*model.predict_latent(own[:25]), model.diagnostics_.ess))
    (mean, sd, ess), (other_mean, other_sd, other_ess) = found
    error = 4 * sd * np.sqrt(1 / ess + 1 / other_ess)
    assert np.all(np.abs([other_mean - mean, other_sd - sd]) < error)
