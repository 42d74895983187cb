"""How a row's scores meet its label: one score under a binary loss, or several under a softmax.

Scores are (..., scores, rows), so that the long axis is the contiguous one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesclf._base import Array
from bayesclf._data.blocks import row_blocks
from bayesclf._solvers.quadrature import node_count, normal_nodes, normal_rules
from bayesclf.losses import Hinge, Logistic, Loss, Squared, _HardMargin

Terms = tuple[Array, Array, Array]


class Response(ABC):
    """A loss over targets ``y``. ``root`` is a root of each row's score covariance.

    The methods that are not abstract are needed only where ``y`` holds class codes.
    """

    loss: Loss
    n_classes: int
    n_scores: int
    integrable: ClassVar[bool] = True  # whether it has ``expected``

    @property
    @abstractmethod
    def basis(self) -> Array:
        """(scores, outputs): maps the fitted scores to the ones that users see."""

    @abstractmethod
    def value(self, y: Array, scores: Array) -> Array:
        """(..., rows)."""

    @abstractmethod
    def slope(self, y: Array, scores: Array) -> Array:
        """(..., scores, rows)."""

    @abstractmethod
    def curvature(self, y: Array, scores: Array) -> Array:
        """(rows, scores, scores)."""

    def expected(self, y: Array, mean: Array, root: Array, draws: int) -> Terms:
        """The means of ``value``, ``slope`` and ``curvature`` over Gaussian scores.

        One score is integrated by quadrature, and several over at least ``draws`` fixed draws.
        """
        raise NotImplementedError

    def log_proba(self, scores: Array) -> Array:
        """(..., classes, rows)."""
        raise NotImplementedError

    def predictive(self, mean: Array, root: Array) -> Array:
        """The log of the mean probability over Gaussian scores, (classes, rows)."""
        raise NotImplementedError

    def leads(self, y: Array) -> Array:
        """(rows, rivals, scores): maps scores to the true class's lead over each other class."""
        raise NotImplementedError

    def multipliers(self, y: Array, scores: Array) -> Array:
        """(rivals, rows): minus the loss's slope in each lead."""
        raise NotImplementedError

    @abstractmethod
    def observe(self, outputs: Any, y: Any) -> None:
        """The NumPyro statement for the site "y", given ``X @ coef + intercept``."""

    def information(self, outputs: Any) -> Any:
        """Each row's Fisher information in JAX, (rows, scores, scores)."""
        raise NotImplementedError


@dataclass(frozen=True)
class Binary(Response):
    loss: Loss
    n_classes = 2
    n_scores = 1

    @property
    def basis(self) -> Array:
        return np.ones((1, 1))

    def value(self, y: Array, scores: Array) -> Array:
        return self.loss.value(2.0 * y - 1, scores[..., 0, :])

    def slope(self, y: Array, scores: Array) -> Array:
        return self.loss.slope(2.0 * y - 1, scores)

    def curvature(self, y: Array, scores: Array) -> Array:
        return self.loss.curvature(2.0 * y - 1, scores[0])[:, None, None]

    def expected(self, y: Array, mean: Array, root: Array, draws: int) -> Terms:
        sign, sd = 2.0 * y - 1, np.abs(root[:, 0, 0])
        value, slope, curvature = np.empty((3, len(y)))
        for rows, z, weights in normal_rules(mean[0], sd, self.loss.analytic):
            scores = mean[0, rows] + sd[rows] * z
            slopes = weights * self.loss.slope(sign[rows], scores)
            value[rows] = np.sum(weights * self.loss.value(sign[rows], scores), axis=0)
            slope[rows] = slopes.sum(axis=0)
            # Stein's lemma, E g''(f) = E[z g'(f)] / sd, also counts the curvature of a kink.
            curvature[rows] = np.sum(z * slopes, axis=0) / np.maximum(sd[rows], 1e-6)
        if (narrow := sd < 1e-6).any():
            curvature[narrow] = self.loss.curvature(sign[narrow], mean[0, narrow])
        return value, slope[None], curvature[:, None, None]

    def log_proba(self, scores: Array) -> Array:
        signs = np.array([[-1.0], [1.0]])
        return -self.loss.value(signs, scores)

    def predictive(self, mean: Array, root: Array) -> Array:
        center, sd = mean[0], np.abs(root[:, 0, 0])
        # Integrate the less likely label, whose digits would be lost in 1 - p.
        plug_in = self.log_proba(mean)
        sign = np.where(plug_in[1] < plug_in[0], 1.0, -1.0)
        rare = self._log_mean(sign, center, sd, np.zeros(len(sd)))
        if (far := rare < -12).any():
            args = sign[far], center[far], sd[far]
            rare[far] = self._log_mean(*args, self._peak(*args))
        common = np.log1p(-np.exp(rare))
        return np.where(sign > 0, [common, rare], [rare, common])

    def _log_mean(self, sign: Array, center: Array, sd: Array, tilt: Array) -> Array:
        """log E exp(-loss), with the nodes moved ``tilt`` standard deviations."""
        center, result = center + sd * tilt, np.empty(len(sd))
        for rows, z, weights in normal_rules(center, sd, self.loss.analytic):
            logs = -self.loss.value(sign[rows], center[rows] + sd[rows] * z) - tilt[rows] * z
            top = np.where(weights > 0, logs, -np.inf).max(axis=0)
            total = np.sum(weights * np.exp(np.minimum(logs - top, 0)), axis=0)
            result[rows] = top + np.log(total) - tilt[rows] ** 2 / 2
        return result

    def _peak(self, sign: Array, center: Array, sd: Array) -> Array:
        """The z at which φ(z) exp(-loss) peaks, by bisection: far in a tail it is far from 0."""
        low, high = np.zeros(len(sd)), (np.abs(center) + 10) / np.maximum(sd, 1e-3)
        for _ in range(40):
            z = (low + high) / 2
            rising = -sign * sd * self.loss.slope(sign, center + sign * sd * z) > z
            low, high = np.where(rising, z, low), np.where(rising, high, z)
        return sign * low

    def leads(self, y: Array) -> Array:
        return (2.0 * y - 1)[:, None, None]

    def multipliers(self, y: Array, scores: Array) -> Array:
        return (1 - 2.0 * y) * self.slope(y, scores)

    def observe(self, outputs: Any, y: Any) -> None:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        if self.loss.likelihood:
            logits = outputs
            if type(self.loss) is not Logistic:
                logits = self.loss.value(-1.0, outputs, jnp) - self.loss.value(1.0, outputs, jnp)
            numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)
        elif y is not None:
            numpyro.factor("y", -self.loss.value(2.0 * y - 1, outputs, jnp))

    def information(self, outputs: Any) -> Any:
        import jax
        import jax.numpy as jnp

        def slope(sign: float) -> Any:
            return jax.grad(lambda f: self.loss.value(sign, f, jnp).sum())(outputs)

        return (-slope(1.0) * slope(-1.0))[:, None, None]  # p'² / (p (1 - p))


