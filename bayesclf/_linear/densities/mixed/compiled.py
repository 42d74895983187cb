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
    def _is_plain(self) -> bool:
        """Whether the parameters are sds and nothing else."""
        return len(self._numbers(self.reference)) == self.parameters.n_sds + 2

    def _numbers_and_jacobian(self, xs: Array) -> tuple[Array, Array]:
        if isinstance(own := self.parameters, Shaped) and self._is_plain:
            sds = _shaped_sds(xs[:, : own.n_sds] + 1e-20j, *own.logs, own.upper)
            return _plain_numbers(*sds, *own.prior[:2], self._counts)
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


_shaped_sds = compiled(shaped_sds)


@compiled
def _plain_numbers(
    sds: Array, log_jacobians: Array, precisions: Array, constant: float, counts: Array
) -> tuple[Array, Array]:
    """``Joint._numbers`` and their Jacobian, from sds that carry a complex step."""
    n, d = sds.shape
    numbers, jacobian = np.ones((n, d + 2)), np.zeros((n, d, d + 2))
    for c in range(n):
        numbers[c, -1] = constant
        for j in range(d):
            sd = sds[c, j]
            own = 1 / sd.real**2  # Numba raises on a complex division by zero
            energy = sd * sd * precisions[j] - log_jacobians[c, j] + counts[j] * np.log(sd)
            numbers[c, j], jacobian[c, j, j] = own, -2e20 * own * sd.imag / sd.real
            numbers[c, -1] += energy.real
            jacobian[c, j, -1] = energy.imag * 1e20
    return numbers, jacobian
