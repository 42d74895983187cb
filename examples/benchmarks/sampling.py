"""MCMC beside NumPyro: the lesser of bulk and tail ESS, per second."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from datasets import SAMPLING, load
from measure import least_ess, timed
from sklearn.preprocessing import scale

Sampler = Callable[[int], Any]  # from a seed to draws (chains, draws, parameters)


def model(X: Any, y: Any) -> None:
    import numpyro
    import numpyro.distributions as dist

    w = numpyro.sample("w", dist.Normal(0, 1).expand([X.shape[1] + 1]).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=w[0] + X @ w[1:]), obs=y)


def as_documented(X: Any, y: Any) -> Sampler:
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(4)

    def run(seed: int) -> Any:
        mcmc = MCMC(
            NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False
        )
        mcmc.run(jax.random.PRNGKey(seed), X, y)
        return np.asarray(mcmc.get_samples(group_by_chain=True)["w"])

    return run


def compiled(X: Any, y: Any) -> Sampler:
    import jax
    from numpyro.infer import MCMC, NUTS

    @jax.jit
    def chain(key: Any, X: Any, y: Any) -> Any:
        mcmc = MCMC(
            NUTS(model, dense_mass=True), num_warmup=1000, num_samples=1000, progress_bar=False
        )
        mcmc.run(key, X, y)
        return mcmc.get_samples()["w"]

    def keys(seed: int) -> list[Any]:
        return list(jax.random.split(jax.random.PRNGKey(seed), 4))

    ready, pool = chain.lower(keys(0)[0], X, y).compile(), ThreadPoolExecutor(2)
    return lambda seed: np.array(list(pool.map(lambda k: np.asarray(ready(k, X, y)), keys(seed))))


def ours(X: Any, y: Any) -> Sampler:
    import bayesclf as bc

    prior = bc.priors.Normal(1.0)
    estimator = bc.LogisticRegression(prior, intercept_prior=prior, inference="mcmc")
    estimator.fit(X, y)  # the first fit of a process loads modules
    return lambda seed: estimator.set_params(random_state=seed).fit(X, y)


SAMPLERS = [ours, as_documented, compiled]


@lru_cache(maxsize=1)
def _prepared(sampler: Callable[..., Sampler], data: str) -> Sampler:
    X, y = load(data)
    return sampler(scale(X), y)


def _measure(sampler: Callable[..., Sampler], data: str, seed: int) -> dict[str, Any]:
    run = _prepared(sampler, data)
    seconds, draws = timed(lambda: run(seed), 1)
    if sampler is ours:
        sites = draws.to_arviz(log_likelihood=False).posterior
        draws = np.dstack([sites["intercept"], sites["coef"]])
    moments = {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
    return {"seconds": seconds, "ess": least_ess(draws), **moments}


def rows(repeats: int) -> Iterator[dict[str, Any]]:
    """The samplers take turns, each in a process of its own: JAX's device count is fixed at start."""
    with ExitStack() as stack:
        pools = {
            s: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for s in SAMPLERS
        }
        for data in SAMPLING:
            rounds = []
            for seed in range(repeats):
                mine, *peers = (pools[s].submit(_measure, s, data, seed).result() for s in SAMPLERS)
                found = {"our seconds": mine["seconds"], "our ESS": mine["ess"]}
                for sampler, peer in zip(SAMPLERS[1:], peers, strict=True):
                    error = mine["sd"] * np.sqrt(1 / mine["ess"] + 1 / peer["ess"])
                    assert np.all(np.abs(mine["mean"] - peer["mean"]) < 5 * error), (sampler, data)
                    speeds = [run["ess"] / run["seconds"] for run in (mine, peer)]
                    found[f"{sampler.__name__} ratio"] = speeds[0] / speeds[1]
                rounds.append(found)
            yield {"data": data, **pd.DataFrame(rounds).median()}


def horseshoe(repeats: int) -> Iterator[dict[str, Any]]:
    """500 genes in 69 samples of two tissues, beside NUTS on the same program."""
    import bayesclf as bc

    X, y = load("tissue_gene_expression")
    X, y = X[np.isin(y, (0, 3))], y[np.isin(y, (0, 3))]
    mine, peer = (
        bc.LogisticRegression(
            bc.priors.Horseshoe(), inference=bc.inference.MCMC(backend=backend), random_state=0
        )
        for backend in ("auto", "numpyro")
    )
    mine.fit(X, y)  # compiles
    seconds, theirs = timed(lambda: mine.fit(X, y), repeats)[0], timed(lambda: peer.fit(X, y), 1)[0]
    ess = mine.diagnostics_.ess, peer.diagnostics_.ess
    error = mine.summary().sd * np.sqrt(1 / ess[0] + 1 / ess[1])
    assert mine.diagnostics_.converged
    assert np.all(np.abs(mine.summary().estimate - peer.summary().estimate) < 5 * error)
    yield {"data": "genes", "ours": seconds, "NUTS": theirs, "our ESS": ess[0], "its ESS": ess[1]}
