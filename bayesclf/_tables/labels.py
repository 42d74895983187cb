"""Labels, weights and grouped counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import _safe_indexing, column_or_1d

from bayesclf._base import Array, check_number, is_instance
from bayesclf._tables.levels import by_level, places_of
from bayesclf._tables.table import as_numbers, without_arrow
from bayesclf._types import Label, TableLike
from bayesclf.errors import DataWarning, _listing, _warn


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def indexable(X: Any) -> TableLike:
    """``X`` in a form from which rows can be picked, which some sparse formats do not allow."""
    if is_instance(X, "xarray", "DataArray"):
        return np.asarray(X)
    if isinstance(X, np.ndarray) and X.dtype.kind == "T":  # a deep copy of it crashes NumPy 2.1
        return X.astype(object)
    return X.tocsr() if sparse.issparse(X) else without_arrow(X)


def target_vector(y: object, n_rows: int) -> Array:
    """``y`` as a vector with one entry per row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("y is a sparse matrix; pass one label per row.")
    values = np.asarray(without_arrow(y))
    values = values.astype(object) if values.dtype.kind == "T" else values
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.asarray(y, dtype=object)  # NumPy would spell a number or a NaN as text
        values = values if all(isinstance(v, str) for v in given.flat) else given
    values = column_or_1d(values, warn=True) if values.ndim != 1 else values
    _check_length("y", values, n_rows)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    return values


def with_stand_ins(y: Array) -> tuple[Array, Array]:
    """With a stand-in at each gap, so that checks of the rest name the user's rows; and the gaps."""
    blank = pd.isna(y)
    if blank.all():
        raise ValueError("y is missing in every row, so no row is left to fit.")
    return y[np.where(blank, blank.argmin(), np.arange(len(y)))], np.flatnonzero(blank)


def read_target(y: Any, n_rows: int) -> Array:
    """The same, with no gaps."""
    values = target_vector(y, n_rows)
    gaps = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if gaps.any():
        raise ValueError(
            f"y is missing, NaN or infinite in {gaps.sum():,} row(s), first at row "
            f"{gaps.argmax()}. Drop those rows."
        )
    return values


def read_numbers(y: object, n_rows: int) -> Array:
    """``y`` as a vector of floats."""
    return as_numbers(pd.Series(read_target(y, n_rows)), "y")


def read_labels(y: Any, n_rows: int) -> Array:
    """``y`` as a vector of class labels."""
    labels = read_target(y, n_rows)
    if labels.dtype == object:
        kind = pd.api.types.infer_dtype(labels)
        if kind in ("integer", "boolean", "floating", "mixed-integer-float"):
            labels = np.array(labels.tolist())
        elif kind.startswith("mixed"):
            kinds = sorted({type(label).__name__ for label in labels})
            raise ValueError(f"Unknown label type: y holds {_listing(kinds)}. Use one plain type.")
    if labels.dtype.kind in "Mm" and np.datetime_data(labels.dtype)[0] == "ns":
        labels = pd.Series(labels).to_numpy(dtype=object)  # NumPy would list them as integers
    if labels.dtype.kind == "f" and np.any(labels != np.round(labels)):
        raise ValueError(
            "Unknown label type: y is continuous, and a classifier needs class labels. For "
            "proportions, use bayesclf.expand_counts(X, successes, trials)."
        )
    return labels


def declared_order(y: object) -> list[Label] | None:
    """The categories of an ordered categorical, or of a Polars Enum."""
    categories, is_ordered = _categories(y)
    return categories if is_ordered else None


def _categories(y: object) -> tuple[list[Label] | None, bool]:
    """Those that ``y`` declares, and whether they are ordered."""
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y
    dtype = getattr(y := without_arrow(y), "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories.tolist(), bool(dtype.ordered)
    if nw.dependencies.is_into_series(y):
        own = nw.from_native(y, series_only=True).dtype
        return list(own.categories) if own == nw.Enum else None, True
    return None, False


def class_ranks(classes: Array, order: Sequence[Label] | None) -> Array:
    """Each class's place in the order. Labels in the order that no row has are passed over."""
    labels = classes.tolist()
    if order is None:
        if any(isinstance(label, str | bytes) for label in labels):
            raise ValueError(
                f"The labels {_listing(labels)} are text, whose order is not known. Pass "
                "order=[lowest, ..., highest]. An ordered categorical y states it too, but "
                "scikit-learn's ensembles and cross_val_predict do not pass that on."
            )
        return np.arange(len(labels))
    if isinstance(order, str | set) or not np.iterable(order) or len(set(order)) < len(order):
        raise ValueError(f"order must list each class once, from lowest to highest; got {order!r}.")
    places = places_of(labels, list(order), "y")
    if (places < 0).any():
        raise ValueError(
            f"y holds {_listing(classes[places < 0])}, but order has only {_listing(order, 20)}."
        )
    if len(set(places)) < len(places):
        raise ValueError(f"order cannot tell the classes {_listing(labels)} apart; got {order!r}.")
    return np.argsort(np.argsort(places))


def find_classes(labels: Array, least: int = 2) -> tuple[Array, Array]:
    """The sorted classes, and each row's index into them."""
    codes, found = pd.factorize(labels, sort=True)
    classes = np.asarray(found, dtype=labels.dtype)
    if len(classes) < least:
        raise ValueError(
            f"y has only one class, {_listing(classes)}, among the rows with weight. "
            "A classifier needs at least two."
        )
    return classes, codes


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Finite, non-negative weights that are not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=float)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional; its shape is {weights.shape}.")
    _check_length("sample_weight", weights, n_rows)
    for problem, bad in (("NaN or infinite", ~np.isfinite(weights)), ("negative", weights < 0)):
        if bad.any():
            row = bad.argmax()
            raise ValueError(f"sample_weight is {problem} at row {row}: {weights[row]}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so no row is left to fit.")
    return weights