@dataclass(frozen=True)
class Joint(Response):
    """One score per class, defined up to a shared constant.

    With ``n_scores = n_classes - 1`` the scores are orthonormal contrasts, which sum to zero.
    """

    loss: Loss
    n_classes: int
    n_scores: int

    @cached_property
    def basis(self) -> Array:
        k = self.n_classes
        return np.eye(k) if self.n_scores == k else contrasts(k)

    def leads(self, y: Array) -> Array:
        return self.basis.T[y][:, None] - self.basis.T[self._rivals(y).T]

    def _rivals(self, y: Array) -> Array:
        return (y + np.arange(1, self.n_classes)[:, None]) % self.n_classes


@dataclass(frozen=True)
class Softmax(Joint):
    def value(self, y: Array, scores: Array) -> Array:
        return -self.log_proba(scores)[..., y, np.arange(len(y))]

    def slope(self, y: Array, scores: Array) -> Array:
        # From the other classes' probabilities, whose digits 1 - p would lose.
        others = _softmax(self.basis.T @ scores)[0] * (y != np.arange(self.n_classes)[:, None])
        return self.basis @ others - self.basis[:, y] * others.sum(axis=-2, keepdims=True)

    def curvature(self, y: Array, scores: Array) -> Array:
        p = _softmax(self.basis.T @ scores)[0].T
        return self._curvature(p[:, :, None] * p[:, None])

    def multipliers(self, y: Array, scores: Array) -> Array:
        return np.exp(self.log_proba(scores))[self._rivals(y), np.arange(len(y))]

    def _curvature(self, products: Array) -> Array:
        """diag(p) - ppᵀ from ppᵀ alone, which keeps its digits as one p nears 1."""
        k = np.arange(self.n_classes)
        products[:, k, k] = 0.0
        products[:, k, k] = -products.sum(axis=2)
        return -self.basis @ products @ self.basis.T

    def expected(self, y: Array, mean: Array, root: Array, draws: int) -> Terms:
        n, k = len(y), self.n_classes
        log_total, mean_p, products = np.empty(n), np.empty((n, k)), np.empty((n, k, k))
        for rows, outputs in self._at_nodes(mean, root, draws):
            p, log_sum = _softmax(outputs)
            log_total[rows], mean_p[rows] = log_sum.mean(axis=(1, 2)), p.mean(axis=2)
            products[rows] = p @ p.swapaxes(1, 2) / p.shape[2]
        value = log_total - np.sum(self.basis[:, y] * mean, axis=0)
        return value, self.basis @ mean_p.T - self.basis[:, y], self._curvature(products)

    def log_proba(self, scores: Array) -> Array:
        return special.log_softmax(self.basis.T @ scores, axis=-2)

    def predictive(self, mean: Array, root: Array) -> Array:
        result = np.empty((len(root), self.n_classes))
        for rows, outputs in self._at_nodes(mean, root, 1024):
            p, log_sum = _softmax(outputs)
            average = p.mean(axis=2)
            if average.min() > 1e-280:
                result[rows] = np.log(average)
            else:
                result[rows] = special.logsumexp(outputs - log_sum, axis=2) - np.log(p.shape[2])
        return result.T

    def _at_nodes(self, mean: Array, root: Array, least: int) -> Iterator[tuple[slice, Array]]:
        """Class scores (rows, classes, nodes) at fixed draws, block by block."""
        z = normal_nodes(node_count(self.n_scores, least), self.n_scores)
        for rows in row_blocks(len(root), len(z) * self.n_classes, cells=60_000):
            spread = (self.basis.T @ root[rows]).reshape(-1, self.n_scores) @ z.T
            outputs = spread.reshape(-1, self.n_classes, len(z))
            outputs += (mean[:, rows].T @ self.basis)[:, :, None]
            yield rows, outputs

    def observe(self, outputs: Any, y: Any) -> None:
        import numpyro
        import numpyro.distributions as dist

        numpyro.sample("y", dist.Categorical(logits=outputs), obs=y)

    def information(self, outputs: Any) -> Any:
        import jax

        p = jax.nn.softmax(outputs)
        by_class = p[:, :, None] * (np.eye(self.n_classes) - p[:, None])
        return self.basis @ by_class @ self.basis.T


