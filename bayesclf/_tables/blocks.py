"""Row blocks, which bound the memory of every pass over the data."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from bayesclf._base import Array, Matrix, Sites, T
from bayesclf.errors import UnsupportedError

BLOCK_CELLS = 2_000_000
CACHED_CELLS = 100_000  # what stays in a core's own cache
MOST_CELLS = 500_000_000  # 4 GB of float64
_ONE_POOL = threading.Lock()  # so that two calls cannot each restore the other's limit


def row_blocks(n_rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices of rows such that a block by ``width`` has at most about ``cells`` entries."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def threaded(function: Callable[[slice], T], blocks: Iterable[slice]) -> list[T]:
    """``function`` of each block, on BLAS's share of the cores: so on one in a parallel search.

    It is for work that NumPy and SciPy do on one core. BLAS keeps to one thread meanwhile.
    """
    blocks = list(blocks)
    if len(blocks) < 4 or not _ONE_POOL.acquire(blocking=False):
        return [function(block) for block in blocks]
    try:
        n_threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
        if n_threads == 1:
            return [function(block) for block in blocks]
        context = copy_context()  # which holds np.errstate
        with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
            return list(pool.map(lambda block: context.copy().run(function, block), blocks))
    finally:
        _ONE_POOL.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def width_of(X: Matrix) -> int:
    """Stored cells per row."""
    return X.nnz // max(1, X.shape[0]) + 1 if sparse.issparse(X) else X.shape[1]


def sparse_blocks(X: Matrix) -> list[slice]:
    """Blocks large enough that a result per column costs little beside one."""
    n, d = X.shape
    return list(row_blocks(n, width_of(X), cells=max(BLOCK_CELLS // 2, 10 * d)))


def row_view(X: Matrix, rows: slice) -> Matrix:
    """``X[rows]``, without the copy that SciPy would make."""
    if not sparse.issparse(X):
        return X[rows]
    if (rows.start, rows.stop) == (0, X.shape[0]):
        return X
    ends = X.indptr[rows.start : rows.stop + 1]
    view = sparse.csr_array((len(ends) - 1, X.shape[1]))
    cells = slice(ends[0], ends[-1])
    view.data, view.indices, view.indptr = X.data[cells], X.indices[cells], ends - ends[0]
    return view


def recentred(X: Matrix, origin: Array) -> Matrix:
    """A sparse ``X - origin``, for an origin that is zero but in a few, nearly full, columns."""
    if not origin.any():
        return X
    return sparse.csr_array(
        X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    )


def with_data(X: Matrix, data: Array) -> Matrix:
    """A sparse matrix with other values in the same cells."""
    other = copy.copy(X)
    other.data = data
    return other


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


def map_sites(function: Callable[[slice], Sites], count: int, width: int) -> Sites:
    """Apply ``function`` to blocks of ``count`` draws, and join each site's results."""
    sites: Sites = {}
    for block in row_blocks(count, width):
        for name, values in function(block).items():
            if not block.start:
                sites[name] = np.empty((count, *values.shape[1:]), values.dtype)
            sites[name][block] = values
    return sites


def check_size(cells: float, what: str, remedy: str, most: float = MOST_CELLS) -> None:
    """Refuse an array before it is allocated."""
    if cells > most:
        raise UnsupportedError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB, and the limit is "
            f"{8 * most / 1e9:.1f} GB. {remedy}"
        )


def check_classes(cells: float, what: str, remedy: str = "") -> None:
    """Refuse working memory that grows with the classes, and that few machines would have."""
    advice = "Check that y holds classes and not identifiers, or merge the rare ones."
    check_size(cells, what, remedy or advice, most=8 * MOST_CELLS)


def as_dense(matrix: Matrix) -> Array:
    if not sparse.issparse(matrix):
        return matrix
    what = f"This model needs dense rows, and {matrix.shape[0]:,} by {matrix.shape[1]:,} of them"
    check_size(matrix.shape[0] * matrix.shape[1], what, "Use fewer columns.", most=1e8)
    return matrix.toarray()


def all_finite(cells: Array) -> bool:
    """By one sum where that is finite, which needs no array of flags."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(cells.sum()) or np.isfinite(cells).all())
