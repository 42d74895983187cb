"""Losses of a label y = ±1 and a score f. Most depend only on the margin m = y·f.

>>> from bayesclf.losses import Logistic
>>> Logistic()([1, -1], [0.0, 2.0]).round(4)
array([0.6931, 2.1269])
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesclf._base import Array, Configured, resolve

__all__ = ["Cloglog", "Logistic", "Loss", "MarginLoss", "Probit", "Squared"]


class Loss(Configured):
    """A loss of a label y = ±1 and a score f.

    A subclass writes ``value`` with the array module ``xp``, which is NumPy or ``jax.numpy``.
    Derivatives then come from JAX; override ``slope`` and ``curvature`` to do without it.

    Attributes
    ----------
    smooth : the first derivative is continuous.
    analytic : every derivative is continuous, so that a few quadrature nodes are enough.
    convex : convex in the score.
    strictly_falling : a larger margin always lowers it, so separated data have no optimum.
    likelihood : exp(-loss) sums to one over the two labels.
    """

    smooth: ClassVar[bool] = True
    analytic: ClassVar[bool] = False
    convex: ClassVar[bool] = True
    strictly_falling: ClassVar[bool] = True
    likelihood: ClassVar[bool] = False

    def value(self, y: Any, score: Any, xp: Any = np) -> Any:
        """The loss, elementwise."""
        raise NotImplementedError(f"{type(self).__name__} must define value(y, score, xp).")

    def slope(self, y: Array, score: Array) -> Array:
        """The first derivative in the score."""
        return _differentiate(lambda f, xp: self.value(y, f, xp), score, order=1)

    def curvature(self, y: Array, score: Array) -> Array:
        """The second derivative in the score."""
        return _differentiate(lambda f, xp: self.value(y, f, xp), score, order=2)

    def __call__(self, y: ArrayLike, score: ArrayLike) -> Array:
        return self.value(np.asarray(y, dtype=float), np.asarray(score, dtype=float))


class MarginLoss(Loss):
    """A loss of the margin m = y·f alone. A subclass writes ``of_margin``."""

    def of_margin(self, margin: Any, xp: Any = np) -> Any:
        """The loss, elementwise."""
        raise NotImplementedError(f"{type(self).__name__} must define of_margin(margin, xp).")

    def margin_slope(self, margin: Array) -> Array:
        """The first derivative in the margin."""
        return _differentiate(self.of_margin, margin, order=1)

    def margin_curvature(self, margin: Array) -> Array:
        """The second derivative in the margin."""
        return _differentiate(self.of_margin, margin, order=2)

    def value(self, y: Any, score: Any, xp: Any = np) -> Any:
        return self.of_margin(y * score, xp)

    def slope(self, y: Array, score: Array) -> Array:
        return y * self.margin_slope(y * score)

    def curvature(self, y: Array, score: Array) -> Array:
        return self.margin_curvature(y * score)


class Logistic(MarginLoss):
    """log(1 + exp(-m)): the likelihood of the logit link."""

    likelihood = analytic = True

    def of_margin(self, margin: Any, xp: Any = np) -> Any:
        if xp is np:  # several times faster than np.logaddexp
            return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0.0)
        return xp.logaddexp(0.0, -margin)

    def margin_slope(self, margin: Array) -> Array:
        with np.errstate(over="ignore"):
            return -1.0 / (1.0 + np.exp(margin))

    def margin_curvature(self, margin: Array) -> Array:
        odds = np.exp(-np.abs(margin))
        return odds / (1.0 + odds) ** 2


class Probit(MarginLoss):
    """-log Φ(m): the likelihood of the probit link."""

    likelihood = analytic = True

    def of_margin(self, margin: Any, xp: Any = np) -> Any:
        if xp is np:
            return -special.log_ndtr(margin)
        from jax.scipy.special import log_ndtr

        return -log_ndtr(margin, series_order=7)

    def margin_slope(self, margin: Array) -> Array:
        return -np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))

    def margin_curvature(self, margin: Array) -> Array:
        margin = np.maximum(margin, -1e4)  # further out the sum below cancels, and the limit is 1
        hazard = -self.margin_slope(margin)
        return hazard * (hazard + margin)


class Cloglog(Loss):
    """The likelihood of the complementary log-log link, P(y = 1) = 1 - exp(-exp(f)).

    It treats the two labels differently, so it is no function of the margin.
    """

    likelihood = True

    def value(self, y: Any, score: Any, xp: Any = np) -> Any:
        rate = xp.exp(xp.clip(score, -36.0, 6.0))
        event = -xp.log(-xp.expm1(-rate)) + xp.where(score < -36.0, -36.0 - score, 0.0)
        return xp.where(y > 0, event, self._rate(score, xp))

    def slope(self, y: Array, score: Array) -> Array:
        rate = np.exp(np.clip(score, -36.0, 6.0))
        return np.where(y > 0, -rate / np.expm1(rate), self._rate(score, np))

    def curvature(self, y: Array, score: Array) -> Array:
        rate = np.exp(np.clip(score, -36.0, 6.0))
        ratio = rate / np.expm1(rate)
        return np.where(y > 0, ratio * np.maximum(ratio + rate - 1, 0), self._rate(score, np))

    @staticmethod
    def _rate(score: Any, xp: Any) -> Any:
        return xp.exp(xp.minimum(score, 300.0))  # capped so that sums and squares stay finite


class Squared(MarginLoss):
    """½ (1 - m)², which is ½ (y - f)²: least squares on the labels."""

    analytic = True
    strictly_falling = False

    def of_margin(self, margin: Any, xp: Any = np) -> Any:
        return 0.5 * (1 - margin) ** 2

    def margin_slope(self, margin: Array) -> Array:
        return margin - 1

    def margin_curvature(self, margin: Array) -> Array:
        return np.ones_like(margin)


def _differentiate(function: Callable[[Any, Any], Any], at: Array, order: int) -> Array:
    """An elementwise function's first or second derivative, by JAX."""
    import jax
    import jax.numpy as jnp

    def derivative(x: Any, order: int) -> Any:
        if order == 0:
            return function(x, jnp)
        return jax.jvp(lambda x: derivative(x, order - 1), (x,), (jnp.ones_like(x),))[1]

    with jax.enable_x64(True):
        return np.array(derivative(jnp.asarray(at, dtype=float), order))


_BY_NAME: dict[str, type[Loss]] = {"logistic": Logistic, "probit": Probit, "cloglog": Cloglog}


def _resolve(loss: Any) -> Loss:
    return resolve("loss", loss, Loss, _BY_NAME)
