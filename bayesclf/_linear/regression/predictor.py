"""A fitted linear regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.gaussian import Full, Gaussian
from bayesclf._core.posterior import ClosedForm, Draws, GaussianPosterior, Point, Posterior
from bayesclf._core.predictor import Observer, Predictor
from bayesclf._linear.basis import Basis
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.regression.law import RegressionLaw
from bayesclf._linear.scores import LinearScores
from bayesclf._linear.terms.base import Terms
from bayesclf._tables.blocks import map_rows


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
        terms: Terms,
        basis: Basis,
        residual_scale: float,
        center: float,
        unit: float,
    ) -> Self:
        size, dof, width = len(basis.center) + basis.intercept, None, 1.0
        inner, own = posterior, posterior.of_sites([NOISE])
        if isinstance(own, ClosedForm | Point) and own.laws:
            (law,) = own.laws
            assert isinstance(law, RegressionLaw)
            dof = None if posterior.point else law.dof
            width = float(posterior.estimate.get(NOISE, 1.0)) if posterior.point else law.width
            gaussian = Gaussian(law.loc, law.covariance.scaled(width)) if law.covariance else None
            common = posterior.estimate, posterior.diagnostics
            inner = (
                Point(*common, gaussian=gaussian)
                if posterior.point or not gaussian
                else GaussianPosterior(*common, gaussian)
            )
            own = replace(own, laws=(replace(law, covariance=None),))
        elif isinstance(posterior, Point) and posterior.gaussian is not None:
            root = posterior.gaussian.covariance.color(np.eye(len(posterior.gaussian.mean))).T
            inner = replace(
                posterior, gaussian=Gaussian(posterior.gaussian.mean[:size], Full(root[:size]))
            )
        elif isinstance(posterior, Draws):
            # Without an inferred noise, draws of a constant keep the chains' shape.
            noise = posterior.draws.get(NOISE, np.ones(posterior.shape))
            width = float(np.sqrt(np.mean(noise**2)))
            inner = replace(posterior, gaussian=None, sample_stats={})
            own = replace(inner, estimate=own.estimate, draws={NOISE: noise}, positions=None)
        inner = replace(inner, seed=posterior.seed)
        scores = LinearScores.of(inner, terms, Continuous(), basis, residual_scale * width)
        return cls(own, scores, center, unit, dof, width)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.scores.dims

    def is_coefficient(self, site: str) -> bool:
        return site != NOISE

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
        own = self.posterior.marginals(prob)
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
            ends = map_rows(lambda X: mixture_ends(draw(X)[:, 0], noise, prob), X, len(noise)).T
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
            return normal_observations(y, mean, sd, rng)

        return observe


def normal_observations(
    y: Array, mean: Array, sd: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The log density of ``y``, and a fresh draw in its place."""
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)), rng.normal(mean, sd)


def _sd_of_t(dof: float) -> float:
    return 1 / np.sqrt(1 - 2 / dof) if dof > 2 else np.inf


def mixture_ends(means: Array, sds: Array, prob: float) -> Array:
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
