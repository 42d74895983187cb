"""The energy of the weights and the likelihood's own parameters, by sums over the rows alone.

That is all that Dask's partitions allow, and all that one batch of ``partial_fit`` needs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesclf._base import Array, Sites
from bayesclf._core.density import Defects, Density
from bayesclf._core.factor import Factor, factorise
from bayesclf._linear.densities.mixed.parameters import with_jacobian
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.minimize import Minimum
from bayesclf._numerics.newton import in_one_pass, newton
from bayesclf._numerics.quadrature import node_count, normal_nodes

_STEP = 1e-5  # of central differences in an unconstrained parameter


@dataclass(frozen=True)
class Summed(Density):
    """The vector is ``linear``'s, and then the likelihood's parameters, unconstrained.

    A ``belief`` is a Gaussian's centre and precision. It stands in for the priors and the Jacobian.
    """

    linear: Linear
    origin: Array  # the design of a row whose features are zero
    with_prior: bool
    belief: tuple[Array, Array] | None = None
    jacobian: bool = True

    @property
    def size(self) -> int:
        return len(self.start())

    def start(self, rng: np.random.Generator | None = None) -> Array:
        if self.belief is not None:
            return self.belief[0]
        labels = np.arange(self.linear.likelihood.n_classes)
        intercept, free = self.linear.likelihood.start(labels, np.ones(len(labels)))
        return np.concatenate([np.zeros(self.linear.size - 1), intercept, free])

    def for_points(self) -> Density:
        return replace(self, jacobian=False)

    def _prior(self, xs: Array) -> tuple[Array, Array]:
        if self.belief is not None:
            gradients = (xs - self.belief[0]) @ self.belief[1]
            return np.vecdot(gradients, xs - self.belief[0]) / 2, gradients

        def of_own(free: Array) -> Array:
            _, cost, log_jacobian = self.linear.likelihood.parameters(free)
            return (self.with_prior * (cost - self.jacobian * log_jacobian))[..., None]

        thetas, free = np.split(xs, [self.linear.size], axis=1)
        penalty, slopes = self.linear.penalty(thetas)
        cost, by_free = with_jacobian(of_own, free)
        return penalty + cost[:, 0], np.hstack([slopes, by_free[..., 0]])

    def _losses(self, xs: Array) -> Callable[[Rows], Array]:
        """Of a block of rows: the loss at each point, followed by its gradient."""
        linear, (thetas, free) = self.linear, np.split(xs, [self.linear.size], axis=1)
        own, turns = with_jacobian(lambda free: linear.likelihood.parameters(free)[0], free)

        def of(rows: Rows) -> Array:
            scores = linear.scores(thetas, rows)
            with np.errstate(all="ignore"):  # line searches reject such points
                loss, slope, by_own = linear.likelihood.at(own).gradients(
                    rows.y, scores, rows.weights
                )
                return np.column_stack(
                    [loss, linear.pull(slope, rows), np.vecdot(turns, by_own[:, None])]
                )

        return of

    def energies(self, xs: Array) -> tuple[Array, Array]:
        total = self.linear.rows.total(self._losses(xs), 20 * len(xs))
        values, gradients = self._prior(xs)
        return values + total[:, 0], gradients + total[:, 1:]

    def values(self, xs: Array) -> Array:
        return self.energies(xs)[0]

    def _expansion(self, x: Array) -> tuple[float, Array, Array]:
        """In one pass. The Hessian's rows for the parameters are differences of the gradient."""
        linear, q, size = self.linear, self.linear.size, len(x)
        steps = _STEP * np.eye(size)[q:]
        xs = np.vstack([x, x + steps, x - steps])
        losses = self._losses(xs)
        held = linear.likelihood.at(linear.likelihood.parameters(x[q:])[0])

        def of(rows: Rows) -> Array:
            with np.errstate(all="ignore"):
                curvature = held.curvature(rows.y, linear.scores(x[:q], rows))
                return np.append(losses(rows), linear.gram(curvature, rows))

        total, (values, gradients) = linear.rows.total(of, 20 * len(xs)), self._prior(xs)
        sums, gram = total[: -q * q].reshape(len(xs), -1), total[-q * q :].reshape(q, q)
        gram = (
            linear.add_prior(gram.copy()) if self.belief is None else gram + self.belief[1][:q, :q]
        )
        hessian = linalg.block_diag(gram, np.zeros((size - q,) * 2))
        gradients = gradients + sums[:, 1:]
        hessian[q:] = np.subtract(*np.split(gradients[1:], 2)) / (2 * _STEP)
        hessian[:, q:] = hessian[q:].T
        return float(values[0] + sums[0, 0]), gradients[0], hessian

    def hessian(self, x: Array) -> Array:
        return self._expansion(x)[2]

    def mode(self, rng: np.random.Generator, tol: float = 1e-6, max_iter: int = 5000) -> Minimum:
        energy, hessian = in_one_pass(self._expansion)
        return newton(
            energy, lambda x: factorise(hessian(x)), self.start(), tol, min(max_iter, 200)
        )

    def corrected_mean(self, mode: Minimum, factor: Factor) -> Minimum:
        moves = factor.covariance.color(normal_nodes(node_count(self.size, 32), self.size))

        def expected(x: Array) -> tuple[float, Array]:
            values, gradients = self.energies(x + moves)
            return float(values.mean()), gradients.mean(axis=0)

        return newton(expected, lambda x: factor, mode.x, 1e-2, 200, reuse=200)

    def defects(self, mode: Array | None = None) -> Defects:
        if self.with_prior or mode is None or not self.still_moving(mode, self.factor_at(mode)):
            return Defects()
        return Defects(
            "The likelihood keeps rising as the coefficients grow, so the classes are separated, wholly "
            "or in part. Use a proper prior with inference='map' or 'auto'."
        )

    def sites(self, xs: Array) -> Sites:
        likelihood = self.linear.likelihood
        thetas, free = np.split(xs, [self.linear.size], axis=1)
        own = likelihood.sites(likelihood.parameters(free)[0], thetas @ self.origin)
        return self.linear.sites(thetas) | own
