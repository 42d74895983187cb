import pickle

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesclf as bc
from bayesclf.inference import MCMC
from bayesclf.priors import Normal
from tests.cases import simulated


def logistic_program(X, y=None):
    w = numpyro.sample("w", dist.Normal(0, 1).expand([X.shape[1] + 1]).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=jnp.dot(X, w[1:]) + w[0]), obs=y)


class BinaryProgram(bc.NumPyroClassifier):
    """Tells the checks what only the program knows."""

    def __repr__(self):
        return "BinaryProgram()"  # a function's address would give each worker other test names

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def exemptions(estimator):
    if isinstance(estimator, bc.OrdinalRegression):
        return {"check_classifiers_classes": "text labels need their order stated"}
    sampled = isinstance(getattr(estimator, "inference", None), MCMC)
    if not (
        sampled or isinstance(estimator, bc.Perceptron) or getattr(estimator, "probability", 0)
    ):
        return {}
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "equal only up to Monte Carlo error")


QUICK = [bc.SVM(), bc.NaiveBayes(), bc.LinearRegression(), bc.LogisticRegression()]
SLOW = [
    bc.SVM(loss="squared_hinge", probability=True),
    bc.LossClassifier("shifted_logistic", multiclass="dag"),
    bc.Perceptron(max_iter=500),
    bc.NaiveBayes(inference="map"),
    bc.LinearRegression(Normal(10.0), inference="map"),
    bc.LogisticRegression(Normal(1.0), inference="map"),
    bc.LogisticRegression(link="probit", inference="laplace", missing="impute"),
    bc.SVM(kernel=bc.kernels.RBF()),
    bc.LogisticRegression(kernel=bc.kernels.RBF()),
    bc.LinearRegression(kernel=bc.kernels.RBF()),
    bc.SVM(multiclass="ovo", probability=True),
    bc.LossClassifier(),
    bc.OrdinalRegression(),
    bc.AdditiveClassifier(),
    bc.LogisticRegression(bc.priors.DoubleExponential()),
    bc.LogisticRegression(inference="ml"),
    bc.LogisticRegression(inference="vi"),
    bc.LogisticRegression(inference=MCMC(draws=100)),
    BinaryProgram(logistic_program, inference="map"),
]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(QUICK, expected_failed_checks=exemptions)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(SLOW, expected_failed_checks=exemptions)
def test_estimator_checks_of_slower_engines(estimator, check):
    check(estimator)


def test_a_search_reaches_into_the_prior_and_the_engine():
    X, y = simulated(200)
    model = bc.LogisticRegression(Normal(1.0), inference=bc.inference.Laplace())
    grid = {
        "logisticregression__prior__scale": [1e-3, 1.0],
        "logisticregression__inference__correct_mean": [True],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss")
    best = search.fit(X, y).best_estimator_[-1]
    assert (best.prior_, best.inference_) == (Normal(1.0), bc.inference.Laplace(True))
    assert model.inference == bc.inference.Laplace()


@pytest.mark.parametrize(
    "model",
    [
        bc.LogisticRegression(inference="mcmc", random_state=0),
        bc.NumPyroClassifier(logistic_program, inference="laplace", random_state=0),
    ],
)
def test_pickles_and_clones_give_the_same_draws(model):
    X, y = simulated()
    draws = model.fit(X, y).predict_proba_draws(X, 10)
    for other in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        np.testing.assert_array_equal(other.predict_proba_draws(X, 10), draws)
