"""The same model for a population with other class shares."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites, check_number
from bayesclf._core.posterior import Change, Marginals
from bayesclf._core.predictor import ClassPredictor, Sampler
from bayesclf._tables.levels import by_level
from bayesclf.errors import _listing


def read_shares(given: object, labels: Sequence[object]) -> Array:
    if isinstance(given, numbers.Number) and len(labels) == 2:
        check_number("The prevalence", given, above=0, below=1)
        return np.array([1, 0]) + np.array([-1, 1]) * np.array(given, dtype=float)
    if not hasattr(given, "items"):
        kinds = "a number between 0 and 1, or " * (len(labels) == 2)
        raise ValueError(f"The prevalence must be {kinds}a dict by class; got {given!r}.")
    named: Mapping[object, float] = by_level(dict(given.items()), labels, "The prevalence")
    if unknown := [label for label in named if label not in labels]:
        raise ValueError(
            f"The prevalence names {_listing(unknown)}, but the classes are {_listing(labels, 20)}."
        )
    for label, share in named.items():
        check_number(f"The prevalence of {label!r}", share, above=0, below=1)
    rest = 1 - sum(named.values())
    shares = np.array([named.get(label, rest) for label in labels])
    if len(named) < len(labels) - 1 or shares.min() <= 0 or abs(shares.sum() - 1) > 1e-6:
        raise ValueError(
            f"The prevalence must give a share to each of {_listing(labels, 20)}, and sum to 1; "
            f"got {given!r}."
        )
    return shares / shares.sum()


@dataclass(frozen=True)
class Reweighted(ClassPredictor):
    """Bayes' rule on each draw's probabilities, for a model with no intercept that could take it.

    ``shift`` is the log of each class's new share over its old. The score is the log odds.
    """

    inner: ClassPredictor
    shift: Array

    @property
    def n_classes(self) -> int:
        return self.inner.n_classes

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.inner.dims

    @property
    def coords(self) -> dict[str, list[object]]:
        return self.inner.coords

    def is_coefficient(self, site: str) -> bool:
        return self.inner.is_coefficient(site)

    def estimate(self) -> Sites:
        return self.inner.estimate()

    def sample(self, draws: int | None = None) -> Sites:
        return self.inner.sample(draws)

    def marginals(self, prob: float) -> Marginals:
        return self.inner.marginals(prob)

    def _shifted(self, sampler: Sampler) -> Sampler:
        def sample(X: Matrix) -> Array:
            return special.log_softmax(sampler(X) + self.shift, axis=-1)

        return sample

    def sampler(self, draws: int | None = None) -> Sampler:
        return self._shifted(self.inner.sampler(draws))

    def marginal_sampler(self) -> Sampler:
        return self._shifted(self.inner.marginal_sampler())

    def _holding(self, inner: ClassPredictor) -> Self:
        return replace(self, posterior=inner.posterior, inner=inner)

    def changed(self, change: Change) -> Self:
        return self._holding(self.inner.changed(change))

    def around(self, step: float) -> Self | None:
        inner = self.inner.around(step)
        return None if inner is None else self._holding(inner)

    def shifted(self, shift: Array) -> Self:
        return replace(self, shift=self.shift + shift)
