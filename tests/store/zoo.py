"""One small fitted model of every kind, and its predictions.

``python -m tests.store.zoo`` writes the fixtures of the current format: each model without its rows,
and with them as ``NAME.rows.bclf``. Those of a released format are never written again.
"""

import contextlib
import functools
import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import bayesclf as bc
from bayesclf import kernels as k
from bayesclf._cli import main
from bayesclf._linear.factors import matrix_free, plan
from bayesclf._store.archive import FORMAT
from bayesclf.inference import MCMC, VI, Laplace
from bayesclf.priors import DoubleExponential, HalfNormal, Horseshoe, Jeffreys, Normal, StudentT
from bayesclf.structures import Chain, Multiclass
from tests.store.offers import as_json, offers, program_densities

i = np.arange(18)
X = np.column_stack([np.sin(i), np.cos(3 * i)])
WIDE = np.sin(np.outer(i + 1, np.arange(1, 111)) ** 2 / 7)
TABLE = pd.DataFrame(
    {
        "age": np.where(i == 4, np.nan, 40 + 9 * X[:, 0]),
        "town": list("abc") * 6,
        "ill": i % 4 < 2,
        "n": i % 3,
        "u": i % 2,
        "v": i % 5,
    }
)
LEVELS = sparse.eye_array(420, format="csr")[np.arange(430) % 420]
STEPS = np.sin(np.outer(np.arange(150), [1.0, 2.7])) > 0
WORDS = ["abcde"[j % 5 :] + "xy"[j % 2] for j in i]
y2 = np.where(X[:, 0] + np.sin(5 * i) > 0, "yes", "no")
y3 = (i + (X[:, 0] > 0)) % 3
TARGET = X @ [2, 1] + np.sin(7 * i)
FAMILIES = {"n": "poisson", "u": "multinomial", "v": "multinomial"}
SHORT = MCMC(draws=8, chains=2)


def program(X, y=None):
    import numpyro
    import numpyro.distributions as dist

    numpyro.sample("y", dist.Bernoulli(logits=numpyro.sample("w", dist.Normal()) * X[:, 0]), obs=y)


def letters(a, b):
    return len(set(a) & set(b))


class Root(bc.losses.MarginLoss):
    def __init__(self, width=1.0):
        self.width = width

    def of_margin(self, margin, xp=np):
        return xp.sqrt(self.width + margin**2) - margin


