"""Fitting a kernel classifier: in the dual for an SVM, and otherwise on the kernel's features."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from bayesclf._base import Array, Matrix, check_number
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.predictor import Predictor
from bayesclf._linear.data import InMemory
from bayesclf._linear.fit import LinearFitter
from bayesclf._linear.kernel.learning import FLAT_VARIANCE, Evidence, LabelEvidence, learn_kernel
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.model import LinearModel, class_likelihood
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.svm.support import SupportModel
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.kernel import KernelTerm
from bayesclf._tables.blocks import check_size
from bayesclf._tables.sampling import shuffled_rows
from bayesclf._workflow.training import Training, fit
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn
from bayesclf.inference import MAP
from bayesclf.kernels import Kernel
from bayesclf.kernels._features import KernelFeatures, MercerCheck
from bayesclf.priors import Normal

M = TypeVar("M", bound=LinearModel)
_MOST_EXACT = 8000
_MOST_QUICK_DUAL = 100_000
MOST_JOINT_DUAL = 1500  # multipliers: a joint SVM needs dense features, and pairs of classes do not


def check_prior(spec: PriorSpec) -> None:
    default_prior = spec.default or Normal()
    if (
        spec.is_mapping
        or type(default_prior) is not Normal
        or default_prior.loc
        or default_prior.standardize
    ):
        raise UnsupportedError(
            "A kernel model takes prior='auto' or Normal(s), for the covariance s²·k, with no loc "
            "and no standardising. RBF() scales the columns itself; for others, use a Pipeline."
        )


def choose_rank(rank: Any, n_rows: int, most: int) -> int:
    """How many rows to build features on. "auto" is exact up to ``most``."""
    if isinstance(rank, str) and rank == "auto":
        rank = n_rows if n_rows <= most else min(most, 1000 if n_rows <= 20_000 else 500)
    elif rank is not None:
        check_number("rank, unless it is 'auto' or None,", rank, at_least=1, whole=True)
    rank = min(rank or n_rows, n_rows)
    remedy = "Pass a smaller rank, such as rank=500, for a low-rank basis."
    check_size(6 * rank**2, f"A kernel on {rank:,} rows", remedy, most=6 * _MOST_EXACT**2)
    check_size(2 * n_rows * rank, f"{rank:,} kernel features of {n_rows:,} rows", remedy)
    return rank


def intercept_variance(spec: PriorSpec) -> float:
    own = spec.intercept
    return 0.0 if own is None else own.scale**2 if own._proper else FLAT_VARIANCE


def on_features(
    kind: type[M],
    features: KernelFeatures,
    X: Matrix,
    y: Array,
    weights: Array,
    likelihood: Likelihood,
    spec: PriorSpec,
) -> tuple[M, InMemory]:
    """The model whose one term is a kernel, and its columns."""
    terms = Terms((KernelTerm(features),))
    data = InMemory.of(terms, X, y, weights)
    score_sd = float(np.sqrt(np.average(np.abs(features.kernel.diagonal(X)), weights=weights)))
    return kind.of(terms, likelihood, spec, (), data.moments, score_sd=score_sd), data


@dataclass(frozen=True)
class KernelFitter(LinearFitter):
    kernel: Kernel
    rank: Any

    def learned(self, X: Matrix, y: Array, weights: Array) -> "KernelFitter":
        """With the kernel's open parameters set, once for all the parts of a reduction."""
        spec, n_classes = self.columns.spec, int(y.max()) + 1
        if self.loss.likelihood:
            choose_rank(self.rank, len(y), MOST_DENSE)  # refuse before any long work
            positives = range(n_classes) if n_classes > 2 else [1]

            def evidences(rows: Array) -> list[Evidence]:
                return [
                    LabelEvidence(Binary(self.loss), 1 * (y[rows] == k), weights[rows])
                    for k in positives
                ]

            scale, offset = spec.default.scale if spec.default else None, intercept_variance(spec)
            kernel = learn_kernel(
                self.kernel, X, y, weights, evidences, scale, offset, len(positives)
            )
        else:
            kernel = self.kernel._plan(X, weights).by_rule
        return replace(self, kernel=kernel)

    def bound(
        self, X: Matrix, y: Array, weights: Array, n_classes: int
    ) -> tuple[LinearModel, InMemory]:
        spec = self.columns.spec
        likelihood = class_likelihood(self.loss, n_classes, spec)
        # Past that many parameters, only a smooth mode and Laplace have a way on.
        dense = self.engine._needs_covariance or not self.loss.smooth
        rank = choose_rank(
            self.rank, len(y), MOST_DENSE // likelihood.n_scores - 1 if dense else MOST_DENSE - 1
        )
        lift = KernelFeatures.of(self.kernel, X, weights, rank)
        return on_features(LinearModel, lift, X, y, weights, likelihood, spec)

    def __call__(self, X: Matrix, y: Array, weights: Array) -> tuple[Predictor, Training]:
        spec, n_classes = self.columns.spec, int(y.max()) + 1
        if not self._suits_dual(X, n_classes):
            return super().__call__(X, y, weights)
        if self.rank == "auto" and len(y) > _MOST_QUICK_DUAL:
            _warn(
                f"An exact kernel SVM on {len(y):,} rows can take hours. Pass rank=500 for a "
                "low-rank one, or rank=None to accept that.",
                InferenceWarning,
            )
        features = self.bound(X, y, weights, n_classes)[0] if n_classes > 2 else None
        likelihood = class_likelihood(self.loss, n_classes, spec)
        assert spec.default is not None
        model = SupportModel(
            self.kernel,
            spec.default.scale,
            likelihood,
            spec.intercept is not None,
            X.copy(),
            features,
        )
        return fit(model, self.engine, X, y, weights, self.rng)

    def _suits_dual(self, X: Matrix, n_classes: int) -> bool:
        engine, own, n = self.engine, self.columns.spec.intercept, X.shape[0]
        plain = isinstance(engine, MAP) and (engine.backend, engine.optimizer) == ("auto", "auto")
        exact = self.rank in ("auto", None) and (
            n_classes == 2 or (n + 1) * (n_classes - 1) <= MOST_DENSE
        )
        if not (plain and exact and self.loss._most_dual) or (own and own._proper):
            return False
        if self.kernel._known_valid:
            return True
        sample = X[shuffled_rows(X)[:1000]]
        return MercerCheck.of(np.linalg.eigvalsh(self.kernel._blocked(sample, sample))).ok
