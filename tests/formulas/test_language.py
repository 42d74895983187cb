"""A formula's matrix, against patsy and against columns worked out by hand."""

import datetime
import re
import zlib

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from scipy import sparse

from bayesclf._store.format3 import RECORDS, SETTINGS
from bayesclf._store.values import Reader, Writer
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.table import read_table
from bayesclf._tables.training_rows import TrainingRows
from bayesclf.errors import DataWarning

rng = np.random.default_rng(0)
N = 240
FRAME = pd.DataFrame(
    {
        "y": rng.integers(2, size=N),
        "age": rng.uniform(1, 9, N),
        "x": rng.normal(size=N),
        "a": rng.choice(list("pqr"), N),
        "b": rng.choice(list("uv"), N),
        "c": rng.choice(list("klm"), N),
        "n": rng.integers(1, 4, N),
    }
)


def encoded(encoder, frame):
    return encoder.transform(read_table(frame))


def encode(text, frame=FRAME, weights=None, missing="error", categorical=None):
    formula = Formula.read(text)
    y = None if formula.left else np.zeros(len(frame))
    rows = TrainingRows.read(read_table(frame), y, weights, formula, missing)
    return rows.by_formula(categorical, formula.intercept)


def names(text, frame=FRAME, **options):
    return list(encode(text, frame, **options)[0].names)


def fixed(text, frame=FRAME):
    encoder, matrix = encode(text, frame)
    return np.column_stack([np.ones((len(frame), 1 * encoder.intercept)), matrix])[
        :, : len(encoder.names) + encoder.intercept
    ]


def assert_is_a_basis_of(ours, theirs):
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@pytest.mark.parametrize(
    "text",
    [
        *("1", "a", "0 + a", "a - 1", "-1 + a + b", "0 + x + a", "0 + a + 1", "a:b", "0 + a:b"),
        *("a*b", "a/b", "a/b/c", "(a + b)/c", "a/(b + c)", "x:a", "x + x:a", "a/x", "a*b*c - a:b"),
        *("a:b:c", "a + a:b:c", "a:b + b:c", "x:a + a:b", "(a + b + c)**2", "a*x*age", "x:a:b"),
        *("a + b:c*x", "C(n)*x", "0 + c + a:b", "a + (b - a)", "x + x:a:b", "a*b - a"),
    ],
)
def test_the_columns_span_what_patsys_do_and_are_independent(text):
    assert_is_a_basis_of(fixed(text), np.asarray(patsy.dmatrix(text, FRAME)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ x:b + a + x", "a[q] a[r] x x:b[v]"),
        ("~ b*a", "b[v] a[q] a[r] b[v]:a[q] b[v]:a[r]"),
        ("b/a", "b[v] b[u]:a[q] b[v]:a[q] b[u]:a[r] b[v]:a[r]"),
        ("0 + b + a", "b[u] b[v] a[q] a[r]"),
        ("C(n) + C(a, reference='q')", "n[2] n[3] a[p] a[r]"),
        ("C(n, reference=3)", "n[1] n[2]"),
        ("n + C(n):x", "n n[1]:x n[2]:x n[3]:x"),
        ("b + C(b)", "b[v]"),
        ("I( age ^ 2.0 ) + I((age)**2) + log(age)", "I(age**2) log(age)"),
        ("y ~ (. - a - b - c - n)^2", "age x age:x"),
        ("y ~ . - a - c", "age x b[v] n"),
        ("y ~ . + (1 | a/c) + offset(log(age)) + offset(x)", "age x b[v] n"),
    ],
)
def test_names_and_their_order(text, expected):
    assert names(text) == expected.split()


