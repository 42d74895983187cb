"""What a family of columns must provide, and what it gets for free."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.laws import PriorLaw
from bayesclf._core.predictor import log_mean_exp
from bayesclf._tables.blocks import as_dense, row_blocks
from bayesclf._tables.cells import CellFunction, by_cell, row_totals

Terms = tuple[CellFunction, tuple[Array, ...]]  # an elementwise function, and its parameters


def floored_log(p: Array) -> Array:
    """An impossible cell counts as 1e-300, so that the class with the fewest such cells wins."""
    return np.log(np.maximum(p, 1e-300))


@dataclass(frozen=True)
class Family(ABC):
    """The sufficient statistics of some columns, each statistic an array (classes, ...).

    Parameters are sites (classes, ...), with any leading axes for draws.
    """

    columns: tuple[str, ...]
    concentration: float
    stats: tuple[Array, ...]

    name: ClassVar[str]
    takes: ClassVar[str] = "numbers"
    measure: ClassVar[str] = "mass"  # evidences compare only where each column has the same
    of_counts: ClassVar[bool] = False

    @classmethod
    def rejects(cls, x: Array) -> Array:
        """Which values are outside the family's support."""
        return np.zeros(x.shape, dtype=bool)

    @classmethod
    @abstractmethod
    def count(cls, X: Matrix, members: Matrix) -> tuple[Array, ...]:
        """The statistics of some rows."""

    def merged(self, other: Self) -> Self:
        return replace(
            self, stats=tuple(a + b for a, b in zip(self.stats, other.stats, strict=True))
        )

    @abstractmethod
    def law(self, prior: bool = True, data: float = 1.0) -> PriorLaw:
        """The posterior. Without ``prior`` it is under a flat one; with ``data=0`` it is the prior."""

    def terms(self, sites: Sites) -> Terms:
        """A cell's log likelihood. A family defines this, or the methods below that use it."""
        raise NotImplementedError

    def predictive_terms(self) -> Terms:
        """A cell's log density with the parameters integrated out."""
        return self.terms(self.law().mean())

    def prior_numbers(self) -> tuple[Array, ...]:
        """What the prior takes from the data, so that fits can share compiled code."""
        return ()

    @abstractmethod
    def sample_parameters(self, *numbers: Array) -> Any:
        """The prior's NumPyro statements. Returns a function from rows' class codes and values
        (None if they are to be drawn) to the distribution of their cells."""

    @abstractmethod
    def pseudo_rows(self) -> tuple[Array, Array]:
        """Values and weights (copies, classes, columns) with the same likelihood as the data."""

    @abstractmethod
    def simulate(self, sites: Sites, rng: np.random.Generator) -> Array:
        """Cells (rows, columns), from each row's own parameters."""

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(self.law().mean(), ("class", *self.coords))

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {f"{self.name}_column": list(self.columns)}

    def observed(self, values: Array, known: Array) -> tuple[Array, Array]:
        """The program's values and weights, from real rows with zeros where they are not ``known``."""
        return values, 1.0 * known

    def log_ways(self, X: Matrix) -> Array:
        """What ``scores`` leaves out of each row, since every class shares it."""
        return np.zeros(X.shape[0])

    def log_constant(self) -> float:
        """The data's log likelihood less that of the pseudo-rows."""
        return 0.0

    def log_base(self) -> float:
        """The part of the log likelihood that involves no parameter."""
        return 0.0

    def log_evidence(self) -> float:
        return self.law().log_mass() - self.law(data=0).log_mass() + self.log_base()

    def log_likelihood(self, sites: Sites) -> float:
        (function, parameters), (values, weights) = self.terms(sites), self.pseudo_rows()
        return float(np.sum(weights * function(values, *parameters))) + self.log_constant()

    def scores(self, X: Matrix, sites: Sites | None) -> Array:
        """log p(row | class), (rows, ..., classes), at ``sites`` or else integrated exactly."""
        function, parameters = self.predictive_terms() if sites is None else self.terms(sites)
        return row_totals(X, function, *parameters)

    def cell_scores(self, X: Matrix, draws: Sites | None) -> Array:
        """(rows, classes, columns): each factor averaged over ``draws``, or integrated exactly."""
        if draws is None:
            function, parameters = self.predictive_terms()
            return by_cell(as_dense(X), function, *parameters)
        function, parameters = self.terms(draws)
        blocks = row_blocks(X.shape[0], parameters[0].size)
        terms = (by_cell(as_dense(X[rows]), function, *parameters) for rows in blocks)
        return np.concatenate([log_mean_exp(t.swapaxes(0, 1)) for t in terms])

    def averaged_scores(self, X: Matrix, draws: Sites) -> Array:
        """The sum of ``cell_scores``, (rows, classes)."""
        return self.cell_scores(X, draws).sum(axis=-1)
