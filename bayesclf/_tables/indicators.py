"""Finding the columns of a design that code one categorical variable."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._tables.blocks import row_blocks, width_of
from bayesclf._tables.design import Design

_FEWEST = 50  # columns; fewer are not worth setting apart


@dataclass(frozen=True)
class Indicators:
    """Neighbouring columns that equal ``levels.T + shift``, with at most one entry in a row."""

    start: int
    levels: Matrix  # (columns, rows), sparse
    shift: Array
    other_columns: Array
    others: Design

    @classmethod
    def find(cls, design: Design) -> "Indicators | None":
        """The longest such run. It never takes the last column, which may be the intercept."""
        matrix, (n, q) = design.matrix, design.shape
        if q <= _FEWEST:
            return None
        base = matrix.min(axis=0) if design.shift is None else np.zeros(q)
        rival = np.full(q, -1)  # the nearest earlier column that shares a row with each
        for rows in [slice(0, 20), *row_blocks(n, width_of(matrix))]:
            cells = sparse.csr_array(matrix[rows] > base if design.shift is None else matrix[rows])
            cells.sort_indices()
            follows = np.ones(cells.nnz + 1, dtype=bool)
            follows[cells.indptr] = False
            later = np.flatnonzero(follows)
            np.maximum.at(rival, cells.indices[later], cells.indices[later - 1].astype(int))
            lengths = np.arange(q - 1) - np.maximum.accumulate(rival[:-1])
            if lengths.max() < _FEWEST:
                return None
        stop = int(lengths.argmax()) + 1
        run = slice(stop - int(lengths.max()), stop)
        others = np.delete(np.arange(q), run)
        rest = design.columns(others)
        if design.shift is None:
            return cls(
                run.start, sparse.csr_array((matrix[:, run] - base[run]).T), base[run], others, rest
            )
        if n * len(others) <= 10 * (rest.matrix.nnz + n):
            rest = Design(np.asfortranarray(rest.dense()))
        return cls(run.start, sparse.csr_array(matrix[:, run].T), design.shift[run], others, rest)

    @property
    def run(self) -> slice:
        return slice(self.start, self.start + len(self.shift))
