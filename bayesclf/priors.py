"""Priors on the coefficients of a linear model.

With ``standardize=True``, ``scale`` and ``loc`` are read per standard deviation of the column,
or per range for a two-valued column. On an intercept it means "at the column means".

>>> from bayesclf.priors import Normal
>>> Normal(2.5, standardize=True)
Normal(scale=2.5, standardize=True)
"""

import math
from typing import Any, ClassVar

from bayesclf._base import Configured, check_number, check_option

__all__ = ["Flat", "Jeffreys", "Normal", "Prior", "StudentT"]


class Prior(Configured):
    """The base of all priors. Each coefficient is ``loc + scale * u``, with u of a fixed shape."""

    loc: float = 0.0
    scale: float = 1.0
    standardize: bool = False

    _proper: ClassVar[bool] = True
    _gaussian: ClassVar[bool] = False  # its energy is quadratic, perhaps zero
    _smooth: ClassVar[bool] = True
    _joint: ClassVar[bool] = False  # it ties its coefficients together

    def _distribution(self, loc: Any, scale: Any) -> Any:
        """The NumPyro distribution of coefficients with these locations and scales."""
        import jax.numpy as jnp
        import numpyro.distributions as dist

        return dist.ImproperUniform(dist.constraints.real, jnp.shape(loc), ())

    def _log_peak(self) -> float:
        """The log density of u at zero: the constant that a reported objective leaves out."""
        return 0.0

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

    def _validate(self) -> None:
        super()._validate()
        check_number("StudentT's df", self.df, above=0)
