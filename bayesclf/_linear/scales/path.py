"""Learning the scales of ``prior="auto"`` from the evidence."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor
from bayesclf._linear.densities.linear.ep import Propagated, propagate
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.models.model import Model
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.scales.cavities import cavities_at
from bayesclf._linear.scales.tails import Cavity, Mixture, direction_variances
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.peak import find_bulk, find_peak

SEPARATING = 10.0  # a score sd that little but separated classes ask for
START, _STEP = 1.5, 0.6
_MOST_RESOLVED = 1e3  # the score sd beyond which rounding error clouds a cavity
_MOST_MOVE = 0.05
_TOL = 0.05  # on each fit, in posterior sds
_MOST_FACTORS = 3  # to keep, each of up to 72 MB


@dataclass(frozen=True)
class Solved:
    """A Gaussian fit at one set of scales: by EP, or else by Laplace's method."""

    model: Model
    found: Minimum
    log_evidence: float  # under those scales, up to a constant
    cavities: tuple[Cavity, Cavity] | None = None  # of the weights, and of the prior's directions
    gain: float = 0.0  # in the log evidence, from integrating over their own scales

    @property
    def length(self) -> float:
        """Of the learned weights in their prior's units, and so the same in any coordinates."""
        prior = self.model.working
        theta = self.found.x.reshape(-1, self.model.likelihood.n_scores)[: len(prior.scale)]
        return self.model.scales.common * float(np.sqrt(np.vdot(theta, prior.learned_pull(theta))))


def gaussian_fit(
    linear: Linear, near: Minimum | None, log_score_sd: float, propagates: bool, tol: float = _TOL
) -> Minimum:
    """For the evidence: by EP, or else at the mode. It holds its factor."""
    plan = Plan.of(linear, with_covariance=linear.ties is not None).for_search()
    if not isinstance(near, Propagated):
        # The Hessian is taken before the last step, which must therefore move no score far.
        # A score's standard error is at most about its prior sd.
        step = min(tol, _MOST_MOVE / np.exp(log_score_sd)) if plan.suits_newton else 1e-5
        near = plan.minimum(near, step)
        if not isinstance(near.factor, Factor):
            near = replace(near, factor=plan.factor_at(near.x))
    if propagates and (near.factor is None or near.factor.definite):
        return propagate(plan, near, 4 * tol, crawl=3.0)  # its evidence settles first
    return near


