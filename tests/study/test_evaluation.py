import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.datasets import load_iris

import bayesclf as bc


def rows(n, seed):
    X = (rng := np.random.default_rng(seed)).normal(size=(n, 1))
    return X, np.where(rng.random(n) < special.expit(1.5 * X[:, 0] - 1.5), "yes", "no")


MODEL, COSTS = bc.LogisticRegression().fit(*rows(150, 0)), {("yes", "no"): 4}


def test_the_measures_are_scikit_learns():
    (X, y), weights = rows(500, 1), np.arange(500) % 3
    found, p = (
        bc.evaluate(MODEL, X, y, costs=COSTS, sample_weight=weights),
        MODEL.predict_proba(X)[:, 1],
    )
    truth, decided, given = y == "yes", p > 0.2, {"sample_weight": weights}
    repeated = bc.evaluate(MODEL, X.repeat(weights, axis=0), y.repeat(weights), costs=COSTS)
    top = truth.repeat(weights)[np.argsort(-p.repeat(weights))][:50]
    expected = {
        "log_loss": metrics.log_loss(truth, p, **given),
        "auc": metrics.roc_auc_score(truth, p, **given),
        "precision": metrics.precision_score(truth, decided, **given),
        "recall": metrics.recall_score(truth, decided, **given),
        "cost": np.average(4 * (truth > decided) + (truth < decided), weights=weights),
    }
    assert found.table.estimate[list(expected)].to_dict() == pytest.approx(expected)
    assert found.table.estimate["lift"] == pytest.approx(
        top.mean() / np.average(truth, weights=weights), rel=0.01
    )
    np.testing.assert_array_equal(
        found.confusion, metrics.confusion_matrix(truth, decided, **given)
    )
    pd.testing.assert_frame_equal(found.table, repeated.table)


@pytest.mark.medium
def test_the_intervals_cover_the_populations_values():
    truth = bc.evaluate(MODEL, *rows(400_000, 1), costs=COSTS).table.estimate
    tables = (bc.evaluate(MODEL, *rows(400, seed), costs=COSTS).table for seed in range(2, 502))
    coverage = pd.DataFrame([(own.lower <= truth) & (truth <= own.upper) for own in tables]).mean()
    assert coverage.min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 500), coverage


@pytest.mark.medium
def test_the_cost_interval_covers_where_the_dear_mistake_is_seldom_seen():
    model, costs = bc.LogisticRegression(inference="map").fit(*rows(150, 0)), {("yes", "no"): 40}
    truth = bc.evaluate(model, *rows(400_000, 1), costs=costs).table.estimate["cost"]
    found = [bc.evaluate(model, *rows(60, seed), costs=costs).table for seed in range(2, 202)]
    coverage = np.mean([own.lower["cost"] <= truth <= own.upper["cost"] for own in found])
    assert coverage > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)


@pytest.mark.filterwarnings("ignore::bayesclf.errors.DataWarning")
@pytest.mark.parametrize("seed", [0, 4])
def test_a_few_rows_with_no_mistake_leave_doubt(seed):
    X, y = np.linspace([-9], [11], 20), np.repeat(["no", "yes"], 10)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 20)
    found = bc.evaluate(MODEL, 5 * X - 5, y, costs=COSTS, sample_weight=weights).table
    assert 0.6 < found.lower["auc"] < 0.85
    # With no event seen, a Poisson rate's upper limit is -log(0.025).
    assert found.loc["cost"].tolist() == pytest.approx([0, 0, -4 * np.log(0.025) / weights.sum()])
    assert found.upper["lift"] < 4


def test_many_classes_and_a_model_without_probabilities(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = bc.LogisticRegression().fit(X[::2, :2], y[::2])
    found, proba = bc.evaluate(model, X[1::2, :2], y[1::2]), model.predict_proba(X[1::2, :2])
    assert found.table.estimate["auc"] == pytest.approx(
        metrics.roc_auc_score(y[1::2], proba, multi_class="ovr")
    )
    np.testing.assert_allclose(
        found.by_class.recall, metrics.recall_score(y[1::2], proba.argmax(axis=1), average=None)
    )
    plain = bc.evaluate(bc.SVM().fit(X, y), X, y)
    assert plain.table.index.tolist() == ["accuracy"]
    for result in (found, plain):
        result.to_html(tmp_path / "page", title="<b>iris")
        assert "&lt;b&gt;iris" in (tmp_path / "page").read_text()


def test_bad_input_names_its_cause():
    X, y = rows(9, 0)
    with pytest.raises(ValueError, match="y holds 'maybe'"):
        bc.evaluate(MODEL, X, ["maybe"] * 9)
    with pytest.raises(ValueError, match="fitted classifier"):
        bc.evaluate(bc.LogisticRegression(), X, y)
    with pytest.raises(ValueError, match="9 rows"):
        bc.evaluate(MODEL, X, y[:3])
