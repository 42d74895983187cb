"""The choice of least expected cost."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesclf._base import Array, check_number
from bayesclf._tables.levels import places_of
from bayesclf.errors import _listing

CostTable = dict[tuple[int, int], Array]  # by the places of the true and the predicted class


def decide(proba: Array, classes: Array, costs: object, abstain_cost: object) -> pd.DataFrame:
    expected = expected_costs(proba, read_costs(costs, classes.tolist(), len(proba)))
    least = expected.min(axis=1)
    abstain = np.zeros(len(least), dtype=bool)
    if abstain_cost is not None:
        passing = _read_cost("abstain_cost", abstain_cost, len(proba))
        abstain, least = least > passing, np.minimum(least, passing)
    decision = classes[expected.argmin(axis=1)]
    return pd.DataFrame({"decision": decision, "abstain": abstain, "expected_cost": least})


def expected_costs(proba: Array, costs: CostTable) -> Array:
    """Of each decision, (rows, classes). Unless stated, a mistake costs 1 and a hit nothing."""
    matrix = 1 - np.eye(proba.shape[1])
    for pair in costs:
        matrix[pair] = 0.0
    expected = proba @ matrix
    for (truth, decision), cost in costs.items():
        expected[:, decision] += proba[:, truth] * cost
    return expected


def read_costs(costs: object, labels: Sequence[object], n_rows: int) -> CostTable:
    if not isinstance(costs, Mapping | None):
        raise ValueError("costs must be a dict from (true label, predicted label) to a cost.")
    found = {}
    for pair, cost in (costs or {}).items():
        places = places_of(pair, labels, "costs").tolist() if isinstance(pair, tuple) else []
        if len(places) != 2 or -1 in places:
            raise ValueError(
                f"costs has the key {pair!r}. Each key must be (true label, predicted label), "
                f"and the labels are {_listing(labels, 20)}."
            )
        truth, decision = places
        found[truth, decision] = _read_cost(f"costs[{pair!r}]", cost, n_rows)
    return found


def _read_cost(name: str, cost: object, n_rows: int) -> Array:
    cells = np.asarray(cost)
    if cells.ndim == 0:
        check_number(name, cost)
        return np.array(cost, dtype=float)
    if cells.shape != (n_rows,):
        raise ValueError(
            f"{name} must be one number, or have the length of X, {n_rows:,} rows; its shape is "
            f"{cells.shape}."
        )
    values = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(f"{name} is not a finite number at row {bad.argmax()}.")
    return values
