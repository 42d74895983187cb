"""Predictions from a user's own program, by Bayes' rule."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from bayesclf._base import Array, Matrix, Sites
from bayesclf._core.predictor import ClassPredictor, Sampler, log_mean_exp
from bayesclf._core.program import pad_rows, padded_length
from bayesclf._programs.program import UserProgram
from bayesclf._tables.blocks import map_rows
from bayesclf._tables.sampling import shuffled_rows
from bayesclf.errors import UnsupportedError

_AVERAGED_ROWS = 256  # for the classes' shares


def log_joint_draws(program: UserProgram, sites: Sites, X: Array) -> Array:
    """(draws, rows, classes)."""
    from bayesclf._programs.draws import checked

    return checked(program, sites, pad_rows(X, padded_length(len(X))))[:, : len(X)]


def log_proba_draws(program: UserProgram, sites: Sites, X: Array) -> Array:
    return _normalised(log_joint_draws(program, sites, X))


def _normalised(logs: Array) -> Array:
    if np.isneginf(logs).all(axis=-1).any():
        raise ValueError(
            "A row is impossible under every class: one of its cells lies outside the support of "
            "the site that observes it. score_samples gives -inf for such rows."
        )
    return special.log_softmax(logs, axis=-1)


@dataclass(frozen=True)
class UserPredictor(ClassPredictor):
    program: UserProgram
    answers: Array | None = None  # at the probes, by which to know the function again
    shift: Array | float = 0.0  # of each class's log share

    @property
    def n_classes(self) -> int:
        return self.program.n_classes

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.program.dims

    @property
    def coords(self) -> dict[str, list[object]]:
        return self.program.coords

    def estimate(self) -> Sites:
        """Without the sites that have a value per row, which ``sample`` has."""
        return {k: v for k, v in super().estimate().items() if k not in self.program.recorded}

    def sampler(self, draws: int | None = None) -> Sampler:
        joint = partial(log_joint_draws, self.program, self.sample(draws))
        return lambda X: _normalised(joint(X) + self.shift)

    def _log_joint(self, program: UserProgram, X: Matrix) -> Array:
        """log E[p(y, x | θ)], (rows, classes)."""
        joint = partial(log_joint_draws, program, self.sample())
        width = self.posterior.count(None) * self.n_classes
        return map_rows(lambda rows: log_mean_exp(joint(rows)), X, width) + self.shift

    def log_proba(self, X: Matrix) -> Array:
        return _normalised(self._log_joint(self.program, X))

    def log_density(self, X: Matrix) -> Array:
        return special.logsumexp(self._log_joint(self.program, X), axis=1)

    def shifted(self, shift: Array) -> Self | None:
        return replace(self, shift=self.shift + shift) if self.program.observed else None

    def class_shares(self, X: Array, weights: Array) -> Array:
        """p(y) as the program has it, averaged over some of these rows."""
        rows = shuffled_rows(np.nan_to_num(X))[:_AVERAGED_ROWS]
        proba = np.exp(self._log_joint(replace(self.program, counts_x=False), X[rows]))
        _require_one(proba)
        return np.average(proba, axis=0, weights=weights[rows])

    def verified(self, X: Array) -> Self:
        """Refuses a program that cannot give a new row an answer of its own."""
        from bayesclf._programs.draws import checked
        from bayesclf._programs.layout import ROWS_APART

        whole = checked(self.program, self.sample(1), X)[0]
        try:
            alone = self.sampler(1)(X[:1])[0]
        except (TypeError, ValueError) as error:
            message = f"The model fails on another number of rows, {ROWS_APART} It said: {error}"
            raise UnsupportedError(message) from error
        if not np.allclose(np.exp(alone), special.softmax(whole[0]), atol=1e-6):
            raise UnsupportedError(
                f"The model's answer for a row depends on the others, {ROWS_APART}"
            )
        if not self.program.observed:
            _require_one(np.exp(whole))
        return replace(self, answers=self._at_probes())

    def _at_probes(self) -> Array:
        from bayesclf._programs.draws import unchecked

        return unchecked(self.program, self.sample(1), {"X": self.program.probes, "present": {}})[0]

    def change(self) -> str | None:
        """How the function differs from the one that was fitted, if it does."""
        if self.answers is None:  # a file of format 1 or 2
            return None
        try:
            is_same = np.allclose(self._at_probes(), self.answers, 1e-6, 1e-6, equal_nan=True)
        except Exception as error:  # the user's own code can fail in any way
            return f"fails with {type(error).__name__}: {error}"
        return None if is_same else "no longer gives the saved answers"


def _require_one(proba: Array) -> None:
    if not np.allclose(proba.sum(axis=1), 1, atol=1e-6):
        raise ValueError("The probabilities at the model's site 'y' do not sum to one.")
