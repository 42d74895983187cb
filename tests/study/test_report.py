import base64
import os
import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayesclf as bc
from bayesclf._study.reports.page import write
from bayesclf.priors import Normal

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(90, 2)), columns=["age", "dose"])
y = np.where(2 * X.dose + rng.logistic(size=90) > 0, "well", "ill")
MODELS = {"ours": bc.LogisticRegression(Normal(1.0))}


@pytest.fixture
def page(tmp_path):
    def write(study, **options):
        study.to_html(tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text("utf-8")

    return write


def cells(html, name):
    body = html.split(f'id="{name}"')[1].split("<tbody>")[1].split("</tbody>")[0]
    rows = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in body.split("</tr>")[:-1]]
    return {unescape(first): [c.replace("−", "-") for c in rest] for first, *rest in rows}


def pictures(html):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    return ["".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in found]


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_coefficients_describe_the_class_asked_for(page, positive):
    given = X.copy()
    study = bc.compare(bc.LogisticRegression(), given, y, inference="ml", cv=2, repeats=1)
    given["dose"] = 0.0  # too late to reach the report
    html = page(study, positive=positive)
    peer = sm.Logit(y == positive, sm.add_constant(X)).fit(disp=0)
    expected = [peer.params.dose, *peer.conf_int().loc["dose"], np.exp(peer.params.dose)]
    assert list(cells(html, "effects")) == ["dose", "age"]
    assert list(map(float, cells(html, "effects")["dose"])) == pytest.approx(expected, rel=0.01)
    assert f"They describe class <b>{positive}</b>" in html
    with pytest.raises(ValueError, match="'ill', 'well'"):
        page(study, positive="dead")


@pytest.mark.medium
def test_a_raw_table_with_markup_in_its_text(page):
    odd = "<i>$x^$ 年齢"
    raw = X.assign(age=X.age.mask(X.index < 9), **{odd: list("abc") * 30})
    models = {"_" + odd: bc.LogisticRegression(Normal(1.0), missing="impute"), "svc": SVC()}
    study = bc.compare(models, raw, np.char.add(y, odd), cv=2, repeats=1, train_sizes=[20])
    html = page(study, title=odd)
    assert "<i>" not in html
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|@import|<script', html)
    drawn = pictures(html)
    assert len(drawn) == 8
    assert all(odd in text for text in drawn)
    headings = re.findall(r"<h2[^>]*>(\w+)", html)
    assert headings == ["What", "What", "How", "Coefficients", "Warnings", "What", "Reproducing"]
    assert "draw the gaps in 'age'" in unescape(html)
    assert cells(html, "scores")["_" + odd][0] == f"{study.table.log_loss.iloc[0]:.4f}"
    told = page(study, notes=["Dropped <3 rows."])
    assert "Dropped &lt;3 rows." in told
    assert "median" not in told


def test_every_candidate_failed(page):
    study = bc.compare(
        {"svc": SVC(), **MODELS}, X.mask(X > 1), y, cv=2, repeats=1, train_sizes=[20]
    )
    html = page(study)
    assert "Every candidate failed" in html
    assert "missing values" in html
    assert not pictures(html)
    with pytest.raises(ValueError, match="No candidate has a score"):
        study.plot()


@pytest.mark.parametrize(("model", "count"), [(SVC(), 1), (GaussianNB(), 4)])
def test_foreign_candidates_have_no_coefficients(page, model, count):
    html = page(bc.compare(model, X, y, cv=2, repeats=1))
    assert 'id="coefficients"' not in html
    assert len(pictures(html)) == count


@pytest.mark.medium
def test_many_classes_on_sparse_rows_are_capped(page):
    rows, labels = make_blobs(120, 5, centers=12, cluster_std=4, random_state=0)
    html = page(bc.compare(MODELS, sparse.csr_array(rows), labels, cv=2, repeats=1))
    peer = bc.LogisticRegression(Normal(1.0)).fit(rows, labels).coef_
    label, column = divmod(np.abs(peer * rows.std(axis=0)).argmax(), 5)
    assert next(iter(cells(html, "effects"))) == f"x{column}[{label}]"
    assert len(cells(html, "effects")) == 40
    assert "40 of 60" in html


def test_a_pipeline_keeps_its_column_names(page):
    html = page(
        bc.compare({"svm": make_pipeline(StandardScaler(), bc.SVM())}, X, y, cv=2, repeats=1)
    )
    assert list(cells(html, "effects")) == ["dose", "age"]
    assert "Odds ratio" not in html


def test_useless_candidates_are_called_so(page):
    assert "Do not rely on any" in page(bc.compare(GaussianNB(), X, np.arange(90) % 2, repeats=1))


