"""A file as the rows that a model is fitted to, with a sentence for everything done on the way."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from bayesclf._base import Array
from bayesclf._cli.cells import Column
from bayesclf._cli.conventions import Conventions, gap_notes
from bayesclf._cli.files import Options, Sparse, read_file
from bayesclf._cli.predictors import Choices, formula_columns, read_categories, read_predictors
from bayesclf._cli.sheets import Sheet
from bayesclf._cli.spelling import find, key
from bayesclf._cli.unusable import has_cells
from bayesclf._tables.formula.formula import Formula
from bayesclf.errors import _listing

_WHOLE = r"^-?(0|[1-9]\d{0,14})([.,]0+)?$"


@dataclass(frozen=True)
class Dataset:
    """``y`` is None where a formula computes it from the columns of ``X``."""

    X: pd.DataFrame | sparse.csr_matrix
    y: pd.Series | None
    groups: Array | None
    notes: list[str]
    conventions: Conventions = field(default_factory=Conventions)
    weights: Array | None = None
    times: Array | None = None


def read_training(
    source: str | pd.DataFrame,
    options: Options,
    target: str | None,
    choices: Choices,
    groups: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    formula: Formula | None = None,
) -> Dataset:
    left = formula.left if formula else None
    if left is not None and left.kind == "name":
        if target is not None and key(target) != key(left.text):
            raise ValueError(f"--target is {target!r}, but the formula's outcome is {left.text!r}.")
        target = left.text
    elif left is not None and target is not None:
        raise ValueError("The formula's left side is the outcome, so leave out --target.")
    outcomes = [name.text for name in formula.outcome_names] if formula else []
    sheet = _sheet(source, options, [target or "", *outcomes])
    if isinstance(sheet, Sparse):
        if groups or choices.drop or choices.categorical or weight or time or formula:
            raise ValueError("A LIBSVM file has no named columns for these options to name.")
        return Dataset(
            _libsvm_columns(sheet.X), _classes(pd.Series(sheet.y, name="label")), None, []
        )
    names = sheet.cells.column_names
    if target is None and left is None:
        raise ValueError(
            f"Name the column to predict with --target. The columns are {_listing(names, 40)}."
        )
    target, groups, weight, time = (
        name and find(name, names, "column") for name in (target, groups, weight, time)
    )
    choices, y = choices.among(names), None
    if target is not None:
        sheet, y = labelled(sheet, target, options, target in choices.categorical)
    used = [name for name in names if name not in (target, groups, weight, time, *choices.drop)]
    if formula is not None:
        used, choices = formula_columns(formula, names, used, target, choices)
    X, notes, conventions = read_predictors(sheet, options, used, choices)
    if formula is None and not X.shape[1]:
        raise ValueError(" ".join(["No column is left to predict from.", *notes]))
    about = (
        f"predict {target!r}, whose classes are {_listing(sorted(y.unique()), 12)}"
        if y is not None
        else "fit the formula"
    )
    notes = [
        *sheet.notes,
        f"Using {len(X):,} rows and {X.shape[1]:,} column(s) to {about}.",
        *notes,
    ]
    return Dataset(
        X,
        y,
        sheet.column(groups).categories(True)[0].codes if groups else None,
        notes,
        conventions | Conventions(target=target),
        read_weight(sheet.column(weight), conventions["decimal"]) if weight else None,
        _times(sheet.column(time), conventions["decimal"]) if time else None,
    )


def _sheet(source: str | pd.DataFrame, options: Options, wanted: list[str]) -> Sheet | Sparse:
    if not isinstance(source, str):
        return Sheet(pa.table(source), np.arange(len(source)) + 1, is_typed=True)
    found = read_file(source, options, wanted)
    return found if isinstance(found, Sparse) else training_rows(found)


def training_rows(sheet: Sheet) -> Sheet:
    filled = sheet.filled()
    note = f"Skipped {np.count_nonzero(~filled):,} empty row(s)."
    return sheet.only(filled, [note]).without_totals()


def labelled(
    sheet: Sheet, target: str, options: Options, is_stated: bool
) -> tuple[Sheet, pd.Series]:
    """The rows that have a label, and the labels: whole numbers, or else text as it is written."""
    column = sheet.column(target, options.missing)
    if not has_cells(column):
        raise ValueError(
            f"The target {target!r} holds {column.cells.type} values, which are no classes."
        )
    notes, is_number = list[str](), column.number_share > 0.9 and not is_stated
    y = pd.Series(column.numbers(options.decimal or "."), name=target) if is_number else None
    has_fractions = y is not None and (y % 1).any() and not (column.symbol or column.unit)
    if y is None or not (
        has_fractions
        or column.share_of(_WHOLE) * column.counts[~column.gaps()].sum() >= y.count() - 0.5
    ):
        y = pd.Series(read_categories(column, not is_stated, notes), name=target)
        y = y if y.cat.ordered else y.astype(object)
    if (gaps := y.isna().to_numpy()).all():
        raise ValueError(f"No row has a value of {target!r}.")
    notes += gap_notes({target: column.gap_spellings(y.dtype.kind == "f")})
    dropped = (
        f"Dropped {gaps.sum():,} row(s) with no {target!r}, first row {sheet.rows[gaps.argmax()]}."
    )
    sheet = sheet.only(~gaps, [dropped])
    sheet.notes.extend(notes)
    return sheet, _classes(y[~gaps].reset_index(drop=True))


def _classes(y: pd.Series) -> pd.Series:
    distinct = y.nunique()
    if (y.dtype.kind == "f" and (y % 1).any()) or (distinct > 20 and distinct > len(y) / 2):
        raise ValueError(
            f"The target {y.name!r} has {distinct:,} different values or fractions, "
            "so it is not a set of classes."
        )
    return y.astype(int) if y.dtype.kind == "f" else y


def read_weight(column: Column, mark: str | None) -> Array:
    weights = column.numbers(mark)
    if (bad := ~(weights >= 0)).any():
        raise ValueError(
            f"The weight {column.name!r} is missing or negative at row {column.rows[bad.argmax()]}."
        )
    return weights


def _times(column: Column, mark: str | None) -> Array:
    """Numbers or dates, as ranks. Day-first and month-first dates cannot be told apart."""
    if column.share_of(r"^\d{4}-\d\d") < 0.5 and column.number_share > 0.5:
        values = pd.Series(column.numbers(mark))
    else:
        texts = pd.Series(column.categories(False)[0]).astype(object)
        values = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if values.isna().any():
        at = int(values.isna().argmax())
        raise ValueError(
            f"--time needs numbers, or dates such as 2024-03-31, but in {column.name!r} row "
            f"{column.rows[at]} is {column.cells[at].as_py()!r}."
        )
    return pd.factorize(values, sort=True)[0]


def _libsvm_columns(X: sparse.csr_matrix) -> pd.DataFrame | sparse.csr_matrix:
    """A small, well-filled matrix is an ordinary table, with its indices as names."""
    used = np.unique(X.indices)
    if not 0 < len(used) <= 1000 or X.nnz < 0.1 * len(used) * X.shape[0]:
        return X
    return pd.DataFrame(X[:, used].toarray(), columns=used.astype(str))
