"""One study on each of many tables, and what they say together."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from bayesclf._progress import progress_bar
from bayesclf._study.candidates import candidates
from bayesclf._study.compare import compare
from bayesclf._study.reports.page import filled, svg, write
from bayesclf._study.splits import training_rows
from bayesclf._study.study import Printed, Study
from bayesclf._study.verdict import CLEAR, FAILED_CHECK, TIE, higher, learning_curves
from bayesclf._types import Auto, Keyed, RandomState, TableLike, Target
from bayesclf.errors import _listing
from bayesclf.inference import InferenceArgument
from bayesclf.plots._studies import across_tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FULL = "all rows"
_AXES = ["size", "table"]
_LEAST_LOSS = 1e-6  # so that a flawless score has a ratio


@dataclass(frozen=True, repr=False, eq=False)
class Benchmark(Printed):
    """Several candidates' held-out log-loss on several tables.

    Attributes
    ----------
    table : a row per candidate, over the ``tables`` that scored it. ``ratio`` is the geometric mean of
        its log-loss over the best candidate's, and there is one more for each training size.
        ``wins`` counts the tables where it was lowest, and ``rank`` is its mean rank. ``p_worse`` is
        1 minus the p-value of a signed-rank test that its ratio is over half a percent above 1.
    scores : the log-loss, with a row per training size and table, and a column per candidate.
    studies : each table's ``Study``.
    notes : for each table that gave no score, why.
    best : the candidate with the lowest geometric mean, among those scored on the most tables.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    studies: dict[str, Study]
    notes: dict[str, str]
    best: str | None
    _candidates: dict[str, BaseEstimator]

    @property
    def verdict(self) -> str:
        """Which candidate is best overall, how far behind the others are, and at what size."""
        if self.best is None:
            return "No table gave a score. The notes say why."
        losses, found = self.scores.loc[FULL], []
        found.append(
            f"On average over the tables, {self.names[self.best]} has the lowest log-loss."
        )
        for name, row in self.table.drop(self.best).dropna(subset="ratio").iterrows():
            gaps = (losses[name] - losses[self.best]).dropna()
            judged = (
                "a tie in practice" if row["ratio"] <= 1 + TIE else "not clearly enough to matter"
            )
            judged = "clearly enough to matter" if row["p_worse"] > CLEAR else judged
            found.append(
                f"That of {self.names[name]} is {higher(row['ratio'])}, and it is behind on "
                f"{(gaps > 0).sum()} of {len(gaps)}: {judged}."
            )
        for size in self.scores.index.unique("size").drop(FULL)[:1]:
            ratios = self.table[f"ratio at {size}"].rename(self.names).dropna()
            if len(ratios) > 1:
                found.append(
                    f"With {size} to train on, {ratios.idxmin()} is lowest, and that of "
                    f"{ratios.idxmax()} is {higher(ratios.max() / ratios.min())}."
                )
        if self.notes:
            found.append(f"There is no score for {_listing(self.notes)}. The notes say why.")
        return " ".join(found)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each log-loss against the best candidate's: a dot for each table, and their mean."""
        if self.best is None:
            raise ValueError("No table has a score to draw. The notes say why.")
        ratios = self.scores.drop(columns=self.best).div(self.scores[self.best], axis=0)
        return across_tables(ratios.rename(columns=self.names), self.names[self.best], ax)

    def to_html(
        self, path: str | os.PathLike[str], *, title: str | None = None, notes: Iterable[str] = ()
    ) -> None:
        """Write one self-contained page. ``notes`` are sentences on what was done to the data."""
        rows = (len(self.table) - 1) * (1 + len(self.scores.index.unique("size")))
        picture = svg(self.plot, 1.4 + 0.28 * rows) if self.best and rows else None
        values = {"title": title or "Which classifier does best across tables", "picture": picture}
        write(path, filled("across.html", notes, found=self, full=FULL, **values))

    def _models(self) -> dict[str, BaseEstimator]:
        return self._candidates

    def _paragraphs(self) -> list[str]:
        own = self.table["note"].rename(self.names)
        return [self.verdict, *(f"{k}: {v}" for k, v in [*own.items(), *self.notes.items()] if v)]


