"""Format 1's records, restated as format 2's.

Its linear model was a flat list of columns under at most one learned scale. That becomes one term,
and a model with no scales but the common one, so that it keeps every answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bayesclf._store import format2

Builder = Callable[..., object]

_UNCHANGED = """
    encoder.factor, encoder.items, encoder.inputs, encoder.gram, design, basis.rows,
    diagnostics, dual, conditions, gaussian, covariance.full, covariance.blocks, law.beta,
    law.dirichlet, law.gamma, law.normal inverse gamma, law.regression, predictor.coin,
    predictor.regression, predictor.naive bayes, predictor.support, predictor.ovr,
    predictor.ovo, predictor.dag, predictor.calibrated, model.coin, model.naive bayes,
    training, family.gaussian, family.bernoulli, family.categorical, family.poisson, family.multinomial
"""


def _new(kind: str, /, **fields: object) -> object:
    """A record of format 2, which ignores the fields that it does not have."""
    return format2.RECORDS[kind](**fields)


@dataclass(frozen=True)
class _Kernel:
    """A kernel's features, which stood in a basis or beside it, and are now a term."""

    features: object


@dataclass(frozen=True)
class _Basis:
    basis: object
    kernel: _Kernel | None


def _basis(lift: object, **fields: object) -> _Basis:
    kernel = lift if isinstance(lift, _Kernel) else None
    return _Basis(_new("basis", lift=None if kernel else lift, **fields), kernel)


def _terms(kernel: _Kernel | None, width: int) -> object:
    if kernel is not None:
        return _new("terms", parts=(_new("term.kernel", basis=kernel.features, prior=None),))
    return _new(
        "terms", parts=(_new("term.numeric", start=0, stop=width, shares_unit=False, prior=None),)
    )


def _scores(
    kind: str, posterior: object, response: object, basis: _Basis, rest_scale: float, n_columns: int
) -> object:
    terms = _terms(basis.kernel, n_columns)
    return _new(
        kind,
        posterior=posterior,
        terms=terms,
        likelihood=response,
        basis=basis.basis,
        residual_scale=rest_scale,
    )


def _model(
    kind: str,
    response: object,
    basis: _Basis,
    names: tuple[str, ...],
    features: _Kernel | None,
    infers_noise: bool = False,
    **fields: object,
) -> object:
    return _new(
        kind,
        terms=_terms(features, len(names)),
        likelihood=_new("likelihood.normal", noise=None) if infers_noise else response,
        encoded=names,
        scales=_new("scales", common=fields["scale"], multipliers=None, score_sd=fields["breadth"]),
        basis=basis.basis,
        residual_scale=fields["rest_scale"],
        **fields,
    )


def _posterior(**fields: object) -> object:
    """It had one record for all four kinds."""
    kinds = {"point": "point", "draws": "draws", "laws": "closed form"}
    kind = next((name for field, name in kinds.items() if fields[field]), "gaussian")
    return _new(f"posterior.{kind}", deviations=None, **fields)


RECORDS: dict[str, Builder] = {
    **{kind.strip(): partial(_new, kind.strip()) for kind in _UNCHANGED.split(",")},
    **{
        f"response.{kind}": partial(_new, f"likelihood.{kind}")
        for kind in ("binary", "softmax", "hinge", "normal")
    },
    "encoder": partial(_new, "encoder", marks_unseen=()),
    "encoder.families": partial(_new, "encoder.families", guessed=()),
    "predictor.program": partial(_new, "predictor.program", codes=None),
    "model.program": partial(_new, "model.program", codes=None, counts=None),
    "basis": _basis,
    "basis.kernel": lambda **fields: _Kernel(_new("basis.kernel", **fields)),
    "posterior": _posterior,
    "predictor.linear": partial(_scores, "predictor.linear"),
    "predictor.scores": partial(_scores, "predictor.scores"),
    "model.linear": partial(_model, "model.linear"),
    "model.regression": partial(_model, "model.regression"),
    "model.support": lambda response, **fields: _new(
        "model.support", likelihood=response, **fields
    ),
    "priors": lambda rest, **fields: _new("priors", default=rest, **fields),
    "priors.by column": lambda which, **fields: _new("priors.by column", family=which, **fields),
}
