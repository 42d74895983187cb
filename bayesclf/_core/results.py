"""The small records that users read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

import numpy as np

from bayesclf._base import Array

_N = TypeVar("_N", int, float)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How a fit went. A field that does not apply to its engine is None.

    Attributes
    ----------
    engine : "ml", "map", "laplace", "ep", "vi", "mcmc" or "exact".
    solver : the numerical method that ran.
    converged : whether it met its tolerance; for MCMC, whether the chains pass their checks.
    n_iter : iterations, or draws per chain.
    objective : the energy at the mode (ML, MAP, Laplace), its mean over the draws (MCMC), minus
        the ELBO (VI), or minus the log evidence (exact). EP's stands in for the mode's energy
        in Laplace's formula for the evidence.
    history : the objective at the start and after each iteration.
    duality_gap : (primal - dual) / primal, a proof of how far the objective is from its optimum.
    r_hat, ess, divergences : the worst R-hat and the least effective sample size over the
        parameters, and the number of divergent paths.
    notes : what the fit warned of, and any approximation that it made.
    """

    engine: str
    solver: str
    converged: bool
    n_iter: int
    objective: float
    history: Array = field(default_factory=lambda: np.empty(0))
    duality_gap: float | None = None
    r_hat: float | None = None
    ess: float | None = None
    divergences: int | None = None
    notes: tuple[str, ...] = ()

    @staticmethod
    def _worst(parts: Sequence["Diagnostics"]) -> "Diagnostics":
        """Of several fits: the sum of the objectives, and the worst of everything else."""

        def of(name: str, choose: Callable[[list[_N]], _N]) -> _N | None:
            values = [getattr(part, name) for part in parts]
            return None if None in values else choose(values)

        length = max(len(part.history) for part in parts)
        histories = [np.pad(own.history, (0, length - len(own.history)), "edge") for own in parts]
        return replace(
            parts[0],
            converged=all(part.converged for part in parts),
            n_iter=max(part.n_iter for part in parts),
            objective=sum(part.objective for part in parts),
            history=np.sum(histories, axis=0),
            duality_gap=of("duality_gap", max),
            r_hat=of("r_hat", max),
            ess=of("ess", min),
            divergences=of("divergences", sum),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    def __repr__(self) -> str:
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "history"}
        shown = [
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in values.items()
            if value is not None and not (name == "notes" and not value)
        ]
        return f"Diagnostics({', '.join(shown)})"


@dataclass(frozen=True)
class Dual:
    """A mode's Lagrange multipliers for the energy E, and its norm under the prior."""

    coef: Array  # (outputs, rows): precision · w = coef @ X
    alpha: Array
    margins: Array
    norm: float


@dataclass(frozen=True)
class Evidence:
    """The log marginal likelihood, its Monte Carlo standard error, and how it was found.

    ``se`` is 0 for a method that draws nothing. It does not cover an approximation's bias.
    """

    value: float
    se: float
    method: str


@dataclass(frozen=True)
class BayesFactor:
    """log p(data | first model) - log p(data | second model), with its Monte Carlo error."""

    log_value: float
    se: float


@dataclass(frozen=True)
class Check:
    """Whether a fit can be relied on. ``pareto_k`` is NaN where no importance weights were used."""

    ok: bool
    message: str
    pareto_k: float = float("nan")