# name: (estimator, X, y, the user's code)
ZOO = {
    "coin": (bc.BetaBinomial(2, 3), [1, 0, 1], None),
    "coin_mcmc": (bc.BetaBinomial(inference=SHORT), [1, 0, 1], None),
    "logistic": (bc.LogisticRegression({"town": Normal(0.5)}, missing="indicate"), TABLE, y2),
    "logistic_ml": (bc.LogisticRegression(inference="ml", link="cloglog"), X, y2),
    "softmax_vi": (bc.LogisticRegression(inference=VI("diagonal")), X, y3),
    "softmax_mcmc": (bc.LogisticRegression(inference=SHORT, intercept_prior=Normal(2.0)), X, y3),
    "tempered": (
        bc.LogisticRegression(inference=Laplace(True)),
        sparse.csr_array(X),
        y2,
    ),
    "wide": (bc.LogisticRegression(), WIDE, y2),
    "student": (bc.LogisticRegression(StudentT(), inference="laplace"), X, y3),
    "lasso": (bc.LogisticRegression(DoubleExponential()), X, y2),
    "ovr": (bc.LogisticRegression(link="probit"), X, y3),
    "svm": (bc.SVM(probability=True), X, y3),
    "hard": (bc.SVM(np.inf), X, X[:, 0] > 0),
    "ovo": (bc.SVM(multiclass="ovo", kernel=k.RBF(), probability=True), X, y3),
    "dag": (bc.LossClassifier("squared", multiclass="dag"), X, y3),
    "process": (bc.LogisticRegression(kernel=k.RBF().on([0]) + "auto" * k.Linear() ** 2), X, y2),
    "precomputed": (bc.LogisticRegression(kernel=k.Precomputed()), k.RBF(1.0)(X), y2),
    "naive_bayes": (bc.NaiveBayes(FAMILIES), TABLE, y3),
    "naive_bayes_map": (
        bc.NaiveBayes(FAMILIES, inference="map", class_prior={"no": 0.4, "yes": 0.6}),
        TABLE,
        y2,
    ),
    "regression": (bc.LinearRegression(), X, TARGET),
    "regression_mcmc": (bc.LinearRegression(inference=SHORT, noise_scale=1.0), X, TARGET),
    "perceptron": (bc.Perceptron(max_iter=5), X, y3),
    "chain": (bc.StructuredSVM(Chain()), list(X.reshape(6, 3, 2)), y2.reshape(6, 3)),
    "multiclass": (bc.StructuredSVM(Multiclass()), TABLE[["town", "n"]], y3),
    "program": (bc.NumPyroClassifier(program, inference=SHORT), X, y2, program),
    "strings": (bc.SVM(kernel=k.Pairwise(letters)), WORDS, y2, letters),
    "own_loss": (bc.LossClassifier(Root(2.0)), X, y2, Root),
    "kernel_svm": (bc.SVM(kernel=k.RBF()), X, y2),
    "joint_kernel_svm": (bc.SVM(kernel=k.RBF(1.0)), X, y3),
    "low_rank": (bc.LogisticRegression(Normal(2.0), kernel=k.RBF(1.0), rank=5), X, y3),
    "factors": (bc.LogisticRegression(missing="indicate"), TABLE, y3),
    "imputed": (bc.LogisticRegression(missing="impute", random_state=0), TABLE, y2),
    "imputed_ml": (bc.LinearRegression(missing="impute", inference="ml"), TABLE, TARGET),
    "firth": (bc.LogisticRegression(Jeffreys(), inference="map"), X, y2),
    "horseshoe": (bc.LogisticRegression(Horseshoe(), inference=MCMC(8, 8, 2)), X, y2),
    "wide_mcmc": (bc.LogisticRegression(Normal(0.2), inference=SHORT), WIDE, y2),
    "wide_regression": (bc.LinearRegression(), WIDE, TARGET),
    "regression_ml": (bc.LinearRegression(inference="ml"), X, 50 + 9 * TARGET),
    "regression_map": (bc.LinearRegression(StudentT(loc=1.0), inference="map"), X, 50 + TARGET),
    "regression_laplace": (bc.LinearRegression(inference="laplace"), X, 50 + 9 * TARGET),
    "regression_known": (
        bc.LinearRegression(Normal(3.0, 1.0), noise_scale=2.0, intercept_prior=Normal(9.0, 40.0)),
        X,
        50 + TARGET,
    ),
    "regression_kernel": (bc.LinearRegression(kernel=k.RBF()), X, TARGET),
    "naive_bayes_vi": (bc.NaiveBayes(inference=VI("diagonal", max_iter=5)), X[:, :1] > 0, y2),
    "levels": (bc.LogisticRegression(Normal(1.0)), LEVELS, np.resize(y2, 430)),
    "two_levels": (bc.LogisticRegression(), TABLE[["ill", "n"]].astype({"ill": str}), y2),
    "no_intercept": (bc.LogisticRegression(fit_intercept=False), TABLE[["town", "n"]], y2),
    "sharpened": (bc.LogisticRegression("weak", inference=Laplace(True)), X, y2),
    "formula": (
        bc.LogisticRegression(
            missing="indicate", formula="~ scale(age) + C(town, reference='b') * u + log1p(v)"
        ),
        TABLE,
        y2,
    ),
    "groups": (
        bc.LogisticRegression(
            inference=SHORT,
            missing="indicate",
            formula="~ s(v, k=4) + offset(u) + (1 + u | town)",
            scale_prior={"town": HalfNormal(1.0)},
        ),
        TABLE,
        y2,
    ),
    "groups_vi": (bc.LogisticRegression(inference="vi", formula="~ 1 + (1 | u)"), TABLE, y2),
    "groups_ml": (bc.LinearRegression(inference="ml", formula="~ u + (1 | v)"), TABLE, TARGET),
    "ordinal": (bc.OrdinalRegression(inference="map", order=[2, 0, 1]), X, y3),
    "additive": (bc.AdditiveClassifier(interactions=[("age", "town")]), TABLE, y3),
    "additive_rules": (bc.AdditiveClassifier(), STEPS, STEPS[:, 0] ^ STEPS[:, 1]),
    "adjusted": (bc.LogisticRegression(link="probit"), X, y2),
    "by_class": (bc.LogisticRegression(), X, y3),
    "drawn": (bc.LogisticRegression(), X, y3),
    "hinge_offset": (bc.LossClassifier("hinge", formula="~ v + offset(u)"), TABLE, y2),
    "ordinal_kernel": (bc.OrdinalRegression(kernel=k.RBF(1.0)), X, y3),
    "kernel_groups": (
        bc.LogisticRegression(inference="laplace", kernel=k.RBF(1.0), formula="~ v + (1 | town)"),
        TABLE,
        y2,
    ),
    "regression_horseshoe": (bc.LinearRegression(Horseshoe(), inference=MCMC(8, 8, 2)), X, TARGET),
    "regression_updated": (bc.LinearRegression(formula="~ town / C(v) + offset(u)"), TABLE, TARGET),
    "ordinal_updated": (bc.OrdinalRegression(), X, y3),
    "program_map": (bc.NumPyroClassifier(program, inference="map"), X, y2, program),
}
# Their fits need JAX, and so take seconds.
COMPILED = {
    *("coin_mcmc", "student", "own_loss", "firth", "horseshoe", "naive_bayes_vi"),
    *("regression_mcmc", "regression_map", "regression_laplace", "program", "program_map"),
    "regression_horseshoe",
}


