"""The one place that chooses how a model's rows are turned into a problem for the engines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesclf._base import Array
from bayesclf._core.density import Density, Solution
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program, pad_rows, pad_weights
from bayesclf._linear.densities.conjugate import conjugate
from bayesclf._linear.densities.hinge.hinge import hinge_mode
from bayesclf._linear.densities.horseshoe.density import HorseshoeDensity
from bayesclf._linear.densities.linear.density import LinearDensity
from bayesclf._linear.densities.linear.identification import find_dependence
from bayesclf._linear.densities.linear.lasso import lasso_mode
from bayesclf._linear.densities.mixed.bound import Bound
from bayesclf._linear.densities.mixed.crossed import CrossedDensity
from bayesclf._linear.densities.mixed.density import MixedDensity
from bayesclf._linear.densities.summed import Summed
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.prior import ColumnPriors
from bayesclf._linear.terms.spread import Spread
from bayesclf._tables.blocks import check_size
from bayesclf.errors import UnsupportedError
from bayesclf.priors import Jeffreys, Normal, Prior


@dataclass(frozen=True)
class Binding:
    """``linear`` has a Normal of the same scale in place of any other ``prior``.

    ``log_peak`` is the log density of the priors at their peak, and ``n_proper`` counts the fixed
    weights that have one.
    """

    linear: LinearDensity
    prior: ColumnPriors
    intercept_prior: Prior | None
    spreads: tuple[Spread, ...]
    origin: Callable[[], Array]  # the design of a row whose features are zero
    traits: Traits
    uses_prior: bool
    log_peak: float
    n_proper: int

    def problem(self) -> Problem:
        linear, likelihood = self.linear, self.linear.likelihood
        if isinstance(self.prior.families[0], Jeffreys) and (reason := find_dependence(linear)[0]):
            raise UnsupportedError(f"Jeffreys' prior needs independent columns. {reason}")
        if self.spreads or (likelihood.site and not isinstance(likelihood, Continuous)):
            return self._with_parameters()
        if isinstance(likelihood, Continuous):
            return self._regression()
        density: Density | None = linear
        if not self._is_gaussian:
            is_plain = self.intercept_prior is None or self.intercept_prior._gaussian
            density = HorseshoeDensity.of(linear, self.prior, self.log_peak) if is_plain else None
        parts = self.traits, self._program, density, None, self.log_peak, self._kinked_mode()
        return Problem(*parts, shares_coordinates=likelihood.shape is None)

    @property
    def _is_gaussian(self) -> bool:
        return all(p._gaussian for p in [*self.prior.used, self.intercept_prior or Normal()])

    @property
    def _units(self) -> tuple[float, float]:
        """What the outcome's own unit takes from the log likelihood, and adds to a flat intercept's
        log density."""
        own, log_unit = self.intercept_prior, float(np.log(self.linear.likelihood.unit))
        is_flat = self.uses_prior and own is not None and not own._proper
        return self.linear.rows.total_weight * log_unit, is_flat * log_unit

    def _bound(self, constant: float) -> Bound:
        return Bound(self.linear, self.spreads, self.origin(), self.uses_prior, constant)

    def _with_parameters(self) -> Problem:
        lost, gained = self._units
        density: Density | None = None
        if not self.linear.is_local:
            density = Summed(self.linear, self.origin(), self.uses_prior)
        elif self._is_gaussian:
            (bound := self._bound(lost)).require_room()
            density = CrossedDensity(bound) if bound.is_crossed else MixedDensity(bound)
        normaliser = self.log_peak + gained
        return Problem(
            self.traits, self._program, density, None, normaliser, shares_coordinates=False
        )

    def _regression(self) -> Problem:
        """Its energy is minus the whole log density."""
        if not self._is_gaussian:
            return Problem(self.traits, self._program)
        lost, gained = self._units
        constant = lost - gained - self.log_peak
        closed = conjugate(self.linear, constant, self.n_proper + self.uses_prior)
        bound = self._bound(constant)
        sampled = MixedDensity(bound) if self.linear.is_local and bound.has_room else None
        return Problem(
            self.traits, self._program, None, closed, for_sampling=sampled, shares_coordinates=False
        )

    def _kinked_mode(self) -> Callable[[float | None, int | None], Solution] | None:
        """The hinge's solver under a Gaussian prior, or the lasso's."""
        linear, prior, own = self.linear, self.prior, self.intercept_prior
        if self._is_gaussian:
            return partial(hinge_mode, linear) if linear.likelihood.loss._hinge else None
        if not all(p._gaussian or p._l1 for p in prior.used) or not (own is None or own._gaussian):
            return None
        kinked = np.array([family._l1 for family in prior.families])[prior.family]
        l1 = np.append(kinked / prior.scale, np.zeros(int(own is not None)))
        return partial(lasso_mode, replace(linear, precision=linear.precision * (l1 == 0)), l1)

    def _program(self) -> Program:
        """The model's program on the working columns, with every number that varies as data."""
        from bayesclf._core.compiled import likelihood_constant
        from bayesclf._linear.models.program import linear_model

        rows, anchor, likelihood = self.linear.rows, self.linear.anchor, self.linear.likelihood
        prior = self.prior
        model = partial(
            linear_model,
            likelihood=likelihood,
            intercept_prior=self.intercept_prior,
            spreads=self.spreads,
        )

        def function(numbers: dict[str, Array], constant: Array | None, **data: object) -> None:
            model(**data, prior=replace(prior, **numbers))  # type: ignore[arg-type]
            if constant is not None:
                likelihood_constant(constant)

        (n, q), d = rows.design.shape, len(prior.loc)
        remedy = "Use a Normal prior and inference='auto', which keep it sparse."
        check_size(n * q, "The dense matrix that the NumPyro path needs", remedy, most=1e8)
        weights, (lost, gained) = pad_weights(rows.weights), self._units

        def padded(values: Array | None) -> Array | None:
            return None if values is None else pad_rows(values, len(weights))

        data = {
            "X": padded(rows.design.dense()[:, :d]),
            "y": padded(rows.y),
            "weights": weights,
            "offset": padded(rows.offset),
            "slots": [(padded(codes), padded(values)) for codes, values in rows.slots],
            "anchor": np.zeros(d) if anchor is None else anchor[:d],
            "origin": self.origin()[:d] if likelihood.absorbs_intercept else None,
            "numbers": {"loc": prior.loc, "scale": prior.scale, "shared": prior.shared},
            "constant": np.array(gained - lost) if isinstance(likelihood, Continuous) else None,
        }
        return Program(function, data, cost=2 * len(weights) * likelihood.n_classes)
