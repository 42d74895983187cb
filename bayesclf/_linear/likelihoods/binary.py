"""Two classes and one score, under any loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.likelihoods import logistic
from bayesclf._linear.likelihoods.base import Expansion, Expectations, Likelihood
from bayesclf._linear.likelihoods.tilted import Cavities, Tilted, of_logit
from bayesclf._numerics.quadrature import normal_rules
from bayesclf.losses import Logistic, Loss

_SIGNS = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Binary(Likelihood):
    loss: Loss
    n_classes = 2
    n_scores = 1
    has_margins = True

    @property
    def is_logit(self) -> bool:
        """Whether the fused formulas of ``logistic`` are this loss's. A subclass's may differ."""
        return type(self.loss) is Logistic

    def value(self, y: Array, scores: Array) -> Array:
        return self.loss.value(2.0 * y - 1, scores[..., 0, :])

    def slope(self, y: Array, scores: Array) -> Array:
        return self.loss.slope(2.0 * y - 1, scores)

    def curvature(self, y: Array, scores: Array) -> Array:
        return self.loss.curvature(2.0 * y - 1, scores[0])[:, None, None]

    def expansion(self, y: Array, scores: Array, weights: Array, curved: bool) -> Expansion:
        if not self.is_logit:
            return super().expansion(y, scores, weights, curved)
        sign = 2.0 * y - 1
        total, slope, curvature = logistic.expansion(sign * scores[0], weights)
        return total, (sign * slope)[None], curvature[:, None, None]

    def expected(
        self, y: Array, mean: Array, root: Array, draws: int, single_precision: bool
    ) -> Expectations:
        if not (single_precision and self.is_logit):
            return super().expected(y, mean, root, draws, single_precision)
        sign, sd = 2.0 * y - 1, np.abs(root[:, 0, 0])
        value, slope, curvature = logistic.single_precision_means(sign * mean[0], sd)
        return value, (sign * slope)[None], curvature[:, None, None]

    def tilted(self, y: Array, cavities: Cavities, single_precision: bool) -> Tilted:
        if not self.is_logit or cavities.power.min() < 1:
            return super().tilted(y, cavities, single_precision)
        return of_logit(2.0 * y - 1, cavities, np.float32 if single_precision else np.float64)

    def log_proba(self, scores: Array) -> Array:
        if not self.is_logit:
            return -self.loss.value(_SIGNS[:, None], scores)
        return np.minimum(_SIGNS[:, None] * scores, 0.0) - np.log1p(np.exp(-np.abs(scores)))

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

    def as_scores(self, shift: Array) -> Array | None:
        return np.diff(shift) if self.is_logit else None

    def margin_maps(self, y: Array) -> Array:
        return (2.0 * y - 1)[:, None, None]

    def margins(self, y: Array, scores: Array) -> Array:
        return _SIGNS.take(y) * scores

    def through_margins(self, y: Array, multipliers: Array) -> Array:
        return _SIGNS.take(y) * multipliers

    def multipliers(self, y: Array, scores: Array) -> Array:
        return (1 - 2.0 * y) * self.slope(y, scores)

    def observe(self, outputs: Any, y: Any) -> None:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        if self.loss.likelihood:
            logits = outputs
            if not self.is_logit:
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
