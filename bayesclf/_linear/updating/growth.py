"""A linear model with more columns, and what is known of its weights carried over to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, sparse

from bayesclf._base import Array, Matrix
from bayesclf._linear.basis import Basis
from bayesclf._linear.fitting.fit import Columns
from bayesclf._linear.models.coordinates import well_scaled
from bayesclf._linear.models.data import InMemory
from bayesclf._linear.models.model import Model
from bayesclf._linear.terms.factor import Levels, TwoLevels
from bayesclf._linear.updating.belief import Belief, n_gaps
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.aliasing import Sums
from bayesclf._tables.formula.coding import Block
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.formula.orthogonal import Recoding
from bayesclf._tables.moments import Moments

Encoders = Encoder | FormulaEncoder


def _continued_columns(old: Model, columns: Columns, blocks: Sequence[Block]) -> Columns:
    """A formula's. New levels change what its columns contain, and so how they are recoded.

    The old columns stay as they were if there are no new ones, or if these rows are too few to show
    what one of them contains.
    """
    if (known := old.terms.recoding) is None:
        return columns
    size, places = len(columns.names), {name: j for j, name in enumerate(columns.names)}
    at = [places[name] for name in old.encoded]
    identity = sparse.eye_array(size, format="csr")
    new = columns.terms.recoding or Recoding(
        identity, np.ones(size), np.full(size, known.tied.all())
    )
    before = identity[:, at] @ known.matrix @ identity[at]
    was_plain, is_plain = ((own != 0).sum(axis=0) <= 1 for own in (before, new.matrix))
    is_new, matrix = ~np.isin(np.arange(size), at), new.matrix
    has_numbers = [bool(block.numbers) for block in blocks for _ in block.names]
    if not is_new.any() or np.any(is_plain & ~was_plain & has_numbers):
        matrix = before + new.matrix * is_new
    terms = replace(columns.terms, recoding=replace(new, matrix=sparse.csr_array(matrix)))
    return replace(columns, spec=old.spec, terms=terms)


@dataclass(frozen=True)
class Growth:
    """From the ``old`` model to one of these ``columns``, whose encoded rows have this ``width``.

    In the old rows a new column is zero, unless it ``repeated`` old ones there.
    """

    old: Model
    old_width: int
    columns: Columns
    width: int
    repeated: Sums

    @classmethod
    def of(
        cls, old: Model, known: Encoders, encoder: Encoders, columns: Columns, width: int
    ) -> Self:
        """The ``known`` encoder is the old model's."""
        if isinstance(known, Encoder):
            return cls(old, len(known.names) + len(known.marks_unseen), columns, width, {})
        assert isinstance(encoder, FormulaEncoder)
        columns = _continued_columns(old, columns, encoder.terms)
        return cls(old, len(known.names), columns, width, known.repeated or {})

    def __call__(self, belief: Belief, X: Matrix, y: Array, weights: Array) -> tuple[Model, Belief]:
        """The new model, and the ``belief`` about it before the rows ``X``."""
        if self._changes_nothing(X, weights):
            return self.old, belief
        return (new := self._model(X, y, weights)), self._carried(belief, new)

    def _changes_nothing(self, X: Matrix, weights: Array) -> bool:
        old, new = self.old, self.columns
        has_same_terms = new.names == old.encoded and len(new.terms.parts) == len(old.terms.parts)
        if not has_same_terms or old.basis.lift is not None:
            return False
        if not (ignored := old.basis.ignored & (old.terms.origin() == 0)).any():
            return True
        moments = Moments.of(old.terms.columns(X)[:, ignored], weights)
        return not np.any(moments.sd) and np.array_equal(moments.mean, old.basis.center[ignored])

    def _center(self) -> Array:
        """The old rows' mean, as an encoded row of the old model."""
        center = (self.old.basis.lift or self.old.basis).center
        means = self.old.terms.features_of(center)
        return np.pad(means, (0, self.old_width - len(means)))

    def _recoded(self, rows: Array) -> Array:
        places = {name: j for j, name in enumerate(self.columns.names)}
        found = np.zeros((len(rows), self.width))
        found[:, [places[name] for name in self.old.encoded]] = rows[:, : len(self.old.encoded)]
        for name in self.repeated.keys() & places.keys():
            for part, multiple in self.repeated[name].items():
                found[:, places[name]] += multiple * (
                    found[:, places[part]] if part in places else 1
                )
        return found

    def _model(self, X: Matrix, y: Array, weights: Array) -> Model:
        """A weight keeps its prior. A new one gets its factor's, or is scaled by the rows ``X``."""
        old, spec, terms, names = self.old, self.old.spec, self.columns.terms, self.columns.names
        center = terms.columns(self._recoded(self._center()[None]))
        # A column that is constant in these rows may still differ from its old value.
        moments = InMemory.of(terms, X, y, weights).moments.merged(
            Moments.of(center, weights.sum(keepdims=True))
        )
        fresh = Model.of(terms, old.likelihood, spec, names, moments, self.columns.shared_unit)
        if old.learns_scale:
            fresh = fresh.with_scales(old.scales.common, fresh.scales.multipliers)
        scale, loc, ignored = fresh.prior.scale.copy(), fresh.prior.loc.copy(), fresh.basis.ignored
        known = self._known_priors()
        for term, at in terms:
            own = term.weight_names(names)
            default = known.get(term.unseen_name) if isinstance(term, Levels) else None
            for j, name in enumerate(own, at.start):
                if found := known.get(name, default):
                    (loc[j], scale[j]), ignored[j] = found, False
        prior = replace(fresh.prior, loc=loc, scale=scale, shared=self._shared())
        moments = replace(moments, mean=center[0])
        basis, working = well_scaled(prior, moments, old.basis.intercept, ignored)
        anchor = center[0] if spec.intercept and spec.intercept.standardize else terms.origin()
        return replace(
            fresh,
            prior=prior,
            basis=basis,
            working=working,
            anchor=anchor,
            uses_prior=old.uses_prior,
        )

    def _shared(self) -> Array | None:
        """The old prior's directions, in which a new weight has no part."""
        old, names = self.old, self.columns.terms.weight_names(self.columns.names)
        if old.prior.shared is None:
            return None
        known = dict(zip(old.terms.weight_names(old.encoded), old.prior.shared, strict=True))
        return np.array([known.get(name, 0 * old.prior.shared[0]) for name in names])

    def _known_priors(self) -> dict[str, tuple[float, float]]:
        """The old weights' ``(loc, scale)`` by name. Two levels that gain a third split theirs."""
        old, parts = self.old, self.columns.terms.parts
        grown = {term.unseen_name for term in parts if isinstance(term, Levels)}
        names, scale = old.terms.weight_names(old.encoded), old.prior.scale.copy()
        for term, at in old.terms:
            if isinstance(term, TwoLevels) and term.unseen_name in grown:
                scale[at] = scale[at.start] / np.sqrt(2)
        return {
            names[j]: (old.prior.loc[j], scale[j]) for j in np.flatnonzero(~old.basis.ignored)
        } | {
            names[at.stop - 1]: (0.0, scale[at.stop - 1])
            for term, at in old.terms
            if isinstance(term, Levels | TwoLevels)
        }

    def _carried(self, belief: Belief, new: Model) -> Belief:
        """The new prior, times what the old rows said. They spoke only of their own scores, so any
        old weights that give those rows the new weights' scores will do to look that up."""
        old, center, lift = self.old, self._center(), self.old.basis.lift
        flat = old.basis
        if lift is not None:
            flat = Basis(lift.center, old.prior.scale * ~old.basis.ignored, old.basis.intercept)
        steps = np.eye(len(old.encoded), self.old_width) * np.maximum(np.abs(center), 1.0)
        if old.terms.recoding is not None:  # so that each step moves one recoded column
            steps = steps @ np.linalg.inv(old.terms.recoding.matrix.toarray())

        def probed(model: Model, basis: Basis, rows: Array) -> Array:
            """The design at the centre, and its change with each step."""
            columns = model.terms.columns(rows)
            moves = columns[1:] - columns[0]
            moves *= np.abs(moves) > 1e-9  # rounding error, beside steps of 1 or more
            return np.vstack(
                [basis.design(columns[:1])[0].dense(), basis.design(moves, True)[0].dense()]
            )

        rows = np.vstack([center, center + steps])
        changes, targets = probed(old, flat, rows), probed(new, new.basis, self._recoded(rows))
        sizes = np.linalg.norm(changes, axis=1, keepdims=True)
        sizes[sizes == 0] = np.inf  # a column that was constant
        matrix = np.linalg.lstsq(changes / sizes, targets / sizes)[0]
        if lift is not None:
            matrix = old.basis.restated(matrix.ravel(), flat).reshape(-1, matrix.shape[1])
        said = belief - Belief.of_prior(old)
        matrix = np.kron(matrix, np.eye(old.likelihood.n_scores))
        return Belief.of_prior(new) + said.through(linalg.block_diag(matrix, np.eye(n_gaps(old))))
