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
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.models.model import Model
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.cavities import cavities_at
from bayesclf._linear.scales.tails import Cavity, Mixture
from bayesclf._linear.terms.additive import Chosen, Curve, Rule, Surface
from bayesclf._linear.terms.base import Term, Terms
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import newton
from bayesclf._numerics.peak import find_peak
from bayesclf._tables.design import Design
from bayesclf.losses import Logistic

_JUMP = 1.0  # the typical size of a rule's
_TOTALS = {Term: 1.25, Curve: 0.8, Surface: 0.8}  # the typical sd of a kind's share of the score
_TOL = 0.3  # on each mode, in standard errors
_HYPERPRIOR = 4.0  # the precision of the log of a kind's scale, at its prior's mode
_REUSE = 40  # the steps that one factor may serve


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
class _ByScore:
    """Solves as if the scores were independent, and each had this ``factor``."""

    factor: Factor
    shape: tuple[int, int]  # (weights, scores)
    definite: bool = True

    def solve(self, gradient: Array) -> Array:
        by_score = gradient.reshape(self.shape).T
        return np.column_stack([self.factor.solve(own) for own in by_score]).ravel()


@dataclass(frozen=True)
class Stage:
    """A model on some rows. ``start`` is a point near its mode.

    With many classes, a row's curvature is taken to be the same for every score. One score's factor
    then serves them all, at a cost that does not grow with their number.
    """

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

    def with_scales(self, scales: Array) -> Self:
        return replace(self, model=self.model.with_scales(1.0, scales))

    @property
    def scales(self) -> Array:
        return np.asarray(self.model.scales.by_weight)

    @cached_property
    def linear(self) -> Linear:
        return self.model.as_gaussian(self.rows)

    @cached_property
    def _plan(self) -> Plan:
        """Of the same terms with one score."""
        self.linear.require_room_for_pairs()
        one_score = replace(self.linear, likelihood=Binary(Logistic()))
        return Plan.of(one_score, with_covariance=False)

    def _curvature_at(self, x: Array) -> Array:
        matrices = self.linear.likelihood.curvature(self.rows.y, self.linear.scores(x))
        return np.einsum("naa->n", matrices) / matrices.shape[1]

    @property
    def curvature(self) -> Array:
        """Each row's at the mode, weighted, and averaged over the scores."""
        return self.rows.weights * self._curvature_at(self.mode.x)

    @cached_property
    def ample_curvature(self) -> Array:
        """The same at half the mode, where any row that a wider posterior may doubt still counts."""
        return self.rows.weights * self._curvature_at(self.mode.x / 2)

    @property
    def white(self) -> Design:
        """The columns, for weights that are standard Normal under the prior."""
        return self.rows.design.columns(slice(0, -1)).scaled(self.model.working.scale)

    @property
    def prior_variances(self) -> Array:
        """Of each weight's share of the score."""
        return self.white.squared().pull(self.rows.weights[None] / self.rows.total_weight)[0]

    def _solver_at(self, x: Array) -> _ByScore:
        return _ByScore(self._plan.factor(self._curvature_at(x)[:, None, None]), self.linear.shape)

    @cached_property
    def mode(self) -> Minimum:
        linear, start = self.linear, self.start
        x, solver = (linear.at_base_rates(), None) if start is None else (start.x, start.factor)
        found = newton(
            linear.energy, self._solver_at, x, _TOL, 5000, linear.unit, reuse=_REUSE, factor=solver
        )
        return replace(found, factor=found.factor or self._solver_at(found.x))

    @property
    def factor(self) -> Factor:
        """Of one score, near the mode."""
        assert isinstance(self.mode.factor, _ByScore)
        return self.mode.factor.factor

    @property
    def weights(self) -> Array:
        """Those of the terms at the mode, (weights, scores)."""
        return self.model.basis.coefficients(self.mode.x.reshape(self.linear.shape).T).T

    @cached_property
    def _cavity(self) -> Cavity:
        return cavities_at(self.model, self.mode.x, self.factor, of_one_score=True)[0]

    @property
    def spread(self) -> float:
        """The posterior sd of the log of a factor on all the scales, each of whose determined
        weights tells it as much as a draw tells a variance."""
        seen = self._cavity.precision * self.scales**2
        return float((2 * self.linear.shape[1] * np.sum(seen / (1 + seen)) + _HYPERPRIOR) ** -0.5)

    def swept(self, count: int) -> Self:
        """After so many fixed-point updates of the scales.

        Each goes part of the way, since terms that can stand in for one another move at once.
        """
        stage = self
        for _ in range(count):
            cavity, last = stage._cavity, stage.scales
            wanted = np.concatenate([k.scales(cavity, last) for k in _kinds(stage.model.terms)])
            stage = replace(stage, start=stage.mode).with_scales(last * (wanted / last) ** 0.75)
        return stage