def test_odd_names_arrays_and_declared_factors():
    frame = FRAME.rename(columns={"age": "body mass", "x": "Sepal.Länge", "n": "年齢"})
    found = names("y ~ `body mass` + Sepal.Länge + 年齢 + log(`body mass`)", frame)
    assert found == ["body mass", "Sepal.Länge", "年齢", "log(`body mass`)"]
    array = FRAME[["y", "x", "n"]].to_numpy()
    assert names("x0 ~ .", array, categorical=[2]) == ["x1", "x2[2]", "x2[3]"]
    assert names("x0 ~ .", sparse.csr_array(array)) == ["x1", "x2"]
    assert names("flag", FRAME.assign(flag=FRAME.x > 0)) == ["flag"]
    wide = pd.DataFrame(np.ones((3, 1500))).add_prefix("v")
    assert names(" + ".join(wide.columns), wide) == list(wide.columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(-x**2)", lambda d: -(d.x**2)),
        ("I(2^-x^2)", lambda d: 2 ** -(d.x**2)),
        ("I(1e-3*x - age/2/n - (x - .5))", lambda d: d.x / 1000 - d.age / 2 / d.n - d.x + 0.5),
        ("log1p(sqrt(abs(x) + exp(age)))", lambda d: np.log1p(np.sqrt(abs(d.x) + np.exp(d.age)))),
        ("I(center(log(age))**2)", lambda d: (np.log(d.age) - np.log(d.age).mean()) ** 2),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std(ddof=1)),
    ],
)
def test_arithmetic_and_its_name_mean_the_same(text, expected):
    encoder, matrix = encode(text)
    np.testing.assert_allclose(matrix[:, 0], expected(FRAME))
    np.testing.assert_allclose(encoded(encoder, FRAME[5:8]), matrix[5:8])
    np.testing.assert_allclose(encode(encoder.names[0])[1], matrix)


