"""Expectation propagation: each row's loss is replaced by the quadratic that best stands in for it.

A pass takes every row's quadratic out of the Gaussian, puts its true likelihood in, and proposes the
quadratic that would give its scores the same mean and covariance (Minka 2001). Near separation such
passes overshoot in some directions and crawl in others, so the last few are mixed (Anderson 1965).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayesclf._base import Array
from bayesclf._core.factor import Factor, factorise
from bayesclf._linear.densities.linear.quadratics import Mixing, Standing
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.minimize import Minimum
from bayesclf._progress import count_step
from bayesclf._tables.partitions import Partitions

_MOST_GROWTH = 4.0  # of the residual, past which a pass is taken back
_LEAST_STEP = 0.02

Standings = list[Standing] | Partitions  # by block of rows, and kept where those are


@dataclass(frozen=True)
class _Pass:
    """The rows' new quadratics, and their sum about the mean ``x`` of the Gaussian that gave them.

    ``response`` is about the share of a change in that Gaussian that one more pass would add to it.
    """

    x: Array
    standings: Standings
    value: float
    gradient: Array
    hessian: Array | None  # only where the factor is dense
    counts: Array  # (scores, scores), whose trace counts the parameters that the rows determine
    response: float
    residual: float
    step: float
    stretch: Array  # (scores, scores), which the standings have yet to take

    @property
    def count(self) -> float:
        return max(float(self.counts.trace()), 1.0)

    def stretched(self, by: Array, doubt: float) -> "_Pass":
        back, hessian = np.linalg.inv(by), self.hessian
        return replace(
            self,
            x=_by_column(self.x, by.T),
            gradient=_by_column(self.gradient, back),
            hessian=None if hessian is None else _by_column(_by_column(hessian, back).T, back),
            stretch=by @ self.stretch,
            residual=self.residual + doubt,
        )


def _by_column(vectors: Array, matrix: Array) -> Array:
    """With each column's weights, one for each score, times the matrix."""
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(vectors.shape)


@dataclass(frozen=True)
class Propagated(Minimum):
    """The Gaussian's mean, and a value from which the evidence follows as it does from a mode's."""

    last: _Pass = field(kw_only=True, repr=False)

    def left_out(self, likelihood: Likelihood, stretch: float) -> float:
        """The leave-one-out log loss, with the rows' means stretched."""

        def of(blocks: list[Standing]) -> float:
            return sum(own.left_out(likelihood, stretch) for own in blocks)

        standings = self.last.standings
        return of(standings) if isinstance(standings, list) else standings.map(of).fold(np.add)

    def stretched(self, by: float) -> "Propagated":
        """A start for a prior under which the scores are about so many times as large."""
        eye = np.eye(len(self.last.counts))
        return replace(self, x=by * self.x, last=self.last.stretched(by * eye, abs(np.log(by))))

    def reshaped(self, by: Array) -> "Propagated":
        """A start where each row's scores are this matrix times these. It gets at least one pass."""
        return replace(self, x=_by_column(self.x, by.T), last=self.last.stretched(by, np.inf))


def propagate(
    plan: Plan, start: Minimum, tol: float, max_iter: int = 200, crawl: float = 0.0
) -> Propagated:
    """From a mode that holds its factor, or from the result for the same rows under another prior.

    ``tol`` is in posterior sds. Where the response is near 1 the passes crawl, and a loose one would
    stop them early. Each is then taken to leave ``crawl`` times its own change still to come.
    """
    linear, history = plan.linear, list[float]()
    if is_warm := isinstance(start, Propagated):
        last = start.last
    else:
        assert isinstance(start.factor, Factor)
        last = _swept(plan, start.x, start.factor, None, True)
    while True:
        factor, (penalty, pull) = _factor(plan, last), linear.penalty(last.x)
        if not factor.definite:
            return Propagated(last.x, np.array([*history, np.inf]), False, "ep", factor, last=last)
        move = -factor.solve(gradient := last.gradient + pull)
        x, decrement = last.x + move, max(-float(gradient @ move), 0.0)
        history.append(last.value + float(penalty) - decrement / 2)

        change = np.sqrt(max(decrement, last.residual**2) / np.sqrt(last.count))
        to_come = change * (last.response + crawl * last.response**40)
        if (is_done := to_come < tol) or len(history) > max_iter:
            return Propagated(x, np.array(history), bool(is_done), "ep", factor, last=last)
        last = _swept(plan, x, factor, last, is_warm and len(history) == 1)


def _factor(plan: Plan, last: _Pass) -> Factor:
    if last.hessian is not None:
        return factorise(plan.linear.add_prior(last.hessian.copy()))
    assert isinstance(last.standings, list)
    return plan.factor(last.standings[0].current.stretched(last.stretch).curvature)


def _swept(plan: Plan, x: Array, factor: Factor, last: _Pass | None, is_first: bool) -> _Pass:
    """The first proposal needs no mixing, which saves a pass over the rows."""
    count_step()
    linear, size, is_dense = plan.linear, plan.linear.size, plan.structured is None
    m = linear.shape[1]
    stretch = np.eye(m) if last is None else last.stretch

    def proposed(rows: Rows, own: Standing | None) -> tuple[Standing, Array]:
        own = own or Standing.at(linear, x, rows)
        return (own.restarted(stretch) if is_first else own).proposed(linear, x, factor, rows)

    def mixed(mixing: Mixing) -> Callable[[Rows, Standing | None], tuple[Standing, Array]]:
        def of(rows: Rows, own: Standing | None) -> tuple[Standing, Array]:
            own, found = proposed(rows, own) if is_first else (own, np.empty(0))
            assert own is not None
            own = own.mixed(mixing)
            gradient = linear.pull(own.current.slope(linear.scores(x, rows)), rows)
            hessian = linear.gram(own.current.curvature, rows).ravel() if is_dense else np.empty(0)
            return own, np.concatenate([found, [own.value()], gradient, hessian])

        return of

    standings = None if last is None else last.standings
    if is_first or last is None:
        mixing = Mixing(np.ones(1))
        standings, sums = linear.rows.carried(mixed(mixing), standings, is_dense)
        found, sums = np.split(sums, [m * m + 2])
    else:
        standings, found = linear.rows.carried(proposed, standings, is_dense)
        mixing = _mixing(found[m * m + 1 :], last.step)
        standings, sums = linear.rows.carried(mixed(mixing), standings, is_dense)
    (value,), gradient, hessian = np.split(sums, [1, 1 + size])
    return _Pass(
        x,
        standings,
        value,
        gradient,
        hessian.reshape(size, size) if is_dense else None,
        counts=(counts := found[: m * m].reshape(m, m)),
        response=min(found[m * m] / max(counts.trace(), 1e-300), 1.0),
        residual=float(np.sqrt(found[-1])),
        step=mixing.step,
        stretch=np.eye(m),
    )


def _mixing(products: Array, step: float) -> Mixing:
    """The one with the least residual, from the residuals' flattened Gram matrix."""
    count = int(np.sqrt(len(products)))
    gram = products.reshape(count, count)
    squares = np.nan_to_num(gram.diagonal(), nan=np.inf)
    if squares[-1] > _MOST_GROWTH**2 * squares.min() and step > _LEAST_STEP:
        return Mixing(np.eye(count)[squares.argmin()], step / 3)
    solved = np.linalg.solve(gram + np.diag(1e-2 * squares + 1e-300), np.ones(count))
    return Mixing(solved / solved.sum(), min(1.5 * step, 1.0))
