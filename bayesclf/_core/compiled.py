"""The energy of any NumPyro program, over its unconstrained parameters. Importing this loads JAX."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

from bayesclf._base import Array, Sites
from bayesclf._core.density import Density
from bayesclf._core.program import TRACING, Compiler, Kept, Program, pad_rows
from bayesclf._numerics.minimize import lbfgs
from bayesclf._tables.blocks import check_size
from bayesclf.errors import UnsupportedError


class weigh(Messenger):
    """Count row i of the site "y" ``weights[i]`` times, and leave other sites alone."""

    def __init__(self, weights: Any) -> None:
        self.weights = weights
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] == "y":
            if isinstance(msg["fn"], dist.Independent):  # its one sum would meet every weight
                msg["fn"] = msg["fn"].base_dist
            if msg["fn"].event_shape not in ((), (0,)):
                raise UnsupportedError("The site 'y' needs a distribution per row: drop to_event.")
            msg["scale"] = self.weights * (1.0 if msg["scale"] is None else msg["scale"])


class WithoutScannedSites(Messenger):
    """Refuses the latent sites of ``scan`` and ``cond``, whose handlers run apart from ours."""

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "control_flow":
            return
        inner = msg["value"][1][0] if msg["fn"].__name__.startswith("scan") else msg["value"][1]
        sites = inner.trace.items()
        if latent := [k for k, s in sites if s["type"] == "sample" and not s["is_observed"]]:
            raise UnsupportedError(
                f"The site {latent[0]!r} is sampled inside scan or cond, which no engine here can fit. "
                "Sample all its steps at once outside, and pass them in."
            )


def likelihood_constant(value: Any) -> None:
    """Add to the log likelihood. A ``numpyro.factor`` would count as part of the prior."""
    numpyro.sample("constant", dist.Unit(value), obs=jnp.empty(0))


def over_labels(log_joint: jax.Array, labels: Array, y: Array) -> jax.Array:
    """From (classes, rows): each row's own class, or where ``y`` is -1 the sum over all."""
    return jax.nn.logsumexp(
        jnp.where((y < 0) | (y == labels[:, None]), log_joint, -jnp.inf), axis=0
    )


class Compiled(Density):
    """Minus the log likelihood, with or without the prior and the Jacobian."""

    def __init__(self, program: Program, prior: bool, jacobian: bool, offset: float = 0.0) -> None:
        self.program, self.offset = program, offset
        self._batch = int(np.clip(1 << int(np.log2(4e6 / program.cost + 1)), 1, 256))
        with jax.enable_x64(True):
            self._function, data, self._shapes = _prepare(program)
            sizes = [int(np.prod(shape)) for shape in self._shapes.values()]
            self._ends = np.cumsum(sizes)
            # The switches are data, so that every engine shares the same compiled code.
            self.arguments = jax.device_put((data, np.array([prior, jacobian])))
            whole = jax.value_and_grad(self._evaluate, has_aux=True)
            self.compiler = Compiler(whole, np.zeros(self.size), self.arguments)

    @property
    def size(self) -> int:
        return int(self._ends[-1])

    def _evaluate(self, x: Any, arguments: Any) -> tuple[Any, dict[str, Any]]:
        data, switches = arguments
        parts = dict(zip(self._shapes, jnp.split(x, self._ends[:-1]), strict=True))
        log_jacobian, log_likelihood, log_prior, sites = [], 0.0, 0.0, {}

        def constrain(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or site["name"] not in parts:
                return None
            free = parts[site["name"]].reshape(self._shapes[site["name"]])
            transform = biject_to(site["fn"].support)
            value = transform(free)
            log_jacobian.append(jnp.sum(transform.log_abs_det_jacobian(free, value)))
            return value

        model = handlers.substitute(handlers.seed(self._function, 0), substitute_fn=constrain)
        for name, site in handlers.trace(model).get_trace(**data).items():
            if name in parts or site["type"] == "deterministic":
                sites[name] = site["value"]
            if site["type"] == "sample":
                is_factor = site["infer"].get("is_auxiliary", False)
                if name == "y" or (site["is_observed"] and not is_factor):
                    log_likelihood += _log_prob(site)
                else:
                    log_prior += _log_prob(site)
        optional = jnp.where(switches, jnp.array([log_prior, sum(log_jacobian)]), 0.0)
        return -log_likelihood - optional.sum(), sites

    def potential(self, x: Any, arguments: Any) -> Any:
        """The energy less ``offset``, for JAX to trace."""
        return self._evaluate(x, arguments)[0]

    @cached_property
    def _first(self) -> "Compiled":
        data = self.program.data | (self.program.first or {})
        return Compiled(replace(self.program, data=data, first=None), True, True)

    def start(self, rng: np.random.Generator) -> Array:
        """A random point of finite energy. Zero would be a saddle of any neural network."""
        if self.program.first:
            return lbfgs(self._first.energy, self._first.start(rng), 1e-3, 200).x
        for radius in np.repeat([0.1, 1e-4, 2.0], 10):
            x = rng.uniform(-radius, radius, self.size)
            value, gradient = self.energy(x)
            if np.isfinite(value) and np.isfinite(gradient).all():
                return x
        raise ValueError(
            "The model's log density or its gradient is not finite at any starting point tried. "
            "Check its scales, logarithms and supports, and the scale of the columns."
        )

    def energy(self, x: Array) -> tuple[float, Array]:
        function = jax.value_and_grad(self.potential)
        value, gradient = self.compiler.call("energy", function, x, self.arguments)
        return float(value) + self.offset, gradient

    def hessian(self, x: Array) -> Array:
        def function(x: Any, arguments: Any) -> Any:
            _, product = jax.linearize(lambda x: jax.grad(self.potential)(x, arguments), x)
            return jax.lax.map(product, jnp.eye(self.size), batch_size=min(self._batch, self.size))

        matrix = self.compiler.call("hessian", function, x, self.arguments)
        return (matrix + matrix.T) / 2

    def energies(self, xs: Array) -> tuple[Array, Array]:
        values, gradients = self._map("energies", jax.value_and_grad(self.potential), xs)
        return values + self.offset, gradients

    def values(self, xs: Array) -> Array:
        return self._map("values", self.potential, xs) + self.offset

    def sites(self, xs: Array) -> Sites:
        def function(x: Any, arguments: Any) -> Any:
            return self._evaluate(x, arguments)[1]

        cells = sum(value.size for value in self._map("sites", function, xs[:1]).values())
        what = f"{len(xs):,} draws of the model's {cells:,} parameters and deterministic values"
        check_size(len(xs) * cells, what, "Record fewer of them.")
        return self._map("sites", function, xs)

    @property
    def places(self) -> dict[str, Array]:
        """Where each latent site lies in the vector."""
        return dict(zip(self._shapes, np.split(np.arange(self.size), self._ends[:-1]), strict=True))

    def describe(self, coordinates: Array) -> list[str]:
        return [name for name, at in self.places.items() if coordinates[at].any()]

    def _map(self, name: str, function: Callable[..., Any], xs: Array) -> Any:
        """Apply to each row, in batches of one size so that it compiles once."""
        batched, size = jax.vmap(function, in_axes=(0, None)), self._batch
        results = [
            self.compiler.call(
                (name, size), batched, pad_rows(xs[at : at + size], size), self.arguments
            )
            for at in range(0, len(xs), size)
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(xs)], *results)


