"""Files as people save them give the clean file's rows, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from bayesclf._cli.files import Options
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
    columns = {"drop": [], "keep": [], "categorical": [], **columns}
    return read_training(str(path), Options(decimal), "ill", None, **columns)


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
        (CLEAN.replace("\n3,", "\nthree,"), "'dose' holds numbers, but row 5 is 'three'"),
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
        "seen": "03/04/2024",
        "remark": [f"said {j} times" for j in i],
        "dose": i % 7,
        "ill": i % 2,
    }
    data = read(tmp_path / "t", pd.DataFrame(table).to_csv(index=False))
    assert list(data.X) == ["dose"]
    assert all(any(f"Left out {name!r}" in note for note in data.notes) for name in list(table)[:5])
    assert list(read(tmp_path / "t", keep=["N"]).X) == ["n", "dose"]


def test_random_edits_give_rows_or_a_value_error(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        data = bytearray(CLEAN.encode())
        for at in rng.integers(len(data), size=3):
            data[at] = rng.choice(list(b',;"\n\r\t .-0e\x00\xff'))
        try:
            found = read(tmp_path / "t", bytes(data))
            outcomes.add(len(found.X) == len(found.y))
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
