"""The sds, correlations and likelihood's parameters as a flat vector, and their prior.

Everything here is analytic, so that one call on complex numbers gives exact derivatives.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.bound import LEAST_SD, Bound, runs
from bayesclf._linear.terms.spread import LKJ

_IMAGINARY = 1e-20


def with_jacobian(function: Callable[[Array], Array], ts: Array) -> tuple[Array, Array]:
    """``function`` of (..., inputs), and its derivatives (..., inputs, outputs)."""
    size = ts.shape[-1]
    result = function(ts[..., None, :] + 1j * _IMAGINARY * np.eye(max(size, 1), size))
    return result[..., 0, :].real, result[..., :size, :].imag / _IMAGINARY


@dataclass(frozen=True)
class Unpacked:
    """A term's covariance has the root diag(sds) @ its entry in ``correlations``, if it has one."""

    sds: Array
    correlations: dict[int, Array]
    own: Array  # the likelihood's parameters
    stiffness: Array  # the factor that those put on the fixed weights' prior precision
    energy: Array


@dataclass(frozen=True)
class Parameters(ABC):
    """The vector holds the sds, then each term's partial correlations, then the likelihood's own."""

    bound: Bound

    @cached_property
    def sd_places(self) -> list[slice]:
        return runs(term.width for term in self.bound.terms)

    @cached_property
    def n_sds(self) -> int:
        return sum(term.width for term in self.bound.terms)

    @cached_property
    def correlation_places(self) -> dict[int, slice]:
        places, start = {}, self.n_sds
        for k, term in enumerate(self.bound.terms):
            if count := len(term.correlation_sites):
                places[k] = slice(start, start := start + count)
        return places

    @cached_property
    def n_scales(self) -> int:
        """The sds and correlations."""
        return self.n_sds + sum(len(term.correlation_sites) for term in self.bound.terms)

    @cached_property
    def _guesses(self) -> tuple[Array, Array]:
        return self.bound.likelihood.start(self.bound.y, self.bound.weights)

    @property
    def size(self) -> int:
        return self.n_scales + len(self._guesses[1])

    def start(self) -> Array:
        """This vector, and then the fixed weights."""
        fixed = np.zeros(self.bound.fixed.shape)
        if self.bound.fixed.has_intercept:
            fixed[-1] = self._guesses[0] - np.average(self.bound.offset, weights=self.bound.weights)
        sds = self.free(np.full(self.n_sds, 0.7 * self.bound.typical_sd))
        zeros = np.zeros(self.n_scales - self.n_sds)
        return np.concatenate([sds, zeros, self._guesses[1], fixed.ravel()])

    @abstractmethod
    def free(self, sds: Array) -> Array: ...

    @abstractmethod
    def _sds(self, free: Array) -> tuple[Array, Array | float]:
        """And the log Jacobians."""

    @abstractmethod
    def _partial(self, free: Array, width: int) -> tuple[Array, Array, Array]:
        """Partial correlations r, √(1 - r²), and their prior's energy."""

    @property
    @abstractmethod
    def _jacobian(self) -> bool: ...

    @cached_property
    def prior(self) -> tuple[Array, float, int]:
        """Half of each sd's prior precision, the priors' constant, and the weights in noise units."""
        scales = np.concatenate([np.empty(0), *(term.prior_scales for term in self.bound.terms)])
        priored = np.count_nonzero(self.bound.fixed.precision) * self.bound.n_scores
        return 0.5 / scales**2, float(np.log(scales * math.sqrt(math.pi / 2)).sum()), int(priored)

    @cached_property
    def _has_own(self) -> bool:
        """Two ordered classes have no free parameter, but still a cutpoint."""
        return self.bound.likelihood.parameters(self._guesses[1])[0].size > 0

    def unpack(self, ts: Array) -> Unpacked:
        likelihood, (precision, constant, priored) = self.bound.likelihood, self.prior
        sds, log_jacobian = self._sds(ts[..., : self.n_sds])
        energy = (sds * sds * precision - log_jacobian).sum(axis=-1) + constant
        correlations = {}
        for k, at in self.correlation_places.items():
            width = self.bound.terms[k].width
            partial, rest, cost = self._partial(ts[..., at], width)
            correlations[k], energy = _cholesky(partial, rest, width), energy + cost
        own, stiffness = ts[..., self.n_scales :], np.ones(ts.shape[:-1])
        if self._has_own:
            own, cost, log_jacobian = likelihood.parameters(own)
            unit = likelihood.prior_unit(own)
            energy = energy + cost - self._jacobian * log_jacobian + priored * np.log(unit)
            stiffness = unit**-2
        return Unpacked(sds, correlations, own, stiffness, energy * self.bound.with_prior)

    def roots(self, unpacked: Unpacked) -> list[Array]:
        return [
            unpacked.sds[..., at, None] * unpacked.correlations.get(k, np.eye(term.width))
            for k, (term, at) in enumerate(zip(self.bound.terms, self.sd_places, strict=True))
        ]


