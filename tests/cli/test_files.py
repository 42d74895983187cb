"""Files as people save them give the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from bayesclf._cli.files import MOST_BYTES, Options
from bayesclf._cli.predictors import Choices
from bayesclf._cli.tables import read_training

CLEAN = "dose,town,ill\n1.5,Zürich,yes\n,Zürich,no\n-1200.25,Zürich,no\n3,Köln,yes\n4,Köln,yes\n"
FRAME = pd.DataFrame(
    {
        "dose": [1.5, None, -1200.25, 3, 4],
        "town": ["Zürich"] * 3 + ["Köln"] * 2,
        "ill": ["yes", "no", "no", "yes", "yes"],
    }
)


def read(path, content=None, decimal=None, **columns):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_training(str(path), Options(decimal), "ill", Choices(**columns))


def assert_clean(data):
    np.testing.assert_array_equal(data.X.iloc[:, 0], FRAME.dose)
    assert (data.X.iloc[:, 1].tolist(), data.y.tolist(), data.X.shape) == (
        list(FRAME.town),
        list(FRAME.ill),
        (5, 2),
    )


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("-1200.25", '"-1,200.25"'),
        "Patients, 2024\n,,\n\n" + CLEAN.replace("\n3", "\n,,\n\n3") + "\nSource: the clinic\n",
        CLEAN.replace(",", " , ").replace("\n", ",\n"),
        CLEAN.replace("dose,town,ill", "DOSE,Town, Ill").replace("3,Köln,yes", "3,köln,YES"),
        *(
            CLEAN.replace("\n,Z", f"\n{gap},Z")
            for gap in ("NA", "n/a", "#N/A", "?", "-", "NULL", "None")
        ),
        CLEAN + "9,Bern,NA\n",
        CLEAN + "-1191.75,,Total\n",
        CLEAN.replace("4,Köln,yes", "4,Köln,Yes."),
        re.sub(r"(\d),", r"\1 mg,", CLEAN),
    ],
)
def test_text_files(content, tmp_path):
    assert_clean(read(tmp_path / "t", content))


def test_excel_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert_clean(read(tmp_path / "t.xlsx"))
    FRAME.to_parquet(tmp_path / "t.parquet")
    assert_clean(read(tmp_path / "t.parquet"))


@pytest.mark.parametrize("ending", ["\n", "\r"])
@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(zero_based, ending, tmp_path):
    X = np.array([[1.5, 0], [0, -2], [3, 1]])
    dump_svmlight_file(X, [-1, 1, 1], str(tmp_path / "t"), zero_based=zero_based)
    data = read(tmp_path / "t", (tmp_path / "t").read_text().replace("\n", ending))
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == (X.tolist(), [-1, 1, 1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("\n3,", "\nthree,"), "'dose' should hold numbers, but row 5 is 'three'"),
        ("dose;ill\n1,234;yes\n2,500;no\n", "row 2 is '1,234'.*--decimal"),
        (CLEAN.replace("3,Köln", "3,5,Köln"), "row 5 has 4 cells, but the header has 3"),
        (CLEAN.replace("town", "dose"), "more than one column is named 'dose'"),
        (CLEAN.replace("ill", "sick"), "no single column 'ill'.*'sick'"),
        ("dose,ill\n", "no rows"),
        ("", "no rows"),
        ("dose,ill\n1,0.5\n2,0.7\n", "not a set of classes"),
        (b"PK\x03\x04 broken", "Cannot read"),
    ],
)
def test_a_doubtful_file_names_its_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "t", content)


def test_the_decimal_option_settles_it(tmp_path):
    for mark, expected in ((",", [1.234, 2.5]), (".", [1234, 2500])):
        assert (
            read(tmp_path / "t", "dose;ill\n1,234;yes\n2,500;no\n", mark).X.dose.tolist()
            == expected
        )


def test_ids_dates_and_free_text_are_left_out_and_named(tmp_path):
    i = np.arange(30)
    table = {
        "patient_id": 7 * i,
        "code": [f"P{j}" for j in i],
        "n": i + 1,
        "seen": ["03/04/2024", "17JAN2024"] * 15,
        "remark": [f"said {j} times" for j in i],
        "dose": i % 7,
        "ill": i % 2,
    }
    data = read(tmp_path / "t", pd.DataFrame(table).to_csv(index=False))
    assert list(data.X) == ["dose"]
    assert all(any(f"Left out {name!r}" in note for note in data.notes) for name in list(table)[:5])
    assert list(read(tmp_path / "t", keep=["N"]).X) == ["n", "dose"]


@pytest.mark.medium
def test_an_edited_row_is_read_as_it_stands_or_named(tmp_path):
    """The other rows never change, and the numbers are those that Python's own reader finds."""
    rng, fates = np.random.default_rng(0), []
    lines = [
        "dose,town,ill",
        *(f"{1.25 * (k % 9) - 3},{'AB'[k % 2]},{'yn'[k % 3 > 0]}" for k in range(12)),
    ]
    for _ in range(200):
        row = rng.integers(3, 11)
        letters = list(lines[row])
        letters[rng.integers(len(letters))] = rng.choice(list(',;"\n\r\t.-0e'))
        text = "\n".join([*lines[:row], "".join(letters), *lines[row + 1 :]])
        try:
            found = read(tmp_path / "t", text)
        except ValueError as error:
            fates.append(
                re.search(r"\brow (\d+) |$", str(error))[1] in (f"{row + 1}", f"{row + 2}")
                or str(error)
            )
            continue
        cells = [own for own in csv.reader(io.StringIO(text, newline="")) if own][1:]
        cells = [[cell.strip() for cell in own] for own in cells if own[2].strip() not in ("", ".")]
        dose = [np.nan if own[0] in ("", "-", ".") else float(own[0]) for own in cells]
        np.testing.assert_array_equal(found.X.dose, dose, text)
        assert found.y.tolist() == [own[2] for own in cells], text
        fates.append("read")
    assert set(fates) == {True, "read"}
    assert fates.count("read") > 50


