"""Everything that a fitted model offers, as named arrays that can be recorded and compared."""

import copy
import dataclasses
import re
import warnings

import numpy as np
import pandas as pd

import bayesclf as bc
from bayesclf.errors import UnsupportedError

OF_ROWS = [
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_proba_interval",
    "decision_function",
    "predict_latent",
    "predict_interval",
    "uncertainty",
    "decide",
    "explain",
]


def offers(model, X, y):
    """Each public attribute, and each method's result or the fact that it refuses."""
    rows, data = ((), (X,)) if y is None else ((X[:3],), (X, y))
    calls = {name: lambda method: method(*rows) for name in OF_ROWS} | {
        "predict_proba_draws": lambda method: method(*rows, 1),
        "predict_counts": lambda method: method(3),
        "summary": lambda method: released_rows(method()).iloc[:8],
        "check": lambda method: dataclasses.replace(method(), message=""),
        "log_evidence": lambda method: method(),
        "group_effects": lambda method: method().iloc[:8].reset_index(),
        "kkt": lambda method: method(),
        "sample": lambda method: method(2, random_state=0),
        "to_arviz": lambda method: _groups(method(draws=4)),
        "partial_fit": lambda _: copy.deepcopy(model).partial_fit(*data).summary().iloc[:8],
    }
    found = {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, call in calls.items():
            if hasattr(model, name):
                try:
                    found[name] = call(getattr(model, name))
                except ValueError as error:
                    if not _is_refusal(error):
                        raise
                    found[name] = "refused"
    return dict(_flat("", found))


def _is_refusal(error):
    """As against a fault that happens to raise a ValueError."""
    return isinstance(error, UnsupportedError) or re.search(
        "needs (the training rows|at least)", str(error)
    )


def released_rows(summary):
    """Version 0.1 had no rows for a smooth's straight part."""
    return summary[~summary.index.str.contains(r"^s\(.* (?:slope|intercept)")]


def program_densities(model, X, y):
    """The log density of each site of ``numpyro_model``, at one fixed point."""
    import jax
    from numpyro import handlers
    from numpyro.distributions.transforms import biject_to

    def place(site):
        if site["type"] != "sample" or site["is_observed"]:
            return None
        transform = biject_to(site["fn"].support)
        shape = transform.inverse_shape(site["fn"].shape())
        return transform(np.sin(1.0 + np.arange(np.prod(shape, dtype=int))).reshape(shape))

    def densities():
        program = handlers.substitute(handlers.seed(model.numpyro_model(), 0), substitute_fn=place)
        trace = handlers.trace(program).get_trace(*data)
        sites = {name: site for name, site in trace.items() if site["type"] == "sample"}
        return {name: site["fn"].log_prob(site["value"]).sum() for name, site in sites.items()}

    if not hasattr(model, "numpyro_model"):
        return {}
    if y is None:
        data = (np.array(X),)
    else:
        data = X, np.searchsorted(model.classes_, y) if hasattr(model, "classes_") else y
    with jax.enable_x64(True):
        return {name: np.asarray(value) for name, value in densities().items()}


def assert_same(found, recorded, rtol=1e-6, atol=1e-7):
    """Every recorded value and refusal is still there. A later version may have more methods."""
    for key, values in recorded.items():
        if values == "refused":
            answered = [name for name in found if name.split(".")[0] == key]
            assert [found[name].tolist() for name in answered] in ([], ["refused"]), key
            continue
        assert key in found, key
        if found[key].dtype.kind == "f":
            np.testing.assert_allclose(found[key], values, rtol, atol, err_msg=key)
        else:
            assert found[key].tolist() == values, key


def as_json(found):
    def rounded(values):
        digits = np.vectorize(lambda value: float(f"{value:.10g}"), otypes=[float])
        return digits(values) if values.dtype.kind == "f" else values

    return {key: rounded(values).tolist() for key, values in found.items()}


def _groups(data):
    names = "posterior", "sample_stats", "log_likelihood", "posterior_predictive", "observed_data"
    return {
        group: {name: values.to_numpy().ravel()[:12] for name, values in data[group].items()}
        for group in names
        if hasattr(data, group)
    }


def _flat(path, value):
    if isinstance(value, pd.DataFrame):
        value = {
            "index": value.index.map(str) if value.index.nlevels > 1 else value.index,
            **{str(name): value[name] for name in value},
        }
    elif dataclasses.is_dataclass(value):
        value = vars(value)
    elif isinstance(value, bc._base.Configured):
        value = {"class": type(value).__name__, **value.get_params(deep=False)}
    elif isinstance(value, tuple | list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(f"{path}.{key}".lstrip("."), item)
    elif not callable(value):
        array = np.asarray(value)
        array = array[..., :24] if array.ndim else array
        yield path, array if array.dtype.kind in "biuf" else array.astype(str)
