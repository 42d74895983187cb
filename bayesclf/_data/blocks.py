"""Row blocks, which bound the memory of every pass over the data."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf.errors import UnsupportedError

BLOCK_CELLS = 2_000_000
MOST_CELLS = 500_000_000  # 4 GB of float64


def row_blocks(n_rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices of rows such that a block by ``width`` has at most about ``cells`` entries."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def map_rows(function: Callable[[Matrix], Array], X: Matrix, width: int, axis: int = 0) -> Array:
    """Apply ``function`` to blocks of rows, and join the results along ``axis``."""
    blocks = list(row_blocks(X.shape[0], width))
    if len(blocks) <= 1:
        return function(X)
    first = function(X[blocks[0]])
    result = np.empty((*first.shape[:axis], X.shape[0], *first.shape[axis + 1 :]), first.dtype)
    for rows in blocks:
        result[(slice(None),) * axis + (rows,)] = function(X[rows]) if rows.start else first
    return result


def check_size(cells: float, what: str, remedy: str, most: float = MOST_CELLS) -> None:
    """Refuse an array before it is allocated."""
    if cells > most:
        raise UnsupportedError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB, and the limit is "
            f"{8 * most / 1e9:.1f} GB. {remedy}"
        )


def as_dense(matrix: Matrix) -> Array:
    if not sparse.issparse(matrix):
        return matrix
    what = "The dense matrix that a NumPyro program gets"
    check_size(matrix.shape[0] * matrix.shape[1], what, "Use fewer columns.", most=1e8)
    return matrix.toarray()


def all_finite(cells: Array) -> bool:
    """By one sum where that is finite, which needs no array of flags."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(cells.sum()) or np.isfinite(cells).all())
