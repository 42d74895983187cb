"""The NumPyro program that defines every linear model. Importing this loads JAX."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._core.compiled import weigh
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import contrasts
from bayesclf._linear.prior import ColumnPriors
from bayesclf._linear.terms.base import Slots, Terms
from bayesclf._linear.terms.spread import LKJ, Spread
from bayesclf.errors import UnsupportedError
from bayesclf.priors import Jeffreys, Normal, Prior

Blocks = Sequence[tuple[Array, dist.Distribution]]  # coefficients that have a joint prior


def linear_model(
    X: Any,
    y: Any = None,
    weights: Any = 1.0,
    offset: ArrayLike | None = None,
    slots: Sequence[Slots] = (),
    *,
    likelihood: Likelihood,
    prior: ColumnPriors,
    intercept_prior: Prior | None,
    anchor: Any,
    origin: ArrayLike | None = None,
    spreads: Sequence[Spread] = (),
    tied: Callable[[ArrayLike], Blocks] | None = None,
) -> None:
    """coef ~ prior, intercept ~ its prior, and y ~ likelihood(X coef + intercept + offset + the
    share of each term that has one of the ``spreads``, and these ``slots``).

    The intercept's prior is on the score at x = ``anchor``. The likelihood's own parameters may set
    the unit of the priors' scales, and are stated for x = ``origin``, or else zero.
    """
    shares = [_share(*pair, likelihood) for pair in zip(spreads, slots, strict=True)]
    likelihood, unit = likelihood.with_parameters()
    blocks = tied(unit) if tied else _tied(sparse.eye_array(len(prior.family)), prior, unit)
    law, default_prior = _law(prior, prior.loc, unit, likelihood, blocks), prior.families[0]
    if default_prior._hierarchical:  # non-centred, or the sampler would stick in its funnel
        raw = numpyro.sample("coef_raw", law)
        coef = numpyro.deterministic(
            "coef",
            jnp.where(prior.family == 0, (default_prior._multipliers(raw.shape) * raw).T, raw.T).T,
        )
    else:
        coef = numpyro.sample("coef", law)
    outputs = sum(shares if offset is None else [offset, *shares], X @ coef)
    intercept = jnp.zeros(())
    if intercept_prior is not None:
        own = ColumnPriors(
            (intercept_prior,), np.array(0), np.array(0), np.array(intercept_prior.scale)
        )
        loc = intercept_prior.loc - anchor @ coef
        outputs += (intercept := numpyro.sample("intercept", _law(own, loc, unit, likelihood)))
    likelihood.record(intercept if origin is None else intercept + origin @ coef)
    if isinstance(prior.families[0], Jeffreys):
        Z = X if intercept_prior is None else jnp.column_stack([X, jnp.ones(len(X))])
        by_row = jnp.reshape(weights, (-1, 1, 1)) * likelihood.information(outputs)
        fisher = jnp.einsum("ni,nab,nj->iajb", Z, by_row, Z).reshape(
            2 * (Z.shape[1] * by_row.shape[1],)
        )
        numpyro.factor("jeffreys", jnp.log(jnp.diag(jnp.linalg.cholesky(fisher))).sum())
    with weigh(weights):
        likelihood.observe(outputs, y)


def _share(spread: Spread, slots: Slots, likelihood: Likelihood) -> jax.Array:
    """Its weights are not centred. With many classes, each sums to zero over them."""
    (codes, values), first, k = slots, spread.sites[0], likelihood.basis.shape[1]
    is_centred = spread.centring is not None
    names = [f"centred_{name}" if is_centred else name for name in spread.sd_sites]
    scales = spread.prior_scales / spread.units
    sds = [numpyro.sample(s, dist.HalfNormal(v)) for s, v in zip(names, scales, strict=True)]
    lower = jnp.eye(spread.width)
    if spread.correlation_sites:
        lower = numpyro.sample(f"cholesky({first})", dist.LKJCholesky(spread.width, LKJ))
    root = spread.mix * spread.units @ (jnp.stack(sds)[:, None] * lower)
    shown = jnp.linalg.norm(root, axis=1)
    if is_centred:
        for name, sd in zip(spread.sd_sites, shown, strict=True):
            numpyro.deterministic(name, sd)
    for (i, j), name in spread.correlation_sites.items():
        numpyro.deterministic(name, root[i] @ root[j] / (shown[i] * shown[j]))
    basis = contrasts(k) if k > 1 else np.ones((1, 1))
    shape = spread.count, spread.width, len(basis)
    effects = root @ numpyro.sample(f"raw({first})", dist.Normal().expand(shape).to_event()) @ basis
    for at, name in enumerate(spread.sites):
        numpyro.deterministic(name, effects[:, at] if k > 1 else effects[:, at, 0])
    share = values @ effects[:, 0] if codes is None else (values[..., None] * effects[codes]).sum(1)
    return share if k > 1 else share[:, 0]


def of_coefficients(
    terms: Terms,
    likelihood: Likelihood,
    prior: ColumnPriors,
    intercept: Prior | None,
    anchor: Array,
    spreads: Sequence[Spread],
) -> Callable[..., None]:
    """The program on the terms' features, from a ``prior`` and an ``anchor`` for their weights."""
    source = np.concatenate([np.arange(at.start, at.start + term.width) for term, at in terms])
    for term, at in terms:
        if term.contrasts is not None and not isinstance(
            prior.families[prior.family[at.start]], Normal
        ):
            raise UnsupportedError(
                "A term whose coefficients are tied has a program only under a Normal."
            )
    return partial(
        linear_model,
        likelihood=likelihood,
        prior=ColumnPriors(
            prior.families, prior.family[source], prior.loc[source], prior.scale[source]
        ),
        intercept_prior=intercept,
        anchor=terms.features_of(anchor),
        spreads=spreads,
        tied=partial(_tied, terms.contrasts(), prior),
    )