def marked(names, mark=pytest.mark.medium):
    return [pytest.param(name, marks=[mark] * (name in COMPILED)) for name in names]


def has_rows(name):
    return not name.endswith("_updated")


@functools.cache
def fitted(name):
    model, X, y, *_ = ZOO[name]
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        if name == "drawn":
            stack.enter_context(mock.patch.object(plan, "MOST_DENSE", 0))
            stack.enter_context(mock.patch.object(matrix_free, "_MOST_FORMED", 0))
        warnings.simplefilter("ignore")
        model = clone(model).set_params(random_state=0)
        if not has_rows(name):
            return model.fit(X[:12], y[:12]).partial_fit(X[12:], y[12:])
        model.fit(X, y)
    return model.with_prevalence(0.1) if name == "adjusted" else model


def answers(name, model, summary=True):
    rows = () if ZOO[name][2] is None else (ZOO[name][1][:3],)
    methods = [
        "predict",
        "predict_proba",
        "decision_function",
        "predict_latent",
        "predict_interval",
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = {m: np.asarray(getattr(model, m)(*rows)) for m in methods if hasattr(model, m)}
        if summary and hasattr(model, "summary"):
            found["summary"] = model.summary().iloc[:6, :4].to_numpy()
    return found


def prices(folder):
    """A table as a German spreadsheet saves it, whose conventions ``bayesclf fit`` must keep."""
    cells = zip(40 + 9 * X[:, 0], 1000 + 600 * X[:, 1], TABLE.town, y2, strict=True)
    lines = [f"{a:.1f}%;{b:.2f};{c};{d}".replace(".", ",") for a, b, c, d in cells]
    (path := folder / "prices.csv").write_text("\n".join(["rate;price;town;sold", *lines, ""]))
    return path


def write_fixtures(folder):
    for name in ZOO:
        model = fitted(name)
        for path, rows in ((folder / f"{name}.bclf", False), (folder / f"{name}.rows.bclf", True)):
            if not path.exists() and (not rows or has_rows(name)):
                bc.save(model, path, keep_data=rows)
    expected = {}
    for path in sorted(folder.glob("*.bclf")):
        _, X, y, *code = ZOO[path.name.split(".")[0]]
        model = bc.load(path, *code)
        program = as_json(program_densities(model, X, y))
        expected[path.stem] = {"offers": as_json(offers(model, X, y)), "program": program}
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    (folder / "offers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    (command := folder / "command").mkdir()
    table, model = str(prices(command)), str(command / "prices.bclf")
    main(["fit", table, "--target", "sold", "--out", model])
    with open(command / "predicted.csv", "w") as file, contextlib.redirect_stdout(file):
        main(["predict", model, table])


if __name__ == "__main__":
    (folder := Path(__file__).parent / f"format{FORMAT}").mkdir()
    write_fixtures(folder)
