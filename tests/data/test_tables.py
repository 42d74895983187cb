"""Frames, sparse matrices, labels and bad input, as an estimator meets them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpyro import handlers
from scipy import sparse
from sklearn.exceptions import NotFittedError

import bayesclf as bc
from bayesclf._tables.moments import Moments
from bayesclf.errors import DataWarning
from bayesclf.priors import Normal
from tests.cases import TAB, simulated

PEOPLE = {
    "age": [20, 30, None, 50, 41, 35, 62, 28],
    "race": ["white", "black", "other", None, "white", "black", "white", "white"],
    "smokes": [True, False, True, False, False, True, True, False],
}
Y = [0, 1, 0, 1, 1, 0, 1, 0]


def model(**options):
    return bc.LogisticRegression(**{"prior": Normal(1.0), **options})


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).convert_dtypes()]
)
def test_text_and_gaps_become_the_matrix_one_would_write(frame):
    fitted = model(missing="indicate").fit(frame(PEOPLE), Y)
    names = ["age", "age[missing]", "race[other]", "race[white]", "race[missing]", "smokes"]
    assert list(fitted.coef_names_) == names
    age = [20, 30, 35, 50, 41, 35, 62, 28]
    flags = [
        [0, 0, 1, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, 1, 0, 1, 1],
        np.eye(8)[3],
    ]
    by_hand = model().fit(np.column_stack([age, *flags, PEOPLE["smokes"]]), Y)
    np.testing.assert_allclose(fitted.coef_, by_hand.coef_)


def test_category_order_and_numeric_categories():
    X = pd.DataFrame({"size": pd.Categorical(list("SLMSLMSL"), list("XSML")), "ward": [3, 1] * 4})
    names = model(categorical=["ward"]).fit(X, Y).coef_names_
    assert list(names) == ["size[M]", "size[L]", "ward[3]"]


def test_an_unseen_level_is_the_average_level():
    X = pd.DataFrame({"colour": list("aabbbbcc")})
    fitted = model(inference="map").fit(X, Y)
    with pytest.warns(DataWarning, match="'colour'.*'z'"):
        score = fitted.decision_function(pd.DataFrame({"colour": ["z"]}))
    assert score[0] == pytest.approx(fitted.decision_function(X).mean())


def test_columns_are_matched_by_name():
    X, y = simulated()
    X = pd.DataFrame(X, columns=list("abc"))
    fitted = model().fit(X, y)
    np.testing.assert_array_equal(fitted.predict_proba(X[list("cab")]), fitted.predict_proba(X))
    with pytest.raises(ValueError, match=r"missing: 'c'.*not seen in fit: 'd'"):
        fitted.predict(X.rename(columns={"c": "d"}))


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("no", "yes"), (False, True)])
@pytest.mark.parametrize("column", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_labels_come_back_as_given(labels, column):
    y = np.array(labels)[TAB[1]]
    fitted = model().fit(TAB[0], y[:, None] if column else y)
    np.testing.assert_array_equal(fitted.coef_, model().fit(*TAB).coef_)
    np.testing.assert_array_equal(fitted.predict([[0], [1]]), np.array(labels), strict=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_large_sparse_matrix_gives_the_dense_fit(classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((9000, 120), density=0.03, rng=rng)
    y = (X @ rng.normal(size=(120, classes)) + rng.gumbel(size=(9000, classes))).argmax(axis=1)
    thin, thick = model().fit(X, y), model().fit(X.toarray(), y)
    np.testing.assert_allclose(thin.summary(), thick.summary(), atol=1e-6)
    np.testing.assert_allclose(thin.predict_proba(X), thick.predict_proba(X.toarray()), atol=1e-6)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_moments_are_those_of_the_repeated_rows(container):
    X, weights = np.array([[0, 1, 7, -1], [5, 2, 7, 0], [0, 4, 7, 1.0]]), np.array([3, 1, 2])
    found, repeated = Moments.of(container(X), 1.0 * weights), X.repeat(weights, axis=0)
    np.testing.assert_allclose(found.mean, repeated.mean(axis=0))
    np.testing.assert_allclose(found.sd, repeated.std(axis=0))
    np.testing.assert_allclose(found.spread, [5, found.sd[1], 0, found.sd[3]])


def test_a_stray_word_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"'dose'.*row 2 is 'high'"):
        model().fit(pd.DataFrame({"dose": [1, 2.5, "high", 4]}), [0, 1, 0, 1])
    with pytest.warns(DataWarning, match=r"'dose'.*'high'"):
        model().fit(pd.DataFrame({"dose": [*map(str, range(11)), "high"]}), [0, 1] * 6)


GOOD = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [1.0, 0, 1, 0]})


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        (
            {},
            {"X": GOOD.assign(b=[1, np.nan, 1, 0])},
            "'b' has missing values .NaN., first at row 1",
        ),
        ({}, {"X": GOOD.assign(b=["u", "v", None, "v"])}, "'b' has missing values"),
        (
            {},
            {"X": sparse.csr_array([[1, 0], [0, 0], [0, np.inf], [0, 1]])},
            "'x1'.*infinity.*row 2",
        ),
        ({"missing": "impute"}, {"X": GOOD.assign(a=[1, 2, -np.inf, 4])}, "'a' contains infinity"),
        ({}, {"X": GOOD.assign(a=pd.date_range("2020", periods=4))}, "'a' holds datetime"),
        ({}, {"X": GOOD[:0], "y": []}, "no rows"),
        ({}, {"y": [1, 1, 1, 1]}, "only one class"),
        ({}, {"y": [0, 1, 0]}, "4 rows, but y has length 3"),
        ({}, {"y": ["a", "b", np.nan, "a"]}, "y is missing.*row 2"),
        ({}, {"y": [0.1, 0.2, 0.3, 0.4]}, "continuous"),
        ({}, {"sample_weight": [1, -1, 1, 1]}, "negative at row 1"),
        ({"inference": "gibbs"}, {}, "Unknown inference 'gibbs'.*'mcmc'"),
        ({"inference": bc.inference.MAP("adam")}, {}, "Unknown optimizer 'adam'.*'newton'"),
        ({"link": "log"}, {}, "Unknown link 'log'.*'probit'"),
        (
            {"link": "probit", "multiclass": "joint"},
            {"y": [0, 1, 2, 1]},
            "no joint multiclass form",
        ),
        ({"prior": Normal(-1)}, {}, "scale must be a finite number above 0"),
        ({"prior": 1.0}, {}, "prior must be"),
        ({"categorical": ["c"]}, {}, "'c', but the columns are 'a', 'b'"),
        ({"class_weight": {"x": 2}}, {}, "names 'x'"),
    ],
)
def test_bad_input_names_its_cause(options, data, cause):
    estimator = model(**options)
    with pytest.raises(ValueError, match=cause):
        estimator.fit(**{"X": GOOD, "y": [0, 1, 1, 0], **data})
    with pytest.raises(NotFittedError):
        estimator.predict(GOOD)


def test_numbered_columns_are_matched_too():
    X, y = simulated()
    fitted = model().fit(pd.DataFrame(X), y)
    np.testing.assert_allclose(
        fitted.predict_proba(pd.DataFrame(X)[[2, 0, 1]]), fitted.predict_proba(X)
    )


def test_the_program_encodes_a_numeric_category():
    X = 10 + 10 * TAB[0]
    fitted = model(categorical=[0], inference="map").fit(X, TAB[1])
    sites = {"coef": fitted.coef_[0], "intercept": fitted.intercept_[0]}
    trace = handlers.trace(handlers.substitute(fitted.numpyro_model(), sites)).get_trace(X, TAB[1])
    np.testing.assert_allclose(trace["y"]["fn"].probs, fitted.predict_proba(X)[:, 1], atol=1e-6)


def test_one_huge_sparse_column_is_named():
    X, y = simulated()
    with pytest.warns(DataWarning, match="'x1' is so much larger"):
        bc.LogisticRegression("weak").fit(sparse.csr_array(X * [1, 1e4, 1]), y)


def test_a_few_sparse_columns_each_keep_their_own_unit_under_the_default():
    X, y = simulated()
    dense, thin = (
        bc.LogisticRegression().fit(container(X * [1, 1e4, 1]), y).summary()
        for container in (np.array, sparse.csr_array)
    )
    assert np.all(np.abs(thin.estimate - dense.estimate) < 0.02 * dense.sd)
