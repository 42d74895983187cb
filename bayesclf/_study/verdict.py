"""Which candidate to use, and whether the differences between them matter."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator, clone

from bayesclf import inference
from bayesclf._linear.estimators.base import LinearClassifier
from bayesclf._linear.estimators.presets import LogisticRegression
from bayesclf._study.candidates import final_step
from bayesclf._workflow.estimator import Estimator

TIE = 0.005  # of the best log-loss
CLEAR = 0.975  # for p_worse. Either of two may come out best, so this errs one time in twenty
FAILED_CHECK = "On all rows it fails check():"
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
    is_sound: bool  # whether that one gives intervals, has no warnings and passes its check
    failed: list[str]  # their ``check()``
    curves: pd.DataFrame  # the log-loss, by training size and candidate
    curved: str | None  # what to try, if every candidate is linear
    is_swamped: bool  # whether they are engines of one such model, with ML, and all tie

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        scores: pd.DataFrame,
        models: Mapping[str, BaseEstimator],
        curved: str,
    ) -> Self | None:
        """None where no candidate has a log-loss."""
        scored = table.dropna(subset="log_loss")
        if not len(scored):
            return None
        best, gaps = scored["log_loss"].idxmin(), scored["log_loss_diff"]
        loss, others = scored["log_loss"][best], [name for name in scored.index if name != best]
        tied = [name for name in others if gaps[name] <= TIE * loss]
        behind = [name for name in others if scored["p_worse"][name] > CLEAR]
        faults = _faults(scored["note"], models)
        fewest = min(own for name, own in faults.items() if name not in behind)
        choices = [name for name, own in faults.items() if own == fewest and name not in behind]
        is_linear = all(_is_linear(models[name]) for name in scored.index)
        kinds = {_without_engine(models[name]) for name in scored.index}
        # Only ML ignores the prior, so only a tie with it says anything about the prior.
        all_tie = is_linear and len(kinds) == 1 and len(tied) == len(others) > 0
        is_swamped = all_tie and any(
            final_step(models[name])._engine()._name == "ml" for name in scored.index
        )
        return cls(
            best,
            loss,
            tied,
            [name for name in others if name not in tied + behind],
            behind,
            recommended=_choice(scored.loc[choices], models),
            is_sound=not any(fewest),
            failed=[name for name, note in table["note"].items() if FAILED_CHECK in note],
            curves=learning_curves(scores)[scored.index],
            curved=curved if is_linear else None,
            is_swamped=is_swamped,
        )

    def sentences(self, names: Mapping[str, str]) -> list[str]:
        best, found = names[self.best], [f"Use {names[self.recommended]}."]
        tied, undecided, behind = (
            joined(names[name] for name in own) for own in (self.tied, self.undecided, self.behind)
        )
        if self.is_sound and (tied or undecided):
            found.append(
                "No other is clearly better, and it gives intervals and has no warnings of its own."
            )
        found.append(f"The lowest log-loss is {self.loss:.4f}, from {best}.")
        if behind:
            found.append(f"It beats {behind} by more than chance would give.")
        if tied:
            found.append(f"Its lead over {tied} is under half a percent, a tie in practice.")
        if undecided:
            found.append(f"Its lead over {undecided} could be chance, or too small to matter.")
        return found + self.remarks(names)

    def remarks(self, names: Mapping[str, str]) -> list[str]:
        """What follows the ranking."""
        found = []
        if failed := joined(names[name] for name in self.failed):
            found.append(
                f"Fitted to all rows, {failed} failed check(), which casts doubt on estimates and "
                "intervals. The notes say why."
            )
        found += _learning(self.curves.rename(columns=names), names[self.recommended])
        if self.is_swamped:
            found.append("The data swamp the prior here, so the method of fitting hardly matters.")
        if self.curved:
            found.append(
                f"Every candidate is linear, and a curved model may do far better. Try {self.curved}."
            )
        return found


def joined(names: Iterable[str]) -> str:
    *most, last = texts = list(names) or [""]
    return f"{('; ' if ',' in ''.join(texts) else ', ').join(most)} and {last}" if most else last


def higher(ratio: float) -> str:
    """A log-loss beside another."""
    if ratio >= 2:
        return f"{ratio:.1f} times as high"
    return f"{abs(ratio - 1):.1%} {'higher' if ratio >= 1 else 'lower'}"


def learning_curves(scores: pd.DataFrame) -> pd.DataFrame:
    """The mean log-loss over the folds, by size and candidate. It is NaN where a fold failed."""
    folds = scores.groupby(["size", "candidate"])["log_loss"]
    return folds.mean().where(folds.count() == folds.size()).unstack()


def _learning(curves: pd.DataFrame, chosen: str) -> list[str]:
    found, fewest, own = [], curves.iloc[0].dropna(), curves[chosen].dropna()
    if len(curves) > 1 and len(fewest) > 1:
        found.append(
            f"With {curves.index[0]:,} training rows the lowest log-loss is from {fewest.idxmin()}, "
            f"and that of {fewest.idxmax()} is {higher(fewest.max() / fewest.min())}."
            if fewest.max() > (1 + TIE) * fewest.min()
            else f"With {curves.index[0]:,} training rows the candidates already tie."
        )
    if len(own) > 1:
        fall, (before, last) = 1 - own.iloc[-1] / own.iloc[-2], own.index[-2:]
        trend = f"still falls by {fall:.1%}, so more rows may help" if fall > TIE else "is level"
        trend = f"rises by {-fall:.1%}" if fall < -TIE else trend
        found.append(f"From {before:,} rows to {last:,}, the learning curve of {chosen} {trend}.")
    return found


def _faults(notes: pd.Series, models: Mapping[str, BaseEstimator]) -> dict[str, tuple[bool, ...]]:
    """The gravest first: that it warned, gives no intervals, or failed its check."""
    warned, failed = (notes.str.partition(FAILED_CHECK)[k] for k in (0, 1))
    # A warning about the data that every candidate gives is none of theirs.
    is_shared = warned.str.contains("DataWarning").all()
    is_warned = warned.str.contains("(?<!Data)Warning") if is_shared else warned != ""
    return {
        name: (is_warned[name], not gives_intervals(models[name]), bool(failed[name]))
        for name in notes.index
    }


def _choice(rows: pd.DataFrame, models: Mapping[str, BaseEstimator]) -> str:
    """The cheapest model among those that tie for the lowest log-loss.

    Its engines stand for one posterior, and chance would pick among them by loss or by time. So the
    default comes first, and then the usual order of their cost.
    """

    def rank(name: str) -> tuple[bool, bool, int]:
        ours, usual = final_step(models[name]), list(ENGINES)
        engine, default = ours._engine()._name, inference._automatic(ours._traits())._name
        return ours.inference != "auto", engine != default, [*usual, engine].index(engine)

    seconds = rows["fit_seconds"][rows["log_loss"] <= (1 + TIE) * rows["log_loss"].min()]
    cheap = seconds.index[seconds <= _SAME_RATIO * seconds.min() + _SAME_SECONDS][0]
    if not isinstance(final_step(models[cheap]), Estimator):
        return cheap
    kind = _without_engine(models[cheap])
    return min((name for name in rows.index if _without_engine(models[name]) == kind), key=rank)


def _is_linear(model: BaseEstimator) -> bool:
    """In the user's columns, as far as can be told: a pipeline or a formula may bend them."""
    if not isinstance(model, LinearClassifier) or model.kernel is not None:
        return False
    return not re.search(r"\w\(", (model.formula or "").partition("~")[2])


def _without_engine(model: BaseEstimator) -> str:
    if isinstance(ours := final_step(model := clone(model)), Estimator):
        ours.set_params(inference="auto")
    return model.__repr__(N_CHAR_MAX=sys.maxsize)
