"""The default prior's guard against confounding.

Shrinking a confounder's effect moves it onto the column of interest. So each column has one more
direction in the prior: that column as the other columns predict it. For a factor that is each level's
mean of the column (Mundlak's device), and in general it is a linear propensity score.
"""

from dataclasses import replace

import numpy as np

from bayesclf._base import Array
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.normal import Continuous
from bayesclf._linear.models.model import Model, term_units
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._tables.moments import Moments
from bayesclf.priors import TermScales

_SHARE = 0.3  # of a column's prior variance
_MOST_GUARDED = 1000
_RIDGE = 4.0  # in rows


def with_directions(model: Model, rows: Rows, moments: Moments, shared_unit: bool) -> Model:
    """At their prior's typical size, or as a ``TermScales`` states them."""
    basis, stated, is_default = model.basis, model.spec.default, model.working.family == 0
    units = term_units(model.terms, moments, basis.intercept, shared_unit) * basis.multiplier
    blocks = [at.start + own for term, at in model.terms for own in term.guarded()]
    blocks = [kept for block in blocks if len(kept := block[(units * moments.sd)[block] > 0])]
    wholes = [at for term, at in model.terms if term.has_common_part]
    if not (blocks or wholes) or not is_default.any():
        return model
    guarded = np.concatenate([*blocks, np.array([at.start for at in wholes], dtype=int)])
    if isinstance(stated, TermScales):
        names = np.array(model.terms.weight_names(model.encoded), dtype=object)[guarded]
        common, typical, sizes = stated.scale, 0.0, stated._directions_of(names.tolist())
    else:
        # A regression on nearly as many columns as rows predicts nothing, so the guard fades.
        fading = max(1 - len(guarded) / min(rows.total_weight, _MOST_GUARDED), 0.0)
        common, typical = model.scales.common, float(np.sqrt(_SHARE * fading))
        sizes = np.full(len(guarded), typical)
    if not sizes.any():
        return model
    units = np.where(units > 0, units, 1.0)
    slopes = np.zeros((len(units), len(guarded)))
    if count := len(guarded) - len(wholes):
        slopes[:, :count] = _regressions(rows, units, blocks, basis.intercept) * is_default[:, None]
    for k, at in enumerate(wholes, count):  # as large as any one of its weights
        slopes[at, k] = units[at.start] / units[at] / np.sqrt(_SHARE)
    if not (used := (sizes > 0) & slopes.any(axis=0)).any():
        return model
    shared = slopes[:, used] * (common * sizes[used] / units[guarded[used]])
    return replace(
        model,
        scales=replace(
            model.scales, guarded=guarded[used], directions=sizes[used], typical_direction=typical
        ),
        prior=replace(model.prior, shared=shared * basis.multiplier[:, None]),
        working=replace(model.working, shared=shared),
    )


def _regressions(rows: Rows, units: Array, blocks: list[Array], intercept: bool) -> Array:
    """(columns, guarded ones): the slopes of each on all the columns outside its block."""
    precision = np.append(_RIDGE * units**2, np.zeros(int(intercept)))
    anchor = np.eye(1, len(precision), len(units))[0] if intercept else None
    linear = Linear(rows, Continuous(), precision, 0 * precision, anchor, list)
    guarded = np.concatenate(blocks)
    picked = np.zeros((linear.size, len(guarded)))
    picked[guarded, np.arange(len(guarded))] = 1.0
    slopes = -Plan.of(linear).factor_at(linear.start()).solve(picked)[: len(units)]
    start = 0
    for block in blocks:
        own = slopes[:, start : (start := start + len(block))]
        own[:] = own / -own[block] if len(block) == 1 else own @ np.linalg.inv(-own[block])
        own[block] = 0.0
    return slopes