def _tied(contrasts: Matrix, prior: ColumnPriors, unit: ArrayLike) -> Blocks:
    """The joint Normal of the coefficients that are no single weight with a prior of its own."""
    contrasts = sparse.csr_array(contrasts @ sparse.diags_array(1.0 * prior.proper))
    contrasts.eliminate_zeros()
    is_alone = (contrasts != 0).sum(axis=0) <= 1
    is_mixed = ((contrasts != 0).sum(axis=1) > 1) | (abs(contrasts) @ ~is_alone > 0)
    is_mixed |= (contrasts.sum(axis=1) != 1) & (abs(contrasts).sum(axis=1) > 0)
    if prior.shared is not None:
        is_mixed |= abs(contrasts) @ (prior.family == 0) > 0
    if not len(at := np.flatnonzero(is_mixed)):
        return ()
    own, scale = contrasts[at], unit * jnp.asarray(prior.scale)
    roots = [own[:, ~is_alone].toarray() * scale[~is_alone]]
    if prior.shared is not None:
        roots.append(unit * _times(own, prior.shared))
    cells = sparse.coo_array(own[:, is_alone])
    variances = _times(cells.power(2), scale[is_alone, None] ** 2)[:, 0]
    if len(np.unique(cells.row)) == len(at):
        root = jnp.hstack([*roots, np.zeros((len(at), 1))])
        return [(at, dist.LowRankMultivariateNormal(np.zeros(len(at)), root, variances))]
    lone = np.eye(len(at))[:, cells.row] * cells.data * scale[is_alone][cells.col]
    upper = jnp.linalg.qr(jnp.hstack([*roots, lone]).T).R
    lower = upper.T * jnp.sign(upper.diagonal())
    return [(at, dist.MultivariateNormal(np.zeros(len(at)), scale_tril=lower))]


def _times(matrix: Matrix, values: ArrayLike) -> jax.Array:
    cells = sparse.coo_array(matrix)
    products = cells.data[:, None] * jnp.asarray(values)[cells.col]
    return jax.ops.segment_sum(products, cells.row, matrix.shape[0])


