"""A user's own NumPyro program as a classifier."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.random import Generator
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._core.problem import Traits
from bayesclf._core.results import Check, Diagnostics
from bayesclf._programs.hierarchy import group_scales
from bayesclf._programs.inputs import Call, Inputs
from bayesclf._programs.model import TRAITS, UserModel
from bayesclf._programs.predictor import UserPredictor
from bayesclf._progress import shows_progress
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import (
    class_ranks,
    declared_order,
    warn_if_not_counts,
    warn_if_redeclared,
    warn_if_reordered,
)
from bayesclf._tables.sampling import shuffled_rows
from bayesclf._tables.table import Table, read_table
from bayesclf._types import ArvizData, RandomState, TableLike, Target, Unlabelled, Weights
from bayesclf._workflow.absent import absent_if
from bayesclf._workflow.built_in import BuiltIn
from bayesclf._workflow.classifier import Classifier, Labelled
from bayesclf._workflow.prevalence import Reweighted
from bayesclf._workflow.training import Training, fit, with_notes
from bayesclf.errors import DataWarning, InferenceWarning, UnsupportedError, _listing, _warn
from bayesclf.inference import InferenceArgument

_DISCRIMINATIVE = (
    "the program is discriminative: it observes no column at a site, so it has no p(x)."
)
_JOINT_MODE = (
    "A joint mode does not estimate a group sd, and {} is one. The effects must be integrated out: "
    "use inference='mcmc', or LogisticRegression with a formula such as 'y ~ x + (1 | group)'."
)


class NumPyroClassifier(Classifier):
    """Any NumPyro program for labels, under any engine but "exact".

    Parameters
    ----------
    model : a function ``(X, y=None)`` whose site "y" is Bernoulli or Categorical, with a value per
        row. ``y`` holds indices into ``classes_``, or into the declared order of an ordered
        categorical. Any other observed site or factor with a value per row is of x, and makes the
        program generative: it then predicts by Bayes' rule. A discrete latent site with a value
        per row is summed out. A row's answer must not depend on the other rows.
    inputs : "matrix" gives ``X`` as float64, with indicators for text columns. "columns" gives a
        dict of arrays by name, with factors as integer codes; a parameter ``levels`` then gets
        each factor's number of levels.
    model_kwargs : more arguments for ``model``.
    unlabelled : "use" lets rows whose label is None or NaN inform a generative program.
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
        inputs: Literal["matrix", "columns"] = "matrix",
        model_kwargs: Mapping[str, object] | None = None,
        unlabelled: Unlabelled = "error",
        inference: InferenceArgument = "auto",
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.model = model
        self.inputs = inputs
        self.model_kwargs = model_kwargs
        self.unlabelled = unlabelled
        self.inference = inference
        self.random_state = random_state
        self.keep_data = keep_data

    def _traits(self) -> Traits:
        return TRAITS

    @shows_progress
    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        engine, rng = self._engine(), generator(self.random_state)
        warn_if_reordered(X, y, "y")
        warn_if_reordered(X, sample_weight, "sample_weight")
        data = Labelled.read(self._table(X), y, sample_weight, unlabelled=self.unlabelled)
        inputs, call = self._call(data.table, data.weights)
        matrix = inputs.transform(data.table)
        if huge := _huge_column(matrix, inputs):
            _warn(huge, DataWarning)
        warn_if_not_counts(data.weights)
        if (order := declared_order(y)) is None:
            warn_if_redeclared(y, data.classes)
        codes = None if order is None else class_ranks(data.classes, order)
        model = UserModel.of(call, matrix, data.y, len(data.classes), codes)
        if self.unlabelled == "use" and not model.program.observed:
            raise UnsupportedError(
                f"Rows without a label say nothing here, as {_DISCRIMINATIVE} Drop those rows, or "
                "observe X at a site that depends on y."
            )
        predictor, training = fit(
            model, engine, matrix, data.y, data.weights, rng, notes=data.notes
        )
        assert isinstance(predictor, UserPredictor)
        predictor = predictor.verified(matrix)
        if huge and not engine._is_point and _is_saturated(predictor, matrix):
            raise ValueError(f"Every drawn probability is exactly 0 or 1. {huge}")
        if engine._is_point and (scales := group_scales(training.problem().program())):
            _warn(note := _JOINT_MODE.format(_listing(scales)), InferenceWarning)
            predictor = with_notes(predictor, (note,))
        seen = data.seen(*inputs.columns_read())
        if model.program.observed:
            seen = replace(seen, fitted=predictor.class_shares(matrix, data.weights))
        return self._adopt(predictor, training, **data.attributes(), _encoder=inputs, _seen=seen)

    def _table(self, X: TableLike) -> Table:
        """Of a frame, a built-in program takes only the columns that it reads."""
        table, inner = read_table(X), BuiltIn.inside(self.model)
        picks = inner and inner.columns and set(inner.columns) <= set(table.given_names or ())
        return table.select(inner.columns) if inner and picks else table

    def _input_table(self, X: TableLike) -> Table:
        return super()._input_table(self._table(X))

    def _call(self, table: Table, weights: Array) -> tuple[Inputs, Call]:
        if not callable(self.model):
            raise ValueError(f"model must be a function (X, y=None); got {self.model!r}.")
        if not isinstance(self.model_kwargs, Mapping | None):
            raise ValueError(f"model_kwargs must be a dict or None; got {self.model_kwargs!r}.")
        check_option("inputs", self.inputs, ("matrix", "columns"))
        as_codes = self.inputs == "columns" or BuiltIn.inside(self.model) is not None
        inputs = Inputs(Encoder.learn(table, weights, None, "error"), as_codes)
        return inputs, Call(self.model, dict(self.model_kwargs or {}), inputs)

    def _no_density(self) -> str | None:
        is_known = self.__sklearn_is_fitted__()
        return _DISCRIMINATIVE if is_known and not self._program().program.observed else None

    @absent_if("_no_density")
    def score_samples(self, X: TableLike) -> Array:
        """log p(x) of each row's observed cells. It is low for a row unlike any in training."""
        return self._answer(self._program().log_density, X)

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
        codes = self._program().program.codes
        return 0 if codes is None else int(codes.argmin())

    def _subject(self, reference: int | None) -> list[str]:
        if (codes := self._program().program.codes) is None:
            return []
        order = _listing(self.classes_[np.argsort(codes)], 20)
        return [f"The program's codes follow the declared order: {order}."]

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        rows, kept = super()._observations(), self._training
        if rows is None or kept is None or (counts := _counts(kept)).min() == counts.max() == 1:
            return rows
        used = (counts > 0) & (kept.y >= 0)
        return kept.X[used], kept.y[used], (kept.weights * counts)[used]

    def _checksums(self, training: Training) -> Array:
        assert isinstance(training.model, UserModel)
        if not self._program().program.observed:
            return super()._checksums(training)
        names, described = self._encoder.names, dict(training.model.described)
        chosen = described if described.keys() <= set(names) else names
        cells = np.nan_to_num(training.X[:, [names.index(name) for name in sorted(chosen)]])
        return training.weights @ np.array([np.abs(cells), cells**2])

    def _counted(self, training: Training) -> Array:
        return training.weights * _counts(training)

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        return list(self._encoder.names), self._encoder.labels(X)

    def numpyro_model(self) -> Callable[..., object]:
        """The generative program: ``model`` itself."""
        return self.model

    def _prior_predictive(
        self, X: TableLike, n_classes: int, draws: int, rng: Generator
    ) -> ArvizData:
        from bayesclf._programs.simulation import prior_predictive

        return prior_predictive(*self._unfitted(X)[1:], draws, rng)

    def _unfitted(self, X: TableLike) -> tuple[Table, Call, Array]:
        """For rows that have no labels yet."""
        table = self._table(X)
        inputs, call = self._call(table, np.ones(table.shape[0]))
        return table, call, inputs.transform(table)

    def _matrix(self, X: Any) -> Array:
        from bayesclf._programs.draws import CODES, wrapped_code

        matrix = as_dense(super()._matrix(X))
        (program := self._program().program).require_whole(matrix)
        if self._seen is None or program.call.built_in:
            return matrix
        ranges = self._seen.ranges
        for name, low, high in zip(ranges.columns, ranges.low, ranges.high, strict=True):
            values = matrix[:, j := self._encoder.names.index(name)]
            if low < 0 or low % 1 or high % 1 or np.any(values % 1):
                continue
            for row in {int(values.argmin()), int(values.argmax())}:
                if low <= values[row] <= high:
                    continue
                probe = self._program().sample(1), matrix[row], j, low, high
                if (code := wrapped_code(program, *probe)) is not None:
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


def _huge_column(matrix: Array, inputs: Inputs) -> str | None:
    """Built-in models are fitted in well-scaled coordinates, but a program gets the user's own."""
    sizes = np.fmax.reduce(np.abs(matrix), initial=0)
    if not sizes.max(initial=0) > 1e20:
        return None
    return (
        f"Column {inputs.names[sizes.argmax()]!r} reaches {sizes.max():.0e}, and no engine can "
        "cope unless the program scales it. Rescale any very large column."
    )


def _is_saturated(predictor: UserPredictor, matrix: Array) -> bool:
    return bool(
        np.isin(np.exp(predictor.sampler(20)(matrix[shuffled_rows(matrix)[:100]])), (0, 1)).all()
    )
