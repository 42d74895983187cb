"""How good held-out probabilities are, in terms of decisions."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesclf._base import Array
from bayesclf._study import scoring
from bayesclf._study.reports.page import svg
from bayesclf._types import Label
from bayesclf.plots._canvas import colour, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOPS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Headline:
    """About one class."""

    label: Label
    rate: float
    top_share: float  # of that class's rows, in the tenth of all rows where it is likeliest
    top_rate: float
    loss: float
    guess_loss: float
    guess_accuracy: float
    picture: str

    @classmethod
    def of(cls, y: Array, proba: Array, weights: Array, labels: list[Label], label: Label) -> Self:
        shares = np.bincount(y, weights, len(labels)) / weights.sum()
        k = labels.index(label)
        gains, present = scoring.gains(y == k, proba[:, k], weights, _TOPS), shares[shares > 0]
        loss = float(np.average(scoring.row_losses(y, proba), weights=weights))
        picture = svg(partial(_draw, gains, labels[k]), 3.2)
        top = gains[10], 10 * gains[10] * shares[k]
        return cls(
            labels[k], shares[k], *top, loss, -present @ np.log(present), shares.max(), picture
        )


def _draw(gains: Array, label: Label, ax: "Axes") -> None:
    ax.plot([0, 100], [0, 100], color="0.55", linewidth=0.8)
    ax.plot(100 * _TOPS, 100 * gains, color=colour(0), marker="o", markevery=[10])
    ax.set(xlabel="% of the rows, likeliest first", ylabel=f"% of {literal(label, 20)} found")
