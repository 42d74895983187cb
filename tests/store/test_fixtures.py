"""A file written by any release opens whole."""

import io
import json
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesclf as bc
from bayesclf._cli import main
from bayesclf._store import format1, format2
from tests.store.offers import assert_same, offers, program_densities
from tests.store.zoo import COMPILED, ZOO

FOLDERS = sorted(Path(__file__).parent.glob("format*"))
FIXTURES = [path for folder in FOLDERS for path in sorted(folder.glob("*.bclf"))]

NOW_ANSWERED = {
    ("format1", "student"): ["predict_proba_draws", "to_arviz"],
    ("format1", "student.rows"): ["predict_proba_draws", "to_arviz"],
    ("format1", "regression_mcmc.rows"): ["log_evidence"],
    ("format2", "regression_mcmc.rows"): ["log_evidence"],
}


def each(is_medium):
    return pytest.mark.parametrize(
        "path",
        [
            pytest.param(
                p, id=f"{p.parent.name}-{p.stem}", marks=[pytest.mark.medium] * is_medium(p)
            )
            for p in FIXTURES
        ],
    )


def kind(path):
    return path.name.split(".")[0]


@cache
def recorded(folder):
    return json.loads((folder / "offers.json").read_text())


def opened(path):
    _, X, y, *code = ZOO[kind(path)]
    return bc.load(path, *code), X, y


@each(lambda path: kind(path) in COMPILED or ".rows" in path.name)
def test_a_file_offers_all_that_it_did(path):
    found, expected = offers(*opened(path)), dict(recorded(path.parent)[path.stem]["offers"])
    for removed in ("inference_.temperature", "inference_.sharpness"):
        expected.pop(removed, None)
    if "log_evidence.value" in expected:  # which may fit, and sample, again
        value, se = expected.pop("log_evidence.value"), expected.pop("log_evidence.se")
        error = 4 * np.hypot(se, found["log_evidence.se"])
        assert found["log_evidence.value"] == pytest.approx(value, abs=error + 1e-4)
    if (path.parent.name, path.stem) == ("format1", "precomputed.rows"):
        # A false alarm of the release. Its scores are within 0.07 sd of MCMC's, and their sds 16%.
        expected["check.ok"] = True
    for key in NOW_ANSWERED.get((path.parent.name, path.stem), ()):
        assert expected.pop(key) == "refused"
    if (
        path.stem == "groups_vi.rows"
    ):  # its weights are nearly equal, so k is noise; and it is refitted
        del expected["check.pareto_k"]
    # partial_fit samples again too, or stops five steps from a random start. Fits share no seed.
    if "mcmc" in path.stem or kind(path) == "naive_bayes_vi":
        expected = {k: v for k, v in expected.items() if not k.startswith("partial_fit.")} | {
            k: v for k, v in expected.items() if k == "partial_fit.index"
        }
    rough = {k: expected.pop(k) for k in list(expected) if k.startswith(("check", "partial_fit"))}
    assert_same(found, rough, 1e-3, 1e-3)
    # Folded about their median, the two middle draws tie, and rounding decides their ranks.
    assert_same(found, {k: expected.pop(k) for k in list(expected) if k == "summary.r_hat"}, 0.05)
    # The release split the entropy by 2,048 draws, where quadrature is now exact.
    split = [k for k in expected if k in ("uncertainty.aleatoric", "uncertainty.epistemic")]
    assert_same(found, {k: expected.pop(k) for k in split}, atol=1e-3)
    if kind(path) == "regression_mcmc":  # a recorded end is 5e-7 from the root of its equation
        ends = {k: expected.pop(k) for k in list(expected) if k.startswith("predict_interval")}
        assert_same(found, ends, atol=1e-6)
    assert_same(found, expected)


@pytest.mark.medium
@pytest.mark.parametrize(
    "path",
    [p for p in FIXTURES if ".rows" not in p.name],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_a_file_has_the_program_that_it_did(path):
    found, expected = program_densities(*opened(path)), recorded(path.parent)[path.stem]["program"]
    assert found.keys() >= expected.keys()
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["groups_ml", "groups_ml.rows"])
def test_a_released_fit_with_groups_says_that_it_had_one_node(name):
    assert bc.load(FOLDERS[1] / f"{name}.bclf").inference_ == bc.inference.ML(nodes=1)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_file_of_the_command_reads_new_rows_as_it_did(folder, capsys):
    folder /= "command"
    assert main(["predict", str(folder / "prices.bclf"), str(folder / "prices.csv")]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(found, pd.read_csv(folder / "predicted.csv"), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "kinds"), [("format1", format1.RECORDS), ("format2", format2.RECORDS)]
)
def test_the_fixtures_hold_every_kind_of_record(name, kinds):
    paths = [path for path in FIXTURES if path.parent.name == name]
    texts = [zipfile.ZipFile(path).read("model.json").decode() for path in paths]
    assert [k for k in kinds if not any(f'"kind": "{k}"' in text for text in texts)] == []


@pytest.mark.medium
def test_a_new_process_predicts_without_jax():
    code = """
import glob, os, sys, bayesclf as bc
from tests.store.zoo import ZOO, answers
for path in glob.glob("tests/store/format*/*.bclf"):
    if not (name := os.path.basename(path).split(".")[0]).startswith("program"):
        answers(name, bc.load(path, *ZOO[name][3:]), summary=False)
print("jax" in sys.modules)
"""
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "False\n"
