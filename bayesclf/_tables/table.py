"""Whatever a user passes as X, as a table of named columns."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse
from sklearn.utils import check_array

from bayesclf._base import Array, is_instance
from bayesclf._tables.blocks import check_size
from bayesclf._tables.levels import EXACT_INTEGERS, as_flag
from bayesclf._tables.partitions import is_dask, refuse
from bayesclf.errors import _listing

_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")


@dataclass(frozen=True)
class Table:
    """Rows by columns: a float array, a CSR array, or a pandas frame of any types."""

    values: Any
    given_names: tuple[str, ...] | None  # only where every column came with a text name
    source: Array | None = None  # where these are only some of the user's rows, their positions

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_frame(self) -> bool:
        return isinstance(self.values, pd.DataFrame)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.given_names or tuple(f"x{j}" for j in range(self.shape[1]))

    @property
    def orders(self) -> dict[int, list[Any]]:
        """The declared categories of each categorical column."""
        dtypes = enumerate(self.values.dtypes if self.is_frame else ())
        return {j: t.categories.tolist() for j, t in dtypes if isinstance(t, pd.CategoricalDtype)}

    def take(self, rows: Array) -> "Table":
        values = self.values.iloc[rows] if self.is_frame else self.values[rows]
        return Table(values, self.given_names, self.rows[rows])

    @property
    def rows(self) -> Array:
        """Each row's position in the user's data, for messages."""
        return np.arange(self.shape[0]) if self.source is None else self.source

    def select(self, names: Sequence[str]) -> "Table":
        places = {name: j for j, name in enumerate(self.names)}
        chosen = [places[name] for name in names]
        values = self.values.iloc[:, chosen] if self.is_frame else self.values[:, chosen]
        return Table(values, tuple(names), self.source)

    def assigned(self, cells: Mapping[str, object]) -> "Table":
        """With each of those columns set to one value in every row."""
        places, n = [self.names.index(name) for name in cells], self.shape[0]
        if not self.is_frame and all(isinstance(v, numbers.Real) for v in cells.values()):
            values = self.values.tolil() if sparse.issparse(self.values) else self.values.copy()
            values[:, places] = np.tile(np.array([*cells.values()], dtype=float), (n, 1))
            return replace(self, values=values.tocsr() if sparse.issparse(values) else values)
        frame = self.values.copy() if self.is_frame else pd.DataFrame(self.values, None, self.names)
        for j, value in zip(places, cells.values(), strict=True):
            frame.isetitem(j, pd.Series([value]).repeat(n).array)
        return replace(self, values=frame)

    def dense(self) -> "Table":
        """For filling its gaps."""
        if not sparse.issparse(self.values):
            return self
        what = "Imputing a sparse matrix, which makes it dense,"
        check_size(self.shape[0] * self.shape[1], what, "Use missing='indicate'.", most=1e8)
        return replace(self, values=self.values.toarray())

    def with_columns(self, columns: Mapping[str, Array | ExtensionArray]) -> "Table":
        """With those columns replaced."""
        values = self.values.copy(deep=False) if self.is_frame else self.values.copy()
        for name, cells in columns.items():
            if self.is_frame:
                values.isetitem(self.names.index(name), cells)
            else:
                values[:, self.names.index(name)] = cells
        return replace(self, values=values)

    def gaps(self) -> dict[str, Array]:
        """For each column that has gaps, the rows where they are."""
        if sparse.issparse(self.values):
            cells = self.values.tocoo()
            rows, columns = (index[np.isnan(cells.data)] for index in cells.coords)
        else:
            blank = np.asarray(pd.isna(self.values))
            return {
                self.names[j]: np.flatnonzero(blank[:, j])
                for j in np.flatnonzero(blank.any(axis=0))
            }
        return {self.names[j]: rows[columns == j] for j in np.unique(columns)}

    def column(self, index: int) -> pd.Series:
        if self.is_frame:
            return self.values.iloc[:, index]
        values = self.values[:, [index]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0])

    def position(self, column: Any, argument: str) -> int:
        """The index of a column given by name or by position."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        is_index = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if is_index and 0 <= column < self.shape[1]:
            return int(column)
        raise ValueError(
            f"{argument} names the column {column!r}, but the columns are {_listing(self.names)}."
        )

    def positions(self, columns: object, argument: str) -> set[int]:
        """The same for one column, several, or None."""
        chosen = () if columns is None else np.atleast_1d(np.array(columns, dtype=object))
        return {self.position(column, argument) for column in chosen}

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """A frame's column labels, text or not."""
        return tuple(self.values.columns) if self.is_frame else None

    def aligned(self, labels: tuple[Any, ...] | None, n_columns: int, owner: str) -> "Table":
        """This table with the columns that ``owner`` was fitted on, in their order."""
        if labels is not None and self.labels is not None and labels != self.labels:
            have, want = set(self.labels), set(labels)
            if have == want:
                return _read_frame(self.values[list(labels)])
            if self.given_names is not None and isinstance(labels[0], str):
                parts = {"missing": sorted(want - have), "not seen in fit": sorted(have - want)}
                found = "; ".join(f"{what}: {_listing(v)}" for what, v in parts.items() if v)
                raise ValueError(f"The columns should match those passed to fit. Columns {found}.")
        if self.shape[1] != n_columns:
            raise ValueError(
                f"X has {self.shape[1]} features, but {owner} is expecting {n_columns} features "
                "as input."
            )
        return self


