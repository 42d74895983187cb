"""Metropolis moves for a logistic model under the regularised horseshoe. Importing this loads Numba.

A coefficient is z·m, with z standard normal and m = (1 / s² + slab / c)^-½. Here s = τλ is its local
scale, and c the slab's variance. With more columns than rows the data say little of most
coefficients, so a fresh draw from the prior is usually accepted: in one move, it crosses the funnel
that makes NUTS slow. Step sizes are drawn over a wide range, so nothing is tuned.
"""

import math

import numpy as np
from numpy.random import Generator

from bayesclf._base import Array
from bayesclf._numerics.jit import compiled

_GLOBAL_MOVES = 24
_LARGE = 0.3  # the size of a coefficient, in log odds, from which the data are taken to hold it


@compiled
def _loss(margins: Array, column: Array, step: float, weights: Array) -> float:
    """To 1e-11 a row, by series. Calls of exp and log would not be vectorised."""
    total = 0.0
    for i in range(len(margins)):
        margin = margins[i] + step * column[i]
        x = -min(abs(margin), 32.0) / 256
        odds = 1.0
        for k in range(7, 0, -1):
            odds = 1 + odds * (x * (1 / k))
        for _ in range(8):
            odds *= odds
        u, series = odds / (2 + odds), 0.0  # log(1 + odds) = 2 atanh u
        for k in range(21, 0, -2):
            series = 1 / k + series * (u * u)
        total += weights[i] * ((abs(margin) - margin) / 2 + 2 * u * series)
    return total


@compiled
def _metropolis_step(
    rng: Generator,
    margins: Array,
    column: Array,
    step: float,
    weights: Array,
    loss: float,
    cost: float,
) -> float:
    """The new loss, with the margins moved; or -1 if the step, at this ``cost`` in the prior, fails."""
    allowed = loss + rng.exponential() - cost
    new = _loss(margins, column, step, weights)
    if not new < allowed:
        return -1.0
    for i in range(len(margins)):
        margins[i] += step * column[i]
    return new


@compiled
def _jump(rng: Generator, least: float, most: float) -> float:
    return least * (most / least) ** rng.random() * rng.standard_normal()


@compiled
def _local_moves(
    rng: Generator,
    columns: Array,
    weights: Array,
    margins: Array,
    z: Array,
    s: Array,
    tau: float,
    slab_precision: float,
    threshold: float,
) -> float:
    """Each coefficient in turn; it gives the loss. ``slab_precision`` is slab / c."""
    loss = _loss(margins, margins, 0.0, weights)
    for j in range(len(z)):
        m = 1 / math.sqrt(1 / s[j] ** 2 + slab_precision)
        fresh_s, fresh_z = tau * math.tan(math.pi / 2 * (1 - rng.random())), rng.standard_normal()
        fresh_m = 1 / math.sqrt(1 / fresh_s**2 + slab_precision)
        new = _metropolis_step(
            rng, margins, columns[j], fresh_z * fresh_m - z[j] * m, weights, loss, 0.0
        )
        if new >= 0:
            loss, s[j], z[j], m = new, fresh_s, fresh_z, fresh_m
        for _ in range(4 * (m > threshold)):  # these leave m, and so their own condition, unchanged
            step = _jump(rng, 0.1, 2.0)
            cost = step * (z[j] + step / 2)
            new = _metropolis_step(rng, margins, columns[j], step * m, weights, loss, cost)
            if new >= 0:
                loss, z[j] = new, z[j] + step
        # The scale alone, with the coefficient fixed.
        other_s = s[j] * math.exp(rng.standard_normal())
        ratio = m * math.sqrt(1 / other_s**2 + slab_precision)
        odds = ratio * other_s / s[j] * (tau**2 + s[j] ** 2) / (tau**2 + other_s**2)
        if rng.random() < odds * math.exp(z[j] ** 2 * (1 - ratio**2) / 2):
            s[j], z[j] = other_s, z[j] * ratio
    return loss


