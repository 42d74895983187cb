"""The manual's code runs, and its tables are true."""

import math
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesclf as bc
from tests import api_page
from tests.cases import SEP, TAB
from tests.store.zoo import program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NAMES = (
    vars(bc)
    | vars(bc.priors)
    | vars(bc.kernels)
    | vars(bc.inference)
    | {"inf": math.inf, "program": program}
)


def table(page, heading):
    section = (ROOT / "docs" / page).read_text("utf-8").split(f"## {heading}")[1].split("\n## ")[0]
    return [
        [cell.strip(" `") for cell in row.split("|")[1:-1]]
        for row in re.findall(r"^\| `.*", section, re.M)
    ]


def assert_reads_as(printed, shown, last_digits):
    found, expected = (re.split(r"(-?\d+\.?\d*)", text) for text in (printed, shown))
    assert found[::2] == expected[::2]
    for one, other in zip(found[1::2], expected[1::2], strict=True):
        unit = 10.0 ** -len(other.partition(".")[2])
        assert abs(float(one) - float(other)) <= (last_digits + 0.1) * unit, (one, other)


@pytest.mark.filterwarnings("ignore::bayesclf.errors.SeparationWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_code_runs_and_its_links_resolve(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {"__name__": "manual"})
    plt.close("all")
    if shown := re.findall(r"```text\n(.*?)```", text, re.S):
        # The analyses draw at random, and another processor may take other draws.
        assert_reads_as(capsys.readouterr().out, "".join(shown), 2 * (page.stem == "analyses"))
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("model", "engines", "automatic"), table("engines.md", "Which engine"))
def test_the_table_of_engines(model, engines, automatic):
    model = eval(model, NAMES)
    assert ", ".join(bc.inference._supported(model._traits())) == engines
    assert model._engine() == eval(automatic, NAMES)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("model", "engines", "automatic"), table("engines.md", "Which engine"))
def test_each_listed_pair_fits(model, engines, automatic):
    X, y = SEP if "inf" in model else TAB
    X = X + np.linspace(0, 0.5, len(X))[:, None] * ("s(x0)" in model)  # a curve needs three values
    model = eval(model, NAMES)
    for engine in engines.split(", "):
        model.set_params(inference=bc.inference.MCMC(20, 20, 1) if engine == "mcmc" else engine)
        fitted = model.fit(y) if isinstance(model, bc.BetaBinomial) else model.fit(X, y)
        assert fitted.diagnostics_.engine == engine
        assert math.isfinite(fitted.diagnostics_.objective)


@pytest.mark.parametrize(("model", "lacks"), table("workflow.md", "Which estimator"))
def test_the_table_of_members(model, lacks):
    members = (
        "check decide kkt log_evidence numpyro_model predict_interval predict_latent predict_proba "
        "predict_proba_interval summary to_arviz uncertainty"
    )
    assert [m for m in members.split() if not hasattr(eval(model, NAMES), m)] == lacks.split("`, `")


def test_the_api_reference_is_current():
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "run python -m tests.api_page"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