def _law(
    prior: ColumnPriors,
    loc: ArrayLike,
    unit: ArrayLike,
    likelihood: Likelihood,
    blocks: Blocks = (),
) -> dist.Distribution:
    """The distribution of coefficients (columns,) or (columns, classes), or of an intercept."""
    if likelihood.n_scores == 1:
        if len(prior.used) == 1 and not blocks:
            return prior.used[0]._distribution(loc, unit * prior.scale).to_event()
        return Coefficients(prior, prior.family, loc, unit * prior.scale, None, blocks)
    family_of, scale = prior.family[..., None], jnp.asarray(unit * prior.scale)[..., None]
    loc = jnp.asarray(loc)[..., None] if prior.family.ndim else loc
    has_contrasts = likelihood.n_scores < likelihood.n_classes
    zero_sum = has_contrasts or not prior.proper.all()
    loc = jnp.broadcast_to(loc, (*prior.family.shape, likelihood.n_classes))
    basis = likelihood.basis if has_contrasts else contrasts(likelihood.n_classes)
    return Coefficients(prior, family_of, loc, scale, basis if zero_sum else None, blocks)


class Coefficients(dist.Distribution):
    """Each of its own family, or in a block with a joint law. Given a ``basis``, those laws are of its
    contrasts, and the coefficients sum to zero over the classes."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012  (NumPyro's own declaration)
    pytree_data_fields = ("loc", "scale", "laws", "basis")
    pytree_aux_fields = ("prior", "family", "places")

    def __init__(
        self,
        prior: ColumnPriors,
        family_of: ArrayLike,
        loc: ArrayLike,
        scale: ArrayLike,
        basis: ArrayLike | None,
        blocks: Blocks,
    ):
        self.places, self.laws = [at for at, _ in blocks], [law for _, law in blocks]
        self.prior, self.family, self.basis = prior, np.array(family_of), basis
        for at in self.places:
            self.family[at] = -1
        self.loc, self.scale = loc, scale
        super().__init__(event_shape=jnp.shape(loc), validate_args=False)

    @property
    def support(self) -> Any:
        base = dist.constraints.real_vector if self.basis is None else dist.constraints.zero_sum(1)
        return dist.constraints.independent(base, len(self.event_shape) - 1)

    def _free(self, value: Any) -> Any:
        return value if self.basis is None else value @ jnp.linalg.pinv(self.basis)

    def _parts(self) -> list[tuple[Any, Any]]:
        loc = self._free(self.loc)
        return [
            (self.family == k, self.prior.families[k]._distribution(loc, self.scale))
            for k in np.unique(self.family[self.family >= 0])
        ]

    def log_prob(self, value: Any) -> Any:
        free, axes = self._free(value), len(self.event_shape)
        terms = sum((jnp.where(at, law.log_prob(free), 0) for at, law in self._parts()), 0 * free)
        total = jnp.sum(terms, axis=tuple(range(-axes, 0)))
        for at, law in zip(self.places, self.laws, strict=True):
            by_score = free[..., None, :] if axes == 1 else free.swapaxes(-1, -2)
            total += law.log_prob(by_score[..., at]).sum(axis=-1)
        return total

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        free = jnp.zeros((*sample_shape, *jnp.shape(self._free(self.loc))))
        keys = iter(jax.random.split(key, len(self.prior.families) + len(self.laws)))
        for at, law in self._parts():
            free += jnp.where(at, law.sample(next(keys), sample_shape), 0)
        for at, law in zip(self.places, self.laws, strict=True):
            if len(self.event_shape) == 1:
                free = free.at[..., at].set(law.sample(next(keys), sample_shape))
            else:
                drawn = law.sample(next(keys), (*sample_shape, free.shape[-1]))
                free = free.at[..., at, :].set(drawn.swapaxes(-1, -2))
        return free if self.basis is None else free @ self.basis
