"""A user's own NumPyro program as a classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, generator
from bayesclf._core.problem import Traits
from bayesclf._programs.model import TRAITS, UserModel, UserPredictor
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.table import read_table
from bayesclf._types import RandomState, TableLike, Target, Weights
from bayesclf._workflow.classifier import Classifier, Labelled
from bayesclf._workflow.simulation import simulate_prior
from bayesclf._workflow.training import fit
from bayesclf.errors import DataWarning, _warn
from bayesclf.inference import InferenceArgument


class NumPyroClassifier(Classifier):
    """Any NumPyro program for labels, under any engine but "exact".

    Parameters
    ----------
    model : a function ``(X, y=None)`` whose site "y" is Bernoulli or Categorical, with a value per
        row. It gets ``X`` as a float64 matrix, with indicators for text columns, and ``y`` as
        indices into ``classes_``. Its latent sites must be continuous, and a row's answer must not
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

    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        if not callable(self.model):
            raise ValueError(f"model must be a function (X, y=None); got {self.model!r}.")
        engine, rng = self._engine(), generator(self.random_state)
        data = Labelled.read(X, y, sample_weight)
        encoder = Encoder.learn(data.table, data.weights, None, "error")
        matrix = as_dense(encoder.transform(data.table))
        _warn_if_huge(matrix, encoder)
        model = UserModel.of(self.model, matrix, data.y, len(data.classes))
        predictor, training = fit(model, engine, matrix, data.y, data.weights, rng)
        assert isinstance(predictor, UserPredictor)
        predictor.verify(matrix)
        seen = data.seen(*encoder.columns_read())
        return self._adopt(predictor, training, **data.attributes(), _encoder=encoder, _seen=seen)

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
        return as_dense(super()._matrix(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _warn_if_huge(matrix: Array, encoder: Encoder) -> None:
    """Built-in models are fitted in well-scaled coordinates, but a program gets the user's own."""
    sizes = np.abs(matrix).max(axis=0, initial=0)
    if sizes.max(initial=0) > 1e20:
        _warn(
            f"Column {encoder.names[sizes.argmax()]!r} reaches {sizes.max():.0e}, and no engine can "
            "cope unless the program scales it. Rescale any very large column.",
            DataWarning,
        )
