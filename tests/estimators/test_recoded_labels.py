"""Ordered classes inside scikit-learn's wrappers, which recode the labels in sorted order."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import bayesclf as bc

ORDER = ["low", "mid", "high"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 1))
RANKS = np.digitize(3 * X[:, 0] + RNG.logistic(size=300), [-1.5, 1.5])
Y = pd.Series(pd.Categorical.from_codes(RANKS, ORDER, ordered=True))


def ordinal(order=None):
    return bc.OrdinalRegression(order=order, inference="ml")


def slope(model, y, wrapper, n_jobs=None):
    wrapped = {
        "voting": VotingClassifier([("o", model)], voting="soft", n_jobs=n_jobs),
        "stacking": StackingClassifier([("o", model)], cv=2, n_jobs=n_jobs),
        "bagging": BaggingClassifier(model, 2, bootstrap=False, n_jobs=n_jobs),
    }[wrapper]
    with joblib.parallel_config("threading"):
        return wrapped.fit(X, y).estimators_[0].coef_


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("wrapper", ["voting", "stacking", "bagging"])
def test_an_ensemble_follows_the_stated_order_and_refuses_to_guess(wrapper, n_jobs):
    alone = ordinal().fit(X, RANKS).coef_
    assert_allclose(slope(ordinal(ORDER), Y, wrapper, n_jobs), alone, rtol=1e-5)
    with pytest.raises(ValueError, match=r"Pass order=\[lowest"):
        slope(ordinal(), Y, wrapper, n_jobs)


@pytest.mark.parametrize("wrapper", ["voting", "stacking", "bagging"])
def test_numbers_keep_their_own_order_or_a_stated_one(wrapper):
    alone = ordinal().fit(X, RANKS).coef_
    assert_allclose(slope(ordinal(), 10 * RANKS + 1, wrapper), alone, rtol=1e-5)
    shuffled = np.array([2, 5, 0])[RANKS]
    assert_allclose(slope(ordinal([2, 5, 1, 0]), shuffled, wrapper), alone, rtol=1e-5)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_cross_val_predict(n_jobs):
    folds = list(KFold(2).split(X))

    def held_out(model, y, method="predict_proba"):
        with joblib.parallel_config("threading"):
            return cross_val_predict(
                make_pipeline(model), X, y, cv=folds, method=method, n_jobs=n_jobs
            )

    expected = np.vstack([ordinal().fit(X[a], RANKS[a]).predict_proba(X[b]) for a, b in folds])
    assert_allclose(held_out(ordinal(ORDER), Y), expected[:, [2, 0, 1]], atol=1e-6)
    assert (held_out(ordinal(), Y, "predict") == np.array(ORDER)[expected.argmax(1)]).all()
    assert (held_out(ordinal(), RANKS, "predict") == expected.argmax(1)).all()
    with pytest.raises(ValueError, match=r"Pass order=\[lowest"):
        held_out(ordinal(), Y)


def test_a_users_own_codes_are_not_taken_for_sorted_labels():
    with pytest.raises(ValueError, match="y holds 0, 1, 2, but order has only 'low'"):
        ordinal(ORDER).fit(X, RANKS)


def test_order_names_the_classes_in_either_type():
    model = ordinal([8, 9, 10]).fit(X, np.array(["8", "9", "10"])[RANKS])
    assert model.order_.tolist() == ["8", "9", "10"]
