"""Reading a program's sites, from runs on two numbers of rows. Importing this loads JAX."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from bayesclf._base import Array
from bayesclf._core.compiled import WithoutScannedSites, at_origin, traced
from bayesclf._core.program import TRACING, pad_rows
from bayesclf._core.sites import class_count, masks, unwrapped
from bayesclf._programs.inputs import Call
from bayesclf._programs.program import UserProgram
from bayesclf._programs.running import Site, Trace, cell_log_prob
from bayesclf._workflow.built_in import SORTED_LABELS
from bayesclf.errors import UnsupportedError, _listing

ROWS_APART = (
    "so it cannot predict new rows. Move steps such as standardising into a Pipeline, and give no "
    "continuous latent site a value per row."
)
_PROBES, _MOST_RUNS = 32, 1024
_TAKEN = "chain", "draw", "row", "class", "feature"


def read_program(
    call: Call, matrix: Array, y: Array, n_classes: int | None = None, codes: Array | None = None
) -> tuple[UserProgram, Trace]:
    """With a trace of shapes alone. It is refused unless it describes ``n_classes``, if given."""
    X, y = call.arrays(matrix), np.maximum(y, 0)
    filled = np.nan_to_num(np.where(np.isnan(matrix), np.fmin.reduce(matrix), matrix))
    whole = X if call.built_in else filled
    trace = _shapes(call, whole, y if codes is None else codes[y], n_classes)
    try:
        longer = _shapes(call, *jax.tree.map(partial(pad_rows, length=len(y) + 1), (whole, y)))
    except (TypeError, ValueError) as error:
        message = f"The model fails on another number of rows, {ROWS_APART} It said: {error}"
        raise UnsupportedError(message) from error
    axes, latent, recorded, rows = {}, {}, [], {}
    for name, site in trace.items():
        if (axis := _row_axis(site, longer.get(name, site))) is not None:
            rows[name] = axis
        if _is_summed(site):
            latent[name] = _values(site, axis)
        if axis is not None and site["type"] == "deterministic":
            recorded.append(name)
        elif axis is not None and (site["is_observed"] or name in latent):
            axes[name] = axis
        elif axis is not None:
            raise UnsupportedError(f"The model's site {name!r} has a value per row, {ROWS_APART}")
    n_classes = class_count(unwrapped(trace["y"]["fn"]))
    codes = None if SORTED_LABELS in trace["y"]["infer"] else codes
    assert call.inputs is not None
    known = {**call.inputs.columns_read()[1], "feature": call.inputs.names}
    dims, coords = _named(trace, rows, known | {"class": range(n_classes if codes is None else 0)})
    probes = jax.tree.map(partial(_probes, varies=len(axes) > len(latent) + 1), X)
    program = UserProgram(
        call, n_classes, codes, axes, latent, tuple(recorded), dims, coords, probes
    )
    if (runs := math.prod(program.counts)) > _MOST_RUNS:
        raise UnsupportedError(
            f"Summing out {_listing(latent)} takes {runs:,} runs of the program, and the limit is "
            f"{_MOST_RUNS:,}. Sum some of them out in the model."
        )
    program.require_whole(matrix)
    return program, trace


def _shapes(call: Call, X: object, y: Array, n_classes: int | None = None) -> Trace:
    """Each site gains a "shape": that of its value, or of an observation's log density."""
    found = {}

    def place(site: Site) -> Array | None:
        if _is_summed(site):
            return np.zeros(site["fn"].shape(site["kwargs"]["sample_shape"]), dtype=int)
        return at_origin(site)

    def inspect(X: object) -> None:
        placed = handlers.substitute(handlers.seed(call, 0), substitute_fn=place)
        with WithoutScannedSites():
            trace = handlers.trace(placed).get_trace(X, y)
        _check_labels(trace.get("y"), len(y), n_classes)
        for name, site in trace.items():
            if site["type"] in ("sample", "deterministic"):
                own = cell_log_prob(site) if site.get("is_observed") else site["value"]
                found[name] = site | {"shape": jnp.shape(own)}

    with TRACING, jax.enable_x64(True):
        traced(inspect, {"X": X})
    return found


