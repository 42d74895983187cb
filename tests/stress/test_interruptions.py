"""A fit that fails or is interrupted leaves the estimator as it was."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from tests.store.zoo import COMPILED, ZOO, answers

PACKAGE = str(Path(bc.__file__).parent)
# One model for each way of fitting. .ci/full runs them all.
TIERS = dict.fromkeys(["logistic", "svm", "naive_bayes", "regression"], ()) | dict.fromkeys(
    ["process", "lasso", "perceptron", "chain", "coin_mcmc"], pytest.mark.medium
)
# These have nothing that partial_fit could carry forward.
NO_UPDATES = {
    "additive",
    "additive_rules",
    "chain",
    "dag",
    "groups",
    "groups_ml",
    "groups_vi",
    "hard",
    "hinge_offset",
    "imputed",
    "imputed_ml",
    "joint_kernel_svm",
    "kernel_groups",
    "kernel_svm",
    "lasso",
    "low_rank",
    "multiclass",
    "ordinal_kernel",
    "ovo",
    "ovr",
    "own_loss",
    "perceptron",
    "precomputed",
    "process",
    "program",
    "program_map",
    "regression_kernel",
    "strings",
    "student",
    "svm",
    "wide_mcmc",
}

pytestmark = pytest.mark.filterwarnings("ignore")


def calls_made(work, stop_at=None):
    """Run ``work``, with Ctrl-C at one of its calls into the package."""
    count = 0

    def tracer(frame, event, arg):
        nonlocal count
        is_generator = frame.f_code.co_flags & 0x20  # an error on closing one would be ignored
        if frame.f_code.co_filename.startswith(PACKAGE) and not is_generator:
            count += 1
            if count == stop_at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def ways_to_fit(name, fitted, X, y):
    if name in NO_UPDATES:
        with pytest.raises((AttributeError, UnsupportedError)):
            copy.deepcopy(fitted).partial_fit(X, y)
        return ["fit"]
    return ["fit", "partial_fit"]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=TIERS.get(n, pytest.mark.slow)) for n in ZOO]
)
def test_ctrl_c_at_any_point(name):
    template, X, y, *_ = ZOO[name]
    template = clone(template).set_params(random_state=0)
    fresh, fitted = clone(template), clone(template).fit(X, y)
    expected, state = answers(name, fitted), dict(vars(fitted))
    for method in ways_to_fit(name, fitted, X, y):
        for model, start in ((fresh, template), (fitted, fitted)):
            for _ in range(2):  # the first run also fills caches, with calls of its own
                trial = clone(start).fit(X, y) if start is fitted else clone(start)
                total = calls_made(lambda: getattr(trial, method)(X, y))  # noqa: B023
            for stop in np.linspace(1, total, 3 if name in COMPILED else 8).astype(int):
                with pytest.raises(KeyboardInterrupt):
                    calls_made(lambda: getattr(model, method)(X, y), stop)  # noqa: B023
    with pytest.raises(NotFittedError):
        check_is_fitted(fresh)
    assert vars(fresh).keys() == vars(template).keys()
    assert vars(fitted).keys() == state.keys()
    assert all(value is state[key] for key, value in vars(fitted).items())
    np.testing.assert_equal(answers(name, fitted), expected)


@pytest.mark.parametrize("name", ["logistic_ml", "svm", "process", "regression", "perceptron"])
def test_bad_data_in_a_second_fit(name):
    template, X, y = ZOO[name]
    model = clone(template).fit(X, y)
    expected = answers(name, model)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.column_stack([X, np.full(len(X), np.inf)]), y)
    np.testing.assert_equal(answers(name, model), expected)
