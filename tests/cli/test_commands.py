import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import bayesclf as bc
from bayesclf._cli import main
from tests.cases import rdataset

pytestmark = pytest.mark.filterwarnings(
    "default::bayesclf.errors.InferenceWarning", "default::bayesclf.errors.DataWarning"
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = rdataset("modeldata", "credit_data")[:300].drop(columns="Marital")
    table.assign(customer=[f"={n}+1" for n in range(300)]).to_csv("loans.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.medium
def test_the_example_study(run):
    status, out, _ = run("compare --example breast-cancer --repeats 1 --json")
    table = pd.DataFrame(json.loads(out)["table"]).set_index("candidate")
    assert (status, list(table.index)) == (0, ["ml", "map", "laplace", "ep", "vi", "mcmc"])
    assert "separated" in table.note["ml"]
    assert not table.note.drop(["ml", "laplace"]).any()  # so the fast sampler did not fall back
    for part in ("Laplace failed check()", "Try --models additive boosting"):
        assert part in json.loads(out)["verdict"]
    assert table.log_loss.drop("ml").max() < 0.11 < table.log_loss["ml"]


def test_a_raw_table_to_a_report(run, tmp_path):
    status, out, err = run(
        "compare loans.csv --target status --inference auto --models all --folds 2 --repeats 1 "
        "--positive bad --report r.html --json"
    )
    table = pd.DataFrame(json.loads(out)["table"])
    assert (status, len(table), table.log_loss.max() < 1.5) == (0, 7, True)
    for text in (err, (tmp_path / "r.html").read_text()):
        assert "Left out" in text
        assert "imputed" in text


def test_fit_and_predict_equal_the_library(run):
    status, out, _ = run("fit loans.csv --target Status --positive BAD --missing indicate --out m")
    assert (status, "describe class 'bad'" in out) == (0, True)
    status, out, _ = run("predict m loans.csv --id customer --cost bad good 5 --abstain-cost 0.5")
    found, table = pd.read_csv(io.StringIO(out)), pd.read_csv("loans.csv")
    X = table.drop(columns=["Status", "customer"])
    model = bc.LogisticRegression(missing="indicate").fit(X, table.Status)
    bad = model.predict_proba(X)[:, 0]
    np.testing.assert_allclose(found["p[bad]"], bad, atol=1e-6)
    np.testing.assert_allclose(
        found["upper[bad]"], model.predict_proba_interval(X)[1][:, 0], atol=1e-6
    )
    np.testing.assert_allclose(bc.load("m").coef_, -model.coef_, atol=1e-6)
    assert found.prediction.tolist() == model.predict(X).tolist()
    assert found.decision.eq("bad").tolist() == (bad > 1 / 6).tolist()
    assert found.abstain.tolist() == ((bad > 0.1) & (bad < 0.5)).tolist()
    assert found.customer[2] == "'=2+1"


@pytest.mark.parametrize("name", ["naive-bayes", "svm", "kernel-svm", "kernel-logistic"])
def test_each_model_predicts_a_file_in_another_dress(name, run):
    assert run(f"fit loans.csv --target Status --model {name} --out m")[0] == 0
    table = pd.read_csv("loans.csv")[:9].iloc[:, ::-1]
    table.assign(Home=table.Home.str.upper()).rename(columns=str.lower).to_csv(
        "new.csv", sep=";", decimal=","
    )
    plain, dressed = (
        run(f"predict m {file}")[1].splitlines()[:10] for file in ("loans.csv", "new.csv")
    )
    pd.testing.assert_frame_equal(
        *(pd.read_csv(io.StringIO("\n".join(lines))) for lines in (plain, dressed))
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare nothing.csv --target y", "nothing.csv: No such file"),
        ("compare loans.csv", "--target"),
        ("compare loans.csv --target Status --models forest", "Unknown model 'forest'"),
        ("compare loans.csv --target Status --report nowhere/r.html", "folder does not exist"),
        ("fit loans.csv --target Status --out loans.csv", "would destroy it"),
        ("fit loans.csv --target Status --out m --positive fine", "'bad', 'good'"),
        ("fit loans.csv --target Status --out m --inference exact", "These engines can"),
        ("fit loans.csv --target Status --out m --numeric Job", "'Job' should hold numbers"),
        ("fit loans.csv --target Status --out m --numeric Age --categorical age", "both name"),
        ("predict loans.csv loans.csv", "not a bayesclf model file"),
    ],
)
def test_a_mistake_gets_a_message(line, cause, run):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ("8.500\t70 kg\t2", "--decimal"),
        ("8500\t154 lb\t2", "'lb'.*'kg'"),
        ("8500\t70\t2.0", "taken to be in 'kg'"),
        ("8500\t70 kg\t2", None),
    ],
)
def test_predict_reads_numbers_as_fit_did(row, outcome, run, tmp_path):
    rows = [f"{i}.500\t{60 + i % 7},5 kg\t{i % 3}\t{i % 2}" for i in range(1, 20)]
    (tmp_path / "a").write_text("\n".join(["pay\tmass\tward\ty", *rows]))
    (tmp_path / "b").write_text(f"pay\tmass\tward\n{row}")
    assert run("fit a --target y --categorical ward --out m")[0] == 0
    status, _, err = run("predict m b")
    assert (status, err) == (0, "") if outcome is None else re.search(outcome, err)


