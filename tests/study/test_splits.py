import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import bayesclf as bc
from bayesclf._study.splits import make_splits
from bayesclf.priors import Normal

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = np.argsort(np.argsort(X[:, 0] + rng.normal(size=120))) // 90  # a quarter are 1


@pytest.mark.parametrize("cv", [3, 0.3, LeaveOneGroupOut()])
def test_a_group_is_never_split(cv):
    groups = np.repeat(list("abcdefghijkl"), 10)
    for split in make_splits(cv, X, y, groups, [20], 0):
        assert not set(groups[split.train]) & set(groups[split.test])


def test_groups_stop_copies_from_leaking_and_count_once():
    groups = np.repeat(np.arange(30), 4)
    models = {"nearest": KNeighborsClassifier(1), "shares": DummyClassifier()}
    assert bc.compare(models, X[groups], y[groups], repeats=1).table.accuracy["nearest"] == 1
    study = bc.compare(models, X[groups], y[groups], groups=groups, cv=0.5)
    assert study.table.accuracy["nearest"] < 0.9
    rows = study.predictions
    right = np.where(rows.label == 1, rows["p[1]"], rows["p[0]"]).clip(np.finfo(float).eps)
    loss = rows.assign(loss=-np.log(right), group=groups[rows.row])
    means = loss.pivot_table("loss", "group", "candidate")
    assert study.table.diff_se["nearest"] == pytest.approx((means.nearest - means.shares).sem())


def test_a_share_is_one_stratified_hold_out():
    study = bc.compare(GaussianNB(), X, y, cv=0.2)
    test = study.predictions.row.to_numpy()
    assert (len(test), y[test].sum()) == (24, 6)
    peer = GaussianNB().fit(np.delete(X, test, axis=0), np.delete(y, test))
    assert study.table.log_loss.item() == pytest.approx(
        log_loss(y[test], peer.predict_proba(X[test]))
    )


def test_train_sizes_are_nested_and_stratified():
    small, medium, full = (s for s in make_splits(3, X, y, None, [0.5, 8], 0) if s.fold == 0)
    assert [len(s.train) for s in (small, medium, full)] == [8, 40, 80]
    assert [y[s.train].sum() for s in (small, medium, full)] == [2, 10, 20]
    assert set(small.train) < set(medium.train) < set(full.train)
    np.testing.assert_array_equal(small.test, full.test)
    with pytest.raises(ValueError, match="train_sizes has 81"):
        bc.compare(GaussianNB(), X, y, cv=3, train_sizes=[81])


def test_engines_converge_as_data_grows():
    model, engines = bc.LogisticRegression(Normal(1.0)), ["map", "laplace"]
    study = bc.compare(model, X, y, inference=engines, cv=3, train_sizes=[8], repeats=1)
    proba = study.predictions.pivot(index=["size", "row"], columns="candidate", values="p[1]")
    gaps = (proba["map"] - proba["laplace"]).abs().groupby("size").mean()
    assert gaps[80] < gaps[8] / 2
    plain = bc.compare(model, X, y, inference=engines, cv=3, repeats=1)
    pd.testing.assert_series_equal(study.table.log_loss, plain.table.log_loss)


@pytest.mark.medium
def test_parallel_equals_serial():
    models = {"tree": ExtraTreeClassifier(max_depth=3), "ours": bc.LogisticRegression()}
    serial, parallel = (bc.compare(models, X, y, cv=2, repeats=2, n_jobs=n) for n in (None, 2))
    pd.testing.assert_frame_equal(serial.predictions, parallel.predictions, rtol=1e-9)


def test_foreign_classifiers_match_cross_val_predict():
    table = bc.compare({"bayes": GaussianNB(), "svc": SVC()}, X, y, repeats=1).table
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = cross_val_predict(GaussianNB(), X, y, cv=folds, method="predict_proba")
    assert table.log_loss["bayes"] == pytest.approx(log_loss(y, proba))
    assert table.accuracy["svc"] == np.mean(cross_val_predict(SVC(), X, y, cv=folds) == y)
    assert np.isnan(table.log_loss["svc"])


@pytest.mark.medium
def test_nothing_is_learned_from_a_test_fold():
    gappy, fold = X.copy(), [(np.arange(60), np.arange(60, 120))]
    gappy[::7, 0] = np.nan
    moved, flipped = gappy.copy(), y.copy()
    moved[80:], flipped[80:] = 50 + 100 * moved[80:], 1 - y[80:]  # shifts medians and scales
    models = {"linear": bc.LogisticRegression(missing="impute"), "bayes": bc.NaiveBayes()}
    before, after = (
        bc.compare(models, *data, cv=fold).predictions.query("row < 80")["p[1]"]
        for data in ((gappy, y), (moved, flipped))
    )
    assert before.notna().all()
    np.testing.assert_allclose(before, after, rtol=1e-12)
