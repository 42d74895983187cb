"""A study as one page for a reader who is no specialist. The fixed wording is in report.html."""

import base64
import io
import platform
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib import metadata, resources
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayesclf import plots
from bayesclf._base import Array
from bayesclf._linear.classifier import LossClassifier
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._study.candidates import final_step, fit_describing
from bayesclf._tables.encoding import Encoder
from bayesclf._tables.labels import find_classes
from bayesclf._tables.table import read_table
from bayesclf.errors import _listing
from bayesclf.losses import Logistic
from bayesclf.plots._canvas import literal
from bayesclf.plots._parameters import intervals

_MOST_LISTED, _MOST_DRAWN, _MOST_CURVES = 40, 15, 7
_PACKAGES = ("bayesclf", "numpy", "scipy", "pandas", "scikit-learn", "jax", "numpyro")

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
    "A class was missing": "A class is so rare that it was sometimes absent from the training rows.",
    "It gives no probabilities": "It gives labels but no probabilities, so it is not ranked.",
}
_ENGINES = {
    "ml": "maximum likelihood: the single closest fit to the training rows, with no restraint.",
    "map": "the single best fit once a prior holds extreme values back.",
    "laplace": "averages over plausible fits, using a quick bell-curve approximation.",
    "vi": "averages over plausible fits, using a bell curve tuned to match them.",
    "mcmc": "averages over plausible fits by sampling them: the slowest and most faithful way.",
    "exact": "averages over plausible fits by an exact formula.",
    "auto": "the method that bayesclf uses for this model when you choose none.",
}


@dataclass(frozen=True)
class Inputs:
    """What a study was given: unfitted candidates by name, and the data."""

    models: dict[str, Any]
    X: Any
    y: Array
    grouped: bool


@dataclass(frozen=True)
class _Effects:
    """One candidate's coefficients on all rows, strongest first."""

    name: str
    rows: pd.DataFrame  # estimate, lower, upper, and the column's spread
    classes: list[Any]
    log_odds: bool
    piped: bool
    notes: list[str]


def render(
    study: Any, inputs: Inputs, title: str | None, notes: Iterable[str], positive: Any
) -> str:
    import jinja2

    classes, codes = find_classes(inputs.y)
    if positive is not None and (len(classes) != 2 or positive not in classes.tolist()):
        raise ValueError(
            f"The positive class must be one of two; got {positive!r}, and the classes are "
            f"{_listing(classes)}."
        )
    table = study.table.sort_values(["log_loss", "accuracy"], ascending=[True, False])
    effects, failures = _effects(table, inputs, positive)
    scored = table.dropna(subset="log_loss")
    behind = scored["log_loss_diff"] > 2 * scored["diff_se"]
    held_out = study.predictions[study.predictions["size"] == study.scores["size"].max()]
    shares = np.bincount(codes) / len(codes)
    used = {name.rpartition(", ")[2] for name in table.index}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _number
    source = resources.files("bayesclf._study").joinpath("report.html").read_text("utf-8")
    return environment.from_string(source).render(
        title=title or "Which classifier to trust",
        study=study,
        table=table,
        tied=[name for name in scored.index[~behind] if name != study.best],
        behind=list(scored.index[behind]),
        guess_accuracy=shares.max(),
        guess_loss=-shares @ np.log(shares),
        engines={name: text for name, text in _ENGINES.items() if name in used},
        pictures=_pictures(study, list(scored.index[:_MOST_CURVES]), effects, positive),
        curves=_MOST_CURVES if len(scored) > _MOST_CURVES else None,
        effects=effects,
        failures=failures,
        most_listed=_MOST_LISTED,
        warnings=_warnings(study),
        notes=([notes] if isinstance(notes, str) else list(notes)) or _treatment(inputs),
        n_rows=len(codes),
        n_tested=held_out["row"].nunique(),
        n_folds=held_out["fold"].nunique(),
        grouped=inputs.grouped,
        counts=list(zip(classes.tolist(), np.bincount(codes).tolist(), strict=True)),
        models={name: " ".join(repr(model).split()) for name, model in inputs.models.items()},
        versions={"Python": platform.python_version()} | _versions(),
    )


def _number(value: float, spec: str = ".3g") -> str:
    return "–" if np.isnan(value) else format(value, spec).replace("-", "−")


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "unknown"
    return found


def _warnings(study: Any) -> list[tuple[list[str], list[str], str]]:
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


