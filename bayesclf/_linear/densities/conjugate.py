"""The conjugate posterior of a linear regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._core.gaussian import Covariance, Gaussian
from bayesclf._core.problem import Conjugate
from bayesclf._linear.densities.linear.density import LinearDensity
from bayesclf._linear.factors.matrix_free import MatrixFree
from bayesclf._linear.likelihoods.normal import LEAST_ENERGY


@dataclass(frozen=True)
class RegressionLaw:
    """θ | σ ~ Normal(loc, σ² covariance), with σ² ~ InverseGamma(shape, scale), or else σ = 1.

    It gives the noise's summaries, and θ's centre. θ's spread is read off ``covariance`` by the
    predictor, which alone knows the user's coordinates.
    """

    loc: Array
    covariance: Covariance | None
    intercept: bool
    noise: str | None  # the site of σ
    shape: float
    scale: float
    mode_count: float  # the joint density is σ^-mode_count exp(-scale / σ²) at θ = loc

    @property
    def dof(self) -> float:
        return 2 * self.shape if self.noise else np.inf

    @property
    def width(self) -> float:
        """The scale of the Student t, in units of ``covariance``."""
        return float(np.sqrt(self.scale / self.shape)) if self.noise else 1.0

    def _noise(self, value: float | Array) -> Sites:
        return {self.noise: np.asarray(value)} if self.noise else {}

    def _center(self) -> Sites:
        if not self.intercept:
            return {"coef": self.loc}
        return {"coef": self.loc[:-1], "intercept": self.loc[-1]}

    def _mean_noise(self) -> float:
        return (
            np.sqrt(self.scale) / special.poch(self.shape - 0.5, 0.5)
            if self.shape > 0.5
            else np.inf
        )

    def mean(self) -> Sites:
        return self._center() | self._noise(self._mean_noise())

    def sd(self) -> Sites:
        if self.shape <= 1:
            return self._noise(np.inf)
        return self._noise(np.sqrt(self.scale / (self.shape - 1) - self._mean_noise() ** 2))

    def quantile(self, level: float) -> Sites:
        return self._noise(np.sqrt(self.scale / special.gammainccinv(self.shape, level)))

    def _mode_noise(self) -> float:
        return float(np.sqrt(2 * self.scale / self.mode_count))

    def mode(self) -> Sites:
        return self._center() | self._noise(self._mode_noise())

    def mode_sd(self) -> Sites:
        return self._noise(self._mode_noise() / np.sqrt(2 * self.mode_count))

    def sample(self, rng: np.random.Generator, count: int) -> Sites:
        if not self.noise:
            return {}
        return self._noise(np.sqrt(self.scale / rng.gamma(self.shape, size=count)))

    def log_noise_integral(self) -> float:
        """log ∫ σ^-(2 shape) exp(-scale / σ²) dσ / σ, or the integrand where σ is known."""
        if not self.noise:
            return -self.scale
        return float(special.gammaln(self.shape) - self.shape * np.log(self.scale) - np.log(2))


def conjugate(
    linear: LinearDensity, constant: float, n_scaled: int, earlier: tuple[float, float] = (0.0, 0.0)
) -> Conjugate:
    """``linear`` has a noise of 1, and its energy lacks the ``constant``.

    The priors' density is σ^-``n_scaled`` times a function of the weights over σ. ``earlier`` is the
    weight and the least energy of any rows that the prior stands for.
    """
    total, noise = linear.rows.total_weight + earlier[0], linear.likelihood.site
    mode = linear.plan.minimum(tol=1e-9)
    dependence = linear.defects(mode.x).dependence
    factor = None if dependence else linear.factor(mode)
    curvature = factor if factor and factor.definite else None
    energy = mode.value + earlier[1] + LEAST_ENERGY * total
    law = RegressionLaw(
        mode.x,
        curvature.covariance if curvature else None,
        linear.has_intercept,
        noise,
        shape=(total - linear.size + np.count_nonzero(linear.precision)) / 2,
        scale=energy,
        mode_count=total + n_scaled,
    )
    constant += total / 2 * np.log(2 * np.pi)
    obstacle, log_evidence = None, np.nan
    if curvature is None:
        obstacle = "The Hessian is singular. Use inference='map'."
    elif noise and law.shape <= 0:
        obstacle = f"n_samples={total:g} is too few to infer the noise. Give a noise_scale."
    else:
        volume = 0.0 if isinstance(curvature, MatrixFree) else curvature.log_volume
        volume += linear.size / 2 * np.log(2 * np.pi)
        log_evidence = volume + law.log_noise_integral() - constant

    def objective(sites: Sites, with_prior: bool) -> float:
        sd = sites[noise] if noise else 1.0
        return float(energy / sd**2 + law.mode_count * np.log(sd) + constant)

    def drawn_volume() -> tuple[float, float]:
        assert law.covariance is not None
        return Gaussian(law.loc, law.covariance).log_volume()

    found = Conjugate((law,), (law,), log_evidence, objective, obstacle, dependence, mode.converged)
    return replace(found, remainder=drawn_volume) if isinstance(curvature, MatrixFree) else found
