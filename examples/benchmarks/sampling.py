"""MCMC beside NumPyro and PyMC: the lesser of bulk and tail ESS, per second."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from datasets import SAMPLING, load
from measure import timed
from sklearn.preprocessing import scale


def model(X: Any, y: Any) -> None:
    import numpyro
    import numpyro.distributions as dist

    w = numpyro.sample("w", dist.Normal(0, 1).expand([X.shape[1] + 1]).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=w[0] + X @ w[1:]), obs=y)


def as_documented(X: Any, y: Any, repeats: int) -> tuple[float, Any]:
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(4)

    def run() -> Any:
        mcmc = MCMC(
            NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False
        )
        mcmc.run(jax.random.PRNGKey(0), X, y)
        return np.asarray(mcmc.get_samples(group_by_chain=True)["w"])

    return timed(run, repeats)


def compiled(X: Any, y: Any, repeats: int) -> tuple[float, Any]:
    import jax
    from numpyro.infer import MCMC, NUTS

    @jax.jit
    def chain(key: Any, X: Any, y: Any) -> Any:
        mcmc = MCMC(
            NUTS(model, dense_mass=True), num_warmup=1000, num_samples=1000, progress_bar=False
        )
        mcmc.run(key, X, y)
        return mcmc.get_samples()["w"]

    keys = list(jax.random.split(jax.random.PRNGKey(0), 4))
    run = chain.lower(keys[0], X, y).compile()
    with ThreadPoolExecutor(2) as pool:
        return timed(
            lambda: np.array(list(pool.map(lambda key: np.asarray(run(key, X, y)), keys))), repeats
        )


def nutpie(X: Any, y: Any, repeats: int) -> tuple[float, Any]:
    import nutpie
    import pymc as pm

    with pm.Model() as built:
        w = pm.Normal("w", 0, 1, shape=X.shape[1] + 1)
        pm.Bernoulli("y", logit_p=w[0] + pm.math.dot(X, w[1:]), observed=y)
    ready = nutpie.compile_pymc_model(built)
    return timed(
        lambda: (
            nutpie.sample(ready, chains=4, cores=2, seed=0, progress_bar=False)
            .posterior["w"]
            .values
        ),
        repeats,
    )


def ours(X: Any, y: Any, repeats: int) -> tuple[float, Any]:
    import bayesclf as bc

    prior = bc.priors.Normal(1.0)
    estimator = bc.LogisticRegression(
        prior, intercept_prior=prior, inference="mcmc", random_state=0
    )
    estimator.fit(X[::10], y[::10])  # imports are not part of a fit
    seconds, fitted = timed(lambda: estimator.fit(X, y), repeats)
    draws = fitted.to_arviz(log_likelihood=False).posterior
    return seconds, np.concatenate([draws["intercept"].values[..., None], draws["coef"].values], -1)


SAMPLERS = {f.__name__: f for f in (ours, as_documented, compiled, nutpie)}


def rows(repeats: int) -> Iterator[dict[str, Any]]:
    """Each sampler runs in a process of its own, since JAX's device count is fixed at start."""
    found = {
        name: json.loads(
            subprocess.check_output([sys.executable, __file__, name, str(repeats)]).splitlines()[-1]
        )
        for name in SAMPLERS
    }
    for data in SAMPLING:
        mine, row = found["ours"][data], {"data": data}
        for name in list(SAMPLERS)[1:]:
            peer = found[name][data]
            error = np.array(mine["sd"]) * np.sqrt(1 / mine["ess"] + 1 / peer["ess"])
            assert np.all(np.abs(np.subtract(mine["mean"], peer["mean"])) < 5 * error), (name, data)
            row[f"{name} ratio"] = mine["ess"] / mine["seconds"] / (peer["ess"] / peer["seconds"])
        yield row | {"our seconds": mine["seconds"], "our ESS": mine["ess"]}


if __name__ == "__main__":
    results = {}
    for data in SAMPLING:
        X, y = load(data)
        seconds, draws = SAMPLERS[sys.argv[1]](scale(X), y, int(sys.argv[2]))
        from bayesclf._solvers.mixing import r_hat_and_ess

        moments = {"mean": draws.mean(axis=(0, 1)).tolist(), "sd": draws.std(axis=(0, 1)).tolist()}
        results[data] = {"seconds": seconds, "ess": float(r_hat_and_ess(draws)[1].min()), **moments}
    print(json.dumps(results))
