"""Which candidate to use, and whether the differences between them matter."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator

from bayesclf._additive.estimator import AdditiveClassifier
from bayesclf._linear.estimators.base import LinearClassifier
from bayesclf._linear.estimators.presets import LogisticRegression
from bayesclf._study.candidates import final_step
from bayesclf._workflow.estimator import Estimator

TIE = 0.005  # of the best log-loss
_SAME_RATIO, _SAME_SECONDS = 2.0, 0.02  # fit times within these are not told apart

ENGINES = {
    "ml": "maximum likelihood",
    "map": "MAP estimate",
    "laplace": "Bayes by Laplace",
    "ep": "Bayes by EP",
    "vi": "variational Bayes",
    "mcmc": "Bayes by MCMC",
    "exact": "exact Bayes",
    "auto": "default Bayes",
}


def gives_intervals(model: BaseEstimator) -> bool:
    ours = final_step(model)
    return isinstance(ours, Estimator) and not (ours._no_likelihood() or ours._engine()._is_point)


def plain_names(models: Mapping[str, BaseEstimator]) -> dict[str, str]:
    """Each candidate's name with its engine in words. Beside other models it names its own."""
    found, is_mixed = {}, len({type(final_step(model)) for model in models.values()}) > 1
    for name, model in models.items():
        head, _, engine = name.rpartition(", ")
        ours = final_step(model)
        if engine not in ENGINES or getattr(ours, "inference", None) != engine:
            found[name] = name
            continue
        head = head or "logistic" * (is_mixed and isinstance(ours, LogisticRegression))
        is_point = engine == "auto" and ours._engine()._is_point
        words = "default MAP estimate" if is_point else ENGINES[engine]
        found[name] = f"{head} ({words})" if head else words
    return found if len(set(found.values())) == len(found) else {name: name for name in models}


@dataclass(frozen=True)
class Verdict:
    """Of the candidates other than the ``best``, the ``tied`` differ from it by too little to matter.
    The ``undecided`` differ by more, but within chance, and the rest are ``behind``."""

    best: str
    loss: float
    tied: list[str]
    undecided: list[str]
    behind: list[str]
    recommended: str
    is_sound: bool  # whether that one gives intervals and has no warnings
    is_linear: bool  # whether every candidate is
    is_swamped: bool  # whether they are engines of one such model, with ML, and all tie

    @classmethod
    def of(cls, table: pd.DataFrame, models: Mapping[str, BaseEstimator]) -> Self | None:
        """None where no candidate has a log-loss."""
        scored = table.dropna(subset="log_loss").sort_values("log_loss", kind="stable")
        if not len(scored):
            return None
        (best, *others), gaps = scored.index, scored["log_loss_diff"]
        tied = [name for name in others if gaps[name] < TIE * scored["log_loss"][best]]
        behind = [n for n in others if n not in tied and gaps[n] > 2 * scored["diff_se"][n]]
        undecided = [name for name in others if name not in tied + behind]
        # A warning about the data that every candidate gives is none of theirs.
        notes = scored["note"]
        is_shared = notes.str.contains("DataWarning").all()
        is_warned = notes.str.contains("(?<!Data)Warning") if is_shared else notes != ""
        sound = [n for n in scored.index if gives_intervals(models[n]) and not is_warned[n]]
        choices = [n for n in sound if n in (best, *tied)] or [n for n in sound if n in undecided]
        seconds = scored["fit_seconds"][choices or [best]]
        cheap = list(seconds.index[seconds <= _SAME_RATIO * seconds.min() + _SAME_SECONDS])
        cheap.sort(key=lambda name: getattr(models[name], "inference", None) != "auto")
        is_linear = all(_is_linear(models[name]) for name in scored.index)
        kinds = {_without_engine(models[name]) for name in scored.index}
        # Only ML ignores the prior, so only a tie with it says anything about the prior.
        all_tie = is_linear and len(kinds) == 1 and len(tied) == len(others) > 0
        is_swamped = all_tie and any(
            final_step(models[name])._engine()._name == "ml" for name in scored.index
        )
        return cls(
            best,
            scored["log_loss"][best],
            tied,
            undecided,
            behind,
            recommended=cheap[0],
            is_sound=bool(choices),
            is_linear=is_linear,
            is_swamped=is_swamped,
        )

    def sentences(self, names: Mapping[str, str]) -> list[str]:
        def joined(some: Iterable[str]) -> str:
            *most, last = texts = [names[name] for name in some]
            return (
                f"{('; ' if ',' in ''.join(texts) else ', ').join(most)} and {last}"
                if most
                else last
            )

        best, found = names[self.best], [f"Use {names[self.recommended]}."]
        if self.is_sound and (self.tied or self.undecided):
            found.append(
                "Of those that tie, it is the cheapest that gives intervals and has no warnings of "
                "its own."
            )
        found.append(f"The lowest log-loss is {self.loss:.4f}, from {best}.")
        if self.behind:
            found.append(f"It beats {joined(self.behind)} by over two paired standard errors.")
        if self.tied:
            found.append(
                f"Its lead over {joined(self.tied)} is under half a percent, a tie in practice."
            )
        if self.undecided:
            found.append(
                f"Its lead over {joined(self.undecided)} is within two paired standard errors, so "
                "these data do not tell them apart."
            )
        if self.is_swamped:
            found.append("The data swamp the prior here, so the method of fitting hardly matters.")
        if self.is_linear:
            found.append(
                "Every candidate is linear, and a curved model may do far better. Try --models "
                f"additive boosting, or {AdditiveClassifier.__name__} in Python."
            )
        return found


def _is_linear(model: BaseEstimator) -> bool:
    """In the user's columns, as far as can be told: a pipeline or a formula may bend them."""
    if not isinstance(model, LinearClassifier) or model.kernel is not None:
        return False
    return not re.search(r"\w\(", (model.formula or "").partition("~")[2])


def _without_engine(model: BaseEstimator) -> str:
    return repr({k: v for k, v in final_step(model).get_params(False).items() if k != "inference"})
