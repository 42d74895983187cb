"""The fits along a chain of completed tables, for as long as their missing information asks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._workflow.imputation.chain import BURN_IN, Chain
from bayesclf._workflow.imputation.rules import missing_information

T = TypeVar("T")

_FEWEST, _MOST = 12, 64  # between which there is one for each 1% of missing information


@dataclass(frozen=True)
class Imputations(Generic[T]):
    """The first fifth of the fits are discarded. ``settled`` is the one that ends the burn-in."""

    predictors: list[RowPredictor]
    settled: T

    @classmethod
    def of(
        cls,
        chain: Chain,
        fit: Callable[[Matrix, T | None], tuple[RowPredictor, T]],
        has_coefficients: bool = True,
    ) -> "Imputations[T]":
        """``fit`` is given the settled one, from which it may take whatever needs learning only once."""
        fits: list[tuple[RowPredictor, Array, list[warnings.WarningMessage]]] = []
        settled = None
        while not _are_enough(kept := fits[max(BURN_IN, len(fits) // 5) :]):
            if fits:
                chain.step(fits[-1][0])
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                predictor, result = fit(chain.matrix(), settled)
                fits.append((predictor, _coefficients(predictor, has_coefficients), said))
            settled = result if len(fits) == BURN_IN else settled
        for one in {own.category: own for *_, said in kept for own in said}.values():
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
        assert settled is not None
        return cls([predictor for predictor, *_ in kept], settled)


def _coefficients(predictor: RowPredictor, has_any: bool) -> Array:
    """Their estimates, and their sds."""
    if not has_any:
        return np.empty((2, 0))
    return np.reshape([predictor.estimate()["coef"], predictor.marginals(0.5)[0]["coef"]], (2, -1))


def _are_enough(fits: list[tuple[RowPredictor, Array, list[warnings.WarningMessage]]]) -> bool:
    if len(fits) < _FEWEST:
        return False
    shares = missing_information(*np.swapaxes([own for _, own, _ in fits], 0, 1))
    return len(fits) >= min(100 * np.nanmax(shares, initial=0.0), _MOST)
