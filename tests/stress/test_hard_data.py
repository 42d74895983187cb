"""Every estimator and engine on hard data: the right answer, or a message that names the cause."""

import itertools
import re
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from statsmodels.discrete.discrete_model import Logit

import bayesclf as bc
from bayesclf.inference import VI
from bayesclf.kernels import RBF
from bayesclf.priors import DoubleExponential, Jeffreys, Normal

MESSAGES = (ValueError, ConvergenceWarning, *(getattr(bc.errors, n) for n in bc.errors.__all__))


@dataclass
class Case:
    """``truth`` is each class's probability on the rows ``new``. ``cause`` matches a fair message."""

    X: object
    y: object
    new: object
    truth: object
    cause: str
    within: float | None = 0.1  # the mean error allowed in a probability, where the data fix it


def binary(p):
    return np.column_stack([1 - p, p])


def plain(n=150):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(n, 3)), rng.normal(size=(100, 3))
    return (
        X,
        1 * (2 * X[:, 0] + rng.logistic(size=n) > 0),
        new,
        binary(special.expit(2 * new[:, 0])),
    )


def separated():
    X, _, new, _ = plain()
    return Case(X, 1 * (X[:, 0] > 0), new, binary(1.0 * (new[:, 0] > 0)), "separated", within=0.16)


def collinear():
    X, y, new, truth = plain()
    X, new = (np.column_stack([rows, rows[:, 1] - 2 * rows[:, 2]]) for rows in (X, new))
    return Case(X, y, new, truth, "'x1', 'x2', 'x3' are constant or linearly dependent")


def one_positive():
    X, _, new, _ = plain(10_000)
    return Case(
        X,
        1 * (np.arange(10_000) == 5),
        new,
        binary(np.full(100, 1e-4)),
        "These draws may not",
        within=None,
    )


def fifty_classes():
    rng, y = np.random.default_rng(0), np.arange(200) % 50
    height, turn = np.linspace(-0.98, 0.98, 50), 2.4 * np.arange(50)
    radius = np.sqrt(1 - height**2)  # on a sphere, so that a plane can cut off each class
    centres = 3 * np.column_stack([height, radius * np.cos(turn), radius * np.sin(turn)])
    X, new = (centres[rows] + rng.normal(0, 0.15, (len(rows), 3)) for rows in (y, y[:50]))
    return Case(
        X,
        y,
        new,
        np.eye(50),
        "separated|describes 2 classes|196 parameters|mixed badly",
        within=None,
    )


def wide():
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    X, new = rng.normal(size=(2, 20, 20_000)) + np.outer(2 * y - 1, rng.normal(0, 0.5, 20_000))
    return Case(X, y, new, binary(y), "20,00[12]|80,001|separated|this many rows", None)


def rescaled(unit):
    X, y, new, truth = plain()
    return Case(
        X * unit, y, new * unit, truth, "[Rr]escale any very large column|scale the columns"
    )


def opposite_labels():
    X, y, new, _ = plain()
    return Case(np.vstack([X, X]), np.append(y, 1 - y), new, np.full((100, 2), 0.5), "^$", 0.02)


def many_levels(repeats):
    X, y, new, truth = plain(100_000 * repeats)
    towns = np.char.add("town ", (np.arange(len(y)) % 100_000).astype(str))
    X, new = (pd.DataFrame({"x": rows[:, 0], "town": towns[: len(rows)]}) for rows in (X, new))
    cause = "99,999|100,00[013]|200,003|over 3,000 columns|kernel SVM on|dense matrix"
    cause += "|this many rows|by .town"
    return Case(X, y, new.assign(town="elsewhere"), truth, cause)


CASES = {
    "separated": separated,
    "collinear": collinear,
    "one positive": one_positive,
    "50 classes": fifty_classes,
    "wide": wide,
    "1e150": lambda: rescaled(1e150),
    "1e-150": lambda: rescaled(1e-150),
    "opposite labels": opposite_labels,
    "100,000 levels": lambda: many_levels(2),
    "an identifier": lambda: many_levels(1),
}


@cache
def case(name):
    return CASES[name]()