@compiled
def _swaps(
    rng: Generator,
    columns: Array,
    weights: Array,
    margins: Array,
    z: Array,
    s: Array,
    slab_precision: float,
    threshold: float,
    loss: float,
) -> float:
    """A large coefficient changes places with any other, which lets one column stand in for another."""
    sizes = 1 / np.sqrt(1 / (s * s) + slab_precision)
    large = np.flatnonzero(sizes > threshold)
    for _ in range(len(z) // 4 if len(large) else 0):
        at, k = int(rng.random() * len(large)), int(rng.random() * len(z))
        j, sign = large[at], 1.0 if rng.random() < 0.5 else -1.0
        if j == k:
            continue
        own, other = z[j] * sizes[j], z[k] * sizes[k]
        change = (sign * other - own) * columns[j] + (sign * own - other) * columns[k]
        new = _metropolis_step(rng, margins, change, 1.0, weights, loss, 0.0)
        if new >= 0:
            large[at] = j if sizes[k] > threshold else k
            loss, z[j], z[k] = new, sign * z[k], sign * z[j]
            s[j], s[k], sizes[j], sizes[k] = s[k], s[j], sizes[k], sizes[j]
    return loss


@compiled
def _slab_energy(c: float, df: float) -> float:
    """Of log c."""
    return df / 2 * (math.log(c) + 1 / c)


@compiled
def sweeps(
    rng: Generator,
    state: Array,
    count: int,
    columns: Array,
    sign: Array,
    given: Array,
    weights: Array,
    prior: tuple[float, float, float, float],
    has_intercept: bool,
) -> None:
    """Advance ``state``, which is z, s, τ, c and the intercept, in place.

    ``columns`` (columns, rows) are multiplied by the labels' ``sign`` and the prior's scale.
    ``given`` is the offsets' part of the margins.
    ``prior`` is the slab, its degrees of freedom, and the intercept's precision and mean.
    """
    d, (slab, df, precision, loc) = len(columns), prior
    z, s, tau, c, b = state[:d], state[d : 2 * d], state[-3], state[-2], state[-1]
    threshold = _LARGE / (np.sqrt(np.mean(columns**2)) + 1e-300)
    margins = (z / np.sqrt(s**-2 + slab / c)) @ columns + b * sign + given
    for _ in range(count):
        loss = _local_moves(rng, columns, weights, margins, z, s, tau, slab / c, threshold)
        loss = _swaps(rng, columns, weights, margins, z, s, slab / c, threshold, loss)
        sizes = 1 / np.sqrt(1 / (s * s) + slab / c)
        for move in range(_GLOBAL_MOVES):
            # With z fixed. Separated classes leave the margins' size free, so the intercept follows.
            by_tau, by_slab = _jump(rng, 0.5, 3.0), _jump(rng, 0.05, 1.5)
            by_tau *= move % 4 < 3
            by_intercept = has_intercept * rng.random() * (by_tau + by_slab / 2)
            new_tau, new_c = tau * math.exp(by_tau), c * math.exp(by_slab)
            new_b, new_s = b * math.exp(by_intercept), s * math.exp(by_tau)
            cost = math.log((new_tau + 1 / new_tau) / (tau + 1 / tau))
            if move == 0:  # the large scales stay: exp(s / threshold) - 1 is multiplied, and not s
                new_s = s + threshold * np.log1p(math.expm1(by_tau) * -np.expm1(-s / threshold))
                cost += np.log((new_tau + new_s**2 / new_tau) / (tau + s * s / tau)).sum()
                cost += np.sum(new_s - s) / threshold - d * by_tau
            cost += _slab_energy(new_c, df) - _slab_energy(c, df)
            cost += precision * ((new_b - loc) ** 2 - (b - loc) ** 2) / 2 - by_intercept
            new_sizes = 1 / np.sqrt(1 / (new_s * new_s) + slab / new_c)
            change = (z * (new_sizes - sizes)) @ columns + (new_b - b) * sign
            new = _metropolis_step(rng, margins, change, 1.0, weights, loss, cost)
            if new >= 0:
                loss, tau, c, b, sizes, s[:] = new, new_tau, new_c, new_b, new_sizes, new_s

            step = has_intercept * _jump(rng, 0.2, 10.0)
            cost = precision * step * (b - loc + step / 2)
            new = _metropolis_step(rng, margins, sign, step, weights, loss, cost)
            if new >= 0:
                loss, b = new, b + step

        # The slab, with the coefficients fixed.
        new_c = c * math.exp(_jump(rng, 0.2, 1.5))
        ratios = sizes * np.sqrt(1 / (s * s) + slab / new_c)
        cost = np.sum(z * z * (ratios * ratios - 1) / 2 - np.log(ratios))
        if cost + _slab_energy(new_c, df) - _slab_energy(c, df) < rng.exponential():
            c, z[:] = new_c, z * ratios
    state[-3], state[-2], state[-1] = tau, c, b