def table(path, content, **options):
    return read(path / "t", content, **options)


@pytest.mark.parametrize("text", ["€20", "≥65", "Müller™"])
def test_utf8_is_not_taken_for_another_encoding(text, tmp_path):
    data = table(tmp_path, f"a,ill\nabout {text},yes\nnone,no\n")
    assert data.X.a[0] == f"about {text}"
    assert table(tmp_path, "a,ill\n€20,yes\n€30,no\n").X.a.tolist() == [20, 30]


def test_leading_zeros_make_codes_and_labels_stay_as_written(tmp_path):
    data = table(tmp_path, "zip,ill\n" + "01067,01\n04109,02\n80331,01\n" * 3)
    assert (data.X.zip[:3].tolist(), data.y[:2].tolist()) == (
        ["01067", "04109", "80331"],
        ["01", "02"],
    )
    assert any("leading zeros" in note for note in data.notes)
    assert table(tmp_path, "a,ill\n1,1.0\n2,0\n3,NA\n").y.tolist() == [1, 0]


def test_stated_categories_are_not_merged(tmp_path):
    content = "gene,ill\n" + "AA,yes\nAa,no\naa,no\nAA,no\nB,no\n"
    assert table(tmp_path, content, categorical=["gene"]).X.gene.nunique() == 4
    assert "'Aa', 'aa' into 'AA'" in " ".join(table(tmp_path, content).notes)
    assert table(tmp_path, content.replace("B,no\n", "")).X.gene.nunique() == 3


