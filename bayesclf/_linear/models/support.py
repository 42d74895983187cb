"""A kernel SVM, which keeps only its support vectors."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Point, Posterior
from bayesclf._core.predictor import ClassPredictor, Predictor, Sampler
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._linear.densities.hinge.dual import gram_mode
from bayesclf._linear.densities.hinge.gram import Gram
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.models.model import Model
from bayesclf._linear.terms.base import column
from bayesclf.errors import UnsupportedError
from bayesclf.kernels import Kernel
from bayesclf.priors import Normal


@dataclass(frozen=True)
class SupportModel:
    """The MAP of a hinge loss under covariance scale² k. Many classes also need its ``features``."""

    kernel: Kernel
    dual_scale: float
    likelihood: Likelihood
    intercept: bool
    X: Matrix
    features: Model | None
    n_inputs: int | None = None  # where the kernel reads only the first so many encoded columns
    offset: int | None = None  # the encoded column

    improper = names = ()
    learns_scale = False
    evidence_scope = "nothing"

    @property
    def reported_prior(self) -> Normal:
        return Normal(self.dual_scale)

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        def program() -> Program:
            raise UnsupportedError(
                "This fit is in the dual. Use backend='numpyro' for the program."
            )

        inputs, given = _apart(X, self.n_inputs, self.offset)
        gram = Gram(
            self.kernel,
            self.dual_scale**2,
            inputs,
            y,
            weights,
            self.likelihood,
            self.intercept,
            given,
        )
        linear = self.features and self.features.as_gaussian(self.features.rows(X, y, weights))
        traits = Traits(likelihood=False, smooth=False)
        return Problem(traits, program, kinked_mode=partial(gram_mode, gram, linear or None))

    def log_prior(self, predictor: Predictor, draws: int, X: Matrix, weights: Array) -> Sites:
        """A fit in the dual has no weights whose density it would be."""
        return {}

    def predictor(self, posterior: Posterior) -> "SupportPredictor":
        assert isinstance(posterior, Point)
        assert posterior.dual is not None
        support = np.flatnonzero(posterior.dual.coef.any(axis=0))
        coef = self.dual_scale**2 * posterior.dual.coef[:, support]
        vectors = self.kernel._compact(_apart(self.X[support], self.n_inputs, self.offset)[0])
        return SupportPredictor(
            replace(posterior, dual=None), self.kernel, vectors, coef, self.n_inputs, self.offset
        )


@dataclass(frozen=True)
class SupportPredictor(ClassPredictor):
    """score(x) = coef · k(vectors, x) + intercept + any offset."""

    kernel: Kernel
    vectors: Matrix
    coef: Array
    n_inputs: int | None = None
    offset: int | None = None

    is_likelihood = False

    @property
    def n_classes(self) -> int:
        return max(2, len(self.coef))

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"intercept": ("class",) * (self.n_classes > 2)}

    def score(self, X: Matrix) -> Array:
        inputs, given = _apart(X, self.n_inputs, self.offset)
        scores = self.kernel._times(inputs, self.vectors, self.coef.T)
        return (
            given + (scores[:, 0] if self.n_classes == 2 else scores) + self.estimate()["intercept"]
        )

    def decision(self, X: Matrix) -> Array:
        return self.score(X)

    def latent(self, X: Matrix) -> tuple[Array, Array]:
        mean = self.score(X)
        return mean, np.zeros_like(mean)

    def drawn_scores(self, draws: int | None) -> Sampler:
        return lambda X: self.score(X)[None]

    def sampler(self, draws: int | None = None) -> Any:
        raise UnsupportedError("The hinge loss gives no probabilities. Set probability=True.")


def _apart(X: Matrix, n_inputs: int | None, offset: int | None) -> tuple[Matrix, Array | float]:
    return X if n_inputs is None else X[:, :n_inputs], 0.0 if offset is None else column(X, offset)
