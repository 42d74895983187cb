"""The whole generative model, with its learned scales as sites. Importing this loads JAX."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayesclf._linear.models.model import Model
from bayesclf._linear.terms.base import HEAVY


def with_drawn_scales(model: Model) -> Model:
    """Sample the common "scale", then each term's and each weight's factor on its square.

    Their sites are named for the term's first weight.
    """
    if not model.learns_scale:
        return model
    common = numpyro.sample("scale", model.hyperprior.law(model.scales.score_sd))
    if model.scales.multipliers is None:
        return model.with_scales(common, None)
    parts = []
    for term, _ in model.terms:
        square, kinds = jnp.ones(term.size), {"term_variance": (), "own_variances": (term.size,)}
        for (kind, shape), tail in zip(kinds.items(), term.tails, strict=True):
            if tail is not None and term.prior is None and term.size:
                law = dist.InverseGamma(tail.df / 2, tail.rate).expand(shape).to_event()
                square *= numpyro.sample(f"{kind}[{term.weight_names(model.encoded)[0]}]", law)
        parts.append(jnp.sqrt(square))
    if (directions := model.scales.directions) is not None:
        law = dist.InverseGamma(HEAVY.df / 2, HEAVY.rate).expand(directions.shape).to_event()
        directions = model.scales.typical_direction * jnp.sqrt(
            numpyro.sample("direction_variances", law)
        )
    return model.with_scales(common, jnp.concatenate(parts), directions)
