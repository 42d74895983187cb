"""On a real cluster of two worker processes, bound to the loopback address."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bayesclf as bc
from bayesclf._tables.partitions import Partitions
from bayesclf.errors import SeparationWarning, UnsupportedError
from bayesclf.priors import Flat, Normal, StudentT
from tests.cases import simulated
from tests.estimators.test_updating import outcomes

# Left alone, distributed may look for its own address by pointing a socket at a public one.
LOOPBACK = "import distributed.utils\ndistributed.utils._get_ip = lambda *a, **k: '127.0.0.1'\n"


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distributed.utils, "_get_ip", lambda *args, **kwargs: "127.0.0.1")
        options = {
            "n_workers": 2,
            "threads_per_worker": 1,
            "preload": [LOOPBACK],
            "silence_logs": 50,
        }
        with (
            distributed.LocalCluster(
                host="127.0.0.1", dashboard_address=None, **options
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Sorted by label and level, so that no one partition sees them all."""
    X, y = simulated(1200, 3, classes=3)
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("parquet")
    frame = pd.DataFrame(
        {
            "a": X[:, 0] * 50 + 1e4,
            "b": X[:, 1],
            "flag": 1 * (X[:, 2] > 0),
            "visits": rng.poisson(2, 1200),
        }
    )
    frame = frame.assign(
        town=rng.choice(list("pqrs"), 1200), w=rng.integers(0, 3, 1200), y=np.array(list("xyz"))[y]
    )
    frame = frame.sort_values(["y", "town"], ascending=False, ignore_index=True)
    for k, (start, stop) in enumerate([(0, 50), (50, 50), (50, 700), (700, 1200)]):
        frame[start:stop].to_parquet(folder / f"{k}.parquet")
    return frame, dd.read_parquet(folder)


COLUMNS = ["a", "b", "flag", "visits", "town"]


@pytest.mark.medium
@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(class_weight="balanced"),
        bc.LogisticRegression(inference="ml"),
        bc.LogisticRegression({"b": Normal(0.1), "*": Normal(1.0)}, inference="map"),
        bc.LogisticRegression(Normal(1.0, standardize=True), inference="laplace"),
        bc.NaiveBayes(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:class_weight counts")
def test_parquet_files_give_the_in_memory_answer(model, table, client):
    results = []
    for rows in table:
        model.fit(rows[COLUMNS], rows["y"], rows["w"])
        results.append(
            (model.summary(), model.predict_proba(rows[COLUMNS]), model.predict(rows[COLUMNS]))
        )
    (summary, proba, labels), lazy = results
    pd.testing.assert_frame_equal(lazy[0], summary, rtol=1e-6)
    assert isinstance(lazy[1], da.Array)
    np.testing.assert_allclose(lazy[1].compute(), proba, atol=1e-8)
    np.testing.assert_array_equal(lazy[2].compute(), labels)


def assert_as_in_memory(model, frame, given):
    """``given`` takes the arguments of ``fit`` from a frame."""
    lazy = given(dd.from_pandas(frame.reset_index(drop=True), 3))
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    found, answers = model.fit(*lazy).summary(), getattr(model, method)(lazy[0]).compute()
    expected = model.fit(*given(frame)).summary()
    assert np.all(np.abs(found.estimate - expected.estimate) < 1e-3 * expected.sd)
    np.testing.assert_allclose(found.sd, expected.sd, rtol=0.01)
    np.testing.assert_allclose(answers, getattr(model, method)(given(frame)[0]), atol=1e-4)


@pytest.mark.parametrize("inference", ["auto", "ml", "map"])
@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        (bc.LogisticRegression, "yes"),
        (bc.OrdinalRegression, "grade"),
        (bc.LinearRegression, "amount"),
    ],
)
def test_a_formula_with_an_offset(kind, outcome, inference):
    model = kind(formula=f"{outcome} ~ a + b * town + offset(o)", inference=inference)
    with dask.config.set(scheduler="synchronous"):
        assert_as_in_memory(model, outcomes().sort_values([outcome, "town"]), lambda own: (own,))