def _effects(
    table: pd.DataFrame, inputs: Inputs, positive: Any
) -> tuple[_Effects | None, list[str]]:
    """The most suitable candidate that can be refitted, and why any before it could not."""

    def drawbacks(name: str) -> tuple[bool, ...]:
        model, ours = inputs.models[name], final_step(inputs.models[name])
        unsure = bool(table["note"][name])
        return bool(ours._no_likelihood()), ours._engine()._is_point, unsure, model is not ours

    linear = [
        name
        for name in table.dropna(subset="accuracy").index
        if isinstance(ours := final_step(inputs.models[name]), LossClassifier)
        and ours.kernel is None
    ]
    failures: list[str] = []
    for name in sorted(linear, key=drawbacks):
        try:
            return _refit(name, inputs, positive), failures
        except Exception as error:  # the scores are still worth a page
            failures.append(f"{name} could not be fitted to all rows: {error}")
    return None, failures


def _refit(name: str, inputs: Inputs, positive: Any) -> _Effects:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model = fit_describing(inputs.models[name], inputs.X, inputs.y, positive)
        ours, X, names = final_step(model), inputs.X, None
        piped, summary = model is not ours, ours.summary()
        while isinstance(model, Pipeline):
            if len(model) > 1:
                X, names = model[:-1].transform(X), _names_out(model[:-1], names)
            model = model[-1]
        spread = _spread(ours._features(X))
    outputs = len(ours.coef_)
    rows = pd.DataFrame(summary).iloc[outputs * ours._has_intercept() :].iloc[: ours.coef_.size]
    if names is not None and not hasattr(ours, "feature_names_in_"):
        rows = rows.rename(partial(re.sub, r"^x(\d+)", lambda m: str(names[int(m[1])])))
    rows = rows.assign(spread=np.repeat(spread, outputs))
    with np.errstate(over="ignore"):
        rows["odds"] = np.exp(rows["estimate"])
    order = np.argsort(-np.abs(rows["estimate"] * rows["spread"]).to_numpy(), kind="stable")
    notes = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
    notes += [n for n in summary.attrs["notes"] if not n.startswith("The coefficients describe")]
    classes = ours.classes_.tolist()
    log_odds = type(ours._loss()) is Logistic and len(classes) == 2
    return _Effects(name, rows.iloc[order], classes, log_odds, piped, list(dict.fromkeys(notes)))


def _names_out(steps: Pipeline, names: Any) -> Any:
    try:
        return steps.get_feature_names_out(names)
    except (AttributeError, ValueError):
        return None


def _spread(matrix: Any) -> Array:
    """Each column's standard deviation, which puts effects in different units on one scale."""
    if isinstance(matrix, np.ndarray):
        return matrix.std(axis=0)
    return np.sqrt(np.maximum(matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2, 0))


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
            encoder = Encoder.learn(table, np.ones(table.shape[0]), chosen, "impute")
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
    if any(model.missing == "impute" for model in linear):
        if gaps:
            notes.append(
                f"Candidates set to impute fill the gaps in {_listing(gaps, 20)} with the median "
                "of their training rows, and add an indicator of the gap. The intervals ignore "
                "the uncertainty of the filled values."
            )
        if blanks:
            notes.append(f"A gap in {_listing(blanks, 20)} counts as a category of its own.")
    if (gaps or blanks) and any(isinstance(model, NaiveBayes) for model in models):
        notes.append("Naive Bayes leaves a missing cell out of its row's evidence.")
    return notes


def _pictures(
    study: Any, curves: list[str], effects: _Effects | None, positive: Any
) -> dict[str, str]:
    found = {}
    if n_scored := study.table["log_loss"].count() or study.table["accuracy"].count():
        found["scores"] = _svg(study.plot, 1.0 + 0.3 * n_scored)
    if curves:
        of_study = {"study": study, "candidates": curves}
        bins = 10 if study.predictions["row"].nunique() >= 1000 else 5  # near-empty bins zigzag
        calibration = partial(plots.calibration, **of_study, bins=bins, positive=positive)
        found["calibration"] = _svg(calibration)
        found["abstention"] = _svg(partial(plots.abstention, **of_study))
        if study.scores["size"].nunique() > 1:
            found["learning"] = _svg(partial(plots.learning_curve, **of_study))
    if effects is not None and len(top := effects.rows.iloc[:_MOST_DRAWN]):
        scaled = top[["estimate", "lower", "upper"]].mul(top["spread"].to_numpy(), axis=0)
        about = f" on {literal(effects.classes[1], 16)}" if len(effects.classes) == 2 else ""

        def draw(ax: Any) -> None:
            intervals({effects.name: scaled}, ax).set_xlabel(f"effect{about} of a typical change")

        found["effects"] = _svg(draw, 1.0 + 0.26 * len(top))
    return found


def _svg(draw: Callable[..., Any], height: float = 3.8) -> str:
    """A picture as a data address. It bypasses pyplot, so no window or notebook shows it."""
    from matplotlib import style
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    # The browser sets the text, since its fonts cover scripts that Matplotlib's do not.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "bayesclf"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((5.2, height), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(buffer, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
