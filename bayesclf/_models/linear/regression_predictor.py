"""A fitted linear regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._data.blocks import map_rows
from bayesclf._models.linear.basis import Basis
from bayesclf._models.linear.scores import LinearScores
from bayesclf._models.predictor import Observer, Predictor
from bayesclf._posterior.gaussian import Full, Gaussian
from bayesclf._posterior.posterior import Posterior
from bayesclf._posterior.regression import RegressionLaw
from bayesclf._problems.response import Continuous

NOISE = "noise_scale"


@dataclass(frozen=True)
class RegressionPredictor(Predictor):
    """``posterior`` is that of the noise, and ``scores`` that of the rest, in units of ``unit``.

    An exact posterior is a Student t with ``dof`` degrees of freedom, whose scale matrix is held
    as the covariance of ``scores``. Otherwise ``dof`` is None.
    """

    scores: LinearScores
    center: float
    unit: float
    dof: float | None
    width: float  # the noise scale at which that covariance is stated

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        basis: Basis,
        rest_scale: float,
        n: int,
        center: float,
        unit: float,
    ) -> Self:
        size, gaussian, dof, width = len(basis.center) + basis.intercept, None, None, 1.0
        if laws := posterior.laws:
            (law,) = laws
            assert isinstance(law, RegressionLaw)
            dof = None if posterior.point else law.dof
            width = float(posterior.estimate.get(NOISE, 1.0)) if posterior.point else law.width
            if law.covariance is not None:
                gaussian = Gaussian(law.loc, Full(width * law.covariance.color(np.eye(size)).T))
            laws = (replace(law, covariance=None),)
        elif posterior.point and posterior.gaussian is not None:
            root = posterior.gaussian.covariance.color(np.eye(len(posterior.gaussian.mean))).T
            gaussian = Gaussian(posterior.gaussian.mean[:size], Full(root[:size]))
        elif posterior.draws and NOISE in posterior.draws:
            width = float(np.sqrt(np.mean(posterior.draws[NOISE] ** 2)))
        inner = replace(posterior, gaussian=gaussian, laws=(), sample_stats={})
        scores = LinearScores.of(inner, Continuous(), basis, rest_scale * width, n)

        def noise(sites: Sites | None) -> Sites:
            return {NOISE: sites[NOISE]} if sites and NOISE in sites else {}

        # Without an inferred noise, draws of a constant keep the chains' shape.
        draws = posterior.draws and (noise(posterior.draws) or {NOISE: np.ones(posterior.shape)})
        own = replace(
            posterior,
            estimate=noise(posterior.estimate),
            sd=noise(posterior.sd),
            draws=draws,
            gaussian=None,
            positions=None,
            laws=laws,
        )
        return cls(own, scores, center, unit, dof, width)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.scores.dims

    def _in_units(self, sites: Sites, shift: bool = True) -> Sites:
        wanted = {k: v for k, v in sites.items() if k != NOISE or NOISE in self.posterior.estimate}
        return {
            k: v * self.unit + self.center * shift * (k == "intercept") for k, v in wanted.items()
        }

    def estimate(self) -> Sites:
        return self._in_units(self.scores.estimate() | self.posterior.estimate)

    def _noise(self, draws: int | None) -> Array:
        drawn = replace(self.posterior, seed=self.posterior.seed + 2).sample(draws)
        return drawn.get(NOISE, np.ones(self.posterior.count(draws)))

    def _stretched(self, values: Array, mean: Array, noise: Array) -> Array:
        """Turn the Gaussian's draws into the Student t's."""
        if self.dof is None:
            return values
        return mean + (values - mean) * (noise / self.width).reshape(-1, *[1] * np.ndim(mean))

    def sample(self, draws: int | None = None) -> Sites:
        noise, means = self._noise(draws), self.scores.estimate()
        sites = {
            k: self._stretched(v, means[k], noise) for k, v in self.scores.sample(draws).items()
        }
        return self._in_units(sites | {NOISE: noise})

    def marginals(self, prob: float) -> tuple[Sites, Sites, Sites]:
        sd, lower, upper = self.scores.marginals(prob)
        if self.dof is not None:
            t, means = special.stdtrit(self.dof, (1 + prob) / 2), self.scores.estimate()
            lower, upper = ({k: means[k] + side * t * sd[k] for k in sd} for side in (-1, 1))
            sd = {k: v * _sd_of_t(self.dof) for k, v in sd.items()}
        own = Predictor(self.posterior).marginals(prob)
        return (
            self._in_units(sd | own[0], False),
            self._in_units(lower | own[1]),
            self._in_units(upper | own[2]),
        )

    def mean(self, X: Matrix) -> Array:
        return self.center + self.unit * self.scores.score(X)

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean, sd = self.scores.latent(X)
        return self.center + self.unit * mean, self.unit * sd * _sd_of_t(self.dof or np.inf)

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        """Of a new observation."""
        if self.dof is None:
            noise, draw = self._noise(None)[:, None], self.scores.score_sampler(None)
            ends = map_rows(lambda X: _mixture_ends(draw(X)[:, 0], noise, prob), X, len(noise)).T
        else:
            mean, sd = self.scores.latent(X)
            reach = special.stdtrit(self.dof, (1 + prob) / 2) * np.hypot(sd, self.width)
            ends = np.array([mean - reach, mean + reach])
        lower, upper = self.center + self.unit * ends
        return lower, upper

    def observer(self, draws: int) -> Observer:
        noise, draw = self._noise(draws), self.scores.score_sampler(draws)

        def observe(X: Matrix, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
            scores = self._stretched(draw(X)[:, 0], self.scores.score(X), noise)
            mean, sd = self.center + self.unit * scores, self.unit * noise[:, None]
            return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)), rng.normal(
                mean, sd
            )

        return observe


def _sd_of_t(dof: float) -> float:
    return 1 / np.sqrt(1 - 2 / dof) if dof > 2 else np.inf


def _mixture_ends(means: Array, sds: Array, prob: float) -> Array:
    """The equal-tailed interval (rows, 2) of an even mixture of Normals (draws, rows)."""
    ends = []
    for level in ((1 - prob) / 2, (1 + prob) / 2):
        own = means + sds * special.ndtri(level)
        low, high = own.min(axis=0), own.max(axis=0)
        for _ in range(20):
            middle = (low + high) / 2
            short = special.ndtr((middle - means) / sds).mean(axis=0) < level
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        ends.append((low + high) / 2)
    return np.column_stack(ends)
