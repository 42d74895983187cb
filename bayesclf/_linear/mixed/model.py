"""A linear model with an offset, groups' effects, smooths or cutpoints."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.density import Defects
from bayesclf._core.factor import MOST_DENSE
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.likelihoods.normal import NOISE, Continuous
from bayesclf._linear.likelihoods.ordinal import CUTPOINTS, Ordinal
from bayesclf._linear.mixed.bound import Bound, Unknowns
from bayesclf._linear.mixed.columns import Columns
from bayesclf._linear.mixed.density import MixedDensity
from bayesclf._linear.mixed.parameters import LEAST_SD
from bayesclf._linear.mixed.predictor import MixedClasses, MixedNumbers, MixedPredictor
from bayesclf._linear.model import LinearModel
from bayesclf._linear.problem.energy import Linear
from bayesclf._linear.problem.identification import find_defects, find_ordinal_defects
from bayesclf._linear.regression.model import RegressionModel
from bayesclf._linear.scores import coefficient_sites
from bayesclf._linear.terms.scaled import Group, ScaledTerm, column
from bayesclf._tables.blocks import as_dense, check_size
from bayesclf.errors import UnsupportedError

_MOST_CORRELATED = 12  # effects of one group; the work grows as the sixth power of their number


@dataclass(frozen=True)
class MixedModel:
    """The score of ``fixed``, plus the matrix's column ``offset``, plus ``terms``.

    The last ``n_hidden`` of the fixed coefficients are the smooths' straight-line parts.
    """

    fixed: LinearModel
    terms: tuple[ScaledTerm, ...]
    offset: int | None
    n_hidden: int
    with_prior: bool  # False under ML
    typical_sd: float = 1.0  # of the score, in working units

    @property
    def traits(self) -> Traits:
        return mixed_traits(self.fixed.traits, bool(self.terms))

    @property
    def improper(self) -> tuple[str, ...]:
        return self.fixed.improper

    @property
    def evidence_scope(self) -> str:
        scope, likelihood = self.fixed.evidence_scope, self.likelihood
        is_flat = isinstance(likelihood, Ordinal) and self.fixed.has_flat_intercept
        return scope.replace("a flat intercept", "flat cutpoints") if is_flat else scope

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients that users see."""
        return self.fixed.names[: self.fixed.terms.width - self.n_hidden]

    @property
    def likelihood(self) -> Likelihood:
        return self.fixed.likelihood

    @property
    def _units(self) -> tuple[float, float]:
        """The user's score is the first plus the second times the working one."""
        fixed = self.fixed
        return (fixed.center, fixed.unit) if isinstance(fixed, RegressionModel) else (0.0, 1.0)

    def bind(self, X: Matrix, y: Array, weights: Array) -> Problem:
        fixed, unit, m = self.fixed, self._units[1], self.likelihood.n_scores
        ordered = sorted(self.terms, key=lambda t: -t.count * t.width * isinstance(t, Group))
        dense = sum(
            t.count * t.width for t in ordered[bool(ordered) and isinstance(ordered[0], Group) :]
        )
        if (size := m * (dense + len(fixed.prior.loc))) > MOST_DENSE:
            raise UnsupportedError(
                f"Beside its largest group, such a model may have {MOST_DENSE:,} weights, and this "
                f"one has {size:,}. Use fewer columns or groups, or merge rare levels."
            )
        for term in self.terms:
            if term.correlation_sites and term.width > _MOST_CORRELATED:
                raise UnsupportedError(
                    f"{term.name!r} has {term.width} effects for each of its {term.count:,} levels, "
                    f"with {len(term.correlation_sites):,} correlations to learn. The limit is "
                    f"{_MOST_CORRELATED} effects. For a factor f, (1 | {term.name}/f) has two sds."
                )
        check_size(
            len(y) * len(fixed.prior.loc) * m * m, "The fixed columns", "Use fewer.", most=1e8
        )
        linear = fixed.as_gaussian(fixed.rows(X, y, weights))
        bound = Bound(
            linear,
            tuple(ordered),
            Columns.of(ordered, X),
            self._offset(X) / unit,
            self.with_prior,
            self.typical_sd,
            float(weights.sum() * np.log(unit)),
            partial(self._sites, tuple(ordered)),
            self._shown,
            cache(partial(self._defects, linear, X)),
        )
        return Problem(
            self.traits,
            partial(self._program, X, y, weights),
            MixedDensity(bound) if fixed.is_gaussian else None,
            log_normaliser=fixed.log_peak + fixed.has_flat_intercept * float(np.log(unit)),
            shares_coordinates=False,
        )

    def _defects(self, linear: Linear, X: Matrix) -> Defects:
        is_ordinal = isinstance(self.likelihood, Ordinal)
        found = find_ordinal_defects(linear) if is_ordinal else find_defects(linear)
        y, weights, has_classes = linear.rows.y, linear.rows.weights, self.likelihood.n_classes > 1
        for term in self.terms if has_classes and not (self.with_prior or found.separation) else ():
            codes, _ = term.slots(X)
            if codes is None or np.bincount(codes, weights).max() < 2:
                continue
            if len(np.unique(codes * self.likelihood.n_classes + y)) == term.count:
                separation = (
                    f"Each level of {term.name!r} holds only one class, so the maximum likelihood "
                    "sd of its effects is infinite. Use inference='auto', whose prior bounds it."
                )
                return replace(found, separation=separation)
        return found

    def _offset(self, X: Matrix) -> Array:
        return np.zeros(X.shape[0]) if self.offset is None else column(X, self.offset)

    # The NumPyro program

    def inputs(self, X: Matrix) -> dict[str, object]:
        """The arguments of ``generative``'s program, for encoded rows."""
        features, slots = as_dense(self.fixed.terms.features(X)), [t.slots(X) for t in self.terms]
        for term, (codes, _) in zip(self.terms, slots, strict=True):
            if codes is not None and (codes < 0).any():
                raise ValueError(
                    f"Row {np.argmax(codes < 0)} has a new or missing level of {term.name!r}, for "
                    "which the program has no site. The predict methods integrate over it."
                )
        return {"X": features, "offset": self._offset(X), "slots": slots}

    def generative(self) -> Callable[..., None]:
        """The program ``(X, y=None, weights=1, *, offset, slots)``, in the user's units."""
        from bayesclf._linear.mixed.program import mixed_model

        return partial(
            mixed_model,
            fixed=self.fixed.generative(),
            terms=self.terms,
            n_outputs=self.likelihood.basis.shape[1],
            unit=self._units[1],
        )

    def run(self, X: Matrix, y: ArrayLike | None, learn_scales: bool) -> None:
        """That program at encoded rows. ``learn_scales`` draws those of ``prior="auto"`` too."""
        from bayesclf._linear.scales.program import with_drawn_scales

        model = replace(self, fixed=with_drawn_scales(self.fixed)) if learn_scales else self
        model.generative()(y=None if y is None else np.asarray(y), **self.inputs(X))

    def _program(self, X: Matrix, y: Array, weights: Array) -> Program:
        data = self.inputs(X) | {"y": y, "weights": weights}
        return Program(self.generative(), data, cost=2 * len(y) * self.likelihood.n_classes)

    # From working units to the user's

    def _sites(self, terms: tuple[ScaledTerm, ...], unknowns: Unknowns) -> Sites:
        likelihood, (center, unit), count = self.likelihood, self._units, len(unknowns.fixed)
        thetas = unknowns.fixed.reshape(count, -1, likelihood.n_scores)
        found = coefficient_sites(self.fixed.terms, likelihood.basis, self.fixed.basis, thetas)
        sites = {name: unit * v + center * (name == "intercept") for name, v in found.items()}
        if isinstance(likelihood, Ordinal):
            sites[CUTPOINTS] = unknowns.own - sites["intercept"][:, None]
        noise, start = 1.0, 0
        if likelihood == Continuous(None):
            noise, sites[NOISE] = unknowns.own[0, 0], unit * unknowns.own[:, 0]
        # An sd that is tiny beside the outcome's may still be large beside the noise.
        negligible = min(100 * LEAST_SD * self.typical_sd, 1e-2 * noise)
        for term, root in zip(terms, unknowns.roots, strict=True):
            kept = (np.linalg.norm(root, axis=-1, keepdims=True) >= negligible) | (count > 1)
            root = term.mix @ (root * kept)
            sds = np.linalg.norm(root, axis=-1)
            sites |= dict(zip(term.sd_sites, unit * sds.T, strict=True))
            for (i, j), name in term.correlation_sites.items():
                product = sds[:, i] * sds[:, j]
                sites[name] = np.vecdot(root[:, i], root[:, j]) / np.where(product > 0, product, 1)
            if unknowns.effects is not None:
                shape = term.count, term.width, likelihood.n_scores
                own = unknowns.effects[:, start : (start := start + int(np.prod(shape)))]
                effects = term.mix @ (own.reshape(count, *shape) * kept[:, None])
                sites |= self._shown(term, effects @ likelihood.basis)
        return sites

    def _shown(self, term: ScaledTerm, values: Array) -> Sites:
        by_site = np.moveaxis(values * self._units[1], -2, 0)
        by_site = by_site[..., 0] if values.shape[-1] == 1 else by_site
        return dict(zip(term.sites, by_site, strict=True))

    def predictor(self, posterior: Posterior) -> MixedPredictor:
        likelihood = self.likelihood
        if likelihood == Continuous(1.0):
            likelihood = Continuous(self._units[1])
        kind = MixedNumbers if isinstance(likelihood, Continuous) else MixedClasses
        return kind.of(
            posterior, self.fixed.terms, likelihood, self.terms, self.offset, self.n_hidden
        )


def mixed_traits(fixed: Traits, has_effects: bool) -> Traits:
    """There is no closed form, and a noise scale is one more parameter for a Gaussian to hold."""
    shape = not (fixed.funnel or has_effects) and (fixed.gaussian_shape or fixed.conjugate)
    return replace(fixed, conjugate=False, gaussian_shape=shape, has_effects=has_effects)
