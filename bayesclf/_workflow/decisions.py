"""The choice of least expected cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesclf._base import Array, check_number
from bayesclf.errors import _listing


def decide(proba: Array, classes: Array, costs: Any, abstain_cost: float | None) -> pd.DataFrame:
    expected = proba @ _cost_matrix(costs, classes.tolist())
    least = expected.min(axis=1)
    abstain = np.zeros(len(least), dtype=bool)
    if abstain_cost is not None:
        check_number("abstain_cost", abstain_cost)
        abstain, least = least > abstain_cost, np.minimum(least, abstain_cost)
    decision = classes[expected.argmin(axis=1)]
    return pd.DataFrame({"decision": decision, "abstain": abstain, "expected_cost": least})


def _cost_matrix(costs: Any, labels: list[Any]) -> Array:
    """(true, predicted). Unless ``costs`` says otherwise, a mistake costs 1 and a hit nothing."""
    matrix = 1 - np.eye(len(labels))
    if not isinstance(costs, Mapping | None):
        raise ValueError("costs must be a dict from (true label, predicted label) to a cost.")
    for pair, cost in (costs or {}).items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(v in labels for v in pair)):
            raise ValueError(
                f"costs has the key {pair!r}. Each key must be (true label, predicted label), "
                f"and the labels are {_listing(labels, 20)}."
            )
        check_number(f"costs[{pair!r}]", cost)
        matrix[labels.index(pair[0]), labels.index(pair[1])] = cost
    return matrix
