"""NumPyro's NUTS, compiled once per model shape, with chains on threads."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from joblib import cpu_count
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from bayesclf._base import Array
from bayesclf._core.compiled import Compiled
from bayesclf._numerics.hmc import Chains

_MOST_CHUNK = 50  # iterations between returns to Python, for progress and Ctrl-C
_CHUNK_SECONDS = 0.4
_MOST_DENSE_MASS = 100

_Carried = tuple[HMCState, dict[str, jax.Array]]


def nuts(
    density: Compiled,
    shape: tuple[int, int, int],
    target_accept: float,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> Chains:
    """Sample (chains, warmup, draws) from dispersed starts."""
    n_chains, warmup, draws = shape
    dense = density.size <= _MOST_DENSE_MASS and warmup >= 10 * density.size

    def begin(seed: ArrayLike, x: jax.Array, arguments: object) -> tuple[NUTS, HMCState]:
        potential = partial(density.potential, arguments=arguments)
        kernel = NUTS(potential_fn=potential, dense_mass=dense, target_accept_prob=target_accept)
        return kernel, kernel.init(jax.random.PRNGKey(seed), warmup, x)

    def first(seed: ArrayLike, x: jax.Array, arguments: object) -> HMCState:
        return begin(seed, x, arguments)[1]

    def chunk(state: HMCState, count: int, arguments: object) -> _Carried:
        kernel, _ = begin(0, state.z, arguments)  # a kernel learns its schedule in init

        def record(state: HMCState) -> dict[str, jax.Array]:
            return {
                "position": state.z,
                "lp": -state.potential_energy,
                "energy": state.energy,
                "acceptance_rate": state.accept_prob,
                "diverging": state.diverging,
                "step_size": state.adapt_state.step_size,
                "n_steps": state.num_steps,
            }

        def step(at: int, carried: _Carried) -> _Carried:
            state = kernel.sample(carried[0], (), {})
            return state, {k: carried[1][k].at[at].set(v) for k, v in record(state).items()}

        room = {k: jnp.stack([v] * _MOST_CHUNK) for k, v in record(state).items()}
        return jax.lax.fori_loop(0, count, step, (state, room))

    def call(function: Callable[..., Any], *args: Any) -> Any:
        name = function.__name__, warmup, dense, target_accept
        return density.compiler.call(name, function, *args, density.arguments)

    states = [call(first, rng.integers(2**31), _dispersed(density, rng)) for _ in range(n_chains)]
    records: list[list[dict[str, Array]]] = [[] for _ in states]
    pool, left, count = ThreadPoolExecutor(min(n_chains, cpu_count())), warmup + draws, 1
    try:
        while count := min(count, left):
            start = time.monotonic()
            results = list(pool.map(partial(call, chunk), states, [np.int64(count)] * n_chains))
            states = [state for state, _ in results]
            for chain, (_, record) in zip(records, results, strict=True):
                chain.append({name: values[:count] for name, values in record.items()})
            advance(n_chains * count)
            # Where the chunks end does not change the draws.
            in_time = int(count * _CHUNK_SECONDS / max(time.monotonic() - start, 1e-3))
            left, count = left - count, max(1, min(in_time, 2 * count, _MOST_CHUNK))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

    kept = slice(warmup, warmup + draws)
    stats = {
        name: np.stack([np.concatenate([part[name] for part in chain])[kept] for chain in records])
        for name in records[0][0]
    }
    stats["lp"], stats["energy"] = stats["lp"] - density.offset, stats["energy"] + density.offset
    return Chains(stats.pop("position"), stats)


def _dispersed(density: Compiled, rng: np.random.Generator) -> Array:
    if density.program.first:
        return density.start(rng)
    x = rng.uniform(-1, 1, density.size)
    value, gradient = density.energy(x)
    return x if abs(value) < 1e9 and np.isfinite(gradient).all() else density.start(rng)
