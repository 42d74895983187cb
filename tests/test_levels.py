"""A level is the same level in whatever type it arrives."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.model_selection import GroupKFold

import bayesclf as bc
from bayesclf._tables.levels import codes_of, levels_of
from bayesclf.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("error::bayesclf.errors.DataWarning")

RNG = np.random.default_rng(0)
CODES = np.arange(240) % 4
X = RNG.normal(size=240)
Y = 1 * (RNG.random(240) < special.expit(X + np.array([-2, 2, -1, 1])[CODES]))
LONG = [1234567890123456789 + k for k in range(4)]
DAYS = list(pd.date_range("2024-01-17", periods=4))
UUIDS = [uuid.UUID(int=0xABCDEF + k) for k in range(4)]
MONTHS = list(pd.period_range("2024-01", periods=4, freq="M"))
TIMES = [dt.time(9 + k, 30) for k in range(4)]
SPANS = [pd.Timedelta(days=k + 1) for k in range(4)]

MODELS = {
    "factor": lambda: bc.LogisticRegression(categorical=["g"], inference="ml"),
    "formula": lambda: bc.LogisticRegression(formula="y ~ x + C(g)", inference="ml"),
    "group": lambda: bc.LogisticRegression(formula="y ~ x + (1|g)", inference="ml"),
    "naive": lambda: bc.NaiveBayes(families={"g": "categorical"}),
}
SPELLINGS = {
    "padded": (["001", "002", "007", "020"], [1, 2, 7, 20]),
    "floats": (["1", "2", "4.10", "-3"], [1.0, 2.0, 4.1, -3.0]),
    "single": ([0.1, 0.2, 4.1, 7.0], np.float32([0.1, 0.2, 4.1, 7])),
    "decimals": ([0.1, 0.2, 4.1, 7.0], [Decimal(v) for v in ("0.1", "0.20", "4.1", "7")]),
    "long": (LONG, [*map(str, LONG)]),
    "dates": (DAYS, [day.date() for day in DAYS]),
    "days as text": (DAYS, ["2024-01-17", "2024-01-18T00:00", "2024-01-19 00:00:00", "2024-01-20"]),
    "months": (MONTHS, ["2024-01", "2024-02", "2024-03", "2024-04"]),
    "times": (TIMES, ["09:30:00", "10:30:00", "11:30:00", "12:30:00"]),
    "spans": (SPANS, ["1 days", "2 days", "3 days 00:00:00", "4 days"]),
    "uuids": (UUIDS, [str(one).upper() for one in UUIDS]),
    "bytes": ([b"a", b"b", b"c", b"d"], [*"abcd"]),
}


def table(levels):
    return pd.DataFrame({"x": X, "g": pd.Series(levels).iloc[CODES].array})


def fit(kind, levels):
    return MODELS[kind]().fit(table(levels), pd.Series(Y, name="y"))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_level_in_another_type_is_the_trained_level(kind, spelling):
    expected = fit(kind, [*"abcd"]).predict_proba(table([*"abcd"]))
    for trained, met in (SPELLINGS[spelling], SPELLINGS[spelling][::-1]):
        assert_allclose(fit(kind, trained).predict_proba(table(met)), expected, atol=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_codes_that_spell_one_number_stay_apart_and_the_number_is_refused(kind):
    codes = ["4.1", "4.10", "01", "1"]
    model, expected = fit(kind, codes), fit(kind, [*"abcd"]).predict_proba(table([*"abcd"]))
    assert_allclose(model.predict_proba(table(codes)), expected, atol=1e-4)
    with pytest.raises(ValueError, match="value 1 of 'g' could be any of the levels '01', '1'"):
        model.predict_proba(table([1] * 4))
    with pytest.warns(DataWarning, match="not seen in training: '001'"):
        model.predict_proba(table(["001"] * 4))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("ids", [LONG, [*map(str, LONG)], [2**60 + k for k in range(4)]])
def test_long_ids_as_floats_are_refused_with_both_spellings(kind, ids):
    with pytest.raises(ValueError, match=rf"\de\+18 of 'g' may or may not be the level '?{ids[0]}"):
        fit(kind, ids).predict_proba(table([float(one) for one in ids]))


@pytest.mark.parametrize("kind", ["factor", "formula", "group"])
def test_training_on_long_ids_as_floats_warns(kind):
    with pytest.warns(DataWarning, match="different codes may have become one"):
        fit(kind, [1e18, 2e18, 3e18, 4e18])


def test_no_container_rounds_long_ids():
    ids = [None, *np.array(LONG)[CODES[1:]].tolist()]
    for given in (pl.DataFrame({"x0": ids}), pa.table({"x0": ids}), np.array(LONG)[CODES, None]):
        model = bc.LogisticRegression("weak", categorical=[0], missing="indicate").fit(given, Y)
        assert list(model.coef_names_[:3]) == [f"x0[{one}]" for one in LONG[1:]]


def test_one_column_of_mixed_types_has_each_level_once():
    assert levels_of(pd.Series([1, "1", "2", 2.0, 3], dtype=object)) == [3, "1", "2"]
    assert len(levels_of(pd.Series([DAYS[0], DAYS[0].date(), DAYS[1]], dtype=object))) == 2


def test_nested_groups_are_matched_column_by_column():
    frame = table(["01", "02", "03", "04"]).assign(h=np.where(X > 0, "True", "False"))
    model = bc.LogisticRegression(formula="y ~ (1|g:h)", inference="ml").fit(frame.assign(y=Y))
    other = table([1, 2, 3, 4]).assign(h=X > 0)
    assert_array_equal(model.predict_proba(other), model.predict_proba(frame))


@pytest.mark.parametrize("make", [bc.NaiveBayes, lambda: bc.LogisticRegression("weak")])
def test_a_later_batch_in_another_type_adds_no_level(make):
    first, other = table(["01", "02", "03", "04"]), table([1, 2, 3, 4])
    same, mixed = (
        make().partial_fit(first[:120], Y[:120]).partial_fit(later[120:], Y[120:])
        for later in (first, other)
    )
    assert_allclose(mixed.predict_proba(first), same.predict_proba(first), atol=1e-9)


def test_many_levels_in_another_type():
    numbers = np.random.default_rng(0).permutation(100_000)
    assert_array_equal(codes_of(pd.Series(numbers), [f"{k:06}" for k in range(100_000)]), numbers)


@pytest.mark.medium
def test_a_new_group_warns_once_and_a_missing_one_does_not():
    model, misspelt = fit("group", [*"abcd"]), table([*"abcD"])
    for ask in (model.predict_proba, lambda rows: model.effect(rows, "x")):
        with pytest.warns(DataWarning, match="new groups in 'g', not seen in training: 'D'") as got:
            answer = ask(misspelt)
        assert len(got) == 1
        assert_allclose(answer, ask(table([*"abc", None])))


def test_compare_by_group_has_no_note_of_the_groups_that_it_held_out():
    frame = table([*"abcd"]).assign(y=Y)
    study = bc.compare({"mixed": MODELS["group"]()}, frame, Y, cv=GroupKFold(4), groups=CODES)
    assert study.table.note["mixed"] == ""
    assert np.isfinite(study.table.log_loss["mixed"])


@pytest.mark.parametrize(
    "levels",
    [
        MONTHS,
        list(pd.period_range("2024Q1", periods=4, freq="Q-MAR")),
        [span + pd.Timedelta(1) for span in SPANS],
        TIMES,
        UUIDS,
        [day.date() for day in DAYS],
        [day.tz_localize("Europe/Paris") for day in DAYS],
        [Decimal(k) / 10 for k in range(4)],
        list(pd.interval_range(0, 4)),
        list(pd.interval_range(DAYS[0], periods=4)),
        list(pd.interval_range(SPANS[0], periods=4)),
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
@pytest.mark.parametrize("kind", ["factor", "group", "naive"])
def test_levels_of_any_usual_type_are_saved(kind, levels, tmp_path):
    model = fit(kind, levels)
    bc.save(model, tmp_path / "model")
    loaded = bc.load(tmp_path / "model")
    assert loaded._encoder.levels == model._encoder.levels
    assert_array_equal(loaded.predict_proba(table(levels)), model.predict_proba(table(levels)))


def test_arguments_name_a_class_or_a_level_in_either_type():
    frame, labels = table(["01", "02", "03", "04"]), np.array(["0", "1"])[Y]
    exact, other = (
        bc.LogisticRegression("weak", class_weight={key: 3}, random_state=0).fit(frame, labels)
        for key in ("1", 1)
    )
    assert_array_equal(other.coef_, exact.coef_)
    with pytest.raises(ValueError, match="class_weight names one class twice"):
        bc.LogisticRegression(class_weight={1: 2, "1": 3}).fit(frame, labels)
    model = bc.LogisticRegression(inference="ml").fit(frame, labels)
    for ask, arguments in {
        lambda v: model.effect(frame, "g", values=v): (["02", "04"], [2, 4]),
        lambda v: model.summary(reference=v): ("1", 1),
        lambda v: model.explain(frame, label=v): ("0", 0),
    }.items():
        pd.testing.assert_frame_equal(*map(ask, arguments))
    scores = (bc.evaluate(model, frame, y, costs={(y[0], y[1]): 5}).table for y in (labels, Y))
    pd.testing.assert_frame_equal(*scores)
    referred = bc.LogisticRegression(formula="y ~ C(g, reference=3)").fit(frame.assign(y=Y))
    assert list(referred.coef_names_) == ["g[01]", "g[02]", "g[04]"]


@pytest.mark.parametrize("unit", ["D", "us", "ns"])
def test_labels_that_are_dates_are_scored_as_any_others(unit):
    frame, days = table([*"abcd"]), np.array(["2024-01-17", "2024-01-18"], f"M8[{unit}]")[Y]
    scores = (bc.evaluate(bc.NaiveBayes().fit(frame, y), frame, y).table for y in (Y, days))
    pd.testing.assert_frame_equal(*scores)


@pytest.mark.parametrize("make", [bc.LogisticRegression, bc.NaiveBayes])
def test_predictions_depend_neither_on_a_boolean_being_text_nor_on_the_container(make):
    frame = table([*"abab"]).assign(t=CODES == 1)
    model = make(random_state=0).fit(frame, Y)
    expected = model.predict_proba(frame)
    texts = [
        frame.assign(t=np.where(frame.t, true, false))
        for true, false in (("True", "False"), ("true", "false"), ("TRUE", "FALSE"))
    ]
    as_text = make(random_state=0).fit(texts[0], Y)
    for given in (frame, *texts):
        assert_allclose(model.predict_proba(given), expected, atol=1e-12)
        assert_allclose(as_text.predict_proba(given), expected, atol=1e-6)
    for own in (frame, texts[0]):
        for given in (pl.from_pandas(own), pa.table(own), own.to_numpy(dtype=object)):
            found = make(random_state=0).fit(given, Y).predict_proba(given)
            assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_an_id_that_a_float32_has_rounded(kind, dtype):
    frame = pd.DataFrame({"x": X, "g": 20_000_001 + CODES})
    new = pd.DataFrame({"x": [0.0], "g": [20_000_003]}).astype({"g": dtype})
    with pytest.raises(ValueError, match="float32 keeps only 7 digits"):
        MODELS[kind]().fit(frame, Y).predict_proba(new)
    for own in (frame.assign(g=CODES), frame.assign(g=(2**25 + 4 * CODES).astype("float32"))):
        model = MODELS[kind]().fit(own, Y)
        assert_allclose(model.predict_proba(own.astype({"g": dtype})), model.predict_proba(own))


def test_columns_in_another_order_are_within_their_own_ranges():
    frame = pd.DataFrame({"x": X, "year": 2000 + CODES})
    model = bc.LogisticRegression(formula="~ x + year").fit(frame, Y)
    assert_array_equal(model.predict_proba(frame[["year", "x"]]), model.predict_proba(frame))
