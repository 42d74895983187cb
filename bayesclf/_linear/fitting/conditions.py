"""The dual view of a mode: which rows hold it in place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesclf._base import Array
from bayesclf._core.posterior import Point
from bayesclf._multiclass.reduction import rows_of
from bayesclf._workflow.training import Training


@dataclass(frozen=True)
class Conditions:
    """For each row of each classifier: its place in the user's data, its α and its margin."""

    rows: Array
    classifier: Array
    alpha: Array
    margins: Array
    tolerance: float

    def frame(self, classifiers: list[str] | None) -> pd.DataFrame:
        slack = np.where(self.margins < 1 - self.tolerance, 1 - self.margins, 0.0)
        beyond = (self.alpha == 0) & (self.margins > 1 + self.tolerance)
        place = np.select([slack > 0, beyond], ["violating", "beyond"], "on")
        table = {"alpha": self.alpha, "slack": slack, "place": place, "margin": self.margins}
        named = (
            {} if classifiers is None else {"classifier": np.array(classifiers)[self.classifier]}
        )
        return pd.DataFrame(named | table, index=pd.Index(self.rows, name="row"))


def dual_attributes(training: Training, tasks: list[Any], source: Array) -> dict[str, Any]:
    """``support_``, ``dual_coef_`` and ``margin_`` in scikit-learn's units, where the fit has them.

    ``tasks`` are a reduction's, and ``source`` is each fitted row's position in the user's data.
    """
    coefs, margins, conditions = [], [], []
    for k, part in enumerate(training.parts or (training,)):
        dual = part.posterior.dual if isinstance(part.posterior, Point) else None
        scale = getattr(part.model, "dual_scale", None)
        if dual is None or scale is None:
            return {}
        rows = rows_of(tasks[k], training.y) if tasks else slice(None)
        coefs.append(np.zeros((len(dual.coef), len(source))))
        coefs[-1][:, rows] = scale**2 * dual.coef
        margins.append(2 / (scale * dual.norm) if dual.norm else np.inf)
        alpha = scale**2 * dual.alpha
        conditions.append((source[rows], np.full(len(alpha), k), alpha, dual.margins))
    coef = _joined(coefs)
    support = np.flatnonzero(coef.any(axis=0))
    codes = training.y.astype(np.min_scalar_type(training.y.max()))  # which sorts by radix
    support = support[np.argsort(codes[support], kind="stable")]
    gap = max(
        part.posterior.diagnostics.duality_gap or 0.0 for part in training.parts or (training,)
    )
    rows, classifier, alpha, row_margins = map(_joined, zip(*conditions, strict=True))
    return {
        "support_": source[support],
        "dual_coef_": coef.take(support, axis=1),
        "margin_": np.array(margins) if tasks else margins[0],
        "_conditions": Conditions(rows, classifier, alpha, row_margins, max(1e-6, gap**0.5)),
    }


def _joined(parts: Any) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
