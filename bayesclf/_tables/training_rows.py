"""The rows that a linear model is fitted to, with or without a formula."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from bayesclf._base import Array, Matrix, check_option
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.arithmetic import label
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.learning import learn_formula
from bayesclf._tables.formula.outcome import Outcome, warn_if_untransformed
from bayesclf._tables.formula.structure import Structure
from bayesclf._tables.labels import (
    class_weights,
    name_of,
    read_labels,
    read_numbers,
    read_weights,
    target_vector,
    warn_if_not_counts,
    warn_if_reordered,
    with_stand_ins,
)
from bayesclf._tables.seen import Ranges, Seen
from bayesclf._tables.table import Table, is_numeric
from bayesclf.errors import DataWarning, _listing, _warn

MISSING = ("error", "impute", "indicate", "drop")
_MOST_COPIES = 200_000
WEIGHTINGS = ("counts", "sampling")


@dataclass(frozen=True)
class TrainingRows:
    """Observations of positive weight. Under ``p(successes, trials)`` a row makes up to two."""

    table: Table  # the rows that are used, once each
    place: Array  # each observation's row in the table
    y: Array  # each observation's label or number
    weights: Array
    outcome: object  # y or the left side's column, as it came and whole; None for an expression
    structure: Structure | None
    constants: dict[str, tuple[float, float]]  # of center() and scale() on the left side
    missing: str  # what is to be done about any gaps that are left
    notes: tuple[str, ...]
    counts: Array  # the weights without any class or sampling weights
    name: str | None  # of the outcome
    repeats: Array  # of each row of the table: the user's own weights
    is_sampled: bool = False  # whether those are a survey's

    @classmethod
    def read(
        cls,
        table: Table,
        y: object,
        sample_weight: object,
        formula: Formula | None,
        missing: str,
        numeric: bool = False,
        class_weight: object = None,
        weighting: str = "counts",
        has_columns: bool = True,
    ) -> "TrainingRows":
        """The outcome is class labels, unless ``numeric``. A Gram matrix or objects have no columns."""
        check_option("missing", missing, MISSING)
        if missing == "impute" and sparse.issparse(table.values) and table.gaps():
            table = table.dense()
        warn_if_reordered(table.values, y, "y")
        warn_if_reordered(table.values, sample_weight, "sample_weight")
        read_y = read_numbers if numeric else read_labels
        n_rows, constants = table.shape[0], dict[str, tuple[float, float]]()
        structure = None if formula is None else Structure.of(formula, table.names)
        left = Outcome.of(formula, table) if formula and y is None else None
        outcome, gaps = y if left is None else left.column, {}
        if missing == "drop":
            gaps = used_gaps(table, structure) if has_columns else {}
            if left is None:
                y, blank = with_stand_ins(target_vector(y, n_rows))
                gaps["y"] = np.union1d(gaps.get("y", blank), blank)
            else:
                gaps |= left.table.gaps()
        values = read_y(y, n_rows) if left is None else np.empty(0)
        if formula and left is None:
            warn_if_untransformed(formula, table, values)
        weights = read_weights(sample_weight, n_rows)
        if not (is_sampled := weighting == "sampling"):
            warn_if_not_counts(weights)
        notes = _drop(gaps, weights)
        if is_sampled:
            weights = weights / weights[weights > 0].mean()

        rows, repeats, trials = np.arange(n_rows), weights, np.ones(n_rows)
        if left is not None:
            rows = np.flatnonzero(weights)
            rows, values, trials = left.observations(rows, constants, weights[rows], numeric)
            weights = weights[rows] * trials
            values = read_y(values, len(values))
        counts = trials if is_sampled else weights
        weights = weights * class_weights(class_weight, values, weights)
        if len(kept := np.flatnonzero(weights)) < len(weights):
            rows, values, weights, counts = rows[kept], values[kept], weights[kept], counts[kept]
        is_first = np.diff(rows, prepend=-1) > 0
        table = table if is_first.sum() == n_rows else table.take(rows[is_first])
        place, missing = np.cumsum(is_first) - 1, "error" if missing == "drop" else missing
        name = name_of(outcome) if left is None else label(left.left)
        read = table, place, values, weights, outcome, structure, constants, missing, notes
        return cls(*read, counts, name, repeats[rows[is_first]], is_sampled)

    @property
    def other_counts(self) -> Array | None:
        """Those for the sandwich covariance, if the weights call for it.

        A survey's variance is of a sample about its own mean, which costs a degree of freedom.
        """
        if self.is_sampled:
            return self.counts * (1 - 1 / max(self.counts.sum(), 2))
        return None if np.allclose(self.counts, self.weights) else self.counts

    def seen(self, codes: Array | None, encoder: object, n_classes: int = 1) -> Seen:
        """``codes`` are the observations' classes."""
        codes = np.zeros(len(self.y), dtype=int) if codes is None else codes
        counts, fitted = (np.bincount(codes, own, n_classes) for own in (self.counts, self.weights))
        if not isinstance(encoder, Encoder | FormulaEncoder):
            return Seen(self.name, counts, fitted)
        return Seen(self.name, counts, fitted, Ranges.of(self.table, *encoder.columns_read()))

    @property
    def source(self) -> Array:
        """Each observation's position in the user's data."""
        return self.table.rows[self.place]

    def roughly_filled(self) -> "TrainingRows":
        """Under "impute", with a column's other cells in its gaps, so that an encoder can be learned."""
        table = self.table
        if self.missing != "impute" or not (gaps := used_gaps(table, self.structure)):
            return self
        for name in (
            gaps if self.structure is None else sorted(gaps.keys() & self.structure.filled_names())
        ):
            column = table.column(table.names.index(name))
            if len(gaps[name]) < len(column):
                cells = column.array[_donors(table, name, self.structure)]
            elif is_numeric(column, name):
                _warn(f"Column {name!r} has no values, so it is taken to be constant.", DataWarning)
                cells = np.zeros(len(column))
            else:
                raise ValueError(
                    f"Column {name!r} has no values, and so nothing to impute. Drop it."
                )
            table = table.with_columns({name: cells})
        return replace(self, table=table)

    def one_by_one(self, is_split: Array) -> tuple["TrainingRows", Array]:
        """With a row for each observation, and each one's source among these. In the rows that are
        split, so is a count of several, since their gaps need not be alike."""
        copies = np.where(is_split[self.place], np.ceil(self.counts - 1e-9), 1)
        copies = np.ceil(copies * min(1, (len(copies) + _MOST_COPIES) / copies.sum())).astype(int)
        at = np.arange(len(copies)).repeat(copies)
        place, share = self.place[at], 1 / copies[at]
        rows = replace(
            self,
            table=self.table.take(place),
            place=np.arange(len(at)),
            y=self.y[at],
            weights=self.weights[at] * share,
            counts=self.counts[at] * share,
        )
        return rows, at

    def plain_encoder(self, categorical: object) -> Encoder:
        return Encoder.learn(self.table, self.weights, categorical, self.missing)

    def by_formula(self, categorical: object, intercept: bool) -> tuple[FormulaEncoder, Matrix]:
        """The formula's encoder, and a row of its matrix for each observation."""
        assert self.structure is not None
        totals = np.bincount(self.place, self.weights)
        encoder, matrix = learn_formula(
            self.structure, self.table, totals, self.repeats, categorical, self.missing, intercept
        )
        variables = encoder.variables
        variables = replace(variables, constants=variables.constants | self.constants)
        matrix = matrix if len(totals) == len(self.place) else matrix[self.place]
        return replace(encoder, variables=variables), matrix


