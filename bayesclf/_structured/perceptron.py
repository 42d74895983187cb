"""The perceptron."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from bayesclf._base import Array, check_number, check_option, generator
from bayesclf._core.results import Diagnostics
from bayesclf._numerics.perceptron import perceptron
from bayesclf._progress import shows_progress
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import warn_if_redeclared
from bayesclf._types import RandomState, TableLike, Target, Weights
from bayesclf._workflow.classifier import Labelled, best_labels
from bayesclf._workflow.estimator import Fitted
from bayesclf.errors import _warn


class Perceptron(ClassifierMixin, Fitted):
    """Start from one row, w = y·x. Then pick a misclassified row, add η·y·x, and repeat.

    With more classes, the row is added to its own class's weights and taken from its best rival's.
    On inseparable data it stops at ``max_iter``, warns, and keeps the weights that erred least.

    Parameters
    ----------
    learning_rate : η.
    max_iter : the most updates. Each looks at every row.
    fit_intercept : give each row a further feature of 1.
    random_state : fixes which rows are picked. A row's weight raises its chance.
    keep_data : keep ``history_``, from which the picked rows can be read.

    Attributes
    ----------
    coef_, intercept_ : the best weights seen.
    history_ : a frame by step: the ``row`` picked, the ``errors`` after it, and the weights. It
        holds the first steps, up to a million numbers.

    Examples
    --------
    >>> Perceptron(random_state=0).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]).predict([[1, 1]])
    array([1])
    """

    classes_: Array

    def __init__(
        self,
        learning_rate: float = 1.0,
        *,
        max_iter: int = 10_000,
        fit_intercept: bool = True,
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.keep_data = keep_data

    @shows_progress
    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``."""
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("max_iter", self.max_iter, at_least=1, whole=True)
        check_option("fit_intercept", self.fit_intercept, (True, False))
        data = Labelled.read(X, y, sample_weight)
        warn_if_redeclared(y, data.classes)
        encoder = Encoder.learn(data.table, data.weights, None, "error")
        options = (
            self.learning_rate,
            self.max_iter,
            self.fit_intercept,
            generator(self.random_state),
        )
        run = perceptron(encoder.transform(data.table), data.y, data.weights, *options)
        least, notes = float(run.errors.min()), []
        if least > 0:
            notes.append(
                f"After {self.max_iter:,} updates the perceptron has not separated the classes, "
                f"which may be inseparable. It keeps its best weights, which make {least:g} errors."
            )
            _warn(notes[0], ConvergenceWarning)
        names = encoder.names
        fitted = data.attributes() | {"coef_": run.best[:, 1:], "intercept_": run.best[:, 0]}
        if self.keep_data:
            suffixes = [""] if len(run.best) == 1 else [f"[{label}]" for label in data.classes]
            columns = [name + suffix for suffix in suffixes for name in ("intercept", *names)]
            steps = pd.DataFrame(
                {"row": data.source[run.rows], "errors": run.errors[: len(run.rows)]}
            )
            weights = pd.DataFrame(run.path.reshape(len(steps), -1), columns=columns)
            fitted["history_"] = pd.concat([steps, weights], axis=1).rename_axis("step")
        found = Diagnostics(
            "perceptron",
            "pocket",
            least == 0,
            len(run.errors) - 1,
            least,
            run.errors,
            notes=tuple(notes),
        )
        return self._become(
            **fitted,
            coef_names_=np.array(names, dtype=object),
            diagnostics_=found,
            n_iter_=len(run.errors),
            _predictor=run.best,
            _encoder=encoder,
            _seen=data.seen(*encoder.columns_read()),
        )

    def decision_function(self, X: TableLike) -> Array:
        """w·x + b: (rows,), or (rows, classes) for more than two classes."""
        weights = self._fitted()
        scores = self._answer(lambda X: X @ weights[:, 1:].T + weights[:, 0], X)
        return scores[:, 0] if len(weights) == 1 else scores

    def predict(self, X: TableLike) -> Array:
        """The label with the best score."""
        scores = self.decision_function(X)
        return best_labels(scores, self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
