"""A study as one page."""

import warnings
from collections.abc import Iterable
from functools import partial

import numpy as np
from sklearn.pipeline import Pipeline

from bayesclf import plots
from bayesclf._linear.estimators.classifier import LossClassifier
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._study.inputs import Inputs
from bayesclf._study.reports.headline import Headline
from bayesclf._study.reports.page import described_label, filled, svg
from bayesclf._study.reports.refits import Refits
from bayesclf._study.verdict import ENGINES, FAILED_CHECK, Verdict
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import find_classes
from bayesclf._tables.table import read_table
from bayesclf._types import Label
from bayesclf.errors import _listing
from bayesclf.plots._studies import StudyLike, differences, held_out

_MOST_CURVES = 7

# By the prefix that ``compare`` gives each kind of note.
_PLAIN_WORDS = {
    "Failed with": "It failed on some of the data, so it has no score there.",
    "SeparationWarning": (
        "Some columns split the classes perfectly in the training rows. With nothing to hold it "
        "back, this fit becomes far too sure of itself. Prefer a candidate with a prior."
    ),
    "ConvergenceWarning": "The fit stopped before it had settled, so its scores may be off.",
    "InferenceWarning": "Some of its numbers are missing, or less reliable than they look.",
    "DataWarning": "It read some of the data in a way that you may not have meant.",
    FAILED_CHECK: "Its fit failed its own check, so its estimates and intervals may be off.",
    "A class was missing": "A class is so rare that it was sometimes absent from the training rows.",
    "It gives no probabilities": "It gives labels but no probabilities, so it is not ranked.",
}
_ENGINES = {
    "ml": "the single closest fit to the training rows, with no restraint.",
    "map": "the single best fit once a prior holds extreme values back.",
    "laplace": "averages over plausible fits, using a quick bell-curve approximation.",
    "ep": "averages over plausible fits, using a bell curve matched to them row by row.",
    "vi": "averages over plausible fits, using a bell curve tuned to match them.",
    "mcmc": "averages over plausible fits by sampling them: the slowest and most faithful way.",
    "exact": "averages over plausible fits by an exact formula.",
    "auto": "the method that bayesclf uses for this model when you choose none.",
}


def render(
    study: StudyLike,
    verdict: Verdict | None,
    inputs: Inputs,
    title: str | None,
    notes: Iterable[str],
    positive: Label | None,
) -> str:
    classes, codes = find_classes(inputs.y)
    label = described_label(
        positive, labels := classes.tolist(), np.bincount(codes, inputs.weights)
    )
    positive = label if len(labels) == 2 else None
    table = study.table.sort_values(["log_loss", "accuracy"], ascending=[True, False])
    scored, refits, headline = (
        list(table.dropna(subset="log_loss").index),
        Refits(inputs, positive),
        None,
    )
    if verdict is not None:
        rows = held_out(study, verdict.recommended)[verdict.recommended]
        headline = Headline.of(rows.y, rows.proba, rows.weights, labels, label)
    ranked = list(dict.fromkeys([verdict.recommended, *scored])) if verdict else []
    driving, drivers = refits.drivers(ranked)
    tested = study.predictions[study.predictions["size"] == study.scores["size"].max()]
    used = {name.rpartition(", ")[2] for name in table.index}
    return filled(
        "study.html",
        notes or _treatment(inputs),
        title=title or "Which classifier to trust",
        study=study,
        table=table,
        verdict=verdict,
        headline=headline,
        plain=study.names,
        in_words=lambda names: [study.names[name] for name in names],
        driving=driving,
        drivers=drivers,
        labels=labels,
        label=label,
        engines={ENGINES[name]: text for name, text in _ENGINES.items() if name in used},
        pictures=_pictures(study, scored[:_MOST_CURVES], positive),
        curves=_MOST_CURVES if len(scored) > _MOST_CURVES else None,
        effects=refits.coefficients(table.loc[list(dict.fromkeys([*ranked, *table.index]))]),
        failures=refits.failures,
        warnings=_warnings(study),
        n_rows=len(codes),
        n_tested=tested["row"].nunique(),
        n_folds=tested["fold"].nunique(),
        grouped=inputs.grouped,
        counts=list(zip(labels, np.bincount(codes).tolist(), strict=True)),
        models={name: " ".join(repr(model).split()) for name, model in inputs.models.items()},
    )


