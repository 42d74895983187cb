"""A file as rows for a fitted model, read as its training file was."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from bayesclf._base import Array
from bayesclf._cli.cells import TYPED_POINT, Column
from bayesclf._cli.conventions import Conventions, gap_notes, unit_notes, usual_mark
from bayesclf._cli.files import Options, Sparse, read_file
from bayesclf._cli.predictors import imputation_notes
from bayesclf._cli.sheets import Sheet
from bayesclf._cli.spelling import find
from bayesclf._cli.tables import Dataset, labelled, read_weight, training_rows
from bayesclf._cli.unusable import has_cells
from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._structured.perceptron import Perceptron
from bayesclf._tables.formula.arithmetic import compared_names
from bayesclf._workflow.classifier import Classifier

Model = Classifier | Perceptron


@dataclass(frozen=True)
class NewRows:
    """``X`` has the ``filled`` ones of the file's rows."""

    X: pd.DataFrame | sparse.csr_array
    filled: Array
    ids: pd.Series | None
    notes: list[str]


def read_new_rows(path: str, options: Options, model: Model, id_name: str | None) -> NewRows:
    sheet = read_file(path, options, _wanted(model))
    if isinstance(sheet, Sparse):
        X, notes = _by_index(sheet, model, id_name)
        return NewRows(X, np.full(X.shape[0], True), None, notes)
    filled = sheet.filled()
    filled = filled[: len(filled) - filled[::-1].argmax()]
    sheet, ids = sheet.only(np.arange(len(sheet.rows)) < len(filled)), None
    empty = f"{np.count_nonzero(~filled):,} row(s) are empty, and get an empty row of results."
    sheet = sheet.only(filled, [empty])
    if id_name is not None:
        cells = sheet.cells[id_name := find(id_name, sheet.cells.column_names, "column")]
        ids = pd.Series(cells.cast(pa.string()).to_numpy(), name=id_name, dtype=object)
        ids = ids if sheet.delimiter else ids.str.replace(rf"(?<=\d){TYPED_POINT}", ".", regex=True)
    X, notes = _columns(sheet, options, model, [id_name])
    return NewRows(X, filled, ids, sheet.notes + notes)


def read_labelled_rows(
    path: str, options: Options, model: Model, target: str | None, weight: str | None
) -> Dataset:
    """``y`` is None where the model's formula computes it."""
    fitted = _conventions(model)
    target = target or fitted.get("target") or (model._seen.outcome if model._seen else None)
    sheet = read_file(path, options, [*_wanted(model), target or ""])
    if isinstance(sheet, Sparse):
        X, notes = _by_index(sheet, model, weight)
        return Dataset(X, pd.Series(sheet.y).map(_labels(pd.Series(sheet.y), model)), None, notes)
    sheet, names = training_rows(sheet), sheet.cells.column_names
    outcomes, y = _computed_outcome(model), None
    if target is None:
        raise ValueError("This model file does not name its target. Pass --target.")
    if not outcomes:
        options = replace(
            options, missing=fitted.get("missing") if options.missing is None else options.missing
        )
        sheet, y = labelled(sheet, target := find(target, names, "column"), options, True)
        y = y.astype(object).map(_labels(y, model))
    weight = weight and find(weight, names, "column")
    X, notes = _columns(sheet, options, model, [target, weight])
    for name, is_text in outcomes.items():
        column = sheet.column(find(name, names, "column"))
        X[name] = column.categories(False)[0] if is_text else column.numbers(options.decimal or ".")
    weights = (
        read_weight(sheet.column(weight), options.decimal or fitted.get("decimal"))
        if weight
        else None
    )
    return Dataset(X, y, None, sheet.notes + notes, weights=weights)


def _computed_outcome(model: Model) -> dict[str, bool]:
    """The columns of a formula's left side, where that is more than a name, and if each is text."""
    formula = model._formula() if isinstance(model, LinearEstimator) else None
    if formula is None or formula.left is None or formula.left.kind == "name":
        return {}
    texts = {name.text for name in compared_names(formula.left, ["text"])}
    return {name.text: name.text in texts for name in formula.outcome_names}


def _labels(y: pd.Series, model: Model) -> dict[object, object]:
    return {label: find(label, model.classes_.tolist(), "label") for label in y.unique()}


def _wanted(model: Model) -> list[str]:
    return list(getattr(model, "feature_names_in_", []))


def _conventions(model: Model) -> Conventions:
    return vars(model).get("_conventions", {})


def _by_index(
    file: Sparse, model: Model, named: str | None
) -> tuple[pd.DataFrame | sparse.csr_array, list[str]]:
    wanted = _wanted(model)
    if named or not all(name.isdigit() for name in wanted):
        raise ValueError("A LIBSVM file has no named columns, and this model or option needs them.")
    index = np.array(wanted, dtype=int) if wanted else np.arange(model.n_features_in_)
    X = sparse.csr_array(file.X)
    X.resize((X.shape[0], max(X.shape[1], index.max() + 1)))
    notes = ["Ignored the indices that training never saw."] if X[:, index].nnz < X.nnz else []
    return pd.DataFrame(X[:, index].toarray(), columns=wanted) if wanted else X[:, index], notes


def _columns(
    sheet: Sheet, options: Options, model: Model, others: list[str | None]
) -> tuple[pd.DataFrame, list[str]]:
    """A model fitted on an array takes the columns that are not ``others``, in their order."""
    wanted, fitted, names = _wanted(model), _conventions(model), sheet.cells.column_names
    by_name = hasattr(model, "feature_names_in_")
    given = (
        [find(name, names, "column") for name in wanted]
        if by_name
        else [n for n in names if n not in others]
    )
    missing = fitted.get("missing") if options.missing is None else options.missing
    columns, labels = [sheet.column(name, missing) for name in given], wanted or range(len(given))
    if odd := [column.name for column in columns if not has_cells(column)]:
        raise ValueError(
            f"Column {odd[0]!r} holds lists or records, and the model needs single values."
        )
    levels = getattr(model._encoder, "levels", {})
    numeric = [column for j, column in enumerate(columns) if j not in levels]
    mark, cells, notes = usual_mark(numeric, sheet, options, fitted.get("decimal")), {}, []
    for j, (label, column) in enumerate(zip(labels, columns, strict=True)):
        if j in levels:
            cells[label] = column.among(levels[j], merges=label not in fitted.get("exact", ()))
            continue
        notes += unit_notes(column, str(label), fitted)
        cells[label] = _numbers(column, mark)
    X = pd.DataFrame(cells, pd.RangeIndex(len(sheet.rows)), copy=False)
    gaps = {
        column.name: [
            text for text in column.gap_spellings(j not in levels) if text not in levels.get(j, ())
        ]
        for j, column in enumerate(columns)
    }
    return X, notes + gap_notes(gaps) + imputation_notes(X)


def _numbers(column: Column, mark: str | None) -> Array:
    """A model fitted in Python may have Boolean columns."""
    if column.number_share == 0 and column.share_of("^(true|false)$") == 1:
        return column.among([False, True], merges=True).astype(float)
    return column.numbers(mark)
