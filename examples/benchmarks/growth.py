"""Time and memory at ten times the size, and beyond the memory of a Dask cluster."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from measure import peak_bytes, timed
from sklearn.base import clone

import bayesclf as bc
from bayesclf.kernels import RBF

MODELS = {
    "default": bc.LogisticRegression(),
    "MAP": bc.LogisticRegression(bc.priors.Normal(1.0), inference="map"),
    "SVM": bc.SVM(),
    "naive Bayes": bc.NaiveBayes(),
    "VI": bc.LogisticRegression(bc.priors.Normal(1.0), inference="vi"),
    "MCMC": bc.LogisticRegression(bc.priors.Normal(1.0), inference="mcmc", random_state=0),
    "RBF SVM": bc.SVM(kernel=RBF()),
    "GP": bc.LogisticRegression(kernel=RBF()),
}


def data(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[Any, Any]:
    truth = np.random.default_rng(0).normal(size=(columns, classes))
    rng = np.random.default_rng(seed + 1)
    X = rng.normal(size=(rows, columns))
    return X, np.argmax(X @ truth / np.sqrt(columns) + rng.gumbel(size=(rows, classes)), axis=1)


def tenfold(repeats: int) -> Iterator[dict[str, Any]]:
    """From 5,000 rows, or 500 under a kernel, with 10 columns and 2 classes."""
    for name, model in MODELS.items():
        n = 5000 if getattr(model, "kernel", None) is None else 500
        sizes = {
            "usual": (n, 10, 2),
            "rows": (10 * n, 10, 2),
            "columns": (n, 100, 2),
            "classes": (n, 10, 20),
        }
        row: dict[str, Any] = {"data": name}
        for label, size in sizes.items():
            fit = partial(model.fit, *data(*size))
            row[f"{label} s"], row[f"{label} MB"] = timed(fit, repeats)[0], peak_bytes(fit) / 1e6
        yield row


def cluster(repeats: int) -> Iterator[dict[str, Any]]:
    """1.6 GB of Parquet files, on two workers that may each use 700 MB."""
    import dask.dataframe as dd
    from distributed import Client

    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "700MB", "silence_logs": 50}
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(host="127.0.0.1", dashboard_address=None, **options),
    ):
        for part in range(100):
            X, y = data(40_000, 50, 2, part)
            frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
            frame.to_parquet(f"{folder}/{part}.parquet", compression=None, use_dictionary=False)
        table = dd.read_parquet(folder)
        X, y = table.drop(columns="y"), table["y"]
        sample = data(20_000, 50, 2, seed=100)
        new = pd.DataFrame(sample[0]).add_prefix("x")
        for name in ("naive Bayes", "MAP", "default"):
            seconds, model = timed(partial(MODELS[name].fit, X, y), repeats)
            proba = model.predict_proba(new)
            in_memory = clone(model).fit(*data(200_000, 50, 2, seed=101)).predict_proba(sample[0])
            assert np.abs(proba - in_memory).mean() < 0.02  # the smaller fit's sampling error
            yield {"data": name, "seconds": seconds}


def more_groups(repeats: int) -> Iterator[dict[str, Any]]:
    """A varying intercept, with 20 rows in each group."""
    for engine in ("ml", "vi", "mcmc"):
        model = bc.LogisticRegression(formula="y ~ x + (1 | g)", inference=engine, random_state=0)
        row: dict[str, Any] = {"data": engine}
        for count in (100, 1000):
            rng, g = np.random.default_rng(0), np.arange(20 * count) % count
            x = rng.normal(size=len(g))
            y = x + rng.normal(size=count)[g] + rng.logistic(size=len(g)) > 0
            fit = partial(model.fit, pd.DataFrame({"y": y, "x": x, "g": g}))
            row[f"{count} s"], row[f"{count} MB"] = timed(fit, repeats)[0], peak_bytes(fit) / 1e6
        yield row
