"""The prior on the gaps between cutpoints. Importing this loads JAX."""

import math

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayesclf._base import Array
from bayesclf._linear.likelihoods.ordinal import centred, log_prior


class Gaps(dist.Distribution):
    """Those between ``size + 1`` sorted Normal draws with sd ``spread``, or flat if that is infinite."""

    support = dist.constraints.independent(dist.constraints.positive, 1)
    pytree_aux_fields = ("spread",)

    def __init__(self, size: int, spread: float) -> None:
        self.spread = spread
        super().__init__(event_shape=(size,), validate_args=False)

    def log_prob(self, value: Array) -> Array:
        return log_prior(centred(value), self.spread)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        if math.isinf(self.spread):
            raise NotImplementedError("Nothing can be drawn from a flat prior.")
        draws = jax.random.normal(key, (*sample_shape, self.event_shape[0] + 1))
        return self.spread * jnp.diff(jnp.sort(draws))