def _donors(table: Table, name: str, structure: Structure | None) -> Array:
    """For each row, one that has a value of the column: itself, or else if possible one that is like it
    in the columns that this one interacts with, so that no empty cell is filled."""
    blank = table.column(table.names.index(name)).isna().to_numpy()
    at, known = np.arange(len(blank)), np.flatnonzero(~blank)
    at[blank] = known[np.linspace(0, len(known) - 1, blank.sum()).astype(int)]
    partners = [] if structure is None else structure.partners(name)
    keys = [pd.factorize(table.column(table.names.index(other)))[0] for other in partners]
    if not (keys := [key for key in keys if key.max() < len(key) / 4]):
        return at
    alike = pd.Series(np.where(blank, np.nan, at)).groupby(keys).ffill().groupby(keys).bfill()
    return np.where(alike.isna(), at, alike).astype(int)


def used_gaps(table: Table, structure: Structure | None) -> dict[str, Array]:
    """The rows with a gap, for each predictor that has any."""
    if structure is None:
        return table.gaps()
    return table.select(list(dict.fromkeys(name.text for name in structure.names()))).gaps()


def _drop(gaps: dict[str, Array], weights: Array) -> tuple[str, ...]:
    """Give the rows with gaps no weight, with a warning. The result is a note of the same."""
    gaps = {name: rows for name, rows in gaps.items() if weights[rows].any()}
    if not gaps:
        return ()
    before = np.count_nonzero(weights)
    weights[np.concatenate(list(gaps.values()))] = 0.0
    if not weights.any():
        raise ValueError(
            f"Every row has a gap in one of {_listing(gaps)}, so no row is left to fit. Leave out "
            "the emptiest columns, or pass missing='impute'."
        )
    count = before - np.count_nonzero(weights)
    note = f"Dropped {count:,} of {before:,} rows, for missing values in {_listing(gaps)}."
    _warn(note, DataWarning)
    return (note,)