def traced(
    function: Callable[..., Any], data: dict[str, Any], **others: Any
) -> tuple[Callable[..., Any], Any]:
    """Run ``function(**data, **others)`` on shapes alone; return a function and data to trace.

    Data are arguments where they can be, so that other data reuse the compiled code. A program
    that needs their values, say to count groups, gets them as constants.
    """

    def closed(**others: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return function(**data, **others)

    with TRACING:
        try:
            jax.eval_shape(lambda data: function(**data), data | others)
        except (TypeError, IndexError):
            jax.eval_shape(closed, **others)
            return closed, {}
    return function, data


def evaluated(
    function: Callable[..., object],
    data: dict[str, Any],
    kept: Kept | None = None,
    around: Callable[..., Any] = operator.call,
    **others: object,
) -> Any:
    """``function(**data, **others)``, compiled once for its shapes.

    Later calls of the same function with the same ``kept`` need not even trace it.
    ``around(function, arguments)`` runs it, and has no part in which fits share the code.
    """
    leaves, tree = jax.tree.flatten(named := data | others)
    kept, key = {} if kept is None else kept, (tree, *map(np.shape, leaves))
    with jax.enable_x64(True):
        if (compiled := kept.get(key)) is None:
            run, data = traced(function, data, **others)

            def whole(named: dict[str, object]) -> object:
                return run(**named)

            named = data | others
            compiled = Compiler(whole, named).compiled(around, partial(around, whole), named)
            if run is function:  # and so holds no data
                kept[key] = compiled
        return jax.device_get(compiled(named))


def at_origin(site: dict[str, Any], spread: float = 0.0) -> Any:
    """A latent site's value at unconstrained zero, or scattered about it by up to ``spread``.

    Refuses the sites that no engine can fit.
    """
    name = site["name"]
    if site["type"] == "param":
        raise UnsupportedError(
            f"The site {name!r} is a numpyro.param. Make it a numpyro.sample with a prior."
        )
    if site["type"] != "sample" or site["is_observed"]:
        return None
    if site["fn"].support.is_discrete:
        hint = "Pass obs=y to it." if name == "y" else "Sum it out of the model."
        raise UnsupportedError(f"The site {name!r} is discrete and not observed. {hint}")
    free = np.random.default_rng(list(name.encode())).uniform(-spread, spread, _free_shape(site))
    return biject_to(site["fn"].support)(jnp.asarray(free))


def _free_shape(site: dict[str, Any]) -> tuple[int, ...]:
    law = site["fn"]
    return biject_to(law.support).inverse_shape(law.shape(site["kwargs"]["sample_shape"]))


def _prepare(program: Program) -> tuple[Callable[..., Any], Any, dict[str, tuple[int, ...]]]:
    """The function and data to trace, and each latent site's free shape in alphabetical order."""
    shapes = {}

    def place(site: dict[str, Any]) -> Any:
        if (value := at_origin(site)) is not None:
            shapes[site["name"]] = _free_shape(site)
        return value

    def run(placed: bool = True, **data: Any) -> None:
        function = program.function
        if placed:
            function = handlers.substitute(handlers.seed(function, 0), substitute_fn=place)
        function(**data)

    function, data = traced(run, program.data)
    if not shapes:
        raise UnsupportedError("The model has no parameter to fit: it samples no latent site.")
    return partial(function, placed=False), data, dict(sorted(shapes.items()))


def _log_prob(site: dict[str, Any]) -> Any:
    terms = log_prob(site["fn"], site["value"])
    return jnp.sum(terms if site["scale"] is None else site["scale"] * terms)


def log_prob(law: Any, value: Any) -> Any:
    """``law.log_prob(value)``, but for NumPyro's Bernoulli, whose gradient is wrong at logit 0."""
    inner = law.base_dist if isinstance(law, dist.ExpandedDistribution) else law
    if type(inner) is dist.BernoulliLogits:
        logits = jnp.broadcast_to(inner.logits, law.batch_shape)
        return -jnp.logaddexp(0.0, jnp.where(value > 0, -logits, logits))
    return law.log_prob(value)
