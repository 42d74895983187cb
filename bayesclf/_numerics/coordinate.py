"""Dual coordinate descent with shrinking, for a hinge loss on many sparse rows (Hsieh et al. 2008).

Row i spreads its cost over the classes; what it leaves on its own class is unspent. A visit moves
mass from the class that least violates the margin to the one that most does.

The unpenalised intercept is the multiplier of the constraint that the classes' flows balance, and
is found by an augmented Lagrangian: it moves within a pass as if penalised, and is re-centred after.
"""

from collections.abc import Iterator

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._numerics.jit import compiled
from bayesclf._progress import count_step
from bayesclf._tables.blocks import row_view, sparse_blocks, with_data

_AHEAD = 32


def passes(
    X: Matrix,
    y: Array,
    cost: Array,
    given: Array | None,
    variance: Array,
    classes: Array,
    intercept: bool,
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield weights (columns, scores), intercepts and multipliers (rows, classes), without end.

    ``classes`` (classes, scores) turns scores into each class's own. ``variance`` is the prior's.
    ``given`` is added to each row's score.
    """
    (n, d), rng = X.shape, np.random.default_rng(0)
    blocks = (row_view(X, rows) for rows in sparse_blocks(X))
    lengths = np.concatenate([with_data(block, block.data**2) @ variance for block in blocks])
    stiffness = 0.1 * max(lengths.mean(), 1e-12) * intercept
    alpha = np.zeros((n, len(classes)))
    alpha[np.arange(n), y] = cost
    weights, offset = np.zeros((d, classes.shape[1])), np.zeros(classes.shape[1])
    flow, threshold = np.zeros_like(offset), np.inf
    given = np.empty(0) if given is None else np.ascontiguousarray(given)
    data = X.indptr, X.indices, X.data, y, given, lengths + stiffness, variance, classes, stiffness
    while True:
        active, visits = np.arange(n), 0
        for _ in range(50):  # over the rows still active, until that has cost as much as one more
            rng.shuffle(active)
            visits += len(active)
            kept, worst = _visit(active, threshold, weights, offset, flow, alpha, *data)
            active, threshold = active[:kept], worst
            offset += stiffness * flow
            if visits >= 2 * n or not kept:
                break
        count_step()
        yield weights, offset, alpha


@compiled
def _visit(
    rows: Array,
    threshold: float,
    weights: Array,
    offset: Array,
    flow: Array,
    alpha: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    y: Array,
    given: Array,
    lengths: Array,
    variance: Array,
    classes: Array,
    stiffness: float,
) -> tuple[int, float]:
    """One pass. Returns how many rows stay active, now at the front, and the worst violation."""
    n_classes, n_scores = classes.shape
    gain, change = np.empty(n_classes), np.empty(n_scores)
    distance = np.sum((classes[0] - classes[1]) ** 2)
    kept, worst = 0, 0.0
    for place, i in enumerate(rows):
        if place % _AHEAD == 0:
            # Rows come in random order. Touching several at once overlaps their waits for memory.
            touched = 0.0
            for later in rows[place : place + _AHEAD]:
                touched += alpha[later, 0] + lengths[later] + y[later] + indptr[later]
            for later in rows[place : place + _AHEAD]:
                for at in range(indptr[later], indptr[later + 1], 8):
                    touched += values[at] + indices[at]
            worst += 0.0 * touched
        first, last = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        gain[:] = 1.0
        gain[y[i]] = 0.0
        for s in range(n_scores):
            score = offset[s] + (given[i] if len(given) else 0.0)
            for at in range(first, last):
                score += values[at] * weights[np.uint32(indices[at]), s]
            for k in range(n_classes):
                gain[k] += classes[k, s] * score
        change[:] = 0.0
        settled = False
        for attempt in range(n_classes - 1):
            up, down, second = 0, -1, -np.inf
            for k in range(n_classes):
                if k and gain[k] > gain[up]:
                    up, second = k, gain[up]
                elif k:
                    second = max(second, gain[k])
                if alpha[i, k] > 0 and (down < 0 or gain[k] < gain[down]):
                    down = k
            violation = gain[up] - gain[down]
            worst = max(worst, violation)
            if violation <= 1e-12:
                settled = attempt == 0 and gain[up] - second > threshold
                break
            step = min(alpha[i, down], violation / (lengths[i] * distance + 1e-300))
            alpha[i, down] -= step
            alpha[i, up] += step
            gain[up] -= step * lengths[i] * distance / 2
            gain[down] += step * lengths[i] * distance / 2
            for s in range(n_scores):
                change[s] += step * (classes[down, s] - classes[up, s])
        for s in range(n_scores):
            if change[s] != 0:
                flow[s] += change[s]
                offset[s] += stiffness * change[s]
                for at in range(first, last):
                    j = np.uint32(indices[at])
                    weights[j, s] += change[s] * values[at] * variance[j]
        if not settled:
            rows[kept] = i
            kept += 1
    return kept, worst
