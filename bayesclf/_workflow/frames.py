"""A frame that prints as a result: what it is above the table, and what to know of it below."""

from collections.abc import Callable, Iterable
from html import escape

import numpy as np
import pandas as pd

from bayesclf._base import Array

COLUMNS = ["estimate", "sd", "lower", "upper"]


class Summary(pd.DataFrame):
    """Its ``attrs["title"]`` and ``attrs["notes"]`` stay through rounding and selecting."""

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def noted(self, title: Iterable[str], notes: Iterable[str] = ()) -> "Summary":
        self.attrs |= {"title": list(title), "notes": list(notes)}
        return self

    def titled(self, title: str) -> "Summary":
        return self.noted([title], self.attrs.get("notes", ()))

    def __repr__(self) -> str:
        table = self.to_string(**self._options())
        return "\n".join([*self.attrs.get("title", ()), table, *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        above, below = (
            "".join(f"<p>{escape(line)}</p>" for line in self.attrs.get(key, ()))
            for key in ("title", "notes")
        )
        return above + self.to_html(**self._options()) + below

    def _options(self) -> dict[str, object]:
        most = {f"max_{k}": pd.get_option(f"display.{v}") for k, v in _LIMITS.items()}
        return most | {"float_format": pd.get_option("display.float_format") or self._format()}

    def _format(self) -> Callable[[float], str] | None:
        """Three digits, or as many as show the narrowest interval. Rounded numbers stay as they are."""
        numbers = self.select_dtypes(float)
        if numbers.equals(numbers.round(8)):
            return None
        digits = 3
        if {"estimate", "sd"} <= set(numbers.columns):
            ratios = (numbers["estimate"] / numbers["sd"]).abs()
            digits = int(np.log10(np.max(ratios[np.isfinite(ratios)].to_numpy(), initial=10))) + 2

        def text(value: float) -> str:
            is_whole = 10 ** (digits - 1) <= abs(value) < 1e15
            return f"{value:.0f}" if is_whole else f"{value:#.{min(digits, 15)}g}".rstrip(".")

        return text


_LIMITS = {"rows": "max_rows", "cols": "max_columns"}


def interval_name(is_point: bool, prob: float) -> str:
    return f"{100 * prob:g}% {'Wald' if is_point else 'credible'} intervals"


def rows_text(weights: Array, source: Array) -> str:
    """The completions of one row share their ``source``."""
    weights = np.bincount(np.unique(source, return_inverse=True)[1], weights)
    rows = f"{len(weights):,} rows"
    return rows if np.allclose(weights, 1) else f"{rows} of total weight {weights.sum():,.10g}"
