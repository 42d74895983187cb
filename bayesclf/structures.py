"""Output spaces for ``StructuredSVM``: joint features, a loss, and an argmax.

None of the built-in structures has an intercept. Add a constant column for one.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from bayesclf._base import Array, Configured, check_number
from bayesclf._tables.blocks import as_dense, check_classes
from bayesclf._tables.items import Inputs
from bayesclf._tables.table import read_table
from bayesclf._types import Costs, Label, TableLike
from bayesclf.errors import _listing

__all__ = ["Chain", "MultiLabel", "Multiclass", "Structure"]

Input = TypeVar("Input")
Output = TypeVar("Output")
Steps = Sequence[Label] | Array  # a label for each step


class Structure(Configured, Generic[Input, Output]):
    """A subclass writes ``features``, ``loss`` and ``argmax``, for one input x and output y."""

    def prepare(self, X: Sequence[Input] | Array, y: Sequence[Output]) -> Self:
        """Learn what the others need, such as the labels. It is called on a copy, in ``fit``."""
        return self

    def inputs(self, X: Any) -> Sequence[Input] | Array:
        """The user's ``X`` as a sequence of checked inputs."""
        return list(X)

    def outputs(self, y: Any) -> Sequence[Output]:
        """The user's ``y`` as a sequence of outputs."""
        return list(y)

    def features(self, x: Input, y: Output) -> Array:
        """The vector φ(x, y). An output's score is w · φ(x, y)."""
        raise NotImplementedError

    def loss(self, truth: Output, y: Output) -> float:
        """Δ(truth, y), which is non-negative, and zero for the truth."""
        raise NotImplementedError

    def argmax(self, w: Array, x: Input, truth: Output | None = None) -> Output:
        """The y of highest score; given ``truth``, of highest score plus Δ(truth, y)."""
        raise NotImplementedError

    def accuracy(self, truths: Sequence[Output], found: Sequence[Output]) -> float:
        """The share of outputs that have no loss."""
        return float(np.mean([self.loss(a, b) == 0 for a, b in zip(truths, found, strict=True)]))


class _Labelled(Structure[Array, Output]):
    """A row of weights for each label, in the order of ``labels_``."""

    labels_: list[Any]
    n_features_: int

    def _learn(self, labels: Any, n_features: int) -> Self:
        found = {getattr(label, "item", lambda label=label: label)() for label in labels}
        if any(label is None or label != label for label in found):
            raise ValueError("y has a missing label (None or NaN).")
        self.labels_, self.n_features_ = sorted(found, key=lambda v: (str(type(v)), v)), n_features
        what = f"A structure of {len(found):,} labels and {n_features:,} features"
        check_classes(4 * len(found) * (len(found) + n_features), what)
        return self

    def _codes(self, labels: Any) -> list[int]:
        return [self.labels_.index(label) for label in labels]

    def _unary(self, w: Array, x: Array) -> Array:
        return x @ w[: len(self.labels_) * self.n_features_].reshape(-1, self.n_features_).T

    def inputs(self, X: TableLike) -> Sequence[Array] | Array:
        if not hasattr(self, "inputs_"):
            self.inputs_ = Inputs.learn(read_table(X))
        return as_dense(self.inputs_.read(X))


class Multiclass(_Labelled[Label]):
    """One label per row. With the default costs it is the joint SVM without intercepts.

    ``costs`` is a dict by ``(true label, predicted label)``, or a matrix in the order of the sorted
    labels. A mistake that it leaves out costs 1.
    """

    def __init__(self, costs: Costs | ArrayLike | None = None) -> None:
        self.costs = costs

    def prepare(self, X: Sequence[Array] | Array, y: Sequence[Label]) -> Self:
        k = len(self._learn(y, np.shape(X)[1]).labels_)
        self.costs_ = 1 - np.eye(k)
        if isinstance(self.costs, Mapping):
            for pair, cost in self.costs.items():
                if not all(label in self.labels_ for label in pair):
                    raise ValueError(
                        f"costs names {pair!r}; the labels are {_listing(self.labels_)}."
                    )
                check_number(f"costs[{pair!r}]", cost)
                self.costs_[tuple(self._codes(pair))] = cost
        elif self.costs is not None:
            self.costs_ = np.array(self.costs, dtype=float)
        if (
            self.costs_.shape != (k, k)
            or np.diag(self.costs_).any()
            or not np.all(self.costs_ >= 0)
        ):
            raise ValueError(
                f"costs must be {k} by {k}, non-negative, and zero for a right answer."
            )
        return self

    def features(self, x: Array, y: Label) -> Array:
        joint = np.zeros((len(self.labels_), len(x)))
        joint[self.labels_.index(y)] = x
        return joint.ravel()

    def loss(self, truth: Label, y: Label) -> float:
        return self.costs_[tuple(self._codes([truth, y]))]

    def argmax(self, w: Array, x: Array, truth: Label | None = None) -> Label:
        extra = 0 if truth is None else self.costs_[self.labels_.index(truth)]
        return self.labels_[np.argmax(self._unary(w, x) + extra)]

    def accuracy(self, truths: Sequence[Label], found: Sequence[Label]) -> float:
        return float(np.mean([a == b for a, b in zip(truths, found, strict=True)]))