@dataclass
class ScalePath:
    """A model along the log of its score's prior sd. Each point starts from the nearest solved ones."""

    model: Model
    rows: Rows
    tol: float = _TOL
    propagates: bool = True  # wherever that is worth its cost
    near: Minimum | None = None  # a start for the first point
    _solved: dict[float, Solved] = field(default_factory=dict)

    def best(self) -> tuple[Model, Minimum | None]:
        """The model at its learned scales, and a point near its mode.

        The terms' scales are learned once, from the fit in which they are all alike. Were that
        repeated, one of two correlated columns would win by chance and shrink the other away.
        """
        model, spread = self.model, 0.0
        if model.scales.multipliers is None or model.likelihood.n_classes == 1:
            center = find_peak(self._height, np.log(START), _STEP)
        else:
            center, spread = find_bulk(self._evidence, self._prior, np.log(START), _STEP)
        if model.scales.multipliers is None:
            return self._at(center), self._guess(center)
        solved = self.solve(min(center, np.log(_MOST_RESOLVED)), sweeps=1)
        model = self._learned(solved, solved.model.scales.common)[0]
        model = model.with_scales(self._common(center), model.scales.multipliers)
        return replace(model, scales=replace(model.scales, spread=spread)), self._guess(center)

    @property
    def flat_intercepts(self) -> int:
        likelihood = self.model.likelihood
        return likelihood.n_scores * self.model.has_flat_intercept * (likelihood.n_classes > 1)

    def _prior(self, log_score_sd: Array | float) -> Array | float:
        """Once classes are separated, each flat intercept's room grows with the scale, and so would
        the evidence. Its prior is therefore taken to widen with the scale too."""
        room = np.log(np.hypot(1, np.exp(log_score_sd) / SEPARATING))
        return self.model.hyperprior.log_density(log_score_sd) - self.flat_intercepts * room

    def _evidence(self, log_score_sd: float) -> float:
        return self.solve(log_score_sd).log_evidence

    def _height(self, log_score_sd: float) -> float:
        return self._evidence(log_score_sd) + float(self._prior(log_score_sd))

    def log_posterior(self, log_score_sd: float, sweeps: int) -> float:
        """Of the common scale, up to a constant. ``sweeps`` integrate out the terms' scales."""
        solved = self.solve(log_score_sd, sweeps)
        prior = self.model.hyperprior.log_density(log_score_sd)
        return float(solved.log_evidence + solved.gain + prior)

    def solve(self, log_score_sd: float, sweeps: int = 0) -> Solved:
        """Each of the ``sweeps`` fits under the last cavities' scales, and gives new cavities."""
        sweeps *= self.model.scales.multipliers is not None
        for _ in range(sweeps or log_score_sd not in self._solved):
            self._solved[log_score_sd] = self._fit(log_score_sd, with_cavities=sweeps > 0)
            for far in self._nearest(log_score_sd)[_MOST_FACTORS:]:
                kept = self._solved[far]
                self._solved[far] = replace(kept, found=replace(kept.found, factor=None))
        return self._solved[log_score_sd]

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self.model.terms)

    def _common(self, log_score_sd: float) -> float:
        return float(np.exp(log_score_sd)) / self.model.scales.score_sd

    def _nearest(self, log_score_sd: float) -> list[float]:
        return sorted(self._solved, key=lambda seen: abs(seen - log_score_sd))

    def _learned(self, solved: Solved, common: float) -> tuple[Model, float]:
        """The model with the scales that these cavities give, and the cavities' log evidence."""
        scales = solved.model.scales
        if solved.cavities is None:
            return self.model.with_scales(common, scales.multipliers, scales.directions), 0.0
        multipliers, evidence = self._mixture.posterior(solved.cavities[0], common)
        if scales.directions is None:
            return self.model.with_scales(common, multipliers), evidence
        variances, more = direction_variances(
            solved.cavities[1], (common * scales.typical_direction) ** 2
        )
        directions = np.sqrt(variances) / common
        return self.model.with_scales(common, multipliers, directions), evidence + more

    def _at(self, log_score_sd: float) -> Model:
        common, seen = self._common(log_score_sd), self._nearest(log_score_sd)
        if not seen:
            return self.model.with_scales(common, self.model.scales.multipliers)
        return self._learned(self._solved[seen[0]], common)[0]

    def _guess(self, log_score_sd: float) -> Minimum | None:
        """The nearest fit, moved along the line through the next nearest."""
        if len(seen := self._nearest(log_score_sd)) < 2:
            return self._solved[seen[0]].found if seen else self.near
        first, second = (self._solved[u].found for u in seen[:2])
        share = max((log_score_sd - seen[0]) / (seen[1] - seen[0]), -1.0)
        if not isinstance(first, Propagated):
            return replace(first, x=first.x + share * (second.x - first.x))
        # Where the rows leave the scores in much doubt, the whole posterior grows with the scale.
        sizes = [np.hypot(self._solved[u].length, 1.0) for u in seen[:2]]
        doubt = first.last.response**6
        return first.stretched((sizes[1] / sizes[0]) ** (share * doubt))

    def _fit(self, log_score_sd: float, with_cavities: bool) -> Solved:
        model, found = self._at(log_score_sd), self._guess(log_score_sd)
        linear, likelihood = model.as_gaussian(self.rows), model.likelihood
        propagates = self.propagates and model.suits_propagation(self.rows)
        found = gaussian_fit(linear, found, log_score_sd, propagates, self.tol)
        if not (isinstance(factor := found.factor, Factor) and factor.definite):
            return Solved(model, found, -np.inf)

        count = model.residual_count(self.rows)
        mass = likelihood.n_scores * model.working.log_peak + factor.log_volume
        solved = Solved(model, found, mass + likelihood.log_mass(found.value, count))
        if not with_cavities:
            return solved
        seen = self._nearest(log_score_sd)
        if log_score_sd > np.log(_MOST_RESOLVED) and seen and self._solved[seen[0]].gain:
            return replace(solved, gain=self._solved[seen[0]].gain)
        own, shared = cavities_at(model, found.x, factor, likelihood.dispersion(found.value, count))
        solved, scales = replace(solved, cavities=(own, shared)), model.scales
        as_normal = own.log_evidence(np.square(scales.by_weight))[model.prior.family == 0].sum()
        as_normal += shared.log_evidence(np.square(scales.by_direction)).sum()
        return replace(solved, gain=self._learned(solved, scales.common)[1] - float(as_normal))
