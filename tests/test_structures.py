import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import bayesclf as bc
from bayesclf.structures import Chain, Multiclass, MultiLabel, Structure
from tests.cases import simulated

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("structure", "x", "outputs"),
    [
        (Chain(), RNG.normal(size=(4, 2)), list(itertools.product("abc", repeat=4))),
        (Chain(), RNG.normal(size=(1, 2)), ["a", "b"]),
        (Multiclass({("a", "c"): 4.0}), RNG.normal(size=2), list("abc")),
        (
            MultiLabel(),
            RNG.normal(size=2),
            [set(c) for n in range(4) for c in itertools.combinations("abc", n)],
        ),
    ],
)
def test_decoding_equals_brute_force(structure, x, outputs):
    structure = structure.prepare(structure.inputs([x] * len(outputs)), structure.outputs(outputs))
    for truth in [None, *outputs[:: max(1, len(outputs) // 5)]]:
        w = RNG.normal(size=len(structure.features(x, outputs[0])))
        values = [
            w @ structure.features(x, y) + (0 if truth is None else structure.loss(truth, y))
            for y in [structure.argmax(w, x, truth), *outputs]
        ]
        assert values[0] == pytest.approx(max(values))


def test_multiclass_is_the_joint_svm_without_intercepts():
    X, y = simulated(classes=4)
    weights = np.linspace(0, 2, len(y))
    ours = bc.StructuredSVM(Multiclass(), C=0.5, tol=1e-8).fit(X, y, weights)
    joint = bc.SVM(0.5, fit_intercept=False).fit(X, y, weights)
    assert ours.diagnostics_.objective == pytest.approx(joint.diagnostics_.objective, rel=1e-7)
    np.testing.assert_allclose(ours.coef_.reshape(4, -1), joint.coef_, atol=1e-3)
    with pytest.warns(ConvergenceWarning):
        early = bc.StructuredSVM(Multiclass(), C=0.5, max_iter=2).fit(X, y, weights).diagnostics_
    assert (
        early.objective * (1 - early.duality_gap) <= joint.diagnostics_.objective <= early.objective
    )


def test_multilabel_is_a_binary_svm_per_label():
    X = simulated()[0]
    Y = X + RNG.normal(size=X.shape) > 0
    ours = bc.StructuredSVM(MultiLabel(), tol=1e-8).fit(X, Y)
    apart = [bc.SVM(fit_intercept=False).fit(X, column) for column in Y.T]
    assert ours.diagnostics_.objective == pytest.approx(
        sum(m.diagnostics_.objective for m in apart)
    )


def test_a_chain_uses_its_neighbours_and_kernel_features():
    y = [(RNG.integers(3) + np.arange(length)) % 3 for length in RNG.integers(0, 9, 120)]
    X = [np.eye(3)[labels] + RNG.normal(size=(len(labels), 3)) for labels in y]
    features = bc.kernels.Features(bc.kernels.RBF(0.1), rank=20).fit(X[:60]).transform(X)
    chain = bc.StructuredSVM(Chain()).fit(features[:60], y[:60])
    alone = bc.SVM().fit(np.vstack(X[:60]), np.concatenate(y[:60]))
    assert (
        chain.score(features[60:], y[60:])
        > alone.score(np.vstack(X[60:]), np.concatenate(y[60:])) + 0.15
    )


class Sign(Structure):
    def features(self, x, y):
        return y * np.asarray(x) / 2

    def loss(self, truth, y):
        return float(truth != y)

    def argmax(self, w, x, truth=None):
        return max((-1, 1), key=lambda y: w @ self.features(x, y) + (truth == -y))


def test_a_users_structure():
    X, y = simulated()
    ours = bc.StructuredSVM(Sign(), tol=1e-9).fit(X, 2 * y - 1)
    np.testing.assert_allclose(
        ours.coef_, bc.SVM(fit_intercept=False).fit(X, y).coef_[0], atol=1e-3
    )


def test_a_sequence_with_too_few_labels_is_named():
    with pytest.raises(ValueError, match="Sequence 1 has 3 steps, but 2 labels"):
        bc.StructuredSVM(Chain()).fit([np.ones((2, 2)), np.ones((3, 2))], ["ab", "ab"])


def test_frames_are_read_as_in_fit():
    X, y = pd.DataFrame({"g": list("abc") * 10, "one": 1.0}), list("ABC") * 10
    later = X[["one", "g"]][1:3]
    assert bc.StructuredSVM(Multiclass(), C=10).fit(X, y).predict(later).tolist() == ["B", "C"]
    features = bc.kernels.Features(bc.kernels.RBF()).fit(X)
    np.testing.assert_allclose(features.transform(later), features.transform(X)[1:3], atol=1e-12)


def test_nested_indicator_lists_are_a_matrix():
    model = bc.StructuredSVM(MultiLabel(), C=10).fit(np.eye(3), np.eye(3, dtype=int).tolist())
    assert model.predict(np.eye(3)) == [{0}, {1}, {2}]