def class_weights(class_weight: Any, labels: Array, weights: Array) -> Array:
    """Each row's factor under ``class_weight``: None, "balanced", or a mapping by label."""
    if class_weight is None:
        return np.ones(len(labels))
    codes, classes = pd.factorize(labels)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0)[codes]
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}."
        )
    known = classes.tolist()
    class_weight = by_level(class_weight, known, "class_weight")
    unknown = [label for label in class_weight if label not in known]
    # A full mapping may name a class that this fold happens to lack.
    if unknown and any(label not in class_weight for label in known):
        raise ValueError(
            f"class_weight names {_listing(unknown)}, but the classes are {_listing(known)}."
        )
    for label, factor in class_weight.items():
        check_number(f"class_weight[{label!r}]", factor, at_least=0)
    return np.array([class_weight.get(label, 1.0) for label in known], dtype=float)[codes]


def read_counts(successes: Any, trials: Any) -> tuple[Array, Array]:
    """Vectors of successes and trials, whole and with 0 <= successes <= trials."""
    counts = []
    for name, given in (("successes", successes), ("trials", trials)):
        try:
            values = np.atleast_1d(np.array(given, dtype=float))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}") from None
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim != 1:
            raise ValueError(f"{name} must be a number or a sequence; got shape {values.shape}.")
        bad = ~np.isfinite(values) | (values < 0) | (values != np.round(values))
        if bad.any():
            raise ValueError(
                f"{name} must be whole numbers, neither negative, NaN nor infinite; entry "
                f"{bad.argmax()} is {values[bad.argmax()]}."
            )
        counts.append(values)
    heads, flips = counts
    if np.ndim(trials) == 0:
        flips = np.full(len(heads), flips[0])
    if len(flips) != len(heads):
        raise ValueError(f"successes has length {len(heads)}, but trials has length {len(flips)}.")
    if np.any(heads > flips):
        at = np.argmax(heads > flips)
        raise ValueError(f"Entry {at} has {heads[at]:g} successes in only {flips[at]:g} trials.")
    return heads, flips


def expand_counts(
    X: TableLike, successes: ArrayLike, trials: ArrayLike
) -> tuple[TableLike, Array, Array]:
    """Turn grouped counts into ``(X, y, sample_weight)``, ready for ``fit``.

    Each group gives a row with label 0 weighted by its failures, and one with label 1 weighted by
    its successes. Rows of weight zero are left out.

    >>> expand_counts([[0.5], [1.5]], successes=[0, 3], trials=5)
    (array([[0.5],
           [1.5],
           [1.5]]), array([0, 0, 1]), array([5., 2., 3.]))
    """
    heads, flips = read_counts(successes, trials)
    X = indexable(X) if hasattr(X, "shape") else np.asarray(X)
    _check_length("successes", heads, count_rows(X))
    weights = np.column_stack([flips - heads, heads])
    rows, y = np.nonzero(weights)
    return _safe_indexing(X, rows), y, weights[rows, y]


def warn_if_reordered(X: object, values: object, name: str) -> None:
    """Rows go by position, which is seldom meant where pandas' labels give another order."""
    if not (isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame)):
        return
    ours, theirs = X.index, values.index
    if len(ours) == len(theirs) and not ours.equals(theirs) and theirs.isin(ours).all():
        _warn(
            f"{name} has the index of X in another order, but rows are matched by position. To "
            f"match them by index, pass {name}.loc[X.index].",
            DataWarning,
        )


def warn_if_not_counts(weights: Array) -> None:
    """Whole weights are counts, and others near 1 keep the number of rows about right."""
    if are_fractional(weights):
        warn_of_total(float(weights.sum()), int(np.count_nonzero(weights)))


def are_fractional(weights: Array) -> bool:
    return not np.allclose(weights, weights.round(), rtol=1e-9, atol=0)


def warn_of_total(total: float, n_rows: int) -> None:
    if not 2 / 3 <= total / n_rows <= 3 / 2:
        _warn(
            f"Weights count as rows, so these {n_rows:,} rows count as {total:,.4g}. That changes how "
            "much the prior shrinks, and how wide the intervals are. If the weights are only "
            "relative, as a survey's are, fit a linear model with weighting='sampling'.",
            DataWarning,
        )


def warn_if_redeclared(y: object, classes: Array) -> None:
    """A binary model describes the second class in sorted order, whatever a categorical declares."""
    categories = _categories(y)[0]
    declared = [label for label in categories or () if label in classes.tolist()]
    if len(declared) == len(classes) == 2 and declared != classes.tolist():
        _warn(
            f"y declares its categories in the order {_listing(declared)}, but classes_ is sorted, so "
            f"the model describes {declared[0]!r} against {declared[1]!r}. For the other way round, "
            f"use summary(reference={declared[0]!r}), or fit to y == {declared[1]!r}.",
            DataWarning,
        )


def name_of(y: object) -> str | None:
    """That of a series."""
    name = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def _check_length(name: str, values: Array, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows:,} rows, but "
            f"{name} has length {len(values):,}."
        )
