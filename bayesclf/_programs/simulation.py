"""Running a program forwards, from its prior or from stated parameters. This loads JAX."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesclf._base import Array, Sites
from bayesclf._core.compiled import evaluated
from bayesclf._core.sites import require_proper_sites
from bayesclf._programs.gaps import without_gaps
from bayesclf._programs.inputs import Call
from bayesclf._programs.layout import read_program
from bayesclf._programs.predictor import log_proba_draws
from bayesclf._programs.program import UserProgram
from bayesclf._programs.running import Site, at_every_row, count_rows, observed_cells
from bayesclf._programs.survey import observed_columns
from bayesclf._tables.blocks import check_size, map_rows
from bayesclf._types import ArvizData
from bayesclf._workflow.simulation import prior_groups


class _Unobserved(Messenger):
    def __init__(self, names: list[str]) -> None:
        self.names = names
        super().__init__()

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["name"] in self.names:
            law, shape = msg["fn"], jnp.shape(msg["value"])
            batch = jnp.broadcast_shapes(law.batch_shape, shape[: len(shape) - law.event_dim])
            msg.update(fn=law.expand(batch), value=None, is_observed=False)


def forwards(
    program: UserProgram, columns: Mapping[str, Array | str], X: Array, sites: Sites, seed: Array
) -> tuple[Array, Sites]:
    """New rows, and the value of each site: new labels, and at the sites of ``columns`` new cells.

    A site may read its parents from the arguments, so the program is run again on its own draws,
    with the same random numbers, until each site has had its turn.
    """

    def run(X: Array, y: Array) -> tuple[Array, Sites]:
        with (
            handlers.trace() as trace,
            handlers.seed(rng_seed=seed),
            handlers.substitute(data=sites),
            _Unobserved(["y", *columns]),
        ):
            program.call(X, y)
        cells = observed_cells(program, trace)
        for name, at in columns.items():
            if not isinstance(at, str):
                X = jnp.asarray(X).at[:, at].set(cells[name].reshape(len(X), -1))
        return X, {k: site["value"] for k, site in trace.items() if site["type"] != "plate"} | cells

    def again(_: int, drawn: tuple[Array, Array]) -> tuple[Array, Array]:
        X, values = run(*drawn)
        return X, values["y"].astype(int)

    start = X, np.zeros(count_rows(X), dtype=int)
    return run(*(jax.lax.fori_loop(0, len(columns), again, start) if columns else start))


def prior_predictive(call: Call, matrix: Array, draws: int, rng: np.random.Generator) -> ArvizData:
    labels = np.zeros(len(matrix), dtype=int)
    program, trace = read_program(call, matrix, labels)
    require_proper_sites(trace)
    columns = observed_columns(program)
    size = len(matrix) * (4 * program.n_classes + 2 * matrix.shape[1] * bool(columns))
    check_size(draws * size, f"{draws:,} draws", "Ask for fewer.")
    shown = [name for name, site in trace.items() if not site.get("is_observed")]
    parameters = [k for k in shown if trace[k]["type"] == "sample" and k not in program.latent]

    def one(X: Array, seeds: Array) -> Sites:
        placed = handlers.substitute(call, at_every_row(program, len(labels)))
        own = handlers.trace(handlers.seed(placed, seeds[0])).get_trace(X, labels)
        return forwards(program, columns, X, {k: own[k]["value"] for k in parameters}, seeds[1])[1]

    def each(X: Array, seeds: Array) -> Sites:
        return jax.vmap(partial(one, X))(seeds)

    data = {"X": without_gaps(program, matrix)["X"]}
    values = evaluated(each, data, seeds=rng.integers(2**31, size=(draws, 2)))
    logs = partial(log_proba_draws, program, {name: values[name] for name in parameters})
    proba = np.exp(map_rows(logs, matrix, draws * program.n_classes, axis=1))
    # Nothing can be drawn from a factor, so the labels then follow the rows as they are.
    drawn = ["y", *columns] if len(columns) == len(program.observed) else []
    sites, outcomes = ({name: values[name] for name in own} for own in (shown, drawn))
    coords = {"class": range(program.n_classes), **program.coords}
    return prior_groups(sites, proba, rng, program.dims, coords, outcomes)
