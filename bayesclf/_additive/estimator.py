"""A classifier that builds its own terms from a raw table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from bayesclf._additive.predictor import AdditivePredictor, Contrasts
from bayesclf._additive.scales import Stage
from bayesclf._additive.search import Pairs, Search
from bayesclf._base import Array, Matrix, check_option, generator
from bayesclf._core.predictor import ClassPredictor, RowPredictor
from bayesclf._core.problem import Traits
from bayesclf._core.results import Evidence
from bayesclf._linear.fitting.fit import Columns, Fitter
from bayesclf._linear.models.data import Data, InBlocks, InMemory, InPartitions
from bayesclf._linear.models.model import Model
from bayesclf._linear.models.traits import class_likelihood, traits_of
from bayesclf._linear.predictors.shares import term_shares
from bayesclf._linear.prior import PriorSpec
from bayesclf._linear.rows.rows import Rows
from bayesclf._linear.terms.additive import Chosen, Curve, Surface
from bayesclf._linear.terms.base import Terms
from bayesclf._linear.terms.table import table_terms
from bayesclf._numerics.minimize import Minimum
from bayesclf._progress import progress_bar
from bayesclf._tables.encoding import Encoder, imputation_remarks
from bayesclf._tables.labels import find_classes, warn_if_redeclared
from bayesclf._tables.partitions import is_dask, refuse
from bayesclf._tables.table import Table, read_table
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._types import (
    Categorical,
    ClassWeight,
    Column,
    Missing,
    RandomState,
    TableLike,
    Target,
    Weights,
)
from bayesclf._workflow.classifier import Classifier
from bayesclf._workflow.estimator import column_attributes
from bayesclf._workflow.imputation.fitting import Incomplete
from bayesclf._workflow.imputation.gaps import Gaps
from bayesclf._workflow.shares import Shares
from bayesclf._workflow.training import Training, with_notes
from bayesclf.errors import InferenceWarning, _warn
from bayesclf.inference import InferenceArgument
from bayesclf.losses import Logistic

_SPEC = PriorSpec.read("auto", None, True)
_MOST_HELD = 20_000_000  # cells of the terms' columns that are kept beside the design


@dataclass(frozen=True)
class _Fitter(Fitter):
    searched: Stage | None = None
    directions: Array | None = None  # outside which the weights keep their prior

    def scaled(self, model: Model, data: Data, rows: Rows) -> tuple[Model, Minimum | None]:
        """A spread also lets EP stretch timid predictions. It judges that by leave-one-out, which a
        surface would fool, since its landmarks are the training rows."""
        assert self.searched is not None
        stage = Stage.of(model, rows, self.searched)
        has_surface = any(isinstance(term, Surface) for term in model.terms.parts)
        scales = replace(stage.model.scales, spread=0.0 if has_surface else self.searched.spread)
        return replace(stage.model, scales=scales), stage.start

    def restated(self, model: Model, data: Data) -> Model:
        if self.directions is None:
            return super().restated(model, data)
        assert not isinstance(data, InPartitions)
        every = 1 + len(data.y) * model.terms.width // _MOST_HELD  # they only condition the fit
        columns, weights = model.terms.columns(data.X[::every]), every * data.weights[::every]
        points = data.moments.mean + self.directions.T / model.prior.scale
        return model.in_span(points, columns, weights, data.moments)


class AdditiveClassifier(Classifier):
    """A logistic model whose score is a sum of terms that it chooses, with nothing to tune.

    Each number gets a curve, and each factor pooled effects. Steps and interactions join them where
    the evidence asks for them. Every term has a learned scale.

    Parameters
    ----------
    interactions : "auto", None for a score that is a sum over single columns, or a list of the
        pairs of columns that interact, by name or position.
    missing : as for ``LossClassifier``. Under "impute", the terms are chosen once, before the
        imputations.
    inference : "auto", "map", "laplace", "ep", "vi", "mcmc", or an object of ``bayesclf.inference``.
        The engine runs once the terms and their scales are chosen.
    class_weight : None, "balanced", or a dict by label. It moves only the intercept.
    progress : True, False, or "auto" for a line on standard error once a fit has taken 5 seconds.

    The other parameters are those of ``LossClassifier``.

    Attributes
    ----------
    terms_ : the names of the terms, such as ``s(age)``, ``region`` or ``age > 60 and sex = F``.
    inference_, diagnostics_ : as for ``LossClassifier``.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 200)
    >>> model = AdditiveClassifier().fit(x[:, None], abs(x) < 1)
    >>> model.predict([[-1.5], [0.0], [1.5]])
    array([False,  True, False])
    """

    terms_: list[str]

    def __init__(
        self,
        *,
        interactions: Literal["auto"] | Sequence[Sequence[Column]] | None = "auto",
        missing: Missing = "indicate",
        inference: InferenceArgument = "auto",
        class_weight: ClassWeight = None,
        categorical: Categorical = None,
        random_state: RandomState = None,
        keep_data: bool = True,
        progress: bool | Literal["auto"] = "auto",
    ) -> None:
        self.interactions = interactions
        self.missing = missing
        self.inference = inference
        self.class_weight = class_weight
        self.categorical = categorical
        self.random_state = random_state
        self.keep_data = keep_data
        self.progress = progress

    def _traits(self) -> Traits:
        reason = "its priors keep its curves smooth, and without them it would fit any labels"
        return replace(traits_of(Logistic(), _SPEC), no_likelihood_mode=reason)

    def fit(self, X: TableLike, y: Target, sample_weight: Weights = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. A weight of k counts as k repeats of its row."""
        check_option("progress", self.progress, ("auto", True, False))
        engine, rng, table = self._engine(), generator(self.random_state), _dense_table(X)
        pairs = _read_pairs(self.interactions, table)
        rows = TrainingRows.read(
            table, y, sample_weight, None, self.missing, class_weight=self.class_weight
        )
        (classes, codes), weights = find_classes(rows.y), rows.counts
        warn_if_redeclared(y, classes)
        filled = rows.roughly_filled()
        encoder, plain = table_terms(filled.plain_encoder(self.categorical), _SPEC, False)
        matrix, columns = encoder.transform(filled.table), Columns(_SPEC, plain, encoder.names)
        incomplete = Incomplete.of(replace(rows, weights=weights), codes, encoder, matrix)
        if incomplete and incomplete.shares:
            matrix = incomplete.at_means(rng)[0]
        likelihood = class_likelihood(Logistic(), len(classes), _SPEC)
        fitter = _Fitter(likelihood, columns, engine, self.inference == "auto", rng)

        def model_of(terms: Terms, data: InMemory | InBlocks) -> Model:
            return replace(fitter, columns=replace(columns, terms=terms)).model(data)

        with progress_bar(self.progress, "Additive model", unit="step") as bar:

            def report(step: str) -> None:
                bar.set_postfix_str(step, refresh=False)
                bar.update()

            search = Search(encoder, pairs, model_of, report)
            stage = search.run(plain, matrix, codes, weights)
            report("fitting all rows")
            terms, directions = stage.model.terms, search.directions(stage, weights.sum())
            chosen = replace(fitter, searched=stage, directions=directions)
            shown = Contrasts.of(terms, encoder, matrix, weights)

            def fit(
                X: Matrix, y: Array, rows: TrainingRows, settled: Training | None = None
            ) -> tuple[RowPredictor, Training]:
                data = _data(terms, X, y, rows.counts)
                fitted, own = chosen.finish(model_of(terms, data), data)
                parts = {field.name: getattr(fitted, field.name) for field in fields(fitted)}
                return AdditivePredictor(**parts, shown=shown), own

            gaps: Gaps | None
            if incomplete and incomplete.shares:
                predictor, training, gaps = incomplete.imputed(fit, rng)
            else:
                predictor, training = fit(matrix, codes, rows)
                gaps = incomplete.without_gaps(self.keep_data) if incomplete else None
        assert isinstance(predictor, ClassPredictor)
        seen = rows.seen(codes, encoder)
        # As repeats of rare rows, class weights would pass for evidence of curves and rules.
        predictor = predictor.shifted(np.log(seen.fitted / seen.counts)) or predictor
        return self._adopt(
            with_notes(predictor, (*rows.notes, *search.notes)),
            training,
            complete=True,
            **column_attributes(rows.table),
            classes_=classes,
            terms_=_term_names(terms, encoder),
            _encoder=encoder,
            _seen=seen,
            _gaps=gaps,
        )

    def _dropped(self, X: TableLike) -> dict[str, Array]:
        return read_table(X).gaps() if self.missing == "drop" else {}

    def _term_shares(self, X: Matrix) -> Shares | None:
        return term_shares(self._fitted(), self._encoder, X)

    def _row_labels(self, X: Matrix) -> tuple[list[str], dict[str, Array]]:
        return list(self._encoder.names), self._encoder.labels(X)

    def _observations(self) -> tuple[Matrix, Array, Array] | None:
        return super()._observations() if self.class_weight is None else None

    def _cautions(self) -> list[str]:
        return []

    def _term_levels(self, by_column: bool) -> dict[str, tuple[str, ...] | None] | None:
        return self._encoder.shown_terms() if by_column else None

    def _prior_text(self) -> str:
        return "learned from the data"

    def _remarks(self) -> list[str]:
        return super()._remarks() + imputation_remarks(self._encoder.imputed())

    def _log_evidence(self, training: Training) -> Evidence:
        evidence = super()._log_evidence(training)
        _warn(
            "This evidence takes the chosen terms and their scales as known, which flatters the "
            "model. To compare it with another, use compare.",
            InferenceWarning,
        )
        return evidence

    def _subject(self, reference: int | None) -> list[str]:
        labels = self.classes_.tolist()
        modelled = "a class" if len(labels) > 2 else repr(labels[0 if reference else 1])
        score = f"the log odds of {modelled} against {labels[reference or 0]!r}"
        score = "a class's score" if len(labels) > 2 and reference is None else score
        return [
            f"Each row is the change in {score} when one column changes and the others are typical: "
            "at their median or commonest level. The intercept is that typical row's."
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing in ("impute", "indicate")
        return tags


def _dense_table(X: TableLike) -> Table:
    if is_dask(X):
        raise refuse("AdditiveClassifier")
    if sparse.issparse(X):
        raise TypeError(
            "AdditiveClassifier gives each column a curve, so it takes no sparse matrix. Pass a "
            "dense one, or use LogisticRegression."
        )
    return read_table(X)


def _data(terms: Terms, X: Matrix, y: Array, weights: Array) -> InMemory | InBlocks:
    if sparse.issparse(X) or len(y) * terms.width <= _MOST_HELD:
        return InMemory.of(terms, X, y, weights)
    return InBlocks(X, y, weights, terms)


def _read_pairs(interactions: object, table: Table) -> Pairs:
    if isinstance(interactions, str) and interactions == "auto":
        return None
    given = [] if interactions is None else interactions
    if not isinstance(given, list | tuple | np.ndarray) or any(np.shape(p) != (2,) for p in given):
        raise ValueError(
            "interactions must be 'auto', None, or a list of pairs of columns, such as "
            f"[('age', 'sex')]; got {interactions!r}."
        )
    pairs = [sorted(table.positions(list(pair), "interactions")) for pair in given]
    if alone := [table.names[pair[0]] for pair in pairs if len(pair) < 2]:
        raise ValueError(f"interactions pairs {alone[0]!r} with itself, which its curve covers.")
    return list(dict.fromkeys((a, b) for a, b in pairs))


def _term_names(terms: Terms, encoder: Encoder) -> list[str]:
    """A column with a curve is listed as that, which then includes its straight line."""
    curves = {term.sources[0]: term.name for term in terms.parts if isinstance(term, Curve)}
    others = [t.name for t in terms.parts if isinstance(t, Chosen) and not isinstance(t, Curve)]
    return [curves.get(j, name) for j, name in enumerate(encoder.columns)] + others
