"""What a program predicts before it sees any labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.predictor import draw_labels
from bayesclf._core.program import TRACING
from bayesclf._core.sites import class_count, require_proper_sites, unwrapped
from bayesclf._tables.blocks import check_size
from bayesclf._workflow.arviz import build
from bayesclf.errors import UnsupportedError


def simulate_prior(
    program: Callable[[], object],
    draws: int,
    rng: np.random.Generator,
    dims: dict[str, tuple[str, ...]],
    coords: dict[str, Any],
) -> Any:
    """ArviZ's "prior" and "prior_predictive" groups. ``program`` leaves its site "y" unobserved."""
    import jax
    import jax.numpy as jnp
    from numpyro import handlers

    from bayesclf._core.compiled import at_origin, log_prob

    def one_draw(key: Any) -> tuple[dict[str, Any], Any]:
        trace = handlers.trace(handlers.seed(program, key)).get_trace()
        law = unwrapped(trace.pop("y")["fn"])
        logs = log_prob(law, np.arange(class_count(law))[:, None]).T
        kinds = "sample", "deterministic"
        latent = {k: s for k, s in trace.items() if s["type"] in kinds and not s.get("is_observed")}
        return {name: site["value"] for name, site in latent.items()}, jnp.exp(logs)

    with TRACING, jax.enable_x64(True):
        placed = handlers.substitute(
            handlers.seed(program, 0),
            substitute_fn=lambda s: None if s["name"] == "y" else at_origin(s),
        )
        trace = handlers.trace(placed).get_trace()
        require_proper_sites(trace)
        if "y" not in trace:
            raise UnsupportedError("The model has no distribution at the site 'y' to draw from.")
        check_size(4 * draws * np.size(trace["y"]["value"]), f"{draws:,} draws", "Ask for fewer.")
        keys = jax.random.split(jax.random.PRNGKey(rng.integers(2**31)), draws)
        sites, proba = jax.device_get(jax.vmap(one_draw)(keys))
    return prior_groups(sites, proba, rng, dims, coords)


def prior_groups(
    sites: Sites,
    proba: Array,
    rng: np.random.Generator,
    dims: dict[str, tuple[str, ...]],
    coords: dict[str, Any],
    outcomes: Sites | None = None,
) -> Any:
    """The same, from draws of the parameters and of the probabilities (draws, rows, classes).

    ``outcomes`` are any that were drawn with the parameters, each (draws, rows, ...).
    """
    binary = proba.shape[-1] == 2
    predictive = {"y": draw_labels(proba, rng), "probability": proba[..., 1] if binary else proba}
    groups = {"prior": sites, "prior_predictive": predictive | (outcomes or {})}
    dims = {name: axes for name, axes in dims.items() if name in sites}
    for name, values in (outcomes or {}).items():
        dims[name] = ("row", *(f"{name}_dim_{k}" for k in range(1, values.ndim - 1)))
    dims |= {"y": ("row",), "probability": ("row",) if binary else ("row", "class")}
    return build({g: {k: v[None] for k, v in vs.items()} for g, vs in groups.items()}, dims, coords)
