"""A ``Joint`` for a sampler, which asks for thousands of gradients at a few points each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._linear.densities.mixed import loops
from bayesclf._linear.densities.mixed.centring import Centring
from bayesclf._linear.densities.mixed.joint import Joint
from bayesclf._linear.densities.mixed.parameters import Shaped, shaped_sds
from bayesclf._numerics.jit import compiled

_MOST_TURNED = 250_000  # cells of the stages' axes, past which BLAS is the faster


@dataclass(frozen=True)
class Looped:
    """A ``Centring``'s weights and gradient."""

    stages: loops.Stages

    def weights(self, zs: Array, numbers: Array) -> tuple[Array, Array, Array]:
        return loops.centred(np.ascontiguousarray(zs), numbers, self.stages)

    def gradient(
        self, slopes: Array, xs: Array, numbers: Array, tape: Array
    ) -> tuple[Array, Array]:
        slopes = np.ascontiguousarray(slopes)
        return slopes, loops.uncentred(slopes, xs, numbers, self.stages, tape)


class CompiledJoint(Joint):
    """Only ``evaluate`` differs, and only in its speed."""

    @classmethod
    def of(cls, joint: Joint) -> "CompiledJoint":
        own = object.__new__(cls)
        vars(own).update(vars(joint))  # with all that it has worked out
        return own

    @cached_property
    def _differentiable(self) -> Centring | Looped:  # type: ignore[override]
        turned = sum(stage.axes.size for stage in self._centring.stages if stage.axes is not None)
        if turned > _MOST_TURNED:
            return self._centring
        return Looped(_flat(self._centring, len(self.center)))

    @cached_property
    def _of_plain_sds(self) -> tuple[Array, float] | None:
        """What ``_plain_numbers`` needs, if it applies."""
        own = self.parameters
        if not isinstance(own, Shaped) or len(self._numbers(self.reference)) > own.n_sds + 2:
            return None
        return np.array([*own.logs, own.upper, own.prior[0], self._counts]), own.prior[1]

    def _numbers_and_jacobian(self, xs: Array) -> tuple[Array, Array]:
        if self._of_plain_sds is not None:
            return _plain_numbers(xs, *self._of_plain_sds)
        numbers, jacobian = super()._numbers_and_jacobian(xs)
        return np.ascontiguousarray(numbers), jacobian


def _flat(centring: Centring, size: int) -> loops.Stages:
    table, axes, means, couplings, first = [], [np.empty(0)], list[tuple[int, int]](), [], 0
    for stage in centring.stages:
        part, low = stage.part, len(means)
        means += [(place, at.start) for place, at in part.means]
        place = -1 if part.precision is None else part.precision
        turn = -1 if stage.axes is None else sum(map(len, axes))
        run = part.at.start, part.at.step or 1, len(stage.data)
        table.append((*run, place, turn, first, low, len(means)))
        axes += [] if stage.axes is None else [stage.axes.ravel()]
        cells, first = sparse.coo_array(stage.coupling), first + len(stage.data)
        places = cells.row, cells.col + stage.sources.start
        couplings.append(sparse.csr_array((cells.data, places), (len(stage.data), size)))
    coupling = sparse.vstack(couplings, "csr")
    return loops.Stages(
        np.array(table),
        np.concatenate(axes),
        np.concatenate([stage.data for stage in centring.stages]),
        np.concatenate([stage.pull for stage in centring.stages]),
        coupling.indptr.astype(np.uint32),
        coupling.indices.astype(np.uint32),
        coupling.data,
        np.array(means, dtype=int).reshape(-1, 2),
    )


_shaped_sd = compiled(shaped_sds)


@compiled
def _plain_numbers(xs: Array, by_sd: Array, constant: float) -> tuple[Array, Array]:
    """``Joint._numbers`` and their Jacobian, where the parameters are sds and nothing else."""
    n, d = len(xs), by_sd.shape[1]
    numbers, jacobian = np.ones((n, d + 2)), np.zeros((n, d, d + 2))
    for c in range(n):
        numbers[c, -1] = constant
        for j in range(d):
            ratio, log_upper, upper, precision, count = by_sd[:, j]
            sd, log_jacobian = _shaped_sd(xs[c, j] + 1e-20j, ratio, log_upper, upper)
            own = 1 / (sd * sd)
            energy = sd * sd * precision - log_jacobian + count * np.log(sd)
            numbers[c, j], jacobian[c, j, j] = own.real, own.imag * 1e20
            numbers[c, -1] += energy.real
            jacobian[c, j, -1] = energy.imag * 1e20
    return numbers, jacobian
