"""A table of a fitted model's parameters."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from bayesclf._base import Array, Sites, check_number
from bayesclf._core.predictor import Predictor
from bayesclf._numerics.mixing import r_hat_and_ess
from bayesclf.errors import InferenceWarning, _listing, _warn

_NAMED_BY_LABEL = (("coef", "feature"), ("cutpoints", "cutpoint"))


class Summary(pd.DataFrame):
    """A frame that prints ``attrs["notes"]`` under itself."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        from html import escape

        notes = "".join(f"<p>{escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return (super()._repr_html_() or "") + notes


def summarise(
    predictor: Predictor, coords: dict[str, Any], prob: float, exponentiate: bool, notes: list[str]
) -> pd.DataFrame:
    check_number("prob", prob, above=0, below=1)
    estimate, posterior = predictor.estimate(), predictor.posterior
    order = sorted(estimate, key=lambda site: site != "intercept")

    def flat(sites: Sites) -> Array:
        return np.concatenate([np.ravel(sites[site]) for site in order])

    names = [
        name
        for site in order
        for name in _names(site, np.shape(estimate[site]), predictor.dims.get(site), coords)
    ]
    values = map(flat, (estimate, *predictor.marginals(prob)))
    table = dict(zip(("estimate", "sd", "lower", "upper"), values, strict=True))
    if posterior.diagnostics.r_hat is not None:
        draws = predictor.sample()
        stacked = np.concatenate([draws[k].reshape(*posterior.shape, -1) for k in order], axis=2)
        r_hat, ess = r_hat_and_ess(stacked)
        table |= {"ess": ess, "r_hat": r_hat}
    if (unknown := np.isnan(table["lower"])).any():
        _warn(
            f"There is no interval for {_listing(np.array(names)[unknown])}, so it is NaN. Either "
            "the column is constant, or this point estimate has no usable curvature; "
            "inference='mcmc' with a proper prior gives one.",
            InferenceWarning,
        )
    if exponentiate:
        logs = flat(
            {k: np.full(np.shape(v), predictor.is_coefficient(k)) for k, v in estimate.items()}
        )
        with np.errstate(over="ignore"):
            for column in ("estimate", "lower", "upper"):
                table[column] = np.where(logs, np.exp(table[column]), table[column])
        table["sd"] = table["sd"] * np.where(logs, table["estimate"], 1.0)
        notes = [
            *notes,
            "Exponentiated: these are odds ratios only under the logit link. Read the interval, not sd.",
        ]
    frame = Summary(table, index=pd.Index(names, name="parameter"))
    frame.attrs["notes"] = [*notes, *posterior.diagnostics.notes]
    return frame


def _names(
    site: str, shape: tuple[int, ...], dims: tuple[str, ...] | None, coords: dict[str, Any]
) -> list[str]:
    axes = [range(n) for n in shape] if dims is None else [coords[dim] for dim in dims]
    by_feature = dims is not None and (site, *dims[:1]) in _NAMED_BY_LABEL
    names = []
    for labels in itertools.product(*axes):
        head, rest = (labels[0], labels[1:]) if by_feature else (site, labels)
        names.append(f"{head}[{', '.join(map(str, rest))}]" if rest else str(head))
    return names
