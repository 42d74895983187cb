"""Generative programs whose answers are known."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_iris

import bayesclf as bc

X, y = load_iris(return_X_y=True)


def fit(program, X=X, y=y, inference="ml", sample_weight=None, **options):
    model = bc.NumPyroClassifier(program, inference=inference, random_state=0, **options)
    return model.fit(X, y, sample_weight)


def parameters(X, y, k=3):
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(k)))
    with numpyro.plate("feature", X.shape[1]):
        sd = numpyro.sample("sd", dist.HalfNormal(2))
        with numpyro.plate("class", k):
            mu = numpyro.sample("mu", dist.Normal(0, 10))
    return mu[numpyro.sample("y", dist.Categorical(shares), obs=y)], sd


def diagonal(X, y=None, k=3):
    numpyro.sample("x", dist.Normal(*parameters(X, y, k)).to_event(1), obs=X)


def by_factor(X, y=None):
    numpyro.factor("density", dist.Normal(*parameters(X, y)).log_prob(X).sum(axis=1))


def discriminant(X, y=None, covariances=1):
    mean, sd = parameters(X, y)
    root = numpyro.sample("root", dist.LKJCholesky(4).expand([covariances]))
    wider = (
        numpyro.sample("wider", dist.LogNormal().expand([covariances - 1, 4]))
        if covariances > 1
        else jnp.ones((0, 4))
    )
    root = (jnp.vstack([jnp.ones(4), wider]) * sd)[..., None] * root
    numpyro.sample("x", dist.MultivariateNormal(mean, scale_tril=root[y % covariances]), obs=X)


def diagonal_joint(X, y, new, weights=None):
    """log p(y, x) at the ML estimate, (rows, classes), with gaps left out."""
    w = (np.ones(len(y)) if weights is None else weights)[:, None]
    counts, X = w * ~np.isnan(X), np.nan_to_num(X)
    mu = np.array([(counts * X)[y == k].sum(0) / counts[y == k].sum(0) for k in range(3)])
    variance = (counts * (X - mu[y]) ** 2).sum(0) / counts.sum(0)
    cells = -((new[:, None] - mu) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    return np.nansum(cells, axis=2) + np.log(np.bincount(y, w[:, 0]) / w.sum())
