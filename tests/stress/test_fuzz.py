"""Random formulas and random changes to model files, from fixed seeds."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import bayesclf as bc
from tests.store.zoo import TABLE, ZOO, y2

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
VALID = [
    "y ~ u * town + log1p(v) - 1",
    "y ~ C(n, reference=1):scale(v) + I(v ** 2 / (n + 1)) + offset(u)",
    "p(u, v + 1) ~ . - town - age",
    "y ~ s(v, k=4, by=ill) + (1 + u || town / n)",
    "y ~ (u + `v`) / town + (0 + center(v) | town:ill)",
]
TOKEN = r"`\w+`|\w+|\*\*|\|\||\S"
OTHERS = [*"~^`'\"=,.[]@\\\0é", "1e999", "0", "-1", "2.5", "__import__", "exp", "sqrt", "age"]


def changed(formula, rng):
    known, tokens = re.findall(TOKEN, " ".join(VALID)) + OTHERS, re.findall(TOKEN, formula)
    for at in rng.integers(len(tokens) - 2, size=1 + (rng.random() < 0.2)):
        added = [known[k] for k in rng.integers(len(known), size=rng.integers(2))]
        tokens[at : at + rng.integers(2)] = added
    return " ".join(tokens)


def shows_where(message, formula, columns):
    """By a caret under the start of a token or past the end, or else by a column's name."""
    if not message.endswith("^"):
        return re.search(rf"'({'|'.join(columns)})'|^y has", message) is not None
    *_, line, caret = message.split("\n")
    at = len(caret) - 1
    return line.strip(" .") in formula and (at == len(line) or line[at - 1] == " " != line[at])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "valid", [pytest.param(f, marks=[pytest.mark.medium] if "|" in f else []) for f in VALID]
)
def test_a_changed_formula_fits_or_is_explained(valid, seed):
    rng, table, fitted = np.random.default_rng(seed), TABLE.assign(y=y2), set()
    for formula in [valid, *(changed(valid, rng) for _ in range(80))]:
        model = bc.LogisticRegression(formula=formula, inference="map")
        try:
            proba = model.fit(table).predict_proba(table)
        except ValueError as error:
            assert shows_where(str(error), formula, table.columns), formula  # noqa: PT017
            continue
        fitted.add(formula)
        assert formula.count("(") == formula.count(")"), formula
        assert not re.search(r"[][@\\\0é]|__import__", formula), formula
        assert np.all((proba >= 0) & (proba <= 1)), formula
        np.testing.assert_allclose(proba.sum(axis=1), 1, err_msg=formula)
        # A row's answer depends on no other row, and on no column that the formula leaves out.
        named = [name for name in table if "." in formula or name in re.findall(r"\w+", formula)]
        some = model.predict_proba(table[named].iloc[:4:-1, ::-1])
        np.testing.assert_allclose(some, proba[:4:-1], atol=1e-9, err_msg=formula)
    assert fitted > {valid}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("name", "is_new"),
    [(name, False) for name in ("formula", "groups", "ordinal", "additive")]
    + [(name, True) for name in ("imputed", "by_class", "kernel_groups")],
)
def test_a_changed_file_is_refused_or_opens_as_an_estimator(name, is_new, seed, tmp_path):
    """As after an edit by hand, the archive's checksums are right. So a changed number may pass."""
    rng, source = np.random.default_rng(seed), Path(__file__).parents[1] / "store/format2"
    if is_new:
        template, X, y, *_ = ZOO[name]
        bc.save(clone(template).fit(X, y), (source := tmp_path) / f"{name}.bclf")
    with zipfile.ZipFile(source / f"{name}.bclf") as archive:
        members, refusals = {m: archive.read(m) for m in archive.namelist()}, []
    for _ in range(100):
        manifest = json.loads(members["model.json"])
        holder, key = (found := list(places(manifest)))[rng.integers(len(found))]
        other, place = found[rng.integers(len(found))]
        values = [None, -1, 10**12, "os.system", [], {}, json.loads(json.dumps(other[place]))]
        holder[key] = values[rng.integers(len(values))]
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            for member, data in (members | {"model.json": json.dumps(manifest)}).items():
                archive.writestr(member, data)
        try:
            model = bc.load(tmp_path / "model")
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert type(model) is type(ZOO[name][0])
    assert len(refusals) > 20
    assert all(message.startswith(str(tmp_path / "model")) for message in refusals)
