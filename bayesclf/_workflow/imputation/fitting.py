"""An estimator's fit under ``missing="impute"``, from a function that fits one encoded table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesclf._base import Array, Matrix
from bayesclf._core.predictor import RowPredictor
from bayesclf._gaps.coding import Cells
from bayesclf._gaps.law import Noise
from bayesclf._tables.blocks import as_dense
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.formula.encoder import FormulaEncoder
from bayesclf._tables.training_rows import TrainingRows
from bayesclf._workflow.imputation.chain import Chain
from bayesclf._workflow.imputation.gaps import Gaps, mean_rows
from bayesclf._workflow.imputation.imputations import Imputations
from bayesclf._workflow.imputation.mixture import mixture
from bayesclf._workflow.training import Training
from bayesclf.errors import UnsupportedError

# Encoded rows, their targets, the rows, and a settled fit whose learned scales may be kept.
Fit = Callable[[Matrix, Array, TrainingRows, Training | None], tuple[RowPredictor, Training]]

_FEW_COMPLETIONS = 8  # of a training row, for its likelihood or its conditional mean
_SWEEPS = 8


@dataclass(frozen=True)
class Incomplete:
    """The training ``rows``, which may have gaps, and their ``matrix`` with those roughly filled."""

    rows: TrainingRows
    targets: Array
    encoder: Encoder | FormulaEncoder
    matrix: Matrix
    cells: Cells
    shares: dict[str, float]  # of the observations that lack each column

    @classmethod
    def of(cls, rows: TrainingRows, targets: Array, encoder: object, matrix: Matrix) -> Self | None:
        """None unless the rows are to be imputed."""
        if rows.missing != "impute" or not isinstance(encoder, Encoder | FormulaEncoder):
            return None
        cells, counts = Cells.of_encoder(encoder), np.bincount(rows.place, rows.counts)
        gaps = cells.gaps(rows.table)
        shares = {name: float(counts[at].sum() / counts.sum()) for name, at in gaps.items()}
        return cls(rows, targets, encoder, matrix, cells, shares)

    def without_gaps(self, keeps_rows: bool) -> Gaps:
        return Gaps.of_complete(self.cells, self.rows, keeps_rows)

    def imputed(
        self, fit: Fit, rng: np.random.Generator, has_coefficients: bool = True
    ) -> tuple[RowPredictor, Training, Gaps]:
        """The mixture of the imputations' fits. The training is an early one, for ``check``."""
        chain = self._chain(rng)

        def fit_one(X: Matrix, settled: Training | None) -> tuple[RowPredictor, Training]:
            return fit(X, chain.targets, chain.rows, settled)

        found = Imputations.of(chain, fit_one, has_coefficients)
        predictor, training = mixture(found.predictors), found.settled
        gaps = Gaps(self.cells, law := chain.law(), self.shares, len(found.predictors))
        posterior = replace(training.posterior, diagnostics=predictor.posterior.diagnostics)
        completions = chain.completions(law, Noise(_FEW_COMPLETIONS))
        return predictor, replace(training, posterior=posterior, completions=completions), gaps

    def at_means(self, rng: np.random.Generator) -> tuple[Matrix, Gaps]:
        """The rows at their gaps' conditional means, which need no outcome."""
        chain = self._chain(rng, splits=False)
        for _ in range(_SWEEPS):
            chain.step(None)
        gaps, count = Gaps(self.cells, law := chain.law(), self.shares), 2 * _FEW_COMPLETIONS
        source = np.arange(len(self.targets)).repeat(count)
        return mean_rows(chain.completions(law, Noise(count)), source), gaps

    def _chain(self, rng: np.random.Generator, splits: bool = True) -> Chain:
        has_gap = np.zeros(self.rows.table.shape[0], dtype=bool)
        has_gap[np.concatenate(list(self.cells.gaps(self.rows.table).values()))] = splits
        rows, source = self.rows.one_by_one(has_gap)
        groups = self.encoder.groups if isinstance(self.encoder, FormulaEncoder) else ()
        if both := [name for group in groups for name in group.columns if name in self.shares]:
            raise UnsupportedError(
                f"Column {both[0]!r} has gaps, and is both a term and a part of a group, so they cannot "
                "be imputed. Use missing='drop'."
            )
        codes = as_dense(self.matrix[:, [group.code for group in groups]])[source]
        return Chain(rows, self.targets[source], self.encoder, codes, rng)