def compare_across(
    models: BaseEstimator | Keyed[object, BaseEstimator],
    tables: Keyed[object, tuple[TableLike, Target | None]],
    *,
    inference: InferenceArgument | Sequence[InferenceArgument] | None = None,
    cv: int | float = 5,
    repeats: int | Auto = "auto",
    train_sizes: Iterable[float] | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    progress: bool | Auto = "auto",
) -> Benchmark:
    """Run ``compare`` on each of a dict of ``(X, y)``, and say which candidate does best overall.

    A table that fails gets a note, and the study goes on. The other arguments are ``compare``'s.

    Examples
    --------
    >>> import bayesclf as bc
    >>> from sklearn.datasets import load_iris, load_wine
    >>> tables = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
    >>> compare_across(bc.NaiveBayes(), tables, inference=["ml", "exact"], repeats=1).table.tables.max()
    np.int64(2)
    """
    if not isinstance(tables, Mapping) or not tables:
        raise ValueError("tables must be a dict of (X, y) by name, with at least one.")
    if odd := [
        k for k, own in tables.items() if not isinstance(own, tuple | list) or len(own) != 2
    ]:
        raise ValueError(f"Each of tables must be a pair (X, y), and {_listing(odd)} is not.")
    named = candidates(models, inference, 0)  # a mistake here is no table's fault
    sizes = [] if train_sizes is None else list(train_sizes)
    run = partial(compare, models, inference=inference, cv=cv, repeats=repeats, train_sizes=sizes)
    studies, notes, losses = dict[str, Study](), dict[str, str](), {}
    with progress_bar(progress, "Tables", len(tables)) as bar:
        for name, (X, y) in zip(map(str, tables), tables.values(), strict=True):
            try:
                studies[name] = run(X, y, n_jobs=n_jobs, random_state=random_state, progress=False)
            except (
                Exception
            ) as error:  # whatever is wrong with one table, the others must still run
                notes[name] = f"Failed with {type(error).__name__}: {error}"
            else:
                if studies[name].best is None:
                    notes[name] = (
                        f"No candidate has a log-loss. {studies[name].table['note'].iloc[0]}"
                    )
                else:
                    losses[name] = _by_size(studies[name], sizes)
            bar.update()
    if not losses:
        empty = pd.DataFrame(columns=list(named), index=pd.MultiIndex.from_tuples([], names=_AXES))
        table = pd.DataFrame({"tables": 0, "note": ""}, pd.Index(list(named), name="candidate"))
        return Benchmark(table, empty, studies, notes, None, named)
    order = next(iter(losses.values())).index
    scores = pd.concat(losses).swaplevel().loc[order].rename_axis(_AXES).clip(lower=_LEAST_LOSS)
    best = _best(scores.loc[FULL])
    return Benchmark(_table(scores, best, studies), scores, studies, notes, best, named)


def _by_size(study: Study, sizes: list[float]) -> pd.DataFrame:
    """Under the sizes as they were asked for, since a share is other rows in each table."""
    curves, found = learning_curves(study.scores), {}
    full = curves.index[-1]
    asked = [(training_rows(size, full, len(study.classes)), size) for size in sizes if size != 1]
    for rows, size in sorted(asked):
        label = f"{100 * size:g}% of rows" if size < 1 else f"{int(size):,} rows"
        found[label] = curves.loc[rows if rows in curves.index else full]
    return pd.DataFrame(found | {FULL: study.table["log_loss"]}, study.table.index).T


def _best(losses: pd.DataFrame) -> str:
    counts, logs = losses.count(), np.log(losses.div(losses.min(axis=1), axis=0))
    return logs.mean()[counts == counts.max()].idxmin()


def _table(scores: pd.DataFrame, best: str, studies: dict[str, Study]) -> pd.DataFrame:
    losses, logs = scores.loc[FULL], np.log(scores.div(scores[best], axis=0))
    means = np.exp(logs.groupby("size", sort=False).mean())
    scored = {name: studies[name] for name in losses.index}
    seconds = pd.DataFrame([own.table["fit_seconds"] for own in scored.values()])
    columns = {
        "tables": losses.count(),
        "ratio": means.loc[FULL],
        "p_worse": logs.loc[FULL].apply(_p_worse),
        "wins": losses.eq(losses.min(axis=1), axis=0).sum(),
        "rank": losses.rank(axis=1).mean(),
        **{f"ratio at {size}": means.loc[size] for size in means.index.drop(FULL)},
        "fit_seconds": seconds.median(),
        "note": {name: _note(name, scored) for name in losses},
    }
    return pd.DataFrame(columns, losses.columns)


def _p_worse(logs: pd.Series) -> float:
    """By ranks, so that one wild table cannot hide what the rest agree on."""
    if not (logs := logs.dropna()).any():
        return 0.0 if len(logs) else np.nan
    return 1 - stats.wilcoxon(logs - np.log1p(TIE), alternative="greater").pvalue


def _note(candidate: str, studies: dict[str, Study]) -> str:
    kinds = dict[str, list[str]]()
    for name, study in studies.items():
        row, folds = study.table.loc[candidate], study.scores["candidate"] == candidate
        is_warned = study.scores["note"][folds].str.contains("Warning: ").any()
        for kind, holds in (
            ("It has no score", np.isnan(row["log_loss"])),
            ("It warned", "Warning: " in row["note"]),
            ("It warned only with fewer rows", is_warned and "Warning: " not in row["note"]),
            ("It failed check()", FAILED_CHECK in row["note"]),
        ):
            if holds:
                kinds.setdefault(kind, []).append(name)
    return " ".join(f"{kind} on {_listing(names)}." for kind, names in kinds.items())