def test_scale_counts_a_weight_as_repeats():
    repeated = FRAME.x.repeat(FRAME.n)
    found = encode("scale(x)", weights=FRAME.n)[1][:, 0]
    np.testing.assert_allclose(found, (FRAME.x - repeated.mean()) / repeated.std())


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("y ~ x + agee", "agee", "no column 'agee'. Did you mean 'age'"),
        ("y ~ . - Age", "Age", "Did you mean 'age'"),
        ("yy ~ x", "yy", "Did you mean 'y'"),
        ("y ~ lgo(x)", "lgo", "no function 'lgo'. Did you mean 'log'"),
        ("y ~ factor(n)", "factor", "Write C(x)"),
        ("cbind(y, n) ~ x", "cbind", "p(successes, trials)"),
        ("y ~ I(__import__('os'))", "__import__", "no function '__import__'"),
        ("y ~ log(age + x", "(age", "never closed"),
        ("y ~ x + age)", ")", "never opened"),
        ("y ~ `age", "`", "never closed"),
        ("y ~ x age", "age", "cannot have 'age'"),
        ("y ~ x > 0", ">", "goes inside I()"),
        ("y ~ I(0 < x < 1)", "< 1", "multiply them"),
        ("y ~ I(x > 0 & n > 1)", "&", "multiply them"),
        ("y ~ I(a == 'pp')", "'pp'", "no level 'pp' in the training rows. Did you mean 'p'"),
        ("y ~ I(a > 'p')", "'p'", "by == or !="),
        ("y ~ I(a > 1)", "a >", "is a factor"),
        ("y ~ x ~ age", "~ age", "cannot have '~'"),
        ("y ~ log(x)", "log", f"at row {(FRAME.x < 0).argmax()}, where x is -"),
        ("y ~ I(1/(n - 1))", "/", "is inf at row"),
        ("y ~ age**2", "**", "write I(age**2)"),
        ("y ~ age^2", "^", "write I(age**2)"),
        ("y ~ 2*x", "2", "is not a term"),
        ("y ~ log(age, 2)", "log", "takes 1"),
        ("y ~ log(a)", "a)", "is a factor"),
        ("y ~ log(C(n))", "C", "makes a factor"),
        ("y ~ 'x'", "'x'", "back-quotes"),
        ("y ~ x + I(y*2)", "y*2", "cannot be a predictor"),
        ("y ~ C(a, reference='z')", "'z'", "no level 'z'"),
        ("y ~ C(a, ref='p')", "ref", "no argument of C()"),
        ("y ~ 0", "0", "nothing to fit"),
        ("y ~ x + 1 | a", "|", "goes in brackets"),
        ("y ~ (1 | a + b)", "+", "crossed groups"),
        ("y ~ (0 | a)", "|", "no effect"),
        ("y ~ (1 | a) + (x|a)", "a)$", "'1' twice"),
        ("y ~ (1 | a:b) + (1 | b:a)", "a)$", "'1' twice"),
        ("y ~ (s(x) | a)", "s(x)", "s(x, by=g)"),
        ("y ~ s(x)*a", "s(x)", "s(x, by=f)"),
        ("y ~ s(a)", "a)", "is a factor"),
        ("~ s(y)", "y", "2 distinct"),
        ("y ~ s(x, k=2)", "2", "at least 3"),
        ("y ~ s(x, k=4.5)", "4.5", "whole number"),
        ("y ~ s(x) + s(x, k=5)", "s(x, k", "twice"),
        ("y ~ x - offset(age)", "offset", "cannot be taken away"),
        ("p(n, 2) ~ x", "p", "3 successes in only 2 trials"),
        ("p(age, 10) ~ x", "age", "must be whole"),
    ],
)
def test_an_error_points_at_its_place(text, place, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        encode(text)
    _, shown, caret = str(caught.value).split("\n")
    assert shown.strip() == text
    assert (shown + "$")[caret.index("^") :].startswith(place)


@pytest.mark.parametrize("text", ["", "y ~", "y ~ x +", "(" * 999 + "x" + ")" * 999, 3, "1 ~ x"])
def test_what_is_no_formula_is_refused(text):
    with pytest.raises(ValueError, match=r"too soon|too deeply|must be None or text|must name"):
        encode(text)


def test_new_rows_need_only_the_columns_used_and_are_checked():
    frame = FRAME.assign(day=pd.Timestamp("2020-01-01"), blank=np.nan, things=[[1]] * N)
    encoder, matrix = encode("y ~ log(age) + a", frame)
    new = pl.DataFrame({"a": list(FRAME.a[:3]), "age": list(FRAME.age[:3])})
    np.testing.assert_array_equal(encoded(encoder, new), matrix[:3])
    with pytest.raises(ValueError, match="no column 'age'"):
        encoded(encoder, FRAME[["a"]])
    with pytest.raises(ValueError, match="at row 1, where age is -2"):
        encoded(encoder, pd.DataFrame({"a": "p", "age": [1, -2]}))


def test_an_unseen_level_is_the_average_one():
    encoder, matrix = encode("0 + a")
    with pytest.warns(DataWarning, match="not seen in training"):
        np.testing.assert_allclose(
            encoded(encoder, pd.DataFrame({"a": ["z"]}))[0], matrix.mean(axis=0)
        )


def test_a_gap_is_filled_before_any_function_and_has_one_indicator():
    frame = FRAME.assign(age=FRAME.age.mask(FRAME.index == 3), b=FRAME.b.mask(FRAME.index == 4))
    encoder, matrix = encode("age + log(age) + b", frame, missing="indicate")
    assert encoder.names == ("age", "age[missing]", "log(age)", "b[v]", "b[missing]")
    np.testing.assert_allclose(matrix[3, :3], [frame.age.median(), 1, np.log(frame.age.median())])


def test_levels_that_lie_within_one_parent_leave_no_dependent_columns():
    frame = FRAME.assign(inner=FRAME.a + FRAME.b)
    assert_is_a_basis_of(fixed("a/inner", frame), pd.get_dummies(frame.inner).to_numpy(float))


def test_very_many_indicators_are_sparse():
    frame = pd.DataFrame({"f": np.arange(20_000) % 300, "x": np.arange(20_000.0)})
    _, matrix = encode("0 + C(f) + x", frame)
    assert matrix.format == "csr"
    np.testing.assert_array_equal(matrix @ np.append(np.arange(300), 1), frame.f + frame.x)


def test_groups_and_offsets_lie_where_the_encoder_says():
    text = "y ~ x + (b | a/n) + (0 + x + age || c) + offset(x) + offset(-0.5*age)"
    encoder, matrix = encode(text)
    outer, inner, slopes = encoder.groups
    assert [(g.name, g.effects, g.correlated) for g in encoder.groups] == [
        ("a", ("1", "b[v]"), True),
        ("a:n", ("1", "b[v]"), True),
        ("c", ("x", "age"), False),
    ]
    assert (outer.levels, inner.levels[:4]) == (("p", "q", "r"), ("p:1", "p:2", "p:3", "q:1"))
    found = np.array(inner.levels)[matrix[:, inner.code].astype(int)]
    assert list(found) == list(FRAME.a + ":" + FRAME.n.astype(str))
    np.testing.assert_array_equal(matrix[:, outer.start + 1], FRAME.b == "v")
    np.testing.assert_array_equal(matrix[:, slopes.start : slopes.start + 2], FRAME[["x", "age"]])
    np.testing.assert_allclose(matrix[:, encoder.offset], FRAME.x - FRAME.age / 2)
    new = encoded(encoder, FRAME[:3].assign(a=["q", "new", None], n=2.0))
    assert new[:, outer.code].tolist() == [1, -2 - zlib.crc32(b"new"), -1]
    assert new[:, inner.code].tolist() == [4, -2 - zlib.crc32(b"new:2"), -1]


def test_any_column_is_a_group_and_gaps_follow_missing():
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(N)]
    assert encode("(1 | day)", FRAME.assign(day=days))[0].groups[0].levels == tuple(days)
    frame, weights = FRAME.assign(a=FRAME.a.mask(FRAME.index.isin([5, 12]))), FRAME.index > 0
    with pytest.raises(ValueError, match=r"'a' has missing values .* row 5"):
        encode("(1 | a)", frame, weights)
    with pytest.warns(DataWarning, match="Dropped 2 of 240"):
        assert len(encode("(1 | a)", frame, missing="drop")[1]) == N - 2
    encoder, matrix = encode("(1 | a)", frame, weights, "indicate")
    (group,) = encoder.groups
    assert group.levels[3:] == ("(missing, row 5)", "(missing, row 12)")
    assert matrix[[4, 11], group.code].tolist() == [3, 4]
    assert encoded(encoder, frame)[5, group.code] == -1


