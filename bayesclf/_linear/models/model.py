"""Terms, their priors and a likelihood, bound to data in well-scaled coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Draws, Posterior
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Problem, Traits
from bayesclf._linear.basis import Basis
from bayesclf._linear.densities.linear.density import LinearDensity
from bayesclf._linear.hyperprior import OF_TABLES, WIDE, Hyperprior
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.joint import Joint
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.models.binding import Binding
from bayesclf._linear.models.coordinates import row_space, suits_row_space, well_scaled
from bayesclf._linear.models.log_prior import log_prior
from bayesclf._linear.models.traits import traits_of
from bayesclf._linear.predictors.classes import Classes
from bayesclf._linear.predictors.numbers import Numbers, from_closed_form
from bayesclf._linear.predictors.posterior import kept
from bayesclf._linear.predictors.scaling import THETA, over_scale
from bayesclf._linear.prior import ColumnPriors, PriorSpec, warn_if_unlike
from bayesclf._linear.rows.rows import NO_ROWS, Rows
from bayesclf._linear.terms.base import Slots, Terms
from bayesclf._linear.terms.kernel import KernelTerm
from bayesclf._numerics.minimize import Minimum
from bayesclf._tables.blocks import check_classes
from bayesclf._tables.moments import Moments, spreads
from bayesclf.kernels import Kernel
from bayesclf.priors import Flat, Normal, Prior, TermScales

_FEW_SCORES, _MOST_PROPAGATED = 10, 2e7  # past both, a pass takes about a second


@dataclass(frozen=True)
class Scales:
    """The default prior's: weight j has sd ``common * multipliers[j]``, in its term's units.

    Without ``multipliers`` there is only the common scale. ``score_sd`` is the prior sd of the score
    when that is 1, which is √d for d terms. Each of the ``guarded`` weights has a direction in the
    prior, of sd ``common * directions``. ``spread`` is the posterior sd of the log of ``common``.
    """

    common: float
    multipliers: Array | None
    score_sd: float
    hyperprior: Hyperprior = OF_TABLES
    guarded: Array | None = None
    directions: Array | None = None
    typical_direction: float = 0.0
    spread: float = 0.0

    @property
    def by_direction(self) -> Array:
        return np.empty(0) if self.directions is None else self.common * self.directions

    @property
    def by_weight(self) -> Array | float:
        return self.common if self.multipliers is None else self.common * self.multipliers


@dataclass(frozen=True)
class Model:
    """``prior`` is on the fixed terms' weights, and ``working`` is the same in the ``basis``.

    Both, and ``spec``, are in the likelihood's unit.
    """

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
    uses_prior: bool = True  # False under ML, which drops the priors of sds and noise too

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
        stated = {id(term.prior): term.prior for term in terms.fixed if term.prior}
        place = {key: k for k, key in enumerate([id(None), *stated])}
        family_of = np.repeat(
            [place[id(t.prior)] for t in terms.fixed], [t.size for t in terms.fixed]
        )
        spread = spreads(moments, intercept, shared_unit)
        if by_terms:
            units = term_units(terms, moments, intercept, shared_unit)
            spread = np.where(family_of == 0, units, spread)
        if terms.recoding is not None:
            spread = np.where(
                terms.recoding.tied & (terms.recoding.units > 0), terms.recoding.units, spread
            )
        share = np.divide(moments.sd, spread, out=np.zeros(len(spread)), where=spread > 0)
        score_sd = score_sd or max(float(np.linalg.norm(share[family_of == 0])), 0.5)
        scales = Scales(2.0 / score_sd, np.ones(len(family_of)) if by_terms else None, score_sd)

        if spec.default is not None:
            information = moments.total / (1 if isinstance(likelihood, Continuous) else 4)
            default = spec.default._for_data(information, int(np.sum(family_of == 0)))
            spec = replace(spec, default=default)
        families = (spec.default or Normal(scales.common, standardize=by_terms), *stated.values())
        by_family = np.array([(p.loc, p.scale, p.standardize) for p in families], dtype=float)
        loc, width, standardized = by_family[family_of].T
        if isinstance(spec.default, TermScales):
            names = np.array(terms.weight_names(encoded), dtype=object)[family_of == 0]
            width[family_of == 0] *= spec.default._multipliers_of(names.tolist())
            scales = replace(scales, spread=spec.default.spread)
            if spec.default.classes is not None:
                if (
                    not isinstance(likelihood, Joint)
                    or terms.varying
                    or (spec.intercept or Flat())._proper
                ):
                    raise ValueError(
                        "TermScales' classes needs one joint model of three or more, with no "
                        "groups, smooths or intercept_prior."
                    )
                likelihood = likelihood.shaped(spec.default.classes)
        unit = np.where(standardized, spread, 1.0)
        if shared_unit and standardized.any():
            warn_if_unlike(share, terms.weight_names(encoded))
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

    def with_scales(
        self, common: float, multipliers: Array | None, directions: Array | None = None
    ) -> Self:
        """With other learned scales. Unless it is ``in_columns``, only ``generative`` follows."""
        old = self.scales
        directions = old.directions if directions is None else directions
        scales = replace(old, common=common, multipliers=multipliers, directions=directions)
        factors = scales.by_weight / old.by_weight, scales.by_direction / old.by_direction
        prior = self.prior.rescaled(*factors)
        working = self.working if self.basis.lift else self.working.rescaled(*factors)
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
        return self.in_span(columns, columns, weights, moments)

    def in_span(self, points: Matrix, columns: Matrix, weights: Array, moments: Moments) -> Self:
        """In the span of these ``points``, outside which the weights keep their prior."""
        ignored, intercept = self.basis.ignored, self.basis.intercept
        lift, prior = row_space(points, self.prior, ignored, moments.mean * intercept, self.anchor)
        ignored = np.append(np.zeros(lift.mix.shape[1], dtype=bool), ignored[lift.kept])
        basis, working = well_scaled(
            prior, Moments.of(lift.features(columns)[0], weights), intercept, ignored
        )
        return replace(self, basis=replace(basis, lift=lift), working=working, residual_scale=1.0)

    @property
    def traits(self) -> Traits:
        likelihood = self.likelihood
        loss = None if isinstance(likelihood, Continuous) else likelihood.loss
        return traits_of(loss, self.spec, bool(self.terms.varying))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients, but for the smooths' slopes."""
        return self.terms.names(self.encoded)[: self.terms.width - self.terms.n_slopes]

    @property
    def kernel(self) -> Kernel | None:
        return next((t.basis.kernel for t in self.terms.parts if isinstance(t, KernelTerm)), None)

    @property
    def hyperprior(self) -> Hyperprior:
        is_table = self.kernel is None and self.likelihood.n_classes > 1
        return self.scales.hyperprior if is_table else WIDE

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
        stretch = self.likelihood.stretch
        spec = self.spec.transformed(self.likelihood.unit, stretch, 0.0)
        return spec.reported(spec.default or self.learned_prior(stretch))

    def learned_prior(self, stretch: float) -> Prior:
        common, multipliers = stretch * self.scales.common, self.scales.multipliers
        if multipliers is None:
            return Normal(common, standardize=self.kernel is None)
        names = pd.Index(self.terms.weight_names(self.encoded), dtype=object)
        learned = self.prior.family == 0
        own, scales = pd.Series(multipliers[learned], names[learned]), self.scales
        shared = (
            None if scales.guarded is None else pd.Series(scales.directions, names[scales.guarded])
        )
        basis, is_shaped = (
            self.likelihood.basis,
            self.likelihood.shape is not None,
        )
        return TermScales(
            common, own, shared, scales.spread, basis.T @ basis if is_shaped else None
        )

    @property
    def has_flat_intercept(self) -> bool:
        return self.spec.intercept is not None and not self.spec.intercept._proper

    @property
    def evidence_scope(self) -> str:
        likelihood, flat = self.likelihood, "a flat intercept"
        if isinstance(likelihood, Continuous):
            parts = {flat: self.has_flat_intercept, "inferred noise": likelihood.site}
            return ", with ".join(
                ["a continuous target", *(k for k, used in parts.items() if used)]
            )
        scope = f"the labels of {likelihood.n_classes} classes"
        flat = "flat cutpoints" if likelihood.absorbs_intercept else flat
        return (
            f"{scope}, with {flat} under {likelihood.loss!r}" if self.has_flat_intercept else scope
        )

    def suits_propagation(self, rows: Rows) -> bool:
        """Whether EP is worth its matrix for each row. A Normal outcome has no need of it."""
        likelihood = self.likelihood
        is_smooth = likelihood.n_classes > 1 and likelihood.loss.smooth and likelihood.loss.convex
        m, count = likelihood.n_scores, len(rows.y) if isinstance(rows, Rows) else 0
        return is_smooth and (m < _FEW_SCORES or count * m**3 <= _MOST_PROPAGATED)

    def residual_count(self, rows: Rows) -> float:
        """The rows, less the weights that have no prior."""
        return rows.total_weight - int(np.sum(~self.prior.proper)) - self.has_flat_intercept

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        return self.bind_rows(self.rows(X, y, weights))

    def rows(self, X: Matrix, y: Array, weights: Array) -> Rows:
        terms = self.terms
        return self.column_rows(terms.columns(X), y, weights, terms.offsets(X), terms.slots(X))

    def column_rows(
        self,
        X: Matrix,
        y: Array,
        weights: Array,
        offset: Array | None = None,
        slots: tuple[Slots, ...] = (),
    ) -> Rows:
        """From the fixed terms' columns."""
        n, k = len(y), self.likelihood.n_classes
        if k > 2:
            what = f"Fitting {k:,} classes to {n:,} rows and {X.shape[1]:,} columns"
            check_classes(k * (2 * n + 2 * k + 10 * X.shape[1]), what)
        offset = None if offset is None else offset / self.likelihood.unit
        return Rows(self.basis.design(X)[0], self.likelihood.targets(y), weights, offset, slots)

    def bind_rows(self, rows: Rows, near: Minimum | None = None) -> Problem:
        """``near`` is a point near the mode."""
        return Binding(
            replace(self.as_gaussian(rows), near=near),
            self.working,
            self.spec.intercept,
            self.terms.spreads,
            self.origin,
            self.traits,
            self.uses_prior,
            self.log_peak,
            self.n_proper,
        ).problem()

    @property
    def n_proper(self) -> int:
        """The fixed weights that have a prior."""
        own = self.spec.intercept
        return int(self.prior.proper.sum()) + (own is not None and own._proper)

    def origin(self) -> Array:
        """The design of a row whose features are zero."""
        return self.basis.design(self.terms.origin()[None])[0].dense()[0]

    @property
    def log_peak(self) -> float:
        """The log density of the working weights' prior, at its peak."""
        own, peak = self.spec.intercept, self.working.log_peak
        if own is not None and own._proper:
            peak += own._log_peak() - np.log(own.scale)
        return self.likelihood.n_scores * peak

    def as_gaussian(self, rows: Rows) -> LinearDensity:
        """The linear structure, with a Normal of the same scale in place of any other prior."""
        precision = self.working.precision
        loc = self.working.loc
        anchor, ties = None, self.working.ties
        own = self.spec.intercept
        if own is not None:
            precision = np.append(precision, own._proper / own.scale**2)
            loc = np.append(loc, own.loc)
            ties = None if ties is None else np.vstack([ties, np.zeros(ties.shape[1])])
            anchor = self.basis.design(self.anchor[None])[0].dense()[0]
        return LinearDensity(
            rows,
            self.likelihood,
            precision,
            loc,
            anchor,
            names=self._working_names,
            width=len(self.prior.loc),
            ties=ties,
            stretches=self.scales.spread > 0,
        )

    def prior_hessian(self) -> Array:
        """That of ``as_gaussian``."""
        linear = self.as_gaussian(NO_ROWS)
        return linear.add_prior(np.zeros((linear.size, linear.size)))

    def predictor(self, posterior: Posterior) -> Classes | Numbers:
        terms, likelihood, basis = self.terms, self.likelihood, self.basis
        is_approximate = isinstance(posterior, Draws) and posterior.gaussian is not None
        if likelihood.absorbs_intercept:
            basis = replace(basis, intercept=False)
        parts = terms, likelihood, basis, self.residual_scale
        if isinstance(likelihood, Continuous):
            posterior, law = from_closed_form(posterior)
            posterior = kept(posterior, terms, likelihood)
            return Numbers(posterior, *parts, law=law, by_moments=is_approximate)
        posterior = kept(posterior, terms, likelihood)
        scaling = None
        if self.scales.spread and not posterior.point and list(posterior.estimate) == [THETA]:
            posterior, scaling = over_scale(posterior, self.working, self.scales.spread)
        by_moments = is_approximate and isinstance(posterior, Draws)
        return Classes(posterior, *parts, by_moments=by_moments, scaling=scaling)

    def log_prior(self, predictor: Predictor, draws: int, X: Matrix, weights: Array) -> Sites:
        assert isinstance(predictor, Classes | Numbers)
        return log_prior(self, predictor, draws, X, weights)

    def generative(self) -> Callable[..., None]:
        """The program ``(features, y=None, weights=1, offset=None, slots=())``, in the user's units
        and at the present scales."""
        from bayesclf._linear.models.program import of_coefficients

        likelihood, prior = self.likelihood, self.prior
        unit, stretch = likelihood.unit, likelihood.stretch
        shared = None if prior.shared is None else prior.shared * stretch
        return of_coefficients(
            self.terms,
            likelihood.in_user_units(),
            replace(prior, loc=prior.loc * unit, scale=prior.scale * stretch, shared=shared),
            self.spec.transformed(unit, stretch, likelihood.center).intercept,
            self.anchor,
            [replace(s, prior_scales=unit * s.prior_scales) for s in self.terms.spreads],
        )

    def _working_names(self) -> list[str]:
        lift, names = self.basis.lift, self.terms.weight_names(self.encoded)
        if lift is not None:
            kept = [names[j] for j in lift.kept]
            names = [f"component {k}" for k in range(len(self.working.loc) - len(kept))] + kept
        return [*names, "intercept"] if self.basis.intercept else names


def term_units(terms: Terms, moments: Moments, intercept: bool, shared_unit: bool) -> Array:
    """Of each column, under the default prior."""
    standard = spreads(moments.many_valued(), intercept, shared_unit)
    return np.concatenate([term.units(moments.sd[at], standard[at]) for term, at in terms])
