"""What a program's values, and not its shapes, say about it. Importing this loads JAX."""

import hashlib
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesclf._base import Array, Sites
from bayesclf._core.compiled import evaluated
from bayesclf._core.sites import masks, unwrapped
from bayesclf._programs.gaps import without_gaps
from bayesclf._programs.program import UserProgram
from bayesclf._programs.running import Trace, cell_log_prob, observed_cells, trace_anywhere
from bayesclf.errors import UnsupportedError


def observed_columns(program: UserProgram) -> dict[str, Array | str]:
    """For each site of x but factors, the column of each of a row's cells. Where the cells are no
    columns as they stand, it is a digest of them."""

    def cells(X: Array) -> dict[str, jax.Array]:
        return observed_cells(program, trace_anywhere(program, X))

    found: dict[str, Array | str] = {}
    if not program.observed:
        return found
    columns = np.empty(0) if program.call.built_in else program.probes.T
    places = {column.tobytes(): j for j, column in enumerate(columns)}
    for name, values in evaluated(cells, {"X": program.probes}).items():
        keys = [own.tobytes() for own in values.reshape(len(values), -1).T.astype(float)]
        if places.keys() >= set(keys):
            found[name] = np.array([places[key] for key in keys])
        else:
            found[name] = hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()
    return found


def described(program: UserProgram, trace: Trace) -> tuple[tuple[str, str], ...]:
    """The data beside the labels whose density is in the evidence, each with its measure.

    A factor with a value per row is taken to be the density of the columns that no site observes.
    """
    assert program.call.inputs is not None
    names, found = program.call.inputs.names, dict[str, str]()
    for name, own in (columns := observed_columns(program)).items():
        law = unwrapped(trace[name]["fn"])
        discrete = "counts given their total" if law.event_shape else "mass"
        parts = [own] if isinstance(own, str) else [names[j] for j in own]
        found |= dict.fromkeys(parts, discrete if law.support.is_discrete else "density")
    if len(columns) < len(program.observed):
        found = dict.fromkeys(names, "density") | found
    for name, site in trace.items():
        is_data = site.get("is_observed") and not isinstance(unwrapped(site["fn"]), dist.Unit)
        if is_data and name not in program.axes:
            found[name] = "site"
    return tuple(found.items())


def require_rows_apart(program: UserProgram, trace: Trace, sums_labels: bool) -> None:
    """Refuse a site without a value per row that depends on what is summed over row by row."""
    sums, by_row = sums_labels or program.latent, {*program.axes, *program.recorded}
    names = [
        k for k, site in trace.items() if k not in by_row and (sums or site.get("is_observed"))
    ]

    def at_both(X: Array) -> list[Sites]:
        return [
            {k: cell_log_prob(own[k]) if "fn" in own[k] else own[k]["value"] for k in names}
            for own in map(partial(trace_anywhere, program, X), (0, 1))
        ]

    first, second = evaluated(at_both, {"X": program.probes}) if names else ({}, {})
    for name in first:
        if not np.allclose(first[name], second[name], 1e-9, 1e-9, equal_nan=True):
            raise UnsupportedError(
                f"The site {name!r} depends on the rows' labels or discrete sites, but has no value "
                "per row, so Bayes' rule cannot use it. Leave out its sum over the rows."
            )


def row_counts(program: UserProgram, trace: Trace, matrix: Array) -> Array | None:
    """How many times the program's own masks and scales count each row, unless that is once."""

    def counts(X: Array) -> jax.Array:
        site = trace_anywhere(program, X)["y"]
        scale = 1.0 if site["scale"] is None else site["scale"]
        return math.prod(masks(site["fn"]), start=jnp.ones(len(site["value"])) * scale)

    if trace["y"]["scale"] is None and not masks(trace["y"]["fn"]):
        return None
    found = evaluated(counts, {"X": without_gaps(program, matrix)["X"]})
    return None if np.all(found == 1) else found
