"""Whether the data pin down the coefficients that have no prior."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesclf._base import Array
from bayesclf._core.density import Defects
from bayesclf._core.factor import MOST_DENSE
from bayesclf._linear.factors.plan import Plan
from bayesclf._linear.likelihoods.binary import Binary
from bayesclf._linear.likelihoods.joint import Softmax
from bayesclf._linear.likelihoods.ordinal import Ordinal
from bayesclf._linear.rows.energy import Linear
from bayesclf._linear.rows.rows import Rows
from bayesclf._numerics.linalg import flat_directions
from bayesclf._numerics.separation import separated_rows, sparsest_direction
from bayesclf._tables.design import Design
from bayesclf._tables.partitions import refuse
from bayesclf.errors import _listing
from bayesclf.losses import Logistic

_MOST_PROGRAM_CELLS = 400_000


def find_defects(linear: Linear, mode: Array | None = None) -> Defects:
    """Look for separation and dependent columns. ``mode``, if converged, saves a fit."""
    if isinstance(linear.likelihood, Ordinal):
        return _ordinal_defects(linear, linear.likelihood)
    flat = np.flatnonzero(linear.precision == 0)
    if len(flat) <= (linear.has_intercept and linear.precision[-1] == 0):
        return Defects()  # two classes always pin down an intercept
    if len(flat) < len(linear.precision):
        if not linear.is_local:
            raise refuse("Checking a flat prior on only some columns")
        linear, mode = _flat_part(linear, flat), None
    names, separation = np.array(linear.names()), None
    dependence, n_dependent = find_dependence(linear)
    if (likelihood := linear.likelihood).has_margins and likelihood.loss.falling:
        if not likelihood.loss.likelihood:  # separation is a fact of the data, so any loss shows it
            k, m = likelihood.n_classes, likelihood.n_scores
            stand_in = Binary(Logistic()) if m == 1 else Softmax(Logistic(), k, m)
            linear, mode = replace(linear, likelihood=stand_in), None
        culprits = _named(linear, _one_class_columns(linear)) if linear.size > MOST_DENSE else None
        if culprits is None:
            mode = Plan.of(linear).minimum().x if mode is None else mode
            culprits = _separating_columns(linear, mode, n_dependent)
        if culprits is not None:
            culprits = culprits[names[culprits] != ""]  # cutpoints, which only follow the columns
            separation = (
                f"The classes are separated, wholly or in part, by {_listing(names[culprits])}, so "
                "the maximum likelihood coefficients are infinite. Use a proper prior with "
                "inference='map' or 'auto', or prior=Jeffreys() for Firth's estimate."
            )
    return Defects(separation, dependence)


def _ordinal_defects(linear: Linear, likelihood: Ordinal) -> Defects:
    """Each row asks its score to lie above one cutpoint and below the next: two binary rows."""
    rows = linear.rows
    assert linear.anchor is not None
    if linear.precision[:-1].all():
        return Defects()
    rank, count = likelihood.ranks[rows.y], likelihood.n_classes - 1
    above, below = np.flatnonzero(rank > 0), np.flatnonzero(rank < count)
    source, cutpoint = np.append(above, below), np.append(rank[above] - 1, rank[below])
    Z = rows.design.dense()[source]
    design = Design(np.hstack([Z[:, :-1], np.eye(count)[cutpoint, 1:], Z[:, -1:]]))
    stacked = Rows(design, 1 * (np.arange(len(source)) < len(above)), rows.weights[source])
    places, names = [-1] * (count - 1), linear.names()
    precision = np.insert(linear.precision, places, linear.precision[-1])
    names[-1:-1] = [""] * (count - 1)
    anchor = np.insert(linear.anchor, places, 0.0)
    binary = Linear(stacked, Binary(Logistic()), precision, 0 * precision, anchor, lambda: names)
    return find_defects(binary)


def find_dependence(linear: Linear) -> tuple[str | None, int]:
    """A sentence if the columns are dependent, and how many directions are known to be flat."""
    names, rows, found, count = np.array(linear.names()), linear.rows, None, 0
    if len(names) <= MOST_DENSE:
        null = flat_directions(rows.total(lambda block: block.design.gram(block.weights)))
        if count := null.shape[1]:
            involved = names[np.abs(null).max(axis=1) > 1e-4]
            found = f"The columns {_listing(involved)} are constant or linearly dependent"
    if linear.is_local and len(names) > len(rows.y):
        found = f"There are more coefficients ({len(names):,}) than rows ({len(rows.y):,})"
    remedy = ", so their coefficients are not determined. Drop some, or use a Normal prior."
    return found and found + remedy, count


def _flat_part(linear: Linear, flat: Array) -> Linear:
    """The problem in the directions that cost the prior nothing."""
    design, anchor = linear.rows.design.columns(flat), linear.anchor
    if anchor is not None and linear.precision[-1] > 0:  # then anchor · θ must stay as it is
        matrix, shift = design.matrix, design.shift
        moved = (matrix - anchor[flat], None) if shift is None else (matrix, shift - anchor[flat])
        design, anchor = Design(*moved), None
    names, zeros = [linear.names()[j] for j in flat], np.zeros(len(flat))
    rows = replace(linear.rows, design=design)
    anchor = None if anchor is None else anchor[flat]
    return Linear(rows, linear.likelihood, zeros, zeros, anchor, lambda: names)


def _separating_columns(linear: Linear, mode: Array, n_dependent: int) -> Array | None:
    """Indices of the columns whose coefficients run away, or None if the maximum is finite."""
    (q, m), rows = linear.shape, linear.rows

    def mistakes(block: Rows) -> Array:
        scores = linear.scores(mode, block.without_offset())
        return np.asarray(np.sum(linear.likelihood.margins(block.y, scores) <= 0))

    complete = not rows.total(mistakes)
    least_weight = min(1.0, rows.weights.mean() if linear.is_local else rows.total_weight)
    suspects = np.abs(mode) * complete
    if linear.size <= MOST_DENSE and not complete:
        # Along a separating direction the curvature vanishes with the gradient.
        values, vectors = np.linalg.eigh(linear.hessian(mode) / least_weight)
        if np.sum(values < 1e-5) <= n_dependent * m:
            return None
        if np.sum(values < 1e-8) > n_dependent * m:
            suspects = np.abs(vectors[:, values < 1e-8] @ (mode @ vectors[:, values < 1e-8]))
    if (
        linear.is_local
        and len(rows.y) * (linear.likelihood.n_classes - 1) * m * q <= _MOST_PROGRAM_CELLS
    ):
        leads = linear.likelihood.margin_maps(rows.y)
        margins = np.einsum("nj,nrm->nrjm", rows.design.dense(), leads).reshape(-1, linear.size)
        suspects = _by_program(sparse.csr_array(margins), linear, suspects, complete)
    return _named(linear, suspects.reshape(q, m).max(axis=1))


def _named(linear: Linear, strength: Array) -> Array | None:
    """The columns that have any strength, strongest first, and never the intercept."""
    if linear.has_intercept:
        strength[-1] = 0.0
    order = np.argsort(-strength, kind="stable")
    return order[strength[order] > 1e-6 * strength.max()] if strength.any() else None


def _by_program(margins: sparse.csr_array, linear: Linear, guess: Array, complete: bool) -> Array:
    separated = np.ones(margins.shape[0], dtype=bool) if complete else separated_rows(margins)
    if separated is None:
        return guess
    cost = np.ones(linear.shape)
    cost[-1] = linear.anchor is None
    direction = sparsest_direction(margins, separated, cost.ravel())
    return guess if direction is None else np.abs(direction)


def _one_class_columns(linear: Linear) -> Array:
    """Columns of one sign that some class never has: the separation common in sparse data."""
    matrix, y = linear.rows.design.matrix, linear.rows.y
    classes = 1.0 * (y == np.arange(linear.likelihood.n_classes)[:, None])
    size, total = classes @ abs(matrix), classes @ matrix
    one_sign = np.isclose(np.abs(total.sum(axis=0)), size.sum(axis=0))
    return 1.0 * (one_sign & (size.min(axis=0) == 0) & (size.max(axis=0) > 0))
