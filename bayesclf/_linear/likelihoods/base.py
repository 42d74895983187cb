"""What every likelihood offers.

Scores are (..., scores, rows), so that the long axis is the contiguous one.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from bayesclf._base import Array, Sites
from bayesclf._linear.likelihoods.tilted import Cavities, Tilted, by_quadrature
from bayesclf._numerics.quadrature import normal_rules
from bayesclf.losses import Loss

if TYPE_CHECKING:
    from jax.typing import ArrayLike

Expectations = tuple[Array, Array, Array]
Expansion = tuple[Any, Array, Array | None]


class Likelihood(ABC):
    """A loss over targets ``y``. ``root`` is a root of each row's score covariance.

    A subclass with one score sets the next three attributes and writes the abstract methods. Its
    ``loss`` tells the engines whether it is smooth, convex and a likelihood.

    The fit sees (the user's score - ``center``) / ``unit``, which has about the ``typical_sd``.
    """

    loss: Loss
    n_classes: int
    n_scores: int
    center: float = 0.0
    unit: float = 1.0
    typical_sd: float = 1.0
    shape: Array | None = None  # of several scores, which are then no orthonormal contrasts

    integrable: ClassVar[bool] = True  # whether it has ``expected`` and ``tilted``
    has_margins: ClassVar[bool] = False  # whether it has ``margins`` and the methods beside it
    absorbs_intercept: ClassVar[bool] = False  # into its own parameters, as users see them

    @property
    def basis(self) -> Array:
        """(scores, outputs): maps the fitted scores to the ones that users see."""
        return np.ones((1, 1))

    @property
    def dual(self) -> Array:
        """(scores, outputs): maps the scores that users see back to the fitted ones."""
        return self.basis

    def targets(self, y: Array) -> Array:
        """As the fit sees them."""
        return y

    @abstractmethod
    def value(self, y: Array, scores: Array) -> Array:
        """(..., rows)."""

    @abstractmethod
    def slope(self, y: Array, scores: Array) -> Array:
        """(..., scores, rows)."""

    @abstractmethod
    def curvature(self, y: Array, scores: Array) -> Array:
        """(rows, scores, scores)."""

    def expansion(self, y: Array, scores: Array, weights: Array, curved: bool) -> Expansion:
        """The weighted sum of ``value``, then ``slope``, and ``curvature`` at least if ``curved``."""
        curvature = self.curvature(y, scores) if curved else None
        return self.value(y, scores) @ weights, self.slope(y, scores), curvature

    def expected(
        self, y: Array, mean: Array, root: Array, draws: int, single_precision: bool
    ) -> Expectations:
        """The means of ``value``, ``slope`` and ``curvature`` over Gaussian scores.

        One score is integrated by quadrature, and several over at least ``draws`` fixed draws.
        ``single_precision`` allows single precision.
        """
        sd, (value, slope, curvature) = np.abs(root[:, 0, 0]), np.empty((3, len(y)))
        for rows, z, weights in normal_rules(mean[0], sd, self.loss.analytic):
            scores = (mean[0, rows] + sd[rows] * z)[:, None]
            slopes = weights * self.slope(y[rows], scores)[:, 0]
            value[rows] = np.sum(weights * self.value(y[rows], scores), axis=0)
            slope[rows] = slopes.sum(axis=0)
            # Stein's lemma, E g''(f) = E[z g'(f)] / sd, also counts the curvature of a kink.
            curvature[rows] = np.sum(z * slopes, axis=0) / np.maximum(sd[rows], 1e-6)
        if (narrow := sd < 1e-6).any():
            curvature[narrow] = self.curvature(y[narrow], mean[:, narrow])[:, 0, 0]
        return value, slope[None], curvature[:, None, None]

    def tilted(self, y: Array, cavities: Cavities, single_precision: bool) -> Tilted:
        def losses(rows: Array, scores: Array) -> tuple[Array, Array]:
            return self.value(y[rows], scores[:, None]), self.slope(y[rows], scores[:, None])[:, 0]

        return by_quadrature(losses, cavities, self.loss.analytic)

    def log_proba(self, scores: Array) -> Array:
        """(..., classes, rows)."""
        labels = (np.full(1, k) for k in range(self.n_classes))
        return np.stack([-self.value(y, scores) for y in labels], axis=-2)

    def predictive(self, mean: Array, root: Array) -> Array:
        """The log of the mean probability over Gaussian scores, (classes, rows)."""
        sd, logs = np.abs(root[:, 0, 0]), np.empty((self.n_classes, mean.shape[1]))
        for rows, z, weights in normal_rules(mean[0], sd):
            at_nodes = self.log_proba((mean[0, rows] + sd[rows] * z)[:, None])
            logs[:, rows] = special.logsumexp(at_nodes, axis=0, b=weights[:, None])
        return logs

    def predictive_with(self, mean: Array, covariance: Array, cross: Array, own: Array) -> Array:
        """The same where its parameters are Gaussian too, with the variances ``own`` and the
        covariances ``cross`` (parameters, scores, rows) with the scores."""
        return self.predictive(mean, score_roots(covariance, mean))

    def as_scores(self, shift: Array) -> Array | None:
        """The change of scores that adds ``shift`` to each class's log odds, if there is one."""
        return None

    def margin_maps(self, y: Array) -> Array:
        """(rows, rivals, scores): maps scores to the true class's lead over each other class."""
        raise NotImplementedError

    def margins(self, y: Array, scores: Array) -> Array:
        """(rivals, rows): ``margin_maps`` applied to scores, without forming it."""
        raise NotImplementedError

    def through_margins(self, y: Array, multipliers: Array) -> Array:
        """(scores, rows): the transpose of ``margins``."""
        raise NotImplementedError

    def multipliers(self, y: Array, scores: Array) -> Array:
        """(rivals, rows): minus the loss's slope in each lead."""
        raise NotImplementedError

    def log_mass(self, energy: float, count: float) -> float:
        """log ∫ exp(-energy) over its own parameters, for ``count`` rows, up to a constant."""
        return -energy

    def dispersion(self, energy: float, count: float) -> float:
        """The square of the unit in which the priors' scales are stated."""
        return 1.0

    @property
    def site(self) -> str | None:
        """That of its own parameters, if it has any."""
        return None

    def sites(self, values: Array, intercept: Array) -> Sites:
        """From draws of its parameters, and of the score where every feature is zero."""
        return {} if self.site is None else {self.site: values}

    def values(self, sites: Sites) -> Array:
        """(..., parameters), for ``at``."""
        return np.empty(0) if self.site is None else sites[self.site]

    @property
    def stretch(self) -> float:
        """Turns the fit's prior scales into the user's."""
        return self.unit

    def in_user_units(self) -> "Likelihood":
        return self

    def start(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """Guesses at the intercept (scores,), and at its own parameters, unconstrained."""
        return np.zeros(self.n_scores), np.empty(0)

    def parameters(self, free: Array) -> tuple[Array, Array, Array]:
        """Of unconstrained rows: its own parameters, their prior's energy and the log Jacobian.

        It must be analytic, since complex arguments give its derivatives.
        """
        return free, np.zeros(free.shape[:-1]), np.zeros(free.shape[:-1])

    def at(self, values: Array) -> "Likelihood":
        """With its own parameters, which may have the leading axes of the scores."""
        return self

    def held(self, sites: Sites) -> "Likelihood":
        """For a search of the priors' scales, at a first estimate of its parameters."""
        return self.at(self.values(sites))

    def prior_unit(self, values: Array) -> Array:
        """The unit of the priors' scales, at these parameters."""
        return np.ones(values.shape[:-1])

    def gradients(self, y: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The weighted sum of ``value``, then ``slope``, then that sum's slope in its parameters."""
        total = self.value(y, scores) @ weights
        return total, self.slope(y, scores), np.empty((*total.shape, 0))

    def with_parameters(self) -> tuple["Likelihood", "ArrayLike"]:
        """The NumPyro statements for its own parameters. It gives itself at those, and that unit."""
        return self, 1.0

    def record(self, intercept: "ArrayLike") -> None:  # noqa: B027  (most have none)
        """The NumPyro statements for any of its parameters that users see with the intercept."""

    @abstractmethod
    def observe(self, outputs: Any, y: Any) -> None:
        """The NumPyro statement for the site "y", given ``X @ coef + intercept``."""

    def information(self, outputs: Any) -> Any:
        """Each row's Fisher information in JAX, (rows, scores, scores)."""
        raise NotImplementedError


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
