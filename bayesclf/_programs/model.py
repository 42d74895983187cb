"""A user's own NumPyro program as a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.posterior import Posterior
from bayesclf._core.predictor import ClassPredictor, Sampler
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Compiler, Program, pad_rows, padded_length
from bayesclf._core.sites import class_count, improper_sites, unwrapped
from bayesclf.errors import UnsupportedError, _listing

TRAITS = Traits(gaussian_shape=False)


@dataclass(frozen=True)
class UserModel:
    """``function(X, y=None)``, whose site "y" is Bernoulli or Categorical with a value per row."""

    function: Callable[..., Any]
    n_classes: int
    improper: tuple[str, ...]  # sites with no proper prior
    observed: tuple[str, ...]  # sites of data other than the labels

    @classmethod
    def of(cls, function: Callable[..., Any], X: Array, y: Array, n_classes: int) -> "UserModel":
        """Run the program once, and refuse it unless it describes these labels."""
        import jax
        from numpyro import handlers

        from bayesclf._core.compiled import at_origin, traced

        improper: list[str] = []
        observed: list[str] = []

        def inspect(X: Any) -> None:
            placed = handlers.substitute(handlers.seed(function, 0), substitute_fn=at_origin)
            trace = handlers.trace(placed).get_trace(X, y)
            _check_labels(trace.get("y"), len(y), n_classes)
            improper[:] = improper_sites(trace)
            given = [(k, s) for k, s in trace.items() if k != "y" and s.get("is_observed")]
            observed[:] = [k for k, s in given if not s["infer"].get("is_auxiliary")]

        with jax.enable_x64(True):
            traced(inspect, {"X": X})
        return cls(function, n_classes, tuple(improper), tuple(observed))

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
            return Program(weighted, {"X": X, "y": y, "weights": weights}, cost=8 * len(y))

        return Problem(TRAITS, program)

    def predictor(self, posterior: Posterior) -> "UserPredictor":
        return UserPredictor(posterior, self.n_classes, self.function)


@dataclass(frozen=True)
class UserPredictor(ClassPredictor):
    class_count: int
    function: Callable[..., Any]

    @property
    def n_classes(self) -> int:
        return self.class_count

    def sampler(self, draws: int | None = None) -> Sampler:
        sites = self.sample(draws)
        return lambda X: self._log_proba(sites, pad_rows(X, padded_length(len(X))))[:, : len(X)]

    def verify(self, X: Array) -> None:
        """Refuse a program that cannot give a new row an answer of its own."""
        sites = self.sample(1)
        whole = self._log_proba(sites, X)[0]
        remedy = (
            "so it cannot predict new rows. Move steps such as standardising into a Pipeline, and "
            "give no site a value per row."
        )
        try:
            alone = self.sampler(1)(X[:1])[0]
        except (TypeError, ValueError) as error:
            message = f"The model fails on another number of rows, {remedy} It said: {error}"
            raise UnsupportedError(message) from error
        if not np.allclose(np.exp(alone), np.exp(whole[:1]), atol=1e-6):
            raise UnsupportedError(f"The model's answer for a row depends on the others, {remedy}")
        if not np.allclose(np.exp(whole).sum(axis=1), 1, atol=1e-6):
            raise ValueError("The probabilities at the model's site 'y' do not sum to one.")

    def _log_proba(self, sites: Sites, X: Matrix) -> Array:
        import jax
        import jax.numpy as jnp
        from jax.experimental import checkify
        from numpyro import handlers

        from bayesclf._core.compiled import log_prob, traced

        def one_draw(sites: Any, X: Any) -> Any:
            def place(site: dict[str, Any]) -> Any:
                if site["type"] != "sample" or site["is_observed"]:
                    return None
                if site["name"] not in sites:  # it would be drawn from its prior without a word
                    raise ValueError(
                        f"The site {site['name']!r} was not in the model that was fitted."
                    )
                return sites[site["name"]]

            model = handlers.substitute(handlers.seed(self.function, 0), substitute_fn=place)
            site = handlers.trace(model).get_trace(X, np.zeros(len(X), dtype=int))["y"]
            labels = np.arange(self.n_classes)[:, None]
            return jnp.broadcast_to(
                log_prob(unwrapped(site["fn"]), labels).T, (len(X), len(labels))
            )

        first = {name: values[0] for name, values in sites.items()}
        with jax.enable_x64(True):
            run, data = traced(one_draw, {"X": X}, sites=first)

            def all_draws(sites: Any, first: Any, data: Any) -> Any:
                # JAX would silently clamp an index that is out of range, such as a new group's.
                checked = checkify.checkify(lambda s: run(sites=s, **data), checkify.index_checks)
                return checked(first)[0], jax.vmap(lambda s: run(sites=s, **data))(sites)

            args = sites, first, data
            error, logs = Compiler(all_draws, *args).call("predict", all_draws, *args)
        if error.get() is not None:
            raise ValueError(
                "The model indexes an array out of range for some rows. Group codes must run from "
                "0 to one less than the number of groups in the model."
            )
        if np.isnan(logs).any():
            raise ValueError("The model gives NaN probabilities for some rows.")
        return logs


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
