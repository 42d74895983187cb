"""Hamiltonian Monte Carlo that advances all chains together, with no compile step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesclf._base import Array

_DIVERGENCE = 1000.0
_MOST_STEPS = 64


@dataclass(frozen=True)
class Chains:
    """Positions (chains, draws, size), and statistics (chains, draws) under ArviZ's names."""

    positions: Array
    stats: dict[str, Array]


def whitened_hmc(
    energies: Callable[[Array], Array],
    forces: Callable[[Array], Array],
    center: Array,
    root: Array,
    shape: tuple[int, int, int],
    target_accept: float,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> Chains:
    """Sample exp(-energy) in coordinates u, with x = center + root u.

    There the target is near a standard normal, whose orbits decorrelate in a quarter turn. So a
    path lasts about π/2, jittered against resonance, and only the step size is tuned. ``shape``
    is (chains, warmup, draws); ``energies`` and its gradient ``forces`` take u as
    (chains, size). The force may be rough: the exact energy decides what is accepted.
    """
    n_chains, warmup, draws = shape
    size = len(center)
    u = rng.standard_normal((n_chains, size))
    energy, force = energies(u), forces(u)
    tuner = _StepSize(min(1.0, 1.2 * size**-0.25), target_accept)
    kept = np.empty((draws, n_chains, size))
    names = ("lp", "energy", "acceptance_rate", "diverging", "step_size", "n_steps")
    stats = np.empty((len(names), draws, n_chains))

    for iteration in range(-warmup, draws):
        duration = np.pi / 2 * rng.uniform(0.6, 1.5)
        n_steps = int(min(max(1, round(duration / tuner.step)), _MOST_STEPS))
        step = tuner.step * rng.uniform(0.85, 1.1)
        momentum = rng.standard_normal(u.shape)
        before = energy + 0.5 * (momentum * momentum).sum(axis=1)
        new_u, new_force = u, force
        with np.errstate(all="ignore"):  # a diverging path is rejected below
            for leap in range(n_steps):
                momentum -= (step if leap else step / 2) * new_force
                new_u = new_u + step * momentum
                new_force = forces(new_u)
            momentum -= step / 2 * new_force
            new_energy = energies(new_u)
            after = new_energy + 0.5 * (momentum * momentum).sum(axis=1)
            error = np.where(np.isfinite(after), after - before, np.inf)
        chance = np.exp(-np.maximum(error, 0.0))
        moves = rng.random(n_chains) < chance
        u, force = np.where(moves[:, None], new_u, u), np.where(moves[:, None], new_force, force)
        energy = np.where(moves, new_energy, energy)
        if iteration < 0:
            # The harmonic mean lets one struggling chain shorten the step for all.
            tuner.update(1 / np.mean(1 / np.maximum(chance, 0.05)), last=iteration == -1)
        else:
            kept[iteration] = u
            row = (-energy, np.where(moves, after, before), chance, error > _DIVERGENCE)
            stats[:4, iteration], stats[4, iteration], stats[5, iteration] = row, step, n_steps
        advance(n_chains)

    by_name = {name: values.T for name, values in zip(names, stats, strict=True)}
    by_name["diverging"] = by_name["diverging"].astype(bool)
    by_name["n_steps"] = by_name["n_steps"].astype(int)
    return Chains(center + kept.swapaxes(0, 1) @ root.T, by_name)


class _StepSize:
    """Robbins-Monro on the log step, finished by an average of its later values."""

    def __init__(self, step: float, target: float) -> None:
        self.step, self._target = step, target
        self._log_steps: list[float] = []

    def update(self, acceptance: float, last: bool) -> None:
        gain = 2.0 / (len(self._log_steps) + 4) ** 0.5
        self._log_steps.append(np.log(self.step) + gain * (acceptance - self._target))
        recent = self._log_steps[len(self._log_steps) // 2 :] if last else self._log_steps[-1:]
        self.step = min(float(np.exp(np.mean(recent))), 1.3)
