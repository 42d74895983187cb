"""The result of ``compare``."""

import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayesclf._base import Array
from bayesclf._study.report import Inputs, render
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

    @property
    def verdict(self) -> str:
        """Whether the differences in log-loss exceed twice their paired standard errors."""
        if self.best is None:
            return "No candidate could be scored on log-loss. The notes say why."
        others = self.table.dropna(subset="log_loss").drop(self.best)
        clear = others["log_loss_diff"] > 2 * others["diff_se"]
        text = f"{self.best} has the lowest log-loss, {self.table.log_loss[self.best]:.4f}."
        if clear.any():
            text += f" It beats {_joined(others.index[clear])} by over two paired standard errors."
        if not clear.all():
            text += (
                f" Its lead over {_joined(others.index[~clear])} is within two paired standard "
                "errors, so these data do not tell them apart."
            )
        return text

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each log-loss above the best, with two paired standard errors, and return the Axes.

        Where no candidate gives probabilities it draws their accuracy.
        """
        return differences(self.table, ax)

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        notes: Iterable[str] = (),
        positive: Label | None = None,
    ) -> None:
        """Write one self-contained page. For its coefficients, a candidate is refitted on all rows.

        Parameters
        ----------
        title : the page's heading.
        notes : sentences on what was done to the data. Without any, the page says what the
            candidates did themselves, such as filling gaps.
        positive : of two labels, the one that the coefficients describe. The default is the second.
        """
        page = render(self, self._inputs, title, notes, positive)
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        numbers = self.table.drop(columns="note").rename_axis(None)
        notes = [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        paragraphs = [textwrap.fill(text, 100) for text in (self.verdict, *notes)]
        return "\n\n".join(
            [numbers.to_string(float_format="{:.4f}".format, na_rep="-"), *paragraphs]
        )


def _joined(names: pd.Index) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
