"""What each command does."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import datasets

from bayesclf._base import check_option
from bayesclf._cli.files import Options
from bayesclf._cli.new_rows import read_new_rows
from bayesclf._cli.output import write_csv
from bayesclf._cli.spelling import find
from bayesclf._cli.tables import Dataset, read_training
from bayesclf._linear.presets import SVM, LogisticRegression
from bayesclf._naive_bayes.estimator import NaiveBayes
from bayesclf._store.archive import load, save
from bayesclf._structured.perceptron import Perceptron
from bayesclf._study import compare as study_module
from bayesclf._study.candidates import candidates, fit_describing
from bayesclf._types import Label
from bayesclf._workflow.classifier import Classifier
from bayesclf.kernels import RBF

# Each scales the columns itself: by its prior, or by RBF's rule.
MODELS: dict[str, Callable[..., Any]] = {
    "logistic": partial(LogisticRegression, missing="impute"),
    "naive-bayes": NaiveBayes,
    "svm": partial(SVM, standardize=True, probability=True, missing="impute"),
    "kernel-svm": partial(SVM, kernel=RBF(), probability=True, missing="impute"),
    "kernel-logistic": partial(LogisticRegression, kernel=RBF(), missing="impute"),
}
EXAMPLES = {
    "breast-cancer": datasets.load_breast_cancer,
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
}


def compare(args: Namespace) -> int:
    _check_output(args.report, args.file)
    names = _split(args.models)
    for name in names:
        check_option("model", name, [*MODELS, "all"])
    data = _dataset(args, args.groups)
    positive = _positive(args, data)
    models = candidates(MODELS["logistic"](), _split(args.inference or []) or None, args.seed)
    models |= {name: MODELS[name]() for name in list(MODELS)[1:] if {name, "all"} & set(names)}
    options = {"groups": data.groups, "train_sizes": args.train_sizes, "n_jobs": args.jobs}
    study = study_module.compare(
        models, data.X, data.y, cv=args.folds, random_state=args.seed, **options
    )
    if args.json:
        tables = {"table": study.table.reset_index(), "scores": study.scores}
        records = {
            k: json.loads(v.to_json(orient="records", double_precision=15))
            for k, v in tables.items()
        }
        print(
            json.dumps(
                {"verdict": study.verdict, "best": study.best, "notes": data.notes, **records},
                indent=2,
            )
        )
    else:
        print(study)
        if args.train_sizes:
            curves = study.scores.pivot_table("log_loss", "candidate", "size", sort=False)
            print("\nLog-loss by training rows", curves.round(4).to_string(), sep="\n")
    if args.report:
        title = f"{args.target or 'Classes'} in {args.example or Path(args.file).name}"
        study.to_html(args.report, title=title, notes=data.notes, positive=positive)
        _say([f"Wrote {args.report}."])
    return 1 if study.best is None else 0


def fit(args: Namespace) -> int:
    _check_output(args.out, args.file)
    data = _dataset(args, None)
    model = MODELS[args.model](inference=args.inference, random_state=args.seed)
    model = fit_describing(model, data.X, data.y, _positive(args, data))
    model._conventions = data.conventions  # so that predict reads numbers as fit did
    save(model, args.out)
    if hasattr(model, "kernel_") or (args.model == "svm" and model.inference_._is_point):
        print(f"Classes: {', '.join(map(str, model.classes_))}", *model._notes(), sep="\n")
        if hasattr(model, "coef_") and len(model.coef_) == 1:
            print(
                pd.Series(
                    [*model.intercept_, *model.coef_[0]], ["intercept", *model.coef_names_]
                ).to_string()
            )
    else:
        with pd.option_context(
            "display.max_rows",
            200,
            "display.min_rows",
            200,
            "display.width",
            200,
            "display.float_format",
            "{:.4g}".format,
        ):
            print(model.summary())
    print(model.diagnostics_, model.check().message, sep="\n")
    _say([f"Wrote {args.out}."])
    return 0


def predict(args: Namespace) -> int:
    model = _classifier(args.model)
    rows = read_new_rows(args.file, _options(args), model, args.id)
    _say(rows.notes)
    X, labels = rows.X, model.classes_.tolist()
    columns = [] if rows.ids is None else [(str(rows.ids.name), rows.ids.to_numpy())]
    columns.append(("prediction", model.predict(X)))
    costs = _costs(args, labels)
    if isinstance(model, Classifier) and hasattr(model, "predict_proba"):
        lower, upper = model.predict_proba_interval(X, args.prob)
        for name, values in (("p", model.predict_proba(X)), ("lower", lower), ("upper", upper)):
            columns += [(f"{name}[{label}]", values[:, k]) for k, label in enumerate(labels)]
        if costs or args.abstain_cost is not None:
            decisions = model.decide(X, costs, args.abstain_cost)
            columns += [(name, own.to_numpy()) for name, own in decisions.items()]
    elif costs or args.abstain_cost is not None:
        raise ValueError("Costs need probabilities, and this model gives none.")
    write_csv(columns, rows.filled)
    return 0


def _classifier(path: str) -> Classifier | Perceptron:
    if not isinstance(model := load(path), Classifier | Perceptron):
        raise ValueError(f"{path} holds a {type(model).__name__}, which classifies no table.")
    return model


def _costs(args: Namespace, labels: list[Label]) -> dict[tuple[Label, Label], float] | None:
    given = args.cost or []
    return {
        (find(a, labels, "label"), find(b, labels, "label")): _cost(c) for a, b, c in given
    } or None


def _cost(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--cost takes TRUE PREDICTED COST, and {text!r} is no number.") from None


def _options(args: Namespace) -> Options:
    return Options(args.decimal, args.encoding, args.sheet, args.missing_values)


def _dataset(args: Namespace, groups: str | None) -> Dataset:
    source, target = args.file, args.target
    if args.example:
        bundle = EXAMPLES[args.example](as_frame=True)
        source = bundle.data.assign(target=bundle.target_names[bundle.target])
        target = target or "target"
    data = read_training(
        source, _options(args), target, groups, args.drop, args.keep, args.categorical
    )
    _say(data.notes)
    return data


def _positive(args: Namespace, data: Dataset) -> Any:
    labels = [0, 1] if data.y is None else sorted(data.y.unique().tolist())
    if args.positive is not None and len(labels) != 2:
        raise ValueError(f"--positive needs two classes, and the target has {len(labels)}.")
    return None if args.positive is None else find(args.positive, labels, "label")


def _check_output(path: str | None, source: str | None) -> None:
    """Before the long work, and not after."""
    if path is None:
        return
    if os.path.isdir(path) or not Path(path).absolute().parent.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if source and os.path.exists(path) and os.path.samefile(path, source):
        raise ValueError(f"{path} is the data file, and writing there would destroy it.")


def _split(names: list[str]) -> list[str]:
    return [name.strip().lower().replace("_", "-") for text in names for name in text.split(",")]


def _say(notes: list[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