def _warnings(study: StudyLike) -> list[tuple[list[str], list[str], str]]:
    """Candidates, plain sentences and the message itself, with equal messages listed once."""
    names: dict[str, list[str]] = {}
    for name, note in study.table["note"].items():
        smaller = study.scores[(study.scores["candidate"] == name) & (study.scores["note"] != "")]
        if not note and len(smaller):
            note = f"With {smaller['size'].iloc[-1]:,} training rows: {smaller['note'].iloc[-1]}"
        if note:
            names.setdefault(note, []).append(name)
    return [
        (who, [text for kind, text in _PLAIN_WORDS.items() if kind in note], note)
        for note, who in names.items()
    ]


def _treatment(inputs: Inputs) -> list[str]:
    """What the candidates do to the columns, as far as can be told from outside."""
    models, notes = list(inputs.models.values()), []
    if any(isinstance(model, Pipeline) for model in models):
        notes.append("Pipelines apply their own steps, which are listed under Reproducing this.")
    linear = [model for model in models if isinstance(model, LossClassifier)]
    if len(linear) == len(models) and all(model.formula is not None for model in linear):
        return ["Each formula, listed under Reproducing this, says how its columns are used."]
    try:
        table = read_table(inputs.X)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the candidates' notes have them
            chosen = linear[0].categorical if linear else None
            encoder = Encoder.learn(table, np.ones(table.shape[0]), chosen, "indicate")
    except (ValueError, TypeError):  # documents or graphs, which have no columns
        return notes
    gaps = [table.names[j] for j in encoder.flagged]
    blanks = [table.names[j] for j, factor in encoder.factors.items() if factor.has_gap_level]
    if linear and encoder.factors:
        notes.append(
            "bayesclf's linear models turn each column of categories into yes/no indicators, one "
            "for each category but the first, with which the others are compared: "
            f"{_listing([table.names[j] for j in encoder.factors], 20)}."
        )
    if (gaps or blanks) and any(model.missing == "impute" for model in linear):
        notes.append(
            f"Candidates set to impute draw the gaps in {_listing(gaps + blanks, 20)} many times from "
            "the other columns, and average over the draws. A held-out row's outcome plays no part."
        )
    if any(model.missing == "indicate" for model in linear):
        if gaps:
            notes.append(
                f"Candidates set to indicate fill the gaps in {_listing(gaps, 20)} with the median "
                "of their training rows, and add an indicator of the gap. The intervals ignore "
                "the uncertainty of the filled values."
            )
        if blanks:
            notes.append(f"A gap in {_listing(blanks, 20)} counts as a category of its own.")
    if (gaps or blanks) and any(isinstance(model, NaiveBayes) for model in models):
        notes.append("Naive Bayes leaves a missing cell out of its row's evidence.")
    return notes


def _pictures(study: StudyLike, curves: list[str], positive: Label | None) -> dict[str, str]:
    found = {}
    if n_scored := study.table["log_loss"].count() or study.table["accuracy"].count():
        found["scores"] = svg(
            partial(differences, study.table.rename(study.names)), 1.0 + 0.3 * n_scored
        )
    if curves:
        bins = 10 if study.predictions["row"].nunique() >= 1000 else 5  # near-empty bins zigzag
        found["calibration"] = svg(
            partial(plots.calibration, study, candidates=curves, bins=bins, positive=positive)
        )
        found["abstention"] = svg(partial(plots.abstention, study, candidates=curves))
        if study.scores["size"].nunique() > 1:
            found["learning"] = svg(partial(plots.learning_curve, study, candidates=curves))
    return found
