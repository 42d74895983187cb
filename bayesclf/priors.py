"""Priors on the coefficients of a linear model.

With ``standardize=True``, ``scale`` and ``loc`` are read per standard deviation of the column,
or per range for a two-valued column. On an intercept it means "at the column means".

>>> from bayesclf.priors import Normal
>>> Normal(2.5, standardize=True)
Normal(scale=2.5, standardize=True)
"""

import math
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesclf._base import Array, Configured, check_number, check_option

__all__ = [
    "DoubleExponential",
    "Flat",
    "HalfNormal",
    "Horseshoe",
    "Jeffreys",
    "Normal",
    "Orthogonal",
    "Prior",
    "StudentT",
    "TermScales",
]


class Prior(Configured):
    """The base of all priors. Each coefficient is ``loc + scale * u``, with u of a fixed shape."""

    loc: float = 0.0
    scale: float = 1.0
    standardize: bool = False

    _proper: ClassVar[bool] = True
    _gaussian: ClassVar[bool] = False  # its energy is quadratic, perhaps zero
    _smooth: ClassVar[bool] = True
    _joint: ClassVar[bool] = False  # it ties its coefficients together
    _hierarchical: ClassVar[bool] = False  # ``_multipliers`` draws a scale for each coefficient
    _l1: ClassVar[bool] = False

    def _distribution(self, loc: Any, scale: Any) -> Any:
        """The NumPyro distribution of coefficients with these locations and scales."""
        import jax.numpy as jnp
        import numpyro.distributions as dist

        return dist.ImproperUniform(dist.constraints.real, jnp.shape(loc), ())

    def _for_data(self, information: float, n_columns: int) -> "Prior":
        """With any default filled in that depends on the data's ``information`` about one column."""
        return self

    def _multipliers(self, shape: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def _log_peak(self) -> float:
        """The log density of u at zero: the constant that a reported objective leaves out."""
        return 0.0

    def _log_shape(self, u: Array) -> Array:
        """The joint log density of each draw's u (draws, columns, outputs), less their peaks."""
        return np.zeros(len(u))

    def _validate(self) -> None:
        name = type(self).__name__
        check_number(f"{name}'s scale", self.scale, above=0)
        check_number(f"{name}'s loc", self.loc)
        check_option("standardize", self.standardize, (True, False))


class Flat(Prior):
    """No prior: density 1 everywhere. Its MAP is the maximum likelihood estimate."""

    _proper = False
    _gaussian = True


class Jeffreys(Prior):
    """Density √det I(w, b), with I the Fisher information, over all coefficients and the intercept.

    For the logit link its MAP is Firth's bias-reduced estimate, which is finite under separation.
    So ``inference="auto"`` picks the MAP.
    """

    _proper = False
    _joint = True


class Normal(Prior):
    """Normal with mean ``loc`` and standard deviation ``scale``.

    Its energy is |w - loc|² / (2 scale²): ridge with lambda = 1 / scale², or C = scale².
    """

    _gaussian = True

    def __init__(self, scale: float = 1.0, loc: float = 0.0, standardize: bool = False) -> None:
        self.scale = scale
        self.loc = loc
        self.standardize = standardize

    def _distribution(self, loc: Any, scale: Any) -> Any:
        import numpyro.distributions as dist

        return dist.Normal(loc, scale)

    def _log_peak(self) -> float:
        return -0.5 * math.log(2 * math.pi)

    def _log_shape(self, u: Array) -> Array:
        return -np.sum(u**2, axis=(1, 2)) / 2


class Orthogonal(Normal):
    """The prior that ``"weak"`` stands for in a formula, where one term contains another.

    Each term has sd ``scale`` per sd of what is left of its columns, once the terms that it contains
    are taken out. So no column's origin or unit matters. Without such terms it is
    ``Normal(scale, standardize=True)``.
    """

    standardize = True

    def __init__(self, scale: float = 2.5) -> None:
        self.scale = scale


class TermScales(Normal):
    """The prior that ``"auto"`` learns, as ``prior_`` reports it. Passing it back repeats the fit.

    A numeric column's coefficient has sd ``scale * multipliers[name]`` per sd of the column, even if
    it has only two values. Each level of a factor has an effect, in units that give the factor as a
    whole that same variance. A name that ``multipliers`` lacks has 1.

    Parameters
    ----------
    directions : by name, multipliers for the sd of one more effect, along that column as the other
        columns predict it. It is shared out among their coefficients. A name that it lacks has 0.
    spread : the sd of the log of ``scale``. A classifier's posterior is averaged over it.
    classes : for a joint model of three or more, the covariance of each coefficient across the classes,
        up to a factor. By default they are alike. It applies to all of the model's coefficients.
    """

    standardize = True

    def __init__(
        self,
        scale: float = 1.0,
        multipliers: pd.Series | None = None,
        directions: pd.Series | None = None,
        spread: float = 0.0,
        classes: Array | None = None,
    ) -> None:
        self.scale = scale
        self.multipliers = multipliers
        self.directions = directions
        self.spread = spread
        self.classes = classes

    def _multipliers_of(self, names: list[str]) -> Array:
        return _by_name(self.multipliers, names, 1.0)

    def _directions_of(self, names: list[str]) -> Array:
        return _by_name(self.directions, names, 0.0)

    def _validate(self) -> None:
        super()._validate()
        check_number("TermScales' spread", self.spread, at_least=0)
        for name in ("multipliers", "directions"):
            values = pd.Series(getattr(self, name), dtype=float).to_numpy()
            if not np.all((values > 0) & (values < np.inf)):
                raise ValueError(f"TermScales' {name} must be finite numbers above 0.")


def _by_name(values: pd.Series | None, names: list[str], others: float) -> Array:
    given = pd.Series(values, dtype=float)
    if given.index.tolist() == names:
        return given.to_numpy()
    return given[~given.index.duplicated()].reindex(names, fill_value=others).to_numpy()


class StudentT(Prior):
    """Student's t with ``df`` degrees of freedom: it shrinks small effects and spares large ones."""

    def __init__(
        self, scale: float = 1.0, df: float = 4.0, loc: float = 0.0, standardize: bool = False
    ) -> None:
        self.scale = scale
        self.df = df
        self.loc = loc
        self.standardize = standardize

    def _distribution(self, loc: Any, scale: Any) -> Any:
        import numpyro.distributions as dist

        return dist.StudentT(self.df, loc, scale)

    def _log_peak(self) -> float:
        df = self.df
        return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)

    def _log_shape(self, u: Array) -> Array:
        return -(self.df + 1) / 2 * np.log1p(u**2 / self.df).sum(axis=(1, 2))

    def _validate(self) -> None:
        super()._validate()
        check_number("StudentT's df", self.df, above=0)