def test_each_spelling_of_a_gap_is_named_and_can_be_overridden(tmp_path):
    notes = table(tmp_path, "region,n,ill\nEU,1,yes\nNA,-99,no\n,3,no\nEU,5,no\n").notes
    assert any("'NA' in 'region'" in note and "--missing-values" in note for note in notes)
    X = read_training(str(tmp_path / "t"), Options(missing=["-99"]), "ill", Choices()).X
    assert (X.region[1], X.region.isna().sum(), X.n.isna().tolist()) == (
        "NA",
        1,
        [False, True, False, False],
    )


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("n,grade,ill\n1,Good,yes\n5,Poor,no\n9,Good,no\n2,Average,no\n", 4),
        ("n,grade,ill\n1,Good,yes\n5,Poor,no\n9,Good,no\n15,Sum,no\n", 3),
        ('n,note,ill\n1,"a, b, c, d\ne, f, g\nh, i, j\nk, ""l"", m",yes\n2,x,no\n3,x,no\n', 3),
        ('n,note,ill\n1,"at\n1 2:30\nsharp",yes\n2,x,no\n3,x,no\n', 3),
        ('n, note, ill\n1, "a, b", yes\n2, "x", no\n3, "x", no\n', 3),
        ("PAR1,ill\n1,yes\n5,no\n", 2),
        ("1.000000e+00 1:2 2:3\n-1.000000e+00 1:1 2:5\n", 2),
    ],
)
def test_ordinary_files_that_look_like_something_else(content, rows, tmp_path):
    assert len(table(tmp_path, content).y) == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('n,note,ill\n1,"a,yes\n2,x,no\n3,"b,no\n4,x,no\n', "row 2 is never closed"),
        ('n,note,ill\n1,a,yes\n2,x,"no\n3,b,no\n', "row 3 is never closed"),
        ("n,ill\n12%,yes\n15,no\n", "mixes units: row 2 is '12%', and row 3 is '15'"),
        ("n,ill\n$12,yes\n€15,no\n", "mixes units"),
    ],
)
def test_more_doubtful_files(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        table(tmp_path, content)


def test_a_parquet_files_own_types_beat_every_guess(tmp_path):
    columns = {"code": ["1", "2", "NA", "na"] * 2, "tags": [[1], [2]] * 4, "ill": ["1", "0"] * 4}
    pd.DataFrame(columns).assign(ward=pd.Categorical([3, 1] * 4)).to_parquet(tmp_path / "t")
    data = read(tmp_path / "t")
    assert data.X.astype(object).iloc[:4].T.to_numpy().tolist() == [
        ["1", "2", "NA", "na"],
        ["3", "1"] * 2,
    ]
    assert any("Left out 'tags'" in note for note in data.notes)


def test_a_hidden_sheet_and_a_compressed_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.assign(dose=0).to_excel(book, sheet_name="Old", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False)
        book.book.active, book.sheets["Old"].sheet_state = 1, "hidden"
    assert_clean(read(tmp_path / "t.xlsx"))
    assert_clean(read(tmp_path / "t.csv.gz", gzip.compress(CLEAN.encode())))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "t", "wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(ValueError, match="2 GB"):
        read(tmp_path / "t")


N = np.arange(200)
DAYS = pd.Timestamp("2023-11-01") + pd.to_timedelta(N * 37 % 120, "D")
SERIALS = (DAYS - pd.Timestamp("1899-12-30")).days
DRAWS = np.random.default_rng(0)


def with_column(folder, name, cells, **choices):
    """In a file that is sorted by class."""
    frame = pd.DataFrame({name: cells, "dose": N % 7, "ill": N // 100})
    return table(folder, frame.to_csv(index=False), **choices)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("row.names", np.delete(np.arange(1, 202), 77), "an ID"),
        ("n", np.delete(np.arange(1, 202), 77), "an ID"),
        ("n", DRAWS.permutation(600)[:200], "an ID"),  # a sample of the rows
        ("n", [*N[:-1], 5], "an ID"),  # a row that was entered twice
        ("mrn", 10**6 + DRAWS.integers(1, 9000, 200).cumsum(), "an ID"),
        ("chart", 10**6 + DRAWS.integers(1, 9000, 200).cumsum(), "an ID"),
        ("chart", 10**18 + DRAWS.integers(10**17, size=200), "an ID"),
        ("visit", DAYS.strftime("%Y%m%d"), "dates"),
        ("visit", DAYS.strftime("%Y%m%d0930"), "dates"),
        ("date", DAYS.strftime("%d%m%Y"), "dates"),
        *((name, SERIALS, "dates") for name in ("VisitDate", "admit_dt", "created_at", "Datum")),
        ("DOB", SERIALS - 100 * N, "dates"),
        ("timestamp", (SERIALS - 25569) * 86400, "dates"),
    ],
)
def test_ids_and_dates_that_are_written_as_numbers(name, cells, reason, tmp_path):
    data = with_column(tmp_path, name, cells)
    assert list(data.X) == ["dose"]
    assert re.search(f"Left out {name!r}: [a-z ]+ {reason}", " ".join(data.notes))
    stated = with_column(tmp_path, name, cells, numeric=[name]).X[name]
    assert stated.tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", np.sort(DRAWS.lognormal(10, 1, 200).round())),
        ("income", DRAWS.integers(20_000, 60_000, 200)),
        ("spend_to_date", DRAWS.integers(20_000, 60_000, 200)),
        ("steps_per_day", DRAWS.integers(10_000, 20_000, 200)),
        ("budget", DRAWS.integers(19_000_000, 21_000_000, 200)),
        ("age", np.sort(DRAWS.integers(18, 90, 200))),
        ("mg", 5 * N),
        ("index", N % 5),
        ("paid", N % 30),
    ],
)
def test_measurements_that_resemble_them_stay_numbers(name, cells, tmp_path):
    assert with_column(tmp_path, name, cells).X[name].tolist() == cells.tolist()


