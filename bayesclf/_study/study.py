"""The result of ``compare``."""

import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from bayesclf._base import Array
from bayesclf._study.inputs import Inputs
from bayesclf._study.reports.page import write
from bayesclf._study.reports.study import render
from bayesclf._study.verdict import Verdict, plain_names
from bayesclf._types import Label
from bayesclf.plots._studies import differences

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = [
    "log_loss",
    "log_loss_diff",
    "diff_se",
    "brier",
    "accuracy",
    "auc",
    "calibration_error",
    "fit_seconds",
    "note",
]


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """Held-out scores of several candidates on the same folds.

    It keeps a copy of the data, from which ``to_html`` fits the coefficients.

    Attributes
    ----------
    table : a row per candidate, at full size, over all held-out rows. ``log_loss_diff`` is against
        the best, and ``diff_se`` is its standard error, paired over rows. ``fit_seconds`` is the
        median over folds. A candidate with a failed fold has no score.
    scores : a row per candidate, training size and fold.
    predictions : a row per candidate, size and held-out row, with a column ``p[label]`` per class.
    classes : the labels, in the order of those columns.
    random_state : the seed of the folds.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    classes: Array
    random_state: int
    _inputs: Inputs

    @property
    def best(self) -> str | None:
        """The candidate with the lowest log-loss, if any has one."""
        scored = self.table["log_loss"].dropna()
        return scored.idxmin() if len(scored) else None

    @cached_property
    def names(self) -> dict[str, str]:
        """Each candidate's name in plain words, as the verdict and the pictures give it."""
        return plain_names(self._inputs.models)

    @cached_property
    def _verdict(self) -> Verdict | None:
        return Verdict.of(self.table, self._inputs.models)

    @property
    def recommended(self) -> str | None:
        """Of those that tie for the best, the cheapest that gives intervals and has no warnings."""
        return None if self._verdict is None else self._verdict.recommended

    @property
    def verdict(self) -> str:
        """What to use, and which differences in log-loss are both real and large enough to matter."""
        if self._verdict is None:
            return "No candidate could be scored on log-loss. The notes say why."
        return " ".join(self._verdict.sentences(self.names))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each log-loss above the best, with two paired standard errors, and return the Axes.

        Where no candidate gives probabilities it draws their accuracy.
        """
        return differences(self.table.rename(self.names), ax)

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        notes: Iterable[str] = (),
        positive: Label | None = None,
    ) -> None:
        """Write one self-contained page. For its drivers, a candidate is refitted on all rows.

        Parameters
        ----------
        title : the page's heading.
        notes : sentences on what was done to the data. Without any, the page says what the
            candidates did themselves, such as filling gaps.
        positive : of two labels, the one that the page describes. The default is the rarer, or 1
            where they are 0 and 1.
        """
        write(path, render(self, self._verdict, self._inputs, title, notes, positive))

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        """The numbers, and the paragraphs under them."""
        both = {key: key if own == key else f"{key}: {own}" for key, own in self.names.items()}
        alike = self.table.rename(self.names).groupby("note", sort=False).groups
        notes = [f"{', '.join(names)}: {note}" for note, names in alike.items() if note]
        return self.table.drop(columns="note").rename(both).rename_axis(None), [
            self.verdict,
            *notes,
        ]

    def __repr__(self) -> str:
        numbers, paragraphs = self._shown()
        wrapped = (textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs)
        return "\n\n".join([numbers.to_string(float_format="{:.4f}".format, na_rep="-"), *wrapped])

    def _repr_html_(self) -> str:
        numbers, paragraphs = self._shown()
        table = numbers.to_html(float_format="{:.4f}".format, na_rep="-")
        return table + "".join(f"<p>{escape(text)}</p>" for text in paragraphs)