@pytest.mark.medium
@pytest.mark.parametrize(
    ("model", "outcome"),
    [(bc.OrdinalRegression(link="probit"), "named"), (bc.LinearRegression("weak"), "amount")],
)
def test_ordered_classes_and_numbers_on_a_cluster(model, outcome, client):
    frame = outcomes().assign(w=np.arange(2400) % 3)
    frame["named"] = pd.Categorical.from_codes(frame.grade, ["low", "mid", "high", "top"], True)
    assert_as_in_memory(model, frame, lambda own: (own[["a", "town"]], own[outcome], own.w))


def test_a_regression_on_arrays_is_least_squares():
    frame = outcomes(300)
    X, y = da.from_array(frame[["a", "b"]].to_numpy(), (70, 2)), frame.amount.to_numpy()
    with dask.config.set(scheduler="synchronous"):
        found = bc.LinearRegression(Flat()).fit(X, y).summary().iloc[:3]
    peer = smf.ols("amount ~ a + b", frame).fit()
    np.testing.assert_allclose(found[["lower", "upper"]], peer.conf_int(), rtol=1e-8)


@pytest.mark.medium
def test_a_worker_lost_in_mid_fit(client, monkeypatch):
    X, y = simulated(2000)
    fold, passes, victim = Partitions.fold, [], next(iter(client.nthreads()))
    before = set(client.run(os.getpid).values())

    def sabotaged(self, combine):
        passes.append(None)
        if len(passes) == 5:  # it dies while this pass is under way
            client.run(
                lambda: __import__("threading").Timer(0.02, os._exit, [1]).start(), workers=[victim]
            )
        return fold(self, combine)

    monkeypatch.setattr(Partitions, "fold", sabotaged)
    spread = bc.LogisticRegression(link="probit").fit(da.from_array(X, (300, 2)), y)
    np.testing.assert_allclose(
        spread.summary(), bc.LogisticRegression(link="probit").fit(X, y).summary(), rtol=1e-6
    )
    client.wait_for_workers(2, timeout=120)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.slow
def test_separation_is_found_across_partitions(client):
    X = simulated(200)[0]
    with pytest.warns(SeparationWarning, match="by 'x1'"):
        bc.LogisticRegression(inference="ml").fit(da.from_array(X, (50, 3)), X[:, 1] > 0)


@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(inference="mcmc"),
        bc.LogisticRegression(StudentT()),
        bc.LogisticRegression(missing="impute"),
        bc.LogisticRegression(kernel=bc.kernels.RBF()),
        bc.SVM(),
        bc.LinearRegression(inference="mcmc"),
        bc.Perceptron(),
    ],
    ids=repr,
)
def test_what_needs_all_rows_is_refused(model, client):
    X, y = simulated()
    with pytest.raises(UnsupportedError, match="all rows in one place"):
        model.fit(da.from_array(X, (20, 3)), y)


def test_compare_on_joblibs_dask_backend(client):
    def scores():
        return bc.compare(
            bc.LogisticRegression(), *simulated(), inference=["map", "auto"], repeats=1
        ).table.log_loss

    with joblib.parallel_config("dask"):
        spread = scores()
    np.testing.assert_allclose(spread, scores())


def test_many_rows_take_few_passes_to_the_in_memory_answer(monkeypatch):
    X, y = simulated(200_000, 3)
    monkeypatch.setattr("bayesclf._linear.models.data._SAMPLED_CELLS", 60_000)
    fold, passes = Partitions.fold, []
    monkeypatch.setattr(Partitions, "fold", lambda *args: passes.append(1) or fold(*args))
    with dask.config.set(scheduler="synchronous"):
        found = bc.LogisticRegression().fit(da.from_array(X, (50_000, 3)), y).summary()
    expected = bc.LogisticRegression().fit(X, y).summary()
    assert len(passes) <= 13
    assert np.all(np.abs(found.estimate - expected.estimate) < 1e-3 * expected.sd)
    np.testing.assert_allclose(found.sd, expected.sd, rtol=1e-4)