@dataclass(frozen=True)
class JointHinge(Joint):
    """max over k of [k ≠ y] + f_k - f_y: one slack a row (Crammer and Singer 2001)."""

    integrable = False

    def _violations(self, y: Array, scores: Array) -> Array:
        outputs = self.basis.T @ scores
        own = outputs[..., y, np.arange(len(y))][..., None, :]
        return outputs - own + (y != np.arange(self.n_classes)[:, None])

    def value(self, y: Array, scores: Array) -> Array:
        return self._violations(y, scores).max(axis=-2)

    def slope(self, y: Array, scores: Array) -> Array:
        worst = self._violations(y, scores).argmax(axis=-2)
        return self.basis.T[worst].swapaxes(-1, -2) - self.basis[:, y]

    def curvature(self, y: Array, scores: Array) -> Array:
        return np.zeros((len(y), self.n_scores, self.n_scores))

    def observe(self, outputs: Any, y: Any) -> None:
        import jax
        import numpyro

        if y is not None:
            own = jax.nn.one_hot(y, self.n_classes)
            numpyro.factor("y", (outputs * own).sum(axis=1) - (outputs + 1 - own).max(axis=1))


@dataclass(frozen=True)
class Continuous(Response):
    """½ (y - f)²: a Normal ``y``. The NumPy methods take the noise to be 1."""

    noise: Any = 1.0
    loss = Squared()
    n_classes = n_scores = 1

    @property
    def basis(self) -> Array:
        return np.ones((1, 1))

    def value(self, y: Array, scores: Array) -> Array:
        return 0.5 * (scores[..., 0, :] - y) ** 2

    def slope(self, y: Array, scores: Array) -> Array:
        return scores - y

    def curvature(self, y: Array, scores: Array) -> Array:
        return np.ones((len(y), 1, 1))

    def observe(self, outputs: Any, y: Any) -> None:
        import numpyro
        import numpyro.distributions as dist

        numpyro.sample("y", dist.Normal(outputs, self.noise), obs=y)


def contrasts(n_classes: int) -> Array:
    """Orthonormal rows that sum to zero: the ones that NumPyro's ZeroSumTransform uses."""
    root = np.sqrt(n_classes)
    basis = np.eye(n_classes - 1, n_classes) - 1 / (root + n_classes)
    basis[:, -1] = -1 / root
    return basis


def score_roots(covariance: Array, mean: Array | None = None) -> Array:
    """Roots of (rows, scores, scores) covariances.

    Given the mean scores, the root lies along the principal axes, each pointing with the mean.
    Fixed draws then give the same answer however the classes are named or ordered.
    """
    if covariance.shape[1] == 1:
        return np.sqrt(np.maximum(covariance, 0.0))
    values, vectors = np.linalg.eigh(covariance)
    scaled = np.sqrt(np.maximum(values, 0.0))[:, None]
    if mean is None:  # the symmetric root, which is continuous in the covariance
        return (vectors * scaled) @ vectors.swapaxes(1, 2)
    along = np.einsum("nij,in->nj", vectors, mean)[:, None]
    return (vectors * np.where(along < 0, -scaled, scaled))[:, :, ::-1]


def _softmax(outputs: Array) -> tuple[Array, Array]:
    """Probabilities over the second-last axis, and the log of their normaliser."""
    top = outputs.max(axis=-2, keepdims=True)
    p = np.exp(outputs - top)
    total = p.sum(axis=-2, keepdims=True)
    p /= total
    return p, top + np.log(total)


JOINT_FORMS: dict[type[Loss], Callable[[Loss, int, int], Joint]] = {
    Logistic: Softmax,
    Hinge: JointHinge,
    _HardMargin: JointHinge,
}
