"""Naive Bayes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags

from bayesclf._base import Array, Matrix, check_number, generator, is_instance
from bayesclf._core.posterior import ClosedForm
from bayesclf._core.problem import Traits
from bayesclf._naive_bayes.columns import FAMILIES, Columns
from bayesclf._naive_bayes.model import TRAITS, NaiveBayesModel
from bayesclf._naive_bayes.partitioned import fit_naive_bayes
from bayesclf._naive_bayes.shares import CellShares
from bayesclf._naive_bayes.unlabelled import TRAITS as UNLABELLED_TRAITS
from bayesclf._naive_bayes.unlabelled import automatic, by_em
from bayesclf._progress import shows_progress
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.labels import (
    find_classes,
    read_labels,
    warn_if_not_counts,
    warn_if_redeclared,
)
from bayesclf._tables.levels import as_levels, by_level, codes_of
from bayesclf._tables.partitions import Partitions, is_dask
from bayesclf._tables.seen import Seen
from bayesclf._tables.table import Table, read_table
from bayesclf._types import (
    Block,
    Column,
    Keyed,
    Label,
    RandomState,
    TableLike,
    Target,
    Unlabelled,
    Weights,
)
from bayesclf._workflow.built_in import BuiltIn
from bayesclf._workflow.classifier import Classifier, Labelled, like_rows
from bayesclf._workflow.estimator import aligned_table
from bayesclf._workflow.partitioned import Partitioned
from bayesclf._workflow.simulation import prior_groups
from bayesclf._workflow.training import Training, fit
from bayesclf.errors import InferenceWarning, UnsupportedError, _listing, _warn
from bayesclf.inference import Exact, InferenceArgument, _resolve

FamilyName = Literal["auto", "gaussian", "bernoulli", "categorical", "poisson", "multinomial"]


class NaiveBayes(Classifier):
    """The joint model p(y) ∏ p(x_j | y), on a table as it is: mixed types, gaps and all.

    A missing cell or an unseen category is left out of its row's product.

    Parameters
    ----------
    families : "auto", one of "gaussian", "bernoulli", "categorical", "poisson" and "multinomial",
        or a dict of those by column name or position, with "*" for the rest.
    concentration : the prior count of each outcome. ML uses raw counts, MAP adds
        ``concentration - 1``, and the exact predictive adds ``concentration``.
    class_concentration : the same for the classes.
    class_prior : fixed class probabilities, as a dict by label or in the order of ``classes_``.
    unlabelled : "use" learns from rows whose label is None or NaN too. ML and MAP then run EM.
    inference : any engine. "auto" is exact, or with unlabelled rows MCMC, if the table is small.
    random_state, keep_data : as for ``LogisticRegression``.

    Attributes
    ----------
    families_ : each column's family, by name.
    class_count_ : the weight of each class.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"sky": ["sun", "sun", "rain", None], "windy": [False, True, True, True]})
    >>> NaiveBayes().fit(X, ["go", "go", "stay", "stay"]).families_
    {'sky': 'categorical', 'windy': 'bernoulli'}
    """

    def __init__(
        self,
        families: FamilyName | Keyed[Column, FamilyName] = "auto",
        *,
        concentration: float = 1.0,
        class_concentration: float = 1.0,
        class_prior: Keyed[Label, float] | ArrayLike | None = None,
        unlabelled: Unlabelled = "error",
        inference: InferenceArgument = "auto",
        random_state: RandomState = None,
        keep_data: bool = True,
    ) -> None:
        self.families = families
        self.concentration = concentration
        self.class_concentration = class_concentration
        self.class_prior = class_prior
        self.unlabelled = unlabelled
        self.inference = inference
        self.random_state = random_state
        self.keep_data = keep_data

    def _traits(self) -> Traits:
        return TRAITS

    @shows_progress
    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        if not is_dask(X):
            data = Labelled.read(X, y, sample_weight, unlabelled=self.unlabelled)
            warn_if_redeclared(y, data.classes)
            return self._fit_partly_labelled(data) if data.y.min() < 0 else self._fit(data, None)
        self._require_labels("Dask")
        engine, spread = self._engine(), Partitioned.of_labels(Partitions.of(X, y, sample_weight))
        return self._keep(*fit_naive_bayes(self, spread, engine), spread.attributes, complete=False)

    def partial_fit(
        self,
        X: TableLike,
        y: Target,
        classes: Sequence[Label] | Array | None = None,
        sample_weight: Weights = None,
    ) -> Self:
        """Add rows to those seen so far. The result is that of one ``fit`` to them all.

        The first call fixes the families, so name them if its rows are too few to tell. New classes
        and categories may come at any time, so ``classes`` is optional. For a long stream, set
        ``keep_data=False``.
        """
        self._require_unadjusted()
        self._require_labels("partial_fit")
        data = Labelled.read(X, y, sample_weight, least=1)
        earlier = self._predictor.model if self.__sklearn_is_fitted__() else None
        known = [data.classes] + ([self.classes_] if earlier else [])
        known += [] if classes is None else [read_labels(classes, len(classes))]
        if len({part.dtype.kind in "biuf" for part in known}) > 1:
            raise ValueError("The labels mix numbers and text across calls. Use one plain type.")
        labels = find_classes(np.concatenate(known), least=1)[0]
        codes = codes_of(pd.Series(data.classes), labels.tolist())[data.y]
        data = replace(data, y=codes, classes=labels)
        if earlier:
            data = replace(data, table=aligned_table(self, data.table))
        return self._fit(data, earlier)

    def _require_labels(self, method: str) -> None:
        is_mixture = self.__sklearn_is_fitted__() and not self._predictor.model.factorises
        if self.unlabelled != "error" or (is_mixture and method == "partial_fit"):
            raise UnsupportedError(
                f"{method} sees each row once, and unlabelled rows need many passes. Use fit on rows "
                "in memory, or unlabelled='error'."
            )

    def _fit_partly_labelled(self, data: Labelled) -> Self:
        y, weights, notes, own = data.y, data.weights, data.notes, clone(self)
        warn_if_not_counts(weights)
        columns = Columns.choose(data.table, y + 1, weights, self.families).extended(data.table)
        matrix = columns.transform(data.table)
        if self.inference == "auto":
            own.inference, said = automatic(len(y), len(data.classes), columns)
            notes += said
            if own.inference == "map":
                check_number("concentration", self.concentration, above=0)
                own.concentration += 1
        engine = clone(_resolve(own.inference, UNLABELLED_TRAITS))
        count = partial(own._count, columns=columns, classes=data.classes)
        model, problem = by_em(count, matrix, y, weights, engine)
        rng, seen = generator(self.random_state), data.seen(*columns.columns_read())
        predictor, training = fit(model, engine, matrix, y, weights, rng, problem, notes)
        return self._keep(columns, predictor, training, data.attributes() | {"_seen": seen}, True)

    def _fit(self, data: Labelled, earlier: NaiveBayesModel | None) -> Self:
        engine, rng, y, weights = self._engine(), generator(self.random_state), data.y, data.weights
        warn_if_not_counts(weights)
        columns = (
            earlier.columns if earlier else Columns.choose(data.table, y, weights, self.families)
        )
        columns = columns.extended(data.table)
        matrix = columns.transform(data.table)
        model = self._count(matrix, y, weights, columns, data.classes)
        seen = data.seen(*columns.columns_read())
        if earlier:
            seen = replace(seen, ranges=seen.ranges.merged((self._seen or seen).ranges))
        attributes = data.attributes() | {"_seen": seen}
        if earlier:
            places = codes_of(pd.Series(self.classes_), data.classes.tolist())
            model = model.including(earlier, places)
            attributes |= {
                k: vars(self)[k] for k in ("feature_names_in_", "_labels") if k in vars(self)
            }
            if (kept := self._training) is not None and self.keep_data:
                matrix = _stacked(columns.recoded(kept.X, earlier.columns), matrix)
                y, weights = np.append(places[kept.y], y), np.append(kept.weights, weights)
        predictor, training = fit(model, engine, matrix, y, weights, rng)
        return self._keep(
            columns, predictor, training, attributes, earlier is None or self._training is not None
        )

    def _keep(
        self,
        columns: Columns,
        predictor: Any,
        training: Training,
        attributes: dict[str, Any],
        complete: bool,
    ) -> Self:
        counts = predictor.model.counts
        if training.engine._is_point and (least := counts[counts > 0].min()) < 1e-9:
            _warn(
                f"A class's weights sum to {least:.0e}, which rounding error can swamp. Multiply "
                "sample_weight by a constant.",
                InferenceWarning,
            )
        seen = attributes.get("_seen") or Seen(None, counts, counts)
        return self._adopt(
            predictor,
            training,
            complete,
            **attributes | {"_seen": replace(seen, counts=counts, fitted=counts)},
            families_=dict(zip(columns.names, columns.families, strict=True)),
            class_count_=counts,
            _encoder=columns,
        )

    def _count(
        self, matrix: Matrix, y: Array, weights: Array, columns: Columns, classes: Array
    ) -> NaiveBayesModel:
        check_number("concentration", self.concentration, above=0)
        check_number("class_concentration", self.class_concentration, above=0)
        members = sparse.csr_array((weights, y, np.arange(len(y) + 1)), (len(y), len(classes)))
        priors = self.concentration, self.class_concentration, self._shares(classes.tolist())
        return NaiveBayesModel.count(matrix, members, columns, *priors)

    def _shares(self, labels: list[Any]) -> Array | None:
        given = self.class_prior
        if given is None:
            return None
        if isinstance(given, Mapping):
            named = by_level(given, labels, "class_prior")
            shares = np.array([named.get(label, np.nan) for label in labels], dtype=float)
            total = sum(given.values())
        else:
            shares = np.array(given, dtype=float)
            total = shares.sum()
        if shares.shape != (len(labels),) or not (
            np.all(shares >= 0) and shares.any() and np.isclose(total, 1)
        ):
            raise ValueError(
                f"class_prior must give each of the classes {_listing(labels)} a probability, and "
                f"sum to 1; got {given!r}."
            )
        return shares / shares.sum()

    def _prior_text(self) -> str:
        return f"conjugate, with concentration {self._predictor.model.families[0].concentration:g}"

    def _term_shares(self, X: Matrix) -> CellShares:
        return CellShares(self._fitted(), X)

    def _class_shares(self) -> Array:
        return np.exp(self._fitted().model.log_shares(self._predictor.estimate()))

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        names, levels = self._encoder.columns_read()
        frame = pd.DataFrame(self._encoder.restore(X), columns=names) if levels else {}
        return list(names), {name: frame[name].map(str).to_numpy(str) for name in levels}

    def score_samples(self, X: TableLike) -> Array:
        """log p(x) of each row's known cells. It is low for a row unlike any in training."""
        return self._answer(self._fitted().log_density, X)

    def explain(
        self, X: TableLike, label: Label | None = None, against: Label | None = None
    ) -> pd.DataFrame:
        """Each column's share of the log odds of ``label`` against ``against``, a row per row.

        The last column, "(prior)", is the classes' own share, so a row sums to the log odds. With
        two classes the default is ``classes_[1]`` against the other. With more, ``label`` defaults
        to each row's predicted class, and ``against`` to the best of the others.
        """
        shares = self._fitted().contributions(self._matrix(X))
        totals, rows, labels = shares.sum(axis=2), np.arange(len(shares)), self.classes_.tolist()
        label, against = as_levels([label, against], labels, "label")
        if unknown := [v for v in (label, against) if v is not None and v not in labels]:
            raise ValueError(f"{_listing(unknown)} is not among the classes, {_listing(labels)}.")
        if label is None and against is None and len(labels) == 2:
            label = labels[1]
        if against is not None:
            totals[:, labels.index(against)] = -np.inf
        first = totals.argmax(axis=1) if label is None else labels.index(label)
        totals[rows, first] = -np.inf
        second = totals.argmax(axis=1) if against is None else labels.index(against)
        names = [*self._encoder.names, "(prior)"]
        return like_rows(pd.DataFrame(shares[rows, first] - shares[rows, second], columns=names), X)

    def sample(
        self, n: int = 1, random_state: RandomState = None
    ) -> tuple[pd.DataFrame | Block, Array]:
        """``n`` new rows and their labels, from the posterior predictive or the point estimate.

        The rows come as a frame, an array or a sparse matrix, as the training rows did.
        ``random_state`` defaults to the model's.
        """
        check_number("n", n, at_least=1, whole=True)
        rng = generator(self.random_state if random_state is None else random_state)
        matrix, y = self._fitted().simulate(n, rng)
        return self._encoder.restore(matrix), self.classes_[y]

    def numpyro_model(self) -> Callable[..., None]:
        """The generative program ``(X=None, y=None, rows=1)``, with this fit's families and priors.

        ``X`` is a table like the training one, and ``y`` holds indices into ``classes_``. With
        neither it draws ``rows`` new rows.
        """
        model, (names, levels) = self._fitted().model, self._encoder.columns_read()
        return BuiltIn(self._light()._program_rows, model.on_rows, names, not levels)

    def _program_rows(self, X: TableLike) -> Matrix:
        is_traced = is_instance(X, "jax.core", "Tracer")
        return X if is_traced else as_dense(self._matrix(X))

    def _checksums(self, training: Training) -> Array:
        return self._encoder.checksums(training.X, training.weights)

    def _prior_predictive(self, X: Any, n_classes: int, draws: int, rng: Generator) -> Any:
        table: Table = read_table(X)
        y, weights = np.zeros(table.shape[0], dtype=int), np.ones(table.shape[0])
        columns = Columns.choose(table, y, weights, self.families).extended(table)
        matrix, given = columns.transform(table), self.class_prior
        classes = np.array(sorted(given)) if isinstance(given, Mapping) else np.arange(n_classes)
        model = self._count(matrix, y, weights, columns, classes)
        posterior = Exact()._run(model.bind(matrix, y, weights), rng)
        before = ClosedForm(posterior.estimate, posterior.diagnostics, model.laws(data=0))
        predictor = model.predictor(replace(before, seed=posterior.seed))
        proba = predictor.proba_draws(matrix, draws)
        return prior_groups(predictor.sample(draws), proba, rng, predictor.dims, predictor.coords)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        family = FAMILIES.get(self.families) if isinstance(self.families, str) else None
        counts = family is not None and family.of_counts
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = counts
        return tags


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    return np.vstack([first, second])
