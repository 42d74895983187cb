"""An additive model at its mode, and the scales that the evidence gives its terms."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.hyperprior import InverseGamma
from bayesclf._linear.models.model import Model
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.cavities import cavities_at
from bayesclf._linear.scales.tails import Cavity, Mixture
from bayesclf._linear.terms.additive import Chosen, Curve, Rule, Surface
from bayesclf._linear.terms.base import Term, Terms
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.peak import find_peak

_JUMP = 1.0  # the typical size of a rule's
_TOTALS = {Term: 1.25, Curve: 0.8, Surface: 0.8}  # the typical sd of a kind's share of the score
_TOL = 0.3  # on each mode, in standard errors


@dataclass(frozen=True)
class _Kind:
    """Terms that share a common scale, around which each has its own."""

    terms: Terms
    at: slice
    typical: float

    def scales(self, cavity: Cavity, last: Array) -> Array:
        """Each weight's posterior root mean square, at the common scale's mode."""
        mixture, own, prior = Mixture(self.terms), cavity[self.at], InverseGamma(1.0, self.typical)

        def height(log_scale: float) -> float:
            return mixture.posterior(own, np.exp(log_scale))[1] + float(
                prior.log_density(log_scale)
            )

        common = np.exp(find_peak(height, float(np.log(np.median(last[self.at]))), 0.4))
        return common * mixture.posterior(own, common)[0]


def _kinds(terms: Terms) -> list[_Kind]:
    found, start = [], 0
    for kind, run in groupby(terms.parts, lambda t: type(t) if isinstance(t, Chosen) else Term):
        own = Terms(tuple(run))
        at = slice(start, start := start + sum(term.size for term in own.parts))
        count = sum(term.size if term.tails[0] is None else 1 for term in own.parts)
        least = 1 if kind is Surface else 5
        typical = _JUMP if kind is Rule else _TOTALS[kind] / np.sqrt(max(count, least))
        found.append(_Kind(own, at, typical))
    return found


@dataclass(frozen=True)
class Stage:
    """A model on some rows. ``start`` is a point near its mode."""

    model: Model
    rows: Rows
    start: Minimum | None = field(default=None, repr=False)

    @classmethod
    def of(cls, model: Model, rows: Rows, earlier: "Stage | None") -> Self:
        """It carries on from an ``earlier`` stage, whose terms are the first of its own."""
        kinds = _kinds(model.terms)
        scales = np.concatenate([np.full(k.at.stop - k.at.start, k.typical) for k in kinds])
        if earlier is None:
            return cls(model.with_scales(1.0, scales), rows)
        count, theta = len(earlier.scales), np.zeros((len(scales) + 1, model.likelihood.n_scores))
        scales[:count], unit = earlier.scales, model.basis.multiplier[:count, None]
        np.divide(earlier.weights, unit, out=theta[:count], where=unit > 0)
        theta[-1] = earlier.mode.x[-theta.shape[1] :]
        start = replace(earlier.mode, x=theta.ravel(), factor=None)
        return cls(model.with_scales(1.0, scales), rows, start)

    @property
    def scales(self) -> Array:
        return np.asarray(self.model.scales.by_weight)

    @cached_property
    def linear(self) -> Linear:
        return self.model.as_gaussian(self.rows)

    @cached_property
    def mode(self) -> Minimum:
        """It holds its ``factor``."""
        self.linear.require_room_for_pairs()
        plan = Plan.of(self.linear, with_covariance=False)
        found = plan.minimum(self.start, _TOL if plan.suits_newton else 1e-3)
        has_factor = isinstance(found.factor, Factor)
        return found if has_factor else replace(found, factor=plan.factor_at(found.x))

    @property
    def factor(self) -> Factor:
        assert isinstance(self.mode.factor, Factor)
        return self.mode.factor

    @property
    def weights(self) -> Array:
        """Those of the terms at the mode, (weights, scores)."""
        return self.model.basis.coefficients(self.mode.x.reshape(self.linear.shape).T).T

    @property
    def log_evidence(self) -> float:
        """Laplace's at these scales, up to a constant."""
        mass = self.model.log_peak + self.linear.size / 2 * np.log(2 * np.pi)
        return float(mass - self.mode.value + self.factor.log_volume)

    def swept(self, count: int) -> Self:
        """After so many fixed-point updates of the scales.

        Each goes part of the way, since terms that can stand in for one another move at once.
        """
        stage = self
        for _ in range(count):
            cavity, last = cavities_at(stage.model, stage.mode.x, stage.factor)[0], stage.scales
            wanted = np.concatenate([k.scales(cavity, last) for k in _kinds(stage.model.terms)])
            model = stage.model.with_scales(1.0, last * (wanted / last) ** 0.75)
            stage = replace(stage, model=model, start=stage.mode)
        return stage
