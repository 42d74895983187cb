"""A user's own NumPyro program as a model."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from bayesclf._base import Array, Sites
from bayesclf._core.posterior import Posterior
from bayesclf._core.predictor import Predictor
from bayesclf._core.problem import Problem, Traits
from bayesclf._core.program import Program
from bayesclf._core.sites import improper_sites
from bayesclf._programs.inputs import Call
from bayesclf._programs.predictor import UserPredictor, log_proba_draws
from bayesclf._programs.program import UserProgram
from bayesclf._tables.sampling import shuffled_rows
from bayesclf._workflow.training import joint_scope

TRAITS = Traits(gaussian_shape=False)
_COMPARED_ROWS = 200  # on which chains' predictions are compared


@dataclass(frozen=True)
class UserModel:
    program: UserProgram
    improper: tuple[str, ...]  # sites with no proper prior
    described: tuple[tuple[str, str], ...]  # the data other than the labels, with their measures
    counts: Array | None = None  # of each training row, where the program masks or scales any

    @classmethod
    def of(cls, call: Call, X: Array, y: Array, n_classes: int, codes: Array | None) -> Self:
        """Refuses a program that does not describe these labels."""
        from bayesclf._programs import survey
        from bayesclf._programs.layout import read_program

        program, trace = read_program(call, X, y, n_classes, codes)
        survey.require_rows_apart(program, trace, bool(np.any(y < 0)))
        counts = survey.row_counts(program, trace, X)
        return cls(program, tuple(improper_sites(trace)), survey.described(program, trace), counts)

    @property
    def evidence_scope(self) -> str:
        if self.described:
            return joint_scope(self.described)
        return f"the labels of {self.program.n_classes} classes"

    def bind(self, X: Array, y: Array, weights: Array) -> Problem:
        own, sums_labels = self.program, bool(np.any(y < 0))

        def program() -> Program:
            from bayesclf._programs.gaps import without_gaps
            from bayesclf._programs.running import fitted

            # Rows are not padded: an arbitrary program may depend on how many there are.
            data = without_gaps(own, X) | {
                "y": np.where(y < 0, y, own.labels[y]),
                "weights": weights,
            }
            cost = own.cost(X.shape[1]) * len(y) * (own.n_classes if sums_labels else 1)
            first = {"weights": weights * (y >= 0)} if sums_labels else None
            return Program(partial(fitted, own, sums_labels), data, cost, first)

        def predictions(sites: Sites) -> Array:
            rows = shuffled_rows(np.nan_to_num(X))[:_COMPARED_ROWS]
            return np.exp(log_proba_draws(own, sites, X[rows]))

        return Problem(TRAITS, program, predictions=predictions)

    def predictor(self, posterior: Posterior) -> UserPredictor:
        return UserPredictor(posterior, self.program)

    def log_prior(self, predictor: Predictor, draws: int, X: Array, weights: Array) -> Sites:
        return log_prior_at(self.program, predictor.sample(draws), X)


def log_prior_at(program: UserProgram, sites: Sites, matrix: Array) -> Sites:
    """Of each parameter and each factor without a value per row, at each draw of ``sites``."""
    from bayesclf._core.compiled import evaluated
    from bayesclf._programs.gaps import without_gaps
    from bayesclf._programs.running import log_prior

    sites = {name: values for name, values in sites.items() if name not in program.recorded}
    data = {"X": without_gaps(program, matrix)["X"]}
    return evaluated(partial(log_prior, program), data, draws=sites)
