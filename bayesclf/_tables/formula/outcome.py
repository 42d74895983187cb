"""The values of a formula's left side."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf._tables.encoding import reject_infinity
from bayesclf._tables.formula.arithmetic import Calculator, compared_names, spelled
from bayesclf._tables.formula.formula import Formula, require_columns
from bayesclf._tables.formula.syntax import Node, error_at
from bayesclf._tables.labels import read_labels, read_numbers, read_weights
from bayesclf._tables.table import Table, as_numbers, read_table
from bayesclf.errors import DataWarning, _warn


@dataclass(frozen=True)
class Outcome:
    """One column as it came, numbers made from columns, or counts of successes in trials."""

    formula: str
    left: Node
    table: Table  # of the columns on the left side

    @classmethod
    def of(cls, formula: Formula, table: Table) -> "Outcome":
        if formula.left is None:
            message = "There is no outcome. Pass y, or name its column before a '~'."
            raise error_at(formula.text, 0, message)
        remedy = " Pass the outcome as that column, or as y."
        require_columns(formula.text, formula.outcome_names, table.names, remedy)
        names = list(dict.fromkeys(name.text for name in formula.outcome_names))
        return cls(formula.text, formula.left, table.select(names))

    @classmethod
    def trials(cls, formula: Formula, table: Table) -> Array:
        """Those of ``p(successes, trials)``, from a table that need not hold the successes."""
        assert formula.left is not None
        node = formula.left.parts[1]
        none = replace(formula.left, parts=(replace(node, kind="number", text="0", parts=()), node))
        outcome = cls.of(replace(formula, left=none), table)
        rows, _, counts = outcome.observations(np.arange(table.shape[0]), {})
        return np.bincount(rows, counts, table.shape[0]).astype(int)

    @property
    def column(self) -> pd.Series | None:
        """Where the left side is just a name."""
        return self.table.column(0) if self.left.kind == "name" else None

    def observations(
        self,
        rows: Array,
        constants: dict[str, tuple[float, float]],
        weights: Array | None = None,
        numeric: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Of the table's ``rows``: each observation's row, its value, and how many it stands for.

        Counts make up to two observations of a row: its failures as 0, and its successes as 1.
        ``constants`` and ``weights`` are a ``Calculator``'s. ``numeric`` refuses labels.
        """
        table = self.table.take(rows)
        if gaps := table.gaps():
            name, blank = next(iter(gaps.items()))
            raise ValueError(
                f"The outcome {name!r} is missing, first at row {table.rows[blank[0]]}. Drop those "
                "rows, or fit with missing='drop'."
            )
        if self.left.kind == "name" and not numeric and table.column(0).dtype.kind != "f":
            return rows, np.asarray(table.column(0)), np.ones(len(rows))
        if numeric and self.left.calls("p"):
            message = "Counts of successes need a classifier, such as LogisticRegression."
            raise error_at(self.formula, self.left.at, message)
        tested, columns = compared_names(self.left), dict[str, Array]()
        for name in dict.fromkeys(n.text for n in self.left.names() if n not in tested):
            columns[name] = as_numbers(table.column(table.names.index(name)), name, table.rows)
            reject_infinity(columns[name][:, None], [name], table.rows)
        calculate = Calculator(self.formula, columns, table, constants, weights)
        if not self.left.calls("p"):
            return rows, calculate(self.left), np.ones(len(rows))
        counts = self._counts(calculate)
        place, y = np.nonzero(counts)
        if not len(place):
            raise error_at(self.formula, self.left.at, "There are no trials, so nothing to fit.")
        return rows[place], y, counts[place, y]

    def _counts(self, calculate: Calculator) -> Array:
        """(rows, 2): failures and successes."""
        counts = []
        for node in self.left.parts:
            values = calculate(node)
            counts.append(whole := np.round(values))  # a share times its trials is nearly whole
            if (bad := (whole < 0) | (np.abs(values - whole) > 1e-9 * (1 + whole))).any():
                raise error_at(
                    self.formula,
                    node.at,
                    f"{spelled(node)} is {values[bad.argmax()]:g} at row "
                    f"{calculate.rows[bad.argmax()]}. Counts must be whole, and not negative.",
                )
        successes, trials = counts
        if (bad := successes > trials).any():
            row = bad.argmax()
            raise error_at(
                self.formula,
                self.left.at,
                f"Row {calculate.rows[row]} has {successes[row]:g} successes in only "
                f"{trials[row]:g} trials. Write p(successes, trials).",
            )
        return np.column_stack([trials - successes, successes])


def observed(
    formula: Formula,
    X: object,
    sample_weight: object,
    constants: dict[str, tuple[float, float]],
    numeric: bool,
) -> tuple[Table, Array | pd.Series, Array]:
    """The left side as the arguments ``(X, y, sample_weight)``, with a row for each observation."""
    outcome = Outcome.of(formula, table := read_table(X))
    weights = read_weights(sample_weight, table.shape[0])
    rows, values, counts = outcome.observations(np.flatnonzero(weights), constants, numeric=numeric)
    y = (read_numbers if numeric else read_labels)(values, len(values))
    if (column := outcome.column) is not None and isinstance(column.dtype, pd.CategoricalDtype):
        y = column.iloc[rows]  # with its order
    return table.take(rows), y, weights[rows] * counts


def warn_if_untransformed(formula: Formula, table: Table, y: Array) -> None:
    """A ``y`` that is passed replaces the whole left side, and so any function that it applies."""
    if formula.left is None or formula.left.kind == "name" or formula.left.calls("p"):
        return
    for name in {name.text for name in formula.outcome_names} & set(table.names):
        if np.array_equal(table.column(table.names.index(name)), y):
            _warn(
                f"y is the column {name!r} itself, and it replaces {spelled(formula.left)} as the "
                "outcome. Leave y out, or pass it transformed.",
                DataWarning,
            )