@pytest.mark.parametrize(
    ("text", "same", "hidden"),
    [
        ("s(age)", "age", ["s(age) slope"]),
        ("age + s(age)", "age", []),
        ("scale(age) + s(age)", "age", []),
        ("s(age, by=b)", "age*b", ["s(age):b[u] slope", "s(age):b[v] slope"]),
        ("s(age, by=b) + s(age)", "age*b", ["s(age) slope", "s(age):b[v] slope"]),
        ("age:b + s(age, by=b)", "age*b", []),
        ("s(age, by=x)", "x + x:age", ["s(age):x intercept", "s(age):x slope"]),
    ],
)
def test_a_smooths_straight_line_is_there_once(text, same, hidden):
    encoder, _ = encode(text)
    assert list(encoder.names[len(encoder.names) - encoder.n_hidden :]) == hidden
    assert_is_a_basis_of(fixed(text), np.asarray(patsy.dmatrix(same, FRAME)))


def test_smooths_lie_where_the_encoder_says_and_survive_a_file():
    encoder, matrix = encode("y ~ s(log(age), k=5) + s(x, by=b) + (x | a:n) + offset(scale(x))")
    plain, first, second = encoder.smooths
    assert (plain.name, plain.by, plain.k, first.name) == ("s(log(age))", None, 5, "s(x):b[u]")
    np.testing.assert_allclose(matrix[:, plain.x], np.log(FRAME.age))
    np.testing.assert_array_equal(matrix[:, second.x], FRAME.x)
    np.testing.assert_array_equal(matrix[:, second.by], FRAME.b == "v")
    written = (writer := Writer(SETTINGS, RECORDS)).write(encoder)
    loaded = Reader(SETTINGS, RECORDS, writer.arrays.__getitem__, []).read(written)
    np.testing.assert_array_equal(encoded(loaded, FRAME), matrix)
