"""log p(y, x) for each row, by running a program once for each value of its discrete sites.

Rows are independent, so one run gives every row the same value. Importing this loads JAX.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers

from bayesclf._base import Array, Sites
from bayesclf._core.compiled import at_origin, log_prob, over_labels
from bayesclf._core.sites import unwrapped
from bayesclf._programs.program import UserProgram
from bayesclf._types import Elements

Site = dict[str, Any]
Trace = dict[str, Site]


def count_rows(X: object) -> int:
    return len(jax.tree.leaves(X)[0])


def at_every_row(program: UserProgram, n_rows: int, cells: "Elements | int" = 0) -> Sites:
    """The latent sites, with these ``cells`` in each row."""
    xp = jnp if isinstance(cells, jax.Array) else np
    cells, values, start = xp.broadcast_to(cells, len(program.counts)), {}, 0
    for name, (_, shape) in program.latent.items():
        own = cells[start : (start := start + math.prod(shape))].reshape(shape)
        values[name] = xp.moveaxis(xp.broadcast_to(own, (n_rows, *shape)), 0, program.axes[name])
    return values


def trace_at(
    program: UserProgram, sites: Sites | None, X: Array, y: Array | None, given: Sites
) -> Trace:
    """With the discrete sites ``given``. Without ``sites``, at parameters that are nothing special."""

    def place(site: Site) -> Array | None:
        if site["type"] != "sample" or site["is_observed"] or site["name"] in given:
            return None
        if sites is None:
            return at_origin(site, spread=0.7)
        if site["name"] not in sites:  # it would be drawn from its prior without a word
            raise ValueError(f"The site {site['name']!r} was not in the model that was fitted.")
        return sites[site["name"]]

    placed = handlers.substitute(handlers.substitute(program.call, given), substitute_fn=place)
    with handlers.block():
        return handlers.trace(handlers.seed(placed, 0)).get_trace(X, y)


def trace_anywhere(program: UserProgram, X: Array, value: int = 0) -> Trace:
    """With that one ``value`` at the labels and at every latent site."""
    n = count_rows(X)
    return trace_at(program, None, X, np.full(n, value), at_every_row(program, n, value))


def cell_log_prob(site: Site) -> jax.Array:
    """The site's log density, before the sums that ``to_event`` asks for."""
    inner, value, kept = unwrapped(law := site["fn"]), site["value"], True

    def by_cell(values: Elements, law: dist.Distribution) -> jax.Array:
        return jnp.reshape(values, jnp.shape(values) + (1,) * (law.event_dim - inner.event_dim))

    while law is not inner:
        if isinstance(law, dist.MaskedDistribution):
            kept = kept & by_cell(law._mask, law)
        law = law.base_dist
    if kept is not True:  # or a hidden value outside the support would spoil the gradient
        whole = jnp.reshape(kept, jnp.shape(kept) + (1,) * inner.event_dim)
        value = jnp.where(whole, value, inner.support.feasible_like(value))
    cells, outer = log_prob(inner, value), site["fn"].shape()
    cells = jnp.where(kept, cells, jnp.zeros(outer[: len(outer) - inner.event_dim]))
    return cells if site["scale"] is None else cells * by_cell(site["scale"], site["fn"])


def observed_cells(program: UserProgram, trace: Trace) -> dict[str, jax.Array]:
    """The values at the sites of x, but for factors, with the rows first."""
    found = {}
    for name in program.observed:
        if not isinstance(law := unwrapped(trace[name]["fn"]), dist.Unit):
            shape = cell_log_prob(trace[name]).shape + law.event_shape
            whole = jnp.broadcast_to(trace[name]["value"], shape)
            found[name] = jnp.moveaxis(whole, program.axes[name], 0)
    return found


def _by_row(program: UserProgram, trace: Trace, present: Sites) -> jax.Array:
    """``present`` marks the cells that are no gap, for any site that has one."""
    total = jnp.zeros(())
    for name, axis in program.axes.items():
        if name in program.observed and not program.counts_x:
            continue
        cells = jnp.moveaxis(cell_log_prob(trace[name]), axis, 0)
        cells = jnp.where(present[name], cells, 0.0) if name in present else cells
        total += cells.reshape(len(cells), -1).sum(axis=1)
    return total


def log_joint(
    program: UserProgram,
    sites: Sites | None,
    X: Array,
    present: Sites,
    y: Array | None = None,
    *,
    as_fitted: bool = False,
    hides_labels: bool = False,
) -> jax.Array:
    """(classes, rows), or (1, rows) at the labels ``y``.

    The masks and scales of the site "y" count only ``as_fitted``. ``hides_labels`` passes None as
    the program's argument, and sets only the site.
    """
    n, is_traced = count_rows(X), isinstance(jax.tree.leaves(X)[0], jax.core.Tracer)

    def each(function: Callable[[Array], jax.Array], values: Array) -> jax.Array:
        """A program that needs the values of X gets those of the discrete sites too."""
        return jax.vmap(function)(values) if is_traced else jnp.stack([*map(function, values)])

    def at_labels(y: Array) -> jax.Array:
        def at_cells(cells: "Elements | int") -> jax.Array:
            given = at_every_row(program, n, cells) | {"y": y}
            trace = trace_at(program, sites, X, None if hides_labels else y, given)
            if not as_fitted:
                trace["y"] = trace["y"] | {"fn": unwrapped(trace["y"]["fn"]), "scale": None}
            return _by_row(program, trace, present)

        if not program.latent:
            return at_cells(0)
        return jax.nn.logsumexp(each(at_cells, np.array([*np.ndindex(*program.counts)])), axis=0)

    if y is not None:
        return at_labels(y)[None]
    return each(at_labels, np.broadcast_to(program.labels[:, None], (program.n_classes, n)))


def log_prior(program: UserProgram, X: Array, draws: Sites) -> Sites:
    def one(sites: Sites) -> Sites:
        given = at_every_row(program, n := count_rows(X))
        return {
            name: cell_log_prob(site).sum()
            for name, site in trace_at(program, sites, X, np.zeros(n, dtype=int), given).items()
            if site["type"] == "sample" and name not in program.axes
            if not site["is_observed"] or site["infer"].get("is_auxiliary")
        }

    return jax.lax.map(one, draws)


def fitted(
    program: UserProgram, sums_labels: bool, X: Array, y: Array, weights: Array, present: Sites
) -> None:
    """The program with one factor, "y", in place of its rows' sites. A ``y`` of -1 is no label."""
    sums = sums_labels or bool(program.latent)
    hidden = [*program.axes, *(program.recorded if sums else ())]
    with handlers.block(hide=hidden), handlers.trace() as trace:
        handlers.substitute(program.call, at_every_row(program, len(y)))(X, y * (y >= 0))
    sites = {name: site["value"] for name, site in trace.items()}
    if sums_labels:
        logs = log_joint(program, sites, X, present, as_fitted=True)
        logs = over_labels(logs, program.labels, y)
    elif sums:
        logs = log_joint(program, sites, X, present, y, as_fitted=True)[0]
    else:
        logs = _by_row(program, trace, present)
    numpyro.factor("y", weights @ logs)
