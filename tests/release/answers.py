"""Each model under each engine, with stated priors, so that the answer is fixed by the mathematics.

``python -m tests.release.answers`` records a release's answers.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import bayesclf as bc
from bayesclf.inference import MAP, VI, Laplace
from bayesclf.kernels import RBF, Linear
from bayesclf.priors import DoubleExponential, Horseshoe, Jeffreys, Normal, StudentT
from tests.release.interface import FOLDER, write
from tests.store.offers import as_json
from tests.store.zoo import program

i = np.arange(90)
X = np.column_stack([np.sin(i), 5 + 3 * np.cos(3 * i), i % 7 == 0])
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(town=np.array(list("pqrs"))[i**2 % 11 % 4])
GAPS = TABLE.assign(a=TABLE.a.where(i % 13 > 0), town=TABLE.town.where(i % 17 > 0))
WIDE = np.sin(np.outer(i[:24] + 1, np.arange(1, 131)) ** 2 / 7)
SCORE = X[:, 0] + X[:, 2] + 1.5 * np.sin(i**2)
y2, y3, TARGET = 1 * (SCORE > 0.2), np.digitize(SCORE, [-0.5, 0.8]), 40 + 3 * SCORE
WEIGHTS = 1.0 + i % 3
STANDARD = Normal(1.5, standardize=True)

ENGINES = {
    "ml": "ml",
    "map": "map",
    "laplace": "laplace",
    "corrected": Laplace(True),
    "tempered": Laplace(True, temperature=0.3),
    "vi": "vi",
    "diagonal": VI("diagonal"),
    "mcmc": "mcmc",
    "exact": "exact",
    "numpyro-map": MAP(backend="numpyro"),
    "numpyro-laplace": Laplace(backend="numpyro"),
}
SMOOTH = "ml map laplace corrected vi mcmc"
Logistic, Regression = bc.LogisticRegression, bc.LinearRegression
BY_NAME = {"a": Normal(0.3, 0.7), "town": Normal(0.5), "town[s]": Normal(2.0), "*": STANDARD}

# name: (estimator, the arguments of fit, engines)
MODELS = {
    "logit": (Logistic(STANDARD), (TABLE, y2), f"{SMOOTH} tempered diagonal numpyro-laplace"),
    "weighted": (Logistic(Normal(1.0), fit_intercept=False), (TABLE, y2, WEIGHTS), SMOOTH),
    "by name": (Logistic(BY_NAME, intercept_prior=STANDARD), (TABLE, y2), "map corrected vi"),
    "imputed": (Logistic(STANDARD, missing="impute"), (GAPS, y2), "map corrected"),
    "sparse": (Logistic(STANDARD), (sparse.csr_array(X), y2), "map corrected"),
    "probit": (Logistic(STANDARD, link="probit"), (X, y2), SMOOTH),
    "cloglog": (Logistic(STANDARD, link="cloglog"), (X, y2), SMOOTH),
    "softmax": (Logistic(STANDARD), (TABLE, y3), f"{SMOOTH} tempered diagonal numpyro-map"),
    "ovr": (Logistic(STANDARD, link="probit"), (X, y3), "map corrected"),
    "wide": (Logistic(Normal(0.3)), (WIDE, y2[:24]), "map corrected vi mcmc"),
    "wide softmax": (Logistic(Normal(0.3)), (WIDE, y3[:24]), "map corrected"),
    "lasso": (Logistic(DoubleExponential(0.3)), (TABLE, y2), "map"),
    "student": (Logistic(StudentT()), (X, y2), "map laplace"),
    "firth": (Logistic(Jeffreys()), (X, y2), "map"),
    "horseshoe": (Logistic(Horseshoe()), (X, y2), "mcmc"),
    "svm": (bc.SVM(), (TABLE, y2), "map vi mcmc"),
    "joint svm": (bc.SVM(standardize=True), (X, y3), "map"),
    "ovo svm": (bc.SVM(multiclass="ovo", probability=True), (X, y3), "map"),
    "squared hinge": (bc.SVM(loss="squared_hinge"), (X, y2), "ml map laplace"),
    "hard margin": (bc.SVM(np.inf), (X, X[:, 0] > 0), "map"),
    "kernel svm": (bc.SVM(kernel=RBF(0.5)), (X, y2), "map"),
    "joint kernel svm": (bc.SVM(kernel=RBF(0.5)), (X, y3), "map"),
    "process": (Logistic(Normal(2.0), kernel=RBF(0.5)), (X, y2), "map corrected vi mcmc"),
    "low rank": (Logistic(Normal(1.0), kernel=RBF(0.5) + Linear(), rank=20), (X, y3), "corrected"),
    "regression": (Regression(STANDARD), (TABLE, TARGET, WEIGHTS), f"{SMOOTH} exact numpyro-map"),
    "known noise": (
        Regression(Normal(2.0, 1.0), noise_scale=3.0, intercept_prior=Normal(5.0, 35.0)),
        (X, TARGET),
        "ml map exact laplace",
    ),
    "wide regression": (Regression(Normal(0.3)), (WIDE, TARGET[:24]), "map exact"),
    "kernel regression": (Regression(Normal(2.0), kernel=RBF(0.5)), (X, TARGET), "map exact"),
    "naive bayes": (bc.NaiveBayes(), (GAPS, y3), "ml map exact"),
    "bernoulli": (bc.NaiveBayes(), (X[:, :1] > 0, y2), "laplace vi mcmc"),
    "coin": (bc.BetaBinomial(2, 3), (7, 10), f"{SMOOTH} exact"),
    "program": (bc.NumPyroClassifier(program), (X, y2), SMOOTH),
}
PAIRS = [
    f"{name}: {engine}" for name, (*_, engines) in MODELS.items() for engine in engines.split()
]


def fitted(pair):
    name, engine = pair.split(": ")
    model, data, _ = MODELS[name]
    return clone(model).set_params(inference=ENGINES[engine], random_state=0).fit(*data)


def answers(pair):
    """Named arrays. For MCMC they are posterior means, beside their Monte Carlo errors."""
    X = MODELS[pair.split(": ")[0]][1][0]
    rows = () if np.isscalar(X) else (X[:4],)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, found = fitted(pair), {}
        is_kernel = hasattr(model, "kernel_")  # its features' signs are arbitrary
        table, diagnostics = model.summary().iloc[: 0 if is_kernel else 12], model.diagnostics_
        found["names"], found["estimate"], found["sd"] = table.index, table.estimate, table.sd
        if hasattr(model, "predict_latent"):
            found["score"], found["score sd"] = model.predict_latent(*rows)
        if diagnostics.ess is not None:
            found["ess"] = diagnostics.ess
            return {key: _array(values) for key, values in found.items()}
        found["objective"] = diagnostics.objective
        for method in ("predict_proba", "predict_proba_interval", "predict_interval"):
            if hasattr(model, method):
                found[method] = getattr(model, method)(*rows)
        if hasattr(model, "log_evidence") and diagnostics.engine in ("laplace", "exact"):
            found |= {} if "ovr" in pair else {"evidence": model.log_evidence().value}
        if hasattr(model, "margin_"):
            found["margin"] = model.margin_
    return {key: _array(values) for key, values in found.items()}


def _array(values):
    array = np.asarray(values)
    return array if array.dtype.kind == "f" else array.astype(str)


if __name__ == "__main__":
    record = {pair: as_json(answers(pair)) for pair in PAIRS}
    write(FOLDER / f"answers-{bc.__version__}.json", {"answers": record})
