"""The whole posterior's energy, in the coordinates of a ``Centring``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.bound import Bound, Unknowns
from bayesclf._linear.densities.mixed.centring import Centring, Part
from bayesclf._linear.densities.mixed.collapsed import Collapsed
from bayesclf._linear.densities.mixed.parameters import Open, with_jacobian
from bayesclf._linear.rows.effects import Columns
from bayesclf._tables.blocks import row_blocks

_FEW_LEVELS = 80  # up to here, a group's effects are worth a dense stage

# From weights and the likelihood's parameters: the loss if asked for, and its slopes in those two.
RowSums = Callable[[Array, Array, bool], tuple[Array | float, Array, Array | None]]


def is_apart(bound: Bound) -> bool:
    """Whether the first group's effects are built last, level by level."""
    return bound.columns.n_sparse > 0 and bound.terms[0].count > _FEW_LEVELS


@dataclass(frozen=True)
class Joint:
    """The vector is that of ``parameters``, and then a z for each effect and each fixed weight.

    The coordinates suit the neighbourhood of ``reference``, at which the rows have ``curvature``.
    """

    parameters: Open
    reference: Array  # the vector of ``parameters``
    center: Array  # the effects and the fixed weights
    curvature: Array
    excess: Array | float = (
        0.0  # what the rows' ``curvature`` misses of the fixed weights' precision
    )

    @property
    def bound(self) -> Bound:
        return self.parameters.bound

    @property
    def size(self) -> int:
        return len(self.reference) + len(self.center)

    @cached_property
    def _shears(self) -> list[Array]:
        """A term's weights are its shear times a vector whose entries are uncorrelated here."""
        roots = self.parameters.roots(self.parameters.unpack(self.reference))
        return [root / root.diagonal() for root in roots]

    @cached_property
    def _unshears(self) -> list[Array]:
        return [np.linalg.inv(shear) for shear in self._shears]

    @cached_property
    def columns(self) -> Columns:
        own = self.bound.columns.times(self.bound.terms, self._shears)
        return own.beside(self.bound.fixed_columns.dense)

    def _numbers(self, ts: Array) -> Array:
        """The prior's precisions and slopes, the likelihood's parameters, a stiffness and an energy."""
        unpacked, slopes = self.parameters.unpack(ts), []
        sds = unpacked.sds.copy() if unpacked.correlations else unpacked.sds
        for k, correlation in unpacked.correlations.items():
            at = self.parameters.sd_places[k]
            root = self._unshears[k] @ (sds[..., at, None] * correlation)
            sds[..., at] = np.diagonal(root, axis1=-2, axis2=-1)
            slopes += _regressions(root / sds[..., None, at])
        energy = unpacked.energy + np.log(sds) @ self._counts
        last = unpacked.stiffness[..., None], energy[..., None]
        return np.concatenate([1 / (sds * sds), *slopes, unpacked.own, *last], axis=-1)

    @cached_property
    def _counts(self) -> Array:
        """Of the weights under each sd."""
        counts = [term.count for term in self.bound.terms for _ in range(term.width)]
        return np.array(counts, dtype=float) * self.bound.n_scores

    def _parts(self) -> list[Part]:
        """Smooths and smaller groups first, so that the fixed weights follow their sds exactly."""
        bound, parameters, m, by_term = self.bound, self.parameters, self.bound.n_scores, []
        for k, (term, at) in enumerate(zip(bound.terms, bound.places, strict=True)):
            apart = k == 0 and is_apart(bound)
            runs = [slice(at.start + j, at.stop, term.width * m) for j in range(term.width * m)]
            slopes, parts = parameters.correlation_places.get(k), []
            for j, run in enumerate(runs):
                i, a = divmod(j, m)
                first = slopes.start + i * (i - 1) // 2 if slopes else 0
                means = tuple((first + e, runs[e * m + a]) for e in range(i if slopes else 0))
                parts.append(Part(run, parameters.sd_places[k].start + i, means, apart))
            by_term.append(parts)
        ordered = [part for parts in reversed(by_term) for part in parts]
        ordered.append(Part(self._fixed))
        return sorted(ordered, key=lambda part: part.apart)

    @cached_property
    def _fixed(self) -> slice:
        return slice(self.bound.n_effects, len(self.center))

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        """The fixed weights' precision and mean."""
        fixed = self.bound.fixed
        return fixed.add_prior(np.zeros((fixed.size,) * 2)), fixed.prior_mean()

    @cached_property
    def _centring(self) -> Centring:
        numbers, none = self._numbers(self.reference), sparse.csr_array((self.bound.n_effects,) * 2)
        own = sparse.csr_array(numbers[-2] * self._prior[0] + self.excess)
        prior = sparse.block_diag([none, own], "csr")
        hessian = sparse.csr_array(self.columns.gram(self.curvature) + prior)
        return Centring.of(
            self._parts(), hessian, self._sheared(self.center, self._unshears), numbers
        )

    def _sheared(self, xs: Array, shears: list[Array]) -> Array:
        return np.concatenate([self.bound.mixed(shears, xs), xs[..., self._fixed]], axis=-1)

    @property
    def _differentiable(self) -> Centring:
        return self._centring

    def _numbers_and_jacobian(self, xs: Array) -> tuple[Array, Array]:
        return with_jacobian(self._numbers, xs[:, : len(self.reference)])

    def evaluate(self, xs: Array, sums: RowSums, valued: bool = True) -> tuple[Array, Array]:
        """The energy, which is incomplete unless ``valued``, and its gradient."""
        d, own = len(self.reference), slice(self.parameters.n_scales, -2)
        numbers, jacobian = self._numbers_and_jacobian(xs)
        weights, energy, tape = self._differentiable.weights(xs[:, d:], numbers)
        loss, slopes, by_own = sums(weights, numbers[:, own], valued)
        gap = weights[:, self._fixed] - self._prior[1]
        pull = gap @ self._prior[0]
        penalty = np.vecdot(gap, pull) / 2
        slopes[:, self._fixed] += numbers[:, -2:-1] * pull
        by_z, by_number = self._differentiable.gradient(slopes, weights, numbers, tape)
        by_number[:, -2], by_number[:, -1] = penalty, 1.0
        if by_own is not None:
            by_number[:, own] = by_own
        energy += loss + numbers[:, -2] * penalty + numbers[:, -1] + self._constant
        return energy, np.concatenate([np.vecdot(jacobian, by_number[:, None]), by_z], axis=1)

    @cached_property
    def _constant(self) -> float:
        return self.bound.constant + self.bound.n_effects / 2 * float(np.log(2 * np.pi))

    def scores(self, weights: Array) -> Array:
        return self.columns.scores(weights, self.bound.n_scores) + self.bound.offset

    def sums(self, weights: Array, own: Array, valued: bool) -> tuple[Array, Array, Array]:
        bound = self.bound
        likelihood = bound.likelihood.at(own)
        loss, slope, by_own = likelihood.gradients(bound.y, self.scores(weights), bound.weights)
        return loss, self.columns.pull(slope * bound.weights), by_own[:, : own.shape[1]]

    def _batches(self, xs: Array) -> list[Array]:
        width = len(self.bound.y) * self.bound.likelihood.n_classes + self.size
        return [xs[at] for at in row_blocks(len(xs), width, cells=300_000)]

    def energies(self, xs: Array, sums: RowSums | None = None) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):  # whoever asks rejects what is not finite
            found = [self.evaluate(batch, sums or self.sums) for batch in self._batches(xs)]
        values, gradients = zip(*found, strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def values(self, xs: Array) -> Array:
        def sums(weights: Array, own: Array, valued: bool) -> tuple[Array, Array, None]:
            losses = self.bound.likelihood.at(own).value(self.bound.y, self.scores(weights))
            return losses @ self.bound.weights, np.zeros_like(weights), None

        with np.errstate(all="ignore"):
            return np.concatenate([self.evaluate(batch, sums)[0] for batch in self._batches(xs)])

    def collapsed_values(self, xs: Array, start: Array, nodes: int) -> Array:
        """With the effects that are built last integrated out. ``start`` is near their modes."""
        bound, d, width = self.bound, len(self.reference), self.bound.terms[0].width
        numbers, unpacked = self._numbers(xs[:, :d]), self.parameters.unpack(xs[:, :d])
        rest = Centring(tuple(stage for stage in self._centring.stages if not stage.part.apart))
        weights, energies, _ = rest.weights(xs[:, d:], numbers)
        energies += numbers[:, -2] * bound.fixed.penalty(weights[:, self._fixed])[0]
        energies += numbers[:, -1] + np.log(numbers[:, :width]) @ self._counts[:width] / 2
        roots = self.parameters.roots(unpacked)[0]
        for k, (own, row, root) in enumerate(zip(unpacked.own, weights, roots, strict=True)):
            energies[k] += Collapsed(bound, own, self.scores(row), root, start, nodes).value
        return energies + self._constant

    def _weights(self, xs: Array) -> Array:
        d = len(self.reference)
        return self._centring.weights(xs[:, d:], self._numbers(xs[:, :d]))[0]

    def unknowns(self, xs: Array) -> Unknowns:
        weights, unpacked = self._weights(xs), self.parameters.unpack(xs[:, : len(self.reference)])
        effects, roots = self.bound.mixed(self._shears, weights), self.parameters.roots(unpacked)
        return Unknowns(weights[:, self._fixed], unpacked.own, roots, effects)

    def vectors(self, ts: Array, weights: Array) -> Array:
        """For rows of the ``parameters``' vector, and of the effects and fixed weights."""
        zs = self._centring.standardised(self._sheared(weights, self._unshears), self._numbers(ts))
        return np.hstack([ts, zs])

    def averaged(self, xs: Array) -> "Joint":
        """With coordinates that suit the distribution from which ``xs`` are drawn."""
        bound, weights, d = self.bound, self._weights(xs), len(self.reference)
        curvature = np.zeros_like(self.curvature)
        for own, row in zip(self.parameters.unpack(xs[:, :d]).own, weights, strict=True):
            curvature += bound.likelihood.at(own).curvature(bound.y, self.scores(row))
        return replace(
            self,
            reference=xs[:, :d].mean(axis=0),
            center=self._sheared(weights.mean(axis=0), self._shears),
            curvature=curvature * (bound.weights / len(xs))[:, None, None],
        )


def _regressions(lower: Array) -> list[Array]:
    """Each entry's slopes on the earlier ones, for ``lower`` @ independent draws. Its diagonal is 1."""
    rows: list[Array] = []
    for i in range(1, lower.shape[-1]):
        row = lower[..., i, :i].copy()
        for j, earlier in enumerate(rows, 1):
            row[..., :j] -= lower[..., i, j, None] * earlier
        rows.append(row)
    return rows
