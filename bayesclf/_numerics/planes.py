"""A structured SVM's dual, by block-coordinate pairwise Frank-Wolfe on cached planes.

It minimises ½|w|² + Σ_i cost_i max_y [Δ_iy - w·ψ_iy]. Each example spreads its cost over the planes
(Δ, ψ) found for it so far. A round asks the oracle once per example, which gives the exact primal
value, and then improves the dual on the cached planes alone (after Osokin et al. 2016).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._numerics.jit import compiled
from bayesclf._progress import count_step

Oracle = Callable[[Array, int], tuple[float, Array]]  # w and an example, to its worst Δ and ψ
_PATIENCE = 5  # rounds for which an unused plane is kept


def rounds(oracle: Oracle, cost: Array, size: int) -> Iterator[tuple[Array, float, float]]:
    """Yield w, its primal value and the dual value, without end."""
    n, w, rng = len(cost), np.zeros(size), np.random.default_rng(0)
    start: list[Any] = [
        sparse.csr_array((n, size)),
        np.arange(n),
        np.zeros(n),
        cost.copy(),
        np.zeros(n),
    ]
    planes, owner, losses, alpha, idle = start  # each truth is the plane (0, 0)
    while True:
        known = np.full(n, -np.inf)
        np.maximum.at(known, owner, losses - planes @ w)
        worst, found = np.empty(n), []
        for i in range(n):
            loss, plane = oracle(w, i)
            worst[i] = loss - plane @ w
            if worst[i] > known[i] + 1e-12:
                found.append((i, loss, np.flatnonzero(plane), plane[plane != 0]))
        if np.any(worst < np.maximum(known, 0) - 1e-6 * (1 + np.abs(known))):
            raise ValueError("The structure's argmax missed a better output, so it is not exact.")
        primal, dual = w @ w / 2 + cost @ worst, alpha @ losses - w @ w / 2
        count_step()
        yield w.copy(), float(primal), float(dual)

        kept = np.flatnonzero(idle < _PATIENCE)
        planes, owner, losses, alpha, idle = (a[kept] for a in (planes, owner, losses, alpha, idle))
        if found:
            examples, new_losses, indices, values = zip(*found, strict=True)
            ends = np.cumsum([0, *map(len, indices)])
            new = sparse.csr_array(
                (np.concatenate(values), np.concatenate(indices), ends), (len(found), size)
            )
            order = np.argsort(owner := np.append(owner, examples), kind="stable")
            planes, owner = sparse.vstack([planes, new], format="csr")[order], owner[order]
            losses = np.append(losses, new_losses)[order]
            alpha, idle = (np.pad(a, (0, len(found)))[order] for a in (alpha, idle))
        starts = np.searchsorted(owner, np.arange(n + 1))
        for _ in range(int(np.clip(3e7 / (planes.nnz + 1), 5, 500))):
            left = _sweep(
                rng.permutation(n),
                starts,
                planes.indptr,
                planes.indices,
                planes.data,
                losses,
                alpha,
                w,
            )
            if left < 0.1 * (primal - dual):
                break
        idle = np.where(alpha > 0, 0, idle + 1)


@compiled
def _sweep(
    order: Array,
    starts: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    losses: Array,
    alpha: Array,
    w: Array,
) -> float:
    """In each example, move mass from its worst used plane to its best. Returns the gap seen."""
    gap, difference = 0.0, np.zeros(len(w))
    for i in order:
        up, down, top, bottom, mass = -1, -1, -np.inf, np.inf, 0.0
        for k in range(starts[i], starts[i + 1]):
            gain = losses[k]
            for at in range(indptr[k], indptr[k + 1]):
                gain -= values[at] * w[indices[at]]
            gap, mass = gap - alpha[k] * gain, mass + alpha[k]
            if gain > top:
                up, top = k, gain
            if alpha[k] > 0 and gain < bottom:
                down, bottom = k, gain
        gap += mass * top
        if top <= bottom:
            continue
        for k, sign in ((up, 1.0), (down, -1.0)):
            for at in range(indptr[k], indptr[k + 1]):
                difference[indices[at]] += sign * values[at]
        length = 0.0
        for k, sign in ((up, 1.0), (down, -1.0)):
            for at in range(indptr[k], indptr[k + 1]):
                length += sign * values[at] * difference[indices[at]]
        step = min(alpha[down], (top - bottom) / max(length, 1e-300))
        alpha[up] += step
        alpha[down] -= step
        for k in (up, down):
            for at in range(indptr[k], indptr[k + 1]):
                w[indices[at]] += step * difference[indices[at]]
                difference[indices[at]] = 0.0
    return gap
