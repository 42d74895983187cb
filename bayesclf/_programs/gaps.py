"""Leaving a row's missing cells out of its likelihood. Importing this loads JAX.

The gaps are filled with each of the probes in turn. An observed cell that changes is missing, and
without those cells nothing else may change.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.compiled import evaluated
from bayesclf._core.program import pad_rows, padded_length
from bayesclf._core.sites import unwrapped
from bayesclf._programs.program import UserProgram
from bayesclf._programs.running import log_joint, observed_cells, trace_anywhere
from bayesclf._tables.blocks import row_blocks
from bayesclf.errors import _listing


def without_gaps(program: UserProgram, matrix: Array) -> dict[str, object]:
    """The program's ``X``, with stand-ins at the gaps, and the cells ``present`` at each site."""
    gaps, probes, present = np.isnan(matrix), program.probes, Sites()
    if program.call.built_in or not gaps.any():
        return {"X": program.call.arrays(matrix), "present": present}
    rows, width = np.flatnonzero(gaps.any(axis=1)), matrix.shape[1]
    for block in row_blocks(len(rows), len(probes) * program.n_classes * program.cost(width)):
        at = pad_rows(rows[block], padded_length(block.stop - block.start))
        trials = np.where(gaps[at], probes[:, None], matrix[at]).reshape(-1, width)
        found, logs = evaluated(partial(_tried, program), {"X": trials}, program.kept("gaps"))
        is_same = np.isclose(logs, logs[:, :1], 1e-9, 1e-9, equal_nan=True).all(axis=(0, 1))
        if not is_same.all():
            assert program.call.inputs is not None
            names = np.array(program.call.inputs.names)[min(gaps[at[~is_same]], key=np.sum)]
            raise ValueError(
                f"A row has missing values (NaN) in {_listing(names)}, which the program cannot "
                "leave out. That needs a site with a density for each cell, such as a Normal but not "
                "a MultivariateNormal, and no other use of the value. Fill or drop them."
            )
        for name, own in found.items():
            present.setdefault(name, np.ones((len(matrix), *own.shape[1:]), bool))[at] = own
    return {"X": np.where(gaps, probes.min(axis=0), matrix), "present": present}


def _tried(program: UserProgram, X: Array) -> tuple[Sites, jax.Array]:
    """The cells that no probe changes, and the log joint (classes, probes, rows) of those."""
    trace, count, present = trace_anywhere(program, X), len(program.probes), {}
    for name, cells in observed_cells(program, trace).items():
        cells = cells.reshape(count, -1, *cells.shape[1:])
        is_same = jnp.isclose(cells, cells[0], 1e-12, 0.0, equal_nan=True).all(axis=0)
        present[name] = is_same.any(tuple(range(-unwrapped(trace[name]["fn"]).event_dim, 0)))
    repeated = {name: jnp.concatenate([own] * count) for name, own in present.items()}
    return present, log_joint(program, None, X, repeated).reshape(program.n_classes, count, -1)
