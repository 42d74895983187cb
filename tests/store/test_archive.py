import zipfile
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import bayesclf as bc
from bayesclf._store.format3 import PARTS, RECORDS
from bayesclf.errors import DataWarning
from tests.store.zoo import ZOO, X, answers, fitted, has_rows, letters, marked, program, y2


@pytest.mark.parametrize("keep_data", [False, True])
@pytest.mark.parametrize("name", marked(ZOO))
def test_a_loaded_model_gives_identical_answers(name, keep_data, tmp_path):
    bc.save(model := fitted(name), tmp_path / "m", keep_data=keep_data and has_rows(name))
    loaded = bc.load(tmp_path / "m", *ZOO[name][3:])
    np.testing.assert_equal(answers(name, loaded), answers(name, model))
    assert repr(loaded.diagnostics_) == repr(model.diagnostics_)
    assert {k for k in vars(model) if k.startswith("_")} <= set(PARTS.values())
    if keep_data:
        assert set(vars(loaded)) == set(vars(model))
        if hasattr(model, "check") and has_rows(name):
            assert loaded.check().message == model.check().message


@pytest.mark.parametrize("name", [name for name in ZOO if not has_rows(name)])
@pytest.mark.filterwarnings("ignore:No training row is in the cell")
def test_a_loaded_model_updates_alike(name, tmp_path):
    bc.save(model := deepcopy(fitted(name)), tmp_path / "m")
    found, expected = (own.partial_fit(*ZOO[name][1:]) for own in (bc.load(tmp_path / "m"), model))
    np.testing.assert_equal(answers(name, found), answers(name, expected))


@pytest.mark.parametrize("name", ["groups", "kernel_groups", "ordinal_updated", "additive"])
def test_a_file_does_not_depend_on_the_names_of_classes_or_folders(name, tmp_path, request):
    bc.save(model := fitted(name), tmp_path / "before")
    for record in RECORDS.values():
        for attribute in "__name__", "__qualname__", "__module__":
            request.addfinalizer(
                partial(setattr, record.cls, attribute, getattr(record.cls, attribute))
            )
            setattr(record.cls, attribute, "renamed")
    bc.save(model, tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@pytest.mark.parametrize("inference", ["auto", "map"])
def test_training_rows_stay_out(inference, tmp_path):
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    bc.save(
        bc.LogisticRegression(inference=inference).fit(rows, np.arange(5000) % 2), tmp_path / "m"
    )
    assert (tmp_path / "m").stat().st_size < 15_000
    with pytest.raises(ValueError, match="keep_data"):
        bc.load(tmp_path / "m").check()


def test_odd_labels_and_levels_survive(tmp_path):
    table = pd.DataFrame({"band": pd.cut(X[:, 0], 3), "naïve $x$": X[:, 1]})
    model = bc.NaiveBayes().fit(
        table, pd.to_datetime(np.where(y2 == "yes", "2020-01-01", "2021-06-30"))
    )
    bc.save(model, tmp_path / "m")
    np.testing.assert_array_equal(
        bc.load(tmp_path / "m").predict(table), model.predict(table), strict=True
    )


def test_the_users_code_is_asked_for(tmp_path):
    bc.save(fitted("program"), path := tmp_path / "m")
    with pytest.raises(ValueError, match=r"load\(path, program\)"):
        bc.load(path)
    assert bc.load(path, model=program).model is program
    with pytest.warns(DataWarning, match="'program', not '<lambda>'"):
        bc.load(path, lambda X, y=None: program(X, y))


@pytest.mark.filterwarnings("ignore:The model was fitted with")
def test_an_edited_function_is_refused(tmp_path):
    bc.save(fitted("program"), path := tmp_path / "m")
    with pytest.raises(ValueError, match="no longer gives the saved answers"):
        bc.load(path, lambda X, y=None: program(X[:, ::-1], y))
    with pytest.raises(ValueError, match="another function: this one fails with TypeError"):
        bc.load(path, letters)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    bc.save(fitted("coin"), tmp_path / "m")
    before = (tmp_path / "m").read_bytes()

    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        bc.save(fitted("svm"), tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in members.items():
            archive.writestr(member, change(data) if member == name else data)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-30]), "truncated"),
        (lambda p: p.write_text("a,b\n1,2\n"), "not a bayesclf model"),
        (
            lambda p: rewritten(
                p, "model.json", lambda d: d.replace(b'"version": 3', b'"version": 99')
            ),
            "newer",
        ),
        (
            lambda p: rewritten(
                p, "model.json", lambda d: d.replace(b"predictor.classes", b"os.system")
            ),
            "damaged",
        ),
        (lambda p: rewritten(p, "0.npy", lambda d: d + bytes(50_000_000)), "too large"),
        (
            lambda p: rewritten(
                p, "0.npy", lambda d: d.replace(b",), }" + b" " * 10, b"0000000000,), }")
            ),
            "header",
        ),
    ],
)
def test_a_bad_file_is_refused(damage, cause, tmp_path):
    bc.save(fitted("logistic"), tmp_path / "m")
    damage(tmp_path / "m")
    with pytest.raises(ValueError, match=cause):
        bc.load(tmp_path / "m")


def test_random_damage_is_refused_or_harmless(tmp_path):
    bc.save(model := fitted("logistic_ml"), tmp_path / "m")
    data, rng, refused = (tmp_path / "m").read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(data), size=300):
        (tmp_path / "m").write_bytes(
            data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        )
        try:
            loaded = bc.load(tmp_path / "m")
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert refused > 150


def test_two_functions_of_one_name_stay_two(tmp_path):
    wide, narrow = (partial(rbf_kernel, gamma=gamma) for gamma in (0.01, 3))
    model = bc.SVM(kernel=bc.kernels.Function(wide) + bc.kernels.Function(narrow)).fit(X, y2)
    bc.save(model, tmp_path / "m")
    loaded = bc.load(tmp_path / "m", wide, narrow)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