def read_table(X: Any) -> Table:
    """Read an array, a sparse matrix or a frame, without copying where that is possible."""
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64:
        _check_shape(X.shape)
        return Table(X, None)
    if is_dask(X):
        raise refuse("This")
    X = without_arrow(X)
    if not isinstance(X, pd.DataFrame) and nw.dependencies.is_into_dataframe(X):
        X = pd.DataFrame({s.name: _to_pandas(s) for s in nw.from_native(X).iter_columns()})
    if isinstance(X, pd.DataFrame):
        return _read_frame(X)
    if not sparse.issparse(X):
        X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
        array = np.asarray(X)
        if array.dtype.kind in "OUSMmT" and array.ndim == 2:
            cells = np.asarray(X, dtype=object) if array.dtype.kind in "UT" else array
            return _read_frame(pd.DataFrame(cells).infer_objects())
        if array.ndim == 2 and _has_long_integers(array):
            return _read_frame(pd.DataFrame(array))
        X = array
    if X.ndim == 2:
        _check_shape(X.shape)
    values = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    if sparse.issparse(values):
        values = sparse.csr_array(values)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
    return Table(values, None)


def without_arrow(data: Any) -> Any:
    """Arrow's tables and arrays as pandas', in which a dictionary is a categorical."""
    if is_instance(data, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        return data.to_pandas(integer_object_nulls=True)  # floats would round long codes
    if isinstance(data, pd.Series) and _is_dictionary(data.dtype):
        return data.array.__arrow_array__().to_pandas().set_axis(data.index).rename(data.name)
    if isinstance(data, pd.DataFrame) and any(map(_is_dictionary, data.dtypes)):
        data = data.copy(deep=False)
        for j in range(data.shape[1]):
            data.isetitem(j, without_arrow(data.iloc[:, j]).array)
    return data


def _is_dictionary(dtype: object) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary")


def is_numeric(column: pd.Series, name: str, rows: Array | None = None) -> bool:
    """Whether a column holds numbers, as against categories. Anything else is an error."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "biuf":
        return True
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in _NUMERIC or kind in ("string", "bytes"):
        return kind in _NUMERIC
    if kind == "complex":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if kind.startswith(("date", "time", "period", "interval")):
        raise ValueError(
            f"Column {name!r} holds {kind} values. Turn it into numbers, such as days since a "
            "start, or drop it."
        )
    as_numbers(column, name, rows)  # a mixture: this names the first cell that is no number
    raise ValueError(
        f"Column {name!r} mixes numbers and text. Convert it to numbers, or list it in categorical."
    )


def is_boolean(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) == "boolean"


def as_numbers(column: pd.Series, name: str, rows: Array | None = None) -> Array:
    """A column as floats, with NaN for its gaps. ``rows`` are the user's numbers for its cells."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    found = np.full(len(column), np.nan)
    cells = column.to_numpy(dtype=object)
    for row in np.flatnonzero(column.notna()):
        try:
            found[row] = float(as_flag(cells[row]))
        except (TypeError, ValueError) as error:
            at = row if rows is None else rows[row]
            raise type(error)(
                f"Column {name!r} should hold numbers, but row {at} is {cells[row]!r}: {error}"
            ) from None
    return found


def _read_frame(frame: pd.DataFrame) -> Table:
    _check_shape(frame.shape)
    if not any(isinstance(name, str) for name in frame.columns):
        return Table(frame, None)
    names = pd.Index([str(name) for name in frame.columns])
    if names.has_duplicates:
        raise ValueError(f"X has more than one column named {_listing(names[names.duplicated()])}.")
    return Table(frame.set_axis(names, axis=1), tuple(names))


def _has_long_integers(array: Array) -> bool:
    """Whether floats would round some of them."""
    is_whole = array.dtype.kind in "iu" and array.size > 0
    return is_whole and max(int(array.max()), -int(array.min())) >= EXACT_INTEGERS


def _check_shape(shape: tuple[int, ...]) -> None:
    if shape[0] == 0:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={shape}).")
    if shape[1] == 0:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _to_pandas(series: Any) -> Any:
    """A Narwhals series as pandas values. Its own ``to_pandas`` would need PyArrow."""
    if series.dtype == nw.Enum:
        return pd.Categorical(series.to_list(), list(series.dtype.categories), ordered=True)
    if series.dtype.is_integer() and series.null_count():  # floats would round long codes
        return pd.array(series.to_list())
    return series.to_numpy() if series.dtype.is_numeric() else pd.Series(series.to_list())