def _check_labels(site: Site | None, n_rows: int, n_classes: int | None) -> None:
    if site is None or site["type"] != "sample":
        raise ValueError("The model must observe its labels: numpyro.sample('y', ..., obs=y).")
    offered = class_count(unwrapped(site["fn"]))
    if n_classes not in (None, offered):
        binary = " Only binary classification is supported by a Bernoulli site." * (offered == 2)
        raise ValueError(
            f"The site 'y' describes {offered} classes, but y has {n_classes}.{binary}"
        )
    if site["fn"].shape() not in ((), (1,), (n_rows,)):
        raise ValueError(
            f"The site 'y' has shape {site['fn'].shape()}, which would broadcast against the "
            f"{n_rows} labels. It needs shape ({n_rows},)."
        )


def _is_summed(site: Site) -> bool:
    is_latent = site["type"] == "sample" and not site["is_observed"] and site["name"] != "y"
    return is_latent and site["fn"].support.is_discrete


def _row_axis(site: Site, longer: Site) -> int | None:
    if site["shape"] == longer["shape"]:
        return None
    if np.abs(growth := np.subtract(longer["shape"], site["shape"])).sum() > 1:
        raise ValueError(
            f"The site {site['name']!r} has shape {site['shape']}, in which the rows need one axis "
            "of their own. Check how its arguments broadcast."
        )
    return int(growth.argmax())


def _values(site: Site, axis: int | None) -> tuple[int, tuple[int, ...]]:
    """How many a discrete latent site has, and its shape without the rows."""
    name, shape = site["name"], site["shape"]
    if axis is None:
        raise UnsupportedError(
            f"The site {name!r} is discrete, and has no value per row. Put it in a plate of the "
            "rows, or sum it out of the model."
        )
    if site["scale"] is not None or masks(site["fn"]):
        raise UnsupportedError(
            f"The site {name!r} is summed out, so it takes no mask or scale. Pass sample_weight."
        )
    return class_count(unwrapped(site["fn"]), name), shape[:axis] + shape[axis + 1 :]


def _named(
    trace: Trace, rows: Mapping[str, int], known: Mapping[str, Sequence[object]]
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[object]]]:
    """Axes take their plates' names, and the ``known`` labels of that name where those fit."""
    dims, coords = {}, dict[str, list[object]]()
    for name, site in trace.items():
        shape, event = site["shape"], site["fn"].event_dim if "fn" in site else 0
        plates = {len(shape) - event + own.dim: own for own in site["cond_indep_stack"]}
        if site.get("is_observed") or not (plates or name in rows):
            continue
        axes = []
        for k, size in enumerate(shape):
            own = plates[k].name if k in plates and plates[k].size == size else None
            if k == rows.get(name):
                axes.append(own or "row")
                continue
            fits = len(labels := known.get(own or "", ())) == size
            is_free = (
                own and (fits or own not in _TAKEN) and len(coords.get(own, range(size))) == size
            )
            axes.append(own if own and is_free else f"{name}_dim_{k}")
            coords[axes[-1]] = list(labels if fits else range(size))
        dims[name] = tuple(axes)
    return dims, coords


def _probes(values: Array, varies: bool) -> Array:
    """Quantiles of each column's distinct values, shuffled so that no row is a training row.

    Under ``varies`` even a constant column gets two values, by which to find it at the sites.
    """
    columns, rng = [], np.random.default_rng(0)
    for column in values.reshape(len(values), -1).T:
        distinct = np.unique(column[~np.isnan(column)])
        if len(distinct) < 1 + varies:
            distinct = (distinct[0] if len(distinct) else 0) + np.arange(2)
        places = np.linspace(0, len(distinct) - 1, _PROBES).round().astype(int)
        columns.append(distinct[rng.permutation(places)])
    return np.array(columns, values.dtype).T.reshape(_PROBES, *values.shape[1:])
