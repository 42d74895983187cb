"""A user's program, and which of its sites have a value for each row."""

import math
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from bayesclf._base import Array
from bayesclf._core.program import Kept
from bayesclf._programs.inputs import Call

_KEPT = WeakKeyDictionary["UserProgram", dict[str, Kept]]()  # apart, as it cannot be pickled


@dataclass(frozen=True, eq=False)
class UserProgram:
    """A row's likelihood is the product of the sites in ``axes``, summed over the ``latent`` ones.

    ``probes`` are made-up rows, in which each column runs through its range.
    """

    call: Call
    n_classes: int
    codes: Array | None = None  # the program's for each class, where y declares an order
    axes: dict[str, int] = field(default_factory=lambda: {"y": 0})  # along which the rows lie
    # Each one's number of values, and its shape without the rows.
    latent: dict[str, tuple[int, tuple[int, ...]]] = field(default_factory=dict)
    recorded: tuple[str, ...] = ()  # deterministic sites with a value for each row
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coords: dict[str, list[object]] = field(default_factory=dict)
    probes: Array = field(default_factory=lambda: np.empty((0, 0)))
    counts_x: bool = True  # False leaves p(y) alone

    @property
    def observed(self) -> list[str]:
        """The sites and factors of x. A discriminative program has none."""
        return [name for name in self.axes if name != "y" and name not in self.latent]

    @property
    def labels(self) -> Array:
        """The program's code for each class."""
        return np.arange(self.n_classes) if self.codes is None else self.codes

    @property
    def counts(self) -> list[int]:
        """The number of values of each of a row's latent cells."""
        return [count for count, shape in self.latent.values() for _ in range(math.prod(shape))]

    def kept(self, purpose: str) -> Kept:
        return _KEPT.setdefault(self, {}).setdefault(purpose, {})

    def cost(self, n_columns: int) -> int:
        """About how many numbers one row takes, for one class and one draw."""
        return max(8, n_columns if self.observed else 0) * math.prod(self.counts)

    def require_whole(self, matrix: Array) -> None:
        """Only a site of x can leave a gap out."""
        inputs = self.call.inputs
        if inputs and not (self.observed or self.call.built_in) and np.isnan(matrix).any():
            row, j = np.argwhere(np.isnan(matrix))[0]
            raise ValueError(
                f"Column {inputs.names[j]!r} has missing values (NaN), first at row {row}, and the "
                "program observes no column at a site that could leave them out. Fill or drop them."
            )