def program(X, y=None):
    import numpyro
    import numpyro.distributions as dist

    slopes = numpyro.sample("slopes", dist.Normal(0, 2).expand([X.shape[1]]).to_event(1))
    logits = numpyro.sample("intercept", dist.Normal(0, 10)) + X @ slopes
    numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)


ENGINES = ("auto", "ml", "map", "laplace", "vi", "mcmc")
MODELS = {
    **{f"logistic {e}": bc.LogisticRegression(inference=e) for e in ENGINES},
    **{f"naive bayes {e}": bc.NaiveBayes(inference=e) for e in ENGINES},
    **{f"regression {e}": bc.LinearRegression(inference=e) for e in ENGINES},
    **{f"program {e}": bc.NumPyroClassifier(program, inference=e) for e in ENGINES[1:]},
    **{f"svm {e}": bc.SVM(standardize=True, inference=e) for e in ("ml", "map", "vi", "mcmc")},
    "raw svm": bc.SVM(),
    "raw ridge": bc.LogisticRegression(Normal(1.0)),
    "squared hinge": bc.SVM(loss="squared_hinge", standardize=True),
    "diagonal vi": bc.LogisticRegression(inference=VI("diagonal")),
    "probit": bc.LogisticRegression(link="probit"),
    "lasso": bc.LogisticRegression(DoubleExponential(2.0, standardize=True)),
    "firth": bc.LogisticRegression(Jeffreys(), inference="map"),
    "kernel svm": bc.SVM(10.0, kernel=RBF()),
    "gaussian process": bc.LogisticRegression(kernel=RBF()),
    "perceptron": bc.Perceptron(max_iter=300),
    "structured": bc.StructuredSVM(bc.structures.Multiclass()),
}


# Their penalty is in the user's units, so on tiny values the right answer ignores the columns.
IN_RAW_UNITS = "raw|structured|program (?!ml)"
COMPILED = "(bayes|regression) (laplace|vi|mcmc)|program|svm mcmc|firth"
LONG = "levels: logistic ml|50 classes: firth|positive: program vi"
MISFITS = "50 classes.*regression|positive.*structured"  # a number is no class; no intercept


# These have no optimum, and say so. All that the data fix is the accuracy on the training rows.
ENDLESS = {"opposite labels: perceptron": 0.5, "an identifier: logistic ml": 1.0}

# Every other pair must answer, with no message.
MAY_SPEAK = (
    r": perceptron|identifier|(separated|collinear|50 classes|wide|levels): \w+ ml|collinear: firth"
    "|50 classes: (program|logistic (laplace|mcmc)|svm (vi|mcmc))|positive: svm mcmc|"
    "1e150: (raw svm|program|structured)"
    f"|(wide|levels).*({COMPILED})"
    "|levels: (structured|kernel svm|regression auto|(logistic|svm) (vi|mcmc))"
)


# One case for each solver's path, beside the defaults on every case. .ci/full runs the whole cross.
QUICK = (
    "(separated|collinear|wide|1e150|1e-150|labels): (logistic (auto|ml)|naive bayes auto|svm map)"
    "|collinear: (lasso|raw|squared|diagonal|probit|kernel|gaussian|perceptron|structured)"
    "|(separated|wide): (logistic (vi|mcmc)|regression auto)"
)
MEDIUM = (
    "(positive|classes|levels|identifier): (logistic auto|naive bayes auto|svm map)"
    "|separated: (program (ml|laplace)|firth|svm mcmc)|1e150: (logistic|regression (auto|ml|map))"
)


def pairs():
    tiers = {QUICK: [], MEDIUM: [pytest.mark.medium], LONG: [pytest.mark.long]}
    for data_name, name in itertools.product(CASES, MODELS):
        label = f"{data_name}: {name}"
        marks = next((m for p, m in tiers.items() if re.search(p, label)), [pytest.mark.slow])
        if not re.search(MISFITS, label):
            yield pytest.param(data_name, name, id=label, marks=marks)


