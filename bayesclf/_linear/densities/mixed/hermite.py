"""Each level's integral over its own effects, by adaptive Gauss-Hermite quadrature.

With g(u) the level's loss plus |u|² / 2, the nodes are its mode plus L z, where L Lᵀ is the inverse
Hessian there. One node is Laplace's method. The slopes are those of the rule itself, nodes and all,
so they agree with its value at any number of nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.densities.mixed.batches import Batch
from bayesclf._linear.likelihoods.base import Likelihood
from bayesclf._tables.blocks import row_blocks

_STEP = 1e-4  # of central differences in a score, and relative ones in a likelihood's parameter
_CELLS = 30_000  # scores at a time


@cache
def _product_rule(nodes: int, size: int) -> tuple[Array, Array]:
    """Points (count, size), and the logs of their weights over the normal density's kernel."""
    z, weights = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.array(list(product(range(nodes), repeat=size)))
    return z[index], (np.log(weights / weights.sum()) + z * z / 2)[index].sum(axis=1)


@dataclass(frozen=True)
class Slopes:
    """Of a sum of the levels' values."""

    scores: Array
    root: Array
    own: Array  # in the likelihood's parameters
    bend: Array  # the part of ``scores`` that comes directly through the Hessian


class Integrals:
    """Of one batch. Levels run along the last axis, and ``u`` is (width · scores, levels).

    The effects are ``root`` times u, and add to the scores ``known``, (scores, depth, levels).
    ``own`` are the parameters at which the ``likelihood`` is, and ``start`` is near the mode.
    """

    def __init__(
        self,
        batch: Batch,
        likelihood: Likelihood,
        own: Array,
        known: Array,
        root: Array,
        start: Array,
        nodes: int,
    ) -> None:
        self.batch, self._likelihood, self._own, self._known = batch, likelihood, own, known
        self._columns = np.einsum("vrl,vw->wrl", batch.values, root)
        self._shape = len(root), len(known), len(batch.levels)
        self._z, log_weights = _product_rule(nodes, len(start))
        self.mode = self._find_mode(start)
        self._slope, self._curvature, self._root = self._expansion(self.mode)

        logs = log_weights[:, None] - np.vstack([self._energies(us) for _, us in self._nodes()])
        shares = np.exp(logs - (top := logs.max(axis=0)))
        self._shares = shares / (total := shares.sum(axis=0))
        volumes = np.log(np.diagonal(self._root)).sum()
        self.value = -float(np.sum(top + np.log(total)) + volumes)

    def _shift(self, us: Array) -> Array:
        """What effects add to the scores, (..., scores, depth, levels)."""
        by_score = us.reshape(*us.shape[:-2], *self._shape)
        return np.einsum("wrl,...wal->...arl", self._columns, by_score)

    def _scores(self, us: Array) -> Array:
        """As the likelihood takes them."""
        return (self._known + self._shift(us)).reshape(*us.shape[:-2], len(self._known), -1)

    def _weighted(self, by_row: Array) -> Array:
        return by_row.reshape(*by_row.shape[:-1], *self.batch.rows.shape) * self.batch.weights

    def _pull(self, slopes: Array) -> Array:
        """The transpose of ``_shift``."""
        pulled = np.einsum("wrl,...arl->...wal", self._columns, slopes)
        return pulled.reshape(*slopes.shape[:-3], -1, self._shape[2])

    def _curvature_at(self, scores: Array, likelihood: Likelihood) -> Array:
        """(scores, scores, depth, levels)."""
        return self._weighted(np.moveaxis(likelihood.curvature(self.batch.y, scores), 0, -1))

    def _energies(self, us: Array) -> Array:
        losses = self._weighted(self._likelihood.value(self.batch.y, self._scores(us)))
        return losses.sum(axis=-2) + np.einsum("qkl,qkl->ql", us, us) / 2

    def _expansion(self, u: Array) -> tuple[Array, Array, Array]:
        """The rows' slopes and curvatures, and the upper triangular root of the inverse Hessian."""
        batch, size = self.batch, len(u)
        found = self._likelihood.expansion(batch.y, self._scores(u), batch.weights.ravel(), True)
        assert found[2] is not None
        slope, curvature = self._weighted(found[1]), self._weighted(np.moveaxis(found[2], 0, -1))
        data = np.einsum("vrl,wrl,abrl->vawbl", self._columns, self._columns, curvature)
        return (
            slope,
            curvature,
            _inverse_root(data.reshape(size, size, -1) + np.eye(size)[..., None]),
        )

    def _find_mode(self, u: Array) -> Array:
        """Newton's method. A step that would move a score by s is cut to log(1 + s), which needs no
        line search under the logit link (Sun and Tran-Dinh 2019)."""
        for _ in range(200):
            slope, _, root = self._expansion(u)
            step = _solve(root, self._pull(slope) + u)
            reach = np.abs(self._shift(step)).max(axis=(0, 1)) + 1e-300
            if reach.max() < 1e-5:
                return u - step
            u = u - step * np.where(reach < 0.3, 1.0, np.log1p(reach) / reach)
        raise np.linalg.LinAlgError("The mode of a level's effects was not found.")

    def _nodes(self) -> Iterator[tuple[slice, Array]]:
        """A few at a time, as (nodes, width · scores, levels)."""
        for at in row_blocks(len(self._z), self._known.size, _CELLS):
            yield at, self.mode + np.einsum("ijl,qj->qil", self._root, self._z[at])

    @property
    def _moments(self) -> tuple[Array, Array]:
        """The means of z and of z zᵀ."""
        return self._z.T @ self._shares, np.einsum("qi,qj->ijq", self._z, self._z) @ self._shares

    def mean(self) -> Array:
        return self.mode + np.einsum("ijl,jl->il", self._root, self._z.T @ self._shares)

    def matched_curvature(self) -> Array:
        """The rows' mean curvature, scaled in each level so that a Gaussian with it has about the
        effects' own variance. It would otherwise be too narrow."""
        total = np.zeros_like(self._curvature)
        for at, us in self._nodes():
            curvature = self._likelihood.curvature(*_as_rows(self.batch.y, self._scores(us)))
            by_node = curvature.reshape(len(us), *self.batch.rows.shape, *total.shape[:2])
            total += np.einsum("qrlab,ql->abrl", by_node, self._shares[at])
        total *= self.batch.weights
        firsts, seconds = self._moments
        covariance = _colored(self._root, seconds - firsts * firsts[:, None])
        learned = np.sum(self._of_rows(covariance) * total, axis=(0, 1, 2))
        scale = (len(covariance) - np.trace(covariance)) / np.maximum(learned, 1e-300)
        return total * np.clip(scale, 0.1, 1.0)

    def _of_rows(self, covariance: Array) -> Array:
        """That of each row's scores, from that of u."""
        by_score = covariance.reshape(*self._shape[:2], *self._shape)
        return np.einsum("vrl,wrl,vawbl->abrl", self._columns, self._columns, by_score)

    @cached_property
    def _mean_slopes(self) -> tuple[Array, Array, Array]:
        """With the nodes held: the means of the rows' slopes, of those times z, and of the slope in
        the likelihood's parameters."""
        batch, likelihood, own = self.batch, self._likelihood, np.zeros(len(self._own))
        powers = np.column_stack([np.ones(len(self._z)), self._z]).T
        total = np.zeros((len(powers), self._known.size))
        for at, us in self._nodes():
            scores, weights = self._scores(us), self._shares[at, None] * batch.weights
            if len(own):
                _, slope, by_own = likelihood.gradients(*_as_rows(batch.y, scores), weights.ravel())
                slope, own = (
                    slope.reshape(len(self._known), len(us), -1).swapaxes(0, 1),
                    own + by_own,
                )
            else:
                slope = likelihood.slope(batch.y, scores)
            slope = slope.reshape(len(us), *self._known.shape) * weights[:, None]
            total += powers[:, at] @ slope.reshape(len(us), -1)
        total = total.reshape(-1, *self._known.shape)
        return total[0], total[1:], own

    def slopes(self) -> Slopes:
        """In ``known``, the root and the likelihood's parameters."""
        (slope, by_z, by_own), root, shape = self._mean_slopes, self._root, self._shape
        # The nodes spread with the Hessian, so the value's slope in that is half of ``spread``.
        firsts, seconds = self._moments
        by_root = self._pull(by_z) + firsts[:, None] * self.mode
        by_root += np.einsum("ikl,jkl->jil", root, seconds)
        spread = _through_cholesky(root, by_root)
        bend = self._bend(variance := self._of_rows(spread))
        # They also move with the mode, and one adjoint solve accounts for that.
        adjoint = _solve(root, self._pull(slope + bend) + self.mean())
        shift = self._shift(adjoint)
        total = slope + bend - np.einsum("abrl,brl->arl", self._curvature, shift)

        by_column = np.einsum("arl,wal->wrl", total, self.mode.reshape(shape))
        by_column += np.einsum("jarl,wajl->wrl", by_z, root.reshape(*shape[:2], -1, shape[2]))
        by_column -= np.einsum("arl,wal->wrl", self._slope, adjoint.reshape(shape))
        spread = spread.reshape(*shape[:2], *shape)
        by_column += np.einsum("vrl,vawbl,abrl->wrl", self._columns, spread, self._curvature)
        in_root = np.einsum("vrl,wrl->vw", self.batch.values, by_column)
        return Slopes(total, in_root, by_own + self._through_nodes(variance, shift), bend)

    def _bend(self, variance: Array) -> Array:
        """The slope in the scores of half the curvature times ``variance``."""
        scores, likelihood = self._scores(self.mode), self._likelihood
        changes = [
            self._curvature_at(scores + step, likelihood)
            - self._curvature_at(scores - step, likelihood)
            for step in _STEP * np.eye(len(scores))[:, :, None]
        ]
        return np.einsum("abrl,cabrl->crl", variance, np.array(changes)) / (4 * _STEP)

    def _through_nodes(self, variance: Array, shift: Array) -> Array:
        """The slope in the likelihood's parameters that comes of the nodes' moving."""
        own, scores = self._own, self._scores(self.mode)

        def indirect(values: Array) -> float:
            moved = self._likelihood.at(values)
            slope = self._weighted(moved.slope(self.batch.y, scores))
            return np.sum(variance * self._curvature_at(scores, moved)) / 2 - np.sum(shift * slope)

        step = _STEP * np.abs(np.diff(own)).min(initial=np.abs(own).max(initial=0.0) or 1.0)
        moves = step * np.eye(len(own))
        return np.array([indirect(own + move) - indirect(own - move) for move in moves]) / (
            2 * step
        )


