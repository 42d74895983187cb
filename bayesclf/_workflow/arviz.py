"""Export to ArviZ, whose two major versions want different containers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesclf._base import Array, Matrix, Sites, T
from bayesclf._core.posterior import Draws
from bayesclf._core.predictor import Predictor, log_mean_exp
from bayesclf._tables.blocks import as_dense, check_size, row_blocks
from bayesclf._types import ArvizData
from bayesclf._workflow.training import Training
from bayesclf.errors import InferenceWarning, _warn

_MOST_CONSTANT = 20_000_000  # cells of X
_TAKEN = "X", "X_column", "row"
_THIN = "Thin with to_arviz(draws=...), or leave it out with to_arviz(log_likelihood=False)."


def build(groups: dict[str, Sites], dims: dict[str, Any], coords: dict[str, Any]) -> Any:
    """``InferenceData`` under ArviZ 0.x, and ``xarray.DataTree`` under 1.x."""
    import arviz as az

    groups = {name: _renamed(group) for name, group in groups.items() if group}
    dims = _renamed({name: list(_renamed(dict.fromkeys(axes))) for name, axes in dims.items()})
    coords = _renamed(coords)
    used = {axis for axes in dims.values() for axis in axes}
    coords = {axis: list(labels) for axis, labels in coords.items() if axis in used}
    if az.__version__.startswith("0."):
        return az.from_dict(**groups, dims=dims, coords=coords)
    return az.from_dict(groups, dims=dims, coords=coords)


def _renamed(by_name: dict[str, T]) -> dict[str, T]:
    """A tree reads "/" as a path."""
    return {name.replace("/", "÷"): value for name, value in by_name.items()}


def by_term(data: ArvizData, group: str, terms: Mapping[str, tuple[str, ...] | None]) -> ArvizData:
    """With a variable for each term in place of the ``group``'s "coef", whose order they follow.

    A term with levels has a dimension ``NAME_level``. A tree reads "/" as a path, so that becomes
    "÷", and a name that the group already uses gains "_term".
    """
    is_tree = _is_tree(data)
    sites = data[group].to_dataset() if is_tree else data[group]
    if "coef" not in sites:
        return data
    coef = sites["coef"].drop_vars("feature")
    sites, start = sites.drop_vars(["coef", "feature"]), 0
    taken, found = {*sites.variables, *coef.dims} - {"feature"}, {}
    for label, levels in terms.items():
        name = label.replace("/", "÷")
        while {name, f"{name}_level"} & taken:
            name += "_term"
        if levels is None:
            found[name] = coef.isel(feature=start)
        else:
            own = coef.isel(feature=slice(start, start + len(levels)))
            found[name] = own.assign_coords(feature=list(levels)).rename(feature=f"{name}_level")
        taken |= {name, *found[name].dims}
        start += 1 if levels is None else len(levels)
    if is_tree:
        data[group] = sites.assign(found)
    else:
        setattr(data, group, sites.assign(found))
    return data


def export(
    predictor: Predictor,
    coords: dict[str, Any],
    rows: tuple[Matrix, Array, Array] | None,
    labels: tuple[list[str], dict[str, Array]],
    draws: int | None,
    training: Training | None,
) -> Any:
    """The posterior, and with training ``rows`` (X, y, weights) the groups that concern them.

    X may hold several completions of each row in turn, over which its likelihood is then averaged.
    ``labels`` name the first columns of X, and give its factors' levels by row. The
    ``training`` gives the log prior.
    """
    posterior = predictor.posterior
    chains, total = posterior.shape[0], posterior.count(None)
    per_chain = max(1, posterior.count(draws) // chains)
    count = chains * per_chain

    def by_chain(sites: Sites) -> Sites:
        return {k: v.reshape(chains, per_chain, *v.shape[1:]) for k, v in sites.items()}

    check_size(count, f"{count:,} draws", "Ask for fewer draws.")
    chosen = np.arange(count) * total // count
    stats = posterior.sample_stats if isinstance(posterior, Draws) else {}
    groups = {
        "posterior": by_chain(predictor.sample(count)),
        "sample_stats": by_chain({k: v.ravel()[chosen] for k, v in stats.items()}),
    }
    of_rows: dict[str, tuple[str, ...]] = {}
    if rows is not None:
        X, y, weights = rows
        step = X.shape[0] // len(y)
        repeats = np.round(weights).astype(int)
        if np.allclose(repeats, weights, rtol=1e-9, atol=0):
            weights = np.ones(len(y))
        else:
            repeats = np.ones(len(y), dtype=int)
            _warn(
                "The weights are not whole numbers, so each row's log likelihood is multiplied by "
                "its weight, and LOO leaves out a whole row at a time.",
                InferenceWarning,
            )
        what = f"The log likelihood of {repeats.sum():,} observations under {count:,} draws"
        check_size(count * float(repeats.sum()), what, _THIN, most=2.5e8)
        source = np.repeat(np.arange(len(y)), repeats)
        pointwise, simulated = _observations(predictor, X, y, source, count)
        pointwise *= weights[source]
        groups["log_likelihood"] = by_chain({"y": pointwise})
        groups["posterior_predictive"] = by_chain({"y": simulated})
        groups["observed_data"] = {"y": y[source]}
        names, factors = labels
        given = {name: own[step * source] for name, own in factors.items() if name not in _TAKEN}
        if 0 < len(names) * len(source) <= _MOST_CONSTANT:
            given["X"] = as_dense(X[step * source][:, : len(names)])
        groups["constant_data"], coords = given, coords | {"X_column": names}
        of_rows = dict.fromkeys(given, ("row",)) | {"X": ("row", "X_column")}
    dims = {site: axes for site, axes in predictor.dims.items() if site in groups["posterior"]}
    constant = groups.pop("constant_data", {})
    data = build(groups, {**dims, "y": ("row",)}, coords)
    # Built apart, since a column or a density may share a parameter's name but not its axes.
    if constant:
        _add(
            data,
            "constant_data",
            build({"constant_data": constant}, of_rows, coords)["constant_data"],
        )
    if training and (densities := training.log_prior(predictor, count)):
        _add(data, "log_prior", build({"posterior": by_chain(densities)}, {}, {})["posterior"])
    return data


def _add(data: ArvizData, name: str, group: object) -> None:
    if _is_tree(data):
        data[name] = group
    else:
        data.add_groups({name: group})


def _is_tree(data: ArvizData) -> bool:
    import xarray

    return isinstance(data, xarray.DataTree)


def _observations(
    predictor: Predictor, X: Matrix, y: Array, source: Array, count: int
) -> tuple[Array, Array]:
    """The log likelihood of rows ``source``, and simulated labels, each (draws, observations)."""
    observe, rng = predictor.observer(count), predictor.posterior.rng(2)
    pointwise, simulated = np.empty((count, len(source))), np.empty((count, len(source)), y.dtype)
    for block in row_blocks(len(source), 8 * count):
        rows, step = source[block], X.shape[0] // len(y)
        found = [observe(X[step * rows + k], y[rows], rng) for k in range(step)]
        pointwise[:, block] = log_mean_exp(np.array([logs for logs, _ in found]))
        simulated[:, block] = np.choose(np.arange(count)[:, None] % step, [own for _, own in found])
    return pointwise, simulated
