"""Values as JSON and arrays, and back. Reading builds only what a format's tables name."""

import dataclasses
import datetime
import decimal
import inspect
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Configured, is_instance

# Plain values that JSON lacks: each one's class, how it is taken apart, and how it is put together.
_PLAIN: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "timestamp": (datetime.datetime, lambda v: v.isoformat(), pd.Timestamp),
    "date": (datetime.date, lambda v: v.isoformat(), datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: v.isoformat(), datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda v: str(pd.Timedelta(v)), pd.Timedelta),
    "period": (
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda v: pd.Period(ordinal=v[0], freq=v[1]),
    ),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda v: pd.Interval(*v)),
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset, list, frozenset),
    "set": (set, list, set),
    "dict": (Mapping, lambda v: [list(pair) for pair in v.items()], dict),
    "sequence": (range | pd.Index, list, list),
    "series": (
        pd.Series,
        lambda v: [v.to_numpy(), list(v.index)],
        lambda v: pd.Series(v[0], pd.Index(v[1], dtype=object)),
    ),
    "frame": (
        pd.DataFrame,
        lambda v: [
            list(v.columns),
            [v.iloc[:, j].to_numpy() for j in range(v.shape[1])],
            v.index.name,
        ],
        lambda v: pd.DataFrame(dict(enumerate(v[1]))).set_axis(v[0], axis=1).rename_axis(v[2]),
    ),
}


@dataclasses.dataclass(frozen=True)
class Kind:
    """A record of a file and its class. ``fields`` are the file's names, separated by spaces.

    Where the class calls a field something else, write ``in_file=in_class``.
    """

    cls: type
    fields: str

    def _names(self) -> dict[str, str]:
        return {field.split("=")[0]: field.split("=")[-1] for field in self.fields.split()}

    def apart(self, value: object) -> dict[str, object]:
        return {key: getattr(value, name) for key, name in self._names().items()}

    def __call__(self, **fields: object) -> object:
        return self.cls(**{name: fields[key] for key, name in self._names().items()})


class Writer:
    """Collects the arrays, and the names of the user's own functions and classes."""

    def __init__(self, settings: Mapping[str, type], records: Mapping[str, Kind]) -> None:
        self._settings = {kind: name for name, kind in settings.items()}
        self._records = {kind.cls: (name, kind) for name, kind in records.items()}
        self.arrays: list[Array] = []
        self.user_code: list[dict[str, str]] = []
        self.argument = ""  # the estimator's argument being written
        self._seen: dict[Any, int] = {}

    def write(self, value: Any) -> Any:
        value = np.asarray(value) if is_instance(value, "jax", "Array") else value
        if isinstance(value, np.generic):
            value = value.item() if value.dtype.kind in "biufUS" else np.asarray(value)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.write(item) for item in value]
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # the fit has already drawn its own seed from it
        kind, content = self._parts(value)
        return {"kind": kind, "value": content}

    def _parts(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return "objects", self.write([list(value.shape), value.ravel().tolist()])
        if isinstance(value, np.ndarray):
            return "array", self._index(id(value), self.arrays, value)
        if sparse.issparse(value):
            return "sparse", self.write(
                [value.data, value.indices, value.indptr, list(value.shape)]
            )
        for name, (kind, apart, _) in _PLAIN.items():
            if isinstance(value, kind):
                return name, self.write(apart(value))
        if type(value) in self._settings:
            learned = {k: v for k, v in vars(value).items() if is_fitted_name(k)}
            return self._settings[type(value)], [
                self.fields(value.get_params(deep=False)),
                self.fields(learned),
            ]
        if type(value) in self._records:
            name, record = self._records[type(value)]
            return name, self.fields(record.apart(value))
        if isinstance(value, Configured):
            return "user object", [self._user(type(value)), self.fields(vars(value))]
        if callable(value):
            return "user function", self._user(value)
        raise ValueError(f"A value of type {type(value).__name__} cannot go into a model file.")

    def fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.write(value) for name, value in values.items()}

    def _user(self, code: Any) -> int:
        return self._index(
            id(code), self.user_code, {"argument": self.argument, "name": name_of(code)}
        )

    def _index(self, key: Any, collection: list[Any], item: Any) -> int:
        if key not in self._seen:
            self._seen[key] = len(collection)
            collection.append(item)
        return self._seen[key]


@dataclasses.dataclass(frozen=True)
class Reader:
    """``records`` turns each record's plain fields into today's object: that is the migration."""

    settings: Mapping[str, Callable[..., object]]
    records: Mapping[str, Callable[..., object]]
    array: Callable[[int], Array]
    user_code: Sequence[Any]

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        kind, content = value["kind"], value["value"]
        if kind == "array":
            return self.array(content)
        if kind == "objects":
            shape, items = self.read(content)
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        if kind == "sparse":
            *parts, shape = self.read(content)
            matrix = sparse.csr_array(tuple(parts), shape=tuple(shape))
            matrix.check_format()  # SciPy's products trust the indices
            return matrix
        if kind in _PLAIN:
            return _PLAIN[kind][2](self.read(content))
        if kind in self.records:
            return self.records[kind](**self.fields(content))
        if kind == "user function":
            return self.user_code[content]
        if kind == "user object":
            code = self.user_code[content[0]]
            built = object.__new__(code if inspect.isclass(code) else type(code))
            vars(built).update(self.fields(content[1]))
            return built
        built = self.settings[kind](**self.fields(content[0]))
        vars(built).update({k: v for k, v in self.fields(content[1]).items() if is_fitted_name(k)})
        return built

    def fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.read(value) for name, value in values.items()}


def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def name_of(code: Any) -> str:
    return getattr(getattr(code, "func", code), "__name__", type(code).__name__)
