"""A new loss, naive Bayes family or engine is one class. Each here meets a known answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import bayesclf as bc
from bayesclf._core.laws import Gamma
from bayesclf._core.posterior import Draws
from bayesclf._core.results import Check, Diagnostics
from bayesclf._naive_bayes.columns import FAMILIES
from bayesclf._naive_bayes.family import Family
from bayesclf._store import format3, values
from bayesclf._tables.cells import class_totals
from bayesclf.inference._engine import Engine
from bayesclf.priors import Normal
from tests.cases import SEP, Grid, monte_carlo_error, simulated


class Gosset(bc.losses.MarginLoss):
    """The link of Student's t with two degrees of freedom."""

    likelihood, convex = True, False

    def of_margin(self, margin, xp=np):
        return -xp.log((1 + margin / xp.sqrt(2 + margin**2)) / 2)


def test_a_loss(tmp_path):
    (X, y), options = SEP, {"prior": Normal(1.0), "fit_intercept": False, "random_state": 0}

    def log_joint(w):
        margins = np.multiply.outer(w, (2 * y - 1) * X[:, 0])
        return stats.t.logcdf(margins, 2).sum(axis=-1) + stats.norm.logpdf(w)

    with pytest.warns(bc.errors.InferenceWarning, match="not convex"):
        point = bc.LossClassifier(Gosset(), inference="map", **options).fit(X, y)
    assert point.coef_[0, 0] == pytest.approx(optimize.brent(lambda w: -log_joint(w)), abs=1e-6)

    model = bc.LossClassifier(Gosset(), inference="mcmc", **options).fit(X, y)
    grid, evidence = Grid(log_joint, np.linspace(-6, 8, 1001)), model.log_evidence()
    assert abs(model.coef_[0] - grid.mean) < monte_carlo_error(model, grid.sd)
    assert abs(evidence.value - grid.log_evidence) < 4 * evidence.se
    bc.save(model, tmp_path / "model")
    assert (bc.load(tmp_path / "model", Gosset).predict_proba(X) == model.predict_proba(X)).all()


@dataclass(frozen=True)
class Exponential(Family):
    """Waiting times, with a Gamma(concentration, 1) prior on the rate."""

    name, takes, measure = "exponential", "non-negative numbers", "density"

    @classmethod
    def rejects(cls, x):
        return x < 0

    @classmethod
    def count(cls, X, members):
        return class_totals(X, members, np.ones_like), class_totals(X, members, lambda x: x)

    def law(self, prior=True, data=1.0):
        n, total = self.stats
        return Gamma("rate", (self.concentration if prior else 1) + data * n, prior + data * total)

    def terms(self, sites):
        return lambda x, rate: np.log(rate) - rate * x, (sites["rate"],)

    def predictive_terms(self):
        return lambda x, a, b: np.log(a / b) - (a + 1) * np.log1p(x / b), (
            self.law().shape,
            self.law().rate,
        )

    def sample_parameters(self):
        import numpyro
        import numpyro.distributions as dist

        prior = self.law(data=0)
        rate = numpyro.sample("rate", dist.Gamma(prior.shape, prior.rate).to_event())
        return lambda y, x: dist.Exponential(rate[y])

    def pseudo_rows(self):
        n, total = self.stats
        return (total / n)[None], n[None]

    def simulate(self, sites, rng):
        return rng.exponential(1 / sites["rate"])


def test_a_family(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, Exponential.name, Exponential)
    # The store fills this from FAMILIES when it is imported, which here has already happened.
    monkeypatch.setitem(
        format3.RECORDS,
        "family.exponential",
        values.Kind(Exponential, "columns concentration stats"),
    )
    X, y = pd.DataFrame({"wait": [0.2, 0.5, np.nan, 0.1, 3.0, 1.5, 4.0, 2.0]}), np.arange(8) // 4
    waits, new = [X.wait[y == k].dropna() for k in (0, 1)], pd.DataFrame({"wait": [1.0]})

    def marginal(times):
        return integrate.quad(
            lambda r: stats.expon.pdf([*times], scale=1 / r).prod() * np.exp(-r), 0, 50
        )[0]

    model = bc.NaiveBayes("exponential").partial_fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    odds = np.array([marginal([*seen, 1.0]) / marginal(seen) for seen in waits])
    np.testing.assert_allclose(model.predict_proba(new)[0], odds / odds.sum())
    assert model.explain(new).sum(axis=1)[0] == pytest.approx(np.log(odds[1] / odds[0]))
    evidence = np.log(marginal(waits[0]) * marginal(waits[1])) + special.betaln(5, 5)
    assert model.log_evidence().value == pytest.approx(evidence)
    assert model.sample(50)[0].wait.min() > 0
    bc.save(model, tmp_path / "model")
    assert (bc.load(tmp_path / "model").predict_proba(new) == model.predict_proba(new)).all()

    for engine in ("ml", bc.inference.ML(backend="numpyro")):
        rates = bc.NaiveBayes("exponential", inference=engine).fit(X, y).summary().estimate[-2:]
        np.testing.assert_allclose(rates, [1 / seen.mean() for seen in waits], rtol=1e-6)


class OnAGrid(Engine):
    """Independent draws of one parameter, from its posterior on a fine grid."""

    _name = "grid"

    def _fit(self, problem, rng):
        density, points = self._density(problem), np.linspace(-10, 10, 4001)[:, None]
        chosen = rng.choice(points, 4000, p=special.softmax(-density.values(points)))
        sites = density.sites(chosen)
        return Draws(
            {name: v.mean(axis=0) for name, v in sites.items()},
            Diagnostics(self._name, "grid", True, 1, float(density.values(chosen).mean())),
            draws={name: v.reshape(4, 1000, *v.shape[1:]) for name, v in sites.items()},
        )

    def _check(self, problem, posterior):
        return Check(True, "The grid is fine.")


def test_an_engine(tmp_path):
    options, error = {"inference": OnAGrid(), "random_state": 0}, 4 / np.sqrt(4000)
    model = bc.LogisticRegression(Normal(1.0), fit_intercept=False, **options).fit(*SEP)
    assert model.coef_[0, 0] == pytest.approx(1.132, abs=0.69 * error)
    assert model.check().ok
    assert model.to_arviz().log_likelihood["y"].shape == (4, 1000, 4)
    bc.save(model, tmp_path / "model")
    assert bc.load(tmp_path / "model", OnAGrid).summary().equals(model.summary())

    exact = stats.beta(9, 6)
    assert bc.BetaBinomial(2, 3, **options).fit(7, 10).p_ == pytest.approx(
        exact.mean(), abs=exact.std() * error
    )
    study = bc.compare(model, *simulated(80, 1), inference=[OnAGrid(), "laplace"], repeats=1)
    assert study.table.log_loss_diff.max() < 0.01
