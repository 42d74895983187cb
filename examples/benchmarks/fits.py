"""Whole ``fit`` calls beside scikit-learn and glum. A ratio is the peer's seconds over ours."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from datasets import BINARY, MULTICLASS, generated, load
from default_prior import peer
from measure import peak_bytes, timed
from scipy import sparse
from sklearn import gaussian_process, linear_model, naive_bayes, svm
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize, scale

import bayesclf as bc
from bayesclf.kernels import RBF

Rows = Iterator[dict[str, Any]]


def row(data: str, ours: float, theirs: float, **more: Any) -> dict[str, Any]:
    return {"data": data, "ours": ours, "peer": theirs, "ratio": theirs / ours, **more}


def _held_out(name: str, models: Any, split: Any, repeats: int) -> dict[str, Any]:
    """The two models differ, so they agree only in that ours predicts about as well, or better."""
    X, X_test, y, y_test = split
    seconds = [timed(partial(model.fit, X, y), repeats)[0] for model in models]
    mine, theirs = (log_loss(y_test, m.predict_proba(X_test), labels=m.classes_) for m in models)
    assert mine < theirs + 0.1, (name, mine, theirs)
    return row(name, *seconds, **{"log-loss ratio": mine / theirs})


def _default(names: list[str], repeats: int) -> Rows:
    for name in names:
        X, y = load(name)
        split = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
        yield _held_out(name, (bc.LogisticRegression(), peer(X)), split, repeats)


binary, multiclass = partial(_default, BINARY), partial(_default, MULTICLASS)


def many_classes(repeats: int) -> Rows:
    for found in _default(["generated_40", "generated_100"], repeats):
        fit = partial(bc.LogisticRegression().fit, *load(found["data"]))
        yield found | {"our MB": peak_bytes(fit) / 1e6}


def questions(repeats: int) -> Rows:
    """What the command line asks of every fit. Predictions are of up to 1,000 rows."""
    tables = {name: load(name) for name in ("Pima.te", "credit_data", "Caravan", "hpc_data")}
    tables |= {"100,000 by 50": generated(100_000, 50, 2), "100 classes": load("generated_100")}
    bc.LogisticRegression().fit(*load("iris")).check()  # loads modules
    for name, (X, y) in tables.items():
        seconds, model = timed(partial(bc.LogisticRegression().fit, X, y), repeats)
        checking = timed(model.check, repeats)[0]
        yield {
            "data": name,
            "fit": seconds,
            "check": checking,
            "check ratio": checking / seconds,
            "probabilities": timed(partial(model.predict_proba, X[:1000]), repeats)[0],
            "intervals": timed(partial(model.predict_proba_interval, X[:1000]), repeats)[0],
        }


def _objective(model: Any, X: Any, y: Any, loss: Any) -> float:
    w = np.ravel(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    return float(w @ w / 2 + loss(2 * y - 1, X @ w + model.intercept_).sum())


def _against_fastest(
    names: list[str], mine: Any, peers: Any, loss: Any, within: float, repeats: int
) -> Rows:
    """Each peer gets the loosest tolerance that brings it ``within`` of the optimum."""
    for name in names:
        X, y = scale(load(name)[0]), load(name)[1]
        seconds, fitted = timed(partial(mine.fit, X, y), 2 * repeats + 1)
        best, times = _objective(fitted, X, y, loss), {}
        for label, make in peers.items():
            for tol in (1e-3, 1e-4, 1e-6, 1e-8):
                once, model = timed(partial(make(tol, len(y)).fit, X, y), 1)
                if _objective(model, X, y, loss) <= best * (1 + within):
                    times[label] = (
                        timed(partial(model.fit, X, y), repeats)[0]
                        if once < 2 * min(times.values(), default=np.inf)
                        else once
                    )
                    break
                if once > min(times.values(), default=np.inf):
                    break
        yield row(name, seconds, min(times.values()), fastest=min(times, key=times.__getitem__))


def logistic_map(repeats: int) -> Rows:
    from glum import GeneralizedLinearRegressor as Glum

    def solver(name: str, tol: float, n: int) -> Any:
        return linear_model.LogisticRegression(solver=name, tol=tol, max_iter=10_000)

    peers: dict[str, Any] = {
        name: partial(solver, name) for name in ("newton-cholesky", "lbfgs", "newton-cg")
    }
    peers["glum"] = lambda tol, n: Glum(
        family="binomial", alpha=1 / n, l1_ratio=0, gradient_tol=tol
    )
    mine = bc.LogisticRegression(bc.priors.Normal(1.0), inference="map")
    names = ["breast_cancer", "credit_data", "Caravan", "Fertility"]
    return _against_fastest(names, mine, peers, bc.losses.Logistic(), 1e-8, repeats)


def linear_svm(repeats: int) -> Rows:
    """The peers need only come within 1e-3, as LinearSVC penalises its intercept."""
    peers = {
        "LinearSVC": lambda tol, n: svm.LinearSVC(
            loss="hinge", tol=100 * tol, intercept_scaling=3, max_iter=100_000
        ),
        "SVC": lambda tol, n: svm.SVC(kernel="linear", tol=tol),
    }
    names = ["breast_cancer", "credit_data", "cells", "Caravan"]
    return _against_fastest(names, bc.SVM(), peers, bc.losses.Hinge(), 1e-3, repeats)


def text_like(n: int = 800_000, d: int = 47_000, entries: int = 75) -> tuple[Any, Any]:
    """Unit rows over words of Zipf-like frequency, with noisy linear labels."""
    rng = np.random.default_rng(0)
    edges = np.unique(
        np.append(np.arange(0, 60, 4), np.geomspace(60, d, entries - 14).astype(np.int32))
    )
    words = rng.integers(edges[:-1], edges[1:], (n, len(edges) - 1), dtype=np.int32)
    ends = np.arange(n + 1, dtype=np.int32) * words.shape[1]
    X = normalize(
        sparse.csr_array((np.log(2.0 + words).ravel(), words.ravel(), ends), (n, d)), copy=False
    )
    scores = X @ rng.normal(size=d)
    return X, 1 * (scores + 0.2 * rng.normal(size=n) > np.median(scores))


def sparse_svm(repeats: int) -> Rows:
    X, y = text_like()
    bc.SVM().fit(X[:2000], y[:2000])  # compiles
    ours = {}
    for keep_data in (True, False):
        fit = partial(bc.SVM(keep_data=keep_data).fit, X, y)
        seconds, model = timed(fit, repeats)
        ours[keep_data] = seconds, peak_bytes(fit) / (X.data.nbytes + X.indices.nbytes)
    for tol in (1.0, 0.5, 0.2, 0.1, 0.01):
        theirs, rival = timed(partial(svm.LinearSVC(loss="hinge", tol=tol).fit, X, y), 1)
        if _objective(rival, X, y, bc.losses.Hinge()) <= 1.001 * model.diagnostics_.objective:
            break
    if repeats > 1:
        theirs = timed(partial(rival.fit, X, y), repeats)[0]
    for keep_data, (seconds, memory) in ours.items():
        yield row(f"text-like, {keep_data=}", seconds, theirs, tol=tol, extra_memory=memory)


def rbf_svm(repeats: int) -> Rows:
    rng = np.random.default_rng(0)
    y = np.arange(15_000) % 2
    X = rng.normal(size=(15_000, 128)) + 0.235 * y[:, None]
    bc.SVM(kernel=RBF()).fit(X[:100], y[:100])  # compiles
    models = bc.SVM(kernel=RBF(1 / 128)), svm.SVC(gamma=1 / 128)
    (mine, a), (theirs, b) = (
        timed(lambda m=m: m.fit(X, y).decision_function(X), repeats) for m in models
    )
    assert np.abs(a - b).max() < 0.01
    yield row("15,000 by 128, with predictions", mine, theirs)

    X, y = scale(load("lending_club")[0]), load("lending_club")[1]
    models = bc.SVM(10, kernel=RBF(1 / X.shape[1])), svm.SVC(C=10, gamma=1 / X.shape[1])
    (mine, a), (theirs, b) = (timed(partial(m.fit, X, y), repeats) for m in models)
    assert np.abs(a.decision_function(X[:500]) - b.decision_function(X[:500])).max() < 0.01
    yield row("lending_club", mine, theirs)


def process(repeats: int) -> Rows:
    X, y = load("cells")
    kernel = 1.0 * gaussian_process.kernels.RBF(np.sqrt(X.shape[1]))
    models = bc.LogisticRegression(kernel=RBF()), gaussian_process.GaussianProcessClassifier(kernel)
    split = train_test_split(scale(X), y, train_size=1000, random_state=0)
    yield _held_out("cells", models, split, repeats)


def bayes(repeats: int) -> Rows:
    rng = np.random.default_rng(0)
    words, labels = text_like(200_000)
    words.data = np.ceil(words.data * 8)
    cases = {
        "gaussian 500,000 by 50": (
            rng.normal(size=(500_000, 50)),
            rng.integers(3, size=500_000),
            naive_bayes.GaussianNB(),
        ),
        "multinomial 200,000 by 47,000": (words, labels, naive_bayes.MultinomialNB()),
    }
    for name, (X, y, rival) in cases.items():
        mine = bc.NaiveBayes(name.split()[0], concentration=2, inference="map")
        (kept, _), (a, p), (b, q) = (
            timed(lambda m=m, X=X, y=y: m.fit(X, y).predict_proba(X), repeats)
            for m in (mine, clone(mine).set_params(keep_data=False), rival)
        )
        assert np.abs(p - q).max() < 1e-3
        default = bc.NaiveBayes(name.split()[0])
        whole = timed(lambda m=default, X=X, y=y: m.fit(X, y).predict_proba(X), repeats)[0]
        yield row(name, a, b, **{"keep_data=True ratio": b / kept, "posterior ratio": b / whole})


def new_process(repeats: int) -> Rows:
    script = (
        "from {} import LogisticRegression as L; from sklearn.datasets import load_breast_cancer as d;"
        "X, y = d(return_X_y=True); print(*L().fit(X, y).predict_proba(X)[:, 1])"
    )
    commands = (
        [sys.executable, "-W", "ignore", "-c", script.format(m)]
        for m in ("bayesclf", "sklearn.linear_model")
    )
    seconds, printed = zip(
        *(timed(partial(subprocess.check_output, c), repeats) for c in commands), strict=True
    )
    y = load("breast_cancer")[1]
    mine, theirs = (log_loss(y, np.array(text.split(), dtype=float)) for text in printed)
    assert mine < theirs + 0.1
    yield row("breast cancer", *seconds)
