"""Input that contradicts what a fit assumes gets a warning, and each library's types read alike."""

import warnings

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
import xarray as xr
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesclf as bc
from bayesclf.errors import DataWarning
from bayesclf.kernels import RBF, Linear, Sum
from tests.cases import rdataset

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=200), "b": rng.normal(100, 20, 200).round()})
y = pd.Series(1 * (X.a > 0), name="y")
MODELS = [
    bc.LogisticRegression("weak"),
    bc.LogisticRegression(formula="~ a + b"),
    bc.SVM(kernel=RBF()),
    bc.AdditiveClassifier(),
    bc.OrdinalRegression("weak"),
    bc.LinearRegression(),
    bc.NaiveBayes(),
    bc.Perceptron(max_iter=5),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: type(m).__name__)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@each_model
def test_labels_in_another_order(model):
    with pytest.warns(DataWarning, match=r"y has the index of X in another order.*y\.loc"):
        found = (
            (model := clone(model).set_params(random_state=0)).fit(X.sort_values("b"), y).predict(X)
        )
    np.testing.assert_allclose(found, model.fit(X.sort_values("b"), y.to_numpy()).predict(X))
    with pytest.warns(DataWarning, match="sample_weight has the index"):
        clone(model).fit(X, y, pd.Series(1, X.index[::-1]))


@pytest.mark.parametrize("model", MODELS[:-1], ids=lambda m: type(m).__name__)
def test_weights_that_are_not_counts(model):
    survey = rng.uniform(500, 1500, 200)
    for weights in (np.full(200, 1 / 20), survey):
        with pytest.warns(DataWarning, match=r"Weights count as rows.*weighting=.sampling"):
            clone(model).fit(X, np.arange(200) % 2, weights)
    for weights in (survey.round(), survey / survey.mean()):
        clone(model).fit(X, np.arange(200) % 2, weights)


@each_model
def test_values_far_from_the_others(model):
    fitted = clone(model).fit(X, y)
    with pytest.warns(DataWarning, match="'b' is 99,999 at row 2, far outside"):
        fitted.predict(X[:3].assign(b=[100, 100, 99_999]))
    with pytest.warns(DataWarning, match="'b' is 99,999,999 at row 7"):
        clone(model).fit(X.assign(b=X.b.mask(X.index == 7, 99_999_999)), y)


def test_class_weights_and_imputation_are_noted():
    table = bc.LogisticRegression(class_weight="balanced").fit(X, X.b > 130).summary()
    assert "sandwich covariance" in str(table)
    table = (
        bc.LogisticRegression(missing="indicate").fit(X.assign(b=X.b.mask(X.b > 120)), y).summary()
    )
    assert "that biases the other columns' effects: use missing='impute'" in str(table)


@pytest.mark.parametrize(
    "model", [MODELS[0], *MODELS[2:4], *MODELS[6:]], ids=lambda m: type(m).__name__
)
def test_a_declared_order_that_is_not_the_one_used(model):
    labels = pd.Categorical.from_codes(y, ["control", "case"])
    with pytest.warns(DataWarning, match="describes 'control' against 'case'"):
        clone(model).fit(X, labels)


def test_a_linear_kernel_on_raw_columns():
    births = rdataset("MASS", "birthwt")
    rows = births[["age", "lwt", "smoke", "ht"]]
    model = bc.LogisticRegression(
        kernel=Sum([RBF().on([0]), Linear().on([1, 2, 3])], weights="auto")
    )
    with pytest.warns(DataWarning, match="Standardise"):
        model.fit(rows, births.low)
    rows = (rows - rows.mean()) / rows.std()
    assert model.fit(rows, births.low).effect(rows, "ht").lower.item() > 0


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_guessed_family_skips_a_cell_that_it_cannot_take(form):
    rows, bad = form([[0.0, 1], [1, 0], [1, 1], [0, 0]]), 2 if form is np.array else -2
    model, new = bc.NaiveBayes().fit(rows, [0, 1, 1, 0]), form([[bad, 1.0]])
    with pytest.warns(DataWarning, match="guessed"):
        found = model.predict_proba(new)
    np.testing.assert_allclose(found, model.predict_proba(form([[np.nan, 1]])))
    assert new[0, 0] == bad
    with pytest.raises(ValueError, match="bernoulli"):
        bc.NaiveBayes("bernoulli").fit(rows, [0, 1, 1, 0]).predict(new)


TWIN = X.assign(
    ward=pd.Categorical(np.arange(200) % 3 * 7), town=pd.Categorical(list("qp") * 100, list("qp"))
)
TEXT = np.where(y, "yes", "no")


@pytest.mark.parametrize(
    "model", [bc.LogisticRegression(), bc.NaiveBayes(), bc.LogisticRegression(formula="~ .")]
)
@pytest.mark.parametrize(
    ("rows", "twin", "labels"),
    [
        (pa.table(TWIN), TWIN, pa.array(TEXT).dictionary_encode()),
        (
            pa.table(TWIN).to_pandas(types_mapper=pd.ArrowDtype),
            TWIN,
            pd.Series(TEXT, dtype="string[pyarrow]"),
        ),
        (TWIN[["town"]].to_numpy(str).astype("T"), TWIN[["town"]].to_numpy(str), TEXT.astype("T")),
        (xr.DataArray(X.to_numpy()), X.to_numpy(), xr.DataArray(TEXT)),
        (X.set_axis(["aval", "chunks"], axis=1), X, TEXT),
    ],
    ids=["arrow", "arrow in pandas", "strings", "xarray", "names"],
)
@pytest.mark.filterwarnings("ignore:y declares")
def test_other_libraries_types_are_as_their_twins(model, rows, twin, labels):
    expected = clone(model).fit(twin, TEXT).predict_proba(twin)
    np.testing.assert_allclose(clone(model).fit(rows, labels).predict_proba(rows), expected)
    if not isinstance(model, bc.NaiveBayes):
        assert bc.compare(model, rows, labels, cv=2, repeats=1, inference="auto").best == "auto"


def test_dask_with_text_labels_and_a_column_named_chunks():
    import dask.dataframe as dd

    expected = bc.LogisticRegression("weak").fit(X, TEXT).coef_
    found = bc.LogisticRegression("weak").fit(da.from_array(X.to_numpy(), 50), pd.Series(TEXT))
    np.testing.assert_allclose(found.coef_, expected, rtol=1e-4)
    frame = dd.from_pandas(X.rename(columns={"b": "chunks"}).assign(y=y), 2)
    np.testing.assert_allclose(
        found.fit(frame[["a", "chunks"]], frame.y).coef_, expected, rtol=1e-4
    )


@pytest.mark.medium
def test_parallel_studies_follow_the_settings_and_keep_their_own_warnings():
    scaled = make_pipeline(
        StandardScaler(), make_column_transformer(("passthrough", ["a"])), bc.LogisticRegression()
    )
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config("threading"):
        one, two = (
            bc.compare(scaled, X, y, inference=["ml", "map"], n_jobs=n, repeats=1).table
            for n in (1, 2)
        )
    pd.testing.assert_frame_equal(*(table.drop(columns="fit_seconds") for table in (one, two)))
    assert (one.log_loss.notna().all(), "separated" in one.note["ml"], one.note["map"]) == (
        True,
        True,
        "",
    )


@pytest.mark.parametrize("name", ["credit_data", "mlc_churn", "cells"])
def test_ordinary_tables_stay_quiet(name):
    frame = rdataset("modeldata", name).select_dtypes("number").dropna()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        bc.NaiveBayes("gaussian").fit(frame[::2], np.arange(len(frame[::2])) % 2).predict(
            frame[1::2]
        )