@pytest.mark.parametrize("name", ["ID", "patientId", "ward_id"])
def test_an_id_that_rows_share_is_no_slope(name, tmp_path):
    data = with_column(tmp_path, name, N % 30)
    assert data.X[name].cat.categories.tolist() == [str(k) for k in range(30)]
    assert f"--groups {name}" in " ".join(data.notes)


def test_codes_too_long_for_a_float_stay_apart(tmp_path):
    assert with_column(tmp_path, "card", 10**18 + N % 3).X.card.nunique() == 3


@pytest.mark.parametrize("cell", ["10³", "10₂", "①", "2½"])
def test_a_raised_or_circled_figure_is_no_digit(cell, tmp_path):
    with pytest.raises(ValueError, match=f"row 4 is '{cell}'"):
        table(tmp_path, f"n,ill\n5,yes\n7,no\n{cell},no\n")


def test_powers_alone_are_categories_and_wide_digits_are_numbers(tmp_path):
    assert table(tmp_path, "n,ill\n10³,yes\n20³,no\n").X.n.tolist() == ["10³", "20³"]
    assert table(tmp_path, "n,ill\n10³,yes\n103,no\nlow,no\n").X.n.nunique() == 3
    assert table(tmp_path, "n,ill\n１２,yes\n7,no\n").X.n.tolist() == [12, 7]
    assert table(tmp_path, "n,ill\n12 m²,yes\n7 m²,no\n").X.n.tolist() == [12, 7]


@pytest.mark.parametrize("target", ["ill", "yes", None])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "% Ill\n\n@RELATION r\n@attribute n real\n@attribute ill {yes,no}\n@data\n1,yes\n2,no\n",
            "an ARFF file",
        ),
        (FRAME.to_json(orient="records"), "JSON"),
        (FRAME.to_html(), "HTML"),
        (FRAME.to_csv(header=False, index=False), "no header, since row 1"),
        ("Ann;5,1;3,5;yes\nBo;4,9;3;no\nCy;4,7;3,2;yes\n", "no header"),
        ("red,big,yes\nred,small,no\nblue,big,yes\n", "no header"),
    ],
    ids=["arff", "json", "html", "mixed", "names", "text"],
)
def test_another_format_or_no_header_is_named(content, cause, target, tmp_path):
    (tmp_path / "t").write_text(content, "utf-8")
    with pytest.raises(ValueError, match=cause):
        read_training(str(tmp_path / "t"), Options(), target, Choices())


@pytest.mark.parametrize(("header", "target"), [("2019,2020,ill", "ill"), ("0,1,2", "2")])
def test_numbers_may_be_names(header, target, tmp_path):
    (tmp_path / "t").write_text(f"{header}\n0,1,2\n5,1,1\n0,3,2\n")
    assert read_training(str(tmp_path / "t"), Options(), target, Choices()).y.tolist() == [2, 1, 2]


def test_parquet_levels_are_in_order(tmp_path):
    spans = pd.to_timedelta([10, 1, 2, None], "D")
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([3, 1, 10, None], [1, 3, 10], ordered=True),
            "size": pd.Categorical(["M", "L", "S", "S"], ["S", "M", "L"]),
            "flag": pd.Categorical([True, False, True, False]),
            "wait": spans,
            "ill": [0, 1, 0, 1],
        }
    )
    frame.rename_axis("week").to_parquet(tmp_path / "t")
    X = read(tmp_path / "t").X
    assert X.pop("week").tolist() == [0, 1, 2, 3]
    assert {name: (list(X[name].cat.categories), list(X[name].cat.codes)) for name in X} == {
        "grade": (["1", "3", "10"], [1, 0, 2, -1]),
        "size": (["S", "M", "L"], [1, 2, 0, 0]),
        "flag": (["false", "true"], [1, 0, 1, 0]),
        "wait": ([f"{k} days 00:00:00" for k in (1, 2, 10)], [2, 0, 1, -1]),
    }
