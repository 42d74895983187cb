"""A continuous target with Normal noise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf.losses import Squared

if TYPE_CHECKING:
    from jax.typing import ArrayLike

NOISE = "noise_scale"
LEAST_ENERGY = 1e-28  # per row: a perfect fit would otherwise have no noise scale at all


@dataclass(frozen=True)
class Continuous(Likelihood):
    """½ (y - f)²: a Normal ``y``. The NumPy methods take the noise to be 1.

    A ``noise`` of None is a parameter σ with density 1/σ, and the unit of every prior's scale.
    That keeps the posterior conjugate, and the MAP is ridge with lambda = 1 / scale².
    """

    noise: "ArrayLike | None" = 1.0
    center: float = 0.0
    unit: float = 1.0  # a known noise is this
    typical_sd: float = 1.0
    loss = Squared()
    n_classes = n_scores = 1

    @property
    def site(self) -> str | None:
        return NOISE if self.noise is None else None

    def sites(self, values: Array, intercept: Array) -> Sites:
        return {NOISE: values[..., 0]} if self.noise is None else {}

    def values(self, sites: Sites) -> Array:
        return sites[NOISE][..., None] if self.noise is None else np.empty(0)

    def targets(self, y: Array) -> Array:
        return (y - self.center) / self.unit

    @property
    def stretch(self) -> float:
        return 1.0 if self.noise is None else self.unit

    def in_user_units(self) -> "Continuous":
        return Continuous(None if self.noise is None else self.unit)

    def value(self, y: Array, scores: Array) -> Array:
        return 0.5 * (scores[..., 0, :] - y) ** 2

    def slope(self, y: Array, scores: Array) -> Array:
        return scores - y

    def curvature(self, y: Array, scores: Array) -> Array:
        return np.ones((len(y), 1, 1))

    def log_mass(self, energy: float, count: float) -> float:
        if self.noise is not None:
            return -energy
        return float(-count / 2 * np.log(self.dispersion(energy, count)))

    def dispersion(self, energy: float, count: float) -> float:
        return 1.0 if self.noise is not None else 2 * (energy / max(count, 1e-9) + LEAST_ENERGY)

    def start(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return np.zeros(1), np.full(int(self.noise is None), -0.5)

    def parameters(self, free: Array) -> tuple[Array, Array, Array]:
        return np.exp(free), free.sum(axis=-1), free.sum(axis=-1)

    def at(self, values: Array) -> "Noisy":
        return Noisy(values if self.noise is None else np.ones(1))

    def held(self, sites: Sites) -> "Continuous":
        """``log_mass`` integrates the noise out."""
        return self

    def prior_unit(self, values: Array) -> Array:
        return values.prod(axis=-1)

    def with_parameters(self) -> tuple[Likelihood, "ArrayLike"]:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        if self.noise is not None:
            return self, 1.0
        noise = numpyro.sample(NOISE, dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.factor("noise_prior", -jnp.log(noise))
        return Continuous(noise), noise

    def observe(self, outputs: Any, y: Any) -> None:
        import numpyro
        import numpyro.distributions as dist

        numpyro.sample("y", dist.Normal(outputs, self.noise), obs=y)


@dataclass(frozen=True)
class Noisy(Continuous):
    """The whole Normal density, at a ``noise`` of shape (..., 1)."""

    noise: Array

    def value(self, y: Array, scores: Array) -> Array:
        return super().value(y, scores) / self.noise**2 + np.log(self.noise * np.sqrt(2 * np.pi))

    def slope(self, y: Array, scores: Array) -> Array:
        return (scores - y) / self.noise[..., None] ** 2

    def curvature(self, y: Array, scores: Array) -> Array:
        return super().curvature(y, scores) / self.noise**2

    def gradients(self, y: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
        total, slope, _ = super().gradients(y, scores, weights)
        return total, slope, (weights.sum() - (slope * (scores - y)) @ weights) / self.noise
