"""The kernel SVM's dual, by sequential minimal optimisation on working sets.

Minimise ½ βᵀ(K + diag(ridge))β - (y - given)·β over lower ≤ β ≤ upper, and Σβ = 0 given an intercept.
A round takes the rows that most violate optimality, solves for them on their own small Gram matrix,
and updates every score with one matrix product. The pair rule is that of Fan, Chen and Lin (2005).
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.jit import compiled
from bayesclf._progress import count_step
from bayesclf._tables.blocks import row_blocks

CACHE_BYTES = 256_000_000
_WORKING = 1024


class RowCache:
    """The most recently used rows of a Gram matrix, in bounded memory."""

    def __init__(self, compute: Callable[[Array], Array], n: int) -> None:
        dtype = compute(np.zeros(1, dtype=int)).dtype
        self.capacity = min(n, max(8, CACHE_BYTES // (n * dtype.itemsize)))
        self._compute, self._rows = compute, np.zeros((self.capacity, n), dtype)
        self._slot, self._owner = np.full(n, -1), np.full(self.capacity, -1)
        self._used, self._clock = np.zeros(self.capacity), 0

    def combine(self, rows: Array, factors: Array) -> Array:
        """factors @ K[rows], for at most ``capacity`` rows."""
        self._clock += 1
        held = self._slot[rows] >= 0
        self._used[self._slot[rows[held]]] = self._clock
        if len(new := rows[~held]):
            slots = np.argsort(self._used)[: len(new)]
            self._slot[self._owner[slots][self._owner[slots] >= 0]] = -1
            self._slot[new], self._owner[slots], self._used[slots] = slots, new, self._clock
            for part in row_blocks(len(new), len(self._slot)):
                self._rows[slots[part]] = self._compute(new[part])
        return _combine(self._rows, self._slot[rows], factors)


def rounds(
    among: Callable[[Array], Array],
    whole_rows: Callable[[Array], Array],
    y: Array,
    given: Array | float,
    cost: Array,
    ridge: Array,
    intercept: bool,
) -> Iterator[tuple[Array, Array]]:
    """Yield β and Kβ after each round, until none moves. The functions give K[a, a] and K[a].

    The caller may correct Kβ in place.
    """
    n = len(y)
    cache = RowCache(whole_rows, n)
    lower, upper = np.where(y > 0, 0.0, -cost), np.where(y > 0, cost, 0.0)
    beta, scores, moved = np.zeros(n), np.zeros(n), np.empty(0, dtype=int)
    size = min(_WORKING, cache.capacity)
    while True:
        residual = y - given - scores - ridge * beta
        rows = np.arange(n)
        if n > size:
            # Keeping some free rows of the last round stops the working sets from zigzagging.
            free = moved[(beta[moved] > lower[moved]) & (beta[moved] < upper[moved])][: size // 2]
            share = (size - len(free)) // 2
            up = np.argpartition(np.where(beta < upper, -residual, np.inf), share)[:share]
            down = np.argpartition(np.where(beta > lower, residual, np.inf), share)[:share]
            rows = np.unique(np.concatenate([free, up, down]))
        gram = np.ascontiguousarray(among(rows))
        if ridge.any():
            gram = gram + np.diag(ridge[rows])
        new = beta[rows]
        _solve(
            gram,
            new,
            residual[rows],
            lower[rows],
            upper[rows],
            intercept,
            0.1 if n > size else 0.01,
        )
        changed = np.flatnonzero(new != beta[rows])
        if not len(changed):
            return
        change = (new - beta[rows])[changed]
        scores += cache.combine(rows[changed], change)
        beta[rows], moved = new, rows[changed[np.argsort(-np.abs(change))]]
        count_step()
        yield beta, scores


@compiled
def _combine(rows: Array, slots: Array, factors: Array) -> Array:
    total = np.zeros(rows.shape[1])
    for k in range(len(slots) % 4):
        total += factors[k] * rows[slots[k]]
    for k in range(len(slots) % 4, len(slots), 4):  # four streams keep the memory busy
        a, b, c, d = rows[slots[k]], rows[slots[k + 1]], rows[slots[k + 2]], rows[slots[k + 3]]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(len(total)):
            total[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    return total


@compiled
def _solve(
    gram: Array,
    beta: Array,
    residual: Array,
    lower: Array,
    upper: Array,
    paired: bool,
    share: float,
) -> None:
    """Until the worst violation has fallen to ``share`` of what it was, or for a bounded time."""
    n, goal, diagonal = len(beta), 0.0, np.diag(gram).astype(np.float64)
    gains = np.empty(n)
    for _ in range(max(20 * n, 20_000)):
        i, j, top, bottom = -1, -1, -np.inf, np.inf
        for k in range(n):
            if residual[k] > top and beta[k] < upper[k]:
                i, top = k, residual[k]
            if residual[k] < bottom and beta[k] > lower[k]:
                j, bottom = k, residual[k]
        violation = top - bottom if paired else max(top, -bottom)
        goal = goal or max(share * violation, 1e-13)
        if not violation > goal:
            return
        if not paired:
            i = i if top > -bottom else j
            value = min(max(beta[i] + residual[i] / max(diagonal[i], 1e-12), lower[i]), upper[i])
            residual -= (value - beta[i]) * gram[i]
            beta[i] = value
            continue
        best, row, own = 0.0, gram[i], diagonal[i]
        for k in range(n):  # without branches, so that it is vectorised
            drop = (top - residual[k]) * ((beta[k] > lower[k]) & (residual[k] < top))
            gains[k] = drop * drop / max(own + diagonal[k] - 2 * row[k], 1e-12)
        for k in range(n):
            if gains[k] > best:
                j, best = k, gains[k]
        step = (top - residual[j]) / max(diagonal[i] + diagonal[j] - 2 * gram[i, j], 1e-12)
        room_up, room_down = upper[i] - beta[i], beta[j] - lower[j]
        step = min(step, room_up, room_down)
        beta[i] = upper[i] if step == room_up else beta[i] + step
        beta[j] = lower[j] if step == room_down else beta[j] - step
        other = gram[j]
        for k in range(n):
            residual[k] -= step * row[k] - step * other[k]
