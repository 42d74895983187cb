from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import bayesclf as bc
from bayesclf.priors import Normal
from tests.cases import simulated


def test_scores_match_scikit_learns():
    X, y = simulated(120)
    models = {
        "wide": bc.LogisticRegression(Normal(1.0)),
        "tight": bc.LogisticRegression(Normal(0.01)),
    }
    study = bc.compare(models, X, y)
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
    assert row.diff_se == pytest.approx(gaps.std(ddof=1) / np.sqrt(120))
    assert "It beats tight" in study.verdict
    held_out = study.predictions.query("candidate == 'tight'").sort_values("row")
    np.testing.assert_allclose(held_out["p[1]"], p)


def test_a_failure_or_a_warning_becomes_a_note():
    X = np.arange(20.0)[:, None]
    study = bc.compare(bc.LogisticRegression(), X, X[:, 0] > 9, inference=["ml", "exact", "map"])
    assert "SeparationWarning" in study.table.note["ml"]
    assert "UnsupportedError" in study.table.note["exact"]
    assert study.table.log_loss.isna().tolist() == [False, True, False]


def test_an_unknown_engine_is_an_error():
    with pytest.raises(ValueError, match="Unknown inference"):
        bc.compare(bc.LogisticRegression(), *simulated(), inference=["gibbs"])


def test_a_clear_but_tiny_lead_is_a_tie_and_the_cheapest_sound_one_is_recommended():
    study = bc.compare(
        bc.LogisticRegression(), *simulated(3000), inference=["ml", "map", "auto", "mcmc"]
    )
    table = study.table.assign(
        log_loss=0.3 + np.array([0, 4e-6, 8e-6, 6e-6]),
        log_loss_diff=[0, 4e-6, 8e-6, 6e-6],
        diff_se=1e-7,
        fit_seconds=[0.1, 0.1, 0.2, 5],
    )
    judged = replace(study, table=table)
    assert (judged.best, judged.recommended, "beats" in judged.verdict) == ("ml", "auto", False)
    for part in (
        "Use default Bayes",
        "tie in practice",
        "swamp the prior",
        "--models additive boosting",
    ):
        assert part in judged.verdict
    assert (
        replace(study, table=table.assign(note=["", "", "InferenceWarning: x", ""])).recommended
        == "mcmc"
    )
    assert "Bayes by MCMC" in study._repr_html_()
    assert "swamp" not in replace(study, table=table.drop(index="ml")).verdict


def test_a_formula_with_a_curve_is_not_called_linear():
    X, y = simulated(200)
    model, rows = bc.LogisticRegression(formula="~ I(x**2)"), pd.DataFrame({"x": X[:, 0]})
    assert "is linear" not in bc.compare(model, rows, y, inference=["auto"], cv=2).verdict


def test_weights_reach_each_fit_and_each_score():
    (X, y), weights = simulated(120), np.arange(120) % 4
    study = bc.compare(
        {"piped": make_pipeline(bc.LogisticRegression("weak"))}, X, y, sample_weight=weights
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
