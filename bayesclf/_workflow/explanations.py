"""Why a row got its score, and which columns move the score most."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesclf._base import Array, check_number
from bayesclf._workflow.frames import COLUMNS, Summary, interval_name, rows_text
from bayesclf._workflow.inputs import UserColumns
from bayesclf._workflow.shares import Key, Shares, Variances
from bayesclf.errors import InferenceWarning, _listing, _warn

BASELINE = "(baseline)"


def explain(
    parts: Array, keys: list[Key], scores: Array, rows: pd.Index, labels: pd.Index | None
) -> Summary:
    """``labels`` name the scores, where there are several."""
    rest = scores.reshape(len(scores), 1, -1) - parts.sum(axis=1, keepdims=True)
    cells = np.concatenate([parts, rest], axis=1).swapaxes(1, 2).reshape(-1, len(keys) + 1)
    if labels is not None:
        flat = rows.to_flat_index().rename(rows.name or "row")
        rows = pd.MultiIndex.from_product([flat, labels])
    return Summary(cells, rows, [*_names(keys), BASELINE])


def importance(
    shares: Shares,
    inputs: UserColumns,
    weights: Array,
    is_point: bool,
    prob: float,
    score_name: str,
) -> Summary:
    check_number("prob", prob, above=0, below=1)
    count, twins = len(shares.keys), inputs.twins
    sets = [[k] for k in range(count)]
    sets += [[k for k, key in enumerate(shares.keys) if set(key) <= set(own)] for own in twins]
    found = _described(spread := shares.spread(sets, weights, True), prob)
    if np.isnan(found).any():
        _warn(
            "This point estimate has no Wald covariance, so the interval is NaN.", InferenceWarning
        )
    # Columns hide each other where the data pin down their sum better than its parts.
    joint = [
        (own, row)
        for own, members, row in zip(twins, sets[count:], found[count:], strict=True)
        if not row[1] > found[members, 1].max()
    ]
    apart = ", apart from interactions" if any(len(key) > 1 for key in shares.keys) else ""
    notes = [
        f"{_listing(own, 20)} are near-duplicates, so each hides the others. Together their "
        f"importance is {row[0]:.3g} ({row[2]:.3g} to {row[3]:.3g}){apart}."
        for own, row in joint
    ]
    title = (
        f"The sd of each share of the {score_name}, over {rows_text(weights, inputs.table.rows)}. "
        f"{interval_name(is_point, prob)}, from {len(spread.of_draws):,} draws."
    )
    frame = Summary(found[:count], pd.Index(_names(shares.keys), name="column"), COLUMNS)
    frame.attrs["joint"] = {tuple(own): tuple(row.tolist()) for own, row in joint}
    return frame.sort_values("estimate", ascending=False, kind="stable").noted([title], notes)


def by_sets(shares: Shares, columns: Sequence[Key], weights: Array) -> Array:
    """One importance for each set of columns. An interaction's variance is split evenly among them."""
    place = {name: k for k, own in enumerate(columns) for name in own}
    members: dict[frozenset[int], list[int]] = {}
    for k, key in enumerate(shares.keys):
        members.setdefault(frozenset(place[name] for name in key), []).append(k)
    totals, variances = (
        np.zeros(len(columns)),
        shares.spread([*members.values()], weights, False).of_mean,
    )
    for owners, variance in zip(members, variances, strict=True):
        totals[list(owners)] += max(variance, 0.0) / max(len(owners), 1)
    return np.sqrt(totals)


def _names(keys: list[Key]) -> list[str]:
    """One share of many columns, such as an additive model's surface, does not list them."""
    is_alone = sum(len(key) > 3 for key in keys) == 1
    return [
        f"({len(key)} columns together)" if len(key) > 3 and is_alone else ":".join(key)
        for key in keys
    ]


def _described(spread: Variances, prob: float) -> Array:
    """(shares, 4). The sd of a drawn share is never zero, even for a column of noise. So the lower
    end is that of the draws' part along the mean share, which is a bound on it, and can be."""
    size = np.sqrt(np.maximum(spread.of_mean, 0.0))
    if not len(spread.of_draws):
        return np.column_stack([size, np.full((len(size), 3), np.nan)])
    along = spread.with_mean / np.where(size > 0, size, 1.0)
    lower = np.clip(np.quantile(along, (1 - prob) / 2, axis=0), 0, size)
    upper = np.sqrt(np.maximum(np.quantile(spread.of_draws, (1 + prob) / 2, axis=0), size**2))
    return np.column_stack([size, along.std(axis=0), lower, upper])
