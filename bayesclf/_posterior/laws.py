"""Conjugate distributions in closed form. Each is the law of one or more named sites."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites


class Law(Protocol):
    def mean(self) -> Sites: ...

    def sd(self) -> Sites: ...

    def quantile(self, level: float) -> Sites: ...

    def mode(self) -> Sites:
        """The most probable value."""

    def mode_sd(self) -> Sites:
        """Standard errors from the curvature at the mode; NaN where it lies on a boundary."""

    def sample(self, rng: np.random.Generator, count: int) -> Sites: ...


@dataclass(frozen=True)
class Beta:
    site: str
    a: Array
    b: Array

    def mean(self) -> Sites:
        return {self.site: self.a / (self.a + self.b)}

    def sd(self) -> Sites:
        total = self.a + self.b
        return {self.site: np.sqrt(self.a * self.b / (total + 1)) / total}

    def quantile(self, level: float) -> Sites:
        return {self.site: special.betaincinv(self.a, self.b, level)}

    def mode(self) -> Sites:
        a, b = self.a, self.b
        if np.any(((a < 1) & (b < 1)) | ((a == 1) & (b == 1))):
            raise ValueError(
                f"With no observations, {self.site!r} has no single most probable value. Add "
                "data, or use inference='exact'."
            )
        # An exponent below zero puts a pole, and so the mode, at that end.
        heads, tails = np.maximum(a - 1, 0), np.maximum(b - 1, 0)
        total = heads + tails
        return {
            self.site: np.where(total > 0, heads / np.where(total > 0, total, 1), 1.0 * (a > b))
        }

    def mode_sd(self) -> Sites:
        p = self.mode()[self.site]
        count = np.where((p > 0) & (p < 1), self.a + self.b - 2, np.nan)
        return {self.site: np.sqrt(p * (1 - p) / count)}

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        return {self.site: rng.beta(self.a, self.b, (count, *np.shape(self.a)))}
