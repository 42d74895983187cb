"""The rows' loss with the thinnest group's effects integrated out, given everything else."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.hermite import Integrals, Slopes


class Collapsed:
    """That group's effects are ``root`` times its u, and add to the scores ``known``.

    ``own`` are the likelihood's parameters, and ``start`` is near the mode of u.
    """

    def __init__(
        self, bound: Bound, own: Array, known: Array, root: Array, start: Array, nodes: int
    ) -> None:
        self._bound, likelihood = bound, bound.likelihood.at(own)
        known = np.pad(known, ((0, 0), (0, 1)))  # for the row that fills batches up
        start = start.reshape(-1, len(root) * len(known)).T
        self._parts = [
            Integrals(
                batch,
                likelihood,
                own,
                known.take(batch.rows, axis=1),
                root,
                start.take(batch.levels, axis=1),
                nodes,
            )
            for batch in bound.batches
        ]
        self.value = sum(part.value for part in self._parts)

    def _by_level(self, parts: Iterable[Array]) -> Array:
        """As the group's part of u."""
        whole = np.hstack(list(parts)).T
        ordered = np.empty(whole.shape)
        ordered[np.concatenate([batch.levels for batch in self._bound.batches])] = whole
        return ordered.ravel()

    def _by_row(self, parts: list[Array]) -> Array:
        whole = np.empty((*parts[0].shape[:-2], len(self._bound.y) + 1))
        for batch, part in zip(self._bound.batches, parts, strict=True):
            whole[..., batch.rows] = part
        return whole[..., :-1]

    @cached_property
    def modes(self) -> Array:
        return self._by_level(part.mode for part in self._parts)

    def means(self) -> Array:
        return self._by_level(part.mean() for part in self._parts)

    def matched_curvature(self) -> Array:
        """Each row's, times its weight, (rows, scores, scores)."""
        return np.moveaxis(self._by_row([part.matched_curvature() for part in self._parts]), -1, 0)

    @cached_property
    def slopes(self) -> Slopes:
        parts = [part.slopes() for part in self._parts]
        return Slopes(
            self._by_row([part.scores for part in parts]),
            np.sum([part.root for part in parts], axis=0),
            np.sum([part.own for part in parts], axis=0),
            self._by_row([part.bend for part in parts]),
        )
