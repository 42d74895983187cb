"""Terms, their priors and a likelihood, bound to data in well-scaled coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from bayesclf._base import Array, Matrix
from bayesclf._core.density import Density, Solution
from bayesclf._core.posterior import Posterior
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program, pad_rows, pad_weights
from bayesclf._linear.basis import Basis
from bayesclf._linear.coordinates import row_space, suits_row_space, well_scaled
from bayesclf._linear.horseshoe.density import HorseshoeDensity
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import JOINT_FORMS
from bayesclf._linear.predictor import LinearPredictor
from bayesclf._linear.prior import ColumnPriors, PriorSpec, warn_if_unlike
from bayesclf._linear.problem.density import LinearDensity
from bayesclf._linear.problem.identification import find_dependence
from bayesclf._linear.problem.lasso import lasso_mode
from bayesclf._linear.problem.rows import Rows
from bayesclf._linear.svm.hinge import hinge_mode
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.kernel import KernelTerm
from bayesclf._numerics.minimize import Minimum
from bayesclf._tables.blocks import check_classes, check_size
from bayesclf._tables.moments import Moments, spreads
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.kernels import Kernel
from bayesclf.losses import Loss
from bayesclf.priors import Jeffreys, Normal, Prior, TermScales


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
class Scales:
    """The default prior's: weight j has sd ``common * multipliers[j]``, in its term's units.

    Without ``multipliers`` there is only the common scale. ``score_sd`` is the prior sd of the score
    when that is 1, which is √d for d terms.
    """

    common: float
    multipliers: Array | None
    score_sd: float

    @property
    def by_weight(self) -> Array | float:
        return self.common if self.multipliers is None else self.common * self.multipliers


@dataclass(frozen=True)
class LinearModel:
    """``prior`` is on the terms' weights, and ``working`` is the same in the coordinates ``basis``."""

    terms: Terms
    likelihood: Likelihood
    spec: PriorSpec
    encoded: tuple[str, ...]  # the names of the encoded table's columns
    prior: ColumnPriors
    anchor: Array  # the columns at which the intercept's prior applies
    scales: Scales
    basis: Basis
    working: ColumnPriors
    residual_scale: float  # of the part of the score that the design leaves out

    @classmethod
    def of(
        cls,
        terms: Terms,
        likelihood: Likelihood,
        spec: PriorSpec,
        encoded: tuple[str, ...],
        moments: Moments,
        shared_unit: bool = False,
        score_sd: float | None = None,
    ) -> Self:
        """From the ``moments`` of the terms' columns, with any learned scale at its start.

        A given ``score_sd`` says that the columns are in the prior's own units, as a kernel's are.
        """
        intercept, by_terms = spec.intercept is not None, spec.by_terms and score_sd is None
        stated = {id(term.prior): term.prior for term in terms.parts if term.prior}
        place = {key: k for k, key in enumerate([id(None), *stated])}
        family_of = np.repeat(
            [place[id(t.prior)] for t in terms.parts], [t.size for t in terms.parts]
        )
        spread = spreads(moments, intercept, shared_unit)
        if by_terms:
            standard = spreads(moments.many_valued(), intercept, shared_unit)
            units = [term.units(moments.sd[at], standard[at]) for term, at in terms]
            spread = np.where(family_of == 0, np.concatenate(units), spread)
        if terms.recoding is not None:
            spread = np.where(
                terms.recoding.tied & (terms.recoding.units > 0), terms.recoding.units, spread
            )
        share = np.divide(moments.sd, spread, out=np.zeros(len(spread)), where=spread > 0)
        score_sd = score_sd or max(float(np.linalg.norm(share[family_of == 0])), 0.5)
        scales = Scales(2.0 / score_sd, np.ones(len(family_of)) if by_terms else None, score_sd)

        if spec.default is not None:
            spec = replace(
                spec, default=spec.default._for_data(moments.total, int(np.sum(family_of == 0)))
            )
        families = (spec.default or Normal(scales.common, standardize=by_terms), *stated.values())
        by_family = np.array([(p.loc, p.scale, p.standardize) for p in families], dtype=float)
        loc, width, standardized = by_family[family_of].T
        if isinstance(spec.default, TermScales):
            names = np.array(terms.weight_names(encoded), dtype=object)[family_of == 0]
            width[family_of == 0] *= spec.default._multipliers_of(names.tolist())
        unit = np.where(standardized, spread, 1.0)
        if shared_unit and standardized.any():
            warn_if_unlike(moments.sd, terms.weight_names(encoded))
        ignored, unit = unit == 0, np.where(unit > 0, unit, 1.0)
        prior = ColumnPriors(families, family_of, loc / unit, width / unit)

        anchor = moments.mean if spec.intercept and spec.intercept.standardize else terms.origin()
        basis, working = well_scaled(prior, moments, intercept, ignored)
        return cls(
            terms,
            likelihood,
            spec,
            encoded,
            prior,
            anchor,
            scales,
            basis,
            working,
            families[0].scale,
        )

    def with_scales(self, common: float, multipliers: Array | None) -> Self:
        """With other learned scales. Unless it is ``in_columns``, only ``generative`` follows."""
        scales = Scales(common, multipliers, self.scales.score_sd)
        factor = scales.by_weight / self.scales.by_weight
        prior = self.prior.rescaled(factor)
        working = self.working if self.basis.lift else self.working.rescaled(factor)
        return replace(self, scales=scales, prior=prior, working=working, residual_scale=common)

    def in_columns(self, moments: Moments) -> Self:
        """In the coordinates of the terms' own columns."""
        basis, working = well_scaled(self.prior, moments, self.basis.intercept, self.basis.ignored)
        return replace(self, basis=basis, working=working)

    def in_row_space(self, columns: Matrix, weights: Array, moments: Moments, most: int) -> Self:
        """In the span of the rows, if that is the smaller and has at most ``most`` parameters."""
        if not suits_row_space(
            columns, weights, self.prior, moments, self.likelihood.n_scores, most
        ):
            return self
        ignored, intercept = self.basis.ignored, self.basis.intercept
        lift, prior = row_space(columns, self.prior, ignored, moments.mean * intercept, self.anchor)
        ignored = np.append(np.zeros(lift.mix.shape[1], dtype=bool), ignored[lift.kept])
        basis, working = well_scaled(
            prior, Moments.of(lift.features(columns)[0], weights), intercept, ignored
        )
        return replace(self, basis=replace(basis, lift=lift), working=working, residual_scale=1.0)

    @property
    def traits(self) -> Traits:
        return traits_of(self.likelihood.loss, self.spec)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        return self.terms.names(self.encoded)

    @property
    def kernel(self) -> Kernel | None:
        return next((t.basis.kernel for t in self.terms.parts if isinstance(t, KernelTerm)), None)

    @property
    def notes(self) -> tuple[str, ...]:
        found = [term.basis.note for term in self.terms.parts if isinstance(term, KernelTerm)]
        return tuple(note for note in found if note)

    @property
    def is_gaussian(self) -> bool:
        """Whether every prior is Normal or flat."""
        return all(p._gaussian for p in [*self.working.used, self.spec.intercept or Normal()])

    @property
    def dual_scale(self) -> float | None:
        """The scale of the prior, if that is one Normal of mean zero."""
        default_prior = self.spec.default or Normal(self.scales.common)
        plain = (
            type(default_prior) in (Normal, TermScales)
            and not default_prior.loc
            and not self.spec.named
        )
        return default_prior.scale if plain else None

    @property
    def learns_scale(self) -> bool:
        return self.spec.default is None and bool(np.any(self.working.family == 0))

    @property
    def improper(self) -> tuple[str, ...]:
        flat = np.flatnonzero(~self.prior.proper)
        names = self.terms.weight_names(self.encoded) if len(flat) else []
        return tuple(names[j] for j in flat)

    @property
    def reported_prior(self) -> Prior | dict[str, Prior]:
        return self.spec.reported(self.spec.default or self._learned_prior())

    def _learned_prior(self, stretch: float = 1.0) -> Prior:
        common, multipliers = stretch * self.scales.common, self.scales.multipliers
        if multipliers is None:
            return Normal(common, standardize=self.kernel is None)
        names = pd.Index(self.terms.weight_names(self.encoded), dtype=object)
        learned = self.prior.family == 0
        return TermScales(common, pd.Series(multipliers[learned], names[learned]))

    @property
    def has_flat_intercept(self) -> bool:
        return self.spec.intercept is not None and not self.spec.intercept._proper

    @property
    def evidence_scope(self) -> str:
        flat = f", with a flat intercept under {self.likelihood.loss!r}" * self.has_flat_intercept
        return f"the labels of {self.likelihood.n_classes} classes{flat}"

    def residual_count(self, rows: Rows) -> float:
        """The rows, less the weights that have no prior."""
        return rows.total_weight - int(np.sum(~self.prior.proper)) - self.has_flat_intercept

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        return self.bind_rows(self.rows(X, y, weights))

    def rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        return self.column_rows(self.terms.columns(X), y, weights)

    def column_rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        n, k = len(y), self.likelihood.n_classes
        if k > 2:
            what = f"Fitting {k:,} classes to {n:,} rows and {X.shape[1]:,} columns"
            check_classes(k * (2 * n + 2 * k + 10 * X.shape[1]), what)
        return Rows(self.basis.design(X)[0], y, weights)

    def bind_rows(self, rows: Rows, near: Minimum | None = None) -> Problem:
        linear = self.as_gaussian(rows)
        if isinstance(self.spec.default, Jeffreys) and (reason := find_dependence(linear)[0]):
            raise UnsupportedError(f"Jeffreys' prior needs independent columns. {reason}")
        program = partial(self._working_program, rows, linear.anchor)
        density: Density | None = replace(linear, near=near)
        if not self.is_gaussian:
            is_plain = self.spec.intercept is None or self.spec.intercept._gaussian
            density = HorseshoeDensity.of(linear, self.working, self.log_peak) if is_plain else None
        return Problem(
            self.traits, program, density, None, self.log_peak, self._kinked_mode(linear)
        )

    @property
    def log_peak(self) -> float:
        """The log density of the working weights' prior, at its peak."""
        own, peak = self.spec.intercept, self.working.log_peak
        if own is not None and own._proper:
            peak += own._log_peak() - np.log(own.scale)
        return self.likelihood.n_scores * peak

    def _kinked_mode(
        self, linear: LinearDensity
    ) -> Callable[[float | None, int | None], Solution] | None:
        """The hinge's solver under a Gaussian prior, or the lasso's."""
        prior, own = self.working, self.spec.intercept
        if self.is_gaussian:
            return partial(hinge_mode, linear) if self.likelihood.loss._hinge else None
        if not all(p._gaussian or p._l1 for p in prior.used) or not (own is None or own._gaussian):
            return None
        kinked = np.array([family._l1 for family in prior.families])[prior.family]
        l1 = np.append(kinked / prior.scale, [0.0] * (own is not None))
        return partial(lasso_mode, replace(linear, precision=linear.precision * (l1 == 0)), l1)

    def as_gaussian(self, rows: Rows) -> LinearDensity:
        """The linear structure, with a Normal of the same scale in place of any other prior."""
        precision = self.working.precision
        loc = self.working.loc
        anchor = None
        own = self.spec.intercept
        if own is not None:
            precision = np.append(precision, own._proper / own.scale**2)
            loc = np.append(loc, own.loc)
            anchor = self.basis.design(self.anchor[None])[0].dense()[0]
        is_default = self.scales.multipliers is not None and self.basis.lift is None
        return LinearDensity(
            rows,
            self.likelihood,
            precision,
            loc,
            anchor,
            names=self._working_names,
            width=len(self.prior.loc),
            may_approximate=is_default,
        )

    def predictor(self, posterior: Posterior) -> Predictor:
        return LinearPredictor.of(
            posterior, self.terms, self.likelihood, self.basis, self.residual_scale
        )

    def generative(self) -> Callable[..., None]:
        """The program ``(features, y=None)`` in the user's units, at the present scales."""
        from bayesclf._linear.program import of_coefficients

        return of_coefficients(
            self.terms, self.likelihood, self.prior, self.spec.intercept, self.anchor
        )

    def _program(self) -> Callable[..., None]:
        from bayesclf._linear.program import linear_model

        return partial(
            linear_model, likelihood=self.likelihood, intercept_prior=self.spec.intercept
        )

    def _working_program(self, rows: Rows, anchor: Array | None) -> Program:
        """The same program on the working columns, with every number that varies as data."""

        def function(loc: Array, scale: Array, **data: Array) -> None:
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
        return Program(function, data, cost=2 * len(weights) * self.likelihood.n_classes)

    def _working_names(self) -> list[str]:
        lift, names = self.basis.lift, self.terms.weight_names(self.encoded)
        if lift is not None:
            kept = [names[j] for j in lift.kept]
            names = [f"component {k}" for k in range(len(self.working.loc) - len(kept))] + kept
        return names + ["intercept"] * self.basis.intercept


def class_likelihood(loss: Loss, n_classes: int, spec: PriorSpec) -> Likelihood:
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
    if not rotatable and not all(
        p._proper for p in [spec.default or Normal(), *spec.named.values()]
    ):
        raise UnsupportedError("With many classes, Flat can be mixed only with Normal priors.")
    return JOINT_FORMS[type(loss)](loss, n_classes, n_classes - rotatable)
