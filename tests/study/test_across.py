"""A study over many tables, against the studies of each and an enumeration of signs."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

import bayesclf as bc


def table(seed, rows=100):
    X = (rng := np.random.default_rng(seed)).normal(size=(rows, 2))
    return X, rng.random(rows) < special.expit(2 * X[:, 0])


MODELS = {
    "shares": DummyClassifier(),
    "bayes": GaussianNB(),
    "blunt": GaussianNB(var_smoothing=0.2),
}
TABLES = {f"t{seed}": table(seed, 100 + 20 * seed) for seed in range(7)}
OPTIONS = {"cv": 2, "repeats": 1, "train_sizes": [12, 0.5]}


@pytest.fixture(scope="module")
def found():
    X, y = table(9)
    broken = {"<short>": (X, y[:9]), "one class": (X, 0 * y)}
    return bc.compare_across(MODELS, broken | TABLES, **OPTIONS)


def test_the_table_sums_up_the_studies(found):
    studies = [bc.compare(MODELS, *rows, **OPTIONS) for rows in TABLES.values()]
    losses = np.array([study.table.log_loss for study in studies])
    best = stats.gmean(losses).argmin()
    assert found.best == list(MODELS)[best]
    assert_allclose(found.table.ratio, stats.gmean(losses / losses[:, [best]]))
    assert_allclose(found.table["rank"], stats.rankdata(losses, axis=1).mean(axis=0))
    assert_allclose(found.table.wins, np.bincount(losses.argmin(axis=1), minlength=3))
    for column, place in (("ratio at 12 rows", 0), ("ratio at 50% of rows", 1)):
        means = [
            s.scores.pivot_table("log_loss", "size", "candidate")[list(MODELS)] for s in studies
        ]
        own = np.array([frame.iloc[place] for frame in means])
        assert_allclose(found.table[column], stats.gmean(own / own[:, [best]]))
    for k in {0, 1, 2} - {best}:
        excess = np.log(losses[:, k] / losses[:, best] / 1.005)
        ranks = stats.rankdata(abs(excess))
        sums = np.array(list(itertools.product([0, 1], repeat=7))) @ ranks
        assert found.table.p_worse.iloc[k] == pytest.approx(np.mean(sums < ranks[excess > 0].sum()))
    assert "behind on 7 of 7: clearly enough" in found.verdict
    assert "With 12 rows to train on" in found.verdict


def test_a_table_that_fails_gets_a_note(found, tmp_path):
    assert list(found.notes) == ["<short>", "one class"]
    assert list(found.studies) == list(TABLES)
    assert "no score for '<short>', 'one class'" in found.verdict
    assert found.notes["<short>"][:40] in repr(found)
    found.to_html(tmp_path / "page", title="<i>")
    for page in ((tmp_path / "page").read_text("utf-8"), found._repr_html_()):
        assert ("&lt;short&gt;" in page, "<short>" in page, "<i>" in page) == (True, False, False)


def test_the_picture_has_a_dot_for_each_table(found):
    *_, dots, means = found.plot(Figure().subplots()).lines
    others = found.table.index.drop(found.best)
    assert_allclose(means.get_xdata(), 100 * (found.table.ratio[others] - 1))
    assert len(dots.get_xdata()) == 7 * 2


def test_a_candidate_that_fails_on_a_table_is_compared_on_the_rest():
    X, y = table(0)
    tables = {"gaps": (np.where(X > 2, np.nan, X), y), "whole": table(1)}
    found = bc.compare_across({"ours": bc.NaiveBayes(), "theirs": GaussianNB()}, tables, cv=0.5)
    assert (found.best, found.table.tables.tolist()) == ("ours", [2, 1])
    losses = found.studies["whole"].table.log_loss
    assert found.table.ratio["theirs"] == pytest.approx(losses.theirs / losses.ours)
    assert found.table.note["theirs"] == "It has no score on 'gaps'."


def test_one_candidate_or_no_score_still_gives_a_page(tmp_path):
    X, y = table(0)
    for rows, text in ((X, "has the lowest"), (X * np.nan, "No table gave a score")):
        found = bc.compare_across(GaussianNB(), {"only": (rows, y)}, cv=0.5)
        found.to_html(tmp_path / "page")
        assert text in (tmp_path / "page").read_text("utf-8")
        assert text in repr(found)
        with pytest.raises(ValueError, match=r"only one|No table"):
            found.plot()


@pytest.mark.parametrize(
    ("tables", "options", "cause"),
    [
        ({}, {}, "at least one"),
        ([table(0)], {}, "dict of"),
        ({"bare": table(0)[0]}, {}, "'bare' is not"),
        (TABLES, {"inference": ["gibbs"]}, "Unknown inference"),
    ],
)
def test_a_mistake_in_the_call_is_an_error(tables, options, cause):
    with pytest.raises(ValueError, match=cause):
        bc.compare_across(bc.LogisticRegression(), tables, **options)
