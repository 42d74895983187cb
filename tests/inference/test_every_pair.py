"""Every model under every engine and backend, against answers worked out here from scratch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import optimize, special, stats

import bayesclf as bc
from bayesclf.errors import UnsupportedError
from bayesclf.inference import MAP, MCMC, ML, VI, Exact, Laplace
from bayesclf.priors import DoubleExponential, Normal
from tests.cases import Grid, monte_carlo_error

RNG = np.random.default_rng(3)
x = RNG.normal(0.4, 1, 30)
X = x[:, None]
y = (x + RNG.logistic(size=30) > 0.3).astype(int)
y3 = (np.outer(x, [-1, 0, 1]) + RNG.gumbel(size=(30, 3))).argmax(axis=1)
SIGN = 2 * y - 1


@dataclass
class Case:
    """A model over unconstrained coordinates u. ``shown`` maps u to the rows of its summary."""

    fit: Any
    size: int
    log_likelihood: Any
    log_prior: Any
    shown: Any = lambda *u: np.array(u)
    log_jacobian: Any = lambda *u: 0.0
    engines: tuple = (ML, MAP, Laplace, VI, MCMC)

    def log_joint(self, *u):
        return self.log_likelihood(*u) + self.log_prior(*u) + self.log_jacobian(*u)

    def peak(self, function):
        options = {"xatol": 1e-9, "fatol": 1e-14, "maxiter": 5000}
        start = np.full(self.size, 0.1)
        return optimize.minimize(
            lambda u: -function(*u), start, method="Nelder-Mead", options=options
        ).x

    @cached_property
    def nodes(self):
        line = np.linspace(-6, 6, 91)
        rule = Grid(lambda *z: -0.5 * sum(v**2 for v in z), *[line] * self.size)
        return np.array(rule.points), rule.weights

    def moments(self, points, weights):
        values = self.shown(*points)
        mean = values @ weights
        return mean, np.sqrt((values - mean[:, None]) ** 2 @ weights)

    def gaussian(self, mean, root):
        return self.moments(mean[:, None] + root @ self.nodes[0], self.nodes[1])

    def ml(self):
        return self.shown(*self.peak(self.log_likelihood)), None

    def map(self):
        return self.shown(*self.peak(lambda *u: self.log_likelihood(*u) + self.log_prior(*u))), None

    def laplace(self):
        mode, h = self.peak(self.log_joint), 1e-3 * np.eye(self.size)
        corners = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
        hessian = [
            [sum(s * self.log_joint(*(mode + i * a + j * b)) for i, j, s in corners) for a in h]
            for b in h
        ]
        return self.gaussian(mode, np.linalg.cholesky(np.linalg.inv(np.array(hessian) / -4e-6)))

    def vi(self):
        (z, weights), size = self.nodes, self.size

        def unpack(packed):
            root = np.diag(np.exp(packed[size : 2 * size]))
            root[np.tril_indices(size, -1)] = packed[2 * size :]
            return packed[:size], root

        def loss(packed):
            mean, root = unpack(packed)
            return (
                -weights @ self.log_joint(*(mean[:, None] + root @ z))
                - packed[size : 2 * size].sum()
            )

        start = np.concatenate([np.zeros(size), -np.ones(size), np.zeros(size * (size - 1) // 2)])
        return self.gaussian(*unpack(optimize.minimize(loss, start).x))

    def exact(self):
        grid = Grid(self.log_joint, *[np.linspace(-7, 7, 281)] * self.size)
        return self.moments(np.array(grid.points), grid.weights)

    mcmc = exact


def scores(intercept, slope):
    return np.asarray(intercept)[..., None] + np.multiply.outer(slope, x)


def normal_prior(*u):
    return sum(stats.norm.logpdf(v, scale=1.5) for v in u)


def regression(link, log_likelihood):
    def fit(engine):
        priors = {"prior": Normal(1.5), "intercept_prior": Normal(1.5)}
        return bc.LogisticRegression(**priors, link=link, inference=engine, random_state=0).fit(
            X, y
        )

    return Case(fit, 2, lambda b, w: log_likelihood(scores(b, w)).sum(axis=-1), normal_prior)


def by_loss(loss, formula, prior=Normal, log_prior=stats.norm.logpdf, engines=(ML, MAP, VI, MCMC)):
    def fit(engine):
        options = {"intercept_prior": Normal(1.5), "inference": engine, "random_state": 0}
        return bc.LossClassifier(loss, prior=prior(1.5), **options).fit(X, y)

    return Case(
        fit,
        2,
        lambda b, w: -formula(SIGN * scores(b, w)).sum(axis=-1),
        lambda b, w: normal_prior(b) + log_prior(w, scale=1.5),
        engines=engines,
    )


def users_program(X, y=None):
    slope = numpyro.sample("slope", dist.LogNormal(0, 0.5))
    intercept = numpyro.sample("intercept", dist.Normal(0, 1.5))
    numpyro.sample("y", dist.Bernoulli(logits=intercept + slope * X[:, 0]), obs=y)


def three_slopes(u, v):
    return np.tensordot(np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)]).T, [u, v], 1)


def softmax_log_likelihood(u, v):
    logs = special.log_softmax(np.multiply.outer(three_slopes(u, v), x), axis=0)
    return sum(logs[k][..., y3 == k].sum(axis=-1) for k in range(3))


def bernoulli_logs(u, ones, zeros):
    return ones * special.log_expit(u) + zeros * special.log_expit(-u)


TARGET = 40 + 3 * (x + RNG.normal(size=30))
CASES = {
    "hinge": by_loss("hinge", lambda m: np.maximum(0, 1 - m)),
    "squared_hinge": by_loss(
        "squared_hinge", lambda m: np.maximum(0, 1 - m) ** 2, engines=(ML, MAP, Laplace, VI, MCMC)
    ),
    "lasso": by_loss(
        "logistic", lambda m: np.logaddexp(0, -m), DoubleExponential, stats.laplace.logpdf
    ),
    "naive_bayes": Case(
        lambda engine: bc.NaiveBayes(
            concentration=2, class_prior=[0.5, 0.5], inference=engine, random_state=0
        ).fit(np.repeat([True, False, True, False], [3, 9, 8, 4])[:, None], np.arange(24) >= 12),
        2,
        lambda u, v: bernoulli_logs(u, 3, 9) + bernoulli_logs(v, 8, 4),
        lambda u, v: bernoulli_logs(u, 1, 1) + bernoulli_logs(v, 1, 1),
        shown=lambda *u: special.expit(u),
        log_jacobian=lambda u, v: bernoulli_logs(u, 1, 1) + bernoulli_logs(v, 1, 1),
        engines=(ML, MAP, Laplace, VI, MCMC, Exact),
    ),
    "regression": Case(
        lambda engine: bc.LinearRegression(
            Normal(1.5, loc=1.0), fit_intercept=False, inference=engine, random_state=0
        ).fit(X, TARGET - 40),
        2,
        lambda w, u: stats.norm.logpdf(TARGET - 40, scores(0, w), np.exp(u)[..., None]).sum(
            axis=-1
        ),
        lambda w, u: stats.norm.logpdf(w, 1, 1.5 * np.exp(u)) - u,
        shown=lambda w, u: np.array([w, np.exp(u)]),
        log_jacobian=lambda w, u: u,
        engines=(ML, MAP, Laplace, VI, MCMC, Exact),
    ),
    "coin": Case(
        lambda engine: bc.BetaBinomial(2, 3, inference=engine, random_state=0).fit(7, 10),
        1,
        lambda u: 7 * special.log_expit(u) + 3 * special.log_expit(-u),
        lambda u: stats.beta.logpdf(special.expit(u), 2, 3),
        shown=lambda u: np.array([special.expit(u)]),
        log_jacobian=lambda u: special.log_expit(u) + special.log_expit(-u),
        engines=(ML, MAP, Laplace, VI, MCMC, Exact),
    ),
    "logit": regression("logit", lambda f: special.log_expit(SIGN * f)),
    "probit": regression("probit", lambda f: stats.norm.logcdf(SIGN * f)),
    "cloglog": regression(
        "cloglog", lambda f: np.where(y, stats.gumbel_l.logcdf(f), stats.gumbel_l.logsf(f))
    ),
    "softmax": Case(
        lambda engine: bc.LogisticRegression(
            Normal(1.5), fit_intercept=False, inference=engine, random_state=0
        ).fit(X, y3),
        2,
        softmax_log_likelihood,
        normal_prior,
        shown=three_slopes,
    ),
    "user": Case(
        lambda engine: bc.NumPyroClassifier(users_program, inference=engine, random_state=0).fit(
            X, y
        ),
        2,
        lambda b, u: special.log_expit(SIGN * scores(b, np.exp(u))).sum(axis=-1),
        lambda b, u: normal_prior(b) + stats.lognorm.logpdf(np.exp(u), 0.5),
        shown=lambda b, u: np.array([b, np.exp(u)]),
        log_jacobian=lambda b, u: u,
    ),
}


@pytest.mark.parametrize("backend", ["auto", pytest.param("numpyro", marks=pytest.mark.medium)])
@pytest.mark.parametrize(
    "engine",
    [ML, MAP, Laplace, Exact, *(pytest.param(e, marks=pytest.mark.medium) for e in (VI, MCMC))],
)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:There is no interval")
def test_pair_is_right_or_refused(name, engine, backend):
    case = CASES[name]
    if engine not in case.engines or (engine, backend) == (Exact, "numpyro"):
        with pytest.raises(UnsupportedError, match=r"These engines can: .*'map'"):
            case.fit(engine(backend=backend))
        return
    model = case.fit(engine(backend=backend))
    mean, sd = getattr(case, engine.__name__.lower())()
    table = model.summary()
    assert model.diagnostics_.converged
    assert model.diagnostics_.engine == engine.__name__.lower()
    if sd is None:
        np.testing.assert_allclose(table.estimate, mean, atol=1e-6)
        return
    # The generic Gaussians are summarised by 4,000 low-variance draws.
    error = monte_carlo_error(model, sd) if engine is MCMC else 0.005 * sd
    assert np.all(np.abs(table.estimate - mean) < error)
    assert np.all(np.abs(table.sd - sd) < error)
