"""Hamiltonian Monte Carlo that advances all chains together, with no compile step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesclf._base import Array

_DIVERGENCE = 1000.0
_MOST_STEPS = 64
_QUARTER_TURN = math.pi / 2


@dataclass(frozen=True)
class Chains:
    """Positions (chains, draws, size), and statistics (chains, draws) under ArviZ's names."""

    positions: Array
    stats: dict[str, Array]


class Remainder(Protocol):
    """What an energy adds to |u|² / 2, at points u (chains, size)."""

    def exact(self, us: Array) -> Array: ...

    def force(self, us: Array) -> Array:
        """The gradient, which may be rough."""

    def value_and_force(self, us: Array) -> tuple[Array, Array]:
        """The value, perhaps with rounding errors of single precision, and ``force``."""


def split_hmc(
    remainder: Remainder,
    size: int,
    shape: tuple[int, int, int],
    target_accept: float,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> Chains:
    """Sample a density that is near a standard normal. ``shape`` is (chains, warmup, draws).

    The normal's orbits are circles, which are followed exactly; only the remainder is integrated,
    by kicks (Shahbaba et al. 2014). A quarter turn forgets the start, so a path lasts about that
    long, and only the number of kicks is tuned. Often one is enough.

    Rough energies settle a path's fate only where their error could not change it.
    """
    n_chains, warmup, draws = shape
    state = np.empty((3, n_chains, size))  # position, momentum and force
    state[0] = rng.standard_normal((n_chains, size))
    tuner = _StepSize(_QUARTER_TURN, target_accept)
    kept, potentials = np.empty((n_chains, draws, size)), np.empty((draws, n_chains))
    energies, errors = np.empty((2, draws, n_chains))
    steps, moved = np.empty((draws, 2)), np.empty((draws, n_chains), dtype=bool)
    with np.errstate(all="ignore"):  # a diverging path is rejected
        slack = _slack(remainder, rng.standard_normal((16, size)))
        potential, state[2] = remainder.exact(state[0]), remainder.force(state[0])
        plans = zip(range(-warmup, draws), _plans(rng, n_chains), strict=False)
        for at, (duration, jitter, allowance) in plans:
            n_steps = math.ceil(duration / (tuner.step * jitter))
            step, n_steps = duration / n_steps, min(n_steps, _MOST_STEPS)
            rng.standard_normal(out=state[1])
            end, new_potential = _path(remainder, state, step, n_steps)
            before = _orbital(state)
            change = _orbital(end) - before
            error = change + (new_potential - potential)
            if not all(slack < abs(room) < math.inf for room in (allowance - error).tolist()):
                potential, new_potential = remainder.exact(state[0]), remainder.exact(end[0])
                error = change + (new_potential - potential)
                error[~np.isfinite(error + end[2].sum(axis=1))] = np.inf
            energy, moves = before + potential, error < allowance
            np.copyto(state, end, where=moves[:, None])
            np.copyto(potential, new_potential, where=moves)
            if at < 0:
                tuner.update(error, last=at == -1)
            else:
                kept[:, at], potentials[at], energies[at] = state[0], potential, energy
                errors[at], moved[at], steps[at] = error, moves, (step, n_steps)
            advance(n_chains)
    stats = {
        "lp": -potentials - np.vecdot(kept, kept).T / 2,
        "energy": energies + np.where(moved, errors, 0.0),
        "acceptance_rate": np.exp(-np.maximum(errors, 0.0)),
        "diverging": errors > _DIVERGENCE,
        "step_size": np.repeat(steps[:, :1], n_chains, axis=1),
        "n_steps": np.repeat(steps[:, 1:].astype(int), n_chains, axis=1),
    }
    return Chains(kept, {name: values.T for name, values in stats.items()})


def _plans(rng: np.random.Generator, n_chains: int) -> Iterator[tuple[float, float, Array]]:
    """Each path's duration, a factor on its step, and the energy error that each chain accepts."""
    while True:
        durations, jitters = _QUARTER_TURN * rng.uniform(0.8, 1.25, 256), rng.uniform(0.7, 1.3, 256)
        allowances = rng.standard_exponential((256, n_chains))
        yield from zip(durations.tolist(), jitters.tolist(), allowances, strict=True)


def _path(remainder: Remainder, state: Array, step: float, n_steps: int) -> tuple[Array, Array]:
    """The state after half a kick, turns with whole kicks between, and half a kick."""
    cos, sin = math.cos(step), math.sin(step)
    for turn in range(n_steps):
        push = step if turn else step / 2
        linear_map = np.array([[cos, sin, -push * sin], [-sin, cos, -push * cos], [0, 0, 0]])
        state = (linear_map @ state.reshape(3, -1)).reshape(state.shape)
        if turn < n_steps - 1:
            state[2] = remainder.force(state[0])
    potential, state[2] = remainder.value_and_force(state[0])
    state[1] -= step / 2 * state[2]
    return state, potential


def _orbital(state: Array) -> Array:
    """The part of the Hamiltonian that a turn conserves."""
    squares = np.vecdot(state, state)
    return (squares[0] + squares[1]) / 2


def _slack(remainder: Remainder, us: Array) -> float:
    """Many times the error that rough energies show at some typical points."""
    errors = np.abs(remainder.value_and_force(us)[0] - remainder.exact(us))
    return 30 * float(errors.max()) if np.isfinite(errors).all() else math.inf


class _StepSize:
    """Robbins-Monro on the log of the longest step, finished by an average of its later values."""

    def __init__(self, step: float, target: float) -> None:
        self.step, self._target = step, target
        self._log_steps: list[float] = []

    def update(self, errors: Array, last: bool) -> None:
        # The harmonic mean lets one struggling chain shorten the step for all.
        acceptance = len(errors) / sum(math.exp(min(max(e, 0.0), 3.0)) for e in errors.tolist())
        gain = 2.0 / (len(self._log_steps) + 4) ** 0.5
        self._log_steps.append(math.log(self.step) + gain * (acceptance - self._target))
        recent = self._log_steps[len(self._log_steps) // 2 :] if last else self._log_steps[-1:]
        self.step = min(max(math.exp(sum(recent) / len(recent)), 1e-12), 2.5)
