"""NumPyro's NUTS, compiled once per model shape, with chains on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from joblib import cpu_count
from numpyro.infer import NUTS

from bayesclf._base import Array
from bayesclf._core.compiled import Compiled
from bayesclf._numerics.hmc import Chains

_CHUNK = 50  # iterations between returns to Python, for progress and Ctrl-C
_MOST_DENSE_MASS = 100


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

    def begin(seed: Any, x: Any, arguments: Any) -> tuple[Any, Any]:
        potential = partial(density.potential, arguments=arguments)
        kernel = NUTS(potential_fn=potential, dense_mass=dense, target_accept_prob=target_accept)
        return kernel, kernel.init(jax.random.PRNGKey(seed), warmup, x)

    def first(seed: Any, x: Any, arguments: Any) -> Any:
        return begin(seed, x, arguments)[1]

    def chunk(state: Any, arguments: Any) -> Any:
        kernel, _ = begin(0, state.z, arguments)  # a kernel learns its schedule in init

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (), {})
            return state, {
                "position": state.z,
                "lp": -state.potential_energy,
                "energy": state.energy,
                "acceptance_rate": state.accept_prob,
                "diverging": state.diverging,
                "step_size": state.adapt_state.step_size,
                "n_steps": state.num_steps,
            }

        return jax.lax.scan(step, state, length=_CHUNK)

    def call(function: Callable[..., Any], *args: Any) -> Any:
        name = function.__name__, warmup, dense, target_accept
        return density.compiler.call(name, function, *args, density.arguments)

    states = [call(first, rng.integers(2**31), _dispersed(density, rng)) for _ in range(n_chains)]
    records: list[list[dict[str, Array]]] = [[] for _ in states]
    with ThreadPoolExecutor(min(n_chains, cpu_count())) as pool:
        for done in range(0, warmup + draws, _CHUNK):
            results = list(pool.map(partial(call, chunk), states))
            states = [state for state, _ in results]
            for chain, (_, record) in zip(records, results, strict=True):
                chain.append(record)
            advance(n_chains * min(_CHUNK, warmup + draws - done))

    kept = slice(warmup, warmup + draws)
    stats = {
        name: np.stack([np.concatenate([part[name] for part in chain])[kept] for chain in records])
        for name in records[0][0]
    }
    stats["lp"], stats["energy"] = stats["lp"] - density.offset, stats["energy"] + density.offset
    return Chains(stats.pop("position"), stats)


def _dispersed(density: Compiled, rng: np.random.Generator) -> Array:
    x = rng.uniform(-1, 1, density.size)
    value, gradient = density.energy(x)
    return x if abs(value) < 1e9 and np.isfinite(gradient).all() else density.start(rng)
