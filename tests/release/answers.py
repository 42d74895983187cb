"""Each model under each engine, with stated priors, so that the answer is fixed by the mathematics.

``python -m tests.release.answers COMMIT`` records a release's answers.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import bayesclf as bc
from bayesclf.inference import MAP, ML, VI, Laplace
from bayesclf.kernels import RBF, Linear
from bayesclf.priors import DoubleExponential, HalfNormal, Horseshoe, Jeffreys, Normal, StudentT
from tests.release.interface import FOLDER, write
from tests.store.offers import as_json, released_rows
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
    "vi": "vi",
    "diagonal": VI("diagonal"),
    "mcmc": "mcmc",
    "exact": "exact",
    "numpyro-map": MAP(backend="numpyro"),
    "numpyro-laplace": Laplace(backend="numpyro"),
}
BY_LAPLACE = {"ml": ML(), "map": MAP(), "laplace": Laplace(), "corrected": Laplace(True)}
SMOOTH = "ml map laplace corrected vi mcmc"
Logistic, Regression = bc.LogisticRegression, bc.LinearRegression
BY_NAME = {"a": Normal(0.3, 0.7), "town": Normal(0.5), "town[s]": Normal(2.0), "*": STANDARD}

# name: (estimator, the arguments of fit, engines)
MODELS = {
    "logit": (Logistic(STANDARD), (TABLE, y2), f"{SMOOTH} diagonal numpyro-laplace"),
    "weighted": (Logistic(Normal(1.0), fit_intercept=False), (TABLE, y2, WEIGHTS), SMOOTH),
    "by name": (Logistic(BY_NAME, intercept_prior=STANDARD), (TABLE, y2), "map corrected vi"),
    "imputed": (Logistic(STANDARD, missing="indicate"), (GAPS, y2), "map corrected"),
    "sparse": (Logistic(STANDARD), (sparse.csr_array(X), y2), "map corrected"),
    "probit": (Logistic(STANDARD, link="probit"), (X, y2), SMOOTH),
    "cloglog": (Logistic(STANDARD, link="cloglog"), (X, y2), SMOOTH),
    "softmax": (Logistic(STANDARD), (TABLE, y3), f"{SMOOTH} diagonal numpyro-map"),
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

j = np.arange(240)
SITE, RATER, DOSE = j % 12, j * 7 % 11 % 5, np.sin(1.7 * j)
LATENT = DOSE + np.sin(SITE**2) * (1.2 + DOSE) + np.cos(RATER**3) + 1.6 * np.sin(j**2)
TRIAL = pd.DataFrame(
    {
        "dose": DOSE,
        "age": 50 + 12 * np.cos(5.3 * j),
        "arm": np.array(list("pqr"))[j**2 % 7 % 3],
        "site": SITE,
        "rater": RATER,
        "exposure": np.cos(2.9 * j) / 2,
    }
)
LATENT += np.sin(TRIAL.age.to_numpy() / 4) + TRIAL.exposure.to_numpy()
z2, z3, AMOUNT = 1 * (LATENT > 0), np.digitize(LATENT, [-1, 1]), 20 + 4 * LATENT
z4 = np.digitize(LATENT, [-1.5, 0, 1.2])
Ordinal, FIXED = bc.OrdinalRegression, "dose * arm + log(age)"
EVERY = "ml map laplace corrected vi mcmc"


def by(kind, terms, y, engines=EVERY, *weights, prior=STANDARD, **options):
    model = kind(prior, formula=f"~ {terms}", scale_prior=HalfNormal(1.5), **options)
    return model, (TRIAL, y, *weights), engines


# The first release had none of these.
MODELS |= {
    "formula": by(Logistic, FIXED, z2),
    "formula softmax": by(Logistic, FIXED, z3, "ml map corrected"),
    "formula regression": by(Regression, FIXED, AMOUNT, "ml map exact"),
    "offset": by(Logistic, "dose + arm + offset(exposure)", z2),
    "offset cloglog": by(Logistic, "dose + offset(exposure)", z2, "ml map vi", link="cloglog"),
    "offset student": by(Logistic, "dose + offset(exposure)", z2, "map", prior=StudentT()),
    "offset regression": by(Regression, "dose + offset(exposure)", AMOUNT, "ml map mcmc"),
    "groups": by(Logistic, "dose + (1 | site)", z2, f"{EVERY} diagonal"),
    "groups weighted": by(Logistic, "dose + (1 | site)", z2, "ml map vi", 1.0 + j % 5 % 2),
    "groups slopes": by(Logistic, "dose + (1 + dose | site)", z2),
    "groups crossed": by(Logistic, "dose + offset(exposure) + (1 | site) + (1 | rater)", z2),
    "groups softmax": by(Logistic, "dose + (1 | site)", z3),
    "groups regression": by(Regression, "dose + (1 + dose || site)", AMOUNT),
    "smooth": by(Logistic, "s(age) + dose", z2),
    "smooth by": by(Logistic, "s(age, k=6, by=arm) + (1 | site)", z2, "map vi"),
    "smooth regression": by(Regression, "s(age) + dose", AMOUNT),
    "ordinal": (Ordinal(STANDARD), (TRIAL[["dose", "age", "arm"]], z4), EVERY),
    "ordinal probit": by(Ordinal, "dose + offset(exposure)", z4, "ml vi", link="probit"),
    "ordinal cutpoints": by(Ordinal, "dose", z4, "map vi", intercept_prior=Normal(2.0)),
    "ordinal groups": by(Ordinal, "dose + (1 | site)", z4),
}
PAIRS = [
    f"{name}: {engine}" for name, (*_, engines) in MODELS.items() for engine in engines.split()
]


def fitted(pair):
    name, engine = pair.split(": ")
    model, data, _ = MODELS[name]
    model = clone(model).set_params(inference=ENGINES[engine], random_state=0)
    if engine in BY_LAPLACE and "|" in (getattr(model, "formula", None) or ""):
        engine = clone(BY_LAPLACE[engine])
        if "nodes" in engine.get_params():  # the releases had only the one
            model.set_params(inference=engine.set_params(nodes=1))
    return model.fit(*data)


def answers(pair):
    """Named arrays. For MCMC they are posterior means, beside their Monte Carlo errors."""
    X = MODELS[pair.split(": ")[0]][1][0]
    rows = () if np.isscalar(X) else (X[:4],)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, found = fitted(pair), {}
        is_kernel = hasattr(model, "kernel_")  # its features' signs are arbitrary
        table, diagnostics = released_rows(model.summary()), model.diagnostics_
        table = table.iloc[: 0 if is_kernel else 12]
        found["names"], found["estimate"], found["sd"] = table.index, table.estimate, table.sd
        if "|" in (getattr(model, "formula", None) or ""):
            effects = model.group_effects().iloc[:6]
            found["effect"], found["effect sd"] = effects.estimate, effects.sd
            rows = (rows[0].assign(site=[0, 1, 2, 99]),)  # the last is a new level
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
    write(FOLDER / f"answers-{sys.argv[1]}.json", {"answers": record})
