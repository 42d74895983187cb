"""The Beta-Binomial coin."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.laws import Beta
from bayesclf._core.posterior import ClosedForm, Posterior
from bayesclf._core.predictor import ClassPredictor, Predictor, Sampler
from bayesclf._core.problem import Conjugate, Problem, Traits
from bayesclf._core.program import Program
from bayesclf._tables.blocks import map_rows

TRAITS = Traits(conjugate=True)


def coin(y: Any = None, *, a: Any, b: Any, flips: int = 1) -> None:
    """p ~ Beta(a, b), and each flip y ~ Bernoulli(p)."""
    import numpyro
    import numpyro.distributions as dist

    p = numpyro.sample("p", dist.Beta(a, b))
    numpyro.sample("y", dist.Bernoulli(p * np.ones(flips)), obs=y)


@dataclass(frozen=True)
class CoinModel:
    a: float
    b: float
    improper = ()
    evidence_scope = "the labels of 2 classes"

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        tails, heads = counts = np.bincount(y, weights, minlength=2).astype(float)
        a, b = np.array([self.a, self.b], dtype=float)

        def program() -> Program:
            from bayesclf._core.compiled import weigh

            def counted(counts: Any, a: Any, b: Any) -> None:
                with weigh(counts):
                    coin(np.array([0, 1]), a=a, b=b)

            return Program(counted, {"counts": counts, "a": a, "b": b})

        def energy(sites: Sites, with_prior: bool) -> float:
            p = sites["p"]
            up, down = (heads + a - 1, tails + b - 1) if with_prior else (heads, tails)
            constant = special.betaln(a, b) if with_prior else 0.0
            return float(constant - special.xlogy(up, p) - special.xlog1py(down, -p))

        conjugate = Conjugate(
            posterior=(Beta("p", heads + a, tails + b),),
            likelihood=(Beta("p", heads + 1, tails + 1),),
            log_evidence=float(special.betaln(heads + a, tails + b) - special.betaln(a, b)),
            energy=energy,
        )
        return Problem(TRAITS, program, conjugate=conjugate)

    def predictor(self, posterior: Posterior) -> "CoinPredictor":
        return CoinPredictor(posterior)

    def log_prior(self, predictor: Predictor, draws: int, X: Matrix, weights: Array) -> Sites:
        return {"p": stats.beta.logpdf(predictor.sample(draws)["p"], self.a, self.b)}


@dataclass(frozen=True)
class CoinPredictor(ClassPredictor):
    """It has no features, so X only says how many flips to predict."""

    n_classes = 2

    def is_coefficient(self, site: str) -> bool:
        return False

    def sampler(self, draws: int | None = None) -> Sampler:
        logs = _log_both(self.sample(draws)["p"])[:, None]
        return lambda X: np.broadcast_to(logs, (len(logs), X.shape[0], 2))

    def log_proba(self, X: Matrix) -> Array:
        return np.tile(_log_both(self.estimate()["p"]), (X.shape[0], 1))

    def marginals(self, prob: float) -> tuple[Sites, Sites, Sites]:
        sd, lower, upper = super().marginals(prob)
        return sd, {"p": np.maximum(lower["p"], 0)}, {"p": np.minimum(upper["p"], 1)}

    def interval(self, X: Matrix, prob: float) -> tuple[Array, Array]:
        _, lower, upper = (ends["p"] for ends in self.marginals(prob))
        rows = (X.shape[0], 1)
        return np.tile([1 - upper, lower], rows), np.tile([1 - lower, upper], rows)

    def counts(self, trials: int) -> Array:
        """P(k successes in ``trials`` flips), for k = 0, ..., trials."""
        k = np.arange(trials + 1)
        for law in self.posterior.laws if isinstance(self.posterior, ClosedForm) else ():
            assert isinstance(law, Beta)
            return stats.betabinom.pmf(k, trials, law.a, law.b)
        p = self.sample()["p"]
        return map_rows(lambda k: stats.binom.pmf(k[:, None], trials, p).mean(axis=1), k, len(p))


def _log_both(p: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.stack([np.log1p(-p), np.log(p)], axis=-1)
