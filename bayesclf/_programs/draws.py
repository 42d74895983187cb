"""A program's log joint under many draws, compiled, with its indices checked. This loads JAX."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from bayesclf._base import Array, Sites
from bayesclf._core.compiled import evaluated, traced
from bayesclf._core.program import TRACING, padded_length
from bayesclf._programs.gaps import without_gaps
from bayesclf._programs.program import UserProgram
from bayesclf._programs.running import count_rows, log_joint, trace_anywhere
from bayesclf._tables.blocks import BLOCK_CELLS

CODES = "Group codes must run from 0 to one less than the number of groups in the model."


def checked(program: UserProgram, sites: Sites, matrix: Array) -> Array:
    """log p(y, x), (draws, rows, classes)."""
    logs, is_outside = unchecked(program, sites, data := without_gaps(program, matrix))
    if is_outside and (np.isnan(logs).any() or not _may_fill(program, data["X"])):
        raise ValueError(f"The model indexes an array out of range for some rows. {CODES}")
    if np.isnan(logs).any():
        raise ValueError("The model gives NaN probabilities for some rows.")
    return logs


def unchecked(program: UserProgram, sites: Sites, data: dict[str, object]) -> tuple[Array, bool]:
    """The same, and whether an index is out of range."""
    sites = {name: values for name, values in sites.items() if name not in program.recorded}
    evaluate = partial(
        evaluated, data=data, kept=program.kept("draws"), around=_with_check, draws=sites
    )
    try:
        return evaluate(partial(_at_draws, program, not program.observed))
    except (AttributeError, KeyError, TypeError, ValueError):  # it cannot run without labels
        return evaluate(partial(_at_draws, program, False))


def _at_draws(
    program: UserProgram, hides_labels: bool, X: Array, present: Sites, draws: Sites
) -> jax.Array:
    def one(sites: Sites) -> jax.Array:
        return log_joint(program, sites, X, present, hides_labels=hides_labels).T

    count, (n, width) = count_rows(draws), jax.tree.leaves(X)[0].shape
    most = max(1, 4 * BLOCK_CELLS // (n * program.n_classes * program.cost(width)))
    batch = max(size for size in range(1, min(most, count) + 1) if count % size == 0)
    return jax.lax.map(one, draws, batch_size=batch)


def _with_check(
    run: Callable[[dict[str, Sites]], Array], named: dict[str, Sites]
) -> tuple[Array, jax.Array]:
    """The check numbers its errors afresh on every trace, so its code would never be shared."""
    first = named | {"draws": {name: values[:1] for name, values in named["draws"].items()}}
    error = checkify.checkify(run, checkify.index_checks)(first)[0]
    flags = [jnp.any(leaf) for leaf in jax.tree.leaves(error) if jax.typeof(leaf).dtype == bool]
    return run(named), jnp.any(jnp.array(flags))


def _may_fill(program: UserProgram, X: object) -> bool:
    """Whether any index has mode="fill"."""

    def run(X: Array) -> None:
        trace_anywhere(program, X)

    with TRACING, jax.enable_x64(True):
        function, data = traced(run, {"X": X})
        return "FILL_OR_DROP" in str(jax.make_jaxpr(function)(**data))


def wrapped_code(
    program: UserProgram, sites: Sites, row: Array, column: int, low: float, high: float
) -> float | None:
    """The code that this row's is silently taken for, where it is outside ``low`` to ``high``.

    JAX counts a negative index from the end, and clamps a large one. Either shows as a step
    function that repeats another code's answer.
    """
    value = row[column]
    sizes = np.unique([n for own in sites.values() for n in own.shape[1:]])
    others = value + sizes if value < low else np.append(sizes + low - 1, high)
    others = others[(others >= low) & (others != value)]
    probes = np.tile(row, (padded_length(len(others) + 3), 1))
    probes[: len(others) + 3, column] = [value, value + np.copysign(0.25, value), low, *others]
    logs, is_outside = unchecked(program, sites, without_gaps(program, probes))
    is_same = np.all(logs[0, 1 : len(others) + 3] == logs[0, 0], axis=1)
    is_index = is_same[0] and (not is_same[1] if value < low else is_outside)
    return float(others[is_same[2:].argmax()]) if is_index and is_same[2:].any() else None
