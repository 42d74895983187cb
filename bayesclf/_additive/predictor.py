"""A fitted additive model. Its weights mean little one by one, so it reports contrasts of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.predictors.classes import Classes
from bayesclf._linear.terms.base import Terms
from bayesclf._tables.blocks import as_dense, row_blocks, width_of
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.moments import quantiles


@dataclass(frozen=True)
class Contrasts:
    """A coefficient is the change in the score from one change in a typical row, and the intercept
    is that row's score."""

    labels: tuple[str, ...]
    changes: Matrix  # in the terms' columns, (coefficients, weights)
    typical: Array  # that row's columns

    @classmethod
    def of(cls, terms: Terms, encoder: Encoder, X: Matrix, weights: Array) -> Self:
        """Numbers go from their lower quartile to their upper, and factors from their first level."""
        labels, typical, spans = list(encoder.names), np.zeros(X.shape[1]), encoder.spans()
        starts, ends = np.zeros(len(labels)), np.ones(len(labels))
        owner = np.arange(len(typical))  # a change clears the columns that have its owner
        for j, own in enumerate(spans):
            if j in encoder.factors:
                shares = encoder.factors[j].shares
                typical[own] = np.arange(1, len(shares)) == shares.argmax()
                owner[own] = own.start
                continue
            values = as_dense(X[:, [k := own.start]])[:, 0]
            low, typical[k], high = quantiles(values, weights, [0.25, 0.5, 0.75])
            starts[k], ends[k] = (low, high) if low < high else (values.min(), values.max())
            labels[k] += f"[{starts[k]:g} to {ends[k]:g}]"

        def columns(block: slice, values: Array) -> Matrix:
            """Of the typical row, with each column of the block set to its value in turn."""
            at, held = np.arange(block.start, block.stop), np.flatnonzero(typical)
            cells = np.column_stack([typical[held] * (owner[held] != owner[at, None]), values[at]])
            places = np.column_stack([np.tile(held, (len(at), 1)), at]).ravel()
            numbers = np.arange(len(at)).repeat(len(held) + 1)
            rows = sparse.csr_array((cells.ravel(), (numbers, places)), (len(at), len(typical)))
            return terms.columns(rows if sparse.issparse(X) else rows.toarray())

        width = width_of(columns(slice(0, 1), ends))
        blocks = [
            sparse.csr_array(columns(block, ends) - columns(block, starts))
            for block in row_blocks(len(labels), width)
        ]
        return cls(tuple(labels), sparse.vstack(blocks, "csr"), terms.columns(typical[None])[0])

    @property
    def width(self) -> int:
        return len(self.labels)

    def contrasts(self) -> Matrix:
        return self.changes

    def coefficients(self, weights: Array) -> Array:
        return (self.changes @ weights.T).T

    def origin(self) -> Array:
        return self.typical


@dataclass(frozen=True)
class AdditivePredictor(Classes):
    shown: Contrasts

    @property
    def coords(self) -> dict[str, list[object]]:
        return {"feature": list(self.shown.labels)}

    @property
    def reported(self) -> Contrasts:
        return self.shown
