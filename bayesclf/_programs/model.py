"""A user's own NumPyro program as a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesclf._base import Array
from bayesclf._core.posterior import Posterior
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import TRACING, Program
from bayesclf._core.sites import class_count, improper_sites, masks, unwrapped
from bayesclf._programs.predictor import UserPredictor
from bayesclf.errors import UnsupportedError, _listing

TRAITS = Traits(gaussian_shape=False)


@dataclass(frozen=True)
class UserModel:
    """``function(X, y=None)``, whose site "y" is Bernoulli or Categorical with a value per row."""

    function: Callable[..., object]
    n_classes: int
    improper: tuple[str, ...]  # sites with no proper prior
    observed: tuple[str, ...]  # sites of data other than the labels
    codes: Array | None = None  # the program's for each class, where y declares an order
    counts: Array | None = None  # of each training row, where the program masks or scales any

    @classmethod
    def of(
        cls,
        function: Callable[..., object],
        X: Array,
        y: Array,
        n_classes: int,
        codes: Array | None = None,
    ) -> "UserModel":
        """Run the program once, and refuse it unless it describes these labels."""
        import jax
        from numpyro import handlers

        from bayesclf._core.compiled import WithoutScannedSites, at_origin, traced

        traces = []

        def inspect(X: Any) -> None:
            placed = handlers.substitute(handlers.seed(function, 0), substitute_fn=at_origin)
            with WithoutScannedSites():
                traces.append(handlers.trace(placed).get_trace(X, y if codes is None else codes[y]))
            _check_labels(traces[-1].get("y"), len(y), n_classes)

        with TRACING, jax.enable_x64(True):
            traced(inspect, {"X": X})
            trace, counts = traces[-1], None
            if _is_weighted(trace["y"]):
                inspect(jax.numpy.asarray(X))  # with values, and not shapes alone
                counts = _row_counts(traces[-1]["y"], len(y))
        given = [(k, s) for k, s in trace.items() if k != "y" and s.get("is_observed")]
        observed = tuple(k for k, s in given if not s["infer"].get("is_auxiliary"))
        counts = None if counts is None or np.all(counts == 1) else counts
        return cls(function, n_classes, tuple(improper_sites(trace)), observed, codes, counts)

    @property
    def evidence_scope(self) -> str:
        others = f", jointly with {_listing(self.observed)}" * bool(self.observed)
        return f"the labels of {self.n_classes} classes{others}"

    def bind(self, X: Array, y: Array, weights: Array) -> Problem:
        if self.observed and np.any(weights != 1):
            raise UnsupportedError(
                "Weights apply to the site 'y', but this model also observes "
                f"{_listing(self.observed)}. Repeat the rows instead."
            )

        def program() -> Program:
            from bayesclf._core.compiled import weigh

            def weighted(X: Any, y: Any, weights: Any) -> None:
                with weigh(weights):
                    self.function(X, y)

            # Rows are not padded: an arbitrary program may depend on how many there are.
            coded = y if self.codes is None else self.codes[y]
            return Program(weighted, {"X": X, "y": coded, "weights": weights}, cost=8 * len(y))

        return Problem(TRAITS, program)

    def predictor(self, posterior: Posterior) -> UserPredictor:
        return UserPredictor(posterior, self.n_classes, self.function, self.codes)


def _check_labels(site: dict[str, Any] | None, n_rows: int, n_classes: int) -> None:
    if site is None or site["type"] != "sample":
        raise ValueError("The model must observe its labels: numpyro.sample('y', ..., obs=y).")
    offered = class_count(unwrapped(site["fn"]))
    if offered != n_classes:
        binary = " Only binary classification is supported by a Bernoulli site." * (offered == 2)
        raise ValueError(
            f"The site 'y' describes {offered} classes, but y has {n_classes}.{binary}"
        )
    if site["fn"].shape() not in ((), (1,), (n_rows,)):
        raise ValueError(
            f"The site 'y' has shape {site['fn'].shape()}, which would broadcast against the "
            f"{n_rows} labels. It needs shape ({n_rows},)."
        )


def _is_weighted(site: dict[str, Any]) -> bool:
    return site["scale"] is not None or bool(masks(site["fn"]))


def _row_counts(site: dict[str, Any], n_rows: int) -> Array:
    """How many times the program's own masks and scales count each row."""
    scale = 1.0 if site["scale"] is None else site["scale"]
    return np.asarray(math.prod(masks(site["fn"]), start=np.ones(n_rows) * scale))