@dataclass(frozen=True)
class Closed(Parameters):
    """For a mode. An sd is its own coordinate, with either sign, and a correlation is a sine.

    So an sd of zero and a correlation of ±1 are ordinary points, at which the energy is smooth.
    """

    _jacobian = False

    def free(self, sds: Array) -> Array:
        return sds

    def _sds(self, free: Array) -> tuple[Array, float]:
        return _off_zero(free, LEAST_SD * self.bound.typical_sd), 0.0

    def _partial(self, free: Array, width: int) -> tuple[Array, Array, Array]:
        rest = _off_zero(np.cos(free), 10 * LEAST_SD)
        return np.sin(free), rest, (1 - LKJ) * np.log(rest * rest).sum(axis=-1)

    @cached_property
    def _whitening(self) -> dict[int, Array]:
        """ML is the same for any mixture of a group's columns, and orthonormal ones suit it best."""
        bound, mixes = self.bound, {}
        for k in () if bound.with_prior else self.correlation_places:
            values = bound.columns.values[:, self.sd_places[k]]
            upper = np.linalg.qr(
                values * np.sqrt(bound.weights / bound.weights.sum())[:, None], "r"
            )
            mixes[k] = np.linalg.inv(upper)
        return mixes

    def roots(self, unpacked: Unpacked) -> list[Array]:
        roots = enumerate(super().roots(unpacked))
        return [self._whitening[k] @ root if k in self._whitening else root for k, root in roots]


@dataclass(frozen=True)
class Open(Parameters):
    """For integrals. An sd's coordinate is its log, and a correlation is a tanh."""

    _jacobian = True

    def free(self, sds: Array) -> Array:
        return np.log(sds)

    def _sds(self, free: Array) -> tuple[Array, Array]:
        return np.exp(free), free

    def _partial(self, free: Array, width: int) -> tuple[Array, Array, Array]:
        # Under LKJ, partial correlations are independent Betas (Lewandowski et al. 2009).
        shape = LKJ + (width - 2 - np.tril_indices(width, -1)[1]) / 2
        constant = np.sum(special.betaln(shape, shape) + (2 * shape - 1) * math.log(2))
        rest = 1 / np.cosh(free)
        return np.tanh(free), rest, constant - np.log(rest) @ (2 * shape)


@dataclass(frozen=True)
class Shaped(Open):
    """The same, with each log bent at both ends so that the posterior's tails are near a Normal's.

    Above, that posterior falls like a wall in logs, so from about ``upper`` the scale turns straight.
    Below ``lower``, the data cannot tell an sd from zero, and its log has an exponential tail. There
    the scale turns quadratic.
    """

    lower: Array
    upper: Array

    @cached_property
    def logs(self) -> tuple[Array, Array]:
        return np.log(self.lower / self.upper), np.log(self.upper)

    def free(self, sds: Array) -> Array:
        """Roughly, for a start."""
        return np.log(np.expm1(sds / self.upper))

    def _sds(self, free: Array) -> tuple[Array, Array]:
        return shaped_sds(free, *self.logs, self.upper)


def shaped_sds(
    free: Array, log_ratio: Array, log_upper: Array, upper: Array
) -> tuple[Array, Array]:
    """And their log Jacobians. Numba compiles this too."""
    odds = np.exp(2 * (log_ratio - free))
    depth = np.log(1 + odds)
    log = free - depth * depth / 16
    size, is_tiny = np.exp(log), log.real < -15
    soft = size * is_tiny + np.log(1 + size) * (1 - is_tiny)  # a complex log1p loses digits
    slope = 1 + depth * odds / (4 + 4 * odds)
    return upper * soft, log - soft + np.log(slope) + log_upper


def _off_zero(values: Array, least: float) -> Array:
    return np.where(np.abs(values.real) < least, values - values.real + least, values)


def _cholesky(partial: Array, rest: Array, width: int) -> Array:
    """Of the correlation matrix with these partial correlations, which run row by row."""
    lower = np.zeros((*partial.shape[:-1], width, width), partial.dtype)
    lower[..., 0, 0], at = 1.0, 0
    for i in range(1, width):
        left: Array | float = 1.0
        for j in range(i):
            lower[..., i, j], left, at = partial[..., at] * left, left * rest[..., at], at + 1
        lower[..., i, i] = left
    return lower
