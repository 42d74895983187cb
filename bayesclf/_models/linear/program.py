"""The NumPyro program that defines every linear model. Importing this loads JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesclf._models.linear.prior import ColumnPriors
from bayesclf._problems.compiled import weigh
from bayesclf._problems.joint import contrasts
from bayesclf._problems.response import Response
from bayesclf.priors import Jeffreys, Prior


def linear_model(
    X: Any,
    y: Any = None,
    weights: Any = 1.0,
    *,
    response: Response,
    prior: ColumnPriors,
    intercept_prior: Prior | None,
    anchor: Any,
    unit: Any = 1.0,
) -> None:
    """coef ~ prior, intercept ~ its prior, and y ~ response(X coef + intercept).

    The intercept's prior is on the score at x = ``anchor``. ``unit`` multiplies the priors' scales.
    """
    law, rest = _law(prior, prior.loc, unit, response), prior.families[0]
    if rest._hierarchical:  # non-centred, or the sampler would stick in its funnel
        raw = numpyro.sample("coef_raw", law)
        coef = numpyro.deterministic(
            "coef", jnp.where(prior.which == 0, (rest._multipliers(raw.shape) * raw).T, raw.T).T
        )
    else:
        coef = numpyro.sample("coef", law)
    outputs = X @ coef
    if intercept_prior is not None:
        own = ColumnPriors(
            (intercept_prior,), np.array(0), np.array(0), np.array(intercept_prior.scale)
        )
        loc = intercept_prior.loc - anchor @ coef
        outputs += numpyro.sample("intercept", _law(own, loc, unit, response))
    if isinstance(prior.families[0], Jeffreys):
        Z = X if intercept_prior is None else jnp.column_stack([X, jnp.ones(len(X))])
        by_row = jnp.reshape(weights, (-1, 1, 1)) * response.information(outputs)
        fisher = jnp.einsum("ni,nab,nj->iajb", Z, by_row, Z).reshape(
            2 * (Z.shape[1] * by_row.shape[1],)
        )
        numpyro.factor("jeffreys", jnp.log(jnp.diag(jnp.linalg.cholesky(fisher))).sum())
    with weigh(weights):
        response.observe(outputs, y)


def _law(prior: ColumnPriors, loc: Any, unit: Any, response: Response) -> Any:
    """The distribution of coefficients (columns,) or (columns, classes), or of an intercept."""
    if response.n_scores == 1:
        if len(prior.used) == 1:
            return prior.used[0]._distribution(loc, unit * prior.scale).to_event()
        return Coefficients(prior, prior.which, loc, unit * prior.scale, zero_sum=False)
    which, scale = prior.which[..., None], jnp.asarray(unit * prior.scale)[..., None]
    loc = loc[..., None] if prior.which.ndim else loc
    zero_sum = response.n_scores < response.n_classes or not prior.proper.all()
    loc = jnp.broadcast_to(loc, (*prior.which.shape, response.n_classes))
    return Coefficients(prior, which, loc, scale, zero_sum)


class Coefficients(dist.Distribution):
    """Independent coefficients, each of its own family; optionally summing to zero over classes."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012  (NumPyro's own declaration)
    pytree_data_fields = ("loc", "scale")
    pytree_aux_fields = ("prior", "which", "zero_sum")

    def __init__(self, prior: ColumnPriors, which: Any, loc: Any, scale: Any, zero_sum: bool):
        self.prior, self.which, self.zero_sum = prior, which, zero_sum
        self.loc, self.scale = loc, scale
        super().__init__(event_shape=jnp.shape(loc), validate_args=False)

    @property
    def support(self) -> Any:
        base = dist.constraints.zero_sum(1) if self.zero_sum else dist.constraints.real_vector
        return dist.constraints.independent(base, len(self.event_shape) - 1)

    def _free(self, value: Any) -> Any:
        return value @ contrasts(self.event_shape[-1]).T if self.zero_sum else value

    def _parts(self) -> list[tuple[Any, Any]]:
        loc = self._free(self.loc)
        return [
            (self.which == k, self.prior.families[k]._distribution(loc, self.scale))
            for k in np.unique(self.which)
        ]

    def log_prob(self, value: Any) -> Any:
        terms = sum(jnp.where(at, law.log_prob(self._free(value)), 0) for at, law in self._parts())
        return jnp.sum(terms, axis=tuple(range(-len(self.event_shape), 0)))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        free = sum(
            jnp.where(at, law.sample(jax.random.fold_in(key, k), sample_shape), 0)
            for k, (at, law) in enumerate(self._parts())
        )
        return free @ contrasts(self.event_shape[-1]) if self.zero_sum else free
