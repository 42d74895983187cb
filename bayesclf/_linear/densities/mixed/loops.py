"""A sampler's inner loops, compiled. Importing this loads Numba.

On a model of ordinary size, NumPy's calls cost several times as much as the arithmetic in them.

A row of a ``Stages.table`` is a stage's first weight, their step and number, the place of its
precision, where its axes and its own entries start, and the range of its ``means``. -1 is for none.
"""

from typing import NamedTuple

import numpy as np

from bayesclf._base import Array
from bayesclf._numerics.jit import compiled


class Stages(NamedTuple):
    """A ``Centring`` in flat arrays. The coupling is sparse by rows."""

    table: Array
    axes: Array
    data: Array
    pull: Array
    indptr: Array
    indices: Array
    coupling: Array
    means: Array  # rows of a slope's place among the numbers, and the first weight that it takes


@compiled
def _log_product(factors: Array) -> float:
    """With a logarithm only where the product would leave the range of floats."""
    total, product = 0.0, 1.0
    for factor in factors:
        product *= factor
        if not 1e-100 < product < 1e100:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)


@compiled
def placed(
    us: Array, shape: Array, stretch: Array, columns: Array, valued: bool
) -> tuple[Array, Array, Array]:
    """The vectors of a ``Skewed``, the change of the energy, and a tape for ``unplaced``.

    ``shape`` holds loc, scale, skew and the Gaussian's mean. ``columns`` are its root's, as rows.
    """
    (n, size), d = us.shape, len(stretch)
    xs, values, tape = np.zeros((n, size)), np.zeros(n), np.zeros((n, 3, size))
    for c in range(n):
        noise, lever, force = tape[c, 0], tape[c, 1], tape[c, 2]
        for j in range(d):
            for i in range(size):
                lever[i] += us[c, j] * stretch[j, i]
        for i in range(size):
            lever[i] = np.exp(lever[i])
        loc, scale, skew, own = shape[0], shape[1], shape[2], us[c]
        for i in range(size):  # with no call in it, so that it is vectorised
            u, factor = own[i], lever[i]
            bend = np.sqrt(u * u + 1)
            slope = scale[i] + skew[i] * u / bend
            noise[i], lever[i] = (loc[i] + scale[i] * u + skew[i] * bend) * factor, factor * slope
            force[i] = -u - skew[i] / (bend * bend * bend * slope)
        for i in range(size):
            xs[c, i] = shape[3, i] + noise[i] * (i >= d)
        if valued:
            values[c] = -_log_product(lever) - np.sum(own * own) / 2
        for j in range(d):
            for i in range(size):
                xs[c, i] += noise[j] * columns[j, i]
    return xs, values, tape


@compiled
def unplaced(slopes: Array, stretch: Array, columns: Array, tape: Array) -> Array:
    """The force in u, from the ``slopes`` in those vectors."""
    (d, size), forces = stretch.shape, tape[:, 2].copy()
    for c in range(len(forces)):
        pull = slopes[c].copy()
        for j in range(d):
            total = 0.0
            for i in range(size):
                total += slopes[c, i] * columns[j, i]
            pull[j] = total
        for i in range(size):
            forces[c, i] += pull[i] * tape[c, 1, i]
        for j in range(d):
            total = 0.0
            for i in range(size):
                total += (pull[i] * tape[c, 0, i] - 1) * stretch[j, i]
            forces[c, j] += total
    return forces


@compiled
def _turned(values: Array, axes: Array, start: int, back: bool) -> Array:
    if start < 0:
        return values
    n, turned = len(values), np.zeros(len(values))
    for i in range(n):
        row, total = axes[start + i * n : start + i * n + n], 0.0
        for k in range(n):
            if back:
                total += row[k] * values[k]
            else:
                turned[k] += row[k] * values[i]
        turned[i] += total
    return turned


@compiled
def centred(zs: Array, numbers: Array, own: Stages) -> tuple[Array, Array, Array]:
    """``Centring.weights``."""
    n, size = zs.shape
    xs, energies, tape = np.zeros((n, size)), np.zeros(n), np.empty((n, 3, size))
    for c in range(n):
        x, z = xs[c], zs[c]
        for s in range(len(own.table)):
            start, step, count, place, axes, first, low, high = own.table[s]
            precision, found = numbers[c, place] if place >= 0 else 0.0, np.zeros(count)
            for q in range(low, high):
                for k in range(count):
                    found[k] += numbers[c, own.means[q, 0]] * x[own.means[q, 1] + step * k]
            found = _turned(found, own.axes, axes if high > low else -1, False)
            for k in range(count):
                at, loc = first + k, found[k]
                pull, variance = own.pull[at] + precision * loc, 1 / (own.data[at] + precision)
                for cell in range(own.indptr[at], own.indptr[at + 1]):
                    pull -= own.coupling[cell] * x[own.indices[cell]]
                sd = np.sqrt(variance)
                noise = sd * z[start + step * k]
                found[k] = variance * pull + noise
                tape[c, 0, at], tape[c, 1, at], tape[c, 2, at] = sd, noise, found[k] - loc
                energies[c] += precision / 2 * (found[k] - loc) ** 2
            found = _turned(found, own.axes, axes, True)
            for k in range(count):
                x[start + step * k] = found[k]
        energies[c] -= _log_product(tape[c, 0])
    return xs, energies, tape


@compiled
def uncentred(slopes: Array, xs: Array, numbers: Array, own: Stages, tape: Array) -> Array:
    """``Centring.gradient``: in the numbers, and in z in place of the ``slopes``."""
    by_number = np.zeros(numbers.shape)
    for c in range(len(xs)):
        slope = slopes[c]
        for s in range(len(own.table) - 1, -1, -1):
            start, step, count, place, axes, first, low, high = own.table[s]
            precision, found = numbers[c, place] if place >= 0 else 0.0, np.empty(count)
            for k in range(count):
                found[k] = slope[start + step * k]
            found, direct = _turned(found, own.axes, axes, False), 0.0
            for k in range(count):
                at = first + k
                sd, noise, gap = tape[c, 0, at], tape[c, 1, at], tape[c, 2, at]
                slope[start + step * k] = by_z = sd * (found[k] + precision * gap)
                by_pull = sd * by_z
                for cell in range(own.indptr[at], own.indptr[at + 1]):
                    slope[own.indices[cell]] -= by_pull * own.coupling[cell]
                direct += gap * (gap - 2 * by_pull) + by_pull * noise + sd * sd
                found[k] = precision * (by_pull - gap)
            if place >= 0:
                by_number[c, place] += direct / 2
            found = _turned(found, own.axes, axes if high > low else -1, True)
            for q in range(low, high):
                for k in range(count):
                    j, i = own.means[q, 0], own.means[q, 1] + step * k
                    by_number[c, j] += found[k] * xs[c, i]
                    slope[i] += numbers[c, j] * found[k]
    return by_number
