"""Choosing the scales of ``prior="auto"`` by the evidence."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesclf._core.factor import Factor
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.models.model import Model
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.hyperprior import hyperprior
from bayesclf._linear.scales.tails import Cavity, Mixture
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.peak import find_peak

SEPARATING = 30.0  # a score sd that little but separated classes ask for
_START, _STEP = 2.0, 0.6
_MOST_RESOLVED = 1e3  # the score sd beyond which rounding error clouds a cavity
_SHORT = 0.3
_MOST_MOVE = 0.05
_MOST_FACTORS = 3  # to keep, each of up to 72 MB


@dataclass(frozen=True)
class Solved:
    """Laplace's approximation at one set of scales."""

    model: Model
    mode: Minimum
    log_evidence: float  # under those scales, up to a constant
    cavity: Cavity | None = None
    gain: float = 0.0  # in the log evidence, from integrating over the terms' scales


@dataclass
class ScalePath:
    """A model along the log of its score's prior sd. Each point starts from the nearest solved ones."""

    model: Model
    rows: Rows
    tol: float = 0.05  # on each mode, in standard errors
    _solved: dict[float, Solved] = field(default_factory=dict)

    def best(self) -> tuple[Model, Minimum | None]:
        """The model at its learned scales, and a point near its mode.

        The terms' scales are learned once, from the fit in which they are all alike. Were that
        repeated, one of two correlated columns would win by chance and shrink the other away.
        """

        def height(u: float) -> float:
            room = np.log(np.hypot(1, np.exp(u) / SEPARATING))
            return self.log_posterior(u) - self.spare_intercepts * room

        peak = find_peak(height, np.log(_START), _STEP)
        if self.model.scales.multipliers is None:
            return self._at(peak), self._guess(peak)
        if self.model.likelihood.n_classes > 1:
            # As classes separate, Laplace's Gaussian grows too wide and its cavities say too little.
            # So the scale stops short of a large peak, and the tails carry the large effects.
            peak -= _SHORT * max(peak - np.log(_START), 0.0)
        solved = self.solve(min(peak, np.log(_MOST_RESOLVED)), sweeps=1)
        multipliers = solved.model.scales.multipliers
        if solved.cavity is not None:
            multipliers = self._mixture.posterior(solved.cavity, solved.model.scales.common)[0]
        common = float(np.exp(peak)) / self.model.scales.score_sd
        return self.model.with_scales(common, multipliers), self._guess(peak)

    @property
    def spare_intercepts(self) -> int:
        """Flat ones beyond the first.

        Once classes are separated, each flat intercept's room grows with the scale, and so does the
        evidence. The hyperprior can hold out against one such reward, but not against many.
        """
        return (self.model.likelihood.n_scores - 1) * self.model.has_flat_intercept

    def log_posterior(self, log_score_sd: float, sweeps: int = 0) -> float:
        """Of the common scale, up to a constant. ``sweeps`` integrate out the terms' scales."""
        solved = self.solve(log_score_sd, sweeps)
        return solved.log_evidence + solved.gain + hyperprior(self.model).log_density(log_score_sd)

    def solve(self, log_score_sd: float, sweeps: int = 0) -> Solved:
        """Each of the ``sweeps`` fits under the last cavity's scales, and gives a new cavity."""
        sweeps *= self.model.scales.multipliers is not None
        for _ in range(sweeps or log_score_sd not in self._solved):
            self._solved[log_score_sd] = self._laplace(log_score_sd, with_cavity=sweeps > 0)
            for far in self._nearest(log_score_sd)[_MOST_FACTORS:]:
                kept = self._solved[far]
                self._solved[far] = replace(kept, mode=replace(kept.mode, factor=None))
        return self._solved[log_score_sd]

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self.model.terms)

    def _nearest(self, log_score_sd: float) -> list[float]:
        return sorted(self._solved, key=lambda seen: abs(seen - log_score_sd))

    def _at(self, log_score_sd: float) -> Model:
        common = float(np.exp(log_score_sd)) / self.model.scales.score_sd
        if not (seen := self._nearest(log_score_sd)):
            return self.model.with_scales(common, self.model.scales.multipliers)
        if (near := self._solved[seen[0]]).cavity is None:
            return self.model.with_scales(common, near.model.scales.multipliers)
        return self.model.with_scales(common, self._mixture.posterior(near.cavity, common)[0])

    def _guess(self, log_score_sd: float) -> Minimum | None:
        """The nearest mode, moved along the line through the next nearest."""
        if len(seen := self._nearest(log_score_sd)) < 2:
            return self._solved[seen[0]].mode if seen else None
        first, second = (self._solved[u].mode for u in seen[:2])
        share = max((log_score_sd - seen[0]) / (seen[1] - seen[0]), -1.0)
        return replace(first, x=first.x + share * (second.x - first.x))

    def _laplace(self, log_score_sd: float, with_cavity: bool) -> Solved:
        model = self._at(log_score_sd)
        linear, m = model.as_gaussian(self.rows), model.likelihood.n_scores
        plan = Plan.for_laplace(linear, with_covariance=False)
        # The Hessian is taken before the last step, which must therefore move no score far.
        # A score's standard error is at most about its prior sd.
        tol = min(self.tol, _MOST_MOVE / np.exp(log_score_sd)) if plan.suits_newton else 1e-5
        mode = plan.minimum(self._guess(log_score_sd), tol)
        factor = mode.factor if isinstance(mode.factor, Factor) else plan.factor_at(mode.x)
        if not factor.definite:
            return Solved(model, mode, -np.inf)
        count = model.residual_count(self.rows)
        mass = m * model.working.log_peak + model.likelihood.log_mass(mode.value, count)
        solved, seen = Solved(model, mode, mass + factor.log_volume), self._nearest(log_score_sd)
        if not with_cavity:
            return solved
        if log_score_sd > np.log(_MOST_RESOLVED) and seen and self._solved[seen[0]].gain:
            return replace(solved, gain=self._solved[seen[0]].gain)
        cavity = cavity_at(model, mode, factor, model.likelihood.dispersion(mode.value, count))
        as_normal = cavity.log_evidence(np.square(model.scales.by_weight))[model.prior.family == 0]
        as_mixture = self._mixture.posterior(cavity, model.scales.common)[1]
        return replace(solved, cavity=cavity, gain=as_mixture - float(as_normal.sum()))


def cavity_at(model: Model, mode: Minimum, factor: Factor, dispersion: float = 1.0) -> Cavity:
    """Each weight's marginal, divided by its prior."""
    m = model.likelihood.n_scores
    scale = model.working.scale
    variance = np.square(model.scales.by_weight)
    left = np.clip(factor.column_variances(m)[: len(scale)] / scale**2, 1e-100, 1)
    squares = np.sum(mode.x.reshape(-1, m)[: len(scale)] ** 2, axis=1) / scale**2
    return Cavity((1 / left - 1) / variance, squares / left**2 / dispersion / variance, m)
