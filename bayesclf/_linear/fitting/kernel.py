"""Fitting a kernel model: in the dual for an SVM, and otherwise on the kernel's features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, check_number
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.predictor import Predictor
from bayesclf._linear.fitting.fit import Fitter
from bayesclf._linear.fitting.widths import FLAT_VARIANCE, learn_kernel, problems_of
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.models.data import InMemory
from bayesclf._linear.models.model import Model
from bayesclf._linear.models.support import SupportModel
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.terms.kernel import KernelTerm
from bayesclf._tables.blocks import check_size
from bayesclf._tables.sampling import shuffled_rows
from bayesclf._workflow.training import Training, fit
from bayesclf.errors import InferenceWarning, UnsupportedError, _warn
from bayesclf.inference import MAP
from bayesclf.kernels import Kernel
from bayesclf.kernels._features import KernelFeatures, MercerCheck
from bayesclf.priors import Normal

_MOST_EXACT = 8000
_MOST_BESIDE_EFFECTS = 300  # rows for rank="auto": each feature costs the sds' Hessian a fit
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


@dataclass(frozen=True)
class KernelFitter(Fitter):
    """The kernel's term comes before any others, which read the encoded columns after its own."""

    kernel: Kernel
    rank: Any

    @property
    def _n_inputs(self) -> int | None:
        columns = self.columns
        return len(columns.names) - columns.terms.n_slopes if columns.names else None

    def inputs(self, X: Matrix) -> Matrix:
        return X if self._n_inputs in (None, X.shape[-1]) else X[:, : self._n_inputs]

    def learned(self, X: Matrix, y: Array, weights: Array) -> "KernelFitter":
        """With the kernel's open parameters set, by a model without any groups or smooths."""
        spec, likelihood, offset = self.columns.spec, self.likelihood, self.columns.terms.offsets(X)
        if not (isinstance(likelihood, Continuous) or likelihood.loss.likelihood):
            return replace(self, kernel=self.kernel._plan(self.inputs(X), weights).by_rule)
        choose_rank(self.rank, len(y), MOST_DENSE - 1)  # refuse before any long work
        scale, variance = spec.default.scale if spec.default else None, intercept_variance(spec)
        problems = problems_of(likelihood, y, weights, offset)
        kernel = learn_kernel(self.kernel, self.inputs(X), y, weights, problems, scale, variance)
        return replace(self, kernel=kernel)

    def bound(self, X: Matrix, y: Array, weights: Array) -> tuple[Model, InMemory]:
        likelihood, terms, inputs = self.likelihood, self.columns.terms, self.inputs(X)
        # Past that many parameters, only a smooth mode and Laplace have a way on, and only alone.
        is_dense = self.engine._needs_covariance or not likelihood.loss.smooth or terms.varying
        others = terms.width + sum(term.size for term, _ in terms.varying[1:])
        most = MOST_DENSE // likelihood.n_scores - others if is_dense else MOST_DENSE
        most = min(most, _MOST_BESIDE_EFFECTS) if terms.varying else most - 1
        features = KernelFeatures.of(
            self.kernel, inputs, weights, choose_rank(self.rank, len(y), most)
        )
        term = KernelTerm(features, None if inputs is X else self._n_inputs)
        columns = replace(self.columns, terms=replace(terms, parts=(term, *terms.parts)))
        data = (whole := replace(self, columns=columns)).data(X, y, weights)
        score_sd = float(np.sqrt(np.average(np.abs(self.kernel.diagonal(inputs)), weights=weights)))
        return whole.model(data, score_sd), data

    def __call__(
        self, X: Matrix, y: Array, weights: Array, counts: Array | None = None
    ) -> tuple[Predictor, Training]:
        spec = self.columns.spec
        if not self._suits_dual(self.inputs(X)):
            return super().__call__(X, y, weights, counts)
        if self.rank == "auto" and len(y) > _MOST_QUICK_DUAL:
            _warn(
                f"An exact kernel SVM on {len(y):,} rows can take hours. Pass rank=500 for a "
                "low-rank one, or rank=None to accept that.",
                InferenceWarning,
            )
        features = self.bound(X, y, weights)[0] if self.likelihood.n_classes > 2 else None
        assert spec.default is not None
        model = SupportModel(
            self.kernel,
            spec.default.scale,
            self.likelihood,
            spec.intercept is not None,
            X.copy(),
            features,
            self._n_inputs,
            self.columns.terms.offset,
        )
        return fit(model, self.engine, X, y, weights, self.rng)

    def _suits_dual(self, X: Matrix) -> bool:
        engine, own, loss = self.engine, self.columns.spec.intercept, self.likelihood.loss
        n, k = X.shape[0], self.likelihood.n_classes
        plain = isinstance(engine, MAP) and (engine.backend, engine.optimizer) == ("auto", "auto")
        exact = self.rank in ("auto", None) and (k == 2 or (n + 1) * (k - 1) <= MOST_DENSE)
        if not (plain and exact and loss._most_dual) or (own and own._proper):
            return False
        if loss._hard and self.columns.terms.offset is not None:  # its proof rescales the score
            return False
        if self.kernel._known_valid:
            return True
        sample = X[shuffled_rows(X)[:1000]]
        return MercerCheck.of(np.linalg.eigvalsh(self.kernel._blocked(sample, sample))).ok
