"""A Dask collection as partitions that are only ever summed over, never gathered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayesclf._base import is_instance
from bayesclf._progress import count_step
from bayesclf.errors import UnsupportedError


def is_dask(value: Any) -> bool:
    return _is_array(value) or is_instance(value, "dask.dataframe", "DataFrame", "Series")


def _is_array(value: object) -> bool:
    return is_instance(value, "dask.array", "Array")


def refuse(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} needs all rows in one place. On Dask data, logistic, ordinal and linear regression (by "
        "ML, MAP or 'auto', with Normal or flat priors) and NaiveBayes fit and predict. For "
        "anything else, call .compute() on the rows that you need."
    )


@dataclass(frozen=True)
class Partitions:
    """Delayed values, one per partition. None stands for a partition with no rows."""

    parts: list[Any]

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, needs_y: bool = True) -> "Partitions":
        """Of ``(X, y, weights)``."""
        import dask

        X = by_rows(X)
        if y is None and needs_y:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        columns = [_delayed(X), _beside(X, y, "y"), _beside(X, weights, "sample_weight")]
        return cls([dask.delayed(_unless_empty)(*part) for part in zip(*columns, strict=True)])

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        import dask

        shared = dask.delayed(function, traverse=False)
        return Partitions([dask.delayed(_apply)(shared, part) for part in self.parts])

    def kept(self, function: Callable[..., object], others: "Partitions | None") -> "Partitions":
        """``function`` of each value and the one beside it. The results stay on the workers."""
        import dask

        shared = dask.delayed(function, traverse=False)
        pairs = zip(self.parts, others.parts if others else [None] * len(self.parts), strict=True)
        return Partitions(list(dask.persist(*(dask.delayed(_apply)(shared, *p) for p in pairs))))

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the values in a tree, in a fixed order so that the result is reproducible."""
        import dask

        count_step()
        parts = self.parts
        while len(parts) > 1:
            parts = [
                dask.delayed(_combine)(combine, *parts[at : at + 16])
                for at in range(0, len(parts), 16)
            ]
        if (result := parts[0].compute()) is None:
            raise ValueError("X has no rows, or none with weight.")
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A task that closes over its problem must not carry the whole graph along."""
        return Partitions, ([],)


def by_rows(X: Any) -> Any:
    """With each row whole in one partition."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions; this Dask collection has {X.ndim}.")
    return X.rechunk({1: -1}) if _is_array(X) and X.numblocks[1] > 1 else X


def lazily(function: Callable[[Any], Any], X: Any, columns: tuple[int, ...], dtype: Any) -> Any:
    """A Dask array of ``function`` on each partition, which gives (rows, *columns)."""
    import dask
    import dask.array as da

    X, shared = by_rows(X), dask.delayed(function, traverse=False)
    empty, parts = np.empty((0, *columns), dtype), _delayed(X)
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(parts)
    blocks = [
        da.from_delayed(
            dask.delayed(_apply_to_rows)(shared, part, empty), (n, *columns), meta=empty
        )
        for part, n in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def _delayed(collection: Any) -> list[Any]:
    # The optimiser would merge the files of a narrow column, and so misalign it with the others.
    parts = collection.to_delayed(optimize_graph=False)
    return parts if isinstance(parts, list) else parts.ravel().tolist()


def _beside(X: Any, values: Any, name: str) -> list[Any]:
    """``values`` cut where X is."""
    import dask.array as da

    if values is None:
        return [None] * X.npartitions
    known = _is_array(X) and not np.isnan(X.shape[0])
    if known and not is_dask(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    if known and _is_array(values) and values.shape[0] == X.shape[0]:
        values = values.rechunk({0: X.chunks[0]})
    if not is_dask(values) or values.npartitions != X.npartitions:
        raise ValueError(
            f"{name} must have the length and partitions of X, as a column of the same frame does."
        )
    return _delayed(values)


def _unless_empty(X: Any, y: Any, weights: Any) -> Any:
    weightless = weights is not None and not np.any(np.asarray(weights) != 0)
    return (
        None if (X.shape[0] == 0 and (y is None or len(y) == 0)) or weightless else (X, y, weights)
    )


def _apply(function: Callable[..., Any], value: Any, *others: object) -> Any:
    return None if value is None else function(value, *others)


def _apply_to_rows(function: Callable[[Any], Any], rows: Any, empty: Any) -> Any:
    return function(rows) if rows.shape[0] else empty


def _combine(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    present = [value for value in values if value is not None]
    return reduce(combine, present) if present else None
