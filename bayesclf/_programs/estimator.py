"""A user's own NumPyro program as a classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, generator
from bayesclf._core.problem import Traits
from bayesclf._core.results import Check, Diagnostics
from bayesclf._programs.hierarchy import group_scales
from bayesclf._programs.model import TRAITS, UserModel
from bayesclf._programs.predictor import CODES, UserPredictor
from bayesclf._progress import shows_progress
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import (
    class_ranks,
    declared_order,
    warn_if_not_counts,
    warn_if_redeclared,
)
from bayesclf._tables.sampling import shuffled_rows
from bayesclf._tables.table import read_table
from bayesclf._types import RandomState, TableLike, Target, Weights
from bayesclf._workflow.classifier import Classifier, Labelled
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.simulation import simulate_prior
from bayesclf._workflow.training import Training, fit, with_notes
from bayesclf.errors import DataWarning, InferenceWarning, _listing, _warn
from bayesclf.inference import InferenceArgument

_JOINT_MODE = (
    "A joint mode does not estimate a group sd, and {} is one. The effects must be integrated out: "
    "use inference='mcmc', or LogisticRegression with a formula such as 'y ~ x + (1 | group)'."
)


class NumPyroClassifier(Classifier):
    """Any NumPyro program for labels, under any engine but "exact".

    Parameters
    ----------
    model : a function ``(X, y=None)`` whose site "y" is Bernoulli or Categorical, with a value per
        row. It gets ``X`` as a float64 matrix, with indicators for text columns, and ``y`` as
        indices into ``classes_``, or into the declared order of an ordered categorical. At
        prediction ``y`` is None. Its latent sites must be continuous, and a row's answer must not
        depend on the other rows.
    inference : "auto" is MCMC.
    random_state, keep_data : as for ``LogisticRegression``.

    Examples
    --------
    >>> import numpyro, numpyro.distributions as dist
    >>> def slope_only(X, y=None):
    ...     slope = numpyro.sample("slope", dist.Normal(0, 1))
    ...     numpyro.sample("y", dist.Bernoulli(logits=slope * X[:, 0]), obs=y)
    >>> model = NumPyroClassifier(slope_only, inference="map")
    >>> model.fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict_proba([[2]]).round(3)
    array([[0.118, 0.882]])
    """

    diagnostics_: Diagnostics

    def __init__(
        self,
        model: Callable[..., object],
        *,
        inference: InferenceArgument = "auto",
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.model = model
        self.inference = inference
        self.random_state = random_state
        self.keep_data = keep_data

    def _traits(self) -> Traits:
        return TRAITS

    @shows_progress
    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        if not callable(self.model):
            raise ValueError(f"model must be a function (X, y=None); got {self.model!r}.")
        engine, rng = self._engine(), generator(self.random_state)
        data = Labelled.read(X, y, sample_weight)
        encoder = Encoder.learn(data.table, data.weights, None, "error")
        matrix = as_dense(encoder.transform(data.table))
        if huge := _huge_column(matrix, encoder):
            _warn(huge, DataWarning)
        warn_if_not_counts(data.weights)
        if (order := declared_order(y)) is None:
            warn_if_redeclared(y, data.classes)
        codes = None if order is None else class_ranks(data.classes, order)
        model = UserModel.of(self.model, matrix, data.y, len(data.classes), codes)
        predictor, training = fit(model, engine, matrix, data.y, data.weights, rng)
        assert isinstance(predictor, UserPredictor)
        predictor.verify(matrix)
        if huge and not engine._is_point and _is_saturated(predictor, matrix):
            raise ValueError(f"Every drawn probability is exactly 0 or 1. {huge}")
        if engine._is_point and (scales := group_scales(training.problem().program())):
            _warn(note := _JOINT_MODE.format(_listing(scales)), InferenceWarning)
            predictor = with_notes(predictor, (note,))
        seen = data.seen(*encoder.columns_read())
        return self._adopt(predictor, training, **data.attributes(), _encoder=encoder, _seen=seen)

    def check(self) -> Check:
        """Whether this fit can be relied on: ``ok``, a plain ``message``, and ``pareto_k``."""
        found, start = super().check(), _JOINT_MODE.partition("{")[0]
        doubts = [note for note in self.diagnostics_.notes if note.startswith(start)]
        return Check(False, doubts[0]) if doubts else found

    def _program(self) -> UserPredictor:
        predictor = self._fitted()
        predictor = predictor.inner if isinstance(predictor, Reweighted) else predictor
        assert isinstance(predictor, UserPredictor)
        return predictor

    def _against(self) -> int:
        codes = self._program().codes
        return 0 if codes is None else int(codes.argmin())

    def _subject(self, reference: int | None) -> list[str]:
        if (codes := self._program().codes) is None:
            return []
        order = _listing(self.classes_[np.argsort(codes)], 20)
        return [f"The program's codes follow the declared order: {order}."]

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        rows, kept = super()._observations(), self._training
        if rows is None or kept is None or (counts := _counts(kept)).min() == counts.max() == 1:
            return rows
        return kept.X[counts > 0], kept.y[counts > 0], (kept.weights * counts)[counts > 0]

    def _counted(self, training: Training) -> Array:
        return training.weights * _counts(training)

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        return list(self._encoder.names), self._encoder.labels(X)

    def numpyro_model(self) -> Callable[..., object]:
        """The generative program: ``model`` itself."""
        return self.model

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        table = read_table(X)
        encoder = Encoder.learn(table, np.ones(table.shape[0]), None, "error")
        return simulate_prior(
            partial(self.model, as_dense(encoder.transform(table))), draws, rng, {}, {}
        )

    def _matrix(self, X: Any) -> Array:
        matrix = as_dense(super()._matrix(X))
        if self._seen is None:
            return matrix
        ranges = self._seen.ranges
        for name, low, high in zip(ranges.columns, ranges.low, ranges.high, strict=True):
            values = matrix[:, j := self._encoder.names.index(name)]
            if low < 0 or low % 1 or high % 1 or np.any(values % 1):
                continue
            for row in {int(values.argmin()), int(values.argmax())}:
                is_new = not low <= values[row] <= high
                if (
                    is_new
                    and (code := self._program().wrapped_code(matrix[row], j, low, high))
                    is not None
                ):
                    raise ValueError(
                        f"Column {name!r} is {values[row]:g} at row {row}, which the model would take "
                        f"for {code:g}, as it indexes an array out of range. {CODES}"
                    )
        return matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _counts(training: Training) -> Array:
    assert isinstance(training.model, UserModel)
    return np.ones(len(training.y)) if training.model.counts is None else training.model.counts


def _huge_column(matrix: Array, encoder: Encoder) -> str | None:
    """Built-in models are fitted in well-scaled coordinates, but a program gets the user's own."""
    sizes = np.abs(matrix).max(axis=0, initial=0)
    if not sizes.max(initial=0) > 1e20:
        return None
    return (
        f"Column {encoder.names[sizes.argmax()]!r} reaches {sizes.max():.0e}, and no engine can "
        "cope unless the program scales it. Rescale any very large column."
    )


def _is_saturated(predictor: UserPredictor, matrix: Array) -> bool:
    return bool(
        np.isin(np.exp(predictor.sampler(20)(matrix[shuffled_rows(matrix)[:100]])), (0, 1)).all()
    )
