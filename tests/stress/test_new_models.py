"""Formulas, groups and the additive model at their edges, and what must not change their answers."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesclf as bc
from tests.stress.test_properties import answer

SCRIPT = """
import json, os, resource, sys, warnings
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own reserves 1 GB that it never touches
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
import numpy as np, pandas as pd
from threadpoolctl import threadpool_limits
import bayesclf as bc

threadpool_limits(1)
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
rng = np.random.default_rng(0)

def table(n):
    i, x = np.arange(n), rng.normal(size=n)
    y = 1 * (x + rng.logistic(size=n) > 0)
    return pd.DataFrame(dict(y=y, x=x, one=1, two=i % 2, row=i, pair=i // 2, ten=i % 10))

def fit(formula, rows, engine="auto", model=bc.LogisticRegression):
    return model(formula=formula, inference=engine, random_state=0).fit(rows)

def slope(model, name="x"):
    assert np.isfinite(model.summary().iloc[:, 0]).all()
    return model.summary().loc[name]

def covers(model, name="x"):
    '''The true slope is 1.'''
    return abs(slope(model, name).iloc[0] - 1) < 4 * slope(model, name).sd

few, many = table(400), table(200_000)
gappy = many[:50_000].assign(x=many.x.mask(many.row % 7 == 0))
linear, sparse_y = bc.LogisticRegression, many.y.where(many.row % 2 == 0)
twins = pd.concat([few[:40].assign(ten=k) for k in range(10)])
apart = few.assign(y=few.ten % 2)
graded = few.assign(y=pd.Categorical(2 * few.y + (few.row % 3 == 0) * few.y, range(4), ordered=True))
wide = pd.concat([table(1500), pd.DataFrame(rng.normal(size=(1500, 999))).add_prefix("z")], axis=1)
chained = "y ~ x + (1 | pair) + (1 | trio)"
long = "y ~ x + " + " + ".join(f"z{j}" for j in range(999))

def attempt(work):
    try:
        return work, str(eval(work))
    except Exception as error:
        return work, f"{type(error).__name__}: {error}"

found = {}
for work in json.load(sys.stdin):
    with ProcessPoolExecutor(1, get_context("fork")) as fresh:
        found.update([fresh.submit(attempt, work).result()])
print(json.dumps(found))
"""

EDGES = {
    "fit('y ~ x + (1 | one)', few)": "ValueError: .*'one'.*level",
    "fit('y ~ x + (1 | row)', few)": "UnsupportedError: .*'row'.*one row",
    "covers(fit('y ~ x + (1 | pair)', many, 'vi'))": "True",
    "fit('x ~ (1 | row)', few, 'ml', bc.LinearRegression)": ".*Error: .*'row'",
    "covers(fit('y ~ x + (1 | pair)', many, 'ml'))": "True",
    "fit(chained, many.assign(trio=many.row // 3), 'vi')": "Unsupported.*3,000",
    "covers(fit(chained, many.assign(trio=many.row // 3)))": "True",
    "slope(fit('y ~ x + (1 | ten)', twins, 'ml'), 'sd(1|ten)').iloc[0] < 1e-3": "True",
    "slope(fit('y ~ x + (1 | ten)', twins), 'sd(1|ten)').iloc[0] < 0.3": "True",
    "covers(linear(formula='y ~ x + C(ten)', missing='impute').fit(gappy))": "True",
    "covers(linear(formula='y ~ x', weighting='sampling').fit(many, None, 50 + many.ten))": "True",
    "abs(linear().fit(many[['x']], many.y + 2 * many.two).coef_[1::2].sum() - 1) < 0.03": "True",
    "bc.NaiveBayes(unlabelled='use').fit(many[['x']], sparse_y).score(few[['x']], few.y) > 0.6": "True",
    "fit('y ~ s(one)', few)": "ValueError: .*one.*distinct",
    "fit('y ~ s(two)', few)": "ValueError: .*two.*distinct",
    "fit('y ~ x', graded, 'ml', bc.OrdinalRegression).order_.tolist()": r"\[0, 2, 3\]",
    "fit('y ~ x + (1 | ten)', apart).score(apart)": "1.0",
    "fit('y ~ x + (1 | ten)', apart, 'ml').diagnostics_.notes": ".*holds only one class",
    "len(fit(long, wide).coef_names_)": "1000",
    "fit('y ~ ' + '(' * 1000 + 'x' + ')' * 1000, few)": "ValueError: .*(deep|nested)",
    "fit('y ~ ' + 'abs(' * 1000 + 'x' + ')' * 1000, few)": "ValueError: .*(deep|nested)",
    "fit('y ~ ' + '*'.join(f'z{j}' for j in range(40)), wide)": "ValueError: .*interactions",
    "bc.AdditiveClassifier().fit(few[['x', 'one', 'two']], few.y).terms_[0]": r"s\(x\)",
    "bc.AdditiveClassifier(categorical=['pair']).fit(many[['x', 'pair']], many.y).terms_[0]": r"s\(x\)",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_each_edge_gets_a_right_answer_or_a_message_within_two_gigabytes():
    command, works = [sys.executable, "-c", SCRIPT], json.dumps(list(EDGES))
    outcomes = json.loads(subprocess.check_output(command, input=works, text=True))
    wrong = {k: found[:400] for k, found in outcomes.items() if not re.match(EDGES[k], found, re.S)}
    assert not wrong, json.dumps(wrong, indent=1)


def drawn(seed):
    rng, n = np.random.default_rng(seed), 250
    table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    table["kind"], table["site"] = rng.choice(list("pqr"), n), rng.integers(8, size=n)
    score = table.a + np.cos(2 * table.b) + (table.kind == "q") + rng.normal(size=8)[table.site]
    table["site"] = "s" + table.site.astype(str)
    return table[:-10], np.digitize(score + rng.logistic(size=n), [0, 1.5])[:-10], table[-10:], rng


MIXED = "~ a + kind + s(b, k=5) + (1 | site)"
# The model, and its tolerance. Only ML ignores which level comes first.
SUBJECTS = {
    "formula": (bc.LogisticRegression(formula="~ a * kind + scale(b)", inference="ml"), 1e-6),
    "groups by ml": (bc.LogisticRegression(formula=MIXED, inference="ml"), 1e-4),
    "groups by laplace": (bc.LogisticRegression(formula=MIXED, inference="laplace"), 5e-3),
    "ordinal": (bc.OrdinalRegression(formula="~ a + kind + (1 | site)", inference="ml"), 1e-4),
    "additive": (bc.AdditiveClassifier(), 1e-3),
}


@pytest.mark.filterwarnings("ignore::bayesclf.errors.InferenceWarning")
@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2, 3))])
@pytest.mark.parametrize("name", SUBJECTS)
def test_what_must_not_change_an_answer(name, seed, tmp_path):
    (model, tolerance), (X, y, new, rng) = SUBJECTS[name], drawn(seed)
    y, weights = y if name == "ordinal" else y > 0, rng.integers(1, 3, len(y))
    model = clone(model).set_params(random_state=0).fit(X, y, weights)
    expected, order = answer(model, new), rng.permutation(len(y))
    bc.save(model, tmp_path / "model")
    np.testing.assert_array_equal(answer(bc.load(tmp_path / "model"), new), expected)

    def in_other_units(rows):
        return rows.assign(a=1e6 * rows.a + 1e8, b=rows.b / 1e5 - 1)

    def in_reverse(rows):
        factors = ["site"] + ["kind"] * (name != "groups by laplace")
        return rows.astype({f: pd.CategoricalDtype(sorted(set(X[f]))[::-1]) for f in factors})

    repeats = np.repeat(np.arange(len(y)), weights)
    changes = {
        "row order": (X.iloc[order], y[order], weights[order], new),
        "level order": (in_reverse(X), y, weights, in_reverse(new)),
        "units": (in_other_units(X), y, weights, in_other_units(new)),
        "repeats": (X.iloc[repeats], y[repeats], None, new),
    }
    gaps = {
        change: np.abs(answer(clone(model).fit(*data), rows) - expected).max()
        for change, (*data, rows) in changes.items()
    }
    assert {change: gap for change, gap in gaps.items() if not gap <= tolerance} == {}
