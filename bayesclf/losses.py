"""Losses of a label y = ±1 and a score f. Most depend only on the margin m = y·f.

>>> from bayesclf.losses import Logistic
>>> Logistic()([1, -1], [0.0, 2.0]).round(4)
array([0.6931, 2.1269])
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesclf._base import Array, Configured, resolve
from bayesclf._types import Elements

__all__ = [
    "Cloglog",
    "Exponential",
    "Hinge",
    "Logistic",
    "Loss",
    "MarginLoss",
    "Probit",
    "ShiftedLogistic",
    "Sigmoid",
    "Squared",
    "SquaredHinge",
    "ZeroOne",
]


class Loss(Configured):
    """A loss of a label y = ±1 and a score f.

    A subclass writes ``value`` with the array module ``xp``, which is NumPy or ``jax.numpy``.
    Derivatives then come from JAX; override ``slope`` and ``curvature`` to do without it.

    Attributes
    ----------
    smooth : the first derivative is continuous.
    analytic : every derivative is continuous, so that a few quadrature nodes are enough.
    convex : convex in the score.
    falling : a larger margin never raises it, so separated data have no single optimum.
    bounded : it has a ceiling, so exp(-loss) does not fall to zero.
    likelihood : exp(-loss) sums to one over the two labels.
    """

    smooth: ClassVar[bool] = True
    analytic: ClassVar[bool] = False
    convex: ClassVar[bool] = True
    falling: ClassVar[bool] = True
    likelihood: ClassVar[bool] = False
    bounded: ClassVar[bool] = False

    _hinge: ClassVar[bool] = False  # exactly max(0, 1 - m), so the mode is a quadratic program's
    _hard: ClassVar[bool] = False
    _most_dual: ClassVar[float] = 0.0  # where positive, the bound on a multiplier in ``_dual``
    _fittable: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        """A user's subclass may change the formula, so it inherits no shortcut built on it."""
        super().__init_subclass__()
        if cls.__module__ != __name__ and {"value", "of_margin"} & set(vars(cls)):
            cls._hinge, cls._most_dual = False, 0.0
            base = MarginLoss if issubclass(cls, MarginLoss) and "value" not in vars(cls) else Loss
            for name in {"slope", "curvature", "margin_slope", "margin_curvature"} - set(vars(cls)):
                if hasattr(base, name):
                    setattr(cls, name, getattr(base, name))

    def _dual(self, multiplier: Array) -> Array:
        """min over m of loss(m) + multiplier·m."""
        raise NotImplementedError

    def value(self, y: Elements, score: Elements, xp: ModuleType = np) -> Elements:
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

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        """The loss, elementwise."""
        raise NotImplementedError(f"{type(self).__name__} must define of_margin(margin, xp).")

    def margin_slope(self, margin: Array) -> Array:
        """The first derivative in the margin."""
        return _differentiate(self.of_margin, margin, order=1)

    def margin_curvature(self, margin: Array) -> Array:
        """The second derivative in the margin."""
        return _differentiate(self.of_margin, margin, order=2)

    def value(self, y: Elements, score: Elements, xp: ModuleType = np) -> Elements:
        return self.of_margin(y * score, xp)

    def slope(self, y: Array, score: Array) -> Array:
        return y * self.margin_slope(y * score)

    def curvature(self, y: Array, score: Array) -> Array:
        return self.margin_curvature(y * score)


class Logistic(MarginLoss):
    """log(1 + exp(-m)): the likelihood of the logit link."""

    likelihood = analytic = True

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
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

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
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

    def value(self, y: Elements, score: Elements, xp: ModuleType = np) -> Elements:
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
    falling = False

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return 0.5 * (1 - margin) ** 2

    def margin_slope(self, margin: Array) -> Array:
        return margin - 1

    def margin_curvature(self, margin: Array) -> Array:
        return np.ones_like(margin)


class ShiftedLogistic(Logistic):
    """log(1 + exp(1 - m)): a smooth hinge."""

    likelihood = False

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return super().of_margin(margin - 1, xp)

    def margin_slope(self, margin: Array) -> Array:
        return super().margin_slope(margin - 1)

    def margin_curvature(self, margin: Array) -> Array:
        return super().margin_curvature(margin - 1)


class Hinge(MarginLoss):
    """max(0, 1 - m): the SVM's loss."""

    smooth = False
    _hinge = True
    _most_dual = 1.0

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return xp.maximum(0.0, 1 - margin)

    def margin_slope(self, margin: Array) -> Array:
        return -1.0 * (margin < 1)

    def margin_curvature(self, margin: Array) -> Array:
        return np.zeros_like(margin)

    def _dual(self, multiplier: Array) -> Array:
        return multiplier


class _HardMargin(Hinge):
    """The hinge at an infinite cost."""

    _hard = True


class SquaredHinge(MarginLoss):
    """max(0, 1 - m)²."""

    _most_dual = np.inf

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return xp.maximum(0.0, 1 - margin) ** 2

    def margin_slope(self, margin: Array) -> Array:
        return -2 * np.maximum(0.0, 1 - margin)

    def margin_curvature(self, margin: Array) -> Array:
        return 2.0 * (margin < 1)

    def _dual(self, multiplier: Array) -> Array:
        return multiplier - multiplier**2 / 4


class Exponential(MarginLoss):
    """exp(-m): AdaBoost's loss."""

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return xp.exp(xp.minimum(-margin, 300.0))  # capped so that sums and squares stay finite

    def margin_slope(self, margin: Array) -> Array:
        return -self.of_margin(margin)

    def margin_curvature(self, margin: Array) -> Array:
        return self.of_margin(margin)


class Sigmoid(MarginLoss):
    """1 / (1 + exp(m)): a smooth zero-one loss. It resists outliers, but is not convex."""

    analytic = bounded = True
    convex = False

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return xp.exp(-xp.logaddexp(0.0, margin))

    def margin_slope(self, margin: Array) -> Array:
        return -Logistic().margin_curvature(margin)

    def margin_curvature(self, margin: Array) -> Array:
        return Logistic().margin_curvature(margin) * np.tanh(margin / 2)


class ZeroOne(MarginLoss):
    """1 where m ≤ 0, else 0. It is for evaluating and plotting: it has no slope to fit by."""

    smooth = convex = _fittable = False
    bounded = True

    def of_margin(self, margin: Elements, xp: ModuleType = np) -> Elements:
        return xp.where(margin <= 0, 1.0, 0.0)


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


LossArgument = (
    Loss
    | Literal[
        "logistic",
        "shifted_logistic",
        "probit",
        "cloglog",
        "hinge",
        "squared_hinge",
        "squared",
        "exponential",
        "sigmoid",
        "zero_one",
    ]
)

_BY_NAME: dict[str, type[Loss]] = {
    "logistic": Logistic,
    "shifted_logistic": ShiftedLogistic,
    "probit": Probit,
    "cloglog": Cloglog,
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "squared": Squared,
    "exponential": Exponential,
    "sigmoid": Sigmoid,
    "zero_one": ZeroOne,
}


def _resolve(loss: Any) -> Loss:
    return resolve("loss", loss, Loss, _BY_NAME)
