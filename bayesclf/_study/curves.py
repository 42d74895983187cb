"""A smooth's true curve, split as a fit splits it: a straight line, and its bend away from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import Array, Matrix
from bayesclf._linear.predictors.scores import Scores
from bayesclf._linear.terms.base import column
from bayesclf._linear.terms.smooth import Smooth

Function = Callable[[Array], ArrayLike]

_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]


@dataclass(frozen=True)
class Curve:
    """``scores`` and ``line`` are its share of each row's score, and that share's straight part.

    ``bends`` are those at the ``places``. Each has a last axis for the outputs.
    """

    name: str
    scores: Array
    line: Array
    places: Array
    bends: Array

    @classmethod
    def of(
        cls, name: str, term: Smooth, functions: Sequence[Function], X: Matrix, weights: Array
    ) -> Self:
        x = column(X, term.x)
        by = np.ones(len(x)) if term.by is None else column(X, term.by) - term.center
        at = np.flatnonzero(by * weights)
        places = np.quantile(x[at], _QUANTILES, method="inverted_cdf", weights=weights[at])
        both = np.r_[x, places := np.unique(places)]
        heights = np.column_stack([_heights(name, function, both) for function in functions])
        centred, n = both - x.mean(), len(x)
        slope, level = np.polyfit(centred[:n], heights[:n], 1, w=np.sqrt(weights))
        line, by = level + np.outer(centred, slope), by[:, None]
        return cls(name, by * heights[:n], by * line[:n], places, (heights - line)[n:])

    @property
    def names(self) -> list[str]:
        """With enough digits to tell the places apart."""
        texts = ([f"{place:.{digits}g}" for place in self.places] for digits in range(4, 18))
        distinct = next(own for own in texts if len(set(own)) == len(own))
        return [f"{self.name} bend at {text}" for text in distinct]

    def fitted(self, predictor: Scores, draws: int | None) -> Array:
        """A fit's bends, (draws, places, outputs). Without ``draws`` it is the estimate alone."""
        weights, start = predictor.term_weights(draws), sum(t.size for t in predictor.terms.fixed)
        for term, spread in predictor.terms.varying:
            if isinstance(term, Smooth) and spread.name == self.name:
                X = np.full((len(self.places), max(term.x, term.by or 0) + 1), term.center + 1)
                X[:, term.x] = self.places
                return term.features(X) @ weights[:, start : start + term.size]
            start += term.size
        raise ValueError(f"The fit has no curve {self.name!r}.")


def _heights(name: str, function: Function, x: Array) -> Array:
    heights = np.asarray(function(x.copy()), dtype=float)
    if heights.shape not in ((), x.shape) or not np.isfinite(heights).all():
        raise ValueError(f"The true curve of {name!r} must give a finite number for each value.")
    return np.broadcast_to(heights, x.shape)