def test_predict_refuses_a_share_without_its_percent_sign(run, tmp_path):
    (tmp_path / "a").write_text("rate,y\n" + "".join(f"{i % 9 + 3}%,{i % 2}\n" for i in range(30)))
    (tmp_path / "b").write_text("rate\n12\n")
    run("fit a --target y --out m")
    status, _, err = run("predict m b")
    assert (status, "'rate' is in plain numbers, but the model was fitted on '%'" in err) == (
        2,
        True,
    )


@pytest.mark.medium
def test_predict_writes_a_row_for_each_row_and_exact_ids(run, tmp_path):
    run("fit loans.csv --target Status --out m")
    lines = (tmp_path / "loans.csv").read_text().splitlines()
    (tmp_path / "b").write_text("\n".join([*lines[:2], "", ",,,", *lines[2:4], "", ""]))
    whole, found = (run(f"predict m {name}")[1].splitlines() for name in ("loans.csv", "b"))
    assert [line[:12] for line in found] == [
        line[:12] for line in [*whole[:2], "," * 6, "," * 6, *whole[2:4]]
    ]
    ids = pd.array([1234567890123456789, None], dtype="Int64")
    pd.read_csv("loans.csv")[:2].assign(customer=ids).to_parquet("c")
    found = run("predict m c --id customer")[1].splitlines()
    assert [line.split(",")[0] for line in found] == ["customer", "1234567890123456789", ""]


@pytest.mark.medium
def test_evaluate_equals_the_library(run, tmp_path):
    run("fit loans.csv --target Status --positive bad --out m")
    status, out, _ = run("evaluate m loans.csv --cost bad good 5 --json --report r.html")
    table, found = pd.read_csv("loans.csv"), json.loads(out)
    expected = bc.evaluate(
        bc.load("m"),
        table.drop(columns=["Status", "customer"]),
        table.Status,
        costs={("bad", "good"): 5},
    )
    assert (status, found["confusion"]) == (0, expected.confusion.to_numpy().tolist())
    np.testing.assert_allclose(pd.DataFrame(found["table"]).estimate, expected.table.estimate)
    assert "the top tenth of the rows holds" in (tmp_path / "r.html").read_text()


@pytest.mark.medium
def test_a_formula_names_the_target_and_keeps_its_groups(run):
    herds = rdataset("lme4", "cbpp").rename(columns={"herd": "herd_id"})
    herds.to_csv("herds.csv", index=False)
    formula = "p(incidence,size)~C(period)+(1|herd_id)"
    assert run(f"fit herds.csv --formula {formula} --inference ml --out m")[0] == 0
    assert bc.load("m").summary().estimate["sd(1|herd_id)"] == pytest.approx(0.64752, abs=1e-3)
    found = pd.read_csv(io.StringIO(run("predict m herds.csv")[1]))["p[1]"]
    np.testing.assert_allclose(
        found,
        bc.LogisticRegression(formula=formula, inference="ml")
        .fit(herds)
        .predict_proba(herds)[:, 1],
        atol=1e-5,
    )
    assert "On 842 rows" in run("evaluate m herds.csv")[1]
    assert (
        run(f"compare herds.csv --formula {formula} --inference map --folds 2 --models additive")[0]
        == 0
    )


def test_an_ordinal_model_with_weights(run):
    rdataset("MASS", "housing").to_csv("homes.csv", index=False)
    line = "homes.csv --target Sat --weight Freq"
    assert run(f"fit {line} --model ordinal --order low medium high --inference ml --out m")[0] == 0
    assert bc.load("m").summary().estimate["Cont[Low]"] == pytest.approx(-0.36028, abs=1e-4)
    assert "--order" in run(f"fit {line} --model ordinal --out m")[2]
    found = json.loads(
        run(
            f"compare {line} --order Low Medium High --prior weak --inference auto --repeats 1 --json"
        )[1]
    )
    assert [(row["candidate"], row["note"]) for row in found["table"]] == [
        ("auto", ""),
        ("ordinal", ""),
    ]


def test_folds_by_time_never_look_ahead(run):
    days = pd.date_range("2024-01-01", periods=100).strftime("%Y-%m-%d").repeat(3)
    order = np.random.default_rng(0).permutation(300)
    pd.DataFrame(
        {"day": days, "x": np.arange(300) % 2, "y": np.arange(300) % 2 ^ (np.arange(300) >= 150)}
    ).iloc[order].to_csv("t.csv", index=False)
    scores = json.loads(
        run("compare t.csv --target y --time day --folds 3 --inference auto --json")[1]
    )["scores"]
    assert [row["accuracy"] for row in scores] == [1, 0, 0]  # the rule flips halfway
    assert "2024-03-31" in run("compare loans.csv --target Status --time Home")[2]