def score(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


@pytest.mark.filterwarnings("ignore:Column 'town' has levels not seen")
@pytest.mark.parametrize(("data_name", "name"), list(pairs()))
def test_a_right_answer_or_its_cause(data_name, name):
    """A warning must be fair, and does not excuse a wrong answer. Only an error gives none."""
    data, model = case(data_name), clone(MODELS[name]).set_params(random_state=0)
    scores, errors = None, []
    with warnings.catch_warnings(record=True) as caught:
        for category in MESSAGES:
            if issubclass(category, Warning):
                warnings.simplefilter("always", category)
        warnings.filterwarnings("ignore", "Column 'town' has levels not seen")
        warnings.filterwarnings("error", ".* can take hours")  # and it would
        if name == "kernel svm":  # so would its 100,000 rows of an identifier
            warnings.filterwarnings("error", ".* like an identifier")
        try:
            scores = score(model.fit(data.X, data.y), data.new)
        except MESSAGES as error:
            errors.append(error)
    messages = [w.message for w in caught if issubclass(w.category, MESSAGES)] + errors
    if messages:
        assert re.search(MAY_SPEAK, f"{data_name}: {name}"), messages
        cause = "not separated|" * (name == "perceptron") + data.cause
        assert re.search(cause, str(messages[0])), messages
    if not errors:
        assert_right(data_name, name, model, scores)


def assert_right(data_name, name, model, scores):
    data = case(data_name)
    assert np.isfinite(scores).all()
    if accuracy := ENDLESS.get(f"{data_name}: {name}"):
        assert model.score(data.X, data.y) == accuracy
        return
    if (data_name, name) == ("100,000 levels", "logistic ml"):
        # With an effect for each pair of rows, ML's slope is twice the conditional estimate, which
        # is a logit on the differences within the pairs whose labels differ (Andersen 1973).
        dx, dy = (np.subtract(*np.split(np.asarray(own, float), 2)) for own in (data.X.x, data.y))
        conditional = Logit(dy[dy != 0] > 0, dx[dy != 0]).fit(disp=0).params[0]
        assert model.coef_[0, 0] == pytest.approx(2 * conditional, rel=1e-3)
        assert not model.diagnostics_.converged  # the other pairs' effects are infinite
        return
    if data_name == "1e-150" and re.match(IN_RAW_UNITS, name):
        assert name == "structured" or np.ptp(scores) < 1e-6
        return
    if hasattr(model, "predict_proba") and data.within:
        assert np.abs(model.predict_proba(data.new) - data.truth).max(axis=1).mean() < data.within
    # Under ML, a class of one row has no spread, and so no chance anywhere else.
    if data_name == "one positive" and hasattr(model, "predict_proba") and name != "naive bayes ml":
        assert (
            0.1 < model.predict_proba(data.new)[:, 1].mean() / 1e-4 < 10
        )  # all that one case says
    clear = data.truth.max(axis=1) > 0.85
    if clear.any():
        labels = scores > 0.5 if is_regressor(model) else model.predict(data.new)
        # A perceptron that runs out of steps says so, and need only be well on its way.
        least = 0.25 if (data_name, name) == ("50 classes", "perceptron") else 0.9
        assert np.mean(labels[clear] == data.truth.argmax(axis=1)[clear]) >= least
    elif name != "structured":  # nothing tells the rows apart; a posterior mean has sampling error
        assert np.ptp(scores) < 0.1


@pytest.mark.parametrize(
    "name", ["logistic auto", "probit", "naive bayes auto", "gaussian process"]
)
@pytest.mark.filterwarnings("ignore:Column .* far outside")
def test_a_row_that_overflows_is_right_or_named(name):
    X, y, *_ = plain()
    model, ordinary = (clone(MODELS[name]).fit(X * unit, y) for unit in (1e-150, 1))
    try:
        proba = model.predict_proba([[0, 0, 0], [1e5, 0, 0]])
    except ValueError as error:
        assert str(error).startswith("Row 1 is so far")  # noqa: PT017
    else:
        # So far out, the answer has reached its limit along the column.
        expected = ordinary.predict_proba([[0, 0, 0], [1e12, 0, 0]])
        np.testing.assert_allclose(proba, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["naive bayes auto", "kernel svm"])
@pytest.mark.parametrize("unit", [1e-165, 1e165])
def test_a_column_that_cannot_be_squared_is_refused(name, unit):
    X, y, *_ = plain()
    with pytest.raises(ValueError, match=r"square.*Rescale"):
        clone(MODELS[name]).fit(X * [unit, 1, 1], y)
