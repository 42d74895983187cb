"""A file as the rows that a model takes, with a sentence for everything done on the way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array
from bayesclf._cli.cells import Column, find, tidy
from bayesclf._cli.files import Options, Sheet, Sparse, read_file
from bayesclf.errors import _listing

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^(rownames|index|unnamed\W*\d+)$)|[a-z]I[Dd]$")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dataset:
    X: Any
    y: Array
    groups: Array | None
    notes: list[str]
    conventions: dict[str, Any] = field(default_factory=dict)  # the decimal mark and units read


def read_training(
    source: str | pd.DataFrame,
    options: Options,
    target: str | None,
    groups: str | None,
    drop: Sequence[str],
    keep: Sequence[str],
    categorical: Sequence[str],
) -> Dataset:
    sheet = read_file(source, options, [target or ""]) if isinstance(source, str) else Sheet(source)
    if isinstance(sheet, Sparse):
        if groups or drop or categorical:
            raise ValueError(
                "A LIBSVM file has no named columns to drop, group by or treat as categories."
            )
        return Dataset(
            _libsvm_columns(sheet.X), _labels(pd.Series(sheet.y, name="label")), None, []
        )
    names, notes = list(sheet.cells.columns), list(sheet.notes)
    if target is None:
        raise ValueError(
            f"Name the column to predict with --target. The columns are {_listing(names, 40)}."
        )
    target, groups = find(target, names, "column"), groups and find(groups, names, "column")
    drop, keep, categorical = (
        [find(n, names, "column") for n in given] for given in (drop, keep, categorical)
    )

    label = Column(sheet.cells[target])
    is_number = label.number_share > 0.9 and target not in categorical
    y = label.numbers(options.decimal or ".") if is_number else _text(label, notes)
    if missing := int(y.isna().sum()):
        notes.append(
            f"Dropped {missing:,} row(s) with no {target!r}, first row {y.index[y.isna()][0]}."
        )
    cells, y = sheet.cells[y.notna()], y.dropna()
    if not len(y):
        raise ValueError(f"No row has a value of {target!r}.")

    columns = []
    for name in (name for name in names if name not in (target, groups, *drop)):
        column = Column(cells[name])
        if name not in (*keep, *categorical) and (reason := _unusable(column)):
            notes.append(f"Left out {name!r}: {reason}. Use --keep to include it.")
        else:
            columns.append(column)
    if not columns:
        raise ValueError(" ".join(["No column is left to predict from.", *notes]))
    numeric = [c for c in columns if c.number_share > 0.5 and c.name not in categorical]
    mark = _usual_mark(numeric, sheet, options)
    X = pd.concat(
        [c.numbers(mark) if c in numeric else _text(c, notes).astype("category") for c in columns],
        axis=1,
    )
    labels = _labels(y)
    notes.append(
        f"Using {len(X):,} rows and {X.shape[1]:,} column(s) to predict {target!r}, "
        f"whose classes are {_listing(sorted(set(labels.tolist())), 12)}."
    )
    if texts := [c.name for c in columns if c not in numeric]:
        notes.append(f"Treated as categories, with an indicator per level: {_listing(texts, 20)}.")
    grouping = Column(cells[groups]).text()[0].fillna("").to_numpy() if groups else None
    units = {c.name: c.unit for c in numeric if c.unit}
    notes += [f"Read {name!r} as numbers in {unit!r}." for name, unit in units.items()]
    return Dataset(X, labels, grouping, notes + _gap_notes(X), {"decimal": mark, "units": units})


def read_new_rows(
    path: str, options: Options, model: Any, id_name: str | None
) -> tuple[Any, pd.Series | None, list[str]]:
    """The model's columns in its own terms, the ID column as it stands, and notes."""
    wanted = list(getattr(model, "feature_names_in_", []))
    sheet = read_file(path, replace(options, skips_totals=False), wanted)
    fitted = vars(model).get("_conventions", {})
    if isinstance(sheet, Sparse):
        if id_name or not all(name.isdigit() for name in wanted):
            raise ValueError(
                "A LIBSVM file has no named columns, and this model or --id needs them."
            )
        index = np.array(wanted, dtype=int) if wanted else np.arange(model.n_features_in_)
        X = sparse.csr_array(sheet.X)
        X.resize((X.shape[0], max(X.shape[1], index.max() + 1)))
        notes = ["Ignored the indices that training never saw."] * (X[:, index].nnz < X.nnz)
        return (
            pd.DataFrame(X[:, index].toarray(), columns=wanted) if wanted else X[:, index],
            None,
            notes,
        )
    names = list(sheet.cells.columns)
    ids = sheet.cells[find(id_name, names, "column")] if id_name else None
    if ids is not None and ids.dtype == object:  # a spreadsheet holds the ID 7 as 7.0
        ids = pd.Series(
            [v if isinstance(v, str) else tidy(v) for v in ids], dtype=object, name=ids.name
        )
    given = [find(name, names, "column") for name in wanted] or [
        n for n in names if ids is None or n != ids.name
    ]
    columns = [Column(sheet.cells[name]) for name in given]
    levels = getattr(model._encoder, "levels", {})
    mark = _usual_mark(
        [c for j, c in enumerate(columns) if j not in levels], sheet, options, fitted.get("decimal")
    )
    flags = {"true": 1.0, "false": 0.0}

    def read(j: int, column: Column) -> pd.Series:
        if j in levels:
            return column.text(levels[j])[0]
        unit = fitted.get("units", {}).get(wanted[j] if wanted else None, "")
        if column.unit and column.number_share > 0.5 and column.unit != unit:
            raise ValueError(
                f"Column {column.name!r} is in {column.unit!r}, but the model was fitted on "
                f"{repr(unit) if unit else 'plain numbers'}. Convert it."
            )
        words = column.text()[0].str.lower()  # a model fitted in Python may have Boolean columns
        return words.map(flags) if words.dropna().isin(flags).all() else column.numbers(mark)

    X = pd.concat([read(j, column) for j, column in enumerate(columns)], axis=1)
    return X.set_axis(wanted or range(len(given)), axis=1), ids, sheet.notes + _gap_notes(X)


