"""A loss and a prior on a linear score, bound to data in well-scaled coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._data.blocks import check_classes, check_size
from bayesclf._data.moments import Moments, spreads
from bayesclf._models.linear.basis import Basis, RowSpace
from bayesclf._models.linear.coordinates import is_wide, row_space, well_scaled
from bayesclf._models.linear.predictor import LinearPredictor
from bayesclf._models.linear.prior import ColumnPriors, PriorSpec, warn_if_unlike
from bayesclf._models.predictor import Predictor
from bayesclf._posterior.posterior import Posterior
from bayesclf._problems.identification import find_dependence
from bayesclf._problems.joint import JOINT_FORMS
from bayesclf._problems.linear import MOST_DENSE, Linear, Rows
from bayesclf._problems.problem import Lasso, Problem, Traits
from bayesclf._problems.program import Program, pad_rows, pad_weights
from bayesclf._problems.response import Binary, Response
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.kernels._features import KernelFeatures
from bayesclf.losses import Loss
from bayesclf.priors import Jeffreys, Normal


def traits_of(loss: Loss, spec: PriorSpec) -> Traits:
    if not loss._fittable:
        raise UnsupportedError(
            f"{loss!r} is flat almost everywhere, so no engine can fit it. Its smooth stand-in is "
            "'sigmoid', and its convex one 'hinge'."
        )
    hard = "a hard margin is a constraint, and needs its penalty" if loss._hard else None
    unbounded = loss.bounded and not all(prior._proper for prior in spec.families)
    improper = "a bounded loss needs proper priors, intercept_prior included" if unbounded else None
    funnel = any(prior._hierarchical for prior in spec.families)
    return Traits(
        likelihood=loss.likelihood,
        smooth=loss.smooth and all(prior._smooth for prior in spec.families),
        local=not loss.convex,
        gaussian_shape=not funnel,
        funnel=funnel,
        no_posterior=hard or improper,
        no_likelihood_mode=hard,
    )


@dataclass(frozen=True)
class LinearModel:
    """``prior`` is in the user's units and ``working`` in those of ``basis``.

    A learned scale is ``scale`` per standard deviation. ``breadth`` is the sd that the columns
    under it give the score at scale 1: √d for d continuous columns.
    """

    response: Response
    spec: PriorSpec
    prior: ColumnPriors
    working: ColumnPriors
    basis: Basis
    anchor: Array  # the x at which the intercept's prior applies
    names: tuple[str, ...]
    scale: float
    breadth: float
    rest_scale: float = 1.0  # of the prior outside a lift's features
    features: KernelFeatures | None = None  # a kernel's, which then stand for the user's columns

    hyperprior_width: ClassVar[float] = 0.7  # the sd of the log of scale * breadth

    @classmethod
    def of(
        cls,
        X: Matrix,
        weights: Array,
        *,
        response: Response,
        spec: PriorSpec,
        which: Array,
        names: tuple[str, ...],
        shared_scale: bool,
        most_span: int = MOST_DENSE,
        breadth: float | None = None,
        moments: Moments | None = None,
    ) -> Self:
        """``which`` gives each column's family. Up to ``most_span`` parameters, wide data are
        fitted in the span of their rows. ``moments`` stand in for an ``X`` that is not at hand.
        A given ``breadth`` leaves a learned scale unstandardised."""
        intercept = spec.intercept is not None
        moments = moments or (Moments.without_ends if shared_scale else Moments.of)(X, weights)
        spread = spreads(moments, intercept, shared_scale)
        share = np.divide(moments.sd, spread, out=np.zeros(len(spread)), where=spread > 0)
        standardize = breadth is None
        breadth = breadth or max(float(np.linalg.norm(share[which == 0])), 0.5)
        scale = 2.0 / breadth  # where the search for a learned scale starts
        if spec.rest is not None:
            spec = replace(spec, rest=spec.rest._for_data(weights.sum(), int(np.sum(which == 0))))
        families = (spec.rest or Normal(scale, standardize=standardize), *spec.named.values())
        by_family = np.array([(p.loc, p.scale, p.standardize) for p in families], dtype=float)
        loc, width, standardized = by_family[which].T
        unit = np.where(standardized, spread, 1.0)
        if shared_scale and standardized.any():
            warn_if_unlike(moments.sd, names)
        ignored, unit = unit == 0, np.where(unit > 0, unit, 1.0)
        prior = ColumnPriors(families, which, loc / unit, width / unit)

        centered = spec.intercept is not None and spec.intercept.standardize
        anchor, lift, inner = moments.mean * centered, None, prior
        if most_span and is_wide(X, weights, prior, moments, response.n_scores, most_span):
            lift, inner = row_space(X, prior, ignored, moments.mean * intercept, anchor)
            moments = Moments.of(lift.features(X)[0], weights)
            ignored = np.append(np.zeros(lift.mix.shape[1], dtype=bool), ignored[lift.kept])
        basis, working = well_scaled(inner, moments, weights.sum(), intercept, ignored)
        basis = replace(basis, lift=lift)
        return cls(response, spec, prior, working, basis, anchor, names, scale, breadth)

    @property
    def traits(self) -> Traits:
        return traits_of(self.response.loss, self.spec)

    @property
    def whole_basis(self) -> Basis:
        """From the user's rows, and not from a kernel's features."""
        return self.basis if self.features is None else replace(self.basis, lift=self.features)

    @property
    def kernel(self) -> Any:
        return self.features and self.features.kernel

    @property
    def is_gaussian(self) -> bool:
        """Whether every prior is Normal or flat."""
        return all(p._gaussian for p in [*self.working.used, self.spec.intercept or Normal()])

    @property
    def dual_scale(self) -> float | None:
        """The scale of the prior, if that is one Normal of mean zero."""
        rest = self.spec.rest or Normal(self.scale)
        return rest.scale if type(rest) is Normal and not rest.loc and not self.spec.named else None

    @property
    def learns_scale(self) -> bool:
        return self.spec.rest is None and bool(np.any(self.working.which == 0))

    @property
    def improper(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in np.flatnonzero(~self.prior.proper))

    @property
    def reported_prior(self) -> Any:
        return self.spec.reported(self.scale, self.features is None)

    @property
    def has_flat_intercept(self) -> bool:
        return self.spec.intercept is not None and not self.spec.intercept._proper

    @property
    def evidence_scope(self) -> str:
        flat = f", with a flat intercept under {self.response.loss!r}" * self.has_flat_intercept
        return f"the labels of {self.response.n_classes} classes{flat}"

    def with_scale(self, scale: float) -> Self:
        """This model with another value of the learned scale, in the same coordinates."""
        factor = scale / self.scale
        return replace(
            self,
            prior=self.prior.rescaled(factor),
            working=self.working.rescaled(factor),
            scale=scale,
            rest_scale=self.rest_scale * factor,
        )

    def log_mass(self, energy: float, rows: Rows) -> float:
        """The log joint density at a mode of this energy, but for terms free of the scale."""
        return self.response.n_scores * self.working.log_peak - energy

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        return self.bind_rows(self.rows(X, y, weights))

    def rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        return self.feature_rows(
            X if self.features is None else self.features.mapped(X), y, weights
        )

    def feature_rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        n, k = len(y), self.response.n_classes
        if k > 2:
            what = f"Fitting {k:,} classes to {n:,} rows and {X.shape[1]:,} columns"
            check_classes(k * (2 * n + 2 * k + 10 * X.shape[1]), what)
        return Rows(self.basis.design(X)[0], y, weights)

    def bind_rows(self, rows: Rows) -> Problem:
        linear, own = self.as_gaussian(rows), self.spec.intercept
        if isinstance(self.spec.rest, Jeffreys) and (reason := find_dependence(linear)[0]):
            raise UnsupportedError(f"Jeffreys' prior needs independent columns. {reason}")
        m = self.response.n_scores
        log_normaliser = m * self.working.log_peak
        if own is not None and own._proper:
            log_normaliser += m * (own._log_peak() - np.log(own.scale))
        program = partial(self._working_program, rows, linear.anchor)
        if self.is_gaussian:
            return Problem(self.traits, program, linear, None, log_normaliser)
        return Problem(self.traits, program, None, None, log_normaliser, self._lasso(linear))

    def _lasso(self, linear: Linear) -> Lasso | None:
        prior, own = self.working, self.spec.intercept
        if not all(p._gaussian or p._l1 for p in prior.used) or not (own is None or own._gaussian):
            return None
        kinked = np.array([family._l1 for family in prior.families])[prior.which]
        l1 = np.append(kinked / prior.scale, [0.0] * (own is not None))
        return Lasso(replace(linear, precision=linear.precision * (l1 == 0)), l1)

    def as_gaussian(self, rows: Rows) -> Linear:
        """The linear structure, with a Normal of the same scale in place of any other prior."""
        precision = self.working.precision
        loc = self.working.loc
        anchor = None
        own = self.spec.intercept
        if own is not None:
            precision = np.append(precision, own._proper / own.scale**2)
            loc = np.append(loc, own.loc)
            anchor = self.basis.design(self.anchor[None])[0].dense()[0]
        return Linear(
            rows, self.response, precision, loc, anchor, self._working_names, len(self.names)
        )

    def predictor(self, posterior: Posterior) -> Predictor:
        return LinearPredictor.of(
            posterior, self.response, self.whole_basis, self.rest_scale, len(self.names)
        )

    def generative(self) -> Callable[..., None]:
        """The program ``(X, y=None)`` in the user's units."""
        return partial(self._program(), prior=self.prior, anchor=self.anchor)

    def _program(self) -> Callable[..., None]:
        from bayesclf._models.linear.program import linear_model

        return partial(linear_model, response=self.response, intercept_prior=self.spec.intercept)

    def _working_program(self, rows: Rows, anchor: Array | None) -> Program:
        """The same program on the working columns, with every number that varies as data."""

        def function(loc: Any, scale: Any, **data: Any) -> None:
            self._program()(**data, prior=replace(self.working, loc=loc, scale=scale))

        (n, q), d = rows.design.shape, len(self.working.loc)
        remedy = "Use a Normal prior and inference='auto', which keep it sparse."
        check_size(n * q, "The dense matrix that the NumPyro path needs", remedy, most=1e8)
        weights = pad_weights(rows.weights)
        data = {
            "X": pad_rows(rows.design.dense()[:, :d], len(weights)),
            "y": pad_rows(rows.y, len(weights)),
            "weights": weights,
            "anchor": np.zeros(d) if anchor is None else anchor[:d],
            "loc": self.working.loc,
            "scale": self.working.scale,
        }
        return Program(function, data, cost=2 * len(weights) * self.response.n_classes)

    def _working_names(self) -> list[str]:
        lift, names = self.basis.lift, list(self.names)
        if lift is not None:
            kept = [names[j] for j in lift.kept] if isinstance(lift, RowSpace) else []
            names = [f"component {k}" for k in range(len(self.working.loc) - len(kept))] + kept
        return names + ["intercept"] * self.basis.intercept


def class_response(loss: Loss, n_classes: int, spec: PriorSpec) -> Response:
    if n_classes == 2:
        return Binary(loss)
    if type(loss) not in JOINT_FORMS:
        raise UnsupportedError(
            f"{loss!r} has no joint multiclass form, and y has {n_classes} classes. Use "
            "multiclass='ovr'."
        )
    if shifted := [prior for prior in spec.families if prior.loc != 0]:
        raise UnsupportedError(
            f"{_listing(shifted)} has a non-zero loc, which would move every class's score alike "
            "and so do nothing. It needs two classes."
        )
    # A Gaussian looks the same in any orthonormal basis, so it can do without the score that all
    # classes share. Other priors act on each class's own coefficient.
    rotatable = all(prior._gaussian or isinstance(prior, Jeffreys) for prior in spec.families)
    if not rotatable and not all(p._proper for p in [spec.rest or Normal(), *spec.named.values()]):
        raise UnsupportedError("With many classes, Flat can be mixed only with Normal priors.")
    return JOINT_FORMS[type(loss)](loss, n_classes, n_classes - rotatable)
