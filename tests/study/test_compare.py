import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import bayesclf as bc
from bayesclf.priors import Normal
from tests.cases import rdataset, simulated


def test_scores_match_scikit_learns():
    X, y = simulated(120)
    models = {
        "wide": bc.LogisticRegression(Normal(1.0)),
        "tight": bc.LogisticRegression(Normal(0.01)),
    }
    study = bc.compare(models, X, y, repeats=1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = {
        k: cross_val_predict(m, X, y, cv=folds, method="predict_proba") for k, m in models.items()
    }
    row, p = study.table.loc["tight"], proba["tight"][:, 1]
    assert row.log_loss == pytest.approx(metrics.log_loss(y, p))
    assert row.brier == pytest.approx(metrics.brier_score_loss(y, p))
    assert row.auc == pytest.approx(metrics.roc_auc_score(y, p))
    gaps = np.log(proba["wide"] / proba["tight"])[np.arange(120), y]
    assert row.log_loss_diff == pytest.approx(gaps.mean())
    assert "It beats tight" in study.verdict
    held_out = study.predictions.query("candidate == 'tight'").sort_values("row")
    np.testing.assert_allclose(held_out["p[1]"], p)


def test_a_failure_or_a_warning_becomes_a_note():
    X = np.arange(20.0)[:, None]
    study = bc.compare(
        bc.LogisticRegression(), X, X[:, 0] > 9, inference=["ml", "exact", "map"], repeats=1
    )
    assert "SeparationWarning" in study.table.note["ml"]
    assert "UnsupportedError" in study.table.note["exact"]
    assert study.table.log_loss.isna().tolist() == [False, True, False]


def test_an_unknown_engine_is_an_error():
    with pytest.raises(ValueError, match="Unknown inference"):
        bc.compare(bc.LogisticRegression(), *simulated(), inference=["gibbs"])


@pytest.mark.medium
def test_a_clear_but_tiny_lead_is_a_tie_and_the_cheapest_sound_one_is_recommended():
    study = bc.compare(
        bc.LogisticRegression(), *simulated(3000), inference=["ml", "map", "auto", "mcmc"]
    )
    table = study.table.assign(
        log_loss=0.3 + np.array([0, 4e-6, 8e-6, 6e-6]),
        log_loss_diff=[0, 4e-6, 8e-6, 6e-6],
        diff_se=1e-7,
        p_worse=0.0,
        fit_seconds=[0.1, 0.1, 0.2, 5],
    )
    judged = replace(study, table=table)
    assert (judged.best, judged.recommended, "beats" in judged.verdict) == ("ml", "auto", False)
    for part in (
        "Use default Bayes",
        "tie in practice",
        "swamp the prior",
        "Try AdditiveClassifier()",
    ):
        assert part in judged.verdict
    assert "--" not in judged.verdict
    assert (
        replace(study, table=table.assign(note=["", "", "InferenceWarning: x", ""])).recommended
        == "mcmc"
    )
    assert "Bayes by MCMC" in study._repr_html_()
    assert "swamp" not in replace(study, table=table.drop(index="ml")).verdict


def test_a_formula_with_a_curve_is_not_called_linear():
    X, y = simulated(200)
    model, rows = bc.LogisticRegression(formula="~ I(x**2)"), pd.DataFrame({"x": X[:, 0]})
    assert "is linear" not in bc.compare(model, rows, y, inference=["auto"], cv=0.5).verdict


def test_weights_reach_each_fit_and_each_score():
    (X, y), weights = simulated(120), np.arange(120) % 4
    study = bc.compare(
        {"piped": make_pipeline(bc.LogisticRegression("weak"))},
        X,
        y,
        sample_weight=weights,
        repeats=1,
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    p = cross_val_predict(
        bc.LogisticRegression("weak"),
        X,
        y,
        cv=folds,
        method="predict_proba",
        params={"sample_weight": weights},
    )[:, 1]
    for name, peer in {
        "log_loss": metrics.log_loss,
        "brier": metrics.brier_score_loss,
        "auc": metrics.roc_auc_score,
    }.items():
        assert study.table[name].item() == pytest.approx(peer(y, p, sample_weight=weights))


def test_repeats_give_the_correlated_t_test_of_scikit_learns_folds():
    X, y = simulated(100)
    models = {"sharp": GaussianNB(), "blunt": GaussianNB(var_smoothing=1.0)}
    study = bc.compare(models, X, y, repeats=3)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    best, other = sorted(
        (-cross_val_score(own, X, y, cv=folds, scoring="neg_log_loss") for own in models.values()),
        key=np.mean,
    )
    gaps = other - best
    law = stats.t(14, gaps.mean(), np.sqrt(gaps.var(ddof=1) * (1 / 15 + 20 / 80)))
    found = study.table.sort_values("log_loss")[["log_loss_diff", "diff_se", "p_worse"]]
    expected = [[0, 0, 0], [*law.args[1:], law.sf(0.005 * best.mean())]]
    np.testing.assert_allclose(found, expected)
    assert study.predictions.groupby(["candidate", "row"]).size().eq(3).all()


@pytest.mark.parametrize(
    ("rows", "cv", "repeats"),
    [
        (100, 2, 10),
        (100, 10, 5),
        (700, 2, 3),
        (2000, 2, 1),
        (100, 0.3, 1),
        (99, StratifiedKFold(), 1),
    ],
)
def test_few_rows_get_more_repeats(rows, cv, repeats):
    assert bc.compare(GaussianNB(), *simulated(rows), cv=cv).repeats == repeats


@pytest.mark.parametrize(
    "options", [{"repeats": 0}, {"repeats": "many"}, {"repeats": 2, "cv": StratifiedKFold()}]
)
def test_bad_repeats_are_refused(options):
    with pytest.raises(ValueError, match="repeats"):
        bc.compare(GaussianNB(), *simulated(), **options)


@pytest.mark.medium
@pytest.mark.parametrize(
    "case", [(2000, 2, 0.8), pytest.param((100, 2, 0.8), marks=pytest.mark.slow)]
)
def test_equal_candidates_are_seldom_told_apart(case, monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "examples" / "benchmarks")
    are_told_apart = runpy.run_path(str(folder / "verdicts.py"))["are_told_apart"]
    assert np.mean([are_told_apart(*case, seed) for seed in range(200)]) <= 0.05


@pytest.mark.medium
def test_the_recommendation_on_birthwt_does_not_follow_the_seed():
    """With one set of folds, which leaves chance the most room."""
    X = rdataset("MASS", "birthwt").drop(columns="bwt")
    y, options = X.pop("low"), {"inference": ["ml", "map", "laplace", "ep"], "repeats": 1}
    studies = [
        bc.compare(bc.LogisticRegression(), X, y, random_state=k, **options) for k in range(6)
    ]
    assert {study.recommended for study in studies} == {"ep"}


def test_an_engine_that_fails_its_check_is_named_and_passed_over():
    (X, y), model = load_breast_cancer(return_X_y=True), bc.LogisticRegression(random_state=0)
    study = bc.compare(model, X, y, inference=["laplace", "vi"], cv=0.3)
    assert "Bayes by Laplace failed check()" in study.verdict
    check = model.set_params(inference="laplace").fit(X, y).check()
    assert (check.ok, check.message in study.table.note["laplace"]) == (False, True)
    tie = study.table.assign(log_loss=0.1, log_loss_diff=0.0, p_worse=0.0)
    assert replace(study, table=tie).recommended == "vi"
    assert replace(study, table=tie.assign(note="")).recommended == "laplace"


def test_the_verdict_reads_the_learning_curve():
    X, y = simulated(150)
    options = {"inference": ["ml", "auto"], "train_sizes": [8, 20], "repeats": 1}
    study = bc.compare(bc.LogisticRegression(), X, y, **options)
    means = study.scores.pivot_table("log_loss", "size", "candidate")
    assert f"maximum likelihood is {means.ml[8] / means.auto[8]:.1f} times as high" in study.verdict
    fall = 1 - means.auto[120] / means.auto[20]
    assert f"to 120, the learning curve of default Bayes still falls by {fall:.1%}" in study.verdict
    level = replace(study, scores=study.scores.assign(log_loss=0.5)).verdict
    assert ("already tie" in level, "is level" in level) == (True, True)
