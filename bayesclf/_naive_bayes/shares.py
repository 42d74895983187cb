"""Each column's share of naive Bayes's log odds, for ``importance``."""

from collections.abc import Iterable
from dataclasses import replace

from bayesclf._base import Array, Matrix
from bayesclf._core.posterior import Point
from bayesclf._naive_bayes.model import NaiveBayesPredictor
from bayesclf._workflow.shares import FEW_DRAWS, Shares


class CellShares(Shares):
    def __init__(self, predictor: NaiveBayesPredictor, X: Matrix) -> None:
        self.keys = [(name,) for name in predictor.model.columns.names]
        self._predictor, self._X = predictor, X

    def _of(self, predictor: NaiveBayesPredictor) -> Array:
        logs = predictor.contributions(self._X)[..., :-1].swapaxes(1, 2)
        if predictor.n_classes == 2:
            return logs[..., 1:] - logs[..., :1]
        return logs - logs.mean(axis=2, keepdims=True)

    def at_mean(self) -> Array:
        return self._of(self._predictor)

    def drawn(self) -> Iterable[Array]:
        if (drawn := self._predictor.uncertain()) is None:
            return
        sites = drawn.sample(count := min(FEW_DRAWS, drawn.posterior.count(None)))
        for k in range(count):
            point = Point(
                {name: own[k] for name, own in sites.items()}, drawn.posterior.diagnostics
            )
            yield self._of(replace(drawn, posterior=point))
