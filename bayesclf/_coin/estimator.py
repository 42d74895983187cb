"""The Beta-Binomial coin."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from bayesclf._base import Array, check_number, generator
from bayesclf._coin.model import TRAITS, CoinModel, coin
from bayesclf._core.problem import Traits
from bayesclf._tables.blocks import check_size
from bayesclf._tables.labels import read_counts
from bayesclf._tables.seen import Seen
from bayesclf._types import RandomState
from bayesclf._workflow.estimator import Estimator
from bayesclf._workflow.simulation import simulate_prior
from bayesclf._workflow.training import fit
from bayesclf._workflow.uncertainty import interval
from bayesclf.inference import InferenceArgument

_ONE_FLIP = np.empty((1, 0))


class BetaBinomial(Estimator):
    """A coin: p ~ Beta(a, b), and each flip is 1 with probability p.

    For n successes in N trials, the next flip is 1 with probability n / N under ML,
    (n + a - 1) / (N + a + b - 2) under MAP, and (n + a) / (N + a + b) under the posterior.
    Where the posterior's density is highest at 0 or 1, that end is the MAP.

    Parameters
    ----------
    a, b : the prior's counts of successes and of failures.
    inference : any engine; "auto" is exact.
    random_state, keep_data : as for ``LogisticRegression``.

    Attributes
    ----------
    p_ : the probability that the next flip is 1.
    successes_, trials_ : the totals so far.

    Examples
    --------
    >>> BetaBinomial(a=2, b=3).fit(7, trials=10).predict_proba()
    array([0.4, 0.6])
    """

    successes_: int
    trials_: int

    def __init__(
        self,
        a: float = 1.0,
        b: float = 1.0,
        *,
        inference: InferenceArgument = "auto",
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.a = a
        self.b = b
        self.inference = inference
        self.random_state = random_state
        self.keep_data = keep_data

    def _traits(self) -> Traits:
        return TRAITS

    def _coin(self) -> CoinModel:
        check_number("a", self.a, above=0)
        check_number("b", self.b, above=0)
        return CoinModel(self.a, self.b)

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        flips, model = 1 if X is None else X, self._coin()
        check_number("For a coin, X, the number of flips,", flips, at_least=1, whole=True)
        return simulate_prior(partial(coin, a=model.a, b=model.b, flips=flips), draws, rng, {}, {})

    def fit(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Self:
        """Fit to a sequence of 0s and 1s, or to counts of ``successes`` out of ``trials``."""
        return self._fit(*_flips(successes, trials))

    def partial_fit(self, successes: ArrayLike, trials: ArrayLike | None = None) -> Self:
        """Add flips to those seen so far. The result is that of one ``fit`` to them all."""
        y, weights = _flips(successes, trials)
        if not self.__sklearn_is_fitted__():
            return self._fit(y, weights)
        seen = _flips(self.successes_, self.trials_)
        if self._training is not None:
            seen = self._training.y, self._training.weights
        return self._fit(np.append(seen[0], y), np.append(seen[1], weights))

    def _fit(self, y: Array, weights: Array) -> Self:
        engine, model = self._engine(), self._coin()
        tied = not engine._uses_prior or max(self.a, self.b) < 1 or self.a == self.b == 1
        if engine._is_point and tied and not len(y):
            raise ValueError("With no flips, no single p is the likeliest. Use inference='exact'.")
        rng = generator(self.random_state)
        predictor, training = fit(model, engine, np.empty((len(y), 0)), y, weights, rng)
        return self._adopt(
            predictor,
            training,
            p_=float(predictor.estimate()["p"]),
            successes_=int(weights @ y),
            trials_=int(weights.sum()),
            classes_=np.array([0, 1]),
            _seen=Seen(None, counts := np.bincount(y, weights, 2), counts),
        )

    def _coords(self) -> dict[str, list[object]]:
        return {"class": [0, 1]}

    def _prior_text(self) -> str:
        return f"Beta({self.a:g}, {self.b:g})"

    def predict(self) -> int:
        """The likelier outcome of the next flip."""
        return int(self.predict_proba().argmax())

    def predict_proba(self) -> Array:
        """[P(0), P(1)] for the next flip."""
        p = float(self._fitted().estimate()["p"])
        return np.array([1 - p, p])

    def predict_log_proba(self) -> Array:
        """The log of ``predict_proba``."""
        return self._fitted().log_proba(_ONE_FLIP)[0]

    def predict_proba_draws(
        self, draws: int | None = None, random_state: RandomState = None
    ) -> Array:
        """[1 - p, p] for each draw of p, (draws, 2). A ``random_state`` gives fresh ones."""
        return self._drawn(random_state).proba_draws(_ONE_FLIP, draws)[:, 0]

    def predict_proba_interval(self, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed ``(lower, upper)`` of [1 - p, p]. NaN under ML and MAP."""
        lower, upper = interval(self._fitted(), _ONE_FLIP, prob)
        return lower[0], upper[0]

    def predict_counts(self, trials: int) -> Array:
        """P(k successes in ``trials`` more flips), for k = 0, ..., trials.

        It is Beta-Binomial under the exact posterior, and Binomial under ML and MAP.
        """
        check_number("trials", trials, at_least=0, whole=True)
        check_size(10 * trials, f"The distribution over {trials:,} trials", "Ask for fewer.")
        return self._fitted().counts(trials)

    def numpyro_model(self) -> Callable[..., None]:
        """The generative program ``(y=None)``, with the sites "p" and "y"."""
        return partial(coin, a=self.a, b=self.b)


def _flips(successes: Any, trials: Any) -> tuple[Array, Array]:
    """Outcomes, and how many times each came up."""
    if trials is None and not np.isin(np.asarray(successes), (0, 1)).all():
        raise ValueError(
            "Without trials, successes must be a sequence of 0s and 1s, with no NaN. For counts, "
            "call fit(successes, trials)."
        )
    heads, flips = read_counts(successes, 1 if trials is None else trials)
    counts = np.column_stack([flips - heads, heads])
    group, y = np.nonzero(counts)
    return y, counts[group, y]
