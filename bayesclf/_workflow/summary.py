"""A table of a fitted model's parameters."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesclf._base import Array, Sites, check_number
from bayesclf._core.predictor import Predictor
from bayesclf._numerics.mixing import r_hat_and_ess
from bayesclf._tables.seen import Seen
from bayesclf._workflow.frames import COLUMNS, Summary
from bayesclf.errors import InferenceWarning, _listing, _warn

Coords = Mapping[str, Sequence[object]]

ENGINES = {
    "ml": "maximum likelihood",
    "map": "MAP",
    "laplace": "Laplace approximation",
    "ep": "expectation propagation",
    "vi": "variational inference",
    "mcmc": "MCMC",
    "exact": "exact posterior",
}
EXPONENTIATED = (
    "Exponentiated coefficients are odds ratios only under the logit link, where an intercept is "
    "the odds. Read the interval, not sd."
)
_NAMED_BY_LABEL = (
    ("coef", "feature"),
    ("smooth_slopes", "smooth_slope"),
    ("cutpoints", "cutpoint"),
)


@dataclass(frozen=True)
class Layout:
    """The ``names`` of a summary's rows, which come from these ``sites`` in turn."""

    sites: list[str]
    names: list[str]

    @classmethod
    def of(cls, predictor: Predictor, coords: Coords) -> Self:
        estimate = predictor.estimate()
        sites = sorted(estimate, key=lambda site: site != "intercept")
        names = [
            name
            for site in sites
            for name in row_names(site, np.shape(estimate[site]), predictor.dims.get(site), coords)
        ]
        return cls(sites, names)

    def flat(self, values: Sites, leading: int = 0) -> Array:
        """With a last axis for the rows, after so many ``leading`` ones."""
        parts = [np.asarray(values[site]) for site in self.sites]
        return np.concatenate([part.reshape(*part.shape[:leading], -1) for part in parts], axis=-1)


def summarise(predictor: Predictor, coords: Coords, prob: float, exponentiate: bool) -> Summary:
    check_number("prob", prob, above=0, below=1)
    estimate, posterior = predictor.estimate(), predictor.posterior
    layout = Layout.of(predictor, coords)
    names, flat = layout.names, layout.flat
    table = dict(zip(COLUMNS, map(flat, (estimate, *predictor.marginals(prob))), strict=True))
    if posterior.diagnostics.r_hat is not None:
        stacked = flat(predictor.sample(), leading=1).reshape(*posterior.shape, -1)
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
        if not logs.all():
            table["exponentiated"] = logs
    return Summary(table, index=pd.Index(names, name="parameter"))


def data_line(seen: Seen | None, classes: Sequence[object], against: int = 0) -> str:
    """The outcome, its rows and its events. Of two classes, the other is modelled ``against`` one."""
    outcome = "Outcome" + (f" {seen.outcome!r}" if seen and seen.outcome else "")
    if len(classes) == 2:
        outcome += f": class {classes[1 - against]!r} against {classes[against]!r}"
    if seen is None:
        return f"{outcome}." if len(classes) == 2 else ""
    counts = [f"{count:,.0f}" for count in seen.counts]
    by_class = f", {counts[1 - against]} events" if len(classes) == 2 else ""
    if 2 < len(classes) <= 10:
        by_class = ": " + ", ".join(f"{n} of {k!r}" for n, k in zip(counts, classes, strict=True))
    return f"{outcome}. {seen.counts.sum():,.0f} rows{by_class}."


def row_names(
    site: str, shape: tuple[int, ...], dims: tuple[str, ...] | None, coords: Coords
) -> list[str]:
    axes = [range(n) for n in shape] if dims is None else [coords[dim] for dim in dims]
    by_feature = dims is not None and (site, *dims[:1]) in _NAMED_BY_LABEL
    names = []
    for labels in itertools.product(*axes):
        head, rest = (labels[0], labels[1:]) if by_feature else (site, labels)
        names.append(f"{head}[{', '.join(map(str, rest))}]" if rest else str(head))
    return names