def _as_rows(y: Array, scores: Array) -> tuple[Array, Array]:
    """With the nodes of (nodes, scores, rows) as more rows."""
    return np.tile(y, len(scores)), scores.swapaxes(0, 1).reshape(scores.shape[1], -1)


def _inverse_root(matrices: Array) -> Array:
    """The transposed inverse of Cholesky's factor, column by column for all levels at once."""
    root = np.zeros_like(matrices)
    for j in range(len(root)):
        row = np.einsum("ikl,il->kl", root[:j, :j], matrices[:j, j])
        left = matrices[j, j] - np.einsum("kl,kl->l", row, row)
        if not np.all(left > 0):
            raise np.linalg.LinAlgError("The effects' Hessian is not positive definite.")
        root[j, j] = 1 / np.sqrt(left)
        root[:j, j] = -np.einsum("ikl,kl->il", root[:j, :j], row) * root[j, j]
    return root


def _solve(root: Array, vectors: Array) -> Array:
    return np.einsum("ijl,jl->il", root, np.einsum("ijl,il->jl", root, vectors))


def _colored(root: Array, matrices: Array) -> Array:
    return np.einsum("ikl,jkl->ijl", np.einsum("ijl,jkl->ikl", root, matrices), root)


def _through_cholesky(root: Array, by_root: Array) -> Array:
    """Twice the slope in the Hessian, of ½ its log determinant plus a function of the ``root``.

    That function's slope in the root's entry (i, j) is ``by_root[j, i]``.
    """
    eye = np.eye(len(root))[..., None]
    lower = np.einsum("jil,ikl->jkl", by_root, root) * (np.tri(len(root))[..., None] - eye / 2)
    return _colored(root, eye - lower - lower.swapaxes(0, 1))
