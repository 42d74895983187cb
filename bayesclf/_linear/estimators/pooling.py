"""One fitted model from fits to tables that were imputed elsewhere."""

import copy
from collections.abc import Iterable
from typing import TypeVar

from bayesclf._linear.estimators.base import LinearEstimator
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._workflow.imputation.mixture import Mixture, mixture
from bayesclf._workflow.training import with_notes
from bayesclf.errors import UnsupportedError

M = TypeVar("M", bound=LinearEstimator)


def pool(models: Iterable[M]) -> M:
    """The mixture of the models' posteriors, or for ML and MAP their estimates by Rubin's rules.

    Each must be the same model, fitted to another imputation of one table. Those imputations must
    have used the outcome. The result keeps no rows, so call ``check`` on the models themselves.

    >>> import bayesclf as bc
    >>> y, tables = [1, 2, 4, 4], ([[0], [1], [gap], [3]] for gap in (1.5, 2.5))
    >>> pool(bc.LinearRegression(inference="ml").fit(X, y) for X in tables).coef_.round(2)
    array([1.06])
    """
    if len(models := list(models)) < 2:
        raise ValueError(f"pool needs fits to two or more imputed tables; got {len(models)}.")
    first, known = models[0], _what_must_agree(models[0])
    for k, model in enumerate(models[1:], 1):
        if differing := [
            name for name, own in _what_must_agree(model).items() if own != known[name]
        ]:
            raise ValueError(
                f"Models 0 and {k} differ in their {differing[0]}. pool takes one model, fitted to "
                "each imputation of one table."
            )
    note = f"Pooled from fits to {len(models)} imputed tables."
    predictor = with_notes(mixture([model._predictor for model in models]), (note,))
    state = {k: v for k, v in vars(first).items() if k not in ("support_", "dual_coef_", "margin_")}
    sites = {"intercept": vars(first).get("intercept_", 0.0)} | predictor.estimate()
    state |= {name: own for name, own in first._estimates(sites).items() if name in state}
    state |= dict.fromkeys(state.keys() & {"_training", "_conditions", "_belief", "_importances"})
    pooled = copy.copy(first)
    pooled.__dict__ = state | {
        "_predictor": predictor,
        "diagnostics_": predictor.posterior.diagnostics,
    }
    return pooled


def _what_must_agree(model: object) -> dict[str, object]:
    if not isinstance(model, LinearEstimator):
        raise UnsupportedError(
            f"pool takes logistic, ordinal or linear regressions; got {model!r}."
        )
    predictor, encoder = model._fitted(), model._encoder
    if reason := model._no_likelihood():
        raise UnsupportedError(f"There are no posteriors to pool: {reason}")
    if isinstance(predictor, Mixture) or getattr(model, "_prevalence", None) is not None:
        raise ValueError("pool takes models as fit left them, each from a table without gaps.")
    is_formula = isinstance(encoder, FormulaEncoder)
    return {
        "class": type(model),
        "formula": model.formula,
        "link": model._loss(),
        "engine": model.diagnostics_.engine,
        "outcomes": None if model._seen is None else model._seen.counts.round(6).tolist(),
        "classes": list(getattr(model, "order_", getattr(model, "classes_", ()))),
        "columns or levels": (
            encoder.names,
            [g.levels for g in encoder.groups] if is_formula else [],
        ),
        "parameters": list(predictor.estimate()),
        "center() or scale(), which should be applied before the fits": (
            encoder.variables.constants if is_formula else None
        ),
    }
