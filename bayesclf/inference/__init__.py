"""The engines. Pass one as ``inference``, or its name for the default settings.

>>> from bayesclf.inference import MCMC
>>> MCMC(draws=2000, chains=8)
MCMC(chains=8, draws=2000)
"""

from typing import Any, Literal

from bayesclf._base import resolve
from bayesclf._core.problem import Traits
from bayesclf.errors import UnsupportedError, _listing
from bayesclf.inference._engine import Engine
from bayesclf.inference._ep import EP
from bayesclf.inference._exact import Exact
from bayesclf.inference._laplace import Laplace
from bayesclf.inference._mcmc import MCMC
from bayesclf.inference._point import MAP, ML
from bayesclf.inference._variational import VI

__all__ = ["EP", "MAP", "MCMC", "ML", "VI", "Exact", "Laplace"]

InferenceArgument = Engine | Literal["auto", "ml", "map", "laplace", "ep", "vi", "mcmc", "exact"]

_BY_NAME: dict[str, type[Engine]] = {e._name: e for e in (ML, MAP, Laplace, EP, VI, MCMC, Exact)}


def _supported(traits: Traits) -> list[str]:
    """The names of the engines that can fit a model with these traits."""
    return [name for name, engine in _BY_NAME.items() if engine()._obstacle(traits) is None]


def _automatic(traits: Traits) -> Engine:
    if traits.conjugate:
        return Exact()
    if traits.no_posterior:
        return MAP()
    if traits.has_effects or not traits.gaussian_shape:
        return MCMC()
    if traits.known_by_mode or not (traits.likelihood and traits.smooth):
        return MAP()
    return Laplace(correct_mean=True) if traits.no_propagation else EP()


def _read(inference: Any, traits: Traits) -> Engine:
    return resolve("inference", inference, Engine, {"auto": lambda: _automatic(traits), **_BY_NAME})


def _resolve(inference: Any, traits: Traits) -> Engine:
    """The engine that ``inference`` stands for, or an error that says which ones would work."""
    engine = _read(inference, traits)
    if (obstacle := engine._obstacle(traits)) is not None:
        raise UnsupportedError(
            f"{engine!r} cannot fit this model: {obstacle}. "
            f"These engines can: {_listing(_supported(traits))}."
        )
    return engine
