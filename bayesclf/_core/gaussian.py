"""Gaussians over a flat vector. A linear model's vector is its (columns, scores) matrix, by rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from bayesclf._base import Array
from bayesclf._tables.blocks import check_size, row_blocks
from bayesclf._tables.design import Design


class Covariance(Protocol):
    @property
    def rank(self) -> int: ...

    def color(self, noise: Array) -> Array:
        """Turn standard normal rows into rows with this covariance."""

    def pull(self, gradients: Array) -> Array:
        """The transpose of ``color``."""

    def log_volume(self) -> float:
        """Half the log determinant."""

    def variances(self) -> Array:
        """The diagonal."""

    def of_scores(self, design: Design) -> Array:
        """The covariance of each row's scores, (rows, scores, scores)."""

    def scaled(self, factor: float) -> "Covariance":
        """With every sd multiplied."""


@dataclass(frozen=True)
class Full:
    """The covariance root rootᵀ."""

    root: Array

    def color(self, noise: Array) -> Array:
        return noise @ self.root.T

    def pull(self, gradients: Array) -> Array:
        return gradients @ self.root

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    def variances(self) -> Array:
        return np.einsum("jk,jk->j", self.root, self.root)

    def scaled(self, factor: float) -> "Full":
        return Full(factor * self.root)

    def of_scores(self, design: Design) -> Array:
        n, q = design.shape
        m = len(self.root) // q
        # With many scores, the covariance itself soon repays its making.
        if m > 3 and self.rank >= q * m and 4 * n * (q + m) > q * q * m and not design.is_sparse:
            return self._by_pairs(design.matrix, m)
        by_column = self.root.reshape(q, -1)
        result = np.empty((n, m, m))
        # Each block reads the whole root, so a large root needs large blocks.
        for rows in row_blocks(n, by_column.shape[1], cells=max(500_000, self.root.size)):
            spread = Design(by_column.T).cross(design[rows]).T.reshape(-1, m, self.rank)
            if m == 1:
                result[rows, 0] = np.einsum("nik,nik->ni", spread, spread)
            else:
                result[rows] = spread @ spread.swapaxes(1, 2)
        return result

    @cached_property
    def _pairs(self) -> dict[int, Array]:
        """By the number of scores: the covariance, as (pairs of columns, pairs of scores)."""
        return {}

    def __getstate__(self) -> dict[str, Array]:
        return {"root": self.root}  # without the pairs

    def _by_pairs(self, Z: Array, m: int) -> Array:
        (n, q), (a, b), (i, j) = Z.shape, np.triu_indices(m), np.triu_indices(Z.shape[1])
        if m not in self._pairs:
            blocks = (self.root @ self.root.T).reshape(q, m, q, m)[i, :, j]
            self._pairs[m] = (blocks[:, a, b] + blocks[:, b, a]) / (1 + (i == j))[:, None]
        place = np.empty((m, m), dtype=int)
        place[a, b] = place[b, a] = np.arange(len(a))
        result = np.empty((n, m, m))
        for rows in row_blocks(n, len(i), cells=max(500_000, self._pairs[m].size)):
            columns = np.ascontiguousarray(Z[rows].T)
            result[rows] = ((columns[i] * columns[j]).T @ self._pairs[m]).take(place, axis=1)
        return result


@dataclass(frozen=True)
class Blocks:
    """A block-diagonal covariance, by the roots (blocks, k, k) of its blocks; diagonal if k = 1."""

    roots: Array

    @classmethod
    def diagonal(cls, sd: Array) -> "Blocks":
        return cls(sd.reshape(-1, 1, 1))

    def transposed(self) -> "Blocks":
        return Blocks(self.roots.swapaxes(1, 2))

    def color(self, noise: Array) -> Array:
        by_block = noise.reshape(len(noise), *self.roots.shape[:2])
        return np.einsum("bij,sbj->sbi", self.roots, by_block).reshape(noise.shape)

    def pull(self, gradients: Array) -> Array:
        return self.transposed().color(gradients)

    @property
    def rank(self) -> int:
        return self.roots.shape[0] * self.roots.shape[1]

    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.roots)[1].sum())

    def variances(self) -> Array:
        return np.einsum("bik,bik->bi", self.roots, self.roots).ravel()

    def scaled(self, factor: float) -> "Blocks":
        return Blocks(factor * self.roots)

    def of_scores(self, design: Design) -> Array:
        n, q = design.shape
        m = self.rank // q
        blocks = self.roots @ self.roots.swapaxes(1, 2)
        if len(blocks) != q:
            blocks = blocks.reshape(q, m, 1) * np.eye(m)
        return design.squared().scores(blocks.reshape(q, -1).T).T.reshape(n, m, m)