class DoubleExponential(Prior):
    """The Laplace distribution, with energy |w - loc| / scale.

    Its MAP is the lasso with C = scale, and has exact zeros. Its posterior mean has none.
    """

    _smooth = False
    _l1 = True

    def __init__(self, scale: float = 1.0, loc: float = 0.0, standardize: bool = False) -> None:
        self.scale = scale
        self.loc = loc
        self.standardize = standardize

    def _distribution(self, loc: Any, scale: Any) -> Any:
        import numpyro.distributions as dist

        return dist.Laplace(loc, scale)

    def _log_peak(self) -> float:
        return -math.log(2)

    def _log_shape(self, u: Array) -> Array:
        return -np.abs(u).sum(axis=(1, 2))


class Horseshoe(Prior):
    """The regularised horseshoe (Piironen and Vehtari 2017), for few real effects among many.

    w_j ~ Normal(0, τ λ_j c / √(c² + τ² λ_j²)), with λ_j ~ HalfCauchy(1), τ ~ HalfCauchy(scale), and
    a slab c that gives large effects a Student t tail. It needs MCMC. In linear regression, both
    scales are in units of the noise.

    Parameters
    ----------
    scale : of τ. The default expects a tenth of the columns to matter, and at most five.
    slab_scale, slab_df : the Student t of the effects that do matter.
    standardize : unlike other priors', it is on by default.
    """

    _joint = _hierarchical = True

    def __init__(
        self,
        scale: float | None = None,
        slab_scale: float = 2.0,
        slab_df: float = 4.0,
        standardize: bool = True,
    ) -> None:
        self.scale: Any = scale  # None until ``_for_data``, unlike any other prior's
        self.slab_scale = slab_scale
        self.slab_df = slab_df
        self.standardize = standardize

    def _for_data(self, information: float, n_columns: int) -> "Horseshoe":
        relevant = min(5.0, max(n_columns, 1) / 10)
        scale = self.scale or relevant / (max(n_columns, 1) - relevant) / math.sqrt(information)
        return Horseshoe(scale, self.slab_scale, self.slab_df, self.standardize)

    def _distribution(self, loc: Any, scale: Any) -> Any:
        return Normal()._distribution(loc, scale)

    def _multipliers(self, shape: tuple[int, ...]) -> Any:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        shared = numpyro.sample("global_shrinkage", dist.HalfCauchy(1.0))
        own = numpyro.sample("local_shrinkage", dist.HalfCauchy(1.0).expand(shape).to_event())
        slab = numpyro.sample(
            "slab_variance", dist.InverseGamma(self.slab_df / 2, self.slab_df / 2)
        )
        return 1 / jnp.sqrt((shared * own) ** -2 + (self.scale / self.slab_scale) ** 2 / slab)

    def _log_shape(self, u: Array) -> Array:
        """With τ, λ and c integrated out on grids, and each log |u| put at its nearest grid point."""
        logs, shared, own = (np.arange(-16, 16, step) for step in (0.05, 0.2, 0.25))
        slabs = stats.invgamma.ppf(
            (np.arange(16) + 0.5) / 16, self.slab_df / 2, 0, self.slab_df / 2
        )
        places = np.searchsorted(np.exp(logs[1:] - 0.025), np.abs(u.reshape(len(u), -1)))
        counts = np.array([np.bincount(at, minlength=len(logs)) for at in places], dtype=float)
        # The log of a half-Cauchy has the density 1 / (π cosh), and log τλ needs one grid alone.
        of_product = 0.25 / np.pi / np.cosh(own[:, None] - shared)
        totals = []
        for slab in slabs:
            sds = (np.exp(-2 * own) + (self.scale / self.slab_scale) ** 2 / slab) ** -0.5
            densities = stats.norm.pdf(np.exp(logs)[:, None], scale=sds) @ of_product
            by_shared = counts @ np.log(np.maximum(densities, 1e-300))
            totals.append(special.logsumexp(by_shared, 1, 0.2 / np.pi / np.cosh(shared)))
        return special.logsumexp(totals, 0, 1 / len(slabs))

    def _validate(self) -> None:
        if self.scale is not None:
            super()._validate()
        check_number("Horseshoe's slab_scale", self.slab_scale, above=0)
        check_number("Horseshoe's slab_df", self.slab_df, above=0)


class HalfNormal(Configured):
    """A prior on the sd of a group's effects or of a smooth, for ``scale_prior``.

    With ``standardize``, ``scale`` is read per sd of a slope's column, or per range of a two-valued
    one, and in sds of a regression's outcome. Otherwise it is in the units that ``summary`` reports.
    """

    def __init__(self, scale: float = 1.0, standardize: bool = True) -> None:
        self.scale = scale
        self.standardize = standardize

    def _validate(self) -> None:
        check_number("HalfNormal's scale", self.scale, above=0)
        check_option("standardize", self.standardize, (True, False))
