"""The columns of group effects and smooths, and their products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from bayesclf._base import Array
from bayesclf._linear.terms.base import Slots
from bayesclf._linear.terms.spread import Spread


@dataclass(frozen=True)
class Columns:
    """Sparse columns, in which row i has ``values[i]`` at ``index[i]``, and then ``dense`` ones.

    A term's columns run level by level. Weights are (columns, scores), flattened by rows.
    """

    index: Array
    values: Array
    n_sparse: int
    dense: Array

    @classmethod
    def of(cls, terms: Sequence[Spread], slots: Sequence[Slots], n_rows: int) -> Self:
        """Groups must come first. A new level's values are zero."""
        empty = np.empty((n_rows, 0))
        index, values, dense, start = [empty.astype(int)], [empty], [empty], 0
        for term, (codes, own) in zip(terms, slots, strict=True):
            if codes is None:
                dense.append(own)
                continue
            index.append(start + np.maximum(codes, 0)[:, None] * term.width + np.arange(term.width))
            values.append(own * (codes >= 0)[:, None])
            start += term.count * term.width
        return cls(np.hstack(index), np.hstack(values), start, np.hstack(dense))

    @property
    def size(self) -> int:
        return self.n_sparse + self.dense.shape[1]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        n, width = self.index.shape
        cells = self.values.ravel(), self.index.ravel(), width * np.arange(n + 1)
        return sparse.csr_array(cells, shape=(n, self.n_sparse))

    @cached_property
    def transposed(self) -> sparse.csc_array:
        return self.matrix.T

    def times(self, terms: Sequence[Spread], roots: Sequence[Array]) -> Self:
        """The columns of u, where each draw of a term's weights is its root times u."""
        mixes, scales, left = [np.empty((0, 0))], [np.empty(0)], self.index.shape[1]
        for term, root in zip(terms, roots, strict=True):
            if left > 0:
                mixes.append(root)
            else:
                scales.append(np.full(term.count, root[0, 0]))
            left -= term.width
        values, dense = self.values @ linalg.block_diag(*mixes), self.dense * np.concatenate(scales)
        return replace(self, values=values, dense=dense)

    def beside(self, dense: Array) -> Self:
        return replace(self, dense=np.hstack([self.dense, dense]))

    def scores(self, xs: Array, n_scores: int) -> Array:
        """(..., weights) to (..., scores, rows)."""
        lead, count = xs.shape[:-1], int(np.prod(xs.shape[:-1])) * n_scores
        by_score = xs.reshape(*lead, self.size, n_scores).swapaxes(-1, -2).reshape(count, self.size)
        scores = by_score[:, self.n_sparse :] @ self.dense.T
        if self.n_sparse:
            scores += (self.matrix @ by_score[:, : self.n_sparse].T).T
        return scores.reshape(*lead, n_scores, -1)

    def pull(self, slopes: Array) -> Array:
        """The chain rule: (..., scores, rows) to (..., weights)."""
        flat = slopes.reshape(-1, slopes.shape[-1])
        pulled = flat @ self.dense
        if self.n_sparse:
            pulled = np.hstack([(self.transposed @ flat.T).T, pulled])
        by_score = pulled.reshape(*slopes.shape[:-1], self.size)
        return by_score.swapaxes(-1, -2).reshape(*slopes.shape[:-2], self.size * slopes.shape[-2])

    def gram(self, curvature: Array) -> sparse.csr_array:
        """The chain rule: (rows, scores, scores) to a Hessian."""
        m = curvature.shape[1]
        if m == 1:
            return self._gram(curvature[:, 0, 0])
        total = sparse.csr_array((self.size * m,) * 2)
        for a, b in zip(*np.tril_indices(m), strict=True):
            pair = np.zeros((m, m))
            pair[a, b] = pair[b, a] = 1.0
            total += sparse.kron(self._gram(curvature[:, a, b]), sparse.coo_array(pair), "csr")
        return total

    def _gram(self, weights: Array) -> sparse.csr_array:
        weighted = self.dense * weights[:, None]
        if not self.n_sparse:
            return sparse.csr_array(self.dense.T @ weighted)
        inner = self._by_column @ replace(self, values=self.values * weights[:, None]).matrix
        if not self.dense.size:
            return inner
        mixed = self.transposed @ weighted
        return sparse.block_array(
            [[inner, mixed], [mixed.T, self.dense.T @ weighted]], format="csr"
        )

    @cached_property
    def _by_column(self) -> sparse.csr_array:
        return self.transposed.tocsr()
