"""Linear programs that find directions along which no row's margin falls."""

from typing import Any

import numpy as np
from scipy import optimize, sparse

from bayesclf._base import Array


def separated_rows(margins: Any) -> Array | None:
    """The largest set of rows with ``margins @ v > 0`` for a v that keeps all others at zero.

    None if the program was not solved within its budget.
    """
    n, size = margins.shape
    cost = np.concatenate([np.zeros(size), -np.ones(n)])
    bounds = [(None, None)] * size + [(0, 1)] * n
    found = _solve(cost, sparse.hstack([-margins, sparse.eye_array(n)]), np.zeros(n), bounds)
    return None if found is None else found[size:] > 0.5


def sparsest_direction(margins: Any, separated: Array, cost: Array) -> Array | None:
    """The v of least weighted L1 norm that separates those rows."""
    size = margins.shape[1]
    both = sparse.hstack([-margins, margins])
    found = _solve(np.tile(cost, 2), both, -1.0 * separated, (0, None))
    return None if found is None else found[:size] - found[size:]


def _solve(cost: Array, matrix: Any, limit: Array, bounds: Any) -> Array | None:
    result = optimize.linprog(cost, matrix, limit, bounds=bounds, options={"time_limit": 10})
    return result.x if result.status == 0 else None
