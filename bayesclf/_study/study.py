"""The result of ``compare``."""

import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import pandas as pd
from sklearn.base import BaseEstimator

from bayesclf._base import Array
from bayesclf._study.inputs import Inputs
from bayesclf._study.reports.page import write
from bayesclf._study.reports.study import render
from bayesclf._study.verdict import Verdict, plain_names
from bayesclf._types import Label
from bayesclf.plots._studies import differences

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Printed:
    """A result that prints as its table of candidates, over some paragraphs."""

    table: pd.DataFrame

    @cached_property
    def names(self) -> dict[str, str]:
        """Each candidate's name in plain words, as the verdict and the pictures give it."""
        return plain_names(self._models())

    def _models(self) -> dict[str, BaseEstimator]:
        raise NotImplementedError

    def _paragraphs(self) -> list[str]:
        raise NotImplementedError

    def _numbers(self) -> pd.DataFrame:
        both = {key: key if own == key else f"{key}: {own}" for key, own in self.names.items()}
        return self.table.drop(columns="note").rename(both).rename_axis(None)

    def __repr__(self) -> str:
        table = self._numbers().to_string(float_format="{:.4f}".format, na_rep="-")
        wrapped = (textwrap.fill(text, 100, break_on_hyphens=False) for text in self._paragraphs())
        return "\n\n".join([table, *wrapped])

    def _repr_html_(self) -> str:
        table = self._numbers().to_html(float_format="{:.4f}".format, na_rep="-")
        return table + "".join(f"<p>{escape(text)}</p>" for text in self._paragraphs())


@dataclass(frozen=True, repr=False, eq=False)
class Study(Printed):
    """Held-out scores of several candidates on the same folds.

    It keeps a copy of the data, from which ``to_html`` fits the coefficients.

    Attributes
    ----------
    table : a row per candidate, at full size, over all held-out rows. ``log_loss_diff`` is against
        the best, and ``diff_se`` is its standard error, which allows for the overlap of training
        sets. ``p_worse`` is the probability that its log-loss is over half a percent above the
        best's. ``fit_seconds`` is the median over folds. A candidate with a failed fold has no score.
    scores : a row per candidate, training size and fold. The folds of all repeats are numbered on.
    predictions : a row per candidate, size, fold and held-out row, with a column ``p[label]`` per class.
    classes : the labels, in the order of those columns.
    random_state : the seed of the folds.
    repeats : how many times they were drawn.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    classes: Array
    random_state: int
    _inputs: Inputs
    repeats: int = 1
    _curved: str = "AdditiveClassifier()"  # how this user would ask for a curved model

    @property
    def best(self) -> str | None:
        """The candidate with the lowest log-loss, if any has one."""
        scored = self.table["log_loss"].dropna()
        return scored.idxmin() if len(scored) else None

    @cached_property
    def _verdict(self) -> Verdict | None:
        return Verdict.of(self.table, self.scores, self._inputs.models, self._curved)

    @property
    def recommended(self) -> str | None:
        """One that no other clearly beats, and if possible with intervals that can be relied on."""
        return None if self._verdict is None else self._verdict.recommended

    @property
    def verdict(self) -> str:
        """What to use, and which differences in log-loss are both real and large enough to matter."""
        if self._verdict is None:
            return "No candidate could be scored on log-loss. The notes say why."
        return " ".join(self._verdict.sentences(self.names))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each log-loss above the best, with two standard errors, and return the Axes.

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

    def _models(self) -> dict[str, BaseEstimator]:
        return self._inputs.models

    def _paragraphs(self) -> list[str]:
        alike = self.table.rename(self.names).groupby("note", sort=False).groups
        return [self.verdict, *(f"{', '.join(who)}: {note}" for note, who in alike.items() if note)]
