"""Gaussians over a flat vector. A linear model's vector is its (columns, scores) matrix, by rows."""

from dataclasses import dataclass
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
class Gaussian:
    """``joint_log_volume`` is that of the whole covariance, of which ``Blocks`` is only a part."""

    mean: Array
    covariance: Covariance
    joint_log_volume: float | None = None

    def _noise(self, rng: np.random.Generator, count: int) -> Array:
        rank = self.covariance.rank
        check_size(count * rank, f"{count:,} draws of {rank:,} parameters", "Ask for fewer draws.")
        return rng.standard_normal((count, rank))

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """(count, size)."""
        return self.mean + self.covariance.color(self._noise(rng, count))

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """The same, and the log density at each."""
        noise, rank = self._noise(rng, count), self.covariance.rank
        constant = rank / 2 * np.log(2 * np.pi) + self.covariance.log_volume()
        log_density = -0.5 * np.einsum("sk,sk->s", noise, noise) - constant
        return self.mean + self.covariance.color(noise), log_density
