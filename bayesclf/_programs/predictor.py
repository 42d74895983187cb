"""Predictions from a user's own program."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.predictor import ClassPredictor, Sampler
from bayesclf._core.program import TRACING, Compiler, pad_rows, padded_length
from bayesclf._core.sites import unwrapped
from bayesclf.errors import UnsupportedError

if TYPE_CHECKING:
    import jax

CODES = "Group codes must run from 0 to one less than the number of groups in the model."


@dataclass(frozen=True)
class UserPredictor(ClassPredictor):
    class_count: int
    function: Callable[..., Any]
    codes: Array | None = None  # the program's for each class, where they are not 0, 1, ...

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

    def wrapped_code(self, row: Array, column: int, low: float, high: float) -> float | None:
        """The code that this row's is silently taken for, where it is outside ``low`` to ``high``.

        JAX counts a negative index from the end, and clamps a large one. Either shows as a step
        function that repeats another code's answer.
        """
        sites, value = self.sample(1), row[column]
        sizes = np.unique([n for own in sites.values() for n in own.shape[1:]])
        others = value + sizes if value < low else np.append(sizes + low - 1, high)
        others = others[(others >= low) & (others != value)]
        probes = np.tile(row, (padded_length(len(others) + 3), 1))
        probes[: len(others) + 3, column] = [value, value + np.copysign(0.25, value), low, *others]
        logs, is_outside, _ = self._run(sites, probes)
        is_same = np.all(logs[0, 1 : len(others) + 3] == logs[0, 0], axis=1)
        is_index = is_same[0] and (not is_same[1] if value < low else is_outside)
        return float(others[is_same[2:].argmax()]) if is_index and is_same[2:].any() else None

    def _log_proba(self, sites: Sites, X: Matrix) -> Array:
        logs, is_outside, may_fill = self._run(sites, X)
        if is_outside and (not may_fill or np.isnan(logs).any()):
            raise ValueError(f"The model indexes an array out of range for some rows. {CODES}")
        if np.isnan(logs).any():
            raise ValueError("The model gives NaN probabilities for some rows.")
        return logs

    def _one_draw(self, sites: Sites, X: Matrix, y: Array | None) -> "jax.Array":
        import jax.numpy as jnp
        from numpyro import handlers

        from bayesclf._core.compiled import log_prob

        def place(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or site["is_observed"] or site["name"] == "y":
                return None
            if site["name"] not in sites:  # it would be drawn from its prior without a word
                raise ValueError(f"The site {site['name']!r} was not in the model that was fitted.")
            return sites[site["name"]]

        model = handlers.substitute(handlers.seed(self.function, 0), substitute_fn=place)
        site = handlers.trace(model).get_trace(X, y)["y"]
        labels = np.arange(self.n_classes) if self.codes is None else self.codes
        logs = log_prob(unwrapped(site["fn"]), labels[:, None]).T
        return jnp.broadcast_to(logs, (len(X), len(labels)))

    def _run(self, sites: Sites, X: Matrix) -> tuple[Array, bool, bool]:
        """Log probabilities; whether an index is out of range; and whether any has mode="fill"."""
        import jax
        from jax.experimental import checkify

        from bayesclf._core.compiled import traced

        first = {name: values[0] for name, values in sites.items()}
        with TRACING, jax.enable_x64(True):
            try:
                run, data = traced(partial(self._one_draw, y=None), {"X": X}, sites=first)
            except (
                AttributeError,
                KeyError,
                TypeError,
                ValueError,
            ):  # it cannot run without labels
                stand_in = np.zeros(len(X), dtype=int)
                run, data = traced(partial(self._one_draw, y=stand_in), {"X": X}, sites=first)

            def all_draws(sites: Any, first: Any, data: Any) -> Any:
                checked = checkify.checkify(lambda s: run(sites=s, **data), checkify.index_checks)
                return checked(first)[0], jax.vmap(lambda s: run(sites=s, **data))(sites)

            compiler = Compiler(all_draws, *(args := (sites, first, data)))
        error, logs = compiler.call("predict", all_draws, *args)
        if error.get() is None:
            return logs, False, False
        with TRACING, jax.enable_x64(True):
            return logs, True, "FILL_OR_DROP" in str(jax.make_jaxpr(run)(sites=first, **data))
