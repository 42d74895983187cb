"""Points around a mode that carry its Wald covariance to any function of the parameters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._core.posterior import Point

COUNT = 1000


@dataclass(frozen=True)
class DeltaMethod:
    """A quantity's scale is how far it moves between points a ``step`` of so many standard errors
    apart, and its law is a Student t."""

    step: float = 1e-5
    dof: float = np.inf

    @property
    def sd(self) -> float:
        """At scale 1."""
        return 1 / np.sqrt(1 - 2 / self.dof) if self.dof > 2 else np.inf

    def reach(self, prob: float) -> float:
        """Half the width of an interval, at scale 1."""
        return float(special.stdtrit(self.dof, (1 + prob) / 2))


@dataclass(frozen=True, kw_only=True)
class Nearby(Point):
    """Many points, each of which predicts as a point estimate does."""

    points: Sites

    @property
    def shape(self) -> tuple[int, int]:
        return 1, COUNT

    def count(self, draws: int | None) -> int:
        return draws or COUNT

    def sample(self, draws: int | None = None) -> Sites:
        return {name: values[:draws] for name, values in self.points.items()}


def white_noise(rank: int, rng: np.random.Generator) -> Array:
    """Normal draws (COUNT, rank). Where they are enough, their covariance is exactly the identity."""
    noise = rng.standard_normal((COUNT, rank))
    if not 0 < rank <= COUNT / 2:
        return noise
    return np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(COUNT)


def nearby(point: Point, step: float) -> Nearby | None:
    """With the Wald covariance times ``step``², unless the point has none."""
    rng = point.rng(3)
    if point.deviations:
        noise = white_noise(len(next(iter(point.deviations.values()))), rng)
        moves = {name: np.tensordot(noise, own, 1) for name, own in point.deviations.items()}
    elif point.laws:  # the mode's own density, whose covariance tends to Wald's
        draws = {name: own for law in point.laws for name, own in law.sample(rng, COUNT).items()}
        moves = {name: draws[name] - value for name, value in point.estimate.items()}
    else:
        return None
    points = {name: value + step * moves[name] for name, value in point.estimate.items()}
    return Nearby(point.estimate, point.diagnostics, seed=point.seed, points=points)