def _text(column: Column, notes: list[str]) -> pd.Series:
    text, changed = column.text()
    notes += [
        f"Merged the spellings in {column.name!r} that differ only in case or punctuation."
    ] * changed
    return text


def _labels(y: pd.Series) -> Array:
    distinct = y.nunique()
    if (y.dtype.kind == "f" and (y % 1).any()) or (distinct > 20 and distinct > len(y) / 2):
        raise ValueError(
            f"The target {y.name!r} has {distinct:,} different values or fractions, "
            "so it is not a set of classes."
        )
    return y.to_numpy(dtype=int if y.dtype.kind == "f" else object)


def _usual_mark(
    columns: list[Column], sheet: Sheet, options: Options, fitted: str | None = None
) -> str | None:
    marks = {column.evident_mark for column in columns} - {None}
    if options.decimal or len(marks) == 1:
        return options.decimal or marks.pop()
    has_commas = any("," in str(value) for c in columns if not c.evident_mark for value in c.values)
    return None if has_commas or sheet.delimiter == ";" or fitted == "," else "."


def _unusable(column: Column) -> str | None:
    values, counts = column.values[~column.gaps].map(str), column.counts[~column.gaps]
    rows, distinct = counts.sum(), len(values)
    if not rows:
        return "it is empty"
    if counts[[bool(_DATE.fullmatch(value)) for value in values]].sum() > 0.8 * rows:
        return "it holds dates"
    if _ID_NAME.search(str(column.name)) and distinct > rows / 2:
        return "it looks like an ID"
    if column.number_share > 0.5:
        serial = np.nan_to_num(column.readings["."], nan=4e4)
        if re.search(r"(?i)(^|[\W_])date($|[\W_])", str(column.name)) and np.all(
            abs(serial - 4e4) < 2e4
        ):
            return "it holds a spreadsheet's day numbers"
        numbers = np.sort(column.readings["."][column.codes])
        return "it numbers the rows" if rows >= 20 and np.all(np.diff(numbers) == 1) else None
    if distinct > max(10, rows / 2):
        return "it is free text" if values.str.count(" ").mean() >= 2 else "it looks like an ID"
    return None


def _gap_notes(X: pd.DataFrame) -> list[str]:
    gaps = X.isna().sum()
    if not gaps.any():
        return []
    return [
        f"{gaps.sum():,} cell(s) are missing, in {_listing(gaps.index[gaps > 0], 20)}. A number is "
        "imputed with the training median, and a missing category is a level of its own; naive "
        "Bayes skips both."
    ]


def _libsvm_columns(X: Any) -> Any:
    """A small, well-filled matrix is an ordinary table, with its indices as names."""
    used = np.unique(X.indices)
    if not 0 < len(used) <= 1000 or X.nnz < 0.1 * len(used) * X.shape[0]:
        return X
    return pd.DataFrame(X[:, used].toarray(), columns=used.astype(str))
