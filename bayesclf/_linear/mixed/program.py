"""The NumPyro program of groups' effects and smooths. Importing this loads JAX."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from bayesclf._base import Array
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.terms.scaled import LKJ, Group, ScaledTerm


def mixed_model(
    X: Array,
    y: Array | None = None,
    weights: ArrayLike = 1.0,
    *,
    offset: Array,
    slots: Sequence[tuple[Array | None, Array]],
    fixed: Callable[..., None],
    terms: Sequence[ScaledTerm],
    n_outputs: int,
    unit: float,
) -> None:
    """Each term adds its share to the offset of the ``fixed`` part's program."""
    basis = contrasts(n_outputs) if n_outputs > 1 else jnp.ones((1, 1))
    total = jnp.asarray(offset)[:, None]
    for term, (codes, values) in zip(terms, slots, strict=True):
        effects = term_weights(term, basis, unit)
        if codes is None:
            total += values @ effects[:, 0]
        else:
            total += jnp.einsum("nk,nkc->nc", values, effects[codes])
    fixed(X, y, weights, total if n_outputs > 1 else total[:, 0])


def term_weights(term: ScaledTerm, basis: ArrayLike, unit: float) -> jax.Array:
    """(count, width, outputs), not centred. With many classes, each sums to zero over them."""
    scales, first = unit * term.prior_scales / term.units, term.sites[0]
    is_centred = isinstance(term, Group) and term.centring is not None
    names = [f"centred_{name}" for name in term.sd_sites] if is_centred else term.sd_sites
    sds = jnp.stack(
        [numpyro.sample(s, dist.HalfNormal(v)) for s, v in zip(names, scales, strict=True)]
    )
    lower = jnp.eye(term.width)
    if term.correlation_sites:
        lower = numpyro.sample(f"cholesky({first})", dist.LKJCholesky(term.width, LKJ))
    root = term.mix * term.units @ (sds[:, None] * lower)
    sds = jnp.linalg.norm(root, axis=1)
    for name, sd in zip(term.sd_sites, sds, strict=True):
        if is_centred:
            numpyro.deterministic(name, sd)
    for (i, j), name in term.correlation_sites.items():
        numpyro.deterministic(name, root[i] @ root[j] / (sds[i] * sds[j]))
    shape = term.count, term.width, jnp.shape(basis)[0]
    raw = numpyro.sample(f"raw({first})", dist.Normal().expand(shape).to_event())
    effects = root @ raw @ basis
    for k, name in enumerate(term.sites):
        numpyro.deterministic(name, effects[:, k] if effects.shape[2] > 1 else effects[:, k, 0])
    return effects
