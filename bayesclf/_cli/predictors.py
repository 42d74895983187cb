"""Which of a file's columns a model gets, and whether as numbers or as categories."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd
import pyarrow as pa

from bayesclf._cli.cells import Column
from bayesclf._cli.conventions import Conventions, gap_notes, usual_mark
from bayesclf._cli.files import Options
from bayesclf._cli.sheets import Sheet
from bayesclf._cli.spelling import find
from bayesclf._cli.unusable import has_cells, names_groups, unusable
from bayesclf._tables.formula.arithmetic import compared_names
from bayesclf._tables.formula.formula import Formula
from bayesclf._tables.formula.structure import Structure
from bayesclf.errors import DataWarning, _listing, _warn


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. It beats any guess."""

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    factors: Sequence[str] = ()  # categories whose spellings may still be merged

    def among(self, names: Sequence[str]) -> "Choices":
        """With each column spelled as in ``names``."""
        found = Choices(*([find(n, names, "column") for n in own] for own in vars(self).values()))
        if both := [name for name in found.numeric if name in found.categorical]:
            raise ValueError(f"--numeric and --categorical both name {_listing(both)}.")
        return found


def formula_columns(
    formula: Formula, names: list[str], others: list[str], target: str | None, choices: Choices
) -> tuple[list[str], Choices]:
    """Those that it uses, and ``choices`` with what it says of them. "." stands for ``others``."""
    outcomes = [name.text for name in formula.outcome_names]
    named = {*outcomes, *(name.text for name in formula.right.names())}
    structure = Structure.of(formula, [name for name in names if name in {*others, *named}])
    used = {*outcomes, *(name.text for name in structure.names())} - {target}
    variables = structure.variables()
    plain = {v.node.text for v in variables if v.node.kind == "name"}
    computed = [
        *(v.node for v in variables if not v.is_factor and v.node.kind != "name"),
        *(smooth.x.node for smooth in structure.smooths),
        *structure.offsets,
    ]
    computed += [formula.left] if formula.left else []
    texts = {name.text for node in computed for name in compared_names(node, ["text"])}
    numeric = {name.text for node in computed for name in node.names()} - texts
    groups = {name.text for group in structure.groups for name in group.columns}
    return [name for name in names if name in used], replace(
        choices,
        keep=[*choices.keep, *named],
        categorical=[*choices.categorical, *groups - numeric, *texts],
        numeric=[*choices.numeric, *numeric],
        factors=[*{v.column.text for v in variables if v.is_factor} - plain],
    )


def read_predictors(
    sheet: Sheet, options: Options, names: list[str], choices: Choices
) -> tuple[pd.DataFrame, list[str], Conventions]:
    given, notes = [sheet.column(name, options.missing) for name in names], list[str]()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow reads a column without the GIL
        list(pool.map(Column.parsed, filter(has_cells, given)))
    kinds = {column: kind for column in given if (kind := _kind(column, choices, notes))}
    numeric = [column for column, kind in kinds.items() if kind == "numbers"]
    mark = usual_mark(numeric, sheet, options)
    cells = {
        c.name: c.numbers(mark)
        if kind == "numbers"
        else read_categories(c, c.name not in choices.categorical, notes)
        for c, kind in kinds.items()
    }
    X = pd.DataFrame(cells, pd.RangeIndex(len(sheet.rows)), copy=False)
    if texts := [c.name for c, kind in kinds.items() if kind == "categories"]:
        notes.append(f"Treated as categories, with an indicator per level: {_listing(texts, 20)}.")
    units = {c.name: c.unit for c in numeric if c.unit}
    symbols = {c.name: c.symbol for c in numeric if c.symbol}
    notes += [f"Read {name!r} as numbers in {unit!r}." for name, unit in units.items()]
    notes += [
        f"Read {name!r} as shares: 12% is 0.12." for name, own in symbols.items() if own == "%"
    ]
    notes += gap_notes({c.name: c.gap_spellings(kind == "numbers") for c, kind in kinds.items()})
    exact = [name for name in texts if name in choices.categorical or sheet.is_typed]
    missing = None if options.missing is None else list(options.missing)
    conventions = Conventions(
        decimal=mark, units=units, symbols=symbols, missing=missing, exact=exact
    )
    return X, notes + imputation_notes(X), conventions


def _kind(
    column: Column, choices: Choices, notes: list[str]
) -> Literal["numbers", "categories"] | None:
    """None if it is left out. Each guess adds to ``notes``."""
    name = column.name
    if not has_cells(column):
        notes.append(f"Left out {name!r}: it holds values of the type {column.cells.type}.")
        return None
    if name in choices.categorical:
        return "categories"
    if name in choices.numeric:
        return "numbers"
    if name in choices.factors:
        return "categories"
    reason = unusable(column)
    if reason and name not in choices.keep:
        notes.append(f"Left out {name!r}: {reason}. Use --keep to include it.")
        return None
    if name not in choices.keep and names_groups(column):
        notes.append(
            f"Read {name!r} as categories, since it looks like an ID that rows share. To score on "
            f"new IDs, compare with --groups {name}. --drop leaves it out."
        )
    elif column.holds_codes:
        notes.append(
            f"Read {name!r} as codes, since it has leading zeros or over 15 digits. --numeric reads "
            "it as amounts."
        )
    elif column.number_share > 0.5:
        return "numbers"
    elif reason and reason != "it is empty":
        _warn(
            f"Column {name!r} is kept although {reason}, so each of its values becomes a level "
            "of its own, which says nothing of a new one. Turn it into a number or a few groups.",
            DataWarning,
        )
    return "categories"


def read_categories(column: Column, merges: bool, notes: list[str]) -> pd.Categorical:
    values, merged = column.categories(merges)
    if merged:
        spellings = "; ".join(f"{_listing(rest)} into {first!r}" for first, *rest in merged[:8])
        notes.append(
            f"Merged the spellings in {column.name!r} that differ only in case or punctuation: "
            f"{spellings}. --categorical keeps them apart."
        )
    return values


def imputation_notes(X: pd.DataFrame) -> list[str]:
    gaps = {name: count for name in X if (count := X[name].isna().sum())}
    if not gaps:
        return []
    return [
        f"{sum(gaps.values()):,} cell(s) are missing, in {_listing(gaps, 20)}. By default they are "
        "imputed from the other columns; the additive model indicates them, and naive Bayes skips them."
    ]
