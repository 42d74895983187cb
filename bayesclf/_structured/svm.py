"""The structured SVM."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bayesclf._base import Array, check_number
from bayesclf._core.results import Diagnostics
from bayesclf._progress import shows_progress
from bayesclf._tables.labels import read_weights, warn_if_not_counts, warn_if_reordered
from bayesclf._types import RandomState, TableLike, Weights
from bayesclf._workflow.estimator import Fitted
from bayesclf.errors import _warn
from bayesclf.structures import Multiclass, Structure


class StructuredSVM(Fitted):
    """Minimises ½|w|² + C Σ_i max_y [Δ(y_i, y) + f(x_i, y) - f(x_i, y_i)], with f = w·φ(x, y).

    It predicts argmax_y f(x, y).

    Parameters
    ----------
    structure : an object of ``bayesclf.structures``, which supplies φ, Δ and the argmax.
    C : the cost of a margin violation.
    tol : the relative duality gap at which to stop.
    max_iter : the most passes of the argmax over the training set.
    random_state, keep_data : have no effect, as the fit is deterministic and keeps no rows.

    Attributes
    ----------
    coef_ : w.
    structure_ : the structure, with the labels that it learned.

    Examples
    --------
    >>> from bayesclf.structures import Chain
    >>> X, y = [[[1, 0], [0, 1]], [[0, 1], [0, 1], [1, 0]]], ["ab", "bba"]
    >>> "".join(StructuredSVM(Chain()).fit(X, y).predict(X)[1])
    'bba'
    """

    def __init__(
        self,
        structure: Structure,
        *,
        C: float = 1.0,
        tol: float = 1e-3,
        max_iter: int = 1000,
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.structure = structure
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.keep_data = keep_data

    @shows_progress
    def fit(self, X: TableLike, y: Iterable[object], sample_weight: Weights = None) -> Self:
        """Fit to inputs ``X`` and outputs ``y``, in the forms that the structure takes."""
        from bayesclf._numerics.planes import rounds

        if not isinstance(self.structure, Structure):
            raise ValueError(
                f"structure must be an object of bayesclf.structures; got {self.structure!r}."
            )
        check_number("C", self.C, above=0)
        check_number("tol", self.tol, at_least=0)
        check_number("max_iter", self.max_iter, at_least=1, whole=True)
        structure = clone(self.structure)
        inputs, truths = structure.inputs(X), structure.outputs(y)
        if len(inputs) != len(truths) or not len(inputs):
            raise ValueError(
                f"X has {len(inputs):,} examples and y has {len(truths):,}. Give one for each."
            )
        weights = read_weights(sample_weight, len(inputs))
        warn_if_reordered(X, y, "y")
        warn_if_not_counts(weights)
        structure, kept = structure.prepare(inputs, truths), np.flatnonzero(weights)

        def oracle(w: Array, i: int) -> tuple[float, Array]:
            x, truth = inputs[kept[i]], truths[kept[i]]
            rival = structure.argmax(w, x, truth)
            plane = np.subtract(
                structure.features(x, truth), structure.features(x, rival), dtype=float
            )
            return float(structure.loss(truth, rival)), plane

        size = len(structure.features(inputs[0], truths[0]))
        history, best = [np.inf], np.zeros(size)
        for w, primal, dual in islice(
            rounds(oracle, self.C * weights[kept], size), self.max_iter + 1
        ):
            best = w if primal < history[-1] else best
            history.append(min(primal, history[-1]))
            if (gap := max(history[-1] - dual, 0.0) / max(history[-1], 1e-300)) <= self.tol:
                break
        notes = []
        if gap > self.tol:
            notes.append(
                f"The duality gap is still {gap:.2g}. Raise max_iter, lower C, or scale the columns."
            )
            _warn(notes[0], ConvergenceWarning)
        found = Diagnostics(
            "map",
            "pairwise frank-wolfe",
            not notes,
            len(history) - 2,
            history[-1],
            np.array(history[1:]),
            gap,
            notes=tuple(notes),
        )
        return self._become(coef_=best, structure_=structure, diagnostics_=found, _predictor=best)

    def predict(self, X: TableLike) -> list[object] | Array:
        """The best output for each input: a list, or for ``Multiclass`` an array."""
        w = self._fitted()
        found = [self.structure_.argmax(w, x) for x in self.structure_.inputs(X)]
        return np.array(found) if isinstance(self.structure_, Multiclass) else found

    def score(self, X: TableLike, y: Iterable[object]) -> float:
        """The structure's ``accuracy``: the share of steps for a chain, else of whole outputs."""
        found = self.predict(X)
        return self.structure_.accuracy(self.structure_.outputs(y), list(found))

    structure_: Structure