def test_the_plot_shows_two_standard_errors():
    study = bc.compare(
        {"tight": bc.LogisticRegression(Normal(0.01)), **MODELS}, X, y, cv=2, repeats=1
    )
    ax, row = study.plot(Figure().subplots()), study.table.loc["tight"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ours", "tight"]
    ends = ax.collections[0].get_segments()[1][:, 0]
    assert ends == pytest.approx(row.log_loss_diff + row.diff_se * np.array([-2, 2]))


def test_the_page_opens_with_decisions_and_then_the_users_own_columns(page):
    towns = X.assign(town=[f"t{k % 15:02}" for k in range(90)])
    study = bc.compare(MODELS, towns, y, cv=2, repeats=1)
    html, held_out = page(study, positive="ill"), study.predictions
    found = (held_out.nlargest(9, "p[ill]").label == "ill").sum() / np.sum(y == "ill")
    assert f"the top tenth of the rows holds {found:.0%} of the cases" in html
    assert html.index("What to use") < html.index("What drives") < html.index("How the candidates")
    drivers = cells(html, "driving")
    assert (next(iter(drivers)), drivers["town"][2]) == ("dose", "t00 (reference)")
    ends = [
        bc.LogisticRegression(Normal(1.0))
        .fit(towns, y)
        .predict_proba(towns.assign(dose=float(v)))[:, 0]
        .mean()
        for v in drivers["dose"][2:4]
    ]
    assert float(drivers["dose"][0]) == pytest.approx(100 * (ends[1] - ends[0]), abs=0.3)
    assert sum(name.startswith("town") for name in cells(html, "effects")) == 4
    assert "ratio.It" not in html


@pytest.mark.parametrize("kind", ["study", "evaluation"])
def test_a_failed_write_leaves_the_old_page(kind, tmp_path):
    resource = pytest.importorskip("resource")
    if kind == "study":
        found = bc.compare(MODELS, X, y, cv=2, repeats=1)
    else:
        found = bc.evaluate(GaussianNB().fit(X, y), X, y)
    found.to_html(tmp_path / "r.html", title="Old")
    before, limits = (tmp_path / "r.html").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*r\.html"):
            found.to_html(tmp_path / "r.html", title="New")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_page_can_be_written_to_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write(pipe, "<p>é</p>")
    assert (os.read(reader, 100).decode(), pipe.is_fifo()) == ("<p>é</p>", True)
    os.close(reader)


@pytest.mark.parametrize("kind", ["study", "evaluation"])
@pytest.mark.parametrize(("labels", "label"), [(["bad", "good"], "bad"), ([0, 1], 1)])
def test_the_whole_page_describes_one_class(page, kind, labels, label):
    outcome = np.array(labels)[(2 * X.dose + np.sin(np.arange(90)) > -1.5).astype(int)]
    if kind == "study":
        html = page(bc.compare(MODELS, X, outcome, cv=2, repeats=1))
        assert (float(cells(html, "effects")["dose"][0]) > 0) == (label == 1)
    else:
        html = page(bc.evaluate(model := clone(MODELS["ours"]).fit(X, outcome), X, outcome))
        ratio = np.sum(outcome == label) / model.predict_proba(X)[:, labels.index(label)].sum()
        assert cells(html, "scores")[f"Observed over expected of {label}"][0] == f"{ratio:.3f}"
    assert set(re.findall(r"chance of <b>(\w+)", html)) == {str(label)}
    assert set(re.findall(r"probability of (bad|good|\d)", " ".join(pictures(html)))) == {
        str(label)
    }
    assert (float(cells(html, "driving")["dose"][0]) > 0) == (label == 1)


def test_one_wild_score_does_not_flatten_the_plot():
    options = {"inference": ["ml", "map", "auto"], "repeats": 1}
    study = bc.compare(bc.LogisticRegression(), X, y, **options)
    gaps = {"log_loss": [5.4, 0.41, 0.4], "log_loss_diff": [5, 0.01, 0], "diff_se": [1, 0.004, 0]}
    ax = replace(study, table=study.table.assign(**gaps)).plot(Figure().subplots())
    assert 0.018 < ax.get_xlim()[1] < 0.03
    assert [text.get_text() for text in ax.texts] == ["5 ± 2 →"]


def test_repeats_do_not_narrow_the_calibration_band():
    def width(repeats):
        study = bc.compare(GaussianNB(), X, y, repeats=repeats)
        band = bc.plots.calibration(study, ax=Figure().subplots()).collections[0]
        stated, heights = band.get_paths()[0].vertices.T
        return np.ptp(heights[stated == stated[np.abs(stated - 0.5).argmin()]])

    assert width(9) == pytest.approx(width(1), rel=0.25)