class MultiLabel(_Labelled[set[Label]]):
    """A set of labels per row, each scored on its own, under the Hamming loss.

    ``y`` is a sequence of sets. A 0/1 matrix stands for the sets of its columns' positions.
    """

    def outputs(self, y: Any) -> list[set[Label]]:
        rows_repeat = isinstance(y, list) and any(
            isinstance(row, list) and len(set(row)) < len(row) for row in y
        )
        if rows_repeat or len(getattr(y, "shape", ())) == 2:
            matrix = np.asarray(as_dense(y))
            if not np.isin(matrix, (0, 1)).all():
                raise ValueError("As a matrix, y must hold only 0 and 1. Otherwise pass sets.")
            return [set(np.flatnonzero(row).tolist()) for row in matrix]
        if any(isinstance(labels, str) or not hasattr(labels, "__iter__") for labels in y):
            raise ValueError("Each y of MultiLabel must be a set of labels, such as {'news'}.")
        return [set(labels) for labels in y]

    def prepare(self, X: Sequence[Array] | Array, y: Sequence[set[Label]]) -> Self:
        return self._learn(set().union(*y), np.shape(X)[1])

    def _signs(self, labels: set[Label]) -> Array:
        return np.array([1.0 if label in labels else -1.0 for label in self.labels_])

    def features(self, x: Array, y: set[Label]) -> Array:
        return np.outer(self._signs(y) > 0, x).ravel()

    def loss(self, truth: set[Label], y: set[Label]) -> float:
        return len(truth ^ y)

    def argmax(self, w: Array, x: Array, truth: set[Label] | None = None) -> set[Label]:
        gains = self._unary(w, x) - (0 if truth is None else self._signs(truth))
        return {label for label, gain in zip(self.labels_, gains, strict=True) if gain > 0}


class Chain(_Labelled[Steps]):
    """A label for each step of a sequence, under the Hamming loss, decoded by Viterbi.

    ``X`` is a list of (length, features) arrays, and ``y`` a list of label sequences. The weights
    are a row per label, then the (label, next label) transitions.
    """

    def inputs(self, X: Any) -> list[Array]:
        sequences = [np.asarray(as_dense(x), dtype=float) for x in X]
        width = getattr(self, "n_features_", None) or max(
            (x.shape[-1] for x in sequences if x.ndim), default=0
        )
        for k, x in enumerate(sequences):
            if x.size and (x.shape[1:] != (width,) or not np.isfinite(x).all()):
                raise ValueError(
                    f"Sequence {k} must be a finite (length, {width}) array; its shape is {x.shape}."
                )
        return [x.reshape(-1, width) for x in sequences]

    def outputs(self, y: Iterable[Iterable[Label]]) -> list[list[Label]]:
        return [list(labels) for labels in y]

    def prepare(self, X: Sequence[Array] | Array, y: Sequence[Steps]) -> Self:
        for k, (x, labels) in enumerate(zip(X, y, strict=True)):
            if len(x) != len(labels):
                raise ValueError(f"Sequence {k} has {len(x)} steps, but {len(labels)} labels.")
        return self._learn((label for labels in y for label in labels), X[0].shape[1])

    def features(self, x: Array, y: Steps) -> Array:
        steps = np.eye(len(self.labels_))[self._codes(y)]
        return np.concatenate([(steps.T @ x).ravel(), (steps[:-1].T @ steps[1:]).ravel()])

    def loss(self, truth: Steps, y: Steps) -> float:
        return sum(a != b for a, b in zip(truth, y, strict=True))

    def argmax(self, w: Array, x: Array, truth: Steps | None = None) -> Array:
        k, scores = len(self.labels_), self._unary(w, x)
        transitions = w[-k * k :].reshape(k, k)
        if truth is not None:
            scores[np.arange(len(x)), self._codes(truth)] -= 1
        for step in range(1, len(x)):
            scores[step] += (scores[step - 1][:, None] + transitions).max(axis=0)
        path: list[int] = []
        for row in scores[::-1]:
            path.append(int(np.argmax(row + (transitions[:, path[-1]] if path else 0))))
        return np.array([self.labels_[code] for code in path[::-1]])

    def accuracy(self, truths: Sequence[Steps], found: Sequence[Steps]) -> float:
        """The share of steps labelled right."""
        return 1 - sum(map(self.loss, truths, found)) / sum(map(len, truths))