@dataclass(frozen=True)
class Arrow:
    """A root that is the identity but for its first few ``columns``."""

    columns: Array

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    @property
    def rank(self) -> int:
        return len(self.columns)

    def color(self, noise: Array) -> Array:
        colored = noise[..., : self.width] @ self.columns.T
        colored[..., self.width :] += noise[..., self.width :]
        return colored

    def whiten(self, xs: Array) -> Array:
        """The inverse of ``color``."""
        first = xs[..., : self.width] @ np.linalg.inv(self.columns[: self.width]).T
        rest = xs[..., self.width :] - first @ self.columns[self.width :].T
        return np.concatenate([first, rest], axis=-1)

    def pull(self, gradients: Array) -> Array:
        return np.concatenate([gradients @ self.columns, gradients[..., self.width :]], axis=-1)

    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.columns[: self.width])[1])

    def variances(self) -> Array:
        return np.sum(self.columns**2, axis=1) + (np.arange(self.rank) >= self.width)

    def scaled(self, factor: float) -> Full:
        return Full(factor * self.color(np.eye(self.rank)).T)

    def of_scores(self, design: Design) -> Array:
        return self.scaled(1.0).of_scores(design)


@dataclass(frozen=True)
class Sample:
    """Draws over the root of their number, as the columns of a ``scatter``'s root, and the log
    volume of the covariance that they come from, with its standard error."""

    scatter: Full
    log_volume: float
    error: float


class Drawn:
    """A covariance too large to hold, for which that of some draws stands.

    The ``sample`` may be a function that makes it when it is first needed. ``solve`` multiplies
    columns by the covariance itself, and is not saved.
    """

    def __init__(
        self, sample: Sample | Callable[[], Sample], solve: Callable[[Array], Array] | None = None
    ) -> None:
        self._sample, self.solve = sample, solve

    @property
    def sample(self) -> Sample:
        if not isinstance(self._sample, Sample):
            self._sample = self._sample()
        return self._sample

    @property
    def rank(self) -> int:
        return self.sample.scatter.rank

    def color(self, noise: Array) -> Array:
        return self.sample.scatter.color(noise)

    def pull(self, gradients: Array) -> Array:
        return self.sample.scatter.pull(gradients)

    def log_volume(self) -> float:
        return self.sample.log_volume

    def variances(self) -> Array:
        return self.sample.scatter.variances()

    def of_scores(self, design: Design) -> Array:
        return self.sample.scatter.of_scores(design)

    def scaled(self, factor: float) -> "Drawn":
        return Drawn(partial(self._scaled, factor))

    def _scaled(self, factor: float) -> Sample:
        own = self.sample
        volume = own.log_volume + len(own.scatter.root) * float(np.log(factor))
        return Sample(own.scatter.scaled(factor), volume, own.error)


def times(covariance: Covariance, gradients: Array) -> Array:
    """Its product with each row. Draws know that far less well than they know any variance."""
    if isinstance(covariance, Drawn) and covariance.solve is not None:
        return covariance.solve(gradients.T).T
    return covariance.color(covariance.pull(gradients))


@dataclass(frozen=True)
class Gaussian:
    """``joint_log_volume`` is the one that the evidence needs, where that is not the covariance's."""

    mean: Array
    covariance: Covariance
    joint_log_volume: float | None = None

    def log_volume(self) -> tuple[float, float]:
        """And its Monte Carlo error."""
        if self.joint_log_volume is not None:
            return self.joint_log_volume, 0.0
        error = self.covariance.sample.error if isinstance(self.covariance, Drawn) else 0.0
        return self.covariance.log_volume(), error

    def _noise(self, rng: np.random.Generator, count: int) -> Array:
        rank = self.covariance.rank
        check_size(count * rank, f"{count:,} draws of {rank:,} parameters", "Ask for fewer draws.")
        return rng.standard_normal((count, rank))

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """(count, size)."""
        return self.mean + self.covariance.color(self._noise(rng, count))

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """The same, and the log density at each."""
        noise, rank, size = self._noise(rng, count), self.covariance.rank, len(self.mean)
        squares = np.einsum("sk,sk->s", noise, noise)
        if isinstance(self.covariance, Drawn):  # only its own draws, from signs, have a known one
            picked = np.eye(rank)[rng.integers(rank, size=count)]
            noise, squares = np.sqrt(rank) * np.sign(noise) * picked, np.full(count, size)
        constant = size / 2 * np.log(2 * np.pi) + self.covariance.log_volume()
        return self.mean + self.covariance.color(noise), -squares / 2 - constant