@pytest.mark.medium
def test_keeping_free_text_warns(run):
    assert "becomes a level" in run("fit loans.csv --target Status --keep customer --out m")[2]


def two_rates(cells):
    """The first of the two values has 30 events in 40 rows, and the second has 10."""
    k = np.arange(80)
    return pd.DataFrame(
        {"code": pd.Series(cells)[k // 40].array, "y": (k % 4 > 0) ^ (k >= 40)}
    ).astype({"y": int})


def predicted(run, file):
    status, out, err = run(f"predict m {file}")
    assert status == 0, err
    return pd.read_csv(io.StringIO(out))["p[1]"].to_numpy()


@pytest.mark.parametrize(("first", "then"), [("t.parquet", "t.csv"), ("t.csv", "t.parquet")])
@pytest.mark.parametrize(
    "cells",
    [
        [True, False],
        pd.to_timedelta(["36h", "2D"]),
        pd.to_datetime(["2024-01-17", "2024-02-01"]),
        pd.Categorical([3.0, 1.0]),
        [10**18 + 1, 10**18 + 2],
    ],
    ids=["boolean", "duration", "date", "categorical", "long"],
)
def test_parquet_and_csv_spell_the_same_levels(cells, first, then, run):
    two_rates(cells).to_parquet("t.parquet")
    two_rates(cells).to_csv("t.csv", index=False)
    assert run(f"fit {first} --formula y~C(code) --inference ml --out m")[0] == 0
    np.testing.assert_allclose(predicted(run, then), np.repeat([0.75, 0.25], 40), atol=1e-6)


def test_a_parquet_boolean_needs_no_formula(run):
    two_rates([True, False]).to_parquet("t.parquet")
    two_rates([True, False]).to_csv("t.csv", index=False)
    run("fit t.parquet --target y --inference ml --out m")
    np.testing.assert_allclose(predicted(run, "t.csv"), np.repeat([0.75, 0.25], 40), atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "term", "level", "sign"),
    [
        (["4.1", "4.10"], "C(code)", "4.10", -1),
        (["1234567890123456789", "1234567890123456790"], "C(code)", "1234567890123456790", -1),
        (["2", "10"], "C(code)", "10", -1),
        (["2.0", "10.0"], "C(code,reference=10)", "2.0", 1),
    ],
)
def test_a_formulas_factor_has_its_levels_as_written(cells, term, level, sign, run):
    two_rates(cells).to_csv("t.csv", index=False)
    assert run(f"fit t.csv --formula y~{term} --inference ml --out m")[0] == 0
    slope = bc.load("m").summary().estimate[f"code[{level}]"]
    assert slope == pytest.approx(sign * np.log(9), abs=1e-5)
    np.testing.assert_allclose(predicted(run, "t.csv"), np.repeat([0.75, 0.25], 40), atol=1e-6)


def test_a_new_code_is_not_taken_for_one_of_the_same_value(run):
    two_rates(["4.1", "4.2"]).to_csv("t.csv", index=False)
    two_rates(["4.10", "4.2"]).to_csv("new.csv", index=False)
    run("fit t.csv --formula y~C(code) --out m")
    assert re.search(r"warning: .*'4\.10'", run("predict m new.csv")[2])


@pytest.mark.parametrize(
    ("options", "step"),
    [("--formula y~log1p(code)", np.log(121 / 31)), ("--target y --numeric code", 90)],
)
def test_padded_amounts_are_numbers_where_the_user_says_so(options, step, run):
    two_rates(["00120", "00030"]).to_csv("t.csv", index=False)
    assert run(f"fit t.csv {options} --inference ml --out m")[0] == 0
    assert bc.load("m").coef_[0, 0] == pytest.approx(np.log(9) / step, rel=1e-5)
    np.testing.assert_allclose(predicted(run, "t.csv"), np.repeat([0.75, 0.25], 40), atol=1e-6)


def test_a_formula_compares_text(run):
    formula = "I(Status=='bad')~I(Records=='yes')+I(Age>40)"
    assert run(f"fit loans.csv --formula {formula} --inference ml --out m")[0] == 0
    loans = pd.read_csv("loans.csv")
    X = pd.DataFrame({"record": loans.Records == "yes", "old": loans.Age > 40})
    peer = bc.LogisticRegression(inference="ml").fit(X, loans.Status == "bad")
    np.testing.assert_allclose(bc.load("m").coef_, peer.coef_, rtol=1e-5)
    found = json.loads(run("evaluate m loans.csv --json")[1])["table"][0]["estimate"]
    assert found == pytest.approx(
        bc.evaluate(peer, X, loans.Status == "bad").table.estimate.iloc[0]
    )
