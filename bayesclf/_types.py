"""The types that public signatures share. Those that name a class of ours are beside it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayesclf._base import Array

if TYPE_CHECKING:
    import jax
    from arviz import InferenceData
    from xarray import DataTree

K_co = TypeVar("K_co", covariant=True)
V_co = TypeVar("V_co", covariant=True)


class Shaped(Protocol):
    """An array, a sparse matrix, a series or a frame, of any library."""

    @property
    def shape(self) -> tuple[object, ...]: ...


class Keyed(Protocol[K_co, V_co]):
    """A dict. Unlike ``Mapping``, it accepts one whose keys are of a narrower type."""

    def items(self) -> Iterable[tuple[K_co, V_co]]: ...


class Splitter(Protocol):
    """A scikit-learn splitter. ``split`` is left out, as its arguments vary."""

    def get_n_splits(self) -> int: ...


# Data
TableLike: TypeAlias = Shaped | Sequence[object]  # under a kernel, a row may be any object
Label: TypeAlias = Hashable
Target: TypeAlias = Shaped | Sequence[Label]  # a label or a number for each row
Weights: TypeAlias = ArrayLike | Shaped | None
Block: TypeAlias = Array | sparse.csr_array  # encoded rows
Elements: TypeAlias = "Array | jax.Array"
ArvizData: TypeAlias = "InferenceData | DataTree"  # under ArviZ 0.x and 1.x

# Options
Auto: TypeAlias = Literal["auto"]
RandomState: TypeAlias = int | np.integer | np.random.Generator | np.random.RandomState | None
Column: TypeAlias = str | int  # a name or a position
Categorical: TypeAlias = Column | Sequence[Column] | Shaped | None
ClassWeight: TypeAlias = Literal["balanced"] | Keyed[Label, float] | None
Cost: TypeAlias = float | ArrayLike | Shaped  # for all rows, or for each
Costs: TypeAlias = Keyed[tuple[Label, Label], Cost]  # by (true label, predicted label)
Missing: TypeAlias = Literal["error", "impute", "indicate", "drop"]
Weighting: TypeAlias = Literal["counts", "sampling"]
Unlabelled: TypeAlias = Literal["error", "use"]
MulticlassName: TypeAlias = Literal["auto", "joint", "ovr", "ovo", "dag"]
Rank: TypeAlias = int | Auto | None
Folds: TypeAlias = Splitter | Iterable[tuple[ArrayLike, ArrayLike]]  # training and test rows
