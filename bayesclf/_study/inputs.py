"""What a study was given."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from bayesclf._base import Array
from bayesclf._types import Label, TableLike


@dataclass(frozen=True)
class Inputs:
    """Unfitted candidates by name, and the data. ``order`` is any that the labels declared."""

    models: dict[str, BaseEstimator]
    X: TableLike
    y: Array
    order: list[Label] | None
    weights: Array | None
    grouped: bool
